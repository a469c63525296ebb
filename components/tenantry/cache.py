"""Where downloads and builds are kept, outside any checkout."""

import os
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    return Path(os.environ.get("TENANTRY_CACHE") or platformdirs.user_cache_dir("tenantry"))
