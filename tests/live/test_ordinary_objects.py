"""What a real API server must admit: large objects, and those of cert-manager's HTTP-01 solver.

cert-manager does not run. An account with its rights sends objects like the ones that it builds.
"""

import pytest

from tenantry.objects.admission import limits, managed, pods, priorities
from tenantry.objects.allowances import SOLVER_LABEL
from tenantry.objects.selectors import parse_selector, selects
from tenantry.objects.workloads import container
from tests.support.clusters import eventually
from tests.support.tenants import RBAC, Api, binding, manifest, rendered, write_fleet

EXACT = [f"www.customer-{n}.example" for n in range(1000)]
WILDCARDS = [f"*.{'eu.' * (n % 3)}brand-{n}.example" for n in range(1000)]
BELOW = [entry.replace("*", "a.b" if n % 2 else "*") for n, entry in enumerate(WILDCARDS)]
REGISTRIES = [f"registry.example/team-{n}" for n in range(100)]
ADDRESSES = [f"192.0.2.{n}" for n in range(250)]
NODES = {f"example.com/label-{n}": "yes" for n in range(50)}
TENANTS = {
    "large": {
        "owners": {"users": ["lea"]},
        "quota": {
            "requests.cpu": 1000,
            "requests.memory": "1Ti",
            "requests.ephemeral-storage": "1Ti",
        },
        "limits": {
            "hostnames": EXACT + WILDCARDS,
            "registries": REGISTRIES,
            "imagePullPolicies": ["Always"],
            "externalIPs": [f"{address}/32" for address in ADDRESSES],
            "nodeSelector": NODES,
        },
    },
    # Its owner holds every right that a RoleBinding can give.
    "plain": {"owners": {"users": ["pam"], "role": "cluster-admin"}},
    "strict": {
        "owners": {"users": ["pam"]},
        "quota": {"limits.cpu": 4, "limits.memory": "8Gi", "limits.ephemeral-storage": "8Gi"},
        "network": {"ingress": {"web": {"namespace": "ingress-nginx", "ports": [8080]}}},
        "limits": {
            "hostnames": ["shop.example"],
            "registries": ["ghcr.io/shop"],
            "imagePullPolicies": ["Always"],
            "nodeSelector": {"pool": "shop"},
        },
    },
    # A tenant may own this namespace, and so the account that cert-manager usually has.
    "cert-manager": {},
}
USUAL_ACCOUNT = "system:serviceaccount:cert-manager:cert-manager"
CERT_MANAGER = "system:serviceaccount:security:certificates"
CUSTOM = {
    "cert-manager.io": ["Certificate", "CertificateRequest"],
    "acme.cert-manager.io": ["Order", "Challenge"],
    "gateway.networking.k8s.io": ["HTTPRoute"],
}
# The writes in the ClusterRoles of cert-manager's chart.
RIGHTS = [
    ("", "pods services", "create delete"),
    ("networking.k8s.io", "ingresses", "create update delete"),
    ("gateway.networking.k8s.io", "httproutes", "create update delete"),
    ("cert-manager.io", "certificates certificaterequests", "create update patch delete"),
    ("cert-manager.io", "certificates/status certificaterequests/status", "update patch"),
    ("acme.cert-manager.io", "orders challenges", "create update patch delete"),
    ("acme.cert-manager.io", "orders/status challenges/status", "update patch"),
]


def open_crd(group, kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
    }
    spec["versions"] = [version | {"subresources": {"status": {}}}]
    metadata = {"annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}}
    name = f"{kind.lower()}s.{group}"
    return manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", name, None, metadata, spec=spec
    )


