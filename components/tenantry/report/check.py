"""The output of `tenantry check`, as text and JSON."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from tenantry.checks.isolation.findings import REPEATS, Finding, Verdict, capped, problem_json
from tenantry.errors import Problem
from tenantry.report.output import json_text, print_lines
from tenantry.report.warnings import print_warnings
from tenantry.spec.stacks import ClusterStack
from tenantry.text import some


@dataclass(frozen=True)
class ClusterCheck:
    """What `check` found of one cluster: the faults in its files, or else its verdict."""

    cluster: str
    errors: Sequence[Problem] = ()
    tenants: int = 0
    objects: int = 0
    verdict: Verdict = field(default_factory=Verdict)
    stacks: Sequence[ClusterStack] = ()

    @property
    def status(self) -> str:
        """Its verdict in a word or two. It is never `isolated` while a tenant is under audit."""
        if self.errors or self.verdict.findings:
            return "invalid" if self.errors else "not isolated"
        return "under audit" if self.verdict.audited else "isolated"


def as_json(results: Sequence[ClusterCheck], errors: Sequence[Problem]) -> str:
    """Every cluster's verdict, and every fault in the files, as JSON."""
    document = {
        "ok": not errors and not any(result.verdict.findings for result in results),
        "errors": [problem_json(problem) for problem in dict.fromkeys(errors)],
        "clusters": [_cluster_json(result) for result in results],
    }
    return json_text(document)


def _cluster_json(result: ClusterCheck) -> dict[str, Any]:
    verdict = result.verdict
    return {
        "name": result.cluster,
        "status": result.status,
        "underAudit": verdict.audited,
        "tenants": result.tenants,
        "objects": result.objects,
        "stacks": [{"name": s.name, "team": s.team, "tenants": s.tenants} for s in result.stacks],
        "findings": [finding.as_json() for finding in verdict.findings],
        "exceptions": [exception.as_json() for exception in verdict.exceptions],
        "warnings": [problem_json(warning) for warning in verdict.warnings],
        "edges": [asdict(edge) for edge in verdict.edges],
    }


def print_text(results: Sequence[ClusterCheck]) -> None:
    """Prints the warnings, findings and exceptions, and then a line for each cluster."""
    _print_shared_warnings(results)
    findings = _across_clusters(results, lambda verdict: verdict.findings)
    for finding in capped(findings):
        print(finding, end="\n\n")
    exceptions = _across_clusters(results, lambda verdict: verdict.exceptions)
    if exceptions:
        print("Declared exceptions:")
        for exception in capped(exceptions):
            print(f"  {exception.headline}")
        print()
    width = max((len(result.cluster) for result in results), default=0) + 1
    for result in results:
        counts = [
            _count_if_any(len(result.verdict.findings), "finding"),
            _count_if_any(result.tenants, "tenant"),
            _count_if_any(result.objects, "object"),
            _count_if_any(len(result.verdict.exceptions), "exception"),
        ]
        details = f" ({', '.join(filter(None, counts))})" if any(counts) else ""
        print_lines(f"{result.cluster + ':':{width}} {result.status}{details}")
        if audited := result.verdict.audited:
            print_lines(f"  not isolated while under audit: {some(audited, REPEATS)}")
        for stack in result.stacks if result.stacks[1:] else ():
            deployed = some([*([] if stack.team else ["the shared half"]), *stack.tenants])
            print_lines(f"  the stack {stack.name} deploys {deployed}")


def _print_shared_warnings(results: Sequence[ClusterCheck]) -> None:
    """Prints each warning once, with the clusters that have it."""
    # One line of tenantDefaults is told once, though every tenant's path leads to it.
    key: object
    warnings: dict[object, Problem] = {}
    clusters: dict[object, dict[str, None]] = defaultdict(dict)
    for result in results:
        for warning in result.verdict.warnings:
            is_tenants = warning.path[:1] == ("tenants",)
            key = (warning.place if is_tenants else warning.path, warning.message)
            warnings.setdefault(key, warning)
            clusters[key][result.cluster] = None
    lines = [f"{w}{_only_on(list(clusters[key]), results)}" for key, w in warnings.items()]
    print_warnings(lines, most=2 * REPEATS)


def _across_clusters(
    results: Sequence[ClusterCheck], part: Callable[[Verdict], Iterable[Finding]]
) -> list[Finding]:
    """Lists the findings or exceptions, as `part` picks, of all clusters, each only once.

    One that not every cluster has names its clusters.
    """
    first: dict[object, Finding] = {}
    clusters: dict[object, dict[str, None]] = defaultdict(dict)
    for result in results:
        for finding in part(result.verdict):
            # Each line behind a finding needs a fix, while an exception only needs to be seen.
            key: object = finding.summary.message if finding.reason else finding.summary
            first.setdefault(key, finding)
            clusters[key][result.cluster] = None
    merged = []
    for key, finding in first.items():
        message = finding.summary.message + _only_on(list(clusters[key]), results)
        merged.append(replace(finding, summary=finding.summary._replace(message=message)))
    return merged


def _only_on(clusters: Sequence[str], results: Sequence[ClusterCheck]) -> str:
    """Names the clusters in brackets, unless they are all that were checked."""
    return f" [{some(clusters)}]" if len(clusters) < len(results) else ""


def _count_if_any(number: int, noun: str) -> str:
    """A number with its noun, or nothing for zero."""
    return f"{number:,} {noun}{'s' if number > 1 else ''}" if number else ""
