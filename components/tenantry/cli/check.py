"""`tenantry check`: validates every cluster, and proves that its tenants are isolated."""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tenantry.cli import options
from tenantry.errors import BadInput, Problem
from tenantry.fleet.definitions import unusable_operators
from tenantry.fleet.faults import Retelling
from tenantry.fleet.reader import Fleet
from tenantry.fleet.working_copies import WorkingCopies
from tenantry.pipeline import load_cluster
from tenantry.report.check import ClusterCheck, as_json, print_text
from tenantry.report.warnings import print_warnings
from tenantry.spec.names import check_tenant_name
from tenantry.spec.stacks import stacks_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_clusters(parser)
    options.add_format(parser)
    parser.add_argument(
        "--tenant",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="judge a team's working copy in place of that tenant's file; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    """Prints each cluster's verdict. Exits 1 on a finding, and 2 on a fault in the files."""
    results: list[ClusterCheck] = []
    errors: Sequence[Problem] = ()
    try:
        fleet = _fleet_with(args.stacks, _working_copies(args.tenant))
        reached: dict[object, str] = {}
        unusable, retelling = unusable_operators(fleet.folder.operators), Retelling()
        for name in fleet.select(args.clusters):
            try:
                results.append(_check_cluster(fleet, name, reached, unusable))
            except BadInput as error:
                results.append(ClusterCheck(name, retelling.problems_of(error)))
    except BadInput as error:
        errors = error.problems
    errors = [*errors, *(problem for result in results for problem in result.errors)]

    if args.format == "json":
        print(as_json(results, errors))
    else:
        print_text(results)
    if errors:
        sys.stdout.flush()
        raise BadInput(errors)
    return 1 if any(result.verdict.findings for result in results) else 0


def _working_copies(arguments: Sequence[str]) -> dict[str, Path]:
    """Returns the file that each `--tenant` gives, by the tenant's name."""
    files: dict[str, Path] = {}
    for argument in arguments:
        name, _, file = argument.partition("=")
        try:
            if not file:
                raise ValueError("write NAME=FILE, as in payments=deploy/tenant.yaml")
            if check_tenant_name(name) in files:
                raise ValueError(f"{name} has a file already; give each tenant one")
            if not os.path.isfile(file):  # noqa: PTH113 (the text may be too long for a path)
                raise ValueError("no such file; give its path from the working directory")
        except ValueError as error:
            raise BadInput(f"--tenant {argument}: {error}") from None
        files[name] = Path(file).absolute()
    return files


def _fleet_with(root: Path, working: dict[str, Path]) -> Fleet:
    """Reads the fleet with these working copies, and warns of any whose name may be a slip."""
    if not working:
        return Fleet(root)
    # Imported here, so that a plain check starts sooner.
    from tenantry.sandbox.programs import find_program

    fleet = Fleet(root, WorkingCopies(root, working, find_program))
    new = fleet.folder.new_tenants
    print_warnings([f"the fleet has no tenant {n}, so it is judged as new" for n in new], len(new))
    return fleet


def _check_cluster(
    fleet: Fleet, name: str, reached: dict[object, str], unusable: Sequence[Problem]
) -> ClusterCheck:
    """Judges one cluster. `reached` has the first cluster of each context, and gains this one's."""
    cluster = load_cluster(fleet, name)
    spec, warnings = cluster.spec, [*unusable, *cluster.warnings]
    # With a kubeconfig of its own, a stack's context names are its own too.
    if not spec.kubeconfig and reached.setdefault(spec.context, name) != name:
        message = f"{reached[spec.context]} has this context too; give each cluster its own"
        warnings += cluster.locate([Problem(message, ("context",))])
    verdict = replace(cluster.verdict, warnings=[*warnings, *cluster.verdict.warnings])
    objects = len(cluster.rendering.objects)
    return ClusterCheck(name, (), len(spec.tenants), objects, verdict, stacks_of(spec))
