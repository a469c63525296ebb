"""Compares a tenant's settings with ceilings, for the files and for components alike."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from tenantry.errors import SpecPath
from tenantry.lookups import built_once, set_of
from tenantry.objects.allowances import allows_addresses, allows_host, service_types
from tenantry.objects.model import AUDIT
from tenantry.objects.namespace import DEFAULT_QUOTA, quota_of
from tenantry.objects.tenant import setting_path
from tenantry.spec.base import field_names
from tenantry.spec.ceilings import Ceilings
from tenantry.spec.limits import TENANT_WIDE, Limits
from tenantry.spec.quantity import amount, spelled
from tenantry.spec.quota import tightest
from tenantry.spec.tenant import POD_SECURITY_LEVELS, NamespaceSpec, TenantSpec
from tenantry.spec.unknown import has_stand_in
from tenantry.text import some

EXEMPTING = {
    "enforcement": (AUDIT, "use enforce"),
    "decommission": ("release", "use keep or delete"),
}
"""By key, the value that frees a namespace of its limits, and the remedy where that is refused."""

_quota_of = built_once(quota_of)


class Exemption(NamedTuple):
    """An `enforcement: audit` or a `decommission: release` that a tenant asks for."""

    path: SpecPath
    value: str
    remedy: str


class Excess(NamedTuple):
    """A tenant's value that is past its ceiling."""

    path: SpecPath
    """Where it is in the tenant, or in the namespace whose own value it is."""
    ceiling: SpecPath
    fault: str
    """What is wrong, in words that "the ceiling" can follow."""
    remedy: str


def excesses_over(
    ceilings: Ceilings, name: str, tenant: TenantSpec, granted: TenantSpec
) -> Iterator[Excess]:
    """Finds the values in force that are past their ceilings.

    `granted` is what the platform gives the tenant unasked. A value that is the same there passes.
    """
    namespaces = tenant.namespace_names(name)
    settings = {each: (tenant.settings_of(each), granted.settings_of(each)) for each in namespaces}
    found: dict[Excess, None] = {}
    for path in ceilings.paths():
        bound, common = _bound(ceilings, path), _value(tenant, path)
        pairs = {"": (tenant, granted)} if path[:2] in TENANT_WIDE else settings
        for namespace, (own, given) in pairs.items():
            value = _value(own, path)
            if value == _value(given, path) or has_stand_in(value):
                continue
            if fault := _fault(path, value, bound):
                at = () if value == common else ("namespaces", namespace)
                remedy = _remedy(path, bound)
                found[Excess((*at, *_as_spelled(own, path)), path, fault, remedy)] = None
    if ceilings.bounds_anything:
        for path, value, remedy in exemptions_asked_for(name, tenant, granted):
            found[Excess(path, (), f'"{value}" lifts all that is bounded by', remedy)] = None
    return iter(found)


def exemptions_asked_for(name: str, tenant: TenantSpec, granted: TenantSpec) -> list[Exemption]:
    """Returns each audit and each mark `release` in force that `granted` does not have.

    A release counts because the team keeps the namespace, through its pods or its own bindings.
    """
    found: dict[Exemption, None] = {}
    for namespace in tenant.namespace_names(name):
        own, given = (each.settings_of(namespace) for each in (tenant, granted))
        for key, (value, remedy) in EXEMPTING.items():
            if getattr(own, key) == value != getattr(given, key):
                path = setting_path(name, tenant, namespace, (key,))[2:]
                found[Exemption(path, value, remedy)] = None
    return list(found)


def is_lifted_by_exemption(path: SpecPath) -> bool:
    """Whether a path in a tenant leads into a setting that an audit or a release lifts."""
    below = path[2:] if path[:1] == ("namespaces",) else path
    return bool(below) and below[0] in ("podSecurity", "quota", "limitRange", "limits", "network")


@built_once
def above_the_defaults(ceilings: Ceilings) -> list[SpecPath]:
    """Returns the bounded paths at which saying nothing would get a tenant past the ceiling.

    A tenant that has no value there takes the ceiling's.
    """
    default = NamespaceSpec()
    return [
        path
        for path in ceilings.paths()
        if _fault(path, _default(default, path), _bound(ceilings, path))
    ]


