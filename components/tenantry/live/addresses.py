"""Completes a rendering with what only a cluster can tell of its own addresses."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tenantry.errors import Problem, Refusal
from tenantry.kube.client import ApiError, Client
from tenantry.kube.identity import identify
from tenantry.kube.snapshot import Snapshot
from tenantry.live.api_server import lacks_api_server, read_servers, with_api_server
from tenantry.objects.cilium import CILIUM_POLICY, is_twin
from tenantry.objects.cluster import Rendering
from tenantry.objects.internet import (
    internet_blocks,
    own_ranges,
    publishing,
    ranges_on,
    without_ranges,
)
from tenantry.objects.lenient import maps, text, texts
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.published import RULES_HOLDER
from tenantry.spec.internet import public
from tenantry.spec.ranges import addresses, overlaps
from tenantry.spec.unknown import has_stand_in

_SYSTEM_PODS = "/api/v1/namespaces/kube-system/pods"
_PODS_SAMPLED = 50


def lacks_addresses(rendering: Rendering, objects: Sequence[KubeObject]) -> bool:
    """Whether any of these objects cannot be deployed without asking the cluster for addresses."""
    needs_server = not rendering.spec.api_server.cidrs and any(map(internet_blocks, objects))
    return needs_server or lacks_api_server(rendering, objects)


def with_addresses(
    rendering: Rendering,
    client: Client,
    selected: Sequence[KubeObject] | None = None,
    *,
    is_platform: bool = False,
) -> Rendering:
    """Returns the rendering as it is deployed to this cluster, or raises Refusal.

    Controllers may reach the API server, `internet` leaves out all that is the cluster's, and the
    spec's own public ranges are published for other stacks.

    :param selected: The objects that matter, if not all. The cluster is asked only what they need.
    :param is_platform: This program publishes the ranges, so those of its last deploy are outdated.
    """
    selected = rendering.objects if selected is None else selected
    objects = publishing(rendering.objects, own_ranges(rendering.spec))
    rendering = _without_idle_twins(replace(rendering, objects=objects), client)
    if lacks_api_server(rendering, selected):
        rendering = with_api_server(rendering, client)
    if not (policies := [obj for obj in selected if internet_blocks(obj)]):
        return rendering
    ranges = [*rendering.spec.api_server.cidrs, *_service_ranges(client)]
    if not rendering.spec.api_server.cidrs:
        ranges += (cidr for server in read_servers(client, None) for cidr in server.cidrs)
    ranges = public(ranges) + ([] if is_platform else _published_ranges(client))
    _require_no_pods(without_ranges(policies, ranges), client)
    return replace(rendering, objects=without_ranges(rendering.objects, ranges))


def _without_idle_twins(rendering: Rendering, client: Client) -> Rendering:
    """Leaves Cilium's policies out on a sandbox that lacks their kind, and so runs no Cilium."""
    twins = {obj.key for obj in rendering.objects if is_twin(obj)}
    if not twins or client.find_resource(*CILIUM_POLICY) or not identify(client).is_sandbox:
        return rendering
    needs = {
        key: tuple(each for each in needed if each not in twins)
        for key, needed in rendering.needs.items()
        if key not in twins
    }
    objects = [obj for obj in rendering.objects if obj.key not in twins]
    return replace(rendering, objects=objects, needs=needs)


def _service_ranges(client: Client) -> list[str]:
    """Reads the ranges of the Services' addresses, which Kubernetes lists from 1.33 on."""
    resource = client.find_resource("networking.k8s.io", "ServiceCIDR")
    found = _readable(client, resource.path()) if resource else []
    return [cidr for each in found for cidr in texts(each, "spec", "cidrs")]


def _published_ranges(client: Client) -> list[str]:
    """Reads the ranges that the platform has published. Preflight reports a lack of rights."""
    snapshot = Snapshot(client)
    snapshot.read([client.find_resource(*RULES_HOLDER[:2])], optional=True)
    holder = snapshot.get(RULES_HOLDER)
    return ranges_on(holder) if holder else []


def _require_no_pods(policies: Iterable[KubeObject], client: Client) -> None:
    """Refuses if a policy for the internet has the address of a pod in kube-system.

    No object lists the pods' ranges, so those pods serve as a sample that no tenant can change.
    """
    found = public(_pod_addresses(client))
    for policy in policies if found else ():
        blocks = [] if has_stand_in(policy.body) else internet_blocks(policy)
        if reached := overlaps(found, (span for block in blocks for span in addresses(*block))):
            message = (
                f"`internet` in {policy.key} would include pods, as one in kube-system has the "
                f"public address {reached[0]}. List all the pods' ranges under podCidrs in the "
                "platform's settings, or under the entry's `except`"
            )
            raise Refusal([Problem(message, policy.origin)])


def _pod_addresses(client: Client) -> Iterator[str]:
    """Yields the addresses of some pods in kube-system, which are not those of their nodes."""
    query = {"fieldSelector": "spec.hostNetwork=false", "limit": _PODS_SAMPLED}
    for pod in _readable(client, _SYSTEM_PODS, query=query):
        yield from (text(entry, "ip") for entry in maps(pod, "status", "podIPs"))


def _readable(client: Client, path: str, **options: object) -> list[Body]:
    """Returns the objects at a path, or none if the deployer may not list them."""
    try:
        return maps(client.get(path, **options), "items")
    except ApiError as error:
        if error.status != 403:
            raise
        return []
