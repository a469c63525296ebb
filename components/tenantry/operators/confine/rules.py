"""Cuts a role's rules down to what a tenant may hold in its own namespace."""

from collections.abc import Iterable, Iterator, Sequence

from tenantry.kit import CLUSTER_SCOPED, RBAC, Body, Crd, Request, RuleSet, plural, rbac, rules_in

CLUSTER_WIDE = "cluster-scoped, so no RoleBinding grants it"
_BEYOND = "more than a tenant may hold"
WILDCARD = "a wildcard, narrowed to the usual namespaced kinds and the operator's own"

# Cluster-scoped resources that rules can name, beyond the kinds in CLUSTER_SCOPED.
_REVIEWS = {
    "authentication.k8s.io": "tokenreviews selfsubjectreviews userextras uids",
    "authorization.k8s.io": "subjectaccessreviews selfsubjectaccessreviews selfsubjectrulesreviews",
    "certificates.k8s.io": "signers",
    "policy": "podsecuritypolicies",
    "": "users groups",
}
# The verbs on cluster-scoped resources that the API server asks for in a namespace.
_ASKED_IN_A_NAMESPACE = {
    "namespaces": "get update patch delete",
    "clusterroles": "bind",
    "podsecuritypolicies": "use",
}
# What a wildcard stands for, in the groups where it would also cover what tenants must not hold.
_USUAL = {
    "": "configmaps endpoints events limitranges namespaces persistentvolumeclaims pods pods/exec "
    "pods/log replicationcontrollers resourcequotas secrets serviceaccounts services",
    "apps": "controllerrevisions daemonsets deployments deployments/scale replicasets "
    "statefulsets statefulsets/scale",
    "autoscaling": "horizontalpodautoscalers",
    "batch": "cronjobs jobs",
    "coordination.k8s.io": "leases",
    "discovery.k8s.io": "endpointslices",
    "events.k8s.io": "events",
    "networking.k8s.io": "ingresses networkpolicies",
    "policy": "poddisruptionbudgets",
    RBAC: "roles rolebindings",
}
# Writing these lifts a tenant's limits or undoes its default deny, which no tenant can accept.
_READ_ONLY = {
    ("", "resourcequotas"),
    ("", "limitranges"),
    ("cilium.io", "ciliumnetworkpolicies"),
    ("projectcalico.org", "networkpolicies"),
    ("crd.projectcalico.org", "networkpolicies"),
    ("crd.antrea.io", "networkpolicies"),
}
# Writing these is a risk that a tenant must accept, and a wildcard is no sign of a need for it.
_WRITTEN_BY_NAME_ONLY = {("", "endpoints"), ("discovery.k8s.io", "endpointslices")}
# On these, `*` would include bind, escalate and impersonate.
_PLAIN_VERBS = {(RBAC, "roles"), (RBAC, "rolebindings"), ("", "serviceaccounts")}


