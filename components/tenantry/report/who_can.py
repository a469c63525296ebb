"""Prints the answer of `tenantry who-can`."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from tenantry.checks.isolation.findings import problem_json, problem_line
from tenantry.checks.isolation.powers import CLUSTER_RESOURCES
from tenantry.checks.queries.who_can import Holder, Holders
from tenantry.errors import Problem
from tenantry.objects.rules import Request
from tenantry.pipeline import JudgedCluster
from tenantry.report.output import json_text
from tenantry.text import count, visible

_WAYS = {
    "list": "by listing them",
    "pod": "through a pod",
    "serviceAccount": "through a ServiceAccount",
    "impersonation": "by impersonation",
    "escalation": "by giving itself the right",
}


def as_text(answer: Holders, cluster: JudgedCluster, is_live: bool) -> str:
    """Writes the subjects with their chains. Kubernetes' own components are only named."""
    holders = [*answer.direct, *answer.indirect]
    subjects = count(len({holder.subject for holder in holders}), "subject")
    lines = [f"{subjects} can {_in_words(answer.request)}."]
    for title, section in (
        ("Directly:", answer.direct),
        ("Indirectly:", answer.indirect),
        ("Others can do it only for some names:", answer.by_name),
    ):
        if shown := [holder for holder in section if not holder.is_kubernetes_own]:
            lines += ["", title, *_section(shown, cluster)]
    if own := sorted({holder.subject for holder in holders if holder.is_kubernetes_own}):
        names = (subject.name.removeprefix("system:serviceaccount:kube-system:") for subject in own)
        lines += ["", "Kubernetes' own components can too. Add --format json to see how:"]
        lines += textwrap.wrap(
            ", ".join(names),
            100,
            initial_indent="  ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
    if answer.unknown_roles:
        lines += ["", "These may allow it too, as the files do not give their roles' rules:"]
        lines += (f"  {problem_line(_located(link, cluster))}" for link in answer.unknown_roles)
    request = answer.request
    is_cluster_scoped = (request.group, request.resource.partition("/")[0]) in CLUSTER_RESOURCES
    if not (request.namespace or request.url or is_cluster_scoped):
        lines += [
            "",
            "This leaves out everyone who can do it in only some namespaces, such as a tenant's "
            "members. To see them, add --namespace NS.",
        ]
    if not is_live:
        lines += [
            "",
            "This is what the files grant. For all of the cluster's bindings, add --live.",
        ]
    return "\n".join(map(visible, lines))


def _section(holders: Sequence[Holder], cluster: JudgedCluster) -> Iterator[str]:
    """Yields each subject once, with each of its chains below it."""
    last = None
    for holder in sorted(holders, key=lambda holder: str(holder.subject).lower()):
        if holder.subject != last:
            way = _WAYS.get(holder.way)
            yield f"  {holder.subject}" + (f", {way}" if way else "")
        last = holder.subject
        for number, link in enumerate(holder.chain, 1):
            yield f"    {number}. {problem_line(_located(link, cluster))}"


def _in_words(request: Request) -> str:
    if request.url:
        return f"{request.verb} {request.url}"
    plural, slash, part = request.resource.partition("/")
    group = f".{request.group}" if request.group not in ("", "*") else ""
    name = f' named "{request.name}"' if request.name else ""
    scope = f"in {request.namespace}" if request.namespace else "cluster-wide"
    return f"{request.verb} {plural}{group}{slash}{part}{name} {scope}"


def _located(link: Problem, cluster: JudgedCluster) -> Problem:
    return cluster.locate([link])[0] if link.path else link


def as_json(answer: Holders, cluster: JudgedCluster, is_live: bool) -> str:
    def holder_json(holder: Holder) -> dict[str, Any]:
        subject = holder.subject
        is_account = subject.kind == "User" and bool(subject.namespace)
        return {
            "kind": "ServiceAccount" if is_account else subject.kind,
            "name": subject.name.rpartition(":")[2] if is_account else subject.name,
            "namespace": subject.namespace if is_account else None,
            "way": holder.way,
            "chain": [problem_json(_located(link, cluster)) for link in holder.chain],
        }

    return json_text(
        {
            "cluster": cluster.name,
            "live": is_live,
            "request": answer.request._asdict(),
            "subjects": [*map(holder_json, answer.direct), *map(holder_json, answer.indirect)],
            "onlySomeNames": [*map(holder_json, answer.by_name)],
            "unknownRoles": [
                problem_json(_located(each, cluster)) for each in answer.unknown_roles
            ],
        }
    )
