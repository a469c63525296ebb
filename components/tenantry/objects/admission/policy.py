"""Builds ValidatingAdmissionPolicies with their bindings, and the CEL that several share."""

import json
from collections.abc import Mapping, Sequence

from tenantry.objects.allowances import MOST_SHOWN
from tenantry.objects.model import (
    AUDIT,
    ENFORCEMENT,
    OPERATOR,
    TENANT,
    Body,
    Key,
    KubeObject,
    compact,
    kube_object,
)
from tenantry.spec.distributions import Distribution

GROUP = "admissionregistration.k8s.io"
OF_A_TENANT = {"matchExpressions": [{"key": TENANT, "operator": "Exists"}]}
WARNS = "-audit"
"""Ends the name of a binding that has its policy warn in the namespaces under audit."""
IS_AUDITED = f"namespaceObject.metadata.?labels[?'{ENFORCEMENT}'].orValue('') == '{AUDIT}'"
WORKLOADS = {
    "": "pods replicationcontrollers",
    "apps": "daemonsets deployments replicasets statefulsets",
    "batch": "cronjobs jobs",
}

# The variables that tenantry's own policies start with.
# One policy serves many kinds, and without dyn() each field would be type-checked against each.
# A missing object is an empty map, so that `.?` can follow it.
OBJECTS = {
    "new": "dyn(object == null ? {} : dyn(object))",
    "old": "dyn(oldObject == null ? {} : dyn(oldObject))",
    "resource": "request.resource.resource",
    "subresource": "request.?subResource.orValue('')",
}


def literal(value: str | Sequence[str]) -> str:
    """Writes text or a list as a CEL literal. CEL reads JSON's escapes, except surrogate pairs."""
    return json.dumps(value, ensure_ascii=False)


def is_limited(annotation: str) -> str:
    """Returns CEL for whether the request's namespace has this annotation."""
    return f"namespaceObject.metadata.?annotations[?{literal(annotation)}].hasValue()"


def listed(annotation: str, default: str = "") -> str:
    """Returns CEL for the comma-separated entries in an annotation of the request's namespace."""
    value = f"namespaceObject.metadata.?annotations[?{literal(annotation)}]"
    return f"{value}.orValue({literal(default)}).split(',').filter(entry, entry != '')"


def is_among(value: str, variable: str) -> str:
    """Returns CEL for whether a value is in the list that a variable holds.

    The API server charges for each entry of a typed list, but once for a dyn(). So the list must be
    one that the platform wrote, whose length a tenant cannot choose.
    """
    return f"{value} in dyn(variables.{variable})"


def pod_spec(workload: str) -> str:
    """Returns CEL for the spec of a pod, or of a workload's pods. `workload` is CEL for either."""
    spec = f"{workload}.?spec"
    return (
        f"dyn({spec}.?jobTemplate.?spec.?template.?spec"
        f".or({spec}.?template.?spec).or({spec}).orValue({{}}))"
    )


def limit(expression: str, message: str, detail: str = "") -> Body:
    """Builds a validation that refuses what fails `expression`. `detail` is CEL for more text.

    Its reason is Invalid, because `pulumi preview` shows that and hides Forbidden.
    """
    full = f"{literal(message + ': ')} + {detail}" if detail else ""
    return compact(expression=expression, message=message, messageExpression=full, reason="Invalid")


def found_and_allowed(found: str, allowed: str, key: str) -> str:
    """Returns CEL that words the first refused value, and what `limits.<key>` allows.

    `found` and `allowed` name the policy's variables that list the refused and the allowed values.
    A long list is only counted, since the API server drops a message of over 5 KiB.
    """
    size = f"size(variables.{allowed})"
    return (
        f"string(variables.{found}[0]) + '; limits.{key} allows ' + "
        f"({size} == 0 ? 'none' : {size} > {MOST_SHOWN} ? string({size}) + ' others' : "
        f"variables.{allowed}.join(', '))"
    )


