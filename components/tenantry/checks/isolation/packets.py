"""Says what a cluster's NetworkPolicies do to one connection between two given pods.

The proof asks whether any pod of a namespace can connect. This asks it of pods whose labels and
addresses are known, as a network plugin does.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from tenantry.checks.isolation.network import (
    PortIndex,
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
from tenantry.spec.ranges import SpanIndex, addresses, span_of, subtract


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


class _Placed(NamedTuple):
    """A rule with its sort key: address ranges come last, and otherwise the order is kept."""

    is_range: bool
    position: int
    rule: PeerRule


class _RulesByPort:
    """An index of NetworkPolicy rules by the ports that they allow."""

    def __init__(self) -> None:
        self.all: list[_Placed] = []

    @cached_property
    def _index(self) -> PortIndex:
        return PortIndex(each.rule.ports for each in self.all)

    def having(self, port: Ports) -> list[_Placed]:
        near = (self.all[position] for position in self._index.sharing([port]))
        return [each for each in near if each.rule.has_port(port)]


class _RulesByPeer:
    """An index of NetworkPolicy rules by the pod labels or the addresses of their peers."""

    def __init__(self, rules: Sequence[_Placed]) -> None:
        self._ranges = [each for each in rules if each.is_range]
        spans = [(span, each) for each in self._ranges for span in addresses_of(each.rule.peer)]
        self._spans, self._of_span = SpanIndex(s for s, _ in spans), [each for _, each in spans]
        first = {each.rule.peer_pods: each for each in reversed(rules) if not each.is_range}
        self._selectors, self._of_selector = SelectorIndex(first), list(first.values())

    def naming(self, labels: Mapping[str, str]) -> _Placed | None:
        """Returns the first rule that is no range, and whose peer selects these labels."""
        found = (self._of_selector[position] for position in self._selectors.selecting(labels))
        return min(found, default=None)

    def ranges_near(self, address: str) -> Sequence[_Placed]:
        """Returns, in order, the ranges that meet an address, or all of them if it is unknown."""
        if not (address and self._ranges):
            return self._ranges
        return [self._of_span[position] for position in self._spans.meeting(span_of(address))]


class PodTraffic(Traffic):
    """Answers which pods of a cluster can connect to which, under its NetworkPolicies."""

    def __init__(self, objects: Iterable[KubeObject], spec: ClusterSpec) -> None:
        super().__init__(objects, spec)
        self.rules = cache(self._rules)
        self._rules_by_label = cache(self._index_rules)
        self._isolating = cache(self._isolating_selectors)
        self._rules_by_pods = cache(self._index_by_pods)
        self._rules_by_peer = cache(self._index_by_peer)
        self._range_with = cache(self._first_range_with)

    def predict(self, source: Pod, target: Pod, port: int | Ports) -> Prediction:
        """Says what becomes of a connection. A number stands for that TCP port."""
        port = Ports("TCP", port, port) if isinstance(port, int) else port
        blocked_by, allowed_by = [], []
        for direction, own, other in (("egress", source, target), ("ingress", target, source)):
            if selectors := self.selectors_on(own, direction):
                found = (self._allowing(own, direction, pods, other, port) for pods in selectors)
                if rules := [each for each in found if each]:
                    allowed_by.append(min(rules).rule)
                else:
                    blocked_by.append(direction)
        return Prediction(tuple(blocked_by), tuple(allowed_by))

    def selectors_on(self, pod: Pod, direction: str) -> tuple[Selector, ...]:
        """Returns the selectors of the policies that select a pod, each once.

        If there are any, the pod has only what their rules allow.
        """
        selectors, index = self._isolating(pod.namespace, direction)
        return tuple(selectors[position] for position in sorted(index.selecting(pod.labels)))

    def rules_of(
        self, namespace: str, direction: str, pods: Selector, port: Ports | None = None
    ) -> list[PeerRule]:
        """Returns the rules of the policies with the selector `pods`, or those that have a port."""
        rules = self._rules_by_pods(namespace, direction, None)[pods]
        return [each.rule for each in (rules.having(port) if port else rules.all)]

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

    def _allowing(
        self, own: Pod, direction: str, pods: Selector, other: Pod, port: Ports
    ) -> _Placed | None:
        """Returns the best rule that allows a connection, of those with the selector `pods`."""
        rules = self._rules_by_peer(own.namespace, direction, pods, other.namespace, port)
        return rules.naming(other.labels) or self._range_with(rules, other.namespace, other.address)

    def _first_range_with(
        self, rules: _RulesByPeer, namespace: str, address: str
    ) -> _Placed | None:
        """Returns the first rule whose range holds a pod, whatever that pod's labels are."""
        pod = Pod(namespace, {}, address)
        return next((e for e in rules.ranges_near(address) if self.is_peer(e.rule, pod)), None)

    def _index_by_pods(
        self, namespace: str, direction: str, other: str | None
    ) -> Mapping[Selector, _RulesByPort]:
        """Files a namespace's rules, or those for `other`, under the selector of their own pods."""
        where = namespace, direction
        rules = self.rules(*where) if other is None else self.rules_for(*where, other)
        index: dict[Selector, _RulesByPort] = defaultdict(_RulesByPort)
        for position, rule in enumerate(rules):
            index[rule.pods].all.append(_Placed(rule.is_range, position, rule))
        return index

    def _index_by_peer(
        self, namespace: str, direction: str, pods: Selector, other: str, port: Ports
    ) -> _RulesByPeer:
        """Returns the rules with the selector `pods` that are for `other` and have a port."""
        return _RulesByPeer(self._rules_by_pods(namespace, direction, other)[pods].having(port))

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

    def _isolating_selectors(
        self, namespace: str, direction: str
    ) -> tuple[list[Selector], SelectorIndex]:
        selectors = list(dict.fromkeys(map(selected_pods, self.policies_for(namespace, direction))))
        return selectors, SelectorIndex(selectors)
