"""A throwaway PostgreSQL server on loopback."""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from tenantry.cache import cache_dir
from tenantry.sandbox.control_plane import free_port
from tenantry.sandbox.programs import conda_bin
from tests.support.clusters import eventually

PACKAGE = "postgresql=17"


def _install_into(folder):
    """From the usual cache's downloads. A copy would not do, as packages embed their path."""
    downloads = cache_dir().absolute() / "conda" / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    (folder / "conda").mkdir()
    (folder / "conda" / "downloads").symlink_to(downloads)
    with mock.patch.dict(os.environ, TENANTRY_CACHE=str(folder)):
        return conda_bin(PACKAGE)


@contextlib.contextmanager
def postgres():
    """Yields its URL, and a function that runs a query."""
    port, password = free_port(), secrets.token_hex(16)
    url = f"postgres://pulumi:{password}@127.0.0.1:{port}/postgres?sslmode=disable"
    with tempfile.TemporaryDirectory(prefix="tenantry-postgres-") as name:
        folder = Path(name)
        options = {"cwd": folder, "env": {"TZ": "UTC0"}, "stdout": subprocess.DEVNULL}
        (folder / "password").write_text(password)
        if os.geteuid() == 0:
            # It will not run as root, and no other user may enter root's cache.
            nobody = pwd.getpwnam("nobody")
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            programs = _install_into(folder)
            shutil.chown(folder, nobody.pw_uid, nobody.pw_gid)
        else:
            programs = conda_bin(PACKAGE)
        init = ["--pgdata=data", "--username=pulumi", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run([programs / "initdb", *init, "--no-sync"], check=True, **options)
        flags = ["-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]

        def query(sql):
            done = subprocess.run([programs / "psql", url, "-Atc", sql], capture_output=True)
            return done.stdout.decode().split()

        with subprocess.Popen([programs / "postgres", *flags], **options) as server:
            try:
                eventually(lambda: query("select 1") or server.poll() is not None)
                assert server.poll() is None, "PostgreSQL did not start"
                yield url, query
            finally:
                server.send_signal(signal.SIGQUIT)
