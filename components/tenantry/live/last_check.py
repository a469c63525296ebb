"""Asks the cluster, just before Pulumi deletes some objects, whether they may go, and makes way.

`pulumi destroy` runs no program, and deletes by name whatever its state lists.
"""

import asyncio
from collections.abc import Collection, Iterator, Mapping, Sequence

from tenantry.errors import Refusal
from tenantry.kube.client import Client
from tenantry.kube.snapshot import Snapshot
from tenantry.live.dependents import Dependents, read_data
from tenantry.live.finalizers import Finalizers, read_crds
from tenantry.objects.catalog import Catalog
from tenantry.objects.kinds import RBAC
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Key
from tenantry.plan.finalizers import Consent, namespace_marks
from tenantry.plan.lifecycle import Lifecycle, Removal, is_namespace
from tenantry.plan.removals import Decision, Leaving, Remaining, decide, why_foreign
from tenantry.plan.teardowns import crds_by_operator, find_teardowns, may_tear_down


def clear_the_way(
    client: Client,
    catalog: Catalog,
    stacks: Collection[str],
    stored: Sequence[LiveObject],
    crds: Mapping[str, Collection[str]],
    as_owner: bool = False,
) -> None:
    """Raises Refusal unless each object may go, and the finalizers that need them have finished.

    `stored` is what the state lists. `crds` has the kinds of operators that the catalog may lack.
    """
    namespaces = {obj.key.namespace for obj in stored} - {""}
    is_tenants = all(obj.tenant for obj in stored)
    only = namespaces.pop() if len(namespaces) == 1 and is_tenants else ""
    kinds, snapshot = {obj.key[:2] for obj in stored}, Snapshot(client)
    read_data(snapshot, catalog, only, as_owner=as_owner)
    snapshot.read([client.find_resource(*kind) for kind in kinds], namespace=only)

    leaving = [
        Leaving(live, obj, why_foreign(live, obj, stacks, catalog.holds_data(obj.key)))
        for obj in stored
        if (live := snapshot.get(obj.key)) and not live.terminating
    ]
    lifecycle, dependents = Lifecycle(catalog, (), snapshot), Dependents(snapshot, catalog, only)
    decisions = decide(leaving, lifecycle, Remaining((), snapshot), dependents.taken_with)
    if reasons := list(dict.fromkeys(_objections(decisions, snapshot, is_tenants))):
        raise Refusal(
            "these must stay:",
            *(f"  {line}" for line in reasons),
            "Mark them `delete` and deploy that, or take them out of "
            "the files and run `pulumi up`, which says how to go on.",
        )
    going = [each.obj for each in leaving if decisions[each.obj.key].removal is Removal.DELETE]
    doomed, marks = {obj.key for obj in going}, namespace_marks(snapshot, ())
    if not as_owner and any(map(may_tear_down, going)):
        consent = Consent(lifecycle, dependents.taken_with, stacks, doomed, (), marks)
        _finish_finalizers(snapshot, catalog, consent, crds)


def _objections(
    decisions: Mapping[Key, Decision], snapshot: Snapshot, is_tenants: bool
) -> Iterator[str]:
    """Says of each object that must not be deleted why not."""
    for key, decision in decisions.items():
        if decision.removal is not Removal.DELETE and decision.reason:
            yield f"{key}: {decision.reason}"
    for live in snapshot if not is_tenants else ():
        if is_namespace(live.key) and live.tenant and live.mark not in ("delete", "release"):
            yield f"the shared half: the tenant {live.tenant} relies on it"


def _finish_finalizers(
    snapshot: Snapshot, catalog: Catalog, consent: Consent, crds: Mapping[str, Collection[str]]
) -> None:
    """Deletes the objects whose finalizers need what is doomed, or raises Refusal."""
    # An add-on's roles tell which kinds it serves, so those are read whole.
    snapshot.read_each([o for o in snapshot if o.addon and o.key[:2] == (RBAC, "ClusterRole")])
    going = [live for live in snapshot if live.key in consent.doomed]
    known = [*(live for live in snapshot if is_namespace(live.key)), *read_crds(snapshot.client)]
    teardowns = find_teardowns(going, known, {**crds_by_operator(catalog, known), **crds})
    if not teardowns:
        return
    finalizers = Finalizers(snapshot, catalog, teardowns, consent)
    if not any(each.problems for each in finalizers.pending):
        asyncio.run(finalizers.finish([e for e in finalizers.pending if e.verdict.awaited]))
    if problems := [problem for each in finalizers.pending for problem in each.problems]:
        raise Refusal(problems)
