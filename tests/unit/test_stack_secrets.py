"""`tenantry secrets`, on the files that Pulumi keeps."""

import pytest

from tests.support.questions import ask
from tests.support.tenant_files import write_files


def tenant(secret, more=""):
    data = f"metadata: {{name: db}}, stringData: {{password: {{secret: {secret}}}}}"
    return f"manifests: [{{apiVersion: v1, kind: Secret, {data}}}]\n{more}"


PROJECT = "name: fleet\nruntime: python\nstackConfigDir: stacks\n"
FILES = {
    "Pulumi.yaml": PROJECT,
    "stacks/clusters.yaml": "dev: {context: dev}\nprod: {kubeconfig: {secret: kube}}",
    "stacks/tenants/shop.yaml": tenant("shopDb"),
    "stacks/tenants/pay.yaml": tenant("payDb", "stack: money"),
}


@pytest.fixture
def secrets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(words, files=None):
        return ask(write_files(tmp_path, FILES | (files or {})) / "stacks", f"secrets {words}")

    return run


def states(said):
    stacks = said.json["stacks"]
    return {each["stack"]: {s["name"]: s["state"] for s in each["needed"]} for each in stacks}


def test_each_stack_needs_its_own_tenants_secrets_and_the_kubeconfig(secrets):
    said = secrets("--format json")
    assert said.code == 1
    assert {stack: sorted(needed) for stack, needed in states(said).items()} == {
        "dev": ["shopDb"],
        "money-dev": ["payDb"],
        "prod": ["kube", "shopDb"],
        "money-prod": ["kube", "payDb"],
    }
    assert list(states(secrets("money-prod --format json"))) == ["money-prod"]
    text = secrets("dev --no-teams").out
    assert "for shop, at stacks/tenants/shop.yaml:1" in text
    assert "  pulumi stack init --no-select dev\n" in text
    assert "  pulumi config set --secret --stack dev shopDb\n" in text


@pytest.mark.parametrize(
    "own, project, state",
    [
        ("config: {'fleet:shopDb': {secure: v1:abc}}", "", "set"),
        ("config: {shopDb: {secure: v1:abc}}", "config: {shopDb: hunter2}", "set"),
        ("config: {'other:shopDb': {secure: v1:abc}}", "", "missing"),
        ("config: {'fleet:shopDb': hunter2}", "", "plaintext"),
        ("config: {'fleet:shopDb': hunter2}\nenvironment: [a/b]", "", "plaintext"),
        ("", "config: {shopDb: hunter2}", "plaintext"),
        ("", "config: {shopDb: {default: hunter2, secret: true}}", "plaintext"),
        ("", "config: {shopDb: {type: string, secret: true}}", "missing"),
        ("environment: [fleet/dev]", "config: {shopDb: hunter2}", "environment"),
        ("environment: {imports: [fleet/dev]}", "", "environment"),
        ("environment: []", "", "missing"),
    ],
)
def test_the_state_of_a_secret(secrets, own, project, state):
    files = {"stacks/Pulumi.dev.yaml": own, "Pulumi.yaml": PROJECT + project}
    said, text = secrets("dev --no-teams --format json", files), secrets("dev --no-teams", files)
    assert states(said) == {"dev": {"shopDb": state}}
    assert said.code == text.code == (state in ("missing", "plaintext"))
    assert "hunter2" not in said.out + text.out and "v1:abc" not in said.out + text.out
    assert ("ESC environment fleet/dev" in text.out) == (state == "environment")


def test_unused_secrets_are_listed_but_not_the_only_copy_of_one_that_moves(secrets):
    keys = ("fleet:shopDb", "fleet:old", "fleet:payDb", "aws:secretKey")
    own = "config:\n  fleet:note: plain\n" + "".join(f"  {key}: {{secure: x}}\n" for key in keys)
    files = {
        "stacks/Pulumi.dev.yaml": own,
        "stacks/Pulumi.gone-dev.yaml": "config: {left: {secure: x}}",
    }
    found = {
        each["stack"]: each["unused"] for each in secrets("dev --format json", files).json["stacks"]
    }
    assert found == {
        "dev": [
            {"name": "old", "command": "pulumi config rm --stack dev old"},
            {"name": "payDb", "command": None},
        ],
        "money-dev": [],
        "gone-dev": [{"name": "left", "command": "pulumi config rm --stack gone-dev left"}],
    }
    assert secrets("dev --no-teams", files).code == 0


def test_stacks_with_scopes_and_other_names_are_found(secrets, monkeypatch):
    files = {
        "stacks/Pulumi.base.yaml": "config: {tenantry:cluster: dev, tenantry:scope: shared}",
        "stacks/Pulumi.apps.yaml": "config: {tenantry:cluster: dev, tenantry:scope: shop}",
        "stacks/Pulumi.cash.yaml": "config: {tenantry:cluster: dev, tenantry:stack: money}",
    }
    assert states(secrets("dev --format json", files)) == {
        "base": {},
        "apps": {"shopDb": "missing"},
        "cash": {"payDb": "missing"},
    }
    monkeypatch.setenv("TENANTRY_STACKS", '{"prod": "acme/live"}')
    files = {"stacks/Pulumi.live.yaml": "secretsprovider: awskms://alias/k?region=x"}
    assert list(states(secrets("prod --format json", files))) == ["acme/live", "acme/money-prod"]
    assert "--secrets-provider 'awskms://alias/k?region=x' acme/money-prod" in secrets("prod").out


def test_commands_work_from_another_folder(secrets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    assert f"set --secret --cwd {tmp_path.name} --stack dev shopDb" in secrets("dev").out


def test_a_broken_file_is_bad_input_and_is_not_quoted(secrets):
    said = secrets("dev", {"stacks/Pulumi.dev.yaml": "config:\n  a: b\n hunter2: [\n"})
    assert said.code == 2 and said.err.startswith("stacks/Pulumi.dev.yaml:3: is not valid YAML")
    assert "hunter2" not in said.err
