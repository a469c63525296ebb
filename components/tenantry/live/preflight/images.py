"""Finds controllers whose images cannot start, which a deploy would otherwise wait for in vain."""

from collections.abc import Iterator

from tenantry.errors import Problem
from tenantry.live.preflight.model import Fault, Preflight, Proposal
from tenantry.objects.kinds import is_workload, pod_template
from tenantry.objects.lenient import maps, text
from tenantry.objects.model import Body, KubeObject, key_of
from tenantry.objects.operator import Operator


def check(proposal: Proposal, result: Preflight) -> None:
    """Records a fault for each workload that is to get an image which its operator rules out.

    Two cases get only a notice, and no wait: a sandbox, which runs no containers, and a workload
    that has those images already. Refusing that one would mend nothing, and would keep its tenant
    from being changed, or marked for removal.
    """
    client = result.snapshot.client
    for operator, obj in _controllers(proposal):
        images = _images(obj.body)
        if not (reasons := list(operator.cannot_start(images))):
            continue
        if result.identity.is_sandbox:
            lead = "only a sandbox deploys this"
        else:
            live = client.get(client.path_of(obj))
            if any(operator.cannot_start(images - _images(live) if live else images)):
                for reason in reasons:
                    problem = Problem(f"{obj.key} is refused: {reason}", obj.origin)
                    result.faults.append(Fault([obj.key], problem, is_in_files=True))
                continue
            lead = f"{obj.key} is deployed already, and is not waited for"
            result.not_awaited.add(obj.key)
        result.standing += (Problem(f"{lead}: {reason}", obj.origin) for reason in reasons)


def _controllers(proposal: Proposal) -> Iterator[tuple[Operator, KubeObject]]:
    """Yields an operator's settings and a workload, for each workload that operators deploy."""
    operators = {(s.namespace, each.operator): each for each, s, _ in proposal.selection.copies}
    for obj in proposal.selection.objects:
        operator = operators.get((obj.home, obj.operator or ""))
        if operator is not None and is_workload(obj.key):
            yield operator, obj


def _images(workload: Body) -> set[str]:
    """The images of a workload's containers and init containers."""
    template = pod_template(key_of(workload), workload)
    lists = (maps(template, "spec", field) for field in ("containers", "initContainers"))
    return {text(container, "image") for containers in lists for container in containers}
