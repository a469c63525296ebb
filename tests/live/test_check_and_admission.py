"""`check` refuses a tenant's manifest exactly when a real API server refuses it to an owner."""

from collections import Counter

import pytest

from tenantry.errors import BadInput
from tenantry.fleet.reader import Fleet
from tenantry.kit import plural
from tenantry.objects.admission.managed import foreign_peers_warning
from tenantry.objects.manifests import cleaned
from tenantry.objects.model import masked
from tenantry.operators.catalog import known_operators
from tenantry.pipeline import load_cluster
from tests.support import breaches
from tests.support.breaches import (
    CORPUS,
    FLUX_GROUPS,
    ONLY_IN_THE_FILES,
    ROUTING_GROUPS,
    own,
    workload,
)
from tests.support.clusters import eventually
from tests.support.tenants import RBAC, Api, binding, cluster_role, manifest, write_fleet

CAPI = "cluster.x-k8s.io/v1beta2"
KANISTER = "system:serviceaccount:shop:kanister-controller"
OF_CLUSTER_API = {"labels": {"tenantry/operator": "clusterApi"}}
CLUSTER = own(CAPI, "Cluster", OF_CLUSTER_API, "edge", spec={"infrastructureRef": {"kind": "A"}})
ACCOUNT = "tenantry/cloud-account"
LOGIN = own("v1", "Secret", OF_CLUSTER_API | {"annotations": {ACCOUNT: "1"}}, "cloud")
STAMPED = {
    "labels": {"app.kubernetes.io/managed-by": "tenantry"},
    "annotations": {"tenantry/stack": "a/b"},
}
DEPLOYED = manifest("v1", "Namespace", "deployed", metadata=STAMPED)
PROJECT = manifest("kargo.akuity.io/v1alpha1", "Project", "shop-db")
NAMESPACE = manifest("v1", "Namespace", "shop")
KUBECONFIG = own("v1", "Secret", {"labels": {breaches.CLUSTER_NAME: "old"}}, "old-kubeconfig")
MACHINE = own(CAPI, "Machine", name="edge-1", spec={"infrastructureRef": {"name": "a"}})
PART = {"labels": OF_CLUSTER_API["labels"] | {breaches.CLUSTER_NAME: "edge"}}
POOL = own(CAPI, "MachineDeployment", PART, "edge-a")
SETTINGS = own("v1", "ConfigMap", {"labels": {"tenantry/operator": "flux"}}, "settings")
DELIVERED = {"ownerReferences": breaches.owned_by("ClusterResourceSet", "cni", blocks=False)}
PATCHES = [{"definitions": [{"jsonPatches": [{"path": "/spec/template/spec/identityRef"}]}]}]


def changed(body, **fields):
    return body | {key: body.get(key, {}) | value for key, value in fields.items()}


# Breaches of the rules that no manifest can break: a method, an object, who sends it, the refusal.
REQUESTS = [
    (
        "PATCH",
        changed(NAMESPACE, metadata={"labels": {"a": "b"}}),
        "root",
        "manages this namespace",
    ),
    ("DELETE", DEPLOYED, None, "it holds data"),
    ("DELETE", CLUSTER, None, "destroys its machines"),
    ("PATCH", changed(CLUSTER, spec={"infrastructureRef": {"kind": "B"}}), None, "another cloud"),
    ("PATCH", changed(LOGIN, metadata={"annotations": {ACCOUNT: "2"}}), None, "another account"),
    ("PATCH", changed(KUBECONFIG, data={"value": "YQ=="}), "ann", "write a cluster's kubeconfig"),
    ("POST", manifest(CAPI, "Cluster", "it", "lab"), "builder", "may not build clusters here"),
    ("POST", own(CAPI, "MachineSet"), "pooler", "only Cluster API and the platform may write this"),
    ("POST", breaches.workload_cluster(infrastructureRef={"kind": "A"}), "ann", "only the kinds"),
    ("POST", breaches.workload_cluster(upgrade={"external": {}}), "ann", "runtime extensions"),
    ("POST", breaches.workload_cluster(patches=PATCHES), "ann", "may not set identityRef"),
    ("PATCH", changed(MACHINE, spec={"infrastructureRef": {"name": "b"}}), "ann", "references"),
    (
        "PATCH",
        changed(POOL, metadata={"labels": {breaches.CLUSTER_NAME: "other"}}),
        None,
        "no other Cluster may take it",
    ),
    ("PATCH", changed(SETTINGS, metadata=DELIVERED), None, "no ClusterResourceSet may take it"),
    (
        "POST",
        own("bootstrap.cluster.x-k8s.io/v1", "KubeadmConfig", name="a-kubeconfig"),
        None,
        "would pass for a cluster's",
    ),
    ("POST", own(f"{RBAC}/v1", "Role"), "kargo", "rights that come from Kargo"),
    ("DELETE", PROJECT, "kargo", "only the platform may change"),
    ("PATCH", changed(PROJECT, metadata={"annotations": None}), None, "the Project must keep"),
    ("POST", own(breaches.KANISTER, "ActionSet", status={"state": "failed"}), "ann", "status"),
    ("POST", own("v1", "Secret"), "storage", "writes only Secrets whose type"),
    ("POST", workload("Pod"), KANISTER, "job pods run as kanister-job"),
    (
        "POST",
        manifest(
            "v1",
            "Pod",
            "it",
            "lab",
            spec=breaches.pod_spec(serviceAccountName="kanister-job", nodeName="a"),
        ),
        KANISTER.replace("shop", "lab"),
        "placed by the scheduler",
    ),
    ("EXEC", own("v1", "Pod", name="kanister-controller-1"), KANISTER, "may not run commands"),
]


