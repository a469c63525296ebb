"""Holds a typed object to its kind's schema, and gives it the form in which it is sent."""

import base64
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tenantry.errors import Problem, SpecPath, format_path
from tenantry.lookups import built_once
from tenantry.spec import unknown
from tenantry.spec.addon import GENERATED
from tenantry.spec.base import under
from tenantry.spec.built_in import field_of
from tenantry.spec.freeform import Plain, ambiguity, as_kubectl_reads
from tenantry.spec.openapi import (
    GO_TYPE,
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    LOWER_LIMITS,
    PRESERVE,
    UPPER_LIMITS,
    Schema,
    canonical_json,
    items_of,
    key_of_item,
)
from tenantry.spec.quantity import canonical
from tenantry.spec.secret import Secret, SecretInput
from tenantry.text import Choices, did_you_mean

Rule = Callable[[dict[str, Any]], Iterable[Problem]]
"""Finds the faults in a map that fits its schema. Their paths start at that map."""

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "object": ((dict,), "a map, written as key: value"),
    "array": ((list,), "a list, written as [a, b]"),
    "string": ((str, Secret), "text"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
    INT_OR_STRING: ((int, str), "a whole number or text"),
    "quantity": ((str, int, float), 'a quantity, such as "500m" or "4Gi"'),
}
_BOUNDS = frozenset({*UPPER_LIMITS, *LOWER_LIMITS, "pattern"})
_LEFT_OUT = object()
# For one object. Each takes a search through all the fields that the schema has.
_MOST_SUGGESTIONS = 50


