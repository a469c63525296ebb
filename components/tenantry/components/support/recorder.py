"""The program's side of a run by `tenantry up`: it leaves tenants out, and makes the record.

The command chooses the tenants before it has the stack's lock. So the program works out again
whether the others have nothing to do, and asks for a full run unless it agrees.
"""

import asyncio
import json
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import pulumi

from tenantry.components.support import urns
from tenantry.components.support.checks import Checked
from tenantry.components.support.declared import this_run
from tenantry.components.support.engine import outputs_of, stack_stamp
from tenantry.components.support.handed_state import handed_over
from tenantry.components.support.record import (
    NO_TENANT,
    RECORD,
    DeployRecord,
    checksum,
    code_digest,
    declared_digests,
    unusual_work,
    work_since,
)
from tenantry.objects.order import is_gate
from tenantry.objects.selection import Selection

REQUEST_VARIABLE = "TENANTRY_RUN"
"""The environment variable in which the command gives the program its `RunRequest`."""
NEEDS_FULL_RUN = "this deploy has more to do than the tenants that it was narrowed to"


class RunRequest(NamedTuple):
    """What `tenantry up` or `tenantry preview` asks of the program."""

    stack: str
    """The stamp of the stack that is asked."""
    code: str
    """The command's `code_digest`. It cannot answer for a program that runs other code."""
    conditions: Mapping[str, str]
    """What goes into the new record."""
    tenants: Sequence[str] | None = None
    """The only tenants to declare, whose resources are Pulumi's targets. None is all."""
    since: float = 0
    """The time of the record by which those were chosen."""
    left_out: int = 0
    """The `checksum` of the state's resources that a narrowed run does not declare."""
    state: tuple[str, str] | None = None
    """The file that has the state by which they were chosen, and its key."""


class Recorder:
    """Carries out a request. It must exist before the program's first resource."""

    def __init__(self, request: RunRequest) -> None:
        self._request, self._started = request, time.time()
        if request.state:
            this_run().state.outputs = handed_over(*request.state)
        self._declared: Mapping[str, str] = {}
        self._resources: list[tuple[pulumi.Resource, bool, bool]] = []
        pulumi.runtime.register_stack_transformation(self._note)

    @classmethod
    def if_asked(cls) -> "Recorder | None":
        """A recorder for this run, unless it is plain Pulumi's, whose flags are not known."""
        text = os.environ.get(REQUEST_VARIABLE)
        request = RunRequest(**json.loads(text)) if text else None
        return cls(request) if request and request.stack == stack_stamp() else None

    def tenants_to_declare(
        self, checked: Checked, cluster: pulumi.Resource
    ) -> Collection[str] | None:
        """The tenants of a narrowed run, or None in a full one."""
        request = self._request
        self._declared = declared_digests(checked) if checked.preflight else {}
        if request.tenants is None:
            return None
        # Until it is given new outputs, a component has those of the state, which is now locked.
        record, tenants = DeployRecord.read(outputs_of(cluster.urn)), {*request.tenants}
        if record and record.time == request.since and request.code == code_digest():
            work = work_since(record, checked, self._declared)
            needs = needs_of(checked.selection)
            needed = work.tenants.union(*(needs.get(each, ()) for each in (NO_TENANT, *tenants)))
            if not work.beyond_tenants and needed <= tenants:
                return tenants
        raise pulumi.RunError(NEEDS_FULL_RUN)

    def outputs(
        self, checked: Checked, is_done: Awaitable[bool] | None
    ) -> dict[str, pulumi.Output[str]]:
        """The Cluster's output with the record, which is empty if the deploy left work undone.

        :param is_done: Says, once the last resource is declared, whether all went as the files ask.
        """
        request, checks = self._request, len(this_run().checks)

        async def record() -> str:
            is_whole = is_done and await is_done
            registered = (each.urn.future() for each, _, _ in self._resources)
            found = await asyncio.gather(*registered, return_exceptions=True)
            if not all(isinstance(urn, str) for urn in found):
                return ""  # A step has failed, and Pulumi says so.
            self._require_targeted(checked.selection, [str(urn) for urn in found])
            if not (is_whole and checked.preflight) or unusual_work(checked.preflight):
                return ""
            # A deletion check that is declared this late is one that the next deploy drops.
            if len(this_run().checks) > checks or request.code != code_digest():
                return ""
            pairs = zip(found, self._resources, strict=True)
            total = checksum((str(urn), *each[1:]) for urn, each in pairs) ^ request.left_out
            unlocked = (0, 0) if request.tenants is None else (request.since, self._started)
            made = DeployRecord(request.conditions, self._declared, total, time.time(), unlocked)
            return made.as_text()

        return {RECORD: pulumi.Output.secret(record())}

    def _note(self, args: pulumi.ResourceTransformationArgs) -> None:
        """Notes a resource as it is declared, and changes nothing of it."""
        options = args.opts
        self._resources.append(
            (args.resource, bool(options.protect), bool(options.retain_on_delete))
        )

    def _require_targeted(self, selection: Selection, declared: Collection[str]) -> None:
        """Asks for a full run if a new resource is no target, which Pulumi passes over."""
        if self._request.tenants is None:
            return
        root = next(urn for urn in declared if urns.type_in(urn) == urns.CLUSTER)
        targets = {*targets_of(selection, self._request.tenants, root)}
        patterns = [target for target in targets if "*" in target]
        for urn in {*declared} - targets - this_run().state.outputs.keys():
            if not any(fnmatchcase(urn, pattern) for pattern in patterns):
                raise pulumi.RunError(NEEDS_FULL_RUN)


def needs_of(selection: Selection) -> dict[str, set[str]]:
    """For each tenant, and for `NO_TENANT`, the tenants with an object that its objects need."""
    owners = {key: tenant or NO_TENANT for key, tenant in selection.owners.items()}
    needs: dict[str, set[str]] = defaultdict(set)
    for key, owner in owners.items():
        needs[owner].update(filter(None, map(owners.get, selection.rendering.needs[key])))
    return needs


def targets_of(selection: Selection, tenants: Collection[str], root: str) -> Iterator[str]:
    """Yields the URNs that a deploy declares for some tenants, below the Cluster `root`.

    One that may not exist has a `*`, since Pulumi fails on a plain target that it cannot find.
    """
    stack, _, name = root.partition(f"::{urns.CLUSTER}::")
    cluster = f"{stack}::{urns.CLUSTER}"
    tenant_type = f"{cluster}${urns.TENANT}"
    namespace_type = f"{tenant_type}${urns.NAMESPACE}"
    yield f"{stack}::{urns.STASH}::*/Cluster/{name}"
    for tenant in tenants:
        yield f"{tenant_type}::{tenant}"
        for namespace in selection.rendering.spec.tenants[tenant].namespace_names(tenant):
            yield f"{namespace_type}::{namespace}"
            yield f"{namespace_type}${urns.GUARD}::{namespace}"
            yield f"{cluster}${urns.CHECK}*::namespace/{namespace}"
    for copy in selection.copies:
        if copy.site.tenant in tenants:
            controller = f"{copy.site.namespace}/{copy.operator.operator}"
            yield f"{namespace_type}${urns.CONTROLLER}::{controller}"
    for gate in filter(is_gate, selection.owners):
        if selection.owners[gate] in tenants:
            yield f"{namespace_type}**${urns.STASH}::*/{gate.name}"
    for obj in selection.objects:
        if obj.tenant in tenants:
            yield urns.urn_of(obj, obj.key.qualified_name, root)
