"""What a team's own file may not say, and the platform's line that allows it."""

import json
import re

import pytest

BASE = """
vars: {key: adopt, namespaces: {old: {adopt: true}}, data: {a: {secret: cloudKey}}}
addons:
  grafana:
    namespace: monitoring
    manifests:
      - apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata: {name: grafana}
        spec: {rules: [{host: grafana.ops.example}]}
      - apiVersion: gateway.networking.k8s.io/v1
        kind: HTTPRoute
        metadata: {name: alerts}
        spec: {hostnames: [alerts.example]}
"""


@pytest.fixture(autouse=True)
def fleet(stacks):
    stacks.write({"base": BASE, "tenants/bank": "namespaces: {vault: {}}"})


def secret(name):
    data = {"a": {"secret": name}} if "$" not in name else name
    body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": data}
    return json.dumps(body)


@pytest.mark.parametrize(
    ("own", "said"),
    [
        ("stack: bank", 'a stack other than "payments"'),
        ("stack: null", 'a stack other than "payments"'),
        ("adopt: true", "takes over"),
        ("${vars.key}: yes", "takes over"),
        ("namespaces: {old: {adopt: true}}", "takes over"),
        ("enforcement: audit", "lifts Pod Security"),
        ("namespaces: {old: {decommission: release}}", "live on without tenantry's policies"),
        ("namespaces: {monitoring: }", "a namespace of the add-on grafana"),
        ("namespaces: {bank: {}}", "the name of the tenant bank"),
        ("sharing: {a: {accept: privilegedPods, reason: 'We: need it'}}", "a risk to other"),
        ("sharing: {a: {addon: grafana, role: view, reason: Because}}", "a role outside"),
        ("sharing: {a: {secretStore: vault, reason: Because}}", "a source of secrets"),
        ("limits: {hostnames: ['*.ops.example']}", "a host of the add-on grafana"),
        ("limits: {hostnames: [alerts.example]}", "a host of the add-on grafana"),
        ("limits: {externalIPs: [192.0.2.0/24]}", "any pod's traffic"),
        ("limits: {priorityClasses: [system-node-critical]}", "evict"),
        ("network: {egress: {a: {cidrs: [0.0.0.0/0], ports: [80]}}}", "the nodes' identity"),
        ("annotations: {scheduler.alpha.kubernetes.io/node-selector: ''}", "controllers obey"),
        ("namespaces: {a: {labels: {admission.gatekeeper.sh/ignore: x}}}", "controllers obey"),
    ],
)
def test_it_is_refused_until_the_platform_adds_the_line(stacks, team, own, said):
    error = team.write(f"home: null\n{own}").check(code=2)
    (line,) = [line for line in error.splitlines() if not line.startswith("warning")]
    assert line.startswith("team/deploy/tenant.yaml:2: ")
    assert said in line
    if own.startswith("${"):
        team.write("adopt: yes")
    team.vendor(re.search("`(.*)` to tenants/payments.yaml", line)[1])
    stacks.run("check")


def test_a_variable_does_not_make_it_the_platforms(team):
    assert "namespaces.old.adopt: takes over" in team.write("namespaces: ${vars.namespaces}").check(
        2
    )


def test_the_platforms_adopt_does_not_stretch(stacks, team):
    team.write("namespaces: {payments: {}, payments-db: {}, ingress: {}}").vendor("adopt: true")
    assert "namespaces.ingress: stretches the platform's `adopt`" in stacks.error()


def test_the_platforms_entry_cannot_be_given_another_role(stacks, team):
    entry = "{addon: grafana, role: view, reason: Dashboards}"
    stacks.write({"base": f"{BASE}tenantDefaults: {{sharing: {{a: {entry}}}}}"})
    team.write("").check()
    assert "a role outside" in team.write("sharing: {a: {role: admin}}").check(code=2)


def test_an_ordinary_team_passes(team):
    own = """
        stack: ${tenant.name}
        adopt: false
        labels: {app.kubernetes.io/part-of: payments, cost-center: 42}
        namespaces: {payments: {}, ledger: {}}
        limits: {hostnames: [pay.ops.example], priorityClasses: [normal]}
        sharing: {audit: {tenant: bank, role: view, reason: Audits}}
        network: {egress: {db: {cidrs: [10.1.0.0/24], ports: [5432]}}}
        manifests: [a.yaml]
    """
    assert "isolated" in team.write(own, {"a.yaml": secret("token")}).check()


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("bankToken", "the secret bankToken may be bank's"),
        ("payments-eu-key", "may be payments-eu's"),
        ("paymentsx", "may be the platform's"),
        ("${vars.data}", "the secret cloudKey may be the platform's"),
    ],
)
def test_a_secret_that_may_be_anothers_is_refused(stacks, team, name, said):
    stacks.write({"tenants/payments-eu": ""})
    error = team.write("manifests: [a.yaml]", {"a.yaml": secret(name)}).check(code=2)
    assert "team/deploy/a.yaml:1: " in error
    assert said in error
    team.vendor(secrets=[re.search(r"secrets: \[(.*)\]", error)[1]])
    stacks.run("check")


@pytest.mark.parametrize("name", ["paymentsToken", "payments-db", "payments"])
def test_a_secret_with_the_tenants_name_passes(team, name):
    assert "isolated" in team.write("manifests: [a.yaml]", {"a.yaml": secret(name)}).check()


def test_a_stack_that_others_share_is_not_the_teams_own(stacks, team):
    stacks.write({"tenants/bank": "stack: payments"})
    team.write("{stack: payments, manifests: [a.yaml]}", {"a.yaml": secret("token")})
    assert "may be the platform's" in team.check(code=2)
