"""Finds and parses the files of a stacks folder, and names those that would be ignored."""

import re
from collections.abc import Mapping
from pathlib import Path

from tenantry.errors import BadInput, Place, Problem
from tenantry.fleet.copies import Copies
from tenantry.fleet.finding import require_folder
from tenantry.fleet.links import dead_link, files_below
from tenantry.fleet.nodes import Node
from tenantry.fleet.references import whole_reference
from tenantry.fleet.sizes import TooLarge, ValueCount
from tenantry.fleet.sources import (
    ONLY_IN_OWN_FILE,
    SOURCE,
    Team,
    layer_without_source,
    read_team,
    without_source,
)
from tenantry.fleet.yaml_in import read_map, shown
from tenantry.spec.base import Spec
from tenantry.spec.layer import BaseFile, ClusterEntry, ClusterFile, ProfileFile, TenantFile
from tenantry.spec.names import check_tenant_name
from tenantry.text import Choices, choices_in

_YAML = (".yaml", ".yml")
_FOLDERS = ("tenants", "tiers", "profiles", "clusters", "operators")
_NOT_DATA = re.compile(r"\..*|#.*#|.*(~|\.(md|bak|orig|swp))|README.*|OWNERS|Thumbs\.db")
_LAYER_NAME = re.compile(r"[A-Za-z0-9][-\w.]{0,99}", re.ASCII)


