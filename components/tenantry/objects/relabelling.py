"""Keeps selectors working that name the label `managed-by`, which tenantry overwrites.

Tenantry knows its own objects by that label, so it is the selectors that change. Pod templates keep
the label as it was written, and so the selectors of workloads, which are immutable, never change.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from tenantry.errors import Problem, SpecPath
from tenantry.objects.kinds import dig, is_crd, is_custom, is_workload, pod_template
from tenantry.objects.lenient import maps, text_map, texts
from tenantry.objects.model import (
    MANAGED_BY,
    MANAGER,
    WRITTEN_MANAGER,
    Body,
    Key,
    KubeObject,
    with_metadata,
)
from tenantry.objects.selectors import LabelIndex, Selector, label_in, parse_selector, selects
from tenantry.spec.shapes import POD_TEMPLATE_PATHS

_KIND_BY_FIELD = {
    "clusterRoleSelectors": "ClusterRole",
    "namespaceSelector": "Namespace",
    "nodeSelector": "Node",
    "podSelector": "Pod",
}
_KIND_BY_HOLDER = {
    "PersistentVolumeClaim": "PersistentVolume",
    "PodDisruptionBudget": "Pod",
    "PodMonitor": "Pod",
    "Service": "Pod",
    "ServiceMonitor": "Service",
}
# These stand beside the labels in an index. No label can have such a key.
_KIND, _NAMESPACE = " kind", " namespace"


class _Labelled(NamedTuple):
    """An object or the pods of a workload, with its labels as written and as deployed."""

    key: Key
    kind: str
    written: Mapping[str, str]
    deployed: Mapping[str, str]


def keep_selections(objects: Sequence[KubeObject], warnings: list[Problem]) -> list[KubeObject]:
    """Returns a cluster's labelled objects, in which selectors pick what they picked as written.

    A tenant's selector is held against that tenant's objects and the add-ons'.
    """
    if not any(obj.written_manager for obj in objects):
        return list(objects)
    mender = _Mender(objects, warnings)
    mended = [mender.mended(obj) for obj in objects]
    return [_with_written_manager(obj, mender.sought) for obj in mended]


class _Mender:
    """Changes selectors, and collects in `sought` what they now find by `WRITTEN_MANAGER`."""

    def __init__(self, objects: Sequence[KubeObject], warnings: list[Problem]) -> None:
        self.sought: set[tuple[Key, str]] = set()
        self._warnings = warnings
        self._of_tenant: dict[str | None, list[KubeObject]] = {}
        for obj in objects:
            self._of_tenant.setdefault(obj.tenant, []).append(obj)
        self._objects = objects
        self._indexed = cache(self._index)

    def mended(self, obj: KubeObject) -> KubeObject:
        """Returns an object with those of its selectors changed that our label would break."""
        may_be_written = obj.addon or obj.editable or obj.operator
        if not may_be_written or is_crd(obj.key) or is_workload(obj.key):
            return obj
        for path, selector in list(_selectors_by_manager(obj.body, ())):
            if changed := self._replacement(obj, path, selector):
                obj = obj.but(body=_with_value(obj.body, path, changed))
        return obj

    def _replacement(self, holder: KubeObject, path: SpecPath, selector: Body) -> Body | None:
        """Returns the selector to deploy in place of this one, or None if it can stay.

        One that also accepts our value is best, as it still finds what is not in the files. If
        that would pick more of the files' objects, it asks for the written value under another key.
        """
        candidates = list(self._candidates(holder, path, selector))
        meant = _picks(selector, [each.written for each in candidates])
        actual = _picks(selector, [each.deployed for each in candidates])
        kinds = {
            c.kind for c, was, now in zip(candidates, meant, actual, strict=True) if was != now
        }
        if not kinds:
            return None
        if holder.key[:2] == ("", "PersistentVolumeClaim"):
            message = (
                f"{holder.key} selects a volume by {MANAGED_BY}, which tenantry sets to {MANAGER}, "
                "and a claim's selector cannot change; select by another label"
            )
            self._warnings.append(Problem(message, holder.origin))
            return None
        kinds |= {each.kind for each, was in zip(candidates, meant, strict=True) if was}
        rivals = [each for each in candidates if each.kind in kinds]
        wider = _accepting_ours(selector, has_expressions=not is_custom(holder.key))
        picked = _picks(selector, [each.written for each in rivals])
        if _requirements(wider) and _picks(wider, [each.deployed for each in rivals]) == picked:
            return wider
        values = {v for r in _requirements(selector) if r.key == MANAGED_BY for v in r.values}
        rest = [r for r in _requirements(selector) if r.key != MANAGED_BY]
        self.sought |= {
            (each.key, each.kind)
            for each in rivals
            if each.written.get(MANAGED_BY) in values and selects(tuple(rest), each.written)
        }
        return _by_written_manager(selector)

    def _candidates(
        self, holder: KubeObject, path: SpecPath, selector: Body
    ) -> Iterator[_Labelled]:
        """Yields what the selector at `path` may pick. Of a custom kind's, little is known."""
        field = next(step for step in reversed(path) if isinstance(step, str))
        kind = _KIND_BY_FIELD.get(field) or _KIND_BY_HOLDER.get(holder.key.kind)
        is_local = kind == "Pod" and field == "selector" and not is_custom(holder.key)
        # What the other requirements leave out is picked by no form of the selector.
        rest = tuple(each for each in _requirements(selector) if each.key != MANAGED_BY)
        local = label_in(_NAMESPACE, holder.key.namespace) if is_local else ()
        wanted = (*rest, *local, *(label_in(_KIND, kind) if kind else ()))
        for scope in ((None,), (holder.tenant,)) if holder.tenant else ((),):
            labelled, index = self._indexed(scope)
            yield from (labelled[position] for position in index.selected(wanted))

    def _index(self, scope: tuple[str | None, ...]) -> tuple[list[_Labelled], LabelIndex]:
        """Lists and indexes the objects and pods of one tenant, of the platform, or else of all."""
        found = []
        for obj in self._of_tenant.get(scope[0], ()) if scope else self._objects:
            written = {**obj.labels, MANAGED_BY: obj.written_manager or MANAGER}
            found.append(_Labelled(obj.key, obj.key.kind, written, obj.labels))
            if template := _template(obj):
                labels = text_map(template, "metadata", "labels")
                found.append(_Labelled(obj.key, "Pod", labels, labels))
        places = ({**e.written, _KIND: e.kind, _NAMESPACE: e.key.namespace} for e in found)
        return found, LabelIndex(places)


