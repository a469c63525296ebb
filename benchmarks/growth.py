"""The row `growth`: what ten times the input costs, for mistakes and for large fleets."""

import json
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.bench import Bench, Figure
from benchmarks.commands import TENANTRY
from benchmarks.measure import measure

Files = dict[str, Any]
"""Data by the path of its file from the project's folder, without the suffix."""

_ONE_CLUSTER = {"dev": {"context": "dev"}}


class Growth(NamedTuple):
    """A command on an input that grows in one way."""

    what: str
    small: int
    files: Callable[[int], Files]
    words: Sequence[str] = ("check",)
    exit_code: int = 0


def _misspelled_variables(count: int) -> Files:
    values = {f"value{n}": "a" for n in range(count)}
    used = {f"note{n}": f"${{vars.valeu{n}}}" for n in range(count)}
    return {"stacks/base": {"vars": values}, "stacks/tenants/shop": {"annotations": used}}


def _unknown_tenants(count: int) -> Files:
    files: Files = {f"stacks/tenants/team-{n}": {} for n in range(count)}
    return files | {"stacks/base": {"tenants": {f"teem-{n}": {} for n in range(count)}}}


def _members(count: int) -> Files:
    old, new = ({"owners": {"users": [f"u{n}" for n in range(end)]}} for end in (count, count + 1))
    return {"before/clusters": _ONE_CLUSTER, "before/tenants/shop": old, "stacks/tenants/shop": new}


def _namespaces(count: int) -> Files:
    return {"stacks/tenants/shop": {"namespaces": {f"shop-{n}": {} for n in range(count)}}}


def _clusters(count: int) -> Files:
    files: Files = {f"stacks/tenants/t{n}": {"runsOn": [f"c{n}"]} for n in range(count)}
    return files | {"stacks/clusters": {f"c{n}": {"context": f"c{n}"} for n in range(count)}}


INPUTS = (
    Growth("misspelled variables", 100, _misspelled_variables, exit_code=2),
    Growth("unknown tenants", 100, _unknown_tenants, exit_code=2),
    Growth("members", 5000, _members, ("diff", "--base", "before")),
    Growth("namespaces", 80, _namespaces, ("explain", "dev", "tenants.shop.podSecurity")),
    Growth("clusters, each with a tenant", 200, _clusters),
)


def growth(bench: Bench) -> Sequence[Figure]:
    """Compares the CPU time of each command at two sizes, of which one is ten times the other."""

    def cpu_seconds(each: Growth, count: int) -> float:
        folder = bench.folder / f"growth-{INPUTS.index(each)}-{count}"
        _write(folder, {"stacks/clusters": _ONE_CLUSTER} | each.files(count))
        runs = bench.series(
            f"tenantry {each.words[0]}, {count:,} {each.what}",
            lambda: measure([TENANTRY, *each.words], folder, exit_code=each.exit_code),
        )
        return statistics.median(run.cpu_seconds for run in runs)

    figures = []
    for each in INPUTS:
        small, large = (cpu_seconds(each, bench.scaled(each.small) * times) for times in (1, 10))
        what = f"ten times the {each.what} / tenantry {each.words[0]}"
        figures.append(Figure(what, large / small, at_most=15))
    return figures


def _write(folder: Path, files: Files) -> None:
    for name, data in files.items():
        path = folder / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(data, indent=1))
