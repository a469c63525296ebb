"""Finds all that Kustomize reads to build a folder, without running it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from tenantry.errors import BadInput, Place, Problem
from tenantry.fleet.links import existing_path
from tenantry.fleet.nodes import Node
from tenantry.fleet.yaml_in import parse_documents, read_bytes, shown

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# Kustomize reads its keys in any case, so these are all in lower case.
_RESOURCES = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_FILES = (
    *("configurations", "crds", "env", "envs", "files"),
    *("patchesstrategicmerge", "path", "paths", "targetfilepath"),
)
_HOLDERS_OF_FILES = ("configmapgenerator", "openapi", "patches", "patchesjson6902", "replacements")
_NO_SECRETS = (
    "would write secrets into a file that is committed; "
    "list a Secret with {secret: NAME} under stringData"
)
_NO_CHARTS = "needs Kustomize to run Helm; give the chart to an add-on, under `chart`"
_REFUSED = {
    "secretgenerator": _NO_SECRETS,
    "helmcharts": _NO_CHARTS,
    "helmchartinflationgenerator": _NO_CHARTS,
}
_REMOTE = re.compile(
    r"git::|[a-z][-+.a-z0-9]*://|https?:|[a-z][-a-z0-9]*@.*[:/]|github\.com[:/]", re.I
)
_MAX_DEPTH = 100


def is_kustomization(file: Path) -> bool:
    """Whether a file is Kustomize's. One of that name may instead hold Flux's Kustomization."""
    if file.name not in NAMES or not file.is_file():
        return False
    versions = [node.child("apiVersion") for node in _documents(file)]
    is_its_own = (not v or str(v.value).startswith("kustomize.config.k8s.io/") for v in versions)
    return not versions or any(is_its_own)


def has_kustomization(folder: Path) -> bool:
    """Whether a folder is one that Kustomize builds."""
    return any(is_kustomization(folder / name) for name in NAMES)


class Inputs:
    """The files that a build of one folder reads. Their paths start at `root`.

    That is the stacks folder, or a team's. It raises BadInput for an input that is outside it,
    remote, a plugin or a secret.
    """

    def __init__(self, root: Path, folder: Path) -> None:
        self.files: set[Path] = set()
        self.links: dict[Path, Path] = {}
        """For each input that is named through a link, where it really is."""
        self.folders: set[Path] = set()
        """The folder, its bases and its components."""
        self.root = root
        self._depths: dict[tuple[Path, Path | None], int] = {}
        """For each folder that has been added, how many levels of bases lie below it."""
        self._deepest = 0
        self.folder = self._real(folder)
        self._add_folder(self.folder, Place(shown(folder)), ())

    def _add_folder(
        self, folder: Path, place: Place, above: tuple[Path, ...], plugins_of: Path | None = None
    ) -> None:
        """Adds what a folder's kustomization names. `above` has the folders that led to it.

        With `plugins_of`, its resources are the generators or transformers of that folder.
        """
        if folder in above:
            _refuse(place, f"{shown(self.root / folder)} is its own base; remove this entry")
        key = folder, plugins_of
        reached = len(above) + self._depths.get(key, 0)
        if reached > _MAX_DEPTH:
            _refuse(place, f"Kustomize bases use bases more than {_MAX_DEPTH} deep; flatten them")
        if key not in self._depths:
            elsewhere, self._deepest = self._deepest, reached
            self._add_named(folder, place, (*above, folder), plugins_of)
            self._depths[key] = self._deepest - len(above)
            reached = elsewhere
        self._deepest = max(self._deepest, reached)

    def _add_named(
        self, folder: Path, place: Place, above: tuple[Path, ...], plugins_of: Path | None
    ) -> None:
        """Adds a folder that is new, which is the last of `above`, and each entry that it has."""
        self.folders.add(folder)
        for document in _documents(self.root / self._kustomization(folder, place)):
            for key, value in _fields(document):
                if key in _REFUSED and value.value:
                    _refuse(value.place, f"this {_REFUSED[key]}")
                if plugins_of and key not in ("apiversion", "kind", "metadata", *_RESOURCES):
                    # It could change which files they read.
                    _refuse(value.place, "a folder of transformers may only list them")
                for entry in _texts(value) if key in _RESOURCES else ():
                    self._add_resource(folder, entry, above, plugins_of)
                for entry in _texts(value) if key in _PLUGINS else ():
                    if _is_inline(entry):
                        self._add_plugins(folder, _inline_documents(entry), entry.place)
                    else:
                        self._add_resource(folder, entry, above, folder)
            for entry in _named_files(document):
                self._add_path(folder, entry)

    def _kustomization(self, folder: Path, place: Place) -> Path:
        """Adds the one kustomization file of a folder, and returns its path."""
        names = [name for name in NAMES if os.path.lexists(self.root / folder / name)]
        if len(names) != 1:
            fault = f"{' and '.join(names)}; keep one" if names else f"no {NAMES[0]}; add one"
            _refuse(place, f"the Kustomize folder {shown(self.root / folder)} has {fault}")
        return self._add_path(folder, Node(names[0], place))

    def _add_resource(
        self, folder: Path, entry: Node, above: tuple[Path, ...], plugins_of: Path | None
    ) -> None:
        """Adds the file or the Kustomize folder that an entry of a list names."""
        path = self._add_path(folder, entry)
        if path not in self.files:
            self._add_folder(path, entry.place, above, plugins_of)
        elif plugins_of:
            self._add_plugins(plugins_of, _documents(self.root / path))

    def _add_plugins(self, folder: Path, settings: list[Node], place: Place | None = None) -> None:
        """Adds the files that built-in generators and transformers read, and refuses all others."""
        for node in settings:
            own = node.only(("apiVersion", "kind")).data()
            kind = str(own.get("kind"))
            if kind.endswith("List"):
                self._add_plugins(folder, node.items_of("items"), place)
                continue
            if own.get("apiVersion") != "builtin":
                message = "is a plugin, and none is run; commit its output, or use a built-in one"
                _refuse(place or node.place, f"{kind} {message}")
            if reason := _REFUSED.get(kind.lower()):
                _refuse(place or node.place, f"{kind} {reason}")
            for entry in _named_files(node):
                self._add_path(folder, Node(entry.value, place or entry.place))

    def _add_path(self, folder: Path, entry: Node) -> Path:
        """Adds the path that an entry of a folder's kustomization names. Returns the real one."""
        text, top = str(entry.value), shown(self.root)
        if _REMOTE.match(text):
            # The text is not shown: a URL may hold a token.
            _refuse(entry.place, f"a remote file or base can change; copy it into {top}/")
        named = Path(os.path.normpath(folder / text))
        if named.is_absolute() or named.parts[:1] == ("..",):
            _refuse(entry.place, f'"{text}" leaves {top}/; give a relative path inside it')
        path = self.root / named
        real = self._real(existing_path(path, self.root, entry.place, start=self.root / folder))
        if real != named:
            self.links[named] = real
        if path.is_file():
            self.files.add(real)
        return real

    def _real(self, path: Path) -> Path:
        """Returns a path with its links resolved, from `root`."""
        return path.resolve().relative_to(self.root.resolve())


