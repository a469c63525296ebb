"""`tenantry can-reach`: says whether one namespace or address can connect to another, and why."""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

from tenantry.checks.isolation.addresses import PodAddresses
from tenantry.checks.isolation.network import Ports
from tenantry.checks.queries import ends
from tenantry.checks.queries.can_reach import Reachability, can_reach
from tenantry.checks.queries.ends import API_SERVER, DNS, End
from tenantry.cli import options
from tenantry.errors import BadInput, Place, Problem, format_path
from tenantry.fleet.nodes import Node, rooted
from tenantry.fleet.reader import Fleet
from tenantry.objects.model import KubeObject
from tenantry.pipeline import JudgedCluster, load_cluster
from tenantry.report import can_reach as formats
from tenantry.spec.ranges import overlaps, span_of
from tenantry.text import did_you_mean

_FORMATS = {"text": formats.as_text, "json": formats.as_json}
_REFUSED = "`tenantry check` would refuse those lines where they are shown:"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_cluster(parser)
    end = "a namespace, NAMESPACE/WORKLOAD or an IP address"
    parser.add_argument("source", metavar="FROM", help=end)
    parser.add_argument("target", metavar="TO", help=f"the same, or {DNS}, or {API_SERVER}")
    parser.add_argument(
        "--port", required=True, metavar="N", help="the receiving pod's port, as 443 or 53/UDP"
    )
    parser.add_argument("--protocol", type=str.upper, choices=ends.PROTOCOLS, help="default: TCP")
    for way in ("from", "to"):
        parser.add_argument(
            f"--{way}-labels",
            metavar="KEY=VALUE,...",
            help=f"ask only about a pod in {way.upper()} that has exactly these labels",
        )
    options.add_live(parser, "NetworkPolicies")
    options.add_format(parser, _FORMATS)


def run(args: argparse.Namespace) -> int:
    """Answers for one connection. Exits 1 if no pod that was asked about can make it."""
    port, fleet = ends.parse_port(args.port, args.protocol), Fleet(args.stacks)
    cluster = load_cluster(fleet, args.cluster, ordered=False)
    answer = (_ask_cluster if args.live else _ask_files)(fleet, cluster, args, port)
    answer.notes += _obstacles(fleet, cluster, answer)
    print(_FORMATS[args.format](formats.LocatedReachability(answer, cluster, fleet, args.live)))
    return 0 if answer.is_allowed else 1


def _ask_files(
    fleet: Fleet, cluster: JudgedCluster, args: argparse.Namespace, port: Ports
) -> Reachability:
    spec, objects = cluster.spec, cluster.rendering.objects
    known, notes = ends.known_namespaces(spec, objects), list[str]()

    def end_for(typed: str) -> End:
        if address := ends.parse_address(typed):
            notes.extend(_doubts_about(address, cluster))
            return End(address, addresses=(address,))
        if typed == API_SERVER and typed not in known:
            if not spec.api_server.cidrs:
                raise BadInput(
                    f"the files give {spec.name} no apiServer.cidrs; set them, or add --live"
                )
            return ends.api_server_end([spec.api_server])
        if typed == DNS and typed not in known:
            return ends.dns_end(spec)
        ends.refuse_slip(typed, spec, known, fleet.folder.tenants)
        return ends.end_in_namespace(typed, objects, is_live=False)

    source, target = _narrowed(end_for(args.source), end_for(args.target), args)
    inside = [end.namespace for end in (source, target) if end.namespace]
    if known.isdisjoint(inside):
        raise BadInput(
            f'the files of {spec.name} know no namespace "{inside[0]}"; '
            + did_you_mean(inside[0], known),
            "To ask the cluster, add --live.",
        )
    answer = can_reach(spec, objects, source, target, port)
    answer.notes += notes
    for name in (name for name in inside if name not in known):
        answer.notes.append(
            f"The files know no namespace {name}, so it is taken for one of the platform's, with "
            "no policy. With --live, the cluster is asked."
        )
    return answer


def _doubts_about(address: str, cluster: JudgedCluster) -> Iterator[str]:
    """Refuses a pod's address, whose namespace no file gives, and warns of one that may be."""
    if overlaps(cluster.spec.pod_cidrs, [span_of(address)]):
        raise BadInput(
            f"{address} is in podCidrs, so it is a pod's; give its namespace, or add --live"
        )
    is_dns = overlaps(cluster.spec.hosting().dns_cidrs, [span_of(address)])
    if (
        PodAddresses(cluster.spec.model_copy(update={"pod_cidrs": []})).are_in(address)
        and not is_dns
    ):
        yield (
            f"{address} is taken to be outside the cluster. If it is a pod's or a Service's, give "
            f"the namespace or `{DNS}`, or add --live."
        )


