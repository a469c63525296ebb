"""Declares the access between tenants, and the risks, that the cluster has already."""

from typing import Any

from tenantry.errors import SpecPath
from tenantry.live.importing.members import role_of
from tenantry.live.importing.model import ImportedTenant, Names, is_member

_REASON = "Found by import"
_SUBJECTS = ("groups", "users", "serviceAccounts")
_RISK_NAMES = {"privilegedPods": "privileged-pods", "deviceAdminAccess": "device-admin"}


class ImportedSharing:
    """The `sharing` entries that an import has given one tenant."""

    def __init__(self, tenant: ImportedTenant) -> None:
        self._tenant = tenant
        self._names = Names({str(p[1]) for p in tenant.inherited if p[0] == "sharing" and p[1:]})
        self._paths: dict[str, SpecPath] = {}
        self._added: set[tuple[str, str]] = set()
        self._held: dict[tuple[str | int, ...], list[str]] = {}
        for namespace, settings in tenant.namespaces.items():
            for title, key, name in filter(is_member, settings):
                role = role_of(str(title), settings, tenant.inherited)
                self._held.setdefault((key, name, role), []).append(namespace)

    def members(self) -> list[tuple[str, str, str]]:
        """Returns each member's key, such as `groups`, with its name and its role."""
        return [(str(key), str(name), str(role)) for key, name, role in self._held]

    def was_added(self, namespace: str, entry: dict[str, Any]) -> bool:
        return (namespace, repr(entry)) in self._added

    def add(self, namespace: str, entry: dict[str, Any]) -> None:
        """Adds an entry in a namespace. A guest is declared wherever it holds that role."""
        key = next((key for key in _SUBJECTS if key in entry), None)
        who = entry[key][0] if key else entry.get("tenant") or _RISK_NAMES.get(entry["accept"], "")
        if repr(entry) not in self._paths:
            name = self._names.like(f"{who}-{entry.get('role', '')}", "guest")
            self._paths[repr(entry)] = ("sharing", name)
        elif self.was_added(namespace, entry):
            return
        places = self._held.get((key, who, entry["role"]), []) if key else []
        for each in filter(None, {namespace, *places}):
            self._tenant.namespaces[each][self._paths[repr(entry)]] = entry | {"reason": _REASON}
            self._added.add((each, repr(entry)))
