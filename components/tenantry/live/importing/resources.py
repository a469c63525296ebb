"""Turns a namespace's ResourceQuotas and LimitRanges into one `quota` and one `limitRange`."""

from collections.abc import Sequence

from tenantry.live.importing.model import Note, Settings
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import maps, text_map
from tenantry.objects.live import LiveObject
from tenantry.spec.quantity import amount
from tenantry.spec.quota import check_quota_key, spellings

_FIELDS = ("min", "defaultRequest", "default", "max")


def quota_key(key: str, inherited: Settings) -> str:
    """Returns the name under which an entry replaces the inherited one, as `cpu` has two."""
    names = spellings(key)
    return next((name for name in names if ("quota", name) in inherited), names[-1])


def quota_settings(
    quotas: Sequence[LiveObject], inherited: Settings, unexpressed: list[Note]
) -> Settings:
    """Returns the lowest value that any quota for the whole namespace has for each entry."""
    settings: Settings = {}
    for quota in quotas:
        if dig(quota.body, "spec", "scopes") or dig(quota.body, "spec", "scopeSelector"):
            unexpressed.append(Note(str(quota.key), "has scopes, which `quota` cannot have"))
            continue
        for key, value in text_map(quota.body, "spec", "hard").items():
            try:
                path = ("quota", quota_key(check_quota_key(key), inherited))
            except ValueError:
                unexpressed.append(Note(f"{quota.key}, {key}", "is never counted by Kubernetes"))
            else:
                settings[path] = min(value, settings.get(path, value), key=amount)
    return settings


def limit_range_settings(
    ranges: Sequence[LiveObject], inherited: Settings, unexpressed: list[Note]
) -> Settings:
    """Returns the tightest bounds for containers, and the first defaults that lie within them."""
    found: dict[str, dict[str, list[tuple[str, LiveObject]]]] = {}
    for limit_range in ranges:
        for entry in maps(limit_range.body, "spec", "limits"):
            if entry.get("type") != "Container":
                subject = f"{limit_range.key}, type {entry.get('type')}"
                unexpressed.append(Note(subject, "`limitRange` is only for containers"))
                continue
            if entry.get("maxLimitRequestRatio"):
                subject = f"{limit_range.key}, maxLimitRequestRatio"
                unexpressed.append(Note(subject, "has no key in tenantry"))
            for field in _FIELDS:
                for resource, value in text_map(entry, field).items():
                    given = found.setdefault(resource, {}).setdefault(field, [])
                    given.append((value, limit_range))
    settings: Settings = {}
    for resource, fields in found.items():
        chosen = _chosen(resource, fields, unexpressed)
        for field in _FIELDS:
            path = ("limitRange", field, resource)
            # An inherited value could be out of order with the namespace's own.
            if field in chosen or inherited.get(path) is not None:
                settings[path] = chosen.get(field)
    return dict(sorted(settings.items(), key=lambda each: _FIELDS.index(str(each[0][1]))))


def _chosen(
    resource: str, fields: dict[str, list[tuple[str, LiveObject]]], unexpressed: list[Note]
) -> dict[str, str]:
    """Picks one resource's value for each field, from those that the LimitRanges give."""
    chosen = {
        field: tightest((value for value, _ in fields[field]), key=amount)
        for field, tightest in (("min", max), ("max", min))
        if field in fields
    }
    for field in ("default", "defaultRequest"):
        low, high = chosen.get("min", "0"), chosen.get("default") or chosen.get("max")
        for value, limit_range in fields.get(field, ()):
            if amount(low) <= amount(value) <= amount(high or value):
                chosen.setdefault(field, value)
            if chosen.get(field) != value:
                subject = f"{limit_range.key}, {field} for {resource}"
                unexpressed.append(Note(subject, "disagrees with another LimitRange"))
    return chosen
