"""One deploy with no `apiServer`, and with passwords in URLs. The tests run in order."""

import json
from ipaddress import ip_address

import pytest

from tenantry.errors import Refusal
from tenantry.fleet.reader import Fleet
from tenantry.live.addresses import with_addresses
from tenantry.live.api_server import with_api_server
from tenantry.pipeline import load_cluster
from tests.support.egress import allows
from tests.support.fleet import client_of, refused
from tests.support.network import Front, server_tls

SHOP = """
owners: {groups: [shop-admins]}
annotations: {wiki: "https://bot:PASSWORD@wiki.example"}
operators: {kanister: {}}
manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {db: "pg://app:PASSWORD@db"}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers: [{name: web, image: web, env: [{name: DB, value: "pg://app:PASSWORD@db"}]}]
"""
INTERNET = """
network:
  egress:
    web: {internet: true, ports: [443], except: [14.0.0.0/8, 10.1.0.0/16], fromPods: {app: web}}
    office: {cidrs: [172.20.0.0/16, "fd00::/8"], except: [172.20.9.0/24], allPorts: true}
"""
TEAM = """
import pulumi, pulumi_kubernetes as k8s
from tenantry import Tenant, TenantSpec

provider = k8s.Provider("mine", context="dev")
web = {"internet": True, "ports": [443], "except_": [pulumi.Output.from_input("14.0.0.0/8")]}
spec = TenantSpec(network={"egress": {"web": web}}, manifests=%r)
Tenant("orders", spec, pulumi.ResourceOptions(provider=provider))
"""


def publish(cluster, *addresses):
    """Writes the EndpointSlice that a real cluster's API servers keep."""
    labels = {"kubernetes.io/service-name": "kubernetes"}
    cluster.apply(
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": "kubernetes", "namespace": "default", "labels": labels},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [address]} for address in addresses],
            "ports": [{"name": "https", "port": 8443}],
        }
    )


def controllers_egress(cluster):
    """The policy's UID, and each range with its port."""
    policy = cluster.get("networkpolicy", "tenantry-kanister-api-server", "shop")
    return policy["metadata"]["uid"], [
        (peer["ipBlock"]["cidr"], port["port"])
        for rule in policy["spec"]["egress"]
        for peer in rule["to"]
        for port in rule["ports"]
    ]


@pytest.fixture(scope="module")
def project(control_plane, make_module_project):
    project = make_module_project({"dev": control_plane})
    project.write("stacks/clusters.yaml", "dev: {context: dev}")
    project.write("stacks/base.yaml", "operators: {kanister: {crds: open}}")
    project.write("stacks/tenants/shop.yaml", SHOP.replace("PASSWORD", "hunter1"))
    project.init_stack("dev")
    return project


def test_a_real_cluster_with_no_endpoint_is_refused(project, control_plane):
    control_plane.kubectl("label", "namespace", "kube-system", "tenantry/sandbox-")
    try:
        said = refused(project)
    finally:
        control_plane.kubectl("label", "namespace", "kube-system", "tenantry/sandbox=true")
    assert "has no endpoint" in said
    assert "apiServer: {cidrs: [ADDRESS/32], port: PORT}" in said


def test_a_sandbox_gets_the_services_address_and_no_password_is_shown(project, control_plane):
    assert "hunter" not in project.up("dev", "--diff").output
    assert controllers_egress(control_plane)[1] == [("10.96.0.1/32", 443)]
    assert control_plane.get("configmap", "app", "shop")["data"] == {"db": "pg://app:hunter1@db"}
    assert "hunter" not in project.pulumi("stack", "export", "--stack", "dev").output


def test_moved_endpoints_are_drift_until_the_next_deploy(project, control_plane):
    uid, _ = controllers_egress(control_plane)
    publish(control_plane, "192.0.2.8", "192.0.2.7")
    project.write("stacks/tenants/shop.yaml", SHOP.replace("PASSWORD", "hunter2"))
    drift = project.tenantry("drift", "dev", check=False).output
    assert "tenantry-kanister-api-server: changed" in drift
    assert "ConfigMap shop/app: changed" in drift
    preview = project.tenantry("preview", "dev", "--objects").output
    assert "192.0.2.7/32" in preview
    assert "ConfigMap shop/app" in preview
    deploy = project.up("dev", "--diff", "--refresh", preview=False).output
    state = project.pulumi("stack", "export", "--stack", "dev").output
    assert "hunter" not in drift + preview + deploy + state

    expected = [("192.0.2.7/32", 8443), ("192.0.2.8/32", 8443), ("10.96.0.1/32", 443)]
    assert controllers_egress(control_plane) == (uid, expected)
    assert control_plane.get("configmap", "app", "shop")["data"] == {"db": "pg://app:hunter2@db"}
    assert "no drift" in project.tenantry("drift", "dev").output
    project.pulumi("preview", "--stack", "dev", "--expect-no-changes")


