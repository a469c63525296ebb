"""What Kubernetes and controllers write into our objects, where the files say nothing.

Each is known by its path and never by its writer, since anyone can borrow a controller's name.
"""

import copy
from collections.abc import Iterator
from typing import Any

from tenantry.objects.kinds import dig, is_custom, pod_template
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.network import NAMESPACE_NAME

_CLUSTER_API = "cluster.x-k8s.io"
_ENDPOINT = "spec.controlPlaneEndpoint"
_WEBHOOK_CA = "webhooks.*.clientConfig.caBundle"
_FIELDS = {
    ("", "Namespace"): "spec.finalizers",
    ("", "PersistentVolume"): "spec.claimRef",
    ("", "PersistentVolumeClaim"): "spec.volumeName spec.storageClassName",
    ("", "Pod"): "spec.nodeName",
    ("", "ReplicationController"): "spec.replicas",
    ("apps", "Deployment"): "spec.replicas",
    ("apps", "ReplicaSet"): "spec.replicas",
    ("apps", "StatefulSet"): "spec.replicas",
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"): _WEBHOOK_CA,
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"): _WEBHOOK_CA,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): (
        "spec.conversion.webhook.clientConfig.caBundle"
    ),
    ("apiregistration.k8s.io", "APIService"): "spec.caBundle",
    ("argoproj.io", "Application"): "operation",
    (_CLUSTER_API, "Cluster"): _ENDPOINT,
    (_CLUSTER_API, "MachineDeployment"): "spec.replicas",
    (f"infrastructure.{_CLUSTER_API}", "OpenStackCluster"): _ENDPOINT,
    (f"infrastructure.{_CLUSTER_API}", "AWSCluster"): (
        f"{_ENDPOINT} spec.partition spec.network.vpc.* spec.network.subnets"
    ),
}
_ANNOTATIONS = (
    "pulumi.com/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubernetes.io/change-cause",
    "kubernetes.io/service-account.uid",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "cloud.google.com/neg",
)
_RESTARTED = "kubectl.kubernetes.io/restartedAt"


def with_runtime_fields(obj: KubeObject, declared: Body, live: Body) -> Body:
    """The declared object, plus what others may add to it, as the live object has that."""
    result = copy.deepcopy(declared)
    for path in _paths(obj, live):
        _carry(result, live, path)
    if (ours := pod_template(obj.key, result)) is not None:
        _carry(ours, pod_template(obj.key, live), ["metadata", "annotations", _RESTARTED])
    return result


def _paths(obj: KubeObject, live: Body) -> Iterator[list[str]]:
    yield from (path.split(".") for path in _FIELDS.get(obj.key[:2], "").split())
    if obj.key.kind == "ClusterRole" and obj.body.get("aggregationRule"):
        yield ["rules"]
    if _filled_by_others(obj):
        yield from (["data", "*"], ["binaryData", "*"])
    for field in ("labels", "annotations"):
        for name in live["metadata"].get(field) or ():
            if _is_bookkeeping(obj, field, name):
                yield ["metadata", field, name]


def _filled_by_others(obj: KubeObject) -> bool:
    if obj.key[:2] not in (("", "ConfigMap"), ("", "Secret")):
        return False
    if obj.operator:
        return obj.editable
    # A chart's empty Secret is there for its controller to put a certificate in.
    return not any(obj.body.get(field) for field in ("data", "stringData", "binaryData"))


def _is_bookkeeping(obj: KubeObject, field: str, name: str) -> bool:
    domain = name.rpartition("/")[0]
    if domain == "tenantry":
        return False
    if obj.editable and (obj.operator or is_custom(obj.key)):
        return True
    if obj.operator == "clusterApi" and f".{domain}".endswith(f".{_CLUSTER_API}"):
        return True
    if field == "labels":
        return obj.key.kind == "Namespace" and name == NAMESPACE_NAME
    return name.startswith(_ANNOTATIONS) or (is_custom(obj.key) and domain == obj.key.group)


def _carry(into: Any, live: Any, path: list[str]) -> None:
    step, *rest = path
    if isinstance(into, list) and isinstance(live, list):
        by_name = {dig(entry, "name"): entry for entry in live}
        for entry in into:
            _carry(entry, by_name.get(dig(entry, "name")), rest)
    elif isinstance(into, dict) and isinstance(live, dict):
        for key in live if step == "*" else live.keys() & {step}:
            if not rest:
                if into.get(key) in (None, []):
                    into[key] = live[key]
                continue
            child = into.get(key) or {}
            _carry(child, live[key], rest)
            if child:
                into[key] = child
