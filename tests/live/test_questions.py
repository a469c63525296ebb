"""`who-can`, `can-reach --live`, `status` and `secrets`, against a real API server and Pulumi."""

import collections
import itertools
import re
import shlex
import shutil

import pytest
import yaml

from tenantry.checks.isolation.authorizer import Authorizer, Subject
from tenantry.checks.queries.requests import SHORT_NAMES, SUBRESOURCES
from tenantry.kube.client import Client
from tenantry.live.questions import read_access
from tenantry.objects.rules import Request
from tenantry.sandbox.control_plane import free_port
from tests.support.clusters import eventually
from tests.support.fleet import allowed
from tests.support.questions import ask
from tests.support.tenant_files import write_files
from tests.support.tenants import RBAC, Api, binding, cluster_role, manifest, rendered, write_fleet

SHOP = {
    "owners": {"groups": ["shop-admins"]},
    "viewers": {"users": ["vic"]},
    "podSecurity": "baseline",
    "quota": {"requests.cpu": "1"},
    "limitRange": {"max": {"memory": "1Gi"}},
    "network": {"egress": {"pay": {"tenant": "pay", "ports": [8443]}}},
}
PAY = {
    "owners": {"users": ["pat"]},
    "operators": {"kanister": {}},
    "network": {"ingress": {"shop": {"tenant": "shop", "ports": [8443], "reason": "checkout"}}},
}
TENANTS = {"shop": SHOP, "pay": PAY, "calm": {}}
BASE = {"operators": {"kanister": {"crds": "open"}}, "apiServer": {"cidrs": ["127.0.0.1/32"]}}
QUESTIONS = [
    "get secrets -n shop",
    "get secret/db -n pay",
    "create pods/exec -n pay",
    "get pods/log -n shop",
    "patch deploy/scale -n shop",
    "delete ns shop",
    "list no",
    "list secrets",
    "get limits -n shop",
    "get /healthz",
]


@pytest.fixture(scope="module")
def api(control_plane):
    return Api(control_plane)


@pytest.fixture(scope="module")
def stacks(api, control_plane, tmp_path_factory):
    root = write_fleet(tmp_path_factory.mktemp("fleet") / "stacks", TENANTS, BASE)
    api.deploy(rendered(root))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
        yield root


def subject_of(entry):
    if entry["kind"] == "ServiceAccount":
        return Subject.account(entry["namespace"], entry["name"])
    return Subject(entry["kind"], entry["name"])


def server_allows(api, subject, request):
    """Asks for exactly this user or group, with none of the groups that signing in would add."""
    who = {"user": subject.name} if subject.kind == "User" else {"groups": [subject.name]}
    if not request.url:
        verb, group, resource, namespace, name, _ = request
        return allowed(api.client, who, verb, resource, namespace, group, name)
    spec = who | {"nonResourceAttributes": {"verb": request.verb, "path": request.url}}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return api.client.request("POST", path, review)[1]["status"]["allowed"]


def assert_as_the_server_says(api, stacks, question, subjects):
    """Of these subjects, the server allows all that are listed as direct, and no other."""
    answer = ask(stacks, f"who-can dev {question} --format json").json
    listed = {subject_of(each) for each in answer["subjects"] if each["way"] == "direct"}
    request = Request(**answer["request"])
    assert listed == {each for each in {*subjects, *listed} if server_allows(api, each, request)}
    return listed


