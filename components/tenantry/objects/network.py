"""Renders NetworkPolicies: deny all, then allow the tenant's own pods, DNS and what is named."""

from collections.abc import Iterable, Iterator, Sequence

from tenantry.objects.allowances import SOLVER_LABEL, SOLVER_PORT
from tenantry.objects.model import CONTROLLER, TENANT, Body, KubeObject, compact, kube_object
from tenantry.spec.distributions import DNS_PORT
from tenantry.spec.hosting import KUBEADM, Hosting
from tenantry.spec.network import ApiServer, EgressPeer, Network, Peer
from tenantry.spec.unknown import has_stand_in, is_stand_in

DEFAULT_DENY = "tenantry-default-deny"
ALLOW = "tenantry-allow"
EGRESS_PREFIX = "tenantry-egress-"
SOLVER_POLICY = "tenantry-http-solver"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
SOLVER_PODS = {"matchLabels": {SOLVER_LABEL: "true"}}


def network_policy(
    namespace: str,
    name: str,
    pods: Body,
    *,
    ingress: Sequence[Body] | None = None,
    egress: Sequence[Body] | None = None,
) -> KubeObject:
    """Builds a NetworkPolicy for the pods that `pods` selects.

    An empty list of rules allows nothing in that direction, and None leaves the direction alone.
    """
    types = [
        kind for kind, rules in (("Ingress", ingress), ("Egress", egress)) if rules is not None
    ]
    rules = compact(ingress=list(ingress or ()), egress=list(egress or ()))
    spec = {"podSelector": pods, "policyTypes": types, **rules}
    return kube_object("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec=spec)


def namespace_policies(
    tenant: str, namespace: str, network: Network, hosting: Hosting
) -> Iterator[KubeObject]:
    """Yields a namespace's built-in policies, one for each entry of `network`, and the solver's."""
    yield network_policy(namespace, DEFAULT_DENY, {}, ingress=[], egress=[])
    yield allow_policy(tenant, namespace, network.internal, hosting)
    for name, peer in network.ingress.items():
        rules = [peer_rule("from", peer)]
        policy = network_policy(namespace, f"tenantry-ingress-{name}", {}, ingress=rules)
        yield policy.but(origin=("network", "ingress", name))
    for name, target in network.egress.items():
        pods, rules = compact(matchLabels=target.from_pods), _egress_rules(target)
        policy = network_policy(namespace, EGRESS_PREFIX + name, pods, egress=rules)
        yield policy.but(origin=("network", "egress", name))
    # An ingress controller is let in on the application's ports, which cert-manager's solver lacks.
    if peers_with_ports := [peer for peer in network.ingress.values() if not peer.all_ports]:
        ends = [end for peer in peers_with_ports for end in peer_rule("from", peer)["from"]]
        rule = {"from": ends, "ports": ports([SOLVER_PORT])}
        policy = network_policy(namespace, SOLVER_POLICY, SOLVER_PODS, ingress=[rule])
        yield policy.but(origin=("network", "ingress"))


def allow_policy(
    tenant: str, namespace: str, internal: bool = True, hosting: Hosting = KUBEADM
) -> KubeObject:
    """Builds the policy that allows DNS and, if `internal`, all traffic among the tenant's pods."""
    dns = _dns_rules(hosting)
    if not internal:
        return network_policy(namespace, ALLOW, {}, egress=dns)
    own = _pods_of(tenant)
    return network_policy(namespace, ALLOW, {}, ingress=[{"from": own}], egress=[{"to": own}, *dns])


def _dns_rules(hosting: Hosting) -> list[Body]:
    """Builds the egress rules for the DNS pods, and for port 53 of DNS's other addresses."""

    def both(port: int) -> list[Body]:
        return [{"port": port, "protocol": protocol} for protocol in ("UDP", "TCP")]

    pods = compact(
        namespaceSelector={"matchLabels": {NAMESPACE_NAME: hosting.dns_namespace}},
        podSelector=compact(matchLabels=dict(hosting.dns_pod_labels)),
    )
    ranges = block_rules(((cidr, []) for cidr in hosting.dns_cidrs), both(DNS_PORT))
    return [{"to": [pods], "ports": both(hosting.dns_port)}, *ranges]


def controller_policies(tenant: str, namespace: str, controller: str) -> Iterator[KubeObject]:
    """Yields what lets a controller reach its tenant's pods where `network.internal` is false.

    Its parts call each other, and the pods that it manages.
    """
    pods, name = {"matchLabels": {CONTROLLER: controller}}, f"tenantry-{controller}"
    yield network_policy(namespace, f"{name}-out", pods, egress=[{"to": _pods_of(tenant)}])
    yield network_policy(namespace, f"{name}-in", {}, ingress=[{"from": [{"podSelector": pods}]}])


def _pods_of(tenant: str) -> list[Body]:
    return [{"namespaceSelector": {"matchLabels": {TENANT: tenant}}}]


def peer_rule(direction: str, peer: Peer) -> Body:
    """Builds a policy's rule for one peer. `direction` is `from` or `to`."""
    ends: list[Body] = [{"ipBlock": {"cidr": cidr}} for cidr in peer.cidrs]
    if not ends:
        labels = {TENANT: peer.tenant} if peer.tenant else {NAMESPACE_NAME: peer.namespace}
        pods = compact(matchLabels=peer.pod_labels)
        ends = [compact(namespaceSelector={"matchLabels": labels}, podSelector=pods)]
    return {direction: ends, **compact(ports=ports(peer.ports))}


def _egress_rules(peer: EgressPeer) -> list[Body]:
    """Builds the rule for an entry of `network.egress`, or none if no address is left of it."""
    if not (peer.internet or peer.except_):
        return [peer_rule("to", peer)]
    # Carving drops the stand-in for a range that a preview does not know, so it is put back.
    unknown = [*filter(is_stand_in, peer.except_)]
    ranges = [(cidr, [*holes, *unknown]) for cidr, holes in peer.ranges()]
    if has_stand_in(peer.cidrs):
        ranges = [(cidr, peer.except_) for cidr in peer.cidrs]
    return block_rules(ranges, ports(peer.ports))


def block_rules(ranges: Iterable[tuple[str, list[str]]], opened: list[Body]) -> list[Body]:
    """Builds the egress rule for some ranges, each with its exceptions, on the ports `opened`.

    With no range there is no rule, since one that names no peer would allow them all.
    """
    ends = [{"ipBlock": {"cidr": cidr} | compact(**{"except": holes})} for cidr, holes in ranges]
    return [{"to": ends, **compact(ports=opened)}] if ends else []


def ports(ranges: Iterable[str | int]) -> list[Body]:
    """Turns ports such as 443, 53/UDP or 8000-8080 into a policy's `ports`."""
    entries = []
    for text in map(str, ranges):
        numbers, _, protocol = text.partition("/")
        first, _, last = numbers.partition("-")
        end = int(last) if last else None
        entries.append(compact(port=int(first), endPort=end, protocol=protocol or "TCP"))
    return entries


def opens(entries: Sequence[Body], port: int) -> bool:
    """Whether the `ports` of a rule that tenantry built allow a TCP port. No entry allows any."""
    return not entries or any(
        entry["port"] <= port <= (entry.get("endPort") or entry["port"])
        for entry in entries
        if entry["protocol"] == "TCP"
    )


def api_server_rules(server: ApiServer) -> list[Body]:
    """Builds the egress rules that let a controller reach the API server.

    With no `port` they allow 443 and 6443. With no `cidrs` there are none, until a deploy has asked
    the cluster.
    """
    return block_rules(((cidr, []) for cidr in server.cidrs), ports(server.ports))
