"""The base of every spec: frozen, camelCase, strict about keys, with errors in the user's terms."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from tenantry.errors import Problem, SpecPath
from tenantry.spec.unresolved import Unresolved, has_inputs
from tenantry.text import Choices

K = TypeVar("K")
T = TypeVar("T")

MAX_PROBLEMS = 20_000
"""The most that one spec reports, as each is copied at every level of the specs around it."""

REMOVED = object()
"""Stands for a null that removes a value. None does not: a quota keeps it, to undo a default."""

# Steps that pydantic adds to a path: for a bad key, and the tags of our unions.
_MARKERS = ("[key]", "<word>", "<list>", "<map>", "<pin>", "<object>")
_EXPECTED = {
    "dict_type": "a map, written as key: value",
    "model_type": "a map, written as key: value",
    "list_type": "a list, written as [a, b]",
    "tuple_type": "a list, written as [a, b]",
    "string_type": "text; put it in quotes if it starts with { or [",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


@dataclass(frozen=True)
class FileContext:
    """What validation needs to know when the data comes from a stacks folder."""

    operators: Mapping[str, Any] = field(default_factory=dict)
    on_secret: Callable[[str], None] = lambda name: None


def file_context(info: ValidationInfo) -> FileContext | None:
    """Returns the FileContext of a validation, or None for a spec written in Python."""
    return info.context if isinstance(info.context, FileContext) else None


class Spec(BaseModel):
    """A frozen model that refuses unknown keys. Files use camelCase, and Python may use either."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )
    # The fields, and keys of map fields, that were null. A namespace removes its tenant's that way.
    _nulls: frozenset[tuple[str, ...]] = frozenset()

    if not TYPE_CHECKING:  # To a type checker, what these return is the spec.

        def __new__(cls, /, **given):
            """Makes a spec or, if it is given an Input, what a component will make into one."""
            return Unresolved(cls, given) if given and has_inputs(given) else super().__new__(cls)

        @classmethod
        def model_validate(cls, obj, **options):
            """Validates data as pydantic does, unless it is a program's and holds an Input."""
            if options.get("context") is None and has_inputs(obj):
                return Unresolved(cls, obj) if isinstance(obj, dict) else obj
            return super().model_validate(obj, **options)

    @model_validator(mode="wrap")
    @classmethod
    def _validate(
        cls, data: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        """Reports unknown keys beside all other faults, and records the nulls that it drops."""
        problems: list[Problem] = []
        nulls: set[tuple[str, ...]] = set()
        if isinstance(data, dict):
            names = field_names(cls, python_names=not file_context(info))
            choices = None
            for key, value in data.items():
                if key not in names:
                    choices = choices or Choices(field_names(cls, python_names=False))
                    remedy = choices.remedy(str(key))
                    problems.append(Problem(f"unknown key; {remedy}", (key,)))
                elif value is None:
                    nulls.add((names[key],))
                elif isinstance(value, dict):
                    nulls.update((names[key], k) for k, v in value.items() if v is None)
            data = {k: v for k, v in data.items() if k in names and v is not None}
        try:
            spec = handler(data)
        except ValidationError as error:
            problems += problems_of(error)
        if problems:
            raise invalid(problems)
        if nulls:
            spec._nulls = frozenset(nulls)
        return spec

    def _as_written(self) -> dict[str, Any]:
        """Returns the fields that were given, with REMOVED wherever validation dropped a null."""
        fields = {name: getattr(self, name) for name in self.model_fields_set}
        for name, *keys in self._nulls:
            if isinstance(fields.setdefault(name, REMOVED), dict):
                fields[name] = dict.fromkeys(keys, REMOVED) | fields[name]
        return fields


@cache
def field_names(model: type[Spec], python_names: bool) -> dict[str, str]:
    """Maps each key that a model accepts to the name of its field."""
    names = {info.alias or name: name for name, info in model.model_fields.items()}
    return names | {name: name for name in model.model_fields if python_names}


def invalid(problems: Iterable[Problem]) -> ValidationError:
    """Builds the error with which a validator raises several problems, each below its field."""
    problems = list(islice(problems, MAX_PROBLEMS + 1))
    if len(problems) > MAX_PROBLEMS:
        problems[-1] = Problem(f"has more than {MAX_PROBLEMS:,} faults; mend these to see the rest")
    details = [
        InitErrorDetails(
            type=PydanticCustomError("invalid", "{message}", {"message": problem.message}),
            loc=problem.path,
            input=None,
        )
        for problem in problems
    ]
    return ValidationError.from_exception_data("spec", details, hide_input=True)


def problems_of(error: ValueError) -> list[Problem]:
    """Turns pydantic's errors, or a validator's own, into problems in the user's terms."""
    if not isinstance(error, ValidationError):
        return [Problem(str(error))]
    return [
        Problem(_message(detail), tuple(s for s in detail["loc"] if s not in _MARKERS))
        for detail in error.errors(include_url=False)
    ]


def under(path: SpecPath, problems: Iterable[Problem]) -> list[Problem]:
    """Returns the problems with `path` put before each one's own."""
    return [problem._replace(path=(*path, *problem.path)) for problem in problems]


def _message(detail: ErrorDetails) -> str:
    """Words one of pydantic's errors for the user."""
    # A value of the wrong shape is not echoed: it may be a secret in the wrong place.
    match detail["type"]:
        case "missing":
            return "is required"
        case "literal_error" if isinstance(detail["input"], str):
            return f'"{detail["input"]}" is not allowed; use {detail["ctx"]["expected"]}'
        case kind if kind in _EXPECTED:
            return f"expected {_EXPECTED[kind]}"
    return detail["msg"].removeprefix("Value error, ").removeprefix("Input ")


def without_nulls(data: Any) -> Any:
    """Returns a map without its null entries, and anything else as it is."""
    if isinstance(data, dict):
        return {key: value for key, value in data.items() if value is not None}
    return data


# A map whose entries a later layer can remove with null.
Map = Annotated[dict[K, T], BeforeValidator(without_nulls)]
