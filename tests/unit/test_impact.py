"""What would break under the files, from objects as a cluster would have them.

Each line that is offered is pasted, and must then pass `check` and remove its break.
"""

import copy
import json
import shutil
import sys
from functools import partial

import pytest

from tenantry.checks.impact import find_breaks
from tenantry.checks.impact.model import Transition
from tenantry.cli.main import main
from tenantry.errors import BadInput
from tenantry.fleet.offered_lines import LineWriter
from tenantry.fleet.reader import Fleet
from tenantry.objects.model import KubeObject
from tenantry.objects.stamps import stamps
from tenantry.pipeline import as_enforced, load_cluster
from tenantry.spec.network import ApiServer
from tests.support.impact import ingress, paste, service, workload
from tests.support.steps import superlinear
from tests.support.tenant_files import write_files
from tests.support.tenants import binding, manifest

CLUSTERS = "dev: {context: dev, apiServer: {cidrs: [10.0.0.1/32], port: 6443}}"
PLURALS = {("", "Service"): "services", ("", "Secret"): "secrets", ("batch", "Job"): "jobs"}
PLURALS["", "PersistentVolumeClaim"] = "persistentvolumeclaims"
ROOT = {"securityContext": {}}
WEB = workload("web")
NGINX = workload("proxy", "edge", pod={"labels": {"app.kubernetes.io/name": "ingress-nginx"}})
PROMETHEUS = workload("prometheus", "watch", "StatefulSet")
# What every namespace gets in which pods have had an open network.
OPEN = {"shop/network.ingress", "shop/network.egress", "shop/network.egress.internet"}


def namespace(name, **labels):
    return manifest("v1", "Namespace", name, metadata={"labels": labels})


def resources(**sides):
    return {"resources": sides}


def policy(name, **spec):
    spec = {"podSelector": {}, **spec}
    return manifest("networking.k8s.io/v1", "NetworkPolicy", name, "shop", spec=spec)


def limit_range(**entry):
    limits = [{"type": "Container", **entry}]
    return manifest("v1", "LimitRange", "theirs", "shop", spec={"limits": limits})


