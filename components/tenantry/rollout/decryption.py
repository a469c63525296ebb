"""Reads an exported state as a program would see it, with its secrets decrypted.

`pulumi stack export --show-secrets` rebuilds every resource, and takes twice as long as a plain
export. A stack's state and its configuration are encrypted alike, so `pulumi config` can decrypt
just the secrets.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tenantry.objects.model import Body
from tenantry.objects.vetting import PULUMI_SIGNATURE
from tenantry.rollout.state import is_resource

# What a state calls the parts of its key, and what a configuration file calls them.
_KEY_FIELDS = {"salt": "encryptionsalt", "url": "secretsprovider", "encryptedkey": "encryptedkey"}


def read_decrypted(exported: str, list_config: Callable[[Path], Body]) -> Body:
    """Parses the deployment of an export.

    It keeps what the engine gives a program of its state, and what `state_of` needs.

    :param list_config: Has Pulumi decrypt a configuration file. It is called once at most.
    """
    with_secrets: list[Body] = []
    has_secret = False

    def slimmed(found: Body) -> Body:
        nonlocal has_secret
        has_secret = has_secret or _is_secret(found)
        if is_resource(found):
            inputs, outputs = found.get("inputs") or {}, found.get("outputs") or {}
            found["inputs"] = {
                k: inputs[k] for k in ("apiVersion", "kind", "metadata") if k in inputs
            }
            found["outputs"] = {k: v for k, v in outputs.items() if not k.startswith("__")}
            if has_secret:
                with_secrets.append(found)
            has_secret = False
        return found

    deployment = dict(json.loads(exported, object_hook=slimmed).get("deployment") or {})
    if places := [*_places_of_secrets(with_secrets)]:
        by_name = {f"state:{number}": place for number, place in enumerate(places)}
        config = {name: {"secure": at[key]["ciphertext"]} for name, (at, key) in by_name.items()}
        content = {**_encryption(deployment.get("secrets_providers") or {}), "config": config}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "Pulumi.state.json")
            path.write_text(json.dumps(content), encoding="utf-8")
            listed = list_config(path)
        for name, (at, key) in by_name.items():
            at[key] = _parsed(listed[name]["value"])
    return deployment


def _encryption(provider: Body) -> Body:
    """Returns the settings that make a configuration file use a state's secrets provider.

    There are none for Pulumi Cloud, which finds the key by the stack's name.
    """
    state = {} if provider.get("type") == "service" else provider.get("state") or {}
    return {name: state[field] for field, name in _KEY_FIELDS.items() if field in state}


def _is_secret(value: object) -> bool:
    return isinstance(value, dict) and PULUMI_SIGNATURE in value and "ciphertext" in value


def _places_of_secrets(holder: Any) -> Iterator[tuple[Any, Any]]:
    """Finds each encrypted value in nested JSON, and yields its container and key or index."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if _is_secret(value):
            yield holder, key
        elif isinstance(value, dict | list):
            yield from _places_of_secrets(value)


def _parsed(text: str) -> Any:
    """Parses a decrypted value. Pulumi does not encrypt a secret inside it a second time."""
    return json.loads(text, object_hook=lambda d: _parsed(d["ciphertext"]) if _is_secret(d) else d)
