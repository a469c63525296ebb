"""The writes that tenantry makes itself, beside Pulumi, and their dry runs."""

from collections.abc import Callable
from typing import Any

from tenantry.kube.client import ApiError, Client
from tenantry.objects.kinds import dig, gives_access, is_made_by_kubernetes
from tenantry.objects.live import LiveObject
from tenantry.objects.model import DIGEST, MANAGER, Body, Key, KubeObject, kube_object

ATTEMPTS = 8
"""How often a write is tried. Controllers write status all the time, which makes ours conflict."""
_UPDATER = "tenantry-repair"
# The API server gives the second all fields of an object whose managers were wiped.
_CO_OWNERS = (_UPDATER, "before-first-apply")
_APPLY = {"fieldManager": MANAGER, "force": "true"}
_DRY_RUN = {"dryRun": "All"}


def content(body: Body) -> Body:
    """All of an object but its type, its status and most of its metadata.

    Of the metadata, only labels and annotations stay.
    """
    metadata = {field: body["metadata"].get(field) or {} for field in ("labels", "annotations")}
    fields = {k: v for k, v in body.items() if k not in ("apiVersion", "kind", "status")}
    return fields | {"metadata": metadata}


def dry_run_apply(client: Client, obj: KubeObject, body: Body) -> tuple[int, Body]:
    """Tries a body as a deploy would apply it, and returns the API server's status and answer."""
    headers = {"Content-Type": "application/apply-patch+yaml"}
    return client.request("PATCH", client.path_of(obj), body, _APPLY | _DRY_RUN, headers)


def dry_run_create(client: Client, obj: KubeObject, body: Body) -> tuple[int, Body]:
    """Tries to create an object. One that exists is validated before it is found to exist."""
    return client.request("POST", client.path_of(obj).rpartition("/")[0], body, _DRY_RUN)


def dry_run_update(client: Client, path: str, body: Body) -> tuple[int, Body]:
    """Sends a dry-run PUT of a body, and retries with the latest version after a conflict."""
    metadata = {k: v for k, v in body["metadata"].items() if k != "managedFields"}
    for _ in range(ATTEMPTS):
        status, answer = client.request("PUT", path, body | {"metadata": metadata}, _DRY_RUN)
        if status != 409 or not (latest := client.get(path)):
            break
        metadata["resourceVersion"] = latest["metadata"]["resourceVersion"]
    return status, answer


def apply(client: Client, obj: KubeObject, body: Body, manager: str = MANAGER) -> Body:
    """Applies a body as a deploy does, and returns the stored object."""
    query = _APPLY | {"fieldManager": manager}
    return _send(client, obj.key, "PATCH", client.path_of(obj), body, query, "apply-patch+yaml")


def create(client: Client, obj: KubeObject, manager: str) -> None:
    """Creates an object, unless one of its name exists."""
    path = client.path_of(obj).rpartition("/")[0]
    try:
        _send(client, obj.key, "POST", path, obj.body, {"fieldManager": manager})
    except ApiError as error:
        if error.status != 409:
            raise


def edit_metadata(
    client: Client, obj: KubeObject, live: Body, edit: Callable[[Body], Body], manager: str
) -> Body:
    """Sends the merge patch that `edit` makes for a live object's metadata."""
    path, query = client.path_of(obj), {"fieldManager": manager}

    def write(latest: Body) -> Body:
        patch = edit(latest) | {"resourceVersion": latest["metadata"]["resourceVersion"]}
        return _send(client, obj.key, "PATCH", path, {"metadata": patch}, query, "merge-patch+json")

    return _retrying(client, path, live, write)


def update(client: Client, obj: KubeObject, live: Body, edit: Callable[[Body], Body]) -> Body:
    """Stores an edited copy of the live object. Unlike an apply, that can remove any field."""
    path, query = client.path_of(obj), {"fieldManager": _UPDATER}
    return _retrying(
        client, path, live, lambda latest: _send(client, obj.key, "PUT", path, edit(latest), query)
    )


def edit_managers(
    client: Client, obj: KubeObject, live: Body, edit: Callable[[Body], list[Body]]
) -> None:
    """Stores the `managedFields` that `edit` makes of a live object, if they differ."""
    path = client.path_of(obj)

    def write(latest: Body) -> Body:
        entries, metadata = edit(latest), latest["metadata"]
        if entries == (metadata.get("managedFields") or []):
            return latest
        # An empty list would leave them as they are.
        patch = {"managedFields": entries or [{}], "resourceVersion": metadata["resourceVersion"]}
        return _send(client, obj.key, "PATCH", path, {"metadata": patch}, {}, "merge-patch+json")

    _retrying(client, path, live, write)


