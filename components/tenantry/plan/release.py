"""What the release of a namespace deletes, and what it takes off the objects that stay.

Pulumi only forgets them all. `live/release.py` then does this, and finishes with the Namespace, so
that a release which was interrupted is still marked.
"""

from collections.abc import Collection

from tenantry.objects import rbac
from tenantry.objects.adoption import FIELDS, before_adoption
from tenantry.objects.audit import is_restriction
from tenantry.objects.closed_pods import is_own_pods_policy
from tenantry.objects.kinds import dig
from tenantry.objects.lenient import text_map
from tenantry.objects.model import (
    APP,
    CLOSED,
    CONTROLLER,
    EDITABLE,
    HOME,
    MANAGED_BY,
    MANAGER,
    WRITTEN_MANAGER,
    Body,
    KubeObject,
)
from tenantry.plan.holds import lets_people_in
from tenantry.plan.lifecycle import is_namespace
from tenantry.plan.managers import writers

RELEASED = "released"
"""The field manager of what a release writes, and the start of the names of what it creates."""
# Selectors name these, and most cannot change without new pods.
_SELECTED = (CONTROLLER, CLOSED, WRITTEN_MANAGER)


def is_marked_for_release(obj: KubeObject) -> bool:
    """Whether it is a tenant's Namespace that is released when it leaves the files."""
    return is_namespace(obj.key) and bool(obj.tenant) and obj.mark == "release"


def home_of(obj: KubeObject) -> str:
    """The namespace with which an object would be released. A tenant cannot choose another."""
    if is_namespace(obj.key):
        return obj.key.name
    return (EDITABLE not in obj.labels and obj.annotations.get(HOME)) or obj.key.namespace


def is_released_with(obj: KubeObject, namespace: KubeObject, has_left: bool = True) -> bool:
    """Whether an object is part of a namespace's release.

    What is marked `delete` follows its own mark. An operator's object with no mark may be a lone
    controller's, unless it is known that it `has_left` the files.
    """
    is_its = home_of(obj) == namespace.key.name and obj.tenant == namespace.tenant
    is_others = obj.addon or APP in obj.labels or (obj.operator and not (obj.mark or has_left))
    return is_its and not is_others and obj.mark != "delete"


def is_deleted_by_release(obj: KubeObject) -> bool:
    """Whether it is a policy, quota, LimitRange or members' binding that tenantry made.

    The tenant's manifests stay, and so does all that an operator's pods need to go on safely.
    """
    if EDITABLE in obj.labels or is_own_pods_policy(obj):
        return False
    return is_restriction(obj.key) or lets_people_in(obj)


def disowned(live: KubeObject, kept_domains: Collection[str] = ()) -> Body:
    """The merge patch for the metadata of a live object, read whole, that leaves nothing of ours.

    A Namespace also loses the labels and annotations that the files gave it, but for those in
    `kept_domains`, and gets back the values that it had before its adoption.
    """
    patch: Body = {}
    for field in FIELDS:
        former = before_adoption(live, field) if is_namespace(live.key) else {}
        if field == "labels" and WRITTEN_MANAGER in live.labels:
            former = {MANAGED_BY: live.labels[WRITTEN_MANAGER]}
        patch[field] = {
            key: former.get(key)
            for key in text_map(live.body, "metadata", field)
            if _is_ours(live, field, key) and key.partition("/")[0] not in kept_domains
        }
    return patch | {"managedFields": managers_after_release(live.body)}


def _is_ours(live: KubeObject, field: str, key: str) -> bool:
    """Whether only tenantry has a say in a label or an annotation."""
    if key.startswith(("tenantry/", "pulumi.com/")) or (field, key) == ("labels", MANAGED_BY):
        return key not in _SELECTED
    if not is_namespace(live.key):
        return False
    wrote = writers(live.body, ("metadata", field, key))
    return wrote.deploy and wrote.exact and all(name.startswith(MANAGER) for name in wrote.others)


def managers_after_release(live: Body) -> list[Body]:
    """An object's managers without tenantry, so that no later apply meets a conflict with it.

    The API server would give all of an object with no manager to `before-first-apply`, which
    conflicts as well. So one entry stays, and claims only the name.
    """
    entries = live["metadata"].get("managedFields") or ()
    others = [e for e in entries if not str(e.get("manager")).startswith((MANAGER, RELEASED))]
    entry = {"manager": RELEASED, "operation": "Update", "apiVersion": live["apiVersion"]}
    claim = {"fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:name": {}}}}
    return others or [entry | claim]


def with_own_role(binding: KubeObject, role: KubeObject, home: str) -> list[KubeObject]:
    """Builds a copy of a ClusterRole of the shared half, and a binding to it in place of `binding`.

    The shared half goes with its operator's last tenant, and a released controller must outlast it.
    """
    namespace, subjects = binding.key.namespace, binding.body.get("subjects") or ()
    name = f"{RELEASED}:{role.key.name.removeprefix('tenantry:')}"
    bound = f"{RELEASED}:{binding.key.name.removeprefix('tenantry-').removeprefix('tenantry:')}"
    rules = role.body.get("rules") or []
    if not namespace:
        copy = rbac.cluster_role(f"{name}:{home}", rules)
        return [copy, rbac.bind_cluster_wide(bound, copy.key.name, subjects, "")]
    copy = rbac.role(namespace, name, (rule for rule in rules if dig(rule, "resources")))
    return [copy, rbac.bind(namespace, bound, name, subjects, "Role")]
