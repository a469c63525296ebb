"""Reads from a cluster what `can-reach --live` and `who-can --live` answer from."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from tenantry.checks.isolation.network import POLICY
from tenantry.checks.judge import live_objects
from tenantry.checks.queries.ends import API_SERVER, End, api_server_end, end_of, label_text
from tenantry.checks.queries.requests import ResourceName
from tenantry.errors import BadInput, Refusal
from tenantry.kube.client import Client
from tenantry.kube.snapshot import Snapshot
from tenantry.live.addresses import with_addresses
from tenantry.live.api_server import read_servers
from tenantry.live.status.pods import has_ended
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import RBAC, Kind
from tenantry.objects.lenient import maps, text, text_map, texts
from tenantry.objects.model import KubeObject

_NAMESPACE = ("", "Namespace")
_ACCESS = [(RBAC, kind) for kind in ("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")]
_AT_AN_END = [
    POLICY,
    ("", "Service"),
    ("", "Pod"),
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")),
]


def _read(client: Client, kinds: Iterable[Kind], namespaces: Iterable[str] = ("",)) -> Snapshot:
    snapshot, resources = Snapshot(client), [client.find_resource(*kind) for kind in kinds]
    for namespace in namespaces:
        snapshot.read(resources, namespace=namespace, whole=True)
    return snapshot


def read_access(client: Client, rendering: Rendering) -> list[KubeObject]:
    """Returns the cluster's Namespaces, roles and bindings, with any lines in the files."""
    found = _read(client, [_NAMESPACE, *_ACCESS])
    return live_objects((each.body for each in found), rendering.objects)


def served_resources(client: Client) -> list[ResourceName]:
    return [
        ResourceName(
            each.group, each.plural, each.namespaced, (each.kind.lower(), *each.short_names)
        )
        for each in client.all_resources()
    ]


def as_deployed(rendering: Rendering, client: Client) -> Rendering:
    """Returns the rendering with the addresses that a deploy would fill in, if it could."""
    with suppress(Refusal):
        return with_addresses(rendering, client)
    return rendering


def read_network(
    client: Client, rendering: Rendering, namespaces: Collection[str]
) -> list[KubeObject]:
    """Returns every Namespace, and the policies, Services and workloads of these."""
    found = (*_read(client, [_NAMESPACE]), *_read(client, _AT_AN_END, namespaces))
    return live_objects((each.body for each in found), rendering.objects)


def read_api_server(client: Client) -> End:
    """Returns the API server's endpoints, which are what a policy sees of a connection to it."""
    servers = read_servers(client, None)
    if not servers:
        raise Refusal("the Service default/kubernetes has no address; give the API server's own")
    # The last is the Service's own address, and is all that a sandbox has.
    return api_server_end(servers[:-1] or servers)


def end_at(client: Client, address: str) -> End:
    """Returns the pod that has an address, or else the address as one outside the cluster.

    A Service's address is refused, as policies see only the pod behind it.
    """
    # A field selector would find a pod with two addresses only by its first.
    for end in (end_of(pod) for pod in _read(client, [("", "Pod")]) if not has_ended(pod)):
        if address in end.addresses and not end.is_on_host_network:
            return replace(end, name=f"{end.name} ({address})", addresses=(address,))
    for service in _read(client, [("", "Service")]):
        if address in texts(service.body, "spec", "clusterIPs"):
            key, labels = service.key, label_text(text_map(service.body, "spec", "selector"))
            ports = (
                f"{text(p, 'targetPort')} for {text(p, 'port')}"
                for p in maps(service.body, "spec", "ports")
            )
            whom = key.namespace + (f" --to-labels {labels}" if labels else "")
            whom = API_SERVER if key[2:] == ("default", "kubernetes") else whom
            raise BadInput(
                f"{address} is the address of {key}, and policies see only what is behind it; "
                f"ask about `{whom}`, with the port {', '.join(ports)}"
            )
    return End(address, addresses=(address,))
