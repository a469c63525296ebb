"""Stand-ins for managed clusters, on one real API server. The tests run in order."""

import contextlib
import json
import re

import pytest
import yaml

from tenantry.cli.main import main
from tenantry.kube.client import Client
from tenantry.live.fit import HostingFit
from tenantry.live.hosting import read_hosting
from tenantry.live.verify.traffic.pods import probe_pod
from tenantry.live.verify.traffic.sample import ProbePod
from tenantry.live.verify.traffic.sites import Sites
from tenantry.objects.admission.data import NEEDS_A_MARK
from tenantry.objects.admission.managed import IS_MANAGED, IS_MANAGED_NAMESPACE
from tests.support import distributions as on
from tests.support.clusters import eventually
from tests.support.fleet import client_of, refused
from tests.support.tenants import Api, manifest, rendered, write_fleet

SHOP = "/api/v1/namespaces/shop"
ENFORCE = "pod-security.kubernetes.io/enforce"
TEAM = """
import pulumi, pulumi_kubernetes as k8s
from tenantry import Tenant, TenantSpec

Tenant("orders", TenantSpec(), pulumi.ResourceOptions(provider=k8s.Provider("mine", context="dev")))
"""


@pytest.fixture(scope="module")
def api(control_plane):
    api = Api(control_plane)
    api.apply(manifest("v1", "Namespace", "dns"))
    return api


@contextlib.contextmanager
def having(api, objects, keep=False):
    """Adds objects, and waits until discovery lists the kinds that they define."""

    def served():
        groups = {group["name"] for group in api.client.get("/apis")["groups"]}
        return [o["spec"]["group"] in groups for o in objects if "group" in o.get("spec", ())]

    api.apply(*objects)
    eventually(lambda: all(served()))
    try:
        yield
    finally:
        if not keep:
            api.delete(*objects)
            eventually(lambda: not any(served()))


def fit(client, folder, base):
    rendering = rendered(write_fleet(folder, {"shop": {}}, base))
    return HostingFit(client, rendering.spec, rendering.objects, rendering.objects)


@pytest.mark.parametrize(
    "objects, lines",
    [
        ([], []),
        ([on.dns_service()], []),
        ([on.dns_service(namespace="dns")], []),
        ([on.node_local_dns(nodeSelector={"cache": "on"}), on.node({})], []),
        ([on.dns_service(target=1053)], ["dns: {port: 1053}"]),
        (
            [on.dns_service("coredns", "dns", labels={"kubernetes.io/cluster-service": "true"})],
            ["dns: {namespace: dns}"],
        ),
        (
            [on.dns_service(), on.node_local_dns()],
            ["dns: {cidrs: [169.254.20.10/32, 10.96.0.10/32]}"],
        ),
        (
            [on.crd("eks.amazonaws.com", "NodeClass", "nodeclasses")],
            [
                "distribution: eks-auto",
                "dns: {cidrs: [10.100.0.10/32, 172.20.0.10/32, 10.96.0.10/32]}",
            ],
        ),
        (
            [on.crd("auto.gke.io", "AllowlistedWorkload", "allowlistedworkloads")],
            ["distribution: gke-autopilot"],
        ),
        (
            [on.dns_service(), on.node({"cloud.google.com/gke-nodepool": "a"})],
            ["distribution: gke"],
        ),
        ([on.AKS_NODE, on.CILIUM], ["distribution: aks", "networkPlugin: cilium"]),
    ],
    ids=[
        *("bare", "kubeadm", "someone's own server", "cache on no node", "another port"),
        *("another namespace", "node cache", "eks-auto", "autopilot", "cloud dns", "aks"),
    ],
)
def test_lost_dns_is_found_and_the_offered_lines_mend_it(
    api, control_plane, tmp_path, objects, lines
):
    with having(api, objects):
        client = client_of(control_plane)
        said = " ".join(each.message for each in fit(client, tmp_path, {}).lost_dns())
        assert re.findall("`(.*?)`", said) == lines
        assert bool(lines) == said.endswith("in clusters/dev.yaml") == bool(said)
        mended = fit(client, tmp_path, yaml.safe_load("\n".join(lines)))
        assert not [*mended.lost_dns(), *mended.doubts(is_sandbox=True)]


def test_gkes_own_plugin_is_told_from_cilium_on_gke(api, control_plane):
    node, agent = on.node({"cloud.google.com/gke-nodepool": "a"}), on.node_local_dns()
    agent["metadata"]["name"] = "anetd"
    for objects, plugin in (([agent], "dataplane-v2"), ([on.CILIUM], "cilium"), ([], None)):
        with having(api, [node, *objects]):
            assert read_hosting(client_of(control_plane)).plugin == plugin


