"""Components' tenants against a platform's published locks, and against each other."""

import contextvars
import json
from pathlib import Path
from unittest import mock

import pytest

from tenantry.checks.inheritance import inheriting
from tenantry.checks.locks import broken_by_controller, broken_locks
from tenantry.checks.together import judge_together
from tenantry.errors import BadInput, Refusal
from tenantry.live.preflight.locks import check
from tenantry.objects.model import STACK, KubeObject, with_metadata
from tenantry.objects.published import RULES, RULES_HOLDER, rules_on
from tenantry.objects.selection import Selection, scoped
from tenantry.rollout.state import read_state
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.published import PlatformRules
from tenantry.spec.tenant import TenantSpec
from tenantry.spec.unknown import IN_USE, STAND_INS, TEXT
from tests.support.tenant_files import render_spec
from tests.support.tenants import binding, cluster_role, manifest, rendered, write_fleet

KANISTER = {"operators": {"kanister": {"crds": "open"}}}
NOTICE = manifest("v1", "ConfigMap", "notice", data={"who": "${tenant.name}/${tenant.namespace}"})
PEER = {"cidrs": ["203.0.113.0/24"], "ports": [443]}


def holder(rendering):
    return next(obj for obj in rendering.objects if obj.key == RULES_HOLDER)


def published(folder, base, tenants=None, files=None):
    """The locks, as a reader of the cluster gets them."""
    return rules_on(holder(rendered(write_fleet(folder, tenants or {}, base, files)))).locks


def said(locks, tenant, name="orders", others=None):
    found = broken_locks(locks, name, TenantSpec.model_validate(tenant), others or {})
    return "\n".join(map(str, found))


# The defaults, the locked path in them, a tenant that repeats it, and those that depart from it.
LOCKED = {
    "a value": (
        {"podSecurity": "restricted"},
        "podSecurity",
        {"podSecurity": "restricted"},
        [{"podSecurity": "baseline"}, {"namespaces": {"a": {}, "b": {"podSecurity": "baseline"}}}],
    ),
    "a quota": (
        {"quota": {"requests.cpu": 2}},
        'quota["requests.cpu"]',
        {"quota": {"requests.cpu": 2, "pods": 5}},
        [{"quota": {"requests.cpu": 900}}, {"quota": {"requests.cpu": None}}],
    ),
    "a map": (
        {"labels": {"team": "${tenant.name}", "tier": 1}},
        "labels",
        {"labels": {"team": "orders", "tier": "1"}},
        [
            {"labels": {"team": "shop", "tier": "1"}},
            {"labels": {"team": "orders", "tier": "1000m"}},
            {"labels": {"team": "orders", "tier": "1", "more": "x"}},
            {"namespaces": {"a": {"labels": {"tier": None}}}},
        ],
    ),
    "members": (
        {"viewers": {"groups": ["on-call"]}},
        "viewers",
        {"viewers": {"groups": ["on-call"]}},
        [
            {"viewers": {"groups": ["friends"]}},
            {"viewers": {"groups": ["on-call"], "users": ["x"]}},
        ],
    ),
    "a list that validation spells otherwise": (
        {"limits": {"registries": ["GHCR.io/acme/*"]}},
        "limits.registries",
        {"limits": {"registries": ["GHCR.io/acme/*"]}},
        [{"limits": {"registries": ["ghcr.io"]}}],
    ),
    "an entry of a list": (
        {"limits": {"storageClasses": ["fast"]}},
        "limits.storageClasses[0]",
        {"limits": {"storageClasses": ["fast"]}},
        [{"limits": {"storageClasses": ["slow"]}}],
    ),
    "a switch": (
        {"network": {"internal": False, "egress": {"web": PEER}}},
        "network",
        {"network": {"internal": False, "egress": {"web": PEER}}},
        [{"network": {"internal": True}}, {"network": {"egress": {"web": PEER, "all": PEER}}}],
    ),
    "an operator's setting": (
        {"operators": {"kanister": {"watch": "own"}}},
        "operators.kanister.watch",
        {"operators": {"kanister": {"watch": "own"}}},
        [
            {"operators": {"kanister": {"watch": ["orders"]}}},
            {"namespaces": {"orders": {"operators": {"kanister": None}}}},
        ],
    ),
    "all operators": (
        {"operators": {"kanister": {}}},
        "operators",
        {"operators": {"kanister": {}}},
        [{"operators": {"kanister": {}, "kubeless": {}}}],
    ),
}


