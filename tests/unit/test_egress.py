"""`internet`, `except` and `fromPods`. Addresses are only computed with: nothing is sent."""

import json
import random
import time
from ipaddress import ip_address, ip_network

import pytest
import yaml
from jsonschema import Draft7Validator

from tenantry.checks.judge import judge, judge_network
from tenantry.errors import Refusal
from tenantry.fleet.schemas import file_schema
from tenantry.objects import internet, workloads
from tenantry.objects.kinds import pod_template
from tenantry.objects.model import KubeObject, with_metadata
from tenantry.objects.published import RULES_HOLDER
from tenantry.operators.catalog import BUILT_IN
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.ranges import subtract
from tenantry.spec.tenant import TenantSpec
from tenantry.spec.unknown import IN_USE, has_stand_in
from tests.support.egress import allows, blocks_of
from tests.support.fleet_diff import diff, tenantry, write_fleet
from tests.support.isolation import policy, verdict_of
from tests.support.tenant_files import bodies, refusal, render, render_and_warn, render_spec

POLICY = "shop/tenantry-egress-out"
WEB = "internet: true, ports: [443]"
FROM_ANYWHERE = 'network: {ingress: {all: {cidrs: [0.0.0.0/0, "::/0"], ports: [443]}}}'
# What `ipaddress` calls global, in some release of Python, and yet is special or a cloud's own.
NOT_PUBLIC = [
    ip_network(cidr)
    for cidr in (
        *("192.0.0.0/24", "192.31.196.0/24", "192.52.193.0/24", "192.88.99.0/24"),
        *("192.175.48.0/24", "2001::/23", "2002::/16", "2620:4f:8000::/48", "3fff::/20"),
        *("168.63.129.16/32", "34.118.224.0/20", "2600:2d00:0:4::/64"),
    )
]


def egress(entry):
    return f"network: {{egress: {{out: {{{entry}}}}}}}\n"


def policy_of(rendering, name=POLICY):
    return bodies(rendering, "NetworkPolicy")[name]


def from_python(entry, **cluster):
    shop = {"network": {"egress": {"out": {"ports": [443], **entry}}}}
    return render_spec(ClusterSpec(tenants={"shop": shop}, **cluster))


def is_public(address):
    is_unicast = not (address.is_multicast or address.is_reserved)
    is_global = address.is_global and not getattr(address, "is_site_local", False)
    return is_unicast and is_global and not any(address in each for each in NOT_PUBLIC)


def random_ranges(rng, count, near=()):
    """Ranges of both versions. Most lie in or around an earlier one, or one of `near`."""
    found = []
    for _ in range(count):
        around = rng.choice([*near, *found, ip_network("0.0.0.0/0"), ip_network("2000::/3")])
        address = around[rng.randrange(around.num_addresses)]
        prefix = min(max(around.prefixlen + rng.randint(-2, 12), 4), around.max_prefixlen)
        found.append(ip_network((address, prefix), strict=False))
    return found


def samples(rng, ranges):
    """Each range's ends, the addresses just beyond them, and one within."""
    for each in ranges:
        first, last = int(each[0]), int(each[-1])
        for number in (first - 1, first, rng.randint(first, last), last, last + 1):
            if 0 <= number < 2**each.max_prefixlen:
                yield type(each[0])(number)


def assert_acceptable(body):
    """What the API server demands of an ipBlock, and that no rule is open to everything."""
    assert all(rule["to"] for rule in body["spec"].get("egress", ()))
    for cidr, holes in blocks_of(body):
        assert all(hole.subnet_of(cidr) and hole != cidr for hole in holes)


