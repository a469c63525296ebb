"""Parses a CRD into just what decides compatibility, so a file equals the same CRD read live."""

import enum
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

from tenantry.errors import BadInput, Place, Problem, SpecPath, format_path
from tenantry.objects.model import RELEASE
from tenantry.spec.openapi import (
    EMBEDDED,
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    LOWER_LIMITS,
    MAP_TYPE,
    META_FIELDS,
    PRESERVE,
    RULES,
    UPPER_LIMITS,
    Schema,
)

STAND_IN = "open"
MAX_DEPTH = 64


class Wildcard(enum.Enum):
    """The part of a field's path that stands for every item of a list, or value of a map."""

    ITEMS = "[]"
    VALUES = "[*]"


FieldPath = tuple[str | Wildcard, ...]

_PLAIN_NAME = re.compile(r"[\w$-]+")
_RELEASE_NAME = re.compile(r"[\w.+-]{1,63}", re.ASCII)
# controller-gen writes its own version, which says nothing of the operator's.
_VERSION_KEY = re.compile(r"(?!controller-gen\.).+/(bundle-)?version")
_PROSE = {"description", "title", "example", "externalDocs", "$schema", "id"}
_IMPLIED = {LIST_TYPE: "atomic", MAP_TYPE: "granular"}
_INT_OR_STRING_CHOICE = [{"type": "integer"}, {"type": "string"}]
_TYPES = ("array", "boolean", "integer", "number", "object", "string")
_SHAPES: dict[str, tuple[type, ...]] = {
    "a map": (dict,),
    "a list": (list,),
    "text": (str,),
    "a number": (int, float),
    "true or false": (bool,),
}
_KEYWORD_SHAPES = {
    **dict.fromkeys(("properties", "items", "not"), "a map"),
    **dict.fromkeys(("required", "enum", "allOf", "anyOf", "oneOf", LIST_KEYS, RULES), "a list"),
    **dict.fromkeys(("type", "format", "pattern", LIST_TYPE, MAP_TYPE), "text"),
    **dict.fromkeys((*UPPER_LIMITS, *LOWER_LIMITS, "multipleOf"), "a number"),
    **dict.fromkeys(("exclusiveMaximum", "exclusiveMinimum", "uniqueItems"), "true or false"),
    **dict.fromkeys(("nullable", PRESERVE, EMBEDDED, INT_OR_STRING), "true or false"),
}


@dataclass(frozen=True)
class CrdVersion:
    """One API version of a CRD."""

    name: str
    served: bool
    schema: Schema
    subresources: dict[str, Any]
    selectable_fields: frozenset[str]


@dataclass(frozen=True)
class ParsedCrd:
    """The parts of a CRD that decide whether another can safely replace it."""

    name: str
    release: str | None
    """The annotation `tenantry/release`."""
    release_name: str | None
    """What a waiver calls its release: that annotation, or else the version that its maker gave."""
    scope: str
    names: dict[str, Any]
    versions: dict[str, CrdVersion]
    storage: str
    stored: frozenset[str]
    """Every version in which objects may be stored, including `storage`."""
    has_webhook: bool
    prunes: bool
    """Whether the API server drops the fields that a schema does not list."""
    place: Place | None = field(default=None, compare=False)
    """Where it is written, if it is from a file."""

    @cached_property
    def is_open(self) -> bool:
        """Whether its schemas keep and allow anything."""
        return all(_is_open(version.schema) for version in self.versions.values())

    @property
    def is_stand_in(self) -> bool:
        """Whether it is the placeholder that `crds: open` makes."""
        # The annotation alone is not enough, because it outlives a `kubectl apply` of the real CRD.
        return self.release == STAND_IN and self.is_open

    @property
    def served(self) -> list[str]:
        """The names of the versions that the API server serves."""
        return [version.name for version in self.versions.values() if version.served]


def parse_crd(manifest: Mapping[str, Any], place: Place | None = None) -> ParsedCrd:
    """Parses a v1 CRD's manifest. Raises BadInput, located at `place`, if it is malformed."""
    return _CrdParser(place).parse_crd(manifest)


def _release_name(annotations: Mapping[str, Any], labels: Mapping[str, Any]) -> str | None:
    """Finds the name of a CRD's release among its annotations and labels."""
    notes = {**labels, **annotations}
    makers = sorted(key for key in map(str, notes) if _VERSION_KEY.fullmatch(key))
    names = (str(notes.get(key) or "") for key in (RELEASE, *makers, "helm.sh/chart"))
    return next((n for n in names if n != STAND_IN and _RELEASE_NAME.fullmatch(n)), None)


