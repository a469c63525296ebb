"""Chooses the connections to try, and groups them into rounds. It asks no cluster.

Each namespace adds a fixed number of connections, and so does each rule. What should become of a
connection is for the matcher to say, once its pods have their labels and addresses.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from tenantry.checks.isolation.network import (
    ANY_PORT,
    DIRECTIONS,
    Ports,
    common_ports,
    is_built_in,
)
from tenantry.checks.isolation.packets import PeerRule, PodTraffic
from tenantry.objects.allowances import SOLVER_LABEL
from tenantry.objects.model import CLOSED, MANAGED_BY, MANAGER
from tenantry.objects.network import ALLOW
from tenantry.objects.selectors import Selector, labels_for
from tenantry.spec.distributions import DNS_PORT

PORT = 28411
"""The port on which every probe pod listens. A rule is unlikely to name it."""
MOST_PODS = 40
"""How many probe pods run at a time."""
MOST_IN_A_NAMESPACE = 4
MOST_OWN_RULES = 20
"""How many rules of a namespace's own policies are tried. Its tenant may write any number."""

_MOST_CANDIDATES = 10
_OPEN_ROUNDS = 8
_SYSTEM = "kube-system"

Labels = tuple[tuple[str, str], ...]


class ProbePod(NamedTuple):
    """A pod to start, with the labels that it needs for a rule to select it."""

    namespace: str
    labels: Labels = ()
    is_twin: bool = False
    """True for the second of two equal pods, since no policy keeps a pod from itself."""

    def __str__(self) -> str:
        labels = ",".join(f"{key}={value}" for key, value in self.labels)
        return f"{self.namespace} ({labels})" if labels else self.namespace


class ProbePair(NamedTuple):
    """One connection to try. With no `target`, it goes to the cluster's DNS."""

    source: ProbePod
    target: ProbePod | None
    port: int = PORT
    protocol: str = "TCP"

    @property
    def pods(self) -> tuple[ProbePod, ...]:
        return (self.source, self.target) if self.target else (self.source,)

    def __str__(self) -> str:
        return f"from {self.source} to {self.target or 'DNS'} on {self.port}/{self.protocol}"


