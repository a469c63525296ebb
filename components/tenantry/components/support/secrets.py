"""Turns the stand-ins for secrets into Pulumi secrets."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi

from tenantry.components.support.object_resource import ObjectResource
from tenantry.objects.controllers import SecretChecksum
from tenantry.objects.model import Body, Key
from tenantry.spec.secret import Secret, SecretInput, SecretRef, SecretText, set_command
from tenantry.spec.unknown import is_stand_in


def config_problem(name: str) -> str | None:
    """Says what is wrong with a secret in the stack's configuration, if anything is."""
    config = pulumi.Config()
    remedy = f"run `{set_command(pulumi.get_stack(), name)}`"
    if pulumi.runtime.get_config(config.full_key(name)) is None:
        return f"the secret {name} is not set; {remedy}"
    if not pulumi.runtime.is_config_secret(config.full_key(name)):
        return f"the secret {name} is stored in the clear; {remedy}"
    return None


def secret_output(value: Secret | str) -> pulumi.Output[str]:
    """The value that a stand-in is for, as a secret Output."""
    if isinstance(value, SecretRef):
        return pulumi.Config().require_secret(value.name)
    if isinstance(value, SecretText):
        build = value.build
        parts = pulumi.Output.all(*map(secret_output, value.parts))
        return pulumi.Output.secret(parts.apply(lambda texts: build(*texts)))
    if isinstance(value, SecretInput) and is_stand_in(value.value):
        not_known: Any = pulumi.UNKNOWN
        return pulumi.Output.secret(not_known)
    return pulumi.Output.secret(value.value if isinstance(value, SecretInput) else str(value))


def secret_data(body: Body) -> dict[str, pulumi.Output[str]]:
    """A Secret's values, all as base64 `data`: a key that left `stringData` would stay live."""
    data = {key: secret_output(value) for key, value in (body.get("data") or {}).items()}
    for key, value in (body.get("stringData") or {}).items():
        data[key] = secret_output(value).apply(
            lambda text: base64.b64encode(text.encode()).decode()
        )
    return data


def with_secrets(data: Any, resources: Mapping[Key, ObjectResource]) -> Any:
    """A copy of the data with each stand-in replaced by a secret Output."""
    if isinstance(data, dict):
        return {key: with_secrets(value, resources) for key, value in data.items()}
    if isinstance(data, list):
        return [with_secrets(item, resources) for item in data]
    if isinstance(data, SecretChecksum):
        return _checksum([resources[key] for key in data.secrets])
    return secret_output(data) if isinstance(data, Secret) else data


def _checksum(secrets: Sequence[ObjectResource]) -> pulumi.Output[str]:
    """A checksum of some Secrets for a pod's annotation.

    It is keyed by their UIDs, or whoever may read the pod could test guesses against it.
    """

    def digest(values: list[Any]) -> str:
        uids = [metadata.get("uid", "") for metadata in values[::2]]
        return SecretChecksum.digest(uids, values[1::2])

    parts = [part for each in secrets for part in (each.metadata, secret_data(each.obj.body))]
    return pulumi.Output.secret(pulumi.Output.all(*parts).apply(digest))
