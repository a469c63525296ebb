"""`tenantry render`: prints a cluster's objects, with secrets masked."""

import argparse
import json
import sys

from tenantry.cli import options
from tenantry.fleet.reader import Fleet
from tenantry.objects.model import masked
from tenantry.objects.yaml_out import yaml_stream
from tenantry.passwords import replace_passwords
from tenantry.pipeline import load_cluster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_cluster(parser)
    options.add_format(parser, ("yaml", "json"))


def run(args: argparse.Namespace) -> int:
    """Prints one cluster's objects in the order in which they apply."""
    cluster = load_cluster(Fleet(args.stacks), args.cluster, download=True)
    for warning in cluster.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    bodies = [replace_passwords(masked(obj.body)) for obj in cluster.rendering.objects]
    if args.format == "json":
        print(json.dumps({"apiVersion": "v1", "kind": "List", "items": bodies}, indent=2))
    else:
        sys.stdout.write(yaml_stream(bodies))
    return 0
