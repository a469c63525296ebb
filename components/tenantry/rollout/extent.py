"""Decides how much of a stack Pulumi must run: none of it, some tenants, or all."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from tenantry.components.support import urns
from tenantry.components.support.handed_state import Outputs, handing_over
from tenantry.components.support.record import (
    NO_TENANT,
    DeployRecord,
    checksum,
    code_digest,
    work_since,
)
from tenantry.components.support.recorder import RunRequest, needs_of, targets_of
from tenantry.errors import TenantryError
from tenantry.fleet.stack_secrets import needed_secrets
from tenantry.objects.model import Body
from tenantry.objects.selection import Selection
from tenantry.rollout.conditions import conditions, why_not_alone, why_unforeseeable
from tenantry.rollout.rehearsal import Rehearsal
from tenantry.rollout.stack import Setting
from tenantry.rollout.state import State, state_of
from tenantry.rollout.survey import FleetCluster, StackToRun
from tenantry.text import some

# Pulumi compares each resource with each target, and a command line has a limited length.
_MOST_TARGETS = 1000
_UNFINISHED = ("delete", "pendingReplacement", "initErrors", "taint", "external")


@dataclass(frozen=True)
class Extent:
    """How much of a stack Pulumi runs, and why."""

    kind: Literal["none", "narrowed", "full"]
    reason: str
    request: RunRequest | None = field(default=None, repr=False)
    """What the program is asked, if it is to leave a record."""
    targets: Sequence[str] = ()
    """The URNs to which a narrowed run is limited."""
    outputs: Outputs = field(default_factory=dict, repr=False)
    """The decrypted state by which a narrowed run was decided, until it is handed over."""
    warnings: Sequence[str] = ()
    """What the program would have warned of, where it does not run."""
    notes: Sequence[str] = ()
    """What else it would have said."""

    def in_full(self, reason: str) -> "Extent":
        """The full run that takes this one's place."""
        asked = self.request
        return Extent(
            "full", reason, asked and RunRequest(asked.stack, asked.code, asked.conditions)
        )

    @contextmanager
    def asking(self) -> Iterator[RunRequest | None]:
        """Yields the request for the program, with the state handed over if there is room."""
        with ExitStack() as files:
            request = self.request
            if request and self.outputs:
                with suppress(OSError):  # The program then asks the engine.
                    request = request._replace(
                        state=files.enter_context(handing_over(self.outputs))
                    )
                self.outputs.clear()
            yield request

    def __str__(self) -> str:
        done = {"none": "did not run", "narrowed": "ran in part", "full": "ran in full"}
        return f"Pulumi {done[self.kind]}, as {self.reason}."


class Forecast:
    """Reads a stack's state and configuration once, and tells from them what a run has to do."""

    def __init__(self, cluster: FleetCluster, target: StackToRun, *, is_preview: bool) -> None:
        self._cluster, self._target, self._is_preview = cluster, target, is_preview
        self._config: dict[str, Setting] = {}
        self._deployment: Body | None = None
        """The decrypted state, for as long as less than a full run may follow."""
        self._full = self._read()

    def _read(self) -> Extent:
        """Returns the full run, which leaves a record if the next run could use that."""
        cluster, project, stack = self._cluster, self._cluster.project, self._target.stack
        file = cluster.configs.of(stack.short_name)
        if reason := why_unforeseeable(project, cluster.folder, file):
            return Extent("full", reason)
        size = len(cluster.objects_of(self._target.given))
        with ThreadPoolExecutor(1) as pool:
            # One after the other, so that the export, which takes longest, has a core to itself.
            config = pool.submit(stack.config)
            pool.submit(lambda: (project.version, code_digest()))
            try:
                deployment = None if cluster.in_full else stack.decrypted_deployment(size)
                self._config = config.result()
            except (TenantryError, OSError):  # The run itself says what is wrong.
                return Extent("full", "its state or its configuration cannot be read")
        if reason := why_not_alone(self._config):
            return Extent("full", reason)
        self._deployment = deployment
        request = RunRequest(stack.stamp, code_digest(), conditions(project, self._config))
        return Extent("full", "--full was given", request)

    def state(self) -> State:
        """The stack's state, which is read only if it has not been."""
        state = state_of(self._deployment or {})
        return state if state.root_urn else self._target.stack.state()

    def in_full(self, reason: str) -> Extent:
        """The full run, for this reason."""
        self._deployment = None
        return self._full.in_full(reason)

    def extent(self, with_others: bool) -> Extent:
        """Runs the program's checks, and compares what it would declare with the state's record."""
        # A large state is not to stay in memory while Pulumi runs.
        deployment, self._deployment, request = self._deployment, None, self._full.request
        if deployment is None or request is None:
            return self._full
        cluster, team = self._cluster, self._target.given.team
        resources = deployment.get("resources") or []
        outputs = {each["urn"]: each.get("outputs") or {} for each in resources}
        root = next((urn for urn in outputs if urns.type_in(urn) == urns.CLUSTER), "")
        record = DeployRecord.read(outputs.get(root, {}))
        if record is None:
            return self.in_full("the last deploy left no record to compare with")
        if deployment.get("pending_operations") or not is_as_recorded(resources, record):
            return self.in_full("the state has changed since the last `tenantry up`")
        for name, digest in request.conditions.items():
            if record.conditions.get(name) != digest:
                return self.in_full(f"{name} has changed")
        rehearsed = Rehearsal(
            cluster.as_the_program_reads(has_shared=not team),
            team,
            request.stack,
            cluster.project.root,
            self._config,
            needed_secrets(cluster.judged.secret_uses, self._target.given.deploys),
            outputs,
            self._is_preview,
            with_others,
        ).run()
        if rehearsed is None:
            return self.in_full("the checks did not pass")
        work = work_since(record, rehearsed.checked, rehearsed.declared)
        if work.beyond_tenants:
            return self.in_full(work.beyond_tenants)
        # Only a run of Pulumi can store which notices have been shown.
        if not work.tenants and (self._is_preview or not rehearsed.has_other_notices):
            idle = Extent("none", "there is nothing to do", request)
            return replace(idle, warnings=rehearsed.warnings, notes=rehearsed.notes)
        request, selection = request._replace(since=record.time), rehearsed.checked.selection
        extent = narrowed(request, work.tenants, resources, selection, root)
        return replace(extent, outputs=outputs) if extent.targets else extent


