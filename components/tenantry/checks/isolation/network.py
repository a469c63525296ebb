"""Matches traffic against NetworkPolicies, and their peers and ports against each other.

A connection takes both the sender's egress and the receiver's ingress. Between tenants only
namespaces and ports count: a tenant labels its own pods, so a pod selector keeps nobody out.
The exception is the label of cert-manager's solver, which admission keeps off a tenant's pods.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple, cast

from tenantry.checks.isolation.addresses import PodAddresses
from tenantry.errors import SpecPath
from tenantry.lookups import built_once
from tenantry.objects.closed_pods import with_closed_pods
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import maps, path_in, text, text_map, texts
from tenantry.objects.model import EDITABLE, MANAGED_BY, MANAGER, TENANT, Body, KubeObject
from tenantry.objects.network import NAMESPACE_NAME, SOLVER_PODS
from tenantry.objects.selectors import (
    LabelIndex,
    Selector,
    includes,
    label_in,
    parse_selector,
    selects,
)
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.internet import is_catch_all, is_internet
from tenantry.spec.ranges import Span, SpanIndex, addresses, span_of, subtract

POLICY = ("networking.k8s.io", "NetworkPolicy")
DIRECTIONS = ("ingress", "egress")
USE_INTERNET = "for every public address, write `internet: true` in an entry of network.egress"

_LAST_PORT = 65535
_FEW = 8

_Mark = tuple[object, ...]
"""A label that a selector demands, or the range of an ipBlock. Rules are looked up by these."""


class Ports(NamedTuple):
    """A range of ports of one protocol."""

    protocol: str
    first: int
    last: int
    name: str = ""
    """For a named port. It spans every number, since the receiving pod chooses which it is."""

    def __str__(self) -> str:
        if (self.first, self.last) == (1, _LAST_PORT):
            return f"any {self.protocol} port"
        span = str(self.first) if self.first == self.last else f"{self.first}-{self.last}"
        return f"{span}/{self.protocol}"


class _SharedPorts(tuple[Ports, ...]):
    """The ports of a rule. Each of its peers is looked up by them, so they are hashed only once."""

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


ANY_PORT = tuple(Ports(protocol, 1, _LAST_PORT) for protocol in ("TCP", "UDP", "SCTP"))


class Opening(NamedTuple):
    """The traffic that one peer of one rule allows. With no `policy`, nothing restricts it."""

    namespace: str
    peers: Selector
    ports: tuple[Ports, ...]
    policy: KubeObject | None = None
    path: SpecPath = ()
    cidr: str = ""
    in_doubt: bool = False
    """Whether it takes pods with public addresses, or addresses next to the API server's."""


class _Rule(NamedTuple):
    """One peer of a policy, with the pods and ports for which it is allowed."""

    policy: KubeObject
    pods: Selector
    peer: Body
    ports: tuple[Ports, ...]


def common_ports(one: Sequence[Ports], other: Sequence[Ports]) -> list[Ports]:
    """Returns the ports that are in both lists."""
    common = []
    for a in one:
        near = other if len(other) <= _FEW else [other[at] for at in _indexed(other).meeting(a[:3])]
        for b in near:
            if a.protocol == b.protocol and max(a.first, b.first) <= min(a.last, b.last):
                common.append(Ports(a.protocol, max(a.first, b.first), min(a.last, b.last)))
    return common


@built_once
def _indexed(ports: Sequence[Ports]) -> SpanIndex:
    return SpanIndex(each[:3] for each in ports)


class PortIndex:
    """Many lists of ports, kept so that those which share a port with another are quickly found."""

    def __init__(self, lists: Iterable[Sequence[Ports]]) -> None:
        # The peers of one rule share its list, which is indexed once for them all.
        alike: dict[int, tuple[Sequence[Ports], list[int]]] = {}
        for position, ports in enumerate(lists):
            alike.setdefault(id(ports), (ports, []))[1].append(position)
        self._positions = [positions for ports, positions in alike.values() for _ in ports]
        self._spans = SpanIndex(each[:3] for ports, _ in alike.values() for each in ports)

    def sharing(self, ports: Sequence[Ports]) -> list[int]:
        """Returns the positions of the lists that have one of these ports, in order."""
        met = (self._positions[at] for at in self._spans.meeting(*(each[:3] for each in ports)))
        return sorted(chain.from_iterable({id(each): each for each in met}.values()))


