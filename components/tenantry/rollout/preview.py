"""Reads what `pulumi preview --json` printed."""

import json
from collections.abc import Container, Iterator
from typing import Any

from tenantry.components.support import urns
from tenantry.components.support.notes import is_note
from tenantry.errors import SpecPath
from tenantry.objects.catalog import Catalog
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import dig
from tenantry.objects.model import (
    DEPLOY_NOTES,
    MISSING,
    REAPPLIED,
    STACK,
    TENANT,
    UNKNOWN_VALUE,
    Body,
    Key,
    KubeObject,
    key_of,
    namespace_key,
)
from tenantry.plan import steps
from tenantry.plan.differ import Difference
from tenantry.plan.fields import changed_fields, field_path
from tenantry.plan.lifecycle import Removal
from tenantry.plan.model import Action, Address, ClusterPlan, Step
from tenantry.plan.removals import Decision, Leaving, Remaining, releases
from tenantry.rollout.events import diagnostic_text, failure_reasons, is_lifting
from tenantry.spec.secret import SecretInput

PreviewStep = dict[str, Any]

_SECRET = "[secret]"
_ADDED_ON_THE_WAY = (STACK, *DEPLOY_NOTES)
_BOOKKEEPING = (
    "pulumi:pulumi:",
    "pulumi:providers:",
    urns.STASH,
    "pulumi-python:dynamic/tenantry:",
    "tenantry:index:",
)
# The last four are the halves of a replacement, which has a step of its own too.
_NO_CHANGE = frozenset(
    {"same", "read", "refresh", "discard", "remove-pending-replace"}
    | {"create-replacement", "delete-replaced", "read-replacement", "discard-replaced"}
)


def read_preview(
    cluster: str, rendering: Rendering, exit_code: int, stdout: str, stderr: str
) -> ClusterPlan:
    """Turns the output of a preview into a plan, or into a plan that says why it failed."""
    try:
        digest = json.loads(stdout)
    except ValueError:
        digest = None
    if not isinstance(digest, dict):
        said = f"{stdout}\n{stderr}".strip()
        return ClusterPlan(cluster, failure=said or f"pulumi printed no plan (exit {exit_code})")

    plan = ClusterPlan(cluster, warnings=_diagnostics(digest, "warning"))
    if digest.get("maybeCorrupt"):
        plan.warnings.append("an earlier run was interrupted, so the state may be out of date")
    errors = _diagnostics(digest, "error")
    if exit_code or errors:
        notices, _, error = stderr.partition("error: ")
        printed = [*_diagnostics(digest, "info", "info#err"), notices.strip()]
        lines = failure_reasons([*errors, error.strip()], printed)
        plan.failure = "\n".join(lines) or f"pulumi failed (exit {exit_code})"
        return plan

    plan.notes = [*filter(is_note, _diagnostics(digest, "info"))]
    previewed = digest.get("steps") or []
    plan.is_new = any(
        s["op"] == "create" and _type_token(s) == "pulumi:pulumi:Stack" for s in previewed
    )
    previewed = [step for step in map(_as_deletion, previewed) if _is_change(step)]
    deleted, released = _really_deleted(previewed, rendering)
    for step in previewed:
        key = _key_of_step(step)
        planned = _plan_step(step, key, deleted, released, rendering.catalog)
        tenant = dig(_resource_of(step), "inputs", "metadata", "labels", TENANT)
        old, new = (_rendered_body(step.get(side)) for side in ("oldState", "newState"))
        is_new = planned.action in (Action.CREATE, Action.ADOPT)
        plan.bodies[key] = None if is_new else old, None if step["op"] == "delete" else new
        plan.steps.append((planned, Address(key, str(tenant or ""))))
    return plan


def _as_deletion(step: PreviewStep) -> PreviewStep:
    """Shows the step that replaces a lifted part of a fence as the deletion that it is."""
    if not is_lifting(step):
        return step
    return {"op": "delete", "urn": step["oldState"]["urn"], "oldState": step["oldState"]}


def _really_deleted(
    previewed: list[PreviewStep], rendering: Rendering
) -> tuple[set[Key], Container[Key]]:
    """The objects that leave the cluster and not only Pulumi's state, and those of any release.

    Beside what Pulumi deletes, the first are the contents of a deleted namespace, revoked access,
    and what an audit or a release takes away.
    """
    dropped = {_key_of_step(step): step["oldState"] for step in previewed if step["op"] == "delete"}
    deleted = {key for key, state in dropped.items() if not state.get("retainOnDelete")}
    forgotten = [
        KubeObject(state["inputs"])
        for key, state in dropped.items()
        if key not in deleted and dig(state, "inputs", "metadata", "name") == key.name
    ]
    remaining = Remaining((obj for obj in rendering.objects if obj.key not in dropped), forgotten)
    # What the files still have only moves to another stack.
    in_files = {obj.key for obj in rendering.objects}
    released = releases([Leaving(o, o) for o in forgotten if o.key not in in_files], remaining)
    deleted |= {
        obj.key
        for obj in forgotten
        if remaining.takes_back(obj) or namespace_key(obj.key.namespace) in deleted
    }
    deleted |= {key for key, each in released.items() if each.removal is Removal.DELETE}
    return deleted, released


