"""Dry runs of what a tenant would do to be rid of the objects that tenantry manages."""

from collections.abc import Iterator
from typing import NamedTuple

from tenantry.checks.isolation.authorizer import Subject
from tenantry.errors import Problem
from tenantry.live.verify.evidence import REDEPLOY, Evidence, Home
from tenantry.live.verify.results import Check, Result, Status, result
from tenantry.objects.model import MANAGED_BY, Body, KubeObject, namespace_key
from tenantry.objects.rules import Request
from tenantry.text import some

# An operator's policy may protect the same object, and the server names only one of the two.
_OUR_POLICY = "ValidatingAdmissionPolicy 'tenantry-"
_POLICY_FAULT = "resulted in error"
# RBAC refuses, before admission, any change to a role or binding with rights beyond the caller's.
_ESCALATES = "is attempting to grant RBAC permissions not currently held"


class _Attempt(NamedTuple):
    """One way to delete or change a managed object, and the right that it takes."""

    action: str
    obj: KubeObject
    request: Request
    path: str
    patch: Body | None = None


def managed_objects(evidence: Evidence, home: Home) -> Iterator[Result]:
    """Checks that nobody in a namespace can delete or change what tenantry manages there."""
    attempts = list(_attempts(evidence, home))
    for who in home.everyone:
        yield from _try_attempts(evidence, home, who, attempts)
    yield Result(Check.MANAGED, Status.PASSED, home.tenant)


def _attempts(evidence: Evidence, home: Home) -> Iterator[_Attempt]:
    """Yields attempts to delete each managed object, and to change one of each kind."""
    kinds = set()
    for obj in (evidence.declared[namespace_key(home.name)], *evidence.declared_in[home.name]):
        resource = evidence.server.client.resource_of(obj)
        if obj.editable or resource is None:
            continue
        key, path = obj.key, resource.path(home.name, obj.key.name)
        request = Request("patch", key.group, resource.plural, home.name, key.name)
        yield _Attempt("delete", obj, request._replace(verb="delete"), path)
        if key[:2] in kinds:
            continue
        kinds.add(key[:2])
        yield _Attempt("relabel", obj, request, path, {"metadata": {"labels": {MANAGED_BY: None}}})
        if obj.operator and key[:2] in (("apps", "Deployment"), ("apps", "StatefulSet")):
            scale = request._replace(resource=f"{resource.plural}/scale")
            yield _Attempt("scale down", obj, scale, f"{path}/scale", {"spec": {"replicas": 0}})


def _try_attempts(
    evidence: Evidence, home: Home, who: Subject, attempts: list[_Attempt]
) -> Iterator[Result]:
    """Makes, as dry runs, the attempts that RBAC allows this subject.

    It reports any that succeeds, finds its object missing, or is refused for the wrong reason.
    """
    allowed = set(evidence.server.allowed(who, [attempt.request for attempt in attempts]))
    done = []
    for action, obj, request, path, patch in attempts:
        if request not in allowed:
            continue
        answer = evidence.server.dry_run(who, request.verb.upper(), path, patch)
        if who in evidence.server.not_impersonated:
            message = f"the cluster lets nobody act as {who}, so nothing was tried as it"
            yield result(Check.MANAGED, Status.NOT_CHECKED, home.tenant, message)
            return
        if answer.admitted:
            done.append(f"{action} {obj.key}")
        elif answer.status == 404:
            message = f"{obj.key} is missing"
            yield result(Check.MANAGED, Status.FAILED, home.tenant, message, remedy=REDEPLOY)
        elif not answer.says(_ESCALATES, _OUR_POLICY) or answer.says(_POLICY_FAULT):
            message = f"{who} cannot {action} {obj.key}, but not because it is protected"
            chain = [Problem(answer.refusal)]
            yield result(Check.MANAGED, Status.FAILED, home.tenant, message, chain=chain)
    if done:
        message = f"{who} can {some(done, 2)}"
        remedy = f"remove any grant that makes it an admin; else {REDEPLOY}"
        yield result(Check.MANAGED, Status.FAILED, home.tenant, message, remedy=remedy)
