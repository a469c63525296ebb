"""Empty clusters, empty stacks, and the commands that fill them."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.fleets import CHANGED, CLUSTER, change_a_quota, rendered
from benchmarks.measure import Run, measure
from tenantry.fleet.reader import Fleet
from tenantry.kube.client import Client
from tenantry.kube.snapshot import Snapshot
from tenantry.objects.kinds import dig
from tenantry.objects.model import Body, key_of
from tenantry.objects.yaml_out import yaml_stream
from tenantry.sandbox.control_plane import ControlPlane, write_kubeconfig
from tenantry.sandbox.toolchain import find_toolchain, with_variables

REPO = Path(__file__).resolve().parents[1]

TENANTRY_UP = ("tenantry", "up", "--yes")
TENANTRY_PREVIEW = ("tenantry", "preview")
PULUMI_UP = ("pulumi", "up", "--yes", "--skip-preview", "--non-interactive")
KUBECTL_APPLY = (
    "kubectl",
    "apply",
    f"--context={CLUSTER}",
    "--server-side",
    "--filename=objects.yaml",
)
KUBECTL_DIFF = (
    "kubectl",
    "diff",
    f"--context={CLUSTER}",
    "--server-side",
    "--filename=objects.yaml",
)


@dataclass
class Rig:
    """A project and its clusters, with the objects that a deploy must leave on each."""

    project: Path
    env: dict[str, str]
    clusters: Mapping[str, ControlPlane]
    objects: Sequence[Body]
    pods: int = 100
    """The quota that the files give to the tenant `CHANGED`."""

    def run(self, command: Sequence[str]) -> Run:
        """Measures a command, and fails unless each cluster holds every object afterwards."""
        servers = [pid for cluster in self.clusters.values() for pid in cluster.pids]
        run = measure(command, self.project, self.env, servers)
        keys = [key_of(body) for body in self.objects]
        for name in self.clusters:
            snapshot = Snapshot(self._client(name))
            snapshot.read(snapshot.client.find_resource(*key[:2]) for key in keys)
            if missing := [key for key in keys if not snapshot.get(key)]:
                raise RuntimeError(f"{' '.join(command)} did not create {missing[0]}")
        return run

    def run_after_a_change(self, command: Sequence[str], deploys: bool = True) -> Run:
        """Changes one quota in the files, and measures a command that previews or `deploys` it."""
        self.pods += 1
        change_a_quota(self.project / "stacks", self.pods)
        if command[0] == "kubectl":
            stream = yaml_stream(rendered(self.project / "stacks"))
            (self.project / "objects.yaml").write_text(stream, encoding="utf-8")
        run = self.run(command)
        quota = self._client(CLUSTER).get(f"/api/v1/namespaces/{CHANGED}/resourcequotas/tenantry")
        if (dig(quota, "spec", "hard", "pods") == str(self.pods)) != deploys:
            raise RuntimeError(f"{' '.join(command)} left the wrong quota")
        return run

    def state_mib(self) -> float:
        """The size of the first cluster's state."""
        (path,) = self.project.parent.glob(f"pulumi/state/.pulumi/stacks/*/{CLUSTER}.json")
        return path.stat().st_size / 2**20

    def _client(self, name: str) -> Client:
        return Client.connect(name, path=str(self.clusters[name].kubeconfig))


@contextmanager
def fresh_rig(stacks: Path, objects: Sequence[Body], typed: bool = False) -> Iterator[Rig]:
    """Starts empty clusters and stacks. The program is tenantry's or, if `typed`, the baseline."""
    with tempfile.TemporaryDirectory(prefix="tenantry-bench-") as name, ExitStack() as running:
        folder = Path(name)
        project = folder / "project"
        shutil.copytree(stacks, project / "stacks")
        shutil.copy(REPO / "Pulumi.yaml", project)
        program = Path(__file__).with_name("typed_program.py") if typed else REPO / "__main__.py"
        shutil.copy(program, project / "__main__.py")
        (project / ".venv").symlink_to(sys.prefix)
        (project / "objects.json").write_text(json.dumps(objects), encoding="utf-8")
        (project / "objects.yaml").write_text(yaml_stream(objects), encoding="utf-8")

        toolchain = find_toolchain()
        toolchain.prepare(folder / "pulumi")
        clusters = {
            each: running.enter_context(ControlPlane(folder / each, each))
            for each in Fleet(stacks).clusters
        }
        write_kubeconfig(folder / "kubeconfig", clusters)
        inherited = with_variables({}).items()
        env = {k: v for k, v in inherited if not k.startswith(("PULUMI_", "TENANTRY_STACKS"))}
        env |= toolchain.variables(folder / "pulumi") | {
            "PULUMI_CONFIG_PASSPHRASE": "benchmark",
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "kubectl-cache"),
        }
        for each in clusters:
            init = ["pulumi", "stack", "init", each]
            subprocess.run(init, cwd=project, env=env, check=True, capture_output=True)
        yield Rig(project, env, clusters, objects)
