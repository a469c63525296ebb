"""Works out the lines that would open one end of a blocked connection, and no more than that."""

import ipaddress
import re
from collections.abc import Collection, Mapping
from itertools import count
from typing import NamedTuple

from tenantry.checks.isolation.network import Ports
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.checks.queries.connection import Attempt, ConnectionQuestion
from tenantry.errors import SpecPath
from tenantry.objects.kinds import dig
from tenantry.objects.model import Body, compact
from tenantry.objects.network import DEFAULT_DENY, network_policy, peer_rule
from tenantry.spec.network import Peer

# A live pod has labels that change with each rollout. These do not, and usually tell it apart.
_IDENTIFYING = ("app", "k8s-app", "app.kubernetes.io/name", "app.kubernetes.io/component")
_OF_ONE_ROLLOUT = re.compile(r"hash|uid|pod-name|-index|generation|job-name")
_LONGEST_STEM = 48


class Addition(NamedTuple):
    """What to add for one end: an entry of a tenant's `network`, or else a whole NetworkPolicy."""

    direction: str
    value: Body
    tenant: str = ""
    """The tenant whose file takes the entry. Empty for a policy."""
    path: SpecPath = ()
    """The entry's keys in that file or, for a policy, where the blocking one is written."""


def addition_for(
    question: ConnectionQuestion, attempt: Attempt, direction: str, tenancy: Tenancy
) -> Addition:
    """Returns what lets an attempt pass the end that blocks it in this direction."""
    own, other = attempt.own_and_other(direction)
    ends = (question.source, question.target)
    own_end, far = ends if direction == "egress" else reversed(ends)
    own_labels = _lasting(own.labels) if own_end.named_ports is not None else dict(own.labels)
    far_labels = _lasting(other.labels) if far.named_ports is not None else dict(other.labels)
    cidrs = [] if far.namespace else [str(ipaddress.ip_network(each)) for each in far.addresses]
    entry = compact(
        namespace=far.namespace,
        cidrs=cidrs,
        podLabels=far_labels,
        ports=[port_as_typed(question.port)],
    )
    way, policies = "to" if direction == "egress" else "from", question.isolating(own, direction)
    stem = re.sub("[^a-z0-9]+", "-", f"{way} {far.namespace or far.name}"[:_LONGEST_STEM]).strip(
        "-"
    )
    stem += f"-{question.port.first}"
    tenant = tenancy.owner.get(own.namespace)
    if not tenant or all(policy.key.name != DEFAULT_DENY for policy in policies):
        taken = {each.key.name for each in question.traffic.policies_for(own.namespace, direction)}
        rules = {direction: [peer_rule(way, Peer.model_validate(entry))]}
        # A policy for every pod would close those that the blocking one leaves open.
        pods = compact(matchLabels=own_labels) or dig(policies[0].body, "spec", "podSelector") or {}
        policy = network_policy(own.namespace, unused_name(stem, taken), pods, **rules)
        return Addition(direction, policy.body, path=policies[0].origin)

    if direction == "egress":
        entry |= compact(fromPods=own_labels)
    elif (guest := tenancy.owner.get(far.namespace)) not in (None, tenant):
        entry["reason"] = f"{guest} calls {tenant}"
    name = unused_name(stem, getattr(tenancy.settings[own.namespace].network, direction))
    has_several = len(tenancy.spec.tenants[tenant].namespaces) > 1
    holder = ("namespaces", own.namespace) if has_several else ()
    return Addition(direction, entry, tenant, (*holder, "network", direction, name))


def port_as_typed(port: Ports) -> int | str:
    """Returns a port as an entry of `network` lists it."""
    return port.first if port.protocol == "TCP" else str(port)


def _lasting(labels: Mapping[str, str]) -> dict[str, str]:
    """Picks those of a workload's labels by which a rule should name its pods."""
    usual = {key: labels[key] for key in _IDENTIFYING if key in labels}
    return usual or {key: value for key, value in labels.items() if not _OF_ONE_ROLLOUT.search(key)}


def unused_name(stem: str, taken: Collection[str]) -> str:
    """Returns the stem, with a number after it if it is taken."""
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)
