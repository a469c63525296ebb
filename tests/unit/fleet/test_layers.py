"""The merge rules, variables and profiles."""

import json
import random

import pytest

from tenantry.fleet.reader import Fleet

WITH_PROFILE = "dev: {context: dev, profiles: [p]}"


def shop(stacks, namespace="shop"):
    return stacks.spec().tenants["shop"].settings_of(namespace)


def test_each_layer_beats_the_one_before_and_a_tenant_beats_all_defaults(stacks):
    places = [
        *(("default", f) for f in ("base", "profiles/a", "profiles/b", "clusters", "clusters/dev")),
        *(("own", f) for f in ("base", "tenants/shop", "profiles/a", "profiles/b")),
        *(("own", f) for f in ("clusters", "clusters/dev")),
    ]
    files = {name: {} for _, name in places}
    for rank, (level, name) in enumerate(places):
        values = {"labels": {f"k{later}": f"v{rank}" for later in range(rank, len(places))}}
        if name == "tenants/shop":
            files[name] = values
        else:
            files[name] |= (
                {"tenants": {"shop": values}} if level == "own" else {"tenantDefaults": values}
            )
    files["clusters"] = {"dev": {"context": "dev", "profiles": ["a", "b"], **files["clusters"]}}
    stacks.write({name: json.dumps(data) for name, data in files.items()})
    assert shop(stacks).labels == {f"k{rank}": f"v{rank}" for rank in range(len(places))}


@pytest.mark.parametrize(
    ("own", "later", "read", "expected"),
    [
        ("labels: {a: x}", "{labels: {b: y}}", lambda t: t.labels, {"a": "x", "b": "y"}),
        ("labels: {a: x, b: y}", "{labels: {a: null}}", lambda t: t.labels, {"b": "y"}),
        ("labels: {a: x}", "{labels: {b: ~}}", lambda t: t.labels, {"a": "x"}),
        ("labels: {a: x}", "{labels: null}", lambda t: t.labels, {}),
        ("labels: {a: x}", "{labels: {}}", lambda t: t.labels, {"a": "x"}),
        ("labels: {a: x}", '{labels: {a: "null"}}', lambda t: t.labels, {"a": "null"}),
        ("podSecurity: baseline", "{podSecurity: null}", lambda t: t.pod_security, "restricted"),
        (
            "owners: {users: [a, b]}",
            "{owners: {users: [b, c]}}",
            lambda t: t.owners.users,
            [*"abc"],
        ),
        ("owners: {users: [a]}", "{owners: {users: null}}", lambda t: t.owners.users, []),
        (
            "network: {egress: {db: {namespace: db, ports: [1, 2]}}}",
            "{network: {egress: {db: {ports: [3]}}}}",
            lambda t: t.network.egress["db"].ports,
            ["3"],
        ),
    ],
)
def test_merge_rules(stacks, own, later, read, expected):
    stacks.write(
        {"clusters": WITH_PROFILE, "tenants/shop": own, "profiles/p": f"tenants: {{shop: {later}}}"}
    )
    assert read(shop(stacks)) == expected


@pytest.mark.parametrize("seed", range(25))
def test_random_layers_agree_with_a_plain_model(stacks, seed):
    rng = random.Random(seed)

    def values():
        labels = {key: rng.choice(["x", "y", None]) for key in rng.sample("abcd", 2)}
        users = rng.sample("pqrs", 2)
        choices = {"labels": rng.choice([labels] * 4 + [None]), "owners": {"users": users}}
        return {key: value for key, value in choices.items() if rng.random() < 0.7}

    defaults, own = [values() for _ in range(3)], [values() for _ in range(3)]
    namespace = values()
    layers = [
        {"tenantDefaults": d, "tenants": {"shop": o}} for d, o in zip(defaults, own, strict=True)
    ]
    file = layers[0].pop("tenants")["shop"] | {"namespaces": {"shop": namespace}}
    files = {
        "base": layers[0],
        "profiles/p": layers[1],
        "clusters/dev": layers[2],
        "tenants/shop": file,
    }
    stacks.write({"clusters": WITH_PROFILE} | {n: json.dumps(data) for n, data in files.items()})

    labels, users = {}, []
    for step in (*defaults, *own, namespace):
        labels = {} if step.get("labels", {}) is None else labels | step.get("labels", {})
        users += step.get("owners", {}).get("users", [])
    found = shop(stacks)
    assert found.labels == {key: value for key, value in labels.items() if value}
    assert found.owners.users == list(dict.fromkeys(users))


