"""Fixtures for real clusters and the real Pulumi engine. Their helpers are in tests/support/."""

import contextlib
import contextvars
import gc
import os
import signal
import sys

import pytest

from tests.support.upstream import UPSTREAM, fill_cache


def pytest_configure():
    # No test, and nothing that one starts, may reach the developer's clusters or Pulumi login.
    for name in list(os.environ):
        if name.startswith(("PULUMI_", "KUBE", "TENANTRY_STACKS")):
            del os.environ[name]
    os.environ["KUBECONFIG"] = os.devnull
    os.environ["PULUMI_BACKEND_URL"] = f"file://{os.devnull}"
    os.environ["TENANTRY_TOOLCHAIN"] = "source"
    # Pulumi and Kubernetes are started hundreds of times, and collect much garbage as they start.
    os.environ["GOGC"] = "400"
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    gc.set_threshold(100_000)
    # A shell starts background jobs with Ctrl-C ignored, and the programs under test would be too.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def _forget_pulumis_settings():
    """Pulumi's SDK makes a setting from a fresh context the default for all later ones.

    After a rehearsal in this process, the next module's mocks would have its root directory.
    """
    yield
    if pulumi := sys.modules.get("pulumi"):
        contextvars.Context().run(pulumi.runtime.Settings, "project", "stack")


@pytest.fixture(scope="module")
def make_control_plane(tmp_path_factory):
    """`make_control_plane(context="sandbox")` starts a cluster, until the module ends."""
    from tests.support.clusters import Cluster

    with contextlib.ExitStack() as running:

        def make(context="sandbox"):
            return running.enter_context(Cluster(tmp_path_factory.mktemp("cluster"), context))

        yield make


@pytest.fixture(scope="module")
def control_plane(make_control_plane):
    """A fresh cluster for each test module."""
    return make_control_plane()


def _project_factory(tmp_path_factory):
    from tests.support.pulumi import Project

    with contextlib.ExitStack() as made:

        def make(contexts=None, program=None):
            project = Project(tmp_path_factory.mktemp("pulumi"), contexts, program)
            made.callback(project.close)
            return project

        yield make


@pytest.fixture
def make_project(tmp_path_factory):
    """`make_project({"dev": control_plane}, program=None)` makes a Project."""
    yield from _project_factory(tmp_path_factory)


@pytest.fixture(scope="module")
def make_module_project(tmp_path_factory):
    """As `make_project`, for a deployment that a module's tests share."""
    yield from _project_factory(tmp_path_factory)


@pytest.fixture
def user(tmp_path, make_project):
    from tenantry.sandbox.project import Sandbox
    from tests.support.user import User

    make_project(program="pass")  # Builds the toolchain, if need be, with the real home's caches.
    made = User(tmp_path)
    yield made
    Sandbox(made.root / "stacks").down()


@pytest.fixture(scope="session")
def upstream():
    if not UPSTREAM.is_dir():
        pytest.skip("../shared/upstream, which holds the operators' released CRDs, is missing")
    return UPSTREAM


@pytest.fixture(scope="session")
def upstream_cache(upstream):
    """Lets `crds: upstream` work with no download."""
    return fill_cache(upstream)
