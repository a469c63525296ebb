"""Decides what becomes of the custom objects with finalizers that a teardown concerns.

Deleting one has its controller clean up, which may destroy data. So it takes a mark, whoever made
the object.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tenantry.objects.kinds import Kind
from tenantry.objects.lenient import maps
from tenantry.objects.live import LiveObject
from tenantry.objects.model import DECOMMISSION, Body, Key, KubeObject, namespace_key
from tenantry.plan.data import UnknownData
from tenantry.plan.holds import lets_people_in
from tenantry.plan.lifecycle import Lifecycle, Removal, is_namespace
from tenantry.plan.removals import Decision, TakenWith, must_survive
from tenantry.text import some

_DELETE, _LEAVE = Decision(Removal.DELETE), Decision(Removal.LEAVE_BEHIND)
_UNMARKED = Decision(
    Removal.REFUSE,
    "a finalizer may delete data, and no mark allows that",
    f"Annotate each {DECOMMISSION}=delete to have it deleted first, or =keep to leave it. The "
    "line `decommission: delete` on a namespace, once deployed, marks all in it",
)
_IN_FILES = Decision(
    Removal.REFUSE,
    "each is still deployed",
    f"Take each out of the files that have it, or give it the annotation {DECOMMISSION}: keep",
)


class FinalizerVerdict(NamedTuple):
    """What becomes of the objects with finalizers, and of those that own them."""

    roots: Sequence[LiveObject] = ()
    """What tenantry deletes, or is being deleted already."""
    awaited: Sequence[LiveObject] = ()
    """What must be gone before the teardown: the roots, and what they own."""
    kept: Sequence[LiveObject] = ()
    """What a mark leaves in the cluster, with its finalizers."""
    refused: Sequence[tuple[LiveObject, Decision]] = ()
    """What may neither go nor stay. While there is any, nothing is deleted."""


@dataclass(frozen=True)
class Consent:
    """What the marks allow a removal to delete."""

    lifecycle: Lifecycle
    taken_with: TakenWith
    stacks: Collection[str]
    """The stamps that count as this stack's."""
    doomed: Collection[Key]
    """What has left the files, and is to be deleted."""
    declared: Collection[Key]
    """What is still in the files, or is held back."""
    marks: Mapping[str, str]
    """The mark of each namespace that has one."""

    def decide(self, obj: LiveObject) -> Decision:
        """Decides for an object whose controller or namespace goes."""
        if obj.terminating or obj.key in self.doomed:
            return _DELETE
        if namespace_key(obj.key.namespace) in self.doomed:
            return _DELETE
        around = self.marks.get(obj.key.namespace)
        if "keep" in (obj.mark, around) or (obj.has_helms_keep and not obj.mark):
            return _LEAVE
        if obj.key in self.declared:
            return _IN_FILES
        is_anothers = obj.was_applied and obj.stack not in (None, *self.stacks)
        if is_anothers and not obj.mark:
            return _IN_FILES
        if obj.was_applied and obj.addon and self.lifecycle.leaves_behind(obj):
            return _LEAVE
        if "delete" not in (obj.mark, around):
            return _UNMARKED
        try:
            taken = [each for each in self.taken_with(obj) if each.key not in self.doomed]
        except UnknownData as error:
            return Decision(Removal.REFUSE, str(error), "Try again once it is back")
        return _losing(must_survive(taken, obj, self.declared)) or _DELETE


def namespace_marks(live: Iterable[KubeObject], in_files: Iterable[KubeObject]) -> dict[str, str]:
    """The namespaces' marks. `delete` counts once it is deployed, while the files still have it.

    `release` counts as `keep`.
    """
    written = {obj.key.name: obj.mark for obj in in_files if is_namespace(obj.key)}
    marks = {}
    for obj in live:
        both = {obj.mark, written.get(obj.key.name, obj.mark)}
        is_kept = not both.isdisjoint({"keep", "release"})
        if is_namespace(obj.key) and (is_kept or both == {"delete"}):
            marks[obj.key.name] = "keep" if is_kept else "delete"
    return marks