@pytest.fixture(scope="module")
def api(control_plane, tmp_path_factory):
    api = Api(control_plane)
    rules = [
        {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
        for group, resources, verbs in RIGHTS
    ]
    api.apply(
        *(open_crd(group, kind) for group, kinds in CUSTOM.items() for kind in kinds),
        manifest(f"{RBAC}/v1", "ClusterRole", "cert-manager", rules=rules),
        binding("cert-manager", "cert-manager", CERT_MANAGER),
        binding("gitops", "cluster-admin", "gitops"),
    )
    api.deploy(rendered(write_fleet(tmp_path_factory.mktemp("stacks"), TENANTS)))
    return api


def big_ingress(hosts, name="web"):
    spec = {"rules": [{"host": host} for host in hosts], "tls": [{"hosts": [h]} for h in hosts]}
    return manifest("networking.k8s.io/v1", "Ingress", name, "large", spec=spec)


def big_template(count, last_image=f"{REGISTRIES[-1]}/app:1"):
    images = [*(f"{REGISTRIES[-1]}/app-{n}:1" for n in range(count - 1)), last_image]
    spec = {
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "nodeSelector": NODES,
        "containers": [
            container(f"c{n}", image, imagePullPolicy="Always") for n, image in enumerate(images)
        ],
        "volumes": [{"name": f"v{n}", "emptyDir": {}} for n in range(1000)],
    }
    return {"metadata": {"labels": {f"label-{n}": "a" for n in range(1000)}}, "spec": spec}


def big_deployment(template):
    spec = {"replicas": 0, "selector": {"matchLabels": {"label-0": "a"}}, "template": template}
    return manifest("apps/v1", "Deployment", "web", "large", template["metadata"], spec=spec)


@pytest.mark.parametrize("hosts", [EXACT, BELOW], ids=["exact", "wildcard"])
def test_an_ingress_may_have_a_thousand_hosts(api, hosts):
    refusal = f"{limits.BAD_HOSTNAME}: other.example; limits.hostnames allows 2000 others"
    assert refusal in api.create(big_ingress([*hosts, "other.example"]), user="lea")
    body = big_ingress(hosts[1:])
    assert api.create(body, user="lea", dry=False) == ""
    assert api.send("PUT", api.path(body), big_ingress(hosts), "lea") == ""
    assert refusal in api.send("PUT", api.path(body), big_ingress([*hosts, "other.example"]), "lea")
    api.delete(body)


def test_a_large_ingress_stays_changeable_once_its_hosts_are_no_longer_allowed(api):
    def allow(hosts):
        change = {"metadata": {"annotations": {"tenantry/hostnames": ",".join(hosts)}}}
        assert api.send("PATCH", "/api/v1/namespaces/large", change, dry=False) == ""
        eventually(lambda: (api.create(big_ingress(EXACT[:1], "probe")) == "") == bool(hosts))

    body = big_ingress(EXACT[:300])
    api.apply(body)
    allow([])
    try:
        assert api.send("PATCH", api.path(body), {"metadata": {"labels": {"a": "b"}}}, "lea") == ""
        assert api.send("PUT", api.path(body), big_ingress(EXACT[1:300]), "lea") == ""
        assert EXACT[300] in api.send("PUT", api.path(body), big_ingress(EXACT[:301]), "lea")
    finally:
        api.delete(body)
        allow(EXACT + WILDCARDS)


def test_a_pod_may_have_hundreds_of_containers_volumes_and_labels(api):
    good, bad = big_template(200), big_template(200, "other.example/app")
    for template, expected in ((good, ""), (bad, f"{pods.BAD_IMAGE}: other.example/app")):
        pod = manifest("v1", "Pod", "web", "large", template["metadata"], spec=template["spec"])
        for body in (pod, big_deployment(template)):
            answer = api.create(body, user="lea")
            assert expected in answer if expected else answer == ""
    api.apply(stored := big_deployment(good))
    assert api.send("PUT", api.path(stored), big_deployment(big_template(201)), "lea") == ""
    assert pods.BAD_IMAGE in api.send("PUT", api.path(stored), big_deployment(bad), "lea")


def test_a_service_and_a_network_policy_may_have_hundreds_of_entries(api):
    ports = [{"name": f"p{n}", "port": n} for n in range(1, 1001)]
    spec = {"ports": ports, "externalIPs": ADDRESSES}
    assert api.create(manifest("v1", "Service", "web", "large", spec=spec), user="lea") == ""
    rules = [{"from": [{"podSelector": {}}], "ports": [{"port": n}]} for n in range(1, 1001)]
    spec = {"podSelector": {}, "ingress": rules}
    policy = manifest("networking.k8s.io/v1", "NetworkPolicy", "web", "large", spec=spec)
    assert api.create(policy, user="lea") == ""


def test_a_route_may_have_hundreds_of_hosts_and_rules(api):
    spec = {"hostnames": EXACT, "rules": [{"backendRefs": [{"name": "web"}]}] * 1000}
    route = manifest("gateway.networking.k8s.io/v1", "HTTPRoute", "web", "large", spec=spec)
    assert api.create(route) == ""


def test_an_older_route_keeps_its_hosts_and_gains_none(api):
    def route(name, *hosts):
        spec = {"hostnames": list(hosts)}
        return manifest("gateway.networking.k8s.io/v1", "HTTPRoute", name, "plain", spec=spec)

    def allow(hosts):
        change = {"metadata": {"annotations": {"tenantry/hostnames": hosts}}}
        assert api.send("PATCH", "/api/v1/namespaces/plain", change, dry=False) == ""
        eventually(lambda: (api.create(route("probe", "a.example")) == "") == bool(hosts))

    allow("a.example")
    api.apply(older := route("older", "a.example"))
    allow(None)
    assert api.send("PATCH", api.path(older), {"spec": {"rules": [{}]}}, "pam") == ""
    assert "b.example" in api.send("PATCH", api.path(older), route("older", "b.example"), "pam")
    assert "(any host)" in api.send("PATCH", api.path(older), route("older"), "pam")
    moved = {"spec": {"parentRefs": [{"name": "public", "namespace": "gateways"}]}}
    assert "a.example" in api.send("PATCH", api.path(older), moved, "pam")


# cert-manager

SOLVER_LABELS = {
    "acme.cert-manager.io/http-domain": "1",
    "acme.cert-manager.io/http-token": "2",
    SOLVER_LABEL: "true",
}
SOLVER_IMAGE = "quay.io/jetstack/cert-manager-acmesolver:v1.19.0"
CHALLENGE_PATH = {
    "path": "/.well-known/acme-challenge/token",
    "pathType": "Exact",
    "backend": {"service": {"name": "cm-acme-http-solver-a", "port": {"number": 8089}}},
}


def stored(api, body, user=None):
    """Creates an object, and returns it as the server has it."""
    assert api.create(body, user=user, dry=False) == ""
    return api.client.get(api.path(body))


def owned_by(owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [reference | {"controller": True, "blockOwnerDeletion": True}]}


class Solver:
    """Builds the objects that cert-manager makes for a Challenge in one namespace."""

    def __init__(self, api, namespace):
        self.namespace = namespace
        challenge = manifest("acme.cert-manager.io/v1", "Challenge", "web", namespace)
        self.metadata = {"labels": SOLVER_LABELS, **owned_by(stored(api, challenge, CERT_MANAGER))}

    def _object(self, version, kind, spec):
        name = "cm-acme-http-solver-a"
        return manifest(version, kind, name, self.namespace, self.metadata, spec=spec)

    def pod(self, image=SOLVER_IMAGE, cpu="10m", **fields):
        main = {
            "name": "acmesolver",
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "ports": [{"name": "http", "containerPort": 8089}],
            "resources": {
                "requests": {"cpu": cpu, "memory": "64Mi"},
                "limits": {"cpu": "100m" if cpu == "10m" else cpu, "memory": "64Mi"},
            },
            "securityContext": {
                "readOnlyRootFilesystem": True,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        spec = {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "restartPolicy": "OnFailure",
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [main],
        }
        return self._object("v1", "Pod", spec | fields)

    def service(self, **fields):
        ports = [{"name": "http", "port": 8089, "targetPort": 8089}]
        spec = {"type": "NodePort", "ports": ports, "selector": SOLVER_LABELS}
        return self._object("v1", "Service", spec | fields)

    def ingress(self, host="shop.example"):
        rules = [{"host": host, "http": {"paths": [CHALLENGE_PATH]}}]
        return self._object("networking.k8s.io/v1", "Ingress", {"rules": rules})

    def route(self):
        rules = [{"backendRefs": [{"name": "cm-acme-http-solver-a", "port": 8089}]}]
        spec = {"hostnames": ["shop.example"], "rules": rules}
        return self._object("gateway.networking.k8s.io/v1", "HTTPRoute", spec)


@pytest.fixture(scope="module")
def plain(api):
    return Solver(api, "plain")


@pytest.fixture(scope="module")
def strict(api):
    return Solver(api, "strict")


def test_the_solver_comes_and_goes_under_default_and_strict_settings(api, plain, strict):
    bodies = [body for each in (plain, strict) for body in (each.pod(), each.service())]
    for body in (*bodies, strict.ingress(), strict.route()):
        stored(api, body, CERT_MANAGER)
        assert api.send("DELETE", api.path(body), user=CERT_MANAGER, dry=False) == ""
    assert api.create(plain.service(type="ClusterIP"), user=CERT_MANAGER) == ""


def test_the_ingress_controller_is_let_in_to_the_solver_alone(api, strict):
    def open_ports(labels):
        return {
            port["port"]
            for policy in api.client.list(
                "/apis/networking.k8s.io/v1/namespaces/strict/networkpolicies"
            )
            if selects(parse_selector(policy["spec"]["podSelector"]), labels)
            for rule in policy["spec"].get("ingress", ())
            if "ingress-nginx" in str(rule["from"])
            for port in rule["ports"]
        }

    assert 8089 in open_ports(strict.pod()["metadata"]["labels"])
    assert open_ports({"app": "web"}) == {8080}


def test_a_tenant_gains_nothing_by_imitating_the_solver(api, plain):
    assert limits.BAD_SERVICE_TYPE in api.create(plain.service(), user="pam")
    assert managed.NOT_A_SOLVER in api.create(plain.pod(), user="pam")
    template = {"metadata": {"labels": SOLVER_LABELS}, "spec": plain.pod()["spec"]}
    job = manifest("batch/v1", "Job", "web", "plain", spec={"template": template})
    assert managed.NOT_A_SOLVER in api.create(job, user="pam")

    own = stored(api, manifest("v1", "Pod", "own", "plain", spec=template["spec"]), "pam")
    relabel = {"metadata": {"labels": SOLVER_LABELS}}
    assert managed.NOT_A_SOLVER in api.send("PATCH", api.path(own), relabel, "pam")


def test_nor_by_a_controller_that_applies_its_files(api, plain, strict):
    assert limits.BAD_SERVICE_TYPE in api.create(plain.service(), user="gitops")
    assert pods.BAD_IMAGE in api.create(strict.pod(), user="gitops")


def test_the_usual_account_counts_only_with_rights_in_every_namespace(api, plain):
    api.apply(local := binding("local", "cluster-admin", USUAL_ACCOUNT, "plain"))
    eventually(lambda: limits.BAD_SERVICE_TYPE in api.create(plain.service(), user=USUAL_ACCOUNT))
    api.apply(everywhere := binding("everywhere", "cluster-admin", USUAL_ACCOUNT))
    eventually(lambda: api.create(plain.service(), user=USUAL_ACCOUNT) == "")
    api.delete(local, everywhere)


def test_a_tenant_cannot_take_over_a_real_solver(api, plain):
    service, pod = (api.path(stored(api, b, CERT_MANAGER)) for b in (plain.service(), plain.pod()))
    for change in (
        {"spec": {"selector": {SOLVER_LABEL: None}}},
        {"spec": {"ports": [{"port": 80}]}},
        {"metadata": {"labels": None}},
        {"metadata": {"ownerReferences": None}},
    ):
        assert limits.BAD_SERVICE_TYPE in api.send("PATCH", service, change, "pam")
    assert api.send("PATCH", service, {"metadata": {"annotations": {"a": "b"}}}, "pam") == ""

    other_image = api.client.get(pod)
    other_image["spec"]["containers"][0]["image"] = "web:1"
    debug = {"spec": {"ephemeralContainers": [container("debug", "web:1")]}}
    assert managed.NOT_A_SOLVER in api.send("PUT", pod, other_image, "pam")
    assert managed.NOT_A_SOLVER in api.send("PATCH", f"{pod}/ephemeralcontainers", debug, "pam")
    for path in (service, pod):
        assert api.send("DELETE", path, user="pam", dry=False) == ""


def test_a_tenants_issuer_gains_nothing_through_cert_manager(api, strict):
    terms = [{"matchExpressions": [{"key": "pool", "operator": "Exists"}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    sidecar = container("sidecar", "ghcr.io/shop/proxy:1")
    on_its_nodes = {"nodeSelector": {"pool": "shop"}}
    for body, expected in [
        (strict.pod(nodeSelector={"pool": "other"}), pods.NO_NODE_SELECTOR),
        (strict.pod(tolerations=[{"operator": "Exists"}]), pods.NO_NODE_SELECTOR),
        (strict.pod(affinity={"nodeAffinity": required}), pods.NO_NODE_SELECTOR),
        (strict.pod(cpu="2"), pods.NO_NODE_SELECTOR),
        (strict.pod(priorityClassName="system-node-critical"), priorities.BAD_PRIORITY),
        (strict.pod(image="other.example/cert-manager-acmesolver:1"), pods.BAD_IMAGE),
        (strict.pod(initContainers=[sidecar], **on_its_nodes), pods.BAD_IMAGE),
        (strict.service(type="LoadBalancer"), limits.BAD_SERVICE_TYPE),
        (strict.service(selector={"app": "web"}), limits.BAD_SERVICE_TYPE),
        (strict.ingress("bank.example"), limits.BAD_HOSTNAME),
    ]:
        assert expected in api.create(body, user=CERT_MANAGER)
    mirrored = strict.pod("ghcr.io/shop/acmesolver:1", "2", **on_its_nodes)
    assert api.create(mirrored, user=CERT_MANAGER) == ""


@pytest.mark.parametrize("editable", [{}, {"tenantry/editable": "true"}], ids=["ours", "editable"])
def test_a_deployed_ingress_gets_its_certificate(api, editable):
    labels = {"app.kubernetes.io/managed-by": "tenantry", "tenantry/tenant": "strict"} | editable
    name, spec = f"site-{len(editable)}", {"rules": [{"host": "shop.example"}]}
    body = manifest(
        "networking.k8s.io/v1", "Ingress", name, "strict", {"labels": labels}, spec=spec
    )
    ingress = owner = stored(api, body)
    # Each of these gets the labels of the one before.
    for kind in ("Certificate", "CertificateRequest", "Order"):
        group = next(group for group, kinds in CUSTOM.items() if kind in kinds)
        metadata = {"labels": labels, **owned_by(owner)}
        owner = stored(api, manifest(f"{group}/v1", kind, name, "strict", metadata), CERT_MANAGER)
        path = api.path(owner)
        assert api.send("PUT", f"{path}/status", owner | {"status": {"a": 1}}, CERT_MANAGER) == ""
        assert api.send("PUT", path, owner | {"spec": {"a": 1}}, CERT_MANAGER) == ""
        assert api.send("DELETE", path, user=CERT_MANAGER) == ""

    ingress["spec"]["rules"][0]["http"] = {"paths": [CHALLENGE_PATH]}
    assert api.send("PUT", api.path(ingress), ingress, CERT_MANAGER) == ""
    answer = api.send("PUT", api.path(ingress), ingress, "pam")
    assert answer == "" if editable else managed.IS_MANAGED in answer
