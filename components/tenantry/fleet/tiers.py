"""The tiers: partial tenants that a tenant extends."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from tenantry.errors import Problem, SpecPath
from tenantry.fleet import overrides
from tenantry.fleet.extends import Extensions
from tenantry.fleet.folder import is_text_list
from tenantry.fleet.nodes import Node
from tenantry.fleet.overrides import Part
from tenantry.spec.base import field_names
from tenantry.spec.layer import TenantFile
from tenantry.text import Choices


class Tiers:
    """The files in tiers/. What is wrong with them, used or not, is added to `problems`.

    :param known: The names of all clusters and profiles.
    """

    def __init__(
        self, files: Mapping[str, Node], known: Collection[str], problems: list[Problem]
    ) -> None:
        self.files = files
        self._extensions = Extensions("tier", files, problems)
        self._parts: dict[str, dict[str, Node]] = {}
        for name, file in files.items():
            path = ("tiers", name)
            if (listed := file.child("extends")) and listed.value and not is_text_list(listed):
                message = "expected a list, written as [a, b]"
                problems.append(Problem(message, (*path, "extends"), listed.place))
            parts = overrides.split(file.without(("extends",)), path, known, problems)
            for where, values in parts.items():
                problems += _wrong_keys(values, overrides.path_of(path, where))
            self._parts[name] = parts

    def all_parts(self) -> Iterator[Part]:
        """Yields the values of every tier, and of each of their overrides."""
        for name, parts in self._parts.items():
            for where, values in parts.items():
                yield Part(overrides.path_of(("tiers", name), where), values)

    def parts_in(self, file: str) -> Sequence[Part]:
        """Returns the values of the tier that a file has, and of each of its overrides."""
        return self._by_file.get(file, ())

    @cached_property
    def _by_file(self) -> dict[str, list[Part]]:
        found: dict[str, list[Part]] = {}
        for part in self.all_parts():
            found.setdefault(part.node.place.file, []).append(part)
        return found

    def parts(
        self, extends: Node | None, ranks: Mapping[str, int], problems: list[Problem]
    ) -> list[Part]:
        """Returns the values of the tiers that `extends` lists, weakest first.

        `ranks` orders the profiles and the cluster whose overrides hold.
        """
        return [
            part
            for name in self._extensions.in_order(extends, problems)
            for part in overrides.holding(self._parts[name], ("tiers", name), ranks)
        ]


def _wrong_keys(values: Node, path: SpecPath) -> Iterator[Problem]:
    """Finds the keys of a tier, or of one of its `overrides`, that cannot stand there."""
    known = field_names(TenantFile, python_names=False)
    choices = Choices(known)
    for key, node in values.entries.items():
        if key == "extends":
            message = "a tier extends the same tiers on every cluster; move this to its top"
            yield Problem(message, (*path, key), node.place)
        elif key not in known and "${" not in key:
            yield Problem(f"unknown key; {choices.remedy(key)}", (*path, key), node.place)
