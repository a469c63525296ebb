"""Reads other versions of a stacks folder: another folder, or one in git's history."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tenantry.errors import BadInput, Refusal

_SYMLINK_MODE = b"120000"


@contextmanager
def base_folder(base: str, stacks: Path) -> Iterator[Path | None]:
    """Yields the stacks folder to compare with, or None if `base` has no fleet yet.

    `base` is the value of `--base`: a folder or a git ref. A folder that holds a fleet beats a ref
    of the same name.
    """
    if not base:
        raise BadInput("--base is empty; give a git ref, such as origin/main, or a folder")
    stacks = stacks.resolve()
    for folder in (Path(base), Path(base, stacks.name)):
        if _holds_fleet(folder):
            yield folder
            return
    try:
        commit = _resolve_ref(base, stacks)
    except BadInput:
        if not os.path.isdir(base):  # noqa: PTH112 (a ref may be too long for a path)
            raise
        yield None
        return
    with folder_at(commit, stacks) as exported:
        yield exported


@contextmanager
def folder_at(commit: str, stacks: Path) -> Iterator[Path | None]:
    """Yields a temporary copy of the stacks folder at a commit, or None if that has no fleet."""
    with tempfile.TemporaryDirectory(prefix="tenantry-base-") as scratch:
        folder = _export(commit, stacks.resolve(), Path(scratch))
        yield folder if _holds_fleet(folder) else None


def commits_that_mention(word: str, stacks: Path, most: int) -> list[str]:
    """The last `most` commits that changed the fleet, back to the oldest whose files have `word`.

    They are abbreviated, newest first, and follow first parents. Without git there are none.
    """
    recent = ("--first-parent", f"--max-count={most}", "HEAD")
    # A link may lead anywhere in the repository, also one that has been removed since.
    entries = _git_lines(stacks, "ls-files", "--stage")
    entries += _git_lines(stacks, "log", "-m", "--raw", "--format=", *recent, "--", ".")
    has_links = any(entry.lstrip(":").startswith(_SYMLINK_MODE.decode()) for entry in entries)
    scope = ":/" if has_links else "."
    commits = _git_lines(stacks, "rev-list", "--abbrev-commit", *recent, "--", scope)
    while commits and not _git_lines(stacks, "grep", "-lF", "-e", word, commits[-1], "--", scope):
        commits.pop()
    return commits


def commits_behind(ref: str, stacks: Path) -> int:
    """The number of commits of a ref that changed the fleet, and that HEAD does not have."""
    return len(_git_lines(stacks, "rev-list", "--end-of-options", f"HEAD..{ref}", "--", "."))


def _git_lines(folder: Path, *args: str) -> list[str]:
    """The lines that git prints, or none if it fails or is not installed."""
    try:
        done = _git(folder, *args)
    except (BadInput, OSError):
        return []
    return [] if done.returncode else os.fsdecode(done.stdout).splitlines()


def _holds_fleet(folder: Path) -> bool:
    """Whether this is a folder with a clusters.yaml or clusters.yml."""
    return os.path.isdir(folder) and any(folder.glob("clusters.[yY]*[lL]"))  # noqa: PTH112


def _git(
    folder: Path, *args: str, stdin: bytes = b"", index: Path | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Runs git in a folder, with another index file if one is given."""
    env = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        return subprocess.run(["git", *args], cwd=folder, env=env, input=stdin, capture_output=True)
    except FileNotFoundError:
        raise BadInput("git is not on PATH; install it, or give --base a folder") from None


def _resolve_ref(ref: str, stacks: Path) -> str:
    """Returns the commit that a ref names, or raises BadInput."""
    repository = _git(stacks, "rev-parse", "--is-shallow-repository")
    if repository.returncode:
        raise BadInput(
            f"--base {ref}: no such folder, and git cannot look for a ref in {stacks}: "
            f"{os.fsdecode(repository.stderr).strip()}"
        )
    found = _git(stacks, "rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if not found.returncode:
        return os.fsdecode(found.stdout).strip()
    if repository.stdout.strip() == b"true":
        remedy = (
            "this clone is shallow, so run `git fetch --unshallow origin "
            "'+refs/heads/*:refs/remotes/origin/*'`, or give actions/checkout `fetch-depth: 0`"
        )
    elif not _git(stacks, "rev-list", "--all", "--max-count=1").stdout:
        remedy = "this repository has no commit yet, so commit the files before you change them"
    else:
        remedy = "run `git fetch`, or choose one from `git branch --all`"
    raise BadInput(f"--base {ref}: no such folder or git ref; {remedy}")


def _export(commit: str, stacks: Path, scratch: Path) -> Path:
    """Checks out a commit's stacks folder below `scratch`, and returns its path.

    It uses an index of its own, so the user's index and work tree stay as they are. `git archive`
    would leave out files marked export-ignore.
    """
    tree = scratch / "tree"
    tree.mkdir()

    def git(folder: Path, *args: str, stdin: bytes = b"") -> bytes:
        """Runs git with the scratch index and returns its output, or raises Refusal if it fails."""
        settings = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
        done = _git(folder, *settings, *args, stdin=stdin, index=scratch / "index")
        if done.returncode:
            raise Refusal(f"git cannot read {commit}: {os.fsdecode(done.stderr).strip()}")
        return done.stdout

    top = Path(os.fsdecode(git(stacks, "rev-parse", "--show-toplevel").removesuffix(b"\n")))
    inside = stacks.relative_to(top.resolve())
    git(top, "read-tree", commit)
    listing = git(top, "--literal-pathspecs", "ls-files", "--stage", "-z", "--", str(inside))
    entries = listing.split(b"\0")[:-1]
    paths = b"".join(entry.partition(b"\t")[2] + b"\0" for entry in entries)
    # A link may lead anywhere in the repository.
    has_links = any(entry.startswith(_SYMLINK_MODE) for entry in entries)
    which = ["--all"] if has_links else ["-z", "--stdin"]
    git(top, "checkout-index", f"--prefix={tree}/", *which, stdin=paths)
    return tree / inside
