"""What `tenantry up` decides before, and between, the runs of Pulumi."""

import threading

import pytest

from tenantry.errors import BadInput
from tenantry.rollout.waves import arrange, roll
from tests.support.fleet_diff import tenantry, write_fleet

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
        ("{viewers: {serviceAccounts: [blog/default]}}", ["--yes"], 1, "Nothing was changed"),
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
