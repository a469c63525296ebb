"""Pins an operator's CRDs to upstream's files."""

from collections.abc import Collection

from tenantry.objects.operator import Crd


def plural(kind: str) -> str:
    """Guesses a kind's resource name by English spelling, as `ingresses` for `Ingress`."""
    word = kind.lower()
    if word.endswith("y") and not word.endswith(("ay", "ey", "oy", "uy")):
        return f"{word[:-1]}ies"
    return word + ("es" if word[-1] == "s" else "s")


def pinned_crds(
    group: str,
    version: str,
    url: str,
    release: str = "",
    cluster_scoped: Collection[str] = (),
    **checksums: str,
) -> tuple[Crd, ...]:
    """Pins a CRD for each kind in `checksums`. `url` may hold {group}, {singular} and {plural}."""
    crds = []
    for kind, sha256 in checksums.items():
        file = url.format(group=group, singular=kind.lower(), plural=plural(kind))
        namespaced = kind not in cluster_scoped
        crds.append(Crd(group, kind, plural(kind), version, namespaced, file, sha256, release))
    return tuple(crds)