def narrowed(
    request: RunRequest,
    changed: Collection[str],
    resources: Sequence[Body],
    selection: Selection,
    root: str,
) -> Extent:
    """The run for the tenants that have `changed`, or the full one if that would cost no more."""
    owners, tenants = _tenants_of(resources), _with_tied_tenants(changed, resources, selection)
    stored = [urn for urn, owner in owners.items() if owner in tenants]
    if tenants >= {*selection.tenants} or not tenants <= {*selection.tenants}:
        return Extent("full", "the change reaches every tenant", request)
    targets = sorted({*stored, *targets_of(selection, tenants, root)})
    if len(targets) > _MOST_TARGETS:
        return Extent("full", f"the change reaches {len(tenants):,} tenants", request)
    # Pulumi would take its URN for a pattern, which may match another tenant's resource.
    names = (obj.key.name for obj in selection.objects if obj.tenant in tenants)
    if any("*" in name for name in (*stored, *names)):
        return Extent("full", "an object has * in its name", request)
    declared = {NO_TENANT, *tenants}
    left_out = _checksum(each for each in resources if owners[each["urn"]] not in declared)
    request = request._replace(tenants=sorted(tenants), left_out=left_out)
    reason = f"the change is limited to {some(sorted(tenants)) or 'the warnings'}"
    return Extent("narrowed", reason, request, targets)


def is_as_recorded(resources: Sequence[Body], record: DeployRecord) -> bool:
    """Whether a state is as its record left it: after no refresh, failed run or `pulumi state`."""
    for each in resources:
        modified = datetime.fromisoformat(each["modified"]).timestamp() if "modified" in each else 0
        if not record.covers(modified) or any(each.get(flag) for flag in _UNFINISHED):
            return False
    # The engine adds those that have no parent: the stack itself, and default providers.
    return _checksum(each for each in resources if each.get("parent")) == record.resources


def _checksum(resources: Iterable[Body]) -> int:
    return checksum(
        (each["urn"], bool(each.get("protect")), bool(each.get("retainOnDelete")))
        for each in resources
    )


def _tenants_of(resources: Sequence[Body]) -> dict[str, str]:
    """The tenant of each resource in a state, or `NO_TENANT`. Each is listed after its parent."""
    owners, by_check = dict[str, str](), dict[str, str]()
    for each in resources:
        name = each["urn"].split("::", 3)[3]
        is_tenant = each["type"] == urns.TENANT
        owners[each["urn"]] = name if is_tenant else owners.get(each.get("parent", ""), NO_TENANT)
        if each["type"] == urns.NAMESPACE:
            by_check[f"namespace/{name}"] = owners[each["urn"]]
    for each in resources:
        if each["type"] == urns.CHECK:
            owners[each["urn"]] = by_check.get(each["urn"].split("::", 3)[3], NO_TENANT)
    return owners


def _with_tied_tenants(
    changed: Collection[str], resources: Sequence[Body], selection: Selection
) -> set[str]:
    """Adds the tenants that must be declared along with some: those needed, and those that depend.

    Pulumi wants to delete whatever depends on a target and is not declared.
    """
    owners, ties = _tenants_of(resources), defaultdict[str, set[str]](set, needs_of(selection))
    # Tenants and resources are tied in one graph, where a name cannot be mistaken for a URN.
    for each in resources:
        urn, owner = each["urn"], owners[each["urn"]]
        for needed in (*(each.get("dependencies") or ()), each.get("deletedWith") or urn):
            ties[needed].add(urn)
        if owner != NO_TENANT:
            ties[owner].add(urn)
            ties[urn].add(owner)
    reached, waiting = set[str](), [NO_TENANT, *changed]
    while waiting:
        if (found := waiting.pop()) not in reached:
            reached.add(found)
            waiting += ties[found]
    return reached - owners.keys() - {NO_TENANT}
