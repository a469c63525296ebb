"""Finds a fleet's team stacks by name, and the names that two stacks would share."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from tenantry.errors import BadInput, Problem
from tenantry.fleet.reader import Fleet, PartlyValid
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.stacks import ClusterStack, readings, stacks_of

_LONGEST_NAME = 100
"""Pulumi's limit on the name of a stack."""


def team_stack_named(fleet: Fleet, name: str, clusters: Iterable[str]) -> ClusterStack | None:
    """Returns the team stack with this name on one of `clusters`, if the files have one.

    If none is found and a cluster's files have faults, which may hide it, those are raised.
    """
    fault: BadInput | None = None
    for reading in readings(name, clusters):
        try:
            spec = fleet.cluster(reading.cluster).spec
        except PartlyValid as error:
            spec, fault = error.rest.spec, error
        except BadInput as error:
            fault = error
            continue
        if found := next((stack for stack in stacks_of(spec) if stack.name == name), None):
            return found
    if fault:
        raise fault
    return None


def bad_stack_names(fleet: Fleet, spec: ClusterSpec) -> Iterator[Problem]:
    """Finds the team stacks of a cluster that their names do not tell from all other stacks."""
    for stack in stacks_of(spec)[1:]:
        # Only a cluster whose name ends the stack's can have a stack of that name.
        ends = (stack.name[at + 1 :] for at, mark in enumerate(stack.name) if mark == "-")
        others = [name for name in ends if name != spec.name and name in fleet.folder.clusters]
        fault = ""
        if stack.name in fleet.folder.clusters:
            fault = f"is the own stack of the cluster {stack.name} too"
        elif len(stack.name) > _LONGEST_NAME:
            fault = f"has a name of over {_LONGEST_NAME} characters, which Pulumi refuses"
        else:
            with suppress(BadInput):  # The other cluster's faults are told with that cluster.
                if rival := team_stack_named(fleet, stack.name, others):
                    fault = f"is also that of `stack: {rival.team}` on the cluster {rival.cluster}"
        for tenant in stack.tenants if fault else ():
            message = f"on {spec.name} this gives the stack {stack.name}, which {fault}; rename it"
            yield Problem(message, ("tenants", tenant, "stack"))
