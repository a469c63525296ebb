"""`tenantry who-can` on files: what is typed, and each way to a right."""

import pytest

from tests.support.isolation import (
    RBAC,
    account,
    binding,
    cluster_binding,
    group,
    role,
    rule,
    user,
    write_fleet,
)
from tests.support.questions import ask

ALWAYS = {"shop-admins": "direct", "system:masters": "direct"}


def answer(stacks, question):
    said = ask(stacks, f"who-can dev {question} --format json")
    assert said.code == 0, said
    return said.json


def ways(stacks, question):
    """The way of each subject, less the group that every binding of the test's own names too."""
    found = {each["name"]: each["way"] for each in answer(stacks, question)["subjects"]}
    return {name: way for name, way in found.items() if name != "platform"}


def grant(name, subject, *rules, namespace="shop"):
    bound = binding(name, subject, namespace) if namespace else cluster_binding(name, subject)
    return role(name, *rules) + bound


@pytest.mark.parametrize(
    "typed, request_",
    [
        ("get secrets -n shop", ("get", "", "secrets", "shop", "")),
        ("GET Secret db --namespace shop", ("get", "", "secrets", "shop", "db")),
        ("get secret/status -n shop", ("get", "", "secrets", "shop", "status")),
        ("patch deploy -n shop", ("patch", "apps", "deployments", "shop", "")),
        ("patch deployments.v1.apps/web -n shop", ("patch", "apps", "deployments", "shop", "web")),
        (
            "patch deployments.apps/scale web -n shop",
            ("patch", "apps", "deployments/scale", "shop", "web"),
        ),
        ("create pods/exec -n shop", ("create", "", "pods/exec", "shop", "")),
        ("get po/web/log -n shop", ("get", "", "pods/log", "shop", "web")),
        ("list events", ("list", "", "events", "", "")),
        ("list events.events.k8s.io", ("list", "events.k8s.io", "events", "", "")),
        ("list nodes -n shop", ("list", "", "nodes", "", "")),
        ("get ns/shop", ("get", "", "namespaces", "shop", "shop")),
        ("delete namespace -n shop", ("delete", "", "namespaces", "shop", "shop")),
        ("impersonate users", ("impersonate", "", "users", "", "")),
        ("get certificates.cert-manager.io", ("get", "cert-manager.io", "certificates", "", "")),
        (
            "get kustomization -n shop",
            ("get", "kustomize.toolkit.fluxcd.io", "kustomizations", "shop", ""),
        ),
        ("* * -n shop", ("*", "*", "*", "shop", "")),
    ],
)
def test_resources_are_typed_as_to_kubectl(tmp_path, typed, request_):
    stacks = write_fleet(tmp_path, shop="operators: {flux: {}}" * ("kustomization" in typed))
    assert tuple(answer(stacks, typed)["request"].values()) == (*request_, "")


@pytest.mark.parametrize(
    "typed, words",
    [
        ("read secrets -n shop", 'did you mean "get"?'),
        ("exec pods -n shop", "create pods/exec"),
        ("get secrts -n shop", 'did you mean "secrets"?'),
        ("get deployments.app -n shop", 'did you mean "deployments.apps"?'),
        ("get pods/a/b/c -n shop", "is not a resource"),
        ("get secrets -n shpo", 'did you mean "shop"?'),
        ("get /metrics -n shop", "is a URL"),
    ],
)
def test_bad_input_gets_a_remedy(tmp_path, typed, words):
    said = ask(write_fleet(tmp_path), f"who-can dev {typed}")
    assert (said.code, said.out) == (2, "") and words in said.err


def test_a_viewer_reads_pods_and_no_secret_and_a_neighbour_reads_neither(tmp_path):
    stacks = write_fleet(tmp_path, shop="viewers: {users: [vic]}")
    assert ways(stacks, "get pods -n shop") == ALWAYS | {"vic": "direct"}
    assert ways(stacks, "get secrets -n shop") == ALWAYS
    assert ways(stacks, "get secrets") == {"system:masters": "direct"}