def resource_rule(
    group: str,
    resources: str,
    operations: str = "CREATE UPDATE",
    version: str = "*",
    scope: str = "",
) -> Body:
    """Matches requests for some resources. `resources` and `operations` are separated by spaces.

    `scope` narrows it to `Namespaced` or `Cluster` resources.
    """
    return compact(
        apiGroups=[group],
        apiVersions=[version],
        operations=operations.split(),
        resources=resources.split(),
        scope=scope,
    )


def mirror_rules(distribution: Distribution) -> list[Body]:
    """Matches the deletion of what stands for a Namespace on a distribution, such as a Project."""
    mirror = distribution.namespace_mirror
    return [resource_rule(*mirror, "DELETE", scope="Cluster")] if mirror else []


def workload_rules() -> list[Body]:
    """Matches the creation and change of pods, and of the workloads that make them."""
    return [resource_rule(*kinds, scope="Namespaced") for kinds in WORKLOADS.items()]


def build(
    name: str,
    match: Body,
    validations: Sequence[Body],
    variables: Mapping[str, str],
    conditions: Mapping[str, str] | None = None,
    for_each: Body | None = None,
) -> list[KubeObject]:
    """Builds a ValidatingAdmissionPolicy, and the binding that makes it deny requests.

    It judges the requests that meet `match`, its matchConstraints, and all of `conditions`.
    Conditions and variables are CEL by name. A variable costs nothing until a validation reads it.
    With `for_each`, an apiVersion and kind, a request must pass with each such object as `params`.
    """

    def named(expressions: Mapping[str, str]) -> list[Body]:
        return [{"name": key, "expression": text} for key, text in expressions.items()]

    spec = compact(
        failurePolicy="Fail",
        paramKind=for_each,
        matchConstraints=match,
        matchConditions=named(conditions or {}),
        variables=named(variables),
        validations=list(validations),
    )
    binding: Body = {"policyName": name, "validationActions": ["Deny"]}
    if for_each:
        binding["paramRef"] = {"selector": {}, "parameterNotFoundAction": "Deny"}
    return [
        kube_object(f"{GROUP}/v1", "ValidatingAdmissionPolicy", name, spec=spec),
        kube_object(f"{GROUP}/v1", "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def warning_under_audit(built: Sequence[KubeObject]) -> list[KubeObject]:
    """Takes a policy and its binding, and has the policy only warn in namespaces under audit.

    A binding has one list of actions, so that takes a second one.
    """
    policy, binding = built

    def bound(name: str, operator: str, actions: list[str]) -> KubeObject:
        term = {"key": ENFORCEMENT, "operator": operator, "values": [AUDIT]}
        match = {"namespaceSelector": {"matchExpressions": [term]}}
        spec = binding.body["spec"] | {"validationActions": actions, "matchResources": match}
        return kube_object(f"{GROUP}/v1", binding.key.kind, name, spec=spec)

    name = binding.key.name
    return [policy, bound(name, "NotIn", ["Deny"]), bound(name + WARNS, "In", ["Warn", "Audit"])]


def is_for_audit(key: Key) -> bool:
    """Whether it is a binding that `warning_under_audit` adds."""
    return key[:2] == (GROUP, "ValidatingAdmissionPolicyBinding") and key.name.endswith(WARNS)


def operator_policy(
    name: str,
    matched: Sequence[Body],
    rules: Mapping[str, str],
    *,
    made_by: str = "",
    when: str = "",
    variables: Mapping[str, str] | None = None,
) -> list[KubeObject]:
    """Builds an admission policy and its binding for an operator, over the requests in `matched`.

    `rules` maps each refusal's message to the CEL that must hold. With `when`, only requests that
    meet that CEL are judged. It covers the objects of the operator `made_by`, or else all that is
    in tenants' namespaces.
    """
    selector: Body = {"namespaceSelector": OF_A_TENANT}
    if made_by:
        selector = {"objectSelector": {"matchLabels": {OPERATOR: made_by}}}
    match = {**selector, "resourceRules": list(matched)}
    validations = [limit(expression, message) for message, expression in rules.items()]
    return build(name, match, validations, variables or {}, {"applies": when} if when else None)
