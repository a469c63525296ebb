"""Says what a cluster's NetworkPolicies do to one connection between two given pods.

The proof asks whether any pod of a namespace can connect. This asks it of pods whose labels and
addresses are known, as a network plugin does.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from tenantry.checks.isolation.network import (
    Ports,
    Traffic,
    addresses_of,
    governs,
    includes_ports,
    ip_block,
    namespaces_of,
    peers_in,
    selected_pods,
)
from tenantry.errors import SpecPath
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.selectors import Selector, SelectorIndex, parse_selector, selects
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.ranges import addresses, subtract


class Pod(NamedTuple):
    """All that a NetworkPolicy can see of a pod at one end of a connection."""

    namespace: str
    """The pod's namespace, or "" if this end is an address outside the cluster."""
    labels: Mapping[str, str]
    address: str = ""
    """If it is not known, any range that may hold a pod's address counts as holding it."""


class PeerRule(NamedTuple):
    """One peer of a policy, with the policy's own pods and the ports for which it is allowed."""

    policy: KubeObject
    path: SpecPath
    pods: Selector
    peer: Body
    ports: tuple[Ports, ...]

    @property
    def is_range(self) -> bool:
        """Whether the peer is a range of addresses."""
        return "ipBlock" in self.peer

    @property
    def peer_namespaces(self) -> Selector:
        return namespaces_of(self.peer, self.policy.key.namespace)

    @property
    def peer_pods(self) -> Selector:
        return parse_selector(self.peer.get("podSelector"))

    def has_port(self, port: Ports) -> bool:
        """Says whether it has a port's number, or the name that the receiving pod gives it."""
        by_name = any(
            (each.protocol, each.name) == (port.protocol, port.name)
            for each in self.ports
            if each.name
        )
        return by_name or includes_ports(self.ports, port._replace(name=""))


class Prediction(NamedTuple):
    """What the policies say of one connection."""

    blocked_by: tuple[str, ...] = ()
    """`egress` if the source's policies block it, and `ingress` if the target's do."""
    allowed_by: tuple[PeerRule, ...] = ()
    """The rule that allows it, at each end that needs one."""

    @property
    def is_in_doubt(self) -> bool:
        """Whether it rests on a range that holds a pod's address, which only some plugins match."""
        return not self.blocked_by and any(rule.is_range for rule in self.allowed_by)


class PodTraffic(Traffic):
    """Answers which pods of a cluster can connect to which, under its NetworkPolicies."""

    def __init__(self, objects: Iterable[KubeObject], spec: ClusterSpec) -> None:
        super().__init__(objects, spec)
        self.rules = cache(self._rules)
        self._rules_by_label = cache(self._index_rules)
        self._isolating = cache(self._isolating_selectors)
        self._rules_by_pods = cache(self._index_by_pods)

    def predict(self, source: Pod, target: Pod, port: int | Ports) -> Prediction:
        """Says what becomes of a connection. A number stands for that TCP port."""
        port = Ports("TCP", port, port) if isinstance(port, int) else port
        blocked_by, allowed_by = [], []
        for direction, own, other in (("egress", source, target), ("ingress", target, source)):
            if self.is_isolated(own, direction):
                rules = [
                    rule
                    for rule in self.rules_on(own, direction, other.namespace)
                    if rule.has_port(port) and self.is_peer(rule, other)
                ]
                if rules:
                    allowed_by.append(min(rules, key=lambda rule: rule.is_range))
                else:
                    blocked_by.append(direction)
        return Prediction(tuple(blocked_by), tuple(allowed_by))

    def is_isolated(self, pod: Pod, direction: str) -> bool:
        """Says whether a policy selects the pod, so that it has only what some rule allows."""
        return any(True for _ in self._isolating(pod.namespace, direction).selecting(pod.labels))

    def rules_on(self, pod: Pod, direction: str, other: str | None = None) -> list[PeerRule]:
        """Returns the rules of the policies that select a pod. `other` is as for `rules_for`."""
        rules, index = self._rules_by_pods(pod.namespace, direction, other)
        return [rules[position] for position in sorted(index.selecting(pod.labels))]

    def policies_for(self, namespace: str, direction: str) -> list[KubeObject]:
        """Returns a namespace's policies that apply to one direction."""
        return [each for each in self._policies.get(namespace, ()) if governs(each, direction)]

    def is_selected(self, namespace: str, selector: Selector) -> bool:
        """Says whether a namespace has the labels that a selector asks for."""
        return selects(selector, self.labels_of(namespace))

    def rules_for(self, namespace: str, direction: str, other: str) -> list[PeerRule]:
        """Returns a namespace's rules whose peers may be in the namespace `other`.

        If that is empty, they are those for addresses outside the cluster.
        """
        if not other:
            return [
                rule for rule in self.rules(namespace, direction) if rule.is_range or not rule.peer
            ]
        index = self._rules_by_label(namespace, direction)
        found = (
            rule for key in (*self.labels_of(other).items(), None) for rule in index.get(key, ())
        )
        return [rule for rule in found if self.is_selected(other, rule.peer_namespaces)]

    def is_peer(self, rule: PeerRule, other: Pod) -> bool:
        """Says whether a rule for a pod's namespace names that pod."""
        if not rule.is_range:
            return selects(rule.peer_pods, other.labels)
        if not other.address:
            return self.pod_addresses.may_be_in(*ip_block(rule.peer))
        return not subtract(addresses(other.address, ()), addresses_of(rule.peer))

    def _rules(self, namespace: str, direction: str) -> list[PeerRule]:
        """Returns all of a namespace's rules for one direction."""
        return [
            PeerRule(policy, path, selected_pods(policy), peer, ports)
            for policy in self._policies.get(namespace, ())
            for path, peer, ports in peers_in(policy, direction)
        ]

    def _index_by_pods(
        self, namespace: str, direction: str, other: str | None
    ) -> tuple[list[PeerRule], SelectorIndex]:
        """Returns a namespace's rules, or those for `other`, and the index of their own pods."""
        where = namespace, direction
        rules = self.rules(*where) if other is None else self.rules_for(*where, other)
        return rules, SelectorIndex(rule.pods for rule in rules)

    def _index_rules(
        self, namespace: str, direction: str
    ) -> dict[tuple[str, str] | None, list[PeerRule]]:
        """Files each rule under a label that its peer's namespace must have, or else under None.

        A namespace that serves every tenant has a rule for each, and is asked about each.
        """
        index: dict[tuple[str, str] | None, list[PeerRule]] = defaultdict(list)
        for rule in self.rules(namespace, direction):
            needed = next((each for each in rule.peer_namespaces if each.operator == "In"), None)
            for key in [(needed.key, value) for value in needed.values] if needed else [None]:
                index[key].append(rule)
        return index

    def _isolating_selectors(self, namespace: str, direction: str) -> SelectorIndex:
        return SelectorIndex(map(selected_pods, self.policies_for(namespace, direction)))
