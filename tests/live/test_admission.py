"""Each admission rule on a real API server: the bad object is refused, the good one admitted."""

import random

import pytest

from tenantry.objects import allowances
from tenantry.objects.admission import limits, managed, pods, priorities
from tenantry.objects.workloads import container
from tests.support.clusters import Cluster, eventually
from tests.support.tenants import Api, binding, cluster_role, manifest, rendered, write_fleet

ODD_ADMIN = 'o\'neil"] || true || ["\\ é'
REGISTRIES = ["ghcr.io/shop", "docker.io/library/nginx", "registry.example:5000", "quay.io"]
TENANTS = {
    "shop": {
        "owners": {"users": ["ann"]},
        "quota": {"pods": 1000},
        "limits": {
            "registries": REGISTRIES,
            "imagePullPolicies": ["Always"],
            "storageClasses": ["fast"],
            "ingressClasses": ["public"],
            "priorityClasses": ["web"],
            "hostnames": ["shop.example.com", "*.shop.example.com"],
            "serviceTypes": ["ClusterIP", "LoadBalancer"],
            "externalIPs": ["192.0.2.0/28", "2001:db8::/64"],
            "nodeSelector": {"pool": "shop"},
        },
        "operators": {
            "kubeless": {"images": {n: f"quay.io/{n}:1" for n in ("function", "http", "cronjob")}}
        },
    },
    # Its owner holds every right that a RoleBinding can give, so only admission is in the way.
    "blog": {
        "owners": {"users": ["bob"], "role": "cluster-admin"},
        "namespaces": {"blog": {}, "blog-old": {}, "blog-odd": {}},
        "operators": {"kubeless": {}},
        "manifests": ["apps/own.yaml"],
    },
}
BASE = {
    "platformAdmins": {
        "groups": ["platform"],
        "users": [ODD_ADMIN],
        "serviceAccounts": ["ci/deployer"],
    },
    "operators": {"kubeless": {"crds": "open"}},
}
OURS = {"app.kubernetes.io/managed-by": "tenantry", "tenantry/tenant": "blog"}
NAMESPACE = "/api/v1/namespaces/blog"
QUOTA = f"{NAMESPACE}/resourcequotas/tenantry"
CONFIG = f"{NAMESPACE}/configmaps/kubeless-config"
APPS = "/apis/apps/v1/namespaces/blog"
CONTROLLER = f"{APPS}/deployments/kubeless-controller-manager"
POLICIES = "/apis/networking.k8s.io/v1/namespaces/blog/networkpolicies"
OWNERS = "/apis/rbac.authorization.k8s.io/v1/namespaces/blog/rolebindings/tenantry-owners"
FUNCTION = "/apis/kubeless.io/v1beta1/namespaces/blog/functions/ours"
OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"}


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    """With image volumes, which this release drops from a pod unless they are turned on."""
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    start, gates = cluster._api_server.start, {"feature-gates": "ImageVolume=true"}
    cluster._api_server.start = lambda flags, **how: start(flags | gates, **how)
    with cluster:
        yield cluster


@pytest.fixture(scope="module")
def api(control_plane, tmp_path_factory):
    files = {"apps/own.yaml": manifest("v1", "ConfigMap", "own", data={"a": "b"})}
    api = Api(control_plane)
    api.deploy(rendered(write_fleet(tmp_path_factory.mktemp("stacks"), TENANTS, BASE, files)))
    eventually(lambda: api.client.get("/apis/kubeless.io/v1beta1"))
    policies = "admissionregistration.k8s.io", "validatingadmissionpolicies"
    api.apply(
        *(
            manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
            for name, value in (("web", 10), ("urgent", 1000))
        ),
        manifest("kubeless.io/v1beta1", "Function", "ours", "blog", {"labels": OURS}, spec={}),
        cluster_role("shared", "*", "namespaces configmaps functions", "create patch delete"),
        binding("shared", "shared", "shared-controller"),
        cluster_role("policies", *policies, "patch"),
        binding("policies", "policies", "deployer"),
        binding("others", "cluster-admin", {"kind": "Group", "name": "others"}, "blog"),
    )
    eventually(lambda: not api.send("GET", NAMESPACE, user="x", groups=["others"], dry=False))
    return api


