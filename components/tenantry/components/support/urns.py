"""Where each object stands in Pulumi's tree. Stored state depends on all of this: it is frozen."""

from tenantry.objects.model import Key, KubeObject

CLUSTER = "tenantry:index:Cluster"
SHARED_CRDS = "tenantry:index:SharedCrds"
TENANT = "tenantry:index:Tenant"
NAMESPACE = "tenantry:index:TenantNamespace"
CONTROLLER = "tenantry:index:NamespacedController"
MANIFESTS = "tenantry:index:Manifests"
GUARD = "tenantry:index:DecommissionGuard"
LIFTED = "tenantry:index:LiftedByAudit"
CHECK = "pulumi-python:dynamic/tenantry:DeletionCheck"
STASH = "pulumi:index:Stash"
SPARED = "left-behind:"
"""Starts the name of a resource whose object has left the files but must stay."""


def type_token(api_version: str, kind: str) -> str:
    """The Pulumi type of a Kubernetes kind, as in `kubernetes:core/v1:Secret`."""
    return f"kubernetes:{api_version if '/' in api_version else f'core/{api_version}'}:{kind}"


def _parent_types(obj: KubeObject) -> tuple[str, ...]:
    """The types of the components above an object, from the Cluster down."""
    if obj.tenant:
        return (CLUSTER, TENANT, NAMESPACE, *([CONTROLLER] if obj.operator else []))
    return (CLUSTER,) if obj.addon else (CLUSTER, SHARED_CRDS)


def urn_of(obj: KubeObject, name: str, root_urn: str) -> str:
    """The URN that an object gets, as `name`, below the topmost component."""
    parents = (MANIFESTS,) if type_in(root_urn) == MANIFESTS else _parent_types(obj)
    below = parents[parents.index(type_in(root_urn)) + 1 :]
    own = type_token(obj.body["apiVersion"], obj.key.kind)
    return "$".join(["::".join(root_urn.split("::")[:3]), *below, own]) + f"::{name}"


def type_in(urn: str) -> str:
    """The type of a URN's own resource, without those of its parents."""
    return urn.split("::")[2].rpartition("$")[2]


def is_tenantrys(urn: str) -> bool:
    """Whether a resource is one of tenantry's components."""
    return type_in(urn).startswith("tenantry:index:")


def is_spared(urn: str) -> bool:
    """Whether a resource only keeps Pulumi from deleting an object that has left the files."""
    return urn.split("::", 3)[3].startswith(SPARED)


def is_apps(urn: str) -> bool:
    """Whether a resource is a child of a `Manifests`."""
    return urn.split("::")[2].split("$")[-2:-1] == [MANIFESTS]


def prefix_in(urn: str, key: Key) -> str | None:
    """What a resource's name has before its object's, or None if tenantry did not make it."""
    _, _, types, name = urn.split("::", 3)
    name, parent = name.removeprefix(SPARED), types.rpartition("$")[0].rpartition("$")[2]
    is_ours = parent in (CLUSTER, SHARED_CRDS, TENANT, NAMESPACE, CONTROLLER, MANIFESTS)
    is_ours = is_ours and name.endswith(key.qualified_name)
    return name.removesuffix(key.qualified_name) if is_ours else None


def guard_beside(urn: str, name: str) -> str:
    """The URN of the guard `name` that has the same parent as a resource."""
    return f"{'::'.join(urn.split('::')[:3]).rpartition('$')[0]}${GUARD}::{name}"
