"""The components in other people's programs, on the real engine."""

import base64
import json
import shutil

import pytest

from tests.support.fleet import managed, put_data, refused
from tests.support.pulumi import REPO

PLATFORM = """
import pulumi, pulumi_kubernetes as k8s
from tenantry import *

class Ticker(Operator):
    operator = "ticker"
    crds = (Crd("example.com", "Tick", "ticks", "v1"),)
    every: int = 5

    def objects(self, site):
        meta = {"name": "ticker", "namespace": site.namespace}
        data = {"every": str(self.every)}
        yield KubeObject({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data})

provider = k8s.Provider("mine", context="dev")
opts = pulumi.ResourceOptions(provider=provider)
half = {"kanister": {"crds": "open"}, "ticker": {}}
shared = SharedCrds("shared", SharedSpec(operators=half), opts)
tick = {"apiVersion": "example.com/v1", "kind": "Tick", "metadata": {"name": "first"}}
network = {"egress": {"api": {"tenant": "orders", "ports": [443]}}}
spec = TenantSpec(operators={"ticker": Ticker(every=7)}, manifests=[tick], network=network)
shop = Tenant("shop", spec, opts)
controller = NamespacedController(
    "backups", ControllerSpec(namespace="existing", operator=KanisterSpec()), opts
)
k8s.core.v1.ConfigMap("mine", metadata={"namespace": shop.namespaces["shop"].name}, opts=opts)
# As for a cluster that the same program creates, a first preview cannot tell where this leads.
unknown = shop.resources["Namespace shop"].id
later = k8s.Provider("later", context=unknown.apply(lambda _: "dev"))
TenantNamespace("later", NamespaceSpec(), pulumi.ResourceOptions(provider=later))
pulumi.export("crds", shared.crds)
pulumi.export("controller", controller.namespace)
pulumi.export("quota", shop.resources["ResourceQuota shop/tenantry"].id)
"""


@pytest.fixture(scope="module")
def team(make_module_project, control_plane):
    project = make_module_project({"dev": control_plane})
    shutil.copytree(REPO / "examples" / "team-module", project.root, dirs_exist_ok=True)
    secrets = {"bucketId": "id-of-orders", "bucketKey": "key-of-orders"}
    project.init_stack("dev", {"context": "dev"}, secrets)
    return project


@pytest.fixture(scope="module")
def platform(make_module_project, control_plane):
    control_plane.kubectl("create", "namespace", "existing")
    project = make_module_project({"dev": control_plane}, PLATFORM)
    project.init_stack("dev")
    return project


def test_a_team_module_says_that_the_shared_half_is_missing(team, control_plane):
    preview = team.pulumi("preview", "--stack", "dev", check=False)
    assert preview.returncode != 0
    assert "the shared half of kanister is missing" in preview.output
    assert managed(control_plane) == {}


def test_each_component_works_alone_with_its_callers_provider(platform, control_plane):
    output = platform.up("dev", preview=True).output
    assert "allows no connection" not in output
    assert "There is no cluster to ask yet" in output
    outputs = platform.outputs("dev")
    assert {"ticks.example.com", "blueprints.cr.kanister.io"} <= set(outputs["crds"])
    assert (outputs["controller"], outputs["quota"]) == ("existing", "shop/tenantry")
    assert control_plane.get("configmap", "ticker", "shop")["data"] == {"every": "7"}
    assert control_plane.get("tick", "first", "shop")
    assert len(control_plane.get("deployments", namespace="existing")) == 1
    assert control_plane.get("resourcequotas", namespace="existing") == []
    state = platform.state("dev")
    providers = {r["provider"].split("::")[3] for r in state if r["type"].startswith("kubernetes:")}
    assert providers == {"mine", "later"}
    (mine,) = (r for r in state if r["urn"].endswith("ConfigMap::mine"))
    assert any(urn.endswith("ResourceQuota::shop/tenantry") for urn in mine["dependencies"])


def test_the_example_deploys_an_app_with_its_blueprint(team, platform, control_plane):
    output = team.up("dev", "--diff", preview=True).output
    assert team.outputs("dev") == {"namespace": "orders"}
    assert control_plane.get("blueprint", "orders", "orders")["actions"]["backup"]
    assert len(control_plane.get("deployments", namespace="orders")) == 2
    (secret,) = control_plane.get("secrets", namespace="orders")
    values = {base64.b64decode(value) for value in secret["data"].values()}
    assert values == {b"id-of-orders", b"key-of-orders"}
    stored = output + json.dumps(team.state("dev"))
    assert not [text for text in ("key-of-orders", *secret["data"].values()) if text in stored]
    wrapped = "orders:index:BackedUpApp$tenantry:index:TenantNamespace$kubernetes:core/v1:Namespace"
    assert any(r["urn"].endswith(f"::{wrapped}::orders") for r in team.state("dev"))


def test_removing_a_component_deletes_nothing_of_its_namespace(team, control_plane):
    survives, before = put_data(control_plane, "orders"), managed(control_plane)
    program = (team.root / "__main__.py").read_text()
    team.write("__main__.py", program.partition("app = ")[0])
    assert team.up("dev", check=False).returncode != 0
    assert managed(control_plane) == before
    assert survives()


def test_a_component_with_no_provider_never_uses_the_current_context(team):
    team.write("__main__.py", "from tenantry import *\nTenant('stray', TenantSpec())")
    assert "no cluster is named" in refused(team)


def test_one_program_deploys_the_same_tenant_to_two_clusters(make_project, make_control_plane):
    program = """
    import pulumi, pulumi_kubernetes as k8s
    from tenantry import Cluster, ClusterSpec

    tenants = {"shop": {}}
    Cluster("eu", ClusterSpec(context="eu", tenants=tenants), urn_prefix="eu/")
    provider = k8s.Provider("us", kubeconfig=pulumi.Config().require_secret("us"))
    options = pulumi.ResourceOptions(provider=provider)
    Cluster("us", ClusterSpec(tenants=tenants), options, urn_prefix="us/")
    """
    eu, us = make_control_plane("eu"), make_control_plane("us")
    project = make_project({"eu": eu}, program)
    project.init_stack("both", secrets={"us": us.kubeconfig.read_text()})
    project.up("both")
    assert managed(eu).keys() == managed(us).keys()
    assert ("ResourceQuota", "shop", "tenantry") in managed(us)
