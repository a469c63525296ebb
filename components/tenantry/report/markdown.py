"""A report that fits in one GitHub comment.

Whatever came from users' files stands in a code span or block, where GitHub reads no Markdown,
HTML, link or mention.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from tenantry.report import words
from tenantry.report.changes import ClusterGroup, DiffReport, Notice, RiskGroup, Section
from tenantry.text import count, relayed, visible

# GitHub takes 65,536 characters. The rest is for the closing note and what a workflow adds.
MAX_BYTES = 62_000
MAX_LINE = 600
MAX_BLOCK_LINES = 80


def as_markdown(report: DiffReport, objects: bool = False) -> str:
    """The report in Markdown, cut to fit a comment, with a note on what was left out.

    Its objects are in a collapsed section, which `objects` opens.
    """
    page = _Page()
    page.add(f"### {_code_span(page.line(report.title))}\n\n**{words.headline(report)}**\n\n")
    # Failures and warnings get a share, so that they cannot crowd out the risks.
    page.notices("Failed", "failure", report.failures, MAX_BYTES // 4)
    # The summary is read first, but the risks get their room first.
    summary_at = len(page.parts)
    has_more = report.warnings or report.summary
    page.risks(report.risk_groups, MAX_BYTES * 3 // 4 if has_more else MAX_BYTES)
    page.notices("Warning", "warning", report.warnings, MAX_BYTES * 7 // 8)
    later, page.parts = page.parts[summary_at:], page.parts[:summary_at]
    page.summary(report.summary)
    page.block("Moves, which recreate nothing", "move", [*map(words.move, report.moves)])
    page.parts += later
    page.block("Notes", "note", [*map(words.note, report.notes)])
    if report.entries:
        total = count(sum(report.counts.values()), "object")
        page.parts.append(f"<details{' open' * objects}><summary>{total}</summary>\n\n")
        for entry in report.entries:
            page.entry(entry)
        page.parts.append("</details>\n\n")
    return "".join(page.parts) + page.closing_note()


class _Page:
    """A Markdown page that takes text until it is full, and counts what does not fit."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self._size = 0
        self._left_out: Counter[str] = Counter()
        self._shortened = False

    def add(self, text: str, limit: int = MAX_BYTES) -> bool:
        """Appends text if the page then stays within `limit` bytes, and says whether it did."""
        size = len(text.encode())
        if self._size + size > limit:
            return False
        self.parts.append(text)
        self._size += size
        return True

    def line(self, text: str) -> str:
        """Makes one line safe to show, and shortens it if it is too long."""
        text = visible(text)
        if len(text) <= MAX_LINE:
            return text
        self._shortened = True
        return f"{text[:MAX_LINE]}... ({len(text) - MAX_LINE:,} characters cut)"

    def lines(self, lines: Iterable[str]) -> str:
        """Joins lines for a code block, and cuts them off if there are too many."""
        listed = list(lines)
        if cut := len(listed[MAX_BLOCK_LINES:]):
            self._shortened = True
            listed[MAX_BLOCK_LINES:] = [f"      ... ({count(cut, 'line')} cut)"]
        return "".join(f"{self.line(line)}\n" for line in listed)

    def notices(self, heading: str, noun: str, notices: Sequence[Notice], limit: int) -> None:
        """Adds as many failures or warnings as fit within `limit`."""
        for clusters, message in notices:
            title = f"#### {heading} on {_code_span(self.line(words.clusters(clusters)))}\n\n"
            if not self.add(title + _code_block("text", self.lines(relayed(message))), limit):
                self._left_out[noun] += 1

    def summary(self, sections: Sequence[Section]) -> None:
        """Adds as many sections of the summary as fit, each as a list."""
        for section in sections:
            noun, names, verb = words.heading(section)
            who = f" {_code_span(self.line(names))}" if names else ""
            where = _code_span(self.line(words.clusters(section.clusters)))
            lines = [words.statement(line, section) for line in section.lines[:MAX_BLOCK_LINES]]
            items = "".join(f"- {_code_span(self.line(line))}\n" for line in lines)
            fits = self.add(f"**{noun}{who} {verb},** on {where}\n\n{items}\n")
            self._left_out["statement"] += len(section.lines) - (len(lines) if fits else 0)

    def risks(self, groups: Sequence[RiskGroup], limit: int) -> None:
        """Adds as many risks as fit within `limit`, worst first."""
        if not groups:
            return
        self.add("#### Risks\n\n")
        for index, group in enumerate(groups):
            subject = words.risk_subject(group)
            what = f"{_code_span(self.line(subject))} on " if subject else ""
            where = _code_span(self.line(words.clusters(group.clusters)))
            lines = [f"- **{words.DANGERS[group.danger]}:** {what}{where}"]
            lines += (
                f"  {_code_span(self.line(text))}" for text in group.messages[: words.MAX_MESSAGES]
            )
            if cut := len(group.messages[words.MAX_MESSAGES :]):
                lines.append(f"  and {cut:,} more, which `--format json` lists")
            if not self.add("\\\n".join(lines) + "\n", limit):
                self._left_out["risk"] = len(groups) - index
                break
        self.add("\n")

    def block(self, heading: str, noun: str, lines: Sequence[str]) -> None:
        """Adds some lines under a heading, if there are any and they fit."""
        if lines and not self.add(f"#### {heading}\n\n{_code_block('text', self.lines(lines))}"):
            self._left_out[noun] = len(lines)

    def entry(self, entry: ClusterGroup) -> None:
        """Adds the steps that a group of clusters shares, as many as fit on the page."""
        title = f"#### Objects on {_code_span(self.line(words.clusters(entry.clusters)))}\n\n"
        room = MAX_BYTES - self._size - len(title.encode()) - 2 * (MAX_LINE + 10)
        shown: list[str] = []
        for change in entry.changes if room > 0 else ():
            text = self.lines(words.change_lines(change, entry.clusters))
            room -= len(text.encode())
            if room < 0:
                break
            shown.append(text)
        fits = shown and self.add(title + _code_block("diff", "".join(shown)))
        self._left_out["change"] += len(entry.changes) - (len(shown) if fits else 0)

    def closing_note(self) -> str:
        """Says what was left out or shortened, if anything was."""
        cuts = [f"{count(n, noun)} left out" for noun, n in self._left_out.items() if n]
        cuts += ["long values shortened"] if self._shortened else []
        if not cuts:
            return ""
        return f"> **Cut to fit a comment:** {', '.join(cuts)}. `--format json` has everything.\n"


def _ticks(text: str, least: int) -> str:
    """A run of at least `least` backticks, longer than any in the text that it encloses."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code_span(text: str) -> str:
    ticks, pad = _ticks(text, 1), " " if "`" in text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _code_block(language: str, text: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}{fence}\n\n"
