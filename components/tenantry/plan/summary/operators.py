"""Says which operators are turned on or off, and which versions change."""

import json
from collections.abc import Iterator
from typing import Any

from tenantry.checks.isolation.authorizer import is_binding
from tenantry.objects.cluster import Rendering
from tenantry.objects.controllers import CONFIG_CHECKSUM, SECRET_CHECKSUM, member_binding
from tenantry.objects.model import RELEASE
from tenantry.objects.namespace import BUILT_IN_ROLES
from tenantry.plan.changes import Change, Changes
from tenantry.plan.fields import as_field_change, changed_fields, field_path, plain_value
from tenantry.plan.model import Action, Event, Owner
from tenantry.plan.summary.access import role_sentences
from tenantry.plan.summary.objects import came_or_went, name_of
from tenantry.plan.summary.sentences import Sentence, Told, Topic
from tenantry.spec.base import Spec

Versions = dict[tuple[str, str], str]
"""The version of each copy that has one, by its operator and namespace."""

_RELEASE = field_path(("metadata", "annotations", RELEASE))
_LONGEST_SETTING = 120


def versions(rendering: Rendering) -> Versions:
    """Reads each copy's version from its setting `version`, or else from its operator's release."""
    return {
        (operator.operator, site.namespace): str(
            getattr(operator, "version", "") or operator.release
        )
        for operator, site, _ in rendering.copies
    }


def of_copy(change: Change, changes: Changes, known: Versions) -> Told:
    """Tells an object that comes or goes with the whole copy of an operator.

    Of the copy's parts, only those that hold data or give roles to further people are named.
    """
    key, operator = change.key, change.operator
    if change.is_creation:
        version = known.get((operator, key.namespace), "")
        sentences = [
            Sentence(Topic.OPERATORS, f"turns on the operator {operator} {version}".strip())
        ]
    elif change.step.action is Action.KEEP:
        sentences = [Sentence(Topic.OPERATORS, f"stops managing the operator {operator}")]
    else:
        sentences = [Sentence(Topic.OPERATORS, f"turns off the operator {operator}")]
    if changes.rendering.catalog.holds_data(key):
        sentences.append(came_or_went(change))
    is_members = key.name in (member_binding(operator, title) for title in BUILT_IN_ROLES)
    if change.is_creation and is_binding(key) and not is_members:
        _, gained = changes.lost_and_gained(change)
        others = [each for each in gained if each[0].namespace != key.namespace]
        sentences += role_sentences(change, "gain", others)
    return Told(sentences)


def settings_of_new_copies(changes: Changes) -> Iterator[tuple[Owner, str, Sentence]]:
    """Says what the files set for each copy that is turned on, with a sentence for each key.

    Its objects are not named, so nothing else would show a cloud role, a repository or a patch.
    """
    new = {
        (change.operator, change.key.namespace): change.owner
        for change in changes.all
        if change.is_creation and changes.event_of_copy(change) is Event.NEW
    }
    for operator, site, _ in changes.rendering.copies if new else ():
        if not (owner := new.get((operator.operator, site.namespace))):
            continue
        written = _as_data(operator)
        written.pop("version", None)
        for difference in changed_fields({}, written):
            key, *below = difference.path
            value = plain_value(as_field_change(difference).new)
            value = value if len(value) <= _LONGEST_SETTING else f"{value[:_LONGEST_SETTING]}..."
            item = f"{field_path(tuple(below))} {value}".lstrip()
            sentence = Sentence(Topic.OPERATORS, f"{operator.operator}.{key}: ", (item,))
            yield owner, site.namespace, sentence


def _as_data(value: Any) -> Any:
    """Returns the keys that were written. `model_dump` would unwrap a secret's value."""
    if isinstance(value, Spec):
        fields = type(value).model_fields.items()
        written = {
            f.alias or n: getattr(value, n) for n, f in fields if n in value.model_fields_set
        }
        return _as_data(written)
    if isinstance(value, dict):
        return {str(key): _as_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_data(each) for each in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def of_version(change: Change) -> Told:
    """Says how a workload's images change, whether its pods restart, and a CRD's new release."""
    sentences, covered = [], []
    is_operators = bool(change.operator and change.address.tenant)
    named = (f"{change.key.kind} {name_of(change)}",)
    for path, *sides in change.step.fields if change.old and change.new else ():
        old, new = (json.loads(side) if side else None for side in sides)
        if path.endswith((CONFIG_CHECKSUM, SECRET_CHECKSUM)):
            sentence = Sentence(
                Topic.OPERATORS, "restarts ", named, ", whose configuration changes"
            )
        elif not (isinstance(old, str) and isinstance(new, str) and old != new):
            continue
        elif path == _RELEASE:
            end = f" from {old} to {new}"
            sentence = Sentence(Topic.OPERATORS, "takes the CRD(s) ", (change.key.name,), end)
        elif not path.endswith("].image"):
            continue
        elif is_operators and (tags := _tags(old, new)):
            start = f"the operator {change.operator} goes from {tags[0]} to {tags[1]}, in "
            sentence = Sentence(Topic.OPERATORS, start, named)
        else:
            sentence = Sentence(Topic.OPERATORS, "", named, f": the image goes from {old} to {new}")
        sentences.append(sentence)
        covered.append(path)
    return Told(sentences, tuple(covered))


def _tags(old: str, new: str) -> tuple[str, str] | None:
    """The tags of two images, if those are all that they differ in."""
    (one, _, before), (other, _, after) = old.rpartition(":"), new.rpartition(":")
    is_tagged = one and "@" not in one and "/" not in before + after
    return (before, after) if is_tagged and one == other else None
