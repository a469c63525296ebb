"""Keeps the index of a long list or map, for functions that are asked about it again and again."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_KEPT = 64


class _Identity(Generic[T]):
    """Stands for one very object as a key, at no cost however large that object is."""

    __slots__ = ("value",)

    def __init__(self, value: T) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def built_once(build: Callable[[T], R]) -> Callable[[T], R]:
    """Makes a function of one argument remember its results for the last few objects it was given.

    Those objects must never change, as the parts of a spec and of a parsed file do not.
    """

    @lru_cache(maxsize=_KEPT)
    def remembered(key: _Identity[T]) -> R:
        return build(key.value)

    return lambda value: remembered(_Identity(value))


set_of: Callable[[Iterable[str]], frozenset[str]] = built_once(frozenset)
"""Gives the names in a list that never changes as a set, the same one each time."""
