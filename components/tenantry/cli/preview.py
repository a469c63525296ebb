"""`tenantry preview`: runs `pulumi preview` over many stacks, as one report."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

from tenantry.cli import options, targets
from tenantry.cli.diff import add_report_arguments, print_report
from tenantry.cli.sandbox import with_sandbox_stacks
from tenantry.errors import Refusal
from tenantry.fleet.reader import Fleet
from tenantry.objects.memo import TenantMemo
from tenantry.pipeline import for_each_cluster, load_cluster
from tenantry.plan.model import ClusterPlan
from tenantry.report.fold import fold
from tenantry.report.rollout import print_previewed
from tenantry.rollout.cluster import ClusterRollout, Pace
from tenantry.rollout.runner import find_project
from tenantry.rollout.survey import FleetCluster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_clusters(parser, or_stacks=True)
    options.add_teams(parser)
    add_report_arguments(parser)
    options.add_parallel(parser)
    options.add_full(parser)
    parser.add_argument(
        "--refresh", action="store_true", help="read the clusters first, not only Pulumi's state"
    )


def run(args: argparse.Namespace) -> int:
    """Previews the stacks of each selected cluster, and prints one report."""
    parallel = options.parallel_of(args)
    fleet = Fleet(args.stacks)
    wanted = targets.named(fleet, args)
    # A typo is told once and at once, not by each stack in turn.
    memo = TenantMemo()
    clusters = for_each_cluster(wanted, lambda name: load_cluster(fleet, name, memo=memo))
    specs = [each.spec for each in clusters]
    names = targets.with_wanted_stacks(specs, wanted)
    judged = {cluster.name: cluster for cluster in clusters}
    project = with_sandbox_stacks(find_project(args.stacks), args.stacks, fleet, specs)
    pace = Pace(parallel)

    def preview(name: str) -> ClusterPlan:
        cluster = FleetCluster(
            judged[name], args.stacks, project, fleet.clusters, wanted[name], args.full
        )
        rollout = ClusterRollout(cluster, pace)
        plan = rollout.preview(args.refresh)
        print_previewed(name, bool(plan.failure), rollout.outcomes)
        return plan

    print(f"Previewing {', '.join(names)}", file=sys.stderr)
    with ThreadPoolExecutor(parallel) as pool:
        plans = list(pool.map(preview, names))
    report = fold(" ".join(["tenantry preview", *args.clusters]), plans)
    return print_report(report, args, Refusal.exit_code)
