"""The Ingress by which users reach Argo CD's server."""

from collections.abc import Iterator, Mapping
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from tenantry import kit
from tenantry.kit import KubeObject, Map, ObjectName, OwnKey, Problem, Site, Spec, compact
from tenantry.operators.argocd.params import is_on
from tenantry.operators.argocd.parts import PART_OF, SERVER_PORT

_ISSUERS = ("cert-manager.io/issuer", "cert-manager.io/cluster-issuer")


def _check_host(text: str) -> str:
    """Returns one hostname, in lower case and with no final dot."""
    try:
        return kit.check_object_name(text.lower().removesuffix("."))
    except ValueError:
        raise ValueError("expected one hostname, as in cd.example.com") from None


def _check_annotation(key: str) -> str:
    if key == "kubernetes.io/ingress.class":
        raise ValueError("is the older way to name a class; use className")
    return key


class ArgoCdIngress(Spec):
    """An Ingress for Argo CD's UI and API. The ingress controller terminates TLS."""

    host: Annotated[str, AfterValidator(_check_host)] = Field(
        description="The hostname, which the tenant's `limits.hostnames` must allow."
    )
    class_name: ObjectName | None = Field(
        None,
        description=(
            "The IngressClass. Default: the only one in `limits.ingressClasses`, or the cluster's "
            "default if that is not set."
        ),
    )
    tls_secret: ObjectName | None = Field(
        None,
        description=(
            "The Secret that holds the certificate. Default: `argocd-ingress-tls` if `annotations` "
            "name a cert-manager issuer, or else the ingress controller's own certificate."
        ),
    )
    annotations: Map[Annotated[OwnKey, AfterValidator(_check_annotation)], str] = Field(
        {}, description="Annotations for the Ingress, such as those for cert-manager or DNS."
    )

    def url(self, params: Mapping[str, str]) -> str:
        """Returns the address at which users reach Argo CD."""
        return f"https://{self.host}{_path(params)}".removesuffix("/")

    def problems(self, site: Site, url: str | None) -> Iterator[Problem]:
        """Finds what the namespace lacks for it, and a `url` that leads elsewhere.

        Its host and class are judged later, as those of any Ingress are.
        """
        if url and urlsplit(url).hostname != self.host:
            yield Problem("has another host than ingress; remove it", ("url",))
        classes = site.settings.limits.ingress_classes
        if classes is not None and len(classes) != 1 and not self.class_name:
            remedy = f"set className to {' or '.join(classes)}" if classes else "add one there"
            yield Problem(f"needs a class from limits.ingressClasses; {remedy}", ("ingress",))
        # An opening of its own would get past a lock on `network`, and miss cert-manager's solver.
        if not kit.may_be_reached(site, SERVER_PORT):
            entry = f"ingress-controller: {{namespace: ITS-NAMESPACE, ports: [{SERVER_PORT}]}}"
            message = f"no ingress controller can reach it; add `{entry}` to network.ingress"
            yield Problem(message, ("ingress",))

    def object(self, site: Site, params: Mapping[str, str]) -> KubeObject:
        """Builds the Ingress, for a server that has these parameters."""
        port = "http" if is_on(params, "server.insecure") else "https"
        backend = {"service": {"name": "argocd-server", "port": {"name": port}}}
        path = {"path": _path(params), "pathType": "Prefix", "backend": backend}
        # cert-manager passes over an entry that names no Secret.
        issued = "argocd-ingress-tls" if self.annotations.keys() & _ISSUERS else None
        classes = site.settings.limits.ingress_classes
        spec = compact(
            ingressClassName=self.class_name or (classes[0] if classes else None),
            rules=[{"host": self.host, "http": {"paths": [path]}}],
            tls=[compact(hosts=[self.host], secretName=self.tls_secret or issued)],
        )
        return kit.kube_object(
            "networking.k8s.io/v1",
            "Ingress",
            "argocd-server",
            site.namespace,
            labels=PART_OF,
            annotations=dict(self.annotations),
            spec=spec,
        ).but(origin=("ingress",))


def _path(params: Mapping[str, str]) -> str:
    """Returns the path below which users find Argo CD, as `/` or `/cd`."""
    path = params.get("server.rootpath") or params.get("server.basehref") or ""
    return f"/{path.strip('/')}"
