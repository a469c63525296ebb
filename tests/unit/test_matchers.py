"""The risks in `tenantry diff` read roles, bindings and NetworkPolicies as Kubernetes does."""

import copy
import random

import pytest

from tenantry.objects.model import TENANT, KubeObject, key_of
from tenantry.objects.rules import Request, RuleSet, rules_in
from tenantry.plan.limits import wider_limits
from tenantry.plan.policies import lifted, weakenings
from tenantry.plan.rights import new_rights
from tests.support.fleet_diff import addon, diff, manifest

RBAC = "rbac.authorization.k8s.io"
NAME = "kubernetes.io/metadata.name"


def in_shop(body, **labels):
    return body | {"metadata": {"name": "it", "namespace": "shop", "labels": labels}}


def role(*rules, **fields):
    return manifest("ClusterRole", api=f"{RBAC}/v1", rules=list(rules), **fields)


def rule(resource, **more):
    return {"apiGroups": ["apps"], "resources": [resource], "verbs": ["get"], **more}


def urls(url):
    return role({"nonResourceURLs": [url], "verbs": ["get"]})


def aggregating(*selectors):
    return role(aggregationRule={"clusterRoleSelectors": list(selectors)})


def binding(*subjects):
    view = {"kind": "ClusterRole", "name": "view"}
    return in_shop(manifest("RoleBinding", api=f"{RBAC}/v1", roleRef=view, subjects=[*subjects]))


def subject(kind, name, **more):
    return {"kind": kind, "name": name, **more}


def labels(**values):
    return {"matchLabels": values}


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def policy(**spec):
    return in_shop(manifest("NetworkPolicy", api="networking.k8s.io/v1", spec=spec))


def peers(*entries):
    return policy(ingress=[{"from": list(entries)}])


def ports(*entries):
    return policy(ingress=[{"ports": list(entries)}])


def block(cidr, *excepted):
    return peers({"ipBlock": {"cidr": cidr, "except": list(excepted)}})


def namespaces(selector, **more):
    return peers({"namespaceSelector": selector, **more})


def risks(old, new):
    key = key_of(new)
    return list((new_rights if key.group == RBAC else weakenings)(key, old, new))


BOT = subject("ServiceAccount", "bot")
FEEDS_VIEW = {f"{RBAC}/aggregate-to-view": "true"}
EGRESS = [{"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}]
DNS = [{"port": 53, "protocol": "UDP"}]
KUBE_SYSTEM = [{"namespaceSelector": labels(**{NAME: "kube-system"})}]

# Each case has the wide object, the narrow one, and the risk of going from narrow to wide.
NARROWINGS = {
    "any resource's subresource": (
        role(rule("*/scale")),
        role(rule("deployments/scale")),
        "allows get on */scale.apps",
    ),
    "a URL prefix": (urls("/logs/*"), urls("/logs/audit"), "allows get on /logs/*"),
    "a longer URL prefix": (urls("/logs/*"), urls("/logs/a*"), "allows get on /logs/*"),
    "a namespace's accounts": (
        binding(subject("Group", "system:serviceaccounts:shop")),
        binding(BOT),
        "grants ClusterRole view to Group system:serviceaccounts:shop",
    ),
    "aggregation": (
        aggregating(labels(a="1")),
        aggregating(labels(a="1", b="2")),
        "takes in the rules of more ClusterRoles",
    ),
    "a named port": (
        ports({"protocol": "TCP"}),
        ports({"port": "http"}),
        "allows traffic from anywhere on 1-65535/TCP",
    ),
    "an empty port is TCP only": (
        policy(ingress=[{}]),
        ports({}),
        "allows traffic from anywhere on every port",
    ),
    "a null rule allows everything": (
        policy(ingress=[None]),
        policy(),
        "allows traffic from anywhere on every port",
    ),
    "rules for a direction that is not listed": (
        policy(policyTypes=["Ingress", "Egress"], egress=EGRESS),
        policy(policyTypes=["Ingress"], egress=EGRESS),
        "allows traffic to 192.0.2.0/24 on every port",
    ),
    "a further exception": (
        block("10.0.0.0/8", "10.1.0.0/16"),
        block("10.0.0.0/8", "10.1.0.0/16", "10.2.0.0/16"),
        "allows traffic from 10.2.0.0/16 on every port",
    ),
    "a range beside the exception": (
        block("10.0.0.0/8", "10.1.0.0/16"),
        block("10.2.0.0/16"),
        "allows traffic from 10.0.0.0/8 (except 10.1.0.0/16) on every port",
    ),
    "a range with host bits": (
        block("10.0.0.1/8"),
        block("10.2.0.0/16"),
        "allows traffic from 10.0.0.1/8 on every port",
    ),
    "every namespace": (
        namespaces({}),
        namespaces(labels(**{NAME: "web"})),
        "allows traffic from every namespace on every port",
    ),
    "an expression": (
        namespaces(expression("env", "NotIn", "prod")),
        namespaces(labels(env="dev")),
        "allows traffic from namespaces that match",
    ),
    "fewer pods": (
        peers({"podSelector": labels(a="1")}),
        peers({"podSelector": labels(a="1", b="2")}),
        "allows traffic from some pods of its own namespace on every port",
    ),
}


@pytest.mark.parametrize(("wide", "narrow", "expected"), NARROWINGS.values(), ids=NARROWINGS)
def test_only_the_widening_is_a_risk(wide, narrow, expected):
    [risk] = risks(narrow, wide)
    assert risk.startswith(expected)
    assert [r for r in risks(wide, narrow) if not r.startswith("no longer restricts")] == []


SPELLINGS = {
    "an account as a user": (
        binding(BOT),
        binding(subject("User", "system:serviceaccount:shop:bot")),
    ),
    "a group has no namespace": (
        binding(subject("Group", "ops")),
        binding(subject("Group", "ops", namespace="bank")),
    ),
    "only ClusterRoles are aggregated": (
        in_shop(role() | {"kind": "Role"}),
        in_shop(role() | {"kind": "Role"}, **FEEDS_VIEW),
    ),
    "adjacent ports": (
        ports({"port": 80, "endPort": 90}),
        ports({"port": 80, "endPort": 85}, {"port": 86, "endPort": 90}),
    ),
    "its own namespace": (peers({"podSelector": {}}), namespaces(labels(**{NAME: "shop"}))),
    "its pods": (policy(podSelector=labels(a="1")), policy(podSelector=expression("a", "In", "1"))),
}


@pytest.mark.parametrize(("one", "other"), SPELLINGS.values(), ids=SPELLINGS)
def test_another_spelling_is_no_risk(one, other):
    assert risks(one, other) == risks(other, one) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (ports({"port": "http"}), ports({"port": 80}), "on 80/TCP"),
        (ports({"port": "http"}), ports({"port": "admin"}), "on admin/TCP"),
        (ports({"port": 80}, {"port": 82}), ports({"port": 80, "endPort": 82}), "on 80-82/TCP"),
        (block("10.0.0.0/8", "10.1.0.0/16"), block("10.1.2.0/24"), "from 10.1.2.0/24"),
        (block("::/0"), block("10.0.0.0/8"), "from 10.0.0.0/8"),
        (block("0.0.0.0/0"), namespaces({}), "from every namespace"),
        (namespaces({}), block("10.0.0.0/8"), "from 10.0.0.0/8"),
        (namespaces({}), policy(ingress=[{}]), "from anywhere"),
        (namespaces(expression("a", "Exists")), namespaces(expression("a", "NotIn", "1")), "match"),
        (role(rule("jobs", resourceNames=[""])), role(rule("jobs")), "get on jobs.apps"),
        (binding(BOT), binding(BOT | {"namespace": "bank"}), "to ServiceAccount bank/bot"),
        (role(), role() | {"metadata": {"name": "it", "labels": FEEDS_VIEW}}, "built-in role view"),
    ],
)
def test_what_only_looks_covered_is_a_risk(old, new, expected):
    [risk] = risks(old, new)
    assert expected in risk


