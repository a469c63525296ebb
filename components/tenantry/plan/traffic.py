"""Describes the traffic that one version of a NetworkPolicy allows and another does not."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from tenantry.checks.isolation import network
from tenantry.checks.isolation.network import ANY_PORT, Ports
from tenantry.objects.kinds import dig
from tenantry.objects.model import TENANT, Body, KubeObject, masked
from tenantry.objects.network import NAMESPACE_NAME
from tenantry.objects.selectors import parse_selector
from tenantry.spec.internet import is_internet
from tenantry.spec.ranges import Span, SpanSet, addresses, cidrs_in, span_of
from tenantry.text import some

IsUsual = Callable[[Body], bool]
"""Says whether traffic with a peer needs no mention."""

_INTERNET = "the internet"
_Label = tuple[str, str, str]
"""Whether a label is a namespace's or a pod's, its key and its value."""


def new_traffic(
    known: Iterable[KubeObject], new: KubeObject, direction: str, is_usual: IsUsual | None = None
) -> dict[str, list[str]]:
    """Returns the ports that `new` opens and the `known` policies do not, by peer, in words."""
    allowed = _Allowed(known, direction, new.key.namespace)
    opened: dict[str, list[str]] = {}
    # The peers of a rule share one tuple of ports, which is kept here so that its id stays its own.
    gains: dict[tuple[int, ...], tuple[Sequence[Ports], list[str]]] = {}
    for _, peer, ports in network.peers_in(new, direction):
        if is_usual and is_usual(peer):
            continue
        wider = [each.ports for each in allowed.including(peer)]
        if (key := (id(ports), *map(id, wider))) not in gains:
            gains[key] = ports, [_show_ports(each) for each in ports if not _holds(wider, each)]
        if gained := gains[key][1]:
            who = allowed.no_longer_excepted(peer, ports) or _show_peer(peer)
            opened.setdefault(who, []).extend(["every port"] if ports == ANY_PORT else gained)
    halves = [f"{_INTERNET} over {version}" for version in ("IPv4", "IPv6")]
    if halves[0] in opened and opened[halves[0]] == opened.get(halves[1]):
        del opened[halves[1]]
        opened[_INTERNET] = opened.pop(halves[0])
    return opened


def named_by(peer: Body) -> tuple[str, str]:
    """Returns the tenant and the namespace that a peer names. Either may be empty."""
    labels = dig(peer, "namespaceSelector", "matchLabels")
    return str(dig(labels, TENANT) or ""), str(dig(labels, NAMESPACE_NAME) or "")


class _PortSet:
    """The ports of some rules."""

    def __init__(self, lists: Iterable[Sequence[Ports]]) -> None:
        self.listed = {each for ports in lists for each in ports}
        # A named port may be any number, so it is sure to hold only itself.
        self.numbers = SpanSet(each[:3] for each in self.listed if not each.name)


def _holds(sets: Sequence[_PortSet], ports: Ports) -> bool:
    """Says whether the sets together are sure to hold a range of ports."""
    left = [ports[:3]]
    for each in sets:
        left = [] if ports in each.listed else each.numbers.outside(left)
    return not left


@dataclass
class _Peer:
    """A peer of the known policies, with the ports of each rule that names it."""

    body: Body
    port_sets: dict[tuple[int, ...], _PortSet]
    """Shared by all peers, since those of one rule have the same ports."""
    rules: list[Sequence[Ports]] = field(default_factory=list)

    @cached_property
    def ports(self) -> _PortSet:
        if (key := tuple(map(id, self.rules))) not in self.port_sets:
            self.port_sets[key] = _PortSet(self.rules)
        return self.port_sets[key]

    @cached_property
    def addresses(self) -> SpanSet:
        return SpanSet(_addresses_of(self.body))


class _Allowed:
    """What some policies allow in one direction, indexed so that a peer is found with no search."""

    def __init__(self, policies: Iterable[KubeObject], direction: str, namespace: str) -> None:
        self._namespace = namespace
        self._peers: dict[str, _Peer] = {}
        port_sets: dict[tuple[int, ...], _PortSet] = {}
        for policy in policies:
            for _, peer, ports in network.peers_in(policy, direction):
                self._peers.setdefault(repr(peer), _Peer(peer, port_sets)).rules.append(ports)
        self._blocks: dict[Span, list[_Peer]] = defaultdict(list)
        self._by_label: dict[_Label | None, list[_Peer]] = defaultdict(list)
        selectors = []
        for each in self._peers.values():
            if "ipBlock" not in each.body:
                selectors.append((each, [*self._required_labels(each.body)]))
            elif _addresses_of(each.body):
                self._blocks[span_of(network.ip_block(each.body)[0])].append(each)
        self._sizes = sorted({last - first + 1 for _, first, last in self._blocks})
        # A peer holds only those that require its labels too, so its rarest one finds it.
        uses = Counter(labels for _, required in selectors for labels in required)
        for each, required in selectors:
            for label in min(required, key=uses.__getitem__, default=None) or [None]:
                self._by_label[label].append(each)

    def including(self, peer: Body) -> list[_Peer]:
        """Returns the known peers that match all that this one does."""
        found = [self._peers[key] for key in (repr(peer), repr({})) if key in self._peers]
        if "ipBlock" in peer:
            spans = _addresses_of(peer)
            around = self._blocks_around(spans[0]) if spans else ()
            return found + [each for each in around if not each.addresses.outside(spans)]
        labels = [None, *(labels[0] for labels in self._required_labels(peer))]
        near = (each for label in labels for each in self._by_label.get(label, ()))
        return found + [e for e in near if network.includes_peer(e.body, peer, self._namespace)]

    def no_longer_excepted(self, peer: Body, ports: Sequence[Ports]) -> str | None:
        """Words what an ipBlock gains over a known one of the same range that had its ports."""
        cidr, excepted = network.ip_block(peer)
        spans = _addresses_of(peer)
        for other in self._blocks.get(span_of(cidr), ()) if spans else ():
            is_alike = is_internet(*network.ip_block(other.body)) == is_internet(cidr, excepted)
            if is_alike and all(_holds([other.ports], each) for each in ports):
                return some([*cidrs_in(other.addresses.outside(spans))])
        return None

    def _blocks_around(self, span: Span) -> Iterator[_Peer]:
        """Yields the ipBlocks whose range has a span's first address. Each size has one range."""
        family, address, _ = span
        for size in self._sizes:
            first = address - address % size
            yield from self._blocks.get((family, first, first + size - 1), ())

    def _required_labels(self, peer: Body) -> Iterator[tuple[_Label, ...]]:
        """Yields each list of labels of which a peer's namespaces, or its pods, must have one."""
        selectors = {
            "namespace": network.namespaces_of(peer, self._namespace),
            "pod": parse_selector(peer.get("podSelector")),
        }
        for side, selector in selectors.items():
            for key, operator, values in selector:
                if operator == "In" and values:
                    yield tuple((side, key, value) for value in values)


