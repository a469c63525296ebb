"""What a stack's state says of its Kubernetes objects. Secrets stay encrypted throughout."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from tenantry.objects.kinds import dig
from tenantry.objects.model import DECOMMISSION, MANAGER, STACK, Key, key_of

Json = dict[str, Any]

# On every object's inputs. While the state lacks it, Pulumi sees a change and applies the object.
_ALWAYS_SET = "pulumi.com/patchForce"


class Version(NamedTuple):
    """Which object this is, and when tenantry last changed it. Others' edits alter neither."""

    uid: str | None
    applied: str | None


class Recorded(NamedTuple):
    version: Version
    mark: str | None
    is_retained: bool


@dataclass(frozen=True)
class State:
    objects: dict[Key, Recorded]
    cluster_ids: set[str]
    root_urn: str | None
    has_pending_operations: bool


def version_of(metadata: Json) -> Version:
    times = [
        entry.get("time", "")
        for entry in metadata.get("managedFields") or ()
        if entry.get("manager") == MANAGER and entry.get("operation") == "Apply"
    ]
    return Version(metadata.get("uid"), max(times, default=None))


def read_state(exported: str) -> State:
    deployment = json.loads(exported, object_hook=_without_bulk).get("deployment") or {}
    objects, cluster_ids, root_urn = {}, set(), None
    for resource in deployment.get("resources") or ():
        if key := _key(resource):
            mark = resource["inputs"]["metadata"]["annotations"].get(DECOMMISSION)
            version = version_of(dig(resource, "outputs", "metadata") or {})
            objects[key] = Recorded(version, mark, bool(resource.get("retainOnDelete")))
        elif resource["type"] == "pulumi:pulumi:Stack":
            root_urn = resource["urn"]
        elif resource["urn"].endswith("tenantry-cluster-id"):
            cluster_ids.add(dig(resource, "outputs", "output"))
    return State(objects, cluster_ids, root_urn, bool(deployment.get("pending_operations")))


def caught_up(exported: str, due: Collection[Key], kept: Collection[Key]) -> str:
    """A state from which the next `up` applies what is `due`, and deletes nothing that is `kept`.

    A refresh is not enough: it overlooks added keys and list entries, such as a binding's subject,
    and leaves a resource's options alone.
    """
    document = json.loads(exported)
    for resource in document["deployment"]["resources"]:
        key = _key(resource)
        if key in kept:
            resource["retainOnDelete"] = True
        if key in due:
            for inputs in (resource["inputs"], dig(resource, "outputs", "__inputs")):
                (dig(inputs, "metadata", "annotations") or {}).pop(_ALWAYS_SET, None)
    return json.dumps(document)


def _key(resource: Json) -> Key | None:
    is_ours = dig(resource, "inputs", "metadata", "annotations", STACK)
    return key_of(resource["inputs"]) if is_ours and not resource.get("delete") else None


def _without_bulk(found: Json) -> Json:
    """Dropped while parsing, as a large state would otherwise take gigabytes."""
    for name in ("fieldsV1", "__inputs", "spec", "stackTrace", "dependencies"):
        found.pop(name, None)
    return found
