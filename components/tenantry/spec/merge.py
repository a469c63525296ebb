"""The one merge rule, for a layer over earlier ones and for a namespace over its tenant."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Generic, TypeVar

T = TypeVar("T")

SUBJECT_LISTS = frozenset({"groups", "users", "serviceAccounts", "service_accounts"})
# Below these keys of a layer the data is someone else's, and a list named `users` is just a list.
FOREIGN_KEYS = frozenset({"vars", "addons"})


class Merger(ABC, Generic[T]):
    """Merges trees: maps merge by key, subject lists add up, and anything else replaces.

    A null replaces like any other value, and so removes what was inherited. A subclass says how
    to read and build its kind of tree: YAML nodes, or specs.
    """

    def merge(self, base: T, over: T, key: str = "", subjects_add: bool = True) -> T:
        """Returns `over` merged into `base`, which both stand under `key`. Changes neither."""
        old, new = self.content(base), self.content(over)
        if isinstance(old, dict) and isinstance(new, dict):
            entries = old | new
            for name, value in new.items():
                if name in old:
                    adds = subjects_add and _is_ours(key, name)
                    entries[name] = self.merge(old[name], value, name, adds)
            return self.build(base, over, entries)
        if (
            subjects_add
            and key in SUBJECT_LISTS
            and isinstance(old, list)
            and isinstance(new, list)
        ):
            return self.build(base, over, self._added_up([base, over]))
        return over

    def merge_each(
        self, base: T, later: Sequence[T], key: str = "", subjects_add: bool = True
    ) -> T:
        """Returns what merging `later` one by one would, without a copy of the result for each."""
        if len(later) == 1:
            return self.merge(base, later[0], key, subjects_add)
        for shape, trees in groupby(later, lambda tree: type(self.content(tree))):
            first, *rest = trees
            base = self.merge(base, first, key, subjects_add)
            is_alike = bool(rest) and type(self.content(base)) is shape
            if is_alike and shape is dict:
                by_name: dict[str, list[T]] = {}
                for tree in (base, *rest):
                    for name, value in self.content(tree).items():
                        by_name.setdefault(name, []).append(value)
                entries = {
                    name: self.merge_each(old, new, name, subjects_add and _is_ours(key, name))
                    for name, (old, *new) in by_name.items()
                }
                base = self.build(base, rest[-1], entries)
            elif is_alike and shape is list and subjects_add and key in SUBJECT_LISTS:
                base = self.build(base, rest[-1], self._added_up([base, *rest]))
            else:
                for tree in rest:
                    base = self.merge(base, tree, key, subjects_add)
        return base

    def _added_up(self, lists: Sequence[T]) -> list[T]:
        """Joins lists of subjects, each less those that an earlier list has."""
        joined: list[T] = []
        known: set[str] = set()
        for items in map(self.content, lists):
            # By `str`, since a faulty entry may be a map, which a set cannot hold.
            named = [(str(self.content(item)), item) for item in items]
            joined += [item for name, item in named if name not in known]
            known.update(name for name, _ in named)
        return joined

    @abstractmethod
    def content(self, tree: T) -> Any:
        """Returns a tree's top level: a dict or list of trees, or a scalar."""

    @abstractmethod
    def build(self, base: T, over: T, content: Any) -> T:
        """Returns the tree that holds `content`, the merged top level of `base` and `over`."""


def _is_ours(key: str, name: str) -> bool:
    """Whether the entry `name` of the map under `key` holds tenantry's own settings."""
    return bool(key) or name not in FOREIGN_KEYS
