"""The sandbox's control plane. It has no kubelet, so no container runs."""

import socket
import stat

import psutil
import pytest

from tenantry.errors import Refusal
from tenantry.sandbox import control_plane as module
from tenantry.sandbox.control_plane import ControlPlane
from tests.support.clusters import eventually


@pytest.fixture(scope="module")
def cluster(make_control_plane):
    """Started while another process holds the first port that it picks."""
    with socket.create_server(("127.0.0.1", 0)) as rival, pytest.MonkeyPatch.context() as patch:
        ports = [module.free_port(), module.free_port(), rival.getsockname()[1]]
        patch.setattr(module, "free_port", ports.pop)
        started = make_control_plane()
        assert started.port != rival.getsockname()[1]
    return started


def test_the_built_in_roles_work_as_soon_as_it_is_ready(cluster):
    cluster.kubectl("create", "rolebinding", "ann", "--clusterrole=admin", "--user=ann")
    assert cluster.can_i("ann", "create", "deployments")
    assert not cluster.can_i("ann", "get", "secrets", "-n", "kube-system")


def test_it_is_labelled_as_a_sandbox(cluster):
    labels = cluster.get("namespace", "kube-system")["metadata"]["labels"]
    assert labels["tenantry/sandbox"] == "true"


def test_only_the_api_server_listens_and_only_on_loopback(cluster):
    listening = []
    for pid in cluster.pids:
        sockets = psutil.Process(pid).net_connections()
        listening += [tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", cluster.port)]


def test_its_credentials_are_private_and_needed(cluster):
    assert stat.S_IMODE(cluster.directory.stat().st_mode) == 0o700
    assert stat.S_IMODE(cluster.kubeconfig.stat().st_mode) == 0o600
    assert "insecure" not in cluster.kubeconfig.read_text()
    assert "logged in" in cluster.kubectl("--token=wrong", "get", "ns", check=False).stderr


def test_namespaces_are_really_deleted(cluster):
    cluster.kubectl("create", "namespace", "brief")
    cluster.kubectl("delete", "namespace", "brief", "--wait=false")
    eventually(lambda: cluster.get("namespace", "brief") is None)


def test_the_api_server_restarts_with_its_data(cluster):
    cluster.kubectl("create", "configmap", "kept")
    uid = cluster.get("configmap", "kept")["metadata"]["uid"]
    cluster.stop_api_server()
    assert not cluster.running
    assert cluster.kubectl("get", "ns", check=False).returncode
    cluster.start_api_server()
    assert cluster.running
    assert cluster.get("configmap", "kept")["metadata"]["uid"] == uid


def test_a_server_that_fails_to_start_is_explained_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "free_port", lambda: 99999)
    before = set(psutil.Process().children())
    with pytest.raises(Refusal, match=r"(?s)kube-apiserver stopped.*99999"):
        ControlPlane(tmp_path / "cluster").start()
    assert set(psutil.Process().children()) == before
    assert not (tmp_path / "cluster").exists()
