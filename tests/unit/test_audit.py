"""`enforcement: audit`: what is rendered, proven and reported, and who may ask for it."""

import json

import pytest

from tenantry.checks.app import judge_app
from tenantry.checks.inheritance import inheriting
from tenantry.checks.judge import judge_access, live_objects
from tenantry.checks.rules import broken_rules
from tenantry.objects.app import AppNamespace, render_app
from tenantry.objects.published import RULES_HOLDER, rules_on
from tenantry.operators.catalog import known_operators
from tenantry.spec.app import ManifestsSpec
from tenantry.spec.cluster import ClusterSpec
from tests.support.fleet_diff import diff, manifest
from tests.support.isolation import verdict_of
from tests.support.stacks import stacks as stacks
from tests.support.tenants import binding

AUDIT = "enforcement: audit\n"
NODE_PORT = manifest("Service", spec={"type": "NodePort", "ports": [{"port": 80}]})
OPEN = manifest(
    "NetworkPolicy", api="networking.k8s.io/v1", spec={"podSelector": {}, "ingress": [{}]}
)


def restrictions(stacks, namespace):
    kinds = ("ResourceQuota", "LimitRange", "NetworkPolicy")
    objects = stacks.rendering().objects
    return {o.key.name: o for o in objects if o.key.kind in kinds and o.key.namespace == namespace}


def test_one_namespace_is_under_audit_and_its_sibling_is_enforced(stacks):
    own = "owners: {users: [ann]}\nnamespaces: {old: {enforcement: audit}, new: {}}"
    objects = stacks.write({"tenants/shop": own}).objects()
    old, new = (objects[f"Namespace {name}"]["metadata"]["labels"] for name in ("old", "new"))
    assert old.keys() - new.keys() == {"tenantry/enforcement"}
    assert new.keys() - old.keys() == {"pod-security.kubernetes.io/enforce"}
    assert "RoleBinding old/tenantry-owners" in objects
    assert not restrictions(stacks, "old") and "tenantry-default-deny" in restrictions(
        stacks, "new"
    )


def test_only_the_policy_of_an_operators_closed_pods_stays(stacks):
    stacks.write({"tenants/shop": f"{AUDIT}operators: {{argocd: {{}}, flux: {{}}}}"})
    (policy,) = restrictions(stacks, "shop").values()
    spec = policy.body["spec"]
    assert spec["policyTypes"] == ["Ingress"]
    assert "tenantry/closed" in spec["podSelector"]["matchLabels"]
    (to_anyone,) = (rule["ports"] for rule in spec["ingress"] if "from" not in rule)
    assert to_anyone and 6379 not in [each["port"] for each in to_anyone]


def test_a_policy_among_the_manifests_waits_with_a_warning(stacks):
    stacks.write({"tenants/shop": json.dumps({"enforcement": "audit", "manifests": [OPEN]})})
    assert not restrictions(stacks, "shop")
    assert "is not deployed while" in stacks.rendering().warnings[0].message


@pytest.mark.parametrize(
    ("own", "said"),
    [
        ({"manifests": [NODE_PORT]}, "limits.serviceTypes allows"),
        ({"limits": {"budget": {"pods": 150}}}, "over the budget of 150"),
        ({"limits": {"maxNamespaces": 1}}, "limits.maxNamespaces allows 1"),
    ],
)
def test_limits_only_warn(stacks, own, said):
    def write(enforcement):
        namespaces = {"shop": {"enforcement": enforcement}, "lab": {}}
        stacks.write({"tenants/shop": json.dumps(own | {"namespaces": namespaces})})

    write("enforce")
    assert said in stacks.error()
    write("audit")
    (warning,) = stacks.rendering().warnings
    assert warning.message.startswith("once the audit ends: ") and said in warning.message


def test_the_enforced_namespaces_are_still_held_to_the_budget(stacks):
    own = "limits: {budget: {pods: 150}}\nnamespaces: {a: {enforcement: audit}, b: {}, c: {}}"
    assert "(b 100, c 100)" in stacks.write({"tenants/shop": own}).error()