def _diagnostics(digest: dict[str, Any], *severities: str) -> list[str]:
    """The distinct messages of these severities."""
    messages = (
        diagnostic_text(each)
        for each in digest.get("diagnostics") or ()
        if each.get("severity") in severities
    )
    return list(dict.fromkeys(filter(None, messages)))


def _resource_of(step: PreviewStep) -> dict[str, Any]:
    """A step's resource: as it will be or, if it is deleted, as it was."""
    return step.get("newState") or step.get("oldState") or {}


def _type_token(step: PreviewStep) -> str:
    """The Pulumi type of a step's resource, from its URN and without its parents' types."""
    return str(step["urn"].split("::")[2].rpartition("$")[2])


def _is_change(step: PreviewStep) -> bool:
    """Whether a step changes something real, and not only Pulumi's bookkeeping."""
    is_real = bool(_resource_of(step).get("custom")) and not _type_token(step).startswith(
        _BOOKKEEPING
    )
    return is_real and step["op"] not in _NO_CHANGE


def _key_of_step(step: PreviewStep) -> Key:
    """The key of a step's object. One that has none, or none yet, goes by its type and name."""
    inputs = _resource_of(step).get("inputs") or {}
    parts = (inputs.get("apiVersion"), inputs.get("kind"), dig(inputs, "metadata", "name"))
    if all(isinstance(part, str) and part not in (UNKNOWN_VALUE, _SECRET) for part in parts):
        return key_of(inputs)
    return Key("", _type_token(step), "", step["urn"].split("::", 3)[3])


def _plan_step(
    step: PreviewStep, key: Key, deleted: Container[Key], released: Container[Key], catalog: Catalog
) -> Step:
    """Turns one of Pulumi's steps into one of the plan's."""
    op, old, new = (
        step["op"],
        _rendered_body(step.get("oldState")),
        _rendered_body(step.get("newState")),
    )
    if op == "delete":
        removal = Removal.DELETE if key in deleted else Removal.LEAVE_BEHIND
        with_namespace = namespace_key(key.namespace) in deleted
        decision = Decision(removal, is_released=key in released)
        return steps.removed(key, old, decision, with_namespace, catalog)
    if op in ("create", "import"):
        return steps.created(key, new, Action.CREATE if op == "create" else Action.ADOPT)
    changed = changed_fields(old, new)
    changed += _changed_secrets(step, old, new)
    reasons = []
    if "replace" in op:
        detail = step.get("detailedDiff") or {}
        reasons = [path for path, how in detail.items() if how["kind"].endswith("-replace")]
        reasons = reasons or step.get("replaceReasons") or ["its provider"]
        if any(REAPPLIED in path for path in reasons):
            note = dig(step, "newState", "inputs", "metadata", "annotations", REAPPLIED)
            reasons = [str(note).partition(" ")[2] or "a field"]
        if reasons == [MISSING]:
            return steps.created(key, new)
    return steps.updated(key, old, new, changed, reasons, catalog)


def _rendered_body(state: dict[str, Any] | None) -> Body:
    """The manifest as tenantry rendered it, without what is added on the way to Pulumi."""
    body: Body = _with_stand_ins(dig(state, "inputs") or {})
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    if isinstance(notes := metadata.pop("annotations", None), dict):
        ours = {k: v for k, v in notes.items() if not k.startswith(_ADDED_ON_THE_WAY)}
        metadata |= {"annotations": ours} if ours else {}
    return {k: v for k, v in body.items() if not k.startswith("__")} | {"metadata": metadata}


def _with_stand_ins(value: Any) -> Any:
    """A copy with Pulumi's markers for secret and unknown values replaced by ours."""
    if isinstance(value, dict):
        return {key: _with_stand_ins(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_stand_ins(item) for item in value]
    if value == _SECRET:
        return SecretInput(_SECRET)
    return "<not yet known>" if value == UNKNOWN_VALUE else value


def _changed_secrets(step: PreviewStep, old: Body, new: Body) -> Iterator[Difference]:
    """Yields a difference for each secret that Pulumi reports as changed.

    Both sides print as `[secret]`, so comparing them would find nothing.
    """
    named = [*(step.get("detailedDiff") or step.get("diffReasons") or ())]
    before = dict(_secrets_in(old, ()))
    for path, secret in _secrets_in(new, ()):
        if path in before and any(_paths_overlap(field_path(path), other) for other in named):
            yield Difference(path, secret, secret)


def _paths_overlap(one: str, other: str) -> bool:
    """Whether two property paths are the same, or either lies below the other."""

    def dotted(path: str) -> str:
        """Writes `a["b"][0]` as `a.b.0.`, so that paths can be compared by prefix."""
        return path.replace('"', "").replace("]", "").replace("[", ".") + "."

    return dotted(one).startswith(dotted(other)) or dotted(other).startswith(dotted(one))


def _secrets_in(value: Any, path: SpecPath) -> Iterator[tuple[SpecPath, SecretInput]]:
    """Yields each secret in some data, with its path."""
    if isinstance(value, SecretInput):
        yield path, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _secrets_in(item, (*path, step))
