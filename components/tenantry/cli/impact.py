"""`tenantry impact`: says what runs in a cluster now and would break under the files."""

import argparse
import sys

from tenantry.checks.impact.model import Break
from tenantry.cli import options
from tenantry.fleet.offered_lines import LineWriter, OfferedLine
from tenantry.fleet.reader import Fleet
from tenantry.live.addresses import with_addresses
from tenantry.live.impact import find_impact
from tenantry.pipeline import as_enforced, load_cluster
from tenantry.report import impact as formats
from tenantry.rollout.connect import connect
from tenantry.text import visible


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_cluster(parser)
    options.add_format(parser)


def run(args: argparse.Namespace) -> int:
    """Reports what would break in one cluster. Exits 1 if a certain break is not accepted."""
    fleet = Fleet(args.stacks)
    cluster = load_cluster(fleet, args.cluster, ordered=False)
    enforced = as_enforced(cluster)
    client, writer = connect(cluster.spec, args.stacks), LineWriter(fleet, cluster.spec)
    report = find_impact(client, with_addresses(enforced, client), cluster.rendering)
    tenant_of = {obj.home: obj.tenant for obj in enforced.objects}

    def lines_of(found: Break) -> list[OfferedLine]:
        tenant = str(tenant_of[found.namespace])
        return [writer.line(tenant, found.namespace, *setting) for setting in found.remedy]

    warnings = [*report.warnings, *map(str, cluster.locate(report.breakage.stale))]
    for warning in warnings:
        print(visible(f"warning: {warning}"), file=sys.stderr)
    if args.format == "json":
        print(formats.as_json(cluster.name, report, lines_of, warnings))
    else:
        print(formats.as_text(cluster.name, report, lines_of))
    return int(any(found.is_blocking for found in report.breakage.breaks))
