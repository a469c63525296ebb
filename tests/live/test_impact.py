"""`impact` reads a real cluster, and a deploy that starts enforcing stops at what it finds.

The tests are one story, in order. Controllers make pods here, but no pod runs.
"""

import json
import re
from collections import Counter

import pytest

from tenantry.cli.main import main
from tenantry.kube.client import Client
from tests.support.clusters import eventually
from tests.support.fleet import CLUSTERS, admit_pod, allowed, client_of, managed, refused
from tests.support.impact import ingress, paste, service, workload
from tests.support.tenants import binding, manifest

ROOT = {"securityContext": {}, "env": [{"name": "DB", "value": "pg://u:pw-in-env@db.elsewhere"}]}
WEB = workload("web", container=ROOT, replicas=2)
AGENT = workload("agent", pod={"hostPID": True})
NIGHTLY = workload("nightly", kind="CronJob", container=ROOT)
PROXY = workload("proxy", "edge", pod={"labels": {"app.kubernetes.io/name": "ingress-nginx"}})
OWNERS = "owners: {groups: [%s]}\n"
COMPONENT = """
import pulumi, pulumi_kubernetes as k8s
from tenantry import Tenant, TenantSpec
opts = pulumi.ResourceOptions(provider=k8s.Provider("dev", context="dev"))
Tenant("front", TenantSpec(adopt=True), opts)
"""


@pytest.fixture(scope="module")
def project(make_module_project, control_plane):
    for name in ("shop", "edge", "front", "back"):
        control_plane.kubectl("create", "namespace", name)
    secret = manifest("v1", "Secret", "login", "shop", stringData={"password": "pw-in-secret"})
    others = (workload("page", "front", container=ROOT), workload("api", "back"))
    control_plane.apply(WEB, AGENT, NIGHTLY, PROXY, service(), ingress(), secret, *others)
    eventually(lambda: len(control_plane.get("pods")) == 6)
    project = make_module_project({"dev": control_plane})
    project.write("stacks/clusters.yaml", CLUSTERS)
    project.write("stacks/tenants/shop.yaml", "adopt: true\n")
    project.init_stack("dev")
    return project


@pytest.fixture
def impact(project, monkeypatch, capsys):
    """Runs the command in this process, and returns its exit code and what it printed."""
    monkeypatch.setenv("KUBECONFIG", str(project.kubeconfig))
    monkeypatch.chdir(project.root)
    return lambda *words: (main(["impact", "dev", *words]), capsys.readouterr())


def is_enforced(cluster, name):
    labels = cluster.get("namespace", name)["metadata"]["labels"]
    parts = [cluster.get(kind, namespace=name) for kind in ("netpol", "quota", "limitrange")]
    states = {bool(each) for each in (*parts, labels.get("pod-security.kubernetes.io/enforce"))}
    (state,) = states
    return state


def checks_run(cluster):
    """How often IngressClasses were listed, which only the impact check does here."""
    pattern = r'apiserver_request_total\{.*resource="ingressclasses".*verb="LIST".*\} (\d+)'
    return sum(map(int, re.findall(pattern, cluster.kubectl("get", "--raw=/metrics").stdout)))


def test_impact_names_each_break_and_lists_each_kind_once(impact, monkeypatch):
    lists, send = [], Client.list

    def listing(self, path, selector=None, metadata_only=False, **options):
        lists.append((path, metadata_only))
        return send(self, path, selector, metadata_only, **options)

    monkeypatch.setattr(Client, "list", listing)
    code, printed = impact("--format=json")
    report = json.loads(printed.out)
    assert (code, report["ok"], report["warnings"]) == (1, False, [])
    assert [each["name"] for each in report["breaks"] if each["certain"]] == [
        "shop/CronJob/nightly/podSecurity",
        "shop/Deployment/agent/podSecurity",
        "shop/Deployment/web/podSecurity",
        "shop/Service/web/callers.ingress",
    ]
    assert set(Counter(path for path, _ in lists).values()) == {1}
    assert ("/api/v1/secrets", True) in lists
    text = impact()[1].out
    assert "fix in stacks/tenants/shop.yaml: podSecurity: baseline\n" in text
    assert "pw-in" not in text + printed.out


def test_impact_does_not_pass_a_cluster_that_it_cannot_see(
    project, control_plane, impact, monkeypatch
):
    kubeconfig = project.kubeconfig.read_text()
    assert "  user:\n" in kubeconfig
    limited = project.write("limited", kubeconfig.replace("  user:\n", "  user:\n    as: guest\n"))
    monkeypatch.setenv("KUBECONFIG", str(limited))
    code, printed = impact()
    assert (code, printed.out) == (1, "") and "403" in printed.err

    control_plane.apply(binding("guest", "view", "guest"))
    eventually(lambda: control_plane.can_i("guest", "list", "pods"))
    code, printed = impact()
    assert code == 1 and "shop/Deployment/web/podSecurity" in printed.out
    assert "could not list APIService" in printed.err


def test_an_adoption_that_would_break_something_is_refused(project, control_plane):
    output = refused(project)
    assert "stacks/tenants/shop.yaml:1: tenants.shop: enforcing shop would break" in output
    assert "shop/Deployment/web/podSecurity: Pod Security restricted refuses" in output
    assert "set `podSecurity: baseline`" in output and "pw-in" not in output
    assert managed(control_plane) == {}


