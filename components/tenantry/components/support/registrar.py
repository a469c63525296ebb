"""Creates the Pulumi resources for checked objects, with their dependencies and protection."""

import sys
from collections import defaultdict
from collections.abc import Awaitable, Collection, Mapping, Sequence
from typing import Any, Self

import pulumi

from tenantry.components.support.checks import Checked
from tenantry.components.support.corrections import Corrections
from tenantry.components.support.declared import this_run
from tenantry.components.support.ending import Ending
from tenantry.components.support.engine import is_mocked, wait_for
from tenantry.components.support.fences import change_fences
from tenantry.components.support.guards import Guards
from tenantry.components.support.inputs import provider_inputs
from tenantry.components.support.leftovers import Leftovers
from tenantry.components.support.object_resource import ObjectResource
from tenantry.components.support.provider import provider_for
from tenantry.components.support.root import Root
from tenantry.components.support.schedule import Schedule
from tenantry.components.support.secrets import secret_output, with_secrets
from tenantry.components.support.urns import type_token
from tenantry.live.preflight.model import Preflight
from tenantry.objects.kinds import gives_access, is_custom
from tenantry.objects.model import KubeObject, masked, namespace_key
from tenantry.objects.operator import OperatorCopy
from tenantry.passwords import replace_passwords
from tenantry.plan.alterations import AlterationJudge
from tenantry.plan.ownership import overridden
from tenantry.spec.names import SHARED


