"""The phrases that messages are built from."""

import difflib
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from tenantry.lookups import built_once
from tenantry.passwords import without_passwords

# GitHub Actions and Azure Pipelines obey such a line, however far it is indented.
_CI_COMMAND = re.compile(r"^([^\S\n]*)(?=::[a-z]|##(?:vso)?\[)(.)", re.IGNORECASE | re.MULTILINE)


def visible(text: str) -> str:
    """Makes text safe to print as one line.

    It masks the passwords in URLs, and spells out line breaks, control and direction characters,
    and the first character of what a CI system would take for a command.
    """
    text = without_passwords(text)
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return _CI_COMMAND.sub(lambda found: f"{found[1]}\\x{ord(found[2]):x}", text)


def has_ci_command(text: str) -> bool:
    """Whether a CI system would take one of the text's lines for a command."""
    return ("::" in text or "##" in text) and _CI_COMMAND.search(text) is not None


def quoted(text: str) -> list[str]:
    """Turns what another program said into lines that cannot be taken for our own."""
    lines = text.rstrip().split("\n") if text.strip() else []
    return [visible(f"  | {line}".rstrip()) for line in lines]


def relayed(text: str) -> list[str]:
    """Returns the first line of another program's message as it is, and the others quoted."""
    first, _, rest = text.strip().partition("\n")
    return [visible(first), *quoted(rest)]


class Choices:
    """An index of valid names, which suggests the nearest one for each misspelled name.

    Comparing every unknown name with every known one would take the square of the time. So after
    the first few, a name is compared only with those that start or end most like it.
    """

    _SEARCHED_IN_FULL = 10
    _SEARCHED = 2000
    _FEW = 40
    _NEIGHBOURS = 4
    _LONGEST = 1000
    _SHOWN = 20

    def __init__(self, known: Iterable[str]) -> None:
        self._known = known
        self._remedies: dict[tuple[str, str | None], str] = {}

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self._known)

    @cached_property
    def _backwards(self) -> list[str]:
        return sorted(name[::-1] for name in self._names)

    def remedy(self, word: str, but: str | None = None) -> str:
        """Words the remedy for an unknown name: the nearest known one, or else the choices.

        The name `but` is never offered.
        """
        if (word, but) not in self._remedies:
            self._remedies[word, but] = self._worded(word, but)
        return self._remedies[word, but]

    def _worded(self, word: str, but: str | None) -> str:
        candidates = [name for name in self._candidates(word) if name != but]
        if nearest := candidates and difflib.get_close_matches(word, candidates, n=1):
            return f'did you mean "{nearest[0]}"?'
        shown = [name for name in self._names[: self._SHOWN + 1] if name != but][: self._SHOWN]
        if not shown:
            return "there are none"
        is_left_out = but is not None and but in self._around(self._names, but)
        more = len(self._names) - is_left_out - len(shown)
        return f"choose from {', '.join(shown)}" + (f" and {more} more" if more else "")

    def _candidates(self, word: str) -> Iterable[str]:
        """Returns the names that are worth comparing with a word."""
        asked = len(self._remedies)
        if asked >= self._SEARCHED or len(word) > self._LONGEST:
            return ()
        if asked < self._SEARCHED_IN_FULL or len(self._names) <= self._FEW:
            return self._names
        endings = self._around(self._backwards, word[::-1])
        return {*self._around(self._names, word), *(name[::-1] for name in endings)}

    def _around(self, ordered: list[str], word: str) -> list[str]:
        at = bisect_left(ordered, word)
        return ordered[max(at - self._NEIGHBOURS, 0) : at + self._NEIGHBOURS]


choices_in: Callable[[Iterable[str]], Choices] = built_once(Choices)
"""Gives the same Choices each time for one collection of names, which must never change."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Words the remedy for one unknown name. For many among many known ones, use `Choices`."""
    return Choices(known).remedy(word)


def some(names: Sequence[str], most: int = 4, *, total: int | None = None) -> str:
    """Lists the first few names and counts the rest, as in `a, b and 3 more`.

    `total` is how many there are, if `names` has only the first of them.
    """
    rest = (len(names) if total is None else total) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def count(number: int, noun: str) -> str:
    """A number with its noun, as in `1 tenant` or `2 tenants`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
