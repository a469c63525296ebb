"""What the command says to the slips of someone's first day."""

import subprocess
from importlib import metadata
from pathlib import Path

import pytest

from tenantry.cli.main import main
from tenantry.errors import Refusal
from tenantry.kube.kubeconfig import read_context
from tenantry.report.rollout import print_outcome
from tenantry.rollout.deploy import Outcome
from tenantry.rollout.extent import Extent
from tests.support.fleet_diff import tenantry, write_fleet


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = tmp_path / "my platform"
    write_fleet(project / "stacks", {"tenants/shop": "{}"})
    monkeypatch.chdir(project)
    return project


@pytest.mark.parametrize(
    ("folder", "way"), [("stacks", ".."), ("stacks/tenants", "../.."), ("..", "'my platform'")]
)
def test_the_wrong_folder_gets_the_way_to_the_project(project, monkeypatch, folder, way):
    monkeypatch.chdir(folder)
    run = tenantry("check")
    assert run.code == 2 and f"after `cd {way}`" in run.err


def test_neither_of_two_projects_is_guessed(project, monkeypatch):
    monkeypatch.chdir("..")
    write_fleet(Path("other/stacks"), {})
    run = tenantry("check")
    assert run.code == 2 and "tenantry init DIR" in run.err and "`cd" not in run.err


def test_a_diff_before_the_first_commit_asks_for_one(project):
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main"], check=True)
    run = tenantry("diff", "--base", "main")
    assert run.code == 2 and "has no commit yet" in run.err


def test_a_tenant_in_place_of_a_cluster_gets_its_flag(project):
    run = tenantry("status", "shop")
    assert run.code == 2 and "write --tenant shop" in run.err


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ([], 2, "write a new project"),
        (["chek"], 2, 'there is no command "chek"; did you mean "check"?'),
        (["--version"], 0, f"tenantry {metadata.version('tenantry')}\n"),
    ],
)
def test_a_line_with_no_command_is_answered(capsys, words, code, said):
    with pytest.raises(SystemExit) as ended:
        main(words)
    out, err = capsys.readouterr()
    assert ended.value.code == code and said in (err if code else out)


def test_a_missing_context_is_not_called_an_invalid_kubeconfig(tmp_path):
    with pytest.raises(Refusal, match=r'^cannot use the context "dev" of your kubeconfig: '):
        read_context("dev", None, str(tmp_path / "none"))


@pytest.mark.parametrize(
    ("kind", "error", "is_told"),
    [("full", None, True), ("full", "a secret is not set", False), ("narrowed", "refused", True)],
)
def test_the_reason_for_a_full_run_does_not_stand_above_an_error(capsys, kind, error, is_told):
    status, extent = "failed" if error else "deployed", Extent(kind, "this is why")
    print_outcome(Outcome("dev", "dev", None, 1, 0, status, error=error, extent=extent))
    assert ("this is why" in capsys.readouterr().err) == is_told
