"""Writes files whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path


def write_whole(path: Path, content: str | bytes) -> None:
    """Writes a file, and leaves it as it was if that fails, as it does on a full disk.

    A link is followed, and an existing file keeps its permissions. Any OSError names `path`.
    """
    data = content.encode() if isinstance(content, str) else content
    with _naming(path):
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A device or a pipe cannot be replaced.
        else:
            target = Path(os.path.realpath(path))
            with _staged(target, data) as partial:
                partial.replace(target)


def write_together(files: Mapping[Path, bytes]) -> None:
    """Writes all of the files, with any missing folder, or leaves all of them as they were.

    None is moved into place before all are on the disk. They then appear in their order.
    """
    with contextlib.ExitStack() as undo:
        with contextlib.ExitStack() as staging:
            staged = []
            for path, data in files.items():
                target = Path(os.path.realpath(path))
                with _naming(path):
                    if not target.parent.exists():
                        target.parent.mkdir()
                        undo.callback(target.parent.rmdir)
                    staged.append((path, target, staging.enter_context(_staged(target, data))))
            for path, target, partial in staged:
                with _naming(path):
                    before = target.read_bytes() if target.exists() else None
                    partial.replace(target)
                if before is None:
                    undo.callback(target.unlink)
                else:
                    undo.callback(write_whole, target, before)
        undo.pop_all()


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Makes any OSError name this path, and not a hidden file beside it."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextlib.contextmanager
def _staged(path: Path, data: bytes) -> Iterator[Path]:
    """Yields a hidden file beside `path` whose data is on the disk. It goes unless it is moved."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield partial
    finally:
        partial.unlink(missing_ok=True)
