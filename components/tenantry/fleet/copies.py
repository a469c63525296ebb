"""Finds and reads the files in stacks/vendor/. It needs neither the network nor any program."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tenantry.errors import BadInput, Place, Problem
from tenantry.fleet import capabilities
from tenantry.fleet.capabilities import Apis
from tenantry.fleet.manifests import unlisted
from tenantry.fleet.nodes import Node
from tenantry.fleet.sizes import ValueCount
from tenantry.fleet.team_copies import TeamCopy
from tenantry.fleet.vendored import FOLDER, Download, Kustomization, Release, Source, is_sealed
from tenantry.fleet.yaml_in import parse_documents, read_bytes, shown
from tenantry.spec.source import TeamSource

ASKS_FOR = b"# The chart asks for these APIs:"
"""How the second line of a chart's copy starts."""


@dataclass(eq=False)
class Copy:
    """The content of a vendored file. `file` is its path from the stacks folder `root`."""

    root: Path
    file: str
    content: bytes

    def parse(self) -> list[Node]:
        """Parses its objects. `Copies.objects_in` keeps the result."""
        return unlisted(parse_documents(self.content, shown(self.root / self.file), foreign=True))

    @cached_property
    def asked(self) -> Apis | None:
        """The APIs that its chart asks for. Release 0.1.0 did not note them."""
        line = b"".join(self.content.split(b"\n", 2)[1:2])
        if not line.startswith(ASKS_FOR):
            return None
        return frozenset(line.removeprefix(ASKS_FOR).decode(errors="replace").split())


class ChartInUse(NamedTuple):
    """An add-on's release, with its patches, which may remove the chart's CRDs."""

    release: Release
    patches: Sequence[Node]


class Copies:
    """The vendored files of a stacks folder, each of which is read once for all clusters."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.working: Mapping[str, Path] = {}
        """By tenant, the working copy that stands in for its file."""
        self._by_file: dict[str, Copy] = {}
        self._by_stem: dict[str, list[Copy]] = {}
        self._parsed: dict[Copy, list[Node]] = {}
        self.parsed_values = 0

    def objects_in(self, copy: Copy) -> list[Node]:
        """Returns the objects in a copy, which is parsed on first use."""
        if copy not in self._parsed:
            self._parsed[copy] = copy.parse()
            self.parsed_values += sum(node.size for node in self._parsed[copy])
        return self._parsed[copy]

    def forget_objects(self) -> None:
        """Frees the memory of all that has been parsed."""
        self._parsed, self.parsed_values = {}, 0

    def team_file(self, tenant: str, source: TeamSource, place: Place) -> Path:
        """Returns the team's file in a source's copy. Raises BadInput unless that is current."""
        copy = TeamCopy(self.root, tenant)
        if fault := copy.fault(source):
            raise BadInput([Problem(fault, place=place)])
        return copy.folder / source.path

    def objects(self, source: Download | Kustomization) -> list[Node]:
        """Returns the objects in a source's copy. Raises BadInput unless that is current."""
        if source.file not in self._by_file:
            copy = self._read(source.file)
            if not (copy and source.accepts(copy.content)):
                detail = " with these files" if isinstance(source, Kustomization) else ""
                raise self._needs_vendoring(source, copy, detail)
            self._by_file[source.file] = copy
        return self.objects_in(self._by_file[source.file])

    def apis_seen(self, charts: Sequence[ChartInUse], served: Apis) -> list[Apis]:
        """Returns what each chart sees: Kubernetes' APIs, `served`, and the other charts' CRDs.

        Those CRDs can depend on what their own chart sees, so it repeats until nothing changes.
        """
        added: list[Apis] = [frozenset()] * len(charts)
        for _ in range(len(charts) + 2):
            before, seen = added.copy(), []
            tally = ValueCount(
                "with this chart, the cluster's charts give {}; turn parts of them off"
            )
            givers = Counter(api for apis in added for api in apis)
            for index, (release, patches) in enumerate(charts):
                own = capabilities.of_kubernetes(release.chart.kube_version)
                if added[index]:
                    givers -= Counter(added[index])
                seen.append(served.union(own, givers))
                # Two charts may ask for each other's CRDs, so any copy will do for a start.
                copy = self.matching(release, seen[index]) or next(iter(self.of(release)), None)
                objects = self.objects_in(copy) if copy else []
                tally.add(sum(node.size for node in objects), release.place)
                added[index] = capabilities.of_objects(objects, patches)
                givers.update(added[index])
            if added == before:
                return seen
        release = next(c.release for c, a, b in zip(charts, added, before, strict=True) if a != b)
        message = (
            f"the CRDs of {release} and of another chart switch each other on and off; "
            "settle that with their values"
        )
        raise BadInput([Problem(message, place=release.place)])

    def chart_objects(self, release: Release, served: Apis) -> list[Node]:
        """Returns a release's objects in a cluster with these APIs, or raises BadInput."""
        if copy := self.matching(release, served):
            return self.objects_in(copy)
        edited = (copy for copy in self._stored(release) if not is_sealed(copy.content))
        detail = " for the CRDs that the cluster has" if self.of(release) else " with these values"
        raise self._needs_vendoring(release, next(edited, None), detail)

    def matching(self, release: Release, served: Apis) -> Copy | None:
        """Returns the copy in which a chart found what it would find among these APIs.

        Failing that, it returns one of release 0.1.0, which serves every cluster.
        """
        for copy in self.of(release):
            if copy.asked is None or copy.file == release.file(
                capabilities.found(copy.asked, served)
            ):
                return copy
        return None

    def of(self, release: Release) -> list[Copy]:
        """Returns the unedited copies of a release for all clusters, with an old one last."""
        stem = release.stem
        if stem not in self._by_stem:
            copies = (copy for copy in self._stored(release) if is_sealed(copy.content))
            self._by_stem[stem] = sorted(copies, key=lambda copy: copy.asked is None)
        return self._by_stem[stem]

    def _stored(self, release: Release) -> list[Copy]:
        """Reads the files that may hold a copy of a release."""
        stem, files = release.stem, self._chart_files
        paths = files[bisect_left(files, stem) : bisect_left(files, f"{stem}\U0010ffff")]
        copies = [self._read(path) for path in paths]
        old = None if paths else self._read(release.old_file)
        return [copy for copy in copies if copy] + ([old] if old and old.asked is None else [])

    @cached_property
    def _chart_files(self) -> list[str]:
        """The paths of all charts' copies from the stacks folder, in order."""
        found = self.root.glob(f"{FOLDER}/charts/*.yaml")
        return sorted(path.relative_to(self.root).as_posix() for path in found)

    def _read(self, file: str) -> Copy | None:
        """Reads a vendored file, if it exists."""
        path = self.root / file
        return Copy(self.root, file, read_bytes(path)) if path.is_file() else None

    def _needs_vendoring(self, source: Source, edited: Copy | None, detail: str) -> BadInput:
        """Returns the error for a source whose copy was edited, or else is missing."""
        message = f"there is no copy of {source}{detail}; run `tenantry vendor`, and commit it"
        if edited:
            where = "in that folder" if isinstance(source, Kustomization) else "with `patches`"
            message = (
                f"{shown(self.root / edited.file)} is no longer a copy of {source}; "
                f"run `tenantry vendor`, and make your changes {where}"
            )
        return BadInput([Problem(message, place=source.place)])
