"""Finds rendered objects that the admission policies would refuse, before a deploy starts."""

import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tenantry.errors import Problem, SpecPath
from tenantry.lookups import set_of
from tenantry.objects import allowances
from tenantry.objects.hosts import HOSTS_BY_KIND, HostClaim
from tenantry.objects.kinds import dig, entries_at, is_workload, pod_template
from tenantry.objects.model import Body, KubeObject
from tenantry.spec.limits import Limits
from tenantry.spec.shapes import POD_TEMPLATE_PATHS
from tenantry.spec.tenant import NamespaceSpec
from tenantry.text import some


class Breach(NamedTuple):
    """One place in an object that breaks a limit."""

    path: SpecPath
    message: str
    """What is wrong, and the remedy, in words that can follow the object's name."""
    limit: str
    """The key under `limits`."""
    value: str | None = None
    """The value that the limit's list lacks, if more entries would help."""


def breaches(
    obj: KubeObject, settings: NamespaceSpec, default_priorities: Sequence[str]
) -> Iterator[Problem]:
    """Finds where an object breaks its namespace's limits.

    `default_priorities` has the PriorityClass that the fleet makes the cluster's default, if any.
    A missing storage or ingress class is left to the API server, which knows the cluster's default.
    """
    for path, message, *_ in breaches_in(obj, settings, default_priorities):
        yield Problem(f"{obj.key} {message}", obj.origin if obj.operator else (*obj.origin, *path))


def breaches_in(
    obj: KubeObject, settings: NamespaceSpec, default_priorities: Sequence[str]
) -> Iterator[Breach]:
    """Applies the checks of `limits` that fit the object's kind."""
    kind, body, limits = obj.key[:2], obj.body, settings.limits
    if template := pod_template(obj.key, body):
        at = POD_TEMPLATE_PATHS[kind]
        if isinstance(pod := template.get("spec"), dict):
            for breach in (
                *_pod_breaches(pod, settings),
                *_priority_breaches(pod, limits, default_priorities),
            ):
                yield breach._replace(path=(*at, "spec", *breach.path))
    elif kind == ("", "Service"):
        yield from _service_breaches(body, settings)
    elif kind == ("networking.k8s.io", "Ingress"):
        yield from _ingress_breaches(body, limits)
    if hosts_of := HOSTS_BY_KIND.get(kind):
        yield from _host_breaches(hosts_of(body), limits)
    for path, claim in claims_in(obj):
        yield from _claim_breaches(claim, path, limits)


def claims_in(obj: KubeObject) -> Iterator[tuple[SpecPath, Any]]:
    """Yields a PersistentVolumeClaim, or a workload's templates for claims, each after its path."""
    if obj.key[:2] == ("", "PersistentVolumeClaim"):
        yield (), obj.body
    elif is_workload(obj.key):
        yield from entries_at(obj.body, "spec", "volumeClaimTemplates")
        below = ("ephemeral", "volumeClaimTemplate")
        for path, volume in entries_at(
            obj.body, *POD_TEMPLATE_PATHS[obj.key[:2]], "spec", "volumes"
        ):
            if claim := dig(volume, *below):
                yield (*path, *below), claim


def pod_breaches(pod: Body, settings: NamespaceSpec) -> Iterator[tuple[SpecPath, str]]:
    """Finds where a pod's spec breaks the limits on images, pull policies and nodes.

    Each is a path in the spec, and words that can follow the pod's name.
    """
    return ((breach.path, breach.message) for breach in _pod_breaches(pod, settings))


def _pod_breaches(pod: Body, settings: NamespaceSpec) -> Iterator[Breach]:
    yield from _image_breaches(pod, settings.limits)
    yield from _node_breaches(pod, settings)


def _image_breaches(pod: Body, limits: Limits) -> Iterator[Breach]:
    """Checks a pod's images and pull policies."""
    pulls = []
    for field in allowances.CONTAINER_LISTS:
        pulls += [
            (path, entry, "image", "imagePullPolicy") for path, entry in entries_at(pod, field)
        ]
    for path, volume in entries_at(pod, "volumes"):
        if source := dig(volume, "image"):
            pulls.append(((*path, "image"), source, "reference", "pullPolicy"))
    for path, entry, image_field, policy_field in pulls:
        image = str(dig(entry, image_field) or "")
        if limits.registries is not None and not allowances.allows_image(limits.registries, image):
            name = allowances.full_image_name(image)
            yield _not_allowed((*path, image_field), "image", name, "registries", limits.registries)
        policy = allowances.pull_policy(image, dig(entry, policy_field))
        if (policies := limits.image_pull_policies) and policy not in policies:
            yield _not_allowed(path, "pull policy", policy, "imagePullPolicies", policies)