@dataclass
class Conformance:
    """Collects what is found while objects are held to a schema."""

    rules: Mapping[str, Rule] = field(default_factory=dict)
    """The API server's further rules, by the title of the built-in schema that each is about."""
    is_lenient: bool = False
    """Whether only types are checked, because the cluster may know more than the schema."""
    problems: list[Problem] = field(default_factory=list)
    nulls: list[SpecPath] = field(default_factory=list)
    """The nulls that were left out, and that the schema does not show to mean nothing."""
    _misfits: int = 0
    _in_built_in: bool = False

    def conformed(self, data: Any, schema: Schema, path: SpecPath = ()) -> Any:
        """Returns a copy with canonical quantities, and without nulls or what does not fit."""
        wanted = INT_OR_STRING if schema.get(INT_OR_STRING) else schema.get("type", "")
        wanted = "quantity" if self._is_quantity(schema) else wanted
        if data == GENERATED or (data == unknown.TEXT and unknown.IN_USE.get()):
            # It stands for a value of any type, so no rule can judge what holds it.
            self._misfits += 1
            return data if data == GENERATED else _stand_in_for(schema)
        if wanted in _TYPES and not _fits(data, wanted):
            return self._misfit(_type_message(data, wanted), path)
        result: Any
        if isinstance(data, dict):
            result = self._map(data, schema, path)
        elif isinstance(data, list):
            result = self._list(data, schema, path)
        else:
            result = self._scalar(data, schema, path)
        if result is not _LEFT_OUT and not self.is_lenient and not _BOUNDS.isdisjoint(schema):
            # Importing it takes as long as checking a small fleet, and only CRDs have bounds.
            from tenantry.spec.keywords import broken_bounds

            stored = _defaults(schema) | result if isinstance(result, dict) else result
            self.problems += (Problem(text, path) for text in broken_bounds(stored, schema))
        return result

    def _is_quantity(self, schema: Schema) -> bool:
        """Whether the API server respells such a value. In a custom object, it never does."""
        return self._in_built_in and schema.get("format") == "quantity"

    def _map(self, data: dict[str, Any], schema: Schema, path: SpecPath) -> dict[str, Any]:
        """Conforms each entry of a map, and then the map as a whole."""
        result, misfits, was_in_built_in = {}, self._misfits, self._in_built_in
        self._in_built_in = was_in_built_in or GO_TYPE in schema
        for key, value in data.items():
            known = _known(schema, key)
            if known is None and self.is_lenient:
                known = {}
            if value is None:
                value = self._in_place_of_null(known, key, schema, (*path, key))
            elif known is None:
                is_early = self._misfits < _MOST_SUGGESTIONS
                remedy = where_meant(key, schema) if is_early else "fix its name, or remove it"
                value = self._misfit(f"unknown field; {remedy}", (*path, key))
            else:
                value = self.conformed(value, known, (*path, key))
            if value is not _LEFT_OUT:
                result[key] = value
        self._in_built_in = was_in_built_in
        if self.is_lenient:
            return result
        # A field that is misspelled, or does not fit, is not also reported as missing.
        given = [value for value in data.values() if value is not None]
        for key in schema.get("required", ()) if len(result) >= len(given) else ():
            has_default = "default" in (field_of(schema, key) or {})
            is_missing = key not in result or (result[key] == "" and GO_TYPE in schema)
            if is_missing and not has_default and (*path, key) != ("status",):
                self._misfit("is required", (*path, key))
        if misfits == self._misfits and schema.get(GO_TYPE) in self.rules:
            self.problems += under(path, self.rules[schema[GO_TYPE]](result))
        return result

    def _in_place_of_null(
        self, known: Schema | None, key: str, parent: Schema, path: SpecPath
    ) -> Any:
        """Gives what the API server makes of a null entry. Mostly that is no entry at all."""
        if self._is_built_in_text(known) and key not in parent.get("properties", ()):
            return ""
        # Go's marshaller writes these into templates, where they mean nothing.
        if _may_be_null(known) and key not in ("creationTimestamp", "status"):
            self.nulls.append(path)
        return _LEFT_OUT

    def _is_built_in_text(self, schema: Schema | None) -> bool:
        """Whether it describes text in a built-in type, of which Go's zero value is ""."""
        is_text = schema is not None and schema.get("type") == "string"
        return is_text and (schema or {}).get("format") != "quantity" and self._in_built_in

    def _list(self, data: list[Any], schema: Schema, path: SpecPath) -> list[Any]:
        """Conforms each item of a list, and settles those that it has twice."""
        items, misfits, result = items_of(schema), self._misfits, []
        for index, item in enumerate(data):
            if item is not None:
                item = self.conformed(item, items, (*path, index))
            elif self._is_built_in_text(items) and "enum" not in items:
                item = ""
            elif not _may_be_null(items):
                item = self._misfit("is empty; fill it in, or remove it", (*path, index))
            if item is not _LEFT_OUT:
                result.append(item)
        # A CRD may have one rule twice, with different messages.
        has_keys = schema.get(LIST_TYPE) == "map" and schema.get(LIST_KEYS)
        is_keyed = (has_keys or schema.get(LIST_TYPE) == "set") and (
            items.get(GO_TYPE) != "ValidationRule"
        )
        if is_keyed and len(result) > 1 and misfits == self._misfits:
            return self._without_repeats(result, schema, path)
        return result

    def _without_repeats(self, items: list[Any], schema: Schema, path: SpecPath) -> list[Any]:
        """Keeps one of the items that have the same key, since an apply refuses such a list.

        They must be equal, or else be variables of which only the last one has any effect.
        """
        are_variables = items_of(schema).get(GO_TYPE) == "EnvVar"
        kept: dict[object, Any] = {}
        used = _variables_used(items) if are_variables else set()
        for index, item in enumerate(items):
            key = key_of_item(item, schema) if schema[LIST_TYPE] == "map" else canonical_json(item)
            if kept.setdefault(key, item) == item:
                continue
            if are_variables and "name" in item and item["name"] not in used:
                del kept[key]
                kept[key] = item
            else:
                named = " and ".join(
                    f'{k} "{v}"' for k, v in zip(schema[LIST_KEYS], key, strict=True)
                )
                self._misfit(f"an earlier entry has the {named} too; keep one", (*path, index))
        return list(kept.values())

    def _scalar(self, data: Any, schema: Schema, path: SpecPath) -> Any:
        """Checks a scalar of the right type against its format and its allowed values."""
        if isinstance(data, Plain):
            return self._misfit(ambiguity(data, "kubectl"), path)
        if "format" in schema:
            try:
                is_quantity = self._is_quantity(schema)
                data = canonical(str(data)) if is_quantity else _checked(data, schema["format"])
            except ValueError as error:
                return self._misfit(str(error), path)
        allowed = schema.get("enum")
        is_default = data == "" and self._in_built_in
        if allowed and not is_default and not self.is_lenient:
            values, choices = _enumerated(allowed)
            if data not in values:
                return self._misfit(f'"{data}" is not allowed; {choices.remedy(str(data))}', path)
        return data

    def _misfit(self, message: str, path: SpecPath) -> object:
        """Reports a value that does not fit its schema, and so is left out of the result."""
        self.problems.append(Problem(message, path))
        self._misfits += 1
        return _LEFT_OUT


