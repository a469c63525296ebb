"""Puts teams' working copies in place of their vendored files, for `tenantry check --tenant`."""

from collections.abc import Callable, Mapping
from pathlib import Path

from tenantry.errors import BadInput
from tenantry.fleet.copies import Copies, Copy
from tenantry.fleet.kustomize import built_copy
from tenantry.fleet.nodes import Node
from tenantry.fleet.teams import team_file_of
from tenantry.fleet.vendored import Download, Kustomization


class WorkingCopies(Copies):
    """The copies of a stacks folder, and the tenant files in `working`. It writes nothing."""

    def __init__(
        self, root: Path, working: Mapping[str, Path], find_program: Callable[[str], Path]
    ) -> None:
        super().__init__(root)
        self.working = working
        self._find_program = find_program

    def objects(self, source: Download | Kustomization) -> list[Node]:
        """Returns a source's objects. It builds a working copy's Kustomize folder if need be."""
        try:
            return super().objects(source)
        except BadInput:
            is_working = team_file_of(source.place) in self.working.values()
            if not (is_working and isinstance(source, Kustomization)):
                raise
            content = built_copy(self._find_program("kustomize"), source)
        self._by_file[source.file] = Copy(self.root, source.file, content)
        return self.objects_in(self._by_file[source.file])
