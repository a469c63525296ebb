"""Tells a fault once, where it is written, though many clusters or tenants have it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from tenantry.errors import BadInput, Problem
from tenantry.fleet.layers import Layers
from tenantry.fleet.overrides import Part
from tenantry.fleet.validation import once_each


class InvalidCluster(BadInput):
    """A cluster's `own` faults, and the `common` ones that every cluster of its fleet has.

    The two are joined only when asked for, so that many clusters do not each pay for all of them.
    """

    def __init__(self, own: Iterable[Problem], common: Sequence[Problem]) -> None:
        self.own, self.common = once_each(own), common

    @cached_property
    def problems(self) -> tuple[Problem, ...]:  # type: ignore[override]
        return tuple(once_each([*self.common, *self.own]))

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Retelling:
    """Takes the errors of many clusters in turn, and leaves out what they have in common."""

    def __init__(self) -> None:
        self._told: list[Sequence[Problem]] = []

    def problems_of(self, error: BadInput) -> Sequence[Problem]:
        """Returns at least one of an error's problems, and all that may be new."""
        if isinstance(error, InvalidCluster) and error.common:
            if any(error.common is each for each in self._told):
                return error.own or error.common[:1]
            self._told.append(error.common)
        return error.problems


def as_written(problems: Iterable[Problem], layers: Layers) -> Iterator[Problem]:
    """Moves problems' paths from a tenant to the values for many that have the faulty line."""
    defaults = Part(("tenantDefaults",), layers.defaults)
    for problem in problems:
        below = problem.path[2:] if problem.path[:1] == ("tenants",) else ()
        tiers = layers.tiers.parts_in(problem.place.file) if problem.place else ()
        for path, node in (defaults, *tiers) if below else ():
            if (inherited := node.at(below)) and inherited.place == problem.place:
                yield problem._replace(path=(*path, *below))
                break
        else:
            yield problem
