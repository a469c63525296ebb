"""The checks that run before a component creates anything: the proof, and then preflight."""

import os
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pulumi

from tenantry.checks.together import judge_together
from tenantry.components.support import engine, identity, messages
from tenantry.components.support.declared import this_run
from tenantry.components.support.inputs import LONGEST_NOTE, provider_inputs
from tenantry.components.support.notices import Notices
from tenantry.components.support.provider import Connection
from tenantry.components.support.resolution import MUST_BE_KNOWN, Resolution
from tenantry.components.support.secrets import config_problem
from tenantry.components.support.waits import Waits
from tenantry.errors import BadInput, Problem, Refusal, SpecPath
from tenantry.kube.client import Client
from tenantry.kube.identity import identify
from tenantry.live.addresses import lacks_addresses, with_addresses
from tenantry.live.api_server import asking_for_the_key
from tenantry.live.preflight import run_preflight
from tenantry.live.preflight.model import Preflight, Proposal
from tenantry.objects.internet import internet_blocks, own_ranges, without_ranges
from tenantry.objects.model import Body, Key, KubeObject, masked
from tenantry.objects.published import RULES_HOLDER
from tenantry.objects.selection import Selection
from tenantry.objects.tenant import setting_path
from tenantry.pipeline import JudgedCluster, require_isolation
from tenantry.plan.holds import HELD, HOLD_VARIABLE
from tenantry.plan.lifecycle import Lifecycle
from tenantry.spec.secret import secret_names
from tenantry.spec.unknown import has_stand_in, is_stand_in


@dataclass(frozen=True)
class Checked:
    """A selection that has passed the checks. With no cluster to ask yet, it has no preflight."""

    selection: Selection
    urn_prefix: str
    resolution: Resolution
    connection: Connection | None = None
    preflight: Preflight | None = None
    waits: Waits = field(default_factory=Waits)
    held: Sequence[str] = ()
    """The messages that say what is held back, and why."""

    @cached_property
    def lifecycle(self) -> Lifecycle:
        rendering = self.selection.rendering
        if self.preflight:
            return self.preflight.lifecycle
        return Lifecycle(rendering.catalog, rendering.objects)


