"""Writes YAML that every reader takes the same way."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import yaml

from tenantry.errors import SpecPath
from tenantry.text import has_ci_command

# Readers of YAML 1.1 and 1.2 between them retype far more than PyYAML's writer knows.
_RETYPED = re.compile(r"[-+._]*\d.*|[-+]?\.(inf|nan)|y|n|yes|no|on|off|true|false|null|=|<<", re.I)
_PLAINLY_TEXT = re.compile(r"\d+(\.\d+)?([KMGTPE]i|[mkMGTP])")
_OTHER_LINE_BREAK = re.compile("[\x85\u2028\u2029]")
_PLAIN = re.compile(r"(?!(null|Null|NULL)$)\w[-\w./@]*( [-\w./]+)*", re.ASCII)
_NOT_ASCII = re.compile("[^ -~]")
_RESOLVER: Any = yaml.resolver.Resolver()
_TEXT = "tag:yaml.org,2002:str"
_MAP = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_LIST = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()


def yaml_stream(documents: Iterable[Any], *, blocks: bool = True) -> str:
    """Writes documents as YAML. Without `blocks`, a text of several lines is written on one.

    It emits events itself, to skip the slow half of `yaml.dump`.
    """
    text: str = yaml.emit(
        _stream_events(documents, blocks), Dumper=yaml.CSafeDumper, allow_unicode=True, width=2**30
    )
    return text


def flow_line(path: SpecPath, value: Any) -> str:
    """Writes a value at a path as one line for a fleet's file, as in `quota: {pods: 200}`."""
    for key in reversed(path):
        value = {key: value}
    return flow_yaml(value, for_any_reader=False)[1:-1]


def flow_yaml(value: Any, *, for_any_reader: bool = True) -> str:
    """Writes a value on one line, as in `{groups: [a, b]}`. It is valid inside brackets too.

    tenantry reads a text such as 0340 as it is typed. Only `for_any_reader` does it get quotes.
    """
    write = partial(flow_yaml, for_any_reader=for_any_reader)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{write(k)}: {write(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(write, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value) and not (for_any_reader and _scalar_event(value, False).style):
        return value
    return _NOT_ASCII.sub(_escaped, json.dumps(value, ensure_ascii=False))


def _escaped(found: re.Match[str]) -> str:
    """Spells a character as YAML's escape, unless it can be seen as it is."""
    return found[0] if found[0].isprintable() else f"\\U{ord(found[0]):08x}"


def _stream_events(documents: Iterable[Any], blocks: bool) -> Iterator[yaml.Event]:
    """Yields the emitter's events for a stream of documents."""
    yield yaml.StreamStartEvent()
    for document in documents:
        events: list[yaml.Event] = [yaml.DocumentStartEvent(explicit=False)]
        _add_events(document, events, blocks)
        yield from events
        yield yaml.DocumentEndEvent(explicit=False)
    yield yaml.StreamEndEvent()


def _add_events(value: Any, events: list[yaml.Event], blocks: bool) -> None:
    """Appends the emitter's events for one value."""
    if isinstance(value, dict):
        events.append(_MAP[0])
        for key, item in value.items():
            events.append(_scalar_event(key, False))
            _add_events(item, events, blocks)
        events.append(_MAP[1])
    elif isinstance(value, list | tuple):
        events.append(_LIST[0])
        for item in value:
            _add_events(item, events, blocks)
        events.append(_LIST[1])
    else:
        events.append(_scalar_event(value, blocks))


@lru_cache(maxsize=4096, typed=True)
def _scalar_event(value: Any, blocks: bool) -> yaml.ScalarEvent:
    """Returns a scalar's event, quoted if any YAML reader might take its text for another type."""
    if not isinstance(value, str):
        node = yaml.representer.SafeRepresenter().represent_data(value)
        return yaml.ScalarEvent(None, node.tag, (True, False), node.value)
    quoted = _RETYPED.fullmatch(value) and not _PLAINLY_TEXT.fullmatch(value)
    style = '"' if quoted else None
    if has_ci_command(value) or _OTHER_LINE_BREAK.search(value):
        style = '"'
    elif "\n" in value:
        style = "|" if blocks else '"'
    stays_text = _RESOLVER.resolve(yaml.ScalarNode, value, (True, False)) == _TEXT
    return yaml.ScalarEvent(None, _TEXT, (stays_text, True), str(value), style=style)
