"""What `diff` says in people's terms, and which of a new tenant's steps are risks."""

import contextlib
import shutil
import subprocess

import pytest

from tests.support.docs import PAGES, blocks
from tests.support.fleet_diff import addon, diff, manifest, tenantry
from tests.support.pulumi import REPO

RBAC = "rbac.authorization.k8s.io"
BANK = {"tenants/bank": "owners: {groups: [bankers]}"}
CLUSTERS = {"clusters": "a: {context: a}\nb: {context: b}"}
TO_BANK = "network: {egress: {pay: {tenant: bank, ports: [%d]}}}"
FROM_SHOP = "network: {ingress: {shop: {tenant: shop, ports: [443], reason: Payments}}}"


def report_of(tmp_path, before, change):
    return diff(tmp_path, before, change, "--format", "json").json()


def said(report):
    return [line["text"] for section in report["summary"] for line in section["statements"]]


def risks(report):
    return [risk["message"] for risk in report["risks"]]


def test_the_readmes_tenant_takes_at_most_30_lines_and_has_no_risk(tmp_path):
    (tenant,) = (each for each in blocks(PAGES[0]) if "/tenants/" in (each.file or ""))
    shutil.copytree(REPO / "stacks", tmp_path / "stacks")
    (tmp_path / tenant.file).write_text(tenant.text)
    command = ("diff", "--base", REPO / "stacks", "--stacks", tmp_path / "stacks")

    text = tenantry(*command).out
    assert len(text.splitlines()) <= 30 and "No risks found" in text
    assert text.startswith("+ The tenant search is new, on dev, prod\n")
    for words in ("search, search-db", "owners: group search-admins", "32Gi", "operator kanister"):
        assert words in text
    assert "Deployment" not in text and "Deployment" in tenantry(*command, "--objects").out
    shown, _, collapsed = tenantry(*command, "--format", "markdown").out.partition("<details>")
    assert len(shown.splitlines()) <= 30 and "Deployment" in collapsed


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "quota: {requests.cpu: 8}", ["quota requests.cpu goes from 4 to 8"]),
        ("", "quota: {pods: null}", ["quota pods is removed, and was 100"]),
        ("", "limitRange: {min: {cpu: 10m}}", ["limitRange min.cpu is set to 10m"]),
        (
            "owners: {groups: [a]}",
            "owners: {groups: [b, c]}",
            [
                "group a loses the role admin, as one of the owners",
                "group b, group c gain the role admin, as owners",
            ],
        ),
        ("viewers: {users: [a]}", "", ["user a loses the role view, as one of the viewers"]),
        ("", "podSecurity: baseline", ["Pod Security goes from restricted to baseline"]),
        ("labels: {a: b}", "labels: {a: c}", ["the label a goes from b to c"]),
        (
            "limits: {registries: [a.example]}",
            "limits: {registries: [b.example]}",
            ["limits.registries gains b.example and loses a.example"],
        ),
        (
            "network: {egress: {web: {internet: true, ports: [80]}}}",
            "network: {egress: {web: {internet: true, ports: [443]}}}",
            [
                "NetworkPolicy tenantry-egress-web no longer allows traffic to the internet on "
                "80/TCP",
                "allows traffic to the internet on 443/TCP",
            ],
        ),
        ("operators: {kanister: {}}", "", ["turns off the operator kanister"]),
        (
            "operators: {kanister: {version: 0.118.0}}",
            "operators: {kanister: {version: 0.119.0}}",
            [
                "the operator kanister goes from 0.118.0 to 0.119.0, "
                "in Deployment kanister-controller"
            ],
        ),
        (
            "",
            "decommission: keep",
            ["is marked `keep`: once removed from the files, it stays in the cluster as it is"],
        ),
        (
            "decommission: delete",
            "decommission: release",
            [
                "is marked `release`: once removed from the files, it stays without tenantry's "
                "policies, quota and members"
            ],
        ),
        (
            "{decommission: release, owners: {groups: [a]}, operators: {kanister: {}}}",
            None,
            [
                "releases the namespace shop: workloads and data stay, and tenantry's policies, "
                "quota and members go"
            ],
        ),
        ("decommission: delete", None, ["deletes the namespace shop and all data there"]),
        (
            "decommission: keep",
            None,
            [
                "leaves the namespace shop in the cluster, with all workloads and data, and no "
                "longer managed"
            ],
        ),
        (
            {"manifests": [manifest("ConfigMap", data={"mode": "a"})]},
            {"manifests": [manifest("ConfigMap", data={"mode": "b"}), manifest("Secret", "key")]},
            ["ConfigMap it: data.mode goes from a to b", "adds Secret key"],
        ),
        (
            "sharing: {old: {accept: endpoints, reason: Legacy}}",
            "",
            ["withdraws the exception sharing.old"],
        ),
    ],
)
def test_a_tenants_change_in_words(tmp_path, old, new, expected):
    before = {"tenants/other": "operators: {kanister: {}}", "tenants/shop": old}
    assert said(report_of(tmp_path, before, {"tenants/shop": new})) == expected


