"""Says whether one end can connect to another, for which pods, and by which rules.

A question about a namespace is about any pod that could run there. So this makes up the pods that
the rules ask for, and `PodTraffic` alone says what becomes of their connection.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

from tenantry.checks.isolation.network import DIRECTIONS, Ports, ip_block, selected_pods
from tenantry.checks.isolation.packets import PeerRule, Pod, PodTraffic, Prediction
from tenantry.checks.queries.ends import End, end_of, workloads_in
from tenantry.objects.allowances import SOLVER_LABEL
from tenantry.objects.model import KubeObject
from tenantry.objects.selectors import (
    LabelIndex,
    Requirement,
    Selector,
    labels_for,
    parse_selector,
    selects,
)
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.ranges import addresses, cidrs_in, span_of

ANY_VALUE = "*"
"""The value that a made-up pod gives a label which only has to exist."""


class ExactTraffic(PodTraffic):
    """Takes no range to hold a pod whose address is not given, so no answer rests on a guess.

    Under a network plugin that matches no pod by a range, none holds a pod at all.
    """

    def __init__(self, objects: Iterable[KubeObject], spec: ClusterSpec) -> None:
        super().__init__(objects, spec)
        self._ranges_match_pods = spec.hosting().plugin.ranges_match_pods

    def is_peer(self, rule: PeerRule, other: Pod) -> bool:
        if rule.is_range and other.namespace and not self._ranges_match_pods:
            return False
        return (bool(other.address) or not rule.is_range) and super().is_peer(rule, other)


class Attempt(NamedTuple):
    """A connection between two pods, and what the policies say of it."""

    source: Pod
    target: Pod
    port: Ports
    """With the name that the target gives it, if any."""
    prediction: Prediction

    @property
    def passes(self) -> bool:
        return not self.prediction.blocked_by

    def own_and_other(self, direction: str) -> tuple[Pod, Pod]:
        """Returns the pod whose policies decide this direction, and then its peer."""
        return (self.source, self.target) if direction == "egress" else (self.target, self.source)


@dataclass(frozen=True)
class ConnectionOutcome:
    """What the policies do to the connections that a question is about."""

    plain: Attempt
    """Between the pods as they were given. Where none was, it is a pod with no labels."""
    others: Sequence[Attempt]
    """Between the pods that the rules single out."""

    @property
    def passing(self) -> list[Attempt]:
        """The plain attempt if it passes, and else one that does for each pair of rules."""
        if self.plain.passes:
            return [self.plain]
        found: dict[object, Attempt] = {}
        for attempt in (each for each in self.others if each.passes):
            rules = [(r.policy.key, r.peer, r.ports) for r in attempt.prediction.allowed_by]
            found.setdefault(repr(rules), attempt)
        return list(found.values())


class _Way(NamedTuple):
    """One reason why the source's egress, or the target's ingress, may allow a connection.

    It is a NetworkPolicy rule or, if `rule` is None, the fact that no policy selects `pods`.
    """

    pods: Selector
    rule: PeerRule | None
    asked: Sequence[tuple[int, Requirement]]
    """What it asks of the labels that the question leaves open. 0 is the source, 1 the target."""
    is_sure: bool
    """Whether this end's policies certainly allow pods whose labels meet `asked`."""

    @property
    def demands(self) -> dict[tuple[int, str], tuple[str, ...]]:
        """The values of which a label must have one, by the end and the label's key."""
        return {(side, r.key): r.values for side, r in self.asked if r.operator == "In"}


class _Ways:
    """An index of one end's `_Way`s by the label values that they demand."""

    def __init__(self, ways: Sequence[_Way]) -> None:
        self._ways, demands = ways, [way.demands for way in ways]
        self._demanding: dict[object, list[int]] = defaultdict(list)
        for position, own in enumerate(demands):
            for label, values in own.items():
                for value in values:
                    self._demanding[label, value].append(position)
        self._silent_on = cache(
            lambda label: [at for at, d in enumerate(demands) if label not in d]
        )

    def fitting(self, other: _Way) -> Sequence[_Way]:
        """Returns the ways in order, less those that contradict `other` on one of its labels."""
        narrowed = [
            [self._silent_on(label), *(self._demanding[label, value] for value in values)]
            for label, values in other.demands.items()
        ]
        if not narrowed:
            return self._ways
        fewest = min(narrowed, key=lambda lists: sum(map(len, lists)))
        return [self._ways[position] for position in sorted(set[int]().union(*fewest))]