@pytest.mark.parametrize("seed", range(25))
def test_the_internet_agrees_with_ipaddress(seed):
    rng = random.Random(seed)
    special = [
        hole for _, holes in blocks_of(policy_of(from_python({"internet": True}))) for hole in holes
    ]
    left_out = random_ranges(rng, 9, rng.sample(special, 2))
    given = list(map(str, left_out))
    rendering = from_python(
        {"internet": True, "except": given[:3]}, podCidrs=given[3:6], apiServer={"cidrs": given[6:]}
    )
    body = policy_of(rendering)
    assert_acceptable(body)
    anywhere = [ip_network((rng.getrandbits(32), 32)) for _ in range(60)]
    anywhere += [ip_network((rng.getrandbits(128) | 2**64, 128)) for _ in range(60)]
    for address in samples(rng, [*left_out, *special, *NOT_PUBLIC, *anywhere]):
        expected = is_public(address) and not any(address in each for each in left_out)
        assert allows(body, address) == expected, address


@pytest.mark.parametrize("seed", range(40))
def test_cidrs_less_exceptions_agree_with_ipaddress(seed):
    rng = random.Random(seed)
    cidrs = random_ranges(rng, 3)
    holes = [hole for hole in random_ranges(rng, 8, cidrs) if any(map(hole.overlaps, cidrs))]
    cidrs.append(ip_network("fd00::/8"))
    body = policy_of(from_python({"cidrs": [*map(str, cidrs)], "except_": [*map(str, holes)]}))
    assert_acceptable(body)
    for address in samples(rng, [*cidrs, *holes]):
        expected = any(address in c for c in cidrs) and not any(address in h for h in holes)
        assert allows(body, address) == expected, address


@pytest.mark.parametrize("seed", range(20))
def test_subtracting_agrees_with_sets(seed):
    rng = random.Random(seed)
    spans = [(rng.choice("ab"), *sorted(rng.choices(range(40), k=2))) for _ in range(9)]

    def members(some):
        return {(kind, n) for kind, first, last in some for n in range(first, last + 1)}

    assert members(subtract(spans[:4], spans[4:])) == members(spans[:4]) - members(spans[4:])