def owned(body, owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {"name": owner["metadata"]["name"], "controller": True}
    return body | {"metadata": body["metadata"] | {"ownerReferences": [reference]}}


def with_pods(deployment, number=2, change=lambda pod: None):
    """A Deployment with its ReplicaSet and its pods, which `change` edits as a webhook would."""
    name, pods = deployment["metadata"]["name"], deployment["spec"]["template"]
    replicas = manifest("apps/v1", "ReplicaSet", f"{name}-1", "shop", spec=deployment["spec"])
    made = [deployment, owned(replicas, deployment)]
    for index in range(number):
        pod = manifest("v1", "Pod", f"{name}-1-{index}", "shop", pods["metadata"])
        pod = copy.deepcopy(pod | {"spec": pods["spec"] | {"nodeName": "node"}})
        change(pod)
        made.append(owned(pod, replicas))
    return made


class Estate:
    """A fleet's files, and the objects of its cluster."""

    def __init__(self, folder, objects, files):
        self.root, self.objects = folder / "stacks", list(objects)
        self.write({"clusters.yaml": CLUSTERS, "tenants/shop.yaml": "", **files})

    def write(self, files):
        write_files(self.root, files)
        return self

    def deploy(self):
        """Adds the files' objects to the cluster's."""
        for obj in load_cluster(Fleet(self.root), "dev").rendering.objects:
            notes = obj.annotations | stamps(obj, "dev")
            self.objects.append(
                obj.body | {"metadata": obj.body["metadata"] | {"annotations": notes}}
            )
        return self

    def breakage(self):
        cluster = load_cluster(Fleet(self.root), "dev")
        declared = as_enforced(cluster).objects
        homes = {body["metadata"].get("namespace") for body in self.objects} - {None}
        live = [KubeObject(body) for body in (*map(namespace, homes), *self.objects)]
        leaving = {obj.key for obj in live if obj.stack} - {obj.key for obj in declared}
        transition = Transition(cluster.spec, live, declared, leaving)
        servers = [ApiServer(cidrs=["10.0.0.1/32"], port=6443)]
        return find_breaks(transition, homes & transition.tenant_of.keys(), PLURALS, servers)

    def found(self):
        """Whether each break is certain, by name, less those of any network that was open."""
        breaks = reversed(self.breakage().breaks)
        return {each.name: each.is_certain for each in breaks if each.name not in OPEN}

    def named(self, name):
        return next(each for each in self.breakage().breaks if each.name == name)

    def lines(self, found):
        fleet = Fleet(self.root)
        spec = load_cluster(fleet, "dev").spec
        (tenant,) = (t for t, s in spec.tenants.items() if found.namespace in s.namespace_names(t))
        return [LineWriter(fleet, spec).line(tenant, found.namespace, *s) for s in found.remedy]

    def assert_lines_work(self):
        """Pastes each break's lines into the files as they are now."""
        saved = shutil.copytree(self.root, self.root.with_name("saved"))
        for found in self.breakage().breaks:
            assert bool(found.remedy) != bool(found.advice), found
            for line in self.lines(found):
                paste(line.file, line.text)
            if found.remedy:
                assert main(["check", "--stacks", str(self.root)]) == 0, found
                assert found.name not in {each.name for each in self.breakage().breaks}
            shutil.rmtree(self.root)
            shutil.copytree(saved, self.root)


@pytest.fixture
def estate(tmp_path):
    def make(*objects, shop="", files=None):
        return Estate(tmp_path, objects, {"tenants/shop.yaml": shop, **(files or {})})

    return make


HOOK = {"name": "h", "clientConfig": {"service": {"namespace": "shop", "name": "web"}}}
GATEWAY = {"gateway.networking.k8s.io/gateway-name": "public"}
ROUTER = {"ingresscontroller.operator.openshift.io/deployment-ingresscontroller": "default"}
CLAIM = {"storageClassName": "fast", "resources": {"requests": {"storage": "200Gi"}}}
HOSTS = "limits: {hostnames: [shop.example.com]}\n"
FROM = "network: {ingress: {in: {%s, reason: Callers}}}\n"


def cut(callers, is_certain=True):
    return {f"shop/Service/web/callers.{callers}": is_certain}


def custom(api_version, kind, **spec):
    return manifest(api_version, kind, "web", "shop", spec=spec)


def monitor(kind, **spec):
    return custom("monitoring.coreos.com/v1", kind, selector={}, **spec)


def on_a_node(home, labels):
    pod = workload("proxy", home, "Pod", pod={"hostNetwork": True, "labels": labels})
    return pod | {"status": {"hostIP": "192.0.2.5"}}


CASES = {
    "nothing wrong": ("", [*with_pods(WEB), service()], {}),
    "each kind of workload, once": (
        "",
        [
            *with_pods(workload("web", container=ROOT), 3),
            *(workload("a", kind=k, container=ROOT) for k in ("StatefulSet", "DaemonSet", "Pod")),
            *(workload("a", kind=k, container=ROOT) for k in ("Job", "CronJob", "ReplicaSet")),
        ],
        {
            f"shop/{name}/podSecurity": True
            for name in [
                "Deployment/web",
                "StatefulSet/a",
                "DaemonSet/a",
                "Pod/a",
                "Job/a",
                "CronJob/a",
                "ReplicaSet/a",
            ]
        },
    ),
    "pods of an unknown controller": (
        "",
        [
            owned(workload(name, kind="Pod", container=ROOT), custom("ray.io/v1", "RayCluster"))
            for name in ("head", "worker")
        ],
        {"shop/RayCluster/web/podSecurity": True},
    ),
    "what has ended, and what is idle": (
        "",
        [
            workload("done", kind="Pod", container=ROOT) | {"status": {"phase": "Succeeded"}},
            workload("done", kind="Job", container=ROOT)
            | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}},
            workload("off", container=ROOT, replicas=0),
            WEB,
            owned(workload("web-old", kind="ReplicaSet", container=ROOT, replicas=0), WEB),
        ],
        {"shop/Deployment/off/podSecurity": False},
    ),
    "a privileged pod": (
        "",
        [workload("agent", kind="DaemonSet", pod={"hostPID": True})],
        {"shop/DaemonSet/agent/podSecurity": True},
    ),
    "a sidecar that a webhook adds": (
        "",
        with_pods(WEB, 1, lambda pod: pod["spec"].update(initContainers=[{"name": "mesh"}])),
        {"shop/Deployment/web/podSecurity": True},
    ),
    "a debugger, and the scheduler's choice": (
        "limits: {nodeSelector: {pool: shop}}",
        with_pods(
            workload("web", pod={"nodeSelector": {"pool": "shop"}}),
            1,
            lambda pod: pod["spec"].update(ephemeralContainers=[{"name": "debug"}]),
        ),
        {},
    ),
    "limits on pods": (
        "limits: {registries: [quay.io], imagePullPolicies: [Always], nodeSelector: {pool: shop}}",
        [WEB, workload("db", container={"image": "redis"}, pod={"priorityClassName": "high"})],
        {
            **{
                f"shop/Deployment/web/limits.{k}": True for k in ("registries", "imagePullPolicies")
            },
            **{f"shop/Deployment/db/limits.{k}": True for k in ("registries", "priorityClasses")},
            **{f"shop/Deployment/{name}/limits.nodeSelector": True for name in ("web", "db")},
        },
    ),
    "the default priority class": (
        "",
        [
            workload("web", pod={"priorityClassName": "usual"}),
            manifest("scheduling.k8s.io/v1", "PriorityClass", "usual", globalDefault=True),
        ],
        {},
    ),
    "limits on other objects, which an update may keep": (
        "limits: {storageClasses: [slow], ingressClasses: [nginx]}",
        [
            manifest("v1", "PersistentVolumeClaim", "data", "shop", spec=CLAIM),
            workload("db", kind="StatefulSet", volumeClaimTemplates=[{"spec": CLAIM}]),
            service(externalIPs=["192.0.2.7"], type="ExternalName"),
            ingress(ingressClassName="other"),
            ingress("all", host=None),
        ],
        {
            "shop/quota.requests.storage": True,
            "shop/PersistentVolumeClaim/data/limits.storageClasses": False,
            "shop/StatefulSet/db/limits.storageClasses": False,
            "shop/Service/web/limits.externalIPs": False,
            "shop/Service/web/limits.serviceTypes": False,
            "shop/Ingress/web/limits.ingressClasses": False,
            "shop/Ingress/web/limits.hostnames": False,
            "shop/Ingress/all/limits.hostnames": False,
        },
    ),
    "a LimitRange's bounds": (
        "limitRange: {max: {memory: 1Gi}, min: {cpu: 50m}}",
        [
            workload("big", container=resources(limits={"memory": "6Gi"})),
            workload("tiny", container=resources(requests={"cpu": "10m"})),
        ],
        {"shop/Deployment/big/limitRange.memory": True, "shop/quota.requests.memory": False}
        | {"shop/Deployment/tiny/limitRange.cpu": True},
    ),
    "a request above the default limit, which then fills the quota": (
        "quota: {limits.cpu: 4}",
        [
            workload("web", container=resources(requests={"cpu": "1"}), replicas=3),
            workload("b", replicas=2),
        ],
        {"shop/Deployment/web/limitRange.cpu": True, "shop/quota.requests.cpu": False},
    ),
    "a value that the quota needs": (
        "quota: {limits.memory: 4Gi}\nlimitRange: {default: {memory: null}}",
        [WEB],
        {"shop/Deployment/web/limitRange.memory": True},
    ),
    "a default that an earlier LimitRange gave": (
        "limitRange: {max: {cpu: 400m}}",
        with_pods(
            WEB,
            1,
            lambda pod: (
                pod["spec"]["containers"][0].update(resources(limits={"cpu": "2"})),
                pod["metadata"].update(
                    annotations={
                        "kubernetes.io/limit-ranger": "LimitRanger plugin set: memory request for "
                        "container main; cpu, memory limit for container main"
                    }
                ),
            ),
        ),
        {},
    ),
    "our default against another LimitRange's minimum": (
        "",
        [WEB, limit_range(min={"cpu": "200m"}, defaultRequest={"cpu": "200m"})],
        {"shop/Deployment/web/limitRange.cpu": False},
    ),
    "use above the quota": (
        "quota: {pods: 2, secrets: 1, requests.example.com/gpu: 1, count/jobs.batch: 0}",
        [
            *with_pods(workload("web", container=resources(limits={"example.com/gpu": "1"})), 3),
            *(manifest("v1", "Secret", name, "shop") for name in "ab"),
            workload("done", kind="Job") | {"status": {"phase": "Succeeded"}},
        ],
        {
            f"shop/quota.{e}": True
            for e in ("pods", "secrets", "requests.example.com/gpu", "count/jobs.batch")
        },
    ),
    "use that the defaults will add, under a budget": (
        "quota: {cpu: 250m}\nlimits: {budget: {requests.cpu: 300m}}",
        with_pods(WEB, 3),
        {"shop/quota.cpu": True},
    ),
    "no room for a rollout": ("quota: {pods: 2}", with_pods(WEB), {"shop/quota.pods": False}),
    "an Ingress": (HOSTS, [WEB, service(), ingress(), NGINX], cut("ingress")),
    "an Ingress that is let in": (
        HOSTS + FROM % "namespace: edge, ports: [8080]",
        [WEB, service(), ingress(), NGINX],
        {},
    ),
    "an Ingress let in on the Service's port, not the pod's": (
        HOSTS + FROM % "namespace: edge, ports: [80]",
        [WEB, service(), ingress(), NGINX],
        cut("ingress"),
    ),
    "an Ingress let in by a range, which only some plugins match": (
        HOSTS + FROM % "cidrs: [10.0.0.0/8], ports: [8080]",
        [WEB, service(), ingress(), NGINX],
        cut("ingress", False),
    ),
    "an Ingress that the namespace's own policy lets in, by the port's name": (
        HOSTS,
        [WEB, service(), ingress(), NGINX, policy("in", ingress=[{"ports": [{"port": "http"}]}])],
        {},
    ),
    "an Ingress that is shut out already": (
        HOSTS,
        [WEB, service(), ingress(), NGINX, policy("shut")],
        {},
    ),
    "an Ingress whose controller has its address": (
        HOSTS + FROM % "namespace: edge, ports: [8080]",
        [
            *(WEB, service(), NGINX, workload("front", "front")),
            *(
                each | {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}}}
                for each in (ingress(), service("front", "front"))
            ),
        ],
        cut("ingress"),
    ),
    "an Ingress with no known controller": (HOSTS, [WEB, service(), ingress()], cut("ingress")),
    "the same, with someone let in": (
        HOSTS + FROM % "namespace: blog, ports: [8080]",
        [WEB, service(), ingress()],
        cut("ingress", False),
    ),
    "the same, with a likely namespace let in": (
        HOSTS + FROM % "namespace: ingress-nginx, ports: [8080]",
        [WEB, service(), ingress()],
        {},
    ),
    "a controller on the nodes' network, which its namespace's name does not let in": (
        HOSTS + FROM % "namespace: ingress-nginx, ports: [8080]",
        [WEB, service(), ingress(), on_a_node("ingress-nginx", {"app": "ingress-nginx"})],
        cut("ingress"),
    ),
    "the same on OpenShift, where a namespace may stand for the nodes": (
        HOSTS + FROM % "namespace: openshift-host-network, ports: [8080]",
        [WEB, service(), ingress(), on_a_node("openshift-ingress", ROUTER)],
        cut("ingress", False),
    ),
    "a cloud's Ingress": (HOSTS, [WEB, service(), ingress(ingressClassName="alb")], cut("outside")),
    "pods on the node's network": (
        HOSTS + "podSecurity: privileged\nsharing: {a: {accept: privilegedPods, reason: Agents}}",
        [workload("web", pod={"hostNetwork": True}), service(), ingress(), NGINX],
        {},
    ),
    "an HTTPRoute": (
        HOSTS,
        [
            *(WEB, service(), workload("envoy", "edge", pod={"labels": GATEWAY})),
            custom(
                "gateway.networking.k8s.io/v1",
                "HTTPRoute",
                hostnames=["shop.example.com"],
                parentRefs=[{"name": "public", "namespace": "edge"}],
                rules=[{"backendRefs": [{"name": "web", "port": 80}]}],
            ),
        ],
        cut("gateway"),
    ),
    "an OpenShift Route": (
        HOSTS,
        [
            *(WEB, service(), workload("router", "openshift-ingress", pod={"labels": ROUTER})),
            custom(
                "route.openshift.io/v1", "Route", to={"name": "web"}, port={"targetPort": "main"}
            ),
        ],
        cut("router"),
    ),
    "a load balancer": (
        "",
        [WEB, service(type="LoadBalancer")],
        cut("outside")
        | {
            "shop/quota.services.loadbalancers": True,
            "shop/Service/web/limits.serviceTypes": False,
        },
    ),
    "a node port that is open to some": (
        "limits: {serviceTypes: [NodePort]}\n" + FROM % "cidrs: [192.0.2.0/24], ports: [8080]",
        [WEB, service(type="NodePort")],
        cut("outside", False),
    ),
    "a webhook": (
        "",
        [
            WEB,
            service(port=443),
            manifest(
                "admissionregistration.k8s.io/v1",
                "MutatingWebhookConfiguration",
                "h",
                webhooks=[HOOK],
            ),
        ],
        cut("api-server"),
    ),
    "an APIService behind konnectivity": (
        FROM % "namespace: blog, ports: [8080]",
        [
            *(WEB, service(port=443), workload("konnectivity-agent", "kube-system")),
            manifest(
                "apiregistration.k8s.io/v1", "APIService", "v1.a.b", spec=HOOK["clientConfig"]
            ),
        ],
        cut("api-server"),
    ),
    "a ServiceMonitor": (
        "",
        [WEB, service(), PROMETHEUS, monitor("ServiceMonitor", endpoints=[{"port": "main"}])],
        cut("metrics"),
    ),
    "a PodMonitor": (
        "",
        [
            *with_pods(WEB),
            PROMETHEUS,
            monitor("PodMonitor", podMetricsEndpoints=[{"port": "http"}]),
        ],
        {"shop/Deployment/web/callers.metrics": True},
    ),
    "an annotation for a scraper": (
        "",
        [WEB, PROMETHEUS, service(metadata={"annotations": {"prometheus.io/scrape": "true"}})],
        cut("metrics"),
    ),
    "the same, with no scraper": (
        "",
        [WEB, service(metadata={"annotations": {"prometheus.io/scrape": "true"}})],
        cut("metrics", False),
    ),
    "Services that pods name": (
        "",
        [
            workload(
                "web", container={"env": [{"name": "DB", "value": "pg://a:b@db.data.svc:80"}]}
            ),
            *(service(), service("db", "data"), workload("db", "data")),
            workload("page", "blog", container={"args": ["--shop=http://web.shop/api"]}),
            workload("other", "news", container={"args": ["http://web.shop.example.com"]}),
        ],
        cut("pods", False) | {"shop/Deployment/web/network.egress": False},
    ),
    "an account with rights": (
        "",
        [
            *(WEB, workload("operator", pod={"serviceAccountName": "op"})),
            binding("op", "view", {"kind": "ServiceAccount", "name": "op"}, "shop"),
        ],
        {"shop/Deployment/operator/network.egress.apiServer": False},
    ),
}


