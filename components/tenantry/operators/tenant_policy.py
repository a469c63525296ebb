"""A ValidatingAdmissionPolicy of an operator's shared half, with its binding."""

from collections.abc import Iterator, Mapping, Sequence

from tenantry.objects.model import OPERATOR, TENANT, Body, KubeObject, compact, kube_object

_VERSION = "admissionregistration.k8s.io/v1"


def requests(
    group: str, resources: str, operations: str = "CREATE UPDATE", version: str = "*"
) -> Body:
    """`resources` and `operations` are separated by spaces."""
    return {
        "apiGroups": [group],
        "apiVersions": [version],
        "operations": operations.split(),
        "resources": resources.split(),
    }


def tenant_policy(
    name: str,
    matched: Sequence[Body],
    rules: Mapping[str, str],
    *,
    made_by: str = "",
    when: str = "",
    variables: Mapping[str, str] | None = None,
) -> Iterator[KubeObject]:
    """`rules` maps each refusal's message to the CEL that must hold, where `when` does.

    It covers the objects of the operator `made_by`, or else all that is in tenants' namespaces.
    """
    scope: Body = {
        "namespaceSelector": {"matchExpressions": [{"key": TENANT, "operator": "Exists"}]}
    }
    if made_by:
        scope = {"objectSelector": {"matchLabels": {OPERATOR: made_by}}}
    spec = compact(
        failurePolicy="Fail",
        matchConstraints={**scope, "resourceRules": list(matched)},
        matchConditions=[{"name": "applies", "expression": when}] if when else None,
        variables=[{"name": key, "expression": cel} for key, cel in (variables or {}).items()],
        # `pulumi preview` shows a refusal as Invalid, and hides one as Forbidden.
        validations=[
            {"expression": cel, "message": message, "reason": "Invalid"}
            for message, cel in rules.items()
        ],
    )
    yield kube_object(_VERSION, "ValidatingAdmissionPolicy", name, spec=spec)
    binding = {"policyName": name, "validationActions": ["Deny"]}
    yield kube_object(_VERSION, "ValidatingAdmissionPolicyBinding", name, spec=binding)