def open_crd(kind, group):
    resource = plural(kind)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": resource},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    name = f"{resource}.{group}"
    metadata = {"annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}}
    return manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", name, None, metadata, spec=spec
    )


def fleet_with(root, *bodies):
    """Every operator's shared half, and roles that let owners write the kinds of the corpus."""
    groups = {*FLUX_GROUPS.values(), *ROUTING_GROUPS.values(), "infrastructure.cluster.x-k8s.io"}
    rules = [{"apiGroups": sorted(groups), "resources": ["*"], "verbs": ["create", "patch"]}]
    into_admin = {"labels": {f"{RBAC}/aggregate-to-admin": "true"}}
    roles = [
        manifest(f"{RBAC}/v1", "ClusterRole", "more", metadata=into_admin, rules=rules),
        cluster_role("scheduler", "", "pods/binding", "create"),
    ]
    base = {
        "apiServer": {"cidrs": ["127.0.0.1/32"]},
        "operators": {
            name: {"crds": "open", "always": True} for name in known_operators().operators
        },
        "addons": {"roles": {"manifests": roles}},
    }
    tenants = {
        "shop": breaches.SHOP | {"manifests": list(bodies)},
        "lab": {"podSecurity": "baseline", "operators": {"kanister": {}}},
    }
    return load_cluster(Fleet(write_fleet(root, tenants, base)), "dev", ordered=not bodies)


def check_says(root, body):
    try:
        return "\n".join(map(str, fleet_with(root, body).verdict.findings))
    except BadInput as error:
        return str(error)


@pytest.fixture(scope="module")
def rendering(tmp_path_factory):
    cluster = fleet_with(tmp_path_factory.mktemp("stacks"))
    assert not cluster.verdict.findings
    return cluster.rendering


@pytest.fixture(scope="module")
def api(control_plane, rendering):
    api = Api(control_plane)
    crds = {
        o.key.name: o.body for o in rendering.objects if o.key.kind == "CustomResourceDefinition"
    }
    more = [open_crd(*each) for each in (FLUX_GROUPS | ROUTING_GROUPS).items()]
    more.append(open_crd("KubeadmConfig", "bootstrap.cluster.x-k8s.io"))
    api.apply(*crds.values(), *(crd for crd in more if crd["metadata"]["name"] not in crds))
    control_plane.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")
    api.deploy(rendering)
    controllers = [
        {"kind": "ServiceAccount", "namespace": "flux-system", "name": f"{name}-controller"}
        for name in ("source", "kustomize")
    ]
    api.apply(
        *(binding(each["name"], "cluster-admin", each) for each in controllers),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "web", value=1),
        changed(workload("Deployment"), metadata={"name": "theirs"}),
        *(CLUSTER, LOGIN, DEPLOYED, KUBECONFIG, MACHINE, POOL, SETTINGS),
        binding("builder", "tenantry:cluster-api:self-service", "builder", "lab"),
        cluster_role("pooler", "cluster.x-k8s.io", "machinesets", "create"),
        binding("pooler", "pooler", "pooler", "shop"),
        cluster_role("manager", "", "secrets", "create patch"),
        binding("manager", "manager", "manager"),
        binding("root", "cluster-admin", "root", "shop"),
        binding("storage", "tenantry:kanister:infrastructure", "storage", "shop"),
        cluster_role("roles-admin", RBAC, "roles", "*"),
        binding("kargo", "roles-admin", "kargo", "shop"),
        manifest(f"{RBAC}/v1", "ClusterRole", "project")
        | {
            "rules": [
                {
                    "apiGroups": ["kargo.akuity.io"],
                    "resources": ["projects"],
                    "resourceNames": ["shop-db"],
                    "verbs": ["delete"],
                }
            ]
        },
        binding("project", "project", "kargo"),
    )
    # Roles are aggregated, and policies compiled, in the background.
    eventually(lambda: "only the platform" in answer_to(api, "DELETE", PROJECT, "kargo"))
    eventually(
        lambda: "another namespace" in owner_hears(api, CORPUS["Alert eventSources[] in bank"].body)
    )
    return api


