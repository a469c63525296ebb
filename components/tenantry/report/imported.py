"""The output of `tenantry import`."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from tenantry.fleet.yaml_in import shown
from tenantry.live.importing.model import Note, nested
from tenantry.live.importing.run import ImportResult
from tenantry.objects.yaml_out import flow_line
from tenantry.report.output import json_text
from tenantry.report.table import as_table
from tenantry.text import count, some, visible

_WIDTH = 100
_LEAVING_CAPSULE = (
    "Do not delete a Capsule Tenant or its CRD yet, as that deletes its namespaces. First scale "
    "Capsule's controller to 0 and delete its webhook configurations. Then remove each Tenant's "
    "finalizers, and run `kubectl delete tenants.capsule.clastix.io NAME --cascade=orphan`. "
    "Uninstall Capsule once no Namespace has an ownerReference to a Tenant."
)


def as_text(result: ImportResult, stacks: Path, is_written: bool) -> str:
    """Lists the files, what is not in them and what to look at, and ends with the next steps."""
    notes = result.notes
    sections = [
        _files(result, is_written),
        _section("Skipped", notes.skipped),
        _section("Not imported, as the files would not pass `check`", notes.refused),
        _section("Not expressed in the files, and left in the cluster", notes.unexpressed),
        _section("To review", notes.review),
    ]
    if steps := next_steps(result, stacks, is_written):
        numbered = (_wrapped(step, f"  {n}. ", "     ") for n, step in enumerate(steps, 1))
        sections.append("\n".join(["Next steps:", *numbered]))
    return "\n\n".join(filter(None, sections))


def as_json(result: ImportResult, stacks: Path, is_written: bool) -> str:
    """Gives the same as `as_text`, with every note on its own."""
    draft, notes = result.draft, result.notes
    common = draft.common_file and {
        "file": shown(draft.common_file),
        "values": nested(draft.common),
    }
    tenants = [
        {"name": t.name, "file": shown(file), "source": t.source, "namespaces": [*t.namespaces]}
        for file, t in result.tenants.items()
    ]
    lists = {
        key: [note._asdict() for note in dict.fromkeys(getattr(notes, key))]
        for key in ("skipped", "refused", "unexpressed", "review")
    }
    return json_text(
        {
            "cluster": result.cluster,
            "written": is_written and bool(draft.files),
            "files": list(map(shown, draft.files)),
            "tenants": tenants,
            "common": common,
            "hosting": {
                "keys": result.hosting,
                "written": is_written and result.is_hosting_drafted,
            },
            **lists,
            "nextSteps": next_steps(result, stacks, is_written),
        }
    )


def next_steps(result: ImportResult, stacks: Path, is_written: bool) -> list[str]:
    """Returns what the user does from here, in order."""
    if not result.tenants:
        return []
    if not is_written:
        return ["Run this again without --dry-run, to write the files."]
    where = result.cluster
    if stacks != Path("stacks"):
        where += f" --stacks {shlex.quote(str(stacks))}"
    is_granted = any(p == ("enforcement",) for t in result.tenants.values() for p, _ in t.granted)
    file = shown(result.cluster_file) if is_granted else "each tenant's file"
    steps = [
        f"Read the files, and deploy them with `tenantry up {where}`. They take nothing away.",
        f"Run `tenantry impact {where}` to see what enforcing would break, and mend that.",
        f"Remove `enforcement: audit` from {file}, a tenant at a time, and deploy.",
        "Delete the old RoleBindings, quotas, LimitRanges and NetworkPolicies that the files now "
        "express. Until then they hold too, so removing a member from a file revokes nothing.",
    ]
    if any(tenant.is_capsules for tenant in result.tenants.values()):
        steps.insert(3, _LEAVING_CAPSULE)
    if result.hosting and not result.is_hosting_drafted:
        lines = " and ".join(f"`{flow_line((key,), each)}`" for key, each in result.hosting.items())
        steps.insert(0, f"Set {lines} in {shown(result.cluster_file)}, to match the cluster.")
    return steps


def _files(result: ImportResult, is_written: bool) -> str:
    if not result.tenants:
        return f"{result.cluster}: no namespace was imported, and no file changed."
    rows = [
        [shown(file), some(list(tenant.namespaces), 6)] for file, tenant in result.tenants.items()
    ]
    rows += [
        [shown(file), "; ".join(_holds(result, file))]
        for file in result.draft.files
        if file not in result.tenants
    ]
    namespaces = count(sum(len(each.namespaces) for each in result.tenants.values()), "namespace")
    verb = "imported" if is_written else "would import"
    heading = f"{result.cluster}: {verb} {namespaces} as {count(len(result.tenants), 'tenant')}."
    return f"{heading}\n{textwrap.indent(as_table(rows), '  ')}"


def _holds(result: ImportResult, file: Path) -> Iterator[str]:
    """Says what an import has put in the cluster's file, or in a tier's."""
    if file == result.cluster_file and result.is_hosting_drafted:
        yield ", ".join(result.hosting)
    if file == result.draft.common_file:
        yield f"what all share ({', '.join(sorted(nested(result.draft.common)))})"
    if file == result.cluster_file and any(each.granted for each in result.tenants.values()):
        yield "what a ceiling forbids in a tenant's file"


def _section(title: str, notes: Sequence[Note]) -> str:
    """Lists notes, with all the subjects of one message before it."""
    subjects: dict[str, list[str]] = {}
    for note in dict.fromkeys(notes):
        subjects.setdefault(note.message, []).append(note.subject)
    lines = [f"{title}:"] if notes else []
    for message, names in subjects.items():
        lines.append(_wrapped(f"{'; '.join(names)}: {message}", "  ", "      "))
    return "\n".join(lines)


def _wrapped(text: str, first: str, later: str) -> str:
    lines = textwrap.wrap(
        visible(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(map(visible, lines))