@pytest.mark.parametrize(
    "address",
    [
        *("169.254.169.254", "169.254.170.23", "100.100.100.200", "192.0.0.192", "168.63.129.16"),
        *("fd00:ec2::254", "fd20:ce::254", "fd00:c1::a9fe:a9fe", "fe80::a9fe:a9fe"),
        *("::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "64:ff9b:1::a00:1", "2002:a9fe:a9fe::"),
    ],
)
def test_the_internet_has_no_metadata_service_in_any_form(address):
    assert not allows(policy_of(from_python({"internet": True})), ip_address(address))


def test_thousands_of_exceptions_take_no_long_time():
    holes = [f"11.{n // 128}.{n % 128 * 2}.0/24" for n in range(8000)]
    started = time.process_time()
    rendering = from_python({"internet": True, "except": holes}, podCidrs=["12.0.0.0/16"])
    assert not judge(rendering).findings
    assert time.process_time() - started < 5
    assert set(holes) < set(map(str, blocks_of(policy_of(rendering))[0][1]))


def test_an_entry_that_the_cluster_leaves_nothing_of_allows_nothing(tmp_path):
    base = {"clusters.yaml": "dev: {context: dev, apiServer: {cidrs: [0.0.0.0/0]}}"}
    rendering, [warning] = render_and_warn(tmp_path, base, shop=egress(f'{WEB}, except: ["::/0"]'))
    assert policy_of(rendering)["spec"] == {"podSelector": {}, "policyTypes": ["Egress"]}
    assert "shop.yaml:1" in warning and "reaches no IPv4 address" in warning


def test_the_clusters_ranges_change_nothing_but_the_internet():
    entry = {"cidrs": ["0.0.0.0/0"]}
    plain, known = from_python(entry), from_python(entry, podCidrs=["11.0.0.0/16"])
    differing = [a.key for a, b in zip(plain.objects, known.objects, strict=True) if a != b]
    assert differing == [RULES_HOLDER]
    assert policy_of(plain)["spec"]["egress"][0]["to"] == [{"ipBlock": {"cidr": "0.0.0.0/0"}}]


def test_each_cluster_gets_its_own_ranges_in_a_diff(tmp_path):
    files = {
        "clusters": "a: {context: a}\nb: {context: b}",
        "clusters/b": "podCidrs: [11.0.0.0/16]",
        "tenants/shop": egress(WEB),
    }
    changes = {"clusters/b": "podCidrs: [11.0.0.0/17]"}
    report = diff(tmp_path, files, changes, "--format", "json").json()
    assert report["changed"] == ["b"]
    assert [r["message"] for r in report["risks"]] == ["allows traffic to 11.0.128.0/17 on 443/TCP"]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (
            "internet: true, cidrs: [11.0.0.0/8]",
            "exactly one of tenant, namespace, cidrs and inter",
        ),
        ("internet: false", "exactly one of"),
        ("internet: true, podLabels: {a: b}", "for your own pods, use fromPods"),
        ("tenant: bank, except: [11.0.0.0/8]", "except goes with internet or cidrs"),
        (
            "cidrs: [11.0.0.0/8], except: [12.0.0.0/16]",
            "12.0.0.0/16, which is in none of the cidrs",
        ),
        ('cidrs: [0.0.0.0/0], except: ["fd00::/8"]', "fd00::/8, which is in none of the cidrs"),
        ("cidrs: [11.0.0.0/8], except: [11.0.0.0/8]", "except leaves no address"),
        ("cidrs: [11.0.0.0/8], except: [11.0.0.0/9, 11.128.0.0/9]", "except leaves no address"),
        ('internet: true, except: [0.0.0.0/0, "::/0"]', "except leaves no address"),
        ("internet: true, except: [11.0.0.1]", 'did you mean "11.0.0.1/32"'),
        ('internet: true, except: ["::ffff:11.0.0.0/120"]', 'write it as "11.0.0.0/24"'),
        ("internet: true, except_: [11.0.0.0/8]", 'did you mean "except"'),
        ("internet: true, fromPods: [web]", "expected a map"),
    ],
)
def test_a_faulty_entry_gets_its_line_and_a_remedy(tmp_path, entry, said):
    told = refusal(tmp_path, shop="owners: {}\n" + egress(f"{entry}, ports: [443]"))
    assert "shop.yaml:2" in told and said in told


@pytest.mark.parametrize("key", ["internet: true", "except: [11.0.0.0/9]", "fromPods: {a: b}"])
def test_ingress_refuses_the_keys_of_egress(tmp_path, key):
    shop = f"network:\n  ingress:\n    in:\n      ports: [80]\n      {key}"
    told = refusal(tmp_path, shop=shop)
    assert "shop.yaml:5" in told and "is only for network.egress; " in told


def test_ingress_refuses_them_in_python_too():
    entry = {"cidrs": ["11.0.0.0/8"], "except_": ["11.0.0.0/9"], "ports": [80]}
    made = TenantSpec(network={"egress": {"out": entry}}).network.egress["out"]
    for given in (entry, made):
        with pytest.raises(ValueError, match=r"is only for network\.egress"):
            TenantSpec(network={"ingress": {"in": given}})


@pytest.mark.parametrize(
    ("own", "pods", "reached"),
    [
        ("ports: [80]", {"app": "web"}, "12.0.0.1"),
        ("except: [12.0.0.0/8], fromPods: {tier: a}", {"app": "web", "tier": "a"}, "11.0.0.1"),
        ("except: null, fromPods: null", None, "11.0.0.1 12.0.0.1"),
        ("fromPods: {app: null, job: x}", {"job": "x"}, "12.0.0.1"),
        ("internet: null, cidrs: [10.0.0.0/7]", {"app": "web"}, "10.0.0.1"),
        ("internet: false, except: null, cidrs: [11.0.0.0/8]", {"app": "web"}, "11.0.0.1"),
    ],
)
def test_a_namespaces_entry_merges_over_its_tenants(tmp_path, own, pods, reached):
    shop = egress(f"{WEB}, except: [11.0.0.0/8], fromPods: {{app: web}}")
    body = policy_of(render(tmp_path, shop=f"{shop}namespaces:\n  shop:\n    {egress(own)}"))
    assert body["spec"]["podSelector"].get("matchLabels") == pods
    tried = ("10.0.0.1", "11.0.0.1", "12.0.0.1")
    assert [each for each in tried if allows(body, ip_address(each))] == reached.split()


