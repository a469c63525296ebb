"""Finds which of an operator's objects would not work without another."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tenantry.objects.closed_pods import is_metrics
from tenantry.objects.kinds import dig, pod_template
from tenantry.objects.lenient import maps, text, text_map
from tenantry.objects.model import KubeObject
from tenantry.objects.pod_references import references

_Link = tuple[str, ...]
"""How one object may depend on another: by its key, an account's name, or a label of its pods."""


class Referrers:
    """An index of an operator's objects by what each refers to, which patches keep up to date."""

    def __init__(self, objects: Iterable[KubeObject]) -> None:
        self._objects: dict[int, KubeObject] = {}
        self._positions: dict[_Link, set[int]] = defaultdict(set)
        for position, obj in enumerate(objects):
            self.put(position, obj)

    def put(self, position: int, obj: KubeObject | None) -> None:
        """Stores an object in place of the one that had this position. None only removes that."""
        if old := self._objects.pop(position, None):
            for link in _links(old):
                self._positions[link].discard(position)
        if obj:
            self._objects[position] = obj
            for link in _links(obj):
                self._positions[link].add(position)

    def of(self, obj: KubeObject) -> list[KubeObject]:
        """Returns the objects that name `obj`, or whose pods it exposes for more than metrics."""
        key = obj.key
        found = set(self._positions["key", *key])
        if key.kind == "ServiceAccount":
            found |= self._positions["account", key.name]
        if key[:2] == ("", "Service") and not all(map(is_metrics, maps(obj.body, "spec", "ports"))):
            selector = text_map(obj.body, "spec", "selector")
            if labelled := [self._positions["label", *pair] for pair in selector.items()]:
                found |= set.intersection(*sorted(labelled, key=len))
        return [self._objects[position] for position in sorted(found)]


def _links(obj: KubeObject) -> Iterator[_Link]:
    template = pod_template(obj.key, obj.body)
    for key in (*obj.needs, *obj.restarts_on, *references(template, obj.key.namespace)):
        yield "key", *key
    if account := dig(template, "spec", "serviceAccountName"):
        yield "account", str(account)
    for subject in maps(obj.body, "subjects"):
        if "namespace" in subject:
            yield "account", text(subject, "name")
    for pair in text_map(template, "metadata", "labels").items():
        yield "label", *pair
