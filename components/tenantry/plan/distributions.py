"""What a distribution's own controllers and admission write into our objects, which is no drift."""

import json
import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from tenantry.objects.admission import policy
from tenantry.objects.allowances import CONTAINER_LISTS
from tenantry.objects.hosting import exemptions, has_opted_out
from tenantry.objects.kinds import dig, is_workload, pod_template
from tenantry.objects.lenient import maps, text, text_map
from tenantry.objects.model import Body, KubeObject, with_metadata
from tenantry.spec.distributions import Distribution
from tenantry.spec.quantity import amount

_RESOURCES = {("", "Namespace"): "namespaces", ("", "ServiceAccount"): "serviceaccounts"}
_SIDES = ("requests", "limits")


def with_distributions_writes(
    obj: KubeObject, declared: Body, live: Body, distribution: Distribution
) -> Body:
    """Returns the `declared` body of an object, with all that the distribution has done to it."""
    body, found = declared, KubeObject(live)
    for writer in distribution.writers:
        if writer.resource == _RESOURCES.get(obj.key[:2]):
            labels = {k: v for k, v in writer.labels.items() if found.labels.get(k) == v}
            notes = {k: v for k, v in found.annotations.items() if k in writer.annotations}
            body = with_metadata(body, _unset(labels, obj.labels), _unset(notes, obj.annotations))
    if distribution.pull_secrets and obj.key[:2] == ("", "ServiceAccount"):
        body = _with_pull_secret(obj, body, live, distribution.pull_secrets)
    if distribution.workload_notes and is_workload(obj.key):
        body = _as_adjusted(obj, body, live, distribution.workload_notes)
    if obj.key.group == policy.GROUP and not has_opted_out(obj, distribution):
        body = with_live_exemptions(body, live, distribution)
    return body


def _unset(entries: dict[str, str], declared: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in entries.items() if key not in declared}


def _with_pull_secret(obj: KubeObject, body: Body, live: Body, ending: str) -> Body:
    """Adds the pull secret that the distribution made for a ServiceAccount, and no other."""
    own = maps(body, "imagePullSecrets")

    def is_made(entry: Body) -> bool:
        start = re.fullmatch(f"(.+){ending}", text(entry, "name"))
        # A long name is cut short, and given a hash.
        return start is not None and start[1][:30] == obj.key.name[:30] and entry not in own

    listed = maps(live, "imagePullSecrets")
    if not any(map(is_made, listed)):
        return body
    rest = [entry for entry in listed if not is_made(entry)]
    merged = listed if rest == own else [*own, *filter(is_made, listed)]
    return body | {"imagePullSecrets": merged}


def _as_adjusted(obj: KubeObject, body: Body, live: Body, prefix: str) -> Body:
    """Adds a workload's notes, and the resources that they say admission made of the declared."""
    notes = {k: v for k, v in KubeObject(live).annotations.items() if k.startswith(prefix)}
    if not notes:
        return body
    body = with_metadata(deepcopy(body), None, notes)
    try:
        record = json.loads(notes.get(f"{prefix}resource-adjustment", "{}"))
    except ValueError:
        return body
    sides = (dig(pod_template(obj.key, body), "spec"), dig(pod_template(obj.key, live), "spec"))
    ours, theirs, given, made = (
        {text(c, "name"): c for field in CONTAINER_LISTS for c in maps(each, field)}
        for each in (*sides, dig(record, "input"), dig(record, "output"))
    )
    for name, container in ours.items():
        resources = dig(theirs.get(name), "resources")
        is_of_these = _amounts(container.get("resources")) == _amounts(given.get(name))
        if resources and is_of_these and _amounts(resources) == _amounts(made.get(name)):
            container["resources"] = resources
    return body


def _amounts(resources: Any) -> object:
    """Returns requests and limits in a form that does not depend on their spelling."""
    pairs = (((side, k), v) for side in _SIDES for k, v in text_map(resources, side).items())
    try:
        return {key: amount(value) for key, value in pairs}
    except ValueError:
        return resources


def with_live_exemptions(declared: Body, live: Body, distribution: Distribution) -> Body:
    """Takes over each live `namespaceSelector` that differs only by a distribution's exemptions."""
    added = exemptions(distribution)
    if not added:
        return declared

    def rest(holder: Body) -> object:
        selector = holder.get("namespaceSelector")
        expressions = [each for each in maps(selector, "matchExpressions") if each not in added]
        return text_map(selector, "matchLabels"), expressions

    body, theirs = deepcopy(declared), dict(_selector_holders(live))
    for name, holder in _selector_holders(body):
        other = theirs.get(name, {})
        if other.get("namespaceSelector") and rest(holder) == rest(other):
            holder["namespaceSelector"] = other["namespaceSelector"]
    return body


def _selector_holders(body: Body) -> Iterator[tuple[str, Body]]:
    """Yields each part of a webhook configuration or a policy that may select namespaces."""
    yield from ((text(hook, "name"), hook) for hook in maps(body, "webhooks"))
    for field in ("matchConstraints", "matchResources"):
        if isinstance(holder := dig(body, "spec", field), dict):
            yield field, holder
