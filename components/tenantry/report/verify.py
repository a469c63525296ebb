"""The output of `tenantry verify`, as a table, JSON or JUnit XML."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

from tenantry.checks.isolation.findings import REPEATS, problem_json
from tenantry.live.verify import VerifyReport
from tenantry.live.verify.results import Result, Status, worst
from tenantry.live.verify.traffic.judge import BLOCKED, ProbeResult, TrafficReport
from tenantry.live.verify.traffic.sample import ProbePod
from tenantry.report.output import json_text
from tenantry.report.table import as_table
from tenantry.text import count, some, visible

_FAILING = (Status.NOT_PROBED, Status.FAILED)
_SHOWN = (Status.PASSED, Status.ACCEPTED, Status.NOT_CHECKED, *_FAILING)


def as_text(report: VerifyReport) -> str:
    """A row for each check, and then what was not checked, was accepted, or failed."""
    rows = [("CHECK", "WHAT", "RESULT")]
    rows += [
        (check.id, check.title, _result_cell(found)) for check, found in report.results.items()
    ]
    lines = [as_table(rows)]
    for heading, details in (
        ("Not checked:", _causes(report, Status.NOT_CHECKED)),
        ("Accepted, because the files say so:", _causes(report, Status.ACCEPTED)),
        ("Not probed:", _causes(report, Status.NOT_PROBED)),
        ("Failed:", _failure_lines(report)),
    ):
        if text := "\n".join(details):
            lines += ["", heading, textwrap.indent(text, "  ")]
    if report.traffic and report.traffic.trials:
        lines += ["", _traffic_line(report.traffic)]
    counts = Counter(map(worst, report.results.values()))
    tally = ", ".join(f"{counts[status]} {status}" for status in _SHOWN if counts[status])
    tenants = count(report.tenants, "tenant")
    verdict = "verified" if report.ok else "not verified"
    lines += ["", f"{report.cluster}: {verdict} ({tenants}; {tally})"]
    if report.audited:
        lines.append(f"  not isolated while under audit: {visible(some(report.audited, REPEATS))}")
    return "\n".join(lines)


def _traffic_line(traffic: TrafficReport) -> str:
    """Counts the connections by what came of them."""

    def outcome(trial: ProbeResult) -> str:
        if trial.status is Status.PASSED:
            return "rightly blocked" if trial.seen == BLOCKED else "rightly let through"
        return "wrong" if trial.status is Status.FAILED else trial.status.value

    counts = Counter(map(outcome, traffic.trials))
    tally = ", ".join(f"{number} {words}" for words, number in counts.most_common())
    return (
        f"Enforcement: {traffic.enforcement} ({count(len(traffic.trials), 'connection')}: {tally})"
    )


def _by_tenant(results: Sequence[Result]) -> dict[str, list[Result]]:
    found = defaultdict(list)
    for result in results:
        found[result.tenant].append(result)
    return found


def _result_cell(results: Sequence[Result]) -> str:
    """Words a check's worst status, and for how many tenants if not for all."""
    status, tenants = worst(results), _by_tenant(results)
    word = status.upper() if status in _FAILING else status.value
    affected = sum(worst(own) is status for own in tenants.values())
    is_for_all = affected == len(tenants) or worst(tenants.get("", ())) is status
    return word if is_for_all else f"{word} for {affected} of {len(tenants.keys() - {''})} tenants"


def _causes(report: VerifyReport, status: Status) -> Iterator[str]:
    """Yields each distinct message of the results with this status, with its checks and tenants.

    After the first few, it only counts the rest. What was not probed ends with its remedies.
    """
    remedies: dict[str, None] = {}
    causes: dict[str, tuple[dict[str, None], dict[str, None]]] = defaultdict(lambda: ({}, {}))
    for check, results in report.results.items():
        for result in results:
            if result.status is status and result.finding:
                checks, tenants = causes[result.finding.summary.message]
                checks[check.id] = tenants[result.tenant] = None
                if status is Status.NOT_PROBED and result.finding.remedy:
                    remedies[result.finding.remedy] = None
    for cause, (checks, tenants) in list(causes.items())[: 2 * REPEATS]:
        who = some([tenant for tenant in tenants if tenant])
        yield f"{some(list(checks))}: {visible(cause)}" + (f" [{visible(who)}]" if who else "")
    if len(causes) > 2 * REPEATS:
        yield f"and {len(causes) - 2 * REPEATS} more; --format json lists them all"
    yield from (f"fix: {visible(remedy)}" for remedy in remedies)


def _failure_lines(report: VerifyReport) -> Iterator[str]:
    """Yields the first few failures of each check, and a count of the rest."""
    for check, results in report.results.items():
        failed = [result.finding for result in results if result.status is Status.FAILED]
        for finding in failed[:REPEATS]:
            yield f"{check.id}: {finding}"
        if len(failed) > REPEATS:
            yield f"{check.id}: and {len(failed) - REPEATS} more; --format json lists them all"


def as_json(report: VerifyReport) -> str:
    """Every check with all of its details, as JSON."""
    checks = []
    for check, results in report.results.items():
        tenants = {name: worst(own) for name, own in _by_tenant(results).items() if name}
        details = [{"status": r.status, **r.finding.as_json()} for r in results if r.finding]
        entry = {"id": check.id, "title": check.title, "status": worst(results)}
        checks.append({**entry, "tenants": tenants, "details": details})
    warnings = [problem_json(warning) for warning in report.warnings]
    document = {"cluster": report.cluster, "ok": report.ok, "checks": checks, "warnings": warnings}
    document["underAudit"] = report.audited
    return json_text(document | {"traffic": report.traffic and _traffic_json(report.traffic)})


def _traffic_json(traffic: TrafficReport) -> dict[str, Any]:
    def end(pod: ProbePod | None) -> dict[str, Any] | None:
        return pod and {"namespace": pod.namespace, "labels": dict(pod.labels)}

    connections = [
        {
            "from": end(trial.connection.source),
            "to": end(trial.connection.target),
            "port": trial.connection.port,
            "protocol": trial.connection.protocol,
            "expected": trial.expected or None,
            "blockedBy": list(trial.prediction.blocked_by) if trial.prediction else [],
            "seen": trial.seen or None,
            "status": trial.status,
            "message": trial.obstacle.message if trial.obstacle else None,
        }
        for trial in traffic.trials
    ]
    return {"enforcement": traffic.enforcement, "connections": connections}


def as_junit(report: VerifyReport) -> str:
    """A test case for each check and tenant. JUnit has no word for accepted, so it is skipped."""
    root = ElementTree.Element("testsuites", name=f"tenantry verify {report.cluster}")
    for check, results in report.results.items():
        suite = ElementTree.SubElement(root, "testsuite", name=f"{check.id}: {check.title}")
        for tenant, own in _by_tenant(results).items():
            names = {
                "classname": f"{report.cluster}.{check.id}",
                "name": visible(tenant) or "(cluster)",
            }
            case, status = ElementTree.SubElement(suite, "testcase", names), worst(own)
            if findings := [r.finding for r in own if r.status is status and r.finding]:
                tag = "failure" if status in _FAILING else "skipped"
                message = visible(f"{status}: {findings[0].summary.message}")
                detail = ElementTree.SubElement(case, tag, message=message)
                detail.text = "\n".join(map(str, findings))
    for element in (root, *root):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            element.set(name, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True)
    return document.decode()