def _stand_in_for(schema: Schema) -> Any:
    """Returns a stand-in that is a map or a list where the schema has one, as readers expect."""
    if schema.get("type") == "array":
        return [_stand_in_for(items_of(schema))]
    return {unknown.TEXT: unknown.TEXT} if schema.get("type") == "object" else unknown.TEXT


@built_once
def _enumerated(allowed: list[Any]) -> tuple[set[Any], Choices]:
    """Returns the scalars that an `enum` allows, and its entries as remedies name them."""
    scalars = {each for each in allowed if not isinstance(each, dict | list)}
    return scalars, Choices(str(each) for each in allowed if each != "")


def keeps_null(schema: Schema, path: SpecPath) -> bool:
    """Whether the API server would store a null at this path, rather than prune it."""
    known: Schema | None = schema
    for step in path:
        if known is not None:
            known = items_of(known) if isinstance(step, int) else _known(known, step)
    return _may_be_null(known)


def is_unknown(schema: Schema, key: str) -> bool:
    """Whether a map of this schema may not have the key."""
    return _known(schema, key) is None


def _known(schema: Schema, key: str) -> Schema | None:
    """Returns the schema of a map's key, which is `{}` in a map that keeps unknown fields."""
    known = field_of(schema, key)
    is_open = known is None and (schema.get(PRESERVE) or not _has_type(schema))
    return {} if is_open else known


def _defaults(schema: Schema) -> dict[str, Any]:
    """Returns the fields that the API server fills into a map before it validates it."""
    fields = schema.get("properties", {})
    return {name: each["default"] for name, each in fields.items() if "default" in each}


def _may_be_null(schema: Schema | None) -> bool:
    return schema is not None and bool(schema.get("nullable") or not _has_type(schema))


def _has_type(schema: Schema) -> bool:
    return "type" in schema or INT_OR_STRING in schema or "properties" in schema


def _fits(data: Any, wanted: str) -> bool:
    """Whether a value is of a type. To Python a boolean is an integer, and 1.0 is none."""
    if isinstance(data, bool):
        return wanted == "boolean"
    is_whole = isinstance(data, float) and data.is_integer() and int in _TYPES[wanted][0]
    return is_whole or isinstance(data, _TYPES[wanted][0])


def _type_message(data: Any, wanted: str) -> str:
    """Words a wrong type. The value is not echoed, as it may be a secret in the wrong place."""
    message = f"expected {_TYPES[wanted][1]}"
    if isinstance(data, str) and _fits(as_kubectl_reads(data), wanted):
        return f"{message}; remove the quotes"
    return f"{message}; put it in quotes" if wanted == "string" else message


def _checked(data: Any, name: str) -> Any:
    """Returns a scalar, or raises ValueError if it is not in the named format."""
    if name == "int32" and isinstance(data, int) and not -(2**31) <= data < 2**31:
        raise ValueError(f"must be less than {2**31}")
    text = data.value if isinstance(data, SecretInput) else data
    if (
        name == "byte"
        and isinstance(text, str)
        and text != GENERATED
        and not unknown.is_stand_in(text)
    ):
        try:
            base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
        except ValueError:
            other = ", or move it to stringData" if isinstance(data, Secret) else ""
            raise ValueError(f"is not base64; encode it{other}") from None
    return data


def _variables_used(variables: list[dict[str, Any]]) -> set[str]:
    """Returns the names that the values of a container's variables refer to, as `$(NAME)`."""
    parts = (part for each in variables for part in each.get("value", "").split("$(")[1:])
    return {part.partition(")")[0] for part in parts}


def where_meant(key: str, schema: Schema) -> str:
    """Words the remedy for an unknown field: the field below that has it, or a similar name."""
    fields = schema.get("properties", {})
    for name, child in fields.items():
        if key in (items_of(child) or child).get("properties", ()):
            where = f"an entry of {name}" if "items" in child else format_path((name,))
            return f"did you mean to put it in {where}?"
    return did_you_mean(key, fields) if fields else "remove it, as this map has no fields"
