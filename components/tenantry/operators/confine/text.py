"""Readies upstream's text for a definition, where `${namespace}` has a meaning."""

import re
from collections.abc import Collection
from typing import Any

from tenantry.kit import NAMESPACE, Body, SpecPath, dig, format_path
from tenantry.operators.bodies import map_text

_FREE_TEXT = {"args", "command", "env", "data"}


def portable(body: Body, homes: Collection[str]) -> tuple[Body, list[str]]:
    """Copies an object, with `${namespace}` in place of `homes`, upstream's own namespaces.

    Also returns the paths of free text that may still name one of them.
    """
    names = "|".join(re.escape(name) for name in sorted(homes) if name) or "(?!)"
    address = re.compile(rf"(?<=\.)({names})(?=\.svc\b)")
    flag = re.compile(rf"(?=[-\w]+namespace)(-[-\w]*=)({names})", re.IGNORECASE)
    mention = re.compile(rf"(?<![-\w/])({names})(?![-\w])")
    doubts: list[str] = []

    def change(text: str, path: SpecPath) -> str:
        """Escapes `${` and puts `${namespace}` for upstream's. Unclear mentions go in `doubts`."""
        text = text.replace("${", "$${")
        if text in homes and text and "namespace" in _name_of_value(body, path).lower():
            return NAMESPACE
        if match := flag.fullmatch(text):
            return match[1] + NAMESPACE
        text = address.sub(lambda _: NAMESPACE, text)
        if _FREE_TEXT.intersection(path) and mention.search(text):
            doubts.append(format_path(path))
        return text

    moved: Body = map_text(body, change)
    moved["metadata"].pop("namespace", None)
    return moved, doubts


def _name_of_value(body: Body, path: SpecPath) -> str:
    """Returns what names the value at a path: its key, its variable, or the flag before it."""
    holder: Any = body
    for step in path[:-1]:
        holder = holder[step]
    last = path[-1]
    if isinstance(last, int):
        before = str(holder[last - 1]) if last else ""
        return before if before.startswith("-") and "=" not in before else ""
    return str(dig(holder, "name")) if last == "value" else last