@pytest.mark.parametrize("shop, objects, expected", CASES.values(), ids=CASES)
def test_what_breaks_is_named_and_its_lines_prevent_it(estate, shop, objects, expected):
    made = estate(*objects, shop=shop)
    assert made.found() == expected
    made.assert_lines_work()


def test_all_lines_together_leave_nothing_certain(estate):
    names = ("limits on pods", "a LimitRange's bounds", "a load balancer", "a ServiceMonitor")
    shop = "\n".join(CASES[name][0] for name in names)
    made = estate(*(body for name in names for body in CASES[name][1]), shop=shop)
    for line in [line for found in made.breakage().breaks for line in made.lines(found)]:
        paste(line.file, line.text)
    assert main(["check", "--stacks", str(made.root)]) == 0
    assert made.found() == {}


def test_traffic_that_was_open_is_named_unless_it_stays_so_or_was_closed(estate):
    def closing(*objects):
        return {each.name for each in estate(WEB, *objects).breakage().breaks}

    assert closing() == OPEN
    assert closing(policy("all-in", ingress=[{}])) == OPEN - {"shop/network.ingress"}
    assert closing(policy("none-out", policyTypes=["Egress"])) == {"shop/network.ingress"}


def test_a_caller_that_is_a_tenant_needs_a_line_at_each_end(estate):
    labels = {"labels": {"app.kubernetes.io/name": "ingress-nginx"}}
    nginx = manifest("networking.k8s.io/v1", "IngressClass", "nginx", metadata=labels)
    served = (WEB, service(), ingress(ingressClassName="nginx"))
    made = estate(*served, NGINX, nginx, shop=HOSTS, files={"tenants/edge.yaml": ""})
    assert [name for name, is_certain in made.found().items() if is_certain] == [
        "shop/Service/web/callers.ingress",
        "edge/Deployment/proxy/network.egress",
    ]
    made.assert_lines_work()


