"""Turns a namespace's NetworkPolicies into `network`. No entry allows more than its policy did."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from tenantry.live.importing.model import ImportNotes, Names, Note, Settings
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import maps, text_map, texts
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Body, compact
from tenantry.objects.network import NAMESPACE_NAME
from tenantry.objects.selectors import Selector, parse_selector, selects

_ENDS = {"ingress": "from", "egress": "to"}
_MOST_ENDS = 5
"""A selector that matches more tenants and namespaces than this is not written out."""


class Inexpressible(Exception):
    """A part of a policy that no entry of `network` can say. Its text says why."""


class Peers:
    """Finds the tenants and namespaces that a policy's `namespaceSelector` matches now.

    :param owners: The tenant of each namespace that has one, or is about to.
    """

    def __init__(self, namespaces: Mapping[str, LiveObject], owners: Mapping[str, str]) -> None:
        self.owners = owners
        self._labels = {name: ns.labels | {NAMESPACE_NAME: name} for name, ns in namespaces.items()}
        self._labelled: dict[tuple[str, str | None], list[str]] = defaultdict(list)
        for name, labels in self._labels.items():
            for key, value in labels.items():
                self._labelled[key, value].append(name)
                self._labelled[key, None].append(name)
        self.sizes = Counter(owners.values())
        """The number of each tenant's namespaces."""
        self.ends = cache(self._ends)

    def includes(self, selector: Selector, namespace: str) -> bool:
        return selects(selector, self._labels[namespace])

    def _ends(self, selector: Selector) -> list[tuple[str, str]] | None:
        """Returns each end as `tenant` or `namespace` with its name, or None if there are many."""
        by_name = [each for each in selector if each[:2] == (NAMESPACE_NAME, "In")]
        if len(selector) == len(by_name) == 1:
            return [("namespace", name) for name in by_name[0].values]
        groups: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name in self._candidates(selector):
            if self.includes(selector, name):
                end = ("tenant", self.owners[name]) if name in self.owners else ("namespace", name)
                groups[end].append(name)
                if len(groups) > _MOST_ENDS:
                    return None
        ends = []
        for (kind, name), matched in groups.items():
            is_whole = kind == "tenant" and len(matched) == self.sizes[name] > 1
            ends += [(kind, name)] if is_whole else [("namespace", each) for each in matched]
        return ends if len(ends) <= _MOST_ENDS else None

    def _candidates(self, selector: Selector) -> Iterator[str]:
        """Yields the namespaces that have the rarest of the labels that a selector demands."""
        demanded = [
            [self._labelled.get((each.key, value), []) for value in each.values or [None]]
            for each in selector
            if each.operator in ("In", "Exists")
        ]
        if not demanded:
            yield from self._labels
        for names in min(demanded, key=lambda lists: sum(map(len, lists)), default=()):
            yield from names


