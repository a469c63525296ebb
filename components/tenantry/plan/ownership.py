"""The ownership rule: a field is tenantry's, unless a controller is meant to take it over.

Such a field is ceded. A deploy gives it its first value, and neither a later deploy nor a repair
puts that back.
"""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from tenantry.errors import SpecPath
from tenantry.objects.adoption import before_adoption
from tenantry.objects.audit import is_audited
from tenantry.objects.catalog import Catalog
from tenantry.objects.kinds import RBAC, dig, is_crd
from tenantry.objects.model import Body, Key, KubeObject
from tenantry.plan.differ import ABSENT, NamedIndex
from tenantry.plan.distributions import with_distributions_writes
from tenantry.plan.managers import is_by_hand, writers
from tenantry.plan.runtime import CA_BUNDLES, is_filled_by_others, with_runtime_fields
from tenantry.spec.freeform import leaves
from tenantry.spec.hosting import KUBEADM, Hosting
from tenantry.spec.names import POD_SECURITY
from tenantry.spec.quantity import amount

AUTOSCALER = ("autoscaling", "HorizontalPodAutoscaler")
REPLICAS = ("spec", "replicas")
_CLAIM_SIZE = ("spec", "resources", "requests", "storage")
_SENT_AS_LIVE = (REPLICAS, _CLAIM_SIZE)
_ASKS_FOR_A_BUNDLE = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")
# Labels and annotations in these domains decide what a tenant may do, whoever writes them.
_GOVERNED = (
    "tenantry/",
    POD_SECURITY,
    "rbac.authorization.k8s.io/",
    "scheduler.alpha.kubernetes.io/",
    "resource.kubernetes.io/",
    "pulumi.com/",
)

Overrides = Mapping[SpecPath, Any]
"""Maps a field's path to the value sent in place of the files', or to ABSENT to omit it."""


class Ownership:
    """Tells which fields of one cluster's objects are left to controllers."""

    def __init__(
        self,
        catalog: Catalog,
        declared: Sequence[KubeObject],
        autoscalers: Iterable[KubeObject],
        hosting: Hosting = KUBEADM,
    ) -> None:
        """`autoscalers` are the cluster's, since tenants and KEDA make some that are in no file."""
        self._catalog, self._declared = catalog, declared
        self._distribution = hosting.distribution
        self._scaled = {scale_target(obj) for obj in (*declared, *autoscalers)}

    def ceded(self, obj: KubeObject) -> list[SpecPath]:
        """The paths of the object's fields that a controller is meant to take over."""
        kind = obj.key[:2]
        if obj.key in self._scaled and (obj.editable or not obj.operator):
            return [REPLICAS]
        if kind in CA_BUNDLES:
            return list(_injected_bundles(obj))
        if kind == (RBAC, "ClusterRole"):
            return [("rules",)] if obj.body.get("aggregationRule") else []
        if kind == ("", "PersistentVolumeClaim"):
            return [_CLAIM_SIZE]
        if not obj.operator and is_filled_by_others(obj):
            keys = (*(obj.body.get("data") or ()), *(obj.body.get("stringData") or ()))
            return [("data", key) for key in keys]
        return []

    def taken_over(self, obj: KubeObject, live: Body) -> Overrides:
        """The live value of each ceded field that has had its first value, and must now stay."""
        taken = {}
        for path in self.ceded(obj):
            live_path, value = _find(live, path)
            if value is ABSENT:
                continue
            if path == _CLAIM_SIZE:
                # Someone has expanded the volume, and it cannot shrink.
                wanted = dig(obj.body, *_CLAIM_SIZE)
                if not (wanted and amount(value) > amount(wanted)):
                    continue
            if path in _SENT_AS_LIVE or writers(live, live_path).others:
                taken[path] = value
        return taken

    def to_send(self, obj: KubeObject, live: Body) -> Overrides:
        """What an apply must change in the object, so that it leaves what was taken over.

        Most fields are left out. Replicas or a size would then be lost if tenantry still owned
        them, and a CRD is updated as a whole, so those get their live value.
        """
        return {
            path: value if path in _SENT_AS_LIVE or is_crd(obj.key) else ABSENT
            for path, value in self.taken_over(obj, live).items()
        }

    def expected(self, obj: KubeObject, declared: Body, live: Body) -> Body:
        """The `declared` body with all that controllers have rightly changed or added in `live`."""
        added = {path: dig(live, *map(str, path)) for path in self._controllers_entries(obj, live)}
        body = overridden(declared, {**self.taken_over(obj, live), **added})
        return self.as_hosted(obj, with_runtime_fields(obj, body, live, self._catalog), live)

    def as_hosted(self, obj: KubeObject, declared: Body, live: Body) -> Body:
        """The `declared` body with only what the cluster's distribution has changed in `live`."""
        return with_distributions_writes(obj, declared, live, self._distribution)

    def _controllers_entries(self, obj: KubeObject, live: Body) -> Iterator[SpecPath]:
        """Yields the labels and annotations that controllers have added, and that grant nothing.

        A tenant can borrow any name, and annotations configure its objects. So on those, only a
        manager that also writes the object's status counts as a controller.
        """
        entries = live["metadata"].get("managedFields") or ()
        reporters = {each.get("manager") for each in entries if each.get("subresource") == "status"}
        for field, declared in (("labels", obj.labels), ("annotations", obj.annotations)):
            for name in (live["metadata"].get(field) or {}).keys() - declared.keys():
                if _is_the_namespaces_own(obj, KubeObject(live), field, name):
                    yield "metadata", field, name
                    continue
                if name.startswith(_GOVERNED):
                    continue
                names = set(writers(live, ("metadata", field, name)).others)
                if obj.editable and field == "annotations":
                    names &= reporters
                is_controllers = not all(map(is_by_hand, names))
                if is_controllers and not (field == "labels" and name in self._selected_labels):
                    yield "metadata", field, name

    @cached_property
    def _selected_labels(self) -> set[Any]:
        """The labels by which the files' policies and webhooks pick namespaces, and roles roles."""
        found = set()
        for obj in self._declared:
            if obj.key.kind.endswith(("Policy", "PolicyBinding", "Configuration", "ClusterRole")):
                for path, value in leaves(obj.body):
                    if "namespaceSelector" in path or "clusterRoleSelectors" in path:
                        found.add(value if path[-1] == "key" else path[-1])
        return found