def test_dns_is_usual_only_as_egress():
    both = policy(
        ingress=[{"from": KUBE_SYSTEM, "ports": DNS}], egress=[{"to": KUBE_SYSTEM, "ports": DNS}]
    )
    assert risks(None, in_shop(both, **{TENANT: "shop"})) == [
        "allows traffic from the namespace kube-system on 53/UDP"
    ]


def test_diff_reports_rules_that_start_to_apply(tmp_path):
    wide, narrow, expected = NARROWINGS["rules for a direction that is not listed"]
    report = diff(tmp_path, addon(narrow), addon(wide), "--format", "json").json()
    assert [risk["message"] for risk in report["risks"]] == [expected]


def misshapen(data, value):
    """Yields copies of the data, each with one part replaced by the value."""
    yield value
    keys = data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        for part in misshapen(data[key], value):
            changed = copy.copy(data)
            changed[key] = part
            yield changed


@pytest.mark.parametrize("value", [None, "x", 7, True, [], [None], [["x"]], {}, {"x": {}}], ids=str)
def test_any_shape_gives_risks_and_no_traceback(value):
    admission = "admissionregistration.k8s.io/v1"
    checks = {"validations": [{"expression": "a"}], "variables": [{"name": "v"}]}
    samples = [
        *(body for case in (*NARROWINGS.values(), *SPELLINGS.values()) for body in case[:2]),
        manifest("ResourceQuota", spec={"hard": {"pods": "1"}, "scopes": ["BestEffort"]}),
        manifest("LimitRange", spec={"limits": [{"type": "Pod", "max": {"cpu": "1"}}]}),
        manifest("ValidatingAdmissionPolicy", api=admission, spec=checks),
        manifest("ValidatingWebhookConfiguration", api=admission, webhooks=[{"name": "gate"}]),
    ]
    for body in samples:
        for field in body.keys() - {"apiVersion", "kind", "metadata"}:
            for part in misshapen(body[field], value):
                odd = body | {field: part}
                found = [*risks(None, odd), *risks(body, odd), *risks(odd, body)]
                found += [lifted(key_of(odd), odd) or "", *wider_limits(body, odd)]
                assert all(isinstance(message, str) for message in found)
                assert risks(odd, odd) == []


def test_a_set_of_rules_allows_what_one_of_them_does():
    rng = random.Random(3)
    words = {
        "verbs": ["get", "list", "*"],
        "apiGroups": ["", "apps", "*"],
        "resources": ["pods", "pods/log", "*/log", "*"],
        "resourceNames": ["a", "b", ""],
        "nonResourceURLs": ["/logs", "/logs/*", "/logs/a", "/lo**", "*"],
    }
    answers = set()
    for _ in range(300):
        listed = [{k: rng.sample(v, rng.randint(0, 2)) for k, v in words.items()} for _ in "ab"]
        rules = list(rules_in(KubeObject(role(*listed))))
        verb, group, resource, name, url = map(rng.choice, words.values())
        for request in (Request(verb, group, resource, name=name), Request(verb, url=url)):
            answers.add(expected := any(each.allows(request) for each in rules))
            assert RuleSet(rules).allows(request) == expected, (listed, request)
    assert answers == {True, False}
