"""The Git repository that a tenant syncs, the login for it, and the keys to its secrets."""

import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from tenantry.kit import Body, Problem, SecretField, Spec, Text, compact, invalid


class GitRepository(Spec):
    """The Git repository that Flux syncs, the revision to check out, and the login."""

    url: Text = Field(
        description="The repository's URL, which starts with `ssh://`, `https://` or `http://`."
    )
    branch: Text | None = Field(None, description="The branch to check out. Default: `main`.")
    tag: Text | None = Field(None, description="A tag to check out, in place of a branch.")
    semver: Text | None = Field(
        None,
        description=(
            "A range of versions, in place of a branch. Flux checks out the newest tag in it."
        ),
    )
    commit: Text | None = Field(
        None, description="The full hash of a commit to check out, in place of a branch."
    )
    deploy_key: SecretField = Field(None, description="The private key for an `ssh://` URL.")
    known_hosts: Text | None = Field(
        None, description="The output of `ssh-keyscan` for the host of an `ssh://` URL."
    )
    username: Text | None = Field(None, description="The user for an `https://` URL.")
    password: SecretField = Field(None, description="That user's password or access token.")
    provider: Literal["aws", "azure"] | None = Field(
        None,
        description=(
            "Signs in to CodeCommit or Azure DevOps by workload identity. It takes an `https://` "
            "URL and no other login."
        ),
    )

    @field_validator("url")
    @classmethod
    def _check_git_url(cls, text: str) -> str:
        if short := re.fullmatch(r"([\w.-]+@[\w.-]+):/?([^@\s]+)", text):
            raise ValueError(
                f'Flux does not take this short form; use "ssh://{short[1]}/{short[2]}"'
            )
        url = urlsplit(text)
        # Tokens are often written as the user's name, so neither message repeats the URL.
        if url.password or (url.username and url.scheme != "ssh"):
            raise ValueError("holds a login; move it to username and password: {secret: NAME}")
        if not re.fullmatch(r"(ssh|https?)://\S+", text) or not url.hostname or url.port == 0:
            raise ValueError("expected a URL that starts with ssh://, https:// or http://")
        return text

    @model_validator(mode="after")
    def _check_login_and_ref(self) -> Self:
        """Requires a login that fits the URL's scheme, and at most one revision to check out."""
        scheme = urlsplit(self.url).scheme
        ssh = {"deployKey": self.deploy_key, "knownHosts": self.known_hosts}
        login = {"username": self.username, "password": self.password}
        problems = []
        for wanted, keys in (("ssh", ssh), ("https", login)):
            given = [key for key, value in keys.items() if value]
            if scheme != wanted:
                message = f"goes with an {wanted}:// URL; remove it, or change the URL"
                problems += [Problem(message, (key,)) for key in given]
            elif len(given) < len(keys) and (given or scheme == "ssh"):
                problems.append(Problem(f"an {scheme}:// login needs both {' and '.join(keys)}"))
        if self.provider and (scheme != "https" or self.login):
            message = "takes an https:// URL and no login; change those, or remove this"
            problems.append(Problem(message, ("provider",)))
        if len(self.ref) > 1:
            problems.append(
                Problem(f"give one of {' and '.join(self.ref)}; null removes the other")
            )
        if problems:
            raise invalid(problems)
        return self

    @property
    def ref(self) -> Body:
        """The revision to check out, as the GitRepository's `spec.ref`."""
        given = compact(branch=self.branch, tag=self.tag, semver=self.semver, commit=self.commit)
        return given or {"branch": "main"}

    @property
    def login(self) -> Body:
        """The data of the Secret that the source controller reads."""
        return compact(
            identity=self.deploy_key,
            known_hosts=self.known_hosts,
            username=self.username,
            password=self.password,
        )


class Decryption(Spec):
    """The keys to what SOPS encrypted. With none, Flux asks a cloud's KMS by workload identity."""

    age_key: SecretField = Field(
        None,
        description=(
            "The output of `age-keygen`. To rotate it, store the old and the new key on a line "
            "each."
        ),
    )
    pgp_key: SecretField = Field(None, description="An armored private PGP key with no passphrase.")
    vault_token: SecretField = Field(
        None, description="A token for the transit engine of Vault or OpenBao."
    )

    @property
    def keys(self) -> Body:
        """The data of the Secret that the kustomize controller reads, which goes by these names."""
        names = ("identity.agekey", "identity.asc", "sops.vault-token")
        values = (self.age_key, self.pgp_key, self.vault_token)
        return compact(**dict(zip(names, values, strict=True)))
