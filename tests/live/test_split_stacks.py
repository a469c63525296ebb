"""A platform stack and team stacks on one cluster. The tests are one story, in order."""

import pytest

from tests.support.fleet import CLUSTERS, managed, put_data, refused, rendered

TENANT = "operators: {kubeless: {}}\n"


@pytest.fixture(scope="module")
def project(make_module_project, control_plane):
    project = make_module_project({"dev": control_plane})
    project.write("stacks/clusters.yaml", CLUSTERS)
    project.write("stacks/tenants/shop.yaml", TENANT)
    project.write("stacks/tenants/blog.yaml", "")
    joined = {"tenantry:cluster": "dev", "tenantry:platform": "platform"}
    project.init_stack("platform", {"tenantry:cluster": "dev", "tenantry:scope": "shared"})
    project.init_stack("red", joined | {"tenantry:scope": ["shop"]})
    project.init_stack("blue", joined | {"tenantry:scope": "blog"})
    return project


def scope(project, stack, value):
    project.pulumi("config", "set", "--stack", stack, "tenantry:scope", value)


def test_a_team_stack_says_that_the_shared_half_is_missing(project, control_plane):
    assert "the shared half of kubeless is missing" in refused(project, "red")
    assert managed(control_plane) == {}


def test_the_stacks_add_up_to_the_cluster(project, control_plane):
    for stack in ("platform", "red", "blue"):
        project.up(stack)
    expected = {}
    for obj in rendered(project):
        meta = obj["metadata"]
        stack = {"shop": "red", "blog": "blue", None: "platform"}[
            meta["labels"].get("tenantry/tenant")
        ]
        expected[obj["kind"], meta.get("namespace", ""), meta["name"]] = f"tenantry/{stack}"
    stamps = managed(control_plane, "annotations")
    assert {key: notes["tenantry/stack"] for key, notes in stamps.items()} == expected
    assert any(r["type"] == "pulumi:pulumi:StackReference" for r in project.state("red"))


def test_the_platform_stack_cannot_drop_the_shared_half(project, control_plane):
    before = managed(control_plane)
    destroy = project.pulumi("destroy", "--yes", "--skip-preview", "-s", "platform", check=False)
    assert destroy.returncode != 0
    scope(project, "platform", "[]")
    output = refused(project, "platform")
    assert "this stack holds the shared half" in output
    assert "kubeless would be removed, but tenantry/red still has its controllers" in output
    assert managed(control_plane) == before


def test_a_tenant_moves_between_stacks_with_nothing_recreated(project, control_plane):
    survives, before = put_data(control_plane, "shop"), managed(control_plane)
    scope(project, "blue", "blog,shop")
    project.write("stacks/tenants/shop.yaml", TENANT + "adopt: true\n")
    assert "Namespace shop belongs to the stack tenantry/red" in refused(project, "blue")

    project.write("stacks/tenants/shop.yaml", TENANT + "decommission: keep\n")
    project.up("red")
    assert "remove `decommission: keep` to take it" in refused(project, "blue")
    project.write("stacks/tenants/shop.yaml", TENANT)
    project.up("blue")
    assert "Namespace shop belongs to the stack tenantry/blue" in refused(project, "red")
    scope(project, "red", "[]")
    project.up("red")

    assert managed(control_plane) == before
    assert survives()
    notes = control_plane.get("namespace", "shop")["metadata"]["annotations"]
    assert notes["tenantry/stack"] == "tenantry/blue"
    assert "tenantry/decommission" not in notes
    assert not [r for r in project.state("red") if r["type"].startswith("kubernetes:")]


def test_a_renamed_stack_takes_its_objects_back_once_told(project, control_plane):
    before = managed(control_plane)
    project.pulumi("stack", "rename", "--stack", "blue", "green")
    assert "pulumi config set tenantry:takeOverFrom tenantry/blue" in refused(project, "green")
    project.pulumi("config", "set", "--stack", "green", "tenantry:takeOverFrom", "tenantry/blue")
    assert set(project.up("green").changes) == {"updated"}
    assert managed(control_plane) == before
