"""Refuses what a team's own file says that is the platform's to decide, and that no ceiling covers.

It judges each tenant as it is merged for one cluster, by where each value was written. So a value
passes once the platform writes it too, beside `source` or in a later layer.
"""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from tenantry.errors import Place, Problem, SpecPath
from tenantry.fleet.folder import Folder
from tenantry.fleet.nodes import Node
from tenantry.fleet.team_operators import platform_manifests, platform_settings
from tenantry.fleet.teams import team_file_of
from tenantry.fleet.validation import Validated
from tenantry.objects.allowances import entries_that_cover
from tenantry.objects.catalog import Catalog
from tenantry.objects.hosts import HOSTS_BY_KIND
from tenantry.objects.yaml_out import flow_line
from tenantry.spec.internet import METADATA_SERVICES

# Kubernetes, policy engines and clouds' controllers read these on a Namespace as an order.
_PLATFORM_KEY = re.compile(
    r"control-plane|(?!app\.kubernetes\.io/)([^/]*\.)?"
    r"(kubernetes\.io|k8s\.io|openshift\.io|gatekeeper\.sh|amazonaws\.com|k8s\.aws"
    r"|cnrm\.cloud\.google\.com)/.*"
)
_SHARING_KEYS = {
    "accept": "accepts a risk to other tenants",
    "addon": "takes a role outside the tenant's namespaces",
    "secretStore": "shares a source of secrets with other tenants",
}
_MOST_QUOTED = 100
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]")

_Claim = tuple[SpecPath, Place, str]
"""The path of a value in its tenant, the team's line, and what the value does."""