class Sample:
    """The connections to try in one cluster, and the rules that they leave out.

    :param tenants: The tenant of each namespace that is to be probed.
    :param others: The namespaces that belong to no tenant.
    :param outside: One of those that no policy restricts, if there is one. Between two tenants,
        either end's policy is enough to block a connection. Only a connection to or from here shows
        that each direction is enforced.
    """

    def __init__(
        self, traffic: PodTraffic, tenants: Mapping[str, str], others: Collection[str], outside: str
    ) -> None:
        self._traffic, self._tenants, self._outside = traffic, tenants, outside
        self._others = sorted(set(others) - {_SYSTEM})
        self._matching = cache(self._namespaces_matching)
        self.left_out: list[tuple[str, str]] = []
        """The namespace of each rule that is not tried, with a message that says why."""
        self.connections = list(dict.fromkeys(self._connections()))

    def rounds(self, room: Mapping[str, int]) -> list[list[ProbePair]]:
        """Groups the connections, so that few pods run at a time.

        `room` has, for namespaces with a quota, how many more pods they take.
        """
        outside = ProbePod(self._outside)
        # If nothing reached the outside pod, a blocked connection to it would show nothing.
        control = [_between(outside, outside)] if self._outside else []
        rounds: list[tuple[set[ProbePod], list[ProbePair]]] = []

        def fits(pods: set[ProbePod]) -> bool:
            counts = Counter(pod.namespace for pod in pods)
            return len(pods) <= MOST_PODS and all(
                count <= max(2, min(MOST_IN_A_NAMESPACE, room.get(namespace, count)))
                for namespace, count in counts.items()
            )

        for connection in self.connections:
            needed = set(connection.pods)
            recent = rounds[-_OPEN_ROUNDS:]
            chosen = next((each for each in recent if needed <= each[0]), None)
            chosen = chosen or next((each for each in recent if fits(each[0] | needed)), None)
            if chosen is None:
                chosen = {pod for each in control for pod in each.pods}, list(control)
                rounds.append(chosen)
            chosen[0].update(needed)
            chosen[1].append(connection)
        return [connections for _, connections in rounds]

    def _connections(self) -> Iterator[ProbePair]:
        """Yields each namespace's connections: to DNS, within its tenant, and with others."""
        by_tenant = defaultdict(list)
        for namespace, tenant in sorted(self._tenants.items()):
            by_tenant[tenant].append(namespace)
        ring = list(by_tenant.values())
        for position, own in enumerate(ring):
            beside = ring[(position + 1) % len(ring)]
            for index, namespace in enumerate(own):
                pod = ProbePod(namespace)
                yield ProbePair(pod, None, DNS_PORT, "UDP")
                yield ProbePair(pod, None, DNS_PORT)
                yield _between(pod, ProbePod(own[(index + 1) % len(own)]))
                neighbour = beside[index % len(beside)] if beside is not own else ""
                for stranger in map(ProbePod, filter(None, (neighbour, self._outside))):
                    yield ProbePair(pod, stranger)
                    yield ProbePair(stranger, pod)
                yield from self._of_rules(namespace)

    def _of_rules(self, namespace: str) -> Iterator[ProbePair]:
        """Yields, for each of a namespace's rules, what it allows and what it narrowly does not."""
        own_rules = 0
        for direction in DIRECTIONS:
            for rule in filter(_is_for_workloads, self._traffic.rules(namespace, direction)):
                if not is_built_in(rule.policy) and (own_rules := own_rules + 1) > MOST_OWN_RULES:
                    continue
                found = self._example(rule, direction)
                if isinstance(found, str):
                    self.left_out.append((namespace, f"{rule.policy.key} {found}"))
                    continue
                source, target, port = found
                yield _between(source, target, port)
                yield _between(source, target)
                yield _between(ProbePod(source.namespace), target, port)
                yield _between(source, ProbePod(target.namespace), port)
                if rule.is_range:
                    message = "names addresses, and nothing is sent but to probe pods and DNS"
                    self.left_out.append((namespace, f"{rule.policy.key} {message}"))
                elif any(each.protocol != "TCP" for each in rule.ports if rule.ports != ANY_PORT):
                    self.left_out.append((namespace, f"{rule.policy.key} is tried over TCP only"))
        if own_rules > MOST_OWN_RULES:
            message = f"only {MOST_OWN_RULES} of {namespace}'s {own_rules} own rules are tried"
            self.left_out.append((namespace, message))

    def _example(self, rule: PeerRule, direction: str) -> tuple[ProbePod, ProbePod, int] | str:
        """Returns a source, target and port that a rule allows, or words why there are none.

        If it can, it picks them so that the other end allows them too.
        """
        namespace = rule.policy.key.namespace
        if _port_in(rule.ports) is None:
            return "has a rule with no numbered TCP port, and no other port is tried"
        candidates = self._candidates(rule)
        if not candidates:
            return "has a rule for no namespace in which a probe pod is started"
        opposite = "egress" if direction == "ingress" else "ingress"
        choices = [
            (other, rule.pods + far.peer_pods, rule.peer_pods + far.pods, ports)
            for other in candidates
            for far in self._traffic.rules_for(other, opposite, namespace)
            if not (far.is_range or far.policy.operator)
            if (ports := common_ports(_numbered(rule.ports), _numbered(far.ports)))
        ]
        choices.append((candidates[0], rule.pods, rule.peer_pods, list(rule.ports)))
        for other, own_pods, other_pods, ports in choices:
            own, theirs, port = _labels_for(own_pods), _labels_for(other_pods), _port_in(ports)
            if own is not None and theirs is not None and port:
                here, there = ProbePod(namespace, own), ProbePod(other, theirs)
                return (here, there, port) if direction == "egress" else (there, here, port)
        return "has a rule for labels that no probe pod can have"

    def _candidates(self, rule: PeerRule) -> list[str]:
        """Returns a few namespaces for a rule's other end, starting after its own."""
        if self._outside and self._traffic.is_selected(self._outside, rule.peer_namespaces):
            return [self._outside]
        names = [] if rule.is_range else self._matching(rule.peer_namespaces)
        start = bisect_right(names, rule.policy.key.namespace)
        return [names[(start + n) % len(names)] for n in range(min(len(names), _MOST_CANDIDATES))]

    def _namespaces_matching(self, selector: Selector) -> list[str]:
        """Returns the tenants' namespaces that a selector matches, or else the others that do."""
        found = sorted(self._traffic.tenant_namespaces(selector))
        if found:
            return [name for name in found if name in self._tenants]
        return [name for name in self._others if self._traffic.is_selected(name, selector)]


def _between(source: ProbePod, target: ProbePod, port: int = PORT) -> ProbePair:
    return ProbePair(source, target._replace(is_twin=source == target), port)


def _is_for_workloads(rule: PeerRule) -> bool:
    """Whether a rule is about a tenant's own pods, and allows more than every namespace tries."""
    is_dns = all(each.first == each.last == DNS_PORT for each in rule.ports)
    if rule.policy.operator or rule.policy.key.name == ALLOW or is_dns:
        return False
    needed = (each.key for each in rule.pods if each.operator == "In")
    return not {SOLVER_LABEL, CLOSED}.intersection(needed)


def _numbered(ports: Iterable[Ports]) -> list[Ports]:
    return [each for each in ports if each.protocol == "TCP" and not each.name]


def _port_in(ports: Sequence[Ports]) -> int | None:
    """Picks a TCP port. Of a range it takes the last, which a plugin without `endPort` blocks."""
    for each in _numbered(ports):
        return PORT if each in ANY_PORT else each.last
    return None


def _labels_for(selector: Selector) -> Labels | None:
    """Returns the fewest labels that a selector matches, or None if a probe pod may have none such.

    With tenantry's own labels, it would pass for a controller's pod or for a deployed object.
    """
    labels = labels_for(selector, "probe")
    if labels is None:
        return None
    is_reserved = labels.get(MANAGED_BY) == MANAGER or any(
        key.startswith("tenantry/") or key == SOLVER_LABEL for key in labels
    )
    return tuple(sorted(labels.items())) if not is_reserved else None
