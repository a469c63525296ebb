"""What a deploy does once all its objects are applied.

It waits for tenants' pods and finalizers. Unlike the provider's, such a wait can fail without
ending the deploy for the other tenants.
"""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial

import pulumi

from tenantry.components.support import messages
from tenantry.components.support.checks import Checked
from tenantry.components.support.declared import this_run
from tenantry.components.support.deletions import declare_deletions, last_listed
from tenantry.components.support.engine import program_end
from tenantry.components.support.fences import release_namespaces
from tenantry.components.support.finalizing import finalize
from tenantry.components.support.guards import Guards
from tenantry.components.support.leftovers import Leftovers
from tenantry.components.support.root import Root
from tenantry.components.support.schedule import Schedule
from tenantry.components.support.tuning import fail_at_the_end
from tenantry.errors import Problem, TenantryError
from tenantry.kube.client import ApiResource
from tenantry.kube.snapshot import Snapshot
from tenantry.live import stuck
from tenantry.live.polling import poll, seconds_allowed
from tenantry.live.preflight.model import Preflight
from tenantry.live.readiness import why_unready
from tenantry.objects.lenient import maps
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Key, KubeObject
from tenantry.plan.holds import HELD
from tenantry.plan.lifecycle import is_namespace
from tenantry.text import some, visible

_SECONDS_FOR_PODS = 600
_SECONDS_FOR_FINALIZERS = 45


