"""Compares one declared object with the live one, leaving out what the server filled in."""

import json
from typing import NamedTuple

from tenantry.kube.client import Client
from tenantry.live.drift.fields import ADDED, REMOVED, FieldDrift, field_drifts, is_respelled
from tenantry.live.drift.secrets import SECRET, SecretValues
from tenantry.live.writes import content, dry_run_update
from tenantry.objects.live import is_our_apply
from tenantry.objects.model import Body, Key, KubeObject, masked
from tenantry.plan.managers import writers
from tenantry.plan.ownership import Ownership, overridden


class Comparison(NamedTuple):
    """How one live object compares with its files."""

    declared: Body
    """What a deploy applies. A secret stays a stand-in only if the live value differs."""
    expected: Body
    """The same, with the server's defaults and the fields that controllers own."""
    changes: list[FieldDrift]


class LiveComparer:
    """Compares objects, and asks the API server for a dry run to tell its defaults from edits."""

    def __init__(self, client: Client, ownership: Ownership, secrets: SecretValues) -> None:
        self.client, self.ownership, self.secrets = client, ownership, secrets
        self.forbidden: set[Key] = set()
        """Objects for which the caller may not ask for a dry run."""
        # Tenants share most content, so one dry run that found only defaults speaks for many.
        self._only_defaults: set[str] = set()

    def compare(self, obj: KubeObject, live: Body, stack: str | None) -> Comparison:
        """Finds the fields in which a live object differs from what `stack` would deploy."""
        declared = self.secrets.declared(obj, live, stack)
        wanted = self.ownership.expected(obj, declared, live)
        declared = overridden(declared, self.ownership.to_send(obj, live))
        if obj.key[:2] == SECRET:
            wanted = {"type": "Opaque"} | wanted
        changes = list(field_drifts(content(wanted), content(live)))
        if not changes or obj.key[:2] == SECRET:
            return Comparison(declared, wanted, changes)

        question = _dry_run_key(wanted, live, changes)
        if question in self._only_defaults:
            return Comparison(declared, live, [])
        if expected := self._dry_run(obj.key, wanted, live, self.client.path_of(obj)):
            # Admission notes its own version in the answer, which may be newer than the live one's.
            expected = self.ownership.as_hosted(obj, expected, live)
            changes = list(field_drifts(content(expected), content(live)))
            if not changes:
                self._only_defaults.add(question)
            return Comparison(declared, expected, changes)
        return Comparison(declared, wanted, [c for c in changes if not _is_default(c, live)])

    def _dry_run(self, key: Key, wanted: Body, live: Body, path: str) -> Body | None:
        """Returns what the server would store if `wanted` replaced the live object.

        Returns None if it refuses, as for an immutable field.
        """
        metadata = live["metadata"] | content(wanted)["metadata"]
        status, answer = dry_run_update(self.client, path, masked(wanted) | {"metadata": metadata})
        if status == 403:
            self.forbidden.add(key)
        return answer if status == 200 else None


def _dry_run_key(wanted: Body, live: Body, changes: list[FieldDrift]) -> str:
    """A key that is equal for objects on which a dry run would give the same verdict."""
    bodies = [body | {"metadata": None, "status": None} for body in (wanted, live)]
    in_metadata = [change for change in changes if change.path[0] == "metadata"]
    return json.dumps([bodies, in_metadata], sort_keys=True, default=str)


def _is_default(change: FieldDrift, live: Body) -> bool:
    """Whether a difference looks like a default, as no manager claims it. Used with no dry run."""
    if isinstance(change.path[-1], int) and change.type == REMOVED:
        return False
    wrote = writers(live, change.path)
    if change.type == REMOVED:
        return not change.declared and not wrote.others
    if change.type == ADDED:
        if wrote.others or wrote.exact:
            return False
        if isinstance(change.path[-1], int) and wrote.deploy:
            return False
        return any(map(is_our_apply, live["metadata"].get("managedFields") or ()))
    return wrote.deploy and is_respelled(change)
