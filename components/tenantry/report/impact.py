"""The output of `tenantry impact`, as text and JSON."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from tenantry.checks.impact.model import Break
from tenantry.fleet.offered_lines import OfferedLine
from tenantry.live.impact import ImpactReport
from tenantry.report.output import json_text
from tenantry.text import count, visible

LinesOf = Callable[[Break], Sequence[OfferedLine]]
"""Gives the lines that would prevent a break."""


def as_text(cluster: str, report: ImpactReport, lines_of: LinesOf) -> str:
    """Each namespace's breaks with their remedies, and then a summary line."""
    lines, breaks = [], report.breakage.breaks
    for namespace, found in groupby(breaks, key=lambda each: each.namespace):
        when = ", once it is enforced" if namespace in report.audited else ""
        lines += [f"Namespace {namespace}{when}:"]
        for each in found:
            lines += _break_lines(each, lines_of(each))
        lines.append("")
    accepted = sum(each.reason is not None for each in breaks)
    certain = sum(each.is_blocking for each in breaks)
    found_text = f"{count(certain, 'certain break')}, {len(breaks) - accepted - certain} possible"
    found_text += f", {accepted} accepted" if accepted else ""
    where = count(len(report.namespaces), "namespace")
    lines.append(f"{cluster}: {found_text if breaks else 'nothing would break'} in {where}")
    if example := next((each for each in breaks if each.is_blocking), None):
        lines.append(
            "Change the object, merge the lines into their files, or accept a break in its "
            f"tenant's file, as in `acceptedBreaks: {{{example.name}: REASON}}`."
        )
    return "\n".join(map(visible, lines))


def _break_lines(found: Break, offered: Sequence[OfferedLine]) -> Iterator[str]:
    """Yields a break's name, what happens, and the remedy or the reason for accepting it."""
    if found.reason is not None:
        yield f"  accepted  {found.name}: {found.reason}"
        return
    yield f"  {'certain ' if found.is_certain else 'possible'}  {found.name}"
    subject = f"{found.subject}: " if found.subject else ""
    yield f"    {subject}{found.message}{'' if found.is_new else ' (as the cluster is, too)'}"
    for line in offered:
        yield f"    fix in {line.file}: {line.text}" + (f"  # {line.note}" if line.note else "")
    if found.advice:
        yield f"    fix: {found.advice}"


def as_json(cluster: str, report: ImpactReport, lines_of: LinesOf, warnings: Sequence[str]) -> str:
    """The whole report as JSON."""
    breaks = report.breakage.breaks
    document = {
        "cluster": cluster,
        "ok": not any(each.is_blocking for each in breaks),
        "namespaces": sorted(report.namespaces),
        "audited": sorted(report.audited),
        "breaks": [_break_json(each, lines_of(each)) for each in breaks],
        "warnings": list(warnings),
    }
    return json_text(document)


def _break_json(found: Break, offered: Sequence[OfferedLine]) -> dict[str, Any]:
    return {
        "name": found.name,
        "namespace": found.namespace,
        "object": found.subject._asdict() if found.subject else None,
        "cause": found.cause,
        "message": found.message,
        "certain": found.is_certain,
        "new": found.is_new,
        "accepted": found.reason,
        "lines": [{"file": e.file, "line": e.text, "note": e.note or None} for e in offered],
        "advice": found.advice or None,
    }
