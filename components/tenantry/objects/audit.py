"""What a namespace under `enforcement: audit` does without."""

from collections.abc import Iterator, Sequence

from tenantry.errors import Problem
from tenantry.objects.cilium import CILIUM_POLICY
from tenantry.objects.closed_pods import closed_pods, is_own_pods_policy
from tenantry.objects.lenient import is_manifest
from tenantry.objects.model import AUDIT, ENFORCEMENT, Key, KubeObject
from tenantry.objects.network import ports

_RESTRICTIONS = (
    ("", "ResourceQuota"),
    ("", "LimitRange"),
    ("networking.k8s.io", "NetworkPolicy"),
    CILIUM_POLICY,
)


def is_audited(namespace: KubeObject) -> bool:
    """Whether a Namespace, rendered or live, is under audit."""
    return namespace.labels.get(ENFORCEMENT) == AUDIT


def is_restriction(key: Key) -> bool:
    """Whether it is a quota, a LimitRange or a network policy."""
    return key[:2] in _RESTRICTIONS


def once_enforced(problem: Problem) -> Problem:
    """Rewords a refusal as the warning that it is under audit."""
    return problem._replace(message=f"once the audit ends: {problem.message}")


def without_restrictions(
    objects: Sequence[KubeObject], warnings: list[Problem]
) -> Iterator[KubeObject]:
    """Yields a tenant's objects, less the restrictions in its namespaces that are under audit.

    Policies that only allow go too, since any policy closes the pods that it selects to all else.
    The one that stays selects only an operator's closed pods, which no workload could reach before.
    """
    audited = {obj.key.name for obj in objects if obj.key.kind == "Namespace" and is_audited(obj)}
    closed = closed_pods(objects) if audited else {}
    for obj in objects:
        if obj.key.namespace not in audited or not is_restriction(obj.key):
            yield obj
        elif is_own_pods_policy(obj) and obj.key.namespace in closed:
            yield _with_open_ports(obj, sorted(closed[obj.key.namespace].metrics))
        elif is_manifest(obj):
            message = f"{obj.key} is not deployed while its namespace has `enforcement: audit`"
            warnings.append(Problem(message, obj.origin))


def _with_open_ports(policy: KubeObject, opened: Sequence[int]) -> KubeObject:
    """Returns a policy that also lets anyone in on some ports."""
    spec = policy.body["spec"]
    rules = [*spec["ingress"], *([{"ports": ports(opened)}] if opened else [])]
    return policy.but(body=policy.body | {"spec": spec | {"ingress": rules}})
