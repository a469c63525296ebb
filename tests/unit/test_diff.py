import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tenantry.fleet.reader import Fleet
from tenantry.objects import memo
from tenantry.objects.model import masked
from tenantry.operators.kubeless import KubelessSpec
from tenantry.pipeline import load_cluster
from tenantry.plan import compare
from tenantry.plan.fields import as_field_change, changed_fields
from tests.support.fleet_diff import addon, diff, manifest, tenantry, write_fleet
from tests.support.tenant_files import render_spec

REPO = Path(__file__).resolve().parents[2]
SHOP = {"tenants/shop": "quota: {pods: 10}"}
JSON = ("--format", "json")


def fleet_of(clusters, tenants):
    lines = [f"c{n}: {{context: c{n}, profiles: [prod]}}" for n in range(clusters)]
    return {
        "clusters": "\n".join([*lines, "dev: {context: dev}"]),
        "profiles/prod": "tenantDefaults: {quota: {pods: 10}}",
        **{f"tenants/t{n}": "" for n in range(tenants)},
    }


def test_one_line_in_a_profile_of_50_clusters_is_one_entry(tmp_path):
    before = fleet_of(50, 8) | {"tenants/only": "runsOn: [c3]"}
    change = {"profiles/prod": "tenantDefaults: {quota: {pods: 20}}"}
    report = diff(tmp_path, before, change, *JSON).json()
    (entry,) = report["entries"]
    (change_found,) = entry["changes"]
    assert entry["clusters"] == [f"c{n}" for n in range(50)]
    assert change_found["fields"] == [{"path": "spec.hard.pods", "old": "10", "new": "20"}]
    assert [o.get("onlyOn") for o in change_found["objects"]] == [["c3"], *[None] * 8]
    assert (report["unchanged"], report["counts"]["update"]) == (["dev"], 401)
    assert len(report["risks"]) == 1
    assert len(diff(tmp_path, before, change).out.splitlines()) < 10


def test_changes_that_only_name_their_own_cluster_or_tenant_fold(tmp_path):
    change = {
        "profiles/prod": "tenantDefaults: {quota: {pods: 10}, labels: {at: '${cluster.name}'}}"
    }
    change |= {f"tenants/t{n}": f"owners: {{groups: [t{n}-admins]}}" for n in range(3)}
    text = diff(tmp_path, fleet_of(3, 3), change, "--objects").out
    assert text.count("metadata.labels.at") == 1 and "at: <cluster>" in text
    assert text.count("grants") == 1 and "to Group <tenant>-admins" in text


def test_different_changes_stay_apart(tmp_path):
    change = {f"clusters/c{n}": f"tenantDefaults: {{quota: {{pods: {n + 1}}}}}" for n in range(2)}
    entries = diff(tmp_path, fleet_of(3, 2), change, *JSON).json()["entries"]
    found = [(e["clusters"], e["changes"][0]["fields"][0]["new"]) for e in entries]
    assert found == [(["c0"], "1"), (["c1"], "2")]


def test_exit_code_is_as_in_git(tmp_path):
    respelled = {"tenants/shop": '# A comment\nquota:\n  pods: "10"'}
    assert diff(tmp_path, SHOP, respelled, "--exit-code") == (0, "No changes in 1 cluster.\n", "")
    assert diff(tmp_path, SHOP, {"tenants/shop": ""}).code == 0
    assert diff(tmp_path, SHOP, {"tenants/shop": ""}, "--exit-code").code == 1


def test_clusters_that_come_go_or_move(tmp_path):
    before = SHOP | {"clusters": "a: {context: a}\nb: {context: b}"}
    change = {"clusters": "b: {context: other}\nc: {context: c}"}
    report = diff(tmp_path, before, change, *JSON).json()
    assert (report["changed"], report["added"]) == (["b", "c", "a"], ["c"])
    moved, dropped = (risk["message"] for risk in report["risks"] if risk["type"] == "cluster")
    assert "the context other, not the context b" in moved and "stay until" in dropped
    assert report["counts"]["delete"] == 0
    assert diff(tmp_path, before, change, "a", *JSON).json()["changed"] == ["a"]
    assert 'no cluster or profile "d"' in diff(tmp_path, before, change, "d").err


