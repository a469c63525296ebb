"""`tenantry import`: writes tenant files for the namespaces of a cluster that is in use."""

import argparse

from tenantry.cli import options
from tenantry.files import write_together
from tenantry.fleet.reader import Fleet
from tenantry.live.hosting import read_hosting
from tenantry.live.importing.contents import read_contents
from tenantry.live.importing.run import plan_import
from tenantry.pipeline import load_cluster
from tenantry.report import imported
from tenantry.rollout.connect import connect

_FORMATS = {"text": imported.as_text, "json": imported.as_json}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_cluster(parser)
    parser.add_argument(
        "--group-by",
        metavar="LABEL",
        help="make one tenant of the namespaces that have the same value of this label",
    )
    parser.add_argument(
        "--skip",
        action="append",
        default=[],
        metavar="NAMESPACE",
        help="leave out this namespace, or those that match a pattern with *; may be repeated",
    )
    parser.add_argument("--dry-run", action="store_true", help="report, and write no file")
    options.add_format(parser, _FORMATS)


def run(args: argparse.Namespace) -> int:
    """Writes the new tenants' files. Exits 1 if a tenant had to be left out."""
    fleet = Fleet(args.stacks)
    cluster = load_cluster(fleet, args.cluster, ordered=False)
    client = connect(cluster.spec, args.stacks)
    contents, hosting = read_contents(client), read_hosting(client).settings(cluster.spec)
    result = plan_import(fleet, cluster, contents, args.group_by, args.skip, hosting)
    if not args.dry_run:
        write_together(result.draft.files)
    print(_FORMATS[args.format](result, args.stacks, not args.dry_run))
    return 1 if result.notes.refused else 0
