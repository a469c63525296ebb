"""Compares a stack's state with its cluster, to find what an unfinished run left unrecorded.

It trusts no record of that run, so it serves as well after a killed `pulumi up`, an answer that
the API server never delivered, or a state restored from a backup.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from tenantry.live.client import CONNECTIONS, ApiError, Client, Json, Resource
from tenantry.live.inventory import LiveObject
from tenantry.objects.kinds import holds_data, is_crd
from tenantry.objects.model import ADDON, MANAGED_BY, MANAGER, Key
from tenantry.rollout.state import State, version_of

_OURS = f"{MANAGED_BY}={MANAGER}"


class Stray(NamedTuple):
    """A live object that bears this stack's stamp, and that its state does not know."""

    live: LiveObject
    resource: Resource
    beside_kept: bool = False
    """Whether a kept namespace, which may rely on the shared half, is on the cluster."""

    @property
    def path(self) -> str:
        return self.resource.path(self.live.key.namespace, self.live.key.name)

    @property
    def is_retained(self) -> bool:
        """Whether a deploy would have left it behind on purpose."""
        key = self.live.key
        is_addon_data = holds_data(key) and ADDON in self.live.labels and not self.live.mark
        serves_the_kept = self.beside_kept and not self.live.tenant
        return self.live.mark == "keep" or is_crd(key) or is_addon_data or serves_the_kept

    @property
    def is_disposable(self) -> bool:
        return not (self.is_retained or holds_data(self.live.key))


@dataclass(frozen=True)
class Survey:
    changed: set[Key] = field(default_factory=set)
    """Applied or recreated since the state was saved."""
    gone: set[Key] = field(default_factory=set)
    strays: Mapping[Key, Stray] = field(default_factory=dict)
    has_pending_operations: bool = False

    @property
    def needs_refresh(self) -> bool:
        return bool(self.changed or self.gone or self.has_pending_operations)


def survey(client: Client, state: State, stamp: str) -> Survey:
    system = client.get("/api/v1/namespaces/kube-system") or {}
    if state.cluster_ids - {system.get("metadata", {}).get("uid")}:
        # The program refuses the wrong cluster. A refresh against it would empty the state first.
        return Survey()

    resources = [resource for resource in client.all_resources() if "list" in resource.verbs]
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        listings = list(pool.map(lambda resource: _listed(client, resource), resources))

    changed, strays, unseen, any_kept = set(), {}, set(state.objects), False
    for resource, items in zip(resources, listings, strict=True):
        kind = (resource.api_version.rpartition("/")[0], resource.kind)
        if items is None:
            unseen = {key for key in unseen if key[:2] != kind}
        for metadata in items or ():
            live = LiveObject(Key(*kind, metadata.get("namespace", ""), metadata["name"]), metadata)
            version = version_of(metadata)
            any_kept |= live.mark == "keep" and resource.kind == "Namespace"
            if recorded := state.objects.get(live.key):
                unseen.discard(live.key)
                if version != recorded.version and live.stack == stamp:
                    changed.add(live.key)
            # Controllers copy the stamp, as to a ReplicaSet, but tenantry never applied those.
            elif live.stack == stamp and version.applied and not live.terminating:
                strays[live.key] = Stray(live, resource)
    strays = {key: stray._replace(beside_kept=any_kept) for key, stray in strays.items()}
    return Survey(changed, unseen, strays, state.has_pending_operations)


def _listed(client: Client, resource: Resource) -> list[Json] | None:
    """None if the deployer may not list this kind, or its API is down."""
    try:
        items = client.list(resource.path(), _OURS, metadata_only=True)
    except ApiError:
        return None
    for item in items:
        for entry in item["metadata"].get("managedFields") or ():
            entry.pop("fieldsV1", None)
    return [item["metadata"] for item in items]


def delete(client: Client, stray: Stray) -> None:
    """Only if it is still the object that was surveyed."""
    seen = {"uid": stray.live.metadata["uid"]}
    status, answer = client.request("DELETE", stray.path, {"preconditions": seen})
    if status >= 400 and status != 404:
        raise ApiError(f"cannot delete {stray.live.key}: {answer.get('message')}", status)
