"""Gives each resource its dependencies, and holds it until its stage has come."""

import asyncio
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pulumi

from tenantry.components.support.checks import Checked
from tenantry.components.support.declared import this_run
from tenantry.components.support.gates import Gates
from tenantry.components.support.stages import Stage, access_stage, first_stage, last_stages
from tenantry.live.preflight.model import Preflight
from tenantry.objects.crds import defined_kind
from tenantry.objects.kinds import is_crd
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.order import is_gate


class Schedule:
    """The order in which one topmost component's resources are sent to the engine.

    An object may depend on one that a later component creates, so such dependencies are looked up
    once the schedule is closed.
    """

    def __init__(self, checked: Checked, objects: Sequence[KubeObject]) -> None:
        self._declared = this_run().declared[checked.urn_prefix]
        self._needs = self._declare(objects, checked.selection.rendering.needs)
        self.gates = Gates(self._needs, self._declared.resources)
        self._last_stages = last_stages(objects, self._needs, checked.waits)
        self._after_access: Collection[Key] = ()
        if checked.preflight:
            self._add_the_clusters_order(checked.preflight)
        self._created: list[tuple[Stage, pulumi.Resource]] = []
        self._stage_starts: dict[Stage, asyncio.Future[Any]] = {}
        self._closed: asyncio.Future[BaseException | None] = asyncio.Future()

    def dependencies(self, obj: KubeObject) -> Any:
        """An object's `depends_on`: a list if it can be sent now, or else an Output of one."""
        resources = ChainMap[Key, Any](self._declared.resources, self.gates.resources)
        keys, stage = self._needs[obj.key], first_stage(obj)
        # So that the stack remembers its cluster for as long as it has any object there.
        first = [self._declared.stash] if self._declared.stash and not keys else []
        is_free = stage is Stage.OBJECTS and obj.key not in self._after_access
        if is_free and all(key in resources for key in keys):
            return [*first, *(resources[key] for key in keys)]
        if self._last_stages[obj.key] is Stage.ACCESS:
            stage = Stage.ACCESS
        if stage not in self._stage_starts:
            self._stage_starts[stage] = asyncio.ensure_future(self._earlier_stages(stage))

        async def once_ready() -> list[pulumi.Resource]:
            await self._stage_starts[stage]
            return [*first, *(resources[key] for key in keys)]

        return pulumi.Output.from_input(once_ready())

    def add(self, resource: pulumi.Resource, keys: Iterable[Key]) -> None:
        """Has later stages wait for a resource, which exists once these objects do."""
        stages = (self._last_stages[key] for key in keys)
        self._created.append((max(stages, default=Stage.OBJECTS), resource))

    def close(self, error: BaseException | None) -> None:
        """Says that the components have created all their resources, or have met an error."""
        self._closed.set_result(error)

    async def all_sent(self) -> bool:
        """Waits until the engine has dealt with every resource. False if the components failed."""
        if await self._closed:
            return False
        urns = (each.urn.future() for _, each in self._created)
        await asyncio.gather(*urns, return_exceptions=True)
        return True

    def _declare(
        self, objects: Sequence[KubeObject], needs: Mapping[Key, Iterable[Key]]
    ) -> dict[Key, list[Key]]:
        """Records the objects for later components, and returns each one's dependencies.

        A gate that waits for any of these objects has an entry too. A dependency on any other gate
        becomes dependencies on that gate's objects.
        """
        known, crd_of_kind = self._declared.objects, self._declared.crd_of_kind
        known.update((obj.key, obj) for obj in objects)
        crd_of_kind.update((defined_kind(o.body), o.key) for o in objects if is_crd(o.key))
        own = {obj.key for obj in objects}
        gates = {gate: [k for k in needs[gate] if k in known] for gate in filter(is_gate, needs)}
        found = {gate: keys for gate, keys in gates.items() if not own.isdisjoint(keys)}
        for obj in objects:
            found[obj.key] = []
            for need in filter(None, (*needs[obj.key], crd_of_kind.get(obj.key[:2]))):
                is_declared = need in known or need in found
                found[obj.key] += [need] if is_declared else gates.get(need, ())
        return found

    def _add_the_clusters_order(self, preflight: Preflight) -> None:
        """Schedules changed access first, and each object after those that make room for it."""
        for key, others in preflight.waits_for.items():
            if key in self._needs:
                self._needs[key] += (each for each in others if each in self._needs)
        changed = (key for key in preflight.edited if preflight.stored_as(key))
        if first := access_stage(changed, self._needs, self._last_stages):
            self._last_stages |= dict.fromkeys(first, Stage.ACCESS)
            self._after_access = preflight.edited - first

    async def _earlier_stages(self, stage: Stage) -> None:
        """Waits until every resource is created, and the engine has those of the earlier stages."""
        if error := await self._closed:
            raise error
        await asyncio.gather(*(each.urn.future() for last, each in self._created if last < stage))
