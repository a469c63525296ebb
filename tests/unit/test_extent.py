"""The rules by which a deploy runs in part or not at all. `tests/live/test_extent.py` runs them."""

import json
import sys
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from tenantry.components.support import record, urns
from tenantry.components.support.handed_state import handed_over, handing_over
from tenantry.components.support.record import DeployRecord, checksum, code_digest, unusual_work
from tenantry.components.support.recorder import RunRequest
from tenantry.fleet.stack_configs import StackConfigs
from tenantry.live.preflight.model import Preflight
from tenantry.objects.model import MISSING, Key
from tenantry.objects.namespace import FOUNDATION
from tenantry.objects.selection import scoped
from tenantry.objects.vetting import PULUMI_SIGNATURE
from tenantry.pipeline import from_spec
from tenantry.rollout.conditions import conditions, why_unforeseeable
from tenantry.rollout.decryption import read_decrypted
from tenantry.rollout.extent import is_as_recorded, narrowed
from tenantry.rollout.runner import PulumiProject
from tenantry.rollout.stack import PulumiStack
from tenantry.spec.cluster import ClusterSpec

TEMPLATES = Path(record.__file__).parents[2] / "templates"
PROJECT = (TEMPLATES / "Pulumi.yaml.tmpl").read_text().replace("@PROJECT@", "p")
PLAIN = (TEMPLATES / "__main__.py.tmpl").read_text()
ROOT = f"urn:pulumi:dev::p::{urns.CLUSTER}::dev"


def doubt(root, files, env=None):
    given = {"Pulumi.yaml": PROJECT, "__main__.py": PLAIN, "stacks/Pulumi.dev.yaml": "{}"} | files
    for name, text in given.items():
        (root / name).parent.mkdir(exist_ok=True)
        if text is not None:
            (root / name).write_text(text)
    project = PulumiProject(root, root, {"PULUMI_CONFIG_PASSPHRASE": "x", **(env or {})})
    return why_unforeseeable(project, root / "stacks", StackConfigs(root).of("dev"))


@pytest.mark.parametrize(
    "program",
    [
        PLAIN,
        "import tenantry\ntenantry.deploy_stack()  # A comment",
        "from tenantry import deploy_stack\ndeploy_stack(stacks='./stacks')",
    ],
)
def test_a_program_that_only_deploys_the_files_can_be_foreseen(tmp_path, program):
    assert doubt(tmp_path, {"__main__.py": program}) is None
    bare = {"Pulumi.yaml": "runtime: python", "Pulumi.dev.yaml": ""}
    assert doubt(tmp_path, {"__main__.py": program, **bare}) is None


@pytest.mark.parametrize(
    "program",
    [
        PLAIN + "pulumi.export('a', 1)",
        "import ours\n" + PLAIN,
        "from ours import deploy_stack\ndeploy_stack()",
        "from tenantry import deploy_stack\ndeploy_stack('other')",
        "from tenantry import deploy_stack\ndeploy_stack(open('x').read())",
        "from tenantry import deploy_stack\ndeploy_stack(**{})",
        "from tenantry import deploy_stack\nx[print()] = deploy_stack()",
        "deploy_stack(",
        None,
    ],
)
def test_any_other_program_runs_in_full(tmp_path, program):
    assert "__main__.py does more" in doubt(tmp_path, {"__main__.py": program})


@pytest.mark.parametrize(
    ("files", "env", "reason"),
    [
        ({"stacks/Pulumi.dev.yaml": "environment: [shared]"}, {}, "ESC environment"),
        ({"stacks/Pulumi.dev.yaml": None}, {}, "no configuration file"),
        ({"Pulumi.yaml": PROJECT + "main: other.py"}, {}, "`main`"),
        ({"Pulumi.yaml": PROJECT + "options: {refresh: always}"}, {}, "`options`"),
        ({"Pulumi.yaml": PROJECT.replace(": pip", ": uv")}, {}, "another Python"),
        ({"Pulumi.yaml": PROJECT.replace("toolchain", "virtualenv")}, {}, "another Python"),
        ({"Pulumi.yaml": "runtime: python", "uv.lock": ""}, {}, "another Python"),
        ({"tenantry/__init__.py": ""}, {}, "own tenantry/__init__.py"),
        ({}, {"PULUMI_OPTION_REFRESH": "true"}, "$PULUMI_OPTION_REFRESH"),
        ({}, {"PULUMI_CONFIG_P_TOKEN": "x"}, "$PULUMI_CONFIG_P_TOKEN"),
        ({}, {"PULUMI_CONTINUE_ON_ERROR": "true"}, "$PULUMI_CONTINUE_ON_ERROR"),
    ],
)
def test_so_does_whatever_else_steers_pulumi(tmp_path, files, env, reason):
    assert reason in doubt(tmp_path, files, env)


