"""Checks what a deploy needs of the cluster: the shared half, shared controllers, and CRDs."""

from collections.abc import Iterator

from tenantry.errors import Problem, SpecPath, format_path
from tenantry.kube.snapshot import Snapshot
from tenantry.live.crd_upgrade import check_crd_upgrades, unserved
from tenantry.live.operators import live_warnings, reader
from tenantry.live.preflight.model import Fault, Preflight, Proposal
from tenantry.objects.admission.policy import is_for_audit
from tenantry.objects.audit import is_audited
from tenantry.objects.crds import defined_kind, served_versions
from tenantry.objects.kinds import CRD, is_crd
from tenantry.objects.model import Key, KubeObject, namespace_key
from tenantry.plan.lifecycle import is_namespace
from tenantry.spec.stacks import team_stacks


def check(proposal: Proposal, result: Preflight) -> None:
    """Refuses a deploy that lacks something which it needs, and postpones what can wait."""
    snapshot, notices = result.snapshot, result.notices
    # What the component depends on may bring what is missing. The deploy itself will see.
    refusals = notices if proposal.awaits_resources else result.refusals
    postponed = _postponed(proposal, snapshot)
    result.postponed = {obj.key for obj in postponed}
    missing = _missing_shared_half(proposal, snapshot, result.standing)
    missing = missing or list(_missing_crds(proposal, snapshot))
    refusals += missing or unknown_kinds(proposal, snapshot, notices)
    of_teams = _of_team_stacks(proposal) if postponed else set()
    for name, obj in {obj.key.namespace: obj for obj in postponed}.items():
        message = (
            f"what goes into the namespace {name} is left out for now; deploy the stack that has "
            "its tenant, and then this one again"
        )
        if proposal.selection.is_with_others and obj.key.namespace in of_teams:
            message = f"what goes into the namespace {name} follows once its team's stack has run"
        notices.append(Problem(message, obj.origin))
    for name, install, path in _missing_controllers(proposal, snapshot):
        if result.identity.is_sandbox:
            message = f"{name} is not on this sandbox, so nothing acts on it"
            result.standing.append(Problem(message, path))
        else:
            refusals.append(Problem(f"needs {name}, which is not on this cluster; {install}", path))
    coming = [*proposal.earlier.values(), *proposal.selection.objects]
    result.standing += live_warnings(proposal.selection.copies, reader(snapshot.client, coming))
    _check_crd_upgrades(proposal, result)


def shared_half_needed(proposal: Proposal) -> list[KubeObject]:
    """The shared objects that the selection relies on, and nothing in this program creates."""
    used = {None, *(copy.operator.operator for copy in proposal.selection.copies)}
    audits = any(is_audited(obj) for obj in proposal.selection.objects if is_namespace(obj.key))
    return [
        obj
        for obj in (proposal.selection.rendering.objects if proposal.selection.tenants else ())
        if not (obj.tenant or obj.addon or is_crd(obj.key) or proposal.will_exist(obj.key))
        and obj.operator in used
        and (audits or not is_for_audit(obj.key))
    ]


def _postponed(proposal: Proposal, snapshot: Snapshot) -> list[KubeObject]:
    """The add-ons' objects that go into a namespace which a team's stack is yet to make.

    That stack needs the shared half first, so refusing here would leave neither able to start.
    """
    awaited = _namespaces_of_other_stacks(proposal) - {
        live.key.name for live in snapshot if live.key.kind == "Namespace"
    }
    return [obj for obj in proposal.selection.objects if obj.addon and obj.key.namespace in awaited]


def _namespaces_of_other_stacks(proposal: Proposal) -> set[str]:
    """The tenants' namespaces that are in the files, and that this program does not create."""
    homes = {obj.home for obj in proposal.selection.rendering.objects if obj.tenant}
    return {home for home in homes if not proposal.will_exist(namespace_key(home))}


def _of_team_stacks(proposal: Proposal) -> set[str]:
    """The namespaces of the tenants that have a `stack`."""
    spec = proposal.selection.rendering.spec
    return {name for each in team_stacks(spec) for name in spec.tenants[each].namespace_names(each)}


def _missing_shared_half(
    proposal: Proposal, snapshot: Snapshot, notices: list[Problem]
) -> list[Problem]:
    """Refuses a missing shared half. A lone component with no operator gets only a notice."""
    missing = [obj for obj in shared_half_needed(proposal) if not snapshot.get(obj.key)]
    if not missing:
        return []
    if all(is_for_audit(obj.key) for obj in missing):
        message = (
            "this cluster's admission policies are of an earlier release, and would refuse in a "
            "namespace under audit; deploy the shared half with this release first"
        )
        return [Problem(message)]
    operators = sorted({obj.operator for obj in missing if obj.operator})
    if proposal.whole_stack:
        remedy = "the cluster's own stack, or the one whose scope has `shared`, must go first"
    else:
        remedy = "have the platform deploy it, or create SharedCrds before this component"
    what = f"the shared half of {', '.join(operators)}" if operators else "the shared half"
    problem = Problem(f"{what} is missing from this cluster, as is {missing[0].key}; {remedy}")
    if operators or proposal.whole_stack:
        return [problem]
    notices.append(Problem(f"no admission policy enforces this tenant's limits: {problem}"))
    return []


