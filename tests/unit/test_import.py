"""What `tenantry import` makes of a cluster's objects. Each result must pass `check`."""

import pytest
import yaml

from tenantry.errors import BadInput
from tests.support.importing import Imported
from tests.support.in_use import (
    binding,
    capsule_tenant,
    level,
    limit_range,
    named,
    namespace,
    owned_by,
    policy,
    quota,
)


def test_a_namespace_becomes_a_short_file(tmp_path):
    done = Imported(
        tmp_path,
        [
            namespace("shop", {"cost-center": "0340", **level("baseline")}),
            binding("shop/admins", "admin", "shop-admins", "ann@example.com"),
            binding("shop/ci", "edit", "shop/deployer"),
            quota("shop/compute", {"cpu": "8", "pods": "20"}),
            policy("shop/web", ingress=[{"from": [named("edge")], "ports": [{"port": 8080}]}]),
        ],
    )
    assert done.text("tenants/shop.yaml") == (
        "runsOn: [dev]\n"
        "adopt: true\n"
        "enforcement: audit\n"
        "owners: {groups: [shop-admins], users: [ann@example.com]}\n"
        "editors: {serviceAccounts: [shop/deployer]}\n"
        'labels: {cost-center: "0340"}\n'
        "podSecurity: baseline\n"
        "quota: {requests.cpu: 8, pods: 20}\n"
        "network:\n"
        "  ingress:\n"
        "    web: {namespace: edge, ports: [8080]}\n"
    )
    assert "default quota" in done.told("review")


def test_what_is_not_a_teams_is_skipped(tmp_path):
    system = ["default", "kube-node-lease", "openshift-dns", "gke-managed-cim", "capsule-system"]
    addon = """
        addons:
          metrics:
            manifests: [{apiVersion: v1, kind: Namespace, metadata: {name: metrics}}]
        """
    done = Imported(
        tmp_path,
        [
            *map(namespace, [*system, "metrics", "shop", "tmp-1", "billing-system"]),
            namespace("aks-thing", {"kubernetes.azure.com/managedby": "aks"}),
            namespace("going", deletionTimestamp="2026-01-01T00:00:00Z"),
            namespace("ours", {"tenantry/tenant": "other"}),
        ],
        {"base.yaml": addon, "tenants/shop.yaml": ""},
        skip=["tmp-*"],
    )
    assert done.tenants == {"billing-system": ["billing-system"]}
    assert "metrics: belongs to the add-on metrics" in done.told("skipped")
    assert "shop: is in the files already; to take it over" in done.told("skipped")


def test_a_second_run_adds_only_what_is_new(tmp_path):
    objects = [namespace(name, {"team": "a"}) for name in ("one", "two")]
    Imported(tmp_path, objects, group_by="team")
    assert not Imported(tmp_path, objects, group_by="team").result.draft.files
    done = Imported(tmp_path, [*objects, namespace("three", {"team": "a"})], group_by="team")
    assert done.tenants == {"a-2": ["three"]}
    assert "is not the tenant a" in done.told("review")
    assert all(path.read_bytes() == content for path, content in done.before.items())


def test_names_become_valid_and_stay_apart(tmp_path):
    values = ["Team_A", "team-a", "team.a", "shared", "default", "X" * 63, "x" * 63]
    objects = [namespace(f"n{index}", {"team": value}) for index, value in enumerate(values)]
    done = Imported(tmp_path, [*objects, namespace("alone", {"team": ""})], group_by="team")
    assert done.tenants == {
        "team-a": ["n1"],
        "team-a-2": ["n0"],
        "team-a-3": ["n2"],
        "shared-2": ["n3"],
        "default": ["n4"],
        "x" * 61 + "-2": ["n5"],
        "x" * 63: ["n6"],
        "alone": ["alone"],
    }


