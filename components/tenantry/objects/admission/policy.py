"""A ValidatingAdmissionPolicy with its binding, and the CEL that several of them share."""

import json
from collections.abc import Mapping, Sequence

from tenantry.objects.model import TENANT, Body, KubeObject, compact, kube_object

GROUP = "admissionregistration.k8s.io"
MANAGED = "tenantry-managed"
NAMESPACES = "tenantry-namespaces"
PODS = "tenantry-pods"
LIMITS = "tenantry-limits"

WORKLOADS = {
    "": ["pods", "replicationcontrollers"],
    "apps": ["daemonsets", "deployments", "replicasets", "statefulsets"],
    "batch": ["cronjobs", "jobs"],
}

# One policy serves many kinds, and without dyn() each field would be type-checked against each.
# A missing object is an empty map, so that `.?` can follow it.
OBJECTS = {
    "new": "dyn(object == null ? {} : dyn(object))",
    "old": "dyn(oldObject == null ? {} : dyn(oldObject))",
    "resource": "request.resource.resource",
    "subresource": "request.?subResource.orValue('')",
}


def literal(value: str | Sequence[str]) -> str:
    """Text as CEL, which reads JSON's escapes except for surrogate pairs."""
    return json.dumps(value, ensure_ascii=False)


def is_limited(annotation: str) -> str:
    return f"namespaceObject.metadata.?annotations[?{literal(annotation)}].hasValue()"


def listed(annotation: str, default: str = "") -> str:
    value = f"namespaceObject.metadata.?annotations[?{literal(annotation)}]"
    return f"{value}.orValue({literal(default)}).split(',').filter(entry, entry != '')"


def pod_spec(side: str) -> str:
    """Of the pod, or of the pods that the workload makes. `side` is `new` or `old`."""
    spec = f"variables.{side}.?spec"
    return (
        f"dyn({spec}.?jobTemplate.?spec.?template.?spec"
        f".or({spec}.?template.?spec).or({spec}).orValue({{}}))"
    )


def resources(group: str, names: Sequence[str], operations: str, scope: str = "Namespaced") -> Body:
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": list(names),
        "operations": operations.split(),
        "scope": scope,
    }


def limit(expression: str, message: str, detail: str = "") -> Body:
    """Refuses as Invalid: `pulumi preview` shows that, and hides Forbidden."""
    told = f"{literal(message + ': ')} + {detail}" if detail else ""
    return compact(expression=expression, message=message, messageExpression=told, reason="Invalid")


def found_and_allowed(found: str, allowed: str, key: str) -> str:
    """The detail of a message, from the names of two variables that hold lists."""
    return (
        f"string(variables.{found}[0]) + '; limits.{key} allows ' + "
        f"(size(variables.{allowed}) == 0 ? 'none' : variables.{allowed}.join(', '))"
    )


def policy(
    name: str,
    rules: Sequence[Body],
    variables: Mapping[str, str],
    validations: Sequence[Body],
    *,
    only_if: Mapping[str, str] | None = None,
    selector: str = "namespaceSelector",
) -> list[KubeObject]:
    """For tenants' namespaces. A variable costs nothing until a validation reads it."""
    of_a_tenant = {"matchExpressions": [{"key": TENANT, "operator": "Exists"}]}
    spec = compact(
        failurePolicy="Fail",
        matchConstraints={"resourceRules": list(rules), selector: of_a_tenant},
        matchConditions=_named(only_if or {}),
        variables=_named({**OBJECTS, **variables}),
        validations=list(validations),
    )
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        kube_object(f"{GROUP}/v1", "ValidatingAdmissionPolicy", name, spec=spec),
        kube_object(f"{GROUP}/v1", "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def _named(expressions: Mapping[str, str]) -> list[Body]:
    return [{"name": name, "expression": text} for name, text in expressions.items()]
