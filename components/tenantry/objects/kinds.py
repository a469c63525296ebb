"""What tenantry must know of kinds without asking a cluster."""

from typing import Any

from tenantry.errors import SpecPath
from tenantry.objects.model import Body, Key, KubeObject
from tenantry.spec.built_in import KINDS
from tenantry.spec.shapes import POD_TEMPLATE_PATHS

Kind = tuple[str, str]
"""An API group and a kind's name."""

RBAC = "rbac.authorization.k8s.io"
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")

# Nothing of these groups is stored: their kinds are questions to the API server, or its own notes.
_UNSTORED = {"authentication.k8s.io", "authorization.k8s.io", "internal.apiserver.k8s.io"}
BUILT_IN_GROUPS = frozenset(each.group for each in KINDS) - _UNSTORED
CLUSTER_SCOPED = frozenset(
    (each.group, each.kind)
    for each in KINDS
    if not each.namespaced and each.group in BUILT_IN_GROUPS
)

_CUSTOM_CLUSTER_SCOPED = {
    "cert-manager.io": "ClusterIssuer",
    "cilium.io": "CiliumClusterwideNetworkPolicy",
    "crd.antrea.io": "ClusterNetworkPolicy",
    "crd.projectcalico.org": "GlobalNetworkPolicy",
    "external-secrets.io": "ClusterExternalSecret ClusterPushSecret ClusterSecretStore",
    "gateway.networking.k8s.io": "GatewayClass",
    "generators.external-secrets.io": "ClusterGenerator",
    "karpenter.sh": "NodePool",
    "kyverno.io": "ClusterPolicy",
    "policy.networking.k8s.io": "AdminNetworkPolicy BaselineAdminNetworkPolicy",
    "projectcalico.org": "GlobalNetworkPolicy",
    "snapshot.storage.k8s.io": "VolumeSnapshotClass VolumeSnapshotContent",
}
KNOWN_CLUSTER_SCOPED = frozenset(
    (group, kind) for group, kinds in _CUSTOM_CLUSTER_SCOPED.items() for kind in kinds.split()
)
"""Widely used custom kinds, which no tenant may own even where the fleet lacks their CRDs."""

# Deleting one of these destroys data or machines, so it takes a decommission mark first.
DATA_KINDS = frozenset({("", "Namespace"), ("", "PersistentVolume"), ("", "PersistentVolumeClaim")})


def is_made_by_kubernetes(key: Key) -> bool:
    """Whether Kubernetes puts it in every namespace, and makes it again if it is deleted."""
    return (key.kind, key.name) in (
        ("ServiceAccount", "default"),
        ("ConfigMap", "kube-root-ca.crt"),
    )


def is_crd(key: Key) -> bool:
    """Whether it is a CustomResourceDefinition."""
    return key[:2] == CRD


def gives_access(key: Key) -> bool:
    """Whether it gives rights or opens network paths: a role, a binding or a network policy."""
    return key.group == RBAC or key.kind.endswith("NetworkPolicy")


def is_webhook(key: Key) -> bool:
    """Whether it has the API server call admission webhooks."""
    return key.kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def is_workload(key: Key) -> bool:
    """Whether it is a Pod, or of a built-in kind that makes pods."""
    return key[:2] in POD_TEMPLATE_PATHS


def cleans_itself_up(obj: KubeObject) -> bool:
    """Whether it is a Job that the cluster deletes once it has finished."""
    is_job = obj.key[:2] == ("batch", "Job")
    return is_job and dig(obj.body, "spec", "ttlSecondsAfterFinished") is not None


def is_custom(key: Key) -> bool:
    """Whether its API group is not one of Kubernetes' own."""
    return key.group not in BUILT_IN_GROUPS


def pod_template(key: Key, body: Body) -> Body | None:
    """Returns the part of a workload that has a pod's `metadata` and `spec`, or None."""
    template = dig(body, *POD_TEMPLATE_PATHS[key[:2]]) if is_workload(key) else None
    return template if isinstance(template, dict) else None


def with_pod_template(key: Key, body: Body, template: Body) -> Body:
    """Returns a copy of a workload's manifest that has another template for its pods."""

    def replaced(data: Body, path: tuple[str, ...]) -> Body:
        return {**data, path[0]: replaced(data[path[0]], path[1:])} if path else template

    return replaced(body, POD_TEMPLATE_PATHS[key[:2]])


def dig(data: Any, *path: str) -> Any:
    """Returns the value at a path, or None. It never raises, as a manifest can have any shape."""
    for step in path:
        data = data.get(step) if isinstance(data, dict) else None
    return data


def entries_at(data: Any, *path: str) -> list[tuple[SpecPath, Any]]:
    """Returns each item of the list at `path`, with its own path."""
    items = dig(data, *path)
    return [((*path, i), item) for i, item in enumerate(items if isinstance(items, list) else ())]
