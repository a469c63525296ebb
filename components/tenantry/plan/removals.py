"""Decides what becomes of the objects that leave the files together.

`diff`, preflight, the check before `pulumi destroy`, `drift` and `--prune` all take it from here.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from tenantry.objects.audit import is_audited, is_restriction
from tenantry.objects.kinds import gives_access
from tenantry.objects.live import LiveObject
from tenantry.objects.model import APP, DECOMMISSION, Key, KubeObject, namespace_key
from tenantry.plan.data import UnknownData, how_to_spare
from tenantry.plan.lifecycle import Lifecycle, Removal, is_fence, is_namespace
from tenantry.plan.release import (
    home_of,
    is_deleted_by_release,
    is_marked_for_release,
    is_released_with,
)
from tenantry.text import some

TakenWith = Callable[[KubeObject], Sequence[KubeObject]]
"""Lists the data that deleting an object deletes too: what it owns, or a namespace's contents."""

_NO_MARK = "no `decommission` mark was deployed first"
_MARK_IT = "Put it back, set {} on it to delete or keep, deploy, and then remove it"


class Leaving(NamedTuple):
    """An object that has left the files."""

    obj: KubeObject
    """As the cluster has it or, where no cluster is asked, as the files had it."""
    stored: KubeObject | None
    """As Pulumi's state has it. None for an orphan, which Pulumi will not delete."""
    foreign: str = ""
    """Why it is not the object that this stack made, if it is not."""


class Decision(NamedTuple):
    """What becomes of an object that has left the files."""

    removal: Removal
    reason: str = ""
    """Why it is refused or left. Empty where its mark says so, or its namespace's decision does."""
    remedy: str = ""
    is_released: bool = False
    """Whether the release of its namespace does this. Pulumi then only forgets the object."""


class Remaining:
    """What the files still hold, as far as it decides whose access must be taken back."""

    def __init__(self, in_files: Iterable[KubeObject], known: Iterable[KubeObject]) -> None:
        """`known` has the cluster's objects, and shows which Namespaces have left the files."""
        self.keys: set[Key] = set()
        self._addons: set[str | None] = set()
        self._namespaces: set[str] = set()
        self._audited: set[str] = set()
        for obj in in_files:
            self.keys.add(obj.key)
            self._addons.update(filter(None, [obj.addon]))
            if obj.tenant and is_namespace(obj.key):
                self._namespaces.add(obj.key.name)
                self._audited.update([obj.key.name] if is_audited(obj) else ())
        gone = (obj for obj in known if is_namespace(obj.key) and obj.key not in self.keys)
        self._left_standing = {obj.tenant for obj in gone}

    def takes_back(self, obj: KubeObject) -> bool:
        """Whether an object that has left must go, whatever its mark."""
        return self.revokes(obj) or self.lifts(obj)

    def lifts(self, obj: KubeObject) -> bool:
        """Whether an object that has left is a quota, LimitRange or policy that an audit lifts."""
        is_tenants = bool(obj.tenant) and APP not in obj.labels
        return is_tenants and is_restriction(obj.key) and obj.key.namespace in self._audited

    def revokes(self, obj: KubeObject) -> bool:
        """Whether an object that has left gives access that must go, whatever its mark.

        `keep` spares access only where its namespace or add-on leaves the files with it.
        """
        if not gives_access(obj.key):
            return False
        if obj.tenant:
            is_inside = namespace_key(obj.key.namespace) in self.keys
            return is_inside or obj.tenant not in self._left_standing
        return obj.addon in self._addons or obj.key.namespace in self._namespaces


def why_foreign(live: LiveObject, stored: LiveObject, stacks: Collection[str], data: bool) -> str:
    """Says why a live object is not the one that the state holds by its name, or gives "".

    `stacks` has the stamps that count as this stack's. An object that this stack has applied again
    under a new UID is still its own, unless it holds `data`. A refresh copies the live UID into the
    state, so an equal UID proves nothing alone.
    """
    if live.stack and live.stack not in stacks:
        return f"it belongs to the stack {live.stack}"
    is_same = live.uid == stored.uid and stored.stack in stacks
    is_applied = live.stack in stacks and live.was_applied
    if (is_same and is_applied) if data else (is_same or is_applied):
        return ""
    return "it is not the object that this stack made"


def decide(
    leaving: Collection[Leaving], lifecycle: Lifecycle, remaining: Remaining, taken_with: TakenWith
) -> dict[Key, Decision]:
    """Decides whether each object that has left the files is deleted, left behind or refused."""
    by_key = {each.obj.key: each for each in leaving}
    decisions = {key: _by_its_mark(each, lifecycle, remaining) for key, each in by_key.items()}
    released = releases(leaving, remaining)
    decisions |= released
    doomed = {
        key for key, each in by_key.items() if each.stored and decisions[key][0] is Removal.DELETE
    }
    # Namespaces go first, since each decides for its contents.
    for key in sorted(
        by_key.keys() - released.keys(), key=lambda key: (not is_namespace(key), key)
    ):
        obj, around = by_key[key].obj, by_key.get(namespace_key(key.namespace))
        if around and (inherited := _by_its_namespace(obj, around, decisions[around.obj.key])):
            decisions[key] = inherited
        # Access is deleted without what it owns, so nothing can hold up its revocation.
        elif decisions[key].removal is Removal.DELETE and not gives_access(key):
            try:
                lost = [each for each in taken_with(obj) if each.key not in doomed]
            except UnknownData as error:
                decisions[key] = Decision(Removal.REFUSE, str(error), "Try again once it is back")
                continue
            refusal = _by_what_it_takes(obj, lost, remaining)
            decisions[key] = refusal or _by_its_finalizers(obj, lifecycle) or decisions[key]
    return decisions


