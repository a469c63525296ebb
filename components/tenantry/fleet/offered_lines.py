"""Says in which of a fleet's files a namespace's setting must be written, to take effect."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tenantry.errors import Place, SpecPath, format_path, overlap
from tenantry.fleet.layers import TENANT_FILES
from tenantry.fleet.reader import Fleet
from tenantry.fleet.yaml_in import shown
from tenantry.objects.tenant import path_for_setting
from tenantry.objects.yaml_out import flow_line
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.quota import spellings


class OfferedLine(NamedTuple):
    """One line of YAML to merge into a file."""

    file: str
    text: str
    note: str = ""
    """What must be done first, if the file would not take the line as things are."""


class LineWriter:
    """Writes settings as lines for the files of one cluster."""

    def __init__(self, fleet: Fleet, spec: ClusterSpec) -> None:
        self._folder, self._spec, self._layers = fleet.folder, spec, fleet.merged(spec.name)

    def line(self, tenant: str, namespace: str, setting: SpecPath, value: Any) -> OfferedLine:
        """Returns the line that gives a setting this value in one namespace.

        It goes to the tenant's file if that decides, and otherwise to the cluster's.
        """
        path = path_for_setting(tenant, self._spec.tenants[tenant], namespace, setting)
        file, inside = self._folder.tenants[tenant].place.file, path[2:]
        if self._is_the_platforms(tenant, setting, inside):
            own = self._folder.cluster_files.get(self._spec.name)
            default = shown(self._folder.root / "clusters" / f"{self._spec.name}.yaml")
            file, inside = own.place.file if own else default, path
        notes = (
            f"first lift the lock on {format_path(locked)} at {place}"
            for locked, place in self._locks(tenant, setting, path[2:])
        )
        return OfferedLine(file, flow_line(inside, value), next(notes, ""))

    def _is_the_platforms(self, tenant: str, setting: SpecPath, inside: SpecPath) -> bool:
        """Whether the tenant's file is its team's, or a ceiling or a later value overrules it."""
        ceilings = self._layers.merged.child("ceilings")
        names = [("quota", e) for e in spellings(str(setting[1]))] if setting[0] == "quota" else []
        if setting[:1] == ("quota",) and ceilings and ceilings.at(("limits", "budget")):
            return True
        if tenant in self._folder.teams or (ceilings and any(map(ceilings.at, [setting, *names]))):
            return True
        for layer in self._layers.as_typed[TENANT_FILES:]:
            node, is_set = layer.nearest(("tenants", tenant, *inside))
            # A null or a variable above the value leaves no place to write it in that file.
            is_closed = not (is_set or node.blank or isinstance(node.value, dict))
            if is_closed or (is_set and layer is not self._layers.as_typed[TENANT_FILES]):
                return True
        return False

    def _locks(self, tenant: str, *paths: SpecPath) -> Iterator[tuple[SpecPath, Place]]:
        """Yields the path and place of each lock that holds one of a tenant's values."""
        for lock in self._layers.locks:
            held = lock.path[1:] if lock.path[0] == "tenantDefaults" else lock.below_tenant(tenant)
            if held is not None and any(overlap(held, path) for path in paths):
                yield lock.cause or lock.path, lock.place
