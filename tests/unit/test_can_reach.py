"""`tenantry can-reach` on files: its verdicts, its lines, and that its advice works."""

import itertools
import random

import pytest

from tenantry.checks.isolation.network import Ports, Traffic
from tenantry.checks.isolation.packets import Pod, PodTraffic
from tenantry.checks.queries.can_reach import can_reach
from tenantry.checks.queries.ends import End
from tenantry.objects.network import network_policy
from tests.support.questions import ask, paste
from tests.support.tenant_files import render, write_files

FILES = {
    "clusters.yaml": """
        dev: {context: dev, apiServer: {cidrs: [10.0.0.0/28]}, podCidrs: [10.244.0.0/16]}
        prod: {context: prod}
    """,
    "base.yaml": """
        operators: {argocd: {crds: open}}
        addons: {tools: {manifests: [addons/tools.yaml]}}
    """,
    "addons/tools.yaml": """
        apiVersion: v1
        kind: Namespace
        metadata: {name: tools}
        ---
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata: {name: shut, namespace: tools}
        spec: {podSelector: {}, policyTypes: [Ingress, Egress]}
    """,
    "tenants/shop.yaml": """
        network:
          egress:
            pay: {namespace: pay-api, ports: [8443]}
            web: {internet: true, ports: [443], except: [11.22.0.0/16]}
            mail: {cidrs: [172.20.0.0/16], ports: [587], fromPods: {app: mailer}}
            stats: {namespace: pay-db, ports: [9000], fromPods: {app: stats}}
            wide: {cidrs: [10.0.0.0/8], ports: [7000]}
          ingress:
            office: {cidrs: ["2001:db8::/32"], ports: [8000-8080]}
    """,
    "tenants/pay.yaml": """
        namespaces:
          pay-api:
            network:
              ingress:
                shop: {tenant: shop, ports: [8443], reason: checkout}
          pay-db:
    """,
    "tenants/vault.yaml": """
        network: {internal: false}
        manifests:
          - apiVersion: networking.k8s.io/v1
            kind: NetworkPolicy
            metadata: {name: api-to-db}
            spec:
              podSelector: {matchLabels: {app: api}}
              policyTypes: [Egress]
              egress: [{to: [{podSelector: {matchLabels: {app: db}}}]}]
          - apiVersion: networking.k8s.io/v1
            kind: NetworkPolicy
            metadata: {name: db-from-api}
            spec:
              podSelector: {matchLabels: {app: db}}
              ingress: [{from: [{podSelector: {matchLabels: {app: api}}}], ports: [{port: sql}]}]
          - apiVersion: v1
            kind: Pod
            metadata: {name: db, labels: {app: db}}
            spec: {containers: [{name: db, image: db, ports: [{name: sql, containerPort: 5432}]}]}
          - apiVersion: v1
            kind: Service
            metadata: {name: db}
            spec: {selector: {app: db}, ports: [{port: 80, targetPort: sql}]}
    """,
    "tenants/cd.yaml": "operators: {argocd: {}}",
    "tenants/old.yaml": "labels: {}\nenforcement: audit",
    "tenants/late.yaml": "runsOn: [prod]",
}


@pytest.fixture
def stacks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_files(tmp_path / "stacks", FILES)


def reach(stacks, question):
    return ask(stacks, f"can-reach dev {question} --format json")


