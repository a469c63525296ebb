"""Makes the copies that a fleet needs and lacks, while the fleet is being read."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tenantry.errors import BadInput, Place, Problem, TenantryError
from tenantry.fleet import capabilities
from tenantry.fleet.capabilities import Apis
from tenantry.fleet.charts import Helm
from tenantry.fleet.copies import ChartInUse, Copies, Copy
from tenantry.fleet.kustomize import built_copy
from tenantry.fleet.manifests import to_objects, unlisted
from tenantry.fleet.nodes import Node
from tenantry.fleet.pins import fetch_bytes
from tenantry.fleet.repository import fetch_folder
from tenantry.fleet.team_copies import Entries
from tenantry.fleet.vendored import Download, Kustomization, Release, Source
from tenantry.fleet.yaml_in import parse_documents, shown
from tenantry.spec.source import TeamSource


class Vendoring(Copies):
    """The copies of a stacks folder, with the missing ones made in memory or `scratch`.

    A source that fails has no objects, and its error is in `errors`.
    """

    def __init__(self, root: Path, scratch: Path, find_program: Callable[[str], Path]) -> None:
        super().__init__(root)
        self.used: dict[str, Source] = {}
        """The source of each file that a cluster needs."""
        self.made: dict[str, bytes] = {}
        """The new files. A chart may have been rendered for APIs that no cluster ends up with."""
        self.teams: dict[str, TeamSource] = {}
        """The source of each tenant that has one."""
        self.fetched: dict[str, Entries] = {}
        """By tenant, what its new copy holds."""
        self.errors: list[TenantryError] = []
        self._scratch = scratch.resolve()
        self._repositories: dict[str, str] = {}
        self._find_program = find_program
        self._helm = cache(lambda: Helm(find_program("helm"), root, scratch))
        self._failed: dict[tuple[str, Apis], TenantryError] = {}

    def team_file(self, tenant: str, source: TeamSource, place: Place) -> Path:
        """Returns a team's file, for which it fetches the file's folder if need be."""
        self.teams[tenant] = source
        with suppress(BadInput):
            return super().team_file(tenant, source, place)
        scratch = Path(tempfile.mkdtemp(dir=self._scratch))
        top = scratch / "tree"
        self._repositories[shown(top)] = f"{source.git}@{source.commit[:12]}"
        try:
            self.fetched[tenant] = fetch_folder(source, self.root, scratch, top)
        except TenantryError as error:
            self._report(place, error)
            raise BadInput([]) from None
        return top / source.path

    def in_repository(self, problem: Problem) -> Problem:
        """Names a file that was just fetched by its repository, since it has no copy yet."""

        def named(text: str) -> str:
            for folder, repository in self._repositories.items():
                text = text.replace(f"{folder}/", f"{repository}:").replace(folder, repository)
            return text

        place = problem.place and Place(named(problem.place.file), problem.place.line)
        details = tuple(map(named, problem.details))
        return Problem(named(problem.message), problem.path, place, details)

    def objects(self, source: Download | Kustomization) -> list[Node]:
        """Returns a source's objects, for which it downloads or builds the source if need be."""
        if source.file not in self.used:
            self.used[source.file] = source
            try:
                return super().objects(source)
            except BadInput:
                self._make(source)
        return self.objects_in(self._by_file[source.file])

    def apis_seen(self, charts: Sequence[ChartInUse], served: Apis) -> list[Apis]:
        """Renders the charts that lack a copy, and looks again after each that has CRDs.

        A chart that fails is tried again whenever it would see other APIs.
        """
        while True:
            seen = super().apis_seen(charts, served)
            lacking = (
                (release, apis)
                for (release, _), apis in zip(charts, seen, strict=True)
                if not self._current(release, apis) and (release.stem, apis) not in self._failed
            )
            is_complete = True
            for release, apis in lacking:
                self._render(release, apis)
                is_complete = False
                if any(capabilities.of_objects(self.objects_in(c)) for c in self.of(release)):
                    break
            if is_complete:
                return seen

    def chart_objects(self, release: Release, served: Apis) -> list[Node]:
        """Returns the objects of a release that `apis_seen` has dealt with."""
        if copy := self._current(release, served):
            self.used[copy.file] = release
            return self.objects_in(copy)
        self._report(release.place, self._failed[release.stem, served])
        return []

    def _current(self, release: Release, served: Apis) -> Copy | None:
        """Returns a release's copy for these APIs, unless release 0.1.0 wrote it."""
        copy = self.matching(release, served)
        return copy if copy and copy.asked is not None else None

    def _make(self, source: Download | Kustomization) -> None:
        """Adds the copy of a download or a Kustomize folder, which is empty if that fails."""
        try:
            if isinstance(source, Download):
                self.made[source.file] = _download(source)
            else:
                program = self._find_program("kustomize")
                self.made[source.file] = built_copy(program, source)
        except TenantryError as error:
            self._report(source.place, error)
        self._by_file[source.file] = Copy(self.root, source.file, self.made.get(source.file, b""))

    def _render(self, release: Release, served: Apis) -> None:
        """Adds the copy of a release for a cluster with these APIs, or notes why there is none."""
        try:
            copy = Copy(self.root, "", self._helm().copy_of(release, served))
        except TenantryError as error:
            self._failed[release.stem, served] = error
            return
        copy.file = release.file(capabilities.found(copy.asked or frozenset(), served))
        self.made[copy.file] = copy.content
        copies = self.of(release)
        copies[:] = [copy, *(other for other in copies if other.file != copy.file)]

    def _report(self, place: Place, error: TenantryError) -> None:
        """Keeps an error, at the line that names its source unless it has a place."""
        located = [p._replace(place=p.place or place) for p in error.problems]
        self.errors.append(error.with_problems(located))


def _download(source: Download) -> bytes:
    """Downloads a pinned file, and checks that it holds Kubernetes objects."""
    content = fetch_bytes(source.url, source.sha256)
    objects = to_objects(unlisted(parse_documents(content, source.url, foreign=True)))
    if not objects:
        raise BadInput(f"{source.url} holds no Kubernetes object; name a YAML or JSON manifest")
    return content