def test_a_label_that_no_namespace_has_is_a_slip(tmp_path):
    with pytest.raises(BadInput, match='did you mean "team"'):
        Imported(tmp_path, [namespace("a", {"team": "a"})], group_by="taem")


@pytest.mark.parametrize("name, remedy", [("monitorng", '"monitoring"'), ("a,b", "repeat the")])
def test_skipping_a_namespace_that_is_not_there_is_a_slip(tmp_path, name, remedy):
    with pytest.raises(BadInput, match=remedy):
        Imported(tmp_path, [*map(namespace, ("a", "b", "monitoring"))], skip=["ci-*", name])


TEXTS = [
    *(
        "0340",
        "true",
        "no",
        "1e3",
        "null",
        "~",
        "",
        " x ",
        "a: b",
        "# c",
        "*d",
        "[e]",
        "<<",
        "12:30",
    ),
    *("${vars.x}", "$${tenant.name}", "$$${", "${HOME}", 'say "hi"', "it's", "a\nb\r\n", "\\n"),
    *("\u00a0", "\u2028", "\x85", "\x7f", "\ufeff", "größe 🙂", "::error::x", "long " * 60),
]


def test_users_text_stays_text(tmp_path):
    notes = {f"example.com/n{index}": text for index, text in enumerate(TEXTS)}
    notes[f"{'a' * 60}.{'b' * 60}.example.com/long"] = "key"
    labels = {"a": "0340", "b": "true", "c": "1e3", "d": "null", "e": "", "007": "y"}
    groups = [text for text in TEXTS if text.strip() and "/" not in text]
    objects = [namespace(name, labels, annotations=notes) for name in ("123", "null")]
    done = Imported(tmp_path, [*objects, binding("123/a", "view", *groups)])
    for name in ("123", "null"):
        assert done.settings(name).annotations == notes
        assert done.settings(name).labels == labels
    assert sorted(done.settings("123").viewers.groups) == sorted(groups)
    assert yaml.safe_load(done.text("clusters/dev.yaml"))["tenantDefaults"]["labels"] == labels


def test_controllers_records_and_credentials_stay_out(tmp_path):
    labels = {
        "kubernetes.io/metadata.name": "a",
        "app.kubernetes.io/managed-by": "Helm",
        "parent.tree.hnc.x-k8s.io/depth": "1",
        "olm.operatorgroup.uid/1234": "",
        "istio-injection": "enabled",
    }
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": "{}",
        "openshift.io/sa.scc.uid-range": "1000/10",
        "hnc.x-k8s.io/subnamespace-of": "parent",
        "db": "postgres://app:hunter2@db/x",
        "example.com/slack-webhook": "https://example.com/hunter2",
        "openshift.io/display-name": "A",
    }
    done = Imported(tmp_path, [namespace("a", labels, annotations=annotations)])
    assert done.settings("a").labels == {"istio-injection": "enabled"}
    assert done.settings("a").annotations == {"openshift.io/display-name": "A"}
    assert done.told("unexpressed").count("may hold a credential") == 2
    assert "SubnamespaceAnchor" in done.told("review")


def test_no_kind_of_credential_reaches_a_file(tmp_path):
    secret = {
        "alerts": "https://hooks.slack.com/services/T0/B0/hunter2",
        "chat": "https://discord.com/api/webhooks/1/hunter2",
        "pagerduty.com/integration-key": "hunter2",
        "errors": "https://hunter2@o1.ingest.sentry.io/1",
        "config": '{"user": "a", "password": "hunter2"}',
        "settings": "user: a\napiKey: hunter2",
        "example.com/token-prod": "hunter2",
        "credentials": "hunter2",
        "pem": "-----BEGIN PRIVATE KEY-----\nhunter2",
    }
    plain = {
        "contact": "ann@example.com",
        "runbook": "https://wiki.example.com/shop",
        "external-secrets.io/tier": "gold",
        "scheduler.alpha.kubernetes.io/defaultTolerations": '[{"key": "team"}]',
    }
    done = Imported(tmp_path, [namespace("a", annotations=secret | plain)])
    assert done.settings("a").annotations == plain
    assert done.told("unexpressed").count("may hold a credential") == len(secret)


