"""Creates what stands between Pulumi and the deletion of a group of objects."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import pulumi

from tenantry.components.support import urns
from tenantry.components.support.checks import Checked
from tenantry.components.support.declared import this_run
from tenantry.components.support.deletion_check import DeletionCheck
from tenantry.components.support.engine import stack_stamp
from tenantry.components.support.object_resource import ObjectResource
from tenantry.components.support.stored import MARKS, RETAINED
from tenantry.live.preflight.model import Preflight, Stored
from tenantry.objects.kinds import is_crd
from tenantry.objects.model import (
    DECOMMISSION,
    STACK,
    Body,
    Key,
    KubeObject,
    compact,
    namespace_key,
)
from tenantry.plan.lifecycle import Removal, is_namespace
from tenantry.plan.release import is_marked_for_release
from tenantry.plan.teardowns import crds_by_operator, may_tear_down
from tenantry.spec.names import SHARED


class Guards:
    """Creates the guards and the deletion checks of one topmost component."""

    def __init__(self, checked: Checked, root: pulumi.Resource) -> None:
        self._checked, self._root, self._prefix = checked, root, checked.urn_prefix
        self._state = this_run().state
        self._cluster: dict[str, Any] = {}
        """What a check needs to find the cluster, and to know it."""
        if checked.preflight and checked.connection:
            context, kubeconfig = checked.connection
            uid = checked.preflight.identity.uid
            self._cluster = {"uid": uid, "context": context or "", "kubeconfig": kubeconfig or ""}
            self._cluster |= compact(namespace=checked.preflight.identity.namespace)

    def guard(
        self,
        name: str,
        parent: pulumi.Resource,
        guarded: Collection[ObjectResource],
        protect: bool,
        check: str,
    ) -> pulumi.Resource:
        """Creates a DecommissionGuard: a resource that exists only in the state.

        Pulumi deletes dependents first, so while it is protected, all that it depends on stays.
        Unlike `protect` on each object, it lets a deploy replace or drop one of them. Once it is
        not protected, the DeletionCheck named `check` takes over.
        """
        checks = self.check(check, () if protect else guarded)
        former = self._former_guard(name, guarded)
        options = pulumi.ResourceOptions(
            parent=parent,
            depends_on=[*guarded, *checks],
            protect=protect or None,
            aliases=[former] if former else None,
        )
        guard = pulumi.ComponentResource(urns.GUARD, self._prefix + name, None, options)
        lifecycle = self._checked.lifecycle
        retained = [
            e.urn for e in guarded if lifecycle.leaves_behind(e.obj) and not is_crd(e.obj.key)
        ]
        editable = (e for e in guarded if e.obj.editable and lifecycle.holds_data(e.obj.key))
        marks = [[each.urn, self._deployed(each.obj).mark or ""] for each in editable]
        # Pulumi keeps a component's old outputs unless it is given new ones.
        if retained or marks or (former and self._state.outputs[former]):
            guard.register_outputs({RETAINED: retained, MARKS: marks})
        return guard

    def _deployed(self, obj: KubeObject) -> KubeObject:
        """An object as it will be after this deploy, which for a held one is as it was."""
        preflight = self._checked.preflight
        stored = preflight.stored_as(obj.key) if preflight and obj.key in preflight.held else None
        return stored.obj if stored else obj

    def check(self, name: str, guarded: Collection[ObjectResource]) -> list[pulumi.Resource]:
        """Creates a DeletionCheck for the objects in `guarded` that Pulumi may delete, if any.

        If a Namespace among them is marked `release`, the check also releases that.
        One that is in the state stays there with nothing to check, as dropping it would run it.
        """
        return self._check(self._prefix + name, guarded)

    def _check(self, name: str, guarded: Collection[ObjectResource]) -> list[pulumi.Resource]:
        """As `check`, for a name that has its prefix."""
        preflight, stored = self._checked.preflight, self._state.checks.get(name)
        if not preflight or (name in this_run().checks and not guarded):
            return []
        deletable = [e for e in guarded if preflight.lifecycle.on_removal(e.obj) is Removal.DELETE]
        marked = (e.obj.key.name for e in guarded if is_marked_for_release(self._deployed(e.obj)))
        released = next(marked, None)
        if not (deletable or released or stored):
            return []
        catalog = self._checked.selection.rendering.catalog
        objects = [_summary(each, catalog.holds_data(each.obj.key)) for each in deletable]
        inputs = self._cluster | {
            "kubeconfig": pulumi.Output.secret(self._cluster["kubeconfig"]),
            "stacks": [stack_stamp()],
            "dataKinds": sorted(map(list, catalog.data_kinds)),
        }
        # The check runs without the program, which may be what defines an operator.
        operators = {each.obj.operator for each in deletable if each.obj.tenant}
        known = crds_by_operator(catalog, ())
        crds = {operator: sorted(known[operator]) for operator in sorted(known.keys() & operators)}
        # As a child, it is protected or retained whenever the component's objects are.
        options = pulumi.ResourceOptions(
            parent=self._root,
            aliases=[stored] if stored else None,
            depends_on=[*(guarded if released else deletable)],
            protect=None if deletable or released else False,
        )
        inputs |= compact(crds=crds, release=released)
        this_run().checks[name] = DeletionCheck(name, objects, inputs, options)
        return [this_run().checks[name]]

    def stand_down(
        self, preflight: Preflight, held: Collection[Key], declared: Collection[Key]
    ) -> None:
        """Lets Pulumi drop the guards and checks of what leaves the files, where they would object.

        Preflight has judged those objects. A check would object to one that is spared or `held`,
        and would fail with credentials that have changed since it was stored. `declared` has all
        the program's objects on this cluster.
        """
        spared = {each.urn for each in preflight.spared}
        leaving = [
            *preflight.spared,
            *(preflight.stored[key] for key in {*preflight.doomed, *held}),
        ]
        checks = set()
        for each in leaving:
            if _is_shared(each):
                name = "" if self._checked.selection.shared else SHARED
            else:
                name = f"namespace/{each.obj.key.name}" if is_namespace(each.obj.key) else ""
            stored = self._state.outputs.get(self._state.checks.get(self._prefix + name, ""), {})
            if name and (each.urn in spared or each.obj.key in held or self._is_stale(stored)):
                checks.add(name)
            if each.urn in spared and is_namespace(each.obj.key) and not _is_shared(each):
                guard = f"{each.urn_prefix}{each.obj.key.name}"
                self._release_guard(urns.guard_beside(each.urn, guard))
        for name in sorted(checks):
            self.check(name, ())
        self._stand_down_for_moves(declared)

    def call_off_releases(
        self, preflight: Preflight, unfinished: Collection[str], declared: Collection[Key]
    ) -> None:
        """Empties each check that Pulumi would drop, and that must not then release its namespace.

        That has only moved, to another component or stack, or this deploy has tried already. A
        check whose credentials have changed would fail.
        """
        for name, urn in self._state.checks.items():
            stored = self._state.outputs[urn]
            namespace = stored.get("release") if stored.get("uid") == self._cluster["uid"] else None
            if not namespace or name in this_run().checks:
                continue
            key = namespace_key(namespace)
            has_moved = key in declared or key in preflight.given_up
            is_settled = key in preflight.leaving and self._is_stale(stored)
            if has_moved or is_settled or namespace in unfinished:
                self._check(name, ())

    def _is_stale(self, stored: Mapping[str, Any]) -> bool:
        """Whether a stored check has another way to the cluster than this deploy."""
        return any(stored.get(key, value) != value for key, value in self._cluster.items())

    def _stand_down_for_moves(self, declared: Collection[Key]) -> None:
        """Empties each check that Pulumi would drop, and so run, though its objects stay.

        They have passed to an add-on, to another component or to another prefix, or their
        component has a new name.
        """
        for name, urn in self._state.checks.items():
            stored = self._state.outputs[urn]
            if name not in this_run().checks and stored.get("uid") == self._cluster["uid"]:
                objects = [KubeObject(json.loads(text)) for text in stored.get("objects") or ()]
                staying = [obj for obj in objects if obj.key in declared]
                if any(map(may_tear_down, staying)) or (staying and staying == objects):
                    self._check(name, ())

    def _release_guard(self, urn: str) -> None:
        """Takes a guard's protection away, under a name that the next deploy drops."""
        if urn in self._state.outputs:
            options = pulumi.ResourceOptions(parent=self._root, aliases=[urn], protect=False)
            pulumi.ComponentResource(urns.GUARD, urns.SPARED + urn.split("::", 3)[3], None, options)

    def _former_guard(self, name: str, guarded: Collection[ObjectResource]) -> str | None:
        """The URN under which the state has this guard. It is found beside what it guards."""
        preflight = self._checked.preflight
        found = (preflight.stored_as(each.obj.key) for each in guarded) if preflight else ()
        for stored in filter(None, found):
            urn = urns.guard_beside(stored.urn, f"{stored.urn_prefix}{name}")
            if urn in self._state.outputs:
                return urn
        return None


def _is_shared(stored: Stored) -> bool:
    """Whether a resource was part of the shared half, or of an add-on."""
    return not (stored.is_apps or urns.NAMESPACE in stored.urn or urns.CONTROLLER in stored.urn)


def _summary(resource: ObjectResource, is_data: bool) -> pulumi.Input[str]:
    """What a DeletionCheck must know of an object, as JSON. Only data is known by its UID."""
    obj = resource.obj

    def as_json(live: Mapping[str, Any]) -> str:
        metadata: Body = compact(name=obj.key.name, namespace=obj.key.namespace)
        metadata["uid"] = live.get("uid", "")
        metadata["labels"] = {k: v for k, v in obj.labels.items() if k.startswith("tenantry/")}
        metadata["annotations"] = compact(**{STACK: stack_stamp(), DECOMMISSION: obj.mark})
        kind = {"apiVersion": obj.body["apiVersion"], "kind": obj.key.kind}
        return json.dumps(kind | {"metadata": metadata})

    return resource.metadata.apply(as_json) if is_data else as_json({})