class Ending:
    """Ends the deploy of one topmost component."""

    def __init__(
        self, root: Root, preflight: Preflight, leftovers: Leftovers, guards: Guards
    ) -> None:
        self._root, self._preflight = root, preflight
        self._leftovers, self._guards = leftovers, guards
        self._client, self._program_end = preflight.snapshot.client, program_end()

    def start(
        self, checked: Checked, schedule: Schedule
    ) -> tuple[pulumi.Output[None], asyncio.Future[bool]]:
        """Has the ending follow the last resource.

        The first result resolves after the wait for pods. A later component may block on that, so
        it cannot include the wait for the program's end. The second is the result of `_run`.
        """
        for message in checked.held if pulumi.runtime.is_dry_run() else ():
            pulumi.log.warn(message)
        pods = asyncio.ensure_future(self._await_pods(checked, schedule))
        # Pulumi does not end a program while it has an Output that is not resolved.
        is_done = asyncio.ensure_future(self._run(checked, schedule, pods))
        pulumi.Output.all(is_done)
        return pulumi.Output.all(pods).apply(lambda _: None), is_done

    async def _run(
        self, checked: Checked, schedule: Schedule, pods: asyncio.Future[list[str]]
    ) -> bool:
        """Waits for the resources, then for finalizers and pods, and reports what fell short.

        Returns whether it was a real deploy in which nothing did.
        """
        if not await schedule.all_sent():
            return False
        await self._program_end()
        preflight = self._preflight
        declared = this_run().declared_on(preflight.identity.uid)
        unreleased = await release_namespaces(self._root, checked, preflight, declared)
        self._guards.call_off_releases(preflight, unreleased, declared)
        held, reasons = await finalize(self._root, preflight, declared)
        self._leftovers.hold(held, "held-for-finalizers")
        self._guards.stand_down(preflight, held | preflight.held_after_leaving, declared)
        errors = [*checked.held, *unreleased.values(), *reasons, *await pods]
        errors += await self._delete_last(held)
        if pulumi.runtime.is_dry_run():
            messages.warn(reasons)
            return False
        doomed = [preflight.leaving[k] for k in preflight.doomed - held if is_namespace(k)]
        kinds = self._client.all_resources() if doomed else []
        fail_at_the_end(errors, partial(self._await_namespaces, doomed, kinds))
        return not (errors or held)

    async def _await_pods(self, checked: Checked, schedule: Schedule) -> list[str]:
        """Waits for the edited workloads, and says which are not ready.

        A Stash remembers those, so that the next deploy looks at them again and is not green.
        """
        if not await schedule.all_sent():
            return []
        workloads = [obj for obj in checked.selection.objects if checked.waits.by_tenantry(obj)]
        name = self._root.name_for("tenantry-unready")
        stored = last_listed(name)
        earlier, edited = stored or [], self._preflight.edited
        unready: dict[Key, LiveObject] = {}
        if not pulumi.runtime.is_dry_run():
            patience = {
                obj.key: seconds_allowed(obj, _SECONDS_FOR_PODS) if obj.key in edited else 0
                for obj in workloads
                if obj.key in edited or obj.key.path in earlier
            }
            watched = [obj for obj in workloads if obj.key in patience]
            if names := [str(key) for key, seconds in patience.items() if seconds]:
                pulumi.log.info(f"Waiting for the pods of {some(names)}")
            unready = await poll(self._read, watched, patience, _pods_pending)
            earlier = sorted(key.path for key in unready)
        if stored is not None or earlier:
            pulumi.Stash(name, input=earlier)
        lacks = ((key, why_unready(live.body)) for key, live in unready.items())
        return [visible(f"{key} is not ready: {lack.reason}") for key, lack in lacks if lack]

    async def _delete_last(self, held: Collection[Key]) -> list[str]:
        """Deletes what has finalizers, and has Pulumi forget what they then keep in the cluster."""
        preflight = self._preflight
        doomed = {key: live for key, live in preflight.deleted_last.items() if key not in held}
        name = self._root.name_for("tenantry-last-deletions")
        step = declare_deletions(name, self._client, doomed.values())
        if not (step and doomed) or pulumi.runtime.is_dry_run():
            return []
        await step.urn.future()

        def pending(live: LiveObject) -> bool | None:
            return True if live.terminating and live.uid == doomed[live.key].uid else None

        # The state has the annotation as the cluster did, so a tenant may have written it.
        most = _SECONDS_FOR_FINALIZERS
        patience = {key: min(most, seconds_allowed(preflight.leaving[key], most)) for key in doomed}
        left = await poll(self._read, [*doomed.values()], patience, pending)
        for key in left:
            self._leftovers.spare(preflight.stored[key])
        return [
            visible(f"{HELD}{key} has left the files, and {live.awaited_deletion}")
            for key, live in left.items()
        ]

    def _await_namespaces(
        self, doomed: Sequence[KubeObject], kinds: Sequence[ApiResource]
    ) -> list[str]:
        """Waits for the namespaces that Pulumi deleted, and names what finalizers keep in them."""
        patience = {obj.key: _SECONDS_FOR_FINALIZERS for obj in doomed}
        left = asyncio.run(poll(self._read_at_exit, doomed, patience, lambda _: True))
        errors = []
        for key, live in left.items():
            conditions = maps(live.body, "status", "conditions")
            waits = [c["message"] for c in conditions if c["reason"] == "SomeFinalizersRemain"]
            if not waits:
                pulumi.log.warn(f"{key} is still being deleted")
                continue
            lines = stuck.explain(self._client, stuck.left_in(self._client, kinds, key.name))
            message = f"{HELD}{key} is still being deleted: {waits[0]}"
            errors.append(str(Problem(message, details=tuple(f"  {line}" for line in lines))))
        return errors

    async def _read(self, objects: Sequence[KubeObject]) -> Iterable[LiveObject]:
        """Reads whichever of the objects exist."""
        found = Snapshot(self._client)
        await asyncio.to_thread(found.read_each, objects)
        return found

    async def _read_at_exit(self, objects: Sequence[KubeObject]) -> Iterable[LiveObject]:
        """Reads those that are being deleted, as far as the cluster answers.

        It reads them in turn, since Python starts no thread once it is exiting.
        """
        bodies = []
        for obj in objects:
            with suppress(TenantryError):
                bodies.append(self._client.get(self._client.path_of(obj)))
        return [live for live in map(LiveObject, filter(None, bodies)) if live.terminating]


def _pods_pending(live: LiveObject) -> bool | None:
    """True while a workload may still become ready, False if it has failed, None if it is ready."""
    lack = why_unready(live.body)
    return None if lack is None else not lack.is_final
