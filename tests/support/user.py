"""A new user, at a shell of their own."""

import os
import subprocess
import sys
from pathlib import Path

import psutil

from tenantry.cache import cache_dir
from tests.support.pulumi import Result


class User:
    """Has a home, and a Pulumi passphrase and stack of their own in the environment."""

    def __init__(self, directory):
        self.home = directory / "home"
        self.root = directory / "ann's project"
        self.home.mkdir()
        self.root.mkdir()
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "TENANTRY_CACHE": str(cache_dir()),
            "TENANTRY_TOOLCHAIN": "source",
            "PULUMI_CONFIG_PASSPHRASE": "for real stacks",
            "PULUMI_STACK": "real",
        }

    def sh(self, script, check=True):
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.root,
            env=self.env,
            input="",
            capture_output=True,
            text=True,
        )
        result = Result(done.returncode, done.stdout, done.stderr)
        assert not check or done.returncode == 0, f"{script}\n{result.output}"
        return result

    def commit(self):
        self.sh("git init; git add .; git -c user.name=a -c user.email=a@example.com commit -m a")

    def processes(self):
        inside = []
        for process in psutil.process_iter(["cwd"]):
            if Path(process.info["cwd"] or "/").is_relative_to(self.root):
                inside.append(process)
        return inside
