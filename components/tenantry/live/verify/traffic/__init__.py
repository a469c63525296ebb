"""Starts probe pods, and compares their real connections with what the NetworkPolicies say."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tenantry.checks.isolation.network import DIRECTIONS
from tenantry.checks.isolation.packets import Pod, PodTraffic
from tenantry.live.verify.evidence import Evidence
from tenantry.live.verify.results import Status
from tenantry.live.verify.traffic import judge
from tenantry.live.verify.traffic.judge import ProbeResult, TrafficReport, obstacle_result
from tenantry.live.verify.traffic.pods import Obstacle
from tenantry.live.verify.traffic.round import Round, admitted
from tenantry.live.verify.traffic.run import ProbeRun
from tenantry.live.verify.traffic.sample import ProbePod, Sample
from tenantry.live.verify.traffic.sites import Sites
from tenantry.objects.kinds import dig
from tenantry.objects.namespace import quota_of
from tenantry.objects.rules import Request
from tenantry.spec.quantity import amount
from tenantry.text import count

OUTSIDE = ("default", "kube-public")
"""Where the probe pods that belong to no tenant run: the first of these that takes them."""
SECONDS_TO_START = 120

_NEEDED = (
    *(Request(verb, "", "pods") for verb in ("create", "list", "patch", "delete")),
    Request("get", "", "pods/log"),
    *(Request("list", "", kind) for kind in ("nodes", "services", "limitranges")),
)


@dataclass(frozen=True)
class Probing:
    """How to probe a cluster."""

    images: Sequence[str]
    """Each namespace runs the first of these that its limits allow."""
    outside: Sequence[str] = OUTSIDE
    timeout: int = SECONDS_TO_START
    say: Callable[[str], None] = lambda _line: None
    """Takes each line of progress."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Once set, the pods are deleted and Stopped is raised."""


def probe_traffic(evidence: Evidence, probing: Probing) -> TrafficReport:
    """Tries a sample of connections among the cluster's namespaces, and leaves no pod behind."""
    client = evidence.server.client
    evidence.server.require_rights(_NEEDED)
    run = ProbeRun(client, probing.stop, probing.say)
    run.remove_leftovers()
    sites = Sites(client, probing.images, evidence.spec.hosting().dns_cidrs)
    if not sites.nodes:
        message = "the cluster has no ready node, so no pod can run and no packet was sent"
        remedy = "run --traffic against a cluster with nodes; a sandbox has none"
        return TrafficReport([obstacle_result(Obstacle(message, remedy))])

    traffic = PodTraffic(evidence.objects, evidence.spec)
    tenants = {home.name: home.tenant for home in evidence.homes}
    obstacles = dict(_namespaces_without_pods(evidence, run, sites))
    results = [obstacle_result(why, tenants[name]) for name, why in obstacles.items()]
    others = sites.namespaces.keys() - tenants.keys()
    outside = _outside(probing.outside, tenants, run, sites, traffic)
    if isinstance(outside, Obstacle):
        results.append(obstacle_result(outside))
        outside = ""
    usable = {name: tenant for name, tenant in tenants.items() if name not in obstacles}
    if not usable:
        results.append(obstacle_result(Obstacle("no namespace of a tenant takes a probe pod")))
    sample = Sample(traffic, usable, others, outside)
    for namespace, message in sample.left_out:
        left_out = Obstacle(message, status=Status.NOT_CHECKED)
        results.append(obstacle_result(left_out, tenants[namespace]))

    try:
        trials = _try_all(sample, run, sites, traffic, probing)
    except BaseException:
        for message in run.undeleted:
            probing.say(message)
        raise
    remedy = "it ends by itself, and the next run deletes it"
    results += (obstacle_result(Obstacle(each, remedy, Status.FAILED)) for each in run.undeleted)
    return TrafficReport([*judge.results(trials, tenants), *results], trials)


def _try_all(
    sample: Sample, run: ProbeRun, sites: Sites, traffic: PodTraffic, probing: Probing
) -> list[ProbeResult]:
    """Tries the sample round by round, and deletes each round's pods however it ends."""
    trials: list[ProbeResult] = []
    rounds = sample.rounds(sites.room)
    for number, connections in enumerate(rounds, 1):
        # What fails for every pod, such as a wrong image, would fail as slowly in each round.
        if trials and not any(trial.seen for trial in trials):
            why = Obstacle("the later rounds were left out, since the first had no result")
            trials += (ProbeResult(each, obstacle=why) for each in connections)
            continue
        pods = {pod for connection in connections for pod in connection.pods}
        what = f"{count(len(connections), 'connection')} among {count(len(pods), 'probe pod')}"
        probing.say(f"Round {number} of {len(rounds)}: trying {what}.")
        try:
            trials += Round(run, sites, traffic, connections, probing.timeout).trials()
        finally:
            run.clean_up()
    return trials


def _namespaces_without_pods(
    evidence: Evidence, run: ProbeRun, sites: Sites
) -> Iterator[tuple[str, Obstacle]]:
    """Yields each tenant's namespace that takes no probe pod, so that the sample goes around it."""
    answers = run.each(lambda home: admitted(run, sites, ProbePod(home.name)), evidence.homes)
    for home, answer in zip(evidence.homes, answers, strict=True):
        if isinstance(answer, Obstacle):
            settings = home.settings
            if settings.limits.registries == [] or not amount(quota_of(settings).get("pods", "1")):
                answer = Obstacle("no pod may run there, so none is probed", status=Status.ACCEPTED)
            yield home.name, answer


def _outside(
    candidates: Sequence[str],
    tenants: Mapping[str, str],
    run: ProbeRun,
    sites: Sites,
    traffic: PodTraffic,
) -> str | Obstacle:
    """Picks a namespace of no tenant's that takes probe pods, and has no policy for them."""
    reasons = []
    for name in candidates:
        answer = admitted(run, sites, ProbePod(name))
        if name in tenants:
            reasons.append(f"{name} is a tenant's")
        elif isinstance(answer, Obstacle):
            reasons.append(answer.message)
        elif any(
            traffic.selectors_on(Pod(name, dig(answer, "metadata", "labels")), direction)
            for direction in DIRECTIONS
        ):
            reasons.append(f"{name} has a NetworkPolicy")
        else:
            return name
    message = f"ingress and egress are not told apart without a pod outside: {'; '.join(reasons)}"
    remedy = "name a namespace that has no tenant and no NetworkPolicy with --probe-namespace"
    return Obstacle(message, remedy)