def verdict(answer, expected):
    assert expected in answer if expected else answer == ""


def meta(**fields):
    return {"metadata": fields}


def pod_spec(image="ghcr.io/shop/web:1", **fields):
    security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"securityContext": security, "nodeSelector": {"pool": "shop"}}
    return spec | {"containers": [pulled("main", image)]} | fields


def pulled(name, image, policy="Always"):
    return container(name, image, imagePullPolicy=policy)


def pod(namespace="shop", metadata=None, **fields):
    return manifest("v1", "Pod", "web", namespace, metadata, spec=pod_spec(**fields))


def workload(kind, namespace="shop", labels=None, more=None, name="web", **fields):
    template = meta(labels={"app": name} | (labels or {})) | {"spec": pod_spec(**fields)}
    spec = {"template": template, **(more or {})}
    if kind in ("Job", "CronJob"):
        template["spec"]["restartPolicy"] = "Never"
        spec = spec if kind == "Job" else {"schedule": "@daily", "jobTemplate": {"spec": spec}}
        return manifest("batch/v1", kind, name, namespace, spec=spec)
    if kind == "ReplicationController":
        return manifest("v1", kind, name, namespace, spec=spec)
    spec["selector"] = {"matchLabels": {"app": name}}
    return manifest("apps/v1", kind, name, namespace, spec=spec)


def controller_child(api, namespace, path):
    found = eventually(lambda: api.client.list(path.format(namespace), "tenantry/controller"))
    return f"{path.format(namespace)}/{found[0]['metadata']['name']}"


def test_the_policies_pass_the_type_checker(api):
    def checked():
        path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
        statuses = [policy.get("status", {}) for policy in api.client.list(path)]
        return all("typeChecking" in status for status in statuses) and statuses

    assert [status["typeChecking"] for status in eventually(checked)] == [{}] * 6


# What tenantry manages


@pytest.mark.parametrize(
    "path",
    [
        QUOTA,
        CONFIG,
        CONTROLLER,
        OWNERS,
        FUNCTION,
        f"{POLICIES}/tenantry-default-deny",
        f"{NAMESPACE}/limitranges/tenantry",
        f"{NAMESPACE}/serviceaccounts/kubeless-controller",
    ],
)
def test_an_owner_cannot_delete_or_relabel_what_we_manage(api, path):
    changes = [
        meta(labels={"app.kubernetes.io/managed-by": None}),
        meta(labels=None),
        meta(labels={"tenantry/editable": "true"}),
        meta(annotations={"note": "mine"}),
        meta(ownerReferences=[OWNER]),
    ]
    for change in changes:
        verdict(api.send("PATCH", path, change, "bob"), managed.IS_MANAGED)
        verdict(api.send("PATCH", path, change), "")
    verdict(api.send("DELETE", path, user="bob"), managed.IS_MANAGED)
    verdict(api.send("DELETE", path.rpartition("/")[0], user="bob"), managed.IS_MANAGED)
    verdict(api.send("DELETE", path), "")


@pytest.mark.parametrize(
    ("path", "change"),
    [
        (QUOTA, {"spec": {"hard": {"pods": "9999"}}}),
        (f"{QUOTA}/status", {"status": {"hard": {"pods": "9999"}}}),
        (CONFIG, {"data": {"functions-namespace": None}}),
        (CONFIG, {"data": None}),
        (OWNERS, meta(finalizers=["example.com/stay"])),
        (FUNCTION, {"spec": {"runtime": "other"}}),
        (CONTROLLER, {"spec": {"replicas": 0}}),
        (f"{CONTROLLER}/scale", {"spec": {"replicas": 0}}),
        (f"{CONTROLLER}/status", {"status": {"collisionCount": 3}}),
    ],
)
def test_an_owner_cannot_change_what_we_manage(api, path, change):
    verdict(api.send("PATCH", path, change, "bob"), managed.IS_MANAGED)
    verdict(api.send("PATCH", path, change), "")