def test_a_namespace_that_adds_cidrs_to_the_internet_is_told_of_null(tmp_path):
    shop = f"{egress(WEB)}namespaces:\n  shop:\n    {egress('cidrs: [11.0.0.0/8]')}"
    assert "write null to drop a key" in refusal(tmp_path, shop=shop)


@pytest.mark.parametrize("change", ["except: []", "fromPods: null", "internet: null"])
def test_a_lock_holds_each_key(tmp_path, change):
    key = change.partition(":")[0]
    entry = egress(f"{WEB}, except: [11.0.0.0/8], fromPods: {{app: web}}")
    base = f"locked: [tenantDefaults.network.egress.out.{key}]\ntenantDefaults:\n  {entry}"
    assert "locked" in refusal(tmp_path, {"base.yaml": base}, shop=egress(change))


def test_the_schema_has_the_keys_for_egress_alone():
    schema = Draft7Validator(file_schema("tenant", BUILT_IN))
    entry = {"internet": True, "except": ["11.0.0.0/8"], "fromPods": {"app": "web"}}
    assert schema.is_valid({"network": {"egress": {"out": entry}}})
    assert not schema.is_valid({"network": {"ingress": {"in": entry}}})


def test_explain_names_the_line_of_each_key(tmp_path):
    files = {
        "base": f"tenantDefaults:\n  {egress(f'{WEB}, except: [11.0.0.0/8]')}",
        "tenants/shop": egress("fromPods: {app: web}"),
    }
    stacks = write_fleet(tmp_path, files)
    for key, place in (("except", "base.yaml:2"), ("fromPods", "shop.yaml:1")):
        run = tenantry(
            "explain", "dev", f"tenants.shop.network.egress.out.{key}", "--stacks", stacks
        )
        assert run.code == 0 and place in run.out, run


@pytest.mark.parametrize("base", ["", 'podCidrs: [11.0.0.0/16, "2600:1f00::/40"]'])
def test_the_internet_reaches_no_other_tenant(tmp_path, base):
    verdict = verdict_of(tmp_path, base=base, shop=egress(WEB), bank=FROM_ANYWHERE)
    assert not verdict.findings and not verdict.warnings


@pytest.mark.parametrize(("pods", "lost"), [([], "10.0.0.0/8"), (["11.0.0.0/16"], "11.0.0.0/16")])
def test_a_policy_for_the_internet_that_lost_the_pods_range_is_a_finding(pods, lost):
    tenants = {"shop": yaml.safe_load(egress(WEB)), "bank": yaml.safe_load(FROM_ANYWHERE)}
    rendering = render_spec(ClusterSpec(tenants=tenants, podCidrs=pods))
    policy_of(rendering)["spec"]["egress"][0]["to"][0]["ipBlock"]["except"].remove(lost)
    [finding] = judge_network(rendering.objects, rendering.spec).findings
    assert "shop can connect to bank's pods" in finding.summary.message