def _documents(file: Path) -> list[Node]:
    return parse_documents(read_bytes(file), shown(file), foreign=True)


def _is_inline(entry: Node) -> bool:
    """Whether an entry is YAML, written where a path may also stand."""
    text = str(entry.value)
    return "\n" in text or text.startswith(("{", "["))


def _inline_documents(entry: Node) -> list[Node]:
    """Parses the YAML in an entry, and reports its faults at the entry."""
    try:
        return parse_documents(str(entry.value).encode(), "", foreign=True)
    except BadInput as error:
        _refuse(entry.place, error.problems[0].message)


def _fields(node: Node) -> Iterator[tuple[str, Node]]:
    """Yields a map's entries, with their keys in lower case."""
    return ((key.casefold(), value) for key, value in node.entries.items())


def _texts(node: Node) -> list[Node]:
    """Returns a node if it is text, or else the texts that it lists. Empty ones name nothing."""
    return [each for each in node.items or [node] if isinstance(each.value, str) and each.value]


def _named_files(node: Node) -> Iterator[Node]:
    """Yields the files, other than resources, that a kustomization or a transformer names."""
    for key, value in _fields(node):
        for part in (value.items or [value]) if key in _HOLDERS_OF_FILES else ():
            yield from _named_files(part)
        for entry in _texts(value) if key in _FILES else ():
            if key == "files":  # Each is PATH or KEY=PATH.
                yield Node(entry.value.split("=", 1)[-1], entry.place)
            elif not _is_inline(entry):
                yield entry


def _refuse(place: Place, message: str) -> NoReturn:
    raise BadInput([Problem(message, place=place)]) from None