def test_no_report_calls_it_isolated(stacks):
    stacks.write({"tenants/shop": f"{AUDIT}podSecurity: privileged\nowners: {{users: [ann]}}"})
    stacks.write({"tenants/bank": ""})
    text = stacks.run("check")
    assert "stacks/tenants/shop.yaml:1: shop is not isolated" in text and "privileged" in text
    assert "dev: under audit" in text and "not isolated while under audit: shop\n" in text
    (cluster,) = json.loads(stacks.run("check", "--format", "json"))["clusters"]
    assert (cluster["status"], cluster["underAudit"]) == ("under audit", ["shop"])
    assert [(each["kind"], each["tenant"]) for each in cluster["exceptions"]] == [("audit", "shop")]
    stacks.run("report", "--output", "fleet.html")
    page = (stacks.root.parent / "fleet.html").read_text()
    assert "<b>Not isolated</b>" in page and "<b>Isolated</b>" not in page
    assert '<div class="islands"><span data-item>bank</span></div>' in page


def test_another_tenant_that_lets_it_in_must_still_say_why(tmp_path):
    ingress = "network: {ingress: {lb: {cidrs: [10.0.0.0/8], ports: [80]%s}}}"
    assert not verdict_of(tmp_path, bank=ingress % "").findings
    (finding,) = verdict_of(tmp_path, shop=AUDIT, bank=ingress % "").findings
    assert "shop can connect to bank's pods" in finding.headline
    assert "under audit" in finding.remedy
    assert not verdict_of(tmp_path, shop=AUDIT, bank=ingress % ", reason: Public").findings


def test_a_connection_into_it_is_an_edge_and_no_finding(tmp_path):
    egress = "network: {egress: {shop: {tenant: shop, ports: [80]}}}"
    verdict = verdict_of(tmp_path, shop=AUDIT, bank=egress)
    assert not (verdict.findings or verdict.warnings)
    assert [(edge.source, edge.target) for edge in verdict.edges] == [("bank", "shop")]


@pytest.mark.parametrize(
    ("user", "namespace", "kinds"),
    [("eve", "shop", []), ("eve", "bank", ["outsider"]), ("bob", "shop", ["cross-tenant"])],
)
def test_a_live_binding_passes_only_for_an_outsider_under_audit(stacks, user, namespace, kinds):
    rendering = stacks.write(
        {"tenants/shop": AUDIT, "tenants/bank": "owners: {users: [bob]}"}
    ).rendering()
    planted = binding("old", "view", {"kind": "User", "name": user}, namespace)
    objects = [*rendering.objects, *live_objects([planted], ())]
    assert [finding.kind for finding in judge_access(objects, rendering.spec).findings] == kinds