def test_letting_a_tenant_in_is_one_risk(tmp_path):
    report = report_of(
        tmp_path, {"tenants/bank": "", "tenants/shop": ""}, {"tenants/bank": FROM_SHOP}
    )
    assert risks(report) == ["allows traffic from the tenant shop on 443/TCP"]


def test_a_tenant_that_leaves_with_no_mark_is_said_to_be_refused(tmp_path):
    text = diff(tmp_path, BANK | {"tenants/shop": ""}, {"tenants/shop": None}).out
    assert text.startswith("- The tenant shop leaves, on dev\n    deletes the namespace shop")
    assert "the deploy will refuse, as no `decommission` mark" in text.partition("Risks")[0]


@pytest.mark.parametrize(
    ("bank", "old", "new", "expected"),
    [
        (FROM_SHOP, "", TO_BANK % 443, ["can now reach the tenant bank"]),
        (FROM_SHOP, TO_BANK % 443, TO_BANK % 80, ["can no longer reach the tenant bank"]),
        (FROM_SHOP, "", TO_BANK % 80, []),
        ("", "", TO_BANK % 443, []),
    ],
)
def test_reach_takes_both_ends(tmp_path, bank, old, new, expected):
    report = report_of(tmp_path, {"tenants/bank": bank, "tenants/shop": old}, {"tenants/shop": new})
    assert [text for text in said(report) if "reach" in text] == expected
    assert any("allows traffic to the tenant bank" in text for text in said(report))


def test_like_changes_are_said_once_and_keep_their_places(tmp_path):
    before = CLUSTERS | {f"tenants/t{n}": "" for n in range(8)} | {"tenants/solo": "runsOn: [a]"}
    change = {
        "base": "tenantDefaults: {viewers: {groups: ['${tenant.name}-${cluster.name}']}}",
        "clusters/b": "tenants: {t3: {quota: {pods: 5}}}",
    }
    assert diff(tmp_path, before, change).out.partition("\n\nRisks")[0].splitlines() == [
        "~ The 9 tenants solo on a, t0, t1, t2, t3, t4 and 3 more change, on a, b",
        "    group <tenant>-<cluster> gains the role view, as one of the viewers",
        "",
        "~ The tenant t3 changes, on b",
        "    quota pods goes from 100 to 5",
    ]


def test_the_platforms_own_changes(tmp_path):
    change = addon(manifest("ConfigMap"))
    change["base"] |= {"platformAdmins": {"groups": ["ops"]}, "podCidrs": ["10.1.0.0/16"]}
    text = diff(tmp_path, BANK, change).out
    assert "+ The add-on extra is new, on dev\n    adds ConfigMap kube-system/it" in text
    assert "platformAdmins gains group ops" in text and "10.1.0.0/16" in text


