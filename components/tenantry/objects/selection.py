"""Selects the part of a cluster that one stack, or one component, deploys."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tenantry.errors import BadInput
from tenantry.objects.cluster import Rendering
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.operator import OperatorCopy
from tenantry.objects.order import is_gate
from tenantry.spec.names import SHARED
from tenantry.text import did_you_mean

WITH_OTHERS_VARIABLE = "TENANTRY_WITH_OTHER_STACKS"
"""The environment variable by which a command tells a program that it `is_with_others`."""


@dataclass(frozen=True)
class Selection:
    """Part of a rendered cluster: some tenants and, if `shared`, the shared half and add-ons."""

    rendering: Rendering
    shared: bool
    tenants: Collection[str]
    controllers_only: bool = False
    """Leaves the tenants' namespaces, and all that no operator made, to someone else."""
    unclaimed: Collection[str] = ()
    """The tenants that neither it, nor a `stack`, nor any known scope has."""
    is_with_others: bool = False
    """Whether `tenantry up` or `tenantry preview` runs the cluster's other stacks too."""

    @cached_property
    def objects(self) -> Sequence[KubeObject]:
        """The selected objects, in the rendering's order."""
        return [obj for obj in self.rendering.objects if self._includes(obj)]

    @cached_property
    def keys(self) -> frozenset[Key]:
        """The keys of the selected objects."""
        return frozenset(obj.key for obj in self.objects)

    @cached_property
    def owners(self) -> Mapping[Key, str | None]:
        """The tenant of each selected object, and of each gate that waits for such objects."""
        found = {obj.key: obj.tenant for obj in self.objects}
        for gate in filter(is_gate, self.rendering.needs):
            if first := next((key for key in self.rendering.needs[gate] if key in found), None):
                found[gate] = found[first]
        return found

    @cached_property
    def copies(self) -> Sequence[OperatorCopy]:
        """The selected tenants' copies of operators."""
        return [copy for copy in self.rendering.copies if copy.site.tenant in self.tenants]

    def _includes(self, obj: KubeObject) -> bool:
        """Whether an object is selected. One that belongs to no tenant is if `shared` is set."""
        if obj.tenant is None:
            return self.shared
        return obj.tenant in self.tenants and bool(obj.operator or not self.controllers_only)


def scoped(rendering: Rendering, scope: Collection[str] | None) -> Selection:
    """Selects the cluster's tenants that `scope` lists, and the shared half if it lists `shared`.

    Add-ons go with the shared half. A scope of None selects everything.
    """
    tenants = rendering.spec.tenants.keys()
    if scope is None:
        return Selection(rendering, True, tenants)
    return Selection(rendering, SHARED in scope, tenants & set(scope))


def check_scope(scope: Collection[str], tenants: Collection[str]) -> None:
    """Raises BadInput if a scope names anything but these tenants and `shared`."""
    for name in scope:
        if name != SHARED and name not in tenants:
            remedy = did_you_mean(name, [SHARED, *tenants])
            raise BadInput(f'the scope names "{name}", which is not a tenant; {remedy}')
