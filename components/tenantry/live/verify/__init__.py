"""Asks a cluster's API server whether its tenants are isolated. Only `traffic/` writes to it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from tenantry.checks.isolation.findings import Finding, Verdict
from tenantry.checks.judge import judge_access, judge_network
from tenantry.errors import Problem
from tenantry.kube.client import CONNECTIONS, Client
from tenantry.kube.identity import identify
from tenantry.live.addresses import with_addresses
from tenantry.live.fit import HostingFit
from tenantry.live.operators import live_warnings, reader
from tenantry.live.verify import proof, refused_rules, rights, settings
from tenantry.live.verify.admission import admission
from tenantry.live.verify.audit import NOT_IN_FORCE, waived
from tenantry.live.verify.evidence import REDEPLOY, Evidence, Home
from tenantry.live.verify.managed import managed_objects
from tenantry.live.verify.results import Check, Result, Status, result, worst
from tenantry.live.verify.traffic.judge import TrafficReport
from tenantry.objects.model import TENANT
from tenantry.pipeline import JudgedCluster
from tenantry.text import some

_BEYOND_AN_API_SERVER = {
    Check.TRAFFIC: (
        "no packet was sent, so nothing shows that the network plugin enforces NetworkPolicy; "
        "to test that, add --traffic --probe-image IMAGE"
    ),
    Check.VOLUME_REUSE: "depends on what the storage driver does with a released volume",
    Check.CLAIMS_ONLY: "depends on which volume drivers the nodes have",
}


@dataclass(frozen=True)
class VerifyReport:
    """The results of every check on one cluster."""

    cluster: str
    tenants: int
    results: dict[Check, list[Result]]
    warnings: Sequence[Problem]
    traffic: TrafficReport | None = None
    audited: Sequence[str] = ()
    """The tenants that have a namespace under audit, and so are not isolated."""

    @property
    def ok(self) -> bool:
        """Whether no check failed, and all was probed that should have been."""
        statuses = set(map(worst, self.results.values()))
        return not statuses & {Status.FAILED, Status.NOT_PROBED}


def verify(
    cluster: JudgedCluster, client: Client, probe: Callable[[Evidence], TrafficReport] | None = None
) -> VerifyReport:
    """Runs every check against the cluster, and groups the results by check.

    `probe` tries real connections. Without it, `traffic` is reported as not checked.
    """
    evidence = Evidence(with_addresses(cluster.rendering, client), client)
    usable, held_back = refused_rules.usable_rights(evidence)
    usable = list(evidence.common_rights.without(usable, evidence.live_rbac))
    access = judge_access(usable, evidence.spec, live=True)
    network = judge_network(evidence.objects, evidence.spec)
    found = [
        *proof.verdict_results(Check.ACCESS, access, evidence),
        *held_back,
        *proof.verdict_results(Check.NETWORK, network, evidence),
        *proof.open_ends(evidence),
        *proof.twins(evidence),
        *settings.policies(evidence),
        *settings.namespaces(evidence),
        *settings.other_tenants(evidence),
    ]
    neighbours = _neighbours(evidence.homes)

    def ask(home: Home) -> list[Result]:
        """Runs one namespace's checks to their end, so that a worker thread does the asking."""
        return list(_check_namespace(evidence, home, neighbours[home.tenant]))

    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        for results in pool.map(ask, evidence.homes):
            found += results
    finally:
        pool.shutdown(cancel_futures=True)
    traffic = probe(evidence) if probe else None
    if traffic:
        found += traffic.results
        found += (r for home in evidence.homes for r in waived(evidence, home, [Check.TRAFFIC]))

    def locate(problems: Iterable[Problem]) -> list[Problem]:
        """Adds file and line to the problems, but for those of tenants that are in no file."""
        return [
            each if evidence.others.namespace_at(each.path) else cluster.locate([each])[0]
            for each in problems
        ]

    by_check: dict[Check, list[Result]] = {check: [] for check in Check}
    seen = set()
    for one in found:
        if (key := (*one[:3], one.finding and one.finding.summary)) not in seen:
            seen.add(key)
            finding = one.finding and one.finding.located(locate)
            if finding and one.tenant not in cluster.spec.tenants:
                finding = _with_own_remedy(finding, evidence)
            by_check[one.check].append(one._replace(finding=finding))
    for check, results in by_check.items():
        if not results:
            results.append(result(check, Status.NOT_CHECKED, "", _why_not_checked(check, evidence)))
    doubts = [*(traffic.warnings if traffic else ()), *proof.overruled_policies(evidence)]
    doubts += access.warnings
    doubts += evidence.server.limits()
    fit = HostingFit(client, evidence.spec, evidence.objects, evidence.objects)
    doubts += [*fit.lost_dns()] or fit.doubts(identify(client).is_sandbox)
    doubts += live_warnings(cluster.rendering.copies, reader(client))
    warnings = Verdict(warnings=doubts).located(locate).warnings
    tenants = len(evidence.spec.tenants)
    return VerifyReport(cluster.name, tenants, by_check, warnings, traffic, access.audited)


def _with_own_remedy(finding: Finding, evidence: Evidence) -> Finding:
    """Sends the reader to the stack of a tenant that is in no file, which `drift` cannot repair."""
    names = evidence.others.settings.get(finding.tenant)
    if not names:
        return finding
    stacks = sorted({stack for name in names if (stack := evidence.others.namespaces[name].stack)})
    advice = f"run `pulumi up --refresh` in {some(stacks)}"
    if not stacks:
        advice = f"adopt the namespace, or remove its label {TENANT}"
    return replace(finding, remedy=finding.remedy.replace(REDEPLOY, advice))


def _check_namespace(evidence: Evidence, home: Home, neighbours: Sequence[str]) -> Iterator[Result]:
    """Runs one namespace's checks. `neighbours` are other tenants' namespaces to try access to."""
    if home.is_audited:
        yield from waived(evidence, home, NOT_IN_FORCE)
    else:
        yield from settings.quotas(evidence, home)
        yield from admission(evidence, home)
    yield from rights.forbidden(evidence, home, neighbours)
    yield from rights.self_service(evidence, home)
    yield from managed_objects(evidence, home)


def _neighbours(homes: Sequence[Home]) -> dict[str, list[str]]:
    """Picks, for each tenant, a namespace of the tenant before it and of the one after it.

    Access is tried against those alone, as all pairs would be quadratic.
    """
    ring = list({home.tenant: home.name for home in homes}.items())
    found = {}
    for index, (tenant, _) in enumerate(ring):
        beside = (ring[index - 1], ring[(index + 1) % len(ring)])
        found[tenant] = [namespace for other, namespace in beside if other != tenant]
    return found


def _why_not_checked(check: Check, evidence: Evidence) -> str:
    if check in _BEYOND_AN_API_SERVER:
        return _BEYOND_AN_API_SERVER[check]
    if not evidence.homes:
        return "the cluster has no namespace of these tenants"
    return "takes two tenants" if check is Check.OTHER_TENANTS else "applies to no tenant here"
