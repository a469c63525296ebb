"""Writes YAML as a person would, and adds entries to a file without removing any of its text."""

import codecs
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from tenantry.errors import BadInput
from tenantry.fleet.references import REFERENCE
from tenantry.fleet.yaml_in import parse_documents
from tenantry.objects.yaml_out import flow_yaml

_WIDTH = 100
# These have an entry for each line, however short that is.
_NAMED_ENTRIES = ("tenants", "tenantDefaults", "namespaces", "network", "sharing")
_LONGEST_KEY = 120  # Past it, a key inside brackets is written after a question mark.
_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_REST_OF_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|\Z)")
_ENDS_LINE = re.compile(r"[ \t]*(?:#[^\r\n]*)?(?:\r\n|\r|\n)")


class CannotInsert(Exception):
    """The entries cannot be added to a file without changing what it says of anything else."""


def yaml_lines(data: Mapping[str, Any], indent: int = 0) -> Iterator[str]:
    """Yields the lines of a map. A small value stands on its key's line."""
    for key, value in data.items():
        start = f"{' ' * indent}{flow_yaml(key)}:"
        is_nested = isinstance(value, dict) and (
            key in _NAMED_ENTRIES
            or any(
                isinstance(each, dict) and key in ("ingress", "egress") for each in value.values()
            )
            or any(len(each) > _LONGEST_KEY for each in value)
        )
        line = "" if is_nested and value else f"{start} {flow_yaml(value)}"
        if line and (len(line) <= _WIDTH or not (value and isinstance(value, dict | list))):
            yield line
        elif isinstance(value, dict):
            yield start
            yield from yaml_lines(value, indent + 2)
        else:
            yield start
            yield from (f"{' ' * indent}  - {flow_yaml(item)}" for item in value)


def literally(value: Any) -> Any:
    """Returns a copy whose texts are escaped, so that no part of them is read as a variable."""
    if isinstance(value, dict):
        return {key: literally(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literally(item) for item in value]
    return REFERENCE.sub(r"$\g<0>", value) if isinstance(value, str) else value


def with_entries(content: bytes, added: Mapping[str, Any]) -> bytes:
    """Returns a valid file's content with more entries, each in the map that it belongs to.

    The file keeps its encoding, its line ends and all of its text. Only a line on which a map is
    written in brackets gains some. CannotInsert is raised if a key has a value already, or if
    an alias would carry the new entries elsewhere.
    """
    encoding = _ENCODINGS.get(content[:2], "utf-8")
    text = content.decode(encoding)
    wanted = _merged(_data(content), _data("\n".join(yaml_lines(added)).encode()))
    edits = _Edits(text)
    try:
        edits.add(yaml.compose(text, Loader=yaml.SafeLoader), added)
        result = edits.applied().encode(encoding)
        if _data(result) == wanted:
            return result
    except (BadInput, yaml.YAMLError):
        pass
    raise CannotInsert


def _data(content: bytes) -> Any:
    documents = parse_documents(content, "")
    return documents[0].data() if documents else None


def _merged(old: Any, new: Any) -> Any:
    """Returns `old` with what `new` adds, or raises CannotInsert if that would replace a value."""
    if old is None:
        return new
    if not (isinstance(old, dict) and isinstance(new, dict)):
        raise CannotInsert
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


class _Edits:
    """The pieces of text to put into a file, each at its position."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._pieces: list[tuple[int, str]] = []

    def add(self, node: yaml.Node | None, added: Mapping[str, Any], indent: int = 0) -> None:
        """Adds entries to a map, or to a value that is blank, whose keys would have this indent."""
        if node is None or (indent == 0 and isinstance(node, yaml.ScalarNode) and not node.value):
            self._add_lines(len(self._text), yaml_lines(added))
        elif isinstance(node, yaml.MappingNode):
            self._add_to_map(node, added)
        elif not node.value:
            self._add_lines(self._line_end(node.end_mark.index), yaml_lines(added, indent))
        else:
            raise CannotInsert

    def _add_to_map(self, node: yaml.MappingNode, added: Mapping[str, Any]) -> None:
        entries = {key.value: (key, value) for key, value in node.value}
        new = {name: value for name, value in added.items() if name not in entries}
        for name in (name for name in added if name in entries):
            key, value = entries[name]
            self.add(value, added[name], key.start_mark.column + 2)
        if not new:
            return
        if node.flow_style:
            self._add_in_brackets(node, new)
            return
        indent = node.value[0][0].start_mark.column
        end = self._line_end(self._last_token_end(node))
        # A comment that is indented as the entries are belongs to them.
        comments = re.compile(rf"(?:\s*^ {{{indent}}}[ \t]*#[^\r\n]*(?:\r\n|\n|\Z))*", re.MULTILINE)
        found = comments.match(self._text, end)
        self._add_lines(found.end() if found else end, yaml_lines(new, indent))

    def _add_in_brackets(self, node: yaml.MappingNode, new: Mapping[str, Any]) -> None:
        """Adds entries after a map's opening bracket, on lines of their own if that ends a line."""
        at = self._text.index("{", node.start_mark.index) + 1
        entries = [f"{flow_yaml(key)}: {flow_yaml(value)}" for key, value in new.items()]
        if line := _ENDS_LINE.match(self._text, at):
            indent = (node.value[0][0].start_mark if node.value else node.end_mark).column or 2
            self._add_lines(line.end(), (f"{' ' * indent}{entry}," for entry in entries))
        else:
            self._pieces.append((at, ", ".join(entries) + (", " if node.value else "")))

    def _last_token_end(self, node: yaml.MappingNode) -> int:
        """Returns where a block map's last value ends. Its own end lies past any comments."""
        ends = (
            token.end_mark.index
            for token in yaml.scan(self._text[: node.end_mark.index], Loader=yaml.SafeLoader)
            if token.start_mark.index < token.end_mark.index
        )
        return int(max(ends))

    def _line_end(self, at: int) -> int:
        """Returns where the next line starts, unless one starts here, as after a block of text."""
        rest = _REST_OF_LINE.match(self._text, at)
        return at if self._text[at - 1 : at] == "\n" or not rest else rest.end()

    def _add_lines(self, at: int, lines: Iterator[str]) -> None:
        self._pieces.append((at, "".join(line + self._newline for line in lines)))

    def applied(self) -> str:
        """Returns the text with every piece in it. Those of an inner map come first."""
        result, done = "", 0
        for at, piece in sorted(self._pieces, key=lambda each: each[0]):
            result += self._text[done:at]
            is_open = result.lstrip("\ufeff") and not result.endswith(("\n", "\r"))
            result += self._newline + piece if is_open and piece.endswith("\n") else piece
            done = at
        return result + self._text[done:]
