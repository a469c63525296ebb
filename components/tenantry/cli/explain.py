"""`tenantry explain`: shows a value, and each file and line that set it."""

import argparse

from tenantry.cli import options
from tenantry.errors import BadInput
from tenantry.fleet.history import explain
from tenantry.fleet.paths import parse_path
from tenantry.fleet.reader import Fleet
from tenantry.report.explain import as_json, print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_cluster(parser)
    parser.add_argument("path", metavar="PATH", help="such as tenants.shop.podSecurity")
    options.add_format(parser)


def run(args: argparse.Namespace) -> int:
    """Prints the value at one path of a cluster's settings, and each file and line that set it."""
    try:
        path = parse_path(args.path)
    except ValueError as error:
        raise BadInput(str(error)) from None
    found = explain(Fleet(args.stacks), args.cluster, path)
    if args.format == "json":
        print(as_json(args.cluster, found))
    else:
        print_text(found)
    return 0