@pytest.mark.parametrize(
    ("entry", "findings", "points_to_internet"),
    [
        ("cidrs: [0.0.0.0/0]", 1, True),
        ('cidrs: ["::/0"]', 1, True),
        ("cidrs: [0.0.0.0/1, 128.0.0.0/1]", 1, True),
        ("cidrs: [10.0.0.0/8]", 1, False),
        ("cidrs: [10.0.0.0/8], fromPods: {app: web}", 1, False),
        ("cidrs: [10.0.0.0/8], except: [10.4.0.0/15]", 1, False),
        ("cidrs: [10.0.0.0/8], except: [10.4.0.0/14]", 0, False),
    ],
)
def test_the_proof_counts_except_and_not_from_pods(tmp_path, entry, findings, points_to_internet):
    base = 'podCidrs: [10.4.0.0/14, "fd00::/48"]'
    verdict = verdict_of(
        tmp_path, base=base, shop=egress(f"{entry}, ports: [443]"), bank=FROM_ANYWHERE
    )
    assert len({finding.summary.message for finding in verdict.findings}) == findings
    assert any("internet: true" in each.remedy for each in verdict.findings) == points_to_internet


def test_a_warning_and_a_tenants_own_policy_point_to_the_internet(tmp_path):
    wide = egress("cidrs: [12.0.0.0/6], ports: [443]")
    [warning] = verdict_of(tmp_path / "a", shop=wide, bank=FROM_ANYWHERE).warnings
    assert "internet: true" in warning.message
    own = policy("policyTypes: [Egress]\negress: [{to: [{ipBlock: {cidr: 0.0.0.0/0}}]}]")
    [finding] = verdict_of(tmp_path / "b", shop=egress(WEB), app=own).findings
    assert "internet: true" in finding.remedy


@pytest.mark.parametrize(("app", "findings"), [("web", 0), ("db", 1)])
def test_a_tenants_own_policy_may_repeat_an_entry_only_for_its_pods(tmp_path, app, findings):
    rule = "{to: [{ipBlock: {cidr: 11.0.0.0/8}}], ports: [{port: 443}]}"
    own = policy(f"policyTypes: [Egress]\negress: [{rule}]")
    own = own.replace("podSelector: {}", f"podSelector: {{matchLabels: {{app: {app}}}}}")
    verdict = verdict_of(tmp_path, shop=egress(f"{WEB}, fromPods: {{app: web}}"), app=own)
    assert [finding.kind for finding in verdict.findings] == ["network-policy"] * findings


@pytest.mark.parametrize(
    ("old", "new", "risk"),
    [
        (None, WEB, "the internet on 443/TCP"),
        (None, f"{WEB}, fromPods: {{app: a}}", "the internet on 443/TCP, from pods with app=a"),
        (WEB, "internet: true, ports: [80, 443]", "the internet on 80/TCP"),
        (WEB, f"{WEB}, except: [11.0.0.0/8]", None),
        (f"{WEB}, except: [11.0.0.0/8]", WEB, "11.0.0.0/8 on 443/TCP"),
        (f'{WEB}, except: ["::/0"]', WEB, "the internet over IPv6 on 443/TCP"),
        (WEB, f"{WEB}, fromPods: {{app: a}}", None),
        (f"{WEB}, fromPods: {{app: a}}", WEB, "the internet on 443/TCP, from every pod"),
        (
            f"{WEB}, fromPods: {{app: a}}",
            f"{WEB}, fromPods: {{app: b}}",
            "the internet on 443/TCP, from pods with app=b",
        ),
        ('cidrs: [0.0.0.0/0, "::/0"], ports: [443]', WEB, None),
        (WEB, "cidrs: [11.0.0.0/8], ports: [443]", None),
        (WEB, "cidrs: [10.0.0.0/8], ports: [443]", "10.0.0.0/8 on 443/TCP"),
        (WEB, "cidrs: [0.0.0.0/0], ports: [443]", "0.0.0.0/0 on 443/TCP"),
    ],
)
def test_a_wider_entry_is_a_risk_and_a_narrower_one_is_not(tmp_path, old, new, risk):
    before = {"tenants/shop": egress(old) if old else ""}
    report = diff(tmp_path, before, {"tenants/shop": egress(new)}, "--format", "json").json()
    assert report["changed"] == ["dev"]
    expected = [f"allows traffic to {risk}"] if risk else []
    assert [each["message"] for each in report["risks"]] == expected


