"""Renders what every tenant namespace has: labels, quota, container defaults and members."""

from collections.abc import Iterator, Mapping

from tenantry.objects import rbac
from tenantry.objects.allowances import limit_annotations, service_types
from tenantry.objects.model import (
    AUDIT,
    ENFORCE,
    ENFORCEMENT,
    Body,
    KubeObject,
    compact,
    kube_object,
)
from tenantry.objects.network import DEFAULT_DENY, namespace_policies
from tenantry.spec.access import Members
from tenantry.spec.base import without_nulls
from tenantry.spec.hosting import Hosting
from tenantry.spec.names import POD_SECURITY
from tenantry.spec.tenant import NamespaceSpec

FOUNDATION = "tenantry"
FENCE = (
    ("", "ResourceQuota", FOUNDATION),
    ("", "LimitRange", FOUNDATION),
    ("networking.k8s.io", "NetworkPolicy", DEFAULT_DENY),
)
"""The group, kind and name of what bounds every tenant's namespace, before anyone is let in."""
BUILT_IN_ROLES = {"owners": "admin", "editors": "edit", "viewers": "view"}
TITLES = {f"tenantry-{title}": title for title in BUILT_IN_ROLES}
"""Whether each binding of a namespace's members has its owners, its editors or its viewers."""

DEFAULT_QUOTA = {
    "requests.cpu": "4",
    "requests.memory": "8Gi",
    "requests.ephemeral-storage": "20Gi",
    "requests.storage": "100Gi",
    "pods": "100",
    "services": "50",
    "services.nodeports": "0",
    "services.loadbalancers": "0",
    "replicationcontrollers": "20",
    "resourcequotas": "5",
    "secrets": "200",
    "configmaps": "200",
    "persistentvolumeclaims": "20",
}
# In place of the zeros above, where the type is allowed. A load balancer takes node ports too.
_NODE_PORTS = {"services.nodeports": "10"}
_ROOM_FOR_SERVICES = {
    "NodePort": _NODE_PORTS,
    "LoadBalancer": _NODE_PORTS | {"services.loadbalancers": "2"},
}


def namespace_object(
    name: str, settings: NamespaceSpec, labels: Mapping[str, str], annotations: Mapping[str, str]
) -> KubeObject:
    """Builds the Namespace. `labels` and `annotations` are those that its operators ask for."""
    ours: dict[str, str] = {
        POD_SECURITY + mode: settings.pod_security for mode in ("enforce", "warn", "audit")
    }
    if settings.enforcement == AUDIT:
        # Left out, and not set to `privileged`, so that a level that someone else set stays.
        del ours[ENFORCE]
        ours[ENFORCEMENT] = AUDIT
    return kube_object(
        "v1",
        "Namespace",
        name,
        labels={**settings.labels, **labels, **ours},
        annotations={**settings.annotations, **annotations, **limit_annotations(settings)},
    )


def namespace_contents(
    tenant: str, namespace: str, settings: NamespaceSpec, containers: Body, hosting: Hosting
) -> Iterator[KubeObject]:
    """Yields a namespace's ResourceQuota, LimitRange, NetworkPolicies and RoleBindings.

    `containers` is the LimitRange's one entry.
    """
    hard = quota_of(settings)
    quota = kube_object("v1", "ResourceQuota", FOUNDATION, namespace, spec=compact(hard=hard))
    yield quota.but(origin=("quota",))
    limits = {"limits": [containers]}
    yield kube_object("v1", "LimitRange", FOUNDATION, namespace, spec=limits).but(
        origin=("limitRange",)
    )
    yield from namespace_policies(tenant, namespace, settings.network, hosting)
    for role, members in members_of(settings).items():
        bound = members.role or BUILT_IN_ROLES[role]
        binding = rbac.bind(namespace, f"tenantry-{role}", bound, rbac.subjects(members))
        yield binding.but(origin=(role,))


def members_of(settings: NamespaceSpec) -> dict[str, Members]:
    """Returns the owners, editors and viewers by those keys, less any that name nobody."""
    return {role: members for role in BUILT_IN_ROLES if (members := getattr(settings, role))}


def quota_of(settings: NamespaceSpec) -> dict[str, str]:
    """Returns a namespace's ResourceQuota entries: its own over the defaults. Null removes one."""
    # `cpu` is another name for `requests.cpu`, and the default of one must not cap the other.
    defaults = {
        key: value
        for key, value in DEFAULT_QUOTA.items()
        if key.removeprefix("requests.") not in settings.quota
    }
    # cert-manager's solver takes a node port, and a quota cannot tell it from a tenant's Service as
    # admission does. A budget for node ports is spent only on what the files ask for.
    if not _NODE_PORTS.keys() & settings.limits.budget.keys():
        defaults |= _NODE_PORTS
    for kind in service_types(settings):
        defaults |= _ROOM_FOR_SERVICES.get(kind, {})
    quota: dict[str, str] = without_nulls(defaults | settings.quota)
    return quota