def test_published_rules_and_settings_go_by_the_keys_of_the_files(tmp_path):
    before = BANK | {"base": "ceilings: {quota: {pods: 200}}"}
    change = {"base": "{ceilings: {quota: {pods: 300}}, networkPlugin: cilium}"}
    assert said(report_of(tmp_path, before, change)) == [
        'ceilings.quota.pods goes from "200" to "300"',
        "networkPlugin is set to cilium",
    ]


def test_an_audit_is_one_statement_and_one_risk(tmp_path):
    report = report_of(tmp_path, {"tenants/shop": ""}, {"tenants/shop": "enforcement: audit"})
    (statement,), (risk,) = said(report), report["risks"]
    assert statement.startswith("enforcement is audit") and risk["type"] == "weakerPolicy"


def test_no_changed_field_of_a_manifest_goes_unmentioned(tmp_path):
    """The kinds that have sentences of their own still show what those do not cover."""
    container = {"name": "web", "image": "web:1"}
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    deployment = manifest("Deployment", api="apps/v1", spec=spec)
    group = {"kind": "Group", "name": "ops"}
    binding = grant("view", group)
    rules = {"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]}
    policy = manifest("NetworkPolicy", api="networking.k8s.io/v1", spec=rules)
    before = {"tenants/shop": {"manifests": [deployment, binding, policy]}}
    report_of(tmp_path, before, {})
    container["image"], group["name"], rules["ingress"] = "web:2", "devs", [{}]
    rules["podSelector"] = {"matchLabels": {"narrowed": "yes"}}
    planted = [f"planted-{n}" for n in range(3)]
    for body, word in zip(before["tenants/shop"]["manifests"], planted, strict=True):
        body["metadata"]["annotations"] = {"note": word}
    diff(tmp_path / "after", before, {})

    text = tenantry("diff", "--base", tmp_path / "old", "--stacks", tmp_path / "after/new").out
    summary = text.partition("Risks")[0]
    for word in (*planted, "web:2", "group devs gains", "group ops loses", "anywhere", "narrowed"):
        assert word in summary


def grant(role, *subjects, kind="ClusterRole"):
    reference = {"apiGroup": RBAC, "kind": kind, "name": role}
    return manifest("RoleBinding", api=f"{RBAC}/v1", roleRef=reference, subjects=list(subjects))


def role(group, resource, verb):
    rules = [{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]
    return manifest("Role", api=f"{RBAC}/v1", rules=rules)


def opening(*peers):
    spec = {"podSelector": {}, "ingress": [{"from": list(peers)}]}
    return manifest("NetworkPolicy", api="networking.k8s.io/v1", spec=spec)


BOT = {"kind": "ServiceAccount", "name": "bot"}
ORDINARY = {
    "owners": {"groups": ["shoppers"], "users": ["ann"]},
    "editors": {"serviceAccounts": ["shop/deployer"]},
    "namespaces": {"shop": {}, "shop-db": {"network": {"internal": False}}},
    "quota": {"requests.cpu": 64},
    "operators": {"kanister": {"watch": "*"}, "argocd": {}},
    "manifests": [
        role("", "pods", "get"),
        grant("it", BOT, kind="Role"),
        opening({"podSelector": {"matchLabels": {"app": "web"}}}),
    ],
}
FLEET = {
    "base": {
        "apiServer": {"cidrs": ["10.0.0.0/24"]},
        "tenantDefaults": {"viewers": {"groups": ["on-call"]}},
    },
    "tenants/bank": "{owners: {groups: [bankers]}, operators: {kanister: {}, argocd: {}}}",
}


def test_a_new_tenants_ordinary_set_up_is_no_risk(tmp_path):
    report = report_of(tmp_path, FLEET, {"tenants/shop": ORDINARY})
    assert report["counts"]["create"] > 50 and risks(report) == []


@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        ({"owners": {"groups": ["shoppers", "bankers"]}}, "Group bankers"),
        ({"editors": {"groups": ["system:authenticated"]}}, "Group system:authenticated"),
        ({"editors": {"serviceAccounts": ["bank/default"]}}, "ServiceAccount bank/default"),
        ({"editors": {"serviceAccounts": ["ci/runner"]}}, "ServiceAccount ci/runner"),
        (
            {"owners": {"groups": ["shoppers"], "role": "cluster-admin"}},
            "ClusterRole cluster-admin",
        ),
        ({"owners": {"groups": ["shoppers"], "role": "unknown"}}, "ClusterRole unknown"),
        ({"manifests": [grant("edit", {"kind": "Group", "name": "strangers"})]}, "Group strangers"),
        ({"manifests": [role("", "resourcequotas", "delete")]}, "delete on resourcequotas"),
        ({"manifests": [role("*", "*", "*")]}, "allows * on *"),
        ({"manifests": [opening({"namespaceSelector": {}})]}, "from every namespace"),
        ({"podSecurity": "privileged"}, "Pod Security is privileged"),
        ({"network": {"egress": {"out": {"internet": True, "allPorts": True}}}}, "the internet"),
        ({"network": {"egress": {"a": {"cidrs": ["10.0.0.0/24"], "ports": [22]}}}}, "on 22/TCP"),
        ({"network": {"ingress": {"in": {"tenant": "bank", "ports": [80]}}}}, "the tenant bank"),
        ({"limits": {"hostnames": ["bank.example"]}}, "now allows bank.example"),
        ({"sharing": {"nfs": {"accept": "sharedVolume", "reason": "Old"}}}, "accept sharedVolume"),
        ({"enforcement": "audit"}, "goes under audit"),
        ({"adopt": True}, "has `adopt`"),
        ({"operators": {"kubeless": {}}}, "in the whole cluster to ServiceAccount"),
    ],
)
def test_a_risk_that_hides_in_a_new_tenant_is_found(tmp_path, planted, expected):
    found = risks(report_of(tmp_path, FLEET, {"tenants/shop": ORDINARY | planted}))
    assert any(expected in message for message in found), found