class Registrar:
    """Holds the objects that a topmost component has checked, for it and its children to create.

    Each component creates its own objects inside a `with` block. All exist once the outermost ends.

    :param only: The tenants whose objects are created, if the run leaves the others as they are.
    """

    def __init__(
        self,
        root: pulumi.ComponentResource,
        checked: Checked,
        provider: pulumi.ProviderResource | None,
        only: Collection[str] | None = None,
    ) -> None:
        selection, preflight = checked.selection, checked.preflight
        self.spec = selection.rendering.spec
        self._checked, self._provider = checked, provider
        left_out = preflight.left_out if preflight else ()
        objects = [obj for obj in selection.objects if obj.key not in left_out]
        self.addon_objects = [obj for obj in objects if obj.addon]
        self.shared_objects = [obj for obj in objects if not (obj.tenant or obj.addon)]
        self.tenants = list(dict.fromkeys(obj.tenant for obj in objects if obj.tenant))
        if only is not None:
            objects = [obj for obj in objects if not obj.tenant or obj.tenant in only]
        self._objects_in: dict[tuple[str, str | None], list[KubeObject]] = defaultdict(list)
        for obj in objects:
            self._objects_in[obj.home, obj.operator].append(obj)
        self._copies_in: dict[str, dict[str, OperatorCopy]] = defaultdict(dict)
        for copy in selection.copies:
            self._copies_in[copy.site.namespace][copy.operator.operator] = copy

        self._declared = this_run().declared[checked.urn_prefix]
        self._schedule, self._guards = Schedule(checked, objects), Guards(checked, root)
        self._judge = AlterationJudge(selection.rendering)
        self._open_blocks = 0
        self._traceback_limit: Any = getattr(sys, "tracebacklimit", None)
        self._corrections: Corrections | None = None
        self._leftovers: Leftovers | None = None
        self.ended: pulumi.Output[None] = pulumi.Output.from_input(None)
        """Resolves once tenantry has waited for the pods that the provider does not wait for."""
        self.is_done: Awaitable[bool] | None = None
        """Says after the last resource whether nothing fell short. None with no cluster to ask."""
        if preflight:
            self._begin(
                Root(root, wait_for(root.urn, root), provider, checked.urn_prefix), preflight
            )

    def __enter__(self) -> Self:
        self._open_blocks += 1
        # The SDK would store a stack trace with each resource, a third of the state's size.
        sys.tracebacklimit = 1
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._open_blocks -= 1
        if not self._open_blocks:
            if self._leftovers and self._checked.preflight and not error:
                self._leftovers.hold(self._checked.preflight.held_after_leaving, "held")
            sys.tracebacklimit = self._traceback_limit
            self._schedule.close(error)

    def objects_in(self, namespace: str, operator: str | None = None) -> Sequence[KubeObject]:
        """The objects of a tenant's namespace: those of one operator, or those of none."""
        return self._objects_in[namespace, operator]

    def copies_in(self, namespace: str) -> Mapping[str, OperatorCopy]:
        """The copies of operators in a namespace, by the operator's key."""
        return self._copies_in[namespace]

    def create(self, obj: KubeObject, parent: pulumi.Resource) -> ObjectResource:
        """Creates one object's resource, with the options that decide what its removal does."""
        name, lifecycle = self._checked.urn_prefix + obj.key.qualified_name, self._checked.lifecycle
        resolution = self._checked.resolution
        options = pulumi.ResourceOptions(
            parent=parent,
            provider=provider_for(obj.key, self._provider),
            depends_on=resolution.after_inputs(self._schedule.dependencies(obj)),
            # None, unlike False, leaves an option to be inherited from the component.
            protect=lifecycle.is_protected(obj) or None,
            retain_on_delete=lifecycle.leaves_behind(obj) or None,
            # `kubectl apply` leaves a copy of a Secret's data in an annotation.
            additional_secret_outputs=["metadata"] if obj.key[:2] == ("", "Secret") else None,
        )
        # A namespace takes its contents. Pulumi would first wait for each, and for any finalizer.
        home = self._declared.resources.get(namespace_key(obj.key.namespace))
        if home and home.obj.tenant and home.obj.mark == "delete" and _goes_with_namespace(obj):
            options.deleted_with = home
        if self._corrections:
            self._corrections.adjust(obj, name, options)
        body = resolution.with_unknowns(self._body(obj))
        if resolution.has_secret_text(obj.body):
            # The API server repeats some of an object's values there, such as a quota's.
            options.additional_secret_outputs = [
                *(options.additional_secret_outputs or ()),
                "status",
            ]
        if not is_mocked():
            hooks, token = this_run().hooks, type_token(obj.body["apiVersion"], obj.key.kind)
            options.hooks = options.hooks or hooks.binding
            hooks.transforms.watch((token, name), obj, body, options, self._judge.allow)
        body = resolution.hidden(body)
        inputs = replace_passwords(with_secrets(body, self._declared.resources), secret_output)
        resource = ObjectResource(name, obj, inputs, options)
        self._declared.resources[obj.key] = resource
        self._schedule.add(resource, [obj.key])
        self._schedule.gates.follow(obj.key, parent, self._declared.resources)
        return resource

    def guard_namespace(
        self, parent: pulumi.Resource, namespace: str, contents: Collection[ObjectResource]
    ) -> None:
        """Creates a namespace's guard, which is protected until the namespace has a mark."""
        if not contents:
            return  # It is held back, and a protected guard would keep it from leaving the files.
        protect = not self._checked.lifecycle.is_marked(namespace)
        guard = self._guards.guard(namespace, parent, contents, protect, f"namespace/{namespace}")
        self._schedule.add(guard, (each.obj.key for each in contents))

    def guard_shared_half(self, parent: pulumi.Resource, whole_cluster: bool) -> None:
        """Creates the guard of the shared half and the add-ons, which outlast every tenant."""
        may_go = self._checked.lifecycle.shared_half_may_go(self.spec.decommission, whole_cluster)
        objects = (*self.shared_objects, *self.addon_objects)
        guarded = [self._declared.resources[obj.key] for obj in objects]
        guard = self._guards.guard(SHARED, parent, guarded, not may_go, SHARED)
        self._schedule.add(guard, (obj.key for obj in objects))

    def guard_controller(self, name: str, contents: Collection[ObjectResource]) -> None:
        """Creates a lone controller's deletion check, which lets its finalizers finish first."""
        self._guards.check(f"controller/{name}", contents)

    def guard_app(
        self, parent: pulumi.Resource, name: str, check: str, contents: Collection[ObjectResource]
    ) -> None:
        """Creates the guard of a `Manifests`, which is protected while any data has no mark."""
        protect = any(self._checked.lifecycle.is_protected(each.obj) for each in contents)
        guard = self._guards.guard(name, parent, contents, protect, check)
        self._schedule.add(guard, (each.obj.key for each in contents))

    def _begin(self, root: Root, preflight: Preflight) -> None:
        """Does what must precede the first object, and has the deploy's ending follow the last."""
        self._corrections, self._leftovers = (
            Corrections(root, preflight),
            Leftovers(root, preflight),
        )
        self._corrections.refuse_a_replaced_provider()
        self._corrections.delete_first()
        change_fences(root, preflight)
        for stored in preflight.spared:
            self._leftovers.spare(stored)
        ending = Ending(root, preflight, self._leftovers, self._guards)
        self.ended, self.is_done = ending.start(self._checked, self._schedule)

    def _body(self, obj: KubeObject) -> Any:
        """An object as it is sent, without what controllers have taken over."""
        preflight, waits = self._checked.preflight, self._checked.waits
        if not (preflight and self._corrections):
            return provider_inputs(obj, waits)
        # A preview would try a replacement against the object that it replaces.
        is_refused_now = obj.key in preflight.unvalidated or obj.key in preflight.replaced
        can_validate = not (is_refused_now and pulumi.runtime.is_dry_run())
        inputs = provider_inputs(obj, waits, can_validate, self._corrections.reapplied_note(obj))
        if obj.key in preflight.held:
            return masked(inputs)  # They are ignored, and a Secret that they need may be held.
        if obj.key in preflight.edited:
            inputs = overridden(inputs, preflight.overrides.get(obj.key, {}))
        return inputs


def _goes_with_namespace(obj: KubeObject) -> bool:
    """Whether it is a manifest that needs no controller of ours to be deleted."""
    return obj.editable and not (is_custom(obj.key) or gives_access(obj.key))