def test_a_password_that_was_edited_by_hand_is_repaired_unseen(project, control_plane):
    patch = json.dumps({"data": {"db": "pg://app:hunter3@db"}})
    control_plane.kubectl("patch", "configmap", "app", "-n", "shop", "-p", patch)
    said = project.tenantry("drift", "dev", "--repair", "--format", "json").output
    assert "pg://app:<secret>@db" in said
    assert "hunter" not in said
    assert control_plane.get("configmap", "app", "shop")["data"] == {"db": "pg://app:hunter2@db"}


def test_verify_agrees_with_the_deploy_and_names_an_overruled_policy(project, control_plane):
    only_api = [{"from": [{"podSelector": {"matchLabels": {"app": "api"}}}]}]
    control_plane.apply(
        {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": {"name": "by-hand", "namespace": "shop"},
            "spec": {"podSelector": {"matchLabels": {"app": "db"}}, "ingress": only_api},
        }
    )
    report = json.loads(project.tenantry("verify", "dev", "--format", "json").stdout)
    (named,) = (w["message"] for w in report["warnings"] if "policies add up" in w["message"])
    assert named.startswith("NetworkPolicy shop/by-hand blocks no ingress")


def test_who_may_not_read_the_endpoints_is_asked_for_the_key(project, control_plane, tmp_path):
    rendering = load_cluster(Fleet(project.stacks), "dev").rendering
    with Front(control_plane, server_tls(tmp_path)) as front:
        front.fail("/apis/discovery.k8s.io/", 403)
        with pytest.raises(Refusal, match=r"apiServer.cidrs: is not set, and .* answered 403"):
            with_api_server(rendering, front.client())


def test_the_internet_leaves_out_all_that_is_the_clusters(project, control_plane, make_project):
    """The public addresses here are only written into objects. Nothing connects to them."""
    pods, server, service, excepted, other = (f"{first}.0.0.7" for first in range(11, 16))
    network = {"apiVersion": "networking.k8s.io/v1", "metadata": {"name": "more"}}
    publish(control_plane, server)
    control_plane.apply(network | {"kind": "ServiceCIDR", "spec": {"cidrs": ["13.0.0.0/24"]}})
    base = "operators: {kanister: {crds: open}}\npodCidrs: [11.0.0.0/16]"
    project.write("stacks/base.yaml", base)
    project.write("stacks/tenants/shop.yaml", SHOP.replace("PASSWORD", "hunter2") + INTERNET)
    project.up("dev", preview=False)

    # A team's program knows neither the pods' ranges nor the API server's.
    to_server = {"to": [{"ipBlock": {"cidr": f"{server}/32"}}], "ports": [{"port": 443}]}
    own = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [to_server]}
    repeats = network | {"kind": "NetworkPolicy", "spec": own}
    team = make_project({"dev": control_plane}, TEAM % [repeats])
    team.init_stack("app")
    assert f"it allows egress to {server}/32" in refused(team, "app")
    team.write("__main__.py", TEAM % [])
    team.up("app", preview=False)
    for namespace in ("shop", "orders"):
        policy = control_plane.get("networkpolicy", "tenantry-egress-web", namespace)
        tried = (pods, server, service, excepted, other, "10.96.0.1", "2600:1f00::1")
        assert [a for a in tried if allows(policy, ip_address(a))] == [other, "2600:1f00::1"]
    assert "no drift" in project.tenantry("drift", "dev").output

    patch = json.dumps([{"op": "replace", "path": "/spec/podSelector", "value": {}}])
    control_plane.kubectl(
        "patch", "netpol/tenantry-egress-web", "-nshop", "--type=json", "-p", patch
    )
    report = project.tenantry("verify", "dev", "--format", "json", check=False).json()
    [check] = (check for check in report["checks"] if check["id"] == "network")
    assert check["tenants"] == {"shop": "failed", "orders": "passed"}
    assert "lets traffic out to the internet for other pods" in json.dumps(check)

    control_plane.kubectl("run", "dns", "--image=dns", "-nkube-system")
    status = json.dumps({"status": {"podIP": other, "podIPs": [{"ip": other}]}})
    control_plane.kubectl("patch", "pod/dns", "-nkube-system", "--subresource=status", "-p", status)
    rendering = load_cluster(Fleet(project.stacks), "dev").rendering
    with pytest.raises(Refusal, match=f"has the public address {other}. List all the pods' ranges"):
        with_addresses(rendering, client_of(control_plane))
