"""The checks that run before a `Manifests` creates anything. They need only an owner's rights."""

from collections.abc import Collection

import pulumi

from tenantry.checks.app import judge_app
from tenantry.components.support import engine, identity, messages, urns
from tenantry.components.support.checks import Checked, as_sent, undeployable
from tenantry.components.support.declared import this_run
from tenantry.components.support.notices import Notices
from tenantry.components.support.provider import Connection
from tenantry.components.support.resolution import MUST_BE_KNOWN, Resolution
from tenantry.components.support.waits import Waits
from tenantry.errors import BadInput, Problem, Refusal
from tenantry.kube.client import Client
from tenantry.kube.identity import ClusterIdentity, identify_by_namespace
from tenantry.live.app_namespace import idle_kinds, read_namespace
from tenantry.live.preflight.app import AppProposal, run_app_preflight
from tenantry.objects.app import (
    AppNamespace,
    AppSelection,
    in_apps_terms,
    is_of_app,
    named_namespaces,
    render_app,
)
from tenantry.objects.kinds import is_crd
from tenantry.objects.model import Key
from tenantry.operators.catalog import known_operators
from tenantry.pipeline import require_isolation
from tenantry.spec.app import ManifestsSpec
from tenantry.spec.unknown import has_stand_in, is_stand_in

OBJECTS = "objects"
"""The component's output that lists its objects, by which the next run tells them from others'."""


