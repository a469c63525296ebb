"""The fields that a step sets, changes or removes, as a reviewer is shown them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tenantry.errors import SpecPath, format_path
from tenantry.objects.kinds import dig
from tenantry.objects.model import MANAGED_BY, TENANT, Body, masked
from tenantry.objects.published import RULES_HOLDER, with_readable_rules
from tenantry.passwords import replace_passwords
from tenantry.plan.differ import ABSENT, Difference, NamedIndex, by_name, differences
from tenantry.plan.model import FieldChange
from tenantry.spec.secret import Secret, SecretInput

# Text that cannot be taken for a number, a boolean, a list or a change of its own.
_BARE = re.compile(r"(?!(true|false|null|[\d.eE-]+)$)[\w/][\w./:@-]*|<[\w ,.-]+>", re.ASCII)


def changed_fields(old: Body, new: Body) -> list[Difference]:
    """The fields in which two versions of an object differ."""
    found = list(_field_differences(_with_secrets_hidden(old), _with_secrets_hidden(new), ()))
    if not (found and RULES_HOLDER.name == dig(new, "metadata", "name")):
        return found
    # A rule that only moves to another file changes the object, and nothing that is readable.
    readable = (with_readable_rules(_with_secrets_hidden(body)) for body in (old, new))
    return list(_field_differences(next(readable), next(readable), ())) or found


def initial_fields(body: Body) -> list[Difference]:
    """The fields of a new object, less its kind, name, namespace and tenantry's standard labels."""
    metadata = {k: v for k, v in body["metadata"].items() if k not in ("name", "namespace")}
    labels = metadata.pop("labels", None) or {}
    if labels := {k: v for k, v in labels.items() if k not in (MANAGED_BY, TENANT)}:
        metadata["labels"] = labels
    content = _with_secrets_hidden(body)
    rest = {k: v for k, v in content.items() if k not in ("apiVersion", "kind", "metadata")}
    return list(_field_differences({}, ({"metadata": metadata} if metadata else {}) | rest, ()))


def as_field_change(difference: Difference) -> FieldChange:
    """Turns a difference into text that is safe to show."""
    path, sides = difference.path, replace_passwords(masked([difference.old, difference.new]))
    texts = (None if v is ABSENT else json.dumps(v, ensure_ascii=False) for v in sides)
    return FieldChange(field_path(path), *texts)


def plain_value(text: str | None) -> str:
    """Shows one side of a changed field, without its quotes if it is plainly text."""
    return text[1:-1] if text and text[0] == '"' and _BARE.fullmatch(text[1:-1]) else str(text)


def field_path(path: SpecPath) -> str:
    """Writes a path with named list items by name, as in `spec.containers[name=web].image`."""
    text = ""
    for step in path:
        part = f"[name={step.name}]" if isinstance(step, NamedIndex) else format_path((step,))
        text += part if part.startswith("[") or not text else f".{part}"
    return text


def _field_differences(old: Any, new: Any, at: SpecPath) -> Iterator[Difference]:
    """Yields the differences, with a nested value that comes or goes told field by field."""
    for difference in differences(old, new, at, whole_scalar_lists=True):
        path, before, after = difference
        present = after if before is ABSENT else before
        if (before is ABSENT or after is ABSENT) and _is_told_in_parts(present, path[-1]):
            sides = (type(present)() if side is ABSENT else side for side in (before, after))
            yield from _field_differences(next(sides), next(sides), path)
        elif (old_items := _named_items(before)) and (new_items := _named_items(after)):
            # The order changed, which matters to init containers and to variables.
            yield Difference((*path, NamedIndex(0, "*")), list(old_items), list(new_items))
            in_old_order = [new_items[name] for name in old_items | new_items if name in new_items]
            yield from _field_differences(before, in_old_order, path)
        else:
            yield difference


def _is_told_in_parts(value: Any, step: str | int) -> bool:
    """Whether an added or removed value is shown field by field, and not as one value.

    `step` is the last key or index of its path. An empty value, as in `podSelector`, stays whole.
    """
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, dict) for item in value)
    if not isinstance(value, dict):
        return False
    if isinstance(step, NamedIndex):
        return any(isinstance(field, dict | list) for field in value.values())
    return bool(value) and isinstance(step, str)


def _named_items(value: Any) -> dict[str, Any] | None:
    """A list's items by name, or None unless it is a list whose items all have distinct names."""
    return by_name(value) if isinstance(value, list) else None


def _with_secrets_hidden(body: Body) -> Body:
    """Wraps a Secret's values so that they print as masks, whoever wrote them and in any shape."""
    if (body.get("apiVersion"), body.get("kind")) != ("v1", "Secret"):
        return body

    def hide(value: Any) -> Secret:
        return value if isinstance(value, Secret) else SecretInput(value)

    hidden = dict(body)
    for field in body.keys() & {"data", "stringData"}:
        data = body[field]
        is_map = isinstance(data, dict)
        hidden[field] = {key: hide(value) for key, value in data.items()} if is_map else hide(data)
    return hidden
