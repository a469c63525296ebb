"""Gives a cluster's final settings, built-in defaults included, as plain data for `explain`."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from tenantry.errors import SpecPath
from tenantry.fleet.layers import NOTHING, Layers
from tenantry.fleet.nodes import Node
from tenantry.fleet.reader import Fleet
from tenantry.fleet.validation import validate
from tenantry.objects.container_limits import container_limits
from tenantry.objects.kinds import CLUSTER_SCOPED
from tenantry.objects.model import KubeObject
from tenantry.objects.namespace import quota_of
from tenantry.objects.pod_resources import Pods, pods_by_namespace
from tenantry.objects.tenant import render_tenant
from tenantry.spec.addon import ChartUse
from tenantry.spec.base import field_names
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.freeform import typed
from tenantry.spec.layer import TenantFile
from tenantry.spec.secret import Secret
from tenantry.spec.tenant import NOT_MERGED, NamespaceSpec, TenantSpec

# Shown as they are written: as paths and pins, not as the objects in those files.
_AS_WRITTEN = ("manifests", "crds", "patches", "eachNamespace")
_MASK = "<secret>"


def effective(fleet: Fleet, spec: ClusterSpec, layers: Layers, path: SpecPath) -> Any:
    """Returns a cluster's final settings, built-in defaults included, as data with the files' keys.

    `tenants` holds only those that `path` leads to.
    """
    written = layers.variables.substitute(layers.merged.without(("tenants", "vars")))
    data = _plain_data(spec.model_copy(update={"tenants": {}}), written)
    del data["name"], data["staff"]
    for name, addon in data["addons"].items():
        node = written.at(("addons", name)) or NOTHING
        addon |= _plain_data(validate(ChartUse, node.only(("chart", "values")), ()).spec, node)
    for name in spec.operators_in_use().keys() - data["operators"].keys():
        operator = fleet.catalog.operators[name]
        data["operators"][name] = _plain_data(operator.shared_settings(), NOTHING)
    for name, node in layers.operator_defaults.items():
        data["operators"].setdefault(name, {})["defaults"] = _as_substituted(layers, node)
    for name, tenant in spec.tenants.items():
        if path[0] == "tenants" and path[1:2] in ((), (name,)):
            node = layers.variables.of_tenant(name).substitute(layers.tenant(name) or NOTHING)
            objects = render_tenant(spec, name, fleet.catalog, CLUSTER_SCOPED).objects
            data["tenants"][name] = _tenant_data(name, tenant, node, objects)
            own = fleet.folder.tenants[name].child("overrides") or NOTHING
            data["tenants"][name]["overrides"] = shown_data(own)
    defaults = written.child("tenantDefaults") or NOTHING
    alone = validate(TenantFile, defaults, (), fleet.catalog.operators).spec
    # The defaults need not be valid alone: each tenant may add what they lack.
    data["tenantDefaults"] = _settings_data(alone, defaults) if alone else shown_data(defaults)
    data["vars"] = {
        name: shown_data(layers.variables.substitute(node))
        for name, node in layers.merged.entries_of("vars").items()
        if node.value is not None
    }
    for key in ("locked", "required"):
        data[key] = [str(entry.value) for layer in layers.layers for entry in layer.items_of(key)]
    data["ceilings"] = _as_substituted(layers, layers.merged.child("ceilings") or NOTHING)
    data["tiers"] = {name: shown_data(file) for name, file in fleet.folder.tiers.items()}
    data["profiles"] = list(fleet.profiles_of(spec.name))
    data["format"] = 1
    return data


def _as_substituted(layers: Layers, node: Node) -> Any:
    """Returns values that many tenants take, with all variables put in but a tenant's."""
    return shown_data(layers.variables.quiet().substitute(node))


def _tenant_data(
    name: str, tenant: TenantSpec, node: Node, objects: Sequence[KubeObject]
) -> dict[str, Any]:
    """Returns a tenant's final settings, and those of each of its namespaces."""
    pods = pods_by_namespace(objects)
    data = _settings_data(tenant, node, [] if tenant.namespaces else pods.get(name, []))
    data["home"] = tenant.home_of(name)
    data["namespaces"] = {}
    keys = field_names(NamespaceSpec, python_names=False)
    not_inherited = dict.fromkeys(type(tenant).model_fields.keys() - keys.values())
    for namespace in tenant.namespace_names(name):
        own = tenant.namespaces.get(namespace) or NamespaceSpec()
        own_node = node.at(("namespaces", namespace)) or NOTHING
        placed = {key: getattr(own, key) for key in NOT_MERGED}
        merged = tenant.settings_of(namespace).model_copy(update=placed | not_inherited)
        settings = _settings_data(merged, own_node, pods.get(namespace, []))
        data["namespaces"][namespace] = {k: v for k, v in settings.items() if k in keys}
    return data


def _settings_data(spec: NamespaceSpec, node: Node, pods: Sequence[Pods] = ()) -> dict[str, Any]:
    """Returns a tenant's or namespace's settings, with the built-in quota and limits added."""
    data: dict[str, Any] = _plain_data(spec, node)
    data["quota"] = quota_of(spec)
    limits = container_limits(spec.limit_range, data["quota"], pods)
    data["limitRange"] |= {key: value for key, value in limits.items() if key != "type"}
    return data


def _plain_data(value: Any, node: Node) -> Any:
    """Turns a spec into plain data with the files' keys. `node` is how it was written."""
    if isinstance(value, BaseModel):
        data = {}
        for name, field in type(value).model_fields.items():
            key = field.alias or name
            child = node.child(key) or NOTHING
            as_written = key in _AS_WRITTEN and child.value
            data[key] = (
                shown_data(child) if as_written else _plain_data(getattr(value, name), child)
            )
        return data
    if isinstance(value, dict):
        return {key: _plain_data(item, node.child(key) or NOTHING) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain_data(item, node.child(i) or NOTHING) for i, item in enumerate(value)]
    return str(value) if isinstance(value, Secret | str) else value


def shown_data(node: Node) -> Any:
    """Returns a node's data as it may be printed: typed, and with Secrets' values masked."""
    return typed(mask_secrets(node).data())


def mask_secrets(node: Node) -> Node:
    """Returns a copy that hides the literal values of each Secret, and each patch of one, in it."""
    if isinstance(node.value, list):
        return Node([mask_secrets(item) for item in node.value], node.place)
    if not node.entries:
        return node
    if (masked := mask_if_secret(node)) is not node:
        return masked
    return Node({key: mask_secrets(child) for key, child in node.entries.items()}, node.place)


def mask_if_secret(node: Node) -> Node:
    """Hides the literal values of a Secret or of a patch of one. Any other node stays as it is."""
    kind, target = node.child("kind"), node.at(("target", "kind"))
    if kind and kind.value == "Secret":
        return _with_masked_data(node)
    # A later layer may add to a patch without naming its target again.
    if (merge := node.child("merge")) and (target is None or target.value == "Secret"):
        return node.with_entries({"merge": _with_masked_data(merge)})
    return node


def _with_masked_data(secret: Node) -> Node:
    """Masks the literal values in a Secret's `data` and `stringData`."""
    fields = {}
    for field, holder in secret.only(("data", "stringData")).entries.items():
        literal = {k: n for k, n in holder.entries.items() if isinstance(n.value, str)}
        fields[field] = holder.with_entries({k: Node(_MASK, n.place) for k, n in literal.items()})
    return secret.with_entries(fields)
