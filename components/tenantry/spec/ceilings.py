"""The most that a tenant may ask for."""

from collections.abc import Iterator

from pydantic import Field

from tenantry.errors import SpecPath
from tenantry.spec.base import Map, Spec, field_names
from tenantry.spec.limits import Limits
from tenantry.spec.quantity import Quantity
from tenantry.spec.quota import QuotaKey
from tenantry.spec.tenant import PodSecurity


class Ceilings(Spec):
    """The most that a tenant's own file may ask for. What it leaves out is not bounded."""

    quota: Map[QuotaKey, Quantity] = Field(
        {},
        description="The highest amount of each quota entry, in each namespace. `cpu` and "
        "`requests.cpu` count as one entry.",
    )
    limits: Limits = Field(
        Limits(),
        description="The widest `limits` that a tenant may set, and its highest `budget` and "
        "`maxNamespaces`.",
    )
    pod_security: PodSecurity | None = Field(
        None, description="The weakest Pod Security level that a tenant may choose. Default: any."
    )
    tiers: list[str] | None = Field(
        None,
        description="The tiers that a tenant may name in `extends`. They may extend other tiers, "
        "and all their values must be within the other ceilings. Default: any.",
    )

    @property
    def bounds_anything(self) -> bool:
        """Whether there is any ceiling at all."""
        return any(self.paths()) or self.tiers is not None

    def paths(self) -> Iterator[SpecPath]:
        """Yields the path of each of a tenant's values that is bounded, apart from `extends`."""
        if self.pod_security:
            yield ("podSecurity",)
        yield from (("quota", key) for key in self.quota)
        for key, name in field_names(Limits, python_names=False).items():
            if name not in self.limits.model_fields_set:
                continue
            if isinstance(bound := getattr(self.limits, name), dict):
                yield from (("limits", key, entry) for entry in bound)
            else:
                yield "limits", key
