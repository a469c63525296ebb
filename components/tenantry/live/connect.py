"""Reaches a fleet's cluster from outside a Pulumi program."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tenantry.errors import Refusal
from tenantry.fleet.reader import ResolvedCluster
from tenantry.live.client import Client


def connect(cluster: ResolvedCluster, stacks: Path) -> Client:
    spec = cluster.spec
    if spec.kubeconfig is None:
        return Client.connect(spec.context)
    return Client.connect(spec.context, _stack_secret(cluster.name, spec.kubeconfig.name, stacks))


def _stack_secret(cluster: str, name: str, stacks: Path) -> str:
    stack = json.loads(os.environ.get("TENANTRY_STACKS") or "{}").get(cluster, cluster)
    failure = f"cannot read the secret {name} of the stack {stack}"
    if not shutil.which("pulumi"):
        raise Refusal(f"{failure}: pulumi is not on PATH")
    command = ["pulumi", "config", "get", "--non-interactive", f"--stack={stack}", name]
    done = subprocess.run(command, cwd=stacks.absolute().parent, capture_output=True, text=True)
    if done.returncode:
        raise Refusal(f"{failure}: {done.stderr.strip()}")
    return done.stdout
