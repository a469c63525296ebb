"""Spreads the imported tenants' settings over files, with each value as far up as it may go."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenantry.errors import Place, Problem, Refusal, SpecPath, overlap
from tenantry.fleet.insertion import CannotInsert, literally, with_entries, yaml_lines
from tenantry.fleet.layers import Layers
from tenantry.fleet.reader import Fleet
from tenantry.fleet.yaml_in import read_bytes, shown
from tenantry.live.importing.model import (
    ImportedTenant,
    Names,
    Settings,
    common_to,
    is_member,
    nested,
)
from tenantry.objects.namespace import BUILT_IN_ROLES

_ORDER = (
    *("runsOn", "extends", "adopt", "enforcement", "decommission", *BUILT_IN_ROLES),
    *("labels", "annotations", "podSecurity", "quota", "limitRange", "limits", "network"),
    *("sharing", "manifests", "eachNamespace"),
)
_AMOUNTS = (("quota",), ("limitRange",), ("limits", "budget"))


@dataclass
class Draft:
    """The files that an import would write, in the order in which to write them."""

    files: dict[Path, bytes]
    common: Settings
    """What all of the imported tenants share."""
    common_file: Path | None
    """The cluster's file, if that is in its `tenantDefaults`, or else a tier's."""


class Layout:
    """Lays out imported tenants for one cluster of a fleet.

    :param has_tenants: Whether the cluster has tenants already, which new defaults would change.
    :param guests: The last two steps of the paths of those members that must not become staff.
    :param in_use: The namespaces of all teams in the cluster, whether they are imported now or not.
    """

    def __init__(
        self,
        fleet: Fleet,
        layers: Layers,
        has_tenants: bool,
        guests: Collection[SpecPath],
        in_use: Collection[str],
    ) -> None:
        self._root, self._cluster, self._guests = fleet.folder.root, layers.cluster, guests
        existing = fleet.folder.cluster_files.get(self._cluster)
        name = Path(existing.place.file).name if existing else f"{self._cluster}.yaml"
        self.cluster_file = self._root / "clusters" / name
        self._content = read_bytes(self.cluster_file) if existing else None
        self._has_tenants, self._in_use = has_tenants, in_use
        self._hosting: dict[str, Any] = {}
        # A tier that every tenant extends would win over the new defaults.
        self._may_use_defaults = not (has_tenants or layers.defaults.items_of("extends"))
        self._tier = Names(fleet.folder.tiers).like(f"imported-{self._cluster}", "imported")
        self._may_use_tier = not any(
            overlap(lock.path, ("tenantDefaults", "extends")) for lock in layers.locks
        )
        self._tiers_have_ceiling = layers.merged.at(("ceilings", "tiers")) is not None

    def take_hosting(self, keys: Mapping[str, Any]) -> bool:
        """Puts keys such as `distribution` in the cluster's file, and says whether it could.

        They would change the policies of a tenant that the cluster has already.
        """
        if self._has_tenants:
            return False
        try:
            with_entries(self._content or b"", keys)
        except CannotInsert:
            return False
        self._hosting = dict(keys)
        return True

    def tenant_file(self, name: str) -> Path:
        return self._root / "tenants" / f"{name}.yaml"

    def draft(self, tenants: Sequence[ImportedTenant], with_common: bool) -> Draft:
        """Returns the files. Only `with_common` is what the tenants share written once."""
        imported = sum(len(tenant.namespaces) for tenant in tenants)
        left_out = len(self._in_use) - imported
        common = self._common(tenants) if with_common and tenants[1:] else {}
        if imported <= left_out:
            # Whoever is in all of a few namespaces is more likely their team than staff.
            common = {path: value for path, value in common.items() if not is_member(path)}
        # A namespace that is imported later would inherit the defaults, with their members.
        if common and self._may_use_defaults and not left_out:
            try:
                return self._draft(tenants, common, None)
            except CannotInsert:
                pass
        tier = self._tier if common and self._may_use_tier else None
        try:
            return self._draft(tenants, common if tier else {}, tier)
        except CannotInsert:
            message = (
                "import cannot add to `tenants` here without changing what else the file says; "
                "write that key as a map of its own, with no anchor, alias or variable for it"
            )
            raise Refusal([Problem(message, place=Place(shown(self.cluster_file)))]) from None

    def _common(self, tenants: Sequence[ImportedTenant]) -> Settings:
        """Returns what all the tenants share, less what no later tenant should get unasked."""
        holders = [holder for tenant in tenants for holder in tenant.namespaces.values()]
        granted = {each for tenant in tenants for each in tenant.granted}
        with_role = {path[0] for holder in holders for path in holder if path[1:] == ("role",)}
        return {
            path: value
            for path, value in common_to(holders).items()
            if value is not None
            and path[0] not in ("sharing", *with_role)
            and (path, value) != (("podSecurity",), "privileged")
            and path != ("limits", "serviceTypes")  # Capsule allows them all unless told not to.
            and (path, repr(value)) not in granted
            and not (is_member(path) and path[1:] in self._guests)
            and not all(_is_inherited(tenant, path, value) for tenant in tenants)
        }

    def _draft(
        self, tenants: Sequence[ImportedTenant], common: Settings, tier: str | None
    ) -> Draft:
        files: dict[Path, bytes] = {}
        layer = dict(self._hosting) if tenants else {}
        common_file = self.cluster_file if common else None
        if tier:
            common_file = self._root / "tiers" / f"{tier}.yaml"
            comment = f"What all the tenants had in common that were imported from {self._cluster}."
            files[common_file] = _file(_values(common), comment)
        elif common:
            layer["tenantDefaults"] = _values(common)
        for tenant in tenants:
            own, granted = self._split(tenant, common, tier)
            files[self.tenant_file(tenant.name)] = _file(own)
            if granted:
                layer.setdefault("tenants", {})[tenant.name] = granted
        if layer:
            content = _file(layer) if self._content is None else with_entries(self._content, layer)
            # It goes first, so that no tenant's file is ever there without its `enforcement`.
            files = {self.cluster_file: content} | files
        return Draft(files, common, common_file)

    def _split(
        self, tenant: ImportedTenant, common: Settings, tier: str | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the values for a tenant's own file, and those for the cluster's."""
        above = tenant.whole | common_to(tenant.namespaces.values())
        granted = set(tenant.granted)
        if tier:
            above["extends",] = [*(tenant.inherited.get(("extends",)) or ()), tier]
            if self._tiers_have_ceiling:
                granted.add((("extends",), repr(above["extends",])))

        def part(settings: Settings, is_granted: bool) -> dict[str, Any]:
            return _values(
                {
                    path: value
                    for path, value in settings.items()
                    if ((path, repr(value)) in granted) == is_granted
                    and not (path in common or _is_inherited(tenant, path, value))
                }
            )

        own, platforms = part(above, False), part(above, True)
        listed = [str(path[1]) for path in tenant.inherited if path[0] == "namespaces" and path[1:]]
        if listed or list(tenant.namespaces) != [tenant.name]:
            own["namespaces"] = {name: None for name in listed if name not in tenant.namespaces}
            for name, settings in tenant.namespaces.items():
                below = {path: value for path, value in settings.items() if path not in above}
                own["namespaces"][name] = part(below, False)
                if values := part(below, True):
                    platforms.setdefault("namespaces", {})[name] = values
        return own, platforms


def _is_inherited(tenant: ImportedTenant, path: SpecPath, value: Any) -> bool:
    """Whether a tenant would have this value anyway. Its `runsOn` is written all the same."""
    if path not in tenant.inherited or path == ("runsOn",):
        return False
    inherited = tenant.inherited[path]
    return bool(inherited == value or (isinstance(value, bool) and inherited == str(value).lower()))


def _values(settings: Settings) -> dict[str, Any]:
    """Returns settings as a file has them: in the usual order, and with counts as numbers."""

    def as_typed(path: SpecPath, value: Any) -> Any:
        is_amount = any(overlap(path, each) for each in _AMOUNTS) and isinstance(value, str)
        return int(value) if is_amount and value.isdigit() else value

    paths = sorted(settings, key=lambda path: _ORDER.index(str(path[0])))
    values: dict[str, Any] = literally(nested({p: as_typed(p, settings[p]) for p in paths}))
    return values


def _file(values: Mapping[str, Any], comment: str = "") -> bytes:
    lines = [*([f"# {comment}"] if comment else []), *yaml_lines(values)]
    return "".join(f"{line}\n" for line in lines).encode()
