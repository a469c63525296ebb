"""Finds the connections that a cluster's objects show to be in use, with who makes each."""

import ipaddress
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from tenantry.checks.impact.model import SERVICE, Inventory
from tenantry.checks.impact.servers import GATEWAY, INGRESS_CLASS, Labelled, Servers
from tenantry.checks.impact.workloads import Workload
from tenantry.checks.isolation.network import Ports
from tenantry.lookups import built_once
from tenantry.objects.allowances import OLD_INGRESS_CLASS, SOLVER_LABEL
from tenantry.objects.hosts import GATEWAY_API, OPENSHIFT_ROUTES
from tenantry.objects.kinds import CRD, dig
from tenantry.objects.lenient import maps, text, texts
from tenantry.objects.model import Body, Key, KubeObject
from tenantry.objects.selectors import Selector, parse_selector

_INGRESS = ("networking.k8s.io", "Ingress")
_ROUTES = [(GATEWAY_API, f"{name}Route") for name in ("HTTP", "GRPC", "TLS", "TCP", "UDP")]
_OPENSHIFT_ROUTE = (OPENSHIFT_ROUTES, "Route")
_WEBHOOKS = [
    ("admissionregistration.k8s.io", f"{name}WebhookConfiguration")
    for name in ("Mutating", "Validating")
]
_API_SERVICE = ("apiregistration.k8s.io", "APIService")
_SERVICE_MONITOR = ("monitoring.coreos.com", "ServiceMonitor")
_POD_MONITOR = ("monitoring.coreos.com", "PodMonitor")
CALLING_KINDS = (
    *(_INGRESS, INGRESS_CLASS, GATEWAY, *_ROUTES, _OPENSHIFT_ROUTE),
    *(*_WEBHOOKS, _API_SERVICE, CRD, _SERVICE_MONITOR, _POD_MONITOR),
)
"""The kinds that say who calls a Service or a pod."""

_EVERYWHERE = {"IPv4": "0.0.0.0/0", "IPv6": "::/0"}
# The classes and controllers of the clouds' load balancers, which call pods from outside.
_IN_THE_CLOUD = re.compile(r"alb|gce(-internal)?|.*\.aws/alb|eks\.amazonaws\.com/alb|azure/.*")
_SERVICE_HOST = re.compile(
    r"(?<![-a-z0-9])([a-z][-a-z0-9]{0,62})\.([-a-z0-9]{1,63})"
    r"(?:\.svc[-.a-z0-9]{0,200}|(?![-.a-z0-9]))(?::([0-9]{1,5}))?"
)


class Caller(NamedTuple):
    """Who makes a call: some pods or some addresses, or neither if no object shows it."""

    description: str
    label: str
    """What sort of caller it is, as a name for a `network` entry. Empty for a workload."""
    pods: Sequence[Labelled] = ()
    cidrs: Sequence[str] = ()
    is_exact: bool = True
    """False for the addresses of nodes, whose packets a pod may see as coming from elsewhere."""


class Call(NamedTuple):
    """Connections from one caller to the pods of one Service or workload."""

    subject: Key
    caller: Caller
    evidence: str
    """The object that shows the call, in words that can follow the caller's."""
    targets: Sequence[tuple[KubeObject, Ports]]
    is_certain: bool = True
    """False if the evidence may be left over, or may mean something else."""
    written_in: str = ""
    """The namespace of the evidence, where that may be another than the subject's."""
    is_confirmed: bool = False
    """Whether a status or a cluster-wide object shows that this caller acts on the evidence."""


