"""When each object is sent to the engine, beyond what its dependencies demand.

A stage waits for the ones before it, but Pulumi records no dependency between them.
"""

import enum
from collections.abc import Iterable, Mapping

from tenantry.components.support.waits import Waits
from tenantry.objects.kinds import gives_access, is_crd, is_custom, is_webhook
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.order import is_gate

_LARGE = 100_000
"""The number of characters from which a CRD counts as large."""


class Stage(enum.IntEnum):
    """The stages of a deploy, in their order."""

    ACCESS = -1
    """Changes to roles, bindings and network policies, so that no failure leaves one too wide."""
    OBJECTS = 0
    CRDS = 1
    """A self-managed backend rewrites the whole state at each step, and CRDs are most of it."""
    LARGE_CRDS = 2
    """After the small ones, and after the controllers and custom resources that those allow."""
    WEBHOOKS = 3
    """Last, as Helm has them: with no pods yet, one could refuse what its pods are waiting for."""
    UNKNOWN = 4
    """No stage waits for an object that ends here, since it may itself wait for a later one."""


def first_stage(obj: KubeObject) -> Stage:
    """The stage in which an object may be sent."""
    if is_webhook(obj.key):
        return Stage.WEBHOOKS
    if not is_crd(obj.key):
        return Stage.OBJECTS
    return Stage.LARGE_CRDS if len(repr(obj.body)) > _LARGE else Stage.CRDS


def last_stages(
    objects: Iterable[KubeObject], needs: Mapping[Key, Iterable[Key]], waits: Waits
) -> dict[Key, Stage]:
    """The stage by whose end each object or gate exists. `objects` must be in apply order."""
    stages: dict[Key, Stage] = {}

    def latest(keys: Iterable[Key]) -> Stage:
        return max((stages.get(key, Stage.OBJECTS) for key in keys), default=Stage.OBJECTS)

    for obj in objects:
        for gate in (key for key in needs[obj.key] if is_gate(key) and key not in stages):
            stages[gate] = latest(needs[gate])
        # A kind whose CRD this program does not install may come from a controller.
        awaits_kind = is_custom(obj.key) and not any(map(is_crd, needs[obj.key]))
        own = Stage.UNKNOWN if awaits_kind or waits.by_provider(obj) else first_stage(obj)
        stages[obj.key] = max(own, latest(needs[obj.key]))
    return stages


def access_stage(
    changed: Iterable[Key], needs: Mapping[Key, Iterable[Key]], last: Mapping[Key, Stage]
) -> set[Key]:
    """Picks the `changed` access that waits for nothing slow, with all that it needs."""
    found: set[Key] = set()
    to_visit = [key for key in changed if gives_access(key) and last.get(key) is Stage.OBJECTS]
    while to_visit:
        if (key := to_visit.pop()) in last and key not in found:
            found.add(key)
            to_visit += needs[key]
    return found
