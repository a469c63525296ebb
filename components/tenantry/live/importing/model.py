"""What the steps of an import hand to each other."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tenantry.errors import SpecPath
from tenantry.objects.namespace import BUILT_IN_ROLES
from tenantry.spec.merge import SUBJECT_LISTS

Settings = dict[SpecPath, Any]
"""A tenant's values, each by its path, as in `("quota", "pods")`, so that they compare one by one.

A member is the last step of a path, as in `("owners", "groups", "admins")`, and has the value True.
An entry of `network` or `sharing` is one value.
"""

_LONGEST_NAME = 63
_DEPTHS: Mapping[str | int, int] = {"sharing": 2, "network": 3, "operators": 2, "namespaces": 2}


class Note(NamedTuple):
    """Something to tell the user about an object, a namespace or a tenant."""

    subject: str
    message: str


@dataclass
class ImportNotes:
    """All that an import has to tell, but for the tenants that it writes."""

    skipped: list[Note] = field(default_factory=list)
    """The namespaces that are not for a new tenant."""
    refused: list[Note] = field(default_factory=list)
    """The tenants whose files could not be made to pass `check`."""
    unexpressed: list[Note] = field(default_factory=list)
    """What the cluster has, and the files do not."""
    review: list[Note] = field(default_factory=list)
    """What the files have and the cluster does not, and other things to look at."""


@dataclass
class ImportedTenant:
    """A tenant that is to be written."""

    name: str
    source: str
    """What it was made from, as in `the namespace shop`."""
    namespaces: dict[str, Settings]
    """All that is to hold in each namespace."""
    is_capsules: bool = False
    whole: Settings = field(default_factory=dict)
    """The settings that only the tenant as a whole has."""
    inherited: Settings = field(default_factory=dict)
    """The settings that the tenant gets from the fleet's layers, without a file of its own."""
    granted: set[tuple[SpecPath, str]] = field(default_factory=set)
    """The paths, each with the `repr` of a value, that a ceiling keeps out of its own file."""


class SettingsIndex:
    """Finds a tenant's settings by their paths. It misses those that are added after it is made."""

    def __init__(self, tenant: ImportedTenant) -> None:
        self._namespaces = tenant.namespaces
        self._places: list[tuple[Settings, SpecPath]] = []
        # Each is by a namespace, or "" for the whole tenant, and a path.
        self._at: dict[tuple[str, SpecPath], list[int]] = defaultdict(list)
        self._below: dict[tuple[str, SpecPath], list[int]] = defaultdict(list)
        for namespace, holder in (("", tenant.whole), *tenant.namespaces.items()):
            for path in holder:
                for scope in {"", namespace}:
                    self._at[scope, path].append(len(self._places))
                    for length in range(len(path)):
                        self._below[scope, path[:length]].append(len(self._places))
                self._places.append((holder, path))

    def at(self, path: SpecPath, namespace: str = "") -> list[tuple[Settings, SpecPath]]:
        """Returns each setting at, above or below `path`, as the map that holds it and its path.

        They are those of one namespace, or else all of the tenant's.
        """
        scope = namespace if namespace in self._namespaces else ""
        above = (at for length in range(len(path) + 1) for at in self._at[scope, path[:length]])
        found = (self._places[at] for at in sorted([*above, *self._below[scope, path]]))
        return [(holder, each) for holder, each in found if each in holder]


def is_member(path: SpecPath) -> bool:
    """Whether a setting's path names an owner, an editor or a viewer."""
    return len(path) == 3 and path[0] in BUILT_IN_ROLES


def flattened(data: Mapping[str, Any], above: SpecPath = ()) -> Settings:
    """Turns a tenant's values, as a file has them, into settings."""
    settings: Settings = {}
    for key, value in data.items():
        path = (*above, key)
        if isinstance(value, dict) and len(path) != _DEPTHS.get(path[0]):
            settings |= flattened(value, path)
        elif path[0] in BUILT_IN_ROLES and key in SUBJECT_LISTS and isinstance(value, list):
            settings |= {(*path, str(name)): True for name in value}
        else:
            settings[path] = value
    return settings


def nested(settings: Settings) -> dict[str, Any]:
    """Turns settings into a tenant's values, as a file has them."""
    data: dict[Any, Any] = {}
    for path, value in settings.items():
        holder = data
        for step in path[: -2 if is_member(path) else -1]:
            holder = holder.setdefault(step, {})
        if is_member(path):
            holder.setdefault(path[-2], []).append(path[-1])
        else:
            holder[path[-1]] = value
    return data


def common_to(each: Iterable[Settings]) -> Settings:
    """Returns the settings that all have, with the same value."""
    first, *others = each
    return {
        path: value
        for path, value in first.items()
        if all(path in other and other[path] == value for other in others)
    }


class Names:
    """Gives out valid names, each once."""

    def __init__(self, taken: Container[str] = ()) -> None:
        self._taken = taken
        self._given: set[str] = set()
        self._numbers: dict[str, int] = {}

    def is_free(self, name: str) -> bool:
        return name not in self._taken and name not in self._given

    def like(self, text: str, otherwise: str) -> str:
        """Returns the free name that is nearest to a text, which may have no usable character."""
        stem = re.sub(r"[^-a-z0-9]+", "-", text.lower()).strip("-") or otherwise
        name = stem[:_LONGEST_NAME].rstrip("-")
        while not self.is_free(name):
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            suffix = f"-{self._numbers[stem]}"
            name = stem[: _LONGEST_NAME - len(suffix)].rstrip("-") + suffix
        self._given.add(name)
        return name
