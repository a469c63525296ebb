"""Preflight for an app team's objects. It reads nothing outside their namespace."""

from collections.abc import Collection
from dataclasses import dataclass

from tenantry.errors import Problem
from tenantry.kube.client import Client
from tenantry.kube.identity import ClusterIdentity
from tenantry.kube.snapshot import Snapshot
from tenantry.live.app_namespace import borrowed_kinds, refused_kinds
from tenantry.live.autoscalers import read_autoscalers
from tenantry.live.dependents import Dependents, read_data
from tenantry.live.preflight import (
    deletions,
    dropped,
    edits,
    helm,
    removal,
    replacement,
    room,
    stored_here,
)
from tenantry.live.preflight.losses import add_loss_notices
from tenantry.live.preflight.model import Preflight, Proposal
from tenantry.live.preflight.prerequisites import unknown_kinds
from tenantry.objects.app import AppNamespace
from tenantry.objects.kinds import is_made_by_kubernetes
from tenantry.objects.live import LiveObject
from tenantry.objects.model import APP, DECOMMISSION, MANAGED_BY, MANAGER, Key, KubeObject
from tenantry.plan.lifecycle import Lifecycle
from tenantry.plan.ownership import Ownership


@dataclass(frozen=True)
class AppProposal(Proposal):
    """The objects that a `Manifests` is about to deploy."""

    home: AppNamespace
    adopt: bool
    others: Collection[Key]
    """The objects in the state for which another `Manifests` answers."""

    is_apps = True

    def covers(self, obj: KubeObject) -> bool:
        is_anothers = obj.key in self.earlier or obj.key in self.others
        return obj.key.namespace == self.home.name and not is_anothers


def run_app_preflight(
    client: Client, identity: ClusterIdentity, proposal: AppProposal
) -> Preflight:
    """Runs the checks that an owner can. Any fault is a refusal, as no other tenant waits."""
    selection, home, snapshot = proposal.selection, proposal.home, Snapshot(client)
    rendering, catalog = selection.rendering, selection.rendering.catalog
    notices: list[Problem] = []
    refusals = list(refused_kinds(client, selection.objects, home))
    # What the component depends on may bring a kind or a right. The deploy itself will see.
    doubts = notices if proposal.awaits_resources else refusals
    doubts += unknown_kinds(proposal, snapshot, notices)
    doubts += borrowed_kinds(client, selection.objects, home)
    if not refusals:
        _read(proposal, snapshot)
    stored = stored_here(proposal, snapshot)
    scalers = read_autoscalers(client, home.name)
    # One that is leaving no longer counts.
    scalers = [
        e
        for e in scalers
        if e.key in selection.keys or e.key not in stored or not proposal.covers(e)
    ]
    result = Preflight(
        identity,
        snapshot,
        Lifecycle(catalog, rendering.objects, snapshot),
        Dependents(snapshot, catalog, home.name),
        stored,
        Ownership(catalog, rendering.objects, scalers),
        refusals,
        notices=notices,
    )
    if not result.refusals:
        _check_adoption(proposal, result)
    if not result.refusals:
        removal.check(proposal, result)
        helm.check(proposal, result)
        edits.find(proposal, result)
        dropped.check(proposal, result)
        deletions.check(proposal, result)
        replacement.check(proposal, result)
        room.check(proposal, result)
        result.refusals += (fault.problem for fault in result.faults)
        add_loss_notices(proposal, result)
    return result


def _read(proposal: AppProposal, snapshot: Snapshot) -> None:
    """Lists the namespace's objects of the kinds that are deployed, were deployed or hold data."""
    name, catalog = proposal.home.name, proposal.selection.rendering.catalog
    stored = (each.obj for each in proposal.stored if each.is_apps and proposal.covers(each.obj))
    kinds = {obj.key[:2] for obj in (*proposal.selection.objects, *stored)}
    resources = (snapshot.client.find_resource(*kind) for kind in kinds)
    read_data(snapshot, catalog, name, as_owner=True)
    snapshot.read((each for each in resources if each and each.namespaced), namespace=name)


def _check_adoption(proposal: AppProposal, result: Preflight) -> None:
    """Refuses each object that exists, and that this stack may not take over."""
    for obj in proposal.selection.objects:
        live, stored = result.snapshot.get(obj.key), result.stored_as(obj.key)
        if live is None:
            continue
        # `kubectl replace` takes the stamp off an object, and leaves it its UID.
        was_ours = stored and stored.obj.uid == live.uid and stored.obj.stack in proposal.stacks
        if was_ours and not (live.stack or live.terminating):
            result.reapplied.add(obj.key)
        elif message := _why_not_ours(live, proposal):
            result.refusals.append(Problem(f"{obj.key} {message}", obj.origin))


def _why_not_ours(live: LiveObject, proposal: AppProposal) -> str | None:
    """Says why a live object cannot be taken, or None if it can."""
    stack = None if live.is_copy else live.stack
    if live.terminating:
        return f"{live.awaited_deletion}; deploy again once it is gone"
    if live.labels.get(MANAGED_BY) == MANAGER and not live.is_editable:
        return "is the platform's, and no owner may change it; choose another name"
    if stack in proposal.stacks or (not stack and is_made_by_kubernetes(live.key)):
        return None
    if stack and live.mark != "keep":
        message = (
            f"belongs to the stack {stack}. To move it, annotate it `{DECOMMISSION}: keep` there, "
            "deploy, remove it there, and set `adopt` here"
        )
        renamed = (
            f"If that stack was renamed, run `pulumi config set tenantry:takeOverFrom {stack}`"
        )
        return f"{message}. {renamed}" if APP in live.labels else message
    if proposal.adopt:
        return None
    whose = f"is kept by the stack {stack}" if stack else "is not this stack's"
    return f"already exists and {whose}; set `adopt=True` to take it over"
