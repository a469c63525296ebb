"""The policy that holds claims, Services, Ingresses and routes to their namespace's limits."""

from collections.abc import Mapping

from tenantry.objects import allowances
from tenantry.objects.admission import hosts, policy, solver
from tenantry.objects.admission.managed import foreign_peers_warning
from tenantry.objects.model import KubeObject

BAD_STORAGE_CLASS = "this storage class is not allowed"
BAD_INGRESS_CLASS = "this ingress class is not allowed"
BAD_HOSTNAME = "this hostname is not allowed"
BAD_SERVICE_TYPE = "this service type is not allowed"
BAD_EXTERNAL_IP = "this external IP is not allowed"


def limits_policy() -> list[KubeObject]:
    """Builds `tenantry-limits`, which holds claims, Services, Ingresses and routes to `limits`.

    It reads each limit from an annotation of the namespace.
    """
    variables = policy.OBJECTS | solver.VARIABLES
    validations = []

    def add_limit(
        key: str,
        message: str,
        used: Mapping[str, str],
        test: str = "",
        when: str = "",
        keeps: str = "true",
    ) -> None:
        """Adds the validation that holds objects to `limits.<key>`. The last four are CEL.

        `used` lists the values in OBJECT, by resources that spaces separate. Each `value` must be
        an entry of the limit, or meet `test`. With `when`, the limit applies only where that is
        true. An update may keep the values that the object had, if it meets `keeps`.
        """
        annotation = allowances.ANNOTATIONS[key]
        values = "".join(f"{_is_one_of(names)} ? dyn({cel}) : " for names, cel in used.items())
        new, old = (f"{values}[]".replace("OBJECT", f"variables.{side}") for side in ("new", "old"))
        variables[key] = policy.listed(
            annotation, ",".join(allowances.DEFAULTS.get(annotation, ()))
        )
        variables[f"{key}Used"] = new
        # What an object had before stays, so that its finalizers can still be removed.
        variables[f"{key}Before"] = f"oldObject != null && ({keeps}) ? ({old}) : []"
        allowed = " || ".join(filter(None, (policy.is_among("value", key), test)))
        variables[f"{key}Refused"] = (
            f"variables.{key}Used == variables.{key}Before ? [] : "
            f"variables.{key}Used.filter(value, !({allowed} || value in variables.{key}Before))"
        )
        skipped = [f"!({_is_one_of(' '.join(used))})", *([f"!({when})"] if when else [])]
        expression = " || ".join([*skipped, f"size(variables.{key}Refused) == 0"])
        detail = policy.found_and_allowed(f"{key}Refused", key, key)
        validations.append(policy.limit(expression, message, detail))

    add_limit(
        "storageClasses",
        BAD_STORAGE_CLASS,
        {"persistentvolumeclaims": _class_names("storageClassName", allowances.OLD_STORAGE_CLASS)},
        when=policy.is_limited(allowances.STORAGE_CLASSES),
    )
    add_limit(
        "ingressClasses",
        BAD_INGRESS_CLASS,
        {"ingresses": _class_names("ingressClassName", allowances.OLD_INGRESS_CLASS)},
        when=policy.is_limited(allowances.INGRESS_CLASSES),
    )
    add_limit(
        "serviceTypes",
        BAD_SERVICE_TYPE,
        {"services": "[OBJECT.spec.type]"},
        _IS_THE_SOLVERS_TYPE,
        keeps=_LEAVES_A_SOLVER_ALONE,
    )
    add_limit(
        "externalIPs",
        BAD_EXTERNAL_IP,
        {"services": "OBJECT.spec.?externalIPs.orValue([])"},
        "isIP(string(value)) && "
        "variables.externalIPs.exists(entry, cidr(entry).containsIP(string(value)))",
    )
    variables |= hosts.VARIABLES
    add_limit(
        "hostnames",
        BAD_HOSTNAME,
        hosts.USED,
        hosts.MATCHES_A_WILDCARD,
        keeps=hosts.KEEPS_ITS_PARENTS,
    )
    validations.append(foreign_peers_warning())
    rules = [
        policy.resource_rule("", "persistentvolumeclaims services", scope="Namespaced"),
        policy.resource_rule("networking.k8s.io", "ingresses networkpolicies", scope="Namespaced"),
        *hosts.RULES,
    ]
    match = {"resourceRules": rules, "namespaceSelector": policy.OF_A_TENANT}
    return policy.build("tenantry-limits", match, validations, variables)


# cert-manager's solver has a NodePort unless its Issuer asks for a ClusterIP.
_IS_THE_SOLVERS_TYPE = (
    "value in ['NodePort', 'ClusterIP'] && "
    f"variables.new.spec.?selector[?'{allowances.SOLVER_LABEL}'].hasValue() && variables.isSolver"
)
# Otherwise a tenant could point the solver's node port at its own pods, or keep it for good.
_LEAVES_A_SOLVER_ALONE = (
    f"!{solver.has_label('old')} || {solver.has_label('new')} && "
    "variables.new.spec == variables.old.spec && "
    "variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences"
)


def _is_one_of(resources: str) -> str:
    """Returns CEL for whether the request is for one of these resources, which spaces separate."""
    return f"variables.resource in {resources.split()}"


def _class_names(field: str, annotation: str) -> str:
    """Returns CEL that lists the storage or ingress class in a spec's field and an annotation.

    Both are listed, since either may win. If neither names a class, the entries are `NO_CLASS`.
    """
    named, old = f"OBJECT.spec.?{field}", f"OBJECT.metadata.?annotations[?'{annotation}']"
    return (
        f"[{named}.or({old}), {old}.or({named})].map(name, name.orValue('') == '' ? "
        f"'{allowances.NO_CLASS}' : string(name.value()))"
    )
