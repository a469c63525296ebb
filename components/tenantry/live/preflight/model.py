"""What preflight is asked, and what it answers."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

from tenantry.errors import Problem
from tenantry.kube.identity import ClusterIdentity
from tenantry.kube.snapshot import Snapshot
from tenantry.live.dependents import Dependents
from tenantry.live.finalizers import Finalization, Finalizers
from tenantry.objects.kinds import dig
from tenantry.objects.live import LiveObject
from tenantry.objects.model import Body, Key, KubeObject, namespace_key
from tenantry.objects.selection import Selection
from tenantry.plan.lifecycle import Lifecycle, is_namespace
from tenantry.plan.ownership import Overrides, Ownership


def addresses(obj: KubeObject) -> Iterator[object]:
    """Yields the node ports and cluster addresses of a Service, which no other may have."""
    spec = obj.body.get("spec") or {} if obj.key[:2] == ("", "Service") else {}
    ports = [dig(port, "nodePort") for port in spec.get("ports") or ()]
    values = (*ports, spec.get("healthCheckNodePort"), spec.get("clusterIP"))
    yield from (value for value in values if value and value != "None")


class Stored(NamedTuple):
    """A Kubernetes resource in the stack's state."""

    urn: str
    obj: LiveObject
    """The object as it was when it was last applied or refreshed."""
    urn_prefix: str | None
    """The prefix of the resource's name. None if no tenantry component made it."""
    is_retained: bool
    """Whether its guard says that Pulumi was told to leave it behind."""
    is_spared: bool
    """Whether the last deploy declared it only so that this one can forget it."""
    is_apps: bool = False
    """Whether a `Manifests` made it."""


class Fault(NamedTuple):
    """Why some objects cannot be deployed, or removed, as the files ask."""

    keys: Sequence[Key]
    problem: Problem
    is_in_files: bool = False
    """Whether the files alone are to blame. If not, a tenant may have caused it with kubectl."""


class Preparation(NamedTuple):
    """What tenantry does to a live object just before Pulumi applies it."""

    body: Body | None
    """What is stored by an update, where an apply cannot get there from the live object."""
    claims: tuple[Body, Body] | None = None
    """Or else the fields that the last apply owned, and those that this one will."""


@dataclass(frozen=True)
class Proposal:
    """The objects that a component is about to deploy, and which live ones it answers for."""

    selection: Selection
    stacks: Sequence[str]
    """The values of the annotation `tenantry/stack` that count as this stack's, its own first."""
    whole_stack: bool
    """Whether the selection is all that this stack has on the cluster."""
    whole_tenants: bool
    """Whether the selection has every namespace of its tenants."""
    earlier: Mapping[Key, KubeObject]
    """What earlier components of the same program will create."""
    urn_prefix: str
    root_type: str
    """The component's Pulumi type."""
    stored: Sequence[Stored]
    """Every Kubernetes resource in the state, also those of other clusters and components."""
    awaits_resources: bool
    """Whether this is a preview, and resources that the component depends on may be yet to come."""
    sent_body: Callable[[KubeObject], Body | None]
    """Gives an object as it is sent, or None if it has a value that a preview does not know."""
    withdrawn_marks: Callable[[Collection[Key]], Mapping[Key, str]]
    """Gives the commit that took back an object's mark `delete`, where one did."""
    holds_any_fault: bool
    """Whether a fault of the files is held back too. Otherwise it stops the whole deploy."""

    is_apps: ClassVar[bool] = False
    """Whether it is that of a `Manifests`, for whose objects no other component answers."""

    @cached_property
    def namespaces(self) -> set[str]:
        """The tenants' namespaces that the selection deploys to."""
        return {obj.home for obj in self.selection.objects if obj.home}

    def covers(self, obj: KubeObject) -> bool:
        """Whether an object of this stack would be in the selection, if the files had it."""
        selection = self.selection
        if obj.key in self.earlier or self.whole_stack:
            return obj.key not in self.earlier
        if not obj.tenant:
            return selection.shared and not obj.addon
        if selection.controllers_only:
            operators = {copy.operator.operator for copy in selection.copies}
            return obj.key.namespace in self.namespaces and obj.operator in operators
        home = obj.key.name if is_namespace(obj.key) else obj.key.namespace
        return home in self.namespaces or (self.whole_tenants and obj.tenant in selection.tenants)

    def will_exist(self, key: Key) -> bool:
        """Whether this program creates the object, in this component or an earlier one."""
        return key in self.selection.keys or key in self.earlier