OPERATORS = {
    "flux": "{repository: {url: 'https://HOST/a.git'}}",
    "argocd": "{clusters: {edge: {server: 'https://HOST', token: {secret: t}}}}",
    "kargo": "{controllers: {main: {kubeconfig: {secret: k}}}}",
}


def operator_warnings(folder, operator, entry, host="git.example"):
    settings = OPERATORS[operator].replace("HOST", host)
    shop = f"{egress(entry)}operators: {{{operator}: {settings}}}"
    _, warnings = render_and_warn(folder, shop=shop)
    return "\n".join(warning for warning in warnings if "reach" in warning)


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_controller_that_from_pods_leaves_out_is_warned_of(tmp_path, operator):
    remedy = f"fromPods: {{tenantry/controller: {operator}}}"
    assert remedy in operator_warnings(tmp_path / "a", operator, f"{WEB}, fromPods: {{app: web}}")
    assert not operator_warnings(tmp_path / "b", operator, f"{WEB}, {remedy}")
    assert not operator_warnings(tmp_path / "c", operator, WEB)


@pytest.mark.parametrize("operator", ["flux", "argocd"])
@pytest.mark.parametrize(
    ("host", "warns"), [("10.0.0.1", True), ("11.0.0.1", True), ("12.0.0.1", False)]
)
def test_a_host_that_the_entry_leaves_out_is_warned_of(tmp_path, operator, host, warns):
    said = operator_warnings(tmp_path, operator, f"{WEB}, except: [11.0.0.0/8]", host)
    assert ("add its address" in said) == warns


@pytest.mark.parametrize(
    ("operator", "name"),
    [
        ("flux", "source-controller"),
        ("argocd", "argocd-repo-server"),
        ("argocd", "argocd-application-controller"),
        ("kargo", "kargo-controller-main"),
    ],
)
def test_the_labels_that_the_warnings_assume_are_the_pods_own(tmp_path, operator, name):
    rendering = render(tmp_path, shop=f"operators: {{{operator}: {OPERATORS[operator]}}}")
    templates = filter(None, (pod_template(obj.key, obj.body) for obj in rendering.objects))
    assumed = workloads.pod_labels(operator, name, closed=name == "argocd-repo-server")
    assert assumed in [each["metadata"]["labels"] for each in templates]


@pytest.mark.parametrize(
    ("entry", "cluster"),
    [
        ({"internet": True, "except": ["?"]}, {"podCidrs": ["11.0.0.0/16"]}),
        ({"internet": True}, {"apiServer": {"cidrs": ["?"]}}),
        ({"cidrs": ["10.0.0.0/8"], "except": ["?"]}, {}),
        ({"cidrs": ["?"], "except": ["?"]}, {}),
    ],
)
def test_a_range_that_a_preview_does_not_know_stays_unknown(entry, cluster):
    entry, cluster = json.loads(json.dumps([entry, cluster]).replace("?", "192.0.2.251/32"))
    token = IN_USE.set(True)
    try:
        assert has_stand_in(policy_of(from_python(entry, **cluster))["spec"])
    finally:
        IN_USE.reset(token)


def test_only_public_ranges_are_published_and_a_damaged_note_is_refused():
    def holder(*pods):
        rendering = from_python({"internet": True}, podCidrs=pods)
        objects = internet.publishing(rendering.objects, internet.own_ranges(rendering.spec))
        return next(obj for obj in objects if obj.key == RULES_HOLDER)

    assert internet.PUBLIC_RANGES not in holder("10.0.0.0/8").annotations
    assert internet.ranges_on(holder("10.0.0.0/8", "11.0.0.0/8")) == ["11.0.0.0/8"]
    damaged = KubeObject(with_metadata(holder().body, None, {internet.PUBLIC_RANGES: "oops"}))
    with pytest.raises(Refusal, match="cannot read the annotation tenantry/public-ranges"):
        internet.ranges_on(damaged)
