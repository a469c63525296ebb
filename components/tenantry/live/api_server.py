"""Asks a cluster where its API server is, for controllers' egress, if the files do not say."""

import contextlib
import ipaddress
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tenantry.errors import Problem, Refusal
from tenantry.kube.client import ApiError, Client
from tenantry.kube.identity import identify
from tenantry.objects.cluster import Rendering
from tenantry.objects.controllers import is_api_server_policy
from tenantry.objects.lenient import maps, texts
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.network import api_server_rules
from tenantry.spec.network import ApiServer

_SERVICE = "/api/v1/namespaces/default/services/kubernetes"
_SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
_OF_THE_SERVICE = "kubernetes.io/service-name=kubernetes"


def lacks_api_server(rendering: Rendering, objects: Iterable[KubeObject]) -> bool:
    """Whether any of these objects needs the API server's addresses, and the spec gives none."""
    return not rendering.spec.api_server.cidrs and any(map(is_api_server_policy, objects))


def with_api_server(rendering: Rendering, client: Client) -> Rendering:
    """Returns the rendering with the controllers' egress to the API server filled in.

    Only single addresses of the API server are added. The isolation proof takes none of those for a
    pod's, so its verdict still holds. Raises Refusal if the cluster does not tell them.
    """
    if not lacks_api_server(rendering, rendering.objects):
        return rendering
    servers = read_servers(client, rendering.spec.api_server.port)
    rules = [rule for server in servers for rule in api_server_rules(server)]
    objects = [
        obj.but(body=obj.body | {"spec": obj.body["spec"] | {"egress": rules}})
        if is_api_server_policy(obj)
        else obj
        for obj in rendering.objects
    ]
    found = ApiServer(cidrs=[cidr for server in servers for cidr in server.cidrs])
    spec = rendering.spec.model_copy(update={"api_server": found})
    return replace(rendering, spec=spec, objects=objects)


def asking_for_the_key(cause: str) -> Refusal:
    """Builds the refusal for a cluster whose API server's addresses cannot be found out."""
    message = (
        f"is not set, and {cause}. Controllers need it to reach the API server, and `internet` to "
        "leave it out. Add "
        "`apiServer: {cidrs: [ADDRESS/32], port: PORT}` to the cluster's settings, or pass "
        "`api_server=ApiServer(...)` in a program, with what "
        "`kubectl get endpointslice kubernetes -n default` shows"
    )
    return Refusal([Problem(message, ("apiServer", "cidrs"))])


def read_servers(client: Client, port: int | None) -> list[ApiServer]:
    """Returns the endpoints of the Service default/kubernetes, and then its own addresses.

    Network plugins differ in which of the two they match. `port` replaces the endpoints' own.
    """
    with _asking_if_forbidden():
        service = client.get(_SERVICE)
    endpoints = read_endpoints(client, port)
    # A sandbox runs no pods, and so publishes no endpoint for them.
    if not endpoints and not identify(client).is_sandbox:
        raise asking_for_the_key("the Service default/kubernetes has no endpoint")
    own = sorted(set(_host_ranges(texts(service, "spec", "clusterIPs"))))
    numbers = _ports((service or {}).get("spec")) if own else []
    return [*endpoints, *(ApiServer(cidrs=own, port=number) for number in numbers)]


@contextlib.contextmanager
def _asking_if_forbidden() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != 403:
            raise
        raise asking_for_the_key(str(error)) from None


def read_endpoints(client: Client, port: int | None) -> list[ApiServer]:
    """Returns the endpoints of the Service default/kubernetes, by their port or else on `port`."""
    with _asking_if_forbidden():
        slices = client.list(_SLICES, _OF_THE_SERVICE)
    by_port: dict[int, set[str]] = {}
    for each in slices:
        # Also those that are not ready: a server that restarts must not drop out of the policies.
        found = [a for endpoint in maps(each, "endpoints") for a in texts(endpoint, "addresses")]
        for number in [port] if port else _ports(each):
            by_port.setdefault(number, set()).update(_host_ranges(found))
    return [ApiServer(cidrs=sorted(ends), port=n) for n, ends in sorted(by_port.items()) if ends]


def _ports(holder: Body | None) -> list[int]:
    return [entry["port"] for entry in maps(holder, "ports") if entry.get("port")]


def _host_ranges(found: Iterable[str]) -> Iterator[str]:
    """Yields each IP address as a range of one. An EndpointSlice may also hold host names."""
    for address in found:
        with contextlib.suppress(ValueError):
            yield str(ipaddress.ip_network(ipaddress.ip_address(address)))
