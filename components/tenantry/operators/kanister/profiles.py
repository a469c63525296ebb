"""Profiles that the files declare: where backups go, and the credentials for it."""

import re
from collections.abc import Iterator
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from tenantry.kit import (
    Body,
    KubeObject,
    Problem,
    SecretField,
    Spec,
    Text,
    compact,
    is_stand_in,
    kube_object,
    workloads,
)
from tenantry.operators.kanister.access import CREDENTIAL_TYPE, GROUP

# For each kind of store: the Secret's type and its two keys, as Kanister names them.
_CREDENTIALS = {
    "s3Compliant": ("aws", "aws_access_key_id", "aws_secret_access_key"),
    "gcs": ("gcp", "gcp_project_id", "gcp_service_key"),
    "azure": ("azure", "azure_storage_account_id", "azure_storage_key"),
}
ROLE_SUFFIX = "/role-arn"
"""Ends the annotation by which AWS's webhook gives a pod a role. Its prefix can be configured."""
_ROLE_ARN = re.compile(r"arn:aws[-a-z]*:iam::\d{12}:role/[-\w+=,.@/]+", re.ASCII)


class BucketCredentials(Spec):
    """The login for a bucket."""

    id: SecretField = Field(
        description="The access key's ID, the GCP project or the Azure storage account."
    )
    key: SecretField = Field(
        description="The secret access key, the GCP service key or the Azure storage key."
    )


class KanisterProfile(Spec):
    """A bucket that backups go to, which becomes a Profile and its Secret."""

    type: Literal["s3Compliant", "gcs", "azure"] = Field(
        "s3Compliant", description="The kind of object store."
    )
    bucket: Text = Field(description="The bucket's name.")
    region: Text | None = Field(
        None, description="The bucket's region, which `s3Compliant` requires."
    )
    endpoint: Text | None = Field(
        None,
        description=(
            "The URL of a store of your own, such as `https://minio.example:9000`. Default: the "
            "cloud's."
        ),
    )
    prefix: Text | None = Field(None, description="The folder in the bucket that backups go to.")
    tls_verify: bool = Field(True, description="Verifies the store's TLS certificate.")
    credentials: BucketCredentials | None = Field(
        None, description="The keys for the bucket. Default: the pods' own AWS role."
    )
    assume_role: Text | None = Field(
        None,
        description=(
            "The ARN of another role for the pods' own role to assume, as for a bucket in another "
            "account. It cannot go with `credentials`."
        ),
    )

    @field_validator("endpoint")
    @classmethod
    def _check_endpoint_url(cls, endpoint: str) -> str:
        url = urlsplit(endpoint)
        if url.scheme not in ("http", "https") or not url.hostname or url.username or url.port == 0:
            raise ValueError('expected a URL with no login, such as "https://minio.example:9000"')
        return endpoint

    @field_validator("assume_role")
    @classmethod
    def _check_role(cls, role: str | None) -> str | None:
        if role and not (_ROLE_ARN.fullmatch(role) or is_stand_in(role)):
            raise ValueError('expected an ARN, such as "arn:aws:iam::111122223333:role/backups"')
        return role

    @model_validator(mode="after")
    def _s3_needs_a_region(self) -> Self:
        if self.type == "s3Compliant" and not self.region:
            raise ValueError("an s3Compliant bucket needs a region, such as region: us-east-1")
        return self


def login_problems(profile: KanisterProfile, has_role: bool) -> Iterator[Problem]:
    """Finds why Kanister could not log in to a bucket. `has_role` says if its pods have one."""
    keys = "{id: {secret: NAME}, key: {secret: NAME}}"
    if profile.credentials:
        if profile.assume_role:
            message = "is for the pods' own role; remove it, or remove credentials"
            yield Problem(message, ("assumeRole",))
    elif profile.type != "s3Compliant":
        why = "Kanister's data functions take a workload identity only from AWS"
        yield Problem(f"is required for {profile.type}, as {why}; add {keys}", ("credentials",))
    elif not has_role:
        message = (
            f"is required, unless the pods have an AWS role; add {keys}, or give kanister "
            f"serviceAccountAnnotations: {{eks.amazonaws.com{ROLE_SUFFIX}: ARN}}"
        )
        yield Problem(message, ("credentials",))


def profile_objects(namespace: str, name: str, profile: KanisterProfile) -> Iterator[KubeObject]:
    """Yields a Profile, and before it the Secret that it refers to."""
    secret, credential = _credential(namespace, name, profile)
    yield secret.but(origin=("profiles", name, "credentials"))
    location = compact(
        type=profile.type,
        bucket=profile.bucket,
        region=profile.region,
        endpoint=profile.endpoint,
        prefix=profile.prefix,
    )
    yield kube_object(
        f"{GROUP}/v1alpha1",
        "Profile",
        name,
        namespace,
        location=location,
        credential=credential,
        skipSSLVerify=None if profile.tls_verify else True,
    ).but(origin=("profiles", name), needs=(secret.key,))


def _credential(namespace: str, name: str, profile: KanisterProfile) -> tuple[KubeObject, Body]:
    """Builds a Profile's Secret, and its field `credential`.

    Kanister demands a Secret also for a workload identity, and uses that if it finds no keys there.
    """
    cloud, id_field, key_field = _CREDENTIALS[profile.type]
    login, role = profile.credentials, profile.assume_role
    data = {id_field: login.id, key_field: login.key} if login else compact(role=role)
    secret = workloads.secret(namespace, f"kanister-profile-{name}", data, CREDENTIAL_TYPE + cloud)
    reference = {
        "apiVersion": "v1",
        "kind": "Secret",
        "name": secret.key.name,
        "namespace": namespace,
    }
    if not login:
        return secret, {"type": "secret", "secret": reference}
    key_pair = {"idField": id_field, "secretField": key_field, "secret": reference}
    return secret, {"type": "keyPair", "keyPair": key_pair}
