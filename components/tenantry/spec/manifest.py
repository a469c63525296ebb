"""Validates a Kubernetes object that a user wrote."""

from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo, WithJsonSchema

from tenantry.errors import Problem
from tenantry.spec.base import invalid
from tenantry.spec.built_in import field_of, schema_of
from tenantry.spec.freeform import typed, untyped
from tenantry.spec.openapi import ANY_OBJECT, META_FIELDS
from tenantry.spec.secret import SecretInput, SecretRef, to_secret

_SECRET_FIELDS = ("data", "stringData")


def check_manifest(data: Any) -> dict[str, Any]:
    """Checks that data is a Kubernetes object, and returns it with its unquoted scalars typed.

    Those of a custom object, beyond its metadata, stay `Plain` until its CRD is known.
    """
    if not isinstance(data, dict) or data.keys().isdisjoint(META_FIELDS):
        raise ValueError("expected a Kubernetes object, with apiVersion, kind and metadata.name")
    if schema := schema_of(str(data.get("apiVersion")), str(data.get("kind"))):
        body: dict[str, Any] = typed(data, schema)
    else:
        body = untyped(data)
        body |= {k: typed(data[k], field_of(ANY_OBJECT, k)) for k in META_FIELDS if k in data}
    if problems := _shape_problems(body):
        raise invalid(problems)
    return body


def _shape_problems(body: dict[str, Any]) -> list[Problem]:
    """Finds what is missing or mistyped in an object's apiVersion, kind and metadata."""
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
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
    if not isinstance(metadata.get("namespace"), str | None):
        problems.append(Problem("expected text", ("metadata", "namespace")))
    for field in ("labels", "annotations"):
        entries = metadata.get(field) or {}
        if not isinstance(entries, dict) or not all(
            isinstance(value, str | None) for value in entries.values()
        ):
            problems.append(Problem("expected a map of text", ("metadata", field)))
    return problems


def with_secrets(body: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    """Wraps each value of a Secret, or of a patch of one, so that it cannot be printed."""
    body = dict(body)
    hidden: dict[str, dict[str, Any]] = {field: {} for field in _SECRET_FIELDS}
    problems = []
    for field in _SECRET_FIELDS:
        entries = body.pop(field, None) or {}
        if not isinstance(entries, dict):
            raise invalid([Problem("expected a map, written as key: value", (field,))])
        for key, value in entries.items():
            if value is None or isinstance(value, str):
                hidden[field][key] = None if value is None else SecretInput(str(value))
                continue
            try:
                secret = to_secret(value, info)
            except ValueError as error:
                problems.append(Problem(str(error), (field, key)))
            else:
                # The stack's configuration holds the value itself, not its base64.
                hidden["stringData" if isinstance(secret, SecretRef) else field][key] = secret
    if problems:
        raise invalid(problems)
    return body | {field: entries for field, entries in hidden.items() if entries}


def _validate_manifest(data: Any, info: ValidationInfo) -> dict[str, Any]:
    """Validates an object and, if it is a Secret, hides its values."""
    body = check_manifest(data)
    is_secret = (body["apiVersion"], body["kind"]) == ("v1", "Secret")
    if not is_secret:
        return body
    for field in _SECRET_FIELDS:
        if isinstance(body.get(field), dict):
            body[field] = {key: "" if v is None else v for key, v in body[field].items()}
    return with_secrets(body, info)


Manifest = Annotated[
    dict[str, Any],
    PlainValidator(_validate_manifest),
    WithJsonSchema({"type": ["string", "object"]}),
]
"""An object as a dict. In a file it may be a path, which the reader replaces with its objects."""
