import pytest

from tenantry.objects.model import key_of
from tenantry.operators.catalog import known_operators
from tenantry.plan import steps
from tenantry.plan.fields import changed_fields
from tenantry.plan.immutable import forcing_replacement
from tests.support.fleet_diff import addon, diff, manifest
from tests.support.skeletons import completed

RBAC = "rbac.authorization.k8s.io/v1"
ADMISSION = "admissionregistration.k8s.io/v1"
CLAIM = """manifests:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: db}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, %s}
"""
EGRESS = "network: {egress: {db: {cidrs: [%s], ports: [%s]}}}"


def risks(report):
    return [f"{risk['type']}: {risk['message']}" for risk in report["risks"]]


def assert_found(found, expected):
    assert len(found) == bool(expected) and (not expected or expected in found[0]), found


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", None, "dataLoss: is deleted with everything in it; the deploy will refuse"),
        ("decommission: keep", None, None),
        ("", "decommission: delete", "deletion: is marked for deletion"),
        (CLAIM % "", "", "dataLoss: is deleted with its data; the deploy will refuse"),
        (
            CLAIM % "storageClassName: a",
            CLAIM % "storageClassName: b",
            "the deploy will refuse",
        ),
        (None, "", None),
        (None, "podSecurity: baseline", "weakerPolicy: Pod Security is baseline"),
        ("", "podSecurity: baseline", "weakerPolicy: Pod Security goes from restricted to"),
        ("podSecurity: baseline", "", None),
        ("", "quota: {requests.memory: 9000Mi}", "requests.memory rises from 8Gi to 9000Mi"),
        ("", "quota: {requests.memory: 8000Mi}", None),
        ("", "quota: {pods: null}", "weakerPolicy: pods is no longer limited"),
        ("limitRange: {max: {cpu: 1}}", "limitRange: {max: {cpu: 2}}", "max cpu rises"),
        ("limitRange: {min: {cpu: 20m}}", "limitRange: {min: {cpu: 10m}}", "min cpu falls"),
        ("limitRange: {max: {cpu: 2}}", "limitRange: {max: {cpu: 1}}", None),
        ("", EGRESS % ("192.0.2.0/24", 5432), "allows traffic to 192.0.2.0/24 on 5432/TCP"),
        (EGRESS % ("192.0.2.0/25", 80), EGRESS % ("192.0.2.0/24", 80), "192.0.2.0/24"),
        (EGRESS % ("192.0.2.0/24", "1-90"), EGRESS % ("192.0.2.0/25", 80), None),
        ("viewers: {users: [a]}", "viewers: {users: [a, b]}", "grants ClusterRole view to User b"),
        ("viewers: {users: [a, b]}", "viewers: {users: [a]}", None),
        ("limits: {registries: [a.example]}", "", "limits.registries no longer applies"),
        ("", "limits: {registries: [a.example]}", None),
        ("limits: {registries: [a.example/x]}", "limits: {registries: [a.example]}", "now allows"),
        ("limits: {registries: [a.example]}", "limits: {registries: [a.example/x]}", None),
        ("", "limits: {hostnames: [a.example]}", "limits.hostnames now allows a.example"),
        ("limits: {hostnames: [a.example]}", "", None),
        ("limits: {nodeSelector: {pool: a}}", "", "no longer requires pool=a"),
        ("viewers: {users: [a]}", "", "deletion: is deleted"),
    ],
)
def test_a_tenants_change(tmp_path, old, new, expected):
    before = {"tenants/other": ""} | ({} if old is None else {"tenants/shop": old})
    report = diff(tmp_path, before, {"tenants/shop": new}, "--format", "json").json()
    assert report["changed"] == ["dev"]
    assert_found(risks(report), expected)


def test_a_marked_tenant_is_deleted_or_left_as_the_base_said(tmp_path):
    before = {"tenants/a": "decommission: delete", "tenants/b": "decommission: keep"}
    change = {"tenants/a": None, "tenants/b": None}
    report = diff(tmp_path, before, change, "--format", "json").json()
    assert risks(report) == ["dataLoss: is deleted with everything in it"]
    changes = report["entries"][0]["changes"]
    actions = {(o["tenant"], change["action"]) for change in changes for o in change["objects"]}
    assert actions == {("a", "delete"), ("b", "keep")}


def test_an_addons_data_stays_unless_it_is_marked(tmp_path):
    before = addon(manifest("Namespace", "tools"), completed(manifest("PersistentVolumeClaim")))
    report = diff(tmp_path, before, {"base": None}, "--format", "json").json()
    assert (report["counts"]["keep"], report["counts"]["delete"], report["risks"]) == (2, 0, [])


def test_the_worst_comes_first(tmp_path):
    before = {"tenants/a": "", "tenants/z": ""}
    text = diff(tmp_path, before, {"tenants/a": "podSecurity: baseline", "tenants/z": None}).out
    assert text.index("tenant z leaves") < text.index("tenant a changes") < text.index("DATA LOSS")
    assert text.index("DATA LOSS") < text.index("Weaker policy")


def role(*rules):
    listed = [{"apiGroups": [""], "resources": [r], "verbs": [v], **more} for r, v, more in rules]
    return manifest("ClusterRole", api=RBAC, rules=listed)


