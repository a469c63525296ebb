"""Parses YAML into nodes. Scalars stay as typed, and a duplicate key is an error."""

import json
import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import yaml

from tenantry.errors import BadInput, Place, Problem
from tenantry.fleet.nodes import Node
from tenantry.fleet.sizes import ValueCount
from tenantry.spec.freeform import Foreign, Plain, Tagged

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 200_000
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep; flatten it"
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
# A space other than YAML's, where a plain one would be syntax: around a scalar, or after : or -.
_ODD_SPACE = "([\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff])"
_SPACE_AS_SYNTAX = re.compile(rf"(?:^-?|:){_ODD_SPACE}|{_ODD_SPACE}(?:$|#)")
_JSON_ESCAPE = re.compile(rb"\\\\|((?:\\u(?i:d[89ab][0-9a-f]{2}))\\u(?i:d[c-f][0-9a-f]{2}))")
_STANDARD_TAG = "tag:yaml.org,2002:"
_TYPE_TAGS = frozenset({"str", "int", "float", "bool", "null", "map", "seq", "merge", "value"})


def shown(path: Path) -> str:
    """Returns a path as messages give it: from the working directory, if it is below."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def read_bytes(path: Path) -> bytes:
    """Reads a file up to one byte past MAX_BYTES, so that the caller can tell it is too large."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        _refuse(Place(shown(path)), f"cannot be read: {error.strerror}")


def read_documents(path: Path) -> list[Node]:
    """Parses the documents of a file that are not empty."""
    return parse_documents(read_bytes(path), shown(path))


def read_map(path: Path, draft: bytes | None = None) -> Node:
    """Parses a file, or its `draft`, which must hold one map. An empty file is an empty map."""
    documents = read_documents(path) if draft is None else parse_documents(draft, shown(path))
    if len(documents) > 1:
        _refuse(documents[1].place, "a second document starts here; keep one in this file")
    if documents and not isinstance(documents[0].value, dict):
        _refuse(documents[0].place, "expected a map, written as key: value")
    return Node(documents[0].value if documents else {}, Place(shown(path)))


def parse_documents(content: bytes, name: str, foreign: bool = False) -> list[Node]:
    """Parses the documents that are not empty, or raises BadInput. Errors call the file `name`.

    `foreign` is for text that the user cannot edit, such as a chart's output. A repeated key is
    then no error: as with kubectl, its last value counts. In such text and in JSON, a number is
    meant as one however it is spelled.
    """
    if len(content) > MAX_BYTES:
        _refuse(Place(name), f"is larger than {MAX_BYTES // 2**20} MiB; split it")
    is_json = name.lower().endswith(".json")
    if is_json:
        content = _JSON_ESCAPE.sub(_as_yaml_escape, content)
    builder = _NodeBuilder(name, foreign, Foreign if foreign or is_json else Plain)
    try:
        for event in yaml.parse(content, Loader=yaml.CSafeLoader):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        _refuse(Place(name, line), _syntax_message(error, content, line))
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        _refuse(Place(name, line), f"{error.reason}; save the file as UTF-8 text")
    if builder.problems:
        raise BadInput(builder.problems)
    return [node for node in builder.documents if node.value is not None]


def _as_yaml_escape(match: re.Match[bytes]) -> bytes:
    """Respells a character that JSON escapes in two halves, which YAML does not join."""
    return b"\\U%08x" % ord(json.loads(b'"%s"' % match[1])) if match[1] else match[0]


def _syntax_message(error: yaml.MarkedYAMLError, content: bytes, line: int) -> str:
    """Words a YAML syntax error, with a remedy guessed from the faulty line."""
    if "nesting depth" in str(error.problem):
        return _TOO_DEEP
    text = b"".join(content.splitlines()[line - 1 : line])
    # A no-break space joins a line to the next one, where the parser then fails.
    lines = content.splitlines()[max(line - 2, 0) : line]
    if any("\N{NO-BREAK SPACE}".encode() in each for each in lines):
        remedy = "replace the no-break space on this line, or the one above, with a plain space"
    elif text.startswith(b"```"):
        remedy = "delete the lines of Markdown's ``` fence"
    elif b"\t" in text:
        remedy = "indent with spaces, not tabs"
    elif b"${" in text:
        remedy = "inside {} or [], put a value with ${...} in quotes"
    elif b"*" in text:
        remedy = "put a value that starts with * in quotes"
    else:
        remedy = "check the indentation, quotes and brackets"
    start = error.context_mark.line + 1 if error.context_mark else line
    context = f" {error.context} from line {start}" if start != line else ""
    return f"not valid YAML: {error.problem}{context}; {remedy}"


def _odd_space_message(match: re.Match[str]) -> str:
    """Names a character that looks like a space, and that YAML takes as part of a value."""
    character = match[1] or match[2]
    name = f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
    return f"has a {name}, which YAML takes as text; type a plain space, or quote the value"


def _refuse(place: Place, message: str) -> NoReturn:
    """Raises BadInput with one problem."""
    raise BadInput([Problem(message, place=place)]) from None


