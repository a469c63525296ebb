"""`decommission: release`: where it is valid, and what the plan makes of it."""

import json

import pytest

from tenantry.objects.model import DECOMMISSION, namespace_key
from tenantry.plan.compare import plan_cluster
from tenantry.plan.model import Action
from tests.support.fleet_diff import manifest
from tests.support.isolation import RBAC
from tests.support.living import claim
from tests.support.stacks import stacks as stacks

OWN_BINDING = manifest(
    "RoleBinding",
    api=f"{RBAC}/v1",
    roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"},
    subjects=[{"kind": "ServiceAccount", "name": "default"}],
)
MARKED = {"metadata": {"name": "it", "annotations": {DECOMMISSION: "release"}}}


def plan(stacks, before, after=None):
    """The step of each of a tenant's objects, as it goes from `before` to `after` or leaves."""
    old = stacks.write({"tenants/shop": json.dumps(before)}).rendering()
    (stacks.root / "tenants/shop.yaml").unlink()
    new = stacks.write({"tenants/shop": json.dumps(after)} if after else {}).rendering()
    return {str(at.key): step for step, at in plan_cluster(old, new).steps if at.tenant}


def deleted(steps):
    return {name for name, step in steps.items() if step.action is Action.DELETE}


def test_only_tenantrys_controls_and_what_is_marked_delete_go(stacks):
    scratch = claim("scratch", {"annotations": {DECOMMISSION: "delete"}})
    own = {"decommission": "release", "owners": {"users": ["ann"]}}
    steps = plan(stacks, own | {"manifests": [claim("data"), scratch, OWN_BINDING]})
    assert deleted(steps) == {
        "LimitRange shop/tenantry",
        "NetworkPolicy shop/tenantry-allow",
        "NetworkPolicy shop/tenantry-default-deny",
        "PersistentVolumeClaim shop/scratch",
        "ResourceQuota shop/tenantry",
        "RoleBinding shop/tenantry-owners",
    }
    risky = {name for name, step in steps.items() if step.risks}
    assert risky == {"Namespace shop", "PersistentVolumeClaim shop/scratch"}
    assert "is released" in steps["Namespace shop"].risks[0].message


def test_an_operator_stays_with_its_rights_and_its_closed_pods_stay_closed(stacks):
    own = {"decommission": "release", "owners": {"users": ["ann"]}, "operators": {"argocd": {}}}
    steps = plan(stacks, own)
    assert {name.split()[0] for name in deleted(steps)} == {
        *("LimitRange", "NetworkPolicy", "ResourceQuota", "RoleBinding")
    }
    bindings = {name for name in steps if name.startswith("RoleBinding")}
    assert bindings - deleted(steps)
    assert {name.rpartition("-")[2] for name in bindings & deleted(steps)} == {"owners"}
    policies = {name for name in steps if name.startswith("NetworkPolicy")}
    assert policies - deleted(steps) == {"NetworkPolicy shop/tenantry-argocd-closed"}


def test_a_controller_that_stays_ours_loses_its_way_into_a_released_namespace(stacks):
    def tenant(*managed, **others):
        argocd = {"inCluster": list(managed)}
        return {"namespaces": {"shop": {}, **others}, "operators": {"argocd": argocd}}

    steps = plan(stacks, tenant("shop", "lab", lab={"decommission": "release"}), tenant("shop"))
    bindings = {name for name in steps if name.startswith("RoleBinding lab/")}
    assert bindings and bindings <= deleted(steps)
    assert steps["Namespace lab"].action is Action.KEEP


def test_only_the_namespace_has_the_mark(stacks):
    own = {"decommission": "release", "operators": {"kubeless": {}}, "manifests": [claim("data")]}
    objects = stacks.write({"tenants/shop": json.dumps(own)}).rendering().objects
    marks = {obj.key: obj.mark for obj in objects if obj.tenant}
    assert marks.pop(namespace_key("shop")) == "release" and set(marks.values()) == {"keep"}


def test_the_mark_itself_is_a_risk(stacks):
    (risk,) = plan(stacks, {}, {"decommission": "release"})["Namespace shop"].risks
    assert "is marked for release" in risk.message


@pytest.mark.parametrize(
    "files",
    [
        {"base": "decommission: release"},
        {"tenants/shop": json.dumps({"manifests": [manifest("ConfigMap") | MARKED]})},
        {"base": json.dumps({"addons": {"a": {"manifests": [manifest("Namespace") | MARKED]}}})},
        {"tenants/shop": "operators: {clusterApi: {clusters: {a: {decommission: release}}}}"},
    ],
)
def test_anywhere_else_it_is_bad_input(stacks, files):
    said = [e for e in stacks.write(files).errors() if "decommission" in e]
    assert len(said) == 1 and ".yaml:1: " in said[0]
    assert "only a tenant or one of its namespaces can be released" in said[0]
