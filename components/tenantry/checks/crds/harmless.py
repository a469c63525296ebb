"""Proves that a constraint which looks new holds for all that the old schema allowed."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from tenantry.checks.crds import cel
from tenantry.lookups import built_once, set_of
from tenantry.spec.openapi import (
    EMBEDDED,
    INT_OR_STRING,
    META_FIELDS,
    PRESERVE,
    RULES,
    Schema,
    canonical_json,
    items_of,
)

JUNCTORS = ("allOf", "anyOf", "oneOf", "not")

_TEXT_KEYWORDS = ("pattern", "minLength", "maxLength")
_NUMBER_KEYWORDS = ("minimum", "maximum", "multipleOf")
_MOST_CASES = 1000
_MOST_PROMISES = 20
_WORD = re.compile(r"\w+")


def type_of(schema: Schema) -> str:
    """Names a schema's type, which may be `int-or-string` or `any`."""
    return "int-or-string" if schema.get(INT_OR_STRING) else str(schema.get("type", "any"))


def is_wider_type(old: Schema, new: Schema) -> bool:
    """Says whether the new type takes every value of the old one, and its rules mean the same."""
    before, after = type_of(old), type_of(new)
    if after == "int-or-string":
        # To CEL, text with a format such as `duration` is of another type.
        is_plain_text = before == "string" and not ("format" in old and RULES in new)
        return before == "integer" or is_plain_text
    is_wider = (before, after) == ("integer", "number") or (after == "any" and PRESERVE in new)
    return is_wider and RULES not in new


def always_holds(keyword: str, old: Schema, new: Schema) -> bool:
    """Says whether every value of the old schema meets this keyword of the new one."""
    before = type_of(old)
    if keyword in _TEXT_KEYWORDS and before in ("integer", "number", "boolean"):
        return True
    if keyword in _NUMBER_KEYWORDS and before in ("string", "boolean"):
        return True
    if keyword == "format":
        return before == "integer" and new["format"] == "int32" and _fits_int32(old)
    if keyword in JUNCTORS and _junctor_holds(keyword, old, new):
        return True
    if keyword in (*_TEXT_KEYWORDS, *_NUMBER_KEYWORDS, *JUNCTORS) and (values := _values(old)):
        # Imported here because jsonschema is slow to import, and few changes get this far.
        from tenantry.spec.keywords import Validator

        keys = (keyword, "exclusiveMinimum", "exclusiveMaximum")
        validator = Validator({key: new[key] for key in keys if key in new})
        # Formats are judged only roughly, which `not` and `oneOf` could turn into a false proof.
        is_exact = keyword not in JUNCTORS or "format" not in str(new[keyword])
        return is_exact and all(map(validator.is_valid, values))
    if keyword == "minLength" and new[keyword] == 1 and "pattern" in old:
        from tenantry.spec.keywords import matches

        return matches(old["pattern"], "") is False
    return False


def _values(schema: Schema) -> list[Any]:
    """Returns all the values of a schema whose enum lists scalars, and none for any other."""
    values: list[Any] = schema.get("enum", [])
    return values if all(isinstance(value, str | int | float) for value in values) else []


def _fits_int32(schema: Schema) -> bool:
    bounds = _values(schema) or [schema.get("minimum"), schema.get("maximum")]
    return all(isinstance(bound, int | float) and -(2**31) <= bound < 2**31 for bound in bounds)


def _is_new_field(name: str, old: Schema) -> bool:
    """Says whether the old schema drops the field, so that no object has it."""
    keeps_others = old.get(PRESERVE) or isinstance(old.get("additionalProperties"), dict)
    is_meta = old.get(EMBEDDED) and name in META_FIELDS
    is_listed = name in old.get("properties", {})
    return old.get("type") == "object" and not (keeps_others or is_meta or is_listed)


def _junctor_holds(keyword: str, old: Schema, new: Schema) -> bool:
    """Says whether allOf, anyOf, oneOf or not only loosens, or only speaks of new fields."""

    def stays_unset(name: str) -> bool:
        return _is_new_field(name, old) and "default" not in new.get("properties", {}).get(name, {})

    def never(branch: Schema) -> bool:
        return any(map(stays_unset, branch.get("required", ())))

    def always(branch: Schema) -> bool:
        return all(
            (key == "properties" and all(map(stays_unset, value)))
            or (key == "type" and value == type_of(old))
            or (key == "not" and never(value))
            or (key == "anyOf" and any(map(always, value)))
            or (key == "allOf" and all(map(always, value)))
            for key, value in branch.items()
        )

    before, after = old.get(keyword, []), new[keyword]
    if keyword == "allOf":
        had = _counted(before)
        return all(canonical_json(branch) in had or always(branch) for branch in after)
    if keyword == "anyOf" and before and _counted(before).keys() <= _counted(after).keys():
        return True
    if keyword == "oneOf":
        possible = [branch for branch in after if not never(branch)]
        is_same = _counted(possible) == _counted(before)
        return (is_same and bool(before)) or (len(possible) == 1 and always(possible[0]))
    return always({keyword: after})