@pytest.mark.parametrize("case", LOCKED)
def test_a_component_is_refused_what_a_file_is_refused(tmp_path, case):
    defaults, path, same, departing = LOCKED[case]
    base = {"tenantDefaults": defaults, "locked": [f"tenantDefaults.{path}"], **KANISTER}
    locks = published(tmp_path, base)
    assert said(locks, same) == ""
    for tenant in departing:
        assert f"tenantDefaults.{path} is locked in the platform's " in said(locks, same | tenant)
        with pytest.raises(BadInput, match="is locked at"):
            rendered(write_fleet(tmp_path, {"orders": tenant}, base))


@pytest.mark.parametrize("case", LOCKED)
def test_a_value_that_is_not_inherited_passes_only_if_the_default_is_the_locked_one(tmp_path, case):
    defaults, path, *_ = LOCKED[case]
    base = {"tenantDefaults": defaults, "locked": [f"tenantDefaults.{path}"], **KANISTER}
    assert ("; use " in said(published(tmp_path, base), {})) == (case != "a value")


def inherited(locks, **tenants):
    return inheriting(ClusterSpec(name="dev", tenants=tenants), PlatformRules(locks=locks))


@pytest.mark.parametrize("case", LOCKED)
def test_a_component_inherits_what_it_leaves_out_and_keeps_what_it_states(tmp_path, case):
    defaults, path, same, departing = LOCKED[case]
    base = {"tenantDefaults": defaults, "locked": [f"tenantDefaults.{path}"], **KANISTER}
    locks = published(tmp_path, base)
    bare = {"operators": {"kanister": {}}} if "operators" in defaults else {}
    for tenant in (bare, {"namespaces": {"orders": bare}}):
        result = said(locks, inherited(locks, orders=tenant).tenants["orders"])
        assert bool(result) == (case == "an entry of a list"), result
    for tenant in departing:
        assert "is locked" in said(locks, inherited(locks, orders=same | tenant).tenants["orders"])


def test_inheriting_keeps_secrets_and_takes_none_and_makes_locked_members_staff(tmp_path):
    repository = {"url": "https://example.com/r", "username": "me", "password": {"secret": "git"}}
    flux = {"interval": "1m0s", "repository": repository}
    defaults = {"viewers": {"groups": ["on-call", "${tenant.name}"]}, "operators": {"flux": flux}}
    locks = published(tmp_path, {"tenantDefaults": defaults, "locked": ["tenantDefaults"]})
    own = {"operators": {"flux": {"repository": repository | {"password": "hunter2"}}}}
    spec = inherited(locks, orders=own, bare={"operators": {"flux": {}}})
    mine, bare = (tenant.operators["flux"] for tenant in spec.tenants.values())
    assert (mine.interval, mine.repository.password.value) == ("1m0s", "hunter2")
    assert said(locks, spec.tenants["orders"]) == "" and bare.repository is None
    assert spec.staff.groups == ["on-call"]
    apart = (render_spec(inherited(locks, **{name: {}})) for name in "ab")
    assert together(*(scoped(each, [*each.spec.tenants]) for each in apart)) == ""


def test_a_value_that_a_preview_does_not_know_is_never_refused(tmp_path):
    limits = {"budget": {"requests.cpu": 6}}
    defaults = {"labels": {"a": "b"}, "quota": {"requests.cpu": 2}, "limits": limits}
    locks = published(tmp_path, {"tenantDefaults": defaults, "locked": ["tenantDefaults"]})
    number, any_quota = STAND_INS[1], STAND_INS[-2]
    preview = contextvars.Context()
    preview.run(IN_USE.set, True)
    for tenant in (
        {"labels": {"a": TEXT}, "quota": {"requests.cpu": number}},
        {"labels": {TEXT: TEXT}, "quota": any_quota},
    ):
        assert preview.run(said, locks, tenant) == ""
        assert "is locked" in said(locks, tenant)
    known = {"labels": {"a": TEXT}, "quota": {"requests.cpu": 3}}
    assert 'use "2"' in preview.run(said, locks, known)


