"""Refuses a stacks folder that does not exist, and points to the project that was likely meant."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from tenantry.errors import BadInput


def require_folder(stacks: Path) -> None:
    """Raises BadInput unless `stacks` is a folder.

    A project nearby is named but never used, so that no command acts on a fleet by a guess.
    """
    if stacks.is_dir():
        return
    if project := _project_nearby(stacks):
        remedy = f"run this in the project's folder, after `cd {shlex.quote(str(project))}`"
    else:
        remedy = (
            "run this in a project, pass --stacks DIR, or start a project with `tenantry init DIR`"
        )
    raise BadInput(f"{stacks}: no such folder; {remedy}")


def _project_nearby(stacks: Path) -> Path | None:
    """Returns the nearest folder above that has this fleet, or else the only one just below."""

    def has_fleet(folder: Path) -> bool:
        return any((folder / stacks / f"clusters.{end}").is_file() for end in ("yaml", "yml"))

    with suppress(OSError):
        for above in filter(has_fleet, Path.cwd().parents):
            return Path(os.path.relpath(above))
        below = list(filter(has_fleet, Path().iterdir()))
        if len(below) == 1:
            return below[0]
    return None
