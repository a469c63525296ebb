"""Holds the tenants that are not in a platform's files to the locks that those files publish.

The files are judged line by line, as they are merged. A program has no layers, so the value that
its tenant ends up with must be the locked one.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from tenantry.errors import Problem, SpecPath, overlap
from tenantry.objects.allowances import service_types
from tenantry.objects.ceilings import exemptions_asked_for, is_lifted_by_exemption
from tenantry.objects.kinds import dig
from tenantry.objects.limits import excesses, quotas_in_force
from tenantry.objects.namespace import BUILT_IN_ROLES, quota_of
from tenantry.objects.tenant import setting_path
from tenantry.spec.base import Spec
from tenantry.spec.freeform import as_kubectl_reads
from tenantry.spec.limits import TENANT_WIDE, Limits
from tenantry.spec.merge import SUBJECT_LISTS
from tenantry.spec.published import (
    ANY_NAMESPACE,
    ANY_TENANT,
    PublishedLock,
    below_tenant,
    filled,
    is_held,
)
from tenantry.spec.quantity import amount
from tenantry.spec.secret import Secret
from tenantry.spec.tenant import NamespaceSpec, TenantSpec
from tenantry.spec.unknown import IN_USE, STAND_INS, has_stand_in

Quotas = Mapping[str, Mapping[str, str]]
"""The entries of each namespace's quota, by namespace."""
Demand = tuple[SpecPath, Any]
"""A path in a namespace's settings, and the value that it must have, which is None for unset."""

NOT_SETTINGS = ("namespaces", "home", "manifests", "eachNamespace")
"""The keys that say which namespaces and objects a tenant has."""
_UNKNOWN_MAPS = [
    {key: str(value) for key, value in each.items()} for each in STAND_INS if isinstance(each, dict)
]
_LONGEST_SHOWN = 400


def broken_locks(
    locks: Iterable[PublishedLock], name: str, tenant: TenantSpec, others: Quotas
) -> Iterator[Problem]:
    """Finds where a tenant's namespaces depart from the locks, and says what to use instead.

    `others` has the quotas of the tenant's namespaces that are deployed apart from these.
    """
    own = list(locks_on(locks, name))
    for lock in own:
        yield from _broken(lock, name, tenant, None, is_exact=True)
        yield from _exceeded(lock, name, tenant, others)
    yield from _exempted(own, name, tenant)


def broken_by_controller(
    locks: Iterable[PublishedLock], name: str, tenant: TenantSpec
) -> Iterator[Problem]:
    """As `broken_locks`, for a lone controller, which sets only its operator and its members."""
    given: list[SpecPath] = [("operators", key) for key in tenant.operators]
    given += [(title,) for title in BUILT_IN_ROLES if getattr(tenant, title)]
    for lock in locks_on(locks, name):
        yield from _broken(lock, name, tenant, given, is_exact=True)


def broken_in_cluster(
    locks: Iterable[PublishedLock], name: str, tenant: TenantSpec, others: Quotas
) -> Iterator[Problem]:
    """As `broken_locks`, for settings that were read back from a cluster's objects.

    Those show only some settings, and do not tell a map's own keys from tenantry's.
    """
    shown = ("podSecurity", "enforcement", "labels", "annotations", "quota", "limits", "sharing")
    within: list[SpecPath] = [(key,) for key in (*shown, *BUILT_IN_ROLES)]
    own = list(locks_on(locks, name))
    for lock in own:
        yield from _broken(lock, name, tenant, within, is_exact=False)
        yield from _exceeded(lock, name, tenant, others)
    yield from _exempted(own, name, tenant)


def counts_namespaces(locks: Iterable[PublishedLock], name: str) -> bool:
    """Whether a lock bounds all of this tenant's namespaces together."""
    return any(_tenant_wide(lock) for lock in locks_on(locks, name))


def locks_on(locks: Iterable[PublishedLock], name: str) -> Iterator[PublishedLock]:
    """Yields the locks that concern a tenant, with its name in their paths and values."""
    for lock in locks:
        if lock.path[0] != "tenants":
            path, value = filled([list(lock.path), lock.value], ANY_TENANT, name)
            yield lock.model_copy(update={"path": tuple(path), "value": value})
        elif lock.path[1:2] in ((), (name,)):
            yield lock


