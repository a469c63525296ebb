"""Runs the `pulumi` command. Nothing else in tenantry starts it."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from tenantry.errors import BadInput, Refusal

STACKS_VARIABLE = "TENANTRY_STACKS"


@dataclass(frozen=True)
class PulumiProject:
    """A Pulumi project's folder, with the environment in which `pulumi` runs there."""

    pulumi: Path
    """The command. It is not looked up on the PATH in `env`, which starts with Python's folder."""
    root: Path
    env: Mapping[str, str]
    stack_names: Mapping[str, str] = field(default_factory=dict)
    """What Pulumi calls the stacks that it does not call as the files do."""

    def run(
        self,
        *args: str,
        stdin: str = "",
        on_line: Callable[[str], None] | None = None,
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Runs `pulumi` to its end. With `on_line`, stdout is streamed to that and not kept."""
        with (
            _collected() as (stderr, said),
            subprocess.Popen(
                [self.pulumi, *args, "--non-interactive"],
                cwd=self.root,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                encoding="utf-8",
                errors="replace",
            ) as process,
        ):
            if on_line and process.stdout:
                for line in process.stdout:
                    on_line(line)
            try:
                stdout, _ = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                raise Refusal(f"`pulumi {args[0]}` did not finish in {timeout} seconds") from None
        return subprocess.CompletedProcess(args, process.returncode, stdout, "".join(said))

    def stack_name(self, cluster: str, name: str) -> str:
        """What Pulumi calls one of a cluster's stacks."""
        return pulumi_name(self.stack_names, cluster, name)

    @cached_property
    def version(self) -> str:
        """What `pulumi version` prints."""
        return self.run("version").stdout.strip()

    def backend_url(self) -> str:
        """Where the state is kept, or nothing if Pulumi cannot say. It may hold a password."""
        if url := self.env.get("PULUMI_BACKEND_URL"):
            return url
        try:
            return str(json.loads(self.run("whoami", "--json").stdout)["url"])
        except (ValueError, KeyError):
            return ""


@contextmanager
def _collected() -> Iterator[tuple[int, list[str]]]:
    """Yields a pipe's writing end, and a list that has the lines written once the block ends.

    A temporary file would fail on a full disk.
    """
    reading, writing = os.pipe()
    lines: list[str] = []

    def collect() -> None:
        with os.fdopen(reading, encoding="utf-8", errors="replace") as pipe:
            for line in pipe:
                lines.append(line)

    reader = threading.Thread(target=collect, daemon=True)
    reader.start()
    try:
        yield writing, lines
    finally:
        os.close(writing)
        # A process that Pulumi left running may hold the pipe open.
        reader.join(timeout=5)


def find_project(stacks: Path) -> PulumiProject:
    """The project that holds this stacks folder, as plain `pulumi` would see it in this shell."""
    root = Path(os.path.normpath(stacks.absolute())).parent
    if not _project_file(root):
        raise BadInput(f"{root} has no Pulumi.yaml; --stacks must name a project's stacks folder")
    pulumi = shutil.which("pulumi")
    if pulumi is None:
        raise Refusal(
            "pulumi is not on PATH. Install it or, for local clusters, run `tenantry sandbox up` "
            'and then `eval "$(tenantry sandbox env)"`.'
        )
    env = dict(os.environ)
    # With no virtualenv in Pulumi.yaml, the program runs on the first Python on PATH.
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if kubeconfigs := env.get("KUBECONFIG"):  # Pulumi runs in the project's folder.
        paths = filter(None, kubeconfigs.split(os.pathsep))
        env["KUBECONFIG"] = os.pathsep.join(str(Path(path).absolute()) for path in paths)
    env.setdefault("PULUMI_SKIP_UPDATE_CHECK", "true")
    env.pop("PULUMI_ENABLE_STREAMING_JSON_PREVIEW", None)
    return PulumiProject(Path(pulumi).absolute(), root, env, stack_names())


def project_name(root: Path) -> str | None:
    """The name in a folder's Pulumi.yaml, if it has one."""
    name = project_settings(root).get("name")
    return name and str(name)


def project_settings(root: Path) -> dict[str, Any]:
    """What a folder's Pulumi.yaml says, which is nothing if there is none."""
    path = _project_file(root)
    try:
        settings = yaml.safe_load(path.read_bytes()) if path else None
    except yaml.YAMLError:
        raise Refusal(f"{path} is not valid YAML; `pulumi about` says where") from None
    return settings if isinstance(settings, dict) else {}


def _project_file(root: Path) -> Path | None:
    return next(filter(Path.is_file, (root / "Pulumi.yaml", root / "Pulumi.yml")), None)


def pulumi_name(names: Mapping[str, str], cluster: str, stack: str) -> str:
    """What Pulumi calls one of a cluster's stacks, which share one organization."""
    organization, slash, _ = names.get(cluster, cluster).rpartition("/")
    return names.get(stack, organization + slash + stack)


def stack_names() -> dict[str, str]:
    """Reads the map from the files' names for stacks to Pulumi's in $TENANTRY_STACKS."""
    try:
        names = json.loads(os.environ.get(STACKS_VARIABLE) or "{}")
    except ValueError:
        names = None
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise BadInput(f'{STACKS_VARIABLE} must map clusters to stacks, as in {{"dev": "org/dev"}}')
    return names
