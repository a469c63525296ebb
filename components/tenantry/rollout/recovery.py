"""Compares a stack's state with its cluster, to find what an unfinished run left unrecorded.

It trusts no record of that run, so it serves as well after a killed `pulumi up`, an answer that
the API server never delivered, or a state restored from a backup.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from tenantry.kube.client import Client
from tenantry.kube.identity import WrongCluster, identify
from tenantry.kube.snapshot import OURS, Snapshot
from tenantry.live.dependents import Dependents, read_data
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import cleans_itself_up, gives_access
from tenantry.objects.live import LiveObject
from tenantry.objects.model import EDITABLE, Key
from tenantry.objects.vetting import has_pulumis_key
from tenantry.plan.lifecycle import Lifecycle, Removal
from tenantry.plan.removals import Leaving, Remaining, decide, is_left_on_purpose
from tenantry.rollout.state import State


@dataclass
class StateGaps:
    """The objects on which a stack's state and its cluster disagree."""

    changed: set[Key] = field(default_factory=set)
    """Applied or recreated since the state was saved."""
    gone: set[Key] = field(default_factory=set)
    """In the state, and not in the cluster."""
    unrecorded: dict[Key, LiveObject] = field(default_factory=dict)
    """Applied by this stack, not in its state, and not left behind on purpose."""
    unrefreshed: list[str] = field(default_factory=list)
    """The URNs that a refresh must skip: finished Jobs, and objects that Pulumi cannot read."""
    has_pending_operations: bool = False

    @property
    def needs_refresh(self) -> bool:
        return bool(self.changed or self.gone or self.has_pending_operations)


def read_ours(client: Client) -> Snapshot:
    """Lists what tenantry manages in a cluster, of every kind that may be listed."""
    snapshot = Snapshot(client)
    snapshot.read(client.all_resources(), selector=OURS, optional=True)
    return snapshot


def find_gaps(
    client: Client, state: State, stamp: str, rendering: Rendering, ours: Snapshot | None = None
) -> StateGaps:
    """Compares the state of the stack that `stamp` names with what its cluster holds.

    It finds no gaps if the client has reached another cluster than the one in the state.
    `ours` is what `read_ours` gave, if that was asked while the state was read.
    """
    identity = identify(client)
    try:
        for cluster_id in state.cluster_ids:
            identity.require(cluster_id)
    except WrongCluster:
        # The program refuses it, unless it was rebuilt. A refresh would empty the state first.
        return StateGaps()

    snapshot = ours or read_ours(client)
    lifecycle = Lifecycle(rendering.catalog, rendering.objects, snapshot)
    # The files also have other stacks' tenants, which the state tells from this one's.
    remaining = Remaining((obj for obj in rendering.objects if obj.key in state.objects), snapshot)
    unlisted = {resource.group_kind for resource in snapshot.unlisted}
    undiscovered = {version.partition("/")[0] for version in client.undiscovered}
    listed = (k for k in state.objects if k[:2] not in unlisted and k.group not in undiscovered)
    gaps = StateGaps(has_pending_operations=state.has_pending_operations)
    unseen = {key for key in listed if not snapshot.get(key)}
    # A tenant may have taken only our label off, and another component's object may have none.
    snapshot.read_each(
        state.objects[key].inputs
        for key in unseen
        if EDITABLE in state.objects[key].inputs.labels or key in state.beside_files
    )
    jobs = {obj.key for obj in rendering.objects if obj.key in unseen and cleans_itself_up(obj)}
    jobs |= {k for k in unseen & state.beside_files if k.kind == "Job" and not snapshot.get(k)}
    unreadable = {
        live.key for live in snapshot if has_pulumis_key(live.body)
    } & state.objects.keys()
    gaps.unrefreshed = [state.objects[key].urn for key in jobs | unreadable]
    gaps.gone = {key for key in unseen - jobs if not snapshot.get(key)}
    recorded = {
        live.key: each for key, each in state.objects.items() if (live := snapshot.get(key))
    }
    for live in (each for each in snapshot if each.stack == stamp and not each.terminating):
        if live.key in recorded:
            # A Secret's revision is encrypted here. The program sees it, and applies it again.
            revision = recorded[live.key].revision
            if revision.uid and revision != live.revision:
                gaps.changed.add(live.key)
        elif live.was_applied and not is_left_on_purpose(live, lifecycle, remaining):
            gaps.unrecorded[live.key] = live
    return gaps


def prunable(
    client: Client, unrecorded: Collection[LiveObject], rendering: Rendering
) -> list[LiveObject]:
    """Picks the `unrecorded` objects that `--prune` deletes.

    Each is in no file, may go by its mark, and either gives access or neither holds nor owns data.
    """
    catalog, snapshot = rendering.catalog, Snapshot(client)
    in_files = {obj.key for obj in rendering.objects}
    # A cluster-wide object has no namespace in the cluster, even if its manifest names one.
    names = {key._replace(namespace="") for key in in_files}
    orphans = [live for live in unrecorded if live.key not in in_files and live.key not in names]
    if orphans:
        read_data(snapshot, catalog)
    dependents = Dependents(snapshot, catalog)
    decisions = decide(
        [Leaving(live, None) for live in orphans],
        Lifecycle(catalog, rendering.objects, snapshot),
        Remaining(rendering.objects, snapshot),
        dependents.taken_with,
    )
    doomed = (live for live in orphans if decisions[live.key].removal is Removal.DELETE)
    return [
        live
        for live in doomed
        if gives_access(live.key)
        or not (catalog.holds_data(live.key) or dependents.taken_with(live))
    ]
