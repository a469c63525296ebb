"""Says whether one end can connect to another, for which pods, and by which rules.

A question about a namespace is about any pod that could run there. So this makes up the pods that
the rules ask for, and `PodTraffic` alone says what becomes of their connection.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from tenantry.checks.isolation.network import DIRECTIONS, Ports, ip_block, selected_pods
from tenantry.checks.isolation.packets import PeerRule, Pod, PodTraffic, Prediction
from tenantry.checks.queries.ends import End, end_of, workloads_in
from tenantry.objects.allowances import SOLVER_LABEL
from tenantry.objects.model import KubeObject
from tenantry.objects.selectors import Selector, labels_for, selects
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
        named = (each for each in target.named_ports or () if each[:3] == port[:3])
        self._known_port = next(named, port)

    def outcome(self) -> ConnectionOutcome:
        """Tries the connection. Of several addresses at an end, one that is blocked counts."""
        outcomes = []
        for sender, receiver in self._address_pairs():
            source, target = _pod(self.source, sender), _pod(self.target, receiver)
            others = [*self._singled_out(source, target), *self._left_out(source, target)]
            outcomes.append(ConnectionOutcome(self._attempt(source, target), others))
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

    def _singled_out(self, source: Pod, target: Pod) -> Iterator[Attempt]:
        """Yields an attempt for each pair of rules, between pods that meet both if any can."""
        sent = self._rules_on_port(source, "egress", target)
        received = self._rules_on_port(target, "ingress", source)
        for (senders, out), (receivers, into) in product(
            self._ways(source, "egress", sent), self._ways(target, "ingress", received)
        ):
            sender = self._meeting(self.source, source, senders, into)
            receiver = self._meeting(self.target, target, receivers, out)
            if sender and receiver:
                rules = [rule for rule in (out, into) if rule]
                yield self._attempt(sender, receiver, rules)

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
            block = ip_block(far.peer)
            if not self.traffic.pod_addresses.are_in(*block):
                return None
            pod = pod._replace(address=next(cidrs_in(addresses(*block)), ""))
        return pod

    def _port_at(self, target: Pod, rules: Sequence[PeerRule]) -> Ports:
        """Gives the port a name that the rules use, unless the target is known to lack it."""
        if not target.namespace or self.target.named_ports is not None:
            return self._known_port
        alike = [e for e in self._servers if target.labels.items() <= (e.labels or {}).items()]
        for name in (name for rule in rules for name in self._port_names(rule)):
            known = [port for each in alike for port in each.named_ports or () if port.name == name]
            if not known or self.port._replace(name=name) in known:
                return self.port._replace(name=name)
        return self.port

    def _left_out(self, source: Pod, target: Pod) -> Iterator[Attempt]:
        """Yields attempts with pods that may fare worse than the plain ones, an end at a time."""
        plain = self._attempt(source, target)
        if not plain.passes:
            return
        for direction in DIRECTIONS:
            end = self.source if direction == "egress" else self.target
            if end.namespace and end.labels is None:
                for labels in self._other_labels(end.namespace, direction, plain.prediction):
                    if direction == "egress":
                        yield self._attempt(source._replace(labels=labels), target)
                    else:
                        pod = target._replace(labels=labels)
                        rules = self._rules_on_port(pod, direction, source)
                        yield self._attempt(source, pod, rules)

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
