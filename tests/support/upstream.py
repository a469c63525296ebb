"""Operators' released files, which are kept beside the repository and not in it."""

import hashlib
import tempfile
from pathlib import Path

from tenantry.cache import cache_dir

UPSTREAM = Path(__file__).resolve().parents[3] / "shared" / "upstream"


def fill_cache(upstream):
    """Puts every indexed file where `crds: upstream` looks before it downloads."""
    store = cache_dir() / "sha256"
    store.mkdir(parents=True, exist_ok=True)
    for index in sorted(upstream.glob("*/index.tsv")):
        for line in index.read_text().splitlines():
            path, _version, digest, *_ = line.split("\t")
            if (store / digest).exists():
                continue
            content = (upstream / path).read_bytes()
            assert hashlib.sha256(content).hexdigest() == digest, f"{path} differs from its index"
            # Renamed into place, since another test process may be reading the cache.
            with tempfile.NamedTemporaryFile(dir=store, delete=False) as partial:
                partial.write(content)
            Path(partial.name).replace(store / digest)
    return store
