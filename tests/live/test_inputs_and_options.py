"""Inputs, resource options and transforms of the components, on the real engine."""

import json
import sys
import textwrap

import pytest

from tenantry.objects.kinds import RBAC
from tests.support.fleet import managed

PROGRAM = """
import pulumi, pulumi_kubernetes as k8s
from pulumi import ResourceOptions
from tenantry import *

provider = k8s.Provider("plain", context="dev")
here = ResourceOptions(provider=provider)

def made(name, value):
    '''An Output that no preview knows while its value is new.'''
    source = pulumi.Stash(name, input=value, opts=ResourceOptions(replace_on_changes=["*"]))
    return source.id.apply(lambda _: value)

def manifest(kind, name, version="v1", **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}

def deployment(**container):
    pod = {"containers": [{"name": "web", "image": "ghcr.io/web:1", **container}]}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    return manifest("Deployment", "web", "apps/v1", spec=spec)
"""


@pytest.fixture
def program(make_project, control_plane):
    project = make_project({"dev": control_plane}, "")
    project.init_stack("dev")

    def deploy(text, *flags, check=True, preview=True):
        project.write("__main__.py", PROGRAM + textwrap.dedent(text))
        result = project.up("dev", *flags, check=check, preview=preview)
        assert "Traceback" not in result.output and (check or result.returncode), result.output
        return " ".join(result.output.split())

    deploy.project = project
    return deploy


def resource(project, ending):
    (found,) = (each for each in project.state("dev") if each["urn"].endswith(ending))
    return found


INPUTS = """
KEY = pulumi.Output.secret("hunter2")
web = deployment(env=[{{"name": "KEY", "value": made("key", "").apply(lambda _: KEY)}}])
web["spec"]["replicas"] = made("replicas", 3)
spec = TenantSpec(
    owners=Members(groups=[made("group", "{group}")]),
    labels={{"cost-center": made("label", "cc-1")}},
    quota={{"pods": made("pods", 37)}},
    network={{"egress": {{"db": {{"cidrs": made("cidrs", ["203.0.113.0/24"]), "ports": [5432]}}}}}},
    limits={{"registries": [made("registry", "ghcr.io")]}},
    manifests=[web],
)
shop = Tenant("shop", spec, here)
namespace = shop.resources["Namespace shop"]
binding = shop.resources["RoleBinding shop/tenantry-owners"]
read = [namespace.metadata.name, namespace.status["phase"], binding.role_ref.api_group]
pulumi.export("read", read)
"""


def test_inputs_are_previewed_as_unknown_then_judged_and_applied(program, control_plane):
    told = program(INPUTS.format(group="shop-admins"), "--diff")
    assert "shop is not proven yet, as this preview does not know owners.groups[0]" in told
    assert "not-known-yet" not in told and "54321" not in told and "hunter2" not in told
    assert control_plane.get("namespace", "shop")["metadata"]["labels"]["cost-center"] == "cc-1"
    assert control_plane.get("resourcequota", "tenantry", "shop")["spec"]["hard"]["pods"] == "37"
    web = control_plane.get("deployment", "web", "shop")["spec"]
    assert web["replicas"] == 3 and "hunter2" in json.dumps(web)

    project = program.project
    assert "hunter2" not in json.dumps(project.state("dev"))
    assert project.outputs("dev")["read"] == ["shop", "Active", "rbac.authorization.k8s.io"]
    assert resource(project, ":Tenant::shop")["outputs"]["namespaces"] == ["shop"]
    binding = resource(project, "::shop/tenantry-owners")
    assert resource(project, "Stash::group")["urn"] in binding["dependencies"]
    assert project.preview_steps("dev") == []

    told = program(INPUTS.format(group="system:authenticated"), check=False)
    assert "not proven yet" in told and "tenants are not isolated" in told
    subjects = control_plane.get("rolebinding", "tenantry-owners", "shop")["subjects"]
    assert [each["name"] for each in subjects] == ["shop-admins"]


