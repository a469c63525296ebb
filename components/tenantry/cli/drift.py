"""`tenantry drift`: compares a live cluster with its files."""

import argparse
import sys

from tenantry.cli import options
from tenantry.fleet.reader import Fleet
from tenantry.live.addresses import with_addresses
from tenantry.live.drift.find import Drift, DriftReport, find_drift
from tenantry.live.drift.remedies import advise
from tenantry.live.drift.repair import repair
from tenantry.pipeline import load_cluster, require_isolation
from tenantry.plan.moves import undeployed
from tenantry.report import drift as formats
from tenantry.rollout.connect import connect
from tenantry.rollout.project_stacks import ProjectStacks
from tenantry.text import visible

_FORMATS = {"text": formats.as_text, "json": formats.as_json}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_cluster(parser)
    parser.add_argument(
        "--repair", action="store_true", help="restore the declared state; deletes no data"
    )
    options.add_format(parser, _FORMATS)


def run(args: argparse.Namespace) -> int:
    """Reports one cluster's drift, after any repair. Exits 1 if some is left."""
    fleet = Fleet(args.stacks)
    cluster = load_cluster(fleet, args.cluster, download=True)
    if args.repair:
        require_isolation(cluster.verdict.findings)
    client, stacks = connect(cluster.spec, args.stacks), ProjectStacks(args.stacks, cluster.name)
    rendering = with_addresses(cluster.rendering, client)

    def look() -> DriftReport:
        """Finds the cluster's drift as it is now, with its warnings and remedies."""
        report = find_drift(client, rendering, stacks)
        report.warnings += stacks.check_files(report.stacks)
        advise(report, stacks)
        stamp, unclaimed = stacks.unclaimed(cluster.spec)
        for problem in undeployed(cluster.spec, unclaimed, report.cluster.live.get, [stamp]):
            report.undeployed += map(str, cluster.locate([problem]))
            for drift in (each for each in report.drifts if each.tenant == problem.path[1]):
                drift.remedy = "give its tenant a stack"
        return report

    report = look()
    repaired: list[Drift] = []
    if args.repair:
        stacks.require_deployed_here(report, cluster.name, fleet.clusters)
        if tried := [drift for drift in report.drifts if not drift.remedy]:
            failed = repair(report, stacks)
            # Only a second look shows that a repair held.
            report = look()
            for drift in report.drifts:
                drift.remedy = failed.get(drift.key, drift.remedy)
            left = {drift.key for drift in report.drifts}
            repaired = [drift for drift in tried if drift.key not in left]

    for warning in report.warnings:
        print(visible(f"warning: {warning}"), file=sys.stderr)
    print(_FORMATS[args.format](cluster.name, report, repaired))
    return 0 if report.is_clean else 1