class Checks:
    """Checks the selection of a cluster's objects that one topmost component deploys.

    :param whole_stack: The selection is all that this stack deploys.
    :param whole_tenants: The selection has every namespace of its tenants.
    """

    def __init__(
        self,
        cluster: JudgedCluster,
        selection: Selection,
        urn_prefix: str,
        resolution: Resolution,
        notices: Notices,
        *,
        whole_stack: bool = False,
        whole_tenants: bool,
    ) -> None:
        self._cluster, self._selection, self._urn_prefix = cluster, selection, urn_prefix
        self._whole_stack, self._whole_tenants = whole_stack, whole_tenants
        self._declared, self._resolution = this_run().declared[urn_prefix], resolution
        self._notices = notices
        # A spec from files has its cluster's ranges. Any other learns them from those before it.
        rendering, earlier = selection.rendering, self._declared.selections
        ranges = [cidr for each in earlier for cidr in own_ranges(each.rendering.spec)]
        if ranges and rendering.spec._rules is None:
            rendering = replace(rendering, objects=without_ranges(rendering.objects, ranges))
            self._selection = replace(selection, rendering=rendering)

    def prove(self) -> None:
        """Runs every check that needs no cluster, and logs new warnings and exceptions."""
        if problems := list(self._faults()):
            raise BadInput(self._cluster.locate(problems))
        verdict = self._cluster.verdict
        if self._resolution.unknown:
            self._tell_what_is_known()
            return
        require_isolation(verdict.findings)
        self._declared.selections.append(self._selection)
        require_isolation(judge_together(self._declared.selections))

        warnings = filter(self._is_selected, [*self._cluster.warnings, *verdict.warnings])
        unseen = set() if self._whole_stack else set(self._paths_to_other_tenants())
        self._notices.warn(warning for warning in warnings if warning.path not in unseen)
        self._notices.tell_exceptions(e for e in verdict.exceptions if self._is_selected(e.summary))

    def _tell_what_is_known(self) -> None:
        """Gives the faults and findings as warnings, since stand-ins may have caused them."""
        for obj in self._selection.objects:
            if has_stand_in(obj.key):
                raise BadInput(
                    [Problem(f"the kind, name or namespace {MUST_BE_KNOWN}", obj.origin)]
                )
        findings = (finding.summary for finding in self._cluster.verdict.findings)
        doubts = [
            p for p in (*self._selection.rendering.faults, *findings) if not is_stand_in(str(p))
        ]
        messages.warn([self._resolution.not_judged_yet(), *doubts])

    def offline(self) -> Checked:
        """Ends the checks with no cluster to ask."""
        waits = Waits(False, self._whole_stack)
        return Checked(self._selection, self._urn_prefix, self._resolution, waits=waits)

    def preflight(
        self, connection: Connection | None, component: pulumi.Resource, has_dependencies: bool
    ) -> Checked:
        """Runs the checks that read the cluster, if there is one to read yet."""
        if connection is None:
            must_ask = lacks_addresses(self._selection.rendering, self._selection.objects)
            if must_ask and not pulumi.runtime.is_dry_run():
                raise asking_for_the_key("there is no cluster to ask")
            pulumi.log.info("There is no cluster to ask yet, so only the offline checks have run.")
            return self.offline()
        client = connection.client()
        cluster = identify(client)
        identity.require_remembered(cluster, self._urn_prefix)
        self._prove_with_other_prefixes(cluster.uid)
        self._add_addresses(client)
        waits = Waits(cluster.is_sandbox, self._whole_stack)
        proposal = Proposal(
            self._selection,
            [engine.stack_stamp(), *filter(None, [engine.setting("takeOverFrom")])],
            self._whole_stack,
            self._whole_tenants,
            self._declared.objects,
            self._urn_prefix,
            component.pulumi_resource_type,
            this_run().state.objects,
            has_dependencies and pulumi.runtime.is_dry_run(),
            lambda obj: as_sent(obj, waits, component, bool(self._resolution.unknown)),
            self._cluster.withdrawn_marks,
            os.environ.get(HOLD_VARIABLE) == "true",
        )
        result = run_preflight(client, cluster, proposal)
        if result.refusals:
            raise Refusal([*self._cluster.locate(result.refusals), Problem("Nothing was changed.")])
        identity.remember(cluster, self._urn_prefix)
        waits = waits._replace(not_awaited=result.not_awaited)
        messages.warn(self._cluster.locate(result.notices))
        self._notices.warn(self._cluster.locate(result.standing), is_from_cluster=True)
        placed = [fault.problem for fault in result.faults if fault.keys or fault.problem.path]
        faults = self._cluster.locate(placed)
        faults += (f.problem for f in result.faults if not (f.keys or f.problem.path))
        held = [messages.redacted(f"{HELD}{problem}") for problem in faults]
        return Checked(
            self._selection, self._urn_prefix, self._resolution, connection, result, waits, held
        )

    def _add_addresses(self, client: Client) -> None:
        """Completes the selection with the cluster's addresses, and judges what that may change."""
        selection = self._selection
        is_platform = selection.shared or RULES_HOLDER in self._declared.objects
        rendering = with_addresses(
            selection.rendering, client, selection.objects, is_platform=is_platform
        )
        self._selection = replace(selection, rendering=rendering)
        # A tenant's own policy passes if it repeats `internet`, which may now be narrower.
        objects = self._selection.objects
        has_own = any(obj.editable and obj.key.kind == "NetworkPolicy" for obj in objects)
        if has_own and any(map(internet_blocks, objects)) and not self._resolution.unknown:
            require_isolation(replace(self._cluster, rendering=rendering).verdict.findings)

    def _prove_with_other_prefixes(self, cluster_id: str) -> None:
        """Proves it together with the components that reach this cluster under another prefix."""
        others = (each for each in this_run().declared.values() if each is not self._declared)
        theirs = [s for each in others if each.cluster_id == cluster_id for s in each.selections]
        if theirs:
            require_isolation(judge_together([*theirs, *self._declared.selections]))

    def _faults(self) -> Iterator[Problem]:
        """Yields each object that the program declares twice, and each secret that is not set."""
        yield from _unset_secrets(self._cluster.spec.kubeconfig, ("kubeconfig",))
        yield from undeployable(self._selection.objects, self._declared.objects)

    def _is_selected(self, problem: Problem) -> bool:
        """Whether a problem concerns the selection, and not a tenant that it leaves out."""
        return problem.path[:1] != ("tenants",) or problem.path[1] in self._selection.tenants

    def _paths_to_other_tenants(self) -> Iterator[SpecPath]:
        """Yields where a tenant names another as a peer, whose end a lone component cannot see."""
        for name, tenant in self._cluster.spec.tenants.items():
            for namespace in tenant.namespace_names(name):
                network = tenant.settings_of(namespace).network
                for way, peers in (("ingress", network.ingress), ("egress", network.egress)):
                    for label, peer in peers.items():
                        if peer.tenant not in (None, name):
                            yield setting_path(name, tenant, namespace, ("network", way, label))


def undeployable(objects: Iterable[KubeObject], earlier: Container[Key]) -> Iterator[Problem]:
    """Yields each object that an earlier component has too, and each secret that is not set."""
    for obj in objects:
        if obj.key in earlier:
            remedy = "drop one or, for another cluster, pass a `urn_prefix`"
            yield Problem(f"{obj.key} is declared twice; {remedy}", obj.origin)
        if obj.key.kind == "Secret":
            yield from _unset_secrets(obj.body, obj.origin)


def _unset_secrets(data: object, path: SpecPath) -> Iterator[Problem]:
    """Yields a problem for each secret in the data that the stack's configuration lacks."""
    for message in filter(None, map(config_problem, secret_names(data))):
        yield Problem(message, path)


def as_sent(
    obj: KubeObject, waits: Waits, component: pulumi.Resource, has_unknowns: bool
) -> Body | None:
    """An object as it will be sent, or None if it has a value that a preview does not know.

    It has the longest `reapplied` note, to show that the live object has room for any.
    """
    if has_unknowns and has_stand_in(obj.body):
        return None
    inputs = provider_inputs(obj, waits, reapplied="0" * LONGEST_NOTE)
    if obj.key[:2] != ("", "Secret"):
        return dict(masked(inputs))
    body = engine.wait_for(pulumi.Output.from_input(inputs), component)
    return body if isinstance(body, dict) else None
