"""Puts profiles or tiers in order: each after those that it extends, and each once."""

from collections.abc import Iterator, Mapping

from tenantry.errors import Problem
from tenantry.fleet.nodes import Node
from tenantry.text import Choices

MAX_CHAIN = 50


class Extensions:
    """Which profiles, or tiers, extend which. `kind` is "profile" or "tier".

    An unknown name, a cycle or too long a chain in the files is added to `problems`.
    """

    def __init__(self, kind: str, files: Mapping[str, Node], problems: list[Problem]) -> None:
        self._kind, self._files, self._choices = kind, files, Choices(files)
        self._bases: dict[str, list[str]] = {}
        """What each file extends, less the entries that are faulty."""
        self._depths: dict[str, int] = {}
        """The length of the longest chain that starts at each file."""
        self.incomplete: set[str] = set()
        """The files that lack some of what they extend, because of a fault."""
        for name in files:
            if name not in self._bases:
                problems += self._follow(name)

    def in_order(self, names: Node | None, problems: list[Problem]) -> list[str]:
        """Returns the files that `names` lists and those they extend, each after what it extends.

        An unknown name in the list is added to `problems`.
        """
        ordered: dict[str, None] = {}

        def visit(name: str) -> None:
            if name not in ordered:
                for base in self._bases[name]:
                    visit(base)
                ordered[name] = None

        for entry in _names(names):
            if entry.value in self._files:
                visit(str(entry.value))
            else:
                problems.append(self._unknown(entry))
        return list(ordered)

    def _follow(self, start: str) -> Iterator[Problem]:
        """Notes what a file extends, directly or not. A chain may be too long for recursion."""
        chain: list[str] = []
        positions: dict[str, int] = {}
        pending: dict[str, list[Node]] = {}

        def enter(name: str) -> None:
            positions[name], self._bases[name], self._depths[name] = len(chain), [], 1
            pending[name] = _names(self._files[name].child("extends"))[::-1]
            chain.append(name)

        enter(start)
        while chain:
            name = chain[-1]
            if not pending[name]:
                del positions[chain.pop()]
                continue
            entry = pending[name][-1]
            base = str(entry.value)
            if base in self._files and base not in self._bases:
                enter(base)
                continue
            pending[name].pop()
            if base not in self._files:
                fault = self._unknown(entry)
            elif base in positions and len(chain) - positions[base] <= MAX_CHAIN:
                fault = self._cycle(chain[positions[base] :])
            elif base in positions or self._depths[base] >= MAX_CHAIN:
                message = f"{self._kind}s extend {self._kind}s more than {MAX_CHAIN} deep"
                fault = Problem(f"{message}; flatten them", place=entry.place)
            else:
                self._bases[name].append(base)
                self._depths[name] = max(self._depths[name], self._depths[base] + 1)
                if base in self.incomplete:
                    self.incomplete.add(name)
                continue
            self.incomplete.add(name)
            yield fault

    def _unknown(self, entry: Node) -> Problem:
        """Returns the problem for an entry that names no file."""
        name, remedy = entry.value, self._choices.remedy(entry.value)
        if not remedy.endswith("?"):
            remedy = f"add {self._kind}s/{name}.yaml" + (f", or {remedy}" if self._files else "")
        return Problem(f'there is no {self._kind} "{name}"; {remedy}', place=entry.place)

    def _cycle(self, names: list[str]) -> Problem:
        """Returns the problem for files that extend each other, the same from any of them."""
        start = names.index(min(names))
        cycle = " -> ".join([*names[start:], *names[: start + 1]])
        message = f"{self._kind}s extend each other: {cycle}; remove one of these links"
        return Problem(message, place=self._files[names[start]].place_of(("extends",)))


def _names(listed: Node | None) -> list[Node]:
    """Returns the entries of a list that are text. The others are reported with its file."""
    return [entry for entry in (listed.items if listed else ()) if isinstance(entry.value, str)]