def _is_open(schema: Schema) -> bool:
    """Says whether a schema keeps and allows anything."""
    fields = [f for name, f in schema.get("properties", {}).items() if name not in META_FIELDS]
    unconstrained = schema.keys() <= {"type", "properties", PRESERVE, EMBEDDED}
    return unconstrained and bool(fields or schema.get(PRESERVE)) and all(map(_is_open, fields))


def show_path(path: FieldPath) -> str:
    """Words a field's path, as in `spec.actions[].options[*]`."""
    text = ""
    for part in path:
        if isinstance(part, Wildcard):
            text += part.value
        elif _PLAIN_NAME.fullmatch(part):
            text += f".{part}" if text else part
        else:
            text += f"[{json.dumps(part)}]"
    return text


class _CrdParser:
    """Reads one CRD's manifest, and raises BadInput at the first field of the wrong shape."""

    def __init__(self, place: Place | None) -> None:
        self.place = place
        self.subject = "CRD"

    def fail(self, path: SpecPath, message: str) -> NoReturn:
        """Raises BadInput for the field at `path`."""
        problem = f"{self.subject}: {format_path(path)}: {message}"
        raise BadInput([Problem(problem, place=self.place)])

    def expect(self, value: Any, shape: str, path: SpecPath) -> Any:
        """Returns the value if it has the shape, a key of `_SHAPES`, and fails otherwise."""
        if value is None:
            self.fail(path, f"is missing; it must be {shape}")
        wanted = _SHAPES[shape]
        if not isinstance(value, wanted) or (isinstance(value, bool) and bool not in wanted):
            self.fail(path, f"must be {shape}")
        return value

    def field(
        self, parent: Mapping[str, Any], path: SpecPath, shape: str, default: Any = None
    ) -> Any:
        """Returns the field of `parent` that `path` ends in, or the default, checking its shape."""
        value = parent.get(str(path[-1]))
        return self.expect(default if value is None else value, shape, path)

    def sorted_texts(self, values: list[Any], path: SpecPath) -> list[str]:
        """Returns the values sorted, and fails if one is not text."""
        return sorted(self.expect(value, "text", (*path, i)) for i, value in enumerate(values))

    def parse_crd(self, manifest: Mapping[str, Any]) -> ParsedCrd:
        metadata = self.field(manifest, ("metadata",), "a map")
        name = self.field(metadata, ("metadata", "name"), "text")
        self.subject = f"CRD {name}"
        if manifest.get("apiVersion") != "apiextensions.k8s.io/v1":
            self.fail(
                ("apiVersion",),
                "must be apiextensions.k8s.io/v1; `kubectl get crd NAME -o yaml` prints that form",
            )
        annotations = self.field(metadata, ("metadata", "annotations"), "a map", {})
        labels = self.field(metadata, ("metadata", "labels"), "a map", {})
        spec = self.field(manifest, ("spec",), "a map")
        versions, storage = self.parse_versions(self.field(spec, ("spec", "versions"), "a list"))
        conversion = self.field(spec, ("spec", "conversion"), "a map", {})
        status = self.field(manifest, ("status",), "a map", {})
        at = ("status", "storedVersions")
        return ParsedCrd(
            name=name,
            release=str(annotations[RELEASE]) if annotations.get(RELEASE) else None,
            release_name=_release_name(annotations, labels),
            scope=self.field(spec, ("spec", "scope"), "text"),
            names=self.parse_names(self.field(spec, ("spec", "names"), "a map")),
            versions=versions,
            storage=storage,
            stored=frozenset(
                [storage, *self.sorted_texts(self.field(status, at, "a list", []), at)]
            ),
            has_webhook=conversion.get("strategy") == "Webhook",
            prunes=not spec.get("preserveUnknownFields"),
            place=self.place,
        )

    def parse_names(self, given: dict[str, Any]) -> dict[str, Any]:
        """Reads `spec.names`, and fills in the API server's defaults."""
        at = ("spec", "names")
        kind = self.field(given, (*at, "kind"), "text")
        names = {
            "kind": kind,
            "singular": given.get("singular") or kind.lower(),
            "listKind": given.get("listKind") or f"{kind}List",
        }
        for key in ("shortNames", "categories"):
            names[key] = self.sorted_texts(self.field(given, (*at, key), "a list", []), (*at, key))
        return names

    def parse_versions(self, entries: list[Any]) -> tuple[dict[str, CrdVersion], str]:
        """Returns the versions by name, and the name of the storage version."""
        versions: dict[str, CrdVersion] = {}
        storage = []
        for index, entry in enumerate(entries):
            at = ("spec", "versions", index)
            version = self.parse_version(self.expect(entry, "a map", at), at)
            if version.name in versions:
                self.fail(at, f"{version.name} is listed twice")
            versions[version.name] = version
            if self.field(entry, (*at, "storage"), "true or false", False):
                storage.append(version.name)
        if len(storage) != 1:
            self.fail(("spec", "versions"), "exactly one version must say `storage: true`")
        return versions, storage[0]

    def parse_version(self, entry: dict[str, Any], at: SpecPath) -> CrdVersion:
        """Reads one entry of `spec.versions`. One with no schema keeps and allows anything."""
        holder = self.field(entry, (*at, "schema"), "a map", {})
        root = (*at, "schema", "openAPIV3Schema")
        # Only a CRD that was created through v1beta1 has no schema.
        schema = self.field(holder, root, "a map", {"type": "object", PRESERVE: True})
        subresources = {}
        for name, settings in self.field(entry, (*at, "subresources"), "a map", {}).items():
            if settings is not None:
                subresources[name] = self.expect(settings, "a map", (*at, "subresources", name))
        selectable = set()
        for index, each in enumerate(self.field(entry, (*at, "selectableFields"), "a list", [])):
            here = (*at, "selectableFields", index)
            selectable.add(
                self.field(self.expect(each, "a map", here), (*here, "jsonPath"), "text")
            )
        return CrdVersion(
            name=self.field(entry, (*at, "name"), "text"),
            served=self.field(entry, (*at, "served"), "true or false", False),
            schema={**self.parse_schema(schema, root, 0), EMBEDDED: True},
            subresources=subresources,
            selectable_fields=frozenset(selectable),
        )

    def parse_schema(self, given: Any, path: SpecPath, depth: int) -> Schema:
        """Returns a schema without its prose, or keywords that only state their default."""
        if depth > MAX_DEPTH:
            self.fail(path[:5], f"nests deeper than the limit of {MAX_DEPTH} levels")
        schema: Schema = {}
        for key, value in self.expect(given, "a map", path).items():
            if value is None or key in _PROSE or value == _IMPLIED.get(key):
                continue
            if shape := _KEYWORD_SHAPES.get(key):
                self.expect(value, shape, (*path, key))
                if not value and shape != "a number":
                    continue
            schema[key] = self.parse_keyword(key, value, (*path, key), depth + 1)
        if schema.get(INT_OR_STRING) and schema.get("anyOf") == _INT_OR_STRING_CHOICE:
            del schema["anyOf"]
        return schema

    def parse_keyword(self, key: str, value: Any, path: SpecPath, depth: int) -> Any:
        """Checks and normalises the value of one keyword of a schema."""
        if key == "properties":
            fields = {}
            for name, each in value.items():
                fields[str(name)] = self.parse_schema(each or {}, (*path, str(name)), depth)
            return fields
        if key == "additionalProperties" and isinstance(value, bool):
            return {} if value else False
        if key in ("items", "additionalProperties", "not"):
            return self.parse_schema(value, path, depth)
        if key in ("allOf", "anyOf", "oneOf"):
            return [self.parse_schema(each, (*path, i), depth) for i, each in enumerate(value)]
        if key in ("required", LIST_KEYS):
            return self.sorted_texts(value, path)
        if key == RULES:
            return [self.parse_rule(each, (*path, i)) for i, each in enumerate(value)]
        if key == "type" and value not in _TYPES:
            self.fail(path, f'"{value}" is not a type; choose from {", ".join(_TYPES)}')
        if key == "multipleOf" and value <= 0:
            self.fail(path, "must be above 0")
        return value

    def parse_rule(self, given: Any, path: SpecPath) -> dict[str, Any]:
        """Reads one CEL validation rule."""
        rule = self.field(self.expect(given, "a map", path), (*path, "rule"), "text")
        return {
            "rule": rule.strip(),
            "message": str(given.get("message") or ""),
            "optionalOldSelf": bool(given.get("optionalOldSelf")),
        }
