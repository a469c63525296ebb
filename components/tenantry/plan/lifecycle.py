"""What an object's kind, owner and mark say should become of it when it leaves the files.

A deploy stores the answer as `protect` or `retain_on_delete`. `removals` also weighs the object's
namespace, what it owns, and the state.
"""

import enum
from collections.abc import Iterable

from tenantry.objects.catalog import Catalog
from tenantry.objects.kinds import is_crd, is_made_by_kubernetes
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.namespace import FENCE


class Removal(enum.Enum):
    """What a deploy does with an object that has left the files."""

    DELETE = enum.auto()
    LEAVE_BEHIND = enum.auto()
    """Pulumi forgets it, and it stays in the cluster."""
    REFUSE = enum.auto()
    """Deleting it would lose data that has no decommission mark."""


def is_namespace(key: Key) -> bool:
    """Whether it is a Namespace."""
    return key[:2] == ("", "Namespace")


def is_fence(key: Key) -> bool:
    """Whether it is a namespace's quota, LimitRange or default-deny policy."""
    return (key.group, key.kind, key.name) in FENCE


class Lifecycle:
    """Reads the marks of one cluster.

    `live` adds what only the cluster knows: other stacks' tenants, and what was left behind.
    """

    def __init__(
        self, catalog: Catalog, declared: Iterable[KubeObject], live: Iterable[KubeObject] = ()
    ) -> None:
        self.holds_data, self.has_unknown_effects = catalog.holds_data, catalog.has_unknown_effects
        objects = {obj.key: obj for obj in (*live, *declared)}.values()
        self._marks = {o.key.name: o.mark for o in objects if o.tenant and is_namespace(o.key)}
        kept = {name for name, mark in self._marks.items() if mark == "keep"}
        self._kept_operators = {
            obj.operator
            for obj in objects
            if obj.tenant and obj.operator and (obj.home or obj.key.namespace) in kept
        }
        self._hold_something_kept = {obj.key.namespace for obj in objects if obj.mark == "keep"}
        self.all_marked = None not in self._marks.values()
        """Whether every tenant may leave, so that the stack may be about to be destroyed."""
        self._keeps_shared_half = self.all_marked and bool(kept)

    def is_marked(self, namespace: str) -> bool:
        """Whether a tenant's namespace has a decommission mark."""
        return self._marks.get(namespace) is not None

    def on_removal(self, obj: KubeObject) -> Removal:
        """What becomes of this object when it leaves the files."""
        # Deleting a CRD deletes every tenant's objects of it.
        if obj.mark in ("keep", "release") or is_crd(obj.key):
            return Removal.LEAVE_BEHIND
        # Pulumi would wait for ever for it to be gone.
        if is_made_by_kubernetes(obj.key):
            return Removal.LEAVE_BEHIND
        # Objects that release 0.1.0 deployed have Helm's annotation without the mark `keep`.
        if obj.has_helms_keep and not obj.mark:
            return Removal.LEAVE_BEHIND
        is_unmarked_data = self.holds_data(obj.key) and not obj.mark
        if obj.tenant and not obj.addon:
            return Removal.REFUSE if is_unmarked_data else Removal.DELETE
        is_kept = is_namespace(obj.key) and obj.key.name in self._hold_something_kept
        serves_kept_namespace = self._keeps_shared_half or obj.operator in self._kept_operators
        if is_unmarked_data or is_kept or serves_kept_namespace:
            return Removal.LEAVE_BEHIND
        return Removal.DELETE

    def leaves_behind(self, obj: KubeObject) -> bool:
        """Whether this object stays in the cluster when it leaves the files."""
        return self.on_removal(obj) is Removal.LEAVE_BEHIND

    def is_protected(self, obj: KubeObject) -> bool:
        """Whether Pulumi is told never to delete or replace the object.

        That holds for a tenant's unmarked data. It also holds for the fence of an unmarked
        namespace, since a first deploy that fails leaves the namespace no guard.
        """
        is_fenced = bool(obj.tenant) and is_fence(obj.key) and not self.is_marked(obj.home)
        return is_fenced or self.on_removal(obj) is Removal.REFUSE

    def shared_half_may_go(self, mark: str | None, whole_cluster: bool) -> bool:
        """Whether `pulumi destroy` may take the shared half, given the cluster's own mark.

        It may with `keep`. Otherwise every tenant's namespace must be marked, and either the
        cluster is marked too or the stack deploys the `whole_cluster`.
        """
        return mark == "keep" or (self.all_marked and (whole_cluster or mark is not None))
