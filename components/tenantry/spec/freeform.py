"""Types the unquoted YAML scalars of data that has no model, such as a manifest."""

import contextlib
import json
import re
from typing import Annotated, Any

from pydantic import BeforeValidator


class Plain(str):
    """An unquoted scalar, as typed. Where it stands decides whether it is text."""

    __slots__ = ()


# Kubernetes takes only text in these fields, and in the entries of these maps and lists.
_TEXT_FIELDS = frozenset({"name", "namespace", "image", "tag"})
_TEXT_HOLDERS = frozenset(
    {"labels", "annotations", "matchLabels", "nodeSelector", "args", "command"}
)
_BOOLEANS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
_FILE_MODE = re.compile(r"0o?[0-7]{1,4}")


def typed(data: Any, path: tuple[str, ...] = ()) -> Any:
    """A copy in which a scalar is a number or a boolean only if nothing typed is lost."""
    if isinstance(data, dict):
        return {str(key): typed(value, (*path[-1:], key)) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [typed(item, path) for item in data]
    if isinstance(data, Plain):
        return _scalar(str(data), *("", "", *path)[-2:])
    return data


def _scalar(text: str, holder: str, key: str) -> str | int | float | bool:
    if key in _TEXT_FIELDS or holder in _TEXT_HOLDERS or key in _TEXT_HOLDERS or holder == "env":
        return text
    if key in ("mode", "defaultMode") and _FILE_MODE.fullmatch(text):
        return int(text, 8)
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return _BOOLEANS.get(text, text)


def typed_schema(data: Any) -> Any:
    """For a CRD, where a field named `args` or `labels` does not make what is beneath it text."""
    if isinstance(data, dict):
        return {key: typed_schema(value) for key, value in data.items()}
    if isinstance(data, list):
        return [typed_schema(item) for item in data]
    if isinstance(data, Plain):
        with contextlib.suppress(ValueError):
            return json.loads(data, parse_constant=str)
    return typed(data)


FreeForm = Annotated[dict[str, Any], BeforeValidator(typed)]
