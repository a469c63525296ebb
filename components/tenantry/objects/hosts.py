"""The hostnames that an Ingress, a Gateway API object or an OpenShift Route answers for.

`admission/hosts.py` says the same in CEL.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tenantry.errors import SpecPath
from tenantry.objects import allowances
from tenantry.objects.kinds import dig, entries_at

GATEWAY_API = "gateway.networking.k8s.io"
EXPERIMENTAL_GATEWAY_API = "gateway.networking.x-k8s.io"
OPENSHIFT_ROUTES = "route.openshift.io"
PROTOCOLS_WITHOUT_HOSTS = ("TCP", "UDP")


class HostClaim(NamedTuple):
    """One host that an object answers for."""

    path: SpecPath
    name: str | None
    """The hostname or wildcard. None stands for any host, and so for other tenants' too."""
    remedy: str = ""
    """How to name a host here, if none is named."""


def _of_ingress(body: Any) -> Iterator[HostClaim]:
    """Yields the hosts of an Ingress's rules, TLS entries and ingress-nginx's aliases."""
    hosts = [((*at, "host"), dig(rule, "host")) for at, rule in entries_at(body, "spec", "rules")]
    for at, tls in entries_at(body, "spec", "tls"):
        hosts += [((*at, *path), host) for path, host in entries_at(tls, "hosts")] or [(at, None)]
    if dig(body, "spec", "defaultBackend"):
        hosts.append((("spec", "defaultBackend"), None))
    aliases = ("metadata", "annotations", allowances.SERVER_ALIAS)
    for alias in filter(None, map(str.strip, str(dig(body, *aliases) or "").split(","))):
        hosts.append((aliases, alias if re.match(allowances.HOST_PATTERN, alias) else None))
    for path, host in hosts:
        yield HostClaim(path, str(host) if host else None, "use rules and tls that name a host")


def _of_gateway_route(body: Any) -> Iterator[HostClaim]:
    """Yields a route's hostnames. With none it takes all of its Gateway's, unless it has none."""
    hostnames = entries_at(body, "spec", "hostnames")
    for path, host in hostnames:
        yield HostClaim(path, str(host))
    if not hostnames and not _is_for_a_mesh(body):
        yield HostClaim(("spec",), None, "list its hosts under spec.hostnames")


def _is_for_a_mesh(route: Any) -> bool:
    """Whether a route is attached to Services alone, and so takes no traffic by hostname."""
    parents = [parent for _, parent in entries_at(route, "spec", "parentRefs")]
    return (
        bool(parents)
        and all(dig(parent, "kind") == "Service" for parent in parents)
        and dig(route, "spec", "useDefaultGateways") in (None, "None")
    )


def _of_gateway(body: Any) -> Iterator[HostClaim]:
    """Yields the hostnames of a Gateway's listeners. One with none serves only what routes name."""
    return (claim for claim in _of_listener_set(body) if claim.name)


def _of_listener_set(body: Any) -> Iterator[HostClaim]:
    """Yields the hosts of listeners that are added to a Gateway, which others may share."""
    for at, listener in entries_at(body, "spec", "listeners"):
        if host := dig(listener, "hostname"):
            yield HostClaim((*at, "hostname"), str(host))
        elif dig(listener, "protocol") not in PROTOCOLS_WITHOUT_HOSTS:
            yield HostClaim(at, None, "give the listener a hostname")


def _of_openshift_route(body: Any) -> Iterator[HostClaim]:
    """Yields a Route's host. One that OpenShift makes up is judged when the Route is created."""
    if host := str(dig(body, "spec", "host") or ""):
        if dig(body, "spec", "wildcardPolicy") == "Subdomain":
            host = f"*.{host.partition('.')[2]}"
        yield HostClaim(("spec", "host"), host)
    elif dig(body, "spec", "subdomain"):
        yield HostClaim(("spec", "subdomain"), None, "give the whole name as spec.host")


HOSTS_BY_KIND: dict[tuple[str, str], Callable[[Any], Iterator[HostClaim]]] = {
    ("networking.k8s.io", "Ingress"): _of_ingress,
    (GATEWAY_API, "HTTPRoute"): _of_gateway_route,
    (GATEWAY_API, "GRPCRoute"): _of_gateway_route,
    (GATEWAY_API, "TLSRoute"): _of_gateway_route,
    (GATEWAY_API, "Gateway"): _of_gateway,
    (GATEWAY_API, "ListenerSet"): _of_listener_set,
    (EXPERIMENTAL_GATEWAY_API, "XListenerSet"): _of_listener_set,
    (OPENSHIFT_ROUTES, "Route"): _of_openshift_route,
}
"""For each group and kind that `limits.hostnames` holds, the function that lists its hosts."""