def without_our_updates(live: Body) -> list[Body]:
    """An object's managers, less those that `update` leaves.

    As co-owners, they would keep a field in the cluster after it leaves the files.
    """
    entries = live["metadata"].get("managedFields") or ()
    return [entry for entry in entries if entry.get("manager") not in _CO_OWNERS]


def delete(client: Client, live: LiveObject, orphan: bool = False) -> None:
    """Deletes an object. Access goes without what it owns, and whatever its finalizers say.

    A binding that waits for a finalizer still grants its role. What Kubernetes would make again
    only loses tenantry's fields, so that the tokens of a `default` account stay valid.
    With `orphan`, any object goes without what it owns.
    """
    if is_made_by_kubernetes(live.key):
        bare = kube_object("v1", live.key.kind, live.key.name, live.key.namespace)
        apply(client, bare, bare.body)
        return
    path = client.path_of(live)
    client.delete(path, live.uid, orphan=orphan or gives_access(live.key))
    for _ in range(ATTEMPTS if gives_access(live.key) else 0):
        left = LiveObject(body) if (body := client.get(path)) else None
        if left is None or left.uid != live.uid or not left.finalizers:
            return
        metadata = left.body["metadata"]
        rest = [name for name in metadata["finalizers"] if name not in left.finalizers]
        patch = {"metadata": {"finalizers": rest, "resourceVersion": metadata["resourceVersion"]}}
        try:
            _send(client, live.key, "PATCH", path, patch, {}, "merge-patch+json")
        except ApiError as error:
            if error.status not in (404, 409):
                raise


def narrow(client: Client, binding: LiveObject, subjects: list[Body]) -> None:
    """Leaves a binding, which was read whole, only these subjects."""
    if not binding.was_applied:
        patch = {"metadata": {"uid": binding.uid}, "subjects": subjects}
        _send(client, binding.key, "PATCH", client.path_of(binding), patch, {}, "merge-patch+json")
        return
    amend(client, binding, subjects=subjects)


def amend(client: Client, live: LiveObject, **fields: Any) -> None:
    """Applies one of our objects, which was read whole, with other top-level fields.

    It leaves out the digest, so that a deploy puts the object back if the files still have it.
    """
    notes = {name: value for name, value in live.annotations.items() if name != DIGEST}
    kept = {field: live.body["metadata"][field] for field in ("name", "namespace", "uid")}
    metadata = kept | {"labels": live.labels, "annotations": notes}
    apply(client, live, live.body | {"metadata": metadata, **fields})


def _retrying(client: Client, path: str, live: Body, write: Callable[[Body], Body]) -> Body:
    """Calls `write` with the live object, and with a fresh copy after each conflict.

    It gives up if the object was recreated, or if more than its status and metadata changed.
    """
    for _ in range(ATTEMPTS - 1):
        try:
            return write(live)
        except ApiError as error:
            latest = client.get(path) if error.status == 409 else None
            if latest is None or _content_and_uid(latest) != _content_and_uid(live):
                raise
            live = latest
    return write(live)


def _content_and_uid(live: Body) -> Body:
    """An object without its status, and with only the UID in place of its metadata."""
    return content(live) | {"metadata": live["metadata"]["uid"]}


def reason_in(answer: Body, key: Key) -> str:
    """Why the API server refused a write, without quoting a Secret.

    A message can quote what was sent, so for a Secret only the fields at fault are named.
    """
    if key[:2] != ("", "Secret"):
        return str(answer.get("message"))
    causes = (each for each in dig(answer, "details", "causes") or () if each.get("field"))
    fields = ", ".join(f"{each['field']} ({each.get('reason')})" for each in causes)
    return fields or str(answer.get("reason") or "it was denied")


def _send(
    client: Client,
    key: Key,
    method: str,
    path: str,
    body: Any,
    query: dict[str, str],
    media: str = "json",
) -> Body:
    """Sends a write, and raises ApiError if it fails."""
    headers = {"Content-Type": f"application/{media}"}
    status, answer = client.request(method, path, body, query, headers)
    if status >= 400:
        raise ApiError(f"the API server answered {status}: {reason_in(answer, key)}", status)
    return answer
