"""Writes the docs' tables of keys from the models, so that they cannot go stale.

Usage: python scripts/generate_keys.py [PAGE ...]

A page asks for a table with the line `<!-- keys: MODEL ... -->`, and ends it with `<!-- end -->`.
The table has the keys of those models. A model that one of them holds or extends is linked if it
has a table of its own, and is written out in place if it has none.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from tenantry.fleet.schemas import MODELS
from tenantry.operators.catalog import known_operators
from tenantry.spec.app import ManifestsSpec
from tenantry.spec.cluster import ClusterSpec, ControllerSpec

Model = type[BaseModel]

DOCS = Path(__file__).parent.parent / "docs"
_TABLE = re.compile(r"^<!-- keys: (.*) -->\n(?:.*\n)*?<!-- end -->$", re.MULTILINE)
_HEADING = re.compile(r"^#+ (.*)|^```(?s:.*?)^```", re.MULTILINE)
_WORDS = {"string": "text", "integer": "number", "boolean": "`true`, `false`", "object": "map"}


class Section(NamedTuple):
    """The part of a page in which a model's table stands."""

    page: Path
    heading: str

    def link_from(self, page: Path) -> str:
        """Returns a Markdown link to it, for use on `page`."""
        file = "" if page == self.page else os.path.relpath(self.page, page.parent)
        anchor = re.sub(r"[^\w -]", "", self.heading.lower()).replace(" ", "-")
        return f"[{self.heading}]({file}#{anchor})"


class Row(NamedTuple):
    """One key, as the cells of a table."""

    key: str
    value: str
    default: str
    meaning: str


def file_models() -> list[Model]:
    """Returns the model of each kind of file, and of each operator's two entries in them."""
    operators = known_operators().operators.values()
    return [*MODELS.values(), *operators, *(each.shared_settings for each in operators)]


def _models_by_name() -> dict[str, Model]:
    """Returns every model that the files and the components take, with their bases."""
    found: dict[str, Model] = {}
    waiting: list[Model] = [*file_models(), ClusterSpec, ControllerSpec, ManifestsSpec]
    while waiting:
        model = waiting.pop()
        if model.__name__ not in found:
            found[model.__name__] = model
            waiting += (base for base in model.__bases__ if issubclass(base, BaseModel))
            waiting += (m for f in model.model_fields.values() for _, m in _held(f.annotation))
    return found