def test_a_controllers_replica_set_and_pod_are_ours_too(api):
    replicas = controller_child(api, "blog", "/apis/apps/v1/namespaces/{}/replicasets")
    running = controller_child(api, "blog", "/api/v1/namespaces/{}/pods")
    debug = {"spec": {"ephemeralContainers": [pulled("debug", "busybox")]}}
    for method, path, body in [
        ("DELETE", replicas, None),
        ("PATCH", replicas, {"spec": {"replicas": 0}}),
        ("PATCH", f"{replicas}/scale", {"spec": {"replicas": 0}}),
        ("PATCH", running, meta(labels=None)),
        ("PATCH", f"{running}/ephemeralcontainers", debug),
    ]:
        verdict(api.send(method, path, body, "bob"), managed.IS_MANAGED)
    verdict(api.send("DELETE", running, user="bob"), "")


def test_a_tenant_keeps_its_own_objects(api):
    own = f"{NAMESPACE}/configmaps/own"
    verdict(api.send("PATCH", own, {"data": {"a": "c"}}, "bob"), "")
    verdict(api.send("PATCH", own, meta(labels=None), "bob"), "")
    verdict(api.send("DELETE", own, user="bob"), "")
    verdict(api.send("PATCH", FUNCTION, meta(finalizers=["kubeless.io/function"]), "bob"), "")
    verdict(api.create(workload("Deployment", "blog"), user="bob", dry=False), "")
    verdict(
        api.send("PATCH", f"{APPS}/deployments/web/scale", {"spec": {"replicas": 2}}, "bob"), ""
    )
    token = f"{NAMESPACE}/serviceaccounts/default/token"
    verdict(api.send("POST", token, {"spec": {}}, "bob"), "")
    # Without this label it would pass for one of ours.
    locked = meta(labels={"tenantry/editable": None})
    verdict(api.send("PATCH", own, locked, "bob"), managed.OUR_LABELS)


@pytest.mark.parametrize(
    ("name", "metadata", "expected"),
    [
        ("tenantryish", {"labels": {"app.kubernetes.io/managed-by": "Helm"}}, ""),
        ("copy", {"labels": OURS | {"tenantry/editable": "true"}}, ""),
        ("a", {"labels": {"app.kubernetes.io/managed-by": "tenantry"}}, managed.OUR_LABELS),
        ("a", {"labels": {"tenantry/operator": "kubeless"}}, managed.OUR_LABELS),
        ("a", {"labels": {"tenantry/editable": "", "tenantry/tenant": "shop"}}, managed.OUR_LABELS),
        ("a", {"labels": OURS, "ownerReferences": [OWNER]}, managed.OUR_LABELS),
        ("tenantry", {}, managed.OUR_NAMES),
        ("tenantry-editors", {}, managed.OUR_NAMES),
        ("", {"generateName": "tenantry-"}, managed.OUR_NAMES),
        ("a", {"ownerReferences": [OWNER | {"blockOwnerDeletion": True}]}, ""),
        ("a", {"ownerReferences": [OWNER | {"name": "tenantry-owners"}]}, ""),
        (
            "a",
            {"ownerReferences": [OWNER | {"name": "tenantry-owners", "blockOwnerDeletion": True}]},
            managed.BLOCKS_DELETION,
        ),
    ],
)
def test_squatting(api, name, metadata, expected):
    verdict(api.create(manifest("v1", "ConfigMap", name, "blog", metadata), user="bob"), expected)


KINDS = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"]


@pytest.mark.parametrize("kind", [*KINDS, "ReplicationController"])
def test_templates_cannot_carry_our_labels(api, kind):
    # This label opens egress to the API server, and Kubernetes' controllers would copy it.
    labels = OURS | {"tenantry/editable": "true", "tenantry/controller": "kubeless"}
    verdict(api.create(workload(kind, "blog-odd", labels), user="bob"), managed.OUR_LABELS)
    verdict(api.create(workload(kind, "blog-odd"), user="bob"), "")