def test_a_profile_selects_the_clusters_that_leave_it(tmp_path):
    change = {"clusters": "c0: {context: c0}\ndev: {context: dev}"}
    report = diff(tmp_path, fleet_of(1, 1), change, "prod", *JSON).json()
    assert (report["changed"], report["unchanged"]) == (["c0"], [])


@pytest.mark.parametrize("broken", [{"tenants/shop": "qota: {}"}, {"clusters": "dev: ["}])
def test_a_broken_side_never_reads_as_no_change(tmp_path, broken):
    forward = diff(tmp_path / "a", SHOP, broken)
    assert (forward.code, forward.out) == (2, "") and "/new/" in forward.err
    back = diff(tmp_path / "b", SHOP | broken, SHOP | {"clusters": "dev: {context: dev}"})
    assert back.code == 2 and "FAILED" in back.out and "No changes" not in back.out


@pytest.mark.parametrize("format", ["text", "json", "markdown"])
def test_a_changed_secret_shows_and_its_value_does_not(tmp_path, format):
    def secret(value):
        return addon(manifest("Secret", stringData={"same": "hunter1", "key": value}))

    changed = diff(tmp_path, secret("hunter2"), secret("hunter3"), "--format", format).out
    assert "stringData.key" in changed and "stringData.same" not in changed
    added = diff(tmp_path / "added", {}, secret("hunter2"), "--format", format, "--objects").out
    assert "stringData.key" in added and "hunter" not in changed + added
    assert diff(tmp_path, secret("hunter2"), {}, "--exit-code").code == 0


@pytest.mark.parametrize(
    ("old", "new", "paths"),
    [
        ([{"name": "b", "v": 1}], [{"name": "a"}, {"name": "b", "v": 2}], "[name=b].v [name=a]"),
        ([{"name": "a"}, {"name": "b"}], [{"name": "b"}, {"name": "a"}], "[name=*]"),
        ([{"x": 1}, {"x": 2}], [{"x": 0}, {"x": 1}, {"x": 2}], "[0]"),
        ([{"name": "a", "x": 1}] * 2, [{"name": "a", "x": 1}], "[1]"),
        (
            [{"name": "a", "v": 1}, {"name": "b"}],
            [{"name": "b"}, {"name": "a"}],
            "[name=*] [name=a].v",
        ),
        ({"a.b": 1, "c": {}}, {"a.b": True}, '["a.b"] .c'),
    ],
)
def test_lists_are_matched_by_name(old, new, paths):
    found = [as_field_change(each).path for each in changed_fields({"k": old}, {"k": new})]
    assert found == [f"k{path}" for path in paths.split()]


def assert_same_as_render(folder):
    fleet, tenants = Fleet(folder), memo.TenantMemo()
    for name in fleet.clusters:
        spec = fleet.cluster(name).spec
        printed = {obj.key: masked(obj.body) for obj in render_spec(spec).objects}
        compared = load_cluster(fleet, name, memo=tenants, ordered=False).rendering.objects
        assert {obj.key: masked(obj.body) for obj in compared} == printed


def test_the_example_fleet_is_compared_as_it_is_rendered():
    assert_same_as_render(REPO / "stacks")


def test_a_tenant_is_rendered_again_when_what_it_reads_differs(tmp_path, monkeypatch):
    clusters = {name: {"context": name} for name in "abcd"}
    clusters["c"]["apiServer"] = {"cidrs": ["10.0.0.0/24"]}
    clusters["d"]["platformAdmins"] = {"groups": ["ops"]}
    write_fleet(tmp_path, SHOP | {"clusters": clusters, "tenants/fn": "operators: {kubeless: {}}"})
    rendered, render = [], memo.render_tenant

    def counting(cluster, name, *rest):
        rendered.append(f"{name}@{cluster.name}")
        return render(cluster, name, *rest)

    monkeypatch.setattr(memo, "render_tenant", counting)
    monkeypatch.setattr(KubelessSpec, "reads_cluster_name", False)
    assert_same_as_render(tmp_path)
    assert rendered == ["fn@a", "shop@a", "fn@c"]
    monkeypatch.setattr(KubelessSpec, "reads_cluster_name", True)
    monkeypatch.setattr(KubelessSpec, "namespace_labels", lambda _, site: {"at": site.cluster})
    assert_same_as_render(tmp_path)