def _counted(branches: list[Schema]) -> Counter[str]:
    return Counter(map(canonical_json, branches))


_Path = tuple[str, ...]
_Case = dict[tuple[str, _Path], Any]
"""What is assumed of an old object: whether a field is set, and which of its values it has."""


class _Undecided(Exception):
    """Raised when a rule asks for something that the case has not assumed yet."""

    def __init__(self, question: tuple[str, _Path], answers: list[Any]) -> None:
        self.question, self.answers = question, answers


def rule_always_holds(rule: dict[str, Any], old: Schema, new: Schema) -> bool:
    """Says whether a CEL rule holds for every value that the old schema and its rules allowed.

    It tries each combination of the optional fields and enum values that the rule reads.
    """
    # A rule with oldSelf is not run when an object is created, so it promises nothing.
    promises = _promises_about(rule["rule"], old.get(RULES, []))
    cases: list[_Case] = [{}]
    for _ in range(_MOST_CASES):
        case = cases.pop()
        try:
            value = _old_value(old, new, ("self",), case)
            earlier = None if rule["optionalOldSelf"] else _old_value(old, new, ("oldSelf",), case)
            holds = cel.verdict(rule["rule"], value, earlier)
            if not holds and not any(cel.verdict(each, value) is False for each in promises):
                return False
        except _Undecided as undecided:
            cases += ({**case, undecided.question: answer} for answer in undecided.answers)
        if not cases:
            return True
    return False


def _promises_about(rule: str, old_rules: list[dict[str, Any]]) -> list[str]:
    """Returns old rules that stored values are known to meet, for the proof of a new rule.

    Of very many, it takes those that share a rare word with it. Fewer can only prove less.
    """
    promises, by_word = _promises(old_rules)
    if len(promises) <= _MOST_PROMISES:
        return promises
    lists = (by_word.get(word, []) for word in dict.fromkeys(_WORD.findall(rule)))
    related = sorted((each for each in lists if len(each) <= _MOST_PROMISES), key=len)
    return [*dict.fromkeys(islice(chain.from_iterable(related), _MOST_PROMISES))]


@built_once
def _promises(rules: list[dict[str, Any]]) -> tuple[list[str], dict[str, list[str]]]:
    """Returns the rules that hold of a value alone, as a list and by each of their words."""
    promises = [each["rule"] for each in rules if "oldSelf" not in each["rule"]]
    by_word: dict[str, list[str]] = {}
    for promise in promises:
        for word in set(_WORD.findall(promise)):
            by_word.setdefault(word, []).append(promise)
    return promises, by_word


def _assumed(case: _Case | None, question: tuple[str, _Path], answers: list[Any]) -> Any:
    """Returns the case's answer. Items and map values have none, as each may answer differently."""
    if case is None:
        return None
    if question not in case:
        raise _Undecided(question, answers)
    return case[question]


def _old_value(old: Schema, new: Schema, path: _Path, case: _Case | None) -> Any:
    """Returns what a rule of the new schema sees of any value of the old one, in one case."""
    before, after = old.get("additionalProperties"), new.get("additionalProperties")
    if isinstance(before, dict) and isinstance(after, dict):
        return None if "nullable" in before else cel.AnyMap(_old_value(before, after, path, None))
    if old.get("type") == new.get("type") == "object":
        return _OldRecord(old, new, path, case)
    if old.get("type") == new.get("type") == "array":
        before, after = items_of(old), items_of(new)
        return None if "nullable" in before else cel.AnyList(_old_value(before, after, path, None))
    values = [True, False] if old.get("type") == "boolean" else _values(old)
    return cel.value_of(_assumed(case, ("value", path), values), new) if values else None


@dataclass(frozen=True)
class _OldRecord(cel.Record):
    """Any object that the old schema allowed, with the new schema's defaults."""

    old: Schema
    new: Schema
    path: _Path
    case: _Case | None

    def has(self, name: str) -> bool | None:
        before, after = self._field(name)
        if before is None:
            is_new = after is not None and _is_new_field(name, self.old)
            return "default" in (after or {}) if is_new else None
        is_meta = self.old.get(EMBEDDED) and name in META_FIELDS
        if is_meta or "nullable" in before or before.get("default") != (after or {}).get("default"):
            return None
        is_certain = name in set_of(self.old.get("required", ())) or "default" in before
        return is_certain or _assumed(self.case, ("set", (*self.path, name)), [True, False])

    def get(self, name: str) -> Any:
        before, after = self._field(name)
        if after is None:
            return None
        if before is None:
            # The server fills further defaults into a default that is a map or a list.
            default = after["default"]
            return None if isinstance(default, dict | list) else cel.value_of(default, after)
        return _old_value(before, after, (*self.path, name), self.case)

    def _field(self, name: str) -> tuple[Schema | None, Schema | None]:
        return self.old.get("properties", {}).get(name), self.new.get("properties", {}).get(name)
