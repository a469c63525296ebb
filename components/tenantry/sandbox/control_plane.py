"""etcd, kube-apiserver and kube-controller-manager on loopback, with RBAC on.

There is no kubelet, so Pods are admitted but stay Pending, and nothing enforces NetworkPolicy.
"""

import base64
import http.client
import json
import secrets
import shutil
import socket
import ssl
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tenantry.errors import Refusal
from tenantry.objects.model import SANDBOX
from tenantry.sandbox.daemon import Daemon
from tenantry.sandbox.programs import kubernetes_bin

ADMIN = "sandbox-admin"
PROGRAMS = ("kube-controller-manager", "kube-apiserver", "etcd")
START_TIMEOUT_SECONDS = 300.0

_CONTROLLER_MANAGER = "system:kube-controller-manager"
_PORT_ATTEMPTS = 5
# Unix sockets in the private folder, since etcd asks no one for credentials. It wants their
# names to look like host:port. They are relative, as a socket's path has a short limit.
_ETCD_CLIENT_URL = "unix://etcd-client:0"
_ETCD_PEER_URL = "unix://etcd-peer:0"
# These poll for nodes and their volumes, and there are none.
_IDLE_CONTROLLERS = (
    "node-lifecycle-controller",
    "persistentvolume-attach-detach-controller",
    "horizontal-pod-autoscaler-controller",
)