def test_audit_needs_no_check(project, control_plane):
    project.write("stacks/tenants/shop.yaml", "adopt: true\nenforcement: audit\n" + OWNERS % "old")
    project.write("stacks/tenants/blog.yaml", OWNERS % "bloggers")
    before = checks_run(control_plane)
    project.up("dev", preview=False)
    assert checks_run(control_plane) == before


def test_a_component_is_stopped_too(make_project, control_plane):
    program = make_project({"dev": control_plane}, COMPONENT)
    program.init_stack("app")
    assert "front/Deployment/page/podSecurity" in refused(program, "app")


def test_a_deploy_that_cannot_see_the_pods_does_not_go_on(make_project, control_plane):
    hidden = ("pods", "replicationcontrollers")
    core = [each.plural for each in client_of(control_plane).resources("v1").values()]
    groups = ["rbac.authorization", "networking", "admissionregistration", "apiextensions"]
    rules = [
        {"apiGroups": [""], "resources": [name for name in core if name not in hidden]},
        {"apiGroups": [f"{group}.k8s.io" for group in groups], "resources": ["*"]},
    ]
    rules = [rule | {"verbs": ["get", "list"]} for rule in rules]
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "blind", rules=rules)
    control_plane.apply(role, binding("blind", "blind", "blind"))
    program = make_project({"dev": control_plane}, COMPONENT.replace("front", "back"))
    kubeconfig = program.kubeconfig.read_text()
    program.kubeconfig.write_text(kubeconfig.replace("  user:\n", "  user:\n    as: blind\n"))
    program.init_stack("app")
    output = refused(program, "app")
    assert "cannot tell what would break in back" in output and '"back/*": REASON' in output


def test_a_break_delays_no_other_change_and_no_loss_of_access(project, control_plane):
    project.write("stacks/tenants/shop.yaml", OWNERS % "new")
    project.write("stacks/tenants/blog.yaml", "quota: {pods: 101}")
    pair = project.write(
        "stacks/tenants/pair.yaml", "adopt: true\nnamespaces: {front: {}, back: {}}"
    )
    result, client = project.up("dev", check=False), client_of(control_plane)
    pair.unlink()
    assert result.returncode and "Traceback" not in result.output
    for message in ("enforcing shop would", "enforcing front would", "back waits for front"):
        assert re.search(f"error: held back: .*{message}", result.output), result.output
    assert not any(is_enforced(control_plane, name) for name in ("shop", "front", "back"))
    assert "tenantry/tenant" not in control_plane.get("namespace", "back")["metadata"]["labels"]
    assert control_plane.get("quota", "tenantry", "blog")["spec"]["hard"]["pods"] == "101"
    for group, namespace in (("old", "shop"), ("bloggers", "blog")):
        assert not allowed(client, {"user": "u", "groups": [group]}, "get", "pods", namespace)


def test_it_goes_on_once_each_break_is_mended_or_accepted(project, control_plane, impact):
    for found in json.loads(impact("--format=json")[1].out)["breaks"]:
        for line in found["lines"] if "agent" not in found["name"] else ():
            paste(line["file"], line["line"])
    accepted = "{shop/Deployment/agent/podSecurity: Retired, shop/Job/gone/podSecurity: Retired}"
    paste("stacks/tenants/shop.yaml", f"acceptedBreaks: {accepted}")
    code, printed = impact()
    assert code == 0 and "accepted  shop/Deployment/agent/podSecurity: Retired" in printed.out
    assert "acceptedBreaks.shop/Job/gone/podSecurity: matches nothing" in printed.err

    output = project.tenantry("up", "--yes").output
    assert (
        "shop/Job/gone/podSecurity" in output and "enforcing shop may break shop/network." in output
    )
    assert is_enforced(control_plane, "shop")
    client = client_of(control_plane)
    assert admit_pod(client, WEB)[0] == 201
    assert "violates PodSecurity" in admit_pod(client, AGENT)[1]["message"]


def test_a_later_tightening_warns_only_of_what_it_breaks(project, control_plane):
    paste(
        "stacks/tenants/shop.yaml", "{podSecurity: restricted, acceptedBreaks: null}", project.root
    )
    output = project.up("dev", preview=False).output
    assert "warning: stacks/tenants/shop.yaml:1: tenants.shop: this deploy affects" in output
    assert "shop/Deployment/web/podSecurity: Pod Security" in output and "agent" not in output
    assert "violates PodSecurity" in admit_pod(client_of(control_plane), WEB)[1]["message"]


def test_a_deploy_that_tightens_nothing_runs_no_check(project, control_plane, impact):
    more = "network: {egress: {db: {cidrs: [192.0.2.0/24], ports: [5432]}}}"
    for line in ("podSecurity: baseline", "quota: {pods: 200}", more):
        paste("stacks/tenants/shop.yaml", line)
    before = checks_run(control_plane)
    assert project.up("dev", preview=False).changes == {"created": 1, "updated": 2}
    assert checks_run(control_plane) == before
    impact()
    assert checks_run(control_plane) == before + 1
