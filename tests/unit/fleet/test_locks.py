"""What a profile locks, no later layer, tenant or namespace can change."""

import pytest

PROFILE = """\
locked: ['{}']
vars: {{level: restricted, alias: '${{vars.level}}'}}
tenantDefaults:
  podSecurity: ${{vars.alias}}
  labels: {{env: prod}}
  quota: {{requests.cpu: 4}}
  viewers: {{groups: [audit]}}
  runsOn: [p]
tenants:
  shop: {{editors: {{groups: [dev]}}, operators: {{kubeless: {{nats: {{url: 'nats://a'}}}}}}}}
addons:
  agent: {{manifests: [{{apiVersion: v1, kind: Namespace, metadata: {{name: agent}}}}]}}
"""
LEVEL = "tenantDefaults.podSecurity"
LABEL = "tenantDefaults.labels.env"
LATER, SHOP = "clusters/dev", "tenants/shop"


def fleet(stacks, lock, files):
    clusters = "dev: {context: dev, profiles: [p]}\nother: {context: other}"
    return stacks.write(
        {"clusters": clusters, "profiles/p": PROFILE.format(lock), SHOP: ""} | files
    )


@pytest.mark.parametrize(
    ("lock", "file", "text", "verb"),
    [
        (LEVEL, LATER, "tenantDefaults: {podSecurity: baseline}", "changed"),
        (LEVEL, LATER, "tenantDefaults: {podSecurity: null}", "removed"),
        (LEVEL, LATER, "tenants: {shop: {podSecurity: baseline}}", "changed"),
        (LEVEL, SHOP, "podSecurity: baseline", "changed"),
        (LEVEL, SHOP, "namespaces: {a: {podSecurity: baseline}}", "changed"),
        (LEVEL, LATER, "tenantDefaults: {namespaces: {a: {podSecurity: baseline}}}", "changed"),
        (LEVEL, LATER, "vars: {alias: baseline}", "changed"),
        (LEVEL, LATER, "vars: {level: baseline}", "changed"),
        (
            LEVEL,
            LATER,
            "{vars: {k: podSecurity}, tenants: {shop: {namespaces: {a: {'${vars.k}': baseline}}}}}",
            "changed",
        ),
        (
            LEVEL,
            LATER,
            "{vars: {n: {a: {podSecurity: baseline}}}, tenants: {shop: {namespaces: '${vars.n}'}}}",
            "changed",
        ),
        (LABEL, LATER, "tenantDefaults: null", "removed"),
        (LABEL, SHOP, "labels: null", "removed"),
        (LABEL, SHOP, "namespaces: {a: {labels: {env: null}}}", "removed"),
        (LABEL, SHOP, "namespaces: {a: {labels: null}}", "removed"),
        ("tenantDefaults.labels", SHOP, "labels: {more: x}", "changed"),
        ("tenantDefaults.quota", SHOP, "quota: {pods: null}", "removed"),
        ('tenantDefaults.quota["requests.cpu"]', SHOP, "quota: {requests.cpu: 5}", "changed"),
        ("tenantDefaults.viewers", SHOP, "viewers: {groups: [all]}", "changed"),
        ("tenantDefaults.runsOn", SHOP, "runsOn: [other]", "changed"),
        ("tenants.shop", LATER, "tenants: {shop: null}", "removed"),
        ("tenants.shop.editors", LATER, "tenants: null", "removed"),
        ("tenants.shop.editors", LATER, "tenants: {shop: {runsOn: []}}", "switched off"),
        ("tenants.shop.editors", LATER, "tenantDefaults: {runsOn: [other]}", "switched off"),
        ("tenants.shop.editors", LATER, "tenantDefaults: {editors: {users: [eve]}}", "changed"),
        ("tenants.shop.operators", SHOP, "namespaces: {a: {operators: null}}", "removed"),
        (
            "tenants.shop.operators.kubeless.nats",
            SHOP,
            "namespaces: {a: {operators: {kubeless: {}}}}",
            "changed",
        ),
        ("addons.agent", LATER, "addons: {agent: null}", "removed"),
        ("addons.agent", LATER, "addons: null", "removed"),
        ("addons.agent", LATER, "addons: {agent: {manifests: []}}", "changed"),
        (
            "addons.agent.manifests",
            LATER,
            "addons: {agent: {patches: {x: {target: {kind: Namespace}, remove: true}}}}",
            "changed",
        ),
    ],
)
def test_a_change_names_both_files(stacks, lock, file, text, verb):
    errors = fleet(stacks, lock, {file: text}).errors()
    assert errors[0].startswith(f"stacks/{file}.yaml:1: "), errors
    assert f"cannot be {verb}: {lock} is locked at stacks/profiles/p.yaml:1" in errors[0]
    assert all("is locked at" in error for error in errors)
    # The same text is fine once something else is locked instead.
    fleet(stacks, "addons.agent.manifests[0].kind" if "tenant" in lock else LABEL, {}).spec()


@pytest.mark.parametrize(
    ("lock", "file", "text"),
    [
        (LABEL, SHOP, "labels: {env: prod, more: x}"),
        (LABEL, SHOP, "namespaces: {a: {labels: {more: x}}, b: }"),
        (LEVEL, SHOP, "namespaces: {a: {podSecurity: restricted}}"),
        (LEVEL, LATER, "vars: {unrelated: x}"),
        (LEVEL, SHOP, "{runsOn: [other], podSecurity: baseline}"),
        ("tenants.shop.editors", LATER, "tenantDefaults: {runsOn: [dev], labels: {a: b}}"),
        ("tenants.shop", SHOP, "namespaces: {a: {quota: {pods: 1}}}"),
        ("addons.agent", LATER, "addons: {second: {}}"),
    ],
)
def test_what_leaves_the_locked_value_alone_passes(stacks, lock, file, text):
    assert fleet(stacks, lock, {file: text}).spec().addons["agent"]


def test_a_variable_with_no_value_yet_is_left_to_each_cluster(stacks):
    base = "tenantDefaults: {labels: {region: '${vars.region}'}}\nlocked: [tenantDefaults.labels]"
    stacks.write({"base": base, LATER: "vars: {region: eu}", SHOP: ""})
    assert stacks.spec().tenants["shop"].labels == {"region": "eu"}


def test_locks_add_up_and_cannot_be_dropped(stacks):
    fleet(stacks, LABEL, {LATER: "locked: []", SHOP: "labels: {env: dev}"})
    assert "is locked at" in stacks.error()
    assert "locks cannot be removed" in stacks.write({LATER: "locked: null", SHOP: ""}).error()


@pytest.mark.parametrize(
    ("lock", "message"),
    [("tenantDefaults.podSecurty", "is not set here or earlier"), ("a..b", "is not a path")],
)
def test_a_lock_that_holds_nothing_is_an_error(stacks, lock, message):
    error = fleet(stacks, lock, {}).error()
    assert error.startswith("stacks/profiles/p.yaml:1: locked: ")
    assert message in error
