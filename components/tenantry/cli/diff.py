"""`tenantry diff`: shows what a change to the files does to every cluster, with no cluster."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from tenantry.cli import options
from tenantry.errors import BadInput
from tenantry.fleet.reader import Fleet
from tenantry.fleet.revision import base_folder, commits_behind
from tenantry.fleet.yaml_in import shown
from tenantry.objects.memo import TenantMemo
from tenantry.pipeline import for_each_cluster, load_cluster
from tenantry.plan.compare import StepMemo, plan_cluster, plan_dropped_cluster
from tenantry.plan.model import ClusterPlan
from tenantry.report.changes import DiffReport
from tenantry.report.fold import fold
from tenantry.report.formats import FORMATS, formatted
from tenantry.text import count, visible


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--base",
        required=True,
        metavar="REF_OR_DIR",
        help="what to compare with: a git ref, such as origin/main, or another stacks folder",
    )
    options.add_clusters(parser)
    add_report_arguments(parser)


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments that `diff` and `preview` share."""
    options.add_format(parser, FORMATS)
    parser.add_argument("--exit-code", action="store_true", help="exit 1 if anything changes")
    add_objects_argument(parser)


def add_objects_argument(parser: argparse.ArgumentParser) -> None:
    """Adds the flag that unfolds a report."""
    parser.add_argument(
        "--objects", action="store_true", help="show each object and field below the summary"
    )


def print_report(report: DiffReport, args: argparse.Namespace, failure_code: int) -> int:
    """Prints a report, and returns the exit code.

    That is `failure_code` if a cluster has no plan, 1 for a change under `--exit-code`, or else 0.
    """
    color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    sys.stdout.write(formatted(report, args.format, color, args.objects))
    if report.failures:
        return failure_code
    return 1 if args.exit_code and report.changed else 0


def run(args: argparse.Namespace) -> int:
    """Compares the fleet's files with those at `--base`, and prints the report."""
    fleet = Fleet(args.stacks)
    with base_folder(args.base, args.stacks) as folder:
        if folder is None:
            print(visible(f"{args.base} has no fleet, so everything is new."), file=sys.stderr)
        results = _plan_clusters(folder, fleet, args.clusters)
    if folder and not folder.exists():
        # It was a ref's temporary copy, whose path would mean nothing to the reader.
        for result in results:
            if result.failure:
                result.failure = result.failure.replace(shown(folder), f"{args.base}:{folder.name}")
        if behind := commits_behind(args.base, args.stacks):
            warning = (
                f"{args.base} has {count(behind, 'commit')} to the fleet that this branch lacks, "
                "and which this report undoes. For what a merge would change, pass "
                f'--base "$(git merge-base {shlex.quote(args.base)} HEAD)"'
            )
            for result in results:
                result.warnings.append(warning)
    report = fold(f"tenantry diff --base {args.base}", results)
    return print_report(report, args, BadInput.exit_code)


def _plan_clusters(folder: Path | None, fleet: Fleet, wanted: Sequence[str]) -> list[ClusterPlan]:
    """Plans the change from the fleet in `folder` to `fleet`, for each wanted cluster."""
    try:
        base = Fleet(folder) if folder else None
    except BadInput as error:
        return [_failed_plan(name, error) for name in fleet.select(wanted)]
    memo, steps = TenantMemo(), StepMemo()

    def plan(name: str) -> ClusterPlan:
        """Plans one cluster's change, whether it is new, dropped or in both versions."""
        if name not in fleet.clusters:
            return plan_dropped_cluster(name)
        new = load_cluster(fleet, name, memo=memo, ordered=False).rendering
        # A base that lists no cluster could not be read, and says why when it is asked for one.
        if base is None or (base.clusters and name not in base.clusters):
            return plan_cluster(None, new, steps)
        try:
            old = load_cluster(base, name, memo=memo, ordered=False, despite_faults=True).rendering
        except BadInput as error:
            return _failed_plan(name, error)
        result = plan_cluster(old, new, steps)
        if old.faults:
            result.warnings.append(
                f"the base has {count(len(old.faults), 'fault')}, so it may never have been "
                f"deployed, and is compared without its faulty fields. One is {old.faults[0]}"
            )
        return result

    return for_each_cluster(_selected(base, fleet, wanted), plan)


def _failed_plan(name: str, error: BadInput) -> ClusterPlan:
    """A failed plan for a cluster whose files at `--base` are not valid."""
    return ClusterPlan(name, failure=f"The base is not valid, so it cannot be compared:\n{error}")


def _selected(base: Fleet | None, fleet: Fleet, wanted: Sequence[str]) -> list[str]:
    """The clusters that `wanted` selects in either the old fleet `base` or the new `fleet`.

    So one that leaves a wanted profile counts too. If nothing is wanted, all are selected.
    """
    everything = fleet.select()
    before = {name: {name, *base.profiles_of(name)} for name in base.clusters} if base else {}
    if not wanted:
        return list(dict.fromkeys([*everything, *before]))
    selected = []
    for word in wanted:
        earlier = [name for name, words in before.items() if word in words]
        try:
            selected += fleet.select([word]) + earlier
        except BadInput:
            if not earlier:
                raise
            selected += earlier
    return list(dict.fromkeys(selected))