def test_an_object_is_compared_again_only_where_one_of_its_versions_differs(tmp_path, monkeypatch):
    def fleet(folder, pods, other):
        clusters = {name: {"context": name} for name in "abcd"}
        clusters[other]["tenants"] = {"shop": {"quota": {"pods": 5}}}
        write_fleet(folder, {"clusters": clusters, "tenants/shop": f"quota: {{pods: {pods}}}"})
        return Fleet(folder)

    fleets = fleet(tmp_path / "old", 10, other="c"), fleet(tmp_path / "new", 20, other="d")
    tenants, steps, compared, found = memo.TenantMemo(), compare.StepMemo(), [], {}

    def counting(old, new):
        compared.append(new["kind"])
        return changed_fields(old, new)

    monkeypatch.setattr(compare, "changed_fields", counting)
    for name in "abcad":
        old, new = (load_cluster(each, name, memo=tenants).rendering for each in fleets)
        ((step, _),) = compare.plan_cluster(old, new, steps).steps
        found[name] = "{1} to {2}".format(*step.fields[0]).replace('"', "")
    assert found == {"a": "10 to 20", "b": "10 to 20", "c": "5 to 20", "d": "10 to 5"}
    assert compared.count("ResourceQuota") == 4


def git(folder, *args):
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(["git", *who, *args], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def repo(tmp_path):
    """Its first commit has no fleet. The second has one, in a folder that archives leave out."""
    root = tmp_path / "repo"
    root.mkdir()
    git(root, "init", "-b", "main")
    git(root, "commit", "--allow-empty", "-m", "Start")
    write_fleet(root / "my [infra]" / "stacks", SHOP)
    (root / ".gitattributes").write_text("* export-ignore\n")
    git(root, "add", ".")
    git(root, "commit", "-m", "Add a fleet")
    return root


def against(repo, base, *args):
    return tenantry("diff", f"--base={base}", "--stacks", repo / "my [infra]" / "stacks", *args)


def test_a_ref_is_read_without_touching_the_work_tree_or_index(repo):
    (repo / "my [infra]/stacks/tenants/shop.yaml").write_text("quota: {pods: 5}")
    git(repo, "add", ".")

    def snapshot():
        return {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}

    before = snapshot()
    assert "quota pods goes from 10 to 5" in against(repo, "main").out
    assert snapshot() == before


def test_a_branch_that_is_behind_its_base_is_told_so(repo):
    git(repo, "branch", "topic")
    (repo / "my [infra]/stacks/tenants/blog.yaml").touch()
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Add a tenant")
    assert "merge-base" not in against(repo, "topic").out
    git(repo, "switch", "topic")
    assert "main has 1 commit to the fleet that this branch lacks" in against(repo, "main").out


def test_a_link_at_the_ref_leads_to_the_file_at_the_ref(repo):
    tenant = repo / "my [infra]/stacks/tenants/shop.yaml"
    tenant.rename(repo / "shop.yaml")
    tenant.symlink_to("../../../shop.yaml")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Link")
    (repo / "shop.yaml").write_text("quota: {pods: 5}")
    assert "quota pods goes from 10 to 5" in against(repo, "HEAD").out


def test_a_base_with_no_fleet_is_empty_and_a_project_stands_for_its_stacks(repo, tmp_path):
    (tmp_path / "empty").mkdir()
    for base in ("HEAD~1", tmp_path / "empty"):
        assert against(repo, base, *JSON).json()["added"] == ["dev"]
    assert against(repo, repo / "my [infra]", "--exit-code").code == 0


def test_a_fault_at_the_ref_is_placed_there(repo):
    tenant = repo / "my [infra]/stacks/tenants/shop.yaml"
    tenant.write_text("qota: {}")
    git(repo, "commit", "-am", "Break")
    tenant.write_text("")
    assert "main:stacks/tenants/shop.yaml:1" in against(repo, "main").out


def test_a_base_that_cannot_be_found_gets_a_remedy(repo, tmp_path):
    for base in ("origin/main", "--all", "x" * 300):
        run = against(repo, base)
        assert run.code == 2 and "git fetch" in run.err
    assert "--base is empty" in against(repo, "").err
    git(tmp_path, "clone", "--depth=1", repo.as_uri(), "shallow")
    assert "fetch-depth: 0" in against(tmp_path / "shallow", "HEAD~1").err
    shutil.rmtree(repo / ".git")
    assert "no such folder" in against(repo, "main").err
