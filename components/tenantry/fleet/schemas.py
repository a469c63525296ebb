"""JSON Schemas of the files in a stacks folder, for editors."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from tenantry.spec.ceilings import Ceilings
from tenantry.spec.cluster import SharedSpec
from tenantry.spec.definition import Definition
from tenantry.spec.layer import BaseFile, ClusterEntry, ClusterFile, ProfileFile, TenantFile
from tenantry.spec.operator import OperatorSpec
from tenantry.spec.quota import COMPUTE, QUOTA_KEYS
from tenantry.spec.source import OwnFile
from tenantry.spec.tenant import LimitRange, NamespaceSpec

Schema = dict[str, Any]

FILES = {
    "base": "base.yaml",
    "clusters": "clusters.yaml",
    "cluster": "clusters/*.yaml",
    "profile": "profiles/*.yaml",
    "tenant": "tenants/*.yaml",
    "tier": "tiers/*.yaml",
    "operator": "operators/*.yaml",
}
MODELS: dict[str, type[BaseModel]] = {
    "base": BaseFile,
    "clusters": ClusterEntry,
    "cluster": ClusterFile,
    "profile": ProfileFile,
    "tenant": OwnFile,
    "tier": TenantFile,
    "operator": Definition,
}
_DRAFT = "http://json-schema.org/draft-07/schema#"
_VARIABLE = r"\$\{(vars|cluster|tenant)\."
_OPEN = "NullOrVariable"
_NOTES = ("description", "default")
_MODEL = "x-model"


class _Generator(GenerateJsonSchema):
    """Notes each schema's model, and lets a field take anything if its type has no JSON Schema."""

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        return super().model_schema(schema) | {_MODEL: schema["cls"]}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


def file_schema(kind: str | None, operators: Mapping[str, type[OperatorSpec]]) -> Schema:
    """Returns the JSON Schema of one of FILES or, with no `kind`, of any of them."""
    operators = {name: each for name, each in operators.items() if not each._why_unusable}
    shared = {name: _shared_half(name, operator) for name, operator in operators.items()}
    models = dict.fromkeys([*MODELS.values(), *operators.values(), *shared.values()])
    found, top = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/definitions/{model}",
        schema_generator=_Generator,
    )
    references = {model: reference for (model, _), reference in found.items()}

    definitions: dict[str, Schema] = {}
    for name, schema in top["$defs"].items():
        # It goes by the model, since an operator's settings may have fields of these names too.
        model, fields = schema.pop(_MODEL, object), schema.get("properties", {})
        if issubclass(model, NamespaceSpec):
            _name_keys(fields["operators"], {key: references[m] for key, m in operators.items()})
        if issubclass(model, SharedSpec):
            _name_keys(fields["operators"], {key: references[m] for key, m in shared.items()})
        if issubclass(model, NamespaceSpec | Ceilings):
            _name_resources(fields["quota"], QUOTA_KEYS)
        for field in fields.values() if model is LimitRange else ():
            _name_resources(field, COMPUTE)
        definitions[name] = _as_in_files(schema)
    definitions[_OPEN] = {"type": ["null", "string"], "pattern": _VARIABLE}

    roots: dict[str, Schema] = {name: references[model] for name, model in MODELS.items()}
    roots["clusters"] = {"type": "object", "additionalProperties": roots["clusters"]}
    choices = [roots[kind]] if kind else list(roots.values())
    title = f"tenantry: stacks/{FILES[kind] if kind else ''}"
    anything = [*choices, {"type": "null"}]
    return {"$schema": _DRAFT, "title": title, "anyOf": anything, "definitions": definitions}


def _shared_half(name: str, operator: type[OperatorSpec]) -> type[BaseModel]:
    """Returns the model of a layer's entry for an operator: its shared settings, and `defaults`."""
    about = "Settings for the tenants that turn this operator on. It turns it on for nobody."
    defaults = (operator, Field(None, description=about))
    return create_model(f"Shared_{name}", __base__=operator.shared_settings, defaults=defaults)


def _name_keys(schema: Schema, known: Mapping[str, Schema]) -> None:
    """Changes a map's schema so that it takes only the `known` keys."""
    schema.update(type="object", properties=dict(known), additionalProperties=False)


def _name_resources(schema: Schema, names: tuple[str, ...]) -> None:
    """Changes the schema of a map of quantities so that it lists the resources that it takes."""
    amount: Schema = schema["additionalProperties"]
    _name_keys(schema, dict.fromkeys(names, amount))
    schema["patternProperties"] = {"/|hugepages-": amount}


def _as_in_files(schema: Schema) -> Schema:
    """Loosens a schema for files: no key is required, and a number or boolean may be text."""
    result = {key: value for key, value in schema.items() if key not in ("required", "title")}
    for key in ("properties", "patternProperties"):
        if key in result:
            result[key] = {
                name: _nullable_or_variable(field) for name, field in result[key].items()
            }
    for key in ("additionalProperties", "items"):
        if isinstance(result.get(key), dict):
            result[key] = _nullable_or_variable(result[key])
    for key in ("anyOf", "oneOf"):
        if key in result:
            result["anyOf"] = [_as_in_files(choice) for choice in result.pop(key)]
    if "propertyNames" in result:
        result["propertyNames"] = {"anyOf": [result["propertyNames"], {"pattern": _VARIABLE}]}
    if result.get("additionalProperties") is False:
        result["patternProperties"] = {**result.get("patternProperties", {}), _VARIABLE: {}}
    if result.get("type") == "string" and not result.keys() & {"enum", "const"}:
        result["type"] = ["string", "number", "boolean"]
    return result


def _nullable_or_variable(schema: Schema) -> Schema:
    """Loosens a value's schema so that it may also be null, or a variable."""
    notes = {key: schema[key] for key in _NOTES if key in schema}
    if not notes.get("default") or isinstance(notes["default"], dict):
        notes.pop("default", None)
    own = _as_in_files({key: value for key, value in schema.items() if key not in _NOTES})
    return {**notes, "anyOf": [own, {"$ref": f"#/definitions/{_OPEN}"}]}
