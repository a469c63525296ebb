"""What the files say about an operator: a tenant's use of it, and its shared half."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Discriminator, Field, PlainValidator, Tag, ValidationInfo, field_validator

from tenantry.lookups import built_once
from tenantry.passwords import has_login
from tenantry.spec.base import Map, Spec, file_context, invalid, problems_of, under, without_nulls
from tenantry.spec.manifest import Manifest
from tenantry.spec.names import Text
from tenantry.text import Choices

_defined: dict[str, type["OperatorSpec"]] = {}
_sources: list[Callable[[], Mapping[str, type["OperatorSpec"]]]] = []


class Pin(Spec):
    """A file to download, with the checksum that it must have."""

    url: str = Field(pattern=r"^https?://", description="The URL to download the file from.")
    sha256: str = Field(
        pattern=r"^[0-9a-f]{64}$", description="The SHA-256 checksum that the file must have."
    )

    @field_validator("url")
    @classmethod
    def _refuse_a_login(cls, url: str) -> str:
        if has_login(url.split("/")[2]):
            raise ValueError("holds a login; keep a copy under stacks/, and list its path")
        return url


def _pin_or_object(value: Any) -> str:
    """Tells pydantic whether a list's entry is a pin or a Kubernetes object."""
    is_pin = isinstance(value, dict) and "kind" not in value
    return "<pin>" if is_pin or isinstance(value, Pin) else "<object>"


PinOrManifest = Annotated[
    Annotated[Pin, Tag("<pin>")] | Annotated[Manifest, Tag("<object>")],
    Discriminator(_pin_or_object),
]
CrdSource = Annotated[
    Annotated[Literal["upstream", "open", "external"], Tag("<word>")]
    | Annotated[list[PinOrManifest], Tag("<list>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list) else "<word>"),
]


class SharedSettings(Spec):
    """The settings of an operator's shared half, which a cluster has once."""

    crds: CrdSource | None = Field(
        default=None,
        description=(
            "Where the operator's CRDs come from. Default: `upstream`, or `external` if "
            "tenantry does not run the controller, as with Cluster API."
        ),
    )
    always: bool = Field(
        default=False,
        description=(
            "Deploys the operator's CRDs, ClusterRoles and policies even if no tenant "
            "here uses it. Set it for tenants that other Pulumi programs deploy."
        ),
    )
    adopt: bool = Field(
        default=False,
        description=(
            "Takes over CRDs that someone else installed, which are otherwise refused. "
            "They get the usual upgrade checks."
        ),
    )
    waivers: Map[str, Text] = Field(
        default={}, description="Unsafe CRD changes to accept, each with your reason."
    )
    # Whose settings these are. A name is not enough for an operator that files define.
    _operator: Any = None


class OperatorSpec(Spec):
    """The data of `tenantry.Operator`, which adds what turns it into objects."""

    operator: ClassVar[str]
    """Its key under `operators`. A subclass that sets it is registered under that key."""
    shared_settings: ClassVar[type[SharedSettings]] = SharedSettings
    """The model of its shared half's settings."""
    _package: ClassVar[str] = ""
    """The installed package that registers it, in words for a message."""
    _why_unusable: ClassVar[str] = ""
    """Set on what stands for a broken operator. A spec that names it is refused with this."""

    def __init_subclass__(cls, register: bool = True, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if register and "operator" in vars(cls):
            _defined[cls.operator] = cls


def register_source(source: Callable[[], Mapping[str, type[OperatorSpec]]]) -> None:
    """Adds a function that gives operators, under keys that no subclass can take from them."""
    _sources.append(source)


def defined_in_python() -> dict[str, type[OperatorSpec]]:
    """Returns the latest subclass that this process has defined for each key."""
    return dict(_defined)


def registered_operators() -> dict[str, type[OperatorSpec]]:
    """Returns the operators that a spec written in Python may name, by their keys."""
    provided = {key: operator for source in _sources for key, operator in source().items()}
    return _defined | provided


def _unknown(name: str, known: Mapping[str, type[OperatorSpec]]) -> str:
    """Words the fault of an unknown key. A broken package may be the one that should have it."""
    usable, broken = _usable_and_broken(known)
    return f"unknown operator; {usable.remedy(name)}" + "".join(f" ({why})" for why in broken)


@built_once
def _usable_and_broken(known: Mapping[str, type[OperatorSpec]]) -> tuple[Choices, list[str]]:
    """Returns the names of the operators that work, and why each of the others does not."""
    usable = [key for key, operator in known.items() if not operator._why_unusable]
    return Choices(usable), sorted({operator._why_unusable for operator in known.values()} - {""})


def _by_operator(model_of: Callable[[type[OperatorSpec]], type[Spec]]) -> PlainValidator:
    """Returns a validator for a map keyed by operator. `model_of` gives each entry's model."""

    def validate(data: Any, info: ValidationInfo) -> dict[str, Spec]:
        """Validates each entry that is not null, and raises all of the faults together."""
        if not isinstance(data, dict):
            raise ValueError("expected a map by operator, such as {kanister: {}}")
        files = file_context(info)
        known = files.operators if files else registered_operators()
        specs, problems = {}, []
        for name, value in without_nulls(data).items():
            try:
                if name not in known:
                    raise ValueError(_unknown(name, known))
                if why := known[name]._why_unusable:
                    raise ValueError(why)
                spec = model_of(known[name]).model_validate(value, context=info.context)
                if isinstance(spec, SharedSettings):
                    spec._operator = known[name]
                specs[name] = spec
            except ValueError as error:
                problems += under((name,), problems_of(error))
        if problems:
            raise invalid(problems)
        return specs

    return PlainValidator(validate, json_schema_input_type=dict[str, Any])


Operators = Annotated[dict[str, OperatorSpec], _by_operator(lambda operator: operator)]
SharedOperators = Annotated[
    dict[str, SharedSettings], _by_operator(lambda operator: operator.shared_settings)
]
