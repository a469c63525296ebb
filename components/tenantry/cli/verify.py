"""`tenantry verify`: asks a cluster's API server whether its tenants are isolated."""

import argparse
import sys

from tenantry.checks.isolation.findings import REPEATS
from tenantry.fleet.reader import Fleet
from tenantry.live.connect import connect
from tenantry.live.verify import formats, verify

_FORMATS = {"table": formats.as_table, "json": formats.as_json, "junit": formats.as_junit}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cluster", metavar="CLUSTER")
    parser.add_argument("--format", choices=_FORMATS, default="table")


def run(args: argparse.Namespace) -> int:
    cluster = Fleet(args.stacks).cluster(args.cluster)
    report = verify(cluster, connect(cluster, args.stacks))
    for warning in report.warnings[:REPEATS]:
        print(f"warning: {warning}", file=sys.stderr)
    if (more := len(report.warnings) - REPEATS) > 0:
        print(f"warning: and {more} more; --format json lists them all", file=sys.stderr)
    print(_FORMATS[args.format](report))
    return 0 if report.ok else 1