def _selectors_by_manager(data: Any, path: SpecPath) -> Iterator[tuple[SpecPath, Body]]:
    """Finds the selectors that ask for values of `managed-by`, none of which is ours."""
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from _selectors_by_manager(item, (*path, index))
    elif isinstance(data, dict):
        is_named_so = path and str(path[-1]).lower().endswith("selector")
        if _is_structured(data) or (is_named_so and MANAGED_BY in data):
            values = [v for r in _requirements(data) if r.key == MANAGED_BY for v in r.values]
            if values and MANAGER not in values:
                yield path, data
            return
        # A custom workload's selector is for the pods of the template beside it.
        has_pods = dig(data, "template", "metadata", "labels", MANAGED_BY) is not None
        for key, value in data.items():
            if not (has_pods and key == "selector"):
                yield from _selectors_by_manager(value, (*path, key))


def _is_structured(selector: Body) -> bool:
    """Whether a selector has `matchLabels` or `matchExpressions`, and is not itself the labels."""
    return "matchLabels" in selector or "matchExpressions" in selector


def _requirements(selector: Body) -> Selector:
    """Reads a selector of either form."""
    return parse_selector(selector if _is_structured(selector) else {"matchLabels": selector})


def _picks(selector: Body, labels: Sequence[Mapping[str, str]]) -> list[bool]:
    """Says of each set of labels whether the selector picks it."""
    requirements = _requirements(selector)
    return [selects(requirements, each) for each in labels]


def _accepting_ours(selector: Body, has_expressions: bool) -> Body:
    """Returns a selector that takes our value of `managed-by` as it takes the one that it names.

    Where `matchExpressions` may not exist, the only way to do so is not to ask for the label.
    """
    if not _is_structured(selector):
        return {key: value for key, value in selector.items() if key != MANAGED_BY}
    result, labels = dict(selector), text_map(selector, "matchLabels")
    expressions = maps(selector, "matchExpressions")
    if MANAGED_BY in labels:
        value = labels.pop(MANAGED_BY)
        result["matchLabels"] = labels
        if has_expressions:
            expressions.append({"key": MANAGED_BY, "operator": "In", "values": [value]})
    if expressions:
        result["matchExpressions"] = [
            each | {"values": [*texts(each, "values"), MANAGER]} if _names_values(each) else each
            for each in expressions
        ]
    return result


def _by_written_manager(selector: Body) -> Body:
    """Returns a selector that asks `WRITTEN_MANAGER` for the values of `managed-by`."""
    if not _is_structured(selector):
        return {WRITTEN_MANAGER if key == MANAGED_BY else key: v for key, v in selector.items()}
    result = dict(selector)
    if labels := text_map(selector, "matchLabels"):
        result["matchLabels"] = _by_written_manager(labels)
    expressions = []
    for each in maps(selector, "matchExpressions"):
        # What a selector excludes stays excluded outside the files.
        if not _names_values(each) or each.get("operator") == "NotIn":
            expressions.append(each)
        if _names_values(each):
            expressions.append(each | {"key": WRITTEN_MANAGER})
    return result | ({"matchExpressions": expressions} if expressions else {})


def _names_values(expression: Body) -> bool:
    """Whether an entry of `matchExpressions` compares `managed-by` with values."""
    return expression.get("key") == MANAGED_BY and bool(texts(expression, "values"))


def _with_written_manager(obj: KubeObject, sought: set[tuple[Key, str]]) -> KubeObject:
    """Adds the label `WRITTEN_MANAGER` to an object and its pods, if a selector seeks them so."""
    if (obj.key, "Pod") in sought and (template := _template(obj)):
        manager = {WRITTEN_MANAGER: dig(template, "metadata", "labels", MANAGED_BY)}
        path = POD_TEMPLATE_PATHS[obj.key[:2]]
        obj = obj.but(body=_with_value(obj.body, path, with_metadata(template, manager)))
    if (obj.key, obj.key.kind) in sought and obj.written_manager:
        obj = obj.but(body=with_metadata(obj.body, {WRITTEN_MANAGER: obj.written_manager}))
    return obj


def _template(obj: KubeObject) -> Body | None:
    """Returns a workload's pod template. A Pod has none."""
    return pod_template(obj.key, obj.body) if obj.key.kind != "Pod" else None


def _with_value(data: Any, path: SpecPath, value: Any) -> Any:
    """Returns a copy of nested maps and lists with the value at `path` replaced."""
    if not path:
        return value
    copy = data.copy()
    copy[path[0]] = _with_value(data[path[0]], path[1:], value)
    return copy
