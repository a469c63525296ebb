"""Releases namespaces: takes away what tenantry holds them to, and leaves their workloads running.

It goes by the cluster alone, so a deploy and `pulumi destroy` do the same, and either can finish
what the other began.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from tenantry.checks.isolation.authorizer import bound_role, is_binding
from tenantry.errors import Refusal, TenantryError
from tenantry.kube.client import Client
from tenantry.kube.snapshot import OURS, Snapshot
from tenantry.live import fences, writes
from tenantry.objects.audit import is_restriction
from tenantry.objects.catalog import Catalog
from tenantry.objects.kinds import RBAC
from tenantry.objects.live import LiveObject
from tenantry.objects.model import TENANT, Key, KubeObject, kube_object
from tenantry.plan import release as plan
from tenantry.plan.lifecycle import is_namespace


def release(
    client: Client,
    catalog: Catalog,
    names: Collection[str],
    stacks: Collection[str],
    leaving: Collection[Key] = (),
) -> dict[str, str]:
    """Releases those of the namespaces that `stacks` deployed, and that the cluster marks so.

    Returns the error for each that is not finished. `leaving` has what is known to have left.
    """
    found = Snapshot(client)
    found.read_each(kube_object("v1", "Namespace", name) for name in names)
    namespaces = [ns for ns in found if plan.is_marked_for_release(ns) and ns.stack in stacks]
    by_home = defaultdict(list)
    for live in _read_contents(client, namespaces) if namespaces else ():
        if live.stack in stacks and live.was_applied and not is_namespace(live.key):
            by_home[plan.home_of(live)].append(live)
    errors = {}
    for namespace in namespaces:
        name = namespace.key.name
        parts = [e for e in by_home[name] if plan.is_released_with(e, namespace, e.key in leaving)]
        try:
            _release_one(client, catalog, namespace, parts)
        except TenantryError as error:  # It must not stop the other namespaces' release.
            errors[name] = f"the release of {namespace.key} is not finished: {error}"
    return errors


def _read_contents(client: Client, namespaces: Sequence[LiveObject]) -> Snapshot:
    """Lists what was deployed for the namespaces' tenants, in the cluster or at least there."""
    tenants = {namespace.tenant for namespace in namespaces}
    selector = f"{OURS},{TENANT}" + (f"={tenants.pop()}" if len(tenants) == 1 else "")
    found, kinds = Snapshot(client), client.all_resources()
    found.read((each for each in kinds if each.group != RBAC), selector=selector, optional=True)
    access = (each for each in kinds if each.group == RBAC)
    found.read(access, selector=selector, whole=True, optional=True)
    for resource in [each for each in found.unlisted if each.namespaced]:
        is_access = resource.group == RBAC
        is_needed = is_access or is_restriction(Key(*resource.group_kind, "", ""))
        for name in (namespace.key.name for namespace in namespaces):
            found.read(
                [resource],
                namespace=name,
                selector=selector,
                whole=is_access,
                optional=not is_needed,
            )
    return found


def _release_one(
    client: Client, catalog: Catalog, namespace: LiveObject, parts: Sequence[LiveObject]
) -> None:
    """Revokes the members' access, lifts the fence, and takes tenantry's marks off what stays."""
    doomed = [live for live in parts if plan.is_deleted_by_release(live)]
    for live in doomed:
        if not is_restriction(live.key):
            writes.delete(client, live)
    fences.lift(client, [live for live in doomed if is_restriction(live.key)])

    errors = []
    for live in (each for each in parts if not plan.is_deleted_by_release(each)):
        try:
            if not _rebind(client, live, namespace.key.name):
                _disown(client, live)
        except TenantryError as error:
            errors.append(f"cannot change {live.key}: {error}")
    if errors:
        raise Refusal(*errors)
    # An operator's controllers read these on the Namespace, as Kargo does to know a Project's.
    domains = {crd.group for operator in catalog.operators.values() for crd in operator.crds}
    _disown(client, namespace, domains)


def _rebind(client: Client, live: LiveObject, home: str) -> bool:
    """Replaces a binding to a ClusterRole of the shared half with one to a copy, if it is one."""
    wanted = bound_role(live) if is_binding(live.key) else None
    if not (wanted and wanted.kind == "ClusterRole" and wanted.name.startswith("tenantry:")):
        return False
    body = client.get(client.path_of(kube_object(f"{RBAC}/v1", wanted.kind, wanted.name)))
    role = KubeObject(body) if body else None
    if role is None or role.tenant or not role.operator:
        return False
    for obj in plan.with_own_role(live, role, home):
        writes.create(client, obj, plan.RELEASED)
    writes.delete(client, live)
    return True


def _disown(client: Client, obj: LiveObject, kept_domains: Collection[str] = ()) -> None:
    """Takes tenantry's labels, annotations and field managers off an object, in one write."""
    live = client.get(client.path_of(obj))
    if live is None or LiveObject(live).uid != obj.uid:
        return
    patched = writes.edit_metadata(
        client, obj, live, lambda now: plan.disowned(LiveObject(now), kept_domains), plan.RELEASED
    )
    # That write owns the values that it restored.
    if LiveObject(patched).labels.items() - LiveObject(live).labels.items() or is_namespace(
        obj.key
    ):
        writes.edit_managers(client, obj, patched, plan.managers_after_release)