def test_a_deployer_who_may_read_nothing_is_not_refused(api, control_plane, tmp_path):
    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "nobody"
    with having(api, [on.node_local_dns()]):
        limited = fit(
            Client.connect(kubeconfig=json.dumps(config)), tmp_path, {"distribution": "aks"}
        )
        assert not [*limited.lost_dns(), *limited.doubts(is_sandbox=False)]


def test_a_tenant_cannot_pose_as_the_clusters_dns(api, control_plane):
    labels = {"labels": {"tenantry/tenant": "poser"}}
    api.apply(namespace := manifest("v1", "Namespace", "poser", None, labels))
    posing = on.dns_service("kube-dns", "poser", labels={"kubernetes.io/cluster-service": "true"})
    with having(api, [posing]):
        assert read_hosting(client_of(control_plane)).dns == []
        api.apply(namespace | {"metadata": {"name": "poser"}})
        assert read_hosting(client_of(control_plane)).dns[0].namespace == "poser"


def test_a_distribution_that_the_cluster_contradicts_is_told(api, control_plane, tmp_path):
    def doubts():
        found = fit(client_of(control_plane), tmp_path, {"distribution": "eks"}).doubts(False)
        return " ".join(each.message for each in found)

    assert "shows no sign of EKS" in doubts()
    with having(api, [on.AKS_NODE]):
        assert "is eks, but this cluster is AKS" in doubts()


@pytest.fixture(scope="module")
def openshift(api, control_plane, make_module_project):
    project = make_module_project({"dev": control_plane})
    project.write("stacks/clusters.yaml", "dev: {context: dev}")
    base = "{operators: {kanister: {crds: open}}, apiServer: {cidrs: [10.0.0.1/32]}}"
    project.write("stacks/base.yaml", base)
    project.write("stacks/tenants/shop.yaml", "{owners: {users: [ann]}, operators: {kanister: {}}}")
    project.init_stack("dev")
    with having(api, [*on.OPENSHIFT, on.CILIUM], keep=True):
        return project


def test_a_deploy_to_openshift_is_refused_until_the_files_say_so(openshift, control_plane):
    said = refused(openshift)
    assert "pods in shop would have no DNS" in said
    assert "port 5353 of the pods of the Service openshift-dns/dns-default" in said
    assert "Set `distribution: openshift` in clusters/dev.yaml" in said
    openshift.write("stacks/clusters/dev.yaml", "{distribution: openshift, networkPlugin: cilium}")
    openshift.up("dev", preview=False)
    assert control_plane.get("ciliumnetworkpolicy", "tenantry-kanister-api-server", "shop")
    assert read_hosting(client_of(control_plane)).distribution == "openshift"


def patch(api, path, user, dry=True, **fields):
    return api.send("PATCH", path, fields, user=user, dry=dry)


def test_openshifts_controllers_may_write_only_what_is_theirs(api, openshift, control_plane):
    eventually(
        lambda: IS_MANAGED_NAMESPACE in patch(api, SHOP, on.PULLER, metadata={"labels": {"a": "b"}})
    )
    assert patch(api, SHOP, on.ALLOCATOR, False, metadata={"annotations": on.SCC_NOTES}) == ""
    synced = {
        "labels": {f"{ENFORCE}-version": "latest"},
        "annotations": {
            "security.openshift.io/MinimallySufficientPodSecurityStandard": "restricted"
        },
    }
    assert patch(api, SHOP, on.SYNCER, False, metadata=synced) == ""
    for user, metadata in (
        (on.ALLOCATOR, {"annotations": {"tenantry/registries": "any.example"}}),
        (on.ALLOCATOR, {"labels": {ENFORCE: "privileged"}}),
        (on.SYNCER, {"labels": {ENFORCE: "privileged"}}),
        (on.SYNCER, {"labels": {f"{ENFORCE}-version": "v1.22"}}),
        (on.SYNCER, {"annotations": {"openshift.io/sa.scc.uid-range": "0/1"}}),
    ):
        assert IS_MANAGED_NAMESPACE in patch(api, SHOP, user, metadata=metadata), metadata

    accounts = control_plane.get("serviceaccounts", namespace="shop")
    name = next(a["metadata"]["name"] for a in accounts if a["metadata"]["name"] != "default")
    path, secret = f"{SHOP}/serviceaccounts/{name}", f"{name}-dockercfg-x7k2p"
    pulled = {
        "imagePullSecrets": [{"name": secret}],
        "secrets": [{"name": secret}],
        "metadata": {"annotations": {"openshift.io/internal-registry-pull-secret-ref": secret}},
    }
    for user in ("ann", on.SYNCER):
        assert IS_MANAGED in patch(api, path, user, **pulled)
    assert IS_MANAGED in patch(api, path, on.PULLER, automountServiceAccountToken=False)
    assert patch(api, path, on.PULLER, False, **pulled) == ""


