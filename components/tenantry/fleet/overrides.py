"""Splits a tenant's or a tier's file into its values for all clusters, and its `overrides`."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from tenantry.errors import Place, Problem, SpecPath
from tenantry.fleet.nodes import Node
from tenantry.fleet.references import whole_reference
from tenantry.text import choices_in

EVERYWHERE = ""
"""Stands where a profile's or a cluster's name would, for the values outside `overrides`."""


class Part(NamedTuple):
    """Values in the shape of a tenant, with the path at which they are written."""

    path: SpecPath
    node: Node


def split(
    file: Node, path: SpecPath, known: Collection[str], problems: list[Problem]
) -> dict[str, Node]:
    """Returns a file's values by where they hold. `known` has every cluster and profile."""
    holder = file.child("overrides")
    if holder is None:
        return {EVERYWHERE: file}
    parts = {EVERYWHERE: file.without(("overrides",))}
    if not isinstance(holder.value, dict | None):
        message = "expected a map by profile or cluster, such as {production: {quota: {pods: 200}}}"
        problems.append(Problem(message, (*path, "overrides"), holder.place))
    for name, values in holder.entries.items():
        if fault := _fault(name, values, known):
            problems.append(Problem(fault, (*path, "overrides", name), values.place))
        elif values.entries:
            parts[name] = values
    return parts


def _fault(name: str, values: Node, known: Collection[str]) -> str | None:
    """Says what is wrong with one entry of `overrides`, if anything is."""
    if name not in known:
        return f'there is no cluster or profile "{name}"; {choices_in(known).remedy(name)}'
    if values.value is None and not values.blank:
        return "expected a map; to stay off a cluster, list the others under runsOn"
    if whole_reference(values):
        return "expected a map; a variable may stand for any value in it, but not for all of it"
    if not isinstance(values.value, dict | None):
        return "expected a map, written as key: value"
    return None


def holding(parts: Mapping[str, Node], path: SpecPath, ranks: Mapping[str, int]) -> Iterator[Part]:
    """Yields the parts of a split file that hold on a cluster, weakest first.

    `ranks` orders EVERYWHERE, the cluster's profiles and its name.
    """
    for name in sorted(parts.keys() & ranks.keys(), key=ranks.__getitem__):
        yield Part(path_of(path, name), parts[name])


def path_of(file: SpecPath, name: str) -> SpecPath:
    """Returns the path of a file's values for a profile or cluster, or for EVERYWHERE."""
    return (*file, "overrides", name) if name else file


def as_layers(
    files: Mapping[str, Node], place: Place, known: Collection[str], problems: list[Problem]
) -> dict[str, Node]:
    """Returns the tenants' files as layers, by where each holds."""
    tenants: dict[str, dict[str, Node]] = {EVERYWHERE: {}}
    for tenant, file in files.items():
        for name, values in split(file, ("tenants", tenant), known, problems).items():
            tenants.setdefault(name, {})[tenant] = values
    return {name: Node({"tenants": Node(each, place)}, place) for name, each in tenants.items()}


def misplaced(name: str, tenant: Node) -> Iterator[Problem]:
    """Finds `overrides` that reach a merged tenant, which those of its file and tiers never do."""
    if (holder := tenant.child("overrides")) and holder.value is not None:
        message = (
            "belongs at the top of a tenant's file or a tier; in a layer, put these values in "
            "that profile's or cluster's own file"
        )
        yield Problem(message, ("tenants", name, "overrides"), holder.place)
