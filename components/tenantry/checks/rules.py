"""Holds the tenants that are not in a platform's files to the rules that those files publish."""

from collections.abc import Iterator

from tenantry.checks import locks
from tenantry.checks.inheritance import granted, published_ceilings
from tenantry.checks.locks import Quotas
from tenantry.errors import Problem
from tenantry.objects.ceilings import excesses_over
from tenantry.objects.limits import excesses, quotas_in_force
from tenantry.objects.namespace import BUILT_IN_ROLES
from tenantry.spec.base import field_names
from tenantry.spec.limits import TENANT_WIDE
from tenantry.spec.published import PlatformRules
from tenantry.spec.required import missing
from tenantry.spec.tenant import TenantSpec
from tenantry.spec.unknown import has_stand_in


def broken_rules(
    rules: PlatformRules, name: str, tenant: TenantSpec, others: Quotas
) -> Iterator[Problem]:
    """Finds where a tenant departs from a lock, goes past a ceiling or lacks a required value.

    `others` has the quotas of the tenant's namespaces that are deployed apart from these.
    """
    yield from locks.broken_locks(rules.locks, name, tenant, others)
    yield from _past_ceilings(rules, name, tenant, others)
    yield from _lacking(rules, name, tenant, tuple(field_names(TenantSpec, python_names=False)))


def broken_in_cluster(
    rules: PlatformRules, name: str, tenant: TenantSpec, others: Quotas
) -> Iterator[Problem]:
    """As `broken_rules`, for the few settings that can be read back from a cluster's objects."""
    yield from locks.broken_in_cluster(rules.locks, name, tenant, others)
    yield from _past_ceilings(rules, name, tenant, others)
    yield from _lacking(rules, name, tenant, ("labels", "annotations", *BUILT_IN_ROLES))


def counts_namespaces(rules: PlatformRules, name: str) -> bool:
    """Whether a rule bounds all of this tenant's namespaces together."""
    ceilings = published_ceilings(rules, name)
    is_capped = ceilings is not None and any(path[:2] in TENANT_WIDE for path in ceilings.paths())
    return is_capped or locks.counts_namespaces(rules.locks, name)


def _past_ceilings(
    rules: PlatformRules, name: str, tenant: TenantSpec, others: Quotas
) -> Iterator[Problem]:
    """Finds the values that are past a ceiling, but for those that a lock gives the tenant."""
    ceilings = published_ceilings(rules, name)
    if not (ceilings and rules.ceilings):
        return
    where = f"the ceiling in the platform's {rules.ceilings.file}"
    # A lone namespace cannot state a budget, so `granted` has none, and leaving it out passes.
    for excess in excesses_over(ceilings, name, tenant, granted(rules, name, tenant)):
        message = f"{excess.fault} {where}; {excess.remedy}"
        yield Problem(message, ("tenants", name, *excess.path))
    own = quotas_in_force({ns: tenant.settings_of(ns) for ns in tenant.namespace_names(name)})
    quotas = {**others, **own}
    for problem in () if has_stand_in(quotas) else excesses(name, ceilings.limits, quotas):
        yield problem._replace(message=f"is past {where}: {problem.message}")


def _lacking(
    rules: PlatformRules, name: str, tenant: TenantSpec, keys: tuple[str, ...]
) -> Iterator[Problem]:
    """Finds the required values below these keys that a tenant lacks."""
    for wanted in rules.required:
        if wanted.path[0] in keys and not _is_unknown(tenant, str(wanted.path[0])):
            message = f"has no value, and the platform's {wanted.file} requires one; give it one"
            for path in missing(name, tenant, wanted.path):
                yield Problem(message, ("tenants", name, *path))


def _is_unknown(tenant: TenantSpec, key: str) -> bool:
    """Whether a preview does not know all that the tenant or a namespace has under this key."""
    field = field_names(TenantSpec, python_names=False)[key]
    return any(has_stand_in(getattr(h, field, None)) for h in (tenant, *tenant.namespaces.values()))
