"""A tenant's file in its team's repository: the pin, the copy, its paths, and `check --tenant`."""

import functools
import http.server
import json
import os
import shutil
import threading
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from tenantry.errors import Place
from tenantry.fleet.reader import Fleet
from tenantry.fleet.schemas import file_schema
from tenantry.fleet.team_files import named_paths
from tenantry.marks_history import withdrawn_marks
from tenantry.objects.model import Key
from tenantry.operators import catalog
from tenantry.sandbox.programs import find_program
from tests.support.teams import config_map, git

COPY = "stacks/vendor/tenants/payments"
FILE = f"{COPY}/deploy/tenant.yaml"


@pytest.fixture
def kustomize(monkeypatch):
    folder = find_program("kustomize").parent
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_the_copy_has_what_the_file_names_and_is_all_that_is_read(stacks, team):
    files = {"k8s/a.yaml": config_map("a", "${tenant.name}"), "k8s/.hidden.yaml": "x: y"}
    team.write("manifests: [k8s]", files | {"compose.yaml": "x: y", "../app.yaml": "x: y"}).pin()
    assert stacks.error().startswith("stacks/tenants/payments.yaml:1: there is no copy of deploy/")
    assert f"wrote {COPY} from deploy/tenant.yaml at {team.commit[:12]}" in stacks.run("vendor")
    assert set(files_in(COPY)) == {"deploy/tenant.yaml", "deploy/k8s/a.yaml"}

    shutil.rmtree(team.root)
    assert stacks.objects()["ConfigMap payments/a"]["data"] == {"value": "payments"}
    report = json.loads(stacks.run("vendor", "--format", "json"))
    assert report == {"written": [], "removed": [], "unchanged": [COPY]}

    stacks.write({"tenants/payments": ""})
    assert f"removed {COPY}" in stacks.run("vendor")
    assert files_in("stacks/vendor") == {}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda k8s: (k8s / "a.yaml").write_text(config_map("b")), "a.yaml is no longer a copy"),
        (lambda k8s: (k8s / "b.yaml").write_text(config_map("b")), "b.yaml is no longer a copy"),
        (lambda k8s: (k8s / "up").symlink_to("../../../.."), "up is no longer a copy"),
        (lambda k8s: (k8s / "a.yaml").unlink(), "a.yaml is missing"),
        (lambda _: Path(f"{COPY}.seal").write_text("x"), "there is no copy"),
    ],
    ids=["edited", "added", "linked", "deleted", "seal"],
)
def test_a_changed_copy_is_noticed_and_replaced(stacks, team, change, said):
    team.write("manifests: [k8s]", {"k8s/a.yaml": config_map("a")}).vendor()
    before = files_in("stacks")
    change(Path(COPY, "deploy/k8s"))
    assert said in stacks.error()
    stacks.run("vendor")
    assert files_in("stacks") == before


