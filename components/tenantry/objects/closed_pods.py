"""Closes some of an operator's pods to all but that operator's others.

Policies add up, so no further policy could do that. Instead, each of tenantry's policies that would
let others in leaves the closed pods out. A companion policy gives those pods the rest of what it
allowed: its egress, and ingress to their metrics.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tenantry.objects.kinds import dig, pod_template
from tenantry.objects.lenient import is_manifest, maps
from tenantry.objects.model import CLOSED, CONTROLLER, Body, KubeObject
from tenantry.objects.network import network_policy, opens, ports
from tenantry.objects.selectors import Selector, parse_selector

COMPANION = ".closed"
"""Ends the name of a companion policy. No entry of `network` has a dot in its name."""
NOT_CLOSED = {"matchExpressions": [{"key": CLOSED, "operator": "DoesNotExist"}]}


@dataclass
class ClosedPods:
    """The closed pods of one namespace."""

    workloads: list[KubeObject] = field(default_factory=list)
    ports: set[int] = field(default_factory=set)
    """Their containers' ports, but for those that are named as metrics."""
    metrics: set[int] = field(default_factory=set)
    """Their containers' ports whose names end in `metrics`, which stay as open as any pod's."""


def is_closed(obj: KubeObject) -> bool:
    """Whether an object is a workload whose pods ask to be closed."""
    return CLOSED in (dig(pod_template(obj.key, obj.body), "metadata", "labels") or ())


def closed_pods(objects: Iterable[KubeObject]) -> dict[str, ClosedPods]:
    """Finds the operators' closed pods, by namespace."""
    found: dict[str, ClosedPods] = {}
    for obj in objects:
        if obj.operator and is_closed(obj):
            closed = found.setdefault(obj.key.namespace, ClosedPods())
            closed.workloads.append(obj)
            closed.ports |= closed_ports(obj)
            # One policy holds for them all, so a number that any of them closes stays closed.
            closed.metrics = (closed.metrics | _port_numbers(obj, metrics=True)) - closed.ports
    return found


def closed_ports(obj: KubeObject) -> set[int]:
    """Returns the ports of a workload that only its operator's pods may reach."""
    return _port_numbers(obj, metrics=False) if is_closed(obj) else set()


def is_metrics(port: Body) -> bool:
    """Whether a container's or a Service's port is named as one for metrics."""
    return str(port.get("name")).endswith("metrics")


def _port_numbers(obj: KubeObject, metrics: bool) -> set[int]:
    """Returns a workload's ports for metrics, or else all its others."""
    return {
        port["containerPort"]
        for container in maps(pod_template(obj.key, obj.body), "spec", "containers")
        for port in maps(container, "ports")
        if is_metrics(port) == metrics and isinstance(port.get("containerPort"), int)
    }


def own_pods_policy(namespace: str, controller: str) -> KubeObject:
    """Builds the policy that lets an operator's pods reach those of them that are closed."""
    own = {CONTROLLER: controller}
    rule = {"from": [{"podSelector": {"matchLabels": own}}]}
    pods = {"matchLabels": {**own, CLOSED: "true"}}
    return network_policy(namespace, f"tenantry-{controller}-closed", pods, ingress=[rule])


def is_own_pods_policy(obj: KubeObject) -> bool:
    """Whether `own_pods_policy` built it."""
    is_operators = bool(obj.operator) and obj.key.kind == "NetworkPolicy"
    return (
        is_operators and obj.key.name.startswith("tenantry-") and obj.key.name.endswith("-closed")
    )


def closed_off(objects: Sequence[KubeObject]) -> Iterator[KubeObject]:
    """Yields a tenant's objects, with none of tenantry's policies letting others to closed pods."""
    by_namespace = closed_pods(objects)
    for obj in objects:
        closed = by_namespace.get(obj.key.namespace)
        if closed and _lets_others_in(obj, closed):
            yield obj.but(body=obj.body | {"spec": obj.body["spec"] | {"podSelector": NOT_CLOSED}})
            yield from _companion(obj, closed)
        else:
            yield obj


def with_closed_pods(pods: Selector) -> Selector:
    """Returns a policy's selector as it would be if it did not leave closed pods out."""
    left_out = parse_selector(NOT_CLOSED)
    return tuple(each for each in pods if each not in left_out)


def _lets_others_in(obj: KubeObject, closed: ClosedPods) -> bool:
    """Whether it is a policy of ours for all pods, which opens a closed port to others' pods."""
    if obj.key[:2] != ("networking.k8s.io", "NetworkPolicy") or is_manifest(obj):
        return False
    is_their_own = all(each.operator == obj.operator for each in closed.workloads)
    if is_their_own or obj.body["spec"].get("podSelector"):
        return False
    rules = maps(obj.body, "spec", "ingress")
    return any(opens(maps(rule, "ports"), port) for rule in rules for port in closed.ports)


def _companion(policy: KubeObject, closed: ClosedPods) -> Iterator[KubeObject]:
    """Yields the policy that keeps for closed pods what else a policy allows, if anything."""
    ingress: list[Body] = []
    for rule in maps(policy.body, "spec", "ingress"):
        if kept := [port for port in sorted(closed.metrics) if opens(maps(rule, "ports"), port)]:
            ingress.append(rule | {"ports": ports(kept)})
    egress = maps(policy.body, "spec", "egress")
    if ingress or egress:
        name, pods = policy.key.name + COMPANION, {"matchLabels": {CLOSED: "true"}}
        built = network_policy("", name, pods, ingress=ingress or None, egress=egress or None)
        metadata = policy.body["metadata"] | {"name": name}
        yield policy.but(body=built.body | {"metadata": metadata})