def test_a_provider_on_the_path_or_a_variable_of_the_providers_is_noticed(tmp_path, monkeypatch):
    (tmp_path / "pulumi-resource-kubernetes").touch(0o755)
    assert "on PATH" in doubt(tmp_path, {}, {"PATH": str(tmp_path)})
    monkeypatch.setattr(PulumiProject, "version", "v3")
    envs = ({}, {"PULUMI_K8S_ENABLE_PATCH_FORCE": "true"})
    before, after = (conditions(PulumiProject(tmp_path, tmp_path, env), {}) for env in envs)
    assert before != after


@pytest.mark.parametrize(
    "new", ["pulumi_kubernetes-9.0.dist-info", "an_operator-2.0.dist-info", "tenantry/new.py"]
)
def test_a_new_release_has_another_digest(tmp_path, monkeypatch, new):
    (tmp_path / "tenantry").mkdir()
    monkeypatch.setattr(record, "__file__", str(tmp_path / "tenantry/components/support/record.py"))
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    before = code_digest.__wrapped__()
    (tmp_path / new).touch()
    assert code_digest.__wrapped__() != before


def test_a_finding_of_a_kind_that_is_added_later_calls_for_a_full_run():
    @dataclass
    class Later(Preflight):
        released: list = field(default_factory=list)

    idle = Later(*[object()] * 4, {}, object())
    assert unusual_work(idle) is None
    assert unusual_work(replace(idle, released=["shop"]))


@pytest.mark.parametrize(
    ("kind", "reason", "is_unusual"),
    [
        ("ResourceQuota", MISSING, True),
        ("PersistentVolumeClaim", MISSING, True),
        ("ConfigMap", MISSING, False),
        ("PersistentVolumeClaim", "spec.storageClassName", False),
    ],
)
def test_a_deploy_that_lifts_a_protection_is_followed_by_a_full_one(kind, reason, is_unusual):
    lifecycle = SimpleNamespace(holds_data=lambda key: key.kind == "PersistentVolumeClaim")
    replaced = {Key("", kind, "shop", FOUNDATION): reason}
    preflight = Preflight(None, None, lifecycle, None, {}, None, replaced=replaced)
    assert bool(unusual_work(preflight)) is is_unusual


def test_data_with_the_keys_of_a_resource_is_read_as_it_is():
    data = {"urn": "urn:pulumi:other", "custom": "true", "outputs": "text", "ciphertext": "x"}
    resource = {"urn": ROOT, "custom": True, "outputs": {"data": data, "__inputs": {}}}
    exported = json.dumps({"deployment": {"resources": [resource]}})
    (read,) = read_decrypted(exported, list_config=None)["resources"]
    assert read["outputs"] == {"data": data}


@pytest.mark.parametrize(
    ("kind", "state", "expected"),
    [
        ("passphrase", {"salt": "v1:a"}, {"encryptionsalt": "v1:a"}),
        (
            "cloud",
            {"url": "awskms://key", "encryptedkey": "a2V5"},
            {"secretsprovider": "awskms://key", "encryptedkey": "a2V5"},
        ),
        ("service", {"url": "https://pulumi.example", "owner": "acme"}, {}),
    ],
)
def test_secrets_are_decrypted_with_the_states_own_key(kind, state, expected):
    def secret(text):
        return {PULUMI_SIGNATURE: "secret", "ciphertext": text}

    def list_config(path):
        """A stand-in for Pulumi, whose cipher is to write the text backwards."""
        content = json.loads(path.read_text())
        config = content.pop("config")
        assert content == expected
        return {name: {"value": each["secure"][::-1]} for name, each in config.items()}

    outputs = {"list": [secret(json.dumps({"inner": secret('"text"')})[::-1])]}
    deployment = {
        "secrets_providers": {"type": kind, "state": state},
        "resources": [{"urn": ROOT, "custom": True, "outputs": outputs}],
    }
    (read,) = read_decrypted(json.dumps({"deployment": deployment}), list_config)["resources"]
    assert read["outputs"] == {"list": [{"inner": "text"}]}


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


