"""A namespace with so many workloads and accounts that a gate stands between them."""

import json

import pytest

from tests.support.clusters import eventually
from tests.support.crashes import UP
from tests.support.extents import assert_a_full_run_agrees, deploy
from tests.support.growing import names
from tests.support.living import LivingFleet, deployment
from tests.support.tenants import manifest


def apps(size):
    accounts = (manifest("v1", "ServiceAccount", name) for name in names("a{}", size))
    return [*accounts, *(deployment(name, replicas=0) for name in names("a{}", size))]


def gates(fleet):
    return [each for each in fleet.project.state("dev") if "/gate-" in each["urn"]]


def links_of_workloads(fleet):
    state = fleet.project.state("dev")
    return max(len(each["dependencies"]) for each in state if each["type"].endswith("Deployment"))


@pytest.fixture(scope="module")
def fleet(make_module_project, control_plane):
    fleet = LivingFleet(make_module_project({"dev": control_plane}), control_plane)
    fleet.tenants = {"shop": {"podSecurity": "baseline", "manifests": apps(2)}, "blog": {}}
    assert deploy(fleet.write())["exit"] == 0 and not gates(fleet)
    return fleet


def test_a_narrowed_deploy_adds_the_gate_and_another_tenants_leaves_it(fleet):
    fleet.tenants["shop"]["manifests"] = apps(52)
    done = deploy(fleet.write())
    assert (done["exit"], done["run"], done["counts"]["created"]) == (0, "narrowed", 100), done
    (gate,) = gates(fleet)
    assert sum("ServiceAccount::" in urn for urn in gate["dependencies"]) == 52
    assert links_of_workloads(fleet) < 10
    fleet.tenants["blog"]["quota"] = {"pods": 7}
    done = deploy(fleet.write())
    assert done["reason"] == "the change is limited to blog" and gates(fleet) == [gate]
    assert_a_full_run_agrees(fleet.project, done)


def test_a_workload_is_gone_before_its_account_goes(fleet):
    fleet.tenants["shop"]["manifests"] = apps(51)
    printed = fleet.write().up("dev", "--json", preview=False).stdout
    events = [
        (kind, event[kind]["metadata"]["type"].rpartition(":")[2])
        for event in map(json.loads, printed.splitlines())
        for kind in ("resourcePreEvent", "resOutputsEvent")
        if kind in event and event[kind]["metadata"]["op"] == "delete"
    ]
    gone = events.index(("resOutputsEvent", "Deployment"))
    assert gone < events.index(("resourcePreEvent", "ServiceAccount")), events
    assert len(gates(fleet)) == 1


def test_a_deploy_that_goes_on_after_an_error_keeps_the_gate_of_what_it_skips(fleet):
    before = gates(fleet)
    fleet.tenants["shop"]["manifests"] += [manifest("v1", "ServiceAccount", n) for n in "xy"]
    # Each account alone passes the dry run, and the second one is refused.
    room = {"hard": {"count/serviceaccounts": len(fleet.get("serviceaccounts", None, "shop")) + 1}}
    quota = manifest("v1", "ResourceQuota", "theirs", spec=room)
    fleet.cluster.kubectl("create", "--namespace=shop", "--filename=-", input=json.dumps(quota))
    eventually(lambda: fleet.get("resourcequota", "theirs", "shop")["status"].get("used"))
    failed = fleet.write().run(*UP["pulumi"], "--continue-on-error", check=False)
    assert failed.returncode and "exceeded quota" in failed.output, failed.output
    assert "integrity" not in failed.output and gates(fleet) == before
    fleet.cluster.kubectl("delete", "--namespace=shop", "resourcequota/theirs")
    assert deploy(fleet.project)["exit"] == 0
    (gate,) = gates(fleet)
    assert sum("ServiceAccount::" in urn for urn in gate["dependencies"]) == 53


def test_a_namespace_that_leaves_with_no_mark_is_held_behind_a_gate(fleet):
    shop = fleet.tenants.pop("shop")
    assert deploy(fleet.write())["held"]
    assert len(fleet.get("deployments", None, "shop")) == 51 and links_of_workloads(fleet) < 10
    fleet.tenants["shop"] = shop
    assert deploy(fleet.write())["exit"] == 0 and len(gates(fleet)) == 1