def _is_the_namespaces_own(obj: KubeObject, live: KubeObject, field: str, name: str) -> bool:
    """Whether a tenant's Namespace had a label or an annotation before it was adopted.

    Of those that decide what its tenant may do, that counts only under audit. Any key of Pod
    Security counts there too.
    """
    if obj.key[:2] != ("", "Namespace") or not obj.tenant:
        return False
    was_there = before_adoption(live, field).get(name) == dig(live.body, "metadata", field, name)
    if is_audited(obj):
        return was_there or name.startswith(POD_SECURITY)
    return was_there and not name.startswith(_GOVERNED)


def scale_target(obj: KubeObject) -> Key | None:
    """The workload that an autoscaler scales, or None for any other object."""
    target = dig(obj.body, "spec", "scaleTargetRef")
    if not isinstance(target, dict):
        return None
    # Only KEDA lets the version and the kind be left out.
    group = str(target.get("apiVersion") or "apps/v1").rpartition("/")[0]
    kind, name = str(target.get("kind") or "Deployment"), str(target.get("name"))
    return Key(group, kind, obj.key.namespace, name)


def overridden(body: Body, overrides: Overrides) -> Body:
    """A copy of a body with these values in place. What they do not touch is shared with it."""
    changed: Body = _with_values(body, list(overrides.items())) if overrides else body
    return changed


def has_place_for(body: Body, path: SpecPath) -> bool:
    """Whether a body has the map that `path` ends in, with each named list item at its index."""
    found_at, parent = _find(body, path[:-1])
    return found_at == path[:-1] and isinstance(parent, dict)


def _with_values(data: Any, values: Sequence[tuple[SpecPath, Any]]) -> Any:
    """Copies the maps and lists along some paths, and sets or removes the map entry at each end."""
    below: dict[str | int, list[tuple[SpecPath, Any]]] = {}
    result = data.copy()
    for path, value in values:
        if path[1:]:
            below.setdefault(path[0], []).append((path[1:], value))
        elif value is ABSENT:
            result.pop(path[0], None)
        else:
            result[path[0]] = value
    for step, own in below.items():
        if isinstance(step, str):
            result[step] = _with_values(result.get(step) or {}, own)
        elif step < len(result):
            result[step] = _with_values(result[step], own)
    return result


def _find(data: Any, path: SpecPath) -> tuple[SpecPath, Any]:
    """Follows a path, in which list items go by name. Returns its indexes here, and the value."""
    found: list[str | int] = []
    for step in path:
        if isinstance(step, NamedIndex) and isinstance(data, list):
            named = (i for i, item in enumerate(data) if dig(item, "name") == step.name)
            step = next(named, -1)
            data = data[step] if step >= 0 else ABSENT
        else:
            data = data.get(step, ABSENT) if isinstance(data, dict) else ABSENT
        found.append(step)
    return tuple(found), data


def _injected_bundles(obj: KubeObject) -> Iterator[SpecPath]:
    """Yields each CA bundle that has no certificate in the files, or that asks for an injector."""
    steps = tuple(CA_BUNDLES[obj.key[:2]].split("."))
    paths: list[SpecPath] = [steps]
    if "*" in steps:
        names = (str(dig(webhook, "name")) for webhook in obj.body.get("webhooks") or ())
        paths = [("webhooks", NamedIndex(i, name), *steps[2:]) for i, name in enumerate(names)]
    asks = any(name.startswith(_ASKS_FOR_A_BUNDLE) for name in obj.annotations)
    for path in paths:
        if has_place_for(obj.body, path) and (asks or not _has_pem(_find(obj.body, path)[1])):
            yield path


def _has_pem(value: Any) -> bool:
    """Whether a value is a certificate in base64, and not a placeholder for one."""
    with suppress(ValueError, TypeError):
        return b"-----BEGIN" in base64.b64decode(value)
    return False
