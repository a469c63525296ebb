"""Names the objects and the fields that have no sentence of their own."""

import re
from collections.abc import Iterator, Sequence

from tenantry.plan.changes import Change
from tenantry.plan.fields import plain_value
from tenantry.plan.model import Action, Danger, FieldChange
from tenantry.plan.summary.sentences import Sentence, Topic
from tenantry.text import some

_MOST_FIELDS = 5
_LONGEST_VALUE = 60
_FIRST_TWO_KEYS = re.compile(r"[^.\[]*(\.[^.\[]+)?")
_VERBS = {
    Action.CREATE: "adds",
    Action.ADOPT: "adopts",
    Action.DELETE: "deletes",
    Action.KEEP: "stops managing",
}


def came_or_went(change: Change) -> Sentence:
    """Says that an object is created, adopted, deleted or left in the cluster."""
    action, end = change.step.action, ""
    if action is Action.KEEP:
        end = ", left in the cluster"
    elif action is Action.DELETE and any(r.danger is Danger.DATA_LOSS for r in change.step.risks):
        end = f", with the data{refusal_of(change)}"
    return Sentence(Topic.OBJECTS, f"{_VERBS[action]} {change.key.kind} ", (name_of(change),), end)


def refusal_of(change: Change) -> str:
    """The end of a deletion's risk that says why the deploy will refuse it, if it will."""
    reasons = (risk.message.partition("; the deploy will refuse") for risk in change.step.risks)
    return next((words + why for _, words, why in reasons if words), "")


def updated(change: Change, fields: Sequence[FieldChange]) -> Iterator[Sentence]:
    """Says how these fields of an object change, or where they are if there are many."""
    named = (f"{change.key.kind} {name_of(change)}",)
    if change.step.action is Action.REPLACE:
        yield Sentence(Topic.OBJECTS, "replaces ", named)
    elif not change.step.fields:
        yield Sentence(Topic.OBJECTS, "applies ", named, " again")
    if len(fields) <= _MOST_FIELDS:
        yield from (Sentence(Topic.OBJECTS, "", named, f": {field_words(f)}") for f in fields)
    else:
        parts = {found[0]: None for f in fields if (found := _FIRST_TWO_KEYS.match(f.path))}
        yield Sentence(
            Topic.OBJECTS, "", named, f": {len(fields)} fields change, in {some([*parts], 8)}"
        )


def field_words(field: FieldChange) -> str:
    """Words a changed field, with its values if they are short."""
    path, old, new = field
    if new is None:
        return f"{path} is removed"
    if old is None:
        return f"{path} is set" + (f" to {plain_value(new)}" if len(new) <= _LONGEST_VALUE else "")
    if old == new or max(len(old), len(new)) > _LONGEST_VALUE:
        return f"{path} changes"
    return f"{path} goes from {plain_value(old)} to {plain_value(new)}"


def name_of(change: Change) -> str:
    """An object's name. A tenant's goes without its namespace, which the statement gives."""
    return change.key.name if change.address.tenant else change.key.qualified_name
