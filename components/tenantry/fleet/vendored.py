"""The copies under stacks/vendor/ of what add-ons take from elsewhere. Reading needs no network."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from tenantry.errors import BadInput, Place, Problem
from tenantry.fleet.manifests import unlisted
from tenantry.fleet.nodes import Node
from tenantry.fleet.yaml_in import parse_documents, read_bytes, shown
from tenantry.spec.addon import Chart

FOLDER = "vendor"
FILE_NAME = re.compile(r"[-\w.]+-[0-9a-f]{16}\.yaml", re.ASCII)
_SEAL = b"# Written by `tenantry vendor`; do not edit. sha256: "


class Download(NamedTuple):
    url: str
    sha256: str
    place: Place

    @property
    def file(self) -> str:
        stem = self.url.partition("?")[0].rpartition("/")[2].partition(".")[0]
        name = re.sub(r"[^-\w]", "_", stem[:40], flags=re.ASCII) or "download"
        return f"{FOLDER}/urls/{name}-{self.sha256[:16]}.yaml"

    def __str__(self) -> str:
        return self.url

    def accepts(self, content: bytes) -> bool:
        return _checksum(content) == self.sha256


class Release(NamedTuple):
    """All that a chart's output depends on. Clusters that agree on it share one copy."""

    name: str
    namespace: str
    chart: Chart
    values: dict[str, Any]
    folder_checksum: str
    place: Place

    @property
    def file(self) -> str:
        chart = self.chart
        source = [chart.repo, chart.name, chart.version, self.folder_checksum]
        inputs = [self.namespace, source, chart.kube_version, chart.api_versions, self.values]
        checksum = _checksum(json.dumps(inputs, sort_keys=True).encode())
        return f"{FOLDER}/charts/{self.name}-{checksum[:16]}.yaml"

    def __str__(self) -> str:
        return f"the chart {self.chart.path or f'{self.chart.name} {self.chart.version}'}"

    def accepts(self, content: bytes) -> bool:
        content = content.replace(b"\r\n", b"\n")
        return content == sealed(content.partition(b"\n")[2])


Source = Download | Release


def sealed(content: bytes) -> bytes:
    """With a first line by which an edit shows."""
    return _SEAL + _checksum(content).encode() + b"\n" + content


def is_current(root: Path, source: Source) -> bool:
    path = root / source.file
    return path.is_file() and source.accepts(read_bytes(path))


def read_copy(root: Path, source: Source) -> list[Node]:
    path = root / source.file
    if not path.is_file():
        detail = " with these values" if isinstance(source, Release) else ""
        message = f"there is no copy of {source}{detail}; run `tenantry vendor`, and commit it"
    elif source.accepts(content := read_bytes(path)):
        return unlisted(parse_documents(content, shown(path), foreign=True))
    else:
        message = (
            f"{shown(path)} is no longer a copy of {source}; run `tenantry vendor`, "
            "and make your changes with `patches`"
        )
    raise BadInput([Problem(message, place=source.place)])


def folder_checksum(chart: Path) -> str:
    """The same in every checkout, whatever its line ends and its editor's or Helm's leftovers."""
    locked = (chart / "Chart.lock").is_file()
    files = {}
    for path in chart.rglob("*"):
        relative = path.relative_to(chart)
        hidden = any(part.startswith(".") and part != ".helmignore" for part in relative.parts)
        fetched = locked and relative.match("charts/*.tgz")
        if path.is_file() and not hidden and not fetched:
            files[relative.as_posix()] = _checksum(read_bytes(path).replace(b"\r\n", b"\n"))
    return _checksum(json.dumps(files, sort_keys=True).encode())


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