WAYS = {
    "tenant": {"tenants/shop": AUDIT},
    "namespace": {"tenants/shop": "namespaces: {a: {}, b: {enforcement: audit}}"},
    "override": {"tenants/shop": "overrides: {dev: {enforcement: audit}}"},
    "tier": {"tenants/shop": "extends: [old]", "tiers/old": AUDIT},
}
RULES = {
    "ceilings: {quota: {pods: 500}}": "ceiling",
    "ceilings: {tiers: [old]}": "ceiling",
    "tenantDefaults: {podSecurity: restricted}\nlocked: [tenantDefaults.podSecurity]": "locked",
    "tenantDefaults: {enforcement: enforce}\nlocked: [tenantDefaults.enforcement]": "locked",
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("rule", RULES)
def test_a_ceiling_or_a_lock_forbids_it_in_the_tenants_file(stacks, rule, way):
    stacks.write({"tiers/old": "labels: {a: b}"} | WAYS[way]).rendering()
    error = stacks.write({"base": rule}).error()
    assert RULES[rule] in error and "enforcement" in error
    assert error.startswith(("stacks/tenants/shop.yaml:1: ", "stacks/tiers/old.yaml:1: "))


@pytest.mark.parametrize("rule", list(RULES)[:3])
def test_the_platform_may_set_it_and_no_more_follows_from_that(stacks, rule):
    granted = "tenants: {shop: {namespaces: {a: {enforcement: audit}}}}"
    files = {"base": rule, "tiers/old": "", "clusters/dev": granted}
    stacks.write(files | {"tenants/shop": "namespaces: {a: {}, b: {}}"})
    assert not restrictions(stacks, "a") and restrictions(stacks, "b")
    assert "namespaces.b.enforcement" in stacks.write(WAYS["namespace"]).error()


def said_of_a_component(stacks, base, own=None):
    objects = stacks.write({"base": base, "tiers/old": ""}).rendering().objects
    rules = rules_on(next(obj for obj in objects if obj.key == RULES_HOLDER))
    tenants = {"shop": own or {"enforcement": "audit"}}
    spec = inheriting(ClusterSpec(name="dev", tenants=tenants), rules)
    return " ".join(map(str, broken_rules(rules, "shop", spec.tenants["shop"], {})))


@pytest.mark.parametrize("rule", RULES)
def test_the_published_rules_forbid_it_in_a_component(stacks, rule):
    said = said_of_a_component(stacks, rule)
    assert "tenants.shop.enforcement" in said and RULES[rule] in said


@pytest.mark.parametrize("rule", list(RULES)[:3])
def test_a_release_is_the_platforms_to_give_as_well(stacks, rule):
    said = said_of_a_component(stacks, rule, {"decommission": "release"})
    assert "tenants.shop.decommission" in said and RULES[rule] in said
    for own in ("decommission: release", "namespaces: {a: {}, b: {decommission: release}}"):
        error = stacks.write({"tenants/shop": own}).error()
        assert error.startswith("stacks/tenants/shop.yaml:1: ") and RULES[rule] in error
        assert "use keep or delete, or have the platform set tenants.shop." in error
    granted = "tenants: {shop: {namespaces: {b: {decommission: release}}}}"
    assert stacks.write({"clusters/dev": granted}).rendering()


def test_a_lock_can_give_it_to_components(stacks):
    base = """
ceilings: {podSecurity: baseline}
tenantDefaults: {enforcement: audit, podSecurity: baseline}
locked: [tenantDefaults.enforcement, tenantDefaults.podSecurity]
"""
    assert said_of_a_component(stacks, base) == ""


@pytest.mark.parametrize(("own", "is_refused"), [("", True), (AUDIT, False)])
def test_an_app_is_only_warned_and_deploys_its_own_policy(stacks, own, is_refused):
    objects = stacks.write({"tenants/shop": own}).rendering().objects
    home = AppNamespace("shop", {obj.key: obj for obj in objects})
    spec = ManifestsSpec(namespace="shop", objects=[NODE_PORT, OPEN])
    app = render_app(spec, home, known_operators())
    verdict = judge_app(app, home)
    assert {obj.key.kind for obj in app.objects} == {"Service", "NetworkPolicy"}
    assert bool(app.rendering.faults) == bool(verdict.findings) == is_refused
    assert bool(app.rendering.warnings) == bool(verdict.warnings) != is_refused


@pytest.mark.parametrize("mark", ["", "decommission: keep"])
def test_diff_shows_the_loosening_and_the_fence_goes_whatever_its_mark(tmp_path, mark):
    shown = diff(tmp_path, {"tenants/shop": mark}, {"tenants/shop": AUDIT + mark}).out
    assert "goes under audit, so its tenant is not isolated" in shown.partition("Risks")[2]
    assert "4 to delete, 1 to update" in shown


def test_enforcing_is_no_risk(tmp_path):
    run = diff(tmp_path, {"tenants/shop": AUDIT}, {"tenants/shop": ""}, "--format=json")
    assert run.json()["risks"] == []
