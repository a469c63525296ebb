"""A namespace that was there first goes under audit, is enforced, goes back, and is released.

The tests are one story, in order, on one deployment. No pod runs here, so "not restarted" means
that no workload's spec has changed.
"""

import json

import pytest
import yaml

from tests.support.clusters import eventually
from tests.support.crashes import kill_at
from tests.support.fleet import CLUSTERS, managed
from tests.support.living import claim, config_map, deployment

ENFORCE = "pod-security.kubernetes.io/enforce"
BEFORE = {
    ENFORCE: "baseline",
    "pod-security.kubernetes.io/warn": "baseline",
    "app.kubernetes.io/managed-by": "terraform",
    "team": "old",
    "cost": "7",
}
THEIRS = """
apiVersion: v1
kind: ResourceQuota
metadata: {name: theirs}
spec: {hard: {secrets: "9"}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: theirs}
spec: {podSelector: {matchLabels: {app: db}}, ingress: [{from: [{namespaceSelector: {}}]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: theirs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: auditor}]
"""
SHOP = {
    "adopt": True,
    "owners": {"users": ["ann"]},
    "labels": {"team": "shop", "tier": "gold"},
    "limits": {"registries": ["registry.example"]},
    "network": {"ingress": {"edge": {"namespace": "edge", "ports": [80]}}},
    "namespaces": {"shop": {}, "shop-lab": {}},
}
BANK = {
    "owners": {"users": ["bob"]},
    "decommission": "release",
    "namespaces": {"bank": {}, "bank-old": {}},
}
FROZEN = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps],
       resourceNames: [settings]}
  validations: [{expression: "false", message: it is frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}
"""


@pytest.fixture(scope="module")
def cluster(control_plane):
    control_plane.kubectl("create", "namespace", "shop")
    control_plane.kubectl("label", "namespace", "shop", *map("=".join, BEFORE.items()))
    control_plane.kubectl("apply", "-n", "shop", "-f", "-", input=THEIRS)
    return control_plane


@pytest.fixture(scope="module")
def project(make_module_project, cluster):
    project = make_module_project({"dev": cluster})
    project.write("stacks/clusters.yaml", CLUSTERS)
    project.write("stacks/base.yaml", "operators: {kubeless: {crds: open}}")
    project.write("stacks/tenants/bank.yaml", json.dumps(BANK))
    project.init_stack("dev")
    return project


def deploy(project, **settings):
    project.write("stacks/tenants/shop.yaml", json.dumps(SHOP | settings))
    return " ".join(project.up("dev", preview=False).output.split())


def as_owner(cluster, *words, user="ann", **options):
    return cluster.kubectl(*words, f"--as={user}", "--dry-run=server", check=False, **options)


def run_pod(cluster, namespace, *flags, user="ann"):
    return as_owner(cluster, "run", "x", "--image=other/x", "-n", namespace, *flags, user=user)


def restrictions(cluster, namespace):
    found = cluster.get("resourcequotas,limitranges,networkpolicies", namespace=namespace)
    return sorted(f"{each['kind']} {each['metadata']['name']}" for each in found)


def labels(cluster, namespace):
    found = cluster.get("namespace", namespace)["metadata"]["labels"]
    return {key: value for key, value in found.items() if key != "kubernetes.io/metadata.name"}


def allowed_over_time(cluster, since):
    """Who may connect to shop's pods after each change to tenantry's policies there, in order."""
    path = "/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies"
    query = f"?watch=1&timeoutSeconds=1&resourceVersion={since['metadata']['resourceVersion']}"
    policies = {each["metadata"]["name"]: each["spec"] for each in since["items"]}
    states = []
    for line in cluster.kubectl("get", "--raw", path + query).stdout.splitlines():
        event = json.loads(line)
        policies[event["object"]["metadata"]["name"]] = event["object"]["spec"]
        if event["type"] == "DELETED":
            del policies[event["object"]["metadata"]["name"]]
        ours = [spec for name, spec in policies.items() if name.startswith("tenantry-")]
        rules = json.dumps(
            [spec.get("ingress") for spec in ours if "matchLabels" not in spec["podSelector"]]
        )
        peers = {peer for peer in ("edge", "shop") if f'"{peer}"' in rules}
        states.append(peers if ours else "anyone")
    return states


def policies_now(cluster):
    path = "/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies"
    return json.loads(cluster.kubectl("get", "--raw", path).stdout)


def test_adoption_under_audit_takes_nothing_away_and_loosens_nothing(project, cluster):
    assert "shop is not isolated" in deploy(project, enforcement="audit")
    assert restrictions(cluster, "shop") == ["NetworkPolicy theirs", "ResourceQuota theirs"]
    assert restrictions(cluster, "shop-lab") == []
    assert labels(cluster, "shop")[ENFORCE] == "baseline"
    assert cluster.can_i("auditor", "list", "pods", "-n", "shop")
    assert "violates PodSecurity" in run_pod(cluster, "shop", "--privileged").stderr


def test_pod_security_and_limits_only_warn(cluster):
    flags = ("--privileged", '--overrides={"spec":{"priorityClassName":"system-node-critical"}}')
    eventually(lambda: "priority class" in run_pod(cluster, "shop-lab", *flags).stderr)
    pod = run_pod(cluster, "shop-lab", *flags)
    service = as_owner(cluster, "create", "service", "nodeport", "x", "--tcp=80", "-n", "shop")
    policy = yaml.safe_dump(list(yaml.safe_load_all(THEIRS))[1])
    peers = as_owner(cluster, "create", "-n", "shop-lab", "-f", "-", input=policy)
    for answer, warning in (
        (pod, "would violate PodSecurity"),
        (pod, "this image's registry is not allowed"),
        (service, "this service type is not allowed"),
        (peers, "may name only pods of its own namespace"),
    ):
        assert answer.returncode == 0 and warning in answer.stderr, answer.stderr


def test_the_guards_and_the_other_tenants_limits_hold(cluster):
    refused = as_owner(cluster, "delete", "rolebinding", "tenantry-owners", "-n", "shop")
    assert refused.returncode and "tenantry manages this object" in refused.stderr
    words = ("create", "service", "nodeport", "x", "--tcp=80", "-n", "bank")
    refused = as_owner(cluster, *words, user="bob")
    assert refused.returncode and "this service type is not allowed" in refused.stderr


def test_a_tenant_cannot_put_itself_under_audit(cluster):
    # Even with a role that lets it change its Namespace, which `check` would refuse.
    grant = ("rolebinding", "all", "-n", "bank")
    cluster.kubectl("create", *grant, "--clusterrole=cluster-admin", "--user=bob")
    words = ("label", "namespace", "bank", "tenantry/enforcement=audit")
    eventually(lambda: "tenantry manages this" in as_owner(cluster, *words, user="bob").stderr)
    cluster.kubectl("delete", *grant)


def test_verify_and_drift_raise_no_alarm_and_call_nobody_isolated(project):
    report = project.tenantry("verify", "dev", "--format=json").json()
    assert report["underAudit"] == ["shop"]
    by_check = {each["id"]: each["tenants"] for each in report["checks"]}
    for check in ("access", "network", "limits", "MTB-PL1-BC-CPI-5", "MTB-PL1-CC-FNS-1"):
        assert by_check[check] == {"shop": "accepted", "bank": "passed"}, check
    project.tenantry("drift", "dev")


def test_an_audit_that_is_not_in_the_files_is_an_alarm(project, cluster):
    cluster.kubectl("label", "namespace", "bank", "tenantry/enforcement=audit")
    for command in ("verify", "drift"):
        result = project.tenantry(command, "dev", check=False)
        assert result.returncode == 1 and "tenantry/enforcement" in result.stdout, result.output
    cluster.kubectl("label", "namespace", "bank", "tenantry/enforcement-")


def test_enforcing_cuts_no_allowed_connection_on_the_way(project, cluster):
    before = policies_now(cluster)
    # The same deploy serves the next test.
    project.write("stacks/tenants/bank.yaml", json.dumps(BANK | {"stack": "team"}))
    deploy(project)
    states = allowed_over_time(cluster, before)
    assert len(states) > 3 and all(state == {"edge", "shop"} for state in states), states
    assert "ingress" not in cluster.get("networkpolicy", "tenantry-default-deny", "shop")["spec"]
    assert labels(cluster, "shop")[ENFORCE] == "restricted"
    assert "tenantry/enforcement" not in labels(cluster, "shop")


def test_a_tenant_that_only_moves_to_another_stack_is_not_released(project, cluster):
    assert not [each for each in project.state("dev") if each["urn"].endswith("Namespace::bank")]
    assert labels(cluster, "bank")["tenantry/tenant"] == "bank"
    assert "NetworkPolicy tenantry-default-deny" in restrictions(cluster, "bank")
    project.write("stacks/tenants/bank.yaml", json.dumps(BANK))


def test_going_back_lifts_the_protected_fence_as_one_and_restores_the_level(project, cluster):
    before = policies_now(cluster)
    output = deploy(project, enforcement="audit")
    assert "the pods that NetworkPolicy shop/theirs selects" in output
    *states, last = allowed_over_time(cluster, before)
    assert last == "anyone" and all(state == {"edge", "shop"} for state in states), states
    assert restrictions(cluster, "shop") == ["NetworkPolicy theirs", "ResourceQuota theirs"]
    assert labels(cluster, "shop")[ENFORCE] == "baseline"
    assert ENFORCE not in labels(cluster, "shop-lab")
    assert project.preview_steps("dev") == []


def workloads(cluster):
    found = cluster.get("deployments,persistentvolumeclaims", namespace="shop")
    return {each["metadata"]["uid"]: each["spec"] for each in found}


def test_a_release_names_what_relied_on_the_tenants_label_or_its_defaults(project, cluster):
    project.write("stacks/tenants/bank.yaml", json.dumps(BANK | {"namespaces": {"bank": {}}}))
    cluster.kubectl("create", "quota", "own", "--hard=requests.cpu=1", "-n", "bank-old")
    manifests = [config_map("settings", a="1"), claim("data"), deployment()]
    output = deploy(
        project,
        decommission="release",
        limits={},
        manifests=manifests,
        operators={"kubeless": {"watch": "*"}},
    )
    assert "bank-old leaves the tenant bank, so its connections to and from bank are cut" in output
    assert "ResourceQuota bank-old/own refuses each new pod" in output


def test_a_release_that_is_killed_or_refused_is_finished_by_the_next_deploy(project, cluster):
    before = workloads(cluster)
    assert len(before) >= 3
    cluster.kubectl("apply", "-f", "-", input=FROZEN)
    label = ("label", "configmap", "settings", "a=b", "-n", "shop")
    eventually(lambda: "frozen" in as_owner(cluster, *label).stderr)
    (project.stacks / "tenants/shop.yaml").unlink()
    assert "tenantry-kubeless-owners" in str(cluster.get("rolebindings", namespace="shop-lab"))
    kill_at(project, cluster, "shop", "DELETE", "limitranges")
    assert "LimitRange tenantry" in restrictions(cluster, "shop")
    assert "NetworkPolicy tenantry-allow" not in restrictions(cluster, "shop")
    assert "NetworkPolicy tenantry-allow" in restrictions(cluster, "shop-lab")
    assert "-owners" not in str(cluster.get("rolebindings", namespace="shop-lab"))

    result = project.up("dev", preview=False, check=False)
    output = " ".join(result.output.split())
    assert result.returncode and "release of Namespace shop is not finished" in output, output
    assert "it is frozen" in output and "Traceback" not in output
    assert labels(cluster, "shop-lab") == {}
    assert "which releases it" in project.tenantry("drift", "dev", check=False).stdout

    cluster.kubectl("delete", "-f", "-", input=FROZEN)
    eventually(lambda: cluster.kubectl(*label, "--dry-run=server", check=False).returncode == 0)
    project.tenantry("up", "dev", "--yes", "--prune")
    assert workloads(cluster) == before
    project.tenantry("drift", "dev")


def test_nothing_of_ours_is_left_and_all_that_was_there_is_back(cluster):
    assert labels(cluster, "shop") == BEFORE
    assert restrictions(cluster, "shop") == ["NetworkPolicy theirs", "ResourceQuota theirs"]
    assert not [key for key in managed(cluster) if "shop" in str(key) or "kubeless:" in str(key)]
    assert not cluster.can_i("ann", "list", "pods", "-n", "shop")
    assert cluster.can_i("auditor", "list", "pods", "-n", "shop")
    for what in ("namespace/shop", "configmap/settings", "pvc/data", "deployment/web"):
        shown = cluster.kubectl("get", what, "-n", "shop", "-o", "json", "--show-managed-fields")
        metadata = json.dumps(json.loads(shown.stdout)["metadata"])
        assert "tenantry" not in metadata and "pulumi" not in metadata, metadata
    settings = config_map("settings", a="2")
    cluster.apply(settings | {"metadata": {"name": "settings", "namespace": "shop"}})


def test_a_released_controller_keeps_its_rights_without_the_shared_half(cluster):
    pod = cluster.get("deployment", "kubeless-controller-manager", "shop")["spec"]["template"]
    account = f"system:serviceaccount:shop:{pod['spec']['serviceAccountName']}"
    assert cluster.can_i(account, "create", "deployments", "-n", "shop")
    assert not cluster.can_i(account, "create", "deployments", "-n", "bank")


def test_destroy_releases_too(project, cluster):
    project.pulumi("destroy", "--yes", "--skip-preview", "--stack", "dev")
    assert labels(cluster, "bank") == {} and restrictions(cluster, "bank") == []
    assert {kind for kind, _, _ in managed(cluster)} <= {"CustomResourceDefinition"}
    assert project.state("dev") == []