class Rules:
    """The rules that some policies of one namespace have for one direction."""

    def __init__(self, policies: Iterable[KubeObject], direction: str) -> None:
        self._rules: list[_Rule] = []
        for policy in policies:
            # A tenant's policy is about its own pods, and none of those is closed.
            pods = with_closed_pods(selected_pods(policy))
            self._rules += (
                _Rule(policy, pods, peer, ports) for _, peer, ports in peers_in(policy, direction)
            )
        self.peers = [rule.peer for rule in self._rules]
        # A rule is filed under the rarest of the demands that it makes of whatever it includes.
        demands = [_demands(rule) for rule in self._rules]
        counts = Counter(mark for own in demands for marks in own for mark in marks)
        self._filed: dict[_Mark, list[int]] = defaultdict(list)
        for position, own in enumerate(demands):
            for mark in min(own, key=lambda marks: counts[marks[0]], default=[()]):
                self._filed[mark].append(position)
        self._range_sizes = {cast(int, mark[2]) for mark in counts if mark[0] == "range"}
        self._by_ports = cache(
            lambda mark: PortIndex(self._rules[at].ports for at in self._filed[mark])
        )
        self._have_ports = cache(lambda lists, ports: includes_ports([*chain(*lists)], *ports))
        self._answers: dict[object, KubeObject | None] = {}

    @cached_property
    def named_namespaces(self) -> set[str]:
        """The namespaces that the peers tell from all others by their names."""
        own = (namespaces_of(rule.peer, rule.policy.key.namespace) for rule in self._rules)
        return {name for selector in own for name in names_in(selector)}

    def allowing(self, pods: Selector, peer: Body, ports: tuple[Ports, ...]) -> KubeObject | None:
        """Returns a policy that allows these pods this peer, if the rules allow all of `ports`."""
        key = pods, repr(peer), ports
        if key not in self._answers:
            rules = self._including(pods, peer, ports)
            rules.sort(key=lambda rule: rule.peer != peer)

            def suffice(last: int) -> bool:
                return self._have_ports(frozenset(rule.ports for rule in rules[: last + 1]), ports)

            last = bisect_left(range(len(rules)), True, key=suffice)
            self._answers[key] = rules[last].policy if last < len(rules) else None
        return self._answers[key]

    def ports_for(self, pods: Selector, peer: Body, ports: Sequence[Ports]) -> list[Ports]:
        """Returns the ports of the rules that allow these pods this peer on any of `ports`."""
        return [port for rule in self._including(pods, peer, ports) for port in rule.ports]

    def _including(self, pods: Selector, peer: Body, ports: Sequence[Ports]) -> list[_Rule]:
        """Returns those of the `_candidates` that are for all of these pods and all of the peer."""
        return [
            rule
            for rule in self._candidates(pods, peer, ports)
            if includes(rule.pods, pods)
            and includes_peer(rule.peer, peer, rule.policy.key.namespace)
        ]

    def _candidates(self, pods: Selector, peer: Body, ports: Sequence[Ports]) -> list[_Rule]:
        """Returns, in order, the rules that may allow these pods this peer on one of the ports."""
        if not self._rules:
            return []
        marks = [(), *chain.from_iterable(_label_demands(pods, peer, self._rules[0].policy))]
        with suppress(ValueError):
            for family, first, _ in addresses(*ip_block(peer))[:1] if "ipBlock" in peer else ():
                marks += [
                    ("range", family, size, first - first % size) for size in self._range_sizes
                ]
        found: set[int] = set()
        for mark in marks:
            filed = self._filed.get(mark, [])
            is_long = len(filed) > _FEW
            found.update(
                [filed[at] for at in self._by_ports(mark).sharing(ports)] if is_long else filed
            )
        return [self._rules[position] for position in sorted(found)]


def _demands(rule: _Rule) -> list[list[_Mark]]:
    """Returns lists of marks. Whatever the rule includes has one mark of each list."""
    demands = _label_demands(rule.pods, rule.peer, rule.policy)
    if "ipBlock" in rule.peer:
        with suppress(ValueError):
            family, first, last = span_of(ip_block(rule.peer)[0])
            demands.append([("range", family, last - first + 1, first)])
    return demands


def _label_demands(pods: Selector, peer: Body, policy: KubeObject) -> list[list[_Mark]]:
    """Returns the labels of which a rule's own pods, and its peer, must each have one."""
    selectors = {
        "pods": pods,
        "namespaces": namespaces_of(peer, policy.key.namespace),
        "peers": parse_selector(peer.get("podSelector")),
    }
    return [
        [(whose, key, value) for value in values]
        for whose, selector in selectors.items()
        for key, operator, values in selector
        if operator == "In" and values
    ]


