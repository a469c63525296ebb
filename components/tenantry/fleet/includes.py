"""Replaces each path, pinned URL, Kustomize folder and chart with the objects it stands for."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from tenantry.errors import BadInput, Place, Problem, SpecPath
from tenantry.fleet import capabilities
from tenantry.fleet.copies import ChartInUse, Copies
from tenantry.fleet.kustomizations import has_kustomization, is_kustomization
from tenantry.fleet.links import existing_path, files_below
from tenantry.fleet.manifests import is_manifest_file, read_object_nodes
from tenantry.fleet.nodes import Node
from tenantry.fleet.sizes import MAX_VALUES, VALUES_PER_OBJECT, TooLarge, ValueCount
from tenantry.fleet.teams import as_teams, as_written_at, is_passed_over, team_file_of, team_path
from tenantry.fleet.validation import S, validate
from tenantry.fleet.variables import Variables
from tenantry.fleet.vendored import ChartFolder, Download, Kustomization, Release
from tenantry.fleet.yaml_in import shown
from tenantry.objects.catalog import Catalog
from tenantry.spec.addon import ChartUse
from tenantry.spec.base import under
from tenantry.spec.names import check_name
from tenantry.spec.operator import Pin

_CHART_KEYS = ("chart", "values")


@dataclass
class IncludeCache:
    """What has been read from a stacks folder, so that each file is read once for all clusters."""

    root: Path
    catalog: Catalog
    copies: Copies
    files: dict[tuple[Path | None, str], tuple[list[Node], list[Node]]] = field(
        default_factory=dict
    )
    """By team and path, the objects that were written there, and those that Kustomize built."""
    charts: dict[str, ChartFolder] = field(default_factory=dict)
    faults: dict[tuple[Path, ...], BadInput] = field(default_factory=dict)
    """The files that could not be parsed, so that they are not tried for each tenant."""
    _values: int = 0

    def parsed(self, files: Sequence[Path]) -> list[Node]:
        """Returns the objects in these files, or raises BadInput."""
        if fault := self.faults.get(tuple(files)):
            raise fault.with_traceback(None)
        try:
            objects = read_object_nodes(*files)
        except BadInput as error:
            self.faults[tuple(files)] = error
            raise
        self._values += sum(node.size for node in objects)
        return objects

    def make_room(self) -> None:
        """Forgets the objects once they are many, so that clusters do not add up in memory."""
        if self._values + self.copies.parsed_values > MAX_VALUES // 2:
            self.files.clear()
            self.copies.forget_objects()
            self._values = 0


class Includes:
    """Reads the manifests that one cluster's layers name, and collects the faults in `problems`."""

    def __init__(self, cache: IncludeCache, tally: ValueCount, variables: Variables) -> None:
        self.problems: list[Problem] = []
        self._cache = cache
        self._tally = tally
        self._variables = variables

    def in_tenant(self, tenant: Node) -> Node:
        """Returns a tenant with objects in place of its and its namespaces' manifest paths."""
        tenant = self._expand(tenant, "manifests")
        return each_entry(tenant, "namespaces", lambda _, node: self._expand(node, "manifests"))

    def read_paths(self, tenant: Node) -> None:
        """Reads what a tenant and its namespaces name under `manifests`, for its copies alone."""
        for holder in (tenant, *tenant.entries_of("namespaces").values()):
            self._objects(holder.items_of("manifests"), substitute=False)

    def in_cluster(self, cluster: Node, tenants: Iterable[Node]) -> Node:
        """Returns a cluster with objects in place of its add-ons' sources and its CRDs' paths.

        `tenants` are those that run on it. Charts see the CRDs of their operators.
        """
        cluster = each_entry(cluster, "operators", lambda _, node: self._expand(node, "crds"))
        addons = cluster.entries_of("addons")
        downloads = {name: self._downloads(name, addon) for name, addon in addons.items()}
        own = {
            name: self._objects([e for e in addon.items_of("manifests") if not _is_pin(e)])
            for name, addon in addons.items()
        }
        charts = self._charts(
            cluster, tenants, {name: downloads[name] + own[name] for name in addons}
        )

        def expanded(name: str, addon: Node) -> Node:
            """Returns an add-on whose manifests are its downloads, its chart, and then its own."""
            if not isinstance(addon.value, dict):
                return addon
            listed = addon.child("manifests") or Node(None, addon.place)
            if isinstance(listed.value, list | None):
                objects = downloads[name] + charts.get(name, []) + own[name]
                addon = addon.with_entries({"manifests": Node(objects, listed.place)})
            return addon.without(_CHART_KEYS)

        return each_entry(cluster, "addons", expanded)

    def _downloads(self, name: str, addon: Node) -> list[Node]:
        """Returns the objects at an add-on's pinned URLs."""
        objects = []
        for index, entry in enumerate(addon.items_of("manifests")):
            path = ("addons", name, "manifests", index)
            if _is_pin(entry) and (pin := self._validate(Pin, entry, path)):
                try:
                    source = Download(pin.url, pin.sha256, entry.place)
                    objects += self._counted(self._cache.copies.objects(source), entry.place)
                except BadInput as error:
                    self._report(error)
        return objects

    def _charts(
        self, cluster: Node, tenants: Iterable[Node], others: dict[str, list[Node]]
    ) -> dict[str, list[Node]]:
        """Returns the objects of each add-on's chart, given the add-ons' other objects."""
        addons = cluster.entries_of("addons")
        patches = {name: [*addon.entries_of("patches").values()] for name, addon in addons.items()}
        charts = {
            name: ChartInUse(release, patches[name])
            for name in sorted(addons)
            for release in self._release(name, addons[name])
        }
        if not charts:
            return {}
        served = frozenset(self._operators_apis(cluster, tenants)).union(
            *(capabilities.of_objects(others[name], patches[name]) for name in addons),
        )
        try:
            seen = self._cache.copies.apis_seen(list(charts.values()), served)
        except BadInput as error:
            self._report(error)
            return {}
        objects = {}
        for (name, chart), apis in zip(charts.items(), seen, strict=True):
            try:
                found = self._cache.copies.chart_objects(chart.release, apis)
                objects[name] = self._counted(found, chart.release.place)
            except BadInput as error:
                self._report(error)
        return objects

    def _operators_apis(self, cluster: Node, tenants: Iterable[Node]) -> Iterator[str]:
        """Yields the APIs of the operators that a tenant uses, or that are always installed."""
        in_use = {
            name
            for tenant in tenants
            for holder in (tenant, *tenant.entries_of("namespaces").values())
            for name, node in holder.entries_of("operators").items()
            if node.value is not None or node.blank
        }
        shared = cluster.entries_of("operators")
        for name, operator in self._cache.catalog.operators.items():
            settings = shared.get(name) or Node(None, cluster.place)
            if name in in_use or capabilities.is_true(settings, "always"):
                yield from capabilities.of_operator(operator)
                yield from capabilities.of_objects(settings.items_of("crds"))

    def _validate(self, model: type[S], node: Node, path: SpecPath) -> S | None:
        """Returns a node as a `model`, or None after reporting its problems below `path`."""
        result = validate(model, node, ())
        self.problems += under(path, node.locate(result.problems))
        return result.spec

    def _release(self, name: str, addon: Node) -> Iterator[Release]:
        """Yields the add-on's Helm release, if it has a valid chart."""
        path = ("addons", name)
        use = self._validate(ChartUse, addon.only(_CHART_KEYS), path)
        if use and use.values and not use.chart:
            message = "only a chart takes values; add `chart`, or use `patches`"
            self.problems.append(Problem(message, (*path, "values"), addon.place_of(("values",))))
        if use is None or use.chart is None:
            return
        place, namespace = addon.place_of(("chart",)), addon.child("namespace")
        if namespace is None or not isinstance(namespace.value, str):
            self.problems.append(Problem("a chart needs `namespace` on its add-on", path, place))
            return
        try:
            names = check_name(use.chart.release or name), check_name(str(namespace.value))
        except ValueError:
            return  # The add-on's own validation reports it.
        try:
            entry, values = addon.at(("chart", "path")), addon.child("values")
            folder = self._chart_folder(entry) if entry and use.chart.path else ChartFolder()
            written = (values.data() if values else None) or {}
            yield Release(*names, use.chart, use.values, written, folder, place)
        except BadInput as error:
            self.problems += error.problems

    def _chart_folder(self, entry: Node) -> ChartFolder:
        """Returns the checksums of the local chart that `entry` names."""
        if entry.value not in self._cache.charts:
            folder = self._checked_path(entry)
            if not os.path.lexists(folder / "Chart.yaml"):
                message = f"{shown(folder)} has no Chart.yaml; name a chart's folder"
                raise BadInput([Problem(message, place=entry.place)])
            self._cache.charts[entry.value] = ChartFolder.of(self._cache.root, folder)
        return self._cache.charts[entry.value]

    def _expand(self, parent: Node, key: str) -> Node:
        """Returns `parent` with objects in place of the paths that it lists under `key`."""
        if not parent.items_of(key):
            return parent
        objects = self._objects(parent.items_of(key), substitute=key == "manifests")
        return parent.with_entries({key: Node(objects, parent.entries[key].place)})

    def _objects(self, entries: list[Node], substitute: bool = True) -> list[Node]:
        """Replaces each path with its objects, and reports a bare URL or a path it cannot read.

        `substitute` fills in the variables of the objects that are read, but not of a copy's.
        """
        objects = []
        for entry in entries:
            if not isinstance(entry.value, str):
                objects.append(entry)
            elif not entry.value.startswith(("http://", "https://")):
                try:
                    found, built = self._read(entry)
                    each = map(self._variables.substitute, found) if substitute else found
                    objects += self._counted(chain(each, built), entry.place)
                except BadInput as error:
                    self._report(error)
            else:
                message = "a URL needs its checksum, as {url: ..., sha256: ...}, in an add-on"
                self.problems.append(Problem(message, place=entry.place))
        return objects

    def _read(self, entry: Node) -> tuple[list[Node], list[Node]]:
        """Returns the objects in the file or folder that `entry` names, and Kustomize's there.

        A path that a team wrote starts in that team's folder, and any other in the stacks folder.
        """
        team = team_file_of(entry.place)
        key = team, entry.value
        if key not in self._cache.files:
            root = team.parent if team else self._cache.root
            path = team_path(entry.value, team, entry.place) if team else self._checked_path(entry)
            files, folders = _files_and_kustomize_folders(path, root, team)
            written = self._cache.parsed(files)
            if path.is_dir() and not (written or folders):
                message = f"{shown(path)} holds no object in a .yaml, .yml or .json file"
                raise BadInput([Problem(message, place=entry.place)])
            sources = [Kustomization.of(root, folder, entry.place) for folder in folders]
            # A base or a component is deployed through the folders that use it.
            used = {base for s in sources for base in s.inputs.folders if base != s.inputs.folder}
            outermost = (source for source in sources if source.inputs.folder not in used)
            built, tally = [], ValueCount("the Kustomize folders here give {}; name fewer")
            for source in outermost:
                objects = self._cache.copies.objects(source)
                tally.add(sum(node.size for node in objects), entry.place)
                built += objects
            if team:
                written = [as_teams(node, team) for node in written]
                # The team has no copy of what Kustomize built.
                built = [as_written_at(node, entry.place) for node in built]
            self._cache.files[key] = written, built
        return self._cache.files[key]

    def _checked_path(self, entry: Node) -> Path:
        """Returns the path that `entry` names, which must exist inside the stacks folder."""
        return existing_path(self._cache.root / str(entry.value), self._cache.root, entry.place)

    def _counted(self, objects: Iterable[Node], place: Place) -> list[Node]:
        """Returns the objects that a line names, and counts them towards the cluster's limit."""
        counted = []
        for node in objects:
            self._tally.add(node.size + VALUES_PER_OBJECT, place)
            counted.append(node)
        return counted

    def _report(self, error: BadInput) -> None:
        """Keeps an error's problems, unless it ends the reading."""
        if isinstance(error, TooLarge):
            raise error
        self.problems += error.problems


def _files_and_kustomize_folders(
    path: Path, root: Path, team: Path | None
) -> tuple[list[Path], list[Path]]:
    """Returns the outermost Kustomize folders at or below a path, after the other manifests."""
    if not path.is_dir():
        return ([], [path.parent]) if is_kustomization(path) else ([path], [])
    if has_kustomization(path):
        return [], [path]

    def is_left_out(each: Path) -> bool:
        return team is not None and is_passed_over(each, team)

    found = files_below(path, is_manifest_file, root, is_left_out, has_kustomization)
    return [each for each in found if each.is_file()], [each for each in found if each.is_dir()]


def _is_pin(entry: Node) -> bool:
    """Whether an entry of `manifests` is meant as {url, sha256}, even if it lacks one of them."""
    return "kind" not in entry.entries and not entry.entries.keys().isdisjoint(("url", "sha256"))


def each_entry(parent: Node, key: str, change: Callable[[str, Node], Node]) -> Node:
    """Returns `parent` with `change` applied to each entry of the map under `key`."""
    changed = {name: change(name, node) for name, node in parent.entries_of(key).items()}
    if not changed:
        return parent
    return parent.with_entries({key: parent.entries[key].with_entries(changed)})