def test_who_can_lists_whom_the_authorizer_allows_and_nobody_else(api, stacks):
    ours = {grant.subject for grant in Authorizer(rendered(stacks).objects).grants}
    for question in QUESTIONS:
        assert_as_the_server_says(api, stacks, question, ours)

    widgets = cluster_role("widgets", "example.com", "widgets", "get")
    widgets["metadata"]["labels"] = {f"{RBAC}/aggregate-to-view": "true"}
    one = cluster_role("one-secret", "", "secrets", "get")
    one["rules"][0]["resourceNames"] = ["db"]
    api.apply(
        widgets,
        one,
        binding("auditor", "view", "audrey"),
        binding("db", "one-secret", "dan", "pay"),
    )
    disguised = binding("eve", "cluster-admin", "eve")
    disguised["metadata"]["labels"] = {"kubernetes.io/bootstrapping": "rbac-defaults"}
    api.apply(disguised)
    owners, widget = (
        Subject("Group", "shop-admins"),
        Request("get", "example.com", "widgets", "shop"),
    )
    eventually(lambda: server_allows(api, owners, widget))
    live = Authorizer(read_access(api.client, rendered(stacks)), live=True)
    everyone = {grant.subject for grant in live.grants}
    found = {
        question: assert_as_the_server_says(api, stacks, f"{question} --live", everyone)
        for question in (*QUESTIONS, "get widgets -n shop", "get actionsets -n pay")
    }
    assert {owners, Subject("User", "audrey")} <= found["get widgets -n shop"]
    assert Subject("User", "dan") in found["get secret/db -n pay"]
    text = ask(stacks, "who-can dev get secret/db -n pay --live").out
    assert re.search(r'user "dan".*; the files do not have this binding', text)
    assert re.search(
        r'tenants/pay.yaml:\d+: RoleBinding pay/tenantry-owners gives user "pat"', text
    )
    assert '  user "eve"\n' in text
    assert "replicaset-controller" in text.partition("Kubernetes' own components")[2]


def test_a_chain_through_a_service_account_can_be_walked(api, stacks, control_plane):
    agent = {"kind": "ServiceAccount", "name": "agent", "namespace": "shop"}
    api.apply(
        manifest("v1", "ServiceAccount", "agent", "shop"),
        cluster_role("nodes", "", "nodes", "list"),
    )
    api.apply(binding("nodes", "nodes", agent))
    subjects = ask(stacks, "who-can dev list nodes --live --format json").json["subjects"]
    ways = {each["name"]: each["way"] for each in subjects}
    assert (ways["agent"], ways["shop-admins"], ways.get("vic")) == (
        "direct",
        "serviceAccount",
        None,
    )
    minting = ("create", "token", "agent", "-n", "shop", "--as=ann")
    assert not control_plane.can_i("ann", "list", "nodes", groups=["shop-admins"])
    assert control_plane.kubectl(*minting, "--as-group=shop-admins").stdout
    assert control_plane.kubectl(*minting[:-1], "--as=vic", check=False).returncode
    assert control_plane.can_i("system:serviceaccount:shop:agent", "list", "nodes")


def test_the_tables_of_short_names_and_subresources_are_the_servers(api):
    built_in = [each for each in api.client.all_resources() if "kanister" not in each.group]
    assert {r.plural: " ".join(r.short_names) for r in built_in if r.short_names} == SHORT_NAMES
    for resource in api.client.get("/api/v1")["resources"]:
        plural, _, part = resource["name"].partition("/")
        assert part in ("", "status", "scale", *SUBRESOURCES.get(plural, "").split())


def test_can_reach_live_follows_the_cluster_and_says_where_it_differs(api, stacks):
    def reach(question):
        return ask(stacks, f"can-reach dev {question} --live --format json")

    (path,) = reach("shop pay --port 8443").json["paths"]
    assert [end["path"].split(".", 2)[2] for end in path["ends"]] == [
        "network.egress.pay",
        "network.ingress.shop",
    ]
    assert [each["tenant"] for each in reach("shop pay --port 80").json["add"]] == ["shop", "pay"]

    (entry,) = (o.body for o in rendered(stacks).objects if o.key.name == "tenantry-ingress-shop")
    api.delete(entry)
    said = reach("shop pay --port 8443")
    assert (said.code, said.json["add"]) == (1, []) and "allow the ingress already" in said.json[
        "notes"
    ][0]
    api.apply(entry)

    spec = {"podSelector": {}, "policyTypes": ["Egress"]}
    api.apply(manifest("networking.k8s.io/v1", "NetworkPolicy", "by-hand", "default", spec=spec))
    assert ask(stacks, "can-reach dev default 1.1.1.1 --port 80").code == 0
    said = reach("default 1.1.1.1 --port 80")
    assert said.code == 1 and "by-hand, which is not in the files" in said.out
    api.apply(yaml.safe_load(said.json["add"][0]["yaml"]))
    assert reach("default 1.1.1.1 --port 80").code == 0
    assert (reach("shop api-server --port 443").code, reach("shop dns --port 53").code) == (1, 0)
    assert 'has no namespace "shpo"' in reach("shpo pay --port 1").err


