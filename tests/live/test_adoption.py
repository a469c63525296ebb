"""What exists is not taken over or upgraded by accident, and a stack keeps to its own cluster.

The tests are one story, in order, on one deployment.
"""

import base64
import json

import pytest
import yaml

from tests.support.fleet import managed, put_data, refused

CLUSTERS = "dev: {kubeconfig: {secret: kubeconfig}, apiServer: {cidrs: [127.0.0.1/32]}}\n"
KINDS = ("Function", "HTTPTrigger", "CronJobTrigger", "KafkaTrigger", "NATSTrigger")
TEXT = {"type": "string"}


def crds(fields, version="v1beta1"):
    """Kubeless's CRDs, with a schema of our own."""
    spec = {"type": "object", "properties": fields}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return [
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{kind.lower()}s.kubeless.io"},
            "spec": {
                "group": "kubeless.io",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }
        for kind in KINDS
    ]


def use_crds(project, objects, **settings):
    project.write("stacks/crds/kubeless.yaml", yaml.safe_dump_all(objects))
    half = {"crds": ["crds/kubeless.yaml"], **settings}
    project.write("stacks/base.yaml", json.dumps({"operators": {"kubeless": half}}))


def set_kubeconfig(project, text):
    project.pulumi("config", "set", "--secret", "--stack", "dev", "kubeconfig", "--", text)


LOGIN = """
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: legacy}
stringData: {password: %s}
"""
LEGACY = "podSecurity: baseline\nmanifests: [apps/app.yaml]\noperators: {kubeless: {}}\n"
FIRST = crds({"runtime": TEXT, "handler": TEXT})


@pytest.fixture(scope="module")
def survivors(control_plane):
    """What a team had on the cluster before tenantry came."""
    control_plane.kubectl("create", "namespace", "legacy")
    control_plane.kubectl("label", "namespace", "legacy", "team=legacy")
    control_plane.kubectl("create", "deployment", "web", "--image=web", "--namespace=legacy")
    control_plane.apply(*FIRST)
    control_plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    function = {"apiVersion": "kubeless.io/v1beta1", "kind": "Function", "spec": {"handler": "h"}}
    control_plane.apply(function | {"metadata": {"name": "hello", "namespace": "legacy"}})
    # This leaves a copy of the password in an annotation.
    control_plane.kubectl("apply", "--filename=-", input=LOGIN % "pw-of-legacy")
    has_data = put_data(control_plane, "legacy")

    def uids():
        names = (("deployment", "web"), ("function", "hello"))
        return [control_plane.get(*name, "legacy")["metadata"]["uid"] for name in names]

    before = uids()
    return lambda: has_data() and uids() == before


@pytest.fixture(scope="module")
def project(make_module_project, control_plane, survivors):
    project = make_module_project()
    project.write("stacks/clusters.yaml", CLUSTERS)
    project.write("stacks/tenants/legacy.yaml", LEGACY)
    project.write("stacks/apps/app.yaml", LOGIN % "{secret: password}")
    use_crds(project, FIRST)
    secrets = {"kubeconfig": control_plane.kubeconfig.read_text(), "password": "pw-of-legacy"}
    project.init_stack("dev", secrets=secrets)
    return project


def test_a_namespace_or_crd_that_is_not_ours_is_refused(project, control_plane, survivors):
    output = refused(project)
    assert "stacks/tenants/legacy.yaml:1: tenants.legacy: Namespace legacy already exists" in output
    assert "CustomResourceDefinition functions.kubeless.io already exists" in output
    assert managed(control_plane) == {}
    assert "pulumi:index:Stash" not in {resource["type"] for resource in project.state("dev")}
    assert survivors()


def test_adoption_keeps_the_workloads(project, control_plane, survivors):
    project.write("stacks/tenants/legacy.yaml", LEGACY + "adopt: true\n")
    use_crds(project, FIRST, adopt=True)
    shown = project.up("dev", "--diff", preview=True).output + json.dumps(project.state("dev"))
    assert "pw-of-legacy" not in shown
    assert base64.b64encode(b"pw-of-legacy").decode() not in shown
    labels = control_plane.get("namespace", "legacy")["metadata"]["labels"]
    assert (labels["tenantry/tenant"], labels["team"]) == ("legacy", "legacy")
    assert survivors()


