"""Checks a cluster against its tenants' limits, also those that no admission policy can add up."""

import ipaddress
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tenantry.errors import Problem, SpecPath
from tenantry.objects.allowances import entries_that_cover
from tenantry.objects.audit import once_enforced
from tenantry.objects.breaches import breaches
from tenantry.objects.model import AUDIT, KubeObject
from tenantry.objects.namespace import quota_of
from tenantry.objects.reserved import reserved_problems
from tenantry.objects.tenant import holders
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.limits import Limits
from tenantry.spec.quantity import amount, spelled
from tenantry.spec.quota import tightest
from tenantry.spec.tenant import NamespaceSpec, TenantSpec
from tenantry.text import choices_in


class Claim(NamedTuple):
    """A hostname or an address range that one tenant calls its own."""

    value: str
    tenant: str
    path: SpecPath


def limit_problems(
    spec: ClusterSpec, objects: Sequence[KubeObject], warnings: list[Problem]
) -> Iterator[Problem]:
    """Finds exceeded budgets, claims that overlap, and objects that admission would refuse.

    What only a namespace under audit is to blame for goes to `warnings`.
    """
    settings: dict[str, NamespaceSpec] = {}
    for name, tenant in spec.tenants.items():
        own = {ns: tenant.settings_of(ns) for ns in tenant.namespace_names(name)}
        settings |= own
        yield from _tenant_wide_problems(name, tenant, own, warnings)
    yield from overlapping_claims(spec)
    default_priorities = [
        obj.key.name
        for obj in objects
        if obj.key[:2] == ("scheduling.k8s.io", "PriorityClass") and obj.body.get("globalDefault")
    ]
    for obj in objects:
        if obj.tenant and obj.key.namespace in settings:
            found = breaches(obj, settings[obj.key.namespace], default_priorities)
            if settings[obj.key.namespace].enforcement == AUDIT:
                warnings += map(once_enforced, found)
            else:
                yield from found
    yield from reserved_problems(objects)


def overlapping_claims(spec: ClusterSpec) -> Iterator[Problem]:
    """Finds the hostnames and address ranges that two tenants call their own, at both of them."""
    for one, other in clashing_claims(spec):
        message = f'"{one.value}" overlaps "{other.value}" of the tenant {other.tenant}'
        yield Problem(f"{message}; give each tenant its own", one.path)


def clashing_claims(
    spec: ClusterSpec, more_hostnames: Iterable[Claim] = (), more_ranges: Iterable[Claim] = ()
) -> Iterator[tuple[Claim, Claim]]:
    """Yields two tenants' claims that overlap, among a cluster's and some more, in both orders."""
    hostnames, ranges = list(more_hostnames), list(more_ranges)
    for name, tenant in spec.tenants.items():
        for at, holder, _ in holders(name, tenant):
            for index, host in enumerate(holder.limits.hostnames):
                hostnames.append(Claim(host, name, (*at, "limits", "hostnames", index)))
            for index, cidr in enumerate(holder.limits.external_ips):
                ranges.append(Claim(cidr, name, (*at, "limits", "externalIPs", index)))
    for pair in (*hostname_clashes(hostnames), *_range_clashes(ranges)):
        yield from (pair, pair[::-1])


def hostname_clashes(claims: Sequence[Claim]) -> Iterator[tuple[Claim, Claim]]:
    """Yields pairs of a hostname and another tenant's that is equal, or a wildcard over it."""
    first: dict[str, Claim] = {}
    for claim in claims:
        first.setdefault(claim.value, claim)
    for claim in claims:
        for name in entries_that_cover(claim.value):
            if (other := first.get(name)) and other.tenant != claim.tenant:
                yield claim, other


def _range_clashes(claims: Sequence[Claim]) -> Iterator[tuple[Claim, Claim]]:
    """Yields pairs of an address range and the widest that holds it, if their tenants differ.

    Two ranges overlap only if one holds the other, so one pass in sorted order finds them.
    """
    networks = [(ipaddress.ip_network(claim.value), claim) for claim in claims]
    networks.sort(key=lambda pair: (pair[0].version, pair[0].network_address, pair[0].prefixlen))
    widest = None
    for network, claim in networks:
        if widest is None or network.network_address not in widest[0]:
            widest = (network, claim)
        elif widest[1].tenant != claim.tenant:
            yield claim, widest[1]


def _tenant_wide_problems(
    name: str, tenant: TenantSpec, own: dict[str, NamespaceSpec], warnings: list[Problem]
) -> Iterator[Problem]:
    """Checks `maxNamespaces` and `budget`, given the settings of each namespace in `own`."""
    at, limits = ("tenants", name), tenant.limits
    for namespace, settings in tenant.namespaces.items():
        for field, key in (("max_namespaces", "maxNamespaces"), ("budget", "budget")):
            if field in settings.limits.model_fields_set:
                path = (*at, "namespaces", namespace, "limits", key)
                yield Problem("holds for the whole tenant; move it to the tenant's limits", path)
    if limits.max_namespaces or limits.budget:
        refused = list(excesses(name, limits, quotas_in_force(own)))
        yield from refused
        if not refused and any(each.enforcement == AUDIT for each in own.values()):
            quotas = {namespace: quota_of(each) for namespace, each in own.items()}
            warnings += map(once_enforced, excesses(name, limits, quotas))


def quotas_in_force(settings: Mapping[str, NamespaceSpec]) -> dict[str, dict[str, str]]:
    """Returns the quota of each of these namespaces that is not under audit."""
    return {name: quota_of(each) for name, each in settings.items() if each.enforcement != AUDIT}


def excesses(
    name: str, limits: Limits, quotas: Mapping[str, Mapping[str, str]]
) -> Iterator[Problem]:
    """Holds a tenant to `maxNamespaces` and `budget`, given the quota of each of its namespaces."""
    at = ("tenants", name)
    if limits.max_namespaces and len(quotas) > limits.max_namespaces:
        message = (
            f"{name} has {len(quotas)} namespaces, but limits.maxNamespaces allows "
            f"{limits.max_namespaces}; remove one, or raise the limit"
        )
        yield Problem(message, (*at, "namespaces", [*quotas][limits.max_namespaces]))
    for key, budget in limits.budget.items():
        if excess := _over_budget(key, budget, quotas):
            yield Problem(excess, (*at, "limits", "budget", key))


def _over_budget(key: str, budget: str, quotas: Mapping[str, Mapping[str, str]]) -> str | None:
    """Says how the namespaces' quotas exceed one entry of a budget, if they do."""
    shares = {}
    for namespace, quota in quotas.items():
        if not (entry := tightest(quota, key)):
            return (
                f"the namespace {namespace} has no quota for {key}, so it could use any amount; "
                f"set one under quota, or correct this key: {choices_in(quota).remedy(key)}"
            )
        shares[namespace] = quota[entry]
    total = sum(map(amount, shares.values()), Fraction())
    if total <= amount(budget):
        return None
    parts = ", ".join(f"{namespace} {share}" for namespace, share in shares.items())
    return (
        f"the namespaces' quotas ({parts}) add up to {spelled(total, budget)}, over the "
        f"budget of {budget}; lower a quota, or raise the budget"
    )