def test_can_reach_live_knows_whose_an_address_is(api, stacks):
    pod = manifest("v1", "Pod", "dual", "default", {"labels": {"app": "dual"}}, spec=pod_spec())
    ports = [{"port": 80, "targetPort": 8080}]
    api.apply(
        pod,
        manifest(
            "v1", "Service", "dual", "default", spec={"selector": {"app": "dual"}, "ports": ports}
        ),
    )
    status = {"podIP": "10.244.0.5", "podIPs": [{"ip": "10.244.0.5"}, {"ip": "fd00::5"}]}
    assert not api.send("PATCH", f"{api.path(pod)}/status", {"status": status}, dry=False)
    answer = ask(stacks, "can-reach dev shop fd00::5 --port 80 --live --format json").json
    assert (answer["to"]["namespace"], answer["to"]["labels"]) == ("default", {"app": "dual"})
    address = api.client.get("/api/v1/namespaces/default/services/dual")["spec"]["clusterIP"]
    said = ask(stacks, f"can-reach dev shop {address} --port 80 --live")
    assert (
        said.code == 2 and "`default --to-labels app=dual`, with the port 8080 for 80" in said.err
    )


def pod_spec(container=None, **fields):
    return {
        "containers": [{"name": "main", "image": "a.example/app", **(container or {})}],
        **fields,
    }


def workload(kind, name, container=None, **fields):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(container, **fields)}
    spec = {"template": template} | (
        {} if kind == "Job" else {"selector": {"matchLabels": {"app": name}}}
    )
    return manifest("batch/v1" if kind == "Job" else "apps/v1", kind, name, "shop", spec=spec)


def tenants_in(said):
    return {each["tenant"]: each for each in said.json["clusters"][0]["tenants"]}


