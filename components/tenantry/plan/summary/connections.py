"""Says which traffic a policy allows or stops allowing, and which tenants can reach each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from tenantry.checks.isolation import network
from tenantry.checks.isolation.network import DIRECTIONS, POLICY, Traffic
from tenantry.objects.closed_pods import COMPANION, with_closed_pods
from tenantry.objects.lenient import text_map
from tenantry.objects.model import KubeObject
from tenantry.objects.network import ALLOW, DEFAULT_DENY, SOLVER_POLICY, network_policy
from tenantry.plan.changes import Change, Changes
from tenantry.plan.model import Owner, OwnerType
from tenantry.plan.summary.objects import name_of
from tenantry.plan.summary.sentences import Sentence, Told, Topic, listed
from tenantry.plan.traffic import named_by, new_traffic
from tenantry.spec.cluster import ClusterSpec

_Ends = dict[tuple[str, str, str], list[KubeObject]]
"""The policies that name another tenant, by their direction, the sender and the receiver."""


def of_policy(change: Change, changes: Changes) -> Told:
    """Says with whom a NetworkPolicy allows traffic that it did not, and the other way round."""
    old, new = (KubeObject(body) if body else None for body in (change.old, change.new))
    policy = new or old
    assert policy, "a change has a side"
    is_built_in, name = network.is_built_in(policy), change.key.name
    if is_built_in and not (old and new):
        # These repeat the peers of other policies, for a solver's or an operator's pods.
        if name == SOLVER_POLICY or name.endswith(COMPANION):
            return Told(is_implied=_has_reason(change, changes))
        if new and name == ALLOW and not network.governs(new, "ingress"):
            return Told([Sentence(Topic.CONNECTIONS, "its pods may not connect to each other")])
        if new and name in (ALLOW, DEFAULT_DENY):
            return Told(is_implied=_has_reason(change, changes))
    labels = text_map(policy.body, "spec", "podSelector", "matchLabels")
    pods = f", for pods with {','.join(map('='.join, labels.items()))}" if labels else ""
    by = "" if is_built_in else f", by NetworkPolicy {name_of(change)}"
    sentences = []
    # Another policy may still allow what this one no longer does, so a loss names its policy.
    for start, end, one, other in (
        (f"NetworkPolicy {name_of(change)} no longer allows", "", new, old),
        ("allows", pods + by, old, new),
    ):
        for direction, way in zip(DIRECTIONS, ("from", "to"), strict=True) if other else ():
            for who, ports in new_traffic(filter(None, [one]), other or policy, direction).items():
                on = f" on {listed(ports)}{end}"
                sentences.append(Sentence(Topic.CONNECTIONS, f"{start} traffic {way} ", (who,), on))
    covered: tuple[str, ...] = ("spec.ingress", "spec.egress")
    if old and new and (is_built_in or policy.operator):
        before, after = network.selected_pods(old), network.selected_pods(new)
        if before != after and with_closed_pods(before) == with_closed_pods(after):
            verb = "closes" if len(after) > len(before) else "no longer closes"
            sentences.append(
                Sentence(Topic.CONNECTIONS, f"{verb} an operator's inner pods to all others")
            )
            covered += ("spec.podSelector",)
    return Told(sentences, covered)


def _has_reason(change: Change, changes: Changes) -> bool:
    """Whether a change to its Namespace, or to another policy there, accounts for a policy's."""
    namespace = change.key.namespace
    return namespace in changes.namespaces or changes.policies_changed[namespace] > 1


def reach(changes: Changes) -> Iterator[tuple[Owner, Sentence]]:
    """Says which tenants start or cease to reach another, which takes a policy at each end."""
    policies = [c for c in changes.all if c.key[:2] == POLICY and c.address.tenant]
    old = [KubeObject(c.old) for c in policies if c.old]
    new = [KubeObject(c.new) for c in policies if c.new]
    pairs = sorted({key[1:] for key in _ends([*old, *new], changes)})
    if not pairs:
        return
    changed = {each.key for each in policies}
    same = [o for o in changes.rendering.objects if o.key[:2] == POLICY and o.key not in changed]
    before, after = _ends([*same, *old], changes), _ends([*same, *new], changes)
    for pair in pairs:
        could, can = (_reaches(ends, *pair, changes.rendering.spec) for ends in (before, after))
        if could != can:
            start = f"can {'now' if can else 'no longer'} reach the tenant(s) "
            yield Owner(OwnerType.TENANT, pair[0]), Sentence(Topic.CONNECTIONS, start, pair[1:])


def _ends(policies: Iterable[KubeObject], changes: Changes) -> _Ends:
    """Indexes the tenants' policies by the other tenants that they name, or whose namespaces."""
    ends: _Ends = defaultdict(list)
    tenants = changes.rendering.spec.tenants
    for policy in policies:
        own = changes.tenant_of.get(policy.key.namespace)
        for direction in DIRECTIONS if own else ():
            named = (named_by(peer) for _, peer, _ in network.peers_in(policy, direction))
            others = {tenant or changes.tenant_of.get(name, ""): None for tenant, name in named}
            for other in others:
                if own and other != own and other in tenants:
                    sender, receiver = (own, other) if direction == "egress" else (other, own)
                    ends[direction, sender, receiver].append(policy)
    return ends


def _reaches(ends: _Ends, sender: str, receiver: str, spec: ClusterSpec) -> bool:
    """Asks the proof's matcher whether the policies in which two tenants name each other meet."""
    sent, received = ends["egress", sender, receiver], ends["ingress", sender, receiver]
    if not (sent and received):
        return False
    sources, targets = ({policy.key.namespace for policy in each} for each in (sent, received))
    closed = [network_policy(n, DEFAULT_DENY, {}, ingress=[], egress=[]) for n in sources | targets]
    both = spec.model_copy(update={"tenants": {n: spec.tenants[n] for n in (sender, receiver)}})
    traffic = Traffic([*closed, *sent, *received], both)
    return any(traffic.can_connect(*each) for each in product(sources, targets))