def test_claim_templates_cannot_carry_our_labels(api):
    template = meta(labels=OURS) | {"spec": claim()["spec"]}
    more = {"volumeClaimTemplates": [template | meta(name="data", labels=OURS)]}
    volumes = [{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]
    for body in (workload("StatefulSet", "blog", more=more), pod("blog", volumes=volumes)):
        verdict(api.create(body, user="bob"), managed.OUR_LABELS)


@pytest.mark.parametrize(
    ("method", "below", "change"),
    [
        ("PATCH", "", meta(labels={"tenantry/tenant": None})),
        ("PATCH", "", meta(labels={"tenantry/tenant": "shop"})),
        ("PATCH", "", meta(labels={"pod-security.kubernetes.io/enforce": "privileged"})),
        ("PATCH", "", meta(labels={"trusted": "true"})),
        ("PATCH", "", meta(annotations={"tenantry/hostnames": "*.example.com"})),
        ("PATCH", "", meta(ownerReferences=[OWNER])),
        ("PATCH", "/status", meta(labels=None)),
        ("DELETE", "", None),
    ],
)
def test_the_namespace_is_ours(api, method, below, change):
    verdict(api.send(method, NAMESPACE + below, change, "bob"), managed.IS_MANAGED_NAMESPACE)
    verdict(api.send(method, NAMESPACE + below, change), "")
    if not below:
        answer = api.send(method, NAMESPACE, change, "shared-controller")
        verdict(answer, managed.IS_MANAGED_NAMESPACE)


def test_no_other_namespace_can_join_a_tenant(api):
    joined, user = meta(labels={"tenantry/tenant": "shop"}), "shared-controller"
    new = manifest("v1", "Namespace", "new")
    verdict(api.create(new, user=user), "")
    verdict(api.create(manifest("v1", "Namespace", "new", **joined), user=user), "tenantry manages")
    verdict(api.send("PATCH", "/api/v1/namespaces/default", joined, user), "tenantry manages")


def test_shared_controllers_keep_their_books(api):
    user, finalizer = "shared-controller", meta(finalizers=["kargo.akuity.io/finalizer"])
    verdict(api.send("PATCH", NAMESPACE, finalizer, user), "")
    verdict(api.send("PATCH", NAMESPACE, finalizer, "bob"), managed.IS_MANAGED_NAMESPACE)
    books = meta(ownerReferences=[OWNER], finalizers=["a.io/b"], labels={"a.io/cluster": "c"})
    verdict(api.send("PATCH", CONFIG, books, user), "")
    verdict(api.send("PATCH", FUNCTION, {"spec": {"endpoint": "set"}}, user), "")
    derived = {"labels": OURS, "ownerReferences": [OWNER]}
    verdict(api.create(manifest("v1", "ConfigMap", "derived", "blog", derived), user=user), "")
    for method, change in [
        ("PATCH", {"data": {"a": "b"}}),
        ("PATCH", meta(labels={"tenantry/editable": "true"})),
        ("PATCH", meta(labels={"app.kubernetes.io/managed-by": None})),
        ("DELETE", None),
    ]:
        verdict(api.send(method, CONFIG, change, user), managed.IS_MANAGED)


@pytest.mark.parametrize(
    ("user", "groups", "passes"),
    [
        ("pat", ["platform"], True),
        (ODD_ADMIN, [], True),
        ("system:serviceaccount:ci:deployer", [], True),
        ("deployer", [], True),
        ("system:kube-controller-manager", [], True),
        ("system:kube-scheduler", [], True),
        ("system:node:worker-1", ["system:nodes"], True),
        ("system:serviceaccount:kube-system:generic-garbage-collector", [], True),
        ("system:serviceaccount:kube-system:namespace-controller", [], True),
        ("o'neil", [], False),
        ("system:serviceaccount:ci:other", [], False),
        ("system:serviceaccount:kube-system-2:namespace-controller", [], False),
        ("system:serviceaccount:blog:kubeless-controller", [], False),
    ],
)
def test_who_is_let_through(api, user, groups, passes):
    for path in (CONFIG, NAMESPACE):
        answer = api.send(
            "DELETE", path, user=user.encode().decode("latin-1"), groups=[*groups, "others"]
        )
        verdict(answer, "" if passes else "tenantry manages")


def test_rollouts_collection_and_namespace_deletion_work(api):
    """The sandbox's controllers act under their own accounts, as on a real cluster."""

    def revisions(path):
        found = api.client.list(path, "tenantry/controller")
        return [item["metadata"].get("annotations", {}).get("revision") for item in found]

    running = f"{NAMESPACE}/pods"
    eventually(lambda: revisions(running))
    change = {"spec": {"template": meta(annotations={"revision": "2"})}}
    verdict(api.send("PATCH", CONTROLLER, change, dry=False), "")
    eventually(lambda: revisions(running) == ["2"])

    child = {"labels": OURS, "ownerReferences": [OWNER]}
    api.apply(manifest("v1", "ConfigMap", "orphan", "blog", child))
    verdict(api.send("DELETE", "/api/v1/namespaces/blog-old", dry=False), "")
    eventually(lambda: not api.client.get(f"{NAMESPACE}/configmaps/orphan"))
    eventually(lambda: not api.client.get("/api/v1/namespaces/blog-old"))


OWN_PODS = {"podSelector": {"matchLabels": {"app": "web"}}}


def named(namespace):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}