class NetworkConverter:
    """Converts the policies of one namespace."""

    def __init__(self, namespace: str, policies: Sequence[LiveObject], peers: Peers) -> None:
        self._namespace, self._policies, self._peers = namespace, policies, peers
        self._tenant = peers.owners[namespace]
        # Only then does tenantry's own default-deny close nothing that was open inside.
        self._is_closed_inside = all(map(self._closes_all_pods, _ENDS))

    def settings(self, inherited: Settings, notes: ImportNotes) -> Settings:
        """Returns `network`, and notes each policy that allows something more."""
        settings: Settings = {("network", "internal"): False} if self._is_closed_inside else {}
        for direction in _ENDS:
            # An entry would merge with an inherited one of its name.
            names = Names({str(p[2]) for p in inherited if p[:2] == ("network", direction)})
            seen: set[str] = set()
            for policy in self._governing(direction):
                entries = list(self._entries(policy, direction, notes.unexpressed))
                for entry in entries:
                    if repr(entry) not in seen:
                        seen.add(repr(entry))
                        end = entry.get("tenant") or entry.get("namespace") or ""
                        name = f"{policy.key.name}-{end}" if entries[1:] else policy.key.name
                        settings["network", direction, names.like(name, direction)] = entry
        is_limited = any(
            self._governing(direction) and not self._allows_all(direction, self._has_own_tenant)
            for direction in _ENDS
        )
        if is_limited and not self._is_closed_inside:
            message = (
                "has policies that limit traffic among its tenant's pods, which enforcing opens; "
                "to keep them in force, set network.internal: false and allow what else they need"
            )
            notes.review.append(Note(f"Namespace {self._namespace}", message))
        return settings

    def _governing(self, direction: str) -> list[LiveObject]:
        """Returns the policies that have a say in one direction."""

        def types(spec: Body) -> Sequence[str]:
            return texts(spec, "policyTypes") or [
                "Ingress",
                *(["Egress"] * bool(spec.get("egress"))),
            ]

        return [p for p in self._policies if direction.title() in types(p.body.get("spec") or {})]

    def _for_all_pods(self, direction: str) -> list[LiveObject]:
        return [
            policy
            for policy in self._governing(direction)
            if not parse_selector(dig(policy.body, "spec", "podSelector"))
        ]

    def _closes_all_pods(self, direction: str) -> bool:
        is_open = self._allows_all(direction, self._has_own_namespace)
        return bool(self._for_all_pods(direction)) and not is_open

    def _allows_all(self, direction: str, is_wide_enough: Callable[[Body], bool]) -> bool:
        """Whether a rule allows every pod all traffic with a peer that passes a test."""
        return any(
            is_wide_enough(peer)
            for policy in self._for_all_pods(direction)
            for rule in maps(policy.body, "spec", direction)
            for peer in maps(rule, _ENDS[direction]) or [{}]
            if not (rule.get("ports") or "ipBlock" in peer)
            and not parse_selector(peer.get("podSelector"))
        )

    def _has_own_namespace(self, peer: Body) -> bool:
        return self._peers.includes(parse_selector(peer.get("namespaceSelector")), self._namespace)

    def _has_own_tenant(self, peer: Body) -> bool:
        if self._peers.sizes[self._tenant] == 1:
            return self._has_own_namespace(peer)
        if selector := parse_selector(peer.get("namespaceSelector")):
            return ("tenant", self._tenant) in (self._peers.ends(selector) or ())
        return not peer or "namespaceSelector" in peer

    def _entries(
        self, policy: LiveObject, direction: str, unexpressed: list[Note]
    ) -> Iterator[Body]:
        """Yields an entry for each end of each rule, with the ranges of a rule in one."""
        for rule in maps(policy.body, "spec", direction):
            peers = maps(rule, _ENDS[direction])
            is_dns = direction == "egress" and {p.get("port") for p in maps(rule, "ports")} == {53}
            ranges = [p["ipBlock"]["cidr"] for p in peers if _is_whole_range(p)]
            others = [peer for peer in peers if not _is_whole_range(peer)] if peers else [{}]
            for peer in [*([{"cidrs": ranges}] if ranges else []), *others]:
                if is_dns and self._may_be_dns(peer):
                    continue
                try:
                    for end in self._ends(peer, direction):
                        entry = end | _own_pods(policy, direction) | _ports(rule)
                        if direction == "ingress" and self._may_be_another_tenant(end):
                            entry["reason"] = f"Imported from the policy {policy.key.name}"
                        yield entry
                except Inexpressible as error:
                    unexpressed.append(Note(str(policy.key), str(error)))

    def _may_be_dns(self, peer: Body) -> bool:
        """Whether a peer of a rule for port 53 stands for the cluster's DNS, which is built in."""
        selector = parse_selector(peer.get("namespaceSelector"))
        if "namespaceSelector" not in peer or not selector:
            return not peer or "namespaceSelector" in peer
        return self._peers.ends(selector) == [("namespace", "kube-system")]

    def _ends(self, peer: Body, direction: str) -> Iterator[Body]:
        """Yields the other end of each entry for a peer, unless `internal` allows it already."""
        if "cidrs" in peer:
            yield peer
            return
        if block := peer.get("ipBlock"):
            if direction == "ingress":
                raise Inexpressible("lets in a range with exceptions, which only egress may have")
            yield {"cidrs": [block["cidr"]], "except": block["except"]}
            return
        if not peer:
            raise Inexpressible(f"has an {direction} rule for any peer, and an entry names one")
        ends: list[tuple[str, str]] | None = [("namespace", self._namespace)]
        if "namespaceSelector" in peer:
            selector = parse_selector(peer["namespaceSelector"])
            ends = self._peers.ends(selector) if selector else None
        if not ends:
            which = "all or many namespaces" if ends is None else "no namespace"
            raise Inexpressible(f"has a namespaceSelector that matches {which}")
        for kind, name in ends:
            if self._is_closed_inside or self._tenant_of({kind: name}) != self._tenant:
                yield {kind: name, **compact(podLabels=_labels(peer.get("podSelector")))}

    def _tenant_of(self, end: Body) -> str | None:
        return end.get("tenant") or self._peers.owners.get(end.get("namespace", ""))

    def _may_be_another_tenant(self, end: Body) -> bool:
        return "cidrs" in end or self._tenant_of(end) not in (None, self._tenant)


def _is_whole_range(peer: Body) -> bool:
    return "ipBlock" in peer and not peer["ipBlock"].get("except")


def _labels(selector: Any) -> dict[str, str]:
    """Returns the labels that a `podSelector` demands."""
    if dig(selector, "matchExpressions"):
        raise Inexpressible("selects pods by matchExpressions, and an entry takes only labels")
    return text_map(selector, "matchLabels")


def _own_pods(policy: LiveObject, direction: str) -> Body:
    """Returns the key by which an entry is only for the pods that its policy selects."""
    selector = dig(policy.body, "spec", "podSelector")
    if direction == "ingress" and parse_selector(selector):
        raise Inexpressible("lets others in to some pods, and network.ingress is for all of them")
    return compact(fromPods=_labels(selector))


def _ports(rule: Body) -> Body:
    """Returns a rule's ports as an entry has them."""
    ports: list[str | int] = []
    for entry in maps(rule, "ports"):
        first, last, protocol = entry.get("port"), entry.get("endPort"), entry.get("protocol")
        if isinstance(first, str):
            raise Inexpressible("has a port by its name, and an entry takes only numbers")
        numbers = "1-65535" if first is None else f"{first}-{last}" if last else first
        ports.append(numbers if protocol in (None, "TCP") else f"{numbers}/{protocol}")
    return {"ports": ports} if ports else {"allPorts": True}