def room_for(name: str, tenant: TenantSpec, path: SpecPath) -> str | None:
    """Returns the `budget` entry or `maxNamespaces` that a tenant needs, if it has a lower one."""
    namespaces, limit = tenant.namespace_names(name), _value(tenant, path)
    if limit is None:
        return None
    if path[1] == "maxNamespaces":
        return str(len(namespaces)) if len(namespaces) > limit else None
    shares = (_value(tenant.settings_of(each), ("quota", path[2])) for each in namespaces)
    total = sum((amount(share or "0") for share in shares), Fraction())
    return spelled(total, limit) if total > amount(limit) else None


def _default(settings: NamespaceSpec, path: SpecPath) -> Any:
    """As `_value`, but a quota's entry is the built-in one, before any room for Services."""
    if path[0] == "quota":
        return DEFAULT_QUOTA.get(tightest(DEFAULT_QUOTA, str(path[1])) or "")
    return _value(settings, path)


def _value(settings: NamespaceSpec, path: SpecPath) -> Any:
    """Returns what holds at a bounded path, which is None where nothing limits it."""
    if path[0] == "podSecurity":
        return settings.pod_security
    if has_stand_in(settings.quota) and (path[0] == "quota" or path[1] == "serviceTypes"):
        return settings.quota
    if path[0] == "quota":
        quota = _quota_of(settings)
        return quota.get(tightest(quota, str(path[1])) or "")
    if path[1] == "serviceTypes":
        return service_types(settings)
    return _limit(settings.limits, path)


def _bound(ceilings: Ceilings, path: SpecPath) -> Any:
    if path[0] == "podSecurity":
        return ceilings.pod_security
    return ceilings.quota[str(path[1])] if path[0] == "quota" else _limit(ceilings.limits, path)


def _limit(limits: Limits, path: SpecPath) -> Any:
    value = getattr(limits, field_names(Limits, python_names=False)[str(path[1])])
    if not path[2:] or has_stand_in(value):
        return value
    return value.get(tightest(value, str(path[2])) if path[1] == "budget" else path[2])


def _as_spelled(settings: NamespaceSpec, path: SpecPath) -> SpecPath:
    """Returns the path with a quota's entry as these settings name it."""
    entry = tightest(_quota_of(settings), str(path[1])) if path[0] == "quota" else None
    return ("quota", entry) if entry else path


def _within_registries(bound: Sequence[str], value: str) -> bool:
    """Whether a registry is one of `bound`, or a path below one."""
    parts = value.split("/")
    return any("/".join(parts[: end + 1]) in set_of(bound) for end in range(len(parts)))


_INCLUDES: dict[str | int, Callable[[Sequence[str], str], bool]] = {
    "registries": _within_registries,
    "hostnames": allows_host,
    "externalIPs": allows_addresses,
}


def _fault(path: SpecPath, value: Any, bound: Any) -> str | None:
    """Says how a value is past its ceiling, if it is."""
    if value is None:
        return "having no limit is past"
    if path[0] == "podSecurity":
        is_weaker = POD_SECURITY_LEVELS.index(value) > POD_SECURITY_LEVELS.index(bound)
        return f'"{value}" is weaker than' if is_weaker else None
    if path[1] == "nodeSelector":
        return f'"{value}" selects nodes outside' if value != bound else None
    if isinstance(bound, list):
        includes = _INCLUDES.get(path[1], lambda bound, each: each in set_of(bound))
        outside = [f'"{v}"' for v in value if not includes(bound, v)]
        return f"{some(outside)} {'are' if outside[1:] else 'is'} outside" if outside else None
    return f"{value} is above" if amount(str(value)) > amount(str(bound)) else None


def _remedy(path: SpecPath, bound: Any) -> str:
    """Says what the ceiling allows."""
    if isinstance(bound, list):
        return f"stay within {some(bound, 8)}" if bound else "ask for none"
    if path[0] == "podSecurity":
        allowed = POD_SECURITY_LEVELS[: POD_SECURITY_LEVELS.index(bound) + 1]
        return f"use {' or '.join(allowed)}"
    return f'use "{bound}"' if path[1] == "nodeSelector" else f"ask for {bound} at most"