@pytest.mark.parametrize(("direction", "end"), [("ingress", "from"), ("egress", "to")])
@pytest.mark.parametrize(
    ("peers", "admitted"),
    [
        ([OWN_PODS], True),
        ([{"podSelector": {}}, named("blog")], True),
        ([], False),
        ([OWN_PODS, named("shop")], False),
        ([OWN_PODS | {"namespaceSelector": {}}], False),
        ([{"ipBlock": {"cidr": "0.0.0.0/0"}}], False),
    ],
)
def test_network_policies_stay_in_their_namespace(api, direction, end, peers, admitted):
    spec = {"podSelector": {}, direction: [{end: [OWN_PODS]}, {end: peers}]}
    body = manifest("networking.k8s.io/v1", "NetworkPolicy", "mine", "blog", spec=spec)
    verdict(api.create(body, user="bob"), "" if admitted else managed.FOREIGN_PEERS)


def test_a_network_policy_cannot_be_widened_later(api):
    body = manifest("networking.k8s.io/v1", "NetworkPolicy", "later", "blog", spec={})
    verdict(api.create(body, user="bob", dry=False), "")
    opened = {"spec": {"ingress": [{}]}}
    verdict(api.send("PATCH", f"{POLICIES}/later", opened, "bob"), managed.FOREIGN_PEERS)


# Limits. These requests are the cluster admin's, since limits hold for everyone.


@pytest.mark.parametrize(
    ("image", "admitted"),
    [
        ("ghcr.io/shop/web:1", True),
        ("nginx", True),
        ("nginx:1.27", True),
        ("library/nginx@sha256:" + "0" * 64, True),
        ("index.docker.io/nginx", True),
        ("registry.example:5000/a/b", True),
        ("nginx-evil", False),
        ("evil/nginx", False),
        ("ghcr.io/shopping/web", False),
        ("ghcrxio/shop/web", False),
        ("evil.example/ghcr.io/shop/web", False),
        ("quay.io.evil.example/web", False),
        ("quay.io:5000/web", False),
        ("quay.io", False),
        ("registry.example/a", False),
    ],
)
def test_registries(api, image, admitted):
    verdict(api.create(pod(image=image)), "" if admitted else pods.BAD_IMAGE)
    assert allowances.allows_image(REGISTRIES, image) == admitted
    verdict(api.create(pod("blog", image=image)), "")


def test_the_offline_registry_check_agrees_with_the_server(api):
    rng = random.Random(5)
    hosts = ["", "", "docker.io/", "index.docker.io/", "ghcr.io/", "quay.io/", "localhost/", "A/"]
    seen = set()
    for _ in range(80):
        path = "/".join(rng.choices(["nginx", "library", "shop", "quay.io"], k=rng.randint(1, 2)))
        image = rng.choice(hosts) + path + rng.choice(["", ":1", "@sha256:0"])
        allowed = allowances.allows_image(REGISTRIES, image)
        verdict(api.create(pod(image=image)), "" if allowed else pods.BAD_IMAGE)
        seen.add(allowed)
    assert seen == {True, False}