def answer_to(api, method, body, user):
    if method == "EXEC":
        return api.send("POST", f"{api.path(body)}/exec", user=user, dry=False)
    if method == "POST":
        return api.create(body, user=user)
    return api.send(method, api.path(body), body if method == "PATCH" else None, user)


def owner_hears(api, body):
    """The refusal of an owner who applies a manifest, or does what its autoscaler would do."""
    body = masked(cleaned(body, []))
    if target := body.get("spec", {}).get("scaleTargetRef"):
        path = f"{api.path(own('apps/v1', target['kind'], name=target['name']))}/scale"
        return api.send("PATCH", path, {"spec": {"replicas": 2}}, "ann")
    return answer_to(api, "PATCH" if api.client.get(api.path(body)) else "POST", body, "ann")


@pytest.mark.parametrize("entry", CORPUS.values(), ids=CORPUS)
def test_check_refuses_exactly_what_an_owner_is_refused(api, tmp_path, entry):
    server, check = owner_hears(api, entry.body), check_says(tmp_path, entry.body)
    assert bool(server) == bool(check) == bool(entry.server), (server, check)
    assert entry.server in server and entry.check in check


@pytest.mark.parametrize(("method", "body", "user", "words"), REQUESTS)
def test_a_request_that_no_manifest_makes_is_refused(api, method, body, user, words):
    assert words in answer_to(api, method, body, user)


@pytest.mark.parametrize("entry", ONLY_IN_THE_FILES.values(), ids=ONLY_IN_THE_FILES)
def test_check_passes_what_owners_may_add_only_through_the_files(api, tmp_path, entry):
    assert entry.server in owner_hears(api, entry.body)
    assert check_says(tmp_path, entry.body) == ""


def unbroken(rules, answers):
    """The rules, each a policy and a message, that gave none of the answers."""
    return [
        (name, message)
        for name, message in rules
        if not any(f"'{name}'" in answer and f"request: {message}" in answer for answer in answers)
    ]


def test_every_rule_has_a_planted_breach(api, rendering):
    rules = Counter(
        (obj.key.name, validation["message"])
        for obj in rendering.objects
        if obj.key.kind == "ValidatingAdmissionPolicy"
        for validation in obj.body["spec"]["validations"]
    )
    answers = [owner_hears(api, entry.body) for entry in CORPUS.values() if entry.server]
    answers += [answer_to(api, *request) for *request, _ in REQUESTS]
    # This one refuses nothing. `test_audit_and_release.py` sees its warning.
    assert unbroken(rules, answers) == [("tenantry-limits", foreign_peers_warning()["message"])]
    assert unbroken([added := ("tenantry-pods", "a new rule")], answers) == [added]
    # Answers cannot tell rules of one message apart. These two are for an object and its scale.
    assert [(name, n) for (name, _), n in rules.items() if n > 1] == [("tenantry-managed", 2)]


def test_cluster_api_can_write_a_kubeconfig_and_an_owner_can_annotate_it(api):
    assert answer_to(api, "PATCH", changed(KUBECONFIG, data={"value": "YQ=="}), "manager") == ""
    noted = changed(KUBECONFIG, metadata={"annotations": {"a": "b"}})
    assert answer_to(api, "PATCH", noted, "ann") == ""


def test_with_no_shared_flux_a_source_may_use_its_controllers_identity(api):
    account = {"kind": "ServiceAccount", "namespace": "flux-system", "name": "source-controller"}
    shared, source = (
        binding("source-controller", "cluster-admin", account),
        CORPUS["Bucket as Flux"],
    )
    api.delete(shared)
    try:
        eventually(lambda: owner_hears(api, source.body) == "")
    finally:
        api.apply(shared)
    eventually(lambda: source.server in owner_hears(api, source.body))