def binding(name):
    role = {"kind": "ClusterRole", "name": name}
    subjects = [{"kind": "Group", "name": "ops"}]
    return manifest("ClusterRoleBinding", api=RBAC, roleRef=role, subjects=subjects)


def policy(*checks, **more):
    spec = {"validations": [{"expression": check} for check in checks], **more}
    return manifest("ValidatingAdmissionPolicy", api=ADMISSION, spec=spec)


def enforcement(action):
    spec = {"validationActions": [action]}
    return manifest("ValidatingAdmissionPolicyBinding", api=ADMISSION, spec=spec)


def webhook(mode):
    hooks = [{"name": "gate", "failurePolicy": mode}]
    return manifest("ValidatingWebhookConfiguration", api=ADMISSION, webhooks=hooks)


def network(**spec):
    return manifest("NetworkPolicy", api="networking.k8s.io/v1", spec={"podSelector": {}, **spec})


def deployment(label, replicas=1):
    spec = {"selector": {"matchLabels": {"app": label}}, "replicas": replicas}
    return manifest("Deployment", api="apps/v1", spec=spec)


def config(value, **more):
    return manifest("ConfigMap", data={"key": value}, **more)


ONE = {"resourceNames": ["one"]}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (role(("pods", "get", {})), role(("pods", "*", {})), "newRights: allows * on pods"),
        (role(("*", "*", {})), role(("pods", "get", {})), None),
        (role(("secrets", "get", ONE)), role(("secrets", "get", {})), "allows get on secrets"),
        (role(("secrets", "get", {})), role(("secrets", "get", ONE)), None),
        (policy("a", "b"), policy("a"), "weakerPolicy: 1 of its checks"),
        (policy("a"), policy("a", "b"), None),
        (policy("a"), policy("a", failurePolicy="Ignore"), "admits requests when it fails"),
        (policy("a"), policy("a", matchConditions=[{"name": "x"}]), "may let requests past"),
        (enforcement("Deny"), enforcement("Warn"), "no longer denies"),
        (enforcement("Warn"), enforcement("Deny"), None),
        (webhook("Fail"), webhook("Ignore"), "the webhook gate: admits"),
        (network(), network(ingress=[{}]), "from anywhere on every port"),
        (network(policyTypes=["Ingress", "Egress"]), network(), "no longer restricts egress"),
        (deployment("a"), deployment("b"), "replacement: spec.selector cannot change"),
        (deployment("a"), deployment("a", 2), None),
        (config("a"), config("b"), None),
        (config("a", immutable=True), config("b", immutable=True), "replacement: data"),
    ],
)
def test_an_objects_change(old, new, expected):
    key, changed = key_of(old), changed_fields(old, new)
    step = steps.updated(
        key, old, new, changed, forcing_replacement(key, old, changed), known_operators()
    )
    assert_found([f"{danger}: {message}" for danger, message in step.risks], expected)


def test_a_new_role_is_a_replacement_and_a_new_right(tmp_path):
    report = diff(tmp_path, addon(binding("view")), addon(binding("admin")), "--format", "json")
    replacement, right = risks(report.json())
    assert replacement.startswith("replacement: roleRef")
    assert "admin in the whole cluster to Group ops, in place of ClusterRole view" in right


@pytest.mark.parametrize("guard", [network(), policy("a")])
def test_deleting_a_policy_weakens(tmp_path, guard):
    report = diff(tmp_path, addon(guard), {"base": None}, "--format", "json").json()
    assert [risk["type"] for risk in report["risks"]] == ["deletion", "weakerPolicy"]


def crd(*fields):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": "Toy", "plural": "toys"}
    spec = {"group": "x.example", "scope": "Namespaced", "names": names, "versions": [version]}
    api = "apiextensions.k8s.io/v1"
    return addon(manifest("CustomResourceDefinition", "toys.x.example", api, spec=spec))


def pinned(digit):
    pin = {"url": "https://files.example/crds.yaml", "sha256": f"a{digit}" * 32}
    return {"base": {"operators": {"kubeless": {"crds": [pin]}}}}


def test_a_crds_many_findings_are_folded_and_its_waiver_named(tmp_path):
    wide = crd("a", *(f"f{i}" for i in range(118)))
    *first, last = risks(diff(tmp_path, wide, crd("a"), "--format", "json").json())
    assert len(first) == 3
    assert "and 115 more (115 existingFieldRemoval); the waiver toys.x.example/release/sha-" in last


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (crd("a", "b"), crd("a"), "toys.x.example/v1/existingFieldRemoval/b"),
        (crd("a"), crd("a", "b"), "compatibly"),
        (crd("a"), {"base": None}, "it stays in the cluster"),
        (pinned(1), pinned(2), "its pinned file changes"),
    ],
)
def test_a_crds_change(tmp_path, old, new, expected):
    user = {"tenants/fn": "operators: {kubeless: {}}"}
    report = diff(tmp_path, user | old, new, "--format", "json").json()
    assert report["counts"]["delete"] == 0 and report["risks"]
    assert all(risk.startswith("crdChange") and expected in risk for risk in risks(report))
