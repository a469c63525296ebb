"""Turns the arguments of `up`, `preview` and `clusters` into clusters, and stacks of each."""

import argparse
from collections.abc import Iterable
from dataclasses import replace

from tenantry.errors import BadInput
from tenantry.fleet.reader import Fleet
from tenantry.fleet.stacks import team_stack_named
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.stacks import Wanted, stacks_of
from tenantry.text import did_you_mean


def named(fleet: Fleet, args: argparse.Namespace) -> dict[str, Wanted]:
    """Returns the clusters that the arguments name, each with the stacks that they ask of it.

    A cluster or a profile stands for all of its stacks, and a team stack's name for that alone.
    """
    teams = () if args.no_teams else args.team
    whole = Wanted(own=not args.team, teams=teams)
    found = {} if args.clusters else dict.fromkeys(fleet.select(), whole)
    for word in args.clusters:
        is_place = word in fleet.folder.clusters or word in fleet.folder.profiles
        stack = None if is_place else team_stack_named(fleet, word, fleet.clusters)
        if stack is None or stack.team is None:
            found |= dict.fromkeys(fleet.select([word]), whole)
        elif teams is not None:
            raise BadInput(f"{word} is a team's stack, so leave out --team and --no-teams")
        elif (before := found.get(stack.cluster, Wanted(False, ()))).teams is not None:
            found[stack.cluster] = replace(before, teams=(*before.teams, stack.team))
    return found


def with_wanted_stacks(specs: Iterable[ClusterSpec], wanted: dict[str, Wanted]) -> list[str]:
    """Returns the clusters that have a wanted stack, and refuses a `--team` that none has."""
    stacks = [stack for spec in specs for stack in stacks_of(spec)]
    known = {stack.team for stack in stacks if stack.team}
    for team in (team for each in wanted.values() for team in each.teams or ()):
        if team not in known:
            remedy = did_you_mean(team, known)
            raise BadInput(f"no tenant on these clusters has `stack: {team}`; {remedy}")
    return list(dict.fromkeys(s.cluster for s in stacks if wanted[s.cluster].includes(s)))