class ConnectionQuestion:
    """One question about a connection, put to some NetworkPolicies.

    :param objects: Those that the policies came from. Their workloads tell what ports are named.
    """

    def __init__(
        self,
        traffic: ExactTraffic,
        objects: Sequence[KubeObject],
        source: End,
        target: End,
        port: Ports,
    ) -> None:
        self.traffic, self.source, self.target, self.port = traffic, source, target, port
        self._servers = list(map(end_of, workloads_in(target.namespace, objects)))
        self._labelled = LabelIndex(each.labels or {} for each in self._servers)
        named = (each for each in target.named_ports or () if each[:3] == port[:3])
        self._known_port = next(named, port)

    def outcome(self) -> ConnectionOutcome:
        """Tries the connection. Of several addresses at an end, one that is blocked counts."""
        outcomes = []
        for sender, receiver in self._address_pairs():
            source, target = _pod(self.source, sender), _pod(self.target, receiver)
            plain = self._attempt(source, target)
            others = [*self._singled_out(plain), *self._left_out(plain)]
            outcomes.append(ConnectionOutcome(plain, others))
        return min(outcomes, key=lambda each: (bool(each.passing), each.plain.passes))

    def _address_pairs(self) -> list[tuple[str, ...]]:
        """Pairs the two ends' addresses, within one IP version if they have one in common."""
        pairs = list(product(self.source.addresses or [""], self.target.addresses or [""]))
        alike = [pair for pair in pairs if len({span_of(each)[0] for each in pair if each}) < 2]
        return [*(alike or pairs)]

    def _attempt(self, source: Pod, target: Pod, rules: Sequence[PeerRule] = ()) -> Attempt:
        """Tries a connection, to a port that has a name from these rules if it can."""
        port = self._port_at(target, rules)
        return Attempt(source, target, port, self.traffic.predict(source, target, port))

    def _singled_out(self, plain: Attempt) -> Iterator[Attempt]:
        """Yields an attempt for each pair of rules, between pods that meet both if any can.

        If the plain attempt passes, only those that may fail are of interest.
        """
        source, target = plain.source, plain.target
        ways_out, ways_in = (self._distinct_ways(plain, each) for each in ("egress", "ingress"))
        every_way_in = _Ways(ways_in)
        doubtful = _Ways([way for way in ways_in if not way.is_sure])
        for out in ways_out:
            for into in (doubtful if plain.passes and out.is_sure else every_way_in).fitting(out):
                sender = self._meeting(self.source, source, out.pods, into.rule)
                receiver = self._meeting(self.target, target, into.pods, out.rule)
                if sender and receiver:
                    rules = [rule for rule in (out.rule, into.rule) if rule]
                    yield self._attempt(sender, receiver, rules)

    def _distinct_ways(self, plain: Attempt, direction: str) -> list[_Way]:
        """Returns one end's `_Way`s, less each that would try the same pods as an earlier one."""
        own, other = plain.own_and_other(direction)
        found: dict[object, _Way] = {}
        for pods, rule in self._ways(own, direction, self._rules_on_port(own, direction, other)):
            peers = rule.peer_pods if rule else ()
            selectors = (pods, peers) if direction == "egress" else (peers, pods)
            asked: list[tuple[int, Requirement]] = []
            is_sure = bool(rule and not rule.is_range and rule.has_port(self.port))
            for side, end in enumerate((self.source, self.target)):
                if end.namespace and end.labels is None:
                    asked += ((side, each) for each in selectors[side])
                else:
                    is_sure &= selects(selectors[side], end.labels or {})
            needs_address = other.namespace and not other.address
            block = ip_block(rule.peer) if rule and rule.is_range and needs_address else None
            if block and not self.traffic.pod_addresses.are_in(*block):
                continue
            names = self._port_names(rule) if rule else ()
            found.setdefault((*asked, block, *names), _Way(pods, rule, asked, is_sure))
        return list(found.values())

    def _ways(
        self, pod: Pod, direction: str, rules: Sequence[PeerRule]
    ) -> Iterator[tuple[Selector, PeerRule | None]]:
        """Yields the pods that may pass at one end: by a rule, or as no policy selects them."""
        yield (), None
        yield from ((rule.pods, rule) for rule in rules)
        # What selects a pod with no labels, and not every pod, has only NotIn and DoesNotExist.
        selectors = [*map(selected_pods, self.isolating(pod._replace(labels={}), direction))]
        for first in selectors[0] if selectors and all(selectors) else ():
            terms = (first, *(selector[0] for selector in selectors[1:] if first not in selector))
            yield tuple(t._replace(operator="In" if t.values else "Exists") for t in terms), None

    def _rules_on_port(self, own: Pod, direction: str, other: Pod) -> list[PeerRule]:
        """Returns the rules for the other end that have the port, or a name that may be its."""
        return [
            rule
            for rule in self.traffic.rules_for(own.namespace, direction, other.namespace)
            if rule.has_port(self.port) or self._port_names(rule)
        ]

    def _port_names(self, rule: PeerRule) -> list[str]:
        return [
            each.name for each in rule.ports if each.name and each.protocol == self.port.protocol
        ]

    def _meeting(self, end: End, pod: Pod, own: Selector, far: PeerRule | None) -> Pod | None:
        """Gives a pod what the question leaves open and two rules ask for, or returns None.

        `own` is what its namespace asks for, and `far` a rule of the other end's.
        """
        if not end.namespace:
            return pod
        if end.labels is None:
            wanted = (*own, *(far.peer_pods if far else ()))
            labels = labels_for(wanted, ANY_VALUE)
            # As in the proof, cert-manager's solver is none of a namespace's pods.
            if labels is None or SOLVER_LABEL in labels:
                return None
            pod = pod._replace(labels=labels)
        if far and far.is_range and not pod.address:
            pod = pod._replace(address=next(cidrs_in(addresses(*ip_block(far.peer))), ""))
        return pod

    def _port_at(self, target: Pod, rules: Sequence[PeerRule]) -> Ports:
        """Gives the port a name that the rules use, unless the target is known to lack it."""
        if not target.namespace or self.target.named_ports is not None:
            return self._known_port
        for name in (name for rule in rules for name in self._port_names(rule)):
            selector = parse_selector({"matchLabels": dict(target.labels)})
            alike = [self._servers[position] for position in self._labelled.selected(selector)]
            known = [port for each in alike for port in each.named_ports or () if port.name == name]
            if not known or self.port._replace(name=name) in known:
                return self.port._replace(name=name)
        return self.port

    def _left_out(self, plain: Attempt) -> Iterator[Attempt]:
        """Yields attempts with pods that may fare worse than the plain ones, an end at a time."""
        if not plain.passes:
            return
        source, target = plain.source, plain.target
        received = self._rules_on_port(target, "ingress", source)
        # Only the names of their ports matter, so one rule stands for all with the same names.
        naming = list({tuple(self._port_names(rule)): rule for rule in received}.values())
        for direction in DIRECTIONS:
            end = self.source if direction == "egress" else self.target
            if end.namespace and end.labels is None:
                for labels in self._other_labels(end.namespace, direction, plain.prediction):
                    if direction == "egress":
                        yield self._attempt(source._replace(labels=labels), target)
                    else:
                        yield self._attempt(source, target._replace(labels=labels), naming)

    def _other_labels(
        self, namespace: str, direction: str, prediction: Prediction
    ) -> Iterator[Mapping[str, str]]:
        """Yields the labels that bring a pod under another policy, or out of an allowing rule."""
        selectors: list[Selector] = [
            *map(selected_pods, self.traffic.policies_for(namespace, direction))
        ]
        found = [labels_for(selector, ANY_VALUE) for selector in selectors]
        for rule in prediction.allowed_by:
            for key, _, values in (*rule.pods, *rule.peer_pods):
                found += ({key: value} for value in values or [ANY_VALUE])
        for labels in dict.fromkeys(tuple(each.items()) for each in found if each):
            yield dict(labels)

    def isolating(self, pod: Pod, direction: str) -> list[KubeObject]:
        """Returns the policies that select a pod, and so deny all that no rule allows it."""
        policies = self.traffic.policies_for(pod.namespace, direction)
        return [each for each in policies if selects(selected_pods(each), pod.labels)]


def _pod(end: End, address: str) -> Pod:
    return Pod(end.namespace, end.labels or {}, address)
