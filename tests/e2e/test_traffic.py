"""`tenantry verify --traffic` with real pods and packets, on nodes that enforce and that do not."""

import contextlib
import itertools
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from tenantry.live.verify.traffic.pods import RUN
from tenantry.objects.network import network_policy
from tests.e2e.fleet import Fleet
from tests.e2e.node import addresses, registry
from tests.e2e.node.node import BUSYBOX
from tests.e2e.node.programs import debian_root
from tests.support.clusters import eventually
from tests.support.questions import ask, paste
from tests.support.tenants import manifest

API, WEB = {"app": "api"}, {"app": "web"}
TENANTS = {
    "shop": {
        "namespaces": {"shop": {}, "shop-db": {}},
        "limits": {"registries": ["e2e.example"], "imagePullPolicies": ["Always"]},
        "network": {
            "ingress": {"edge": {"namespace": "edge", "podLabels": WEB, "ports": [80]}},
            "egress": {
                "pay": {"tenant": "pay", "podLabels": API, "fromPods": WEB, "ports": ["8000-8080"]}
            },
        },
    },
    "pay": {
        "network": {
            "ingress": {"shop": {"tenant": "shop", "ports": ["8010-8020"], "reason": "checkout"}}
        }
    },
    "vault": {"network": {"internal": False}},
}
TRAFFIC = ("verify", "dev", "--traffic", "--format=json")


def deploy(fleet):
    fleet.node.audit.allow(
        r"system:node:\S+ get \S+/pods/tenantry-probe-.* no relationship found",
        reason="the kubelet asks once more about a pod that was deleted with no grace period",
    )
    fleet.node.kubectl("create", "namespace", "edge")
    fleet.tenants = dict(TENANTS)
    fleet.up()
    return fleet


@pytest.fixture(scope="module")
def strict(fleet):
    return deploy(fleet)


@pytest.fixture(scope="module")
def lax(make_node, make_module_project):
    node = make_node("lax", enforcing=False)
    return deploy(Fleet(make_module_project({"lax": node}), node))


class Outcome:
    """What a run that has ended printed."""

    def __init__(self, process):
        out, self.said = process.communicate(timeout=600)
        assert out, self.said
        self.code, self.report = process.returncode, json.loads(out)
        (self.check,) = (each for each in self.report["checks"] if each["id"] == "traffic")
        self.enforcement = self.report["traffic"]["enforcement"]
        self.messages = "\n".join(each["message"] for each in self.check["details"])

    def seen(self, source, target, port):
        """What came of a connection. Each end is a namespace and its pod's labels."""
        ends = [dict(zip(("namespace", "labels"), end, strict=True)) for end in (source, target)]
        (found,) = (
            each["seen"]
            for each in self.report["traffic"]["connections"]
            if [each["from"], each["to"], each["port"]] == [*ends, port]
        )
        return found


def start(fleet, image=BUSYBOX):
    return fleet.write().spawn("tenantry", *TRAFFIC, f"--probe-image={image}")


def probe(fleet, image=BUSYBOX):
    outcome = Outcome(start(fleet, image))
    assert probe_pods(fleet.node) == []
    return outcome


def probe_pods(node):
    return [pod for pod in node.get("pods") if RUN in pod["metadata"].get("labels", {})]


def running(node):
    return [pod for pod in probe_pods(node) if pod["status"]["phase"] == "Running"]


@contextlib.contextmanager
def enforcing_only(node, *types):
    """Stands in for a faulty plugin, by hiding directions from the real one.

    A run that has started keeps the policies that it read before.
    """
    policies = node.get("networkpolicies")

    def weakened(policy):
        kept = [each for each in policy["spec"]["policyTypes"] if each in types]
        # With no type left, a policy selects no pod instead.
        change = {"policyTypes": kept} if kept else {"podSelector": {"matchLabels": {"no": "no"}}}
        return policy | {"spec": policy["spec"] | change}

    def replace(items):
        listed = {"apiVersion": "v1", "kind": "List", "items": items}
        node.kubectl("replace", "-f", "-", input=json.dumps(listed))

    for policy in policies:
        del policy["metadata"]["resourceVersion"]
    replace([weakened(policy) for policy in policies])
    try:
        yield
    finally:
        replace(policies)