def test_other_line_ends_are_no_change(stacks, team):
    team.write("labels:\n  a: b\n").vendor()
    for path in (Path(FILE), Path(f"{COPY}.seal")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert stacks.spec().tenants["payments"].labels == {"a": "b"}


def test_diff_and_explain_follow_the_pin(stacks, team):
    team.write("quota: {pods: 10}").vendor()
    git(".", "init", "-q")
    git(".", "add", "stacks")
    git(".", "commit", "-qm", "Fleet")
    team.write("\n\n".join(["labels: {a: b}", "quota: {pods: 20}"])).pin()
    assert "there is no copy" in stacks.run("diff", "--base", "HEAD", code=2)
    stacks.run("vendor")
    shutil.rmtree(team.root)
    assert "goes from 10 to 20" in stacks.run("diff", "--base", "HEAD")
    assert f"{FILE}:3" in stacks.run("explain", "dev", "tenants.payments.quota.pods")


def test_a_mark_that_a_later_pin_withdrew_is_found(stacks, team):
    git(".", "init", "-q")
    for mark in ("delete", "keep"):
        team.write(f"decommission: {mark}").vendor()
        git(".", "add", "stacks")
        git(".", "commit", "-qm", mark)
    key = Key("", "Namespace", "", "payments")
    last = git(".", "rev-parse", "--short", "HEAD")
    assert withdrawn_marks(stacks.root, "dev", [key]) == {key: last}


def test_keys_beside_source_win_and_each_path_starts_where_it_was_written(stacks, team):
    stacks.write({"common/a": config_map("platform")})
    stacks.write({"base": "tenantDefaults: {namespaces: {payments: {manifests: [common]}}}"})
    team.write(
        "{quota: {pods: 1, secrets: 2}, manifests: [common]}", {"common/a.yaml": config_map("own")}
    )
    team.vendor("quota: {pods: 3}")
    assert stacks.spec().tenants["payments"].quota == {"pods": "3", "secrets": "2"}
    assert {"ConfigMap payments/own", "ConfigMap payments/platform"} <= set(stacks.objects())


def test_keys_beside_source_win_over_the_teams_overrides(stacks, team):
    own = "{quota: {pods: 9, secrets: 9}, labels: null, owners: {groups: [b]}}"
    team.write(f"overrides: {{dev: {own}}}")
    team.pin("quota: {pods: 3}\nlabels: {a: b}\nowners: {groups: [a]}")
    stacks.run("vendor")
    left = Fleet(stacks.root).folder.tenants["payments"].at(("overrides", "dev"))
    assert left.data() == {"quota": {"secrets": "9"}, "owners": {"groups": ["b"]}}


@pytest.mark.parametrize(
    "own",
    ["quota: ${vars.q}", "overrides: ${vars.q}", "overrides: {dev: {'${vars.k}': {pods: 9}}}"],
)
def test_a_variable_cannot_get_around_the_keys_beside_source(stacks, team, own):
    stacks.write({"base": "vars: {q: {pods: 9}, k: quota}"})
    team.write(own).pin("quota: {pods: 3}")
    assert "a variable cannot" in team.check(code=2)


def test_the_teams_file_is_held_to_the_locks(stacks, team):
    stacks.write({"base": "{tenantDefaults: {labels: {a: b}}, locked: [tenantDefaults.labels]}"})
    team.write("labels: {a: c}").vendor()
    assert stacks.error().startswith(f"{FILE}:1: tenants.payments.labels: cannot be changed")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("[../other.yaml]", "leaves the folder of tenant.yaml"),
        ("[k8s/../../other.yaml]", "leaves the folder of tenant.yaml"),
        ("['${vars.absolute}']", "leaves the folder of tenant.yaml"),
        ("['${vars.up}/other.yaml']", "leaves the folder of tenant.yaml"),
        ("${vars.list}", "deploy/common does not exist"),
        ("[common]", "deploy/common does not exist"),
    ],
)
@pytest.mark.parametrize("shape", ["manifests: %s", "namespaces:\n  a:\n    manifests: %s"])
def test_a_path_cannot_leave_the_teams_folder(stacks, team, shape, entry, said):
    absolute = str(stacks.root.absolute() / "common")
    variables = {"absolute": absolute, "up": "..", "list": ["common"]}
    stacks.write({"base": json.dumps({"vars": variables}), "common/a": config_map("a")})
    team.write(shape % entry, {"../other.yaml": config_map("b"), "k8s/a.yaml": config_map("c")})
    assert said in team.check(code=2)
    team.pin()
    error = stacks.run("vendor", code=2).splitlines()[-1]
    assert error.startswith(f"{team.root}@{team.commit[:12]}:deploy/tenant.yaml:")
    assert said in error
    assert not Path("stacks/vendor").exists()


@pytest.mark.parametrize("entry", ["k8s", "k8s/a.yaml"])
def test_a_link_cannot_leave_it(stacks, team, entry):
    stacks.write({"common/a": config_map("a")})
    team.write(f"manifests: [{entry}]", {"k8s/b.yaml": config_map("b")})
    (team.folder / "k8s/a.yaml").symlink_to(stacks.root.absolute() / "common/a.yaml")
    team.pin()
    for error in (team.check(code=2), stacks.run("vendor", code=2)):
        assert "is a link out of" in error or "is outside" in error


def test_the_teams_file_cannot_be_a_link_out(stacks, team):
    (team.folder / "tenant.yaml").symlink_to(stacks.root.absolute() / "clusters.yaml")
    team.pin()
    assert '"tenant.yaml" is outside' in stacks.run("vendor", code=2)


def test_links_and_variables_work_inside_it(stacks, team):
    files = {"real/a.yaml": config_map("a"), "on/later/b.yaml": config_map("b")}
    team.write("manifests: ['on/${cluster.name}']", files)
    (team.folder / "on/dev").symlink_to("../real")
    team.vendor()
    stacks.write({"clusters": "{dev: {context: dev}, later: {context: later}}"})
    assert "ConfigMap payments/a" in stacks.objects()
    assert "ConfigMap payments/b" in stacks.objects("later")