def _priority_breaches(pod: Body, limits: Limits, defaults: Sequence[str]) -> Iterator[Breach]:
    """Checks that a pod names no priority class but a listed one, or the cluster's default."""
    allowed = limits.priority_classes
    name = pod.get("priorityClassName")
    if name and str(name) not in set_of(allowed) and name not in defaults:
        yield _not_allowed(
            ("priorityClassName",), "priority class", name, "priorityClasses", allowed
        )


def _node_breaches(pod: Body, settings: NamespaceSpec) -> Iterator[Breach]:
    """Finds where a pod breaks its node limits, except by labels that the cluster may add."""
    limits = settings.limits
    added = (settings.annotations.get(allowances.ADDED_NODE_SELECTOR) or "").replace(" ", "")
    for key, value in limits.node_selector.items():
        found = dig(pod, "nodeSelector", key)
        may_be_added = pod.get("runtimeClassName") or f"{key}={value}" in added.split(",")
        if found != value and not (found is None and may_be_added):
            remedy = f'add nodeSelector: {{{key}: "{value}"}}'
            yield Breach((), f"lacks what limits.nodeSelector demands; {remedy}", "nodeSelector")
    if limits.node_selector and pod.get("nodeName"):
        message = "names a node, which limits.nodeSelector rules out; remove nodeName"
        yield Breach(("nodeName",), message, "nodeSelector")


def _claim_breaches(claim: Any, at: SpecPath, limits: Limits) -> Iterator[Breach]:
    """Checks the storage class of the PersistentVolumeClaim at the path `at`."""
    allowed = limits.storage_classes
    for path, name in _class_names(claim, "storageClassName", allowances.OLD_STORAGE_CLASS):
        if allowed is not None and str(name) not in set_of(allowed):
            yield _not_allowed((*at, *path), "storage class", name, "storageClasses", allowed)


def _service_breaches(body: Body, settings: NamespaceSpec) -> Iterator[Breach]:
    """Checks a Service's type and external IPs."""
    kind, types = dig(body, "spec", "type") or "ClusterIP", allowances.service_types(settings)
    if kind not in types:
        yield _not_allowed(("spec", "type"), "type", kind, "serviceTypes", types)
    ranges = settings.limits.external_ips
    for path, address in entries_at(body, "spec", "externalIPs"):
        if not _is_within(str(address), ranges):
            yield _not_allowed(path, "external IP", address, "externalIPs", ranges)


def _ingress_breaches(body: Body, limits: Limits) -> Iterator[Breach]:
    """Checks an Ingress's class."""
    allowed = limits.ingress_classes
    for path, name in _class_names(body, "ingressClassName", allowances.OLD_INGRESS_CLASS):
        if allowed is not None and str(name) not in set_of(allowed):
            yield _not_allowed(path, "ingress class", name, "ingressClasses", allowed)


def _host_breaches(claims: Iterable[HostClaim], limits: Limits) -> Iterator[Breach]:
    """Checks the hosts that an object answers for."""
    for path, host, remedy in claims:
        if host is None:
            yield Breach(path, f"would answer for every tenant's hosts; {remedy}", "hostnames")
        elif not allowances.allows_host(limits.hostnames, host):
            yield _not_allowed(path, "hostname", host, "hostnames", limits.hostnames)


def _not_allowed(path: SpecPath, what: str, value: Any, key: str, allowed: Sequence[str]) -> Breach:
    """Returns the breach of a value that `limits.<key>` does not allow."""
    shown = some(allowed, allowances.MOST_SHOWN)
    message = (
        f'has the {what} "{value}", but limits.{key} allows {shown or "none"}; '
        "change it, or add it there"
    )
    return Breach(path, message, key, str(value))


def _class_names(body: Any, field: str, annotation: str) -> Iterator[tuple[SpecPath, Any]]:
    """Yields each storage or ingress class named in `spec.<field>` or `annotation`, by path."""
    for path in (("spec", field), ("metadata", "annotations", annotation)):
        if (name := dig(body, *path)) is not None:
            yield path, name


def _is_within(address: str, ranges: Sequence[str]) -> bool:
    """Whether an IP address is in one of the ranges. False if it is malformed."""
    try:
        return allowances.allows_addresses(ranges, str(ipaddress.ip_address(address)))
    except ValueError:
        return False
