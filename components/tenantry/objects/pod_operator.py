"""The base of the operators that run pods, which gives them all the same keys."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from pydantic import Field, ValidationInfo, field_validator

from tenantry.errors import Problem, SpecPath
from tenantry.objects.operator import Operator, Site
from tenantry.passwords import is_password
from tenantry.spec.addon import Patch
from tenantry.spec.base import Map, field_names, file_context, invalid
from tenantry.spec.names import LabelKey, LabelValue, Name, OwnKey
from tenantry.spec.pod_settings import (
    HOLDS_A_PASSWORD,
    SIDES,
    EnvName,
    EnvValue,
    Resources,
    Toleration,
)
from tenantry.spec.secret import SecretInput


class PodOperator(Operator):
    """An operator that runs pods. tenantry applies these keys to what its `objects` returns."""

    parts: ClassVar[tuple[str, ...]] = ()
    """The names that `resources` accepts even while no container has them, as one is turned off."""
    fixed_env: ClassVar[tuple[str, ...]] = ()
    """Variables that `env` may not set, beyond those that hold the pod's own namespace."""
    fixed_args: ClassVar[tuple[str, ...]] = ()
    """Flags, such as `--namespace`, that no patch may add, drop or change."""
    optional_objects: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """By kind, globs for the names of the objects that only some settings give it.

    A patch for one that a copy lacks is no error, so one default can serve every tenant.
    """

    resources: Resources = Field(
        {},
        description=(
            "`requests` and `limits` for every container, or for one part of the operator under "
            "that part's name. They merge over the stock amounts."
        ),
    )
    env: Map[EnvName, EnvValue] = Field(
        {},
        description=(
            "Environment variables for every container, each as text or `{secret: NAME}`. They "
            "replace variables of the same name."
        ),
    )
    node_selector: Map[LabelKey, LabelValue] = Field(
        {},
        description=(
            "Labels of the nodes that the pods run on. They are added to the tenant's "
            "`limits.nodeSelector`, and may not contradict it."
        ),
    )
    tolerations: list[Toleration] = Field(
        [], description="Tolerations for the pods, which are added to the stock ones."
    )
    service_account_annotations: Map[OwnKey, str] = Field(
        {},
        description=(
            "Annotations for the ServiceAccounts that the pods run as, such as one that names a "
            "cloud role."
        ),
    )
    patches: Map[Name, Patch] = Field(
        {},
        description=(
            "Any other changes to the operator's objects, each under a name that you choose. They "
            "are applied last."
        ),
    )

    @field_validator("env")
    @classmethod
    def _refuse_fixed_env(cls, env: dict[str, EnvValue]) -> dict[str, EnvValue]:
        if fixed := [name for name in env if name in cls.fixed_env]:
            raise invalid(Problem("is set by tenantry; remove it", (name,)) for name in fixed)
        return env

    @field_validator("env")
    @classmethod
    def _hide_passwords(cls, env: dict[str, EnvValue], info: ValidationInfo) -> dict[str, EnvValue]:
        """Refuses a file's text for a variable that is named as a secret, and hides a program's."""
        names = [name for name, value in env.items() if is_password(name, value)]
        if names and file_context(info):
            raise invalid(Problem(HOLDS_A_PASSWORD, (name,)) for name in names)
        return env | {name: SecretInput(env[name]) for name in names}

    @field_validator("patches")
    @classmethod
    def _refuse_passwords(cls, patches: dict[str, Patch]) -> dict[str, Patch]:
        message = "holds a password; give this variable under env as {secret: NAME}, or a valueFrom"
        found = [at for k, patch in patches.items() for at in _passwords(patch.merge, (k, "merge"))]
        if found:
            raise invalid(Problem(message, path) for path in found)
        return patches

    @classmethod
    def overrides_of(cls, setting: SpecPath) -> dict[SpecPath, tuple[str, ...]]:
        """Returns the other settings that could undo this one, and that a lock on it holds too.

        Each comes with globs for the keys in it that could, or with none if all of it could.
        """
        keys = ["patches"]
        if setting[0] not in field_names(PodOperator, python_names=False):
            keys.append("env")
        if setting[:2] in [("resources", side) for side in SIDES]:
            keys.append("resources")
        if setting == ("version",) and "images" in cls.model_fields:
            keys.append("images")
        return {(key,): () for key in keys}

    def part_names(self, workload: str, container: str) -> Sequence[str]:
        """Returns the keys of `resources` that apply to one container."""
        return [workload, container]

    def annotated_accounts(self, site: Site) -> Sequence[str] | None:
        """Names the ServiceAccounts for `serviceAccountAnnotations`. None means its pods' own."""
        return None


def _passwords(data: Any, path: SpecPath) -> Iterator[SpecPath]:
    """Yields the path of each variable in a patch that is named as a secret, and given as text."""
    if isinstance(data, dict) and path[-2] == "env":
        if is_password(str(data.get("name")), data.get("value")):
            yield (*path, "value")
    elif isinstance(data, dict | list):
        for step, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _passwords(item, (*path, step))
