"""The reviews and dry runs by which `verify` puts its questions to the API server."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import urllib3

from tenantry.checks.isolation.authorizer import Subject, identity
from tenantry.errors import Problem, Refusal
from tenantry.kube.client import ApiError, Client, Json
from tenantry.objects.kinds import RBAC
from tenantry.objects.model import Body, kube_object
from tenantry.objects.rules import Request, RuleSet, rules_in
from tenantry.text import some

PROBE = "verify-probe"
_REVIEWS = "/apis/authorization.k8s.io/v1"
# A group acts through a user, to whom nothing is bound.
_GROUP_MEMBER = "tenantry:verify"
# No Namespace has a reason to exist under this name, so its rules are the cluster-wide ones.
_NOWHERE = "tenantry-verify-nowhere"
_NO_IMPERSONATION = '" cannot impersonate resource'
_QUOTA_REFUSALS = ("exceeded quota", "failed quota", "status unknown for quota")
_NEEDED = (
    *(Request("impersonate", "", kind) for kind in ("users", "groups", "serviceaccounts")),
    Request("create", "authorization.k8s.io", "subjectaccessreviews"),
    *(Request("list", "", kind) for kind in ("namespaces", "resourcequotas")),
    *(Request("list", RBAC, f"{c}role{b}s") for c in ("", "cluster") for b in ("", "binding")),
    Request("list", "networking.k8s.io", "networkpolicies"),
    Request("list", "admissionregistration.k8s.io", "validatingadmissionpolicies"),
    Request("list", "admissionregistration.k8s.io", "validatingadmissionpolicybindings"),
)


class DryRun(NamedTuple):
    """The API server's answer to a dry run."""

    status: int
    body: Json

    @property
    def refusal(self) -> str:
        """The error's message, or nothing if the request was accepted."""
        return str(self.body.get("message")) if self.status >= 400 else ""

    @property
    def admitted(self) -> bool:
        """Whether admission let the object in, or only a quota, which is asked last, refused it."""
        return self.status < 400 or self.says(*_QUOTA_REFUSALS)

    @property
    def unauthorized(self) -> bool:
        """Whether it was RBAC that refused, before admission saw the object."""
        return self.status == 403 and self.says('" cannot ')

    def says(self, *reasons: str) -> bool:
        """Whether the refusal gives one of these reasons."""
        return any(reason in self.refusal for reason in reasons)


def signed_in(who: Subject) -> list[Subject]:
    """The user, and then the groups, as which the API server sees a subject."""
    return identity(_GROUP_MEMBER, [who.name]) if who.kind == "Group" else identity(who.name)


def describe(request: Request) -> str:
    """Words a request, as in `get secrets in shop`."""
    if request.url:
        return f"{request.verb} {request.url}"
    name = f" {request.name}" if request.name else ""
    place = f"in {request.namespace}" if request.namespace else "cluster-wide"
    resource = "every resource" if request.resource == "*" else request.resource
    return f"{'use' if request.verb == '*' else request.verb} {resource}{name} {place}"


