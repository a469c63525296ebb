"""Asks a cluster which distribution and network plugin it runs, and where its pods find DNS.

Only what no tenant can write is believed. What the caller may not read counts as absent.
"""

import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from tenantry.checks.dns import DnsAddress, DnsPods, DnsServer
from tenantry.kube.client import ApiError, Client
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import maps, text, text_map, texts
from tenantry.objects.model import TENANT, Body, compact
from tenantry.spec.distributions import (
    DISTRIBUTIONS,
    DNS_PORT,
    NETWORK_PLUGINS,
    Distribution,
    DistributionName,
    PluginName,
    Sign,
)
from tenantry.spec.hosting import Hosting, HostingSpec
from tenantry.spec.ranges import span_of, subtract

_SYSTEM = "kube-system"
_DAEMON_SETS = f"/apis/apps/v1/namespaces/{_SYSTEM}/daemonsets"
_DNS_NAMES = ("kube-dns", "coredns")
_CLUSTER_SERVICE = "kubernetes.io/cluster-service"
_DNS_OFFSET = 10
"""By convention, DNS has the tenth address of the Services' range, and the API server the first."""


class LiveHosting(NamedTuple):
    """What a live cluster shows of what it runs on."""

    distribution: DistributionName | None
    plugin: PluginName | None
    dns: Sequence[DnsServer]
    """All that pods must be able to reach. There is none if nothing tells, as on a sandbox."""
    is_partial: bool = False
    """Whether the caller may not read some of what would tell."""

    def settings(self, given: HostingSpec | None = None) -> dict[str, Any]:
        """Returns the keys of a layer, as the files spell them, that `given` lacks to fit."""
        given = given or HostingSpec()
        keys: dict[str, Any] = {}
        if self.distribution not in (None, given.distribution):
            keys["distribution"] = self.distribution
        if self.plugin and not given.network_plugin:
            keys["networkPlugin"] = self.plugin
        hosting = given.model_copy(update={"distribution": self.distribution or given.distribution})
        if dns := _dns_keys(self.dns, hosting.hosting()):
            own = given.dns.model_dump(by_alias=True, exclude_defaults=True)
            keys["dns"] = own | dns
        return keys


def read_hosting(client: Client) -> LiveHosting:
    """Tells a live cluster's distribution, network plugin and DNS, with a few small requests."""
    reader = _HostingReader(client)
    name = next((key for key, row in DISTRIBUTIONS.items() if reader.shows(row.signs)), None)
    row = DISTRIBUTIONS[name] if name else Distribution()
    plugin = next((key for key, each in NETWORK_PLUGINS.items() if reader.shows(each.signs)), None)
    servers: dict[str, DnsServer] = {}
    for server in reader.dns_servers(row):
        servers.setdefault(server.cidr if isinstance(server, DnsAddress) else str(server), server)
    plugin = plugin if row.network_plugin == "other" else None
    return LiveHosting(name, plugin, [*servers.values()], reader.was_refused)


def _dns_keys(servers: Sequence[DnsServer], hosting: Hosting) -> dict[str, Any]:
    """Returns the keys of `dns` that must change for pods to reach these servers."""
    keys: dict[str, Any] = {}
    for pods in [each for each in servers if isinstance(each, DnsPods)][:1]:
        if pods.namespace != hosting.dns_namespace:
            keys["namespace"] = pods.namespace
        if pods.port not in (None, hosting.dns_port):
            keys["port"] = pods.port
        known = {k: v for k, v in hosting.dns_pod_labels if pods.has_all_labels or k in pods.labels}
        if wrong := [key for key, value in known.items() if pods.labels.get(key) != value]:
            keys["podLabels"] = dict(hosting.dns_pod_labels) | {
                k: pods.labels.get(k) for k in wrong
            }
    opened = [span_of(cidr) for cidr in hosting.dns_cidrs]
    wanted = (each.cidr for each in servers if isinstance(each, DnsAddress))
    if lacking := [cidr for cidr in wanted if subtract([span_of(cidr)], opened)]:
        keys["cidrs"] = [*hosting.dns_cidrs, *lacking]
    return keys


