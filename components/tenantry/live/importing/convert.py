"""Gives each imported tenant the settings that say what its namespaces have now."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tenantry.live.importing.capsule import CapsuleTenant, tenants_by_namespace
from tenantry.live.importing.contents import ObjectsToImport
from tenantry.live.importing.members import member_settings
from tenantry.live.importing.metadata import metadata_settings
from tenantry.live.importing.model import ImportedTenant, ImportNotes, Note, Settings
from tenantry.live.importing.network import NetworkConverter, Peers
from tenantry.live.importing.resources import limit_range_settings, quota_key, quota_settings
from tenantry.objects.live import LiveObject
from tenantry.text import some

INHERITED_OBJECTS = ("manifests", "eachNamespace")


def convert(
    tenants: Sequence[ImportedTenant],
    contents: ObjectsToImport,
    owners: Mapping[str, str],
    cluster: str,
    notes: ImportNotes,
) -> None:
    """Fills in the tenants' settings. `owners` has the tenant of each namespace in the files."""
    imported = {namespace: tenant.name for tenant in tenants for namespace in tenant.namespaces}
    peers = Peers(contents.namespaces, {**owners, **imported})
    in_capsule, siblings = tenants_by_namespace(contents), defaultdict(list)
    for namespace, name in in_capsule.items():
        if not contents.namespaces[namespace].terminating:
            siblings[name].append(namespace)
    for tenant in tenants:
        tenant.whole |= _starting_out(cluster, tenant.inherited)
        name = in_capsule.get(next(iter(tenant.namespaces)), "")
        live = contents.capsule_tenants.get(name)
        capsule = CapsuleTenant(live, siblings[name], contents) if live else None
        limits = _capsule_limits(tenant, capsule, notes) if capsule else {}
        for namespace, settings in tenant.namespaces.items():
            objects = capsule.objects_in(namespace) if capsule else contents.inside[namespace]
            settings |= metadata_settings(contents.namespaces[namespace], notes)
            settings |= _from_objects(namespace, objects, tenant.inherited, peers, notes) | limits
            if bindings := list(contents.bound_cluster_wide.get(namespace, ())):
                message = (
                    "has a ServiceAccount that is bound cluster-wide, which `verify` judges; if "
                    "it is the platform's, take it out of the files"
                )
                notes.review.append(Note(f"Namespace {namespace} (by {some(bindings)})", message))


def _starting_out(cluster: str, inherited: Settings) -> Settings:
    """Returns the settings that take the namespaces over with their data, on this cluster alone."""
    settings: Settings = {("runsOn",): [cluster], ("adopt",): True}
    if inherited.get(("decommission",)) == "delete":
        settings["decommission",] = None  # Whoever wrote that did not mean this tenant's data.
    # Under `adopt`, these would overwrite any objects of their names that a namespace has.
    given = {path[0] for path, value in inherited.items() if value}
    settings |= {(key,): None for key in INHERITED_OBJECTS if key in given}
    return settings


def _capsule_limits(tenant: ImportedTenant, capsule: CapsuleTenant, notes: ImportNotes) -> Settings:
    """Gives a tenant its Tenant's budget, and returns the limits for each of its namespaces."""
    if len(capsule.namespaces) == len(tenant.namespaces):
        for path, value in capsule.tenant_wide().items():
            keys = (quota_key(str(key), tenant.inherited) for key in path[2:])
            tenant.whole[*path[:2], *keys] = value
    if capsule.namespaces[1:] and any(path[1] == "budget" for path in capsule.tenant_wide()):
        message = (
            "had one quota for all its namespaces; each now has what it uses, and an equal part "
            "of the rest"
        )
        notes.review.append(Note(f"tenant {tenant.name}", message))
    return capsule.limits(notes.unexpressed)


def _from_objects(
    namespace: str,
    objects: Sequence[LiveObject],
    inherited: Settings,
    peers: Peers,
    notes: ImportNotes,
) -> Settings:
    """Returns the settings that a namespace's bindings, quotas, LimitRanges and policies give."""
    kinds: dict[str, list[LiveObject]] = defaultdict(list)
    for obj in objects:
        kinds[obj.key.kind].append(obj)
    return {
        **member_settings(kinds["RoleBinding"], inherited, notes.unexpressed),
        **quota_settings(kinds["ResourceQuota"], inherited, notes.unexpressed),
        **limit_range_settings(kinds["LimitRange"], inherited, notes.unexpressed),
        **NetworkConverter(namespace, kinds["NetworkPolicy"], peers).settings(inherited, notes),
    }
