"""The arguments that several commands share."""

import argparse
from collections.abc import Collection

from tenantry.errors import BadInput


def add_clusters(parser: argparse.ArgumentParser, or_stacks: bool = False) -> None:
    """Adds the list of clusters or profiles to work on, which may also take team stacks."""
    what = "clusters, profiles or team stacks" if or_stacks else "clusters or profiles"
    parser.add_argument("clusters", nargs="*", metavar="CLUSTER", help=f"{what} (default: all)")


def add_cluster(parser: argparse.ArgumentParser) -> None:
    """Adds the one cluster to work on."""
    parser.add_argument("cluster", metavar="CLUSTER", help="a cluster's name in clusters.yaml")


def add_teams(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that narrow a command to some of each cluster's stacks."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--team",
        action="append",
        metavar="NAME",
        help="only the stacks of the tenants that have `stack: NAME`; repeat it for more",
    )
    group.add_argument("--no-teams", action="store_true", help="only each cluster's own stack")


def add_full(parser: argparse.ArgumentParser) -> None:
    """Adds `--full`."""
    parser.add_argument(
        "--full", action="store_true", help="run Pulumi over every object, whatever has changed"
    )


def add_format(
    parser: argparse.ArgumentParser, formats: Collection[str] = ("text", "json")
) -> None:
    """Adds `--format`, whose default is the first of `formats`."""
    parser.add_argument(
        "--format", choices=formats, default=next(iter(formats)), help="default: %(default)s"
    )


def add_live(parser: argparse.ArgumentParser, what: str) -> None:
    """Adds `--live`, with which a question reads `what` from the cluster."""
    parser.add_argument(
        "--live", action="store_true", help=f"read the {what} from the cluster instead of the files"
    )


def add_parallel(parser: argparse.ArgumentParser) -> None:
    """Adds `--parallel`. `parallel_of` reads it."""
    parser.add_argument(
        "--parallel", type=int, default=4, metavar="N", help="stacks at a time (default: 4)"
    )


def parallel_of(args: argparse.Namespace) -> int:
    """The number of stacks to run at a time."""
    if args.parallel < 1:
        raise BadInput("--parallel must be 1 or more")
    return int(args.parallel)
