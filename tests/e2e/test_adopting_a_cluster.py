"""Running workloads go through import, audit, impact, enforcement and release.

The tests are one story, in order, which docs/how-to/adopt-a-cluster.md tells. All the while, pods
open connections several times a second and log each. BusyBox stands in for the applications, the
ingress controller and Prometheus.
"""

import pytest

from tests.e2e.fleet import condition
from tests.e2e.node import addresses, programs
from tests.e2e.node.node import BUSYBOX
from tests.support.clusters import eventually
from tests.support.docs import blocks, missing_lines
from tests.support.impact import RESTRICTED, ingress, paste, service, workload
from tests.support.pulumi import REPO
from tests.support.tenants import binding, manifest

SERVE = "for port in 8080 9090; do httpd -p $port; done"
WEB_ADDRESS, DB_ADDRESS = "10.96.0.200", "10.96.0.201"
# Each connection: the namespace and Deployment that make it, and where it goes.
CALLS = {
    "ingress": ("ingress-nginx", "controller", f"{WEB_ADDRESS} 8080"),
    "scrape": ("monitoring", "prometheus", f"{WEB_ADDRESS} 9090"),
    "own": ("shop", "web", "db 8080"),
    "outside": ("shop", "web", f"{addresses.OUTSIDE} 7000"),
    "named": ("blog", "page", "${SHOP%:*} 8080"),
    "unseen": ("blog", "page", f"{DB_ADDRESS} 9090"),
}
# The break that names each connection which the story does not mend.
GIVEN_UP = {
    "scrape": "shop/Service/web/callers.metrics",
    "outside": "shop/network.egress",
    "unseen": "shop/network.ingress",
}
AGENT = "shop/Deployment/agent/podSecurity"


def deployment(namespace, name, container=None, **pod):
    loops = [
        f"while :; do nc -w 15 {target} </dev/null 2>/dev/null; echo {call} $?; sleep 0.2; done &"
        for call, (*caller, target) in CALLS.items()
        if caller == [namespace, name]
    ]
    main = {"image": BUSYBOX, "command": ["sh", "-c", " ".join([f"{SERVE};", *loops, "sleep inf"])]}
    pod["terminationGracePeriodSeconds"] = 0
    return workload(name, namespace, container=main | (container or {}), pod=pod)


def already_there():
    scraped = {"annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"}}
    ports = [{"name": f"port-{number}", "port": number} for number in (8080, 9090)]
    return [
        *(manifest("v1", "Namespace", n) for n in ("shop", "blog", "ingress-nginx", "monitoring")),
        deployment(
            "ingress-nginx", "controller", labels={"app.kubernetes.io/name": "ingress-nginx"}
        ),
        deployment("monitoring", "prometheus"),
        deployment("shop", "web", {"securityContext": RESTRICTED | {"runAsNonRoot": False}}),
        deployment("shop", "db"),
        deployment("shop", "agent", hostIPC=True),
        deployment("blog", "page", {"env": [{"name": "SHOP", "value": "web.shop:8080"}]}),
        service(
            metadata=scraped,
            clusterIP=WEB_ADDRESS,
            ports=ports,
        ),
        service("db", clusterIP=DB_ADDRESS, ports=ports),
        ingress(port=8080),
        binding("team", "admin", {"kind": "Group", "name": "shop-team"}, "shop"),
    ]


class Story:
    """The cluster, its files, and what the pods have logged."""

    def __init__(self, node, project):
        self.node, self.project, self._read = node, project, dict.fromkeys(CALLS, 0)
        eventually(lambda: all(self._log(call)[-1:] == [True] for call in CALLS))
        self.outcomes()
        self.pods, self.transcript = self._pods(), ""

    def _pods(self):
        return {
            pod["metadata"]["uid"]: [(c["restartCount"], c["state"]) for c in statuses]
            for pod in self.node.get("pods")
            for statuses in [pod["status"].get("containerStatuses", ())]
        }

    def _log(self, call):
        namespace, name, _ = CALLS[call]
        words = ("logs", "-n", namespace, "-l", f"app={name}", "--tail=-1")
        lines = self.node.kubectl(*words, check=False).stdout.splitlines()
        return [line == f"{call} 0" for line in lines if line.startswith(f"{call} ")]

    def outcomes(self):
        """Waits for 20 more tries of each connection, and returns all since the last call."""
        now = {call: len(self._log(call)) for call in CALLS}
        eventually(lambda: all(len(self._log(call)) >= now[call] + 20 for call in CALLS), 400)
        new = {call: self._log(call)[self._read[call] :] for call in CALLS}
        self._read = {call: self._read[call] + len(new[call]) for call in CALLS}
        return new

    def ever_lost(self):
        """The connections that failed even once since the last call. No pod may have restarted."""
        assert self.pods.items() <= self._pods().items()
        return {call for call, tries in self.outcomes().items() if not all(tries)}

    def settles_with(self, lost):
        eventually(lambda: {call for call in CALLS if not self._log(call)[-1]} == lost)

    def run(self, *words, code=0):
        result = self.project.tenantry(*words, check=False)
        self.transcript += f"$ tenantry {' '.join(words)}\n{result.output}"
        assert result.returncode == code, result.output
        return result

    def breaks(self, code):
        self.run("impact", "dev", code=code)
        return self.project.tenantry("impact", "dev", "--format=json", check=False).json()["breaks"]

    def edit(self, tenant, line):
        paste(f"stacks/tenants/{tenant}.yaml", line, self.project.root)

    def gets_another_pod(self, name):
        """Scales one of the shop's Deployments up and back, and says whether a pod came."""
        scale = ("scale", "-n", "shop", f"deployment/{name}")
        self.node.kubectl(*scale, "--replicas=2")

        def verdict():
            found = self.node.get("deployment", name, "shop")
            if found["status"].get("readyReplicas") == 2:
                return "started"
            return condition(found, "ReplicaFailure").get("message")

        outcome = eventually(verdict)
        # Of two pods, a ReplicaSet deletes the one with the lower cost.
        for pod in self.node.get("pods", namespace="shop"):
            if pod["metadata"]["uid"] not in self.pods:
                cost = "controller.kubernetes.io/pod-deletion-cost=-1"
                self.node.kubectl("annotate", "-n", "shop", "pod", pod["metadata"]["name"], cost)
        self.node.kubectl(*scale, "--replicas=1")
        eventually(lambda: self._pods().keys() == self.pods.keys())
        eventually(
            lambda: not condition(self.node.get("deployment", name, "shop"), "ReplicaFailure")
        )
        assert outcome == "started" or "violates PodSecurity" in outcome
        return outcome == "started"