def test_an_unknown_name_is_refused(program):
    body = 'manifest("ConfigMap", made("name", "settings"))'
    told = program(f'Tenant("named", TenantSpec(manifests=[{body}]), here)', check=False)
    assert "manifests[0]: the kind, name or namespace is an Output that this preview" in told


TRANSFORMED = """
def change(args):
    if "metadata" in args.props:
        args.props["metadata"].setdefault("labels", {{}})["audited"] = "yes"
    if args.type_.endswith(":Deployment"):
        args.props["spec"]["template"]["spec"]["containers"][0]["image"] = "{image}"
    if args.type_.endswith(":RoleBinding"):
        args.props["subjects"] += {subjects}
    return pulumi.ResourceTransformResult(args.props, args.opts)

limits = {{"registries": ["ghcr.io"]}}
spec = TenantSpec(owners=Members(groups=["a"]), limits=limits, manifests=[deployment()])
{use}
"""
ON_THE_COMPONENT = 'Tenant("blog", spec, ResourceOptions(provider=provider, transforms=[change]))'
ON_THE_STACK = 'pulumi.runtime.register_resource_transform(change)\nTenant("blog", spec, here)'


def test_a_transform_may_add_labels_and_change_pods_but_not_undo_the_proof(program, control_plane):
    fine = {"image": "ghcr.io/web:2", "subjects": [], "use": ON_THE_COMPONENT}
    program(TRANSFORMED.format(**fine))
    assert control_plane.get("namespace", "blog")["metadata"]["labels"]["audited"] == "yes"
    before = control_plane.get("deployment", "web", "blog")["spec"]
    assert "ghcr.io/web:2" in json.dumps(before)

    everyone = {
        "subjects": [{"kind": "Group", "name": "system:authenticated"}],
        "use": ON_THE_STACK,
    }
    for preview in (True, False):
        told = program(TRANSFORMED.format(**fine | everyone), check=False, preview=preview)
        assert "a transform changes subjects of RoleBinding blog/tenantry-owners" in told
    told = program(TRANSFORMED.format(**fine | {"image": "docker.io/other"}), check=False)
    assert "a transform changes spec.template" in told and "limits.registries" in told
    assert len(control_plane.get("rolebinding", "tenantry-owners", "blog")["subjects"]) == 1
    assert control_plane.get("deployment", "web", "blog")["spec"] == before


OPTIONS = """
shared = SharedSpec(operators={{"kanister": {{"crds": "open"}}}})
SharedCrds("shared", shared, ResourceOptions(providers=[provider]), urn_prefix="{prefix}")
namespace = k8s.core.v1.Namespace("backups", metadata={{"name": "backups"}}, opts=here)
credentials = {{"id": "id", "key": pulumi.Output.secret("{key}")}}
profile = {{"bucket": "b", "region": "r", "credentials": credentials}}
kanister = KanisterSpec(profiles={{"s3": profile}})
options = ResourceOptions(
    providers={{"kubernetes": provider}}, depends_on=[namespace], protect=True, aliases={aliases}
)
spec = ControllerSpec(namespace="backups", operator=kanister)
NamespacedController("{name}", spec, options, urn_prefix="{prefix}")
"""


def test_options_work_and_a_plain_provider_replaces_nothing(program, control_plane):
    program(OPTIONS.format(name="first", key="one", aliases="[]", prefix=""))
    project, uids = program.project, managed(control_plane)
    namespace = resource(project, "core/v1:Namespace::backups")["urn"]
    assert namespace in resource(project, "NamespacedController::first")["dependencies"]
    below = [r for r in project.state("dev") if "NamespacedController$kubernetes" in r["urn"]]
    assert below and all(each["protect"] for each in below)

    # With `protect`, a component that lost its place in the state would fail the deploy.
    renamed = {"name": "second", "aliases": '[pulumi.Alias(name="first")]', "prefix": ""}
    program(OPTIONS.format(key="two", **renamed))
    assert "dHdv" in json.dumps(control_plane.get("secret", namespace="backups"))
    assert managed(control_plane) == uids
    assert project.preview_steps("dev") == []