def test_no_tenant_can_make_a_certain_break_for_another(estate):
    scrape = {"selector": {}, "namespaceSelector": {"any": True}, "endpoints": [{"port": "main"}]}
    feigned = [
        manifest("monitoring.coreos.com/v1", "ServiceMonitor", "all", "blog", spec=scrape),
        workload("ingress-nginx", "blog"),
        workload("prometheus", "blog"),
    ]
    annotated = service(metadata={"annotations": {"prometheus.io/scrape": "true"}})
    shop = HOSTS + FROM % "namespace: ingress, ports: [8080]"
    made = estate(WEB, annotated, ingress(), *feigned, shop=shop, files={"tenants/blog.yaml": ""})
    in_shop = {name: sure for name, sure in made.found().items() if name.startswith("shop/")}
    assert in_shop == cut("ingress", False) | cut("metrics", False)


@pytest.mark.parametrize("is_accepted", [False, True])
def test_no_tenant_can_give_anothers_private_controllers_a_certain_break(estate, is_accepted):
    parent = {"name": "public", "namespace": "edge"}
    route = custom(
        "gateway.networking.k8s.io/v1",
        "HTTPRoute",
        parentRefs=[parent],
        rules=[{"backendRefs": [{"name": "web", "port": 80}]}],
    )
    accepted = [{"type": "Accepted", "status": str(is_accepted)}]
    asked = [
        route | {"status": {"parents": [{"parentRef": parent, "conditions": accepted}]}},
        ingress(ingressClassName="traefik"),
        monitor("ServiceMonitor", endpoints=[{"port": "main"}]),
    ]
    private = [workload(name, "edge") for name in ("traefik", "prometheus")]
    private.append(workload("envoy", "edge", pod={"labels": GATEWAY}))
    found = estate(WEB, service(), *asked, *private, files={"tenants/edge.yaml": ""}).found()
    assert {name: sure for name, sure in found.items() if name.startswith("edge/Deployment")} == {
        "edge/Deployment/traefik/network.egress": False,
        "edge/Deployment/prometheus/network.egress": False,
        "edge/Deployment/envoy/network.egress": is_accepted,
    }


