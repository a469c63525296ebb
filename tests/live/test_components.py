"""The components in other people's programs, on the real engine."""

import base64
import json
import re
import shutil

import pytest
import yaml

from tests.support.fleet import managed, put_data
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


@pytest.fixture
def make_team(make_project):
    """`make_team(cluster, app)` makes a stack `app` of a team's module, for an app of that name."""

    def make(cluster, app):
        project = make_project({"dev": cluster})
        shutil.copytree(
            REPO / "tests" / "support" / "own_namespace", project.root, dirs_exist_ok=True
        )
        program = (project.root / "__main__.py").read_text()
        project.write("__main__.py", program.replace('"orders"', f'"{app}"'))
        secrets = {"bucketId": f"id-of-{app}", "bucketKey": f"key-of-{app}"}
        project.init_stack(app, {"context": "dev"}, secrets)
        return project

    return make


@pytest.fixture(scope="module")
def platform(make_module_project, control_plane):
    """PLATFORM, deployed. It includes the shared half of Kanister, which the module needs."""
    control_plane.kubectl("create", "namespace", "existing")
    project = make_module_project({"dev": control_plane}, PLATFORM)
    project.init_stack("dev")
    project.first_up = project.up("dev", preview=True)
    return project


def refusal(project, stack, preview=True):
    """Runs `up`, expects it to fail with no traceback, and returns its output as one line."""
    result = project.up(stack, preview=preview, check=False)
    assert result.returncode != 0 and "Traceback" not in result.output, result.output
    return " ".join(result.output.split())


def test_a_team_module_says_that_the_shared_half_is_missing(make_team, make_control_plane):
    empty = make_control_plane("dev")
    assert "the shared half of kanister is missing" in refusal(make_team(empty, "orders"), "orders")
    assert managed(empty) == {}
    empty.stop()


def test_each_component_works_alone_with_its_callers_provider(platform, control_plane):
    output = platform.first_up.output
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
    assert providers == {"mine", "tenantry-updates/mine", "later"}
    (mine,) = (r for r in state if r["urn"].endswith("ConfigMap::mine"))
    assert any(urn.endswith("ResourceQuota::shop/tenantry") for urn in mine["dependencies"])


def test_a_team_module_deploys_an_app_with_its_blueprint(make_team, platform, control_plane):
    team = make_team(control_plane, "orders")
    output = team.up("orders", "--diff", preview=True).output
    assert team.outputs("orders") == {"namespace": "orders"}
    assert control_plane.get("blueprint", "orders", "orders")["actions"]["backup"]
    assert len(control_plane.get("deployments", namespace="orders")) == 2
    (secret,) = control_plane.get("secrets", namespace="orders")
    values = {base64.b64decode(value) for value in secret["data"].values()}
    assert values == {b"id-of-orders", b"key-of-orders"}
    stored = output + json.dumps(team.state("orders"))
    assert not [text for text in ("key-of-orders", *secret["data"].values()) if text in stored]
    wrapped = "orders:index:BackedUpApp$tenantry:index:TenantNamespace$kubernetes:core/v1:Namespace"
    assert any(r["urn"].endswith(f"::{wrapped}::orders") for r in team.state("orders"))


def test_removing_a_component_deletes_nothing_of_its_namespace(make_team, platform, control_plane):
    team = make_team(control_plane, "returns")
    team.up("returns", preview=True)
    survives, before = put_data(control_plane, "returns"), managed(control_plane)
    program = (team.root / "__main__.py").read_text()
    team.write("__main__.py", program.partition("app = ")[0])
    # A preview stops the deploy before it starts. Without one, the deploy itself must refuse.
    for preview in (True, False):
        output = refusal(team, "returns", preview)
        assert 'DecommissionGuard::returns" cannot be deleted because it is protected' in output
        assert managed(control_plane) == before
        assert survives()


MOVING = """
import pulumi, pulumi_kubernetes as k8s
from tenantry import *

config = pulumi.Config()
provider = k8s.Provider("mine", kubeconfig=open("kubeconfig.yaml").read())
opts = pulumi.ResourceOptions(provider=provider)
if config.get("wrapped"):
    app = pulumi.ComponentResource("team:index:App", "app", {}, opts)
    opts = pulumi.ResourceOptions(parent=app)
    Tenant("own", TenantSpec(adopt=True, owners=Members(groups=["movers"])), opts)
else:
    k8s.core.v1.Namespace("own", metadata={"name": "own"}, opts=opts)
for name, mark in (("moving", None), ("moving-marked", "delete")):
    owners = Members(groups=[config.get("owners") or name])
    Tenant(name, TenantSpec(decommission=mark, owners=owners), opts)
"""


def test_no_new_parent_or_address_deletes_an_object(make_project, platform, control_plane):
    project = make_project({}, MOVING)
    kubeconfig = control_plane.kubeconfig.read_text()
    project.write("kubeconfig.yaml", kubeconfig)
    project.init_stack("moving")
    project.up("moving")
    survives, before = put_data(control_plane, "own"), managed(control_plane)

    project.pulumi("config", "set", "--stack=moving", "wrapped", "yes")
    project.up("moving")
    assert survives() and before.items() <= managed(control_plane).items()

    before, config = managed(control_plane), yaml.safe_load(kubeconfig)
    cluster = config["clusters"][0]["cluster"]
    cluster["server"] = cluster["server"].replace("127.0.0.1", "localhost")
    cluster["tls-server-name"] = "kubernetes"
    project.write("kubeconfig.yaml", yaml.safe_dump(config))
    assert "give it a `cluster_identifier` that never changes" in refusal(project, "moving")
    # If the engine refuses first, it interrupts the program, and Pulumi's SDK prints a traceback.
    output = " ".join(project.up("moving", preview=False, check=False).output.split())
    assert re.search("set its `cluster_identifier`|unable to replace .* protection", output)
    assert managed(control_plane) == before

    project.write("__main__.py", MOVING.replace('"mine", ', '"mine", cluster_identifier="c", '))
    for text in (yaml.safe_dump(config), kubeconfig):
        project.write("kubeconfig.yaml", text)
        project.up("moving")
    assert managed(control_plane) == before

    project.pulumi("config", "set", "--stack=moving", "owners", "movers")
    assert "tenants are not isolated" in refusal(project, "moving")


def test_a_component_may_follow_the_fleet(make_project, make_control_plane):
    program = """
    import pulumi
    from tenantry import *

    Tenant("extra", TenantSpec(), pulumi.ResourceOptions(provider=deploy_stack().provider))
    """
    cluster = make_control_plane("dev")
    project = make_project({"dev": cluster}, program)
    project.write("stacks/clusters.yaml", "dev: {context: dev}")
    project.write("stacks/tenants/shop.yaml", "{}")
    project.init_stack("dev")
    project.up("dev", preview=False)
    assert project.preview_steps("dev") == []
    cluster.stop()


def test_a_component_with_no_provider_never_uses_the_current_context(make_project, control_plane):
    program = "from tenantry import *\nTenant('stray', TenantSpec())"
    project = make_project({"dev": control_plane}, program)
    project.init_stack("dev")
    assert "no cluster is named" in refusal(project, "dev")
    assert control_plane.get("namespace", "stray") is None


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
    project.up("both", preview=True)
    assert managed(eu).keys() == managed(us).keys()
    assert ("ResourceQuota", "shop", "tenantry") in managed(us)