def _missing_crds(proposal: Proposal, snapshot: Snapshot) -> Iterator[Problem]:
    """Yields a refusal for each CRD that an operator needs, and nobody installs at that version."""
    asked: dict[tuple[str, str], SpecPath] = {}
    for copy in proposal.selection.copies:
        for crd in copy.operator.needed_crds():
            if not proposal.will_exist(Key(*CRD, "", crd.name)):
                asked.setdefault((crd.name, crd.version), copy.path)
    for (name, version), path in asked.items():
        yield from (Problem(m, path) for m in unserved(snapshot.client, {name: [version]}))


def unknown_kinds(
    proposal: Proposal, snapshot: Snapshot, notices: list[Problem]
) -> Iterator[Problem]:
    """Refuses kinds that the cluster will not serve, and cluster-wide ones that a tenant lists."""
    coming = {
        (f"{defined_kind(obj.body)[0]}/{version}", defined_kind(obj.body)[1])
        for obj in (*proposal.selection.objects, *proposal.earlier.values())
        if is_crd(obj.key)
        for version in served_versions(obj.body)
    }
    for obj in proposal.selection.objects:
        version, kind = obj.body["apiVersion"], obj.key.kind
        is_served = version in snapshot.client.versions(obj.key.group)
        resource = snapshot.client.resource_of(obj) if is_served else None
        if resource is None and (version, kind) not in coming:
            message = f"this cluster has no kind {kind} in {version}; fix it, or install its CRD"
            # An add-on's controller may install its own CRDs as it starts.
            if obj.addon:
                notices.append(Problem(message, obj.origin))
            else:
                yield Problem(message, obj.origin)
        elif resource and obj.tenant and obj.key.namespace and not resource.namespaced:
            message = f"a {kind} is cluster-wide, so no tenant may own one; use an add-on"
            yield Problem(message, obj.origin)


def missing_namespaces(proposal: Proposal, result: Preflight) -> Iterator[Problem]:
    """Refuses objects whose namespace does not exist, or is deleted by this deploy."""
    first_in = {
        obj.key.namespace: obj for obj in reversed(proposal.selection.objects) if obj.key.namespace
    }
    awaited = {obj.key.namespace for obj in _postponed(proposal, result.snapshot)}
    for name, obj in first_in.items():
        if proposal.will_exist(namespace_key(name)) or name in awaited:
            continue
        if result.snapshot.get(namespace_key(name)) is None:
            remedy = "create it first or, if this program does, put that resource in depends_on"
            if not proposal.awaits_resources:
                yield Problem(f"{obj.key} needs the namespace {name}; {remedy}", obj.origin)
        elif namespace_key(name) in result.doomed:
            message = f"is in the namespace {name}, which this deploy deletes; move or remove it"
            yield Problem(f"{obj.key} {message}", obj.origin)


def _missing_controllers(
    proposal: Proposal, snapshot: Snapshot
) -> Iterator[tuple[str, str, SpecPath]]:
    """Yields each absent shared controller: its name, how to install it, and who needs it."""
    wanted = {
        c: copy.path
        for copy in proposal.selection.copies
        for c in copy.operator.shared_controllers()
    }
    from_addons = [o for o in proposal.selection.objects if o.addon and o.key.kind == "Deployment"]
    for (name, selector, install, *_), path in wanted.items():
        labels = dict(term.partition("=")[::2] for term in selector.split(","))
        if any(labels.items() <= obj.labels.items() for obj in from_addons):
            continue
        found = snapshot.client.list("/apis/apps/v1/deployments", selector, metadata_only=True)
        if not found:
            yield name, install, path


def _check_crd_upgrades(proposal: Proposal, result: Preflight) -> None:
    """Compares each CRD that exists already with its new version, under its owner's waivers."""
    spec, snapshot = proposal.selection.rendering.spec, result.snapshot
    by_owner: dict[tuple[str | None, str | None], dict[str, KubeObject]] = {}
    for obj in proposal.selection.objects:
        if is_crd(obj.key) and snapshot.get(obj.key):
            by_owner.setdefault((obj.operator, obj.addon), {})[obj.key.name] = obj
    for (operator, addon), crds in by_owner.items():
        settings = spec.addons[addon] if addon else spec.operators.get(operator or "")
        bodies = [obj.body for obj in crds.values()]
        waivers = settings.waivers if settings else {}
        key = ("addons", addon, "waivers") if addon else ("operators", operator or "", "waivers")
        verdict = check_crd_upgrades(snapshot.client, bodies, waivers, format_path(key))
        origins: dict[str, SpecPath] = {name: (*key, name) for name in waivers}
        origins |= {name: obj.origin for name, obj in crds.items()}
        is_edited = any(obj.key in result.edited for obj in crds.values())
        told = result.notices if is_edited else result.standing
        told += (_with_details(text, origins.get(name, ())) for name, text in verdict.notices)
        keys = [obj.key for obj in crds.values()]
        for name, text in verdict.refusals:
            problem = _with_details(text, origins.get(name, ()))
            result.faults.append(Fault(keys, problem, verdict.is_in_files))


def _with_details(text: str, path: SpecPath) -> Problem:
    """Turns one of the CRD check's messages, which may have several lines, into a problem."""
    message, *details = text.split("\n")
    return Problem(message, path, details=tuple(details))
