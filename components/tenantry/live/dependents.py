"""Finds the data that Kubernetes deletes together with an object."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from tenantry.kube.client import ApiError
from tenantry.kube.snapshot import OURS, Snapshot
from tenantry.objects.catalog import Catalog
from tenantry.objects.kinds import CRD, DATA_KINDS
from tenantry.objects.live import LiveObject
from tenantry.objects.model import KubeObject, kube_object
from tenantry.plan.data import UnknownData, must_outlive
from tenantry.plan.lifecycle import is_namespace

_STORES_NOTHING = "metrics.k8s.io"
"""How the names of the metrics APIs end. They are often down, and no object is applied to them."""


def read_data(
    snapshot: Snapshot, catalog: Catalog, namespace: str = "", *, as_owner: bool = False
) -> None:
    """Adds the objects that hold data. With `as_owner`, no Namespace but `namespace` is read.

    An operator's kind is skipped if the caller may not list it. One whose API is down is noted in
    the snapshot's `outages`, and stops only a deletion.
    """
    find = snapshot.client.find_resource
    if as_owner:
        snapshot.read_each([kube_object("v1", "Namespace", namespace)])
    namespaces = None if as_owner else find("", "Namespace")
    snapshot.read([namespaces, find("", "PersistentVolumeClaim")], namespace=namespace)
    of_operators = []
    for kind in sorted(catalog.data_kinds - DATA_KINDS):
        try:
            of_operators.append(find(*kind, optional=True))
        except ApiError as error:
            if error.is_outage:
                snapshot.outages[kind] = error
    snapshot.read(of_operators, namespace=namespace, optional=True)


class Dependents:
    """Follows owner references up from the data in a snapshot, after `read_data`."""

    def __init__(self, snapshot: Snapshot, catalog: Catalog, namespace: str = "") -> None:
        """A `namespace` limits the search for kept objects to it. Without one, all are searched."""
        self._snapshot, self._catalog, self._namespace = snapshot, catalog, namespace
        self._read_owner = cache(self._owner)
        self._owned_in = cache(self._data_by_owner)
        self._owner_outages: dict[str, ApiError] = {}
        """For a namespace, why some owner of its data could not be read."""
        self._kept_outages: list[ApiError] = []

    def taken_with(self, obj: KubeObject) -> list[LiveObject]:
        """The data that a live object owns, directly or not, or that a namespace holds.

        It raises UnknownData if an API is down that may have some of that data.
        """
        found = self.seen_with(obj)
        for outage in self._outages(obj):
            raise UnknownData(f"an API that may have data which goes with it is down: {outage}")
        return found

    def seen_with(self, obj: KubeObject) -> list[LiveObject]:
        """As `taken_with`, but only as far as the APIs that answer show."""
        uid = obj.body["metadata"].get("uid")
        owned = self._owned_in(obj.key.namespace) if obj.key.namespace else self._owned_anywhere
        found = list(owned.get(uid, ()))
        if is_namespace(obj.key):
            found += self._data_in.get(obj.key.name, ())
            found += (e for e in self._kept_in.get(obj.key.name, ()) if must_outlive(obj, e))
        return list({live.key: live for live in found}.values())

    @cached_property
    def _owned_anywhere(self) -> dict[str, list[LiveObject]]:
        """The data of all namespaces by its owners, since a cluster-wide one may own any of it."""
        owned: dict[str, list[LiveObject]] = defaultdict(list)
        for namespace in {"", *self._data_in}:
            for uid, data in self._owned_in(namespace).items():
                owned[uid] += data
        return owned

    def _outages(self, obj: KubeObject) -> Iterator[ApiError]:
        """Yields the failures that may have hidden data which goes with an object."""
        down = self._snapshot.outages
        yield from (down[kind] for kind in sorted(down) if kind in self._catalog.data_kinds)
        if not is_namespace(obj.key):
            searched = [obj.key.namespace] if obj.key.namespace else self._owner_outages
            yield from filter(None, map(self._owner_outages.get, searched))
        elif not obj.tenant:
            # No mark keeps an object in a tenant's namespace, so any other API may be down then.
            yield from self._kept_outages

    @cached_property
    def _data_in(self) -> dict[str, list[LiveObject]]:
        return _by_namespace(live for live in self._snapshot if self._catalog.holds_data(live.key))

    @cached_property
    def _kept_in(self) -> dict[str, list[LiveObject]]:
        """What tenantry applied with a mark, of any kind. Earlier deploys may have left it."""
        ours = Snapshot(self._snapshot.client)
        kinds = [each for each in ours.client.all_resources() if each.namespaced]
        ours.read(kinds, namespace=self._namespace, selector=OURS, optional=True)
        self._kept_outages += ours.outages.values()
        for version, error in ours.client.undiscovered.items():
            if error.is_outage and not version.partition("/")[0].endswith(_STORES_NOTHING):
                self._kept_outages.append(error)
        return _by_namespace(o for o in ours if o.was_applied and (o.mark or o.has_helms_keep))

    def _volumes_and_crds(self) -> list[LiveObject]:
        """Reads the cluster-wide data that preflight has no other use for."""
        found = Snapshot(self._snapshot.client)
        kinds = [found.client.find_resource(*kind) for kind in (("", "PersistentVolume"), CRD)]
        found.read(kinds, optional=True)
        found.require_no_outage("", CRD[0])
        return [live for live in found if not live.terminating]

    def _data_by_owner(self, namespace: str) -> dict[str, list[LiveObject]]:
        """Indexes one namespace's data by the UID of each of its owners, and of theirs."""
        owned = defaultdict(list)
        more = [] if namespace else self._volumes_and_crds()
        for data in (*self._data_in.get(namespace, ()), *more):
            for uid in self.owners_above(data):
                owned[uid].append(data)
        return owned

    def owners_above(self, data: LiveObject) -> Iterator[str]:
        """Yields the UID of each direct and indirect owner once."""
        seen, to_visit = set(), [data]
        while to_visit:
            for reference in to_visit.pop().owners:
                kind = reference["apiVersion"].rpartition("/")[0], reference["kind"]
                # A pod's claim is an ephemeral volume, which is made anew with each pod.
                if reference["uid"] in seen or kind == ("", "Pod"):
                    continue
                seen.add(reference["uid"])
                yield reference["uid"]
                owner = self._read_owner(*kind, data.key.namespace, reference["name"])
                if owner and owner.uid == reference["uid"]:
                    to_visit.append(owner)

    def _owner(self, group: str, kind: str, namespace: str, name: str) -> LiveObject | None:
        """Reads an owner, or gives None if it is gone or cannot be read.

        Tenants write owner references, so none may be able to stop a deploy by what it names. Only
        an API that is down is noted, and holds up what may be the next owner.
        """
        if name in (".", ".."):  # No object has these names, and a URL would resolve them.
            return None
        client = self._snapshot.client
        try:
            resource = client.find_resource(group, kind, optional=True)
            body = client.get(resource.path(namespace, name), optional=True) if resource else None
        except ApiError as error:
            if error.is_outage:
                self._owner_outages[namespace] = error
            return None
        return LiveObject(body) if body else None


def _by_namespace(objects: Iterable[LiveObject]) -> dict[str, list[LiveObject]]:
    """Groups the objects that are not being deleted already."""
    found = defaultdict(list)
    for live in objects:
        if not live.terminating:
            found[live.key.namespace].append(live)
    return dict(found)
