"""A stack's secrets have one set of names, so naming another's would copy it to a tenant."""

from collections.abc import Iterator
from typing import NamedTuple

from tenantry.checks.isolation.ledger import Ledger
from tenantry.errors import Problem
from tenantry.objects.cluster import Rendering
from tenantry.spec.secret import secret_names


class _Use(NamedTuple):
    tenant: str
    """Empty for the platform."""
    secret: str
    step: Problem


def judge_secrets(rendering: Rendering, ledger: Ledger) -> None:
    first: dict[str, _Use] = {}
    for use in sorted(_uses(rendering), key=lambda use: bool(use.tenant)):
        other = first.setdefault(use.secret, use)
        if use.tenant != other.tenant and use.secret not in rendering.spec._common_secrets:
            message = (
                f"{use.tenant} takes the secret {use.secret}, "
                f"which {other.tenant or 'the platform'} uses too"
            )
            remedy = "give each its own secret, or name it under tenantDefaults if it is for all"
            chain = (other.step, use.step)
            ledger.refuse("shared-secret", use.tenant, message, chain, remedy, at=use.step)


def _uses(rendering: Rendering) -> Iterator[_Use]:
    for name in secret_names(rendering.spec.kubeconfig):
        yield _Use("", name, Problem(f"{name} is the cluster's kubeconfig", ("kubeconfig",)))
    for obj in rendering.objects:
        if obj.key[:2] == ("", "Secret"):
            for name in secret_names(obj.body):
                step = Problem(f"{obj.key} gets the value of {name}", obj.origin)
                yield _Use(obj.tenant or "", name, step)