def _ask_cluster(
    fleet: Fleet, cluster: JudgedCluster, args: argparse.Namespace, port: Ports
) -> Reachability:
    # Imported here, so that a question to the files does not load the client.
    from tenantry.live import questions
    from tenantry.rollout.connect import connect

    client, spec = connect(cluster.spec, args.stacks), cluster.spec
    found: dict[str, End] = {}
    namespaces = {spec.hosting().dns_namespace} if DNS in (args.source, args.target) else set()
    for typed in (args.source, args.target):
        if address := ends.parse_address(typed):
            found[typed] = questions.end_at(client, address)
        namespaces.add(found[typed].namespace if address else ends.namespace_in(typed))
    rendering = questions.as_deployed(cluster.rendering, client)
    objects = questions.read_network(client, rendering, namespaces - {""})
    existing = {obj.key.name for obj in objects if obj.key.kind == "Namespace"}

    def end_for(typed: str) -> End:
        if typed in found:
            return found[typed]
        if (name := ends.namespace_in(typed)) in existing:
            return ends.end_in_namespace(typed, objects, is_live=True)
        if typed == API_SERVER:
            return questions.read_api_server(client)
        if typed == DNS:
            return ends.dns_end(spec)
        ends.refuse_tenant(name, spec, fleet.folder.tenants)
        is_new = any(obj.key.namespace == name for obj in rendering.objects)
        remedy = "deploy it, or leave out --live" if is_new else did_you_mean(name, existing)
        raise BadInput(f'the cluster {spec.name} has no namespace "{name}"; {remedy}')

    source, target = _narrowed(end_for(args.source), end_for(args.target), args)
    answer = can_reach(rendering.spec, objects, source, target, port)
    _compare(
        answer,
        can_reach(rendering.spec, _with_others(rendering.objects, objects), source, target, port),
    )
    return answer


def _with_others(declared: Sequence[KubeObject], live: Sequence[KubeObject]) -> list[KubeObject]:
    """Returns the objects as a deploy would leave them: the files' over the cluster's others."""
    return list({obj.key: obj for obj in (*live, *declared)}.values())


def _compare(live: Reachability, deployed: Reachability) -> None:
    """Says where the cluster differs from the files, and leaves out the lines that those have."""
    if live.is_allowed and not deployed.is_allowed:
        live.notes.append(
            "The files block it, so the cluster differs. Run `tenantry drift` to see why."
        )
    still_blocked = {addition.direction for addition in deployed.additions}
    for addition in [each for each in live.additions if each.direction not in still_blocked]:
        live.additions.remove(addition)
        live.notes.append(
            f"The files allow the {addition.direction} already, and the cluster differs from them. "
            "Deploy them, or run `tenantry drift` to see why."
        )


def _narrowed(source: End, target: End, args: argparse.Namespace) -> tuple[End, End]:
    """Applies the flags for labels, and refuses a connection that no policy could see."""
    if not (source.namespace or target.namespace):
        raise BadInput(
            f"neither {source.name} nor {target.name} is a pod; make one end a namespace"
        )
    return (
        ends.with_labels(source, args.from_labels, "--from-labels"),
        ends.with_labels(target, args.to_labels, "--to-labels"),
    )


def _obstacles(fleet: Fleet, cluster: JudgedCluster, answer: Reachability) -> Iterator[str]:
    """Tries the offered entries in the tenants' files, and says if that would not do.

    A lock or a rule for teams may forbid them, a range may open more than was asked for, and a
    later layer may drop them.
    """
    additions = [
        (each.tenant, rooted(each.path, _node(each.value, fleet.folder.tenants[each.tenant].place)))
        for each in answer.additions
        if each.tenant
    ]
    if not additions:
        return
    try:
        changed = load_cluster(fleet.with_additions(additions), cluster.name, ordered=False)
    except BadInput as error:
        yield _REFUSED
        yield from (f"  {Problem(each.message, each.path)}" for each in error.problems)
        return
    if findings := changed.verdict.findings:
        known = {each.summary.message for each in cluster.verdict.findings}
        if new := [each for each in findings if each.summary.message not in known]:
            yield _REFUSED
            yield from (f"  {each.summary.message}; {each.remedy}" for each in new)
    rendered = {obj.origin for obj in changed.rendering.objects}
    for each in answer.additions:
        if each.tenant and ("tenants", each.tenant, *each.path) not in rendered:
            path = format_path(("tenants", each.tenant, *each.path[:-1]))
            yield (
                f"A later setting would drop the {each.direction} entry from that file. "
                f"`tenantry explain {cluster.name} {path}` shows where to put it."
            )


def _node(value: Any, place: Place) -> Node:
    if isinstance(value, dict):
        return Node({key: _node(each, place) for key, each in value.items()}, place)
    return Node(
        [_node(each, place) for each in value] if isinstance(value, list) else str(value), place
    )