class Traffic:
    """Answers which namespaces of a cluster can connect to which, under its NetworkPolicies."""

    def __init__(self, objects: Iterable[KubeObject], spec: ClusterSpec) -> None:
        self.pod_addresses = PodAddresses(spec)
        self._labels: dict[str, dict[str, str]] = {}
        self._policies: dict[str, list[KubeObject]] = defaultdict(list)
        for name, tenant in spec.tenants.items():
            for namespace in tenant.namespace_names(name):
                self._labels[namespace] = {TENANT: name, NAMESPACE_NAME: namespace}
        self._of_tenants = list(self._labels)
        for obj in objects:
            if obj.key[:2] == POLICY:
                self._policies[obj.key.namespace].append(obj)
            elif obj.key[:2] == ("", "Namespace"):
                self._labels[obj.key.name] = text_map(obj.labels) | {NAMESPACE_NAME: obj.key.name}
        self._labelled = LabelIndex(self._labels[namespace] for namespace in self._of_tenants)
        self.tenant_namespaces = cache(self._tenant_namespaces)
        self.openings = cache(self._openings)
        self.built_in = cache(self._built_in)
        self.added = cache(self._added)

    def _built_in(self, namespace: str, direction: str) -> Rules:
        """Returns the rules of the policies that tenantry makes of a namespace's `network`."""
        return Rules(filter(is_built_in, self._policies.get(namespace, ())), direction)

    def _added(self, namespace: str, direction: str) -> Rules:
        """Returns the rules of the policies that a namespace's tenant, or an add-on, has added."""
        policies = self._policies.get(namespace, ())
        return Rules((p for p in policies if not (is_built_in(p) or p.operator)), direction)

    def repeats(
        self, policy: KubeObject, direction: str, peer: Body, ports: tuple[Ports, ...]
    ) -> bool:
        """Says whether a peer of an added policy opens nothing that the built-in ones do not."""
        if is_built_in(policy):
            return False
        rules = self.built_in(policy.key.namespace, direction)
        return rules.allowing(selected_pods(policy), peer, ports) is not None

    def can_connect(
        self, source: str, target: str, port: int | None = None, protocol: str = "TCP"
    ) -> bool:
        """Says whether some pod in the namespace `source` can reach one in `target` on this port.

        With no `port`, any port of any protocol counts.
        """
        wanted = ANY_PORT if port is None else (Ports(protocol, port, port),)
        for sent in self._openings_to(source, "egress", target):
            for received in self._openings_to(target, "ingress", source):
                if common_ports(common_ports(sent.ports, received.ports), wanted):
                    return True
        return False

    def _openings_to(self, namespace: str, direction: str, peer: str) -> list[Opening]:
        """Returns a namespace's openings in one direction that match the namespace `peer`."""
        labels, openings = self.labels_of(peer), self.openings(namespace, direction)
        return [o for o in openings if not o.in_doubt and selects(o.peers, labels)]

    def labels_of(self, namespace: str) -> dict[str, str]:
        """Returns a namespace's labels. One that is not known has only the label of its name."""
        return self._labels.get(namespace) or {NAMESPACE_NAME: namespace}

    def _tenant_namespaces(self, peers: Selector) -> frozenset[str]:
        """Returns the tenants' namespaces that a selector matches."""
        return frozenset(self._of_tenants[at] for at in self._labelled.selected(peers))

    def _openings(self, namespace: str, direction: str) -> list[Opening]:
        """Returns the traffic that a namespace's policies allow in one direction, peer by peer.

        That is all traffic, unless a policy selects every pod. An ipBlock that cannot hold a pod's
        address is left out, as are a repeated rule and what reaches only cert-manager's solver.
        """
        openings = []
        is_isolated = False
        for policy in self._policies.get(namespace, ()):
            if direction == "ingress" and dig(policy.body, "spec", "podSelector") == SOLVER_PODS:
                continue
            if governs(policy, direction):
                is_isolated = is_isolated or not selected_pods(policy)
                for path, peer, ports in peers_in(policy, direction):
                    cidr, excepted = ip_block(peer)
                    if cidr and not self.pod_addresses.may_be_in(cidr, excepted):
                        continue
                    if not self.repeats(policy, direction, peer, ports):
                        doubt = bool(cidr) and not self.pod_addresses.are_in(cidr, excepted)
                        peers = namespaces_of(peer, namespace)
                        openings.append(Opening(namespace, peers, ports, policy, path, cidr, doubt))
        return openings if is_isolated else [Opening(namespace, (), ANY_PORT)]