@dataclass(slots=True)
class _OpenCollection:
    """A map or list whose end has not been read yet."""

    value: Any
    place: Place
    anchor: str | None
    key: Node | None = None
    merged: list[Node] = field(default_factory=list)
    height: int = 1


class _NodeBuilder:
    """Builds nodes from the parser's events, within the limits on size, depth and aliases."""

    def __init__(self, file: str, foreign: bool, unquoted: type[Plain]) -> None:
        self.file = file
        self.place = Place(file)
        self.unquoted = unquoted
        self.foreign = foreign
        self.documents: list[Node] = []
        self.problems: list[Problem] = []
        self.open: list[_OpenCollection] = []
        self.anchors: dict[str, tuple[Node, int]] = {}
        self.aliased = 0
        self.tally = ValueCount("by this line the file has {}; make it smaller")

    def take(self, event: Any) -> None:
        """Handles the parser's next event."""
        kind = type(event)
        place = self.place
        if (line := event.start_mark.line + 1) != place.line:
            place = self.place = Place(self.file, line)
        if kind is yaml.ScalarEvent:
            self._add(self._scalar(event, place), 0, event.anchor)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            self._check_tag(event.tag, place)
            self._check_depth(1, place)
            empty: Any = {} if kind is yaml.MappingStartEvent else []
            self.open.append(_OpenCollection(empty, place, event.anchor))
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            done = self.open.pop()
            for source in done.merged:
                for key, node in source.entries.items():
                    done.value.setdefault(key, node)
            self._add(Node(done.value, done.place), done.height, done.anchor)
        elif kind is yaml.AliasEvent:
            self._alias(event.anchor, place)

    def _scalar(self, event: Any, place: Place) -> Node:
        """Returns a scalar's node, whose type keeps whether it was quoted or tagged."""
        self._check_tag(event.tag, place)
        text = event.value
        if event.tag in ("!", f"{_STANDARD_TAG}str") or (event.style and not event.tag):
            return Node(text, place)
        if not (text.isascii() or self.foreign) and (match := _SPACE_AS_SYNTAX.search(text)):
            self.problems.append(Problem(_odd_space_message(match), place=place))
        parent = self.open[-1] if self.open else None
        is_key = parent is not None and parent.key is None and isinstance(parent.value, dict)
        if text in _NULLS and not is_key:
            return Node(None, place, blank=not text)
        if event.tag and not is_key:
            return Node(Tagged(text), place)
        return Node(self.unquoted(text), place)

    def _alias(self, anchor: str, place: Place) -> None:
        """Adds the value of an anchor again."""
        if anchor not in self.anchors:
            _refuse(place, f"no &{anchor} is complete before *{anchor}; quote it if it is text")
        node, height = self.anchors[anchor]
        self._check_depth(height, place)
        self.aliased += node.size
        if self.aliased > MAX_ALIASED_VALUES:
            _refuse(place, f"aliases repeat more than {MAX_ALIASED_VALUES:,} values; use fewer")
        self.tally.add(node.size - 1, place)
        self._add(Node(node.value, place, node.blank), height, None)

    def _add(self, node: Node, height: int, anchor: str | None) -> None:
        """Adds a finished node to the open map or list, or as a document if none is open."""
        if anchor:
            self.anchors[anchor] = (node, height)
        if not self.open:
            self.tally.add(1, node.place)
            self.documents.append(node)
            return
        parent = self.open[-1]
        if height >= parent.height:
            parent.height = height + 1
        if isinstance(parent.value, list):
            self.tally.add(1, node.place)
            parent.value.append(node)
        elif parent.key is not None:
            self.tally.add(1, node.place)
            self._set(parent, parent.key, node)
            parent.key = None
        elif isinstance(node.value, str):
            parent.key = node
        else:
            _refuse(node.place, "a key must be text; put a value that starts with { in quotes")

    def _set(self, parent: _OpenCollection, key: Node, node: Node) -> None:
        """Sets a map's entry, handling `<<` and duplicate keys."""
        name = str(key.value)
        if name == "<<" and isinstance(key.value, Plain):
            sources = node.items if isinstance(node.value, list) else [node]
            if not all(isinstance(source.value, dict) for source in sources):
                _refuse(key.place, "<< takes a map or a list of maps, such as <<: *defaults")
            parent.merged += sources
        elif name in parent.value and not self.foreign:
            message = f'"{name}" is already set on line {parent.value[name].place.line}; keep one'
            self.problems.append(Problem(message, place=key.place))
        else:
            # A block starts on the line below its key, and people look for the key.
            node.place = key.place
            parent.value[name] = node

    def _check_depth(self, height: int, place: Place) -> None:
        """Refuses a value, itself `height` levels deep, if it would nest past MAX_DEPTH here."""
        if len(self.open) + height > MAX_DEPTH:
            _refuse(place, _TOO_DEEP)

    def _check_tag(self, tag: str | None, place: Place) -> None:
        """Refuses a YAML tag other than those of the plain types, such as `!!str`."""
        if tag and tag != "!" and tag.removeprefix(_STANDARD_TAG) not in _TYPE_TAGS:
            _refuse(place, "tags are not supported; put a value that starts with ! in quotes")