def test_every_key_that_takes_paths_is_copied(team):
    own = "{eachNamespace: {x: [a]}, overrides: {p: {namespaces: {n: {manifests: [b]}}}}}"
    team.write(own, {"a/x.yaml": "", "b/x.yaml": "", "c/x.yaml": ""})
    found = named_paths(team.folder / "tenant.yaml")
    assert found == dict.fromkeys(
        [team.folder / "a", team.folder / "b"], Place("team/deploy/tenant.yaml")
    )


def test_a_file_at_the_top_of_its_repository_may_name_its_own_folder(stacks, team):
    files = {"../tenant.yaml": "manifests: [.]", "../.github/ci.yml": "on: push"}
    team.write("", files | {"a.yaml": config_map("a")}).vendor(path="./tenant.yaml")
    assert "ConfigMap payments/a" in stacks.objects()


def test_kustomize_builds_the_pin_and_the_working_copy(stacks, team, kustomize):
    files = {
        "base/kustomization.yaml": "configMapGenerator: [{name: a, envs: [.env]}]",
        "base/.env": "a=1",
        "prod/kustomization.yaml": "resources: [../base]",
    }
    team.write("manifests: [prod]", files).vendor()
    assert [o["data"] for o in stacks.objects().values() if "data" in o] == [{"a": "1"}]

    outside = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}
    team.write("manifests: [prod]", {"prod/kustomization.yaml": "resources: [a.yaml]"})
    (team.folder / "prod/a.yaml").write_text(json.dumps(outside))
    before = files_in("stacks")
    assert team.check(code=2).startswith("team/deploy/tenant.yaml:1: ")
    assert files_in("stacks") == before


@pytest.mark.parametrize(
    ("base", "said"), [("../../base", "leaves"), ("http://127.0.0.1:1/a.git", "a remote file")]
)
def test_a_kustomize_base_cannot_leave_it(stacks, team, base, said):
    files = {"prod/kustomization.yaml": f"resources: ['{base}']", "../base/kustomization.yaml": ""}
    team.write("manifests: [prod]", files).pin()
    assert said in team.check(code=2)
    assert said in stacks.run("vendor", code=2)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"git": "--upload-pack=x"}, "source.git: write a URL"),
        ({"git": "ext::x"}, "source.git: write a URL"),
        ({"git": "other://127.0.0.1/x"}, "source.git: write a URL"),
        ({"git": "https://hunter2@127.0.0.1:1/x"}, "holds a login"),
        ({"git": "ssh://git:hunter2@127.0.0.1:1/x"}, "holds a login"),
        ({"git": "https://127.0.0.1:1/x?private_token=hunter2"}, "holds a login"),
        ({"git": "${vars.url}"}, "takes no variable"),
        ({"commit": "main"}, "full ID"),
        ({"commit": "1" * 40}, "has no commit 1111"),
        ({"path": "../tenant.yaml"}, "from the top of the repository"),
        ({"path": "deploy/other.yaml"}, "that commit has no file deploy/other.yaml"),
        ({"ref": "main"}, "source.ref: unknown key"),
    ],
    ids=str,
)
def test_a_bad_pin_is_refused_at_its_line(stacks, team, source, said):
    team.write("").pin(**source)
    error = stacks.run("vendor", code=2)
    assert error.splitlines()[-1].startswith("stacks/tenants/payments.yaml:1: ")
    assert said in error
    assert "hunter2" not in error


def test_a_repository_that_cannot_be_read_is_a_refusal(stacks, team):
    team.write("").pin(git="../nothing")
    assert "cannot fetch deploy/tenant.yaml" in stacks.run("vendor", code=1)


def test_an_older_commit_comes_from_a_path_a_bundle_and_a_plain_web_server(stacks, team):
    first = team.write("labels: {a: b}").pin().commit
    team.write("labels: {a: c}").pin()
    git(team.root, "update-server-info")
    git(team.root, "bundle", "create", "../team.bundle", "--all")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=team.root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        served = f"http://127.0.0.1:{server.server_port}/.git"
        try:
            for url in ("../team", team.root.as_uri(), "../team.bundle", served):
                assert "1 written" in team.vendor(git=url, commit=first)
                assert stacks.spec().tenants["payments"].labels == {"a": "b"}
        finally:
            server.shutdown()


def test_no_hook_or_filter_runs(stacks, team, tmp_path):
    team.write("labels: {a: b}", {".gitattributes": "* filter=mark"}).pin()
    hook = tmp_path / "hooks/reference-transaction"
    hook.parent.mkdir()
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    hook.chmod(0o755)
    git(team.root, "bundle", "create", "../team.bundle", "--all")
    pin = Path("stacks/tenants/payments.yaml")
    pin.write_text(pin.read_text().replace(str(team.root), "../team.bundle"))
    git(".", "config", "--global", "core.hooksPath", str(hook.parent))
    git(".", "config", "--global", "filter.mark.smudge", str(hook))
    stacks.run("vendor")
    assert not (tmp_path / "ran").exists()
    git(".", "clone", "-q", "team.bundle", "clone")
    assert (tmp_path / "ran").exists()