def test_a_quota_is_compared_as_it_comes_out(tmp_path):
    base = {"tenantDefaults": {"quota": {"requests.cpu": "4000m"}}}
    locks = published(tmp_path, base | {"locked": ['tenantDefaults.quota["requests.cpu"]']})
    assert said(locks, {}) == said(locks, {"quota": {"requests.cpu": 4}}) == ""
    assert said(locks, {"quota": {"cpu": 900}}).endswith('base.yaml; use "4000m"')


def test_a_lock_on_one_tenant_holds_only_for_that_one(tmp_path):
    shop = {"namespaces": {"shop": {}, "db": {"podSecurity": "restricted"}}, "quota": {"pods": 7}}
    paths = ["tenants.shop.quota.pods", "tenants.shop.namespaces"]
    files = {"clusters/dev.yaml": {"locked": paths}}
    locks = published(tmp_path, {}, {"shop": shop}, files)
    assert said(locks, {"podSecurity": "baseline"}) == said(locks, shop, "shop") == ""
    assert said(locks, {}, "shop").endswith('dev.yaml; use "7"')
    assert "use one of the namespaces shop, db" in said(locks, {"namespaces": {"x": {}}}, "shop")
    weaker = shop | {"namespaces": {"db": {"podSecurity": "baseline"}}}
    assert 'use "restricted"' in said(locks, weaker, "shop")


@pytest.mark.parametrize(
    ("layer", "is_refused"),
    [
        ({"locked": ["tenants"]}, True),
        ({"tenantDefaults": {"runsOn": []}, "locked": ["tenantDefaults.runsOn"]}, True),
        ({"tenantDefaults": {"runsOn": ["dev"]}, "locked": ["tenantDefaults.runsOn"]}, False),
    ],
)
def test_some_locks_leave_no_room_for_a_programs_tenant(tmp_path, layer, is_refused):
    locks = published(tmp_path, {}, {"shop": {}}, {"clusters/dev.yaml": layer})
    assert ("put the tenant in those files" in said(locks, {})) == is_refused


def test_locked_manifests_are_published_without_their_secrets(tmp_path):
    secret = manifest("v1", "Secret", "pull", stringData={"token": "hunter2"})
    defaults = {"manifests": ["all/note.yaml", secret]}
    base = {"tenantDefaults": defaults, "locked": ["tenantDefaults"]}
    locks = published(tmp_path, base, files={"all/note.yaml": NOTICE})
    assert "hunter2" not in repr(locks)
    mine = [NOTICE | {"data": {"who": "orders/orders"}}, secret | {"stringData": {"token": "x"}}]
    assert said(locks, {"manifests": mine}) == ""
    assert '"who": "orders/orders"' in said(locks, {"manifests": [NOTICE, mine[1]]})
    assert "quota: tenantDefaults is locked" in said(locks, {"quota": {"pods": 1}})


def test_a_password_that_no_tenant_takes_yet_is_not_published(tmp_path):
    defaults = {"operators": {"flux": {"repository": {"password": "hunter2"}}}}
    base = {"tenantDefaults": defaults, "locked": ["tenantDefaults.operators"]}
    locks = published(tmp_path, base)
    assert locks and "hunter2" not in repr(locks)


@pytest.mark.parametrize(
    ("stack", "own_lock", "is_refused"),
    [("fleet/shop", False, False), ("team/dev", True, False), ("team/dev", False, True)],
)
def test_which_files_are_held_to_published_locks(
    tmp_path, monkeypatch, stack, own_lock, is_refused
):
    def files(level, is_locked):
        locked = ["tenantDefaults.podSecurity"] if is_locked else []
        base = {"tenantDefaults": {"podSecurity": level}, "locked": locked}
        return rendered(write_fleet(Path("stacks"), {"shop": {}}, base))

    monkeypatch.chdir(tmp_path)
    live = with_metadata(holder(files("restricted", True)).body, None, {STACK: "fleet/dev"})
    selection = scoped(files("baseline", own_lock), ["shop"])
    snapshot = mock.MagicMock(get={RULES_HOLDER: KubeObject(live)}.get)
    result = mock.Mock(snapshot=snapshot, refusals=[])
    check(mock.Mock(selection=selection, stacks=[stack], earlier={}), result)
    assert ('use "restricted"' in "".join(map(str, result.refusals))) == is_refused