def test_on_cilium_a_range_admits_no_pod_and_no_node(estate):
    shop = HOSTS + FROM % "cidrs: [0.0.0.0/0], ports: [8080]"
    hook = manifest("apiregistration.k8s.io/v1", "APIService", "v1.a.b", spec=HOOK["clientConfig"])
    ports = [{"port": port, "targetPort": "http"} for port in (80, 443)]
    made = estate(WEB, service(ports=ports), ingress(), NGINX, hook, shop=shop)
    assert made.found() == cut("ingress", False)
    made.write({"base.yaml": "networkPlugin: cilium"})
    assert made.found() == cut("ingress", True) | cut("api-server", False)
    assert "lets anyone in on 8080/TCP" in made.named("shop/Service/web/callers.api-server").advice


def test_values_that_only_the_api_server_takes_stop_nothing(estate):
    claim = {"resources": {"requests": {"storage": "1e200"}}}
    odd = [
        manifest("v1", "PersistentVolumeClaim", "data", "shop", spec=claim),
        policy("old", ingress=[{"from": [{"ipBlock": {"cidr": "010.0.0.0/8"}}]}]),
        workload("huge", container=resources(requests={"cpu": "1e200"})),
        limit_range(max={"cpu": "1e200"}, default={"cpu": "1e200"}),
    ]
    found = estate(*odd, WEB, service(type="NodePort"), ingress(), NGINX).found()
    assert not any(found.values())
    most = workload("most", container=resources(requests={"cpu": f"{2**63 - 1}.9999"}))
    assert estate(most).found()["shop/quota.requests.cpu"]


