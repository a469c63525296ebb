"""Finds the pods of the controllers that call tenants' Services: proxies and metrics scrapers.

No field says which pods serve an IngressClass or a Gateway, so they are known by their address, by
their arguments, or by the labels that their makers' manifests give them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from tenantry.checks.impact.model import SERVICE, Inventory
from tenantry.checks.impact.workloads import Workload
from tenantry.objects.hosts import GATEWAY_API
from tenantry.objects.lenient import maps, text, text_map, texts
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.selectors import LabelIndex, Selector, parse_selector
from tenantry.objects.workloads import APP_NAME

INGRESS_CLASS = ("networking.k8s.io", "IngressClass")
GATEWAY = (GATEWAY_API, "Gateway")

Labelled = tuple[Key, KubeObject]
"""A pod after the key of its workload, or a Service after its own."""

_NAME_LABELS = (APP_NAME, "app", "k8s-app")
_INSTANCE = "app.kubernetes.io/instance"
_PROXIES = (
    *("ingress-nginx", "rke2-ingress-nginx", "nginx-ingress", "traefik", "haproxy-ingress"),
    *("kubernetes-ingress", "kong", "istio-ingressgateway"),
)
_SCRAPERS = ("prometheus", "prometheus-agent", "vmagent")
_NOT_THE_SCRAPER = ("alertmanager", "node-exporter", "pushgateway", "kube-state-metrics")


class Selectable:
    """Pods or Services, which are looked up by their labels."""

    def __init__(self, objects: Iterable[Labelled]) -> None:
        self._in: dict[str | None, list[Labelled]] = defaultdict(list)
        for each in objects:
            for namespace in (each[0].namespace, None):
                self._in[namespace].append(each)
        self._index = cache(lambda name: LabelIndex(obj.labels for _, obj in self._in[name]))

    def selected(self, selector: Selector, namespace: str | None = None) -> list[Labelled]:
        """Returns those that a selector matches, in one namespace or in any."""
        return [self._in[namespace][at] for at in self._index(namespace).selected(selector)]

    def labelled(self, labels: Mapping[str, str], namespace: str | None = None) -> list[Labelled]:
        """Returns those with all of these labels, in one namespace or in any."""
        return self.selected(parse_selector({"matchLabels": labels}), namespace)


class Servers:
    """Looks up a cluster's pods by what they serve."""

    def __init__(self, objects: Inventory, workloads: Mapping[str, Sequence[Workload]]) -> None:
        self._objects = objects
        self.services = Selectable((service.key, service) for service in objects.of(SERVICE))
        self.pods = Selectable(
            (workload.key, pod)
            for found in workloads.values()
            for workload in found
            for pod in workload.present_pods
        )
        self._at_address: dict[str, list[KubeObject]] = defaultdict(list)
        for service in objects.of(SERVICE):
            for address in _addresses(maps(service.body, "status", "loadBalancer", "ingress")):
                self._at_address[address].append(service)
        self._of_controller: dict[str, list[Labelled]] = defaultdict(list)
        for key, pod in self.pods.labelled({}):
            for container in maps(pod.body, "spec", "containers"):
                for word in texts(container, "args"):
                    if word.startswith("--controller-class="):
                        self._of_controller[word.partition("=")[2]].append((key, pod))
        self.behind = cache(self._behind)
        self._at = cache(self._at_addresses)
        self.routers = cache(self._routers)
        self.of_gateway = cache(self._of_gateway)
        self.proxies = cache(self._proxies)
        self._of_class = cache(self._serving_class)

    def named(self, *names: str) -> list[Labelled]:
        """Returns the pods of the applications with these names."""
        return [
            p for name in names for key in _NAME_LABELS for p in self.pods.labelled({key: name})
        ]

    def scrapers(self) -> list[Labelled]:
        """Returns the pods of Prometheus, and of the agents that read its monitors."""
        components = ("component", "app.kubernetes.io/component")
        return [
            (key, pod)
            for key, pod in self.named(*_SCRAPERS)
            if not any(pod.labels.get(label) in _NOT_THE_SCRAPER for label in components)
        ]

    def of_ingress(self, ingress: KubeObject, class_name: str) -> list[Labelled]:
        """Returns the pods of an Ingress's proxy, if its address or its IngressClass shows them."""
        addresses = _addresses(maps(ingress.body, "status", "loadBalancer", "ingress"))
        return self._at(tuple(addresses)) or self._of_class(class_name)

    def _behind(self, service: Key) -> list[Labelled]:
        """Returns the pods that a Service selects."""
        found = self._objects.get(service)
        selector = text_map(found.body, "spec", "selector") if found else {}
        return self.pods.labelled(selector, service.namespace) if selector else []

    def _at_addresses(self, addresses: Iterable[str]) -> list[Labelled]:
        """Returns the pods behind the load balancers that have these addresses."""
        services = (s for address in addresses for s in self._at_address.get(address, ()))
        return [pod for service in services for pod in self.behind(service.key)]

    def _serving_class(self, name: str) -> list[Labelled]:
        """Returns the pods of an IngressClass's controller."""
        if found := self._objects.get(Key(*INGRESS_CLASS, "", name)):
            labels = {
                key: found.labels[key] for key in (APP_NAME, _INSTANCE) if key in found.labels
            }
            pods = self._of_controller.get(text(found.body, "spec", "controller"), [])
            if pods := pods or (self.pods.labelled(labels) if APP_NAME in labels else []):
                return pods
        return []

    def _proxies(self, name: str) -> list[Labelled]:
        """Returns the pods of the known proxies that a class's name suggests, or else of all."""
        return self.named(*(each for each in _PROXIES if name in each)) or self.named(*_PROXIES)

    def _of_gateway(self, key: Key) -> list[Labelled]:
        """Returns the pods that may be the proxy of a Gateway."""
        envoy = "gateway.envoyproxy.io/owning-gateway"
        gateway = self._objects.get(key)
        return (
            self.pods.labelled({f"{GATEWAY_API}/gateway-name": key.name}, key.namespace)
            or self.pods.labelled({f"{envoy}-name": key.name, f"{envoy}-namespace": key.namespace})
            or self._at_addresses(
                _addresses(maps(gateway.body, "status", "addresses") if gateway else ())
            )
        )

    def _routers(self) -> list[Labelled]:
        """Returns the pods of OpenShift's routers."""
        label = "ingresscontroller.operator.openshift.io/deployment-ingresscontroller"
        return [
            each for each in self.pods.labelled({}, "openshift-ingress") if label in each[1].labels
        ]


def _addresses(entries: Iterable[object]) -> Iterator[str]:
    """Yields the addresses in the status of a Service, an Ingress or a Gateway."""
    for entry in entries:
        yield from filter(None, (text(entry, field) for field in ("ip", "hostname", "value")))
