"""Lets finalizers finish before a teardown: reads their objects, deletes them and waits.

A deploy and the check before `pulumi destroy` both do it here. No finalizer is ever taken off.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tenantry.errors import Problem
from tenantry.kube.client import ApiError, ApiResource, Client
from tenantry.kube.snapshot import OURS, Snapshot
from tenantry.live import stuck, writes
from tenantry.live.polling import rounds, seconds_allowed
from tenantry.objects.catalog import Catalog
from tenantry.objects.kinds import BUILT_IN_GROUPS, CRD, RBAC, Kind, dig, gives_access
from tenantry.objects.lenient import maps
from tenantry.objects.live import LiveObject
from tenantry.objects.model import MANAGED_BY, MANAGER, Body, Key, KubeObject
from tenantry.plan.finalizers import (
    Consent,
    FinalizerVerdict,
    judge,
    standing_alone,
    subjects_left,
)
from tenantry.plan.holds import lets_people_in
from tenantry.plan.lifecycle import is_namespace
from tenantry.plan.removals import Decision
from tenantry.plan.teardowns import Teardown
from tenantry.text import some

_SECONDS_TO_FINALIZE = 120
_SECONDS_ON_A_LATER_RUN = 10
"""For what was being deleted before the run, so that it does not slow every later deploy."""
_NAMES_SHOWN = 10


@dataclass(eq=False)
class Finalization:
    """How far the finalizers of one teardown are."""

    teardown: Teardown
    own_kinds: dict[Kind, ApiResource]
    """The kinds that lose their controller. An object of these counts whenever it appears."""
    others: dict[str, LiveObject] = field(default_factory=dict)
    """By UID, the objects of other kinds that a namespace had at first.

    One that is made again does not count: what makes it goes only with the namespace.
    """
    verdict: FinalizerVerdict = field(default_factory=FinalizerVerdict)
    awaited: dict[str, LiveObject] = field(default_factory=dict)
    """By UID, each object that was ever awaited, as it was first seen."""
    data_was_gone_at: float | None = None
    """The seconds after which no object with data was left, and the time of the others began."""
    problems: list[Problem] = field(default_factory=list)
    """Why the teardown cannot go on."""
    is_held: bool = False
    """Whether part of it is held back for another reason, so that nothing is deleted."""

    @property
    def is_stopped(self) -> bool:
        return self.is_held or bool(self.problems)


def read_crds(client: Client) -> list[LiveObject]:
    """The metadata of the CRDs that tenantry installed, whose labels say whose they are."""
    found = Snapshot(client)
    found.read([client.find_resource(*CRD)], selector=OURS, optional=True)
    found.require_no_outage(CRD[0])
    return list(found)


class Finalizers:
    """The objects with finalizers that some teardowns concern, as they are when it is made."""

    def __init__(
        self,
        snapshot: Snapshot,
        catalog: Catalog,
        teardowns: Sequence[Teardown],
        consent: Consent,
    ) -> None:
        """`snapshot` has the cluster's Namespaces."""
        self._client, self._data_kinds, self._consent = snapshot.client, catalog.data_kinds, consent
        self.warnings: list[str] = []
        """What fell short in `finish`, and stopped nothing."""
        self._tenant_of = {o.key.name: o.tenant for o in snapshot if is_namespace(o.key)}
        custom = {
            f"{kind.plural}.{kind.group}": kind
            for kind in self._client.all_resources()
            if kind.group not in BUILT_IN_GROUPS and "delete" in kind.verbs
            # Access is revoked first, and waits for nothing.
            if not gives_access(Key(*kind.group_kind, "", ""))
        }
        self.pending = [Finalization(each, _own_kinds(each, custom)) for each in teardowns]
        """Each teardown that has anything to wait for, to refuse or to leave behind."""
        kinds = [kind for each in self.pending for kind in each.own_kinds.values()]
        if any(each.takes_namespaces for each in teardowns):
            kinds += (kind for kind in custom.values() if kind.namespaced)
        found = self._read(self.pending, kinds)
        self.unlisted = sorted(kind.kind for kind in found.unlisted)
        """The kinds that could not be looked at."""
        inside = _by_namespace(found)
        for each in self.pending:
            if each.teardown.takes_namespaces:
                objects = [live for name in each.teardown.namespaces for live in inside[name]]
                each.others = standing_alone(objects, each.own_kinds)
            self._judge(each, found, inside)
        self.pending = [each for each in self.pending if any(each.verdict) or each.problems]

    async def finish(self, pending: Collection[Finalization]) -> None:
        """Deletes the objects and waits for them. What does not finish in time gets `problems`."""
        for each in pending:
            await asyncio.to_thread(self._take_people_out, each)
        async for elapsed in rounds():
            if not (pending := await asyncio.to_thread(self._advance, pending, elapsed)):
                break

    def narrowed_bindings(self, pending: Finalization) -> Iterator[tuple[LiveObject, list[Body]]]:
        """Yields each binding with subjects whom no finalizer needs, and those that it keeps."""
        teardown, bindings = pending.teardown, Snapshot(self._client)
        for namespace in teardown.namespaces:
            kind = self._client.find_resource(RBAC, "RoleBinding")
            bindings.read([kind], namespace=namespace, whole=True)
        whose = {None, *(part.tenant for part in teardown.parts)}
        others = {name for name, tenant in self._tenant_of.items() if tenant not in whose}
        acting = set(self._acting_accounts(pending)) if teardown.takes_namespaces else set()
        for found in bindings:
            binding = LiveObject(found.body, editable=found.is_editable)
            left = subjects = maps(binding.body, "subjects")
            if teardown.takes_namespaces:
                left = subjects_left(binding, acting, others)
            elif binding.key in self._consent.doomed and lets_people_in(binding):
                left = []
            if left != subjects:
                yield binding, left

    def _acting_accounts(self, pending: Finalization) -> Iterator[tuple[str, str]]:
        """Yields the accounts that awaited objects name, as Flux's do for its impersonation."""
        whole = Snapshot(self._client)
        kinds = map(self._client.resource_of, pending.verdict.awaited)
        for kind in dict.fromkeys(kinds):
            for namespace in pending.teardown.namespaces:
                whole.read([kind], namespace=namespace, whole=True, optional=True)
        for live in whole:
            name = dig(live.body, "spec", "serviceAccountName")
            if live.uid in pending.awaited and isinstance(name, str):
                yield live.key.namespace, name

    def _take_people_out(self, pending: Finalization) -> None:
        """Ends the access that would otherwise last for as long as the finalizers do."""
        for binding, subjects in self.narrowed_bindings(pending):
            try:
                writes.narrow(self._client, binding, subjects)
            except ApiError as error:
                self.warnings.append(f"{binding.key} still lets people in, as {error}")

    def _advance(self, pending: Collection[Finalization], elapsed: float) -> list[Finalization]:
        """Reads the objects again, deletes those whose turn it is, and returns what still waits."""
        kinds = [kind for each in pending for kind in each.own_kinds.values()]
        others = (live for each in pending for live in each.others.values())
        found = self._read(pending, [*kinds, *map(self._client.resource_of, others)])
        inside, waiting = _by_namespace(found), []
        for each in pending:
            self._judge(each, found, inside)
            if each.problems or not each.verdict.awaited:
                continue
            data = [live for live in each.verdict.roots if live.key[:2] in self._data_kinds]
            if not data and each.data_was_gone_at is None:
                each.data_was_gone_at = elapsed
            # Data goes first: an Argo CD Application needs its project, and a Cluster its parts.
            turn = [live for live in data or each.verdict.roots if not live.terminating]
            going = [live for live in each.verdict.awaited if live.terminating]
            late = [*going, *turn] or each.verdict.awaited
            seconds = max(1, *(self._patience(each.awaited[live.uid]) for live in late))
            if elapsed - (each.data_was_gone_at or 0) > seconds:
                each.problems.append(self._too_late(each, late))
            else:
                each.problems += self._delete(each.teardown, turn)
                waiting += [] if each.problems else [each]
        return waiting

    def _read(
        self, pending: Collection[Finalization], kinds: Iterable[ApiResource | None]
    ) -> Snapshot:
        """Lists some kinds, in the one namespace that is concerned or else in all."""
        places = {name for each in pending for name in each.teardown.namespaces or [""]}
        found = Snapshot(self._client)
        found.read(kinds, namespace=places.pop() if len(places) == 1 else "", optional=True)
        return found

    def _judge(
        self, pending: Finalization, found: Snapshot, inside: dict[str, list[LiveObject]]
    ) -> None:
        """Brings a teardown's verdict up to date, and notes what stops it."""
        teardown, kinds = pending.teardown, pending.own_kinds

        def counts(live: LiveObject) -> bool:
            if kind := kinds.get(live.key[:2]):
                return (
                    live.key.namespace,
                    f"{kind.plural}.{kind.group}",
                ) not in teardown.taken_over
            return live.uid in pending.others

        objects = (live for name in teardown.namespaces or [*inside] for live in inside[name])
        pending.verdict = judge(filter(counts, objects), self._consent, pending.awaited)
        pending.awaited = {live.uid: live for live in pending.verdict.awaited} | pending.awaited
        pending.problems += _refusals(teardown, pending.verdict)
        watched = {*kinds, *(live.key[:2] for live in pending.others.values())}
        down = [error for kind, error in found.outages.items() if kind in watched]
        groups = {name.partition(".")[2] for name in teardown.crds}
        versions = self._client.undiscovered.items()
        down += (e for name, e in versions if e.is_outage and name.partition("/")[0] in groups)
        if down:
            message = f"{teardown.title} must stay, as its objects cannot be listed: {down[0]}"
            pending.problems.append(Problem(f"{message}. Try again once that API is back"))

    def _patience(self, live: LiveObject) -> int:
        """How long an object is waited for. Only one that no tenant can edit may ask for longer."""
        asked = seconds_allowed(live, _SECONDS_TO_FINALIZE)
        if live.terminating:
            return min(asked, _SECONDS_ON_A_LATER_RUN)
        is_ours = live.labels.get(MANAGED_BY) == MANAGER and not live.is_editable
        is_trusted = is_ours and live.key in self._consent.doomed
        return asked if is_trusted else min(asked, _SECONDS_TO_FINALIZE)

    def _delete(self, teardown: Teardown, objects: Iterable[LiveObject]) -> Iterator[Problem]:
        """Deletes objects, and yields a problem for each that the cluster does not let go."""
        for live in objects:
            try:
                writes.delete(self._client, live)
            except ApiError as error:
                if error.status != 409:  # It was made anew, and the next round judges that one.
                    message = f"{teardown.title} must stay, as {live.key} cannot be deleted"
                    yield Problem(f"{message}: {error}. Mend that, and run this again")

    def _too_late(self, pending: Finalization, late: Sequence[LiveObject]) -> Problem:
        """Names what has not finished, with all that is known of why."""
        lines = stuck.explain(self._client, sorted(late, key=lambda live: live.key))
        if any(live.key[:2] in pending.own_kinds for live in late):
            lines += stuck.unready(self._client, pending.teardown.controllers)
        message = (
            f"{pending.teardown.title} must stay until these are gone. Mend what stops them, or "
            "give them more time, and run this again:"
        )
        return Problem(message, details=tuple(f"  {line}" for line in lines))