def test_a_host_that_another_tenant_claims_gets_no_line(estate):
    files = {"tenants/blog.yaml": "limits: {hostnames: ['*.example.com']}"}
    found = estate(ingress(), files=files).named("shop/Ingress/web/limits.hostnames")
    assert not found.remedy and "the tenant blog claims" in found.advice


def test_a_workload_that_the_deploy_mends_or_removes_does_not_count(estate):
    def files(*bodies):
        return {"tenants/shop.yaml": str({"manifests": [*bodies]})}

    bad = workload("web", container=ROOT)
    made = estate(*with_pods(bad)[1:], files=files(bad)).deploy()
    assert made.found() == {"shop/Deployment/web/podSecurity": True}
    assert made.write(files(WEB)).found() == {}
    assert made.write(files()).found() == {}


def test_a_deploy_that_scales_down_makes_room(estate):
    def files(replicas):
        shop = {"quota": {"pods": 3}, "manifests": [workload("web", replicas=replicas)]}
        return {"tenants/shop.yaml": str(shop)}

    made = estate(*with_pods(WEB, 4)[1:], files=files(4)).deploy()
    assert made.found() == {"shop/quota.pods": True}
    assert made.write(files(2)).found() == {}


def test_a_later_change_is_blamed_only_for_what_it_breaks(estate):
    shop = "podSecurity: baseline\nquota: {pods: 1}\nlimits: {registries: [%s], hostnames: [a.b]}\n"
    old = workload("old", container={"image": "redis"}, pod={"hostPID": True})
    objects = (workload("web", container=ROOT), old, service(), ingress(host="a.b"), NGINX)
    made = estate(
        *objects, shop=shop % "ghcr.io" + FROM % "namespace: edge, ports: [8080]"
    ).deploy()
    before = made.breakage().breaks
    assert len(before) == 3 and not any(each.is_new for each in before)
    made.write({"tenants/shop.yaml": (shop % "quay.io").replace("baseline", "restricted")})
    assert {each.name for each in made.breakage().breaks if each.is_new} == {
        "shop/Deployment/web/podSecurity",
        "shop/Deployment/web/limits.registries",
        "shop/Service/web/callers.ingress",
        "shop/network.ingress",
    }


def test_a_renamed_tenant_loses_nothing(estate):
    made = estate(WEB).deploy()
    (made.root / "tenants/shop.yaml").unlink()
    assert made.write({"tenants/store.yaml": "namespaces: {shop: {}}"}).breakage().breaks == []