def test_a_provider_with_an_unsafe_setting_is_refused_with_the_safe_one(program):
    unsafe = 'k8s.Provider("unsafe", context="dev", delete_unreachable=True)'
    told = program(f'Tenant("a", TenantSpec(), ResourceOptions(provider={unsafe}))', check=False)
    assert "give it delete_unreachable=False" in told


def test_components_are_proven_together_whatever_their_prefixes(program):
    text = """
        for name in ("one", "two"):
            Tenant(name, TenantSpec(owners=Members(groups=["both"])), here, urn_prefix=name)
    """
    assert "tenants are not isolated" in program(text, check=False)


def test_two_clusters_in_one_program(program, control_plane, make_control_plane):
    other, third = make_control_plane("other"), make_control_plane("third")
    program.project.use_contexts({"dev": control_plane, "other": other, "third": third})
    text = 'Cluster("main", ClusterSpec(context="other"), here)'
    assert "lead to two clusters; drop one" in program(text, check=False)
    program("""
        for name in ("other", "third"):
            opts = ResourceOptions(provider=k8s.Provider(name, context=name))
            SharedCrds("shared", SharedSpec(), opts, urn_prefix=f"{name}-")
            Tenant("same", TenantSpec(), opts, urn_prefix=f"{name}-")
    """)
    assert other.get("namespace", "same") and third.get("namespace", "same")


def test_an_inline_program_is_not_taken_for_a_mocked_one(program, control_plane):
    control_plane.kubectl("create", "namespace", "theirs")
    body = textwrap.indent(PROGRAM.replace("import *", "import Tenant, TenantSpec"), "    ")
    script = f"""from pulumi import automation
def inline():{body}
    Tenant("theirs", TenantSpec(), here)
automation.create_stack("dev", project_name="inline", program=inline).up()
"""
    told = program.project.run(sys.executable, "-c", script, check=False).output
    assert "Namespace theirs already exists and is not tenantry's" in told


STANDING = """
def unknown(value):
    return source.apply(lambda _: value)

def change(args):
    if args.type_.endswith(":RoleBinding"):
        props = dict(args.props, subjects={subjects} or args.props["subjects"])
        return pulumi.ResourceTransformResult(props, ResourceOptions())

source = made("source", {release})
size = {{"requests": {{"storage": unknown("1Gi")}}}}
claim = dict(accessModes=["ReadWriteOnce"], resources=size)
manifests = [
    manifest("PersistentVolumeClaim", "data", spec=claim),
    manifest("ConfigMap", "settings", data=unknown({{"a": "b"}})),
    manifest("Service", "web", spec={{"ports": unknown([{{"port": 80}}])}}),
]
quota = {{"requests.storage": unknown("9Gi"), "requests.memory": pulumi.Output.secret("4823040Ki")}}
owners = Members(groups=[pulumi.Output.secret("night-shift")])
spec = TenantSpec(owners=owners, quota=quota, manifests=manifests)
Tenant("late", spec, ResourceOptions(provider=provider, transforms=[change]))
"""


def test_a_standing_stack_previews_unknowns_hides_secrets_and_keeps_options(program, control_plane):
    program(STANDING.format(release=1, subjects=[]), preview=False)
    assert "4710Mi" in json.dumps(control_plane.get("resourcequota", "tenantry", "late"))
    assert "4710Mi" not in json.dumps(program.project.state("dev"))

    told = program(STANDING.format(release=2, subjects=[]))
    assert "late is not proven yet" in told and "does not fit" not in told

    everyone = [{"apiGroup": RBAC, "kind": "Group", "name": "system:authenticated"}]
    told = program(STANDING.format(release=2, subjects=everyone), check=False, preview=False)
    assert "a transform changes subjects[0].name of RoleBinding late/tenantry-owners" in told
    assert "night-shift" in str(control_plane.get("rolebinding", "tenantry-owners", "late"))
