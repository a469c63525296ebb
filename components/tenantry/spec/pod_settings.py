"""The values of the keys that every operator with pods takes."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from tenantry.errors import Problem
from tenantry.passwords import without_passwords
from tenantry.spec.base import Map, Spec, file_context, invalid, problems_of, under, without_nulls
from tenantry.spec.names import LabelKey, LabelValue
from tenantry.spec.secret import REFERENCE_SCHEMA, Secret, to_secret
from tenantry.spec.tenant import ComputeAmounts

SIDES = ("requests", "limits")
HOLDS_A_PASSWORD = (
    "holds a password; write {secret: NAME}, and store the whole value with "
    "`pulumi config set --secret NAME`"
)


class PartResources(Spec):
    """The CPU and memory of one of an operator's processes."""

    requests: ComputeAmounts = Field(
        {}, description="The resources that are reserved for this part."
    )
    limits: ComputeAmounts = Field({}, description="The most that this part may use.")


_Resources = dict[str, PartResources | ComputeAmounts]


def _to_resources(data: Any, info: ValidationInfo) -> _Resources:
    """Validates `requests` and `limits` as amounts, and any other entry as those of one part."""
    if not isinstance(data, dict):
        raise ValueError("expected a map, such as {limits: {memory: 512Mi}}")
    entries: _Resources = {}
    problems: list[Problem] = []
    for key, value in without_nulls(data).items():
        try:
            if key in SIDES:
                entries[key] = PartResources.model_validate({key: value}).model_dump()[key]
            else:
                entries[key] = PartResources.model_validate(value, context=info.context)
        except ValueError as error:
            problems += under(() if key in SIDES else (key,), problems_of(error))
    if problems:
        raise invalid(problems)
    return entries


Resources = Annotated[
    Map[str, PartResources | ComputeAmounts],
    PlainValidator(_to_resources, json_schema_input_type=_Resources),
]
"""`requests` and `limits` for every container and, under a part's name, those for that part."""


def _check_variable_name(name: str) -> str:
    if not re.fullmatch(r"[-._A-Za-z][-._A-Za-z0-9]*", name) or name == "." or name[:2] == "..":
        raise ValueError(
            'a variable\'s name takes letters, digits, "_", "-" and ".", no digit first'
        )
    return name


def _to_text_or_secret(value: Any, info: ValidationInfo) -> str | Secret:
    """Keeps a scalar as text unless it has a URL's password, and takes the rest for a secret."""
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, str) and without_passwords(value) == value:
        return str(value)
    if isinstance(value, str) and file_context(info):
        raise ValueError(HOLDS_A_PASSWORD)
    if isinstance(value, list) or (isinstance(value, dict) and "secret" not in value):
        raise ValueError("expected text or {secret: NAME}; for a valueFrom, use patches")
    return to_secret(value, info)


EnvName = Annotated[str, AfterValidator(_check_variable_name)]
EnvValue = Annotated[
    Any,
    PlainValidator(_to_text_or_secret),
    WithJsonSchema({"anyOf": [{"type": ["string", "number", "boolean"]}, REFERENCE_SCHEMA]}),
]


class Toleration(Spec):
    """A taint of nodes that does not keep these pods away, in Kubernetes' own words."""

    key: LabelKey | None = Field(
        None, description="The key of the taint to tolerate. Default: any."
    )
    operator: Literal["Equal", "Exists"] | None = Field(
        None,
        description=(
            "`Equal` compares the taint's value, and `Exists` accepts any value. Default: `Equal`."
        ),
    )
    value: LabelValue | None = Field(None, description="The value of the taint to tolerate.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = Field(
        None, description="The effect of the taint to tolerate. Default: any."
    )
    toleration_seconds: int | None = Field(
        None,
        description=(
            "How long a pod stays on a node after the node gets the taint. Default: forever."
        ),
    )

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        """Refuses what the API server would."""
        if self.operator == "Exists" and self.value:
            raise ValueError("operator: Exists takes any value; remove one of the two")
        if self.operator != "Exists" and not self.key:
            raise ValueError("give a key, or write operator: Exists to tolerate every taint")
        if self.toleration_seconds is not None and self.effect != "NoExecute":
            raise ValueError("tolerationSeconds needs effect: NoExecute; add that, or remove it")
        return self
