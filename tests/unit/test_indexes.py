"""Each shortcut gives the answer that the plain, slow way gives."""

import random
from functools import reduce
from itertools import product

import pytest

from tenantry.checks.isolation import network
from tenantry.errors import BadInput, Place
from tenantry.fleet.merging import NodeMerger
from tenantry.fleet.nodes import Node
from tenantry.fleet.reader import Fleet
from tenantry.objects import patches, rbac
from tenantry.objects.model import KubeObject
from tenantry.objects.rules import Request, RuleSet, rules_in
from tenantry.objects.selectors import LabelIndex, Requirement, includes, selects
from tenantry.spec.ranges import SpanIndex
from tenantry.text import Choices
from tests.support.growing import addon, deployment, policy, shop
from tests.support.stacks import stacks  # noqa: F401


@pytest.fixture
def rng():
    return random.Random(7)


def test_each_of_many_slips_gets_the_name_that_was_meant():
    choices = Choices(f"team-{n}-prod" for n in range(500))
    for n in range(100, 200):
        for slip in (f"taem-{n}-prod", f"team-{n}-prd"):
            assert choices.remedy(slip) == f'did you mean "team-{n}-prod"?'
    assert choices.remedy("zzz").endswith(" and 480 more")
    assert Choices(["a", "b"]).remedy("zzz", but="a") == "choose from b"


def test_spans(rng):
    def span():
        first = rng.randrange(200)
        return rng.choice("ab"), first, first + rng.choice([-1, 0, 0, 1, 2, 7, 8, 100])

    index = SpanIndex(span() for _ in range(100))
    for family, low, high in (span() for _ in range(300)):
        spans = enumerate(index.spans)
        met = [n for n, (own, a, b) in spans if own == family and max(a, low) <= min(b, high)]
        assert index.meeting((family, low, high)) == met


def test_labels(rng):
    def requirement():
        operator = rng.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        return Requirement(rng.choice("abc"), operator, tuple(rng.sample("xyz", 2)))

    labels = [{key: rng.choice("xyz") for key in rng.sample("abc", 2)} for _ in range(30)]
    index = LabelIndex(labels)
    for selector in (tuple(requirement() for _ in range(n % 3)) for n in range(200)):
        assert index.selected(selector) == [n for n, x in enumerate(labels) if selects(selector, x)]


def test_a_rule_with_two_long_lists():
    many = [f"n{n}" for n in range(100)]
    (rule,) = rules_in(rbac.cluster_role("a", [rbac.rule("g", " ".join(many), "get", many)]))
    rules = RuleSet([rule])
    for verb, group, resource, name in product(["get", "list"], "gh", ["n1", "x"], ["n2", "x", ""]):
        request = Request(verb, group, resource, name=name)
        assert rules.allows(request) == rule.allows(request)


def test_which_policy_allows_a_peer(rng):
    def labels():
        return {key: rng.choice("xy") for key in rng.sample("ab", rng.randrange(3))}

    def own_policy(name):
        block = {"cidr": rng.choice(["10.0.0.0/8", "10.0.0.0/9", "10.1.0.0/16", "11.0.0.0/8"])}
        block |= {"except": ["10.128.0.0/9"]} if block["cidr"] == "10.0.0.0/8" else {}
        fields = rng.sample(["podSelector", "namespaceSelector"], rng.randint(1, 2))
        peer = rng.choice([{"ipBlock": block}, {f: {"matchLabels": labels()} for f in fields}])
        ports = [{"port": (first := rng.randrange(1, 9)), "endPort": first + rng.randrange(3)}]
        return KubeObject(policy(name, labels(), egress=[{"to": [peer], "ports": ports}]))

    def parts(obj):
        ((_, peer, ports),) = network.peers_in(obj, "egress")
        return network.selected_pods(obj), peer, ports

    policies = [own_policy(f"p{n}") for n in range(60)]
    rules, answers = network.Rules(policies, "egress"), set()
    for pods, peer, ports in (parts(own_policy("asked")) for _ in range(150)):
        opened = [
            port
            for own_pods, own_peer, own_ports in map(parts, policies)
            if includes(own_pods, pods) and network.includes_peer(own_peer, peer, "")
            for port in own_ports
        ]
        answers.add(is_allowed := network.includes_ports(opened, *ports))
        assert (rules.allowing(pods, peer, ports) is not None) == is_allowed
    assert answers == {True, False}