def test_a_locked_budget_covers_the_namespaces_that_others_deploy(tmp_path):
    limits = {"budget": {"requests.cpu": 6}, "maxNamespaces": 2}
    base = {"tenantDefaults": {"limits": limits}, "locked": ["tenantDefaults.limits"]}
    locks, small = published(tmp_path, base), {"requests.cpu": "1"}
    assert said(locks, {}, others={"a": small}) == ""
    assert "over the budget of 6" in said(locks, {}, others={"a": {"requests.cpu": "3"}})
    assert "has 3 namespaces" in said(locks, {}, others={"a": small, "b": small})
    assert 'use "6"' in said(locks, {"limits": {"budget": {"requests.cpu": 9}}})


def test_a_lone_controller_is_held_only_to_what_it_sets(tmp_path):
    defaults = {"labels": {"a": "b"}, "operators": {"kanister": {"watch": "own"}}}
    base = {"tenantDefaults": defaults, "locked": ["tenantDefaults"], **KANISTER}
    locks = published(tmp_path, base)

    def paths(**operators):
        found = broken_by_controller(locks, "orders", TenantSpec(operators=operators))
        return [problem.path[2:] for problem in found]

    assert paths(kanister={"watch": "own"}) == []
    assert paths(kanister={"watch": ["orders"]}) == [("operators", "kanister", "watch")]
    assert paths(kubeless={}) == [("operators", "kubeless")]


def test_what_is_published_is_the_same_from_any_directory(tmp_path, monkeypatch):
    files = {"clusters/dev.yaml": {"locked": ["tenants"]}}
    locks = published(tmp_path / "stacks", {}, {"shop": {}}, files)
    monkeypatch.chdir(tmp_path)
    assert locks == published(Path("stacks"), {}) and locks[0].file == "clusters/dev.yaml"


def test_only_locks_on_tenants_are_published(tmp_path):
    base = {"vars": {"a": "b"}, "locked": ["vars.a"]}
    assert RULES not in holder(rendered(write_fleet(tmp_path, {"shop": {}}, base))).annotations


def test_long_rules_fit_and_unreadable_ones_are_no_free_pass(tmp_path):
    notes = {f"note-{number}": "x" * 200 for number in range(1500)}
    base = {"tenantDefaults": {"annotations": notes}, "locked": ["tenantDefaults.annotations"]}
    obj = holder(rendered(write_fleet(tmp_path, {}, base)))
    assert len(obj.annotations[RULES]) < 100_000 and rules_on(obj).locks[0].value == notes
    later = KubeObject(with_metadata(obj.body, None, {RULES: '{"ofALaterRelease": {}}'}))
    assert rules_on(later).locks == []
    with pytest.raises(Refusal, match="cannot read the annotation tenantry/rules"):
        rules_on(KubeObject(with_metadata(obj.body, None, {RULES: "oops"})))


def component(name, namespace=None, controller=False, **settings):
    if namespace:
        settings = settings | {"namespaces": {namespace: {}}}
    spec = ClusterSpec(name="dev", tenants={name: settings})
    return Selection(render_spec(spec), False, {name}, controller)


def together(*selections):
    return "\n".join(map(str, judge_together(selections)))


CLAIM = manifest(
    "v1",
    "PersistentVolumeClaim",
    "data",
    spec={
        "volumeName": "disk",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    },
)
TOKEN = manifest("v1", "Secret", "token", stringData={"token": {"secret": "token"}})
HOST = {"limits": {"hostnames": ["www.example.com"]}}


@pytest.mark.parametrize(
    ("shop", "bank", "expected"),
    [
        (
            {"network": {"egress": {"api": {"tenant": "bank", "ports": [80]}}}},
            {"network": {"ingress": {"api": {"namespace": "shop", "ports": [80]}}}},
            "shop can connect to bank's pods",
        ),
        ({"manifests": [CLAIM]}, {"manifests": [CLAIM]}, "both claim the volume disk"),
        ({"manifests": [TOKEN]}, {"manifests": [TOKEN]}, "takes the secret token"),
        (HOST, HOST, "overlaps"),
        ({}, {"namespace": "shop"}, 'the tenant shop also claims the namespace "shop"'),
    ],
)
def test_what_passes_alone_is_found_together(shop, bank, expected):
    first, second = component("shop", **shop), component("bank", **bank)
    assert together(first, component("idle")) == together(second, component("idle")) == ""
    assert expected in together(first, second)


