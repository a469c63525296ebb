import json

import pytest

FILES = {
    "base": """
        vars: {region: us}
        tenantDefaults:
          quota: {requests.cpu: 4}
          labels: {region: "${vars.region}", old: x}
          viewers: {groups: [audit]}
        addons:
          a:
            namespace: ns
            manifests:
            - {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: hunter2}}
            patches:
              p: {target: {kind: Secret}, merge: {stringData: {k: hunter2}}}
    """,
    "clusters": "dev: {context: dev, profiles: [p], vars: {region: eu}}",
    "profiles/p": """
        tenantDefaults:
          quota: {requests.cpu: 8000m, pods: 9}
        locked: [tenantDefaults.quota.pods]
    """,
    "tenants/shop": """
        quota: {requests.cpu: 6}
        labels: {old: null}
        viewers: {groups: [shop]}
        namespaces:
          front: {}
          db:
            quota: {requests.cpu: 500m}
            viewers: null
    """,
    "tenants/away": "runsOn: []",
    "tenants/plain": "operators: {kubeless: {}}",
}
DEFAULTS = ["sets base:3", "overrides profiles/p:2"]
CPU = 'quota["requests.cpu"]'


@pytest.mark.parametrize(
    ("path", "value", "steps"),
    [
        (f"tenantDefaults.{CPU}", "8", DEFAULTS),
        (f"tenants.plain.namespaces.plain.{CPU}", "8", DEFAULTS),
        (f"tenants.shop.{CPU}", "6", [*DEFAULTS, "overrides tenants/shop:1"]),
        ("tenants.shop.quota.requests.cpu", "6", [*DEFAULTS, "overrides tenants/shop:1"]),
        (f"tenants.shop.namespaces.front.{CPU}", "6", [*DEFAULTS, "overrides tenants/shop:1"]),
        (
            f"tenants.shop.namespaces.db.{CPU}",
            "500m",
            [*DEFAULTS, "overrides tenants/shop:1", "overrides tenants/shop:7"],
        ),
        ("tenants.shop.quota.pods", "9", ["sets profiles/p:2", "locks profiles/p:3"]),
        ("tenants.shop.quota.secrets", "200", ["default"]),
        ("tenants.shop.podSecurity", "restricted", ["default"]),
        ("tenants.shop.limitRange.defaultRequest.cpu", "100m", ["default"]),
        ("tenants.shop.labels.old", None, ["sets base:4", "removes tenants/shop:2"]),
        ("tenants.shop.viewers.groups", ["audit", "shop"], ["sets base:5", "adds tenants/shop:3"]),
        (
            "tenants.shop.namespaces.db.viewers.groups",
            [],
            ["sets base:5", "adds tenants/shop:3", "removes tenants/shop:8", "default"],
        ),
        (
            "tenants.shop.labels.region",
            "eu",
            ["sets base:4", "variable base:1", "variable clusters:1"],
        ),
        ("tenants.away.podSecurity", None, ["sets tenants/away:1"]),
        ("vars.region", "eu", ["sets base:1", "overrides clusters:1"]),
        ("context", "dev", ["sets clusters:1"]),
        ("addons.a.namespace", "ns", ["sets base:8"]),
        ("operators.kubeless.adopt", False, ["default"]),
    ],
)
def test_value_and_sources(stacks, path, value, steps):
    report = json.loads(stacks.write(FILES).run("explain", "dev", path, "--format", "json"))
    found = []
    for source in report["sources"]:
        file = (source["file"] or "").removeprefix("stacks/").removesuffix(".yaml")
        found.append(f"{source['action']} {file}:{source['line']}" if file else source["action"])
    assert (report["value"], found) == (value, steps)


def test_text(stacks):
    assert stacks.write(FILES).run("explain", "dev", "tenants.shop.quota.pods") == (
        'tenants.shop.quota.pods: "9"\n\n'
        "stacks/profiles/p.yaml:2  sets       tenantDefaults.quota.pods: 9\n"
        "stacks/profiles/p.yaml:3  locks      tenantDefaults.quota.pods\n"
    )


@pytest.mark.parametrize(
    "path", ["addons", "addons.a.manifests[0].stringData.k", "addons.a.patches.p.merge"]
)
def test_a_secrets_values_are_masked(stacks, path):
    output = stacks.write(FILES).run("explain", "dev", path, "--format", "json")
    assert "<secret>" in output
    assert "hunter2" not in output


@pytest.mark.parametrize(
    ("cluster", "path", "message"),
    [
        ("dew", "context", 'did you mean "dev"?'),
        ("dev", "tenants.shpo", 'did you mean "shop"?'),
        ("dev", "tenants.shop.podSecurty", 'did you mean "podSecurity"?'),
        ("dev", "tenants.shop.namespaces.frnt.quota", 'did you mean "front"?'),
        ("dev", "context.x", 'context has no "x"'),
        ("dev", "a..b", "is not a path"),
    ],
)
def test_an_unknown_path_is_bad_input(stacks, cluster, path, message):
    assert message in stacks.write(FILES).run("explain", cluster, path, code=2)