def releases(leaving: Collection[Leaving], remaining: Remaining) -> dict[Key, Decision]:
    """Decides for the leaving namespaces that are marked `release`, and for what goes with them."""
    ours = [each for each in leaving if not each.foreign]
    namespaces = {each.obj.key.name: each.obj for each in ours if is_marked_for_release(each.obj)}
    decisions = {}
    for obj, stored, _ in ours if namespaces else ():
        namespace = namespaces.get(home_of(obj))
        if namespace and is_released_with(obj, namespace) and not remaining.revokes(obj):
            removal = (
                Removal.DELETE if is_deleted_by_release(stored or obj) else Removal.LEAVE_BEHIND
            )
            decisions[obj.key] = Decision(removal, is_released=True)
    return decisions


def is_left_on_purpose(obj: KubeObject, lifecycle: Lifecycle, remaining: Remaining) -> bool:
    """Whether a deploy would leave this object, which is in no file, in the cluster.

    Such an object is not an orphan. A namespace that is yet to be released is one.
    """
    stays_as_it_is = not (remaining.takes_back(obj) or is_marked_for_release(obj))
    return lifecycle.leaves_behind(obj) and stays_as_it_is


def must_survive(
    data: Iterable[KubeObject], owner: KubeObject, in_files: Collection[Key]
) -> list[KubeObject]:
    """Picks the data that its owner's mark `delete` does not give up."""
    return [each for each in data if each.key in in_files or _is_not_given_up(each, owner)]


def _by_its_mark(leaving: Leaving, lifecycle: Lifecycle, remaining: Remaining) -> Decision:
    """Decides for one object by its mark, without regard to its namespace or to what it owns.

    A foreign object stays, and access that must be revoked goes. Any other is deleted only if its
    marks in the cluster and in the state both allow that.
    """
    obj, stored, foreign = leaving
    if foreign:
        return Decision(Removal.LEAVE_BEHIND, foreign)
    if remaining.takes_back(obj):
        return Decision(Removal.DELETE)
    removal = lifecycle.on_removal(obj)
    by_state = lifecycle.on_removal(stored) if stored else removal
    if removal is Removal.LEAVE_BEHIND and by_state is not removal:
        return Decision(removal, "its mark in the cluster says so, though the state's does not")
    if removal is Removal.DELETE:
        removal = by_state
    if removal is not Removal.REFUSE:
        return Decision(removal)
    if by_state is Removal.DELETE:
        reason = "its mark `delete` was taken off in the cluster"
        return Decision(removal, reason, f"Annotate it {DECOMMISSION}=delete again, or put it back")
    if is_namespace(obj.key):
        remedy = (
            "Put it back, set `decommission: delete`, `decommission: keep` or `decommission: "
            "release` on it, deploy, and then remove it. To hand it to a renamed tenant, list it "
            "under that tenant's `namespaces` with `adopt: true`"
        )
    else:
        mark = "`decommission`" if obj.operator else f"the annotation {DECOMMISSION}"
        remedy = _MARK_IT.format(mark)
    return Decision(removal, _NO_MARK, remedy)


def _by_its_namespace(obj: KubeObject, namespace: Leaving, decision: Decision) -> Decision | None:
    """Decides for an object by its leaving namespace's `decision`. None leaves it to its mark."""
    if decision.removal is Removal.REFUSE:
        return Decision(Removal.REFUSE)
    if decision.is_released:
        return None
    # Pulumi cannot delete a namespace that its state has lost, but access to it is revoked.
    is_revoked = gives_access(obj.key) and not is_fence(obj.key)
    if decision.removal is Removal.DELETE and (namespace.stored or is_revoked):
        return Decision(Removal.DELETE)
    # A tenant's namespace that stays may be in use, so it keeps its policies and members.
    was_meant = decision == Decision(Removal.LEAVE_BEHIND) and obj.mark == "delete"
    return Decision(Removal.LEAVE_BEHIND) if obj.tenant and not was_meant else None


def _by_what_it_takes(
    obj: KubeObject, lost: Sequence[KubeObject], remaining: Remaining
) -> Decision | None:
    """Refuses to delete an object that would take the data `lost` with it, or returns None.

    The mark `delete` permits the loss, except of what is kept, in the files or another stack's.
    """
    if obj.mark == "delete":
        lost = must_survive(lost, obj, remaining.keys)
        whose = ", which is kept, is still in the files or is another stack's"
        remedy = f"Put it back, or annotate that data `{DECOMMISSION}: delete` and remove both"
    else:
        whose = ""
        remedy = (
            f"Put it back and either {how_to_spare(obj.key)}, or set the annotation "
            f"{DECOMMISSION} on it to delete or keep. Deploy, and then remove it"
        )
    if not lost:
        return None
    names = some(sorted(str(each.key) for each in lost))
    return Decision(Removal.REFUSE, f"it takes with it {names}{whose}", remedy)


def _is_not_given_up(data: KubeObject, owner: KubeObject) -> bool:
    """Whether data must survive its owner's mark `delete`: it is kept, or is another stack's."""
    if data.mark:
        return data.mark == "keep"
    return data.has_helms_keep or data.stack not in (None, owner.stack)


def _by_its_finalizers(obj: KubeObject, lifecycle: Lifecycle) -> Decision | None:
    """Refuses to delete an unmarked custom resource whose controller may then delete anything."""
    if obj.mark or not lifecycle.has_unknown_effects(obj):
        return None
    names = some(obj.finalizers)
    reason = f"its finalizer {names} may make a controller delete something outside the cluster"
    return Decision(Removal.REFUSE, reason, _MARK_IT.format(f"the annotation {DECOMMISSION}"))