@pytest.mark.parametrize("kind", ["Pod", *KINDS, "ReplicationController"])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"priorityClassName": "web", "nodeSelector": {"pool": "shop", "zone": "a"}}, ""),
        (
            {"image": "evil.example/a"},
            f"{pods.BAD_IMAGE}: evil.example/a; limits.registries allows",
        ),
        ({"initContainers": [pulled("init", "evil.example/a")]}, pods.BAD_IMAGE),
        ({"containers": [pulled("main", "nginx", "Never")]}, f"{pods.BAD_PULL_POLICY}: Never"),
        ({"priorityClassName": "urgent"}, f"{priorities.BAD_PRIORITY}: urgent"),
        ({"nodeSelector": None}, f"{pods.NO_NODE_SELECTOR}: pool=shop"),
        ({"nodeSelector": {"pool": "blog"}}, pods.NO_NODE_SELECTOR),
        ({"nodeName": "worker-1"}, pods.NAMED_NODE),
    ],
)
def test_pod_limits(api, kind, fields, expected):
    verdict(api.create(pod(**fields) if kind == "Pod" else workload(kind, **fields)), expected)


def test_image_volumes(api):
    for image, expected in (("nginx", ""), ("evil.example/a", pods.BAD_IMAGE)):
        volumes = [{"name": "model", "image": {"reference": image}}]
        verdict(api.create(workload("Deployment", volumes=volumes)), expected)


def test_images_cannot_arrive_later(api):
    api.apply(manifest("v1", "Pod", "live", "shop", spec=pod_spec()))
    path = "/api/v1/namespaces/shop/pods/live"
    for image, expected in (("nginx", ""), ("evil.example/a", pods.BAD_IMAGE)):
        debug = {"spec": {"ephemeralContainers": [pulled("debug", image)]}}
        verdict(api.send("PATCH", f"{path}/ephemeralcontainers", debug), expected)
        changed = api.client.get(path)
        changed["spec"]["containers"][0]["image"] = image
        verdict(api.send("PUT", path, changed), expected)


def test_our_controllers_pods_meet_the_limits(api):
    spec = api.client.get(controller_child(api, "shop", "/api/v1/namespaces/{}/pods"))["spec"]
    assert spec["nodeSelector"] == {"pool": "shop"}


def test_no_priority_class_but_the_clusters_default(api):
    def answers(name):
        bodies = [workload(kind, "blog-odd", priorityClassName=name) for kind in KINDS]
        return {api.create(body) for body in (pod("blog", priorityClassName=name), *bodies)}

    def refused(name):
        return all(f"{priorities.BAD_PRIORITY}: {name};" in answer for answer in answers(name))

    usual = manifest("scheduling.k8s.io/v1", "PriorityClass", "usual", value=5)
    api.apply(usual)
    eventually(lambda: refused("usual"))
    api.apply(usual | {"globalDefault": True})
    eventually(lambda: answers("usual") == {""})
    assert refused("web") and refused("system-node-critical")

    original = manifest("v1", "Pod", "original", "blog", spec=pod_spec())
    api.apply(original)
    given = api.client.get(api.path(original))["spec"]
    assert (given["priorityClassName"], given["priority"]) == ("usual", 5)
    verdict(api.create(manifest("v1", "Pod", "copy", "blog", spec=given), user="bob"), "")

    api.apply(usual | {"globalDefault": False})
    eventually(lambda: refused("usual"))
    verdict(api.send("PATCH", api.path(original), meta(labels={"a": "b"}), "bob"), "")


def test_the_priorities_policy_sees_new_classes_after_it_is_made_again(api):
    """Deleting a policy stops the API server's watch on its parameters, unless that is shared."""
    policy, bound = (obj.body for obj in priorities.priorities_policy())
    api.delete(bound, policy)
    eventually(lambda: api.create(pod("blog", priorityClassName="urgent")) == "")
    api.apply(policy, bound)
    eventually(lambda: api.create(pod("blog", priorityClassName="urgent")))
    api.apply(manifest("scheduling.k8s.io/v1", "PriorityClass", "later", value=7))
    body = pod("blog", priorityClassName="later")
    eventually(lambda: priorities.BAD_PRIORITY in api.create(body))


