"""Writes YAML that every reader takes the same way."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

# Readers of YAML 1.1 and 1.2 between them retype far more than PyYAML's writer knows.
_RETYPED = re.compile(r"[-+._]*\d.*|[-+]?\.(inf|nan)|y|n|yes|no|on|off|true|false|null|=|<<", re.I)
_PLAINLY_TEXT = re.compile(r"\d+(\.\d+)?([KMGTPE]i|[mkMGTP])")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    quoted = _RETYPED.fullmatch(text) and not _PLAINLY_TEXT.fullmatch(text)
    style = "|" if "\n" in text else '"' if quoted else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(str, _text)
_Dumper.add_multi_representer(str, _text)


def yaml_stream(documents: Iterable[Any]) -> str:
    return yaml.dump_all(
        documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30
    )