class TeamRules:
    """Judges the tenants of one cluster whose files are their teams'.

    :param tenants: Those that run on it, merged and with their manifests read.
    :param cluster: Its own keys, with its add-ons' objects read.
    :param merged: Its layers, merged.
    """

    def __init__(
        self,
        folder: Folder,
        tenants: Mapping[str, Node],
        cluster: Node,
        merged: Node,
        catalog: Catalog,
    ) -> None:
        self._folder, self._tenants, self._merged = folder, tenants, merged
        self._catalog = catalog
        self._addons = cluster.entries_of("addons")

    def problems(self, validated: Mapping[str, Validated[Any]]) -> Iterator[Problem]:
        """Yields each refusal, with the line by which the platform would allow the value."""
        for name, tenant in self._tenants.items():
            if name not in self._folder.teams:
                continue
            for path, place, what in self._claims(name, tenant):
                node = tenant.nearest(path)[0]
                value = node.data() if node.size <= _MOST_QUOTED else "..."
                value = {} if path[:-1] == ("namespaces",) else value
                message = (
                    f"{what}, which a team's file may not; remove it, or have the platform add "
                    f"`{flow_line(path, value)}` to tenants/{name}.yaml"
                )
                yield Problem(message, ("tenants", name, *path), place)
            yield from platform_manifests(name, tenant, self._catalog)
            yield from self._foreign_secrets(name, validated[name].secrets)

    def _claims(self, name: str, tenant: Node) -> Iterator[_Claim]:
        """Finds all that one team's file may not say, but for secrets."""
        if (stack := tenant.child("stack")) and stack.value != name and not stack.blank:
            yield from _if_teams(("stack",), stack, f'chooses a stack other than "{name}"')
        holders: dict[SpecPath, Node] = {(): tenant}
        allowed = self._folder.teams[name].beside.entries_of("namespaces")
        adopts = _adopts(tenant) and not team_file_of(tenant.place_of(("adopt",)))
        for namespace, node in tenant.entries_of("namespaces").items():
            holders["namespaces", namespace] = node
            is_listed = node.value is not None or node.blank
            if not is_listed or namespace == name or namespace in allowed:
                continue
            is_a_name = namespace in self._folder.tenants
            owner = f"the name of the tenant {namespace}" if is_a_name else None
            if owner := self._namespace_owners.get(namespace, owner):
                yield from _if_teams(("namespaces", namespace), node, f"takes {owner}")
            elif adopts and not namespace.startswith(f"{name}-"):
                what = "stretches the platform's `adopt` to a namespace that may be anyone's"
                yield from _if_teams(("namespaces", namespace), node, what)
        yield from platform_settings(tenant, self._catalog)
        finders = (_adoption, _ways_out, _sharing, _namespace_keys, _metadata_egress, self._limits)
        for prefix, holder in holders.items():
            for find in finders:
                yield from (((*prefix, *path), place, what) for path, place, what in find(holder))

    def _limits(self, holder: Node) -> Iterator[_Claim]:
        """Finds the limits that would give a team what is the platform's."""
        for key, listed in holder.entries_of("limits").items():
            ceiling = self._merged.at(("ceilings", "limits", key))
            has_ceiling = ceiling is not None and ceiling.value is not None
            for text in (item.value for item in listed.items if isinstance(item.value, str)):
                if key == "hostnames":
                    entry = text.lower().removesuffix(".")
                    for host, addon in self._addon_hosts.get(entry, {}).items():
                        what = f"takes {host}, a host of the add-on {addon}"
                        yield from _if_teams(("limits", key), listed, what)
                elif key == "externalIPs" and not has_ceiling:
                    what = "lets its Services take any pod's traffic to these addresses"
                    yield from _if_teams(("limits", key), listed, what)
                elif key == "priorityClasses" and text.startswith("system-") and not has_ceiling:
                    what = f"takes {text}, with which its pods can evict any others"
                    yield from _if_teams(("limits", key), listed, what)

    def _foreign_secrets(self, name: str, uses: list[tuple[str, SpecPath]]) -> Iterator[Problem]:
        """Finds the secrets that a team names, though they may have been stored for someone else.

        The proof knows only those that are in use, and a stack keeps a secret after its last use.
        """
        if self._tenants_by_stack.get(name) == [name]:
            return
        places = {path: self._tenants[name].place_of((*path[2:], "secret")) for _, path in uses}
        given = {secret for secret, path in uses if not team_file_of(places[path])}
        given.update(self._folder.teams[name].secrets)
        for secret, path in uses:
            if secret not in given and (owner := self._secret_owner(secret)) != name:
                renamed = f"{name}-{secret.removeprefix(f'{owner}-')}"
                message = (
                    f"the secret {secret} may be {owner or 'the platform'}'s; start its name with "
                    f"the tenant's, as in {renamed}, or have the platform add "
                    f"`secrets: [{secret}]` under `source` in tenants/{name}.yaml"
                )
                yield Problem(message, path, places[path])

    def _secret_owner(self, secret: str) -> str | None:
        """Returns the tenant with the longest name that a secret's starts with, word for word."""
        words = [word.lower() for word in _WORD.findall(secret)]
        starts = ("-".join(words[:count]) for count in range(min(len(words), 32), 0, -1))
        return next((start for start in starts if start in self._folder.tenants), None)

    @cached_property
    def _namespace_owners(self) -> dict[str, str]:
        """Describes each namespace that an add-on uses."""
        owners = {}
        for name, addon in self._addons.items():
            named = [addon.child("namespace")]
            for kind, body in _bodies(addon):
                named.append(body.at(("metadata", "name" if kind == "Namespace" else "namespace")))
            for node in filter(None, named):
                owners[str(node.value)] = f"a namespace of the add-on {name}"
        return owners

    @cached_property
    def _addon_hosts(self) -> dict[str, dict[str, str]]:
        """The add-on of each host that the platform serves, by each entry that would take it."""
        hosts: dict[str, str] = {}
        for name, addon in self._addons.items():
            for kind, body in _bodies(addon):
                for (_, known), hosts_of in HOSTS_BY_KIND.items():
                    if kind == known:
                        hosts |= {c.name: name for c in hosts_of(body.data()) if c.name}
        taken: dict[str, dict[str, str]] = {}
        for host, name in hosts.items():
            for entry in entries_that_cover(host):
                taken.setdefault(entry, {})[host] = name
        return taken

    @cached_property
    def _tenants_by_stack(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, tenant in self._tenants.items():
            if (stack := tenant.child("stack")) and isinstance(stack.value, str):
                found.setdefault(stack.value, []).append(name)
        return found


def _bodies(addon: Node) -> Iterator[tuple[object, Node]]:
    """Yields each of an add-on's objects, and what each of its patches merges, with the kind."""
    for body in addon.items_of("manifests"):
        yield body.nearest(("kind",))[0].value, body
    for patch in addon.entries_of("patches").values():
        if merge := patch.child("merge"):
            yield patch.nearest(("target", "kind"))[0].value, merge


def _adopts(holder: Node) -> bool:
    """Whether a tenant or a namespace has an `adopt` that is not off."""
    value = holder.only(("adopt",)).data().get("adopt")
    return isinstance(value, str) and value.lower() not in ("false", "no", "off")


def _adoption(holder: Node) -> Iterator[_Claim]:
    if _adopts(holder):
        yield from _if_teams(("adopt",), holder.entries["adopt"], "takes over what others made")


def _ways_out(holder: Node) -> Iterator[_Claim]:
    """Finds the two values that free a namespace of all that tenantry holds it to."""
    for key, value, what in (
        ("enforcement", "audit", "lifts Pod Security, the quota and the network policies"),
        ("decommission", "release", "lets a namespace live on without tenantry's policies"),
    ):
        if (node := holder.child(key)) and node.value == value:
            yield from _if_teams((key,), node, what)


def _sharing(holder: Node) -> Iterator[_Claim]:
    """Finds the entries that do more than let guests into the tenant's own namespaces."""
    for name, entry in holder.entries_of("sharing").items():
        for key, node in entry.only(_SHARING_KEYS).entries.items():
            # A new role stretches an entry that the platform wrote.
            for part in (node, entry.child("role") or node) if node.value is not None else ():
                if team_file_of(part.place):
                    yield ("sharing", name), part.place, _SHARING_KEYS[key]
                    break


def _namespace_keys(holder: Node) -> Iterator[_Claim]:
    """Finds the labels and annotations by which a Namespace gets rights, or escapes a policy."""
    for field in ("labels", "annotations"):
        for key, node in holder.entries_of(field).items():
            if _PLATFORM_KEY.fullmatch(key) and not node.blank:
                what = "changes a key that the cluster's own controllers obey"
                yield from _if_teams((field, key), node, what)


def _metadata_egress(holder: Node) -> Iterator[_Claim]:
    """Finds egress to a cloud's metadata service, which hands out the nodes' identity."""
    egress = holder.at(("network", "egress"))
    for name, entry in egress.entries.items() if egress else ():
        opened = _metadata_in(entry.items_of("cidrs")) - _metadata_in(entry.items_of("except"))
        for key, node in entry.only(("cidrs", "except")).entries.items() if opened else ():
            what = f"reaches {min(opened)}, where a cloud hands out the nodes' identity"
            yield from _if_teams(("network", "egress", name, key), node, what)


def _metadata_in(ranges: list[Node]) -> set[str]:
    """Returns the metadata services' addresses that these ranges hold."""
    found: set[str] = set()
    for node in ranges:
        with suppress(ValueError):
            network = ipaddress.ip_network(str(node.value))
            found.update(a for a in METADATA_SERVICES if ipaddress.ip_address(a) in network)
    return found


def _if_teams(path: SpecPath, node: Node, what: str) -> Iterator[_Claim]:
    if team_file_of(node.place):
        yield path, node.place, what