def standing_alone(
    objects: Iterable[LiveObject], own_kinds: Collection[Kind]
) -> dict[str, LiveObject]:
    """Picks, by UID, what a namespace's deletion waits for beside the `own_kinds` of its operators.

    That leaves out what is derived from anything else, such as a Service. Its controller would make
    it again, or keep it, until the namespace takes that owner.
    """
    found = _with_owners(objects)
    owned = _by_owner(found.values())
    derived: set[str] = set()
    for obj in found.values():
        is_topmost = not any(uid in found for uid in _owner_uids(obj))
        if is_topmost and obj.owners and not (obj.terminating or obj.key[:2] in own_kinds):
            _family(obj, owned, derived)
    return {u: o for u, o in found.items() if u not in derived and o.key[:2] not in own_kinds}


def judge(
    objects: Iterable[LiveObject], consent: Consent, given_up: Collection[str] = ()
) -> FinalizerVerdict:
    """Decides for the objects that have finalizers. One that is owned follows its topmost owner.

    An owner would make it again, and its controller takes down what it owns in the right order.
    `given_up` has the UIDs of what was awaited before: what those owned is left to follow them.
    """
    found = _with_owners(objects)
    owned = _by_owner(found.values())
    roots, awaited, kept, refused = [], [], [], []
    reached: set[str] = set()
    # The topmost come first. Any that is not reached from those is on a circle of owners.
    for top in sorted(found.values(), key=lambda o: (bool(found.keys() & _owner_uids(o)), o.key)):
        if not (family := _family(top, owned, reached)):
            continue
        follows = any(uid in given_up for uid in _owner_uids(top))
        decision = _DELETE if follows else consent.decide(top)
        goes_anyway = follows or top.terminating
        goes_anyway = goes_anyway or namespace_key(top.key.namespace) in consent.doomed
        if decision.removal is Removal.DELETE and not goes_anyway:
            decision = _losing([each for each in family[1:] if each.mark == "keep"]) or decision
        if decision.removal is Removal.DELETE:
            roots += [] if follows else [top]
            awaited += family
        elif decision.removal is Removal.LEAVE_BEHIND:
            kept.append(top)
        else:
            refused.append((top, decision))
    return FinalizerVerdict(roots, awaited, kept, refused)


def subjects_left(
    binding: KubeObject, acting: Collection[tuple[str, str]], others: Collection[str]
) -> list[Body]:
    """The subjects that a binding keeps while its namespace waits for finalizers.

    No person is among them, and no account of the other tenants' namespaces `others`. Of the
    members, only the accounts stay that an awaited object is `acting` as, by namespace and name.
    """
    is_members = bool(binding.tenant) and not binding.editable and lets_people_in(binding)

    def stays(subject: Body) -> bool:
        namespace = subject.get("namespace") or binding.key.namespace
        is_workloads = not is_members and namespace not in others
        return is_workloads or (namespace, subject.get("name")) in acting

    accounts = (s for s in maps(binding.body, "subjects") if s.get("kind") == "ServiceAccount")
    return list(filter(stays, accounts))


def _owner_uids(obj: LiveObject) -> set[str]:
    return {reference["uid"] for reference in obj.owners}


def _with_owners(objects: Iterable[LiveObject]) -> dict[str, LiveObject]:
    """Picks, by UID, the objects that have a finalizer, and the others that own one of those."""
    by_uid, found = {obj.uid: obj for obj in objects}, {}
    to_visit = [obj for obj in by_uid.values() if obj.finalizers]
    while to_visit:
        if (obj := to_visit.pop()).uid not in found:
            found[obj.uid] = obj
            to_visit += (by_uid[uid] for uid in _owner_uids(obj) if uid in by_uid)
    return found


def _by_owner(objects: Iterable[LiveObject]) -> dict[str, list[LiveObject]]:
    """Indexes objects by the UID of each of their owners."""
    owned = defaultdict(list)
    for obj in objects:
        for uid in _owner_uids(obj):
            owned[uid].append(obj)
    return owned


def _family(
    top: LiveObject, owned: Mapping[str, Sequence[LiveObject]], reached: set[str]
) -> list[LiveObject]:
    """An object and all that it owns, less those in `reached`, to which they are added."""
    family, to_visit = [], [top]
    while to_visit:
        if (obj := to_visit.pop()).uid not in reached:
            reached.add(obj.uid)
            family.append(obj)
            to_visit += owned.get(obj.uid, ())
    return family


def _losing(lost: Sequence[KubeObject]) -> Decision | None:
    """Refuses a deletion that would take these objects with it, or gives None if there are none."""
    if not lost:
        return None
    names = some(sorted(str(each.key) for each in lost))
    reason = f"deleting it takes with it {names}, which is kept or is still deployed"
    return Decision(Removal.REFUSE, reason, "Take the owner reference off that, or keep both")