@pytest.mark.parametrize(
    "labels, wanted, told",
    [
        ({}, "restricted", "has no Pod Security level"),
        (level("baseline", "warn"), "baseline", ""),
        (level("baseline") | level("restricted", "warn"), "baseline", "is stricter than"),
        (level("baseline") | level("v1.25", "enforce-version"), "baseline", "enforce-version"),
        (level("privileged"), "privileged", "accepts the risk privilegedPods"),
    ],
)
def test_pod_security(tmp_path, labels, wanted, told):
    done = Imported(tmp_path, [namespace("a", labels), binding("a/a", "admin", "devs")])
    assert done.settings("a").pod_security == wanted
    assert told in done.told("review") + done.told("unexpressed")
    assert bool(done.settings("a").sharing) == (wanted == "privileged")


def test_only_exact_roles_make_members(tmp_path):
    owner = [{"apiVersion": "example.com/v1", "kind": "AccessRequest", "name": "x", "uid": "1"}]
    done = Imported(
        tmp_path,
        [
            namespace("a"),
            binding("a/local", "admin", "local", kind="Role"),
            binding("a/root", "cluster-admin", "root"),
            binding("a/all", "view", "system:authenticated", "kube-system/x", "readers"),
            binding("a/for-an-hour", "admin", "visitor", ownerReferences=owner),
            binding("a/going", "admin", "gone", deletionTimestamp="2026-01-01T00:00:00Z"),
            binding("a/system:deployers", "system:deployer", "a/deployer"),
            binding("a/as-user", "edit", "system:serviceaccount:a:ci@")
            | {"subjects": [{"kind": "User", "name": "system:serviceaccount:a:ci"}]},
            binding("wide", "view", "a/ci"),
        ],
    )
    settings = done.settings("a")
    assert not settings.owners
    assert settings.editors.service_accounts == ["a/ci"]
    assert (settings.viewers.groups, settings.viewers.service_accounts) == (["readers"], [])
    assert [note.subject for note in done.result.notes.unexpressed] == [
        'RoleBinding a/all, group "system:authenticated"',
        "RoleBinding a/all, ServiceAccount kube-system/x",
        "RoleBinding a/for-an-hour",
        "RoleBinding a/local",
        "RoleBinding a/root",
    ]
    assert "Namespace a (by wide)" in done.told("review")


def test_access_between_tenants_is_declared_however_far_it_leads(tmp_path):
    done = Imported(
        tmp_path,
        [
            *map(namespace, "abcd"),
            *(binding(f"{name}/sre", "view", "sre") for name in "abcd"),
            *(binding(f"{name}/devs", "edit", "devs") for name in "ab"),
            binding("d/sre-too", "admin", "sre"),
            binding("c/from-b", "edit", "b/ci", "jenkins/agent"),
            binding("d/from-c", "edit", "c/ci"),
        ],
    )
    assert done.text("clusters/dev.yaml") == "tenantDefaults:\n  viewers: {groups: [sre]}\n"
    assert "sre (viewers): is in every imported tenant, and so becomes staff" in done.told("review")
    assert done.settings("b").editors.groups == ["devs"]
    assert {entry.tenant for entry in done.settings("d").sharing.values()} == {None, "a", "b"}
    assert not done.told("unexpressed")
    assert not done.cluster.verdict.warnings


