"""The report of a diff or a preview, for a terminal."""

from collections.abc import Iterator, Sequence

from tenantry.report import words
from tenantry.report.changes import DiffReport
from tenantry.text import relayed, visible

_LONGEST_RISK = 1000
_COLORS = {"+": 32, "-": 31, "!": 35, "~": 33}


def as_text(report: DiffReport, color: bool = False, objects: bool = False) -> str:
    """The report as plain text. `color` adds terminal colors, and `objects` each changed field."""

    def paint(line: str, code: int | None) -> str:
        """Wraps a line in the ANSI style `code`, if there is one and color is on."""
        return f"\x1b[{code}m{line}\x1b[0m" if color and code else line

    return "".join(f"{paint(line, code)}\n" for line, code in _lines(report, objects))


def _lines(report: DiffReport, objects: bool) -> Iterator[tuple[str, int | None]]:
    """Yields each line of the report, with the number of its terminal style."""
    for heading, notices in (("FAILED", report.failures), ("Warning", report.warnings)):
        for notice in notices:
            yield f"{heading} on {words.clusters(notice.clusters)}", 1
            yield from ((f"  {line}", None) for line in relayed(notice.message))
            yield "", None
    for section in report.summary:
        sign, title = (
            words.EVENT_SIGNS[section.event],
            " ".join(filter(None, words.heading(section))),
        )
        yield f"{sign} {title}, on {words.clusters(section.clusters)}", _COLORS[sign]
        yield from ((f"    {words.statement(line, section)}", None) for line in section.lines)
        yield "", None
    if report.moves:
        yield "Moves, which recreate nothing", 1
        yield from ((f"  {words.move(each)}", None) for each in report.moves)
        yield "", None
    if report.risks:
        yield "Risks", 1
        for group in report.risk_groups:
            what = f"{words.risk_subject(group)}, on " if group.changes else ""
            yield f"  {words.DANGERS[group.danger]}: {what}{words.clusters(group.clusters)}", 31
            messages = [visible(message) for message in group.messages]
            yield from (
                (f"      {each}", None) for each in (messages if objects else _few(messages))
            )
        yield "", None
    for entry in report.entries if objects else ():
        yield f"Objects on {words.clusters(entry.clusters)}", 1
        for change in entry.changes:
            for line in words.change_lines(change, entry.clusters):
                yield f"  {line}", _COLORS.get(line[0])
        yield "", None
    yield from ((words.note(each), None) for each in report.notes)
    if report.entries and not objects:
        yield "Add --objects to see each object and field.", None
    yield words.headline(report), 1


def _few(messages: Sequence[str]) -> Iterator[str]:
    """Yields as much of an object's risks as can be read, and says how much more there is."""
    for text in messages[: words.MAX_MESSAGES]:
        cut = len(text) - _LONGEST_RISK
        yield (
            f"{text[:_LONGEST_RISK]}... (--objects shows {cut:,} more characters)"
            if cut > 0
            else text
        )
    if more := len(messages[words.MAX_MESSAGES :]):
        yield f"and {more:,} more, which --objects shows"