class AppChecks:
    """Checks the objects of one `Manifests`.

    :param has_dependencies: Whether it depends on a resource that may make its namespace.
    """

    def __init__(
        self,
        component: pulumi.Resource,
        spec: ManifestsSpec,
        urn_prefix: str,
        resolution: Resolution,
        notices: Notices,
        has_dependencies: bool,
    ) -> None:
        if is_stand_in(spec.namespace):
            raise BadInput([Problem(MUST_BE_KNOWN, ("namespace",))])
        self._component, self._spec, self._prefix = component, spec, urn_prefix
        self._resolution, self._declared = resolution, this_run().declared[urn_prefix]
        self._notices = notices
        self._earlier = {
            key: obj
            for key, obj in self._declared.objects.items()
            if key.namespace == spec.namespace or key.kind == "Namespace"
        }
        needed = self._prerequisites()
        self._awaits_resources = pulumi.runtime.is_dry_run() and (has_dependencies or bool(needed))
        if needed:
            resolution.outputs.append(pulumi.Output.all(*(each.urn for each in needed)))

    def offline(self) -> Checked:
        """Runs the checks that need no cluster."""
        selection = self._proven(AppNamespace(self._spec.namespace, self._earlier))
        return Checked(selection, self._prefix, self._resolution)

    def online(self, connection: Connection | None) -> Checked:
        """Runs all checks once the namespace is made, or else those that need no cluster."""
        if connection is None:
            pulumi.log.info("There is no cluster to ask yet, so only the offline checks have run.")
            return self.offline()
        awaited = [each.urn for each in (self._component, *self._prerequisites())]
        engine.wait_for(pulumi.Output.all(*awaited), self._component)
        client, name = connection.client(), self._spec.namespace
        cluster = identify_by_namespace(client, name)
        identity.require_remembered_namespace(cluster, self._prefix)
        if cluster.uid:
            return self._preflight(connection, client, cluster)
        checked = self.offline()
        if self._awaits_resources:
            pulumi.log.info(
                f"The namespace {name} is yet to come, so only offline checks have run."
            )
            return checked
        raise Refusal(
            f"the namespace {name} does not exist, or {client.label} has no rights in it. Ask the "
            "platform to make it with you among its owners or, if this program makes it, put that "
            "resource in depends_on"
        )

    def _prerequisites(self) -> list[pulumi.Resource]:
        """The resources of earlier components that set up the namespace, or define a kind.

        A lone controller's check is among them, so that it finds these objects gone.
        """
        name, resources = self._spec.namespace, self._declared.resources.items()
        prefix = f"{self._prefix}controller/{name}/"
        checks = (each for title, each in this_run().checks.items() if title.startswith(prefix))
        objects = (
            each
            for key, each in resources
            if is_crd(key) or (each.obj.home == name and not each.obj.editable)
        )
        return [*objects, *checks]

    def _proven(self, home: AppNamespace) -> AppSelection:
        """Renders the objects, and raises if they have a fault or undo isolation."""
        try:
            selection = render_app(self._spec, home, known_operators())
        except BadInput as error:
            raise BadInput(in_apps_terms(error.problems)) from None
        rendering = selection.rendering
        problems = list(undeployable(selection.objects, self._declared.objects))
        problems += (
            Problem(f"the kind, name or namespace {MUST_BE_KNOWN}", obj.origin)
            for obj in selection.objects
            if self._resolution.unknown and has_stand_in(obj.key)
        )
        faults = list(filter(is_of_app, rendering.faults))
        if problems := problems + ([] if self._resolution.unknown else faults):
            raise BadInput(in_apps_terms(problems))
        verdict = judge_app(selection, home)
        if self._resolution.unknown:
            doubts = (*in_apps_terms(faults), *(finding.summary for finding in verdict.findings))
            known = (doubt for doubt in doubts if not is_stand_in(str(doubt)))
            messages.warn([self._resolution.not_judged_yet(), *known])
            return selection
        require_isolation(verdict.findings)
        warnings = list(filter(is_of_app, rendering.warnings))
        if home.namespace:
            warnings += idle_kinds(selection.objects, home, rendering.catalog)
        self._notices.warn([*in_apps_terms(warnings), *verdict.warnings])
        return selection

    def _preflight(
        self, connection: Connection, client: Client, cluster: ClusterIdentity
    ) -> Checked:
        """Proves the objects in their namespace as it is, and tries each change."""
        spec, resolution = self._spec, self._resolution
        home = read_namespace(client, spec.namespace, named_namespaces(spec.objects), self._earlier)
        selection, waits = self._proven(home), Waits(cluster.is_sandbox)
        proposal = AppProposal(
            selection,
            [engine.stack_stamp(), *filter(None, [engine.setting("takeOverFrom")])],
            whole_stack=False,
            whole_tenants=False,
            earlier=self._declared.objects,
            urn_prefix=self._prefix,
            root_type=urns.MANIFESTS,
            stored=this_run().state.objects,
            awaits_resources=self._awaits_resources,
            sent_body=lambda obj: as_sent(obj, waits, self._component, bool(resolution.unknown)),
            withdrawn_marks=lambda _keys: {},
            holds_any_fault=False,
            home=home,
            adopt=spec.adopt,
            others=self._others_objects(),
        )
        result = run_app_preflight(client, cluster, proposal)
        if result.refusals:
            raise Refusal([*in_apps_terms(result.refusals), Problem("Nothing was changed.")])
        self._declared.removed.update(result.leaving, (each.obj.key for each in result.spared))
        # So that the stack remembers the namespace for as long as it has any object there.
        resolution.outputs.append(identity.remember_namespace(cluster, self._prefix).urn)
        messages.warn(in_apps_terms(result.notices))
        self._notices.warn(in_apps_terms(result.standing), is_from_cluster=True)
        return Checked(selection, self._prefix, resolution, connection, result, waits)

    def _others_objects(self) -> Collection[Key]:
        """The objects that another `Manifests` has listed in the state, or has removed by now."""
        own = self._component.pulumi_resource_name
        listed = {
            Key(*path.split("/", 3))
            for urn, outputs in this_run().state.outputs.items()
            if urns.type_in(urn) == urns.MANIFESTS and urn.split("::", 3)[3] != own
            if outputs.get("urnPrefix") == self._prefix
            for path in outputs.get(OBJECTS) or ()
        }
        return listed | self._declared.removed
