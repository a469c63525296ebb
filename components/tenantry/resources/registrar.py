"""Registers rendered objects: one Pulumi resource for each, in the order that they need."""

import asyncio
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pulumi

from tenantry.live.inventory import Inventory
from tenantry.objects.crds import defined_kind
from tenantry.objects.kinds import is_crd, is_custom, is_workload
from tenantry.objects.model import PULUMI_NOTES, STACK, Body, Key, KubeObject, with_metadata
from tenantry.objects.part import Part
from tenantry.resources import urns
from tenantry.resources.engine import Registry, stack_stamp
from tenantry.resources.protection import Protection
from tenantry.resources.secrets import secret_data, with_secrets
from tenantry.resources.wire import Options, Wire, can_skip_sdk, is_plain

_WAIT_FOR_PODS = {
    ("", "Service"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("networking.k8s.io", "Ingress"),
}


@dataclass
class Registrar:
    part: Part
    root: pulumi.Resource
    root_type: str
    provider: pulumi.ProviderResource | None
    registry: Registry
    urn_prefix: str
    protection: Protection
    inventory: Inventory | None
    sandbox: bool
    untried: Collection[Key] = ()
    """What a preview must not try against the API server."""
    wire: Wire = field(default_factory=Wire)

    def register(self, parent_of: Callable[[KubeObject], pulumi.Resource]) -> None:
        resources = self.registry.resources
        earlier_crds = {defined_kind(crd.body): crd.key for crd in self.registry.crds}
        self.registry.crds += (obj for obj in self.part.objects if is_crd(obj.key))
        quick: dict[Key, pulumi.CustomResource] = {}
        quick_done: asyncio.Future[Any] | None = None
        for obj in _smallest_crds_first(self.part.objects):
            keys = [*self.part.rendering.needs[obj.key], earlier_crds.get(obj.key[:2])]
            needed = [resources[key] for key in dict.fromkeys(keys) if key and key in resources]
            if is_crd(obj.key):
                # Each step rewrites the whole state, and CRDs are most of it. So they wait for
                # the small objects, without recording a dependency on each.
                quick_done = quick_done or asyncio.gather(*(r.urn.future() for r in quick.values()))
            self.registry.objects[obj.key] = obj
            after = quick_done if is_crd(obj.key) else None
            resources[obj.key] = self._resource(obj, parent_of(obj), needed, after)
            is_next = all(key in quick or key not in self.part.keys for key in keys)
            if quick_done is None and is_next and not _waits_for_pods(obj.key):
                quick[obj.key] = resources[obj.key]

    def guard(self, name: str, parent: pulumi.Resource, keys: Iterable[Key], protect: bool) -> None:
        """Pulumi deletes dependents first, so while this is protected, all it depends on stays.

        Unlike `protect` on each object, it lets a deploy replace or drop one of them.
        """
        guarded = [self.registry.resources[key] for key in keys]
        guard = pulumi.ComponentResource.__new__(pulumi.ComponentResource)
        options = Options(parent, depends_on=guarded, protect=protect or None)
        self.wire.component(guard, urns.GUARD, self.urn_prefix + name, options)

    def _resource(
        self,
        obj: KubeObject,
        parent: pulumi.Resource,
        needed: list[pulumi.CustomResource],
        after: asyncio.Future[Any] | None,
    ) -> pulumi.CustomResource:
        name = self.urn_prefix + obj.key.qualified_name
        token = urns.type_token(obj.body["apiVersion"], obj.key.kind)
        fate, inputs = self.protection.fate(obj), self._inputs(obj)
        former: Sequence[pulumi.Output[str]] = ()
        if self.inventory:
            former = urns.former_urns(obj, name, self.root, self.root_type, self.inventory)
        is_secret = obj.key[:2] == ("", "Secret")
        if not (former or is_secret) and can_skip_sdk(parent) and is_plain(inputs):
            plain = Options(parent, self.provider, needed, after, fate.protect, fate.retain)
            return self.wire.object(token, name, inputs, plain)

        depends_on: Any = pulumi.Output.from_input(_once(after, needed)) if after else needed
        options = pulumi.ResourceOptions(
            parent=parent,
            provider=self.provider,
            depends_on=depends_on,
            protect=fate.protect,
            retain_on_delete=fate.retain,
            aliases=former or None,
        )
        if is_secret:
            # `kubectl apply` leaves a copy of the data in an annotation.
            options.additional_secret_outputs = ["metadata"]
        return pulumi.CustomResource(token, name, with_secrets(inputs, self.registry), options)

    def _inputs(self, obj: KubeObject) -> Body:
        annotations: dict[str, Any] = {STACK: stack_stamp(), **PULUMI_NOTES}
        if obj.key in self.untried:
            # The provider skips its dry run if any input is unknown.
            annotations[STACK] = pulumi.Output.from_input(pulumi.UNKNOWN)
        # A CRD gets no `waitFor`: one that is established already would be recorded from a stale
        # cache. The provider retries a custom resource for half a minute until its kind is served.
        if is_custom(obj.key):
            # Its controller takes down what it owns, in an order that the garbage collector lacks.
            annotations["pulumi.com/deletionPropagationPolicy"] = "background"
        elif self.sandbox and _waits_for_pods(obj.key):
            annotations["pulumi.com/skipAwait"] = "true"
        elif obj.key[:2] in _WAIT_FOR_PODS and "pulumi.com/waitFor" not in obj.annotations:
            # Each wait takes one of Pulumi's few workers, and none might be left to make the pods.
            annotations["pulumi.com/skipAwait"] = "true"
        body = with_metadata(obj.body, annotations=annotations)
        if obj.key[:2] == ("", "Secret"):
            data = secret_data(body)
            body = {field: value for field, value in body.items() if field != "stringData"}
            return body | ({"data": data} if data else {})
        return body


def _smallest_crds_first(objects: Sequence[KubeObject]) -> Iterator[KubeObject]:
    """Each is written again with every later step, so the largest should have the fewest."""
    for are_crds, run in itertools.groupby(objects, lambda obj: is_crd(obj.key) and not obj.needs):
        yield from sorted(run, key=(lambda obj: len(repr(obj.body))) if are_crds else lambda _: 0)


def _waits_for_pods(key: Key) -> bool:
    return is_workload(key) or key[:2] in _WAIT_FOR_PODS


async def _once(
    done: asyncio.Future[Any], resources: list[pulumi.CustomResource]
) -> list[pulumi.CustomResource]:
    await done
    return resources