class ControlPlane:
    """One cluster, whose whole state is in `directory`: a later process can take it over.

    A `detached` one outlives this process and its terminal.
    """

    def __init__(
        self, directory: Path, context: str = "sandbox", *, detached: bool = False
    ) -> None:
        self.directory = directory.absolute()
        self.context = context
        self.kubeconfig = self.directory / "kubeconfig"
        self._detached = detached
        self._certificate = self.directory / "tls" / "apiserver.crt"
        self._daemons = [Daemon(self.directory, program) for program in PROGRAMS]
        self._controllers, self._api_server, self._etcd = self._daemons

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def port(self) -> int:
        return int((self.directory / "port").read_text())

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    @property
    def pids(self) -> list[int]:
        return [process.pid for daemon in self._daemons if (process := daemon.process())]

    @property
    def running(self) -> bool:
        # The kubeconfig is written last, so a start that was cut short does not count.
        return self.kubeconfig.exists() and all(daemon.running for daemon in self._daemons)

    def start(self) -> Self:
        """Starts an empty cluster, in place of any that the folder held."""
        self.stop()
        self.directory.mkdir(mode=0o700, parents=True)
        try:
            self._write_credentials()
            self._start_etcd()
            self._start_api_server_on_a_free_port()
            self._start_controllers()
            label = {"metadata": {"labels": {SANDBOX: "true"}}}
            self._wait(
                "the sandbox label",
                lambda: self._request("/api/v1/namespaces/kube-system", patch=label),
            )
            self._wait("the built-in roles", self._controllers_have_started)
            write_kubeconfig(self.kubeconfig, {self.context: self})
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        """Ends every process, and deletes the cluster's data and credentials."""
        for daemon in self._daemons:
            daemon.stop()
        if (self.directory / "tokens.csv").exists():
            shutil.rmtree(self.directory)
        elif self.directory.exists():
            self.directory.rmdir()  # Fails, as it should, on a folder of other people's files.

    def stop_api_server(self) -> None:
        """Kills the API server alone, as a crash would."""
        self._api_server.stop()

    def start_api_server(self) -> None:
        """Starts the API server on the same port, with the same data and credentials."""
        self._api_server.stop()
        flags: dict[str, object] = {
            "etcd-servers": _ETCD_CLIENT_URL,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "cert-dir": self._certificate.parent,
            "authorization-mode": "RBAC",
            "anonymous-auth": "false",
            "token-auth-file": "tokens.csv",
            "service-account-key-file": "service-account.key",
            "service-account-signing-key-file": "service-account.key",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-cluster-ip-range": "10.96.0.0/16",
            "endpoint-reconciler-type": "none",
            # As on real clusters, so that it is Pod Security that refuses a privileged Pod.
            "allow-privileged": "true",
            "profiling": "false",
        }
        self._api_server.start(kubernetes_bin(), flags, detached=self._detached)
        self._wait("the API server", lambda: self._request("/readyz"))

    def connection(self, user: str = ADMIN) -> tuple[dict[str, str], dict[str, str]]:
        """The `cluster` and the `user` of a kubeconfig."""
        authority = base64.b64encode(self._certificate.read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        return cluster, {"token": self._token(user)}

    def _write_credentials(self) -> None:
        (self.directory / "tokens.csv").write_text(
            f"{secrets.token_hex(32)},{ADMIN},{ADMIN},system:masters\n"
            f"{secrets.token_hex(32)},{_CONTROLLER_MANAGER},{_CONTROLLER_MANAGER}\n"
        )
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self.directory / "service-account.key").write_bytes(key)

    def _token(self, user: str) -> str:
        rows = [line.split(",") for line in (self.directory / "tokens.csv").read_text().split()]
        return next(row[0] for row in rows if row[1] == user)

    def _start_etcd(self) -> None:
        flags: dict[str, object] = {
            "data-dir": self.directory / "etcd",
            "listen-client-urls": _ETCD_CLIENT_URL,
            "advertise-client-urls": _ETCD_CLIENT_URL,
            "listen-peer-urls": _ETCD_PEER_URL,
            "initial-advertise-peer-urls": _ETCD_PEER_URL,
            "initial-cluster": f"default={_ETCD_PEER_URL}",
            "enable-grpc-gateway": "false",
            "unsafe-no-fsync": "true",
        }
        self._etcd.start(kubernetes_bin(), flags, detached=self._detached)
        self._wait("etcd", (self.directory / _ETCD_CLIENT_URL.removeprefix("unix://")).exists)

    def _start_api_server_on_a_free_port(self) -> None:
        for attempts_left in reversed(range(_PORT_ATTEMPTS)):
            (self.directory / "port").write_text(str(free_port()))
            try:
                return self.start_api_server()
            except Refusal:
                # Another process can take the port between our look and the server's bind.
                if not attempts_left or "address already in use" not in self._api_server.log_tail():
                    raise
        return None

    def _start_controllers(self) -> None:
        kubeconfig = self.directory / "controller-manager.kubeconfig"
        write_kubeconfig(kubeconfig, {self.context: self}, user=_CONTROLLER_MANAGER)
        flags: dict[str, object] = {
            "kubeconfig": kubeconfig,
            "secure-port": 0,
            "leader-elect": "false",
            "controllers": ",".join(["*", *(f"-{name}" for name in _IDLE_CONTROLLERS)]),
            # As on real clusters, so that admission policies see the controllers' real names.
            "use-service-account-credentials": "true",
            "service-account-private-key-file": "service-account.key",
            "root-ca-file": self._certificate,
            "flex-volume-plugin-dir": "flex-volumes",  # It would create one under /usr.
            "kube-api-qps": 500,
            "kube-api-burst": 1000,
        }
        self._controllers.start(kubernetes_bin(), flags, detached=self._detached)

    def _controllers_have_started(self) -> bool:
        # view is aggregated into edit, and edit into admin, so each is whole once it reads Pods.
        for name in ("admin", "edit", "view"):
            role = self._request(f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{name}")
            rules = json.loads(role or "{}").get("rules") or []
            if not any("pods/log" in rule.get("resources", ()) for rule in rules):
                return False
        return bool(self._request("/api/v1/namespaces/default/serviceaccounts/default"))

    def _request(self, path: str, patch: object = None) -> bytes | None:
        """The response's body, or None for any failure: every caller is polling."""
        headers = {
            "Authorization": f"Bearer {self._token(ADMIN)}",
            "Content-Type": "application/merge-patch+json",
        }
        try:
            trust = ssl.create_default_context(cafile=self._certificate)
        except OSError:
            return None
        server = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=10, context=trust)
        try:
            method, body = ("PATCH", json.dumps(patch)) if patch else ("GET", None)
            server.request(method, path, body, headers)
            response = server.getresponse()
            return response.read() if response.status == http.client.OK else None
        except (OSError, http.client.HTTPException):
            return None
        finally:
            server.close()

    def _wait(self, what: str, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        started = [daemon for daemon in self._daemons if daemon.log.exists()]
        while not ready():
            for daemon in started:
                if not daemon.running:
                    raise Refusal(f"{daemon.program} stopped. Its log ends:\n{daemon.log_tail()}")
            if time.monotonic() > deadline:
                raise Refusal(
                    f"gave up on {what} after {START_TIMEOUT_SECONDS:.0f} s. "
                    f"The log of {started[0].program} ends:\n{started[0].log_tail()}"
                )
            time.sleep(0.2)


def free_port() -> int:
    """A port below the ephemeral range, so that no client takes it while a server restarts."""
    while True:
        port = 20000 + secrets.randbelow(12000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def write_kubeconfig(path: Path, contexts: Mapping[str, ControlPlane], user: str = ADMIN) -> None:
    """Writes a private kubeconfig with these contexts, of which the first is current."""
    config: dict[str, Any] = {"apiVersion": "v1", "kind": "Config"}
    config |= {"current-context": next(iter(contexts), ""), "clusters": []}
    config |= {"users": [], "contexts": []}
    for name, plane in contexts.items():
        cluster, credentials = plane.connection(user)
        config["clusters"].append({"name": name, "cluster": cluster})
        config["users"].append({"name": name, "user": credentials})
        config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    path.touch(mode=0o600)
    path.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