def _addresses_of(peer: Body) -> list[Span]:
    """The addresses of a peer's ipBlock. There are none if it has none, or an invalid one."""
    with suppress(ValueError):
        return addresses(*network.ip_block(peer))
    return []


def _show_ports(ports: Ports) -> str:
    """Words a port or a range of ports, as in `80/TCP` or `8000-8080/TCP`."""
    span = str(ports.first) if ports.first == ports.last else f"{ports.first}-{ports.last}"
    return f"{ports.name or span}/{ports.protocol}"


def _show_peer(peer: Body) -> str:
    """Words a NetworkPolicy's peer, as in `some pods of the tenant shop`."""
    cidr, excepted = network.ip_block(peer)
    if is_internet(cidr, excepted):
        return f"{_INTERNET} over {span_of(cidr)[0]}"
    if cidr:
        return f"{cidr} (except {', '.join(excepted)})" if excepted else cidr
    if not peer:
        return "anywhere"
    selector, (tenant, namespace) = peer.get("namespaceSelector"), named_by(peer)
    if tenant:
        where = f"the tenant {tenant}"
    elif namespace:
        where = f"the namespace {namespace}"
    elif selector:
        where = f"namespaces that match {json.dumps(masked(selector))}"
    else:
        where = "its own namespace" if selector is None else "every namespace"
    return f"some pods of {where}" if peer.get("podSelector") else where
