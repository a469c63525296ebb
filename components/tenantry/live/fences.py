"""Raises and lifts the fences of namespaces whose workloads are running, in an order that is safe.

Pulumi would create or delete a namespace's policies side by side. `plan/fences.py` says why not.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from tenantry.errors import Refusal
from tenantry.kube.client import ApiError, Client
from tenantry.kube.snapshot import Snapshot
from tenantry.live import writes
from tenantry.objects.cilium import is_twin
from tenantry.objects.live import LiveObject
from tenantry.objects.model import APPLIED_AS, STACK, KubeObject, with_metadata
from tenantry.plan.fences import allowing_all_of, default_deny_key, is_policy, lifting_order

_SECONDS_TO_GO = 30


def start_raising(client: Client, policies: Sequence[KubeObject], stack: str) -> None:
    """Closes a namespace to all that its coming `policies` do not allow, in one write.

    That has no digest, so the deploy then applies the real default-deny policy over it. Cilium's
    twins come before it, as they only allow.
    """
    deny = next(each for each in policies if each.key == default_deny_key(each.key.namespace))
    merged = allowing_all_of(each for each in policies if is_policy(each.key))
    for obj in (*filter(is_twin, policies), deny.but(body=deny.body | {"spec": merged})):
        stamp = {STACK: stack, APPLIED_AS: obj.key.path}
        writes.apply(client, obj, with_metadata(obj.body, annotations=stamp))


def lift(client: Client, restrictions: Collection[LiveObject]) -> None:
    """Deletes the policies, quotas and LimitRanges of any namespaces, and nothing that they own."""
    whole = Snapshot(client)
    whole.read_each(live for live in restrictions if is_policy(live.key))
    by_namespace = defaultdict(list)
    for live in whole:
        by_namespace[live.key.namespace].append(live)
    for namespace, policies in by_namespace.items():
        if (deny := whole.get(default_deny_key(namespace))) and len(policies) > 1:
            # A tenant can edit some of them, and must not be able to stop a deploy that way.
            with suppress(ApiError):
                writes.amend(client, deny, spec=allowing_all_of(policies))

    for wave in range(3):
        doomed = [live for live in restrictions if lifting_order(live) == wave]
        for live in doomed:
            writes.delete(client, live, orphan=True)
        _await_deletion(client, (live for live in doomed if not live.is_editable))


def _await_deletion(client: Client, doomed: Iterable[LiveObject]) -> None:
    """Waits for the garbage collector to let go of objects, which are in force until then."""
    for live in doomed:
        deadline = time.monotonic() + _SECONDS_TO_GO
        while (body := client.get(client.path_of(live))) and LiveObject(body).uid == live.uid:
            if time.monotonic() > deadline:
                raise Refusal(f"{live.key} {LiveObject(body).awaited_deletion}; try again")
            time.sleep(0.05)