class _HostingReader:
    """Makes the requests of `read_hosting`, each once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.was_refused = False
        self._get = cache(self._read)

    def _read(self, path: str, selector: str = "", limit: int | None = None) -> Body:
        """Returns what is at a path, or nothing if it is missing or the caller may not read it."""
        try:
            return self._client.get(path, query=compact(labelSelector=selector, limit=limit)) or {}
        except ApiError as error:
            if error.status != 403:
                raise
            self.was_refused = True
            return {}

    def _items(self, path: str, selector: str = "", limit: int | None = None) -> list[Body]:
        return maps(self._get(path, selector, limit), "items")

    def shows(self, signs: Iterable[Sign]) -> bool:
        """Whether the cluster shows any of these signs."""
        return any(map(self._shows, signs))

    def _shows(self, sign: Sign) -> bool:
        match sign.where:
            case "version":
                return sign.value in text(self._get("/version"), "gitVersion")
            case "group":
                return bool(self._client.versions(sign.value))
            case "kind":
                kind, _, group = sign.value.partition(".")
                with suppress(ApiError):
                    return self._client.find_resource(group, kind, optional=True) is not None
                return False
            case "daemonset":
                names = (text(each, "metadata", "name") for each in self._items(_DAEMON_SETS))
                return sign.value in names
        key, is_valued, _ = sign.value.partition("=")
        # Every node has a distribution's own label, so the first will do for those.
        nodes = self._items("/api/v1/nodes", sign.value if is_valued else "", 1)
        return any(key in text_map(node, "metadata", "labels") for node in nodes)

    def dns_servers(self, row: Distribution) -> Iterator[DnsServer]:
        """Yields where pods ask, by the cluster's objects and what its distribution is sure of."""
        service = self._dns_service(row)
        if row.nodes_answer_for_service:
            own = self._usual_addresses() or texts(service, "spec", "clusterIPs")
            yield from _addresses(own, f"the DNS on {row.title}'s nodes")
        if row.node_dns_sign is None or self._shows(row.node_dns_sign):
            yield from (
                DnsAddress(cidr, f"the DNS on {row.title}'s nodes") for cidr in row.node_dns
            )
        behind = list(self._behind(service)) if service else []
        yield from behind
        if not service and row.dns_namespace != _SYSTEM:
            yield DnsPods(row.dns_service, row.dns_namespace, row.dns_port)
        has_pods = any(isinstance(each, DnsPods) and each.addresses for each in behind)
        if service and not (has_pods or self.was_refused):
            yield from (DnsAddress(cidr, f"{row.title}'s DNS") for cidr in row.dns_without_pods)
        yield from self._node_caches()

    def _usual_addresses(self) -> list[str]:
        """Returns the address that DNS has by convention, if the API server's can be read."""
        first = texts(
            self._get("/api/v1/namespaces/default/services/kubernetes"), "spec", "clusterIPs"
        )
        return [str(ipaddress.ip_address(each) - 1 + _DNS_OFFSET) for each in first]

    def _dns_service(self, row: Distribution) -> Body | None:
        """Finds the cluster's DNS Service: where a distribution puts it, or else by its labels."""
        rows = (row, *DISTRIBUTIONS.values())
        places = [*((each.dns_namespace, each.dns_service) for each in rows), (_SYSTEM, "coredns")]
        for namespace, name in dict.fromkeys(places):
            service = self._get(f"/api/v1/namespaces/{namespace}/services/{name}")
            if _dns_port(service) and not self._may_be_tenants(namespace):
                return service
        if row.nodes_answer_for_service:
            return None
        for service in self._items("/api/v1/services", f"k8s-app in ({','.join(_DNS_NAMES)})"):
            # Anyone may run a DNS server, and a virtual cluster's has the same labels.
            namespace = text(service, "metadata", "namespace")
            if not _dns_port(service) or text(service, "metadata", "name").endswith("-upstream"):
                continue
            is_usual = text(service, "spec", "clusterIP") in self._usual_addresses()
            is_marked = text(service, "metadata", "labels", _CLUSTER_SERVICE) == "true"
            if (namespace == _SYSTEM or is_usual or is_marked) and not self._may_be_tenants(
                namespace
            ):
                return service
        return None

    def _may_be_tenants(self, namespace: str) -> bool:
        """Whether a namespace is a tenant's, or cannot be read."""
        if namespace == _SYSTEM:
            return False
        found = self._get(f"/api/v1/namespaces/{namespace}")
        return not found or TENANT in text_map(found, "metadata", "labels")

    def _behind(self, service: Body) -> Iterator[DnsServer]:
        """Yields the pods of a DNS Service, or its endpoints' addresses if those are not pods'."""
        namespace, name = (text(service, "metadata", key) for key in ("namespace", "name"))
        entry, selector = _dns_port(service) or {}, text_map(service, "spec", "selector")
        slices = self._items(
            f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices",
            f"kubernetes.io/service-name={name}",
        )
        ends = [end for each in slices for end in maps(each, "endpoints")]
        found = tuple(address for end in ends for address in texts(end, "addresses"))
        chosen = ",".join(map("=".join, selector.items()))
        pods = self._items(f"/api/v1/namespaces/{namespace}/pods", chosen, 1) if chosen else []
        pod = next(iter(pods), None)

        target = entry.get("targetPort") or DNS_PORT
        served = (p for each in slices for p in maps(each, "ports"))
        declared = (p for c in maps(pod, "spec", "containers") for p in maps(c, "ports"))
        usual = (each for each in DISTRIBUTIONS.values() if each.dns_namespace != _SYSTEM)
        numbers = (
            *(p.get("port") for p in served if text(p, "name") == text(entry, "name")),
            target if isinstance(target, int) else None,
            *(p.get("containerPort") for p in declared if p.get("name") == target),
            *(each.dns_port for each in usual if each.dns_namespace == namespace),
        )
        port = next(filter(None, numbers), None)
        are_pods = selector or any(text(end, "targetRef", "kind") == "Pod" for end in ends)
        if are_pods and not dig(pod, "spec", "hostNetwork"):
            labels = text_map(pod, "metadata", "labels") or selector
            yield DnsPods(name, namespace, port, labels, pod is not None, found)
        elif port == DNS_PORT:
            yield from _addresses(found, f"an endpoint of the Service {namespace}/{name}")

    def _node_caches(self) -> Iterator[DnsAddress]:
        """Yields the addresses at which NodeLocal DNSCache answers on each node's own network."""
        for each in self._items(_DAEMON_SETS):
            pod = dig(each, "spec", "template", "spec")
            for container in maps(pod, "containers"):
                words = [*texts(container, "command"), *texts(container, "args")]
                # With Cilium's redirection it is an ordinary pod of kube-system.
                if _flag(words, "setupinterface") == "false" and not dig(pod, "hostNetwork"):
                    continue
                if (local := _flag(words, "localip")) and not self._is_turned_off(each):
                    yield from _addresses(local.split(","), "NodeLocal DNSCache")

    def _is_turned_off(self, daemon_set: Body) -> bool:
        """Whether a DaemonSet selects none of the nodes, as GKE's do for a feature that is off."""
        selector = text_map(daemon_set, "spec", "template", "spec", "nodeSelector")
        chosen = ",".join(map("=".join, selector.items()))
        has_nodes = bool(self._items("/api/v1/nodes", "", 1))
        return has_nodes and not self._items("/api/v1/nodes", chosen, 1)


def _dns_port(service: Body) -> Body | None:
    """Returns a Service's entry for port 53."""
    return next((p for p in maps(service, "spec", "ports") if p.get("port") == DNS_PORT), None)


def _flag(words: Sequence[str], name: str) -> str:
    """Returns the value of a Go program's flag, written with one dash or two, or ""."""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, has_value, value = word.lstrip("-").partition("=")
        if word.startswith("-") and flag == name:
            return value if has_value else following
    return ""


def _addresses(found: Iterable[str], what: str) -> Iterator[DnsAddress]:
    """Yields a server for each IP address. A manifest may have a placeholder in place of one."""
    for address in found:
        with suppress(ValueError):
            yield DnsAddress(str(ipaddress.ip_network(ipaddress.ip_address(address.strip()))), what)
