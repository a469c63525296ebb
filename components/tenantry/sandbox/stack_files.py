"""The Pulumi.<stack>.yaml files that Pulumi insists on keeping among the user's own.

The sandbox's are marked, hidden from git and removed again. The user's are never touched.
"""

import itertools
import re
import shutil
import subprocess
from collections.abc import Container
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml

from tenantry.errors import BadInput

_MARK = "# Throwaway: `tenantry sandbox up` wrote this file, and `down` removes it.\n"
_SALT_NOTE = "# Written with salt "


class StackFiles:
    def __init__(self, root: Path) -> None:
        project_file = root / "Pulumi.yaml"
        try:
            project = yaml.safe_load(project_file.read_bytes())
        except FileNotFoundError:
            raise BadInput(
                f"{project_file} is missing, so this is not a Pulumi project. Run from a project's "
                "root, pass --stacks, or start a project with `tenantry init DIR`."
            ) from None
        except yaml.YAMLError as error:
            raise BadInput(f"{project_file}: {error}") from None
        if not isinstance(project, dict) or "name" not in project:
            raise BadInput(f"{project_file}:1: a Pulumi project needs a `name`")
        self.project_name = str(project["name"])
        self.directory = root / str(project.get("stackConfigDir") or "")

    def path(self, stack: str) -> Path:
        return self.directory / f"Pulumi.{stack}.yaml"

    def free_name(self, cluster: str, clusters: Container[str]) -> str:
        """The cluster's own name, unless the user has a real stack of that name."""
        numbered = (f"{cluster}-sandbox{number}" for number in itertools.count(2))
        for stack in itertools.chain([cluster, f"{cluster}-sandbox"], numbered):
            if (stack == cluster or stack not in clusters) and self.is_free(stack):
                break
        return stack

    def is_free(self, stack: str) -> bool:
        path = self.path(stack)
        return not _is_tracked(path) and (not path.exists() or _is_ours(path))

    def create(self, stack: str, cluster: str) -> None:
        path = self.path(stack)
        _set_excluded(path, True)
        config = yaml.safe_dump({"config": {"tenantry:cluster": cluster}})
        path.write_text(_MARK + config, encoding="utf-8")

    def seal(self, stack: str) -> None:
        """Notes the salt that Pulumi chose. A real stack that takes the file over changes it."""
        path = self.path(stack)
        text = path.read_text(encoding="utf-8")
        if _SALT_NOTE not in text and (salt := _load(path).get("encryptionsalt")):
            note = f"{_MARK}{_SALT_NOTE}{salt}\n"
            path.write_text(note + text.replace(_MARK, ""), encoding="utf-8")
        _set_excluded(path, True)  # The project may have become a repository since `create`.

    def has_key(self, stack: str, key: str) -> bool:
        config = _load(self.path(stack)).get("config") or {}
        return key in config or f"{self.project_name}:{key}" in config


def remove_stack_file(path: Path) -> None:
    """Removes a file of the sandbox's. One that the user has taken over only comes into view."""
    if path.exists() and _is_ours(path) and not _is_tracked(path):
        path.unlink()
    _set_excluded(path, False)


def remove_stack_files(directory: Path) -> None:
    """Removes all of the sandbox's, and git's entries for any that are already gone."""
    paths = set(directory.glob("Pulumi.*.yaml"))
    if exclude := _Exclude.of(directory):
        paths.update(directory / name for name in exclude.names())
    for path in paths:
        remove_stack_file(path)


def _load(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError:
        return {}
    return content if isinstance(content, dict) else {}


def _is_ours(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")
    noted = re.search(f"^{_SALT_NOTE}(.*)$", text, re.MULTILINE)
    return _MARK in text and (not noted or noted[1] == _load(path).get("encryptionsalt"))


def _git(directory: Path, *args: str) -> str | None:
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", "-C", directory, *args], capture_output=True, text=True)
    return None if done.returncode else done.stdout


def _is_tracked(path: Path) -> bool:
    return bool(_git(path.parent, "ls-files", "--", path.name))


def _set_excluded(path: Path, excluded: bool) -> None:
    if exclude := _Exclude.of(path.parent):
        before = exclude.read()
        entry = exclude.lead + f"{path.name}\n".encode()
        if excluded and entry not in before:
            exclude.file.parent.mkdir(exist_ok=True)
            exclude.file.write_bytes(before + entry)
        elif not excluded and entry in before:
            exclude.file.write_bytes(before.replace(entry, b""))


class _Exclude(NamedTuple):
    """git's private ignore file, and what our entries for one folder start with."""

    file: Path
    lead: bytes

    @classmethod
    def of(cls, directory: Path) -> Self | None:
        question = ("--git-path", "info/exclude", "--absolute-git-dir", "--show-prefix")
        answer = _git(directory, "rev-parse", *question)
        if answer is None:
            return None
        file, git_dir, prefix = answer.split("\n")[:3]
        folder = re.sub(r"[][*?\\]", r"\\\g<0>", prefix)
        # Work trees share the file, so each entry says whose it is.
        lead = f"\n# tenantry sandbox ({Path(git_dir).name})\n/{folder}"
        return cls(directory / file, lead.encode())

    def read(self) -> bytes:
        return self.file.read_bytes() if self.file.exists() else b""

    def names(self) -> list[str]:
        found = re.findall(re.escape(self.lead) + rb"([^/\n]+)\n", self.read())
        return [name.decode() for name in found]