def test_each_way_to_a_secret_is_found_and_near_ones_are_not(tmp_path):
    addon = "".join(
        [
            grant("lists", user("lister"), rule("list", "secrets")),
            grant("jobs", user("jobber"), rule("create", "jobs", "batch")),
            grant("logs", user("no-logs"), rule("get", "pods/log")),
            grant("one", user("named"), rule("get", "secrets", names="db")),
            grant("reads", account("reader", "tools"), rule("get", "secrets")),
            grant(
                "mints",
                user("minter"),
                rule("create", "serviceaccounts/token", names="reader"),
                namespace="tools",
            ),
            grant(
                "mints-2",
                user("no-minter"),
                rule("create", "serviceaccounts/token", names="other"),
                namespace="tools",
            ),
            grant(
                "poses",
                user("poser"),
                rule("impersonate", "groups", names="shop-admins"),
                namespace="",
            ),
            grant(
                "poses-2",
                user("no-poser"),
                rule("impersonate", "users", names="shop-admins"),
                namespace="",
            ),
            grant("binds", user("binder"), rule("bind", "clusterroles", RBAC, "reads")),
            grant("binds-2", user("no-binder"), rule("bind", "clusterroles", RBAC, "view")),
            grant("writes", user("writer"), rule("escalate", "roles", RBAC)),
        ]
    )
    stacks = write_fleet(tmp_path, addon=addon)
    expected = ALWAYS | {
        "lister": "list",
        "jobber": "pod",
        "reader": "direct",
        "minter": "serviceAccount",
    }
    expected |= {"poser": "impersonation", "binder": "escalation", "writer": "escalation"}
    assert ways(stacks, "get secrets -n shop") == expected
    assert ways(stacks, "get secret/db -n shop") == expected | {"named": "direct"}
    assert [each["name"] for each in answer(stacks, "get secrets -n shop")["onlySomeNames"]] == [
        "named"
    ]


def test_a_chain_crosses_namespaces_with_the_line_of_each_link_and_ends_in_a_loop(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    addon = grant("nodes", account("agent", "tools"), rule("list", "nodes"), namespace="")
    addon += binding("edit", account("ci", "bank"), "tools")
    addon += binding("edit", group("system:serviceaccounts:tools"), "bank")
    stacks = write_fleet(tmp_path, addon=addon)
    assert "shop-admins" not in ways(stacks, "list nodes")
    (found,) = (s for s in answer(stacks, "list nodes")["subjects"] if s["name"] == "bank-admins")
    acts = [link["message"] for link in found["chain"] if "act as" in link["message"]]
    assert acts == [
        f"so it can act as ServiceAccount {name}" for name in ("bank/ci", "tools/agent")
    ]
    first, last = found["chain"][0], found["chain"][-1]
    assert (first["file"], first["line"]) == ("stacks/tenants/bank.yaml", 1)
    assert '["nodes"]' in (tmp_path / last["file"]).read_text().splitlines()[last["line"] - 1]


def test_a_role_that_the_files_do_not_define_is_named(tmp_path):
    stacks = write_fleet(tmp_path, shop="editors: {groups: [devs], role: from-elsewhere}")
    text = ask(stacks, "who-can dev get secrets -n shop").out
    assert "ClusterRole from-elsewhere" in text.partition("may allow it too")[2]


def test_a_subjects_name_cannot_forge_a_line(tmp_path):
    stacks = write_fleet(
        tmp_path,
        addon=binding("admin", user("a\nDirectly:\x1b[2J"), "shop").replace(
            "admin-a\\nDirectly:\\u001b[2J", "x"
        ),
    )
    text = ask(stacks, "who-can dev get secrets -n shop").out
    assert text.splitlines().count("Directly:") == 1 and "a\\nDirectly:\\x1b[2J" in text


def test_rights_over_roles_elsewhere_and_over_kubelets_lead_to_an_account(tmp_path):
    addon = grant("reads", account("reader", "tools"), rule("get", "configmaps"))
    addon += grant("writes", user("writer"), rule("escalate", "roles", RBAC), namespace="tools")
    addon += grant("binds", user("binder"), rule("bind", "clusterroles", RBAC), namespace="tools")
    addon += grant("apart", user("apart"), rule("escalate", "roles", RBAC), namespace="bank")
    addon += grant("scrapes", user("scraper"), rule("get", "nodes/proxy"), namespace="")
    addon += grant("inert", user("inert"), rule("get", "nodes/proxy"), namespace="tools")
    addon += grant("socket", user("socket"), rule("get", "pods/exec"))
    stacks = write_fleet(tmp_path, addon=addon)
    through = dict.fromkeys(["writer", "binder", "scraper"], "serviceAccount")
    assert ways(stacks, "get configmaps -n shop") == ALWAYS | through | {"reader": "direct"}
    for question in ("get secrets -n shop", "create pods/exec -n shop"):
        assert ways(stacks, question) == ALWAYS | {"scraper": "pod", "socket": "pod"}


def test_a_question_with_no_namespace_says_whom_it_leaves_out(tmp_path):
    stacks = write_fleet(tmp_path)
    assert "add --namespace" in ask(stacks, "who-can dev get secret/db").out
    assert "add --namespace" not in ask(stacks, "who-can dev get nodes").out
