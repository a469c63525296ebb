"""What the benchmark's rows share: their settings, their runs, and the figures that they give."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.measure import Run


@dataclass(frozen=True)
class Figure:
    """A measured figure, with the bounds that it is meant to keep, if any."""

    what: str
    value: float
    at_most: float = float("inf")
    at_least: float = 0

    @property
    def holds(self) -> bool:
        return self.at_least <= self.value <= self.at_most


@dataclass
class Bench:
    """One run of the benchmark."""

    folder: Path
    scale: float
    repeats: int
    runs: dict[str, list[Run]] = field(default_factory=dict)

    def scaled(self, count: int) -> int:
        """Multiplies a size by `--scale`."""
        return max(1, round(count * self.scale))

    def series(self, label: str, once: Callable[[], Run], slow: bool = False) -> list[Run]:
        """Repeats a measurement, unless it is `slow`, and returns its runs."""
        while len(self.runs.get(label, ())) < (1 if slow else self.repeats):
            self.note(label, once())
        return self.runs[label]

    def note(self, label: str, run: Run) -> Run:
        """Keeps one run, such as a first deploy, which cannot be repeated on the same cluster."""
        self.runs.setdefault(label, []).append(run)
        print(f"{label}: {run.seconds:.2f} s", file=sys.stderr)
        return run
