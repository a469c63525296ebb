"""What an API server does to an object under a schema: it prunes, defaults, then validates."""

import base64
import datetime
import functools
import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import Any

import re2
from jsonschema import Draft4Validator, ValidationError, validators

from tenantry.checks.crds.findings import Effect, Harm
from tenantry.checks.crds.model import (
    EMBEDDED,
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    META_FIELDS,
    PRESERVE,
    RULES,
    FieldPath,
    Schema,
    Step,
    canonical,
)
from tenantry.checks.crds.schemas import items_of


def harms(schema: Schema, manifest: dict[str, Any]) -> set[Harm]:
    """Effect.UNKNOWN marks a field under a CEL rule or a format that is not evaluated here."""
    found: set[Harm] = set()
    stored = _prune_and_default(manifest, schema, (), found)
    for error in _Validator(schema).iter_errors(stored):
        found.add(_harm(error))
    return found


def _prune_and_default(value: Any, schema: Schema, path: FieldPath, found: set[Harm]) -> Any:
    if value is None and not schema.get("nullable"):
        value = schema.get("default")
    if schema.get(PRESERVE) and not schema.keys() & {"properties", "additionalProperties", "items"}:
        return value
    if isinstance(value, list):
        items, here = items_of(schema), (*path, Step.ITEMS)
        return [_prune_and_default(item, items, here, found) for item in value]
    if not isinstance(value, dict):
        return value
    fields, values = schema.get("properties", {}), schema.get("additionalProperties")
    defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
    kept = {}
    for name, child in {**defaults, **value}.items():
        if schema.get(EMBEDDED) and name in META_FIELDS:
            kept[name] = child
        elif name in fields or values is not None:
            field = fields.get(name, values) or {}
            here = (*path, name if name in fields else Step.VALUES)
            if child is None and field and not field.get("nullable") and "default" not in field:
                found.add(Harm(Effect.PRUNED, "nullable", here))
            else:
                kept[name] = _prune_and_default(child, field, here, found)
        elif schema.get(PRESERVE):
            kept[name] = child
        else:
            found.add(Harm(Effect.PRUNED, "existingFieldRemoval", (*path, name)))
    return kept


class _NotEvaluated(ValidationError):
    pass


def _harm(error: ValidationError) -> Harm:
    effect = Effect.UNKNOWN if isinstance(error, _NotEvaluated) else Effect.INVALID
    path: list[str | Step] = []
    steps = [str(step) for step in error.absolute_schema_path]
    while len(steps) > 1 and steps[0] in ("properties", "items", "additionalProperties"):
        keyword = steps.pop(0)
        if keyword == "properties":
            path.append(steps.pop(0))
        else:
            path.append(Step.ITEMS if keyword == "items" else Step.VALUES)
    check = {RULES: "cel", LIST_TYPE: "listType", INT_OR_STRING: "type"}.get(steps[0], steps[0])
    if check == "required":
        path.append(steps[1])
    elif check == "type" and error.instance is None:
        check = "nullable"
    return Harm(effect, check, tuple(path))


# Where Kubernetes differs from JSON Schema draft 4. Each is a jsonschema keyword function.
_Errors = Iterator[ValidationError]


def _type(validator: Any, wanted: str | bool, value: Any, schema: Schema) -> _Errors:
    types = ("integer", "string") if schema.get(INT_OR_STRING) else (wanted,)
    if value is None and schema.get("nullable"):
        return
    if not any(validator.is_type(value, name) for name in types):
        yield ValidationError("type")


def _required(validator: Any, names: list[str], value: Any, schema: Schema) -> _Errors:
    if isinstance(value, dict):
        for name in names:
            if name not in value:
                yield ValidationError("required", schema_path=[name])


@functools.cache
def _compile(pattern: str) -> Any:
    """RE2 is the server's dialect, and takes linear time whatever a tenant puts in a field."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        return None


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> _Errors:
    if not isinstance(value, str):
        return
    if (compiled := _compile(pattern)) is None:
        yield _NotEvaluated("pattern")
    elif not compiled.search(value):
        yield ValidationError("pattern")


_DAY = r"\d{4}-\d\d-\d\d"
_TIME = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)"
_UUID = r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"


def _matches(pattern: str, text: str) -> bool:
    return re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE) is not None


# Each returns something false, or raises ValueError, for text that is not in its format.
_FORMATS: dict[str, Callable[[str], object]] = {
    "byte": lambda text: base64.b64decode(text, validate=True),
    "date": lambda text: _matches(_DAY, text) and datetime.date.fromisoformat(text),
    "datetime": lambda text: _matches(f"{_DAY}t{_TIME}", text) and _FORMATS["date"](text[:10]),
    "uuid": lambda text: _matches(_UUID, text),
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "cidr": lambda text: "/" in text and ipaddress.ip_network(text, strict=False),
}


def _format(validator: Any, name: str, value: Any, schema: Schema) -> _Errors:
    if name == "int32" and isinstance(value, int) and not -(2**31) <= value < 2**31:
        # Whether the server enforces this depends on its version.
        yield _NotEvaluated("format")
    if not isinstance(value, str):
        return
    if (is_valid := _FORMATS.get(name.replace("-", ""))) is None:
        yield _NotEvaluated("format")
        return
    try:
        if is_valid(value):
            return
    except ValueError:
        pass
    yield ValidationError("format")


def _list_type(validator: Any, kind: str, value: Any, schema: Schema) -> _Errors:
    if not isinstance(value, list):
        return
    identities = set()
    for item in value:
        if kind == "map" and isinstance(item, dict):
            item = [item.get(key) for key in schema.get(LIST_KEYS, [])]
        identities.add(canonical(item))
    if len(identities) < len(value):
        yield ValidationError("listType")


def _rules(validator: Any, rules: Any, value: Any, schema: Schema) -> _Errors:
    if value is not None:
        yield _NotEvaluated("cel")


def _ignored(validator: Any, argument: Any, value: Any, schema: Schema) -> _Errors:
    yield from ()


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft4Validator,
    {
        "type": _type,
        INT_OR_STRING: _type,
        "required": _required,
        "pattern": _pattern,
        "format": _format,
        LIST_TYPE: _list_type,
        RULES: _rules,
        # A CRD may not use these, and `$ref` would make jsonschema fetch a URL.
        **dict.fromkeys(("$ref", "patternProperties", "dependencies", "additionalItems"), _ignored),
    },
)