def test_a_node_that_enforces_passes_and_a_service_sends_probe_pods_nothing(strict):
    node = strict.node
    spec = {"selector": API, "ports": [{"port": 8020}]}
    node.apply(manifest("v1", "Service", "api", "pay", spec=spec))
    process, readiness = start(strict), set()
    while process.poll() is None and not (readiness and not probe_pods(node)):
        for each in node.get("endpointslices", namespace="pay"):
            readiness |= {end["conditions"]["ready"] for end in each["endpoints"] or ()}
    outcome = Outcome(process)
    assert (outcome.code, outcome.enforcement, outcome.messages) == (0, "full", "")
    assert outcome.check["tenants"] == dict.fromkeys(TENANTS, "passed")
    assert outcome.seen(("edge", WEB), ("shop", {}), 80) == "reached"
    assert outcome.seen(("edge", {}), ("shop", {}), 80) == "blocked"
    assert outcome.seen(("shop", WEB), ("pay", API), 8020) == "reached"
    assert outcome.seen(("shop", WEB), ("pay", {}), 8020) == "blocked"
    assert outcome.seen(("shop", {}), ("pay", API), 8020) == "blocked"
    assert readiness == {False}
    assert probe_pods(node) == []
    strict.tenantry("drift", "dev")


def test_a_node_that_enforces_nothing_passes_plain_verify_and_fails_this(lax):
    lax.tenantry("verify", "dev")
    outcome = probe(lax)
    assert (outcome.code, outcome.enforcement) == (1, "none")
    assert "the connection from pay to shop on 28411/TCP got through" in outcome.messages


def test_a_network_that_drops_everything_is_not_taken_for_isolation(lax):
    rule = ("FORWARD", "-s", addresses.PODS, "-j", "DROP")
    lax.node.run("iptables", "-I", *rule)
    try:
        outcome = probe(lax)
    finally:
        lax.node.run("iptables", "-D", *rule)
    assert (outcome.code, outcome.enforcement) == (1, "blocks everything")
    for protocol in ("UDP", "TCP"):
        assert f"the connection from pay to DNS on 53/{protocol} was blocked" in outcome.messages


@pytest.mark.parametrize("direction", ["Ingress", "Egress"])
def test_a_plugin_that_enforces_one_direction_is_told_apart(strict, direction):
    process = start(strict)
    assert process.stderr.readline().startswith("Round 1 of 1")
    with enforcing_only(strict.node, direction):
        outcome = Outcome(process)
    assert (outcome.code, outcome.enforcement) == (1, f"{direction.lower()} only")


def test_policies_that_apply_late_pass_with_a_warning(strict):
    node, process = strict.node, start(strict)
    assert process.stderr.readline().startswith("Round 1 of 1")
    with enforcing_only(node):
        logs = ("logs", "-n", "vault", "-l", RUN, "--tail=100")
        eventually(lambda: "finished 1" in node.kubectl(*logs, check=False).stdout)
    outcome = Outcome(process)
    assert (outcome.code, outcome.enforcement) == (0, "full")
    assert "leaves a new pod open for a while" in outcome.report["warnings"][0]["message"]


def hosts_programs(**paths):
    """Programs of the host under new names in /bin, with their libraries.

    BusyBox's own sh would find `nc` in itself.
    """
    files = {f"/bin/{name}": Path(path) for name, path in paths.items()}
    needed = subprocess.check_output(["ldd", *paths.values()], text=True)
    return files | {path: Path(path) for path in re.findall(r"\s(/\S+) \(0x", needed)}