@pytest.mark.parametrize(
    "question, lines, conditions",
    [
        ("shop pay-api --port 8443", ["shop.yaml:3", "pay.yaml:5"], []),
        ("shop 1.1.1.1 --port 443", ["shop.yaml:4"], []),
        ("shop ::ffff:1.1.1.1 --port 443", ["shop.yaml:4"], []),
        ("shop [2606:4700::1111] --port 443", ["shop.yaml:4"], []),
        ("2001:db8::7 shop --port 8080", ["shop.yaml:9"], []),
        ("shop kube-system --port 53/udp", ["shop.yaml:1"], []),
        ("pay-api pay-db --port 9 --protocol sctp", ["pay.yaml:2", "pay.yaml:6"], []),
        ("shop dns --port 53", ["shop.yaml:1"], []),
        ("shop 172.20.0.1 --port 587", ["shop.yaml:5"], ["from pods with app=mailer"]),
        ("shop 172.20.0.1 --port 587 --from-labels app=mailer,a=b", ["shop.yaml:5"], []),
        ("cd api-server --port 6443", ["cd.yaml:1"], ["from the pods of the operator argocd"]),
        ("cd/argocd-server cd/argocd-redis --port 6379", ["cd.yaml:1", "cd.yaml:1"], []),
        (
            "vault vault/db --port 5432 --from-labels app=api",
            ["vault.yaml:9", "vault.yaml:15"],
            [],
        ),
        (
            "vault vault --port 5432",
            ["vault.yaml:9", "vault.yaml:15"],
            ["from pods with app=api", "to pods with app=db", 'to pods that call this port "sql"'],
        ),
        (
            "shop default --port 7000",
            ["shop.yaml:7"],
            ["if the network plugin matches pods by their address in 10.0.0.0/8"],
        ),
    ],
)
def test_yes_gives_the_lines_that_allow_it(stacks, question, lines, conditions):
    said = reach(stacks, question)
    (path,) = said.json["paths"]
    found = [f"{end['file']}:{end['line']}" for end in path["ends"] if end["file"]]
    assert (said.code, found) == (0, [f"stacks/tenants/{line}" for line in lines])
    assert (path["conditions"], said.json["onlySomePods"]) == (conditions, bool(conditions))


@pytest.mark.parametrize(
    "question, directions",
    [
        ("shop pay-db --port 5432", "egress ingress"),
        ("shop pay-api --port 8443/UDP", "egress ingress"),
        ("pay-api shop --port 80 --from-labels app=no --to-labels v=1.10", "egress ingress"),
        ("shop pay-db --port 9000", "ingress"),
        ("shop 11.22.3.4 --port 443", "egress"),
        ("shop 172.20.0.1 --port 587 --from-labels app=web", "egress"),
        ("shop fd00::1 --port 443", "egress"),
        ("shop kube-system --port 80", "egress"),
        ("pay-db api-server --port 6443", "egress"),
        ("192.0.2.9 pay-db --port 80", "ingress"),
        ("monitoring shop --port 9090", "ingress"),
        ("shop tools --port 80", "egress ingress"),
        ("tools 1.1.1.1 --port 80", "egress"),
        ("vault vault --port 5433", "ingress"),
        ("vault/db vault --port 81", "egress ingress"),
        ("old shop --port 80", "ingress"),
        ("shop old --port 80", "egress"),
    ],
)
def test_no_gives_lines_that_make_it_yes_and_pass_check(stacks, question, directions):
    said = reach(stacks, question)
    assert (said.code, [each["direction"] for each in said.json["add"]]) == (1, directions.split())
    text = ask(stacks, f"can-reach dev {question}").out
    assert "refuse" not in text and all(each["yaml"] in text for each in said.json["add"])
    paste(said.json)
    assert reach(stacks, question).code == 0
    checked = ask(stacks, "check dev")
    assert checked.code == 0, checked


def test_the_lines_open_no_other_port_namespace_or_pod(stacks):
    paste(reach(stacks, "shop pay-db --port 5432 --from-labels app=web").json)
    for other in (
        "pay-api --port 5432",
        "pay-db --port 5433",
        "pay-db --port 5432 --from-labels ''",
    ):
        assert reach(stacks, f"shop {other}").code == 1


def test_an_entry_never_takes_the_name_of_another(stacks):
    taken = "network: {egress: {to-default-80: {namespace: tools, ports: [1]}}}"
    write_files(stacks, {"tenants/new.yaml": taken})
    (addition,) = reach(stacks, "new default --port 80").json["add"]
    assert addition["path"] == "network.egress.to-default-80-2"


def test_lines_that_check_would_refuse_are_said_to_be(stacks):
    locked = "tenantDefaults: {network: {egress: {}}}\nlocked: [tenantDefaults.network]"
    write_files(stacks, {"base.yaml": locked, "tenants/shop.yaml": "{}"})
    for name in ("pay", "vault", "cd", "old"):
        (stacks / f"tenants/{name}.yaml").unlink()
    said = reach(stacks, "shop 1.1.1.1 --port 80")
    assert "would refuse" in said.json["notes"][0] and "locked" in said.json["notes"][1]
    paste(said.json)
    assert ask(stacks, "check dev").code == 2


