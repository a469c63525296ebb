"""What an Argo CD instance connects to: remote clusters, repositories and an identity provider."""

import base64
import json
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from tenantry import kit
from tenantry.kit import (
    Body,
    KubeObject,
    Name,
    SecretField,
    SecretText,
    Spec,
    Text,
    check_both_or_neither,
    compact,
    port_of,
)

LOCAL_NAME = "in-cluster"
LOCAL_SERVER = "https://kubernetes.default.svc"
OIDC_SECRET = "argocd-oidc"

_SECRET_TYPE = "argocd.argoproj.io/secret-type"
_LOCAL_HOSTS = ("kubernetes", "kubernetes.default", "kubernetes.default.svc")


def _check_https_url(url: str) -> str:
    """Accepts one HTTPS address, with no wildcard and no login."""
    parts = urlsplit(url)
    # A project reads its destinations as globs.
    if parts.scheme != "https" or not parts.hostname or set(url) & set("*?{} \n"):
        raise ValueError("expected one address, as in https://host.example")
    if parts.username or parts.password:
        raise ValueError("must not hold a login; remove what comes before the @")
    try:
        port_of(url)
    except ValueError:
        raise ValueError("has no valid port; write it as in https://host.example:6443") from None
    return url


def _check_remote_server(url: str) -> str:
    """Refuses the address of Argo CD's own cluster, and drops a trailing slash."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    if host.removesuffix(".cluster.local") in _LOCAL_HOSTS:
        raise ValueError("is the cluster that Argo CD runs on; list namespaces under inCluster")
    return url.rstrip("/")


def _check_certificate(text: str) -> str:
    """Accepts PEM certificates with no private key among them."""
    if "PRIVATE KEY" in text or "-----BEGIN CERTIFICATE-----" not in text:
        raise ValueError("expected certificates alone, as PEM text; decode it if it is base64")
    return text


def _check_repository_url(url: str) -> str:
    """Refuses a URL that holds a login. The user in an ssh:// URL is fine."""
    parts = urlsplit(url)
    if parts.password or (parts.username and parts.scheme != "ssh"):
        raise ValueError("must not hold a login; use username and password")
    return url


HttpsUrl = Annotated[str, AfterValidator(_check_https_url)]
Certificate = Annotated[str, AfterValidator(_check_certificate)]


class AwsLogin(Spec):
    """How Argo CD signs in to an EKS cluster."""

    cluster_name: Text = Field(description="The name of the EKS cluster.")
    role_arn: Text | None = Field(None, description="A role to assume before signing in.")


class RemoteCluster(Spec):
    """Another cluster that Argo CD deploys to, with exactly one way to sign in."""

    server: Annotated[HttpsUrl, AfterValidator(_check_remote_server)] = Field(
        description="The URL of the cluster's API server."
    )
    ca: Certificate | None = Field(
        None, description="The cluster's CA certificate, as PEM. Default: the system's CAs."
    )
    token: SecretField = Field(None, description="A bearer token to sign in with.")
    client_cert: Certificate | None = Field(
        None, description="A client certificate to sign in with, as PEM."
    )
    client_key: SecretField = Field(None, description="The private key of `clientCert`, as PEM.")
    aws: AwsLogin | None = Field(
        None, description="Signs in to EKS with the AWS role of Argo CD's pods."
    )
    namespaces: list[Name] = Field(
        [], description="The namespaces that Argo CD manages there. Default: the whole cluster."
    )

    @model_validator(mode="after")
    def _check_one_login(self) -> Self:
        check_both_or_neither(self, "client_cert", "client_key")
        if sum(map(bool, (self.token, self.client_key, self.aws))) != 1:
            raise ValueError("give exactly one of token, clientCert with clientKey, and aws")
        return self

    def secret(self, namespace: str, name: str) -> KubeObject:
        """Builds the Secret that declares this cluster to Argo CD."""
        parts = tuple(part for part in (self.token, self.client_key) if part)
        config = SecretText(self._config_json, parts) if parts else self._config_json()
        return cluster_secret(namespace, name, self.server, self.namespaces, config)

    def _config_json(self, credential: str = "") -> str:
        """Writes the Secret's `config`, given the text of the token or the client key."""
        tls = compact(
            caData=_base64(self.ca),
            certData=_base64(self.client_cert),
            keyData=_base64(credential if self.client_key else None),
        )
        aws = self.aws and compact(clusterName=self.aws.cluster_name, roleARN=self.aws.role_arn)
        # A token that was piped into the configuration ends in a newline, which no header may hold.
        token = credential.strip() if self.token else None
        return json.dumps(compact(bearerToken=token, awsAuthConfig=aws, tlsClientConfig=tls))


class ArgoCdRepository(Spec):
    """A Git, Helm or OCI repository that Argo CD reads, with its login if it needs one."""

    url: Annotated[Text, AfterValidator(_check_repository_url)] = Field(
        description="The repository's URL."
    )
    type: Literal["git", "helm", "oci"] = Field("git", description="The kind of repository.")
    username: Text | None = Field(None, description="The user to sign in as, with `password`.")
    password: SecretField = Field(None, description="That user's password or access token.")
    ssh_key: SecretField = Field(None, description="A private SSH key, in place of a password.")

    @model_validator(mode="after")
    def _check_one_login(self) -> Self:
        check_both_or_neither(self, "username", "password")
        if self.password and self.ssh_key:
            raise ValueError("give either a password or sshKey")
        return self

    def secret(self, namespace: str, name: str) -> KubeObject:
        """Builds the Secret that declares this repository to Argo CD."""
        data = compact(
            name=name,
            url=self.url,
            type=self.type,
            username=self.username,
            password=self.password,
            sshPrivateKey=self.ssh_key,
        )
        labels = {_SECRET_TYPE: "repository"}
        return kit.workloads.secret(namespace, f"argocd-repository-{name}", data, labels=labels)


class Oidc(Spec):
    """The OpenID Connect provider with which people sign in to Argo CD."""

    issuer: HttpsUrl = Field(description="The provider's issuer URL.")
    client_id: Text = Field(description="Argo CD's client ID at the provider.")
    client_secret: SecretField = Field(
        None, description="Argo CD's client secret. Without one, Argo CD uses PKCE."
    )
    scopes: list[Text] = Field(
        [], description="The scopes to request. Default: `openid`, `profile`, `email`, `groups`."
    )
    groups_prefix: str = Field(
        "",
        description=(
            "The prefix that the API server adds to groups, such as `oidc:`. Argo CD gets the "
            "members' groups without it."
        ),
    )

    def config(self) -> Body:
        """Returns the value of `oidc.config` in argocd-cm."""
        return compact(
            name="SSO",
            issuer=self.issuer,
            clientID=self.client_id,
            clientSecret=f"${OIDC_SECRET}:clientSecret" if self.client_secret else None,
            enablePKCEAuthentication=None if self.client_secret else True,
            requestedScopes=self.scopes,
        )


def cluster_secret(
    namespace: str, name: str, server: str, namespaces: list[str], config: str | SecretText
) -> KubeObject:
    """Builds the Secret that declares a cluster to Argo CD, be it remote or its own."""
    data = compact(name=name, server=server, namespaces=",".join(namespaces), config=config)
    labels = {_SECRET_TYPE: "cluster"}
    return kit.workloads.secret(namespace, f"argocd-cluster-{name}", data, labels=labels)


def _base64(text: str | None) -> str | None:
    return base64.b64encode(text.encode()).decode() if text else None
