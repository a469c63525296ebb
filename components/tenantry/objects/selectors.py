"""Matches Kubernetes' label selectors against labels, and against each other."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tenantry.lookups import set_of
from tenantry.objects.lenient import maps, text, text_map, texts

_FEW = 16


class Requirement(NamedTuple):
    """One condition of a label selector, in the form of a `matchExpressions` entry."""

    key: str
    operator: str
    values: tuple[str, ...]

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        match self.operator:
            case "In":
                return self._names(labels.get(self.key))
            case "NotIn":
                return not self._names(labels.get(self.key))
            case "DoesNotExist":
                return self.key not in labels
        return self.key in labels

    def _names(self, value: str | None) -> bool:
        is_long = len(self.values) > _FEW and isinstance(value, str)
        return value in (set_of(self.values) if is_long else self.values)


Selector = tuple[Requirement, ...]
"""The requirements that labels must all meet. An empty selector matches everything."""


def parse_selector(value: Any) -> Selector:
    """Reads a manifest's `matchLabels` and `matchExpressions`."""
    labels = text_map(value, "matchLabels")
    found = [Requirement(key, "In", (label,)) for key, label in labels.items()]
    for entry in maps(value, "matchExpressions"):
        key, operator = text(entry, "key"), text(entry, "operator")
        found.append(Requirement(key, operator, texts(entry, "values")))
    return tuple(found)


def label_in(key: str, *values: str) -> Selector:
    """Returns the selector for objects whose label `key` has one of the values."""
    return (Requirement(key, "In", values),)


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    """Says whether the labels meet every requirement of the selector."""
    return all(requirement.is_met_by(labels) for requirement in selector)


def labels_for(selector: Selector, any_value: str) -> dict[str, str] | None:
    """Returns the fewest labels that a selector matches, or None if it contradicts itself.

    A label that only has to exist gets `any_value`.
    """
    labels = {}
    for key, operator, values in selector:
        if operator in ("In", "Exists") and key not in labels:
            same_key = tuple(each for each in selector if each.key == key)
            named = (value for each in same_key for value in each.values)
            fitting = (v for v in (*values, *named, any_value) if selects(same_key, {key: v}))
            labels[key] = next(fitting, "")
    return labels if selects(selector, labels) else None


class LabelIndex:
    """The labels of many objects, kept so that a selector need not be tried on each of them."""

    def __init__(self, labels: Iterable[Mapping[str, str]]) -> None:
        self._labels = list(labels)
        self._positions: dict[tuple[str, str | None], list[int]] = {}
        """By a label's key and value, and by its key and None."""
        for position, each in enumerate(self._labels):
            for key, value in each.items():
                self._positions.setdefault((key, str(value)), []).append(position)
                self._positions.setdefault((key, None), []).append(position)

    def selected(self, selector: Selector) -> list[int]:
        """Returns the positions of the labels that a selector matches, in order."""
        narrowed = [
            [self._positions.get((key, v), []) for v in (values if operator == "In" else (None,))]
            for key, operator, values in selector
            if operator in ("In", "Exists")
        ]
        candidates: Iterable[int] = range(len(self._labels))
        if narrowed:
            fewest = min(narrowed, key=lambda lists: sum(map(len, lists)))
            candidates = sorted(set[int]().union(*fewest))
        return [at for at in candidates if selects(selector, self._labels[at])]


def includes(outer: Selector, inner: Selector) -> bool:
    """Says whether `outer` matches every set of labels that `inner` matches."""
    for wanted in outer:
        given = tuple(each for each in inner if each.key == wanted.key)
        # A label is absent, has one of the values named, or has any other: "/" is no valid value.
        values = {"/"}.union(wanted.values, *(each.values for each in given))
        for labels in ({}, *({wanted.key: value} for value in values)):
            if selects(given, labels) and not wanted.is_met_by(labels):
                return False
    return True


class SelectorIndex:
    """Many selectors, kept so that those which match some labels are quickly found."""

    def __init__(self, selectors: Iterable[Selector]) -> None:
        self._positions: dict[Selector, list[int]] = {}
        for position, selector in enumerate(selectors):
            self._positions.setdefault(selector, []).append(position)
        demands = {
            selector: [[(key, v) for v in values] for key, op, values in selector if op == "In"]
            for selector in self._positions
        }
        counts = Counter(label for own in demands.values() for labels in own for label in labels)
        # Each is filed under the rarest label that it demands, or under None if it demands none.
        self._filed: dict[tuple[str, str] | None, list[Selector]] = {}
        for selector, own in demands.items():
            rarest = min(own, key=lambda labels: sum(counts[e] for e in labels), default=[None])
            for label in set(rarest):
                self._filed.setdefault(label, []).append(selector)

    def selecting(self, labels: Mapping[str, str]) -> Iterator[int]:
        """Yields the positions of the selectors that match these labels, in any order."""
        for label in (None, *labels.items()):
            for selector in self._filed.get(label, ()):
                if selects(selector, labels):
                    yield from self._positions[selector]
