"""Lists the files below a folder, and refuses the links that would hide some of them."""

import errno
from collections.abc import Callable, Iterator
from pathlib import Path

from tenantry.errors import BadInput, Place, Problem
from tenantry.fleet.yaml_in import shown

_MAX_LINKED_FOLDERS = 1000
_MAX_DEPTH = 100


def dead_link(path: Path) -> str | None:
    """Words why a link leads to nothing, with the remedy. Returns None for any other path."""
    if not path.is_symlink():
        return None
    try:
        path.stat()
    except OSError as error:
        why = "leads in a circle" if error.errno == errno.ELOOP else "cannot be found"
        return f"is a link to {path.readlink()}, which {why}; mend or delete the link"
    return None


def existing_path(path: Path, root: Path, place: Place, start: Path | None = None) -> Path:
    """Returns a path that is named at `place`, if it exists inside the stacks folder `root`.

    `start` is the folder that the name is relative to, if that is not `root`.
    """
    try:
        if fault := next(filter(dead_link, (path, *path.parents)), None):
            message = f"{shown(fault)} {dead_link(fault)}"
        elif not path.resolve().is_relative_to(root.resolve()):
            name = path.relative_to(root) if path.is_relative_to(root) else path
            message = f'"{name}" is outside {shown(root)}/; move the file there'
        elif not path.exists():
            message = f"{shown(path)} does not exist; paths start at {shown(start or root)}/"
        else:
            return path
    except (OSError, RuntimeError, ValueError):
        message = f"this is not a usable path; name a file or folder below {shown(root)}/"
    raise BadInput([Problem(message, place=place)])


def files_below(
    folder: Path,
    wanted: Callable[[Path], bool],
    root: Path | None = None,
    is_left_out: Callable[[Path], bool] = lambda _: False,
    is_whole: Callable[[Path], bool] = lambda _: False,
) -> list[Path]:
    """Returns the `wanted` files below a folder in order, with those in linked folders.

    It raises BadInput for each link that leads nowhere, to a folder above it, or out of `root`.
    Nothing is asked of what `is_left_out`, nor of what that holds. A subfolder that `is_whole` is
    returned in place of its files.
    """
    problems: list[Problem] = []
    linked: list[Path] = []

    def fault_of(link: Path, above: tuple[Path, ...]) -> str | None:
        """Words why a link cannot be followed, given the real folders that led to it."""
        if fault := dead_link(link):
            return fault
        target = link.resolve()
        if root and not target.is_relative_to(root.resolve()) and (link.is_dir() or wanted(link)):
            return f"is a link out of {shown(root)}/; move {link.readlink()} there"
        if link.is_dir():
            linked.append(link)
            if any(each.is_relative_to(target) for each in above):
                return f"is a link to {link.readlink()}, which holds the link; delete it"
            if len(linked) > _MAX_LINKED_FOLDERS:
                return f"is one of over {_MAX_LINKED_FOLDERS:,} linked folders; use fewer"
        return None

    def walk(here: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        """Yields the wanted files below one folder."""
        for path in sorted(here.iterdir()):
            # Emacs marks a file that is being edited with a link to nothing.
            if path.name.startswith(".#") or is_left_out(path):
                continue
            if path.is_symlink() and (fault := fault_of(path, above)):
                problems.append(Problem(fault, place=Place(shown(path))))
            elif path.is_dir() and len(above) > _MAX_DEPTH:
                message = f"lies more than {_MAX_DEPTH} folders deep; move its files up"
                problems.append(Problem(message, place=Place(shown(path))))
            elif path.is_dir():
                yield from [path] if is_whole(path) else walk(path, (*above, path.resolve()))
            elif path.is_file() and wanted(path):
                yield path

    try:
        files = list(walk(folder, (folder.resolve(),)))
    except OSError as error:
        place = Place(shown(Path(error.filename or folder)))
        raise BadInput([Problem(f"cannot be read: {error.strerror}", place=place)]) from None
    if problems:
        raise BadInput(problems)
    return files
