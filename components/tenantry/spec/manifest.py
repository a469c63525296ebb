"""A Kubernetes object that a user wrote."""

from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo, WithJsonSchema

from tenantry.errors import Problem
from tenantry.spec.base import invalid
from tenantry.spec.freeform import typed, typed_schema
from tenantry.spec.secret import SecretInput, to_secret

_DATA_FIELDS = ("data", "stringData", "binaryData")


def check_manifest(data: Any) -> dict[str, Any]:
    """The object with its scalars typed, if it says what it is."""
    if not isinstance(data, dict):
        raise ValueError("expected a Kubernetes object, with apiVersion, kind and metadata.name")
    body: dict[str, Any] = typed(data)
    if data.get("kind") == "CustomResourceDefinition":
        body["spec"] = typed_schema(data.get("spec"))
    if data.get("kind") in ("ConfigMap", "Secret"):
        for field in _DATA_FIELDS:
            if isinstance(data.get(field), dict):
                body[field] = {key: _as_text(value) for key, value in data[field].items()}
    if problems := _shape_problems(body):
        raise invalid(problems)
    return body


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, str) else "" if value is None else typed(value)


def _shape_problems(body: dict[str, Any]) -> list[Problem]:
    metadata = body.get("metadata")
    if not isinstance(metadata, dict):
        metadata = {}
    required = {
        ("apiVersion",): body.get("apiVersion"),
        ("kind",): body.get("kind"),
        ("metadata", "name"): metadata.get("name"),
    }
    problems = [
        Problem("is required, as text", path)
        for path, value in required.items()
        if not (isinstance(value, str) and value)
    ]
    if not isinstance(metadata.get("namespace") or "", str):
        problems.append(Problem("expected text", ("metadata", "namespace")))
    for field in ("labels", "annotations"):
        entries = metadata.get(field) or {}
        if not isinstance(entries, dict) or any(
            isinstance(v, dict | list) for v in entries.values()
        ):
            problems.append(Problem("expected a map of text", ("metadata", field)))
    return problems


def _manifest(data: Any, info: ValidationInfo) -> dict[str, Any]:
    body = check_manifest(data)
    if (body["apiVersion"], body["kind"]) != ("v1", "Secret"):
        return body
    problems = []
    for field in ("data", "stringData"):
        entries = body.get(field) or {}
        if not isinstance(entries, dict):
            raise invalid([Problem("expected a map, written as key: value", (field,))])
        for key, value in entries.items():
            try:
                literal = isinstance(value, str)
                entries[key] = SecretInput(value) if literal else to_secret(value, info)
            except ValueError as error:
                problems.append(Problem(str(error), (field, key)))
    if problems:
        raise invalid(problems)
    return body


Manifest = Annotated[
    dict[str, Any],
    PlainValidator(_manifest),
    WithJsonSchema({"type": ["string", "object"]}),
]
"""An object as a dict. In a file it may be a path, which the reader replaces with its objects."""
