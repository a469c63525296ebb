"""Builds the step for one object, with its risks."""

from collections.abc import Iterable, Iterator, Sequence

from tenantry.checks.crds import CrdFinding, compare_crds, parse_crd
from tenantry.checks.crds.findings import tally
from tenantry.checks.crds.moves import CrdMove, find_moves
from tenantry.errors import BadInput
from tenantry.objects.catalog import Catalog
from tenantry.objects.crds import PIN
from tenantry.objects.kinds import RBAC, dig, is_crd
from tenantry.objects.model import DECOMMISSION, RELEASE, TENANT, Body, Key
from tenantry.plan.data import claims_in_files, claims_scaled_away, has_kept_content
from tenantry.plan.differ import Difference
from tenantry.plan.fields import as_field_change, initial_fields
from tenantry.plan.lifecycle import Removal
from tenantry.plan.limits import wider_limits
from tenantry.plan.model import Action, Danger, Risk, Step
from tenantry.plan.policies import lifted, weakenings
from tenantry.plan.removals import Decision
from tenantry.plan.rights import new_rights
from tenantry.text import some

_NAMESPACE = ("", "Namespace")
_FINDINGS_SHOWN = 3


def created(key: Key, body: Body, action: Action = Action.CREATE) -> Step:
    """The step for an object that is new to the files."""
    risks = list(access_risks(key, None, body))
    if is_crd(key):
        risks.append(Risk(Danger.CRD, "adds a kind to the whole cluster"))
        body = {"metadata": body["metadata"]}  # A schema runs to thousands of fields.
    return _step(action, key, initial_fields(body), risks)


def updated(
    key: Key,
    old: Body,
    new: Body,
    changed: Sequence[Difference],
    replaced_for: Sequence[str],
    catalog: Catalog,
) -> Step:
    """The step for a changed object. `replaced_for` lists the immutable fields that change."""
    risks = list(access_risks(key, old, new))
    if replaced_for:
        message = f"{', '.join(replaced_for)} cannot change, so"
        if catalog.holds_data(key) or claims_in_files(key, old) or has_kept_content(key, old):
            outcome = "the deploy will refuse, since replacing it would delete its data"
            risks.append(Risk(Danger.DATA_LOSS, f"{message} {outcome}"))
        else:
            risks.append(Risk(Danger.REPLACEMENT, f"{message} it is deleted and created again"))
    if claims := claims_scaled_away(key, old, new):
        names = some([claim.name for claim in claims])
        message = f"loses the claims {names} with its replicas; the deploy will refuse"
        risks.append(Risk(Danger.DATA_LOSS, message))
    if catalog.holds_data(key) and _mark_of(new) == "delete" != _mark_of(old):
        message = "is marked for deletion, so a later change may delete it with its data"
        risks.append(Risk(Danger.DELETION, message))
    if key[:2] == _NAMESPACE and _mark_of(new) == "release" != _mark_of(old):
        message = "is marked for release, so a later change may take its policies and members away"
        risks.append(Risk(Danger.POLICY, message))
    before, after = (dig(body, "metadata", "labels", TENANT) for body in (old, new))
    if key[:2] == _NAMESPACE and after and before != after:
        message = f"passes from {before or 'the platform'} to {after}, with all that it holds"
        risks.append(Risk(Danger.RIGHTS, message))
    if is_crd(key):
        risks += (Risk(Danger.CRD, message) for message in _crd_risks(old, new))
    return _step(Action.REPLACE if replaced_for else Action.UPDATE, key, changed, risks)


