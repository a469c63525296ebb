"""Reads manifests of any shape. What the API server would refuse is passed over."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tenantry.errors import SpecPath
from tenantry.objects.kinds import dig
from tenantry.objects.model import Body, KubeObject


def maps(value: Any) -> list[tuple[int, Body]]:
    """A list's entries, with their positions. The API server reads a null entry as an empty one."""
    entries = value if isinstance(value, list) else ()
    return [(index, e if isinstance(e, dict) else {}) for index, e in enumerate(entries)]


def text(value: Any) -> str:
    return "" if value is None else str(value)


def texts(value: Any) -> tuple[str, ...]:
    return tuple(map(text, value)) if isinstance(value, list) else ()


def is_manifest(obj: KubeObject) -> bool:
    """Whether a user wrote it as it stands."""
    return obj.origin[-2:-1] == ("manifests",)


def path_in(obj: KubeObject, *below: str | int) -> SpecPath:
    """The line within a user's manifest, or else the setting that made the object."""
    return (*obj.origin, *below) if is_manifest(obj) else obj.origin


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def holds(self, labels: Mapping[str, str]) -> bool:
        match self.operator:
            case "In":
                return labels.get(self.key) in self.values
            case "NotIn":
                return labels.get(self.key) not in self.values
            case "DoesNotExist":
                return self.key not in labels
        return self.key in labels


Selector = tuple[Requirement, ...]


def selector(value: Any) -> Selector:
    labels = dig(value, "matchLabels")
    pairs = labels.items() if isinstance(labels, dict) else ()
    found = [Requirement(key, "In", (text(label),)) for key, label in pairs]
    for _, entry in maps(dig(value, "matchExpressions")):
        key, operator = text(entry.get("key")), text(entry.get("operator"))
        found.append(Requirement(key, operator, texts(entry.get("values"))))
    return tuple(found)


def selects(requirements: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.holds(labels) for requirement in requirements)
