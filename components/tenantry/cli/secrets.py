"""`tenantry secrets`: lists the secrets that each stack needs, lacks or no longer uses."""

import argparse
import os
from functools import partial
from pathlib import Path

from tenantry.cli import options, targets
from tenantry.fleet.reader import Fleet
from tenantry.fleet.stack_secrets import ProjectSecrets, StackSecrets
from tenantry.fleet.yaml_in import shown
from tenantry.pipeline import for_each_cluster
from tenantry.report import secrets as formats
from tenantry.report.warnings import print_warnings
from tenantry.rollout.runner import pulumi_name, stack_names

_FORMATS = {"text": formats.as_text, "json": formats.as_json}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_clusters(parser, or_stacks=True)
    options.add_teams(parser)
    options.add_format(parser, _FORMATS)


def run(args: argparse.Namespace) -> int:
    """Prints each stack's secrets. Exits 1 if one is missing, or is stored in the clear."""
    fleet, root = Fleet(args.stacks), Path(os.path.normpath(args.stacks.absolute())).parent
    wanted = targets.named(fleet, args)
    clusters = for_each_cluster(wanted, fleet.cluster)
    targets.with_wanted_stacks((cluster.spec for cluster in clusters), wanted)
    project = ProjectSecrets(fleet, root, partial(pulumi_name, stack_names()))
    if not project.project_file:
        print_warnings([f"{root} has no Pulumi.yaml, so no stack has any secret"], most=1)
    every: list[StackSecrets] = [
        each for cluster in clusters for each in project.of_cluster(cluster)
    ]
    stacks = [each for each in every if wanted[each.stack.cluster].includes(each.stack)]
    flags = () if root == Path.cwd() else ("--cwd", shown(root))
    print(_FORMATS[args.format](stacks, formats.Remedies(every, flags)))
    return 1 if any(secret.stops_a_deploy for each in stacks for secret in each.needed) else 0