def test_quotas_and_limit_ranges_come_to_their_tightest(tmp_path):
    done = Imported(
        tmp_path,
        [
            namespace("a"),
            quota("a/one", {"cpu": "10", "pods": "9", "count/deployments": "1"}),
            quota("a/two", {"requests.cpu": "9500m", "pods": "10"}),
            quota("a/scoped", {"pods": "1"}, scopes=["BestEffort"]),
            limit_range("a/one", {"max": {"cpu": "4"}, "default": {"cpu": "4"}}),
            limit_range("a/two", {"max": {"cpu": "2"}, "default": {"cpu": "1"}}),
            limit_range("a/claims", {"type": "PersistentVolumeClaim", "max": {"storage": "1Gi"}}),
        ],
        {"base.yaml": "tenantDefaults: {quota: {requests.cpu: 1}, limitRange: {min: {cpu: 3}}}"},
    )
    settings = done.settings("a")
    assert settings.quota == {"requests.cpu": "9500m", "pods": "9"}
    assert settings.limit_range.model_dump(exclude_defaults=True) == {
        "min": {"cpu": None},
        "default": {"cpu": "1"},
        "max": {"cpu": "2"},
    }
    for subject in ("count/deployments", "a/scoped", "PersistentVolumeClaim", "a/one, default"):
        assert subject in done.told("unexpressed")


BY_TEAM = {"namespaceSelector": {"matchLabels": {"team": "b"}}}
PORT = {"ports": [{"port": 80}]}
REASON = {"reason": "Imported from the policy p"}


def network_of(tmp_path, *policies):
    others = [namespace(name, {"team": "b"}) for name in ("b1", "b2")]
    objects = [namespace("a"), namespace("kube-system"), *others, *policies]
    done = Imported(tmp_path, objects, group_by="team")
    return done, done.settings("a").network.model_dump(by_alias=True, exclude_defaults=True)


@pytest.mark.parametrize(
    "pods, direction, rule, entry",
    [
        (None, "ingress", {"from": [BY_TEAM]}, {"tenant": "b", "allPorts": True, **REASON}),
        (
            None,
            "ingress",
            {"from": [named("b1") | {"podSelector": {"matchLabels": {"app": "x"}}}], **PORT},
            {"namespace": "b1", "podLabels": {"app": "x"}, "ports": ["80"], **REASON},
        ),
        (
            {"app": "x"},
            "egress",
            {
                "to": [{"ipBlock": {"cidr": "11.0.0.0/8", "except": ["11.1.0.0/16"]}}],
                "ports": [{"port": 1, "endPort": 9, "protocol": "UDP"}, {"protocol": "TCP"}],
            },
            {
                "cidrs": ["11.0.0.0/8"],
                "except": ["11.1.0.0/16"],
                "fromPods": {"app": "x"},
                "ports": ["1-9/UDP", "1-65535"],
            },
        ),
        (None, "ingress", {"from": [{"podSelector": {}}]}, None),
        (None, "egress", {"to": [named("kube-system")], "ports": [{"port": 53}]}, None),
    ],
)
def test_a_rule_that_an_entry_can_say(tmp_path, pods, direction, rule, entry):
    done, network = network_of(tmp_path, policy("a/p", pods, **{direction: [rule]}))
    assert network == ({direction: {"p": entry}} if entry else {})
    assert not done.told("unexpressed")


@pytest.mark.parametrize(
    "pods, rule, why",
    [
        ({"app": "x"}, {"from": [BY_TEAM]}, "to some pods"),
        (None, PORT, "for any peer"),
        (None, {"from": [{"namespaceSelector": {}}]}, "all or many"),
        (None, {"from": [BY_TEAM], "ports": [{"port": "http"}]}, "by its name"),
        (None, {"from": [{"ipBlock": {"cidr": "11.0.0.0/8", "except": ["11.0.0.0/9"]}}]}, "except"),
        (None, {"from": [{"ipBlock": {"cidr": "11.0.0.1/8"}}]}, "not an address range"),
    ],
)
def test_a_rule_is_never_widened(tmp_path, pods, rule, why):
    done, network = network_of(tmp_path, policy("a/p", pods, ingress=[rule]))
    assert network == {}
    assert why in done.told("unexpressed")


