"""Reads the live side of a drift report: each declared object, and all else with our label."""

from collections import Counter

from tenantry.kube.client import Client
from tenantry.kube.snapshot import OURS, Snapshot
from tenantry.live.autoscalers import read_autoscalers
from tenantry.objects.cluster import Rendering
from tenantry.objects.model import STACK, Key, KubeObject, namespace_key
from tenantry.objects.namespace import FOUNDATION
from tenantry.plan.managers import writers
from tenantry.plan.ownership import Ownership
from tenantry.spec.stacks import team_stacks


class ObservedCluster:
    """A cluster's declared objects, beside a snapshot of what it holds."""

    def __init__(self, client: Client, rendering: Rendering) -> None:
        self.client, self.catalog, self.objects = client, rendering.catalog, rendering.objects
        self.name = rendering.spec.name
        self.declared = {obj.key: obj for obj in self.objects}
        self.team_stacks = team_stacks(rendering.spec)
        self.live = Snapshot(client)
        self._read()
        scalers, hosting = read_autoscalers(client), rendering.spec.hosting()
        self.ownership = Ownership(self.catalog, self.objects, scalers, hosting)
        matched = {live.key for key in self.declared if (live := self.live.get(key))}
        self.undeclared = [live for live in self.live if live.key not in matched]
        shared = Counter(self._applied_by(obj.key) for obj in self.objects if not obj.home)
        self._shared_stack = next((stack for stack, _ in shared.most_common() if stack), None)

    def stack_of(self, obj: KubeObject) -> str | None:
        """The `project/stack` that deployed an object.

        If its annotation was edited or is gone, that of its namespace or of the shared half.
        """
        around = self._applied_by(namespace_key(obj.home)) if obj.home else self._shared_stack
        if not around and obj.home:
            around = self._applied_by(Key("", "ResourceQuota", obj.home, FOUNDATION))
        live = self.live.get(obj.key)
        return self._applied_by(obj.key) or around or (live.stack if live else None)

    def lost_with_namespace(self, obj: KubeObject) -> bool:
        """Whether the object's namespace is in the files, and is gone or being deleted."""
        namespace = namespace_key(obj.key.namespace)
        live = self.live.get(namespace)
        return namespace in self.declared and (live is None or live.terminating)

    def _applied_by(self, key: Key) -> str | None:
        """The stack in a live object's stamp, or None unless a deploy wrote that stamp."""
        live = self.live.get(key)
        is_genuine = live and writers(live.body, ("metadata", "annotations", STACK)).deploy
        return live.stack if live and is_genuine else None

    def _read(self) -> None:
        """Reads the declared objects whole, and at least the metadata of all with our label."""
        used = {resource for obj in self.objects if (resource := self.client.resource_of(obj))}
        kinds = {resource.group_kind for resource in used}
        others = [each for each in self.client.all_resources() if each.group_kind not in kinds]
        self.live.read(others, selector=OURS, optional=True)
        self.live.read(used, selector=OURS, whole=True)
        # What was not listed is gone, or has only lost our label.
        unseen = [obj for obj in self.objects if not self.live.get(obj.key)]
        self.live.read_each(obj for obj in unseen if not obj.key.namespace)
        self.live.read_each(
            o for o in unseen if o.key.namespace and not self.lost_with_namespace(o)
        )