def test_status_says_what_refuses_each_pod_and_forgets_what_is_mended(api, stacks):
    def causes():
        shop = tenants_in(ask(stacks, "status --tenant shop --format json"))["shop"]
        return {each["name"]: each["cause"] for each in shop["refused"]}

    # Admission refuses such a workload outright, so it is let in before the limit comes.
    late = workload("Deployment", "foreign", {"image": "b.example/app"})
    api.apply(late | {"spec": late["spec"] | {"replicas": 0}})
    limit = {"metadata": {"annotations": {"tenantry/registries": "a.example"}}}
    assert not api.send("PATCH", "/api/v1/namespaces/shop", limit, dry=False)
    eventually(lambda: api.create(workload("Deployment", "probe", {"image": "b.example/app"})))
    big = {"resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "2"}}}
    api.apply(
        late | {"spec": late["spec"] | {"replicas": 1}},
        workload("Deployment", "root", hostPID=True),
        workload("StatefulSet", "big", big),
        workload(
            "Job", "hungry", {"resources": {"limits": {"memory": "2Gi"}}}, restartPolicy="Never"
        ),
        workload("Deployment", "nobody", serviceAccountName="gone"),
        workload("Deployment", "fine"),
    )
    expected = {"foreign": "limits", "root": "podSecurity", "big": "quota", "hungry": "limitRange"}
    eventually(lambda: causes() == expected | {"nobody": "other"})
    said = ask(stacks, "status")
    assert said.code == 1
    assert re.search(
        r"Deployment shop/root, by Pod Security \(`podSecurity`, \S+shop.yaml:7\)", said.out
    )
    assert re.search(r"quota +shop: .*pods 1 of 100", said.out)
    api.apply(manifest("v1", "ServiceAccount", "gone", "shop"))
    assert not api.send(
        "PATCH", api.path(workload("StatefulSet", "big")), {"spec": {"replicas": 0}}, dry=False
    )
    eventually(lambda: not {"big", "nobody"} & causes().keys())


def test_status_shows_controllers_and_keeps_a_tenants_text_as_text(api, stacks):
    said = ask(stacks, "status --tenant pay --format json")
    (controller,) = tenants_in(said)["pay"]["controllers"]
    assert (said.code, controller["operator"], controller["ready"]) == (1, "kanister", False)
    (pod,) = eventually(lambda: api.client.list("/api/v1/namespaces/pay/pods"))
    path = f"/api/v1/namespaces/pay/pods/{pod['metadata']['name']}/status"
    forged = {
        "type": "PodScheduled",
        "status": "False",
        "message": "x\ncalm: ok\x1b[2J https://a:hunter2@h",
    }
    assert not api.send("PATCH", path, {"status": {"conditions": [forged]}}, dry=False)
    text = ask(stacks, "status --tenant pay").out
    assert "| x\\ncalm: ok\\x1b[2J" in text and "hunter2" not in text
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    assert not api.send("PATCH", path, {"status": ready}, dry=False)
    eventually(lambda: ask(stacks, "status --tenant pay --tenant calm").code == 0)
    assert ask(stacks, "status --tenant pya").code == 2


def test_status_of_one_tenant_takes_only_a_viewers_rights(
    stacks, control_plane, tmp_path, monkeypatch
):
    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "vic"
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    assert tenants_in(ask(stacks, "status --tenant shop --format json"))["shop"]["quota"]
    assert "403" in ask(stacks, "status").out


def test_status_lists_each_kind_once_for_any_number_of_tenants(api, stacks, tmp_path, monkeypatch):
    requests, send = collections.Counter(), Client.request

    def counted(self, method, path, *args, **options):
        requests[method, path] += 1
        return send(self, method, path, *args, **options)

    more = {f"t{number}": {} for number in range(30)}
    for name in itertools.islice(more, 20):
        api.apply(manifest("v1", "Namespace", name, metadata={"labels": {"tenantry/tenant": name}}))
    api.apply(manifest("v1", "Namespace", "t20"))
    monkeypatch.setattr(Client, "request", counted)
    assert not tenants_in(ask(stacks, "status --format json"))["t0"]["inFiles"]
    for_few = requests.copy()
    requests.clear()
    found = tenants_in(ask(write_fleet(tmp_path, TENANTS | more, BASE), "status --format json"))
    assert requests == for_few and set(requests.values()) == {1}
    assert {method for method, _ in requests} == {"GET"}
    states = [found[name]["namespaces"][name] for name in ("t19", "t20", "t21")]
    assert states == ["deployed", "unmanaged", "missing"] and not found["t21"]["ok"]


def test_status_goes_on_past_a_cluster_that_is_down(stacks, control_plane, tmp_path, monkeypatch):
    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    cluster, context = config["clusters"][0]["cluster"], config["contexts"][0]["context"]
    closed = cluster | {"server": f"https://127.0.0.1:{free_port()}"}
    config["clusters"].append({"name": "down", "cluster": closed})
    config["contexts"].append({"name": "down", "context": context | {"cluster": "down"}})
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    root = shutil.copytree(stacks, tmp_path / "stacks")
    write_files(
        root, {"clusters.yaml": "a: {context: down}\nb: {context: none}\ndev: {context: sandbox}"}
    )
    said = ask(root, "status --tenant calm")
    assert said.code == 1
    assert re.findall(r"^(\w+): (cannot|1 tenant|ok)", said.out, re.M) == [
        ("a", "cannot"),
        ("b", "cannot"),
        ("dev", "1 tenant"),
        ("calm", "ok"),
    ]


def test_the_commands_that_secrets_prints_work_as_typed(make_project):
    project = make_project()
    secret = manifest("v1", "Secret", "db", stringData={"a": {"secret": "db.password"}})
    write_fleet(project.stacks, {"pay": {"stack": "money", "manifests": [secret]}})

    def follow(advice):
        for command in re.findall(r"^  (pulumi .*)", advice, re.M):
            process = project.spawn(*shlex.split(command), stdin=-1)
            assert (process.communicate("hunter2"), process.returncode)[1] == 0, command

    said = ask(project.stacks, "secrets")
    assert said.code == 1
    follow(said.out)
    assert ask(project.stacks, "secrets").code == 0
    assert project.pulumi("config", "get", "--stack=money-dev", "db.password").stdout == "hunter2\n"
    project.pulumi(
        "config", "set-all", "--stack=money-dev", "--plaintext=db.password=x", "--secret=old=y"
    )
    said = ask(project.stacks, "secrets")
    assert said.code == 1 and "in the clear" in said.out and "unused" in said.out
    follow(said.out)
    said = ask(project.stacks, "secrets")
    assert said.code == 0 and "unused" not in said.out
