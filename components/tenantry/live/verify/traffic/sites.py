"""Reads what a cluster demands of probe pods, and where one would disturb a workload."""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tenantry.kube.client import Client
from tenantry.kube.snapshot import Snapshot
from tenantry.live.verify.results import Status
from tenantry.live.verify.traffic.pods import NOBODY, RUN, Obstacle, ProbeSite, pod_path
from tenantry.live.verify.traffic.sample import ProbePod
from tenantry.objects.allowances import allows_image
from tenantry.objects.container_limits import fitted_resources
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import maps, text, text_map, texts
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Body
from tenantry.objects.readback import limits_in
from tenantry.spec.distributions import USER_RANGE
from tenantry.spec.quantity import amount
from tenantry.spec.tenant import LimitRange

_RESOURCES = {
    "requests": {"cpu": "10m", "memory": "16Mi"},
    "limits": {"cpu": "200m", "memory": "64Mi"},
}
_KINDS = ("Namespace", "Node", "Service", "LimitRange", "ResourceQuota")
# The groups of the controllers that leave another's pod alone.
_BUILT_IN_CONTROLLERS = ("", "apps", "batch")
# Google's load balancers are given every endpoint of such a Service, and judge its health alone.
_ENDPOINT_GROUPS = "cloud.google.com/neg-status"


class Sites:
    """A cluster's namespaces as places for probe pods. Each gets the first image that it allows."""

    def __init__(
        self, client: Client, images: Sequence[str], dns_cidrs: Sequence[str] = ()
    ) -> None:
        self._client, self._images = client, images
        snapshot = Snapshot(client)
        snapshot.read(map(client.resources("v1").get, _KINDS), whole=True)
        self._objects: dict[tuple[str, str], list[LiveObject]] = defaultdict(list)
        for live in snapshot:
            self._objects[live.key.kind, live.key.namespace].append(live)
        self.namespaces = {
            live.key.name: live for live in self._objects["Namespace", ""] if not live.terminating
        }
        self.nodes = [node for node in self._objects["Node", ""] if _takes_pods(node.body)]
        self.service_addresses = {
            address for live in snapshot for address in texts(live.body, "spec", "clusterIPs")
        }
        """The addresses of the Services, and the single ones at which the settings expect DNS."""
        networks = map(ipaddress.ip_network, dns_cidrs)
        self.service_addresses |= {str(each[0]) for each in networks if each.num_addresses == 1}
        self.room: dict[str, int] = {}
        """How many more pods fit, in each namespace whose quota counts them."""
        for quota in (live for live in snapshot if live.key.kind == "ResourceQuota"):
            hard, used = (text_map(quota.body, "status", key) for key in ("hard", "used"))
            for key in hard.keys() & {"pods", "count/pods"}:
                left = int(amount(hard[key]) - amount(used.get(key, "0")))
                self.room[quota.key.namespace] = min(left, self.room.get(quota.key.namespace, left))

    def site(self, name: str) -> ProbeSite | Obstacle:
        """Returns what a namespace demands of a probe pod, or why it takes none."""
        namespace = self.namespaces.get(name)
        if namespace is None:
            return Obstacle(f"the namespace {name} is missing, or is being deleted")
        limits = limits_in(namespace.annotations)
        registries = limits.registries
        allowed = (i for i in self._images if registries is None or allows_image(registries, i))
        image = next(allowed, None)
        if image is None:
            message = f"{name} takes images only from {', '.join(registries or ['no registry'])}"
            return Obstacle(message, "copy the image there, and add the copy as a --probe-image")
        resources = _fitting([each.body for each in self._objects["LimitRange", name]])
        tolerations = self._tolerations(limits.node_selector)
        first = re.match("[0-9]+", namespace.annotations.get(USER_RANGE, ""))
        user = int(first[0]) if first else NOBODY
        return ProbeSite(namespace.uid, image, limits, resources, tolerations, user)

    def disturbance(self, pod: ProbePod, labels: Mapping[str, str]) -> Obstacle | None:
        """Says what a probe pod with all these `labels` would disturb, if anything."""
        # The plain pod stands for its whole namespace, and a labelled one for a single rule.
        status = Status.NOT_CHECKED if pod.labels else Status.NOT_PROBED
        start = f"no probe pod is started in {pod}, since"
        for service in self._objects["Service", pod.namespace]:
            selector = text_map(service.body, "spec", "selector")
            takes_unready = dig(service.body, "spec", "publishNotReadyAddresses")
            is_selected = bool(selector) and selector.items() <= labels.items()
            if is_selected and (takes_unready or _ENDPOINT_GROUPS in service.annotations):
                message = f"{start} {service.key} would send it traffic, though it is not ready"
                return Obstacle(message, status=status)
        if pod.labels:
            selector_text = ",".join([*(f"{key}={value}" for key, value in pod.labels), f"!{RUN}"])
            for alike in self._client.list(pod_path(pod.namespace), selector_text, True):
                for owner in maps(alike, "metadata", "ownerReferences"):
                    if text(owner, "apiVersion").rpartition("/")[0] not in _BUILT_IN_CONTROLLERS:
                        whose = f"the operator of {text(owner, 'kind')} {text(owner, 'name')}"
                        return Obstacle(f"{start} {whose} might take it for its own", status=status)
        return None

    def _tolerations(self, selector: Mapping[str, str]) -> list[Body]:
        """Returns what a pod must tolerate to run on a node that its tenant is held to."""
        own = (n for n in self.nodes if selector and selector.items() <= n.labels.items())
        taints = min((maps(node.body, "spec", "taints") for node in own), key=len, default=[])
        return [{"key": t["key"], "operator": "Exists", "effect": t["effect"]} for t in taints]


def _takes_pods(node: Body) -> bool:
    """Whether a Node is ready, and is not cordoned."""
    conditions = {
        each.get("type"): each.get("status") for each in maps(node, "status", "conditions")
    }
    return conditions.get("Ready") == "True" and not dig(node, "spec", "unschedulable")


def _fitting(limit_ranges: Sequence[Body]) -> Body:
    """Returns a probe's resources, within all the bounds on a container and on a pod."""
    entries = [entry for each in limit_ranges for entry in maps(each, "spec", "limits")]

    def given(field: str, resource: str) -> list[str]:
        return [value for entry in entries if (value := text(entry, field, resource))]

    names = _RESOURCES["limits"]
    bounds = LimitRange.model_construct(
        min={name: max(given("min", name), key=amount, default=None) for name in names},
        max={name: min(given("max", name), key=amount, default=None) for name in names},
    )
    resources = fitted_resources(_RESOURCES, bounds, {}, 1)
    for name in names:
        if given("maxLimitRequestRatio", name):
            resources["requests"][name] = resources["limits"][name]
    return resources
