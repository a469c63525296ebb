"""The deletions that tenantry makes itself, in a step of Pulumi's."""

from collections.abc import Awaitable, Callable, Collection

import pulumi

from tenantry.components.support import urns
from tenantry.components.support.declared import this_run
from tenantry.components.support.recreation import is_gone_soon
from tenantry.errors import Refusal, TenantryError
from tenantry.kube.client import Client
from tenantry.live import writes
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Body


def declare_deletions(
    name: str,
    client: Client,
    doomed: Collection[LiveObject],
    awaited: Collection[LiveObject] = (),
    narrowed: Collection[tuple[LiveObject, list[Body]]] = (),
) -> pulumi.Resource | None:
    """Declares a step that deletes some objects, and waits until the `awaited` ones are gone.

    It also leaves each `narrowed` binding only the subjects beside it.
    """

    async def delete() -> None:
        errors = []
        for live, subjects in (*((live, None) for live in doomed), *narrowed):
            try:
                if subjects is None:
                    writes.delete(client, live)
                else:
                    writes.narrow(client, live, subjects)
            except TenantryError as error:  # One must not keep the others from being revoked.
                errors.append(f"cannot {'narrow' if subjects else 'delete'} {live.key}: {error}")
        if errors:
            raise Refusal(*errors)
        for live in awaited:
            await is_gone_soon(client, live)

    listed = [f"{live.key} {live.uid}" for live in doomed]
    listed += (f"{o.key} {o.uid} at {o.body['metadata']['resourceVersion']}" for o, _ in narrowed)
    return declare_step(name, sorted(listed), delete)


def declare_step(
    name: str, listed: list[str], action: Callable[[], Awaitable[None]]
) -> pulumi.Resource | None:
    """Declares a step that Pulumi takes when what is `listed` differs from the last time.

    It is a hook on a Stash, so that only a real update runs it: a refresh runs the program too.
    Once a stack has that resource it keeps it, so that the next deploy has nothing to drop.
    """
    before = last_listed(name)
    if not listed and before is None:
        return None

    async def run(_args: pulumi.ResourceHookArgs) -> None:
        await action()

    hook = pulumi.ResourceHook(name, run)
    binding = pulumi.ResourceHookBinding(before_create=[hook], before_update=[hook])
    return pulumi.Stash(name, input=listed or before, opts=pulumi.ResourceOptions(hooks=binding))


async def take_step(name: str, listed: list[str]) -> bool:
    """Declares a step, and says whether Pulumi took it now. A preview or a refresh does not.

    It is taken whenever anything is listed, also if that is the same as the last time.
    """
    taken: list[bool] = []

    async def note() -> None:
        taken.append(True)

    is_repeated = listed and listed == last_listed(name)
    if step := declare_step(name, [*listed, "again"] if is_repeated else listed, note):
        await step.urn.future()
    return bool(taken and listed)


def last_listed(name: str) -> list[str] | None:
    """What a step listed when it was last taken, or None if it never was."""
    stored = this_run().state.find(urns.STASH, name)
    return stored["input"] if stored else None
