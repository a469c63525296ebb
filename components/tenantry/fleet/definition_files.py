"""A definition's file as `confine` writes it, and the untouched copy that shows its edits."""

import codecs
from pathlib import Path

from pydantic import ValidationError

from tenantry.errors import BadInput, Problem, Refusal
from tenantry.files import write_whole
from tenantry.fleet.definitions import read_definitions
from tenantry.fleet.finding import require_folder
from tenantry.fleet.yaml_in import parse_documents, read_bytes, read_map, shown
from tenantry.objects.custom import CustomSchemas
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.yaml_out import yaml_stream
from tenantry.operators.confine.comments import with_comments
from tenantry.operators.defined import DefinedOperator
from tenantry.spec.base import FileContext, problems_of
from tenantry.spec.definition import Definition

_HEADER = """\
# Written by `tenantry confine`, and yours to edit. Read `unconfined` first.
# In `objects`, ${namespace} is each copy's namespace, and $${ writes ${.
"""
_RECORD_HEADER = """\
# What `tenantry confine` last made of upstream's manifest. Commit it, and do not edit it:
# the next run tells your edits of the definition by comparing the two.
"""
_KEYS = [field.alias for field in Definition.model_fields.values()]


class DefinitionFile:
    """The file of one operator's definition, which need not exist yet."""

    def __init__(self, stacks: Path, name: str) -> None:
        require_folder(stacks)
        self._name = name
        paths = [stacks / "operators" / f"{name}{suffix}" for suffix in (".yaml", ".yml")]
        self.path = next(filter(Path.exists, paths), paths[0])
        self.record = stacks / "operators" / ".confined" / f"{name}.yaml"
        """Where the untouched copy is. No other command reads it."""

    def edited(self) -> Body | None:
        """Returns the definition as it stands, or None if there is none."""
        return _read(self.path) if self.path.exists() else None

    def recorded(self) -> Body | None:
        """Returns the definition as `confine` last made it, or None if that was not recorded."""
        return _read(self.record) if self.record.exists() else None

    def operator_for(self, definition: Body) -> type[DefinedOperator]:
        """Reads a definition as every command will. One with faults would stop them all."""
        problems: list[Problem] = []
        node = parse_documents(_as_yaml(definition).encode(), shown(self.path))[0]
        operator = read_definitions({self._name: node}, problems)[self._name]
        if problems or not issubclass(operator, DefinedOperator):
            lead = Problem("nothing was written, as the definition would have these faults:")
            found = problems or [Problem(operator._why_unusable)]
            raise BadInput([lead, *(problem._replace(place=None) for problem in found)])
        return operator

    def write(self, definition: Body, untouched: Body) -> None:
        """Writes the definition with the comments that the file has, and then the record.

        If it stops between the two, the same command again completes it.
        """
        text = _as_yaml(definition)
        if self.path.exists():
            content = read_bytes(self.path)
            is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            old = content.decode("utf-16" if is_wide else "utf-8-sig")
            text = with_comments(old, text, _HEADER.splitlines())
        record = _as_yaml({key: value for key, value in untouched.items() if key != "unconfined"})
        try:
            self.path.parent.mkdir(exist_ok=True)
            write_whole(self.path, _HEADER + text)
            self.record.parent.mkdir(exist_ok=True)
            write_whole(self.record, _RECORD_HEADER + record)
        except OSError as error:
            raise Refusal(f"cannot write {shown(Path(error.filename))}: {error.strerror}") from None


def _as_yaml(definition: Body) -> str:
    return yaml_stream([{key: definition[key] for key in _KEYS if key in definition}])


def _read(path: Path) -> Body:
    """Returns the keys that a definition's file has, with every scalar typed."""
    node = read_map(path)
    try:
        definition = Definition.model_validate(node.data(), context=FileContext())
    except ValidationError as error:
        raise BadInput(node.locate(problems_of(error))) from None
    schemas = CustomSchemas(map(KubeObject, definition.crds))
    objects = [schemas.resolved(KubeObject(body)).body for body in definition.objects]
    data = definition.model_dump(by_alias=True, exclude_unset=True, exclude={"unconfined"})
    return data | {"objects": objects}
