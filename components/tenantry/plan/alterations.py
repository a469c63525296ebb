"""Judges the changes that a program's transforms make to an object after the proof."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from tenantry.checks.judge import judge
from tenantry.errors import Problem, Refusal, SpecPath, format_path
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import is_workload
from tenantry.objects.limits import limit_problems
from tenantry.objects.model import Body, KubeObject
from tenantry.objects.selectors import parse_selector
from tenantry.plan.differ import ABSENT, Difference
from tenantry.plan.ownership import overridden
from tenantry.spec.quantity import amount
from tenantry.text import some

_NOTES = (("metadata", "labels"), ("metadata", "annotations"))
_JSON = (dict, list, str, int, float)
# The provider removes these, since only the API server writes them.
_SERVERS = ("creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\S+")
# Kubernetes, Pulumi, cert-manager and tenantry give these keys a meaning of their own.
_MEANINGFUL = re.compile(
    r"(?!app\.)([^/]+\.)?(kubernetes\.io|k8s\.io)/.*|(tenantry|pulumi\.com|acme\.[^/]+)/.*"
)


def alterations(
    sent: Any, final: Any, ignored: Collection[str], path: SpecPath = ()
) -> Iterator[Difference]:
    """Yields where a resource's final inputs differ from those that were sent.

    The provider's own rewriting is no difference: it drops empty values, and respells others. Nor
    is what cannot be compared: a secret of ours, or a value that a preview does not know.
    """
    if sent == final:
        return
    if any(each is not ABSENT and not isinstance(each, _JSON) for each in (sent, final)):
        return
    if ignored and format_path(path) in ignored:
        return
    if isinstance(final, dict) and (isinstance(sent, dict) or path[-2:] in _NOTES):
        sent = sent if isinstance(sent, dict) else {}
        for key in sent | final:
            if key not in _SERVERS:
                yield from alterations(
                    sent.get(key, ABSENT), final.get(key, ABSENT), ignored, (*path, key)
                )
    elif isinstance(sent, list) and isinstance(final, list) and len(sent) == len(final):
        for index, pair in enumerate(zip(sent, final, strict=True)):
            yield from alterations(*pair, ignored, (*path, index))
    elif not _is_rewritten(sent, final):
        yield Difference(path, sent, final)


def _is_rewritten(sent: Any, final: Any) -> bool:
    """Whether the provider makes the second value of the first, in reading it into Go's types."""
    if final is ABSENT:
        return _is_empty(sent)
    if isinstance(sent, list) and isinstance(final, list):
        return [item for item in sent if item is not None] == final
    if not isinstance(final, str):
        return bool(sent == final)
    with suppress(ValueError):
        return amount(str(sent)) == amount(final)
    is_time = _TIME.fullmatch(str(sent)) and _TIME.fullmatch(final)
    return bool(is_time) or "".join(str(sent).split()) == final


def _is_empty(value: Any) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else not value


class AlterationJudge:
    """Holds a rendering with all the alterations that have been allowed so far."""

    def __init__(self, rendering: Rendering) -> None:
        self._rendering = rendering

    def allow(self, obj: KubeObject, changes: Sequence[Difference]) -> None:
        """Raises Refusal unless the changes are harmless notes, or pass the proof anew.

        The proof takes tenantry's own quotas, policies and roles to be as it made them, and the
        checks of data have run already. So only workloads may change beyond such notes.
        """
        changes = [each for each in changes if not self._is_harmless(each)]
        if not changes:
            return
        told = f"a transform changes {some([format_path(c.path) for c in changes])} of {obj.key}"
        if not (is_workload(obj.key) and all(_is_in_a_pod(each.path) for each in changes)):
            raise Refusal(
                f"{told} after the isolation proof, so it was not applied. Make that change in the "
                "component's arguments. A transform may add labels and annotations of your own, "
                "and change pod templates"
            )
        altered = obj.but(body=overridden(obj.body, {each.path: each.new for each in changes}))
        objects = [altered if o.key == obj.key else o for o in self._rendering.objects]
        rendering = replace(self._rendering, objects=objects)
        faults = _faults_of(rendering)
        # A `Manifests` has passed over those that only the platform's files could settle.
        before = set(_faults_of(self._rendering)) if faults else set()
        if faults := [fault for fault in faults if fault not in before]:
            raise Refusal([Problem(f"{told}, so it was not applied:"), *faults])
        self._rendering = rendering

    def _is_harmless(self, change: Difference) -> bool:
        """Whether it adds a label or an annotation that means nothing to the cluster's objects."""
        if change.old is not ABSENT or change.path[-3:-1] not in _NOTES:
            return False
        key, is_own_label = str(change.path[-1]), change.path[:2] == _NOTES[0]
        is_operators = key.partition("/")[0] in self._operators_domains
        return not (
            _MEANINGFUL.fullmatch(key) or is_operators or (is_own_label and key in self._selected)
        )

    @cached_property
    def _operators_domains(self) -> set[str]:
        """The API groups of the operators, whose controllers read keys with such a prefix."""
        operators = self._rendering.catalog.operators.values()
        return {crd.group for operator in operators for crd in operator.crds}

    @cached_property
    def _selected(self) -> set[str]:
        """The keys of the labels by which some object selects namespaces or ClusterRoles."""
        bodies = (
            obj.body
            for obj in self._rendering.objects
            if obj.key.kind != "CustomResourceDefinition"
        )
        return {each.key for body in bodies for s in _selectors(body) for each in parse_selector(s)}


def _faults_of(rendering: Rendering) -> list[Problem]:
    """Lists what the limits and the proof refuse in a rendering."""
    findings = (finding.summary for finding in judge(rendering).findings)
    return [*limit_problems(rendering.spec, rendering.objects, []), *findings]


def _is_in_a_pod(path: SpecPath) -> bool:
    """Whether a path of a workload leads into its pod template, and to no key that we reserve."""
    return "template" in path[:4] and not str(path[-1]).startswith("tenantry/")


def _selectors(data: Any) -> Iterator[Body]:
    """Yields the selectors in an object that pick namespaces or ClusterRoles."""
    children = (
        data.items()
        if isinstance(data, dict)
        else enumerate(data)
        if isinstance(data, list)
        else ()
    )
    for key, value in children:
        if key in ("namespaceSelector", "clusterRoleSelectors"):
            yield from value if isinstance(value, list) else [value]
        else:
            yield from _selectors(value)
