"""Finds whether a tenant gives a value that the platform requires."""

from collections.abc import Iterator
from typing import Any

from tenantry.errors import SpecPath, format_path
from tenantry.spec.base import Spec, field_names
from tenantry.spec.operator import OperatorSpec
from tenantry.spec.tenant import NOT_MERGED, TenantSpec
from tenantry.text import did_you_mean

_FLAT_MAPS = ("labels", "annotations", "quota", "budget", "nodeSelector")


def check_path(path: SpecPath, model: type[Spec]) -> None:
    """Raises ValueError for a path at which no tenant could have a value."""
    step, names = path[0], field_names(model, python_names=False)
    if step not in names:
        raise ValueError(f'a tenant has no key "{step}"; {did_you_mean(str(step), names)}')
    if step in _FLAT_MAPS and path[2:]:
        meant = format_path((step, ".".join(map(str, path[1:]))))
        raise ValueError(f"a key with a dot needs brackets, as in {meant}")
    inner = model.model_fields[names[str(step)]].annotation
    if path[1:] and isinstance(inner, type) and issubclass(inner, Spec):
        check_path(path[1:], inner)


def missing(name: str, tenant: TenantSpec, path: SpecPath) -> Iterator[SpecPath]:
    """Yields where a tenant lacks the value at a path: as a whole, or in some namespaces."""
    if path[0] in NOT_MERGED:
        if not any(_gives(holder, path) for holder in (tenant, *tenant.namespaces.values())):
            yield path
        return
    namespaces = tenant.namespace_names(name)
    lacking = [each for each in namespaces if not _gives(tenant.settings_of(each), path)]
    if len(lacking) == len(namespaces) and not _gives(tenant, path):
        yield path
    else:
        yield from (("namespaces", namespace, *path) for namespace in lacking)


def _gives(value: Any, path: SpecPath) -> bool:
    """Whether something is written at a path. A built-in default or an empty value is nothing."""
    for step in path:
        if isinstance(value, Spec):
            name = field_names(type(value), python_names=False).get(str(step), "")
            value = getattr(value, name) if name in value.model_fields_set else None
        elif isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list):
            value = value[step] if isinstance(step, int) and step < len(value) else None
        else:
            return False
    if isinstance(value, Spec):
        return isinstance(value, OperatorSpec) or bool(value and value.model_fields_set)
    if isinstance(value, dict):
        return any(item is not None for item in value.values())
    if isinstance(value, str):
        return bool(value.strip())
    return value is not None and value != []
