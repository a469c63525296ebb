"""Hands a state's outputs from a command to its program.

The engine would take seconds to give the program a large state, which the command has just read.
The file is encrypted, with a key that only the program's environment has.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet

Outputs = dict[str, dict[str, Any]]


@contextmanager
def handing_over(outputs: Outputs) -> Iterator[tuple[str, str]]:
    """Yields the path and the key of a file with these outputs, and deletes it afterwards."""
    key = Fernet.generate_key()
    with tempfile.TemporaryDirectory(prefix="tenantry-") as folder:
        path = Path(folder, "state")
        path.write_bytes(Fernet(key).encrypt(json.dumps(outputs).encode()))
        yield str(path), key.decode()


def handed_over(path: str, key: str) -> Outputs:
    """Reads what `handing_over` wrote."""
    return dict(json.loads(Fernet(key).decrypt(Path(path).read_bytes())))
