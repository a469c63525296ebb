"""How much of a stack `tenantry up` has Pulumi run, on the real engine and API server.

Most conditions are planted around one deploy, and only the decision is asked for, in this process.
The tests at the end deploy, and compare with a full run.
"""

import copy
import json
import shutil
from base64 import b64encode
from dataclasses import replace

import pytest

from tenantry.components.support import checks
from tenantry.errors import Problem
from tenantry.fleet.reader import Fleet
from tenantry.live import api_server
from tenantry.live.preflight import images
from tenantry.objects.vetting import PULUMI_SIGNATURE
from tenantry.pipeline import load_cluster
from tenantry.rollout import conditions, extent
from tenantry.rollout.cluster import ClusterRollout, Pace
from tenantry.rollout.decryption import read_decrypted
from tenantry.rollout.runner import PulumiProject, find_project
from tenantry.rollout.stack import PulumiStack, Setting
from tenantry.rollout.survey import FleetCluster
from tests.support.extents import assert_a_full_run_agrees, deploy
from tests.support.fleet import CLUSTERS
from tests.support.living import LivingFleet, autoscaler, claim, config_map, deployment
from tests.support.tenants import manifest

LOGIN = manifest(
    "v1", "Secret", "login", stringData={"user": "shop", "password": {"secret": "token"}}
)
TENANTS = {
    "shop": {"viewers": {"groups": ["guests"]}, "manifests": [LOGIN, claim("data")]},
    "blog": {"decommission": "delete", "manifests": [config_map("settings")]},
    # Its operator's pods may reach the API server, at an address that only the cluster knows.
    "jobs": {"podSecurity": "baseline", "operators": {"kubeless": {}}},
}
SKIP = {"pulumi.com/skipAwait": "true"}
ADDONS = {"tools": {"namespace": "tools", "manifests": [deployment(replicas=2), autoscaler()]}}


@pytest.fixture(scope="module")
def deployed(make_module_project, control_plane):
    fleet = LivingFleet(make_module_project({"dev": control_plane}), control_plane)
    fleet.tenants, fleet.addons = copy.deepcopy((TENANTS, ADDONS))
    fleet.project.write("stacks/clusters.yaml", "dev: {context: dev}")
    first = deploy(fleet.write())
    assert (first["exit"], first["run"]) == (0, "full"), first
    return fleet


@pytest.fixture
def fleet(deployed, monkeypatch):
    """The deployed fleet, with this process in its project's environment."""
    for name, value in deployed.project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    return deployed


def cluster_of(fleet):
    stacks = fleet.write().stacks
    return FleetCluster(load_cluster(Fleet(stacks), "dev"), stacks, find_project(stacks), ["dev"])


@pytest.fixture(scope="module")
def answers():
    return {}


@pytest.fixture
def decide(fleet, answers, monkeypatch):
    """Gives the decision for the first deploy's state. The files are put back afterwards."""
    run = PulumiProject.run

    def remembered(self, *args, **options):
        if args not in answers:
            answers[args] = run(self, *args, **options)
        return answers[args]

    monkeypatch.setattr(PulumiProject, "run", remembered)
    yield lambda: foreseen(fleet)
    fleet.tenants, fleet.addons = copy.deepcopy((TENANTS, ADDONS))


def foreseen(fleet):
    cluster = cluster_of(fleet)
    return extent.Forecast(cluster, cluster.targets()[0], is_preview=False).extent(False)


def narrowed_to(decision):
    assert decision.kind == "narrowed", decision
    return decision.request.tenants


def why_full(decision):
    assert decision.kind == "full", decision
    return decision.reason


def with_config(monkeypatch, **settings):
    config = PulumiStack.config
    changed = {f"tenantry:{key}": value for key, value in settings.items()}
    monkeypatch.setattr(PulumiStack, "config", lambda self: config(self) | changed)


def test_the_state_is_decrypted_as_pulumi_does_it(fleet):
    def plain(found):
        is_secret = PULUMI_SIGNATURE in found and "plaintext" in found
        return json.loads(found["plaintext"], object_hook=plain) if is_secret else found

    shown = fleet.project.pulumi("stack", "export", "--show-secrets", "--stack=dev").stdout
    expected = read_decrypted(json.dumps(json.loads(shown, object_hook=plain)), None)
    cluster = cluster_of(fleet)
    path = cluster.configs.of("dev").path
    own = path.read_text()
    path.write_text("config: {}")  # A file with no secret may be committed without its salt.
    try:
        found = cluster.stack().decrypted_deployment(1)
    finally:
        path.write_text(own)
    assert found["resources"] == expected["resources"]
    assert b64encode(b"s3cret").decode() in json.dumps(found)


def test_what_controllers_and_tenants_write_is_nothing_to_do(fleet, decide):
    assert decide().kind == "none"
    fleet.scale("tools", 7)
    fleet.patch("kubectl", "configmap", "settings", {"data": {"more": "x"}}, "--namespace=blog")
    assert decide().kind == "none"