class Calls:
    """Reads the calls out of a cluster's objects.

    :param api_server: The ranges of the API server's addresses, if they are known.
    """

    def __init__(
        self,
        objects: Inventory,
        workloads: Mapping[str, Sequence[Workload]],
        api_server: Sequence[str],
    ) -> None:
        self._objects, self._workloads = objects, workloads
        self._servers = servers = Servers(objects, workloads)
        # Many Ingresses and routes have one proxy, whose pods `Servers` gives as the same list.
        self._controller = built_once(partial(self._caller, "the ingress controller", "ingress"))
        self._gateway = cache(
            lambda key: self._caller(f"the {key}", "gateway", servers.of_gateway(key))
        )
        self._scraper = self._caller("the metrics scraper", "metrics", servers.scrapers())
        # Where the control plane has a network of its own, these agents call on its behalf.
        agents = [p for p in servers.named("konnectivity-agent") if p[0].namespace == "kube-system"]
        self._api_server = self._caller("the API server", "api-server", agents)
        if not agents:
            self._api_server = self._api_server._replace(cidrs=api_server, is_exact=False)

    def __iter__(self) -> Iterator[Call]:
        for find in (
            *(self._ingresses, self._gateway_routes, self._openshift_routes, self._from_outside),
            *(self._from_the_api_server, self._monitors, self._annotated, self._named_in_pods),
        ):
            yield from (call for call in find() if call.targets)

    def _caller(self, description: str, label: str, pods: Sequence[Labelled]) -> Caller:
        """Describes the caller that has some of these pods.

        A tenant can label its pods as it likes, so they count only if there are no others. Pods on
        a node's network call from its address. One pod stands for its workload's with those labels.
        """
        pods = self._outside_tenants(pods) or pods
        inside = [each for each in pods if not dig(each[1].body, "spec", "hostNetwork")]
        nodes = _ranges(text(pod.body, "status", "hostIP") for _, pod in ([] if inside else pods))
        distinct = {(key, *pod.labels.items()): (key, pod) for key, pod in inside}
        return Caller(description, label, [*distinct.values()], nodes, is_exact=bool(inside))

    def _outside_tenants(self, pods: Sequence[Labelled]) -> list[Labelled]:
        return [each for each in pods if not self._objects.tenant_in(each[0].namespace)]

    def _targets(
        self, service: Key, wanted: Collection[Any] = (), by: str = "port"
    ) -> list[tuple[KubeObject, Ports]]:
        """Returns each pod and port behind the ports of a Service that are `wanted`, or all."""
        found = self._objects.get(service)
        return [
            target
            for port in (maps(found.body, "spec", "ports") if found else ())
            if not wanted or port.get("name") in wanted or port.get(by) in wanted
            for target in _ports_of(
                self._servers.behind(service),
                port.get("targetPort") or port.get("port"),
                text(port, "protocol") or "TCP",
            )
        ]

    def _ingresses(self) -> Iterator[Call]:
        """Yields the calls of ingress controllers to the backends of Ingresses."""
        classes = self._objects.of(INGRESS_CLASS)
        is_default = "ingressclass.kubernetes.io/is-default-class"
        default = next((c.key.name for c in classes if c.annotations.get(is_default) == "true"), "")
        controllers = {each.key.name: text(each.body, "spec", "controller") for each in classes}
        for ingress in self._objects.of(_INGRESS):
            spec = ingress.body.get("spec")
            name = text(spec, "ingressClassName") or ingress.annotations.get(
                OLD_INGRESS_CLASS, default
            )
            known = self._servers.of_ingress(ingress, name)
            if any(map(_IN_THE_CLOUD.fullmatch, (name, controllers.get(name, "")))):
                caller = Caller("the load balancer", "outside", cidrs=[_EVERYWHERE["IPv4"]])
            else:
                pods = known or self._servers.proxies(name) or self._servers.routers()
                caller = self._controller(pods)
            paths = (path for rule in maps(spec, "rules") for path in maps(rule, "http", "paths"))
            backends = [dig(spec, "defaultBackend"), *(path.get("backend") for path in paths)]
            for backend in backends if SOLVER_LABEL not in ingress.labels else ():
                service = Key(*SERVICE, ingress.key.namespace, text(backend, "service", "name"))
                port = dig(backend, "service", "port")
                targets = self._targets(service, [dig(port, "number") or text(port, "name")])
                yield Call(service, caller, f"for {ingress.key}", targets, is_confirmed=bool(known))

    def _gateway_routes(self) -> Iterator[Call]:
        """Yields the calls of Gateways to the backends of their routes."""
        for route in (obj for kind in _ROUTES for obj in self._objects.of(kind)):
            own, rules = route.key.namespace, maps(route.body, "spec", "rules")
            backends = [each for rule in rules for each in maps(rule, "backendRefs")]
            for parent in maps(route.body, "spec", "parentRefs"):
                if parent.get("kind") == "Service":
                    continue  # A mesh's route changes where calls go, and makes none.
                gateway = Key(*GATEWAY, parent.get("namespace") or own, text(parent, "name"))
                caller = self._gateway(gateway)
                call = partial(Call, written_in=own, is_confirmed=_is_accepted(route, gateway))
                for each in backends:
                    service = Key(*SERVICE, each.get("namespace") or own, text(each, "name"))
                    if each.get("kind", "Service") == "Service" and each.get("weight") != 0:
                        targets = self._targets(service, [text(each, "port") and each["port"]])
                        yield call(service, caller, f"for {route.key}", targets)

    def _openshift_routes(self) -> Iterator[Call]:
        """Yields the calls of OpenShift's routers. A Route names the pods' port, or takes all."""
        caller = self._caller("the router", "router", self._servers.routers())
        for route in self._objects.of(_OPENSHIFT_ROUTE):
            spec = route.body.get("spec")
            wanted = [*filter(None, [dig(spec, "port", "targetPort")])]
            for backend in (dig(spec, "to"), *maps(spec, "alternateBackends")):
                service = Key(*SERVICE, route.key.namespace, text(backend, "name"))
                targets = self._targets(service, wanted, by="targetPort")
                yield Call(service, caller, f"for {route.key}", targets)

    def _from_outside(self) -> Iterator[Call]:
        """Yields the calls through load balancers, node ports and external IPs."""
        for service in self._objects.of(SERVICE):
            spec = service.body.get("spec")
            ways = {"LoadBalancer": "load balancer", "NodePort": "node port"}
            way = ways.get(text(spec, "type"), "external IP" if dig(spec, "externalIPs") else "")
            if not way or SOLVER_LABEL in service.labels:
                continue
            cidrs = [_EVERYWHERE[family] for family in texts(spec, "ipFamilies") or ["IPv4"]]
            # With any other policy, a node passes a packet on under its own address.
            if dig(spec, "externalTrafficPolicy") == "Local":
                cidrs = _ranges(texts(spec, "loadBalancerSourceRanges")) or cidrs
            caller = Caller("clients outside the cluster", "outside", cidrs=cidrs)
            yield Call(service.key, caller, f"through its {way}", self._targets(service.key))

    def _from_the_api_server(self) -> Iterator[Call]:
        """Yields the calls to admission webhooks, conversion webhooks and aggregated APIs."""
        uses = [
            (obj, dig(hook, "clientConfig", "service"))
            for kind in _WEBHOOKS
            for obj in self._objects.of(kind)
            for hook in maps(obj.body, "webhooks")
        ]
        uses += ((obj, dig(obj.body, "spec", "service")) for obj in self._objects.of(_API_SERVICE))
        conversion = ("spec", "conversion", "webhook", "clientConfig", "service")
        uses += ((obj, dig(obj.body, *conversion)) for obj in self._objects.of(CRD))
        for obj, named in uses:
            service = Key(*SERVICE, text(named, "namespace"), text(named, "name"))
            targets = self._targets(service, [dig(named, "port") or 443])
            yield Call(service, self._api_server, f"for {obj.key}", targets)

    def _monitors(self) -> Iterator[Call]:
        """Yields the scrapes that Prometheus Operator's ServiceMonitors and PodMonitors ask for."""
        for monitor in (*self._objects.of(_SERVICE_MONITOR), *self._objects.of(_POD_MONITOR)):
            spec, own = monitor.body.get("spec"), monitor.key.namespace
            selector, names = parse_selector(dig(spec, "selector")), dig(spec, "namespaceSelector")
            namespaces = [None] if dig(names, "any") else texts(names, "matchNames") or [own]
            for namespace in namespaces:
                for subject, targets in self._monitored(spec, selector, namespace):
                    yield Call(
                        subject, self._scraper, f"for {monitor.key}", targets, written_in=own
                    )

    def _monitored(
        self, spec: Any, selector: Selector, namespace: str | None
    ) -> Iterator[tuple[Key, list[tuple[KubeObject, Ports]]]]:
        """Yields each Service or workload that a monitor selects, with what it scrapes there."""
        for endpoint in maps(spec, "endpoints"):
            for key, _ in self._servers.services.selected(selector, namespace):
                yield key, self._scraped(key, endpoint)
        for endpoint in maps(spec, "podMetricsEndpoints"):
            port = endpoint.get("port") or endpoint.get("portNumber") or endpoint.get("targetPort")
            for key, pod in self._servers.pods.selected(selector, namespace):
                yield key, _ports_of([(key, pod)], port)

    def _scraped(self, service: Key, endpoint: Body) -> list[tuple[KubeObject, Ports]]:
        """Returns the pods and ports of a Service that a ServiceMonitor's endpoint names."""
        if port := endpoint.get("port"):
            return self._targets(service, [port])
        if port := endpoint.get("targetPort"):
            return _ports_of(self._servers.behind(service), port)
        return self._targets(service)

    def _annotated(self) -> Iterator[Call]:
        """Yields the scrapes that `prometheus.io/scrape` asks for. Charts set it unasked."""
        is_scraped = bool(self._outside_tenants(self._servers.scrapers()))
        for key, obj in (*self._servers.services.labelled({}), *self._servers.pods.labelled({})):
            if obj.annotations.get("prometheus.io/scrape") != "true":
                continue
            is_service, port = key[:2] == SERVICE, obj.annotations.get("prometheus.io/port", "")
            if re.fullmatch("[0-9]{1,5}", port):
                targets = _ports_of(
                    self._servers.behind(key) if is_service else [(key, obj)], int(port)
                )
            else:
                targets = self._targets(key) if is_service else _ports_of([(key, obj)], None)
            yield Call(key, self._scraper, "for prometheus.io/scrape", targets, is_scraped)

    def _named_in_pods(self) -> Iterator[Call]:
        """Yields the calls of workloads whose arguments or environment name a Service's host."""
        for workload in (each for found in self._workloads.values() for each in found):
            words = [
                word
                for container in maps(workload.next_pod.body, "spec", "containers")
                for word in (
                    *texts(container, "command"),
                    *texts(container, "args"),
                    *(text(variable, "value") for variable in maps(container, "env")),
                )
            ]
            pods = [(workload.key, pod) for pod in workload.networked_pods]
            caller = Caller(str(workload.key), "", pods)
            for name, namespace, port in dict.fromkeys(_SERVICE_HOST.findall(" ".join(words))):
                service = Key(*SERVICE, namespace, name)
                targets = self._targets(service, [int(port)] if port else ()) if pods else ()
                yield Call(
                    service,
                    caller,
                    "by a host name in the caller's settings",
                    targets,
                    is_certain=False,
                )


