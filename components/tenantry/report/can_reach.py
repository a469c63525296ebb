"""Prints the answer of `tenantry can-reach`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from tenantry.checks.isolation.findings import problem_json, problem_line
from tenantry.checks.queries.can_reach import Passage, Reachability
from tenantry.checks.queries.ends import End
from tenantry.checks.queries.openings import Addition
from tenantry.errors import Problem, format_path
from tenantry.fleet.reader import Fleet
from tenantry.fleet.teams import team_file_of
from tenantry.objects.yaml_out import yaml_stream
from tenantry.pipeline import JudgedCluster
from tenantry.report.output import json_text
from tenantry.text import visible

_MOST_PATHS = 5
_MOST_MISSES = 5


class LocatedReachability(NamedTuple):
    """An answer, with the files that its lines are in."""

    answer: Reachability
    cluster: JudgedCluster
    fleet: Fleet
    is_live: bool

    def located(self, problem: Problem) -> Problem:
        return self.cluster.locate([problem])[0] if problem.path else problem

    def file_for(self, addition: Addition) -> str | None:
        """Returns the file that takes an addition. None if only the cluster has what blocks it."""
        if addition.tenant:
            return self.fleet.folder.tenants[addition.tenant].place.file
        place = self.located(Problem("", addition.path)).place
        return place and place.file


def as_text(found: LocatedReachability) -> str:
    """Writes the verdict, then what happens at each end, then the lines to add and the notes."""
    answer = found.answer
    source, target = answer.source.name, answer.target.name
    if not answer.is_allowed:
        lines = [f"No: {source} cannot reach {target} on {answer.port}."]
    else:
        only = ""
        if answer.is_conditional:
            conditions = " and ".join(answer.paths[0].conditions)
            only = f", but only {conditions if len(answer.paths) == 1 else 'for some pods'}"
        lines = [f"Yes: {source} can reach {target} on {answer.port}{only}."]
    for path in answer.paths[:_MOST_PATHS]:
        lines.append("")
        if path.conditions and not (answer.is_allowed and len(answer.paths) == 1):
            lead = "Allowed" if answer.is_allowed else "It comes closest"
            lines.append(f"{lead} {' and '.join(path.conditions)}:")
        for passage in path.passages:
            lines += _passage_lines(passage, found)
    if (more := len(answer.paths) - _MOST_PATHS) > 0:
        lines += ["", f"There are {more} more ways; --format json lists them all."]
    for addition in answer.additions:
        lines += ["", _instruction(addition, found), "", *_as_yaml(addition).splitlines()]
    if answer.notes:
        lines += ["", *answer.notes]
    return "\n".join(map(visible, lines))


def _passage_lines(passage: Passage, found: LocatedReachability) -> Iterator[str]:
    way = "out of" if passage.direction == "egress" else "into"
    yield f"  {way} {passage.namespace}: {'allowed' if passage.is_allowed else 'blocked'}"
    for problem in (passage.cause, *passage.near_misses[:_MOST_MISSES]):
        yield f"    {problem_line(found.located(problem))}"
    if (more := len(passage.near_misses) - _MOST_MISSES) > 0:
        yield f"    and {more} more such rules"


def _instruction(addition: Addition, found: LocatedReachability) -> str:
    """Says where an addition goes."""
    whom = " for the other pods too" if found.answer.is_allowed else ""
    aim, file = f"To allow the {addition.direction}{whom}", found.file_for(addition)
    if not addition.tenant:
        return f"{aim}, " + (
            f"add this policy to {_owner(addition)}, like the one in {file}:"
            if file
            else "apply this policy:"
        )
    own = found.fleet.folder.tenants[addition.tenant]
    where = f"the original of {file}, in the team's repository" if team_file_of(own.place) else file
    verb = "merge this into" if own.child(addition.path[0]) else "add this to"
    reason = ", with your own reason" if "reason" in addition.value else ""
    return f"{aim}, {verb} {where}{reason}:"


def _owner(addition: Addition) -> str:
    """Words whose manifests have the policy that blocks."""
    section, *names = addition.path
    kind = {"addons": "add-on", "tenants": "tenant"}.get(str(section))
    return f"the manifests of the {kind} {names[0]}" if kind else "an add-on"


def _as_yaml(addition: Addition) -> str:
    """Writes an addition as it stands in a file, from the first column."""
    if not addition.tenant:
        return "---\n" + yaml_stream([addition.value])
    entry = yaml.safe_dump(addition.value, default_flow_style=True, sort_keys=False, width=2**30)
    keys = (yaml_stream([{key: {}}]).removesuffix(" {}\n") for key in addition.path)
    return "\n".join("  " * depth + key for depth, key in enumerate(keys)) + f" {entry}"


def as_json(found: LocatedReachability) -> str:
    answer = found.answer

    def passage_json(passage: Passage) -> dict[str, Any]:
        return {
            "direction": passage.direction,
            "namespace": passage.namespace,
            "allowed": passage.is_allowed,
            **problem_json(found.located(passage.cause)),
            "nearMisses": [problem_json(found.located(each)) for each in passage.near_misses],
        }

    return json_text(
        {
            "cluster": found.cluster.name,
            "live": found.is_live,
            "from": _end_json(answer.source),
            "to": _end_json(answer.target),
            "port": answer.port.first,
            "protocol": answer.port.protocol,
            "allowed": answer.is_allowed,
            "onlySomePods": answer.is_conditional,
            "paths": [
                {"conditions": path.conditions, "ends": list(map(passage_json, path.passages))}
                for path in answer.paths
            ],
            "add": [
                {
                    "direction": each.direction,
                    "tenant": each.tenant or None,
                    "file": found.file_for(each),
                    "path": format_path(each.path) if each.tenant else None,
                    "yaml": _as_yaml(each),
                }
                for each in answer.additions
            ],
            "notes": answer.notes,
        }
    )


def _end_json(end: End) -> dict[str, Any]:
    return {
        "name": end.name,
        "namespace": end.namespace or None,
        "addresses": end.addresses,
        "labels": end.labels,
    }