def test_a_secret_that_is_written_in_the_files_counts_by_its_value(fleet, decide):
    fleet.tenants["shop"]["manifests"][0]["stringData"]["user"] = "other"
    assert narrowed_to(decide()) == ["shop"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"token": Setting("other", True)}, "the stack's configuration has changed"),
        ({"token": Setting("s3cret", False)}, "the stack's configuration has changed"),
        ({"clusterId": Setting("0", False)}, "the stack's configuration has changed"),
        ({"platform": Setting("other", False)}, "the stack has tenantry:platform"),
    ],
)
def test_a_changed_secret_or_setting_runs_in_full(decide, monkeypatch, settings, reason):
    with_config(monkeypatch, **settings)
    assert why_full(decide()) == reason


def test_a_secret_that_is_not_set_runs_in_full_though_no_object_has_it(fleet, decide):
    def names(secret):
        cluster = cluster_of(fleet)
        judged = replace(cluster.judged, secret_uses=[(secret, ("tenants", "shop"))])
        cluster = replace(cluster, judged=judged)
        return extent.Forecast(cluster, cluster.targets()[0], is_preview=False).extent(False)

    assert names("token").kind == "none"
    assert why_full(names("unset")) == "the checks did not pass"


def test_pulumi_reads_the_kubeconfig_that_the_command_reads(fleet, monkeypatch):
    monkeypatch.chdir(fleet.project.kubeconfig.parent)
    monkeypatch.setenv("KUBECONFIG", fleet.project.kubeconfig.name)
    assert find_project(fleet.project.stacks).env["KUBECONFIG"] == str(fleet.project.kubeconfig)


