"""Reads an exported state as a program would see it, with its secrets decrypted.

`pulumi stack export --show-secrets` rebuilds every resource, and takes twice as long as a plain
export. A stack's state and its configuration are encrypted alike, so `pulumi config` can decrypt
just the secrets.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tenantry.objects.model import Body
from tenantry.objects.vetting import PULUMI_SIGNATURE
from tenantry.rollout.state import is_resource


def read_decrypted(exported: str, decrypt: Callable[[Sequence[str]], Sequence[str]]) -> Body:
    """Parses the deployment of an export. `decrypt` is called once, if it has any ciphertext.

    It keeps what the engine gives a program of its state, and what `state_of` needs.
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
            with_secrets.extend([found] if has_secret else ())
            has_secret = False
        return found

    deployment = dict(json.loads(exported, object_hook=slimmed).get("deployment") or {})
    if places := [*_places_of_secrets(with_secrets)]:
        texts = decrypt([holder[key]["ciphertext"] for holder, key in places])
        for (holder, key), text in zip(places, texts, strict=True):
            holder[key] = _parsed(text)
    return deployment


def _is_secret(value: object) -> bool:
    return isinstance(value, dict) and PULUMI_SIGNATURE in value and "ciphertext" in value


def _places_of_secrets(holder: Any) -> Iterator[tuple[Any, Any]]:
    """Yields the map or list that holds each secret, with its key or index there."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if _is_secret(value):
            yield holder, key
        elif isinstance(value, dict | list):
            yield from _places_of_secrets(value)


def _parsed(text: str) -> Any:
    """Parses a decrypted value. Pulumi does not encrypt a secret inside it a second time."""
    return json.loads(text, object_hook=lambda d: _parsed(d["ciphertext"]) if _is_secret(d) else d)
