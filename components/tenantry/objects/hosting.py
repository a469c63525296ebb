"""Fits rendered objects to what a distribution's admission and controllers demand of them."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from fnmatch import fnmatchcase

from tenantry.errors import Problem
from tenantry.objects.allowances import CONTAINER_LISTS
from tenantry.objects.kinds import dig, is_webhook, pod_template, with_pod_template
from tenantry.objects.lenient import maps, text, text_map
from tenantry.objects.model import Body, KubeObject, compact
from tenantry.spec.distributions import Distribution
from tenantry.spec.quota import COMPUTE

_IDENTITY = ("runAsUser", "runAsGroup", "fsGroup", "supplementalGroups")


def without_fixed_users(obj: KubeObject) -> KubeObject:
    """Returns a workload whose pods leave their user and groups to admission.

    A pod that asks for root keeps that, so that it is refused, and never runs with less.
    """
    template = deepcopy(pod_template(obj.key, obj.body))
    if template is None:
        return obj
    for holder in (template.get("spec"), *_containers(template)):
        context = dig(holder, "securityContext") or {}
        for field in _IDENTITY if context.get("runAsUser") != 0 else ():
            context.pop(field, None)
    return obj.but(body=with_pod_template(obj.key, obj.body, template))


def with_stated_requests(
    objects: Iterable[KubeObject], foundations: Iterable[KubeObject]
) -> Iterator[KubeObject]:
    """Yields the objects, with operators' containers stating the requests of their LimitRange.

    A distribution that fills in requests does so first, with amounts that soon exceed a quota.
    The LimitRanges are among `foundations`.
    """
    defaults = {
        obj.key.namespace: text_map(entry, "defaultRequest")
        for obj in foundations
        if obj.key.kind == "LimitRange"
        for entry in maps(obj.body, "spec", "limits")
    }
    for obj in objects:
        yield _with_requests(obj, defaults.get(obj.key.namespace, {})) if obj.operator else obj


def _with_requests(obj: KubeObject, defaults: Mapping[str, str]) -> KubeObject:
    template = deepcopy(pod_template(obj.key, obj.body))
    if template is None:
        return obj
    for container in _containers(template):
        own = container.get("resources") or {}
        # A request that is left out follows the container's limit.
        lacking = (name for name in COMPUTE if name not in (own.get("limits") or ()))
        requests = {name: defaults[name] for name in lacking if name in defaults}
        requests |= own.get("requests") or {}
        container |= compact(resources=own | compact(requests=requests))
    return obj.but(body=with_pod_template(obj.key, obj.body, template))


def _containers(template: Body) -> list[Body]:
    return [each for name in CONTAINER_LISTS for each in maps(template, "spec", name)]


def exemptions(distribution: Distribution) -> list[Body]:
    """Returns the expressions that a distribution adds to every webhook's `namespaceSelector`."""
    pairs = distribution.webhook_exemptions.items()
    return [{"key": key, "operator": "NotIn", "values": [value]} for key, value in pairs]


def has_opted_out(obj: KubeObject, distribution: Distribution) -> bool:
    """Whether an object asks the distribution to leave its selectors alone."""
    marks = (each.get(distribution.webhook_opt_out) for each in (obj.labels, obj.annotations))
    return any(text(mark).lower() == "true" for mark in marks)


def with_exemptions(obj: KubeObject, distribution: Distribution) -> KubeObject:
    """Returns webhooks with the selectors that the distribution would give them anyway."""
    if not (distribution.webhook_exemptions and is_webhook(obj.key)):
        return obj
    if has_opted_out(obj, distribution):
        return obj
    webhooks = []
    for hook in maps(obj.body, "webhooks"):
        own = maps(hook, "namespaceSelector", "matchExpressions")
        expressions = [*own, *(each for each in exemptions(distribution) if each not in own)]
        selector = hook.get("namespaceSelector")
        selector = selector if isinstance(selector, dict) else {}
        webhooks.append(hook | {"namespaceSelector": selector | {"matchExpressions": expressions}})
    return obj.but(body=obj.body | compact(webhooks=webhooks))


def is_distributions(namespace: str, distribution: Distribution) -> bool:
    """Whether a distribution keeps a namespace's name for itself."""
    return any(fnmatchcase(namespace, glob) for glob in distribution.reserved_namespaces)


def reserved_by_distribution(
    objects: Iterable[KubeObject], distribution: Distribution
) -> Iterator[Problem]:
    """Finds tenants' namespaces with a name or a label that the distribution trusts."""
    for obj in objects:
        if obj.key[:2] != ("", "Namespace") or not obj.tenant:
            continue
        if is_distributions(obj.key.name, distribution):
            message = f'the namespace "{obj.key.name}" is reserved for {distribution.title}'
            yield Problem(f"{message}; choose another name", obj.origin)
        for key, value in distribution.webhook_exemptions.items():
            if obj.labels.get(key) == value:
                message = (
                    f"{distribution.title} lets a namespace with this label past every admission "
                    "webhook; remove it"
                )
                yield Problem(message, (*obj.origin, "labels", key))