@pytest.mark.parametrize("shop", ["enforcement: audit", "namespaces: {shop: {enforcement: audit}}"])
def test_a_namespace_under_audit_is_judged_as_enforced(estate, shop):
    made = estate(workload("web", container=ROOT), service(), ingress(), NGINX, shop=HOSTS + shop)
    assert made.deploy().found() == cut("ingress") | {"shop/Deployment/web/podSecurity": True}
    assert all(each.is_new for each in made.breakage().breaks)


def test_a_break_is_accepted_by_its_name_or_a_pattern_and_a_stale_entry_is_noted(estate):
    shop = """
        acceptedBreaks:
          shop/Deployment/web/podSecurity: Retired in May
          shop/network.*: Nobody calls it
          shop/Deployment/gone/podSecurity: Retired in April
          blog/*: Not ours
    """
    bad = [
        workload(name, container=ROOT, pod={"priorityClassName": "high"}) for name in ("web", "db")
    ]
    breakage = estate(*bad, shop=shop).breakage()
    reasons = {each.name: each.reason for each in breakage.breaks if each.reason}
    assert reasons == dict.fromkeys(OPEN, "Nobody calls it") | {
        "shop/Deployment/web/podSecurity": "Retired in May"
    }
    assert sum(each.is_blocking for each in breakage.breaks) == 3
    assert [each.path[-1] for each in breakage.stale] == [
        "shop/Deployment/gone/podSecurity",
        "blog/*",
    ]


@pytest.mark.parametrize(
    "entry, message",
    [("web: Old", "is not the name of a break"), ("shop/x: ' '", "must not be empty")],
)
def test_an_entry_needs_a_name_and_a_reason(estate, entry, message):
    with pytest.raises(BadInput, match=f"shop.yaml:1: .*{message}"):
        estate(shop=f"acceptedBreaks: {{{entry}}}").breakage()


CLUSTER_LINE = ("clusters/dev.yaml", "tenants: {shop: {podSecurity: baseline}}")
PLACES = {
    "its own file": ("", {}, "tenants/shop.yaml", "podSecurity: baseline"),
    "one of two namespaces": (
        "namespaces: {shop: {}, shop-db: {}}",
        {},
        "tenants/shop.yaml",
        "namespaces: {shop: {podSecurity: baseline}}",
    ),
    "set by its only namespace": (
        "namespaces: {shop: {podSecurity: restricted}}",
        {},
        "tenants/shop.yaml",
        "namespaces: {shop: {podSecurity: baseline}}",
    ),
    "a ceiling": ("", {"base.yaml": "ceilings: {podSecurity: restricted}"}, *CLUSTER_LINE),
    "an override": ("overrides: {dev: {podSecurity: restricted}}", {}, *CLUSTER_LINE),
    "a later layer": (
        "",
        {"clusters/dev.yaml": "tenants: {shop: {podSecurity: restricted}}"},
        *CLUSTER_LINE,
    ),
}


@pytest.mark.parametrize("shop, files, file, text", PLACES.values(), ids=PLACES)
def test_a_line_goes_to_the_file_that_decides(estate, shop, files, file, text):
    made = estate(workload("web", container=ROOT), shop=shop, files=files)
    (line,) = made.lines(made.named("shop/Deployment/web/podSecurity"))
    assert line.file.endswith(f"stacks/{file}") and (line.text, line.note) == (text, "")
    made.assert_lines_work()


def test_lines_past_every_sort_of_ceiling_pass_check(estate):
    ceilings = """
        ceilings:
          quota: {cpu: 100m, services.loadbalancers: 0}
          limits:
            registries: [quay.io]
            nodeSelector: {pool: a}
            serviceTypes: [ClusterIP]
            budget: {pods: 1}
        tenantDefaults: {quota: {pods: 1}}
    """
    made = estate(*with_pods(WEB, 9), service(type="LoadBalancer"), files={"base.yaml": ceilings})
    assert len(made.found()) == 7
    made.assert_lines_work()


def test_a_line_that_a_lock_forbids_says_so(estate):
    base = "tenantDefaults: {podSecurity: restricted}\nlocked: [tenantDefaults.podSecurity]"
    made = estate(workload("web", container=ROOT), files={"base.yaml": base})
    (line,) = made.lines(made.named("shop/Deployment/web/podSecurity"))
    assert "lock on tenantDefaults.podSecurity at" in line.note and "base.yaml:2" in line.note


def test_owners_in_a_circle_hide_no_pod(estate):
    one, other = (workload(name, kind="ReplicaSet", container=ROOT) for name in "ab")
    pod = owned(workload("p", kind="Pod", container=ROOT), one)
    assert estate(owned(one, other), owned(other, one), pod).found()


def test_a_long_line_of_owners_is_not_followed(estate):
    line = [workload(f"r{index}", kind="ReplicaSet", replicas=0) for index in range(9)]
    pod = workload("pod", kind="Pod", container=ROOT)
    found = estate(*map(owned, [pod, *line], line), line[-1]).found()
    assert found == {"shop/ReplicaSet/r0/podSecurity": True}


