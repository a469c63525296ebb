"""`tenantry preview` on the real engine and API server, beside what `tenantry diff` foresaw."""

import shutil

import pytest

SHOP = """
    owners: {groups: [%s]}
    quota: {pods: %d}
    manifests:
      - apiVersion: v1
        kind: Secret
        metadata: {name: login}
        stringData: {user: hunter1, password: %s}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: %s}}
      - apiVersion: batch/v1
        kind: Job
        metadata: {name: migrate, annotations: {pulumi.com/skipAwait: "true"}}
        spec:
          parallelism: %d
          suspend: true
          template: {spec: {restartPolicy: Never, containers: [{name: main, image: migrate}]}}
"""


@pytest.fixture(scope="module")
def project(control_plane, make_module_project):
    """One deployed stack, with another name than its cluster's, and then a change to its files."""
    project = make_module_project({"dev": control_plane})
    project.write("stacks/clusters.yaml", "dev: {context: dev}\nstackless: {context: other}")
    project.write("stacks/tenants/shop.yaml", SHOP % ("admins", 10, "hunter2", "a", 1))
    project.write("stacks/tenants/gone.yaml", "decommission: delete")
    project.write("stacks/tenants/kept.yaml", "decommission: keep")
    project.init_stack("dev-1", {"tenantry:cluster": "dev"})
    project.env["TENANTRY_STACKS"] = '{"dev": "dev-1"}'
    project.up("dev-1")
    shutil.copytree(project.stacks, project.root / "deployed")
    project.write("stacks/tenants/shop.yaml", SHOP % ("admins, ops", 20, "hunter3", "b", 2))
    project.write("stacks/tenants/new.yaml", "podSecurity: baseline")
    for name in ("gone", "kept"):
        (project.stacks / "tenants" / f"{name}.yaml").unlink()
    return project


@pytest.fixture(scope="module")
def previewed(project):
    return project.tenantry("preview", "--format", "json", check=False)


def test_the_engine_does_what_diff_foresaw(project, previewed):
    report = previewed.json()
    assert report["changed"] == ["dev"], report["failures"]
    foreseen = project.tenantry("diff", "dev", "--base", "deployed", "--format", "json").json()
    # Pulumi gets a Secret's stringData as data, and hides its keys too.
    for change in foreseen["entries"][0]["changes"]:
        for field in change["fields"]:
            field["path"] = field["path"].replace("stringData.password", "data")
    (entry,), (expected,) = report["entries"], foreseen["entries"]
    for change, wanted in zip(entry["changes"], expected["changes"], strict=True):
        assert change == wanted
    assert report["risks"] == foreseen["risks"]
    summary = str(foreseen["summary"]).replace("stringData.password", "data")
    assert str(report["summary"]) == summary and "goes from 10 to 20" in summary
    assert all(report["counts"][action] for action in ("create", "update", "replace", "keep"))
    assert report["risks"][0]["type"] == "dataLoss"
    assert "hunter" not in previewed.output


def test_a_stack_that_fails_is_reported_beside_the_others(previewed):
    report = previewed.json()
    (failure,) = report["failures"]
    assert previewed.returncode == 1 and (report["changed"], report["unchanged"]) == (["dev"], [])
    assert failure["clusters"] == ["stackless"] and "no stack named" in failure["message"]


def test_the_programs_warnings_are_shown(previewed):
    assert any("gone" in warning["message"] for warning in previewed.json()["warnings"])


def test_a_refusal_is_shown_with_its_reason(project, previewed):
    (project.stacks / "tenants/shop.yaml").unlink()
    refused = project.tenantry("preview", "dev", "--format", "markdown", check=False)
    assert refused.returncode == 1 and "No changes" not in refused.stdout
    assert "1 of 1 cluster FAILED" in refused.stdout and "decommission" in refused.stdout
