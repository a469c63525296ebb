"""Tells an edit of the cluster, and who made it, from an edit of the files that awaits a deploy."""

from collections.abc import Iterator, Sequence
from itertools import chain

from tenantry.live.drift.fields import CHANGED, REMOVED, FieldDrift, field_drifts, is_respelled
from tenantry.live.writes import content
from tenantry.lookups import built_once
from tenantry.objects.model import DEPLOY_NOTES, MANAGER, Body
from tenantry.plan.differ import contains
from tenantry.plan.managers import Writers, writers
from tenantry.spec.secret import Secret

_ByKeys = dict[tuple[str, ...], list[FieldDrift]]


def edits_since(declared: Body, deployed: Body) -> list[FieldDrift]:
    """The fields in which the files differ from what the stack's state says was applied."""
    edits = field_drifts(content(declared), content(deployed))
    return [edit for edit in edits if not _is_deploy_note(edit)]


def awaits_deploy(edits: Sequence[FieldDrift], changes: Sequence[FieldDrift] | None) -> bool:
    """Whether a repair would deploy one of the `edits` made to the files since the last deploy.

    It would if the object is missing, for which `changes` is None, or if an edited field was also
    changed in the cluster.
    """
    known = [edit for edit in edits if _is_certain(edit)]
    if changes is None:
        return bool(known)
    # After a refresh, the state holds the cluster's value, and differs though no file changed.
    live = {change.path: change.live for change in changes if change.type == CHANGED}
    return any(edit.path in live and live[edit.path] != edit.live for edit in known)


def blamed(
    changes: Sequence[FieldDrift], live: Body, edits: Sequence[FieldDrift] | None
) -> Iterator[FieldDrift]:
    """Yields each difference with the managers who made it, or as pending if the files did.

    `edits` are those of the files since the last deploy, if the state could be read.
    """
    for change in changes:
        wrote = _writers(change, live)
        if _is_pending(change, wrote, edits):
            yield change._replace(pending=True)
        else:
            yield change._replace(managers=(MANAGER,) if wrote.deploy else wrote.others)


def _is_deploy_note(edit: FieldDrift) -> bool:
    """Whether a difference is only an annotation that a deploy adds, and no file has."""
    is_added_note = edit.path[:-1] == ("metadata", "annotations") and edit.declared is None
    return is_added_note and str(edit.path[-1]).startswith(DEPLOY_NOTES)


def _is_certain(edit: FieldDrift) -> bool:
    """Whether a difference between the files and the state proves that the files changed.

    It may not, since the state encrypts secrets, rewrites quantities and drops empty values.
    """
    if isinstance(edit.declared, Secret) or isinstance(edit.live, Secret):
        return False
    return bool(edit.declared) if edit.type == REMOVED else not is_respelled(edit)


def _writers(change: FieldDrift, live: Body) -> Writers:
    """Finds the managers who wrote the field of a difference."""
    if change.type != REMOVED:
        return writers(live, change.path)
    # A removal leaves a trace only in a list or struct that is owned as a whole.
    last = change.path[-1]
    return writers(live, (*change.path[:-1], "") if isinstance(last, int) else change.path)


def _is_pending(change: FieldDrift, wrote: Writers, edits: Sequence[FieldDrift] | None) -> bool:
    """Whether a difference comes from one of the `edits` of the files since the last deploy.

    With no state to give `edits`, it does if tenantry's own apply wrote the live value.
    """
    by_others = bool(wrote.others) and not wrote.deploy
    if by_others and wrote.exact:
        return False
    if edits is None:
        return wrote.deploy
    ours = _keys(change)
    at, above = _indexed(edits)
    if by_others:
        return any(
            edit.type == change.type
            and contains(change.live, edit.live)
            and contains(change.declared, edit.declared)
            for edit in at.get(ours, ())
        )
    starts = (at.get(ours[:end], ()) for end in range(len(ours)))
    # What is encrypted always differs, and so says nothing.
    related = chain(above.get(ours, ()), *starts)
    return any(wrote.deploy or not isinstance(edit.live, Secret) for edit in related)


@built_once
def _indexed(edits: Sequence[FieldDrift]) -> tuple[_ByKeys, _ByKeys]:
    """Returns edits by the keys of their paths, and by each start of those."""
    at: _ByKeys = {}
    above: _ByKeys = {}
    for edit in edits:
        keys = _keys(edit)
        at.setdefault(keys, []).append(edit)
        for end in range(len(keys) + 1):
            above.setdefault(keys[:end], []).append(edit)
    return at, above


def _keys(change: FieldDrift) -> tuple[str, ...]:
    """The map keys of a difference's path, without its list indexes."""
    return tuple(step for step in change.path if isinstance(step, str))
