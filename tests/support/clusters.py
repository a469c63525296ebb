"""A real control plane, with kubectl. It runs no containers and enforces no NetworkPolicy."""

import json
import subprocess
import time

import yaml

from tenantry.sandbox.control_plane import ControlPlane
from tenantry.sandbox.programs import kubernetes_bin


class Cluster(ControlPlane):
    def kubectl(self, *args, input=None, check=True):
        """Runs kubectl as the cluster's admin, and returns the CompletedProcess."""
        command = [
            kubernetes_bin() / "kubectl",
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.directory / 'kubectl-cache'}",
            *map(str, args),
        ]
        done = subprocess.run(command, input=input or "", capture_output=True, text=True)
        assert not check or done.returncode == 0, f"kubectl {args}:\n{done.stdout}{done.stderr}"
        return done

    def get(self, kind, name=None, namespace=None):
        """One object, or None if there is none. With no name, a list of all of that kind."""
        scope = ["--namespace", namespace] if namespace else []
        if name is None:
            listing = self.kubectl("get", kind, *(scope or ["--all-namespaces"]), "-o", "json")
            return json.loads(listing.stdout)["items"]
        found = self.kubectl("get", kind, name, *scope, "--ignore-not-found", "-o", "json")
        return json.loads(found.stdout) if found.stdout else None

    def apply(self, *objects, check=True):
        stream = yaml.safe_dump_all(objects)
        return self.kubectl("apply", "--server-side", "-f", "-", input=stream, check=check)

    def can_i(self, user, *question, groups=()):
        """As in `can_i("ann", "get", "pods", "-n", "shop", groups=["shop-admins"])`."""
        identity = [f"--as={user}", *(f"--as-group={group}" for group in groups)]
        done = self.kubectl("auth", "can-i", *question, *identity, check=False)
        assert done.stdout.startswith(("yes", "no")), done.stderr
        return done.stdout.startswith("yes")


def eventually(condition, timeout=120):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.25)
    return value