def test_a_submodule_among_the_manifests_is_refused(stacks, team):
    team.write("manifests: [k8s]", {"k8s/a.yaml": config_map("a")})
    (team.folder / "k8s/more").mkdir()
    git(team.root, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},deploy/k8s/more")
    team.pin()
    assert "deploy/k8s/more is a submodule" in stacks.run("vendor", code=2)


@pytest.mark.parametrize(
    ("limit", "value", "said"),
    [
        ("team_files.MAX_FILES", 2, "names more than 2 files"),
        ("team_files.MAX_BYTES", 1000, "names more than"),
        ("repository.MAX_LISTED", 2, "a folder of their own"),
        ("repository.MAX_DEPTH", 2, "over 2 deep"),
        ("repository.MAX_FOLDER", 1000, "a folder of their own"),
        ("repository.MAX_FETCHED", 10_000, "sends more than"),
    ],
)
def test_too_much_is_refused(stacks, team, monkeypatch, limit, value, said):
    files = {f"k8s/{name}.yaml": config_map(name, os.urandom(20_000).hex()) for name in "ab"}
    team.write("manifests: [k8s]", files).pin()
    monkeypatch.setattr(f"tenantry.fleet.{limit}", value)
    assert said in stacks.run("vendor", code=2)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("base", "source: {}"),
        ("base", "tenantDefaults: {source: {}}"),
        ("clusters", "dev: {context: dev, tenants: {shop: {source: {}}}}"),
        ("profiles/unused", "tenants: {shop: {source: {}}}"),
        ("tiers/small", "source: {}"),
        ("tenants/shop", "namespaces: {a: {source: {}}}"),
    ],
)
def test_source_stands_nowhere_else(stacks, file, text):
    error = stacks.write({"tenants/shop": "", file: text}).error()
    assert error.startswith(f"stacks/{file}.yaml:1: source: ")
    assert "only at the top of the platform's tenants/<name>.yaml" in error


def test_a_teams_file_has_no_source(team):
    assert "only at the top of the platform's" in team.write("source: {}").check(code=2)


def test_only_a_tenants_schema_has_source():
    source = {"source": {"git": "a", "commit": "b", "path": "c"}}
    tenant, base = (Draft7Validator(file_schema(k, catalog.BUILT_IN)) for k in ("tenant", "base"))
    assert tenant.is_valid(source)
    assert not tenant.is_valid({"source": {"branch": "main"}})
    assert not base.is_valid({"tenantDefaults": source})


@pytest.mark.parametrize("fleet_has", ["a copy", "a pin", "a file", "nothing"])
def test_a_working_copy_is_judged_from_the_teams_repository(stacks, team, monkeypatch, fleet_has):
    stacks.write({"tenants/bank": "owners: {groups: [bankers]}"})
    team.write("")
    if fleet_has in ("a copy", "a pin"):
        (team.vendor if fleet_has == "a copy" else team.pin)()
    elif fleet_has == "a file":
        stacks.write({"tenants/payments": "unknown: key"})
    before = files_in("stacks")
    monkeypatch.chdir(team.root)
    words = ("check", "--stacks", "../stacks", "--tenant", "payments=deploy/tenant.yaml")

    team.write("manifests: [a.yaml]", {"a.yaml": config_map("a")})
    assert stacks.exit_code(*words) == 0
    said = stacks.capsys.readouterr()
    assert "isolated (2 tenants" in said.out
    assert ("has no tenant payments" in said.err) == (fleet_has == "nothing")

    team.write("labels: {}\nowners: {groups: [bankers]}")
    assert stacks.exit_code(*words) == 1
    assert " deploy/tenant.yaml:2: " in stacks.capsys.readouterr().out
    assert files_in("../stacks") == before


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["payments"], "write NAME=FILE"),
        (["Pay=stacks/clusters.yaml"], "not a valid name"),
        (["payments=stacks"], "no such file"),
        (["a=stacks/clusters.yaml", "--tenant", "a=stacks/clusters.yaml"], "has a file already"),
    ],
)
def test_a_bad_tenant_argument(stacks, words, said):
    assert said in stacks.run("check", "--tenant", *words, code=2)
