"""`tenantry up`: deploys many stacks, in waves."""

import argparse
import os
import sys
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from tenantry.cli import options, targets
from tenantry.cli.diff import add_objects_argument
from tenantry.cli.sandbox import with_sandbox_stacks
from tenantry.cli.signals import stopping_on_signals
from tenantry.errors import BadInput, Refusal
from tenantry.fleet.reader import Fleet
from tenantry.objects.memo import TenantMemo
from tenantry.pipeline import for_each_cluster, load_cluster, require_isolation
from tenantry.report import rollout as display
from tenantry.report.fold import fold
from tenantry.report.text import as_text
from tenantry.rollout.cluster import ClusterRollout, Pace
from tenantry.rollout.deploy import Outcome
from tenantry.rollout.runner import find_project
from tenantry.rollout.survey import FleetCluster
from tenantry.rollout.waves import arrange, roll

# This process must outlive the running engines, which need their pipes until state is saved.
_STOPPING = "Stopping: waiting for the running deploys to save their state."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_clusters(parser, or_stacks=True)
    options.add_teams(parser)
    parser.add_argument("-y", "--yes", action="store_true", help="deploy with no plan or question")
    parser.add_argument(
        "--wave",
        action="append",
        default=[],
        metavar="NAME,...",
        help="clusters or profiles that go before the rest; repeat it for more waves "
        "(default: the first cluster goes alone, as the canary)",
    )
    options.add_parallel(parser)
    parser.add_argument(
        "--prune",
        action="store_true",
        help="afterwards, delete objects that tenantry deployed and has lost track of, "
        "unless they hold data",
    )
    add_objects_argument(parser)
    options.add_full(parser)
    options.add_format(parser)


def run(args: argparse.Namespace) -> int:
    """Checks every selected cluster, asks, and deploys them wave by wave."""
    parallel = options.parallel_of(args)
    if not (args.yes or sys.stdin.isatty()):
        raise BadInput("there is no terminal on which to ask; pass --yes to deploy without asking")
    fleet = Fleet(args.stacks)
    wanted = targets.named(fleet, args)
    first = [(typed, fleet.select(map(str.strip, typed.split(",")))) for typed in args.wave]
    memo = TenantMemo()
    clusters = for_each_cluster(wanted, lambda name: load_cluster(fleet, name, memo=memo))
    specs = [each.spec for each in clusters]
    waves = arrange(targets.with_wanted_stacks(specs, wanted), first)
    require_isolation([finding for each in clusters for finding in each.verdict.findings])
    project = with_sandbox_stacks(find_project(args.stacks), args.stacks, fleet, specs)

    judged, rollouts = {each.name: each for each in clusters}, {}
    pace = Pace(parallel)
    for number, wave in enumerate(waves, 1):
        display.say(f"Wave {number}: {', '.join(wave)}")
        for name in wave:
            cluster = FleetCluster(
                judged[name], args.stacks, project, fleet.clusters, wanted[name], args.full
            )
            rollouts[name] = ClusterRollout(cluster, pace, number)
    if not args.yes:
        _confirm(rollouts.values(), args.prune, parallel, args.objects)

    def deploy(name: str) -> bool:
        """Deploys one cluster, prints how each stack ended, and says whether others may follow."""
        display.say(f"{name}: deploying")
        return rollouts[name].run(args.prune, display.print_outcome)

    def outcomes() -> list[Outcome]:
        return [outcome for rollout in rollouts.values() for outcome in rollout.outcomes]

    stop = threading.Event()
    with stopping_on_signals(stop, _STOPPING) as signals, display.progress(outcomes):
        pace.signalled = lambda: bool(signals)
        roll(waves, deploy, parallel, stop)
    print(display.as_json(outcomes()) if args.format == "json" else display.as_text(outcomes()))
    if all(outcome.status == "deployed" for outcome in outcomes()):
        return 0
    return 128 + signals[0] if signals else Refusal.exit_code


def _confirm(
    rollouts: Collection[ClusterRollout], prune: bool, parallel: int, objects: bool
) -> None:
    """Shows the plan for every cluster, and refuses to go on unless the user says yes."""
    with ThreadPoolExecutor(parallel) as pool:
        report = fold("tenantry up", list(pool.map(lambda each: each.plan(prune), rollouts)))
    color = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    sys.stderr.write(as_text(report, color, objects))
    if not all(each.can_deploy for each in rollouts):
        raise Refusal("Nothing was changed.")
    if report.failures:
        display.say("The team stacks that FAILED are left out.")
    print("Deploy? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Refusal("Nothing was changed.")
