"""Builds Pulumi, its Python host and its Kubernetes provider from Go modules."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tenantry.cache import cache_dir
from tenantry.errors import Refusal
from tenantry.sandbox.programs import conda_bin, fill_once, is_filled
from tenantry.sandbox.progress import step

PULUMI_VERSION = "3.277.0"
PYTHON_HOST_VERSION = "3.79.0"
PROVIDER_VERSION = "4.25.0"
MINIMUM_GO = (1, 26, 6)

_SDK = "github.com/pulumi/pulumi/sdk/v3"
_CLI = "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi"
_PYTHON_HOST = f"{_SDK}/python/cmd/pulumi-language-python"
_PROVIDER = "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg"
# The commit of PROVIDER_VERSION. The provider's module has no tags of its own.
_PROVIDER_REVISION = "v4.0.0-20260115033456-f47bc2d6f199"
# The provider's own main embeds generated schemas, which its module lacks and we do not need.
_PROVIDER_MAIN = f"""package main

import (
	"{_PROVIDER}/provider"
	"{_PROVIDER}/version"
)

func main() {{ provider.Serve("kubernetes", version.Version, []byte("{{}}"), []byte("{{}}")) }}
"""


class Build(NamedTuple):
    bin: Path
    plugin: Path


class Go(NamedTuple):
    program: Path
    variables: dict[str, str]


def _folders() -> Build:
    root = cache_dir().absolute() / "pulumi"
    return Build(
        root / f"source-cli-{PULUMI_VERSION}-python-{PYTHON_HOST_VERSION}",
        root / f"source-kubernetes-{PROVIDER_VERSION}",
    )


def is_built() -> bool:
    return all(map(is_filled, _folders()))


def owns(program: Path) -> bool:
    return program.resolve().parent == _folders().bin.resolve()


def build() -> Build:
    folders = _folders()
    fill_once(folders.bin, lambda: _build_cli(folders.bin))
    fill_once(folders.plugin, lambda: _build_provider(folders.plugin))
    return folders


class _Module:
    """A scratch Go module. Each program needs its own: their library versions conflict."""

    def __init__(self, go: Go, directory: str) -> None:
        self._go = go
        self.directory = Path(directory)
        self.go("mod", "init", "build")

    def go(self, *args: str) -> str:
        done = subprocess.run(
            [self._go.program, *args],
            cwd=self.directory,
            env={**os.environ, **self._go.variables, "GOWORK": "off"},
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            tail = "\n".join(done.stderr.splitlines()[-20:])
            raise Refusal(
                f"`go {' '.join(args)}` failed:\n{tail}\n"
                "Run the command again to resume, or install Pulumi and unset TENANTRY_TOOLCHAIN."
            )
        return done.stdout.strip()

    def compile(self, package: str, output: Path, stamp: str = "") -> None:
        link = f"-s -w -X {stamp}" if stamp else "-s -w"
        flags = ["-mod=mod", "-trimpath", "-gcflags=all=-dwarf=false", "-ldflags", link]
        self.go("build", *flags, "-o", str(output), package)


def _build_cli(target: Path) -> None:
    go = find_go()
    title = f"Building Pulumi {PULUMI_VERSION} from source, once (1 of 3, about 6 minutes)"
    with step(title), tempfile.TemporaryDirectory() as scratch:
        module = _Module(go, scratch)
        module.go("get", "-tool", f"{_CLI}@v{PULUMI_VERSION}")
        stamp = f"{_SDK}/go/common/version.Version=v{PULUMI_VERSION}"
        module.compile(_CLI, target / "pulumi", stamp)
        sdk = Path(module.go("list", "-m", "-f", "{{.Dir}}", _SDK))
        launcher = target / "pulumi-language-python-exec"
        shutil.copyfile(sdk / "python" / "cmd" / launcher.name, launcher)
        launcher.chmod(0o755)
    title = "Building Pulumi's Python host, once (2 of 3, under a minute)"
    with step(title), tempfile.TemporaryDirectory() as scratch:
        module = _Module(go, scratch)
        module.go("get", "-tool", f"{_PYTHON_HOST}@v{PYTHON_HOST_VERSION}")
        module.compile(_PYTHON_HOST, target / "pulumi-language-python")


def _build_provider(target: Path) -> None:
    go = find_go()
    title = f"Building the Kubernetes provider {PROVIDER_VERSION}, once (3 of 3, about 10 minutes)"
    with step(title), tempfile.TemporaryDirectory() as scratch:
        module = _Module(go, scratch)
        (module.directory / "main.go").write_text(_PROVIDER_MAIN)
        module.go("get", f"{_PROVIDER}/provider@{_PROVIDER_REVISION}")
        stamp = f"{_PROVIDER}/version.Version=v{PROVIDER_VERSION}"
        module.compile(".", target / "pulumi-resource-kubernetes", stamp)


def find_go() -> Go:
    if go := shutil.which("go"):
        banner = subprocess.run([go, "version"], capture_output=True, text=True).stdout
        found = re.search(r"go(\d+)\.(\d+)(?:\.(\d+))?", banner)
        if found and tuple(map(int, found.groups("0"))) >= MINIMUM_GO:
            return Go(Path(go), {})
    # conda-forge's Go can lag, but it fetches a newer one as a module. It has no C compiler.
    toolchain = f"go{'.'.join(map(str, MINIMUM_GO))}+auto"
    variables = {"GOTOOLCHAIN": toolchain, "GOROOT": "", "CGO_ENABLED": "0"}
    return Go(conda_bin("go>=1.26") / "go", variables)
