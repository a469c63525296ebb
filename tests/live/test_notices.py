"""A run shows the notices that concern its change, and counts those that a deploy has shown."""

import re

import pytest

SHOP = """
    network: {egress: {pay: {tenant: bank, ports: [443]}}}
    sharing: {idle: {accept: endpoints, reason: Nothing uses this}}
"""
BANK = """
    decommission: keep
    network: {ingress: {shop: {tenant: shop, ports: [443], reason: %s}}}
"""
EXCEPTION, OF_FILES, OF_CLUSTER = "shop can connect to bank", "sharing.idle", "marked to be kept"


@pytest.fixture(scope="module")
def project(control_plane, make_module_project):
    project = make_module_project({"dev": control_plane})
    project.write("stacks/clusters.yaml", "dev: {context: dev}")
    project.write("stacks/tenants/shop.yaml", SHOP)
    project.write("stacks/tenants/bank.yaml", BANK % "Payments")
    project.init_stack("dev")
    project.first_up = project.up("dev", preview=False).output
    return project


def shown(output):
    return [each for each in (EXCEPTION, OF_FILES, OF_CLUSTER) if each in output]


def test_a_first_deploy_shows_all_and_stores_little(project):
    assert shown(project.first_up) == [EXCEPTION, OF_FILES, OF_CLUSTER]
    assert "Not shown" not in project.first_up
    (stored,) = filter(None, (r.get("outputs", {}).get("notices") for r in project.state("dev")))
    assert len(stored) < 40


def test_the_next_run_has_one_line_whose_commands_show_the_rest(project):
    project.write("stacks/tenants/shop.yaml", "    # Every line moves down." + SHOP)
    output = project.pulumi("preview", "--stack", "dev", "--expect-no-changes").output
    assert shown(output) == [] and "warning:" not in output
    (line,) = set(re.findall("Not shown.*", output))
    assert "1 unchanged exception, 2 unchanged warnings. `tenantry check dev`" in line
    assert "`TENANTRY_NOTICES=all pulumi preview --stack dev`" in line

    assert shown(project.tenantry("check", "dev").output) == [EXCEPTION, OF_FILES]
    everything = project.pulumi("preview", "--stack", "dev", env={"TENANTRY_NOTICES": "all"})
    assert shown(everything.output) == [EXCEPTION, OF_FILES, OF_CLUSTER]


def test_a_changed_exception_is_shown_until_it_is_deployed(project):
    project.write("stacks/tenants/bank.yaml", BANK % "Refunds")
    for command in (("preview",), ("up", "--yes")):
        output = project.tenantry(*command).output
        assert shown(output) == [EXCEPTION] and "Refunds" in output
        assert "Not shown: 2 unchanged warnings" in output
    assert shown(project.tenantry("preview").output) == []
