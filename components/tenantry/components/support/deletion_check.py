"""The DeletionCheck: a resource that asks the cluster before Pulumi may delete what it depends on.

It also lets the finalizers finish that need those objects, and releases a namespace marked so.
It is a dynamic resource, since nothing else runs under `pulumi destroy`: a delete hook would make
that command fail without `--run-program`. The state names `Provider` by its module and class, and
holds `DeletionCheck`'s inputs, so all of those are frozen.
"""

import json
import sys
from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi import dynamic

from tenantry.errors import Refusal

_WAY_OUT = (
    "Pulumi has deleted nothing behind this check. To skip it, take it out of the state with "
    "`pulumi state delete --target-dependents`"
)


class Refused(Exception):
    """A refusal. It claims the module `builtins`, so that Pulumi prints only its own name."""

    __module__ = "builtins"


class Provider(dynamic.ResourceProvider):
    """Stores its inputs, and refuses its own deletion where the cluster objects."""

    serialize_as_secret_always = False

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult("check", props)

    def update(
        self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]
    ) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_news)

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        # This process is the provider's alone, and would print a refusal with a traceback.
        sys.tracebacklimit = 0
        try:
            if _props["objects"] or _props.get("release"):
                _require_consent(_props)
        except Refusal as error:
            raise Refused(f"{error}\n{_WAY_OUT}") from None


class DeletionCheck(dynamic.Resource, module="tenantry", name="DeletionCheck"):
    """Stands before some objects that Pulumi would delete, and so is deleted before them."""

    def __init__(
        self,
        name: str,
        objects: Sequence[pulumi.Input[str]],
        cluster: dict[str, Any],
        opts: pulumi.ResourceOptions,
    ) -> None:
        """:param objects: The manifests' metadata as JSON. With none, it objects to nothing.
        :param cluster: `uid`, `context`, `kubeconfig`, `stacks` and `dataKinds`. With a
            `namespace`, the UID is that one's, and nothing outside it is read. `crds` may name
            the CRDs of each operator, and `release` a namespace to release.
        """
        secret = pulumi.ResourceOptions(additional_secret_outputs=["kubeconfig"])
        inputs = {"objects": [*objects], **cluster}
        super().__init__(Provider(), name, inputs, pulumi.ResourceOptions.merge(opts, secret))


def _require_consent(inputs: dict[str, Any]) -> None:
    """Raises Refusal unless this is the right cluster, each object can go and any release ends."""
    # Imported here, so that a deploy which deletes nothing does not wait for them.
    from tenantry.kube.client import Client
    from tenantry.kube.identity import identify, identify_by_namespace
    from tenantry.live.last_check import clear_the_way
    from tenantry.live.release import release
    from tenantry.objects.live import LiveObject
    from tenantry.operators.catalog import known_operators

    client = Client.as_provider(inputs["context"] or None, inputs["kubeconfig"])
    namespace = inputs.get("namespace")
    identity = identify_by_namespace(client, namespace) if namespace else identify(client)
    identity.require(inputs["uid"])
    catalog = known_operators()
    catalog.data_kinds.update((group, kind) for group, kind in inputs["dataKinds"])
    stored = [LiveObject(json.loads(text)) for text in inputs["objects"]]
    crds = inputs.get("crds") or {}
    if stored:
        clear_the_way(client, catalog, inputs["stacks"], stored, crds, as_owner=bool(namespace))
    names = [inputs["release"]] if inputs.get("release") else []
    if errors := release(client, catalog, names, inputs["stacks"]):
        raise Refusal(*errors.values())