def _is_accepted(route: KubeObject, gateway: Key) -> bool:
    """Whether a route's status says that a Gateway serves it."""
    return any(
        (condition.get("type"), condition.get("status")) == ("Accepted", "True")
        for parent in maps(route.body, "status", "parents")
        if text(parent, "parentRef", "name") == gateway.name
        and (text(parent, "parentRef", "namespace") or route.key.namespace) == gateway.namespace
        for condition in maps(parent, "conditions")
    )


def _ranges(written: Iterable[str]) -> list[str]:
    """Returns the valid ones of some addresses and ranges, each as a range."""
    ranges = set()
    for each in written:
        try:
            ranges.add(str(ipaddress.ip_network(each.strip(), strict=False)))
        except ValueError:
            continue
    return sorted(ranges)


def _ports_of(
    pods: Iterable[Labelled], port: Any, protocol: str = "TCP"
) -> list[tuple[KubeObject, Ports]]:
    """Returns each pod with the port that a number or a name stands for there. None means all.

    Pods on a node's network are left out, as no NetworkPolicy applies to them.
    """
    targets = []
    for _, pod in pods:
        spec = pod.body["spec"]
        containers = (*maps(spec, "initContainers"), *maps(spec, "containers"))
        found = [
            Ports(protocol, each["containerPort"], each["containerPort"], text(each, "name"))
            for container in containers
            for each in maps(container, "ports")
            if each.get("protocol", "TCP") == protocol
            and port in (None, each.get("name"), each.get("containerPort"))
        ]
        if not found and isinstance(port, int) and 0 < port < 2**16:
            found = [Ports(protocol, port, port)]
        targets += [(pod, each) for each in found if not spec.get("hostNetwork")]
    return targets