def test_a_declared_connection_passes_across_a_tenants_components():
    way_in = {"tenant": "shop", "ports": [80], "reason": "orders"}
    shop = component("shop", network={"egress": {"api": {"tenant": "bank", "ports": [80]}}})
    bank = component("bank", network={"ingress": {"api": way_in}})
    assert together(shop, bank, component("bank", "vault")) == ""
    silent = component("bank", "vault", network={"ingress": {"api": way_in | {"reason": None}}})
    assert "bank's pods in vault" in together(shop, bank, silent)


def test_one_components_sharing_does_not_reach_the_tenants_others():
    guest = {"viewers": {"groups": ["shop"]}}
    sharing = {"shop": {"groups": ["shop"], "role": "view", "reason": "audit"}}
    parts = component("shop", owners={"groups": ["shop"]}), component("b", **guest, sharing=sharing)
    assert together(*parts, component("b", "vault")) == ""
    assert "is a member of both" in together(*parts, component("b", "vault", **guest))


def test_a_budget_covers_all_of_a_tenants_components():
    shop = component("shop", limits={"budget": {"requests.cpu": 9}})
    assert together(shop, component("shop", "db")) == ""
    assert "add up to 12" in together(component("shop", "a"), shop, component("shop", "b"))


def test_a_lone_controller_belongs_to_its_namespaces_tenant():
    def backups(owners):
        settings = {"operators": {"kanister": {}}, "owners": {"groups": [owners]}}
        return component("db", "db", True, **settings)

    shop = component("shop", "db", owners={"groups": ["shop"]})
    bank = component("bank", owners={"groups": ["bank"]})
    assert together(backups("shop"), shop, bank) == ""
    assert 'group "bank" is a member of both' in together(backups("bank"), shop, bank)


def test_components_are_proven_with_the_files_beside_them(tmp_path):
    store = manifest("external-secrets.io/v1", "ClusterSecretStore", "vault", spec={})
    everyone = {"kind": "Group", "name": "system:authenticated"}
    nodes = [cluster_role("nodes", "", "nodes", "list"), binding("nodes", "nodes", everyone)]
    lent = {"addon": "common", "role": "nodes", "reason": "dashboards"}
    base = {
        "addons": {"common": {"manifests": [store, *nodes]}},
        "tenantDefaults": {"podSecurity": "restricted", "sharing": {"nodes": lent}},
        "locked": ["tenantDefaults.podSecurity"],
    }
    shared = {"sharing": {"vault": {"secretStore": "vault", "reason": "one vault"}}}
    files = scoped(rendered(write_fleet(tmp_path, {"shop": shared}, base)), ["shared"])
    assert together(files, component("orders", **shared)) == ""
    assert "can use ClusterSecretStore vault" in together(files, component("orders"))
    assert "is locked" in together(component("orders", podSecurity="baseline", **shared), files)
    assert "shop also claims" not in together(files, component("shop", **shared))
    assert 'also claims the namespace "shop"' in together(files, component("x", "shop", **shared))


def test_a_state_tells_the_files_objects_from_those_of_components():
    def resource(types, name, parent=None, **more):
        urn = f"urn:pulumi:dev::p::{types}::{name}"
        return {"urn": urn, "type": types.rpartition("$")[2], "parent": parent, **more}

    resources = [resource("pulumi:pulumi:Stack", "p-dev", outputs={"cluster": "dev"})]
    for kind, name in (("Cluster", "dev"), ("Cluster", "mine"), ("Manifests", "app")):
        top = resource(f"tenantry:index:{kind}", name, resources[0]["urn"])
        stamp = {"annotations": {"tenantry/stack": "p/dev"}}
        inputs = manifest("v1", "ConfigMap", name, "shop", stamp)
        types = f"tenantry:index:{kind}$kubernetes:core/v1:ConfigMap"
        resources += [top, resource(types, f"shop/{name}", top["urn"], inputs=inputs)]
    state = read_state(json.dumps({"deployment": {"resources": resources}}))
    assert sorted(key.name for key in state.beside_files) == ["app", "mine"]
