"""Who can open a connection to whom. That takes the sender's egress and the receiver's ingress.

A tenant labels its own pods, so a pod selector keeps nobody out: only namespaces and ports count.
"""

import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from tenantry.checks.isolation.shapes import Selector, maps, path_in, selector, selects, text, texts
from tenantry.errors import SpecPath
from tenantry.objects.kinds import dig
from tenantry.objects.model import TENANT, Body, KubeObject
from tenantry.objects.network import NAMESPACE_NAME
from tenantry.spec.cluster import ClusterSpec

POLICY = ("networking.k8s.io", "NetworkPolicy")

# The fleet does not know the pod network, so any address that is not public may be a pod's.
_POD_RANGES = (
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"),
    *("100.64.0.0/10", "198.18.0.0/15", "240.0.0.0/4", "fc00::/7"),
)
_LAST_PORT = 65535


class Ports(NamedTuple):
    protocol: str
    first: int
    last: int

    def __str__(self) -> str:
        if (self.first, self.last) == (1, _LAST_PORT):
            return f"any {self.protocol} port"
        span = str(self.first) if self.first == self.last else f"{self.first}-{self.last}"
        return f"{span}/{self.protocol}"


ANY_PORT = tuple(Ports(protocol, 1, _LAST_PORT) for protocol in ("TCP", "UDP", "SCTP"))


class Opening(NamedTuple):
    """One peer of one rule. With no policy, nothing isolates the namespace in that direction."""

    namespace: str
    peers: Selector
    ports: tuple[Ports, ...]
    policy: KubeObject | None = None
    path: SpecPath = ()
    cidr: str = ""


def common_ports(one: Sequence[Ports], other: Sequence[Ports]) -> list[Ports]:
    common = []
    for a in one:
        for b in other:
            if a.protocol == b.protocol and max(a.first, b.first) <= min(a.last, b.last):
                common.append(Ports(a.protocol, max(a.first, b.first), min(a.last, b.last)))
    return common


class Traffic:
    def __init__(self, objects: Iterable[KubeObject], spec: ClusterSpec) -> None:
        self._not_pods = tuple(spec.api_server.cidrs)
        self._labels: dict[str, dict[str, str]] = {}
        self._policies: dict[str, list[KubeObject]] = defaultdict(list)
        for name, tenant in spec.tenants.items():
            for namespace in tenant.namespace_names(name):
                self._labels[namespace] = {TENANT: name, NAMESPACE_NAME: namespace}
        tenants = list(self._labels)
        for obj in objects:
            if obj.key[:2] == POLICY:
                self._policies[obj.key.namespace].append(obj)
            elif obj.key[:2] == ("", "Namespace"):
                labels = {key: text(value) for key, value in obj.labels.items()}
                self._labels[obj.key.name] = labels | {NAMESPACE_NAME: obj.key.name}
        self._all = frozenset(tenants)
        self._labelled: dict[tuple[str, str], list[str]] = defaultdict(list)
        for namespace in tenants:
            for label in self._labels[namespace].items():
                self._labelled[label].append(namespace)
        self.selected = cache(self._selected)
        self.openings = cache(self._openings)

    def can_connect(
        self, source: str, target: str, port: int | None = None, protocol: str = "TCP"
    ) -> bool:
        """Whether some pod of one namespace can reach some pod of another. Default: on any port."""
        wanted = ANY_PORT if port is None else (Ports(protocol, port, port),)
        for sent in self._towards(source, "egress", target):
            for received in self._towards(target, "ingress", source):
                if common_ports(common_ports(sent.ports, received.ports), wanted):
                    return True
        return False

    def _towards(self, namespace: str, direction: str, peer: str) -> list[Opening]:
        labels = self._labels.get(peer) or {NAMESPACE_NAME: peer}
        return [o for o in self.openings(namespace, direction) if selects(o.peers, labels)]

    def _selected(self, peers: Selector) -> frozenset[str]:
        """The tenants' namespaces that match."""
        candidates: Sequence[str] | frozenset[str] = self._all
        for key, operator, values in peers:
            if operator == "In":
                lists = [self._labelled.get((key, value), ()) for value in values]
                if sum(map(len, lists)) < len(candidates):
                    candidates = [namespace for names in lists for namespace in names]
        return frozenset(name for name in candidates if selects(peers, self._labels[name]))

    def _openings(self, namespace: str, direction: str) -> list[Opening]:
        openings = []
        is_isolated = False
        for policy in self._policies.get(namespace, ()):
            if governs(policy, direction):
                is_isolated = is_isolated or not selector(dig(policy.body, "spec", "podSelector"))
                for path, peer, ports in peers_in(policy, direction):
                    cidr = text(dig(peer, "ipBlock", "cidr"))
                    excepted = texts(dig(peer, "ipBlock", "except"))
                    if not cidr or may_be_pods(cidr, excepted + self._not_pods):
                        peers = namespaces_of(peer, namespace)
                        openings.append(Opening(namespace, peers, ports, policy, path, cidr))
        return openings if is_isolated else [Opening(namespace, (), ANY_PORT)]


def governs(policy: KubeObject, direction: str) -> bool:
    if types := texts(dig(policy.body, "spec", "policyTypes")):
        return direction.title() in types
    return direction == "ingress" or bool(dig(policy.body, "spec", "egress"))


def peers_in(
    policy: KubeObject, direction: str
) -> Iterator[tuple[SpecPath, Body, tuple[Ports, ...]]]:
    """A rule that names no peer gives an empty one, which stands for everything."""
    side = "from" if direction == "ingress" else "to"
    for index, rule in maps(dig(policy.body, "spec", direction)):
        ports = tuple(_ports(entry) for _, entry in maps(rule.get("ports"))) or ANY_PORT
        for position, peer in maps(rule.get(side)) or [(0, {})]:
            yield path_in(policy, "spec", direction, index, side, position), peer, ports


def namespaces_of(peer: Body, own: str) -> Selector:
    if peer.get("namespaceSelector") is None and peer.get("podSelector") is not None:
        return selector({"matchLabels": {NAMESPACE_NAME: own}})
    return selector(peer.get("namespaceSelector"))


def _ports(entry: Body) -> Ports:
    protocol = text(entry.get("protocol")) or "TCP"
    port, end = entry.get("port"), entry.get("endPort")
    # A named port is whichever number the receiving pod gives that name.
    if not isinstance(port, int):
        return Ports(protocol, 1, _LAST_PORT)
    return Ports(protocol, port, end if isinstance(end, int) else port)


@cache
def may_be_pods(cidr: str, excepted: tuple[str, ...] = ()) -> bool:
    try:
        block = ipaddress.ip_network(cidr, strict=False)
        holes = [ipaddress.ip_network(hole, strict=False) for hole in excepted]
    except ValueError:
        return True
    same_family: list[Any] = [hole for hole in holes if hole.version == block.version]
    merged = list(ipaddress.collapse_addresses(same_family))
    for private in map(ipaddress.ip_network, _POD_RANGES):
        if private.version == block.version and private.overlaps(block):
            shared = max(private, block, key=lambda network: network.prefixlen)
            if not any(shared.subnet_of(hole) for hole in merged):
                return True
    return False