def is_built_in(policy: KubeObject) -> bool:
    """Says whether tenantry made a policy, rendered or live, of a namespace's own settings."""
    is_ours = policy.labels.get(MANAGED_BY) == MANAGER and policy.tenant is not None
    return is_ours and not (policy.operator or EDITABLE in policy.labels)


def governs(policy: KubeObject, direction: str) -> bool:
    """Says whether a policy applies to a direction. If it does not, its rules for it do nothing."""
    if types := texts(policy.body, "spec", "policyTypes"):
        return direction.title() in types
    return direction == "ingress" or bool(dig(policy.body, "spec", "egress"))


def selected_pods(policy: KubeObject) -> Selector:
    """Returns the selector for the pods that a policy applies to."""
    return parse_selector(dig(policy.body, "spec", "podSelector"))


def peers_in(
    policy: KubeObject, direction: str
) -> Iterator[tuple[SpecPath, Body, tuple[Ports, ...]]]:
    """Yields each peer that a policy allows in one direction, with its path and its ports.

    A rule that names no peer gives an empty one, which stands for everything.
    """
    side = "from" if direction == "ingress" else "to"
    rules = maps(policy.body, "spec", direction) if governs(policy, direction) else []
    for index, rule in enumerate(rules):
        ports = _SharedPorts(map(_parse_ports, maps(rule, "ports"))) or ANY_PORT
        for position, peer in enumerate(maps(rule, side) or [{}]):
            yield path_in(policy, "spec", direction, index, side, position), peer, ports


def namespaces_of(peer: Body, own: str) -> Selector:
    """Returns the selector for a peer's namespaces. `own` is the namespace of its policy."""
    if peer.get("namespaceSelector") is None and peer.get("podSelector") is not None:
        return label_in(NAMESPACE_NAME, own)
    return parse_selector(peer.get("namespaceSelector"))


def names_in(namespaces: Selector) -> list[str]:
    """Returns the names that a selector of namespaces has, whether to match or to leave out."""
    return [name for each in namespaces if each.key == NAMESPACE_NAME for name in each.values]


def includes_peer(outer: Body, inner: Body, own: str) -> bool:
    """Says whether one peer matches all that another does, for a policy in the namespace `own`."""
    if not outer or outer == inner:
        return True
    if not inner or ("ipBlock" in outer) != ("ipBlock" in inner):
        return False
    if "ipBlock" in outer:
        try:
            return not _addresses_of(outer).taken_from(addresses(*ip_block(inner)))
        except ValueError:
            return False
    pods = (parse_selector(peer.get("podSelector")) for peer in (outer, inner))
    return includes(namespaces_of(outer, own), namespaces_of(inner, own)) and includes(*pods)


@built_once
def _addresses_of(peer: Body) -> SpanIndex:
    return SpanIndex(addresses(*ip_block(peer)))


def includes_ports(outer: Sequence[Ports], *inner: Ports) -> bool:
    """Says whether `outer` is sure to hold all of `inner`, whatever numbers named ports have."""
    others = [each[:3] for each in set(inner).difference(outer)]
    return not (others and subtract(others, [p[:3] for p in outer if not p.name]))


def _parse_ports(entry: Body) -> Ports:
    """Reads one entry of a rule's `ports`. A named or missing port spans every number."""
    protocol = text(entry, "protocol") or "TCP"
    port, end = entry.get("port"), entry.get("endPort")
    if not isinstance(port, int):
        return Ports(protocol, 1, _LAST_PORT, text(port))
    return Ports(protocol, port, end if isinstance(end, int) else port)


def ip_block(peer: Body) -> tuple[str, tuple[str, ...]]:
    """Returns the `cidr` and `except` of a peer's ipBlock. Both are empty if it has none."""
    return text(peer, "ipBlock", "cidr"), texts(peer, "ipBlock", "except")


def addresses_of(peer: Body) -> list[Span]:
    """Returns the addresses in a peer's ipBlock. There are none if that is missing or invalid."""
    try:
        return addresses(*ip_block(peer))
    except ValueError:
        return []


def means_internet(peer: Body) -> bool:
    """Says whether a peer is everything, or nearly, where `internet: true` would serve better."""
    cidr, excepted = ip_block(peer)
    return not peer or (is_catch_all(cidr) and not is_internet(cidr, excepted))
