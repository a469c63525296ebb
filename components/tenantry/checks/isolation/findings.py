"""The results of the isolation proof, and how they are located in the files and printed."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tenantry.errors import Problem, format_path
from tenantry.text import visible

Locate = Callable[[Iterable[Problem]], list[Problem]]
"""Adds the file and line to problems, as a resolved cluster's `tree.locate` does."""

UNDER_AUDIT = "audit"
"""The kind of the exception that each namespace under audit is."""
REPEATS = 10
"""How many findings of one kind are printed as text."""


class Cover(NamedTuple):
    """The `sharing` entry, less its reason, that would let a finding pass in one namespace."""

    namespace: str
    entry: dict[str, Any]


@dataclass(frozen=True)
class Finding:
    """A breach of isolation, and the chain of links that shows how it is possible."""

    summary: Problem
    chain: Sequence[Problem] = ()
    kind: str = ""
    """One of the kinds that docs/isolation.md lists, such as `cross-tenant`."""
    tenant: str = ""
    """The tenant that can do it. Empty if anyone can, or no single tenant."""
    remedy: str = ""
    reason: str = ""
    """The reason that an exception was declared with. The summary ends with it."""
    cover: Cover | None = field(default=None, compare=False)
    """Set where the breach comes from a tenant's members or settings, and may be declared."""

    def located(self, locate: Locate) -> "Finding":
        """Returns a copy whose summary and chain have their files and lines."""
        chain = tuple(_located(link, locate) for link in self.chain)
        return replace(self, summary=_located(self.summary, locate), chain=chain)

    @property
    def headline(self) -> str:
        """The summary as one printable line."""
        return problem_line(self.summary)

    def __str__(self) -> str:
        links = [f"  {number}. {problem_line(link)}" for number, link in enumerate(self.chain, 1)]
        remedy = [f"  fix: {visible(self.remedy)}"] if self.remedy else []
        return "\n".join([self.headline, *links, *remedy])

    def as_json(self) -> dict[str, Any]:
        """Returns the finding as `tenantry check --format json` prints it."""
        return {
            "kind": self.kind,
            "tenant": self.tenant or None,
            **problem_json(self.summary),
            "chain": [problem_json(link) for link in self.chain],
            "remedy": self.remedy or None,
            "reason": self.reason or None,
        }


@dataclass(frozen=True)
class Edge:
    """One tenant's way into another. A `source` of "*" stands for many tenants, or for anyone."""

    source: str
    target: str
    kind: str
    """Either `access` or `network`."""
    declared: bool
    reason: str = ""


@dataclass(frozen=True)
class Verdict:
    """All that the isolation proof found in one cluster."""

    findings: Sequence[Finding] = ()
    """The breaches of isolation, each of which stops a deploy."""
    exceptions: Sequence[Finding] = ()
    """The breaches that were declared with a reason. They pass, but are still shown."""
    warnings: Sequence[Problem] = ()
    """Doubts that stop nothing, such as a declaration that nothing uses."""
    edges: Sequence[Edge] = ()

    @property
    def audited(self) -> list[str]:
        """The tenants that have a namespace under audit, and so are not isolated."""
        return sorted({each.tenant for each in self.exceptions if each.kind == UNDER_AUDIT})

    def located(self, locate: Locate) -> "Verdict":
        """Returns a copy in which everything has its file and line, ready to print."""
        return Verdict(
            [finding.located(locate) for finding in self.findings],
            [exception.located(locate) for exception in self.exceptions],
            [_located(warning, locate) for warning in self.warnings],
            self.edges,
        )


def capped(findings: Iterable[Finding]) -> list[Finding]:
    """Keeps the first `REPEATS` findings of each kind, and adds one that counts the rest."""
    seen: Counter[str] = Counter()
    kept = []
    for finding in findings:
        seen[finding.kind] += 1
        if seen[finding.kind] <= REPEATS:
            kept.append(finding)
    for kind, count in seen.items():
        if count > REPEATS:
            message = (
                f"and {count - REPEATS:,} more of the kind {kind}; "
                "`tenantry check --format json` lists them all"
            )
            kept.append(Finding(Problem(message), kind=kind))
    return kept


def problem_json(problem: Problem) -> dict[str, Any]:
    """Returns a problem's message, file, line and path, for JSON output."""
    file, line = problem.place or (None, None)
    path = format_path(problem.path) or None
    message = "\n".join((problem.message, *problem.details))
    return {"message": message, "file": file, "line": line, "path": path}


def _located(problem: Problem, locate: Locate) -> Problem:
    """Adds a problem's file and line. One with no path, which no file caused, stays as it is."""
    return locate([problem])[0] if problem.path else problem


def problem_line(problem: Problem) -> str:
    """Words a problem as one printable line, which starts with its file and line if known."""
    return visible(f"{problem.place}: {problem.message}" if problem.place else str(problem))
