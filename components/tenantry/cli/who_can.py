"""`tenantry who-can`: lists everyone who may make a request, and how."""

import argparse

from tenantry.checks.queries.ends import KUBERNETES_NAMESPACES, refuse_tenant
from tenantry.checks.queries.requests import parse_request, resources_in_files
from tenantry.checks.queries.who_can import who_can
from tenantry.cli import options
from tenantry.errors import BadInput
from tenantry.fleet.reader import Fleet
from tenantry.pipeline import load_cluster
from tenantry.report import who_can as formats
from tenantry.text import did_you_mean

_FORMATS = {"text": formats.as_text, "json": formats.as_json}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_cluster(parser)
    parser.add_argument("verb", metavar="VERB", help="such as get, list, create or delete")
    parser.add_argument(
        "resource",
        metavar="RESOURCE",
        help="as for kubectl: secrets, secret/db, deploy, deployments.apps, pods/exec or /metrics",
    )
    parser.add_argument("name", metavar="NAME", nargs="?", default="", help="one object's name")
    parser.add_argument(
        "--namespace", "-n", default="", metavar="NS", help="default: all namespaces at once"
    )
    options.add_live(parser, "roles and bindings")
    options.add_format(parser, _FORMATS)


def run(args: argparse.Namespace) -> int:
    """Prints every subject that may make the request. The cluster's admins always may."""
    fleet = Fleet(args.stacks)
    cluster = load_cluster(fleet, args.cluster, ordered=False)
    objects, served = cluster.rendering.objects, list(resources_in_files(cluster.rendering))
    if args.live:
        # Imported here, so that a question to the files does not load the client.
        from tenantry.live import questions
        from tenantry.rollout.connect import connect

        client = connect(cluster.spec, args.stacks)
        objects = questions.read_access(client, cluster.rendering)
        served = questions.served_resources(client)
    known = {obj.key.name if obj.key.kind == "Namespace" else obj.key.namespace for obj in objects}
    known = known.union(KUBERNETES_NAMESPACES) - {""}
    if args.namespace and args.namespace not in known:
        refuse_tenant(args.namespace, cluster.spec, fleet.folder.tenants)
        lack = (
            f"the cluster {cluster.name} has" if args.live else f"the files of {cluster.name} have"
        )
        raise BadInput(
            f'{lack} no namespace "{args.namespace}"; {did_you_mean(args.namespace, known)}',
            *([] if args.live else ["To ask the cluster, add --live."]),
        )
    request = parse_request(args.verb, args.resource, args.name, args.namespace, served, objects)
    print(
        _FORMATS[args.format](
            who_can(cluster.spec, objects, request, args.live), cluster, args.live
        )
    )
    return 0
