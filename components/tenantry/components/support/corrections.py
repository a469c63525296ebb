"""Corrects Pulumi where its state, which knows objects only by name, would lead it wrong."""

import re
from functools import cached_property

import pulumi

from tenantry.components.support import urns
from tenantry.components.support.declared import this_run
from tenantry.components.support.deletions import declare_deletions
from tenantry.components.support.engine import wait_for
from tenantry.components.support.inputs import LONGEST_NOTE
from tenantry.components.support.root import Root
from tenantry.errors import format_path
from tenantry.live import writes
from tenantry.live.adoption import has_a_past, keep_the_past
from tenantry.live.preflight.model import Preflight
from tenantry.objects.kinds import gives_access, is_crd
from tenantry.objects.live import LiveObject
from tenantry.objects.model import REAPPLIED, UNKNOWN_VALUE, Body, KubeObject
from tenantry.plan.managers import is_exposed, reclaimed, shielded
from tenantry.plan.ownership import REPLICAS, has_place_for

_NOTE = re.compile(r"([0-9]{1,9})( .*)?")
_REAPPLIED_PATH = format_path(("metadata", "annotations", REAPPLIED))


class Corrections:
    """Acts on what preflight found, for one topmost component."""

    def __init__(self, root: Root, preflight: Preflight) -> None:
        self._root, self._preflight = root, preflight
        self._client, self._hooks_of_all = preflight.snapshot.client, this_run().hooks
        self._to_prepare: dict[tuple[str, str], KubeObject] = {}

    def refuse_a_replaced_provider(self) -> None:
        """Stops a preview in which Pulumi would replace the provider, and so every object.

        Only a preview shows that: the provider is in the state, and yet has no ID so far.
        """
        provider, found = self._root.provider, self._preflight.snapshot.get
        has_objects = any(found(key) for key in self._preflight.stored)
        if not (provider and has_objects and pulumi.runtime.is_dry_run()):
            return
        is_stored = wait_for(provider.urn, provider) in this_run().state.outputs
        its_id = wait_for(provider.id, provider)
        if is_stored and (not isinstance(its_id, str) or its_id in ("", UNKNOWN_VALUE)):
            raise pulumi.RunError(
                "the provider would be replaced, and with it every object, though the cluster is "
                "the same. Undo the change to it, give it a `cluster_identifier` that never "
                "changes, deploy that, and then change its address. Nothing was changed."
            )

    def delete_first(self) -> None:
        """Deletes revoked access, and what is in the way, before any object is sent to Pulumi."""
        preflight, doomed = self._preflight, self._preflight.deleted_first
        in_the_way = {*preflight.replaced, *(k for ks in preflight.waits_for.values() for k in ks)}
        awaited = [live for key, live in doomed.items() if key in in_the_way or gives_access(key)]
        name = self._root.name_for("tenantry-deletions")
        step = declare_deletions(name, self._client, doomed.values(), awaited, preflight.narrowed)
        if step and (doomed or preflight.narrowed):
            wait_for(step.urn, self._root.component)

    def adjust(self, obj: KubeObject, name: str, options: pulumi.ResourceOptions) -> None:
        """Adds the options that make Pulumi do to an object what preflight decided."""
        preflight, stored = self._preflight, self._preflight.stored_as(obj.key)
        options.hooks = self._hooks(obj, name)
        options.ignore_changes = self._ignored_fields(obj) or None
        if stored is None:
            return
        live, lifecycle = preflight.snapshot.get(obj.key), preflight.lifecycle
        # Skip a retained object, which Pulumi never deletes, and one with a new UID, which
        # may be half replaced.
        if live and live.uid == stored.obj.uid and not lifecycle.leaves_behind(stored.obj):
            type_token = urns.type_token(obj.body["apiVersion"], obj.key.kind)
            self._hooks_of_all.recreation.watch(type_token, name, self._client, live)
        # Under a new URN, Pulumi would create it, which takes over the live object, and then
        # delete that under its old URN.
        if stored.urn != urns.urn_of(obj, name, self._root.urn):
            options.aliases = [stored.urn]
        if obj.key in preflight.held:
            # The cluster does not get a new mark, so the state must not act on one.
            options.protect = options.protect or lifecycle.is_protected(stored.obj) or None
            options.retain_on_delete = options.retain_on_delete or stored.is_retained or None
        elif obj.key in preflight.replaced:
            options.replace_on_changes, options.delete_before_replace = [_REAPPLIED_PATH], True
            # Pulumi replaces nothing that is protected, even if it is gone.
            options.protect = options.protect if live else None

    def reapplied_note(self, obj: KubeObject) -> str:
        """The value for an annotation whose change makes Pulumi apply the object again.

        It is a count, followed for a replacement by its reason.
        """
        preflight, stored = self._preflight, self._preflight.stored_as(obj.key)
        # The state has the annotation as the cluster did, so a tenant may have written it.
        before = _NOTE.fullmatch(stored.obj.annotations.get(REAPPLIED, "") if stored else "")
        if not (stored and (obj.key in preflight.reapplied or obj.key in preflight.replaced)):
            return before[0][:LONGEST_NOTE] if before else ""
        times = int(before[1]) + 1 if before else 1
        return f"{times} {preflight.replaced.get(obj.key, '')}"[:LONGEST_NOTE].strip()

    def _ignored_fields(self, obj: KubeObject) -> list[str]:
        """The paths at which Pulumi is to see no change."""
        preflight, stored = self._preflight, self._preflight.stored_as(obj.key)
        if obj.key in preflight.held or obj.key in preflight.left_missing:
            return ["*"]
        if stored is None or obj.key in preflight.replaced:
            return []
        # For replicas, the provider sends the value of the moment. For the others it would send
        # the old input, so an edited object has them overridden.
        ceded = preflight.ownership.ceded(obj)
        paths = [p for p in ceded if p == REPLICAS or obj.key not in preflight.edited]
        known = [format_path(path) for path in paths if has_place_for(stored.obj.body, path)]
        return [*preflight.frozen_fields.get(obj.key, ()), *known]

    def _hooks(self, obj: KubeObject, name: str) -> pulumi.ResourceHookBinding:
        """An object's hooks: those that every object has, and `_prepare` if it needs that."""
        live = self._preflight.snapshot.get(obj.key)
        is_shared = live and not is_crd(obj.key) and any(map(is_exposed, live.managed_fields))
        is_special = obj.key in self._preflight.preparations or (live and has_a_past(obj, live))
        if not (is_shared or is_special):
            return self._hooks_of_all.binding
        self._to_prepare[urns.type_token(obj.body["apiVersion"], obj.key.kind), name] = obj
        return self._preparing

    @cached_property
    def _preparing(self) -> pulumi.ResourceHookBinding:
        """The hooks of an object that is prepared before it is applied."""
        hook = pulumi.ResourceHook(
            self._root.name_for("tenantry-prepare"), lambda a: self._prepare(a)
        )
        first = self._hooks_of_all.binding
        return pulumi.ResourceHookBinding(
            before_create=[*(first.before_create or ()), hook],
            before_update=[*(first.before_update or ()), hook],
        )

    def _prepare(self, args: pulumi.ResourceHookArgs) -> None:
        """Prepares a live object, so that the apply changes what the files did and no more."""
        obj, client = self._to_prepare[args.type, args.name], self._client
        body, claims = self._preflight.preparations.get(obj.key, (None, None))
        live = client.get(client.path_of(obj))
        if live and body:
            live = writes.update(client, obj, live, lambda now: _with_metadata_of(now, body))

        def managers(now: Body) -> list[Body]:
            if claims:
                return shielded(reclaimed(now, *claims))
            return shielded(
                writes.without_our_updates(now) if body else LiveObject(now).managed_fields
            )

        if live:
            writes.edit_managers(client, obj, live, managers)
        if live and has_a_past(obj, LiveObject(live)):
            keep_the_past(client, obj, LiveObject(live))


def _with_metadata_of(live: Body, body: Body) -> Body:
    """A body that updates this version of the live object, and leaves its metadata to the apply."""
    return body | {"metadata": live["metadata"]}
