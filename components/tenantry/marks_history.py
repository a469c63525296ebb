"""Finds the `delete` marks that a commit withdrew, though the withdrawal was never deployed."""

from collections.abc import Collection, Iterable, Iterator
from itertools import tee
from pathlib import Path
from typing import NamedTuple

from tenantry.errors import TenantryError
from tenantry.fleet.reader import Fleet, PartlyValid
from tenantry.fleet.revision import commits_that_mention, folder_at
from tenantry.objects.cluster import render_cluster
from tenantry.objects.model import Key

MOST_COMMITS = 50
"""How far back to look. Any deploy after a withdrawal would have recorded it, so it is recent."""


class _Commit(NamedTuple):
    """The marks that one commit gives to the objects in question."""

    name: str
    marks: dict[Key, str | None]
    is_valid: bool
    """False if its files have faults, so that an object which `marks` lacks may be in them."""


def withdrawn_marks(stacks: Path, cluster: str, keys: Collection[Key]) -> dict[Key, str]:
    """Returns the abbreviated commit that withdrew the mark `delete`, for each key that has one.

    The mark is withdrawn if the object's last committed version says `keep` or `release`, or has no
    mark although an earlier one said `delete`. With no git or history, nothing is withdrawn.

    :param keys: The objects that a deploy would delete, because their deployed mark is `delete`.
    """
    if not keys:
        return {}
    wanted = set(keys)
    # Each commit is rendered once, and only if some key's answer depends on it.
    histories = tee(_commits(stacks, cluster, wanted), len(wanted))
    found = {key: _withdrawal(key, each) for key, each in zip(wanted, histories, strict=True)}
    return {key: commit for key, commit in sorted(found.items()) if commit}


def _withdrawal(key: Key, history: Iterable[_Commit]) -> str | None:
    """The commit that withdrew an object's mark, given the commits from the newest back."""
    since: str | None = None
    kept_since: str | None = None
    says_keep = True
    for commit in history:
        if key not in commit.marks:
            if since and commit.is_valid:
                break  # Before this, it was another object of the same name.
            if not since and not commit.is_valid:
                says_keep = False  # The deployed mark may have come from this commit.
            continue
        if commit.marks[key] == "delete":
            return since
        since = commit.name
        says_keep = says_keep and commit.marks[key] in ("keep", "release")
        kept_since = commit.name if says_keep else kept_since
    return kept_since


def _commits(stacks: Path, cluster: str, keys: Collection[Key]) -> Iterator[_Commit]:
    """Yields recent commits, newest first, back to the oldest that mentions `decommission`."""
    for name in commits_that_mention("decommission", stacks, MOST_COMMITS):
        try:
            with folder_at(name, stacks) as folder:
                commit = _read_commit(name, folder, cluster, keys)
        except (TenantryError, OSError):
            commit = _Commit(name, {}, is_valid=False)
        yield commit


def _read_commit(name: str, folder: Path | None, cluster: str, keys: Collection[Key]) -> _Commit:
    """Reads the marks in a commit's files. A fault in one tenant does not hide the others'."""
    if folder is None:
        return _Commit(name, {}, is_valid=True)
    fleet, is_valid = Fleet(folder), True
    try:
        spec = fleet.cluster(cluster).spec
    except PartlyValid as error:
        # Such a fault is a likely reason why the commit was never deployed.
        spec, is_valid = error.rest.spec, False
    rendering = render_cluster(spec, fleet.catalog, ordered=False, despite_faults=True)
    marks = {obj.key: obj.mark for obj in rendering.objects if obj.key in keys}
    return _Commit(name, marks, is_valid and not rendering.faults)