def _broken(
    lock: PublishedLock,
    name: str,
    tenant: TenantSpec,
    within: Collection[SpecPath] | None,
    is_exact: bool,
) -> Iterator[Problem]:
    """Finds the departures from one lock, at or below the paths `within` if those are given."""
    at, below = ("tenants", name), below_tenant(lock.path)
    namespaces = tenant.namespace_names(name)
    if lock.path[0] == "operators":
        # An operator's defaults turn it on for nobody.
        namespaces = [ns for ns in namespaces if lock.path[1] in _in_force(tenant, ns).operators]
    if lock.files_only and namespaces:
        yield Problem(f"{lock}, and no program can meet that; put the tenant in those files", at)
        return
    whole = locked_settings(lock)
    listed = whole.get("namespaces") or ({} if below else {name: {}})
    for namespace in namespaces:
        if below in ((), ("namespaces",)) and namespace not in listed:
            remedy = f"use one of the namespaces {', '.join(listed) or name}"
            yield Problem(f"{lock}; {remedy}", (*at, "namespaces", namespace))
            continue
        own = listed.get(namespace) or {}
        comparison = _Comparison(_in_force(tenant, namespace))
        common = {k: v for k, v in whole.items() if k not in (*own, *NOT_SETTINGS)}
        found = [*comparison.departures(own, None)]
        if below[:1] != ("namespaces",):
            closed_from = len(below) if is_exact else None
            found += (d for d in comparison.departures(common, closed_from) if d[0][0] not in own)
        if within is None:
            for listed_here in (own.get("manifests"), *(whole.get("eachNamespace") or {}).values()):
                found += _missing_manifests(listed_here, tenant, [namespace])
        for path, value in found:
            if within is not None and not any(overlap(path, each) for each in within):
                continue
            if lock.only and path[-2:-1] == below[-1:] and not is_held(path[-1], lock.only):
                continue
            where = (*setting_path(name, tenant, namespace, path[:1]), *path[1:])
            yield Problem(f"{lock}; {_remedy(value)}", where)
    if within is None:
        found = [*_missing_manifests(whole.get("manifests"), tenant, namespaces)]
        if len(tenant.namespaces) > 1 and whole.get("home") not in (None, tenant.home_of(name)):
            found.append((("home",), whole["home"]))
        yield from (Problem(f"{lock}; {_remedy(value)}", (*at, *path)) for path, value in found)


def _exempted(locks: Collection[PublishedLock], name: str, tenant: TenantSpec) -> Iterator[Problem]:
    """Finds an audit or a release that would lift a locked setting, unless a lock demands it."""
    lifted = next((e for e in locks if is_lifted_by_exemption(below_tenant(e.path))), None)
    parts = [locked_settings(lock) for lock in locks] if lifted else []
    for path, value, remedy in exemptions_asked_for(name, tenant, TenantSpec()) if lifted else ():
        if not any(value in (p.get(path[-1]), dig(p, *map(str, path))) for p in parts):
            message = f'{lifted}, and "{value}" would lift that; {remedy}'
            yield Problem(message, ("tenants", name, *path))


def locked_settings(lock: PublishedLock) -> dict[Any, Any]:
    """Returns a lock as part of a tenant's settings. An index of a list is a key like any other."""
    value = lock.value
    for step in () if lock.files_only else reversed(below_tenant(lock.path)):
        value = {step: value}
    return value or {}


def _remedy(value: Any) -> str:
    if value is None:
        return "leave this out"
    text = json.dumps(value, ensure_ascii=False)
    return f"use {text}" if len(text) <= _LONGEST_SHOWN else "use the value that it has there"


def _in_force(tenant: TenantSpec, namespace: str) -> NamespaceSpec:
    """Returns a namespace's settings, with the operators' entries that it has or inherits."""
    own = tenant.namespaces.get(namespace) or NamespaceSpec()
    inherited = {key: spec for key, spec in tenant.operators.items() if not own.turns_off(key)}
    settings = tenant.settings_of(namespace)
    return settings.model_copy(update={"operators": inherited | own.operators})


def _missing_manifests(
    listed: Any, tenant: TenantSpec, namespaces: Collection[str]
) -> Iterator[Demand]:
    """Yields each locked manifest that none of these namespaces has.

    There may be others, as a namespace in the files may have others beside its tenant's.
    """
    for body in listed.values() if isinstance(listed, dict) else listed or ():
        is_whole = isinstance(body, dict) and isinstance(body.get("metadata"), dict)
        for namespace in namespaces if is_whole else ():
            wanted = filled(body, ANY_NAMESPACE, namespace)
            wanted["metadata"] = {"namespace": namespace} | wanted["metadata"]
            settings = tenant.settings_of(namespace)
            if any(_Comparison(settings).is_same(wanted, each) for each in settings.manifests):
                break
        else:
            yield ("manifests",), [filled(body, ANY_NAMESPACE, next(iter(namespaces)))]


def _tenant_wide(lock: PublishedLock) -> Limits | None:
    """Returns the `budget` and `maxNamespaces` that a lock holds, if it holds either."""
    limits = locked_settings(lock).get("limits") or {}
    bounds = {key: limits[key] for _, key in TENANT_WIDE if limits.get(key)}
    with suppress(ValueError):
        return Limits.model_validate(bounds) if bounds else None
    return None


def _exceeded(
    lock: PublishedLock, name: str, tenant: TenantSpec, others: Quotas
) -> Iterator[Problem]:
    """Holds all of a tenant's namespaces to a locked `budget` and `maxNamespaces`.

    A lone namespace cannot state those, so they hold whether or not they are repeated.
    """
    if limits := _tenant_wide(lock):
        own = quotas_in_force({ns: tenant.settings_of(ns) for ns in tenant.namespace_names(name)})
        quotas = {**others, **own}
        for problem in () if has_stand_in(quotas) else excesses(name, limits, quotas):
            yield problem._replace(message=f"{lock}: {problem.message}")