def test_a_new_release_of_anything_runs_in_full(decide, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(conditions, "code_digest", lambda: "other")
        assert why_full(decide()) == "tenantry or another Python package has changed"
    monkeypatch.setattr(PulumiProject, "version", "v4.0.0")
    assert why_full(decide()) == "Pulumi's version has changed"


def test_a_check_that_is_added_later_is_heard(decide, monkeypatch):
    check = images.check

    def add(field, value):
        def with_more(proposal, result):
            check(proposal, result)
            getattr(result, field).append(value)

        monkeypatch.setattr(images, "check", with_more)

    add("notices", Problem("s3cret is about to expire"))
    decision = decide()
    assert decision.kind == "none" and decision.warnings[0].endswith("[secret] is about to expire")
    add("standing", Problem("a notice that the state must remember"))
    assert narrowed_to(decide()) == []
    add("refusals", Problem("no DNS"))
    assert why_full(decide()) == "the checks did not pass"
    add("narrowed", object())
    assert "more to do" in why_full(decide())


def test_a_kubeconfig_that_leads_elsewhere_runs_in_full(decide, monkeypatch):
    """A stand-in gives the other cluster's UID. `test_up.py` has a real second cluster."""
    identify = checks.identify
    monkeypatch.setattr(checks, "identify", lambda client: identify(client)._replace(uid="other"))
    assert why_full(decide()) == "the checks did not pass"


def test_a_moved_api_server_reaches_the_tenants_that_call_it(decide, monkeypatch):
    """A stand-in gives the new address, since the API server would put its own back."""
    read = api_server.read_servers

    def moved(*args):
        return [each.model_copy(update={"cidrs": ["192.0.2.9/32"]}) for each in read(*args)]

    monkeypatch.setattr(api_server, "read_servers", moved)
    assert narrowed_to(decide()) == ["jobs"]


def test_what_is_no_single_tenants_change_runs_in_full(fleet, decide):
    fleet.addons["tools"]["manifests"].append(config_map("new"))
    assert "none of its tenants" in why_full(decide())
    fleet.addons = copy.deepcopy(ADDONS)
    del fleet.tenants["blog"]
    assert "leaves the stack" in why_full(decide())


def test_what_would_be_held_back_runs_in_full(fleet, decide):
    fleet.cluster.kubectl("create", "configmap", "taken", "--namespace=blog")
    fleet.tenants["blog"]["manifests"].append(config_map("taken"))
    decision = decide()
    fleet.cluster.kubectl("delete", "configmap", "taken", "--namespace=blog")
    assert why_full(decision) == "something is held back"


def test_the_record_is_encrypted_and_a_fresh_checkout_starts_no_engine(fleet, tmp_path):
    project = fleet.write()
    (cluster,) = (each for each in project.state("dev") if each["type"].endswith(":Cluster"))
    assert "ciphertext" in cluster["outputs"]["record"]
    shutil.copytree(project.root, tmp_path / "checkout", symlinks=True)
    history = [*project.backend.rglob("*.history.json")]
    stacks = f"--stacks={tmp_path}/checkout/stacks"
    assert "Pulumi did not run" in project.tenantry("preview", stacks).stderr
    idle = deploy(project, stacks)
    assert idle["run"] == "none" and [*project.backend.rglob("*.history.json")] == history
    assert_a_full_run_agrees(project, idle)


def test_a_lock_refuses_a_deploy_that_has_nothing_to_do(fleet):
    lock = fleet.project.backend / ".pulumi/locks/organization/tenantry/dev/0123.json"
    lock.write_text(json.dumps({"pid": 1, "username": "ci", "hostname": "runner"}))
    refused = deploy(fleet.project)
    lock.unlink()
    assert refused["exit"] == 1 and "is locked, by ci@runner" in refused["error"]


def test_a_narrowed_deploy_ends_as_a_full_one(fleet):
    fleet.tenants["shop"] |= {"viewers": {}, "quota": {"pods": 7}, "decommission": "delete"}
    fleet.tenants["news"] = {"manifests": [config_map("settings")]}
    fleet.tenants["shop"]["manifests"][0]["stringData"]["user"] = "new"
    done = deploy(fleet.write())
    assert (done["exit"], done["reason"]) == (0, "the change is limited to news, shop"), done
    assert done["counts"]["deleted"] == 1 and not fleet.may("guests", "shop")
    assert fleet.get("secret", "login", "shop")["data"]["user"] == "bmV3"
    assert fleet.project.outputs("dev")["tenants"].keys() == fleet.tenants.keys()
    assert deploy(fleet.project)["run"] == "none"
    assert_a_full_run_agrees(fleet.project, done)


def test_the_program_overrules_a_command_that_narrowed_too_far(fleet, monkeypatch):
    work_since = extent.work_since
    monkeypatch.setattr(
        extent, "work_since", lambda *args: replace(work_since(*args), tenants={"shop"})
    )
    for name in ("shop", "blog"):
        fleet.tenants[name]["quota"] = {"pods": 9}
    rollout = ClusterRollout(cluster_of(fleet), Pace(1))
    rollout.run(False, lambda _: None)
    (outcome,) = rollout.outcomes
    assert (outcome.status, outcome.tally.counts["updated"]) == ("deployed", 2), outcome.error
    assert "found more to do" in outcome.extent.reason


def test_a_change_that_a_crash_kept_from_the_state_is_undone(fleet):
    """The files and the state are those before the last deploy, as after a kill and a revert."""
    state = fleet.project.backend / ".pulumi/stacks/tenantry/dev.json"
    history = sorted(fleet.project.backend.rglob("*.checkpoint.json"))
    saved, tenants = state.read_bytes(), copy.deepcopy(fleet.tenants)
    state.write_bytes(history[-3].read_bytes())
    fleet.tenants["shop"]["quota"] = {"pods": 7}
    del fleet.tenants["blog"]["quota"]
    decision = foreseen(fleet)
    state.write_bytes(saved)
    fleet.tenants = tenants
    assert narrowed_to(decision) == ["blog", "shop"]


def test_an_object_that_was_deleted_by_hand_is_previewed_and_made_again(fleet):
    fleet.write()
    fleet.cluster.kubectl("delete", "configmap", "settings", "--namespace=news")
    previewed = fleet.project.tenantry("preview", "--format=json")
    assert "limited to news" in previewed.stderr and previewed.json()["counts"]["create"] == 1
    done = deploy(fleet.project)
    assert (done["reason"], done["counts"]["created"]) == ("the state is out of date", 1)


def test_what_plain_pulumi_did_in_between_is_noticed(fleet):
    project = fleet.project
    state = project.backend / ".pulumi/stacks/tenantry/dev.json"
    recorded = state.read_bytes()
    assert foreseen(fleet).reason == "there is nothing to do"
    fleet.patch("kubectl", "configmap", "settings", {"data": {"mode": "x"}}, "--namespace=news")
    for command in (("state", "unprotect", "--all"), ("refresh", "--skip-preview")):
        project.pulumi(*command, "--yes", "--stack=dev", env={"PULUMI_SKIP_CHECKPOINTS": "true"})
        assert foreseen(fleet).reason == "the state has changed since the last `tenantry up`"
        state.write_bytes(recorded)
    assert project.up("dev", preview=False).changes == {}
    assert "no record" in foreseen(fleet).reason


def test_a_deploy_whose_pods_are_not_ready_leaves_no_record(fleet):
    fleet.cluster.kubectl("label", "namespace", "kube-system", "tenantry/sandbox-")
    fleet.project.write("stacks/clusters.yaml", CLUSTERS)
    fleet.addons["tools"]["manifests"][0]["metadata"] = {"name": "web", "annotations": SKIP}
    fleet.tenants["news"]["manifests"].append(deployment())
    assert "Deployment news/web is not ready" in deploy(fleet.write())["error"]
    assert "no record" in foreseen(fleet).reason