def test_ten_times_the_cluster_costs_at_most_fifteen_times_the_work(tmp_path):
    def calls(size):
        objects, files = [NGINX, PROMETHEUS], {}
        for name in (f"team-{number}" for number in range(size)):
            files[f"tenants/{name}.yaml"] = ""
            objects += [workload("web", name, container=ROOT), service("web", name)]
            objects += [ingress("web", name, f"{name}.example.com")]
            scrape = {"selector": {}, "endpoints": [{"port": "main"}]}
            objects.append(
                manifest("monitoring.coreos.com/v1", "ServiceMonitor", "m", name, spec=scrape)
            )
        made, counted = Estate(tmp_path / str(size), objects, files), []
        made.breakage()
        sys.setprofile(lambda *_: counted.append(None))
        try:
            assert len(made.breakage().breaks) == 7 * size
        finally:
            sys.setprofile(None)
        return len(counted)

    assert calls(50) <= 15 * calls(5)


def a_policy_for_each_workload(size):
    def parts(name):
        selector = {"matchLabels": {"app": name}}
        own = policy(name, podSelector=selector, ingress=[{"from": [{"podSelector": selector}]}])
        caller = workload(name, container={"args": [f"http://{name}.shop.svc"]})
        return caller, service(name), ingress(name, host=f"{name}.example.com"), own

    return [each for n in range(size) for each in parts(f"a{n}")], ""


def many_entries_that_stay(size):
    entries = {f"e{n}": {"cidrs": [f"8.8.{n}.0/24"], "ports": [80]} for n in range(size)}
    rules = [{"to": [{"ipBlock": {"cidr": f"9.9.{n}.0/24"}}]} for n in range(size)]
    return [workload("web", container=ROOT), policy("out", egress=rules)], json.dumps(
        {"network": {"egress": entries}}
    )


def _rules_for_all_pods(size, port):
    """Each rule of the cluster's policy has the port 8080, and each entry of the files `port`."""
    ranges, network, rules = [f"8.8.{n}.0/24" for n in range(size)], {}, {}
    for direction, side in (("ingress", "from"), ("egress", "to")):
        network[direction] = {
            f"e{n}": {"cidrs": [c], "ports": [port]} for n, c in enumerate(ranges)
        }
        peers = ({"ipBlock": {"cidr": cidr}} for cidr in ranges)
        rules[direction] = [{side: [peer], "ports": [{"port": 8080}]} for peer in peers]
    return policy("all", **rules), json.dumps({"network": network})


def workloads_under_rules_that_change(size):
    old, shop = _rules_for_all_pods(size, 9090)
    old["metadata"]["annotations"] = {"tenantry/stack": "dev"}
    balancer = partial(service, type="LoadBalancer")
    makers = (workload, balancer, ingress)
    return [old, NGINX, *(m(f"a{n}") for n in range(size) for m in makers)], shop


def workloads_with_policies_under_rules_that_stay(size):
    old, shop = _rules_for_all_pods(size, 8080)
    return [old, NGINX, *a_policy_for_each_workload(size)[0]], shop


def ingresses_and_their_proxys_pods(size):
    proxy = workload("proxy", pod={"labels": {"app.kubernetes.io/name": "ingress-nginx"}})
    moved = (
        each | {"metadata": each["metadata"] | {"namespace": "edge"}}
        for each in with_pods(proxy, size)
    )
    names = [f"a{n}" for n in range(size)]
    return [*moved, *(make(name) for name in names for make in (workload, service, ingress))], ""


def namespaces_over_a_budget(size):
    names = [f"ns{n}" for n in range(size)]
    classes = [manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=1) for name in names]
    shop = {
        "namespaces": {name: {} for name in names},
        "quota": {"pods": 1},
        "limits": {"budget": {"pods": size}},
    }
    return [*classes, *(workload("web", name, replicas=2) for name in names)], json.dumps(shop)


@pytest.mark.parametrize(
    "shape",
    [
        a_policy_for_each_workload,
        many_entries_that_stay,
        workloads_under_rules_that_change,
        workloads_with_policies_under_rules_that_stay,
        ingresses_and_their_proxys_pods,
        namespaces_over_a_budget,
    ],
)
def test_no_line_runs_more_often_than_one_tenant_grows(shape, tmp_path):
    def prepare(size):
        objects, shop = shape(size)
        made = Estate(tmp_path / str(size), objects, {"tenants/shop.yaml": shop})

        def run():
            assert made.breakage().breaks

        return run

    lines = superlinear(prepare)
    assert not lines, "\n".join(lines[:8])
