"""Warns of the data that a deploy deletes, and of the data that is marked to go later."""

from collections.abc import Collection

from tenantry.errors import Problem
from tenantry.kube.client import Client
from tenantry.kube.snapshot import Snapshot
from tenantry.live.preflight.model import Preflight, Proposal
from tenantry.objects.catalog import Catalog
from tenantry.objects.kinds import gives_access, is_made_by_kubernetes
from tenantry.objects.model import namespace_key
from tenantry.text import some

_NAMES_SHOWN = 5
_FLEETING = {"Event", "Endpoints", "EndpointSlice", "Lease", "PodMetrics"}


def add_loss_notices(proposal: Proposal, result: Preflight) -> None:
    """Adds a notice for each object with data that the deploy deletes, or that has a mark."""
    stopped = (each.teardown for each in result.finalizations if each.is_stopped)
    doomed = result.doomed - {obj.key for teardown in stopped for obj in teardown.needed}
    catalog = proposal.selection.rendering.catalog
    for key in sorted(doomed):
        stands_alone = not (catalog.holds_data(key) or namespace_key(key.namespace) in doomed)
        live = result.snapshot.get(key) if stands_alone and not gives_access(key) else None
        if owned := result.dependents.seen_with(live) if live else []:
            names = some(sorted(str(each.key) for each in owned), _NAMES_SHOWN)
            result.notices.append(Problem(f"this deploy deletes {key}, and with it {names}"))
    deleted = {key: ("this deploy deletes it", ()) for key in doomed if catalog.holds_data(key)}
    marked = {}
    for obj in proposal.selection.objects:
        mark = obj.mark if catalog.holds_data(obj.key) else None
        if mark == "delete":
            marked[obj.key] = ("removing it from the files will delete it", obj.origin)
        elif mark == "keep" and obj.key.kind == "Namespace":
            message = "is marked to be kept: when it leaves the files, it stays in the cluster"
            result.standing.append(Problem(f"{obj.key} {message}", obj.origin))
        elif mark == "release":
            message = (
                "is marked for release: when it leaves the files, it stays with its workloads, "
                "and loses tenantry's members and policies"
            )
            result.standing.append(Problem(f"{obj.key} {message}", obj.origin))
    outlooks = deleted | marked
    contents = _irreplaceable_contents(
        result.snapshot.client, catalog, {key.name for key in outlooks if key.kind == "Namespace"}
    )
    for key, (outlook, path) in outlooks.items():
        told = result.notices if key in deleted else result.standing
        start = f"{key} is marked for deletion, and {outlook}"
        if key.kind == "Namespace":
            held = contents.get(key.name) or "nothing but what tenantry manages"
            told.append(Problem(f"{start}. Lost with it: {held}", path))
        elif namespace_key(key.namespace) not in (deleted if key in deleted else outlooks):
            told.append(Problem(f"{start}, with all it holds", path))


def _irreplaceable_contents(
    client: Client, catalog: Catalog, namespaces: Collection[str]
) -> dict[str, str]:
    """Lists, for each namespace, the objects that a deploy could not bring back."""
    if not namespaces:
        return {}
    kinds = [r for r in client.all_resources() if r.namespaced and r.kind not in _FLEETING]
    only = next(iter(namespaces)) if len(namespaces) == 1 else ""
    names: dict[str, dict[str, list[str]]] = {}
    snapshot = Snapshot(client)
    snapshot.read(kinds, namespace=only, optional=True)
    unseen = [resource.kind for resource in snapshot.unlisted] + [*client.undiscovered]
    for live in snapshot:
        _, kind, namespace, name = live.key
        derived = live.stack or live.owners
        comes_back = derived and not catalog.holds_data(live.key)
        comes_back = comes_back or is_made_by_kubernetes(live.key)
        if namespace in namespaces and not comes_back:
            names.setdefault(namespace, {}).setdefault(kind, []).append(name)
    rest = (
        [f"any {some(sorted(unseen), _NAMES_SHOWN)}, which could not be listed"] if unseen else []
    )
    contents = {}
    for namespace in namespaces:
        by_kind = sorted(names.get(namespace, {}).items())
        contents[namespace] = "; ".join(
            [f"{kind} {some(found, _NAMES_SHOWN)}" for kind, found in by_kind] + rest
        )
    return contents