@pytest.mark.parametrize(
    "question, words",
    [
        (
            "shop pay-api --port 443",
            "shop.yaml:3: NetworkPolicy shop/tenantry-egress-pay allows it only on 8443/TCP",
        ),
        ("shop 11.22.3.4 --port 443", "allows the internet, which leaves out 11.22.0.0/16"),
        ("shop 172.20.0.1 --port 587 --from-labels a=b", "only from pods with app=mailer"),
        ("shop pay-db --port 9000", "It comes closest from pods with app=stats:"),
        ("vault vault --port 80", "Service vault/db sends its port 80 to the pods' port sql"),
        ("cd cd --port 6379", "It is blocked to an operator's closed pods.\n"),
        ("shop 169.254.169.254 --port 80", "hands out the node's credentials"),
        ("shop 10.96.0.10 --port 53", "If it is a pod's or a Service's, give the namespace"),
        ("namespace:shpo shop --port 80", "The files know no namespace shpo"),
    ],
)
def test_it_says_what_nearly_allows_it_and_what_to_beware_of(stacks, question, words):
    assert words in ask(stacks, f"can-reach dev {question}").out


def test_lines_that_a_later_layer_would_drop_are_said_to_be(stacks):
    assert reach(stacks, "shop 1.1.1.1 --port 80").json["notes"] == []
    assert reach(stacks, "pay-db 1.1.1.1 --port 80").json["notes"] == []
    write_files(stacks, {"clusters/dev.yaml": "tenants: {shop: {network: {egress: null}}}"})
    (note,) = reach(stacks, "shop 1.1.1.1 --port 80").json["notes"]
    assert "`tenantry explain dev tenants.shop.network.egress`" in note


def test_a_range_that_would_open_more_than_was_asked_is_said_to_be_refused(stacks):
    open_to_all = "network: {ingress: {any: {cidrs: [10.0.0.0/8], ports: [80]}}}"
    write_files(stacks, {"clusters.yaml": "dev: {context: dev}", "tenants/late.yaml": open_to_all})
    notes = "\n".join(reach(stacks, "shop 10.1.1.1 --port 80").json["notes"])
    assert "would refuse" in notes and "shop can connect to late's pods" in notes


def test_a_namespace_under_audit_blocks_nothing(stacks):
    said = ask(stacks, "can-reach dev old 1.1.1.1 --port 80")
    assert said.code == 0 and "old.yaml:2: old has `enforcement: audit`" in said.out


def test_dns_is_where_the_cluster_has_it(stacks):
    write_files(stacks, {"clusters/dev.yaml": "distribution: openshift"})
    answer = reach(stacks, "shop dns --port 53/UDP").json
    assert (answer["allowed"], answer["to"]["namespace"], answer["port"]) == (
        True,
        "openshift-dns",
        5353,
    )
    assert reach(stacks, "shop kube-system --port 53/UDP").code == 1


def test_the_api_servers_port_443_is_that_of_its_endpoints(stacks):
    write_files(stacks, {"clusters/dev.yaml": "apiServer: {port: 6443}"})
    answer = reach(stacks, "cd/argocd-server api-server --port 443").json
    assert (answer["allowed"], answer["port"]) == (True, 6443)


def test_no_lines_are_offered_for_a_closed_pod(stacks):
    said = reach(stacks, "shop cd/argocd-redis --port 6379")
    assert (said.code, said.json["add"]) == (1, [])
    assert "closed on purpose" in said.json["notes"][0]


