"""Finds the files of a stack that were cut short in a folder backend, and words how to mend them.

Pulumi names no file when it cannot parse one, and takes some broken states for a new stack's.
"""

import gzip
import json
import re
import shlex
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tenantry.errors import Refusal

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_SUFFIXES = (".json", ".json.gz", ".json.zst")
_CATCH_UP = "`tenantry up`, which takes back whatever that copy lacks"


class DamagedState(Refusal):
    """A stack's state cannot be used until it is restored."""


class BackendFiles:
    """One stack's files below the `.pulumi` folder of a `file://` backend."""

    def __init__(self, folder: Path, project: str, stack: str) -> None:
        self._folder, self._stack = folder, stack
        # Pulumi's older layout has no folders for projects.
        is_legacy = not (folder / "meta.yaml").exists() and any(folder.glob("stacks/*.json*"))
        self._name = Path(stack) if is_legacy else Path(project, stack)
        self._locks = folder / "locks" / ("" if is_legacy else "organization") / self._name

    @classmethod
    def at(cls, url: str, root: Path, project: str, stack: str) -> "BackendFiles | None":
        """The stack's files in the backend at `url`, or None unless that is a `file://` URL.

        A relative path starts at the project's `root`.
        """
        if not url.startswith("file://"):
            return None
        path = Path(url.removeprefix("file://").partition("?")[0]).expanduser()
        return cls(root / path / ".pulumi", project, stack)

    def require_whole_state(self) -> None:
        """Raises DamagedState if the state is cut short or lost, and names a copy that is whole."""
        names = (self._folder / "stacks" / f"{self._name}{suffix}" for suffix in _SUFFIXES)
        state = max(filter(Path.exists, names), key=_written_at, default=None)
        if state is None:
            # `pulumi stack rm` deletes the history too, and leaves the other copies.
            if any(self._history()):
                lost = self._folder / "stacks" / f"{self._name}.json"
                raise self._refusal(f"{lost} is missing", *self._restore(lost))
        elif _is_checkpoint(state) is False:
            how = "cut short or not a state" if state.stat().st_size else "empty"
            raise self._refusal(f"{state} is {how}", *self._restore(state))
        elif broken := _broken_attributes(state):
            remedy = f"The state itself is whole. Free some space, and run `rm {_quoted(broken)}`"
            raise self._refusal(f"{broken} is cut short", remedy)

    def is_locked(self) -> bool:
        """Whether the stack has a lock, whole or not."""
        return any(self._locks.glob("*.json"))

    def damaged_lock(self) -> Path | None:
        """A lock of the stack that Pulumi cannot read, and that therefore stops every deploy."""
        for path in sorted(self._locks.glob("*")):
            if path.suffix != ".attrs" and path.is_file():
                if not _is_json(path):
                    return path
                if broken := _broken_attributes(path):
                    return broken
        return None

    def _refusal(self, fault: str, *remedy: str) -> DamagedState:
        """Builds the error for a damaged state, from what is wrong and how to mend it."""
        lead = f"the state of the stack {self._stack} is damaged, as by a full disk"
        return DamagedState(f"{lead}: {fault}.", *remedy)

    def _restore(self, state: Path) -> list[str]:
        """Words how to put the newest whole copy in the place of `state`."""
        copies = [
            *(self._folder / "stacks" / f"{self._name}{suffix}.bak" for suffix in _SUFFIXES),
            *(self._folder / "backups" / self._name).glob("*.json*"),
            *self._history(),
        ]
        for copy in sorted(filter(Path.is_file, copies), key=_written_at, reverse=True):
            if copy.suffix != ".attrs" and _is_checkpoint(copy):
                command = f"cp {_quoted(copy)} {_quoted(state)}"
                if broken := _broken_attributes(state):
                    command += f" && rm {_quoted(broken)}"
                return [
                    "Free some space, and restore the newest whole copy:",
                    f"  {command}",
                    f"Then run {_CATCH_UP}.",
                ]
        return [
            f"No whole copy was found in {self._folder}. Restore the file from a backup of your "
            f"own, and then run {_CATCH_UP}."
        ]

    def _history(self) -> Iterator[Path]:
        """The copies of the state that Pulumi made at the end of each update."""
        return (self._folder / "history" / self._name).glob("*.checkpoint.json*")


def _written_at(path: Path) -> int:
    """When a file was written, in nanoseconds: by the timestamp in its name, else by its mtime.

    The name comes first, since copying a file changes its mtime.
    """
    stamp = re.search(r"[-.](\d{19})\.", path.name)
    return int(stamp[1]) if stamp else path.stat().st_mtime_ns


def _is_checkpoint(path: Path) -> bool | None:
    """Whether a file holds a whole state. None if it is unreadable, or compressed with zstd."""

    def slimmed(found: dict[str, Any]) -> dict[str, Any]:
        """Drops all but the key `checkpoint` as JSON is parsed, to save memory."""
        return {"checkpoint": found["checkpoint"]} if "checkpoint" in found else {}

    try:
        content = path.read_bytes()
    except OSError:
        return None
    if content.startswith(_ZSTD):
        return None
    try:
        text = gzip.decompress(content) if content.startswith(_GZIP) else content
        document = json.loads(text, object_hook=slimmed)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error):
        return False
    return isinstance(document, dict) and isinstance(document.get("checkpoint"), dict)


def _broken_attributes(path: Path) -> Path | None:
    """The `.attrs` file beside a file, if it is cut short. Pulumi needs none, but reads any."""
    attributes = path.with_name(f"{path.name}.attrs")
    return None if _is_json(attributes) else attributes


def _is_json(path: Path) -> bool:
    """Whether a file parses. One that is gone or unreadable shows no damage, and so passes."""
    try:
        json.loads(path.read_bytes())
    except ValueError:
        return False
    except OSError:
        pass
    return True


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