@pytest.mark.parametrize(
    "change",
    [
        {"modified": at(101)},
        {"modified": at(55)},
        {"protect": False},
        {"retainOnDelete": True},
        {"taint": True},
        {"initErrors": ["it timed out"]},
        {"pendingReplacement": True},
        {"urn": "renamed"},
    ],
    ids=str,
)
def test_a_state_that_was_touched_is_not_as_recorded(change):
    resource = {"urn": "a", "parent": "b", "protect": True, "modified": at(90)}
    made = DeployRecord({}, {}, checksum([("a", True, False)]), time=100, unlocked=(50, 60))
    assert is_as_recorded([resource], made) and not is_as_recorded([], made)
    assert not is_as_recorded([resource | change], made)


@pytest.mark.parametrize("outputs", [{}, {"record": ""}, {"record": '{"later": 1}'}])
def test_a_record_that_is_absent_or_of_another_form_is_none(outputs):
    assert DeployRecord.read(outputs) is None


def narrow(changed, depends=None, name="quota"):
    """Narrows a state in which each tenant has one object, and `depends` ties some together."""
    spec = ClusterSpec(name="dev", tenants={name: {} for name in "abcd"})
    stack = ROOT.rpartition("::")[0]
    resources = [{"urn": ROOT, "type": urns.CLUSTER}]
    for tenant in "abcd":
        parent = f"{stack}${urns.TENANT}::{tenant}"
        needs = [f"{stack}$thing::{each}/{name}" for each in (depends or {}).get(tenant, "")]
        thing = {"urn": f"{stack}$thing::{tenant}/{name}", "type": "thing", "dependencies": needs}
        resources += [{"urn": parent, "type": urns.TENANT}, thing | {"parent": parent}]
    selection = scoped(from_spec(spec).rendering, None)
    return narrowed(RunRequest("p/dev", "", {}), changed, resources, selection, ROOT)


def test_what_depends_on_a_target_is_declared_with_it():
    extent = narrow({"a"}, {"b": "a", "c": "b"})
    assert extent.request.tenants == ["a", "b", "c"]
    names = {target.rpartition("::")[2] for target in extent.targets}
    assert {"c", "c/quota"} <= names and not {"dev", "d", "d/quota"} & names
    assert narrow({"a"}, {"b": "a", "c": "b", "d": "c"}).kind == "full"


def test_a_name_that_pulumi_would_take_for_a_pattern_runs_in_full():
    assert "*" in narrow({"a"}, name="all-*").reason


def test_the_state_is_handed_over_encrypted_and_then_deleted():
    outputs = {"urn": {"data": "s3cret"}}
    with handing_over(outputs) as (path, key):
        assert b"s3cret" not in Path(path).read_bytes() and handed_over(path, key) == outputs
    assert not Path(path).exists()


@pytest.mark.parametrize(
    ("listed", "is_locked"),
    [
        ('[{"name": "acme/dev", "updateInProgress": false}]', False),
        ('[{"name": "acme/dev", "updateInProgress": true}]', True),
        ("[]", True),
    ],
)
def test_pulumi_cloud_is_asked_for_an_update_in_progress(tmp_path, monkeypatch, listed, is_locked):
    """A stand-in answers for `pulumi stack ls`."""
    answer = SimpleNamespace(returncode=0, stdout=listed)
    monkeypatch.setattr(PulumiProject, "run", lambda *_: answer)
    project = PulumiProject(tmp_path, tmp_path, {"PULUMI_BACKEND_URL": "https://pulumi.example"})
    assert PulumiStack(project, "dev").seems_locked() == is_locked