class Server:
    """Puts questions to the API server on behalf of tenants, by impersonating them."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.not_impersonated: set[Subject] = set()
        """Whom the cluster lets nobody act as, as GKE Autopilot does for system identities."""
        self._rules: dict[tuple[Subject, str], RuleSet | None] = {}

    def require_rights(self, needed: Sequence[Request] = _NEEDED) -> None:
        """Refuses unless the caller has every right that `verify` needs."""
        problems = []
        for request in needed:
            # Impersonation does not chain, so the right to it counts only without the `as`.
            headers = {"Impersonate-User": ""} if request.verb == "impersonate" else None
            spec = _review_attributes(request)
            if not self._review("selfsubjectaccessreviews", spec, headers)["allowed"]:
                message = f"{self.client.label} may not {describe(request)}, which verify needs"
                problems.append(Problem(message))
        if problems:
            raise Refusal([*problems, Problem("run it as one of the cluster's admins")])

    def can(self, who: Subject, request: Request) -> bool:
        """Asks the API server whether a subject may make one request."""
        user, *groups = (subject.name for subject in signed_in(who))
        spec = {"user": user, "groups": groups, **_review_attributes(request)}
        return bool(self._review("subjectaccessreviews", spec)["allowed"])

    def allowed(self, who: Subject, requests: Sequence[Request]) -> list[Request]:
        """Picks the requests that a subject may make, with one review for each namespace."""
        found = []
        for request in requests:
            rules = self._rules_of(who, request.namespace)
            if self.can(who, request) if rules is None else rules.allows(request):
                found.append(request)
        return found

    def create(self, who: Subject | None, body: Body) -> DryRun:
        """Creates an object in a dry run, as `who` or, if RBAC stops that, as the caller.

        The caller's answer serves as well, since a namespace's limits hold for everyone.
        """
        path = self.client.resources(body["apiVersion"])[body["kind"]].path
        answer = self.dry_run(who, "POST", path(body["metadata"]["namespace"]), body)
        return self.create(None, body) if who and answer.unauthorized else answer

    def dry_run(self, who: Subject | None, method: str, path: str, body: Body | None) -> DryRun:
        """Sends a request that stores nothing, as `who` or else as the caller."""
        headers = _impersonation_headers(who)
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        elif method == "DELETE":
            # The server takes a deletion's options from the body if there is one, else the query.
            body = {"apiVersion": "v1", "kind": "DeleteOptions", "dryRun": ["All"]}
        answer = DryRun(*self.client.request(method, path, body, {"dryRun": "All"}, headers))
        if who and answer.status == 403 and answer.says(_NO_IMPERSONATION):
            self.not_impersonated.add(who)
        return answer

    def limits(self) -> Iterator[Problem]:
        """Says whose requests could not be tried, if anyone's."""
        if names := sorted(map(str, self.not_impersonated)):
            yield Problem(
                f"the cluster refuses to impersonate {some(names)}, so their rights were reviewed, "
                "but admission was not tried as them"
            )

    def _rules_of(self, who: Subject, namespace: str) -> RuleSet | None:
        """A subject's rules in a namespace, or None if an authorizer cannot list them."""
        if (who, namespace) not in self._rules:
            spec = {"namespace": namespace or _NOWHERE}
            try:
                status = self._review("selfsubjectrulesreviews", spec, _impersonation_headers(who))
            except ApiError:
                status = {"incomplete": True}
            role = kube_object(f"{RBAC}/v1", "Role", PROBE, rules=status.get("resourceRules"))
            self._rules[who, namespace] = None if status["incomplete"] else RuleSet(rules_in(role))
        return self._rules[who, namespace]

    def _review(self, kind: str, spec: Body, headers: Mapping[str, str] | None = None) -> Json:
        """Posts an access review, and returns its status."""
        status, answer = self.client.request(
            "POST", f"{_REVIEWS}/{kind}", {"spec": spec}, headers=headers
        )
        if status >= 400:
            message = f"{self.client.label} answered {status} to {kind}: {answer.get('message')}"
            raise ApiError(message, status)
        return dict(answer["status"])


def _review_attributes(request: Request) -> Body:
    """A request as the attributes in the spec of a SubjectAccessReview."""
    if request.url:
        return {"nonResourceAttributes": {"verb": request.verb, "path": request.url}}
    resource, _, subresource = request.resource.partition("/")
    attributes = {"resource": resource, "subresource": subresource, "name": request.name}
    attributes |= {"verb": request.verb, "group": request.group, "namespace": request.namespace}
    return {"resourceAttributes": attributes}


def _impersonation_headers(who: Subject | None) -> urllib3.HTTPHeaderDict:
    """Names a user, or a group with its stand-in user.

    The API server adds the groups of everyone who has signed in, which some clusters refuse here.
    """
    headers = urllib3.HTTPHeaderDict()
    for subject in dict.fromkeys([signed_in(who)[0], who]) if who else ():
        # Python sends headers as Latin-1, and the server reads them as UTF-8.
        headers.add(f"Impersonate-{subject.kind}", subject.name.encode().decode("latin-1"))
    return headers