@pytest.mark.parametrize(
    "question, words",
    [
        ("dev shpo pay-api --port 1", 'did you mean "shop"?'),
        ("dev shop pay --port 1", "pay is a tenant; name one of its namespaces: pay-api, pay-db"),
        ("dev shop late --port 1", "does not run on dev"),
        ("dev here there --port 1", 'know no namespace "here"'),
        ("dev shop api.pay-api.svc --port 1", "give its namespace: pay-api"),
        ("dev shop example.com --port 1", "give the address"),
        ("dev shop 999.1.1.1 --port 1", "neither a namespace nor an address"),
        ("dev shop 10.1.0.0/16 --port 1", "such as 10.1.0.1"),
        ("dev shop 10.244.0.7 --port 1", "is in podCidrs"),
        ("dev 1.1.1.1 2.2.2.2 --port 1", "make one end a namespace"),
        ("dev shop vault/bd --port 1", 'the files have no pod or workload "bd"'),
        ("dev shop/web vault --port 1", "in shop\nTo look for it in the cluster, add --live"),
        ("dev shop vault --port 0", "not a port"),
        ("dev shop vault --port 80-90", "not a port"),
        ("dev shop vault --port 53/UDP --protocol TCP", "leave one out"),
        ("dev shop vault --port 1 --to-labels app", "has no value"),
        ("dev shop 1.1.1.1 --port 1 --to-labels a=b", "goes with a namespace"),
        ("prod shop api-server --port 443", "no apiServer.cidrs"),
        ("dve shop vault --port 1", 'did you mean "dev"?'),
    ],
)
def test_bad_input_gets_a_remedy(stacks, question, words):
    said = ask(stacks, f"can-reach {question}")
    assert (said.code, said.out) == (2, "") and words in said.err


def test_a_namespace_can_connect_exactly_if_one_of_its_possible_pods_can(tmp_path):
    """Random policies on two labels, against every pod that those can tell apart."""
    rendering = render(tmp_path, a="network: {internal: false}", b="network: {internal: false}")
    rng, verdicts = random.Random(1), set()
    values = itertools.product(("x", "y", "z", None), repeat=2)
    pods = [{key: value for key, value in zip("kl", each, strict=True) if value} for each in values]

    def selector():
        wanted = [
            {
                "key": key,
                "operator": operator,
                "values": ["x", "y"][: rng.randint(1, 2) * ("In" in operator)],
            }
            for key in rng.sample("kl", rng.randint(0, 2))
            for operator in [rng.choice(["In", "NotIn", "Exists", "DoesNotExist"])]
        ]
        return {"matchExpressions": wanted}

    def policy(number, namespace, direction, side):
        peer = {"namespaceSelector": {}, "podSelector": selector()}
        rule = {side: [peer], "ports": [{"port": rng.choice([80, 80, 81])}]}
        return network_policy(namespace, f"p{number}", selector(), **{direction: [rule]})

    for _ in range(60):
        objects = [*rendering.objects, *(policy(n, "a", "egress", "to") for n in range(2))]
        objects += [policy(n, "b", "ingress", "from") for n in range(2)]
        traffic = PodTraffic(objects, rendering.spec)
        passes = [
            not traffic.predict(Pod("a", one), Pod("b", other), 80).blocked_by
            for one, other in itertools.product(pods, pods)
        ]
        answer = can_reach(
            rendering.spec, objects, End("a", "a"), End("b", "b"), Ports("TCP", 80, 80)
        )
        assert answer.is_allowed == any(passes)
        assert Traffic(objects, rendering.spec).can_connect("a", "b", 80) or not answer.is_allowed
        verdicts.add((answer.is_allowed, answer.is_conditional))
    assert len(verdicts) == 3


def test_no_range_holds_a_pod_or_surely_the_api_server_under_cilium(stacks):
    assert reach(stacks, "shop kube-system --port 7000").json["allowed"]
    assert not reach(stacks, "shop api-server --port 7000").json["notes"]
    with (stacks / "base.yaml").open("a") as base:
        base.write("\nnetworkPlugin: cilium\n")
    assert not reach(stacks, "shop kube-system --port 7000").json["allowed"]
    assert reach(stacks, "shop 10.1.1.1 --port 7000").json["allowed"]
    assert "Cilium" in reach(stacks, "shop api-server --port 7000").json["notes"][0]


def test_pods_that_a_policy_leaves_out_can_connect_and_are_not_closed_by_the_advice(stacks):
    tools = stacks / "addons/tools.yaml"
    others = "{matchExpressions: [{key: app, operator: NotIn, values: [gateway]}]}"
    tools.write_text(tools.read_text().replace("podSelector: {}", f"podSelector: {others}"))
    answer = reach(stacks, "tools kube-system --port 80").json
    assert [path["conditions"] for path in answer["paths"]] == [["from pods with app=gateway"]]
    paste(answer)
    assert not reach(stacks, "tools kube-system --port 80").json["onlySomePods"]
    assert reach(stacks, "tools 1.1.1.1 --port 81 --from-labels app=gateway").json["allowed"]
