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
from tenantry.objects.live import LiveObject
from tenantry.objects.model import APPLIED_AS, STACK, KubeObject, with_metadata
from tenantry.plan.fences import allowing_all_of, default_deny_key, is_policy

_SECONDS_TO_GO = 30


def start_raising(client: Client, policies: Sequence[KubeObject], stack: str) -> None:
    """Closes a namespace to all that its coming `policies` do not allow, in one write.

    That has no digest, so the deploy then applies the real default-deny policy over it.
    """
    deny = next(each for each in policies if each.key == default_deny_key(each.key.namespace))
    body = with_metadata(deny.body, annotations={STACK: stack, APPLIED_AS: deny.key.path})
    writes.apply(client, deny, body | {"spec": allowing_all_of(policies)})


def lift(client: Client, restrictions: Collection[LiveObject]) -> None:
    """Deletes the policies, quotas and LimitRanges of any namespaces, and nothing that they own.

    A quota goes before a LimitRange, without whose defaults it would refuse pods.
    """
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

    def is_last(live: LiveObject) -> bool:
        return live.key.kind == "LimitRange" or live.key == default_deny_key(live.key.namespace)

    for wave in (False, True):
        doomed = [live for live in restrictions if is_last(live) == wave]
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