@dataclass
class Preflight:
    """What was read of the cluster before a deploy, and what the checks made of it."""

    identity: ClusterIdentity
    snapshot: Snapshot
    lifecycle: Lifecycle
    dependents: Dependents
    stored: Mapping[Key, Stored]
    """The state's resources for this cluster, by the key that the cluster gives their object."""
    ownership: Ownership
    refusals: list[Problem] = field(default_factory=list)
    """What stops the whole deploy."""
    faults: list[Fault] = field(default_factory=list)
    notices: list[Problem] = field(default_factory=list)
    """What this deploy does, or leaves undone, that its user should know."""
    standing: list[Problem] = field(default_factory=list)
    """The notices that hold whatever is deployed. Only a new or changed one is shown."""
    postponed: Collection[Key] = ()
    """The objects that must wait for another stack."""
    held: set[Key] = field(default_factory=set)
    """What stays as it is because of the faults, whether it is in the files or has left them."""

    edited: set[Key] = field(default_factory=set)
    """The objects of the files that the deploy creates or changes."""
    reapplied: set[Key] = field(default_factory=set)
    """What must be applied again, though Pulumi's state shows no change."""
    replaced: dict[Key, str] = field(default_factory=dict)
    """What is created anew, each with the immutable fields that change, or with `MISSING`."""
    left_missing: set[Key] = field(default_factory=set)
    """What is gone and is not created again, such as a Job that has cleaned itself up."""
    frozen_fields: dict[Key, list[str]] = field(default_factory=dict)
    """The immutable fields of each object that Pulumi must never replace."""
    overrides: dict[Key, Overrides] = field(default_factory=dict)
    """What is sent in place of the fields that controllers have taken over."""
    preparations: dict[Key, Preparation] = field(default_factory=dict)
    unvalidated: set[Key] = field(default_factory=set)
    """What the API server refuses now, and will accept once the deploy has made way."""
    waits_for: dict[Key, list[Key]] = field(default_factory=dict)
    """For an object, those that must first give up something that it needs, such as a port."""
    not_awaited: set[Key] = field(default_factory=set)
    """The workloads not to wait for, as they already have images that cannot start."""

    leaving: dict[Key, LiveObject] = field(default_factory=dict)
    """What has left the files, as the state has it or, for an orphan, as the cluster does."""
    doomed: set[Key] = field(default_factory=set)
    """What has left the files, and Pulumi is about to delete."""
    spared: list[Stored] = field(default_factory=list)
    """What has left the files and must stay, though Pulumi might delete it by its state."""
    deleted_first: dict[Key, LiveObject] = field(default_factory=dict)
    """What tenantry deletes before Pulumi's first step, such as access that is revoked."""
    deleted_last: dict[Key, LiveObject] = field(default_factory=dict)
    """What it deletes after the last one, so that Pulumi never waits for a tenant's finalizer."""
    narrowed: list[tuple[LiveObject, list[Body]]] = field(default_factory=list)
    """The bindings that a finalizer needs, each with the subjects that it keeps until then."""
    audited: set[str] = field(default_factory=set)
    """The namespaces that the deploy has under audit."""
    lifted: dict[Key, LiveObject] = field(default_factory=dict)
    """The quotas, LimitRanges and policies that tenantry deletes there, before Pulumi's steps."""
    raised: dict[str, list[KubeObject]] = field(default_factory=dict)
    """The coming NetworkPolicies of each namespace whose audit ends."""
    released: set[str] = field(default_factory=set)
    """The namespaces that have left the files, and that tenantry releases after Pulumi's steps."""
    given_up: Collection[Key] = ()
    """What is still in the files, and is now another stack's to deploy."""
    stacks: Sequence[str] = ()
    """The stamps that count as this stack's."""
    finalizers: Finalizers | None = None
    """What must finish before the deploy removes a namespace or a controller."""

    @property
    def finalizations(self) -> Sequence[Finalization]:
        """The teardowns that objects with finalizers have a say in."""
        return self.finalizers.pending if self.finalizers else ()

    @property
    def left_out(self) -> set[Key]:
        """The objects of the files that get no resource: postponed, or held before their first."""
        return {*self.postponed, *(key for key in self.held if not self.stored_as(key))}

    @property
    def held_after_leaving(self) -> set[Key]:
        """The held objects that have left the files, and are still in the state."""
        return self.held & self.leaving.keys() & self.stored.keys()

    @property
    def being_finalized(self) -> set[Key]:
        """The objects whose finalizers the deploy waits for before it removes what they need."""
        return {live.key for each in self.finalizations for live in each.verdict.awaited}

    @property
    def at_fault(self) -> set[Key]:
        """The objects that the faults so far are about."""
        return {key for fault in self.faults for key in fault.keys}

    @cached_property
    def address_holders(self) -> dict[object, Key]:
        """The Service of the state that has each node port and cluster address."""
        return {one: key for key, each in self.stored.items() for one in addresses(each.obj)}

    def stored_as(self, key: Key) -> Stored | None:
        """The state's resource for an object of the files."""
        live = self.snapshot.get(key)
        return self.stored.get(live.key if live else key)

    def is_in_tenants_reach(self, key: Key) -> bool:
        """Whether an object is in a namespace that a tenant has in the cluster."""
        namespace = self.snapshot.get(namespace_key(key.namespace))
        return bool(namespace and namespace.tenant)

    def add_fault(self, obj: KubeObject, message: str, *, is_in_files: bool = False) -> None:
        """Records a fault of one object, whose name starts the message."""
        problem = Problem(f"{obj.key} {message}", obj.origin)
        self.faults.append(Fault([obj.key], problem, is_in_files))
