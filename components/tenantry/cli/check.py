"""`tenantry check`."""

import argparse
import sys

from tenantry.errors import BadInput, Problem
from tenantry.fleet.reader import Fleet
from tenantry.objects.cluster import render_cluster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("clusters", nargs="*", metavar="CLUSTER", help="default: all")


def run(args: argparse.Namespace) -> int:
    fleet = Fleet(args.stacks)
    problems: list[Problem] = []
    for name in fleet.select(args.clusters):
        try:
            cluster = fleet.cluster(name)
            with cluster.locating():
                rendering = render_cluster(cluster.spec)
        except BadInput as error:
            problems += error.problems
            continue
        for warning in cluster.tree.locate(rendering.warnings):
            print(f"warning: {warning}", file=sys.stderr)
        print(f"{name}: {len(cluster.spec.tenants)} tenants, {len(rendering.objects)} objects")
    if problems:
        raise BadInput(problems)
    return 0