def _held(annotation: Any, path: str = "") -> Iterator[tuple[str, Model]]:
    """Yields the models with keys in a type, each after the path to it, as in `.NAME` or `[]`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if annotation.model_fields:
            yield path, annotation
    else:
        path += {dict: ".NAME", list: "[]"}.get(get_origin(annotation), "")
        for part in get_args(annotation):
            yield from _held(part, path)


def sections(pages: Mapping[Path, str]) -> dict[Model, Section]:
    """Finds where each model that has a table has it."""
    models, found = _models_by_name(), dict[Model, Section]()
    for page, text in pages.items():
        for table in _TABLE.finditer(text):
            *_, heading = filter(None, _HEADING.findall(text[: table.start()]))
            for name in table[1].split():
                if name not in models or models[name] in found:
                    sys.exit(f"{page}: {name} is no model, or has a table elsewhere")
                found[models[name]] = Section(page, heading)
    return found


class Table:
    """The table of keys in one section."""

    def __init__(self, models: list[Model], homes: Mapping[Model, Section]) -> None:
        self._models, self._homes = models, homes
        self._page = homes[models[0]].page

    def markdown(self) -> str:
        """Returns the table, and links to the tables of the keys that it inherits."""
        rows = dict.fromkeys(row for model in self._models for row in self._rows(model, ""))
        lines = [f"| {' | '.join(row)} |" for row in (map(str.title, Row._fields), *rows)]
        lines.insert(1, "|---" * len(Row._fields) + "|")
        if bases := [base for model in self._models for base in self._documented_bases(model)]:
            lines += ["", f"It also takes the keys under {self._links(bases)}."]
        return "\n".join(lines)

    def _documented_bases(self, model: Model) -> list[Model]:
        """Returns the bases of a model whose keys are in other tables."""
        return [b for b in model.__mro__[1:] if b in self._homes and b not in self._models]

    def _links(self, models: list[Model]) -> str:
        return " and ".join(dict.fromkeys(self._homes[m].link_from(self._page) for m in models))

    def _rows(self, model: Model, prefix: str) -> Iterator[Row]:
        """Yields a row for each key that no other table has, and for the keys below it."""
        inherited = {name for base in self._documented_bases(model) for name in base.model_fields}
        for name, field in model.model_fields.items():
            if name in inherited:
                continue
            key, held = prefix + (field.alias or name), list(_held(field.annotation))
            meaning, _, default = (field.description or "").partition("Default: ")
            linked = [
                each
                for _, inner in held
                for each in ([inner] if inner in self._homes else self._documented_bases(inner))
            ]
            meaning = _escaped(meaning.strip()) + (f" See {self._links(linked)}." if linked else "")
            default = _escaped(default.removesuffix(".")) or _default(field)
            yield Row(f"`{key}`", _value(field), default, meaning)
            for path, inner in held:
                if inner not in self._homes:
                    yield from self._rows(inner, f"{key}{path}.")


def _value(field: FieldInfo) -> str:
    """Says what a key takes."""
    held: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return ", ".join(dict.fromkeys(_choices(TypeAdapter(held).json_schema()))) or "any"


def _choices(schema: Mapping[str, Any]) -> Iterator[str]:
    """Words each type or value that a JSON Schema allows, but for null."""
    if options := schema.get("anyOf") or schema.get("oneOf"):
        yield from (word for each in options for word in _choices(each))
    elif "enum" in schema or "const" in schema:
        yield from map(_literal, schema.get("enum") or [schema["const"]])
    elif schema.get("required") == ["secret"]:
        yield "`{secret: NAME}`"
    elif "$ref" in schema:
        yield "map"
    elif schema.get("type") == "array":
        values = schema.get("items", {}).get("enum")
        yield f"list of {', '.join(map(_literal, values))}" if values else "list"
    else:
        types = schema.get("type", [])
        for name in [types] if isinstance(types, str) else types:
            if name != "null":
                yield _WORDS.get(name, name)


def _default(field: FieldInfo) -> str:
    """Words a key's default. An empty one is left blank."""
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, list):
        return ", ".join(map(_literal, value))
    return _literal(value) if isinstance(value, str | int) and value != "" else ""


def _literal(value: object) -> str:
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _escaped(text: str) -> str:
    """Keeps a description's text from being read as Markdown or HTML, but for its code spans."""
    parts = text.split("`")
    parts[::2] = (re.sub(r"([<*$\[])", r"\\\1", part) for part in parts[::2])
    return "`".join(parts).replace("|", "\\|")


def generated(pages: Mapping[Path, str]) -> dict[Path, str]:
    """Returns the pages with their tables written anew."""
    models, homes = _models_by_name(), sections(pages)

    def written(table: re.Match[str]) -> str:
        body = Table([models[name] for name in table[1].split()], homes).markdown()
        return f"<!-- keys: {table[1]} -->\n{body}\n\n<!-- end -->"

    return {page: _TABLE.sub(written, text) for page, text in pages.items()}


def read_pages() -> dict[Path, str]:
    """Returns the text of each page of the docs."""
    return {page.resolve(): page.read_text("utf-8") for page in sorted(DOCS.rglob("*.md"))}


if __name__ == "__main__":
    chosen = {Path(name).resolve() for name in sys.argv[1:]}
    for page, text in generated(read_pages()).items():
        if not chosen or page in chosen:
            page.write_text(text, "utf-8")
