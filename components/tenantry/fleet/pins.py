"""Downloads pinned files, through a cache that is addressed by their content."""

import hashlib
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from tenantry.cache import cache_dir
from tenantry.errors import Refusal
from tenantry.fleet.manifests import to_objects, unlisted
from tenantry.fleet.yaml_in import MAX_BYTES, parse_documents
from tenantry.spec.operator import Pin


def fetch_objects(pin: Pin) -> list[dict[str, Any]]:
    return _objects(pin.url, pin.sha256)


@cache
def _objects(url: str, sha256: str) -> list[dict[str, Any]]:
    documents = parse_documents(fetch_bytes(url, sha256), url, foreign=True)
    return [body for body, _ in to_objects(unlisted(documents))]


def fetch_bytes(url: str, sha256: str) -> bytes:
    cached = cache_dir() / "sha256" / sha256
    if cached.is_file() and _checksum(content := cached.read_bytes()) == sha256:
        return content
    content = download(url)
    if _checksum(content) != sha256:
        raise Refusal(
            f"{url} has the checksum {_checksum(content)}, but is pinned to {sha256}; "
            "find out why it changed before you update the pin"
        )
    _store(cached, content)
    return content


def download(url: str) -> bytes:
    import http.client
    import urllib.request

    print(f"downloading {url}", file=sys.stderr)
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            content: bytes = response.read(MAX_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise Refusal(
            f"cannot download {url}: {error}; try again, or keep a copy under stacks/ and "
            "list its path"
        ) from None
    if len(content) > MAX_BYTES:
        raise Refusal(f"{url} is larger than {MAX_BYTES // 2**20} MiB; use a smaller file")
    return content


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _store(path: Path, content: bytes) -> None:
    """Whole or not at all, since several stacks may fetch one file at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    Path(file.name).replace(path)