def test_a_project_is_guarded_as_its_namespace_is(api, openshift, control_plane):
    metadata = control_plane.get("namespace", "shop")["metadata"]
    mirrored = {key: metadata[key] for key in ("labels", "annotations")}
    api.apply(project := manifest("project.openshift.io/v1", "Project", "shop", None, mirrored))
    assert "Project" not in {each.kind for each in client_of(control_plane).all_resources()}
    assert NEEDS_A_MARK in api.send("DELETE", api.path(project))

    # With the mark, only who asks is left to decide.
    for mark in ("delete", None):
        for path in (api.path(project), SHOP):
            notes = {"annotations": {"tenantry/decommission": mark}}
            assert patch(api, path, None, False, metadata=notes) == ""
        if mark:
            # The real Project counts as inside its own namespace, and a CRD's does not.
            role = on.cluster_role("ann", "project.openshift.io", "projects", "delete")
            with having(api, [role, on.binding("ann", "ann", "ann")]):
                eventually(
                    lambda: (
                        IS_MANAGED_NAMESPACE in api.send("DELETE", api.path(project), user="ann")
                    )
                )
            assert "deleted as a project" in api.send("DELETE", SHOP, user=on.PROJECT_SERVER)
            assert api.send("DELETE", api.path(project)) == api.send("DELETE", SHOP) == ""


def test_what_openshift_wrote_is_no_drift(openshift):
    result = openshift.tenantry("drift", "dev", check=False)
    assert result.returncode == 0, result.output


@pytest.fixture
def verify(openshift, monkeypatch, capsys):
    monkeypatch.setenv("KUBECONFIG", str(openshift.kubeconfig))

    def run():
        main(["verify", "dev", "--stacks", str(openshift.stacks), "--format", "json"])
        report = json.loads(capsys.readouterr().out)
        details = (detail for check in report["checks"] for detail in check["details"])
        return [d["message"] for d in details if d["status"] == "failed"], str(report["warnings"])

    return run


def test_our_pods_are_admitted_and_verify_raises_no_false_alarm(api, verify, tmp_path):
    with on.security_context_constraints(api, tmp_path):
        assert verify() == ([], "[]")
        site = Sites(api.client, ["busybox"]).site("shop")
        assert api.create(probe_pod(ProbePod("shop"), site, "probe", "run", [], 60)) == ""


def test_verify_still_finds_holes_beside_what_openshift_allows(api, verify, control_plane):
    reads = {"apiGroups": ["", "console.openshift.io"], "resources": ["secrets"], "verbs": ["get"]}
    twin = "/apis/cilium.io/v2/namespaces/shop/ciliumnetworkpolicies/tenantry-kanister-api-server"
    spec = api.client.get(twin)["spec"]
    api.apply(on.BASIC_USER | {"rules": [*on.BASIC_USER["rules"], reads]})
    assert patch(api, twin, None, False, spec={"egress": [{"toEntities": ["all"]}]}) == ""
    try:
        failed = " ".join(verify()[0])
    finally:
        api.apply(on.BASIC_USER)
        patch(api, twin, None, False, spec=spec)
    assert "anyone can get secrets cluster-wide" in failed
    assert "CiliumNetworkPolicy shop/tenantry-kanister-api-server differs" in failed


def test_verify_says_whom_the_cluster_will_not_impersonate(api, verify, monkeypatch):
    request = Client.request

    def as_autopilot(self, method, path, body=None, query=None, headers=None, **options):
        named = [v for k, v in (headers or {}).items() if k.startswith("Impersonate-")]
        if not any(name.startswith("system:") for name in named):
            return request(self, method, path, body, query, headers, **options)
        message = 'User "admin" cannot impersonate resource "groups": GKE Warden authz'
        return 403, {"message": message}

    account = {"kind": "ServiceAccount", "name": "default", "namespace": "shop"}
    monkeypatch.setattr(Client, "request", as_autopilot)
    with having(api, [on.binding("deployer", "edit", account, "shop")]):
        failed, warnings = verify()
    assert not failed
    assert "refuses to impersonate ServiceAccount shop/" in warnings and '"ann"' not in warnings


def test_a_lone_tenant_gets_what_the_platform_published(openshift, make_project, control_plane):
    team = make_project({"dev": control_plane}, TEAM)
    team.init_stack("orders")
    team.up("orders", preview=False)
    dns = control_plane.get("networkpolicy", "tenantry-allow", "orders")["spec"]["egress"][1]
    assert "openshift-dns" in str(dns["to"]) and dns["ports"][0]["port"] == 5353