class Folder:
    """The parsed files of a stacks folder. One that cannot be parsed is reported, and is empty."""

    def __init__(self, root: Path, copies: Copies, drafts: Mapping[Path, bytes]) -> None:
        self.root = root
        self._drafts = drafts
        self.problems: list[Problem] = []
        self.unparsed: set[Node] = set()
        self._tally = ValueCount("with this file the fleet's own files have {}; split the fleet")
        if fault := dead_link(root):
            raise BadInput(f"{root} {fault}")
        require_folder(root)
        top = self._top_files()
        if "clusters" not in top:
            message = "is missing; list each cluster in it, as in dev: {context: kind-dev}"
            raise BadInput([Problem(message, place=Place(shown(root / "clusters.yaml")))])
        self.base = self._read(top["base"]) if "base" in top else Node({}, Place(shown(root)))
        self.cluster_list = self._read(top["clusters"])
        self.tenants = self._read_folder("tenants")
        """Each tenant's own file, with its team's file in place of `source`."""
        self.teams: dict[str, Team] = {}
        """The tenants whose file is their team's."""
        self.new_tenants = [name for name in copies.working if name not in self.tenants]
        """Those that have only a working copy."""
        self.tiers = self._read_folder("tiers")
        self.profiles = self._read_folder("profiles")
        self.cluster_files = self._read_folder("clusters")
        self.operators = self._read_folder("operators")
        if self.cluster_list in self.unparsed:
            raise BadInput(self.problems)
        self._check_format()
        self._check_names()
        self._follow_sources(copies)
        self._check_keys()

    @property
    def clusters(self) -> dict[str, Node]:
        """Each cluster's entry in clusters.yaml, by name."""
        return self.cluster_list.entries

    def _top_files(self) -> dict[str, Path]:
        """Finds base.yaml and clusters.yaml, and reports what would be ignored beside them."""
        files: dict[str, Path] = {}
        for path in sorted(self.root.iterdir()):
            name = path.name.lower()
            is_layer = path.stem in ("base", "clusters") and path.suffix.lower() in _YAML
            if is_layer and not path.is_dir():
                self._add_file(files, path)
            elif fault := dead_link(path):
                if not _NOT_DATA.fullmatch(path.name):
                    self._report(path, fault)
            elif path.is_dir():
                meant = next((f for f in _FOLDERS if name in (f, f[:-1])), path.name)
                if meant != path.name:
                    self._report(path, f'would be ignored; rename the folder to "{meant}"')
            elif path.suffix.lower() in _YAML and not name.startswith(("pulumi.", ".")):
                remedy = "only base.yaml and clusters.yaml are read here; move or rename it"
                self._report(path, f"would be ignored: {remedy}")
            elif path.name in _FOLDERS:
                # Git checks a link out as a file where the system has no links.
                self._report(path, "is a file; make it a folder, or a link to one")
        return files

    def _read_folder(self, name: str) -> dict[str, Node]:
        """Parses a subfolder's files by their names, and reports those that would be ignored."""
        folder = self.root / name
        files: dict[str, Path] = {}
        drafted = [path for path in self._drafts if path.parent == folder]
        for path in sorted({*drafted, *(folder.iterdir() if folder.is_dir() else ())}):
            if _NOT_DATA.fullmatch(path.name):
                continue
            if path.is_dir():
                self._report_subfolder(path)
            elif path.suffix.lower() in _YAML:
                self._add_file(files, path)
            elif fault := dead_link(path):
                self._report(path, fault)
            else:
                self._report(path, f'would be ignored; name it "{path.name.split(".")[0]}.yaml"')
        return {stem: self._read(path) for stem, path in files.items()}

    def _report_subfolder(self, path: Path) -> None:
        """Reports the YAML files below a folder that is never read, and links that may hide any."""
        remedy = f"{path.parent.name}/ has no subfolders; move its files up, or manifests elsewhere"
        try:
            for file in files_below(path, lambda file: file.suffix.lower() in _YAML):
                self._report(file, f"would be ignored: {remedy}")
        except BadInput as error:
            self.problems += error.problems

    def _add_file(self, files: dict[str, Path], path: Path) -> None:
        """Adds a file under its stem, or reports that another has that stem."""
        if files.setdefault(path.stem, path) != path:
            self._report(path, f"has the same name as {shown(files[path.stem])}; keep one")

    def _read(self, path: Path) -> Node:
        """Parses one file, or reports it and returns an empty map."""
        try:
            if fault := dead_link(path):
                raise BadInput([Problem(fault, place=Place(shown(path)))])
            node = read_map(path, self._drafts.get(path))
            self._tally.add(node.size, node.place)
            return node
        except TooLarge:
            raise
        except BadInput as error:
            self.problems += error.problems
            empty = Node({}, Place(shown(path)))
            self.unparsed.add(empty)
            return empty

    def _follow_sources(self, copies: Copies) -> None:
        """Reads the teams' files, and reports and drops a `source` that stands anywhere else."""
        for name, file in copies.working.items():
            if name not in self.tenants or SOURCE not in self.tenants[name].entries:
                self.tenants[name] = Node({}, Place(shown(file)))
        for name, own in self.tenants.items():
            if SOURCE in own.entries or name in copies.working:
                try:
                    self.teams[name] = read_team(name, own, copies, self.problems)
                    self.tenants[name] = self.teams[name].tenant
                    self._tally.add(self.tenants[name].size, own.place)
                except TooLarge:
                    raise
                except BadInput as error:
                    self.problems += error.problems
                    self.tenants[name] = Node({}, own.place)
                    self.unparsed.add(self.tenants[name])
        for partial_tenants in (self.tenants, self.tiers):
            for name, node in partial_tenants.items():
                partial_tenants[name] = without_source(node, self.problems)
        self.base = layer_without_source(self.base, self.problems)
        clusters = {n: layer_without_source(c, self.problems) for n, c in self.clusters.items()}
        self.cluster_list = self.cluster_list.with_entries(clusters)
        for layers in (self.profiles, self.cluster_files):
            for name, layer in layers.items():
                layers[name] = layer_without_source(layer, self.problems)

    def _check_format(self) -> None:
        """Refuses a base.yaml of a file format that this release cannot read."""
        version = self.base.child("format")
        if version and version.value not in ("1", None):
            message = "this tenantry reads format 1; upgrade it, or write format: 1"
            raise BadInput([Problem(message, ("format",), version.place)])

    def _check_names(self) -> None:
        """Reports invalid or clashing tenant and cluster names, and files of unlisted clusters.

        It also reports a clusters.yaml that lists no cluster.
        """
        for name, node in self.tenants.items():
            try:
                check_tenant_name(name)
            except ValueError as error:
                self._report(node, f"the file's name is the tenant's, and {error}")
        for name, node in self.clusters.items():
            if not _LAYER_NAME.fullmatch(name):
                self._report(node, f'"{name}" cannot name a stack; use letters, digits and -_.')
            if name in self.profiles:
                other = self.profiles[name].place.file
                self._report(node, f'the cluster "{name}" shares its name with {other}; rename one')
        for name, node in self.cluster_files.items():
            if name not in self.clusters:
                remedy = choices_in(self.clusters).remedy(name)
                self._report(node, f'clusters.yaml has no cluster "{name}"; {remedy}')
        if not self.clusters:
            self._report(self.cluster_list, "lists no cluster; add dev: {context: kind-dev}")

    def _check_keys(self) -> None:
        """Reports a layer's top-level keys that are unknown, or hold the wrong type."""
        layers: list[tuple[Node, type[Spec]]] = [(self.base, BaseFile)]
        layers += [(node, ProfileFile) for node in self.profiles.values()]
        layers += [(node, ClusterEntry) for node in self.clusters.values()]
        layers += [(node, ClusterFile) for node in self.cluster_files.values()]
        for layer, model in layers:
            if not isinstance(layer.value, dict):
                self._report(layer, "expected a map, such as {context: kind-dev}")
            known = [field.alias or name for name, field in model.model_fields.items()]
            choices = Choices(known)
            for key, node in layer.entries.items():
                if key not in known:
                    self._report(node, f"unknown key; {_where_it_goes(key, choices)}", key)
                elif key == "locked" and node.value is None and not node.blank:
                    self._report(node, "locks cannot be removed; delete this line", key)
                elif node.value is not None:
                    self._check_shape(key, node)

    def _check_shape(self, key: str, node: Node) -> None:
        """Reports a wrong type under a key that no spec validates, and a tenant with no file."""
        if key in ("locked", "required", "profiles", "extends") and not is_text_list(node):
            self._report(node, "expected a list, written as [a, b]", key)
        is_map = isinstance(node.value, dict) or (key == "tenantDefaults" and whole_reference(node))
        if key in ("vars", "tenants", "tenantDefaults") and not is_map:
            self._report(node, "expected a map, written as key: value", key)
        for name, tenant in node.entries.items() if key == "tenants" else ():
            if name not in self.tenants:
                remedy = choices_in(self.tenants).remedy(name)
                self._report(tenant, f"there is no tenants/{name}.yaml; {remedy}", key, name)
            elif not isinstance(tenant.value, dict | None) and not whole_reference(tenant):
                self._report(tenant, "expected a map, or null to leave the tenant out", key, name)

    def _report(self, where: Path | Node, message: str, *path: str) -> None:
        place = where.place if isinstance(where, Node) else Place(shown(where))
        self.problems.append(Problem(message, path, place))


def is_text_list(node: Node) -> bool:
    return isinstance(node.value, list) and all(isinstance(n.value, str) for n in node.value)


def _where_it_goes(key: str, choices: Choices) -> str:
    """Words the remedy for a key that a layer does not know."""
    if key == SOURCE:
        return f"it {ONLY_IN_OWN_FILE}"
    if any(key == field.alias for field in TenantFile.model_fields.values()):
        return "it is a tenant's, so put it under tenantDefaults or tenants.<name>"
    return choices.remedy(key)