def removed(
    key: Key, old: Body, decision: Decision, with_namespace: bool, catalog: Catalog
) -> Step:
    """The step for an object that leaves the files.

    `with_namespace` says that its namespace is deleted too. The object then has no risk of its own,
    unless it holds data.
    """
    risks, stays = [], decision.removal is Removal.LEAVE_BEHIND
    takes_claims = not with_namespace and claims_in_files(key, old)
    if decision.is_released:
        if key[:2] == _NAMESPACE:
            message = (
                "is released: it stays with its workloads, and loses its members, Pod Security "
                "level, limits, quota and network policies"
            )
            risks.append(Risk(Danger.POLICY, message))
    elif stays:
        if is_crd(key):
            message = "is no longer managed; it stays in the cluster, with its objects"
            risks.append(Risk(Danger.CRD, message))
    elif catalog.holds_data(key) or is_crd(key) or takes_claims:
        what = "everything in it" if key[:2] == _NAMESPACE else "its data"
        refusal = f"; the deploy will refuse, as {decision.reason}" if decision.reason else ""
        risks.append(Risk(Danger.DATA_LOSS, f"is deleted with {what}{refusal}"))
    elif not with_namespace:
        effect = lifted(key, old)
        risks.append(Risk(Danger.DELETION, "is deleted"))
        risks += [Risk(Danger.POLICY, effect)] if effect else []
    return _step(Action.KEEP if stays else Action.DELETE, key, (), risks)


def _step(action: Action, key: Key, changed: Iterable[Difference], risks: Iterable[Risk]) -> Step:
    """Assembles a step, with its fields in the order of their paths."""
    fields = tuple(sorted(map(as_field_change, changed), key=lambda field: field.path))
    # A Namespace's name says where, as another object's namespace does.
    name = "" if key[:2] == _NAMESPACE else key.name
    return Step(action, key.group, key.kind, name, fields, tuple(risks))


def _mark_of(body: Body) -> object:
    """An object's decommission mark as it is written, or None."""
    return dig(body, "metadata", "annotations", DECOMMISSION)


def access_risks(key: Key, old: Body | None, new: Body) -> Iterator[Risk]:
    """The rights that an object's new version adds, and the policies that it weakens."""
    if key.group == RBAC:
        yield from (Risk(Danger.RIGHTS, text) for text in new_rights(key, old, new))
    yield from (Risk(Danger.POLICY, text) for text in weakenings(key, old, new))
    if key[:2] == _NAMESPACE:
        yield from (Risk(Danger.POLICY, text) for text in wider_limits(old, new))


def _crd_risks(old: Body, new: Body) -> Iterator[str]:
    """Says how a CRD changes: its release, and the findings of the CRD check."""
    before, after = (dig(body, "metadata", "annotations") or {} for body in (old, new))
    if before.get(RELEASE) != after.get(RELEASE):
        one, two = (notes.get(RELEASE) or "your own files" for notes in (before, after))
        yield f"goes from {one} to {two}"
    try:
        crds = [parse_crd(body) for body in (old, new)]
    except BadInput as error:
        yield f"cannot be compared: {error}"
        return
    # With no download, a pinned CRD is an open stand-in that shows its pin.
    unread = [PIN in notes and c.is_open for notes, c in zip((before, after), crds, strict=True)]
    if any(unread):
        if crds[1].is_stand_in:
            yield "an open stand-in would replace a real schema, which the deploy refuses"
        elif before.get(PIN) != after.get(PIN) or old.get("spec") != new.get("spec"):
            yield "its pinned file changes; the deploy compares the schemas"
    elif findings := compare_crds(*crds):
        yield from _finding_risks(findings, find_moves([(crds[0], crds[1])]).get(crds[1].name))
    elif old.get("spec") != new.get("spec"):
        yield "its definition changes, compatibly"


def _finding_risks(findings: Sequence[CrdFinding], move: CrdMove | None) -> list[str]:
    """Words a CRD's first few findings, counts the rest, and names the waiver for its move."""
    ordered = sorted(findings, key=lambda finding: finding.waivable)
    risks = [f"{finding.message} ({finding.id})" for finding in ordered[:_FINDINGS_SHOWN]]
    if rest := ordered[_FINDINGS_SHOWN:]:
        risks.append(f"and {len(rest)} more ({tally(rest)})")
    if move and ordered[0].waivable:
        name = move.id if move.is_named else move.own_id
        risks[-1] += f"; the waiver {name} covers what hits no live object, which the deploy checks"
    return risks
