"""What a program's earlier components have declared, so that a later one can build on it.

A Tenant that follows a SharedCrds finds its CRDs here, before they exist in the cluster.
"""

import asyncio
import weakref
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pulumi

from tenantry.components.support.engine import is_mocked
from tenantry.components.support.hooks import ObjectHooks
from tenantry.components.support.object_resource import ObjectResource
from tenantry.components.support.stored import StoredState
from tenantry.objects.kinds import Kind
from tenantry.objects.model import Key, KubeObject
from tenantry.objects.selection import Selection


@dataclass
class Declared:
    """What the running program has declared on one cluster."""

    objects: dict[Key, KubeObject] = field(default_factory=dict)
    resources: dict[Key, ObjectResource] = field(default_factory=dict)
    crd_of_kind: dict[tuple[str, str], Key] = field(default_factory=dict)
    selections: list[Selection] = field(default_factory=list)
    cluster_id: str | None = None
    stash: pulumi.Resource | None = None
    """The resource that remembers `cluster_id`."""
    namespace_ids: dict[str, tuple[str, pulumi.Resource]] = field(default_factory=dict)
    """For each namespace of a `Manifests`, its UID and the resource that remembers that."""
    removed: set[Key] = field(default_factory=set)
    """The objects that have left a `Manifests`, and that its preflight has dealt with."""

    def is_known_by(self, uid: str) -> bool:
        """Whether a UID stands for this cluster. A `Manifests` knows it by its namespace's UID."""
        return uid in (self.cluster_id, *(each for each, _ in self.namespace_ids.values()))


class Run:
    """What the components of one run of a program share."""

    def __init__(self) -> None:
        self.declared: dict[str, Declared] = defaultdict(Declared)
        """By the URN prefix of its cluster."""
        self.state = StoredState()
        self.checks: dict[str, pulumi.Resource] = {}
        """The DeletionChecks that are declared so far, by name."""
        self.secret_texts: set[str] = set()
        """The values of secret Inputs that went to ordinary fields, and must stay secret there."""
        self.components: set[tuple[str, str]] = set()
        self.renamed: set[tuple[str, str]] = set()
        """The components of the state, by type and name, that a prefixed one has taken over."""
        self.providers: dict[pulumi.ProviderResource, dict[Kind, pulumi.ProviderResource]] = {}
        """For each provider, those that its ConfigMaps and its Secrets get."""
        self.notices_not_shown: Counter[str] = Counter()
        """How many there are of each kind, such as `unchanged warning`."""
        self.clusters_to_check: set[str | None] = set()
        """The clusters for which `tenantry check` lists those. None stands for any it does not."""
        self._outputs: dict[int, tuple[Any, pulumi.Output[Any]]] = {}

    @cached_property
    def hooks(self) -> ObjectHooks:
        return ObjectHooks()

    def declared_on(self, uid: str) -> set[Key]:
        """The objects that the program has so far on the cluster of a UID, under any prefix."""
        there = (each for each in self.declared.values() if each.is_known_by(uid))
        return {key for each in there for key in each.objects}

    def output_of(self, value: Any) -> pulumi.Output[Any]:
        """An Input as an Output. Several specs may share a coroutine, which runs only once."""
        if id(value) not in self._outputs:
            self._outputs[id(value)] = value, pulumi.Output.from_input(value)
        return self._outputs[id(value)][1]


# By stack, as the Automation API runs many programs in one process.
_runs: weakref.WeakKeyDictionary[object, Run] = weakref.WeakKeyDictionary()


def this_run() -> Run:
    """The running program's record."""
    if (program := _program()) not in _runs:
        _runs[program] = Run()
    return _runs[program]


def note_component(type_token: str, name: str) -> None:
    """Starts a new record if a component comes twice under mocks, as only a new test does that."""
    if is_mocked() and (type_token, name) in this_run().components:
        del _runs[_program()]
    this_run().components.add((type_token, name))


def _program() -> object:
    """Stands for the running program. Under mocks, each test's task counts as one."""
    stack = pulumi.runtime.get_root_resource()
    assert stack, "components are created inside a Pulumi program"
    with suppress(RuntimeError):  # Outside a test, no loop runs.
        return (is_mocked() and asyncio.current_task()) or stack
    return stack
