"""The two ways that tenantry says no, and the problems that they carry."""

import difflib
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

SpecPath = tuple[str | int, ...]


class Place(NamedTuple):
    file: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Problem(NamedTuple):
    """One fault. `path` leads to it in the spec, and `place` in the user's files."""

    message: str
    path: SpecPath = ()
    place: Place | None = None

    def __str__(self) -> str:
        parts = (self.place, format_path(self.path), self.message)
        text = ": ".join(str(part) for part in parts if part)
        return "\n".join(map(visible, text.split("\n")))


class TenantryError(Exception):
    """Problems for the user to read, with no traceback."""

    exit_code = 1

    def __init__(self, problems: str | Iterable[Problem]) -> None:
        found = [Problem(problems)] if isinstance(problems, str) else problems
        self.problems = tuple(dict.fromkeys(found))
        super().__init__("\n".join(map(str, self.problems)))


class BadInput(TenantryError):
    """The files, specs or arguments are wrong."""

    exit_code = 2


class Refusal(TenantryError):
    """The input is well formed, but acting on it is unsafe or impossible."""


def visible(text: str) -> str:
    """One line in which escapes, line breaks and direction marks are spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def format_path(path: SpecPath) -> str:
    text = ""
    for step in path:
        if isinstance(step, int):
            text += f"[{step}]"
        elif not step or any(character in step for character in '.[]" '):
            text += f"[{json.dumps(step, ensure_ascii=False)}]"
        else:
            text += f".{step}" if text else step
    return text


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else the choices."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f'did you mean "{nearest[0]}"?'
    if not choices:
        return "there are none"
    return f"choose from {some(choices, 20)}"


def some(names: Sequence[str], most: int = 4) -> str:
    """The first few, and a count of the rest."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
