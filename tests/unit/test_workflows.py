"""The workflows that `tenantry init` writes. Their scripts run here; GitHub itself does not."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tenantry.cli.main import _parser
from tenantry.sandbox.programs import conda_bin
from tests.support.fleet_diff import tenantry

REPO = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    root = tmp_path_factory.mktemp("workflows")
    assert tenantry("init", root).code == 0
    assert bash(root, "git init -q; git add .; git commit -qm Start").returncode == 0
    return root


@pytest.fixture
def project(template, tmp_path):
    return shutil.copytree(template, tmp_path / "project")


def bash(folder, script, **variables):
    env = {
        **os.environ,
        "PATH": os.pathsep.join([str(folder / "bin"), str(Path(sys.executable).parent)])
        + os.pathsep
        + os.environ["PATH"],
        "GIT_CONFIG_GLOBAL": os.devnull,
        **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")},
        "RUNNER_TEMP": str(folder),
        "GITHUB_STEP_SUMMARY": str(folder / "summary"),
        "GITHUB_OUTPUT": str(folder / "output"),
        **variables,
    }
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def workflow(root, name):
    return yaml.safe_load((root / f".github/workflows/tenantry-{name}.yml").read_text())


def scripts(root):
    found = {}
    actions = [yaml.safe_load(path.read_text()) for path in root.glob(".github/actions/*/*.yml")]
    for name in ("diff", "preview", "deploy", "drift"):
        for job in [*workflow(root, name)["jobs"].values(), *(a["runs"] for a in actions)]:
            found |= {f"{name}: {s['name']}": s["run"] for s in job["steps"] if "run" in s}
    return found


def manuals_matrix():
    page = (REPO / "docs" / "deploy.md").read_text(encoding="utf-8")
    return re.search(r"## Past one machine.*?```yaml\n(.*?)```", page, re.DOTALL)[1]


def test_actionlint_is_content_and_can_object(project):
    (project / ".github/workflows/matrix.yml").write_text(manuals_matrix())
    tools = conda_bin("actionlint", "shellcheck")
    # GitHub has had `queue` since May 2026, and actionlint 1.7.12 does not know it.
    unknown = '-ignore=unexpected key "queue" for "concurrency" section'
    lint = [tools / "actionlint", f"-shellcheck={tools / 'shellcheck'}", unknown]
    clean = subprocess.run(lint, cwd=project, capture_output=True, text=True)
    assert clean.returncode == 0, clean.stdout + clean.stderr
    path = project / ".github/workflows/tenantry-drift.yml"
    path.write_text(path.read_text().replace("matrix.cluster", "matrix.clutser"))
    assert "clutser" in subprocess.run(lint, cwd=project, capture_output=True, text=True).stdout


def test_nothing_is_interpolated_into_a_shell_and_forks_meet_no_secret(template):
    assert not [name for name, script in scripts(template).items() if "${{" in script]
    diff, preview = workflow(template, "diff"), workflow(template, "preview")
    assert diff[True] == preview[True] == "pull_request"  # PyYAML reads the key `on` as true.
    assert "secrets." not in json.dumps(diff)
    assert diff["jobs"]["diff"]["permissions"] == {"contents": "read"}
    assert "checkout" not in json.dumps(diff["jobs"]["comment"])
    assert "head.repo.full_name == github.repository" in preview["jobs"]["clusters"]["if"]
    assert preview["jobs"]["preview"]["needs"] == "clusters"


@pytest.mark.parametrize("name", ["preview", "deploy", "drift", "the manual's"])
def test_a_job_that_reaches_clusters_has_its_environment_and_the_stacks_names(template, name):
    whole = yaml.safe_load(manuals_matrix()) if " " in name else workflow(template, name)
    jobs = [job for job in whole["jobs"].values() if "secrets.KUBECONFIG" in json.dumps(job)]
    assert jobs
    for job in jobs:
        assert job["environment"]
        runs = r"tenantry (up|preview|drift)"
        (step,) = (step for step in job["steps"] if re.search(runs, step.get("run", "")))
        env = whole.get("env", {}) | step["env"]
        for variable in ("TENANTRY_STACKS", "PULUMI_BACKEND_URL"):
            assert env[variable] == f"${{{{ vars.{variable} }}}}"


def test_only_main_deploys_or_looks_for_drift(template):
    deploy, drift = (workflow(template, name)["jobs"] for name in ("deploy", "drift"))
    for job in (deploy["deploy"], drift[drift["drift"]["needs"]]):
        assert job["if"].endswith("&& github.ref == 'refs/heads/main'")


@pytest.mark.parametrize("command", ["check", "diff", "clusters", "preview", "up", "drift"])
def test_each_command_line_parses(template, command):
    lines = re.findall(
        rf"tenantry ({command}\b(?! -->)[^|>)\n]*)", "\n".join(scripts(template).values())
    )
    assert lines
    for line in lines:
        _parser(command).parse_args(line.split())


def test_the_matrix_is_a_list_of_names(project):
    assert bash(project, scripts(project)["preview: List the clusters"]).returncode == 0
    (line,) = (project / "output").read_text().splitlines()
    assert json.loads(line.removeprefix("names=")) == ["dev"]


@pytest.mark.parametrize(
    ("tenant", "check", "code", "said"),
    [
        ("podSecurity: baseline", "success", 0, "Weaker policy"),
        ("qota: {}", "failure", 2, "The diff failed"),
    ],
)
def test_the_diff_reaches_the_summary_even_if_it_fails(project, tenant, check, code, said):
    (project / "stacks/tenants/new.yaml").write_text(tenant)
    bash(project, "git add .; git commit -qm Change")
    assert bash(project, scripts(project)["diff: Diff"], CHECK=check).returncode == code
    summary = (project / "summary").read_text()
    assert said in summary and summary == (project / "diff.md").read_text()
    assert ("The check failed" in summary) == (check == "failure")


@pytest.mark.parametrize(
    ("ours", "call"),
    [("", "POST repos/o/r/issues/7/comments"), ("11\n12", "PATCH repos/o/r/issues/comments/11 ")],
)
def test_one_comment_is_written_and_then_updated(project, ours, call):
    gh = project / "bin" / "gh"
    gh.parent.mkdir()
    gh.write_text('#!/bin/sh\nif [ "$2" = --paginate ]; then echo "$OURS"; else echo "$*"; fi\n')
    gh.chmod(0o755)
    (project / "diff.md").write_text("`$(touch ran)`")
    script = scripts(project)["diff: Write or update the comment"]
    (made,) = bash(
        project, script, OURS=ours, NUMBER="7", GITHUB_REPOSITORY="o/r"
    ).stdout.splitlines()
    assert call in made and not (project / "ran").exists()
    assert (project / "comment.md").read_text() == "<!-- tenantry diff -->\n\n`$(touch ran)`"


def test_every_deploy_is_queued_and_has_the_history(template):
    deploy = workflow(template, "deploy")
    assert deploy["concurrency"] == {
        "group": "tenantry-deploy",
        "cancel-in-progress": False,
        "queue": "max",
    }
    checkout, guard, *_ = deploy["jobs"]["deploy"]["steps"]
    assert checkout["with"]["fetch-depth"] == 0
    assert guard == {"uses": "./.github/actions/refuse-stale"}
    assert deploy["permissions"]["deployments"] == "read"
    assert workflow(template, "preview")["jobs"]["preview"]["steps"][0]["with"]["fetch-depth"] == 0


GH = """#!/bin/sh
case "$*" in
  *git/ref/heads/main*) echo "$TIP" ;;
  *compare/*) echo "$STATUS" ;;
  *deployments*environment=deploy*) [ "$STARTED" != down ] && echo "$STARTED" ;;
  *) exit 9 ;;
esac
"""


@pytest.mark.parametrize(
    ("tip", "status", "started", "code", "said"),
    [
        pytest.param("ours", "identical", "ours old", 0, "", id="the newest"),
        pytest.param("new", "ahead", "ours old lost", 0, "", id="a newer run waits"),
        pytest.param("new", "ahead", "ours new ours old", 1, "newer commit", id="late or again"),
        pytest.param("old", "behind", "ours", 1, "no longer on main", id="dropped"),
        pytest.param("ours", "identical", "ours new", 0, "", id="main was reset to it"),
        pytest.param("new", "ahead", "down", 1, "", id="GitHub does not answer"),
    ],
)
def test_no_run_deploys_older_files_over_newer_ones(project, tip, status, started, code, said):
    commit = "git commit -qm Next --allow-empty; git rev-parse HEAD"
    shas = {name: bash(project, commit).stdout.strip() for name in ("old", "ours", "new")}
    shas |= {"lost": "1" * 40, "down": "down"}
    gh = project / "bin" / "gh"
    gh.parent.mkdir()
    gh.write_text(GH)
    gh.chmod(0o755)
    done = bash(
        project,
        scripts(project)["deploy: Refuse a stale commit"],
        TIP=shas[tip],
        STATUS=status,
        STARTED="\n".join(shas[name] for name in started.split()),
        ENVIRONMENT="deploy",
        GITHUB_SHA=shas["ours"],
        GITHUB_REF_NAME="main",
        GITHUB_REPOSITORY="o/r",
    )
    assert (done.returncode, said in done.stdout) == (code, True), done


def test_this_repository_runs_the_same_workflows(template):
    shipped = [path for path in (template / ".github").rglob("*") if path.is_file()]
    assert len(shipped) == 6
    for path in shipped:
        assert (REPO / path.relative_to(template)).read_text() == path.read_text()