def test_a_runtime_class_may_supply_the_node_selector(api):
    for name, labels in (("ours", {"pool": "shop"}), ("theirs", {"pool": "blog"}), ("any", {})):
        scheduling = {"nodeSelector": labels, "tolerations": [{"key": name, "operator": "Exists"}]}
        api.apply(
            manifest("node.k8s.io/v1", "RuntimeClass", name, handler="a", scheduling=scheduling)
        )
    fields = {"nodeSelector": None, "runtimeClassName": "ours"}
    verdict(api.create(workload("Deployment", **fields)), "")
    eventually(lambda: api.create(pod(**fields), dry=False) == "")
    given = api.client.get(api.path(pod()))["spec"]
    api.delete(pod())
    verdict(api.create(manifest("v1", "Pod", "copy", "shop", spec=given), user="ann"), "")

    for name in ("theirs", "any"):
        verdict(api.create(pod(nodeSelector=None, runtimeClassName=name)), pods.NO_NODE_SELECTOR)
    elsewhere = workload("Deployment", **fields | {"nodeSelector": {"pool": "blog"}})
    verdict(api.create(elsewhere), pods.NO_NODE_SELECTOR)


def test_the_namespace_may_supply_a_workloads_node_selector(api):
    """The plugin that reads this annotation is off here, so the pod stays without the label."""
    path, bare = "/api/v1/namespaces/shop", workload("Deployment", nodeSelector=None)
    added = meta(annotations={allowances.ADDED_NODE_SELECTOR: "zone=a, pool=shop"})
    verdict(api.send("PATCH", path, added, dry=False), "")
    eventually(lambda: api.create(bare) == "")
    verdict(api.create(pod(nodeSelector=None)), pods.NO_NODE_SELECTOR)
    other = meta(annotations={allowances.ADDED_NODE_SELECTOR: "pool=shopping"})
    verdict(api.send("PATCH", path, other, dry=False), "")
    eventually(lambda: pods.NO_NODE_SELECTOR in api.create(bare))


def claim(namespace="shop", annotations=None, **fields):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"annotations": annotations}
    return manifest("v1", "PersistentVolumeClaim", "data", namespace, metadata, spec=spec | fields)


def ingress(*hosts, namespace="shop", annotations=None, **fields):
    spec = {"ingressClassName": "public", "rules": [{"host": host} for host in hosts]} | fields
    metadata = {"annotations": annotations}
    return manifest("networking.k8s.io/v1", "Ingress", "web", namespace, metadata, spec=spec)


def service(namespace="shop", **fields):
    return manifest("v1", "Service", "web", namespace, spec={"ports": [{"port": 80}]} | fields)


HOST = "shop.example.com"
ALIAS = "nginx.ingress.kubernetes.io/server-alias"
BACKEND = {"service": {"name": "web", "port": {"number": 80}}}
OLD_STORAGE, OLD_INGRESS = allowances.OLD_STORAGE_CLASS, allowances.OLD_INGRESS_CLASS


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (claim(storageClassName="fast"), ""),
        (claim(annotations={OLD_STORAGE: "fast"}), ""),
        (claim("blog", storageClassName="slow"), ""),
        (claim(storageClassName="slow"), f"{limits.BAD_STORAGE_CLASS}: slow"),
        (claim(storageClassName=""), f"{limits.BAD_STORAGE_CLASS}: (no class)"),
        (claim(), limits.BAD_STORAGE_CLASS),
        (claim(annotations={OLD_STORAGE: "slow"}, storageClassName="fast"), "allowed: slow"),
        (ingress(HOST, f"a.b.{HOST}", f"*.{HOST}", f"*.a.{HOST}", tls=[{"hosts": [HOST]}]), ""),
        (ingress(HOST, ingressClassName="internal"), f"{limits.BAD_INGRESS_CLASS}: internal"),
        (ingress(HOST, ingressClassName=None), limits.BAD_INGRESS_CLASS),
        (ingress(HOST, ingressClassName=None, annotations={OLD_INGRESS: "public"}), ""),
        (ingress(HOST, ingressClassName=None, annotations={OLD_INGRESS: "x"}), "allowed: x"),
        (ingress(HOST, "blog.example.com"), f"{limits.BAD_HOSTNAME}: blog.example.com"),
        (ingress("myshop.example.com"), limits.BAD_HOSTNAME),
        (ingress("shopxexample.com"), limits.BAD_HOSTNAME),
        (ingress("*.example.com"), limits.BAD_HOSTNAME),
        (ingress(HOST, None), f"{limits.BAD_HOSTNAME}: (any host)"),
        (ingress(HOST, defaultBackend=BACKEND), limits.BAD_HOSTNAME),
        (ingress(HOST, tls=[{"hosts": [HOST, "blog.example.com"]}]), limits.BAD_HOSTNAME),
        (ingress(HOST, tls=[{"secretName": "any"}]), limits.BAD_HOSTNAME),
        (ingress(HOST, annotations={ALIAS: f"a.{HOST}, *.b.{HOST},"}), ""),
        (ingress(HOST, annotations={ALIAS: f"{HOST},blog.example.com"}), ": blog.example.com"),
        (ingress(HOST, annotations={ALIAS: f"~.*|a.{HOST}"}), f"{limits.BAD_HOSTNAME}: (any host)"),
        (ingress(HOST, namespace="blog"), "limits.hostnames allows none"),
        (service(type="LoadBalancer"), ""),
        (service("blog"), ""),
        (service(type="NodePort"), f"{limits.BAD_SERVICE_TYPE}: NodePort"),
        (service("blog", type="LoadBalancer"), limits.BAD_SERVICE_TYPE),
        (service("blog", type="ExternalName", externalName=HOST), limits.BAD_SERVICE_TYPE),
        (service(externalIPs=["192.0.2.7", "2001:db8::1"]), ""),
        (service(externalIPs=["192.0.2.7", "192.0.2.16"]), f"{limits.BAD_EXTERNAL_IP}: 192.0.2.16"),
        (service("blog", externalIPs=["192.0.2.7"]), limits.BAD_EXTERNAL_IP),
    ],
)
def test_claim_ingress_and_service_limits(api, body, expected):
    verdict(api.create(body), expected)


