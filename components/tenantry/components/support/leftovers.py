"""Declares the objects that have left the files but must not be deleted, so that Pulumi won't.

Pulumi changes a resource's options only while the program declares it. So each is declared once
more, with every change to its object ignored.
"""

from collections import ChainMap
from collections.abc import Collection, Mapping

import pulumi

from tenantry.components.support import urns
from tenantry.components.support.declared import this_run
from tenantry.components.support.gates import Gates
from tenantry.components.support.object_resource import ObjectResource
from tenantry.components.support.provider import provider_for
from tenantry.components.support.root import Root
from tenantry.components.support.stored import MARKS
from tenantry.live.preflight.model import Preflight, Stored
from tenantry.objects.model import Key, kube_object, namespace_key
from tenantry.objects.order import in_apply_order
from tenantry.plan.lifecycle import is_namespace


class Leftovers:
    """Declares the spared and the held objects of one topmost component."""

    def __init__(self, root: Root, preflight: Preflight) -> None:
        self._root, self._preflight, self._run = root, preflight, this_run()
        self._parents: dict[tuple[str, ...], pulumi.Resource] = {(): root.component}

    def spare(self, stored: Stored) -> None:
        """Keeps Pulumi from deleting an object, and lets the next deploy forget it."""
        options = pulumi.ResourceOptions(
            parent=self._root.component, aliases=[stored.urn], protect=False, retain_on_delete=True
        )
        self._declare(
            stored, urns.SPARED + self._root.prefix + stored.obj.key.qualified_name, options
        )

    def hold(self, keys: Collection[Key], guard_name: str) -> None:
        """Keeps each of these objects in the state as it is, behind a guard against `destroy`.

        Once a stack has that guard it keeps it, as Pulumi drops none that is protected.
        """
        preflight, lifecycle = self._preflight, self._preflight.lifecycle
        declared = self._run.declared[self._root.prefix].resources
        objects, needs = in_apply_order([preflight.leaving[key] for key in keys])
        held: dict[Key, pulumi.Resource] = {}
        gates = Gates(needs, prefix=f"{guard_name}/")
        awaited = ChainMap(held, gates.resources)
        for obj in objects:
            stored, home = preflight.stored[obj.key], declared.get(namespace_key(obj.key.namespace))
            options = self._in_place(stored.urn)
            options.depends_on = [*(awaited[key] for key in needs[obj.key]), *filter(None, [home])]
            options.protect = lifecycle.is_protected(obj) or None
            options.retain_on_delete = stored.is_retained or lifecycle.leaves_behind(obj) or None
            held[obj.key] = self._declare(stored, stored.urn.split("::", 3)[3], options)
            gates.follow(obj.key, self._root.component, held)
        for key in filter(is_namespace, keys):
            self._keep_guard(preflight.stored[key], held)
        name = self._root.name_for(guard_name)
        if held or f"{self._root.type_path}{urns.GUARD}::{name}" in self._run.state.outputs:
            options = pulumi.ResourceOptions(
                parent=self._root.component, depends_on=[*held.values()], protect=bool(held)
            )
            data = (obj for obj in objects if obj.editable and lifecycle.holds_data(obj.key))
            marks = [[held[obj.key].urn, obj.mark or ""] for obj in data]
            guard = pulumi.ComponentResource(urns.GUARD, name, None, options)
            guard.register_outputs({MARKS: marks})

    def _keep_guard(self, namespace: Stored, held: Mapping[Key, pulumi.Resource]) -> None:
        """Declares the protected guard of a held namespace that has no mark."""
        key = namespace.obj.key
        urn = urns.guard_beside(namespace.urn, f"{namespace.urn_prefix}{key.name}")
        if urn in self._run.state.outputs and not namespace.obj.mark:
            options = self._in_place(urn)
            options.protect = True
            options.depends_on = [r for k, r in held.items() if k == key or k.namespace == key.name]
            pulumi.ComponentResource(urns.GUARD, urn.split("::", 3)[3], None, options)

    def _in_place(self, urn: str) -> pulumi.ResourceOptions:
        """Options that give a resource the URN that it has, or else an alias of that."""
        if not urn.startswith(self._root.type_path):
            return pulumi.ResourceOptions(parent=self._root.component, aliases=[urn])
        types = urn.removeprefix(self._root.type_path).partition("::")[0].split("$")
        return pulumi.ResourceOptions(parent=self._parent(tuple(types[:-1])))

    def _parent(self, types: tuple[str, ...]) -> pulumi.Resource:
        """Returns an empty component of these nested types, so that a child keeps its URN."""
        if types not in self._parents:
            options = pulumi.ResourceOptions(parent=self._parent(types[:-1]))
            name = self._root.name_for("held")
            self._parents[types] = pulumi.ComponentResource(types[-1], name, None, options)
        return self._parents[types]

    def _declare(self, stored: Stored, name: str, opts: pulumi.ResourceOptions) -> ObjectResource:
        """Declares a resource of the state again, so that its object is not touched."""
        key, version = stored.obj.key, stored.obj.body["apiVersion"]
        opts.provider, opts.ignore_changes = provider_for(key, self._root.provider), ["*"]
        opts.hooks = self._run.hooks.binding
        opts.additional_secret_outputs = ["metadata"] if key[:2] == ("", "Secret") else None
        if live := self._preflight.snapshot.get(key):
            client = self._preflight.snapshot.client
            self._run.hooks.recreation.watch(urns.type_token(version, key.kind), name, client, live)
        obj = kube_object(version, key.kind, key.name, key.namespace)
        return ObjectResource(name, obj, obj.body, opts)