class _Comparison:
    """Compares values as the files spell them with the validated settings of one namespace."""

    def __init__(self, settings: NamespaceSpec) -> None:
        self._settings = settings
        self._defaults: dict[SpecPath, Any] = {
            **{("quota", key): value for key, value in quota_of(settings).items()},
            **{(title, "role"): role for title, role in BUILT_IN_ROLES.items()},
        }
        if not has_stand_in(settings.quota):
            self._defaults["limits", "serviceTypes"] = service_types(settings)

    def departures(self, locked: Mapping[str, Any], closed_from: int | None) -> Iterator[Demand]:
        """Yields what the settings lack. Maps from the depth `closed_from` on take no new key."""
        found = self._compare(dict(locked), self._settings, (), closed_from)
        return (demand for demand in found if demand[0][0] not in NOT_SETTINGS)

    def is_same(self, locked: Any, manifest: Mapping[str, Any]) -> bool:
        """Whether a manifest says the same as a locked one, secret values aside."""
        if manifest["kind"] == "Secret":
            values = manifest.get("data", {}) | manifest.get("stringData", {})
            manifest = {k: v for k, v in manifest.items() if k != "data"} | {"stringData": values}
        return not any(self._compare(locked, manifest, ("manifests",), 0))

    def _compare(
        self, locked: Any, actual: Any, path: SpecPath, closed_from: int | None
    ) -> Iterator[Demand]:
        """Yields each part of `actual` that is not as `locked` says."""
        if actual is None and locked is not None:
            actual = self._defaults.get(path)
        if path[:2] in TENANT_WIDE and not actual:
            return
        if isinstance(locked, dict) and isinstance(actual, Spec | dict):
            yield from self._compare_maps(locked, actual, path, closed_from)
        elif isinstance(locked, dict) and isinstance(actual, list | tuple):
            yield from self._compare_maps(locked, dict(enumerate(actual)), path, None)
        elif not (has_stand_in(actual) or self._is_equal(locked, actual, path)):
            yield path, locked

    def _compare_maps(
        self, locked: dict[Any, Any], actual: Any, path: SpecPath, closed_from: int | None
    ) -> Iterator[Demand]:
        """Compares the locked keys of a map or spec and then, if it is closed, finds any other."""
        if isinstance(actual, dict) and (IN_USE.get() and actual in _UNKNOWN_MAPS):
            return
        entries, given = actual, actual
        if isinstance(actual, Spec):
            fields = {f.alias or name: name for name, f in type(actual).model_fields.items()}
            entries = {key: getattr(actual, name) for key, name in fields.items()}
            given = [key for key, name in fields.items() if not _has_default(actual, name)]
        for key, value in locked.items():
            found = entries.get(key)
            if isinstance(actual, Spec) and key in fields:
                if value is None and key not in given:
                    continue
                value = _validated(type(actual), fields[key], value)
            yield from self._compare(value, found, (*path, key), closed_from)
        if closed_from is not None and len(path) >= closed_from:
            new = (key for key in given if key not in locked and key != "namespaces")
            yield from (((*path, key), None) for key in new if not has_stand_in(entries[key]))

    def _is_equal(self, locked: Any, actual: Any, path: SpecPath) -> bool:
        """Compares a list or a scalar. Any secret is as good as the one that the files name."""
        if isinstance(actual, Secret):
            return isinstance(locked, dict) and list(locked) == ["secret"]
        if isinstance(locked, list) and isinstance(actual, list | tuple):
            if path[0] == "limits" or path[-1] in SUBJECT_LISTS:
                return set(map(str, locked)) == set(map(str, actual))
            return len(locked) == len(actual) and not any(
                any(self._compare(one, other, (*path, index), 0))
                for index, (one, other) in enumerate(zip(locked, actual, strict=True))
            )
        if isinstance(locked, str) and isinstance(actual, bool | int | float):
            return as_kubectl_reads(locked) == actual
        is_amount = path[0] in ("quota", "limitRange") or "resources" in path or "budget" in path
        if is_amount and isinstance(locked, str) and isinstance(actual, str):
            with suppress(ValueError):
                return amount(locked) == amount(actual)
        return bool(locked == actual)


def _has_default(spec: Spec, name: str) -> bool:
    """Whether a field says no more than leaving it out would."""
    value, default = getattr(spec, name), type(spec).model_fields[name].default
    if isinstance(value, Spec) and isinstance(default, Spec):
        return value.model_dump() == default.model_dump()
    return name not in spec.model_fields_set or bool(value == default)


def _validated(model: type[Spec], name: str, value: Any) -> Any:
    """Spells text, or a list of it, as validation does: a hostname in lower case, for example."""
    if all(isinstance(item, str) for item in (value if isinstance(value, list) else [value])):
        with suppress(ValueError):
            spelled = _adapter(model, name).validate_python(value)
            if isinstance(spelled, str | int | float | list):
                return spelled
    return value


@cache
def _adapter(model: type[Spec], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(model.model_fields[name].rebuild_annotation())