def test_many_layers_at_once(rng):
    def node(depth):
        place, shape = Place("f", rng.randrange(10**6)), rng.randrange(10)
        if depth and shape < 6:
            return Node(
                {key: node(depth - 1) for key in rng.sample(["a", "users", "vars"], 2)}, place
            )
        if shape < 8:
            return Node([Node(name, place) for name in rng.sample("uvwx", 2)], place)
        return Node(None, place, blank=rng.random() < 0.5) if shape == 8 else Node("text", place)

    for _ in range(300):
        first, *later = (node(3) for _ in range(6))
        singly, at_once = [], []
        expected = reduce(NodeMerger(singly).merge, later, first)
        found = NodeMerger(at_once).merge_each(first, later)
        assert (found.data(), found.place) == (expected.data(), expected.place)
        assert set(singly) == set(at_once)


def outcome(read):
    try:
        return read()
    except BadInput as error:
        return sorted(map(str, error.problems))


def test_a_cluster_that_skips_the_tenants_of_others(stacks, rng, monkeypatch):  # noqa: F811
    def values():
        places = rng.choice(
            [["a"], ["b"], ["p"], [], ["c"], ["${tenant.name}"], "${vars.to}", None]
        )
        choices = [{"runsOn": places}, {"runsOn": places}, {"extends": ["z"]}, {}, {}]
        return rng.choice(choices)

    def layer():
        locks = ["tenants", "tenants.a", "tenants.b.runsOn", "tenantDefaults.runsOn"]
        parts = [{"tenantDefaults": values()}, {"tenants": {rng.choice("ab"): values()}}, {}, {}]
        found = rng.choice(parts) | {"vars": {"to": [rng.choice("ab")]}}
        return found | ({"locked": [rng.choice(locks)]} if rng.random() < 0.1 else {})

    def read(name):
        return outcome(lambda: list(Fleet(stacks.root).cluster(name).spec.tenants))

    seen = set()
    for _ in range(120):
        files = {name: layer() for name in ("base", "profiles/p", "clusters/a")}
        files["clusters"] = {"a": {"context": "a"}, "b": {"context": "b", "profiles": ["p"]}}
        for name in ("tenants/a", "tenants/b", "tiers/z"):
            own = [values(), values() if rng.random() < 0.3 else {}]
            if name == "tiers/z":
                own = [each if "extends" not in each else {} for each in own]
            files[name] = own[0] | {"overrides": {rng.choice("abp"): own[1]}}
        stacks.write(files)
        found = [read("a"), read("b")]
        with monkeypatch.context() as patched:
            patched.setattr(Fleet, "_placement", None)
            assert found == [read("a"), read("b")], files
        seen.update(map(tuple, found))
    assert seen > {(), ("a",), ("b",), ("a", "b")}


@pytest.mark.parametrize(
    "fault", [{}, {"spec": {"replicas": "many"}}, {"spec": {"nonsense": None}}]
)
@pytest.mark.parametrize("of_operator", [False, True])
def test_a_long_run_of_patches(stacks, monkeypatch, fault, of_operator):  # noqa: F811
    merges = [{"metadata": {"labels": {f"l{n % 15}": f"v{n}"}}} for n in range(20)]
    merges[11] |= fault
    own = {f"p{n}": {"target": {"kind": "Deployment"}, "merge": m} for n, m in enumerate(merges)}
    operators = shop(operators={"kanister": {"patches": own}})
    stacks.write(operators if of_operator else addon([deployment("a")], patches=own))

    def rendered():
        rendering = stacks.rendering()
        return [(obj.body, obj.origin) for obj in rendering.objects], rendering.warnings

    in_runs = outcome(rendered)
    monkeypatch.setattr(patches, "_SHORT_RUN", len(own))
    assert in_runs == outcome(rendered)
