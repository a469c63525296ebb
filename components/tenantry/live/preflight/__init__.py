"""Reads the cluster before a deploy, and finds what must be refused, held back or corrected.

It changes nothing.
"""

from tenantry.kube.client import ApiError, Client
from tenantry.kube.identity import ClusterIdentity
from tenantry.kube.snapshot import Snapshot
from tenantry.live.autoscalers import read_autoscalers
from tenantry.live.dependents import Dependents, read_data
from tenantry.live.preflight import (
    adoption,
    deletions,
    dropped,
    edits,
    enforcement,
    fences,
    helm,
    holds,
    hosting,
    images,
    in_use,
    locks,
    prerequisites,
    removal,
    replacement,
    room,
    teardowns,
)
from tenantry.live.preflight.losses import add_loss_notices
from tenantry.live.preflight.model import Preflight, Proposal, Stored
from tenantry.objects.kinds import CRD, RBAC
from tenantry.objects.model import Key, KubeObject
from tenantry.plan.lifecycle import Lifecycle
from tenantry.plan.ownership import Ownership

_POLICY = ("admissionregistration.k8s.io", "ValidatingAdmissionPolicy")
_READ_AS_DATA = {("", "Namespace"), ("", "PersistentVolumeClaim")}
_ACCESS = {(RBAC, kind) for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")}


def run_preflight(client: Client, identity: ClusterIdentity, proposal: Proposal) -> Preflight:
    """Runs every preflight check."""
    rendering, only = proposal.selection.rendering, _only_namespace(proposal)
    snapshot = _read_relevant_kinds(client, proposal, only)
    stored, keys = stored_here(proposal, snapshot), proposal.selection.keys
    scalers = (e for e in read_autoscalers(client, only) if e.key in keys or e.key not in stored)
    result = Preflight(
        identity,
        snapshot,
        Lifecycle(rendering.catalog, rendering.objects, snapshot),
        Dependents(snapshot, rendering.catalog),
        stored,
        Ownership(rendering.catalog, rendering.objects, scalers, rendering.spec.hosting()),
    )
    locks.check(proposal, result)
    hosting.check(proposal, result)
    adoption.check(proposal, result)
    removal.check(proposal, result)
    if not result.refusals:
        helm.check(proposal, result)
        edits.find(proposal, result)
        dropped.check(proposal, result)
        teardowns.check(proposal, result)
        in_use.check(proposal, result)
        deletions.check(proposal, result)
        replacement.check(proposal, result)
        room.check(proposal, result)
    prerequisites.check(proposal, result)
    images.check(proposal, result)
    stopped = [] if result.refusals else enforcement.check(proposal, result)
    holds.settle(proposal, result)
    enforcement.settle(proposal, result, stopped)
    teardowns.settle(result)
    fences.settle(proposal, result)
    result.refusals += prerequisites.missing_namespaces(proposal, result)
    add_loss_notices(proposal, result)
    return result


def _relevant_objects(proposal: Proposal) -> list[KubeObject]:
    """What is deployed, was deployed or is relied on."""
    stored = [e.obj for e in proposal.stored if e.urn_prefix is not None and proposal.covers(e.obj)]
    return [*proposal.selection.objects, *prerequisites.shared_half_needed(proposal), *stored]


def _only_namespace(proposal: Proposal) -> str:
    """The one namespace that matters, if there is one. Its deployer need not list the others."""
    if proposal.whole_stack:
        return ""
    namespaces = {obj.key.namespace for obj in _relevant_objects(proposal)} - {""}
    return namespaces.pop() if len(namespaces) == 1 else ""


def _read_relevant_kinds(client: Client, proposal: Proposal, only: str) -> Snapshot:
    """Lists the kinds that are deployed, were deployed, are relied on, hold data or give access."""
    kinds = {obj.key[:2] for obj in _relevant_objects(proposal)} - _READ_AS_DATA
    if proposal.whole_stack:
        kinds |= {CRD, _POLICY, (RBAC, "ClusterRole")}
    snapshot = Snapshot(client)
    optional, required = (
        [client.find_resource(*kind) for kind in each] for each in (_ACCESS - kinds, kinds)
    )
    try:
        read_data(snapshot, proposal.selection.rendering.catalog, only)
        snapshot.read(optional, namespace=only, optional=True)
        snapshot.require_no_outage(RBAC)
        snapshot.read(required, namespace=only)
    except ApiError as error:
        message = f"{error}. tenantry must see what exists before it changes anything"
        raise ApiError(message, error.status) from None
    return snapshot


def stored_here(proposal: Proposal, snapshot: Snapshot) -> dict[Key, Stored]:
    """Picks the state's resources that stand for objects of this cluster.

    Those are the ones with this component's prefix, and those whose UID is here: resources that
    had another name, or that were the program's own until a component adopts their object.
    """
    by_name, by_uid = {}, {}
    for each in proposal.stored:
        key, live = each.obj.key, snapshot.get(each.obj.key)
        if each.urn_prefix == proposal.urn_prefix:
            by_name[key] = each
        elif live and live.uid == each.obj.uid and (each.urn_prefix is not None or not live.stack):
            by_uid[key] = each
    return by_uid | by_name
