"""`tenantry up` on two clusters, and with its state in PostgreSQL."""

import base64
import json
import os
import pty
import re
import signal
import time

import pytest

from tests.support.crashes import ENDLESS, ENDLESS_PATH, UP, assert_converged, wait_for
from tests.support.fleet import client_of, managed, rendered
from tests.support.postgres import postgres

CLUSTERS = "dev: {context: dev}\nprod: {context: prod}\n"


@pytest.fixture(scope="module")
def clusters(make_control_plane):
    return {name: make_control_plane(name) for name in ("dev", "prod")}


@pytest.fixture(scope="module")
def project(make_module_project, clusters):
    project = make_module_project(clusters)
    project.write("stacks/clusters.yaml", CLUSTERS)
    project.write("stacks/tenants/shop.yaml", "owners: {groups: [shop-admins]}")
    project.init_stack("production", config={"tenantry:cluster": "prod"})
    project.env["TENANTRY_STACKS"] = json.dumps({"prod": "production"})
    return project


def answering(project, answer, *args):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    process = project.spawn("tenantry", "up", *args, stdin=terminal)
    stdout, stderr = process.communicate()
    os.close(keyboard)
    os.close(terminal)
    return process.returncode, stdout, stderr


def test_a_failed_canary_keeps_the_rest_from_starting(project, clusters):
    result = project.tenantry("up", "--yes", check=False)
    assert result.returncode == 1
    assert "there is no stack dev; run `pulumi stack init dev`" in result.stderr
    rows = [line.split()[:3] for line in result.stdout.splitlines()[1:]]
    assert rows == [["dev", "1", "failed"], ["prod", "2", "skipped"]]
    assert managed(clusters["prod"]) == {}


def test_the_plan_is_shown_and_only_a_yes_deploys_it(project, clusters):
    code, stdout, stderr = answering(project, "", "prod")
    assert (code, stdout) == (1, "")
    assert "The tenant shop is new" in stderr.partition("Deploy?")[0]
    assert managed(clusters["prod"]) == {}

    code, stdout, stderr = answering(project, "y", "prod")
    assert code == 0, stderr
    created = str(len(managed(clusters["prod"])))
    assert stdout.splitlines()[1].split()[:4] == ["prod", "1", "deployed", created]


def test_plain_pulumi_shares_its_state(project):
    assert project.preview_steps("production") == []


def test_a_missing_or_wrong_passphrase_gets_a_remedy(project):
    missing = ("env", "-u", "PULUMI_CONFIG_PASSPHRASE")
    wrong = ("env", "PULUMI_CONFIG_PASSPHRASE=wrong")
    for shell, cause in ((missing, "needs its passphrase"), (wrong, "incorrect passphrase")):
        result = project.run(*shell, "tenantry", "up", "--yes", "prod", check=False)
        assert result.returncode == 1 and cause in result.stderr, result.output
        assert "export PULUMI_CONFIG_PASSPHRASE" in result.stderr
        assert "Pulumi ran" not in result.stderr


def test_the_wrong_cluster_is_refused_and_the_state_is_kept(project, clusters):
    known = [resource["urn"] for resource in project.state("production")]
    project.use_contexts({"prod": clusters["dev"]})
    result = project.tenantry("up", "--yes", "prod", check=False)
    project.use_contexts(clusters)
    assert "wrong cluster" in result.stderr
    assert "Traceback" not in result.stderr
    assert sorted(resource["urn"] for resource in project.state("production")) == sorted(known)
    assert managed(clusters["dev"]) == {}


def test_a_refusal_is_told_once_and_reads_like_no_crash(project):
    shop = project.stacks / "tenants/shop.yaml"
    text = shop.read_text()
    shop.unlink()
    results = [project.tenantry(*c, "prod", check=False) for c in (["up", "--yes"], ["preview"])]
    shop.write_text(text)
    project.tenantry("up", "--yes", "prod")
    assert results[0].stdout.splitlines()[1].split()[:4] == ["prod", "1", "partly", "deployed"]
    for result in results:
        assert result.returncode == 1
        assert result.output.count("mark was deployed first. Put it back") == 1
        assert not re.search(
            r"error|BAIL|unhandled|exit code|(update|preview) failed", result.output
        )


def test_a_canary_that_only_holds_something_back_lets_the_next_wave_start(project, clusters):
    clusters["prod"].kubectl("create", "configmap", "taken", "--namespace=shop")
    shop = project.stacks / "tenants/shop.yaml"
    text = shop.read_text()
    taken = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "taken"}}
    shop.write_text(f"{text}\nmanifests: [{json.dumps(taken)}]")
    prod, dev = project.run(*UP["tenantry"], "prod", "dev", check=False).json()["clusters"]
    shop.write_text(text)
    assert "ConfigMap shop/taken already exists" in prod["held"][0]
    assert "there is no stack dev" in dev["error"]


def test_a_crash_of_the_program_is_still_shown(project):
    program = (project.root / "__main__.py").read_text()
    project.write("__main__.py", "import os\nos.write(2, b'last words\\n')\nos._exit(3)")
    results = [project.tenantry(*c, "prod", check=False) for c in (["up", "--yes"], ["preview"])]
    project.write("__main__.py", program)
    for result in results:
        assert "last words" in result.output and "exit code" in result.output, result.output


COMMANDS = (("up", "--yes", "prod"), ("preview", "prod"), ("drift", "prod"))