def test_a_harmful_crd_upgrade_is_refused_and_names_who_is_hit(project, control_plane, survivors):
    use_crds(project, crds({"runtime": TEXT})[:1] + FIRST[1:])
    output = refused(project)
    assert "functions.kubeless.io/v1beta1/existingFieldRemoval/spec.handler" in output
    assert "legacy/hello" in output
    assert control_plane.get("function", "hello", "legacy")["spec"] == {"handler": "h"}


def test_an_open_crd_is_never_applied_over_a_real_schema(project, survivors):
    project.write("stacks/base.yaml", "operators: {kubeless: {crds: open}}")
    assert "stacks/base.yaml:1: operators.kubeless.crds" in refused(project)


def test_a_crd_that_does_not_serve_a_controllers_version_is_refused(project):
    use_crds(project, crds({"runtime": TEXT, "handler": TEXT}, version="v2"))
    result = project.tenantry("check", check=False)
    assert result.returncode == 2
    assert "needs functions.kubeless.io at v1beta1, but that CRD serves v2" in result.stderr


def test_a_harmless_or_waived_crd_change_goes_through(project, control_plane, survivors):
    waivers = {"functions.kubeless.io/v1beta1/existingFieldRemoval/spec.runtime": "nobody sets it"}
    use_crds(project, crds({"handler": TEXT, "deps": TEXT})[:1] + FIRST[1:], waivers=waivers)
    # The preview meets the old schema and the old limits, and both refuse what comes with them.
    project.write("stacks/tenants/legacy.yaml", LEGACY + "limits: {serviceTypes: [ExternalName]}")
    newly_allowed = """
---
{apiVersion: kubeless.io/v1beta1, kind: Function, metadata: {name: new}, spec: {deps: numpy}}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {type: ExternalName, externalName: db.example}
"""
    project.write("stacks/apps/app.yaml", LOGIN % "{secret: password}" + newly_allowed)
    result = project.up("dev", "--diff", preview=True)
    assert result.changes == {"updated": 2, "created": 2}, result.output
    assert "nobody sets it" in result.output
    assert survivors()


def test_a_rotated_kubeconfig_replaces_nothing(project, control_plane, survivors):
    before = managed(control_plane)
    kubeconfig = yaml.safe_load(control_plane.kubeconfig.read_text())
    kubeconfig["clusters"][0]["cluster"]["server"] += "/"
    admin = ("tenantry-deployer", "--namespace=kube-system")
    control_plane.kubectl("create", "serviceaccount", *admin)
    binding = ("--clusterrole=cluster-admin", "--serviceaccount=kube-system:tenantry-deployer")
    control_plane.kubectl("create", "clusterrolebinding", "deployer", *binding)
    token = control_plane.kubectl("create", "token", *admin).stdout.strip()
    kubeconfig["users"][0]["user"] = {"token": token}
    set_kubeconfig(project, yaml.safe_dump(kubeconfig))
    result = project.up("dev", "--diff")
    assert result.changes == {"updated": 1}
    assert token not in result.output + json.dumps(project.state("dev"))
    assert managed(control_plane) == before


def test_an_unreachable_cluster_is_an_error_and_state_is_kept(project, control_plane, survivors):
    urns = {resource["urn"] for resource in project.state("dev")}
    control_plane.stop_api_server()
    try:
        assert "cannot reach the cluster" in refused(project)
        assert project.up("dev", "--refresh", check=False).returncode != 0
    finally:
        control_plane.start_api_server()
    assert {resource["urn"] for resource in project.state("dev")} == urns
    assert survivors()


def test_another_cluster_is_refused_until_it_is_named(project, make_control_plane, survivors):
    other = make_control_plane()
    set_kubeconfig(project, other.kubeconfig.read_text())
    assert "wrong cluster" in refused(project)
    other.kubectl("create", "namespace", "taken")
    taken = project.write("stacks/tenants/taken.yaml", "")
    assert "wrong cluster" in refused(project)
    taken.unlink()
    assert managed(other) == {}

    identity = other.get("namespace", "kube-system")["metadata"]["uid"]
    project.pulumi("config", "set", "--stack", "dev", "tenantry:clusterId", identity)
    project.up("dev", "--refresh", "--run-program")
    assert ("Namespace", "", "legacy") in managed(other)
    assert survivors()