@pytest.mark.parametrize("name", ["addons", "vars", "operators", "values"])
def test_a_name_that_is_also_a_key_changes_nothing(stacks, name):
    stacks.write(
        {
            f"tenants/{name}": f"namespaces: {{{name}: {{owners: {{users: [a]}}, quota: }}}}",
            "clusters/dev": json.dumps(
                {"tenants": {name: {"namespaces": {name: {"owners": {"users": ["b"]}}}}}}
            ),
        }
    )
    assert stacks.spec().tenants[name].settings_of(name).owners.users == ["a", "b"]


@pytest.mark.parametrize("layer", ["tenants: {shop: null}", "tenants: null"])
def test_null_takes_a_tenant_off_a_cluster_and_a_later_layer_brings_it_back(stacks, layer):
    stacks.write({"clusters": WITH_PROFILE, "profiles/p": layer, "tenants/shop": "labels: {a: x}"})
    assert stacks.spec().tenants == {}
    stacks.write({"clusters/dev": "tenants: {shop: {}}"})
    assert shop(stacks).labels == {"a": "x"}


def test_a_blank_entry_exists_and_a_blank_setting_says_nothing(stacks):
    stacks.write({"tenants/shop": "namespaces:\n  a:\n  b:\nlabels:\nquota:\n  pods:\n"})
    assert stacks.objects()["ResourceQuota b/tenantry"]["spec"]["hard"]["pods"] == "100"
    stacks.write({"tenants/shop": "quota: {pods: null}"})
    assert "pods" not in stacks.objects()["ResourceQuota shop/tenantry"]["spec"]["hard"]


@pytest.mark.parametrize(
    ("own", "line", "source"),
    [
        ("quota:\n", 1, "base.yaml:1"),
        ("labels: {a: x}\nnamespaces:\n  shop:\n    labels:\n", 4, "tenants/shop.yaml:1"),
    ],
)
def test_a_blank_over_an_inherited_value_is_refused(stacks, own, line, source):
    stacks.write({"base": "tenantDefaults: {quota: {pods: 5}}", "tenants/shop": own})
    error = stacks.error()
    assert error.startswith(f"stacks/tenants/shop.yaml:{line}: ")
    assert f"is blank, but inherits a value from stacks/{source}" in error


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("${vars.region}", "eu"),
        ("${cluster.name}.${vars.region}", "dev.eu"),
        ("${vars.host}", "dev-eu"),
        ("${vars.version}", "1.10"),
        ("$${vars.region}", "${vars.region}"),
        ("${vars.escaped}", "${vars.region}"),
        ("$HOME ${HOME} $(date) $$ ${1:-x} $", "$HOME ${HOME} $(date) $$ ${1:-x} $"),
    ],
)
def test_substitution(stacks, written, expected):
    base = """
        vars:
          region: us
          version: 1.10
          host: ${cluster.name}-${vars.region}
          escaped: $${vars.region}
    """
    own = f"annotations:\n  a: {written}"
    stacks.write({"base": base, "clusters/dev": "vars: {region: eu}", "tenants/shop": own})
    assert shop(stacks).annotations == {"a": expected}


def test_a_variable_may_be_a_key_a_list_or_a_runs_on(stacks):
    own = """
        runsOn: ${vars.where}
        owners:
          users: ${vars.people}
        namespaces:
          shop-${cluster.name}: {}
    """
    clusters = "dev: {context: dev}\nprod: {context: prod}"
    base = "vars: {people: [a, b], where: [dev]}"
    stacks.write({"base": base, "tenants/shop": own, "clusters": clusters})
    assert list(stacks.spec().tenants["shop"].namespaces) == ["shop-dev"]
    assert shop(stacks).owners.users == ["a", "b"]
    assert stacks.spec("prod").tenants == {}