def test_a_manifest_cannot_pass_for_an_operators_object(tmp_path):
    forged = role("*", "*", "*")
    forged["metadata"]["labels"] = {"tenantry/operator": "kanister"}
    run = diff(tmp_path, FLEET, {"tenants/shop": ORDINARY | {"manifests": [forged]}})
    assert run.code == 2 and "tenantry/operator" in run.err


@pytest.mark.parametrize(
    ("others", "is_risk"), [(("all", "all"), False), (("all", "none"), True), (("all",), True)]
)
def test_what_every_other_tenant_has_is_ordinary(tmp_path, others, is_risk):
    usual = {
        "podSecurity": "baseline",
        "limits": {"hostnames": ["*.${tenant.name}.example.com"]},
        "owners": {"groups": ["${tenant.name}-admins"], "role": "team-admin"},
        "network": {"ingress": {"scrape": {"namespace": "monitoring", "ports": [9090]}}},
    }
    before = {f"tenants/t{n}": usual if has == "all" else "" for n, has in enumerate(others)}
    report = report_of(tmp_path, before, {"tenants/shop": usual})
    assert len(risks(report)) == 4 * is_risk
    assert "allows traffic from the namespace monitoring on 9090/TCP" in said(report)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"operators": {"kanister": {}, "argocd": {}}}, []),
        ({"owners": {"groups": ["shoppers", "new"]}}, ["grants ClusterRole admin to Group new"]),
        ({"namespaces": {"shop": {}, "shop-db": {}}}, []),
        (
            {"namespaces": {"shop": {}, "shop-db": {"viewers": {"users": ["eve"]}}}},
            ["grants ClusterRole view to Group on-call, User eve"],
        ),
        (
            {"operators": {"kanister": {"personas": {"infrastructure": {"groups": ["on-call"]}}}}},
            ["grants ClusterRole tenantry:kanister:infrastructure to Group on-call"],
        ),
    ],
)
def test_in_a_tenant_that_exists_only_new_people_are_a_risk(tmp_path, change, expected):
    shop = {"owners": {"groups": ["shoppers"]}, "operators": {"kanister": {}}}
    before = FLEET | {"tenants/shop": shop}
    assert risks(report_of(tmp_path, before, {"tenants/shop": shop | change})) == expected