def test_a_namespace_that_is_closed_inside_stays_so(tmp_path):
    assert network_of(tmp_path, policy("a/p", ingress=[], egress=[]))[1] == {"internal": False}
    done, network = network_of(tmp_path / "half", policy("a/p", ingress=[]))
    assert network == {}
    assert "which enforcing opens" in done.told("review")


@pytest.mark.parametrize("peer, is_opened", [({"podSelector": {}}, True), (BY_TEAM, False)])
def test_it_says_where_grouping_opens_a_namespace_to_its_siblings(tmp_path, peer, is_opened):
    done, _ = network_of(tmp_path, policy("b1/p", ingress=[{"from": [peer]}]))
    assert ("which enforcing opens" in done.told("review")) == is_opened


def test_a_capsule_tenant(tmp_path):
    oil = capsule_tenant(
        "oil.co",
        owners=[{"kind": "User", "name": "alice"}],
        additionalRoleBindings=[
            {"clusterRoleName": "view", "subjects": [{"kind": "Group", "name": "audit"}]}
        ],
        resourceQuotas={"items": [{"hard": {"requests.memory": "10Gi", "pods": "9"}}]},
        limitRanges={"items": [{"limits": [{"type": "Container", "max": {"cpu": "1"}}]}]},
        namespaceOptions={"quota": 3},
        containerRegistries={"allowed": ["quay.io"], "allowedRegex": "^internal"},
        storageClasses={"allowed": ["fast"], "default": "slow"},
        ingressOptions={"allowedHostnames": {"allowed": ["oil.example.com"]}},
        serviceOptions={"allowedServices": {"nodePort": False}},
        runtimeClasses={"allowed": ["gvisor"]},
    )
    # Capsule rewrites this one's `hard` to what is left for the namespace.
    pooled = quota("a/capsule-oil.co-0", {"pods": "7"}) | {"status": {"used": {"pods": "4"}}}
    done = Imported(
        tmp_path,
        [
            oil,
            pooled,
            capsule_tenant("empty"),
            namespace("a", {"capsule.clastix.io/tenant": "oil.co", "team": "x"}),
            namespace("b", ownerReferences=owned_by("oil.co")),
        ],
        group_by="team",
    )
    assert done.tenants == {"oil-co": ["a", "b"]}
    a, b = done.settings("a"), done.settings("b")
    assert (b.owners.users, b.viewers.groups, b.limit_range.max) == (
        ["alice"],
        ["audit"],
        {"cpu": "1"},
    )
    assert a.quota == {"requests.memory": "5Gi", "pods": "7"}
    assert b.quota == {"requests.memory": "5Gi", "pods": "2"}
    assert a.limits.model_dump(by_alias=True, exclude_defaults=True) == {
        "storageClasses": ["fast", "slow"],
        "hostnames": ["oil.example.com"],
        "serviceTypes": ["ClusterIP", "LoadBalancer", "ExternalName"],
        "maxNamespaces": 3,
        "budget": {"requests.memory": "10Gi", "pods": "9"},
    }
    for subject in ("allowedRegex", "runtimeClasses", "Tenant empty", "namespace-deleter"):
        assert subject in done.told("unexpressed")


def test_capsules_owners_keep_a_role_of_their_own_and_a_quota_for_each_namespace(tmp_path):
    oil = capsule_tenant(
        "oil",
        owners=[{"kind": "Group", "name": "oilers", "clusterRoles": ["tenant-admin"]}],
        resourceQuotas={"scope": "Namespace", "items": [{"hard": {"pods": "9"}}]},
    )
    done = Imported(tmp_path, [oil, *(namespace(n, ownerReferences=owned_by("oil")) for n in "ab")])
    settings = done.settings("b")
    assert (settings.owners.groups, settings.owners.role) == (["oilers"], "tenant-admin")
    assert (settings.quota, settings.limits.budget) == ({"pods": "9"}, {})
