"""`tenantry clusters`: the fleet's cluster names, for scripts and CI matrices."""

import argparse
import json

from tenantry.errors import BadInput
from tenantry.fleet.reader import Fleet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "clusters", nargs="*", metavar="CLUSTER", help="clusters or profiles (default: all)"
    )
    parser.add_argument(
        "--format", choices=("text", "json"), default="text", help="json is a list on one line"
    )


def run(args: argparse.Namespace) -> int:
    fleet = Fleet(args.stacks)
    names = fleet.select(args.clusters)
    if fleet.problems:
        raise BadInput(fleet.problems)
    print(json.dumps(names) if args.format == "json" else "\n".join(names))
    return 0
