"""`distribution`, `dns`, `podCidrs` and `networkPlugin`, as far as they need no cluster."""

import json
from copy import deepcopy

import pytest

from tenantry.checks.dns import DnsAddress, DnsPods, unreachable
from tenantry.checks.judge import judge
from tenantry.fleet.reader import Fleet
from tenantry.live.drift.fields import field_drifts
from tenantry.live.hosting import LiveHosting
from tenantry.live.verify.traffic.pods import Obstacle, dns_order
from tenantry.objects.kinds import pod_template
from tenantry.objects.memo import TenantMemo
from tenantry.objects.model import KubeObject
from tenantry.objects.published import RULES_HOLDER, with_hosting_of
from tenantry.pipeline import load_cluster
from tenantry.plan.distributions import with_distributions_writes
from tenantry.plan.policies import weakenings
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.distributions import DISTRIBUTIONS, NETWORK_PLUGINS, Distribution
from tenantry.spec.hosting import HostingSpec
from tests.support.stacks import stacks  # noqa: F401
from tests.support.tenants import manifest

OPERATORS = "operators: {kanister: {}, flux: {}, argocd: {}}"
WEBHOOK = """
addons:
  gate:
    manifests:
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        metadata: {name: gate, labels: {%s}}
        webhooks:
          - name: gate.example.com
            admissionReviewVersions: [v1]
            sideEffects: None
            clientConfig: {url: "https://gate.invalid"}
"""
AKS_EXEMPTIONS = [
    {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
    {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
]


@pytest.fixture
def fleet(stacks):  # noqa: F811
    def write(base="", shop="", **files):
        return stacks.write({"base": base, "tenants/shop": shop or "{}", **files})

    return write


def dns_of(objects):
    """What `tenantry-allow` opens beside the tenant's own pods, as `where:port`."""
    found = set()
    for rule in objects["NetworkPolicy shop/tenantry-allow"]["spec"]["egress"][1:]:
        assert [port["protocol"] for port in rule["ports"]] == ["UDP", "TCP"]
        for peer in rule["to"]:
            [where] = peer.get(
                "ipBlock", peer.get("namespaceSelector", {}).get("matchLabels")
            ).values()
            found |= {f"{where}:{port['port']}" for port in rule["ports"]}
    return found


GKE = "kube-system:53 169.254.169.254/32:53 169.254.20.10/32:53 34.118.224.10/32:53"


@pytest.mark.parametrize(
    "base, opened",
    [
        ("", "kube-system:53"),
        ("distribution: eks", "kube-system:53"),
        ("distribution: openshift", "openshift-dns:5353"),
        ("distribution: gke", GKE),
        ("distribution: gke-autopilot", GKE),
        ("distribution: aks", "kube-system:53 169.254.10.10/32:53 169.254.10.11/32:53"),
        ("distribution: eks-auto", "kube-system:53 10.100.0.10/32:53 172.20.0.10/32:53"),
        ("{distribution: eks-auto, podCidrs: [10.0.0.0/8]}", "kube-system:53 172.20.0.10/32:53"),
        ("{distribution: gke, dns: {cidrs: []}}", "kube-system:53"),
        ("{distribution: openshift, dns: {port: 53}}", "openshift-dns:53"),
        ("dns: {cidrs: [169.254.169.254/32], port: 80}", "kube-system:80 169.254.169.254/32:53"),
    ],
)
def test_dns_is_opened_where_the_settings_say_and_addresses_only_on_53(fleet, base, opened):
    written = fleet(base)
    assert dns_of(written.objects()) == set(opened.split())
    assert not judge(written.rendering()).findings


def test_a_wrong_name_gets_its_line_and_the_choices(fleet):
    error = fleet("distribution: autopilot").error()
    assert "base.yaml:1" in error and "'gke-autopilot'" in error


@pytest.mark.parametrize(
    "base, path",
    [
        ("dns: {namespace: shop}", ("dns", "namespace")),
        ("dns: {cidrs: [169.254.20.10/32, 10.0.0.0/8]}", ("dns", "cidrs", 1)),
        ("{dns: {cidrs: [0.0.0.0/0]}, podCidrs: ['fd00::/64']}", ("dns", "cidrs", 0)),
        ("{dns: {cidrs: [11.0.3.4/32]}, podCidrs: [11.0.0.0/16]}", ("dns", "cidrs", 0)),
    ],
)
def test_a_dns_that_leads_to_tenants_pods_is_a_finding(fleet, base, path):
    [finding] = judge(fleet(base).rendering()).findings
    assert (finding.kind, finding.summary.path) == ("dns", path)


def test_the_address_of_dns_is_not_taken_for_another_tenants_pod(fleet):
    bank = "network: {ingress: {office: {cidrs: [172.16.0.0/12], allPorts: true}}}"
    assert not judge(fleet("distribution: eks-auto", **{"tenants/bank": bank}).rendering()).findings


def test_a_tenant_may_repeat_the_metadata_address_only_on_the_port_of_dns(fleet):
    def findings(port):
        rule = {"to": [{"ipBlock": {"cidr": "169.254.169.254/32"}}], "ports": [{"port": port}]}
        spec = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [rule]}
        policy = manifest("networking.k8s.io/v1", "NetworkPolicy", "out", spec=spec)
        written = fleet("distribution: gke", json.dumps({"manifests": [policy]}))
        return [finding.kind for finding in judge(written.rendering()).findings]

    assert (findings(53), findings(80)) == ([], ["network-policy"])


def test_names_and_labels_that_a_distribution_trusts_are_refused(fleet):
    error = fleet("distribution: openshift", "namespaces: {openshift-infra: {}}").error()
    assert "reserved for OpenShift" in error
    error = fleet("distribution: aks", "labels: {control-plane: 'true'}").error()
    assert "tenants/shop.yaml:1" in error and "past every admission webhook" in error


def pods_in(rendering):
    found = [pod_template(o.key, o.body) for o in rendering.objects if o.operator]
    return [template["spec"] for template in found if template]


def test_on_openshift_controllers_leave_their_user_to_admission(fleet):
    assert "runAsUser" in str(pods_in(fleet("", OPERATORS).rendering()))
    pods = pods_in(fleet("distribution: openshift", OPERATORS).rendering())
    assert not any(field in str(pods) for field in ("runAsUser", "runAsGroup", "fsGroup"))
    assert all(pod["securityContext"]["runAsNonRoot"] for pod in pods)


def test_on_autopilot_controllers_state_every_request(fleet):
    pods = pods_in(fleet("distribution: gke-autopilot", OPERATORS).rendering())
    for container in (c for pod in pods for c in pod["containers"] + pod.get("initContainers", [])):
        stated = container["resources"]["requests"] | container["resources"].get("limits", {})
        assert stated.keys() == {"cpu", "memory", "ephemeral-storage"}


def test_cilium_gets_policies_for_the_api_server_and_for_dns_on_nodes(fleet):
    base = "{distribution: aks, networkPlugin: cilium}"
    rendering = fleet(base, "operators: {kanister: {}}").rendering()
    twins = {o.key.name: o for o in rendering.objects if o.key.kind == "CiliumNetworkPolicy"}
    [to_host] = twins["tenantry-allow"].body["spec"]["egress"]
    assert to_host["toEntities"] == ["host"]
    assert {port["port"] for port in to_host["toPorts"][0]["ports"]} == {"53"}
    twin = twins["tenantry-kanister-api-server"]
    assert twin.body["spec"] == {
        "endpointSelector": {"matchLabels": {"tenantry/controller": "kanister"}},
        "egress": [{"toEntities": ["kube-apiserver"]}],
        "enableDefaultDeny": {"egress": False, "ingress": False},
    }
    [controller] = (o for o in rendering.objects if o.key.kind == "Deployment")
    assert twin.key in rendering.needs[controller.key]
    assert not judge(rendering).findings

    audited = fleet(base, "{enforcement: audit, operators: {kanister: {}}}").objects()
    assert not any(name.startswith("Cilium") for name in audited)


def test_on_aks_webhooks_have_the_exemptions_unless_they_opt_out(fleet):
    def selector(labels):
        objects = fleet("distribution: aks" + WEBHOOK % labels).objects()
        return objects["ValidatingWebhookConfiguration gate"]["webhooks"][0].get(
            "namespaceSelector"
        )

    assert selector("") == {"matchExpressions": AKS_EXEMPTIONS}
    assert selector("admissions.enforcer/disabled: 'true'") is None


def test_a_remembered_tenant_is_not_reused_on_another_distribution(fleet):
    clusters = "{a: {context: a}, b: {context: b, distribution: openshift}}"
    files, memo = Fleet(fleet(clusters=clusters).root), TenantMemo()
    renderings = (load_cluster(files, name, memo=memo).rendering for name in "ab")
    opened = [dns_of({str(o.key): o.body for o in each.objects}) for each in renderings]
    assert opened == [{"kube-system:53"}, {"openshift-dns:5353"}]


def test_a_new_tenants_dns_is_no_risk_but_a_change_of_it_is(fleet):
    old, new = (
        fleet(base).objects()["NetworkPolicy shop/tenantry-allow"]
        for base in ("", "distribution: openshift")
    )
    key = KubeObject(new).key
    assert not list(weakenings(key, None, new))
    assert "openshift-dns" in next(weakenings(key, old, new))


def test_a_program_inherits_the_published_settings_that_it_leaves_out(fleet):
    rendering = fleet("{distribution: aks, dns: {cidrs: []}, podCidrs: [11.0.0.0/16]}").rendering()
    [holder] = (obj for obj in rendering.objects if obj.key == RULES_HOLDER)
    spec = with_hosting_of(holder, ClusterSpec(pod_cidrs=["12.0.0.0/16"]))
    assert (spec.hosting(), spec.pod_cidrs) == (rendering.spec.hosting(), ["12.0.0.0/16"])


KUBE_DNS = DnsPods("kube-dns", "kube-system", 53, {"k8s-app": "kube-dns"}, True, ("10.1.0.5",))
ELSEWHERE = KUBE_DNS._replace(namespace="dns")
CACHE = DnsAddress("169.254.20.10/32", "a cache")


@pytest.mark.parametrize(
    "base, shop, server, plugin, is_lost",
    [
        ("", "", KUBE_DNS, "other", False),
        ("", "", KUBE_DNS._replace(port=1053), "other", True),
        ("", "", KUBE_DNS._replace(port=None), "other", False),
        ("dns: {podLabels: {app: dns}}", "", KUBE_DNS, "other", True),
        (
            "dns: {podLabels: {app: dns}}",
            "",
            KUBE_DNS._replace(has_all_labels=False),
            "other",
            False,
        ),
        ("", "", CACHE, "other", True),
        ("", "enforcement: audit", CACHE, "other", False),
        ("", "{cidrs: [169.254.0.0/16], ports: [53/UDP]}", CACHE, "other", False),
        ("", "{cidrs: [169.254.0.0/16], ports: [53]}", CACHE, "other", True),
        ("", "{cidrs: [169.254.0.0/16], allPorts: true, fromPods: {a: b}}", CACHE, "other", True),
        ("", "{internet: true, allPorts: true}", CACHE, "other", True),
        ("", "{cidrs: [10.1.0.0/16], allPorts: true}", ELSEWHERE, "calico", False),
        ("", "{cidrs: [10.1.0.0/16], allPorts: true}", ELSEWHERE, "cilium", True),
    ],
)
def test_whether_policies_cut_pods_off_from_a_server(fleet, base, shop, server, plugin, is_lost):
    shop = f"network: {{egress: {{dns: {shop}}}}}" if shop.startswith("{") else shop
    objects = fleet(base, shop).rendering().objects
    assert unreachable(objects, [server], NETWORK_PLUGINS[plugin]) == [server] * is_lost


def test_the_keys_to_add_keep_what_the_settings_have():
    live = LiveHosting("aks", None, [ELSEWHERE, CACHE])
    assert live.settings(HostingSpec(dns={"port": 53})) == {
        "distribution": "aks",
        "dns": {
            "port": 53,
            "namespace": "dns",
            "cidrs": ["169.254.10.10/32", "169.254.10.11/32", "169.254.20.10/32"],
        },
    }


def test_probes_try_dns_on_a_node_but_never_a_metadata_service():
    known = {"169.254.20.10", "169.254.169.254"}
    assert dns_order("UDP", ("169.254.20.10", "svc.cluster.local"), known).port == 53
    assert isinstance(dns_order("UDP", ("169.254.169.254", "svc.cluster.local"), known), Obstacle)


def drifts(distribution, declared, live):
    row = DISTRIBUTIONS.get(distribution, Distribution())
    expected = with_distributions_writes(KubeObject(declared), declared, live, row)
    return [change.path for change in field_drifts(expected, live)]


def test_only_the_pull_secret_that_openshift_made_is_no_drift():
    declared = manifest("v1", "ServiceAccount", "web", "shop", imagePullSecrets=[{"name": "own"}])

    def having(*names):
        return declared | {"imagePullSecrets": [{"name": name} for name in names]}

    assert not drifts("openshift", declared, having("own", "web-dockercfg-x7k2p"))
    assert drifts(None, declared, having("own", "web-dockercfg-x7k2p"))
    assert drifts("openshift", declared, having("web-dockercfg-x7k2p"))
    assert drifts("openshift", declared, having("own", "builder-dockercfg-x7k2p"))


def test_only_the_requests_that_autopilot_made_of_the_declared_are_no_drift():
    def web(cpu, record=None):
        container = {"name": "web", "resources": {"requests": {"cpu": cpu}}}
        notes = {"annotations": {"autopilot.gke.io/resource-adjustment": json.dumps(record)}}
        spec = {"template": {"spec": {"containers": [container]}}}
        return manifest("apps/v1", "Deployment", "web", "shop", notes if record else {}, spec=spec)

    record = {
        side: {"containers": [{"name": "web", "requests": {"cpu": cpu}}]}
        for side, cpu in (("input", "10m"), ("output", "50m"))
    }
    assert not drifts("gke-autopilot", web("0.01"), web("50m", record))
    assert drifts("gke", web("10m"), web("50m", record))
    assert drifts("gke-autopilot", web("10m"), web("4", record))
    assert drifts("gke-autopilot", web("20m"), web("50m", record))


def test_only_the_exemptions_that_aks_adds_are_no_drift():
    kind = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
    declared = manifest(*kind, "gate", webhooks=[{"name": "gate.example.com"}])
    live = deepcopy(declared)
    live["webhooks"][0]["namespaceSelector"] = {"matchExpressions": AKS_EXEMPTIONS[::-1]}
    assert not drifts("aks", declared, live)
    assert drifts("eks", declared, live)
    more = {"key": "team", "operator": "DoesNotExist"}
    live["webhooks"][0]["namespaceSelector"]["matchExpressions"].append(more)
    assert drifts("aks", declared, live)
