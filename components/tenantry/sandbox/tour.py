"""Reads from a deployed cluster's API server what `tenantry demo` shows of it."""

from collections import defaultdict
from typing import NamedTuple

from tenantry.errors import Refusal
from tenantry.kube.client import Client, Json
from tenantry.kube.snapshot import Snapshot
from tenantry.objects.audit import is_audited
from tenantry.objects.kinds import RBAC
from tenantry.objects.model import ENFORCE, TENANT

_KINDS = (
    ("", "Namespace"),
    ("", "ResourceQuota"),
    ("networking.k8s.io", "NetworkPolicy"),
    ("apps", "Deployment"),
    (RBAC, "RoleBinding"),
)


class Namespace(NamedTuple):
    """A summary of what one tenant namespace holds."""

    tenant: str
    name: str
    pod_security: str
    quota: dict[str, str]
    network_policies: int
    deployments: list[str]
    owners: list[Json]
    """The people and groups who are bound to `admin`."""
    controller_accounts: list[str]
    """The ServiceAccounts that a Deployment runs as and a RoleBinding names."""


class AccessAnswer(NamedTuple):
    """The API server's answer to whether someone may do something."""

    who: str
    what: str
    allowed: bool


def namespaces(client: Client) -> list[Namespace]:
    """Summarizes each tenant namespace, sorted by tenant and name."""
    snapshot = Snapshot(client)
    snapshot.read((client.find_resource(*kind) for kind in _KINDS), whole=True)
    inside: dict[tuple[str, str], list[Json]] = defaultdict(list)
    for live in snapshot:
        inside[live.key.namespace, live.key.kind].append(live.body)
    found = []
    for namespace in (live for live in snapshot if live.key.kind == "Namespace" and live.tenant):
        name, labels = namespace.key.name, namespace.labels
        hard: dict[str, str] = {}
        for quota in inside[name, "ResourceQuota"]:
            hard |= quota["spec"].get("hard", {})
        owners, bound_accounts = [], set()
        for binding in inside[name, "RoleBinding"]:
            for subject in binding.get("subjects", ()):
                if subject["kind"] == "ServiceAccount":
                    bound_accounts.add(subject["name"])
                elif binding["roleRef"]["name"] == "admin":
                    owners.append(subject)
        pods = [each["spec"]["template"]["spec"] for each in inside[name, "Deployment"]]
        found.append(
            Namespace(
                tenant=labels[TENANT],
                name=name,
                pod_security="under audit" if is_audited(namespace) else labels.get(ENFORCE, ""),
                quota=hard,
                network_policies=len(inside[name, "NetworkPolicy"]),
                deployments=[each["metadata"]["name"] for each in inside[name, "Deployment"]],
                owners=owners,
                controller_accounts=sorted(
                    bound_accounts & {pod.get("serviceAccountName") for pod in pods}
                ),
            )
        )
    return sorted(found, key=lambda each: (each.tenant, each.name))


def ask_about_access(client: Client, found: list[Namespace]) -> list[AccessAnswer]:
    """Asks what one owner and one controller may do, in their namespace and another tenant's."""
    answers = []

    def ask_home_and_away(who: str, identity: Json, home: Namespace, verb: str, kind: str) -> None:
        """Adds to `answers` whether a request is allowed in `home`, and at one other tenant's."""
        away = [each for each in found if each.tenant != home.tenant][:1]
        for place in [home, *away]:
            allowed = _is_allowed(client, identity, verb=verb, resource=kind, namespace=place.name)
            answers.append(AccessAnswer(who, f"{verb} {kind} in {place.name}", allowed))

    if home := next((each for each in found if each.owners), None):
        kind, name = home.owners[0]["kind"], home.owners[0]["name"]
        identity = {"user": "someone", "groups": [name]} if kind == "Group" else {"user": name}
        who = f"{kind.lower()} {name}"
        ask_home_and_away(who, identity, home, "create", "pods")
        allowed = _is_allowed(
            client, identity, verb="update", resource="resourcequotas", namespace=home.name
        )
        answers.append(AccessAnswer(who, f"raise the quota of {home.name}", allowed))
    if home := next((each for each in found if each.controller_accounts), None):
        account = home.controller_accounts[0]
        identity = {"user": f"system:serviceaccount:{home.name}:{account}"}
        ask_home_and_away(f"controller {home.name}/{account}", identity, home, "get", "configmaps")
    return answers


def _is_allowed(client: Client, identity: Json, **attributes: str) -> bool:
    """Asks the API server, with a SubjectAccessReview, whether `identity` may make a request."""
    review = {"spec": {**identity, "resourceAttributes": attributes}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    status, answer = client.request("POST", path, review)
    if status >= 400:
        raise Refusal(f"{client.label} refused an access review: {answer.get('message')}")
    return bool(answer["status"]["allowed"])
