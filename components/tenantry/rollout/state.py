"""Reads what `pulumi stack export` prints."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tenantry.components.support import urns
from tenantry.components.support.platform import TEAM
from tenantry.kube.identity import STASH
from tenantry.objects.kinds import dig
from tenantry.objects.live import Revision, revision_of
from tenantry.objects.model import STACK, Body, Key, KubeObject, key_of
from tenantry.spec.secret import Secret

_UNUSED_CONTENT = ("spec", "dependencies", "fieldsV1", "__inputs", "stackTrace")


class Recorded(NamedTuple):
    """What the state holds of one object."""

    inputs: KubeObject
    """The object as it was applied, with a `Secret` in place of whatever is encrypted."""
    revision: Revision
    urn: str


@dataclass
class State:
    """What a stack's state says of its cluster, and of the objects that tenantry deployed."""

    objects: dict[Key, Recorded] = field(default_factory=dict)
    beside_files: set[Key] = field(default_factory=set)
    """The objects of the components that the program has beside `deploy_stack()`."""
    cluster: str | None = None
    """The cluster's name in the fleet."""
    team: str | None = None
    """The `stack` of its tenants, if it was last deployed as a team stack."""
    cluster_ids: set[str] = field(default_factory=set)
    root_urn: str | None = None
    has_pending_operations: bool = False


def read_state(exported: str, with_content: bool = False) -> State:
    """Parses an exported state.

    A large one would take gigabytes, so objects lose their `spec` unless `with_content` is set.
    """
    dropped = () if with_content else _UNUSED_CONTENT

    def slimmed(found: Body) -> Body | Secret:
        """Drops a JSON object's unused keys as it is parsed, and makes ciphertext a `Secret`."""
        for name in dropped:
            found.pop(name, None)
        return Secret() if "ciphertext" in found else found

    return state_of(json.loads(exported, object_hook=slimmed).get("deployment") or {})


def is_resource(found: Body) -> bool:
    """Whether a JSON object is one of the state's resources, and not data that has their keys."""
    is_urn = "urn" in found and str(found["urn"]).startswith("urn:pulumi:")
    return is_urn and isinstance(found.get("custom"), bool)


def state_of(deployment: Body) -> State:
    """Picks what tenantry needs from a parsed deployment."""
    state = State(has_pending_operations=bool(deployment.get("pending_operations")))
    for resource in deployment.get("resources") or ():
        outputs = resource.get("outputs")
        if key := _key_if_ours(resource):
            # So that a Secret counts the same whether or not the export was decrypted.
            is_secret = "metadata" in (resource.get("additionalSecretOutputs") or ())
            revision = revision_of(None if is_secret else outputs)
            state.objects[key] = Recorded(KubeObject(resource["inputs"]), revision, resource["urn"])
        elif resource["type"] == "pulumi:pulumi:Stack":
            state.root_urn, state.cluster = resource["urn"], dig(outputs, "cluster")
            state.team = dig(outputs, TEAM)
        elif resource["urn"].endswith(STASH):
            state.cluster_ids.add(dig(outputs, "output"))
    state.beside_files = _beside_files(deployment.get("resources") or (), state.cluster)
    return state


def _beside_files(resources: Iterable[Body], cluster: str | None) -> set[Key]:
    """The keys of the objects that are not below the `Cluster` which `deploy_stack()` creates.

    That one has no parent, and is named as the cluster, which a first run exports only at its end.
    A state lists each resource after its parent.
    """
    of_files: set[str] = set()
    beside = set()
    for resource in resources:
        types, _, name = resource["urn"].split("::", 2)[-1].partition("::")
        is_root = types == urns.CLUSTER and cluster in (None, name)
        if is_root or resource.get("parent") in of_files:
            of_files.add(resource["urn"])
        elif key := _key_if_ours(resource):
            beside.add(key)
    return beside


def _key_if_ours(resource: Body) -> Key | None:
    """The key of a resource's object, if tenantry applied it and it is not being replaced."""
    is_ours = dig(resource, "inputs", "metadata", "annotations", STACK)
    return key_of(resource["inputs"]) if is_ours and not resource.get("delete") else None
