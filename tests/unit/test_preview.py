"""The plans that a real engine is slow to produce. tests/live/test_preview.py has the rest."""

import json

from tenantry.plan.review import review
from tenantry.report.fold import fold
from tenantry.report.text import as_text
from tenantry.rollout.preview import read_preview
from tenantry.spec.cluster import ClusterSpec
from tests.support.fleet_diff import manifest, tenantry, write_fleet
from tests.support.tenant_files import render_spec


def step(op, kind, old=None, new=None, **more):
    states = {"oldState": old, "newState": new}
    known = {k: {"custom": True, "inputs": v} for k, v in states.items() if v is not None}
    return {
        "op": op,
        "urn": f"urn:pulumi:dev::p::tenantry:index:Cluster${kind}::it",
        **known,
        **more,
    }


def plan_of(*steps):
    rendering = render_spec(ClusterSpec(name="dev", tenants={"shop": {}}))
    plan = read_preview("dev", rendering, 0, json.dumps({"steps": steps}), "")
    review(plan, rendering)
    return plan


def text_of(*steps):
    return as_text(fold("", [plan_of(*steps)]))


def test_what_pulumi_only_forgets_is_shown_as_deleted_if_it_goes_all_the_same():
    def dropped(api, kind, name, namespace=None, retained=True):
        made = step("delete", kind, old=manifest(kind, name, api))
        made["oldState"]["inputs"]["metadata"]["namespace"] = namespace
        made["oldState"]["retainOnDelete"] = retained
        return made

    plan = plan_of(
        dropped("rbac.authorization.k8s.io/v1", "RoleBinding", "revoked", "shop"),
        dropped("v1", "ConfigMap", "kept", "shop"),
        dropped("v1", "Namespace", "store", retained=False),
        dropped("v1", "PersistentVolumeClaim", "inside", "store"),
    )
    actions = {address.key.name: each.action for each, address in plan.steps}
    assert actions == {"revoked": "delete", "kept": "keep", "store": "delete", "inside": "delete"}


def test_the_summary_does_not_depend_on_the_order_of_pulumis_steps():
    steps = [step("create", "v1:ConfigMap", new=manifest("ConfigMap", name)) for name in "ab"]
    assert text_of(*steps) == text_of(*steps[::-1]) and "adds ConfigMap a, b" in text_of(*steps)


def test_bookkeeping_is_no_change():
    kinds = ("pulumi:index:Stash", "pulumi:providers:kubernetes", "tenantry:index:Tenant")
    assert text_of(*(step("create", kind, new={}) for kind in kinds)).startswith("No changes")


def test_other_resources_of_the_program_are_shown():
    text = text_of(step("delete", "aws:s3/bucket:Bucket", old={"acl": "private"}))
    assert "Deletion: aws:s3/bucket:Bucket it" in text


def test_a_replacement_with_no_changed_field_is_still_one():
    body = manifest("Namespace")
    assert "DATA LOSS" in text_of(step("replace", "kubernetes:core/v1:Namespace", body, body))


def test_a_secret_that_pulumi_left_in_the_clear_is_masked():
    old, new = (manifest("Secret", data={"key": value}) for value in ("hunter2", "hunter3"))
    text = text_of(step("update", "kubernetes:core/v1:Secret", old, new))
    assert "data.key" in text and "hunter" not in text


def test_what_is_missing_is_named_before_pulumi_runs(tmp_path, monkeypatch):
    stacks = write_fleet(tmp_path / "stacks", {})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "has no Pulumi.yaml" in tenantry("preview", "--stacks", stacks).err
    (tmp_path / "Pulumi.yaml").touch()
    assert "pulumi is not on PATH" in tenantry("preview", "--stacks", stacks).err
    (tmp_path / "pulumi").touch(0o755)
    monkeypatch.setenv("TENANTRY_STACKS", "dev=prod")
    assert "must map clusters to stacks" in tenantry("preview", "--stacks", stacks).err
    write_fleet(stacks, {"tenants/shop": "qota: {}"})
    assert "shop.yaml:1" in tenantry("preview", "--stacks", stacks).err
