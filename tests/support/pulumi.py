"""A throwaway Pulumi project, run by the real engine."""

import atexit
import contextlib
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil

from tenantry.sandbox.control_plane import write_kubeconfig
from tenantry.sandbox.toolchain import find_toolchain
from tests.support.startup import forks

REPO = Path(__file__).resolve().parents[2]
_STARTUP = str(REPO / "tests/support/startup")

_SUMMARY_LINE = re.compile(
    r"^ +(?:[-+~=]+ ?)?(\d+) (created|updated|deleted|replaced|imported|unchanged|errored)$"
    r"|^ +\d+ changes?\. (\d+) (unchanged)$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def summary(self):
        """The counts that `pulumi up` ends with: {"created": 2, "unchanged": 5}."""
        _, heading, counts = self.stdout.rpartition("\nResources:\n")
        assert heading, f"Pulumi printed no summary:\n{self.output}"
        return {
            line[1] or line[3]: int(line[0] or line[2]) for line in _SUMMARY_LINE.findall(counts)
        }

    @property
    def changes(self):
        """The summary without "unchanged", so it is empty when nothing changed."""
        return {verb: count for verb, count in self.summary.items() if verb != "unchanged"}

    def json(self):
        return json.loads(self.stdout)


@functools.cache
def _remembered_pip():
    """A pip.py that repeats what pip said, to save a second in each of some 200 runs.

    The language host runs `python -m pip list` in the project's folder. The tests that act as a
    new user have no such file, and ask pip itself.
    """
    command = [sys.executable, "-m", "pip", "list", "-v", "--format=json"]
    env = os.environ | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    return f"print({subprocess.check_output(command, env=env, text=True)!r})"


@functools.cache
def forking():
    """Starts the servers of startup/forks.py, and returns the variables that lead to them."""
    path = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))
    names = [f"tenantry-test-{uuid.uuid4()}" for _ in range(3)]
    for name in names:
        server = subprocess.Popen(
            [sys.executable, "-u", forks.__file__, name],
            env=os.environ | {"PYTHONPATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert server.stdout.readline(), "a fork server did not start"
        atexit.register(server.communicate)
    return {"PYTHONPATH": path, forks.SERVERS: " ".join(names)}


def kill(process):
    """SIGKILL for its process group, and for the plugins, to which Pulumi gives their own."""
    plugins = []
    with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
        os.killpg(process.pid, signal.SIGSTOP)
        plugins = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGKILL)
    for plugin in plugins:
        with contextlib.suppress(psutil.NoSuchProcess):
            plugin.kill()
    process.communicate()


class Project:
    """The repo's Pulumi program (or `program`) with an empty stacks/, and a private backend.

    `contexts` maps the names in its kubeconfig to control planes. Change `env` freely.
    """

    def __init__(self, directory, contexts=None, program=None):
        self.root = directory / "project"
        self.stacks = self.root / "stacks"
        self.stacks.mkdir(parents=True)
        shutil.copy(REPO / "Pulumi.yaml", self.root)
        self.write("__main__.py", program or (REPO / "__main__.py").read_text())
        self.write("pip.py", _remembered_pip())
        # Pulumi.yaml may name a virtualenv, which current language hosts insist on.
        (self.root / ".venv").symlink_to(sys.prefix)
        self.kubeconfig = directory / "kubeconfig"
        self.use_contexts(contexts or {})
        self.backend = directory / "pulumi" / "state"
        toolchain = find_toolchain()
        toolchain.prepare(directory / "pulumi")
        self.env = {
            **os.environ,
            **toolchain.variables(directory / "pulumi"),
            "PULUMI_CONFIG_PASSPHRASE": "test",
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(directory / "kubectl-cache"),
            "NO_COLOR": "1",
            **forking(),
        }
        self._started = []

    def use_contexts(self, contexts):
        write_kubeconfig(self.kubeconfig, contexts)

    def write(self, relative_path, text):
        """Writes dedented text to a path under the project's root, such as stacks/base.yaml."""
        path = self.root / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def run(self, *command, check=True, env=None):
        process = self._spawn(command, env, stderr=subprocess.PIPE)
        stdout, stderr = process.communicate(timeout=1200)
        result = Result(process.returncode, stdout, stderr)
        assert not check or result.returncode == 0, f"{command}:\n{result.output}"
        return result

    def pulumi(self, *args, check=True, env=None):
        return self.run("pulumi", "--non-interactive", *args, check=check, env=env)

    def tenantry(self, *args, check=True, env=None):
        return self.run("tenantry", *args, check=check, env=env)

    def start(self, *args, env=None):
        """Starts pulumi in its own process group, with all its output on `.stdout`."""
        return self._spawn(("pulumi", "--non-interactive", *args), env, stderr=subprocess.STDOUT)

    def spawn(self, *command, env=None, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE):
        """Starts any command in its own process group, with `.stdout` and `.stderr` apart."""
        return self._spawn(command, env, stderr, stdin)

    def init_stack(self, name, config=None, secrets=None):
        """Values in `config` that are not strings are stored as JSON."""
        self.pulumi("stack", "init", name)
        pairs = []
        for key, value in (config or {}).items():
            text = value if isinstance(value, str) else json.dumps(value)
            pairs.append(f"--plaintext={key}={text}")
        for key, value in (secrets or {}).items():
            pairs.append(f"--secret={key}={value}")
        if pairs:
            self.pulumi("config", "set-all", "--stack", name, *pairs)

    def up(self, stack, *flags, check=True, checkpoints=False, preview=True, env=None):
        """Previews and deploys, as a user does. It saves state only once, unless `checkpoints`."""
        speed = {} if checkpoints else {"PULUMI_SKIP_CHECKPOINTS": "true"}
        args = ("up", "--yes", *(() if preview else ("--skip-preview",)), "--stack", stack, *flags)
        return self.pulumi(*args, check=check, env=speed | (env or {}))

    def kill(self, process):
        """Kills a run, and removes any attributes file that the kill caught half written.

        Pulumi cannot open its state beside such a file, and whether a kill leaves one is chance.
        `test_up.py` plants one, and tests the remedy that users are given.
        """
        kill(process)
        for path in self.backend.rglob("*.attrs"):
            if not path.stat().st_size:
                path.unlink()

    def unlock(self, stack):
        """Clears a killed run's lock."""
        self.pulumi("cancel", "--yes", "--stack", stack)

    def preview_steps(self, stack, *flags):
        """The steps that would change something, each with its "op" and "urn"."""
        preview = self.pulumi("preview", "--json", "--stack", stack, *flags).json()
        return [step for step in preview.get("steps", []) if step["op"] != "same"]

    def state(self, stack):
        """The stack's resources as stored, with secrets encrypted. Starts no process."""
        (path,) = self.backend.glob(f".pulumi/stacks/*/{stack}.json")
        latest = json.loads(path.read_text())["checkpoint"].get("latest") or {}
        return latest.get("resources") or []

    def outputs(self, stack):
        (root,) = (each for each in self.state(stack) if each["type"] == "pulumi:pulumi:Stack")
        return root.get("outputs", {})

    def close(self):
        for process in self._started:
            if process.poll() is None:
                kill(process)

    def _spawn(self, command, env, stderr, stdin=subprocess.DEVNULL):
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=self.root,
            env=self.env | (env or {}),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process
