"""The proof for NetworkPolicies: each connection from one tenant to another must be declared."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from tenantry.checks.isolation import network
from tenantry.checks.isolation.ledger import Ledger
from tenantry.checks.isolation.network import Opening, Ports, Traffic
from tenantry.checks.isolation.tenancy import Declaration, Tenancy
from tenantry.errors import Problem, SpecPath
from tenantry.objects.controllers import is_api_server_policy
from tenantry.objects.network import EGRESS_PREFIX
from tenantry.objects.selectors import Selector
from tenantry.spec.internet import is_catch_all
from tenantry.spec.network import Peer
from tenantry.text import some

# If more tenants than this can use one rule, they are reported together and not one by one.
_FEW = 10

Sources = dict[str, tuple[Opening, list[Ports]]]
"""For each sending tenant, its egress opening and the ports that both ends allow."""


class Connections:
    """Finds the connections between tenants, by pairing their egress with others' ingress."""

    def __init__(self, traffic: Traffic, tenancy: Tenancy, ledger: Ledger) -> None:
        self._traffic, self._tenancy, self._ledger = traffic, tenancy, ledger
        self._tenants = cache(self._tenants_matching)
        self._senders: dict[Selector, dict[str, list[Opening]]] = defaultdict(dict)
        for namespace in tenancy.owner:
            for opening in self._openings_to_others(namespace, "egress"):
                self._senders[opening.peers].setdefault(namespace, []).append(opening)
        self._aimed_at: dict[str, list[Selector]] = defaultdict(list)
        for targets in self._senders:
            for namespace in traffic.tenant_namespaces(targets):
                self._aimed_at[namespace].append(targets)
        self._admitted = cache(self._admitted_senders)
        self._by_ports = cache(self._index_ports)
        self._common_ports = cache(network.common_ports)
        self._used: set[SpecPath] = set()

    def prove(self) -> None:
        """Records each connection between tenants, and each `network` entry that carries none."""
        for namespace in self._tenancy.owner:
            for opening in self._openings_to_others(namespace, "ingress"):
                self._judge_ingress(opening)
        for namespace, settings in self._tenancy.settings.items():
            for direction in network.DIRECTIONS:
                for name, peer in getattr(settings.network, direction).items():
                    self._judge_unused_entry(namespace, direction, name, peer)

    def _openings_to_others(self, namespace: str, direction: str) -> Iterator[Opening]:
        """Yields a namespace's openings in one direction whose peers include another tenant."""
        owner = self._tenancy.owner
        for opening in self._traffic.openings(namespace, direction):
            if self._tenants(opening.peers) not in ((), (owner[namespace],)):
                yield opening

    def _tenants_matching(self, peers: Selector) -> tuple[str, ...]:
        """Returns the tenants that own a namespace which the selector matches."""
        return tuple({self._tenancy.owner[name] for name in self._traffic.tenant_namespaces(peers)})

    def _index_ports(self, targets: Selector, namespace: str) -> network.PortIndex:
        return network.PortIndex(opening.ports for opening in self._senders[targets][namespace])

    def _admitted_senders(
        self, targets: Selector, peers: Selector, ports: tuple[Ports, ...], in_doubt: bool
    ) -> Sources:
        """Returns the tenants with an egress rule for `targets` whom an ingress rule lets in.

        The ingress rule has these `peers` and `ports`. Just enough are returned to tell if there
        are many, but each egress rule that matches is noted as used. Egress to a range that is
        in doubt counts only with `in_doubt`.
        """
        senders, admitted = self._senders[targets], self._traffic.tenant_namespaces(peers)
        found: Sources = {}
        for namespace in senders if len(senders) < len(admitted) else sorted(admitted):
            openings = senders.get(namespace, []) if namespace in admitted else []
            if len(openings) > _FEW:
                openings = [
                    openings[at] for at in self._by_ports(targets, namespace).sharing(ports)
                ]
            for sent in openings:
                if sent.in_doubt and not in_doubt:
                    continue
                if common := self._common_ports(sent.ports, ports):
                    if not in_doubt:
                        self._used.add(sent.path)
                    if len(found) < _FEW + 2:
                        found.setdefault(self._tenancy.owner[namespace], (sent, common))
        return found

    def _judge_ingress(self, received: Opening) -> None:
        """Records a finding or an exception if another tenant can connect through an opening."""
        namespace = received.namespace
        target = self._tenancy.owner[namespace]
        sources = {} if received.in_doubt else self._sources(received, in_doubt=False)
        audit = self._tenancy.audit_declaration(namespace)
        declaration = audit or self._find_declaration(received)
        if not sources:
            if not declaration:
                self._warn_of_doubt(received)
            return

        self._used.add(received.path)
        names = list(sources)
        is_many = len(names) > _FEW
        for source in [""] if is_many else names:
            self._ledger.add_edge(source, target, "network", declaration)
        if audit:
            return  # Its own exception says that it is open.
        sent, ports = sources[names[0]]
        who = f"{names[0]} and many other tenants" if is_many else some(names)
        first = tuple(ports[:_FEW])
        on = "any port" if first == network.ANY_PORT else some([*map(str, first)], total=len(ports))
        message = f"{who} can connect to {target}'s pods in {namespace} on {on}"
        chain = (
            _opening_link(sent, "out to", namespace),
            _opening_link(received, "in from", sent.namespace),
        )
        tenant = names[0] if len(names) == 1 else ""
        if declaration:
            self._ledger.allow("connection", tenant, message, chain, declaration)
            return
        remedy = f"close one end, or declare it with a reason under {target}'s network.ingress"
        if sent.policy and is_api_server_policy(sent.policy):
            remedy += ", or narrow apiServer.cidrs"
        if (sent.cidr or received.cidr) and not self._tenancy.spec.pod_cidrs:
            remedy += "; if no pod has such an address, list the pods' ranges under podCidrs"
        if self._tenancy.audit_declaration(sent.namespace):
            remedy += f"; nothing limits the egress of {sent.namespace} while it is under audit"
        remedy += _internet_hint(sent)
        self._ledger.refuse("connection", tenant, message, chain, remedy, at=chain[-1])

    def _sources(self, received: Opening, in_doubt: bool) -> Sources:
        """Returns the other tenants that can connect through an ingress opening."""
        sources: Sources = {}
        for targets in self._aimed_at.get(received.namespace, ()):
            sources |= self._admitted(targets, received.peers, received.ports, in_doubt)
        sources.pop(self._tenancy.owner[received.namespace], None)
        return sources

    def _warn_of_doubt(self, received: Opening) -> None:
        """Warns if only the addresses that pods are assumed to have keep another tenant out."""
        if sources := self._sources(received, in_doubt=True):
            source, (sent, _) = next(iter(sources.items()))
            ranges = dict.fromkeys(end.cidr for end in (sent, received) if end.in_doubt)
            message = (
                f"{source} can connect to {self._tenancy.owner[received.namespace]}'s pods if pods "
                f"have addresses in {' and '.join(ranges)}; list the pods' ranges under podCidrs, "
                f"so that the proof can tell{_internet_hint(sent)}"
            )
            self._ledger.warn(Problem(message, received.path))

    def _find_declaration(self, received: Opening) -> Declaration | None:
        """Returns the reason that an operator or a `network.ingress` entry gives for an opening."""
        policy = received.policy
        if policy and policy.exception:
            return Declaration(policy.exception, policy.origin)
        if policy and not policy.operator and policy.origin[-3:-1] == ("network", "ingress"):
            ingress = self._tenancy.settings[received.namespace].network.ingress
            if reason := ingress[str(policy.origin[-1])].reason:
                return Declaration(reason, policy.origin)
        return None

    def _judge_unused_entry(self, namespace: str, direction: str, name: str, peer: Peer) -> None:
        """Reports a `network` entry, unless it connects two tenants or stays within its own.

        One that names another tenant gets a warning. Other ingress with a reason is an exception.
        """
        tenant = self._tenancy.owner[namespace]
        path = self._tenancy.path(namespace, "network", direction, name)
        other = peer.tenant or self._tenancy.owner.get(peer.namespace or "")
        if path in self._used or other == tenant or self._tenancy.audit_declaration(namespace):
            return
        if other:
            opposite = "egress" if direction == "ingress" else "ingress"
            cause = f"{other} has no matching network.{opposite}"
            if other not in self._tenancy.spec.tenants:
                cause = f"no tenant {other} runs here"
            self._ledger.warn(Problem(f"allows no connection, since {cause}", path))
        elif direction == "ingress" and peer.reason:
            source = peer.namespace or some(peer.cidrs)
            ports = some(list(map(str, peer.ports))) or "any port"
            message = f"{source} can connect to {tenant}'s pods on {ports}"
            self._ledger.allow("ingress", "", message, (), Declaration(peer.reason, path))


def _internet_hint(sent: Opening) -> str:
    """Returns the end of a remedy, for an entry of `network.egress` such as 0.0.0.0/0."""
    is_entry = sent.policy and sent.policy.key.name.startswith(EGRESS_PREFIX)
    return f"; {network.USE_INTERNET}" if is_entry and is_catch_all(sent.cidr) else ""


def _opening_link(opening: Opening, way: str, peer: str) -> Problem:
    """Returns the step of a finding's explanation that says why traffic passes at one end."""
    if opening.policy is None:
        return Problem(
            f"no NetworkPolicy for all of {opening.namespace} stops traffic {way} {peer}"
        )
    if opening.cidr:
        peer = f"{opening.cidr}, which may hold the addresses of pods in {peer}"
    return Problem(f"{opening.policy.key} lets traffic {way} {peer}", opening.path)
