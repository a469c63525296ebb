"""What `tenantry up` decides before, and between, the runs of Pulumi."""

import threading
from pathlib import Path
from unittest import mock

import pytest

from tenantry.errors import BadInput
from tenantry.kube.client import ApiError
from tenantry.live.dependents import Dependents
from tenantry.objects.live import LiveObject
from tenantry.objects.model import TENANT, kube_object
from tenantry.pipeline import JudgedCluster
from tenantry.rollout.deploy import StackRollout
from tenantry.rollout.recovery import StateGaps, prunable
from tenantry.rollout.state import State
from tenantry.rollout.survey import FleetCluster, StackToRun
from tenantry.rollout.waves import arrange, roll
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.stacks import stacks_of
from tests.support.fleet_diff import tenantry, write_fleet
from tests.support.tenant_files import render_spec

FLEET = ["dev", "eu", "us", "ap"]


@pytest.mark.parametrize(
    ("clusters", "first", "waves"),
    [
        (FLEET, [], [["dev"], ["eu", "us", "ap"]]),
        (["eu"], [], [["eu"]]),
        (FLEET, [["us"], ["eu", "us"]], [["us"], ["eu"], ["dev", "ap"]]),
        (FLEET, [FLEET], [FLEET]),
        (["eu", "us"], [["dev", "us"]], [["us"], ["eu"]]),
    ],
)
def test_waves(clusters, first, waves):
    assert arrange(clusters, [("typed", members) for members in first]) == waves


def test_a_canary_that_is_not_deployed_is_an_error():
    with pytest.raises(BadInput, match="--wave dev is empty"):
        arrange(["eu", "us"], [("dev", ["dev"])])


def test_a_wave_runs_side_by_side_and_ends_before_the_next():
    together, finished = threading.Barrier(2, timeout=30), []

    def deploy(name):
        if name != "last":
            together.wait()
        finished.append(name)
        return True

    stop = threading.Event()
    roll([["a", "b"], ["last"]], deploy, 4, stop)
    assert (finished[2:], stop.is_set()) == (["last"], False)


def test_a_failure_lets_running_deploys_finish_and_starts_no_other():
    stop, both_began, finished = threading.Event(), threading.Barrier(2, timeout=30), []

    def deploy(name):
        both_began.wait()
        if name == "slow":
            assert stop.wait(30)
        finished.append(name)
        return name != "bad"

    roll([["slow", "bad", "queued"], ["later"]], deploy, 2, stop)
    assert finished == ["bad", "slow"]


@pytest.mark.parametrize(
    ("prod", "args", "code", "message"),
    [
        ("{}", [], 2, "pass --yes"),
        ("{}", ["--yes", "--parallel=0"], 2, "1 or more"),
        ("{}", ["--yes", "--wave", "dev, prd"], 2, 'did you mean "prod"?'),
        ("{quotas: {}}", ["--yes"], 2, "clusters/prod.yaml:1"),
        ("{viewers: {serviceAccounts: [blog/default]}}", ["--yes"], 1, "so nothing was changed"),
    ],
)
def test_a_fault_in_the_last_cluster_is_told_before_pulumi_is_needed(
    tmp_path, prod, args, code, message
):
    files = {
        "clusters": "dev: {context: dev}\nprod: {context: prod}",
        "tenants/shop": "",
        "tenants/blog": "",
        "clusters/prod": f"tenants: {{shop: {prod}}}",
    }
    result = tenantry("up", "--stacks", write_fleet(tmp_path / "stacks", files), *args)
    assert (result.code, result.out) == (code, "")
    assert message in result.err


def stray(group, kind, namespace, name):
    body = kube_object(
        f"{group}/v1".lstrip("/"), kind, name, namespace, labels={TENANT: "shop"}
    ).body
    body["metadata"]["uid"] = name
    return LiveObject(body)


def empty_cluster(**behaviour):
    return mock.Mock(**{"find_resource.return_value": None, **behaviour})


def test_prune_spares_the_files_objects_and_an_orphaned_namespace():
    listed, loose = stray("", "LimitRange", "shop", "tenantry"), stray("", "ConfigMap", "shop", "a")
    old = [stray("", "Namespace", "", "old"), stray("", "ConfigMap", "old", "inside")]
    rendering = render_spec(ClusterSpec(name="dev", tenants={"shop": {}}))
    assert prunable(empty_cluster(), [listed, loose, *old], rendering) == [loose]


def test_prune_spares_an_orphan_that_owns_a_claim_whatever_its_mark(monkeypatch):
    owner, other = (stray("apps", "StatefulSet", "shop", name) for name in "ab")
    owner.body["metadata"]["annotations"] = {"tenantry/decommission": "delete"}
    owned = {owner.key: [stray("", "PersistentVolumeClaim", "shop", "data")]}
    monkeypatch.setattr(Dependents, "taken_with", lambda _self, obj: owned.get(obj.key, []))
    rendering = render_spec(ClusterSpec(name="dev", tenants={"shop": {}}))
    assert prunable(empty_cluster(), [owner, other], rendering) == [other]


def deployed(monkeypatch, stack, client=None, strays=(), signalled=False):
    gaps = StateGaps(unrecorded={each.key: each for each in strays})
    monkeypatch.setattr("tenantry.rollout.deploy.connect", lambda *_: client)
    monkeypatch.setattr("tenantry.rollout.deploy.find_gaps", lambda *_: gaps)
    monkeypatch.setattr("tenantry.rollout.deploy.read_ours", lambda _: None)
    monkeypatch.setattr("tenantry.rollout.extent.why_unforeseeable", lambda *_: "it is a stand-in")
    stack.state.return_value = State()
    rendering = render_spec(ClusterSpec(name="dev", tenants={"shop": {}}))
    cluster = FleetCluster(JudgedCluster(rendering), Path(), mock.Mock(root=Path()), ["dev"])
    stack.short_name = "dev"
    rollout = StackRollout(cluster, StackToRun(stacks_of(rendering.spec)[0], stack), 1)
    rollout.run(False, True, lambda: signalled)
    return rollout.outcome


def test_after_a_signal_during_the_comparison_pulumi_does_not_start(monkeypatch):
    stack = mock.Mock()
    assert deployed(monkeypatch, stack, signalled=True).error == "stopped by a signal"
    stack.up.assert_not_called()


def test_an_unforeseen_error_fails_only_its_cluster(monkeypatch):
    outcome = deployed(monkeypatch, mock.Mock(**{"up.side_effect": OSError("disk full")}))
    assert (outcome.status, outcome.error) == ("failed", "OSError: disk full")


def test_an_orphan_that_cannot_be_pruned_stays_listed(monkeypatch):
    first, second = (stray("", "ConfigMap", "shop", name) for name in "ab")
    client = empty_cluster(**{"delete.side_effect": [ApiError("forbidden", 403), None]})
    outcome = deployed(monkeypatch, mock.Mock(), client, [first, second])
    assert (outcome.status, outcome.orphans, outcome.pruned) == (
        "deployed",
        [first.key],
        [second.key],
    )
    assert outcome.tally.warnings == ["cannot delete ConfigMap shop/a: forbidden"]