def test_the_manual_shows_the_real_output(tmp_path):
    found = blocks(REPO / "docs/ci.md")
    for block in filter(lambda each: each.file, found):
        (tmp_path / block.file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / block.file).write_text(block.text)
    script, output = (next(b.text for b in found if b.language == name) for name in ("sh", "text"))
    *edits, command = script.splitlines()
    subprocess.run(["bash", "-ec", "\n".join(edits)], cwd=tmp_path, check=True)
    with contextlib.chdir(tmp_path):
        assert tenantry(*command.split()[1:]).out == output


ADOPTS = "has `adopt`, so a deploy takes over objects that someone else created"


def extra(**keys):
    entry = {"namespace": "kube-system", "manifests": [manifest("ConfigMap")], **keys}
    return {"addons": {"extra": entry}}


@pytest.mark.parametrize(
    ("file", "old", "new", "risk"),
    [
        ("tenants/shop", "", "adopt: true", f"the tenant shop {ADOPTS}"),
        ("tenants/shop", "", "acceptedBreaks: {shop/*: Old}", "has the accepted break shop/*"),
        ("base", extra(), extra(adopt=True), f"the add-on extra {ADOPTS}"),
        ("base", extra(), extra(waivers={"a/b": "Old"}), "add-on extra has the waiver a/b"),
        ("base", "", "operators: {kanister: {adopt: true}}", f"the operator kanister {ADOPTS}"),
        ("base", "", "operators: {kanister: {waivers: {a/b: Old}}}", "has the waiver a/b"),
    ],
)
def test_lifting_a_deploys_refusal_is_a_risk_though_no_object_changes(
    tmp_path, file, old, new, risk
):
    before = {"tenants/other": "operators: {kanister: {}}", file: old}
    report = report_of(tmp_path / "lifted", before, {file: new})
    (found,) = risks(report)
    assert risk in found and len(said(report)) == 1 and not report["entries"]
    back = report_of(tmp_path / "back", before | {file: new}, {file: old})
    assert not risks(back) and said(back)[0].startswith("no longer has ")


def test_an_operator_that_is_turned_on_shows_its_settings_and_no_secret(tmp_path):
    settings = {
        "serviceAccountAnnotations": {"role": "arn:aws:iam::1:role/admin"},
        "env": {"TOKEN": {"secret": "token"}, "MODE": "fast"},
    }
    before = {"tenants/other": "operators: {kanister: {env: {OLD: one}}}", "tenants/shop": ""}
    report = report_of(tmp_path, before, {"tenants/shop": {"operators": {"kanister": settings}}})
    assert sorted(said(report)[1:]) == [
        "kanister.env: MODE fast, TOKEN <secret token>",
        "kanister.serviceAccountAnnotations: role arn:aws:iam::1:role/admin",
    ]


def test_a_new_cluster_shows_its_waivers_and_exceptions(tmp_path):
    shop = "sharing: {old: {accept: endpoints, reason: Legacy}}"
    before = {"clusters": "a: {context: a}", "tenants/shop": shop}
    report = report_of(tmp_path, before, CLUSTERS | {"clusters/b": extra(adopt=True)})
    assert sorted(risks(report)) == [
        "sharing.old of shop is a new exception to isolation: accept endpoints",
        f"the add-on extra {ADOPTS}",
    ]


def test_the_clusters_mark_is_one_sentence(tmp_path):
    report = report_of(tmp_path, BANK, {"base": "decommission: delete"})
    assert said(report) == ["decommission is set to delete, so `pulumi destroy` may run"]