@pytest.mark.parametrize(
    "name, programs, words",
    [
        ("missing", {}, "cannot pull e2e.example/missing:1"),
        ("bare", {"sleep": "/bin/sleep"}, "cannot start sh in e2e.example/bare:1"),
        ("plain", {"sh": "/bin/sh", "sleep": "/bin/sleep"}, "ended: the image has no nc"),
        (
            "other",
            {"sh": "/bin/sh", "sleep": "/bin/sleep", "nc": "/bin/false"},
            "ended: the image's nc does not serve",
        ),
    ],
    ids=["not there", "no sh", "no nc", "another nc"],
)
def test_an_image_that_does_not_serve_is_named(strict, name, programs, words):
    image = f"e2e.example/{name}:1"
    if programs:
        registry.add_image(strict.node.directory / "images", image, hosts_programs(**programs))
    outcome = probe(strict, image)
    assert (outcome.code, outcome.check["status"]) == (1, "not probed")
    assert f"the probe pod in pay {words}" in outcome.messages
    assert outcome.enforcement == "unknown"


def test_ctrl_c_deletes_running_pods(strict):
    process = start(strict)
    eventually(lambda: running(strict.node))
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=30)[1]
    assert process.returncode == 130 and "Stopping: deleting the probe pods." in said
    assert probe_pods(strict.node) == []


def test_two_runs_at_once_both_pass_and_remove_what_a_killed_one_left(strict):
    killed = start(strict)
    eventually(lambda: running(strict.node))
    killed.kill()
    killed.communicate()
    first = start(strict)
    assert first.stderr.readline().startswith("Waiting up to 30 s")
    assert "that an earlier run left" in first.stderr.readline()
    assert first.stderr.readline().startswith("Round 1 of 1")
    second = start(strict)
    for outcome in (Outcome(first), Outcome(second)):
        assert (outcome.code, outcome.enforcement) == (0, "full"), outcome.messages
        assert "Removing" not in outcome.said
    assert probe_pods(strict.node) == []


def test_except_and_from_pods_hold_for_real_packets(strict):
    """The far end is a server on the node, at an address of its private network."""
    node, nearby = strict.node, f"{addresses.OUTSIDE.rpartition('.')[0]}.0/24"
    egress = {
        "some-pods": {"cidrs": [nearby], "ports": [7001], "fromPods": WEB},
        "left-out": {"cidrs": [nearby], "ports": [7002], "except": [f"{addresses.OUTSIDE}/32"]},
        "left-in": {"cidrs": [nearby], "ports": [7003], "except": ["198.51.100.128/25"]},
        "web": {"internet": True, "ports": [7004]},
    }
    strict.tenants["crawl"] = {"podSecurity": "baseline", "network": {"egress": egress}}
    strict.up()
    ports, busybox = range(7001, 7005), debian_root() / "bin/busybox"
    for port in ports:
        node.spawn(f"server-{port}", busybox, "nc", "-ll", "-p", port, "-e", busybox, "true")
    for name in ("web", "other"):
        options = ("-n", "crawl", f"--image={BUSYBOX}", f"--labels=app={name}", "--command")
        node.kubectl("run", name, *options, "--", "sleep", "inf")
    node.kubectl("run", "free", f"--image={BUSYBOX}", "--command", "--", "sleep", "inf")
    for namespace in ("crawl", "default"):
        node.kubectl(
            "wait", "pod", "--all", "-n", namespace, "--for=condition=Ready", "--timeout=3m"
        )

    def open_ports(namespace, pod):
        script = f'for p; do nc -w 2 {addresses.OUTSIDE} "$p" </dev/null && echo "$p"; done; true'
        command = ("exec", "-n", namespace, pod, "--", "sh", "-c", script, "sh", *ports)
        return set(map(int, node.kubectl(*command).stdout.split()))

    eventually(lambda: open_ports("default", "free") == set(ports))
    eventually(lambda: open_ports("crawl", "web") == {7001, 7003})
    eventually(lambda: open_ports("crawl", "other") == {7003})

    outcome = probe(strict)
    assert (outcome.code, outcome.enforcement) == (0, "full")
    assert outcome.seen(("crawl", {}), ("default", {}), 7004) == "blocked"
    assert "crawl/tenantry-egress-web names addresses" in outcome.messages


