"""Input past a limit is refused at the line that passes it, in whatever order it is written."""

import pytest

from tenantry.fleet import includes, reader, sizes
from tenantry.fleet.manifests import read_object_nodes
from tenantry.fleet.reader import Fleet
from tenantry.objects import tenant
from tenantry.spec import base
from tests.support.growing import config_map, listing, named, names, shop, tenants

MOST = 2000


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(sizes, "MAX_VALUES", MOST)


def maps(count, prefix="m"):
    return listing(config_map(f"{prefix}{n}") for n in range(count))


GROUPS = {"owners": {"groups": names("g{}", 300)}}
IN_A_CLUSTER = "with this, the cluster dev counts as more than 2,000 values"
TOO_LARGE = {
    "a dense file": (
        {"tenants/shop": "a:\n" + "- a\n" * 2 * MOST},
        ":2002: by this line the file has",
    ),
    "documents": (
        shop(manifests=["apps/m.yaml"]) | {"apps/m": "a\n---\n" * MOST * 2},
        "the file has",
    ),
    "aliases": ({"base": f"a: &a [{'a,' * 100}]\nb: [{'*a,' * 30}]"}, ":2: by this line"),
    "files together": (tenants(8, lambda _: GROUPS), "the fleet's own files have"),
    "a folder": (shop(manifests=["m"]) | named("m/f", 9, lambda _: maps(40)), "the manifests have"),
    "what tenants inherit": ({"base": {"tenantDefaults": GROUPS}} | tenants(4), IN_A_CLUSTER),
    "what namespaces inherit": (shop(namespaces=named("n", 4), **GROUPS), IN_A_CLUSTER),
    "namespaces": (shop(namespaces=named("n", 100)), IN_A_CLUSTER),
    "a file in each namespace": (
        shop(namespaces=named("n", 5), eachNamespace={"a": ["apps/m.yaml"]}) | {"apps/m": maps(40)},
        IN_A_CLUSTER,
    ),
    "long text": (shop(annotations={"a": "x" * 64 * MOST}), IN_A_CLUSTER),
    "a variable": (
        {"base": {"vars": {"a": GROUPS["owners"]}}} | tenants(4, lambda _: {"owners": "${vars.a}"}),
        IN_A_CLUSTER,
    ),
}


@pytest.mark.parametrize("shape", TOO_LARGE)
def test_too_many_values(stacks, small_limit, shape):
    files, message = TOO_LARGE[shape]
    error = stacks.write(files).error()
    assert error.startswith("stacks/")
    assert message in error


def test_clusters_do_not_add_up(stacks, monkeypatch, small_limit):
    for module in (includes, reader.validation):
        monkeypatch.setattr(module, "MAX_VALUES", MOST)
    files = named("apps/m", 10, lambda n: maps(100, f"c{n}-"))
    files["clusters"] = named("c", 10, lambda n: {"context": f"c{n}"})
    stacks.write(files | shop(manifests=["apps/m${vars.n}.yaml"]))
    stacks.write(named("clusters/c", 10, lambda n: {"vars": {"n": n}}))
    fleet = Fleet(stacks.root)
    for n in range(10):
        manifests = fleet.cluster(f"c{n}").spec.tenants["shop"].manifests
        assert manifests[0]["metadata"]["name"] == f"c{n}-0"
    assert len(fleet._included.files) <= 2
    assert len(fleet.validator._contents) < MOST


@pytest.mark.parametrize(
    "files",
    [
        shop(namespaces=named("n", 20), operators={"kanister": {"watch": "*"}}),
        tenants(20, lambda _: {"operators": {"kanister": {}}}),
    ],
)
def test_too_many_operators(stacks, monkeypatch, files):
    monkeypatch.setattr(tenant, "MAX_OPERATOR_VALUES", MOST)
    assert "the objects of the cluster's operators have more" in stacks.write(files).error()


def test_too_many_faults(stacks, monkeypatch):
    monkeypatch.setattr(base, "MAX_PROBLEMS", 10)
    errors = stacks.write(shop(**named("key", 30))).errors()
    assert len(errors) == 11
    assert any("has more than 10 faults" in error for error in errors)


def test_all_of_upstream_together_is_far_within_the_limit(upstream):
    files = sorted(upstream.rglob("*.yaml"))
    assert 50_000 < sum(node.size for node in read_object_nodes(*files)) < sizes.MAX_VALUES / 4


def profiles(length, order):
    chain = named("profiles/p", length, lambda n: {"extends": [f"p{n - 1}"] if n else []})
    return chain | {
        "clusters": {"dev": {"context": "dev", "profiles": order(names("p{}", length))}}
    }


def tiers(length, order):
    chain = named("tiers/z", length, lambda n: {"extends": [f"z{n - 1}"] if n else []})
    return chain | shop(extends=order(names("z{}", length)))


def texts(length, order):
    values = named("v", length, lambda n: f"a${{vars.v{n - 1}}}" if n else "a")
    used = {name: f"${{vars.{name}}}" for name in order(list(values))}
    return {"base": {"vars": values}} | shop(annotations=used)


def variable_maps(length, order):
    values = named("v", length, lambda n: {"a": f"${{vars.v{n - 1}}}" if n else "a"})
    spec = {name: f"${{vars.{name}}}" for name in order(list(values))}
    thing = {"apiVersion": "a.b/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec}
    return {"base": {"vars": dict(order(list(values.items())))}} | shop(manifests=[thing])


@pytest.mark.parametrize("order", [list, lambda each: each[::-1]], ids=["bottom-up", "top-down"])
@pytest.mark.parametrize(
    ("chain", "most"), [(profiles, 50), (tiers, 50), (texts, 20), (variable_maps, 20)]
)
def test_a_chain_has_one_limit_in_either_order(stacks, chain, most, order):
    stacks.write(chain(most, order)).rendering()
    assert f"more than {most} deep" in stacks.write(chain(most + 1, order)).errors()[0]


def test_a_chain_too_long_for_recursion(stacks):
    chain = named("profiles/p", 1200, lambda n: {"extends": [f"p{(n + 1) % 1200}"]})
    assert all("more than 50 deep" in error for error in stacks.write(chain).errors())


@pytest.mark.parametrize("order", [list, lambda each: each[::-1]], ids=["bottom-up", "top-down"])
def test_kustomize_bases_in_either_order(stacks, order):
    files = {f"k/b{n}/kustomization": {"resources": [f"../b{n - 1}"] * (n > 0)} for n in range(101)}
    files["k/top/kustomization"] = {"resources": order(names("../b{}", 101))}
    assert "bases more than 100 deep" in stacks.write(files | shop(manifests=["k/top"])).error()


def test_folders_too_deep(stacks):
    files = {"m/" + "a/" * 101 + "map": config_map("a")} | shop(manifests=["m"])
    assert "more than 100 folders deep" in stacks.write(files).error()
