"""`tenantry status`: shows each tenant's controllers, the pods that do not start, and its quota."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tenantry.cli import options
from tenantry.errors import BadInput, TenantryError
from tenantry.fleet.reader import Fleet
from tenantry.live.status import ClusterStatus, read_status
from tenantry.objects.memo import TenantMemo
from tenantry.pipeline import JudgedCluster, for_each_cluster, load_cluster
from tenantry.report import status as formats
from tenantry.rollout.connect import connect
from tenantry.text import did_you_mean

_FORMATS = {"text": formats.as_text, "json": formats.as_json}
_CLUSTERS_AT_ONCE = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_clusters(parser)
    parser.add_argument(
        "--tenant",
        action="append",
        default=[],
        metavar="NAME",
        help="only this tenant; repeat it for more",
    )
    options.add_format(parser, _FORMATS)


def run(args: argparse.Namespace) -> int:
    """Prints each cluster's tenants. Exits 1 if one has a problem, or a cluster cannot be read."""
    fleet, wanted = Fleet(args.stacks), set(args.tenant)
    for name in args.clusters:
        is_place = name in fleet.folder.clusters or name in fleet.folder.profiles
        if name in fleet.folder.tenants and not is_place:
            raise BadInput(f"{name} is a tenant, not a cluster; write --tenant {name}")
    load = partial(load_cluster, fleet, memo=TenantMemo(), ordered=False)
    clusters = for_each_cluster(fleet.select(args.clusters), load)
    running = {name for cluster in clusters for name in cluster.spec.tenants}
    for name in sorted(wanted - running):
        raise BadInput(f'no tenant "{name}" runs on these clusters; {did_you_mean(name, running)}')
    clusters = [each for each in clusters if not wanted or wanted & each.spec.tenants.keys()]

    def read(cluster: JudgedCluster) -> ClusterStatus:
        try:
            return read_status(cluster, connect(cluster.spec, args.stacks), wanted)
        except TenantryError as error:
            return ClusterStatus(cluster.name, error=error)

    with ThreadPoolExecutor(_CLUSTERS_AT_ONCE) as pool:
        found = list(pool.map(read, clusters))
    print(_FORMATS[args.format](found))
    return 0 if all(each.ok for each in found) else 1
