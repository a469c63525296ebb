"""The steps of a deploy that raise and lift fences, and that release namespaces."""

from collections.abc import Collection

import pulumi

from tenantry.components.support import messages, urns
from tenantry.components.support.checks import Checked
from tenantry.components.support.declared import this_run
from tenantry.components.support.deletions import declare_step, take_step
from tenantry.components.support.engine import stack_stamp, wait_for
from tenantry.components.support.root import Root
from tenantry.errors import TenantryError
from tenantry.live import fences
from tenantry.live.preflight.model import Preflight
from tenantry.live.release import release
from tenantry.objects.model import Key, namespace_key
from tenantry.objects.namespace import FENCE
from tenantry.plan.holds import HELD


def change_fences(root: Root, preflight: Preflight) -> None:
    """Lifts the fences that go under audit, and starts raising those that come out of it."""
    client = preflight.snapshot.client

    async def change() -> None:
        fences.lift(client, preflight.lifted.values())
        for policies in preflight.raised.values():
            fences.start_raising(client, policies, stack_stamp())

    listed = [f"{key} {live.uid}" for key, live in preflight.lifted.items()]
    raised = filter(None, (preflight.snapshot.get(namespace_key(n)) for n in preflight.raised))
    listed += (f"{live.key} at {live.body['metadata']['resourceVersion']}" for live in raised)
    step = declare_step(root.name_for("tenantry-fences"), sorted(listed), change)
    if step and listed:
        wait_for(step.urn, root.component)
    _replace_lifted(root, preflight)


def _replace_lifted(root: Root, preflight: Preflight) -> None:
    """Declares an empty component in place of each part of a fence that an audit has lifted.

    Pulumi deletes nothing that its state protects, but it does replace that once the program has
    taken the protection off. The component stays until the audit ends, so previews stay empty.
    """
    spared = {each.urn for each in preflight.spared}
    for namespace in sorted(preflight.audited):
        for group, kind, name in FENCE:
            key, own = Key(group, kind, namespace, name), f"{root.prefix}{namespace}/{kind}"
            stored = preflight.stored.get(key)
            is_in_state = f"{root.type_path}{urns.LIFTED}::{own}" in this_run().state.outputs
            if is_in_state or (stored and key not in preflight.held and stored.urn not in spared):
                aliases = [stored.urn] if stored and not is_in_state else None
                opts = pulumi.ResourceOptions(parent=root.component, aliases=aliases, protect=False)
                pulumi.ComponentResource(urns.LIFTED, own, None, opts)


async def release_namespaces(
    root: Root, checked: Checked, preflight: Preflight, declared: Collection[Key]
) -> dict[str, str]:
    """Releases the namespaces that have left, and returns the error for each that is not finished.

    `declared` has all the program's objects. What has only passed to a later component stays.
    """
    names = sorted(name for name in preflight.released if namespace_key(name) not in declared)
    if not await take_step(root.name_for("tenantry-releases"), names):
        return {}
    client, catalog = preflight.snapshot.client, checked.selection.rendering.catalog
    try:
        errors = release(client, catalog, names, preflight.stacks, preflight.leaving)
    except TenantryError as error:  # It must not end the deploy for the other tenants.
        errors = {name: f"{namespace_key(name)} is not released: {error}" for name in names}
    return {name: messages.redacted(f"{HELD}{error}") for name, error in errors.items()}
