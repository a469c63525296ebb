"""The order of a cluster's stacks, with stand-ins for the cluster and for each run of Pulumi."""

from types import SimpleNamespace

import pytest

from tenantry.fleet.reader import Fleet
from tenantry.pipeline import load_cluster
from tenantry.rollout.cluster import ClusterRollout, Pace
from tenantry.rollout.deploy import StackRollout
from tenantry.rollout.runner import PulumiProject
from tenantry.rollout.survey import FleetCluster
from tests.support.fleet_diff import write_fleet

FLEET = {
    "clusters": "dev: {context: dev}\nprod: {context: prod}",
    "tenants/a": "stack: a",
    "tenants/b": "stack: b",
}


@pytest.mark.parametrize(
    ("faults", "ran"),
    [
        ({}, "dev a-dev b-dev prod a-prod b-prod"),
        ({"a-dev": "fails"}, "dev a-dev b-dev prod b-prod"),
        ({"a-dev": "holds"}, "dev a-dev b-dev prod a-prod b-prod"),
        ({"dev": "fails"}, "dev"),
        ({"dev": "fails for a tenant"}, "dev a-dev b-dev"),
        ({"dev": "holds"}, "dev a-dev b-dev dev prod a-prod b-prod"),
        ({"a-prod": "lets go"}, "dev a-dev b-dev prod a-prod a-prod b-prod"),
    ],
    ids=lambda value: " ".join(*value.items()) if value and isinstance(value, dict) else "",
)
def test_a_failure_stops_only_what_relies_on_it(tmp_path, monkeypatch, faults, ran):
    runs = []

    def run(self, *_):
        runs.append(self.outcome.stack)
        fault = faults.get(self.outcome.stack, "lets nothing go")
        self.outcome.status = "deployed" if fault.startswith("lets") else "failed"
        self.outcome.is_partial, self.has_let_go = fault == "holds", fault == "lets go"
        self.outcome.tally.counts["updated"] = int(fault != "fails")

    def survey(cluster):
        return SimpleNamespace(targets=cluster.targets(), error=None, is_addon_waiting=False)

    monkeypatch.setattr(StackRollout, "run", run)
    monkeypatch.setattr("tenantry.rollout.cluster.Survey", survey)
    fleet, pace = Fleet(write_fleet(tmp_path, FLEET)), Pace(1)
    project = PulumiProject(tmp_path, tmp_path, {})
    for wave, name in enumerate(fleet.clusters, 1):
        cluster = FleetCluster(load_cluster(fleet, name), tmp_path, project, [])
        if not ClusterRollout(cluster, pace, wave).run(False, lambda _outcome: None):
            break
    assert runs == ran.split()
