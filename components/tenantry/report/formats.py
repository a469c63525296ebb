"""Writes the report of a diff or a preview in the format that was asked for."""

import json
from typing import Any

from tenantry.plan.model import FieldChange
from tenantry.report.changes import DiffReport, FoldedStep, Section
from tenantry.report.markdown import as_markdown
from tenantry.report.output import json_text
from tenantry.report.text import as_text

FORMATS = ("text", "json", "markdown")


def formatted(report: DiffReport, name: str, color: bool = False, objects: bool = False) -> str:
    """The report in the format `name`: text, json or markdown. Only text can have color.

    `objects` shows the objects that text leaves out and that Markdown collapses.
    """
    if name == "json":
        return json_text(_report_json(report)) + "\n"
    return as_markdown(report, objects) if name == "markdown" else as_text(report, color, objects)


def _report_json(report: DiffReport) -> dict[str, Any]:
    return {
        "changed": report.changed,
        "added": report.added,
        "unchanged": report.unchanged,
        "counts": report.counts,
        "failures": [notice._asdict() for notice in report.failures],
        "summary": [_section_json(section) for section in report.summary],
        "risks": [
            {
                "type": risk.danger,
                "message": risk.message,
                "clusters": clusters,
                "objects": _objects_json(change, len(clusters)) if change else [],
            }
            for risk, clusters, change in report.risks
        ],
        "warnings": [notice._asdict() for notice in report.warnings],
        "notes": [notice._asdict() for notice in report.notes],
        "moves": [
            {"tenant": move.tenant, "from": move.old, "to": move.new, "clusters": clusters}
            for move, clusters in report.moves
        ],
        "entries": [
            {"clusters": clusters, "changes": [_step_json(each, len(clusters)) for each in changes]}
            for clusters, changes in report.entries
        ],
    }


def _section_json(section: Section) -> dict[str, Any]:
    return {
        "event": section.event,
        "type": section.type,
        "owners": [{"name": name, "clusters": on} for name, on in section.owners.items()],
        "statements": [line._asdict() for line in section.lines],
    }


def _step_json(change: FoldedStep, clusters: int) -> dict[str, Any]:
    return {
        "action": change.step.action,
        "objects": _objects_json(change, clusters),
        "fields": [_field_json(field) for field in change.step.fields],
    }


def _objects_json(change: FoldedStep, clusters: int) -> list[dict[str, Any]]:
    """Lists a step's objects. One that is on fewer than `clusters` clusters says on which."""
    objects = []
    for (key, tenant), names in change.addresses.items():
        only = {"onlyOn": names} if len(names) < clusters else {}
        objects.append({**key._asdict(), "tenant": tenant, **only})
    return objects


def _field_json(field: FieldChange) -> dict[str, Any]:
    sides = {"old": field.old, "new": field.new}
    return {"path": field.path} | {k: json.loads(v) for k, v in sides.items() if v is not None}
