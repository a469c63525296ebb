"""Says which of a cluster's DNS servers a namespace's NetworkPolicies cut its pods off from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tenantry.checks.isolation.network import (
    POLICY,
    Ports,
    governs,
    ip_block,
    namespaces_of,
    peers_in,
    selected_pods,
)
from tenantry.objects.closed_pods import with_closed_pods
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.network import NAMESPACE_NAME
from tenantry.objects.selectors import parse_selector, selects
from tenantry.spec.distributions import DNS_PORT, NetworkPlugin
from tenantry.spec.ranges import addresses, span_of, subtract


class DnsPods(NamedTuple):
    """The pods behind the cluster's DNS Service."""

    service: str
    namespace: str
    port: int | None
    """None if the Service names it, and nothing tells its number."""
    labels: Mapping[str, str] = {}
    has_all_labels: bool = False
    """False if no pod could be read, so that `labels` are only those of the Service's selector."""
    addresses: tuple[str, ...] = ()

    def __str__(self) -> str:
        port = f"port {self.port} of " if self.port else ""
        return f"{port}the pods of the Service {self.namespace}/{self.service}"


class DnsAddress(NamedTuple):
    """An address at which something other than a pod serves DNS."""

    cidr: str
    what: str

    def __str__(self) -> str:
        return f"{self.what} at {self.cidr.partition('/')[0]}"


DnsServer = DnsPods | DnsAddress


def unreachable(
    objects: Iterable[KubeObject], servers: Sequence[DnsServer], plugin: NetworkPlugin
) -> list[DnsServer]:
    """Returns the servers that some pod could not ask, under the policies of one namespace.

    Lookups go over UDP, so that decides. With no policy for all egress, pods reach them all.
    """
    for_all = [
        obj
        for obj in objects
        if obj.key[:2] == POLICY
        and governs(obj, "egress")
        and not with_closed_pods(selected_pods(obj))
    ]
    rules = [
        (peer, ports, obj.key.namespace)
        for obj in for_all
        for _, peer, ports in peers_in(obj, "egress")
    ]

    def is_reached(server: DnsServer) -> bool:
        port = server.port if isinstance(server, DnsPods) else DNS_PORT
        return any(
            _has_port(ports, port) and _matches(peer, own, server, plugin)
            for peer, ports, own in rules
        )

    return [server for server in servers if for_all and not is_reached(server)]


def _has_port(ports: Iterable[Ports], port: int | None) -> bool:
    return any(p.protocol == "UDP" and (port is None or p.first <= port <= p.last) for p in ports)


def _matches(peer: Body, own: str, server: DnsServer, plugin: NetworkPlugin) -> bool:
    """Whether a peer of a policy in the namespace `own` matches a server, as far as is known."""
    if not peer:
        return True
    if "ipBlock" in peer:
        if isinstance(server, DnsAddress):
            ends: Sequence[str] = [server.cidr]
        else:
            ends = server.addresses if plugin.ranges_match_pods else ()
        try:
            return bool(ends) and not subtract([*map(span_of, ends)], addresses(*ip_block(peer)))
        except ValueError:
            return False
    if isinstance(server, DnsAddress):
        return False
    pods = parse_selector(peer.get("podSelector"))
    known = tuple(each for each in pods if server.has_all_labels or each.key in server.labels)
    home = {NAMESPACE_NAME: server.namespace}
    return selects(namespaces_of(peer, own), home) and selects(known, server.labels)
