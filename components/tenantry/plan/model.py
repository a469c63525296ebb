"""The steps of a plan, and their risks."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from tenantry.objects.model import Body, Key


class Action(enum.StrEnum):
    """What a step does to its object."""

    DELETE = "delete"
    REPLACE = "replace"
    KEEP = "keep"
    """No longer managed, but left in the cluster."""
    UPDATE = "update"
    CREATE = "create"
    ADOPT = "adopt"


class Danger(enum.StrEnum):
    """The kinds of risk, worst first."""

    DATA_LOSS = "dataLoss"
    DELETION = "deletion"
    REPLACEMENT = "replacement"
    CLUSTER = "cluster"
    RIGHTS = "newRights"
    POLICY = "weakerPolicy"
    CRD = "crdChange"


class Risk(NamedTuple):
    """Something about a change that a reviewer should stop at."""

    danger: Danger
    message: str


class FieldChange(NamedTuple):
    """One changed field. Each side is JSON with secrets masked, or None where it is absent."""

    path: str
    old: str | None
    new: str | None


class Step(NamedTuple):
    """What happens to an object, without saying where, so that equal steps can be folded."""

    action: Action
    group: str
    kind: str
    name: str
    fields: tuple[FieldChange, ...] = ()
    risks: tuple[Risk, ...] = ()


class Address(NamedTuple):
    """Which object a step is for, and whose it is."""

    key: Key
    tenant: str = ""

    @property
    def namespace(self) -> str:
        """The namespace that the object is in or, for a Namespace, its own name."""
        return self.key.name if self.key[:2] == ("", "Namespace") else self.key.namespace


class Move(NamedTuple):
    """A tenant that passes from one of its cluster's stacks to another, with nothing recreated."""

    tenant: str
    old: str
    new: str


class OwnerType(enum.StrEnum):
    """What kind of thing an object belongs to."""

    TENANT = "tenant"
    ADDON = "addon"
    OPERATOR = "operator"
    """An operator's shared half. Its copies are their tenants'."""
    PLATFORM = "platform"


class Owner(NamedTuple):
    """Whose an object is. The platform has no name."""

    type: OwnerType
    name: str


class Event(enum.StrEnum):
    """What a plan does to an owner as a whole."""

    LEAVES = "leaves"
    NEW = "new"
    CHANGES = "changes"


class Statement(NamedTuple):
    """One thing that changes for an owner, in people's terms."""

    owner: Owner
    event: Event
    topic: int
    """Orders an owner's statements."""
    text: str
    namespaces: tuple[str, ...] = ()
    """Where it holds, unless that is in all of the tenant's namespaces."""


@dataclass
class ClusterPlan:
    """The steps that a change makes on one cluster, by a diff or by a preview."""

    name: str
    steps: list[tuple[Step, Address]] = field(default_factory=list)
    risks: list[Risk] = field(default_factory=list)
    """Those that concern the cluster as a whole."""
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None
    """The error, if the steps could not be worked out."""
    is_new: bool = False
    moves: list[Move] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What a preview's program said beside its warnings, such as a new exception."""
    bodies: dict[Key, tuple[Body | None, Body | None]] = field(default_factory=dict)
    """Each step's manifest before and after, from which `review` makes the summary."""
    summary: list[Statement] = field(default_factory=list)