@pytest.fixture(scope="module")
def story(node, make_module_project):
    listen = ("httpd", "-f", "-p", f"{addresses.OUTSIDE}:7000", "-h", "/usr/share")
    node.spawn("outside", programs.debian_root() / "bin/busybox", *listen)
    node.apply(*already_there())
    project = make_module_project({node.context: node})
    project.write("stacks/clusters.yaml", f"dev: {{context: {node.context}}}\n")
    project.init_stack("dev")
    return Story(node, project)


def test_import_and_audit_take_nothing_from_anyone(story, node):
    story.run("import", "dev", "--skip", "monitoring")
    story.run("check")
    story.run("up", "--yes")
    for name in ("shop", "blog"):
        assert node.get("namespace", name)["metadata"]["labels"]["tenantry/enforcement"] == "audit"
    assert node.can_i("ann", "create", "pods", "-n", "shop", groups=["shop-team"])
    assert story.ever_lost() == set()


def test_enforcement_does_not_start_while_something_would_break(story, node):
    certain = {each["name"] for each in story.breaks(code=1) if each["certain"]}
    assert certain == {
        AGENT,
        "shop/Deployment/web/podSecurity",
        "shop/Service/web/callers.ingress",
        GIVEN_UP["scrape"],
    }
    story.edit("shop", "enforcement: enforce")
    assert AGENT in story.run("up", "--yes", code=1).output
    assert not node.get("networkpolicies", namespace="shop")
    assert story.ever_lost() == set()


def test_enforcement_breaks_what_impact_named_and_nothing_else(story, audit):
    for found in story.breaks(code=1):
        for line in () if found["name"] in (AGENT, GIVEN_UP["scrape"]) else found["lines"]:
            paste(line["file"], line["line"], story.project.root)
    story.edit("shop", f"acceptedBreaks: {{{AGENT}: Retired, {GIVEN_UP['scrape']}: Not read}}")
    story.edit("blog", "enforcement: enforce")
    left = story.breaks(code=0)
    assert {each["name"] for each in left if each["certain"]} == {AGENT, GIVEN_UP["scrape"]}
    assert {each["name"] for each in left} >= set(GIVEN_UP.values())

    story.run("up", "--yes")
    story.settles_with(lost=set(GIVEN_UP))
    assert story.ever_lost() == set(GIVEN_UP)
    audit.allow("replicaset-controller create .*/shop/pods: 403 .*PodSecurity", reason="accepted")
    assert not story.gets_another_pod("agent")
    assert story.gets_another_pod("db")
    story.run("drift", "dev")


def test_release_gives_it_all_back(story, node):
    for name in ("shop", "blog"):
        story.edit(name, "decommission: release")
    story.run("up", "--yes")
    for name in ("shop", "blog"):
        (story.project.stacks / f"tenants/{name}.yaml").unlink()
    story.run("up", "--yes")
    story.settles_with(lost=set())
    assert story.ever_lost() == set(GIVEN_UP)
    assert story.ever_lost() == set()
    for kind in ("networkpolicies", "resourcequotas", "limitranges"):
        assert node.get(kind) == []
    assert not any("tenantry" in key for key in node.get("namespace", "shop")["metadata"]["labels"])
    assert story.gets_another_pod("agent")


@pytest.mark.parametrize("page", ["how-to/adopt-a-cluster.md", "impact.md"])
def test_the_docs_show_what_was_printed(story, page):
    shown = [block.text for block in blocks(REPO / "docs" / page) if block.language == "console"]
    assert shown and missing_lines("".join(shown), story.transcript) == []