class Rights:
    """What a tenant may hold in its own namespace, given an operator's CRDs."""

    def __init__(self, crds: Sequence[Crd]) -> None:
        self.cluster_scoped = {(group, plural(kind)) for group, kind in CLUSTER_SCOPED}
        self.cluster_scoped |= {(g, name) for g in _REVIEWS for name in _REVIEWS[g].split()}
        self._known = {group: names.split() for group, names in _USUAL.items()}
        for crd in crds:
            if crd.namespaced:
                below = ("", "/status", "/finalizers", "/scale")
                self._known.setdefault(crd.group, []).extend(crd.plural + part for part in below)
            else:
                self.cluster_scoped.add((crd.group, crd.plural))
        self._mixed = {"*", *_USUAL, *(group for group, _ in self.cluster_scoped)}

    def confine(self, rule: Body) -> tuple[list[Body], list[tuple[str, Body]]]:
        """Splits an RBAC rule into the rules that a tenant may hold, and the rest with reasons."""
        if rule.get("nonResourceURLs"):
            return [], [(CLUSTER_WIDE, rule)]
        kept: dict[tuple[str, tuple[str, ...]], list[str]] = {}
        lost: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
        for group in rule.get("apiGroups", ()):
            for resource in rule.get("resources", ()):
                meant = [(group, resource)]
                if group == "*" or (resource.startswith("*") and group in self._mixed):
                    meant = list(self._expand_wildcard(group, resource))
                    reason = WILDCARD if meant else CLUSTER_WIDE if group != "*" else _BEYOND
                    lost.setdefault((reason, group, tuple(rule["verbs"])), []).append(resource)
                for one_group, one in meant:
                    is_named = (one_group, one) == (group, resource)
                    verbs, reason = self._allowed_verbs(one_group, one, rule, is_named)
                    if verbs:
                        kept.setdefault((one_group, verbs), []).append(one)
                    gone = tuple(verb for verb in rule["verbs"] if verb not in verbs)
                    if gone and is_named:
                        lost.setdefault((reason, group, gone), []).append(one)
        if not lost:
            return [rule], []

        def like(group: str, verbs: Sequence[str], resources: list[str]) -> Body:
            """Returns a copy of the rule with this API group, these verbs and these resources."""
            return {**rule, "apiGroups": [group], "resources": resources, "verbs": list(verbs)}

        return (
            [like(*key, resources) for key, resources in kept.items()],
            [(reason, like(group, verbs, names)) for (reason, group, verbs), names in lost.items()],
        )

    def never_granted(self, rule: Body) -> Iterator[Body]:
        """Yields the parts of an RBAC rule that have no effect through a RoleBinding."""
        for reason, part in self.confine(rule)[1]:
            if reason != CLUSTER_WIDE:
                continue
            if part.get("nonResourceURLs"):
                yield part
                continue
            for resource in part["resources"]:
                works = _ASKED_IN_A_NAMESPACE.get(resource.partition("/")[0], "").split()
                if verbs := [verb for verb in part["verbs"] if verb not in works]:
                    yield {**part, "resources": [resource], "verbs": verbs}

    def _expand_wildcard(self, group: str, resource: str) -> Iterator[tuple[str, str]]:
        """Yields each known namespaced group and resource that a wildcard covers."""
        for known_group in self._known if group == "*" else [group]:
            for name in self._known.get(known_group, ()):
                if resource in ("*", name, f"*/{name.partition('/')[2]}"):
                    yield known_group, name

    def _allowed_verbs(
        self, group: str, resource: str, rule: Body, is_named: bool
    ) -> tuple[tuple[str, ...], str]:
        """Returns a rule's verbs that a tenant may hold on a resource, and why the others go.

        `is_named` is false if the rule covers the resource only by a wildcard.
        """
        kind, verbs = (group, resource.partition("/")[0]), rule["verbs"]
        if (group, resource) == ("", "namespaces") and not rule.get("resourceNames"):
            # A RoleBinding grants this for its own Namespace. A write would let it relabel that.
            most, reason = "get", CLUSTER_WIDE
        elif kind in self.cluster_scoped:
            most, reason = "", CLUSTER_WIDE
        elif kind in _READ_ONLY or (kind in _WRITTEN_BY_NAME_ONLY and not is_named):
            most, reason = rbac.READ, _BEYOND
        elif kind in _PLAIN_VERBS:
            most, reason = rbac.WRITE, _BEYOND
        else:
            return tuple(verbs), ""
        return tuple(verb for verb in most.split() if verb in verbs or "*" in verbs), reason


class Allowed:
    """What some rules allow, for any number of questions."""

    def __init__(self, rules: Iterable[Body]) -> None:
        own = list(rules_in(rbac.cluster_role("any", rules)))
        self._by_name = RuleSet(own)
        self._for_any_name = RuleSet(rule._replace(names=()) for rule in own)

    def includes(self, verbs: str, group: str, resources: str, name: str = "") -> bool:
        """Whether any of the verbs is allowed on any of the resources, each separated by spaces.

        Without a `name`, a rule for only some objects counts too.
        """
        index = self._by_name if name else self._for_any_name
        return any(
            index.allows(Request(verb, group, resource, name=name))
            for verb in verbs.split()
            for resource in resources.split()
        )


def allows(rules: Sequence[Body], verbs: str, group: str, resources: str, name: str = "") -> bool:
    """Asks some rules one question, as `Allowed.includes` does."""
    return Allowed(rules).includes(verbs, group, resources, name)


def describe_rule(rule: Body) -> str:
    """Words a rule for a note, as in `get, list on nodes`."""
    names = list(rule.get("nonResourceURLs", ()))
    for group in rule.get("apiGroups", ()):
        names += [f"{name}.{group}" if group else name for name in rule.get("resources", ())]
    return f"{', '.join(rule['verbs'])} on {', '.join(names)}"
