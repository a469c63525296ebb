"""The policy that refuses to delete a deployed namespace, claim or volume not marked `delete`."""

from tenantry.objects.admission import policy
from tenantry.objects.model import APPLIED_AS, DECOMMISSION, MANAGED_BY, MANAGER, STACK, KubeObject
from tenantry.spec.distributions import Distribution

NEEDS_A_MARK = "tenantry deployed this object, and it holds data"


def data_policy(distribution: Distribution) -> list[KubeObject]:
    """Builds `tenantry-data`, which refuses to delete a deployed object that holds data.

    It covers namespaces, claims and volumes that are not marked `delete`, whoever asks: so it also
    stops kubectl, and `pulumi destroy` on any cluster.
    """
    metadata = "variables.old.metadata"
    variables = {
        "notes": f"{metadata}.?annotations.orValue({{}})",
        # A tenant's copy of one of our claims has the annotations of the original.
        "isOurs": (
            f"'{STACK}' in variables.notes && (!('{APPLIED_AS}' in variables.notes) || "
            f"variables.notes['{APPLIED_AS}'].endsWith("
            f"'/' + {metadata}.?namespace.orValue('') + '/' + {metadata}.name))"
        ),
        "isGoing": (
            f"has({metadata}.deletionTimestamp) || "
            "variables.resource == 'persistentvolumeclaims' && "
            "namespaceObject.status.phase == 'Terminating'"
        ),
    }
    is_marked = f"variables.notes[?'{DECOMMISSION}'].orValue('') == 'delete'"
    validation = {
        "expression": f"{is_marked} || !variables.isOurs || variables.isGoing",
        "message": f"{NEEDS_A_MARK}; to delete it, first annotate it {DECOMMISSION}=delete",
        "reason": "Forbidden",
    }
    kinds = "namespaces persistentvolumeclaims persistentvolumes"
    match = {
        "resourceRules": [
            policy.resource_rule("", kinds, "DELETE"),
            *policy.mirror_rules(distribution),
        ],
        "objectSelector": {"matchLabels": {MANAGED_BY: MANAGER}},
    }
    return policy.build("tenantry-data", match, [validation], policy.OBJECTS | variables)