@pytest.mark.parametrize(
    ("variables", "own", "message"),
    [
        ("{size: 1}", "quota:\n  pods: ${vars.sise}", 'did you mean "vars.size"?'),
        ("{}", "namespaces:\n  ${vars.x}: {}", "${vars.x} is not set for the cluster dev"),
        ("{}", "manifests:\n- apps/${vars.x}.yaml", "${vars.x} is not set"),
        (
            "{a: '${vars.b}', b: '${vars.a}'}",
            "podSecurity: ${vars.a}",
            "vars.a -> vars.b -> vars.a",
        ),
        ("{a: [x]}", "labels:\n  k: x-${vars.a}", "is a map or list, so it cannot stand in text"),
    ],
)
def test_a_bad_reference_is_one_error(stacks, variables, own, message):
    assert message in stacks.write({"base": f"vars: {variables}", "tenants/shop": own}).error()


def test_variables_cannot_grow_without_bound(stacks):
    doubling = {f"v{n}": f"${{vars.v{n + 1}}}" * 9 for n in range(15)} | {"v15": "xx"}
    stacks.write({"base": json.dumps({"vars": doubling}), "tenants/shop": "adopt: ${vars.v0}"})
    assert any("longer than 1,048,576 characters" in error for error in stacks.errors())
    wide = {"vars": {"big": ["x"] * 2000}, "addons": {"a": {"after": ["${vars.big}"] * 2000}}}
    stacks.write({"base": json.dumps(wide), "tenants/shop": ""})
    assert any("more than 1,000,000 values" in error for error in stacks.errors())


def test_a_profile_comes_once_after_those_that_it_extends(stacks):
    stacks.write(
        {
            "clusters": "dev: {context: dev, profiles: [left, right]}\nbare: {context: bare}",
            "profiles/root": "tenantDefaults: {labels: {a: root}}",
            "profiles/left": "extends: [root]\ntenantDefaults: {labels: {a: left}}",
            "profiles/right": "extends: [root]",
            "tenants/shop": "runsOn: [root]",
        }
    )
    assert Fleet(stacks.root).profiles_of("dev") == ["root", "left", "right"]
    assert shop(stacks).labels == {"a": "left"}
    assert stacks.spec("bare").tenants == {}


def test_a_cycle_of_profiles_is_named(stacks):
    stacks.write(
        {"clusters": WITH_PROFILE, "profiles/p": "extends: [q]", "profiles/q": "extends: [p]"}
    )
    assert stacks.error() == (
        "stacks/profiles/p.yaml:1: profiles extend each other: p -> q -> p; "
        "remove one of these links"
    )


def test_clusters_with_the_same_layers_share_each_tenants_spec(stacks):
    stacks.write(
        {
            "clusters": "a: {context: a, profiles: [p]}\nb: {context: b, profiles: [p]}",
            "profiles/p": "tenantDefaults: {labels: {a: x}}",
            "tenants/shop": "manifests: [apps/map.yaml]",
            "apps/map": "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}",
        }
    )
    fleet = Fleet(stacks.root)
    assert fleet.cluster("a").spec.tenants["shop"] is fleet.cluster("b").spec.tenants["shop"]
    stacks.write(
        {"apps/map": "{apiVersion: v1, kind: ConfigMap, metadata: {name: '${cluster.name}'}}"}
    )
    fleet = Fleet(stacks.root)
    for name in "ab":
        assert fleet.cluster(name).spec.tenants["shop"].manifests[0]["metadata"]["name"] == name


def test_clusters_lists_names(stacks):
    stacks.write(
        {"clusters": "dev: {context: d}\n08: {context: e, profiles: [p]}", "profiles/p": ""}
    )
    assert stacks.run("clusters") == "dev\n08\n"
    assert stacks.run("clusters", "p", "--format", "json") == '["08"]\n'
    assert 'did you mean "dev"?' in stacks.run("clusters", "dew", code=2)
    stacks.write({"profiles/p": "a: ["})
    assert "stacks/profiles/p.yaml:" in stacks.run("clusters", code=2)