def test_can_reach_says_what_packets_do_and_its_lines_open_the_way(strict):
    node, stacks = strict.node, strict.project.stacks
    of_web, of_api = {"matchLabels": WEB}, {"matchLabels": API}
    # Each has one direction, as this kube-router lets a policy's egress rules admit ingress too.
    named = {"from": [{"podSelector": of_web}], "ports": [{"port": "http"}]}
    policies = [
        network_policy("ask-a", "in", {}, ingress=[named]).body,
        network_policy("ask-a", "out", {}, egress=[{"to": [{"podSelector": of_web}]}]).body,
        network_policy("ask-a", "calls", of_web, egress=[{"to": [{"podSelector": of_api}]}]).body,
    ]
    back = {"ask-b": {"namespace": "ask-b", "ports": ["8080-8081"], "fromPods": WEB}}
    strict.tenants["ask-a"] = {
        "podSecurity": "baseline",
        "network": {"internal": False, "egress": back},
    }
    strict.tenants["ask-a"]["manifests"] = policies
    let_in = {"a": {"tenant": "ask-a", "ports": [8081, 8082], "reason": "test"}}
    strict.tenants["ask-b"] = {"podSecurity": "baseline", "network": {"ingress": let_in}}
    strict.up()
    pods = [("ask-a", "web"), ("ask-a", "api"), ("ask-b", "api"), ("edge", "api")]
    serve = "for port in 8080 8081 8082; do httpd -p $port; done; sleep inf"
    for namespace, name in pods:
        container = {"name": "main", "image": BUSYBOX, "command": ["sh", "-c", serve]}
        container["ports"] = [{"name": "http", "containerPort": 8080}]
        spec = {"containers": [container]}
        node.apply(manifest("v1", "Pod", name, namespace, {"labels": {"app": name}}, spec=spec))
    for namespace, name in pods:
        node.kubectl("wait", "pod", name, "-n", namespace, "--for=condition=Ready", "--timeout=3m")
    at = {pod: node.get("pod", pod[1], pod[0])["status"]["podIP"] for pod in pods}

    def succeeds(pod, *command):
        return not node.kubectl(
            "exec", "-n", pod[0], pod[1], "--", *command, check=False
        ).returncode

    def connects(pod, address, port):
        return succeeds(pod, "sh", "-c", f"nc -w 1 {address} {port} </dev/null")

    def says(question):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KUBECONFIG", str(strict.project.kubeconfig))
            return ask(stacks, f"can-reach dev {question} --format json").json

    def labelled(source, target):
        return f"{source[0]} {target[0]} --from-labels app={source[1]} --to-labels app={target[1]}"

    web, bank = pods[0], pods[2]
    eventually(lambda: connects(web, at[bank], 8081) and not connects(web, at[bank], 8082))
    verdicts = []
    for (source, target), port in itertools.product(itertools.permutations(pods, 2), (8080, 8081)):
        seen = connects(source, at[target], port)
        live = says(f"{'/'.join(source)} {at[target]} --port {port} --live")
        assert live["allowed"] == seen, (source, target, port)
        files = says(f"{labelled(source, target)} --port {port}")
        # No file has these pods, so only the cluster knows which port they call `http`.
        assert files["allowed"] == seen or files["onlySomePods"], (source, target, port)
        verdicts.append(seen)
    assert verdicts.count(True) == 2
    assert succeeds(web, "nslookup", "kubernetes.default.svc.cluster.local")
    assert says("ask-a dns --port 53/UDP --live")["allowed"]

    blocked = {
        f"{labelled(bank, web)} --port 8082": (bank, at[web], 8082),
        f"ask-b api-server --port {addresses.API_PORT} --live": (
            bank,
            addresses.NODE,
            addresses.API_PORT,
        ),
    }
    for question, attempt in blocked.items():
        answer = says(question)
        assert not answer["allowed"] and not connects(*attempt)
        paste(answer)
    for name in ("ask-a", "ask-b"):
        strict.tenants[name] = yaml.safe_load((stacks / f"tenants/{name}.yaml").read_text())
    strict.up()
    for question, attempt in blocked.items():
        assert says(question)["allowed"]
        eventually(lambda attempt=attempt: connects(*attempt))
    assert not connects(bank, at[pods[1]], 8081)