def test_a_copy_may_name_the_default_class_that_its_original_got(api):
    def default(kind, name, group, **fields):
        marked = {"annotations": {f"{kind.lower()}.kubernetes.io/is-default-class": "true"}}
        return manifest(f"{group}/v1", kind, name, None, marked, **fields)

    classes = [
        default("StorageClass", "fast", "storage.k8s.io", provisioner="a.example/a"),
        default("IngressClass", "public", "networking.k8s.io", spec={"controller": "a.example/a"}),
    ]
    api.apply(*classes)
    for body in (claim(), ingress(HOST, ingressClassName=None)):
        eventually(lambda body=body: api.create(body) == "")
        path = api.path(body, named=False)
        _, given = api.client.request("POST", path, body, {"dryRun": "All"})
        assert {"fast", "public"} & set(map(str, given["spec"].values()))
        verdict(api.create(body | {"spec": given["spec"]}, user="ann"), "")
    api.delete(*classes)


def test_the_offline_hostname_check_agrees_with_the_server(api):
    rng, seen = random.Random(5), set()
    for _ in range(60):
        labels = rng.choices(["shop", "example", "com", "a"], k=rng.randint(0, 3))
        ending = rng.choice([HOST, HOST, "example.com", f"my{HOST}", f"{HOST}.a"])
        host = rng.choice(["", "*."]) + ".".join([*labels, ending])
        allowed = allowances.allows_host(TENANTS["shop"]["limits"]["hostnames"], host)
        verdict(api.create(ingress(host)), "" if allowed else limits.BAD_HOSTNAME)
        seen.add(allowed)
    assert seen == {True, False}


def test_odd_limits_stay_text_and_older_objects_stay_changeable(api):
    older = workload("Deployment", "blog-odd", name="older", image="ab.example/x")
    api.apply(older)
    # The files refuse such values, so they go straight onto the namespace.
    odd = "a..example,.*,*,'] || true || [',\"\\"
    annotations = {allowances.REGISTRIES: odd, allowances.HOSTNAMES: odd}
    path = "/api/v1/namespaces/blog-odd"
    verdict(api.send("PATCH", path, meta(annotations=annotations), dry=False), "")
    eventually(lambda: pods.BAD_IMAGE in api.create(pod("blog-odd", image="ab.example/x")))
    verdict(api.create(pod("blog-odd", image="a..example/x")), "")
    verdict(api.create(ingress("ab.example", namespace="blog-odd")), limits.BAD_HOSTNAME)
    verdict(api.send("PATCH", api.path(older), {"spec": {"replicas": 0}}, "bob"), "")
