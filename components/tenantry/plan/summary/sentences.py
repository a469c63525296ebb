"""The sentences of a summary, and how those that differ only in a list are made one."""

import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tenantry.text import some

MOST_LISTED = 12


class Topic(enum.IntEnum):
    """What a sentence is about, in the order in which a reviewer reads them."""

    NAMESPACES = enum.auto()
    LIFECYCLE = enum.auto()
    MEMBERS = enum.auto()
    ACCESS = enum.auto()
    CONNECTIONS = enum.auto()
    SIZE = enum.auto()
    OPERATORS = enum.auto()
    SETTINGS = enum.auto()
    OBJECTS = enum.auto()


class Sentence(NamedTuple):
    """`start`, a list of `items`, and `end`. In `start`, `(s)` is an s if there are several."""

    topic: Topic
    start: str
    items: tuple[str, ...] = ()
    end: str = ""
    is_local: bool = True
    """Whether it is about the namespace of its object, and not about the whole tenant."""


class Told(NamedTuple):
    """What is said of one step. Whatever this leaves out is named as it is."""

    sentences: Sequence[Sentence] = ()
    fields: tuple[str, ...] = ()
    """How the paths start of the changed fields that the sentences account for."""
    is_implied: bool = False
    """Whether the object comes or goes as a matter of course, with something else that is told."""


def joined(sentences: Iterable[Sentence]) -> Iterator[tuple[Topic, str]]:
    """Words the sentences, with the items of those that start and end alike in one list."""
    alike: dict[tuple[Topic, str, str], dict[str, None]] = {}
    for topic, start, items, end, _ in sentences:
        alike.setdefault((topic, start, end), {}).update(dict.fromkeys(items))
    for (topic, start, end), found in alike.items():
        if found and start.endswith("(s) "):
            start = start.removesuffix("(s) ") + ("s " if len(found) > 1 else " ")
        yield topic, f"{start}{listed(found)}{end}"


def listed(items: Iterable[str]) -> str:
    """Lists as many items as a line can take, and counts the rest."""
    return some(list(items), MOST_LISTED)
