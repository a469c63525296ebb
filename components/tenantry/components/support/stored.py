"""What the stack's state held when the program started."""

from functools import cached_property
from typing import Any

from tenantry.components.support import urns
from tenantry.components.support.engine import outputs_in_state
from tenantry.live.preflight.model import Stored
from tenantry.objects.kinds import dig, is_crd
from tenantry.objects.live import LiveObject
from tenantry.objects.model import DECOMMISSION, with_metadata

RETAINED = "retained"
"""A guard's output, which lists those of its objects that Pulumi was told to leave behind."""
MARKS = "marks"
"""Another, with the URN and the deployed mark of each object with data that a tenant may edit."""
NOTICES = "notices"
"""A component's output, with a digest of each standing notice that its deploy has shown."""


class StoredState:
    """Reads the state once. It has each resource's outputs, and none of its options."""

    @cached_property
    def outputs(self) -> dict[str, dict[str, Any]]:
        """Each resource's outputs, by URN."""
        return outputs_in_state()

    @cached_property
    def objects(self) -> list[Stored]:
        """The resources that stand for one Kubernetes object each."""
        # A refresh rewrites an object's mark in the state but not its options, so guards list them.
        guards = [each for urn, each in self.outputs.items() if urns.type_in(urn) == urns.GUARD]
        retained = {urn for guard in guards for urn in guard.get(RETAINED) or ()}
        marks = {urn: mark for guard in guards for urn, mark in guard.get(MARKS) or ()}
        objects = []
        for urn, outputs in self.outputs.items():
            is_object = outputs.get("kind") == urns.type_in(urn).rpartition(":")[2]
            if is_object and dig(outputs, "metadata", "uid"):
                mark = {DECOMMISSION: marks[urn]} if urn in marks else None
                obj = LiveObject(with_metadata(outputs, annotations=mark))
                is_retained = urn in retained or is_crd(obj.key)
                prefix = urns.prefix_in(urn, obj.key)
                is_spared, is_apps = urns.is_spared(urn), urns.is_apps(urn)
                objects.append(Stored(urn, obj, prefix, is_retained, is_spared, is_apps))
        return objects

    @cached_property
    def checks(self) -> dict[str, str]:
        """The URN of each DeletionCheck, by its name."""
        found = (urn for urn in self.outputs if urns.type_in(urn) == urns.CHECK)
        return {urn.split("::", 3)[3]: urn for urn in found}

    @cached_property
    def notices(self) -> set[str]:
        """The digests of the standing notices that the last deploy had."""
        ours = (each for urn, each in self.outputs.items() if urns.is_tenantrys(urn))
        return {digest for outputs in ours for digest in outputs.get(NOTICES, "").split()}

    def find(self, type_token: str, name: str) -> dict[str, Any] | None:
        """The outputs of a resource that has no parent, if the state has it."""
        return self._top_level.get((type_token, name))

    @cached_property
    def _top_level(self) -> dict[tuple[str, ...], dict[str, Any]]:
        return {tuple(urn.split("::", 3)[2:]): outputs for urn, outputs in self.outputs.items()}
