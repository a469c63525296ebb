"""The output of `tenantry up`: progress on stderr, and the result on stdout."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tenantry.objects.model import Key
from tenantry.plan.holds import HELD
from tenantry.report.output import json_text
from tenantry.report.table import as_table
from tenantry.rollout.deploy import Outcome
from tenantry.text import visible

_COUNTS = ("created", "updated", "replaced", "deleted", "kept", "unchanged")
_SECONDS_BETWEEN_LINES = 10
_SHOWN = 20


def say(line: str) -> None:
    """Writes a line to stderr in one call, so that the lines of several threads do not mix."""
    sys.stderr.write(f"{line}\n")


@contextmanager
def progress(outcomes: Callable[[], Sequence[Outcome]]) -> Iterator[None]:
    """Shows how far each running deploy is: redrawn on a terminal, and now and then in a log."""

    def lines() -> list[str]:
        """A line for each running deploy, with how many objects are done once the first is."""
        running = ((o.name, *o.tally.progress) for o in outcomes() if o.status == "running")
        return [
            f"{name}: {done:,} of {total:,} objects" if done else f"{name}: checking"
            for name, done, total in running
        ]

    if sys.stderr.isatty():
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        console = Console(stderr=True)
        with Live(console=console, transient=True, get_renderable=lambda: Text("\n".join(lines()))):
            yield
        return

    finished = threading.Event()

    def print_now_and_then() -> None:
        while not finished.wait(_SECONDS_BETWEEN_LINES):
            for line in lines():
                say(line)

    threading.Thread(target=print_now_and_then, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _tells_extent(outcome: Outcome) -> bool:
    """Whether to say how much Pulumi ran. A full run's reason would seem to explain an error."""
    if outcome.extent is None:
        return False
    return outcome.extent.kind != "full" or not outcome.error or outcome.is_partial


def print_outcome(outcome: Outcome) -> None:
    """Says on stderr how one stack's deploy ended, with its warnings and error."""
    took = "" if outcome.status == "skipped" else f" after {outcome.seconds:.0f} s"
    lines = [f"{outcome.name}: {_result(outcome)}{took}"]
    if _tells_extent(outcome):
        lines.append(f"  {visible(str(outcome.extent))}")
    if outcome.recovered:
        lines.append(f"  The state was out of date on {outcome.recovered:,} of the objects.")
    warnings = list(dict.fromkeys(outcome.tally.warnings))
    lines += [f"  warning: {visible(warning)}" for warning in warnings[:_SHOWN]]
    if len(warnings) > _SHOWN:
        lines.append(f"  and {len(warnings) - _SHOWN:,} more, which --format json lists")
    lines += [f"  {visible(note)}" for note in dict.fromkeys(outcome.tally.notes)]
    lines += [f"  {visible(line)}" for line in (outcome.error or "").splitlines()]
    say("\n".join(lines))


def print_previewed(cluster: str, has_failed: bool, outcomes: Sequence[Outcome]) -> None:
    """Says on stderr that a cluster's preview has ended, and how much of each stack Pulumi ran."""
    lines = [f"{cluster}: {'failed' if has_failed else 'previewed'}"]
    for outcome in filter(_tells_extent, outcomes):
        stack = f"{outcome.stack}: " if outcomes[1:] or outcome.team else ""
        lines.append(f"  {stack}{visible(str(outcome.extent))}")
    say("\n".join(lines))


def as_text(outcomes: Sequence[Outcome]) -> str:
    """The closing table, followed by what was pruned and what is orphaned."""
    has_teams = any(outcome.team for outcome in outcomes)
    where = ("CLUSTER", "STACK") if has_teams else ("CLUSTER",)
    counts = (*_COUNTS, "moved") if has_teams else _COUNTS
    rows = [[*where, "WAVE", "RESULT", *map(str.upper, counts), "TIME"]]
    for outcome in outcomes:
        figures = [*(f"{outcome.tally.counts[n]:,}" for n in counts), f"{outcome.seconds:.0f} s"]
        shown = ["-"] * len(figures) if outcome.status == "skipped" else figures
        names = (outcome.cluster, outcome.stack)[: len(where)]
        rows.append([*names, str(outcome.wave), _result(outcome), *shown])
    lines = [as_table(rows)]
    for outcome in outcomes:
        lines += _listing(f"Pruned from {outcome.name}:", outcome.pruned)
        heading = f"Orphans on {outcome.name}, which are in neither its files nor its state:"
        lines += _listing(heading, outcome.orphans)
    if any(outcome.orphans for outcome in outcomes):
        lines += [
            "",
            "Put an orphan back in the files to manage it again, or delete it with `--prune`.",
            "What holds data, and all in an orphaned namespace, is left for you to delete.",
        ]
    return "\n".join(lines)


def _result(outcome: Outcome) -> str:
    """How a stack's deploy ended, in a word or two."""
    return "partly deployed" if outcome.is_partial else outcome.status


def _listing(heading: str, keys: Sequence[Key]) -> list[str]:
    """A heading with its objects below it, or nothing if there are none."""
    return ["", heading, *(f"  {visible(str(key))}" for key in keys)] if keys else []


def as_json(outcomes: Sequence[Outcome]) -> str:
    """The result of every cluster's deploy as JSON, in sum and for each of its stacks."""
    by_cluster: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        by_cluster.setdefault(outcome.cluster, []).append(outcome)
    clusters = [
        {
            "name": name,
            "wave": own[0].wave,
            **_sum_json(own),
            "stacks": [_stack_json(one) for one in own],
        }
        for name, own in by_cluster.items()
    ]
    ok = all(outcome.status == "deployed" for outcome in outcomes)
    return json_text({"ok": ok, "clusters": clusters})


def _stack_json(outcome: Outcome) -> dict[str, Any]:
    """One stack's outcome, with how much of it Pulumi ran."""
    extent = outcome.extent
    run = {"run": extent and extent.kind, "reason": extent and extent.reason}
    return {"name": outcome.stack, "team": outcome.team, **run, **_sum_json([outcome])}


def _sum_json(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The outcomes of some stacks together. Their status is the worst one's."""
    tallies, statuses = [each.tally for each in outcomes], {each.status for each in outcomes}
    errors = (
        f"the stack {each.stack}: {each.error}" if each.team and outcomes[1:] else each.error
        for each in outcomes
        if each.error
    )
    held = dict.fromkeys(text for tally in tallies for text in tally.held)
    return {
        "status": next((each for each in ("failed", "skipped") if each in statuses), "deployed"),
        "seconds": round(sum(each.seconds for each in outcomes), 1),
        "counts": {name: sum(tally.counts[name] for tally in tallies) for name in _COUNTS},
        "moved": sum(tally.counts["moved"] for tally in tallies),
        "recovered": sum(each.recovered for each in outcomes),
        "orphans": [key._asdict() for each in outcomes for key in each.orphans],
        "pruned": [key._asdict() for each in outcomes for key in each.pruned],
        "warnings": list(dict.fromkeys(text for tally in tallies for text in tally.warnings)),
        "notes": list(dict.fromkeys(text for tally in tallies for text in tally.notes)),
        "held": [text.removeprefix(HELD) for text in held],
        "error": "\n".join(errors) or None,
    }