def names_of(objects: Iterable[KubeObject]) -> str:
    """Lists the first few objects by kind and name."""
    return some(sorted(str(obj.key) for obj in objects), _NAMES_SHOWN)


def _own_kinds(teardown: Teardown, custom: dict[str, ApiResource]) -> dict[Kind, ApiResource]:
    """The served kinds that lose their controller. Only an add-on takes a cluster-wide kind's."""
    kinds = (custom[name] for name in teardown.crds if name in custom)
    return {kind.group_kind: kind for kind in kinds if kind.namespaced or not teardown.namespaces}


def _by_namespace(objects: Iterable[LiveObject]) -> dict[str, list[LiveObject]]:
    found = defaultdict(list)
    for live in objects:
        found[live.key.namespace].append(live)
    return found


def _refusals(teardown: Teardown, verdict: FinalizerVerdict) -> Iterator[Problem]:
    """Words why objects may neither go nor stay, once for each reason."""
    by_reason: dict[Decision, list[LiveObject]] = defaultdict(list)
    for live, decision in verdict.refused:
        by_reason[decision].append(live)
    for (_, reason, remedy, _), objects in by_reason.items():
        yield Problem(
            f"{teardown.title} must stay to run the finalizers of {names_of(objects)}, as "
            f"{reason}. {remedy}"
        )