@pytest.mark.parametrize("fault", ["cut short", "empty", "no state", "missing", "attributes"])
def test_a_damaged_state_is_named_with_a_command_that_restores_it(project, fault):
    state = project.backend / ".pulumi/stacks/tenantry/production.json"
    known, whole, damaged = project.state("production"), state.read_bytes(), state
    if fault == "missing":
        state.unlink()
    elif fault == "attributes":
        damaged = state.with_suffix(".json.attrs")
        damaged.write_bytes(b"")
    else:
        state.write_bytes({"cut short": whole[:999], "empty": b"", "no state": b"{}"}[fault])
        # Pulumi copies the state there before each save, damaged or not.
        state.with_suffix(".json.bak").write_bytes(whole[:999])

    for command in COMMANDS:
        result = project.tenantry(*command, check=False)
        assert result.returncode == 1 and f"{damaged} is " in result.output, result.output
        assert "stack init" not in result.output
    project.run("sh", "-c", re.search(r"(cp|rm) /[^`\n]*", result.output)[0])
    assert project.state("production") == known
    project.pulumi("stack", "export", "--stack=production")


@pytest.mark.parametrize("content", ["", '{"pid": 12'])
def test_a_damaged_lock_is_named_with_a_command_that_clears_it(project, content):
    lock = project.backend / ".pulumi/locks/organization/tenantry/production/0123.json"
    lock.parent.mkdir(parents=True, exist_ok=True)
    lock.write_text(content)
    for command in COMMANDS:
        result = project.tenantry(*command, check=False)
        assert f"{lock} is cut short" in result.output, result.output
        assert result.returncode == (command[0] == "up")
    project.run("sh", "-c", re.search(r"`(pulumi cancel.*?)`", result.output)[1])
    assert not lock.exists()


def test_a_backend_that_only_the_login_names_is_found(project):
    state = project.backend / ".pulumi/stacks/tenantry/production.json"
    whole, unset = state.read_bytes(), {"PULUMI_BACKEND_URL": ""}
    project.pulumi("login", project.env["PULUMI_BACKEND_URL"])
    state.write_bytes(b"")
    result = project.tenantry("up", "--yes", "prod", check=False, env=unset)
    state.write_bytes(whole)
    assert f"{state} is empty" in result.stderr


def read_until(terminal, text):
    shown, deadline = b"", time.monotonic() + 120
    while text.encode() not in shown:
        assert time.monotonic() < deadline, shown[-500:]
        shown += os.read(terminal, 4096)


def test_ctrl_c_saves_the_state_and_sigterm_lets_the_deploy_end(project, clusters):
    def start():
        screen, terminal = pty.openpty()
        command = (*UP["tenantry"], "prod", "dev")
        process = project.spawn(*command, stderr=terminal, env={"TERM": "xterm"})
        os.close(terminal)
        return process, screen

    def finish(process, screen):
        clusters = json.loads(process.communicate()[0])["clusters"]
        os.close(screen)
        return process.returncode, [cluster["status"] for cluster in clusters]

    project.write("stacks/tenants/shop.yaml", json.dumps({"manifests": [ENDLESS]}))
    project.write("stacks/tenants/blog.yaml", "")
    client = client_of(clusters["prod"])
    objects = len(rendered(project, "prod"))
    process, screen = start()
    # The total also counts the owners' binding, which leaves.
    read_until(screen, f"prod: {objects - 1} of {objects + 1} objects")
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process, screen) == (130, ["failed", "skipped"])
    assert "blog" in {resource.get("id") for resource in project.state("production")}

    # This run starts, so the last one left no lock.
    clusters["prod"].kubectl("delete", "configmap", "endless", "--namespace=shop")
    process, screen = start()
    assert wait_for(process, lambda: client.get(ENDLESS_PATH))
    process.terminate()
    read_until(screen, "Stopping")
    done = json.dumps({"data": {"done": "yes"}})
    clusters["prod"].kubectl("patch", "configmap", "endless", "--namespace=shop", "--patch", done)
    assert finish(process, screen) == (143, ["deployed", "skipped"])


def test_a_lock_in_postgresql_refuses_a_racing_run_and_an_idle_one(make_project, clusters):
    project = make_project(clusters)
    project.write("stacks/clusters.yaml", "dev: {context: dev}")
    project.write("stacks/tenants/shop.yaml", "")
    with postgres() as (url, query):
        project.env["PULUMI_BACKEND_URL"] = url
        project.init_stack("dev")
        project.init_stack("selected")
        racers = [project.spawn(*UP["tenantry"]) for _ in range(2)]
        outputs = [racer.communicate() for racer in racers]
        errors = [json.loads(stdout)["clusters"][0]["error"] for stdout, _ in outputs]
        # In a dead heat each sees the other's lock, and both step back.
        assert any(errors)
        assert all("pulumi cancel --yes --stack dev" in error for error in errors if error), errors
        assert url.partition("@")[0] not in str(outputs)
        if all(errors):
            project.run(*UP["tenantry"])

        assert_converged(project, clusters["dev"])
        assert project.preview_steps("dev") == []
        assert project.pulumi("stack", "--show-name").stdout.strip() == "selected"
        keys = query("select key from pulumi_state")
        assert "postgres/.pulumi/stacks/tenantry/dev.json" in keys
        assert not [key for key in keys if "/locks/" in key]
        assert not list(project.backend.iterdir())

        def idle():
            (cluster,) = project.run(*UP["tenantry"], check=False).json()["clusters"]
            return cluster["stacks"][0]

        state = "select md5(data::text) from pulumi_state where key like '%/stacks/%' order by key"
        before = query(state)
        assert idle()["run"] == "none" and before and query(state) == before
        lock = base64.b64encode(b'{"pid": 1, "username": "ci", "hostname": "runner"}').decode()
        key = "postgres/.pulumi/locks/organization/tenantry/dev/0123.json"
        query(f"""insert into pulumi_state (key, data) values ('{key}', '{{"data": "{lock}"}}')""")
        assert "is locked, by ci@runner" in idle()["error"]
