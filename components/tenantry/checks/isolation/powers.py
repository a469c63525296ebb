"""Works out what a role's rules let their holder do, in one namespace or cluster-wide."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tenantry.checks.isolation.authorizer import ANY_NAME
from tenantry.objects.kinds import BUILT_IN_GROUPS, CLUSTER_SCOPED, RBAC
from tenantry.objects.rbac import READ
from tenantry.objects.rules import Request, Rule
from tenantry.text import some

GroupResource = tuple[str, str]

_WRITE = "create update patch"
_ANY_WRITE = f"{_WRITE} delete deletecollection"
_AUTHENTICATION = "authentication.k8s.io"
_CERTIFICATES = "certificates.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"
_SELF_REVIEWS = {
    ("authentication.k8s.io", "selfsubjectreviews"),
    ("authorization.k8s.io", "selfsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectrulesreviews"),
}
_REVIEWS = {
    ("authentication.k8s.io", "tokenreviews"),
    ("authorization.k8s.io", "subjectaccessreviews"),
}
_EVENTS = {("", "events"), ("events.k8s.io", "events")}


def resource_of_kind(kind: str) -> str:
    """Returns a built-in kind's plural name, as in `storageclasses`."""
    name = kind.lower()
    return f"{name[:-1]}ies" if name.endswith("y") else name + ("es" if name[-1] == "s" else "s")


# The cluster-scoped resources. Each is paired with every built-in group, because a rule with
# several groups also names pairs that do not exist.
CLUSTER_RESOURCES = frozenset(
    {(group, resource_of_kind(kind)) for group in BUILT_IN_GROUPS for _, kind in CLUSTER_SCOPED}
    | {("metrics.k8s.io", "nodes"), *_SELF_REVIEWS, *_REVIEWS}
)


class SensitiveRight(NamedTuple):
    """Verbs and resources, separated by spaces, of which any pair has the same harmful effect."""

    effect: str
    group: str
    resources: str
    verbs: str


class Power(NamedTuple):
    """A rule, and what it lets its holder do."""

    rule: Rule
    action: str
    effect: str = ""


_RUN = "run code as any ServiceAccount"
# Over a WebSocket, exec and attach are a `get`.
EXEC = (SensitiveRight("run code in any pod", "", "pods/exec pods/attach", "create get"),)
PODS = (
    SensitiveRight(_RUN, "", "pods replicationcontrollers", _WRITE),
    SensitiveRight(_RUN, "apps", "deployments daemonsets replicasets statefulsets", _WRITE),
    SensitiveRight(_RUN, "batch", "jobs cronjobs", _WRITE),
    SensitiveRight("run code in any pod", "", "pods/ephemeralcontainers", "update patch"),
    *EXEC,
)
KUBELET = (
    SensitiveRight("run code in any pod, unseen by admission", "", "nodes/proxy", "get create"),
)
SECRETS = (SensitiveRight("read ServiceAccount tokens", "", "secrets", READ),)
TOKENS = (
    SensitiveRight("get a ServiceAccount's token", "", "serviceaccounts/token", "create"),
    SensitiveRight("act as a ServiceAccount", "", "serviceaccounts", "impersonate"),
    SensitiveRight(
        "act as a ServiceAccount", _AUTHENTICATION, "serviceaccounts", "impersonate:serviceaccount"
    ),
)
ANY_ACCOUNT = PODS + SECRETS
"""The rights that give their holder every ServiceAccount of a namespace."""
IMPERSONATE = (
    SensitiveRight("act as someone else", "", "users groups", "impersonate"),
    SensitiveRight("act as someone else", _AUTHENTICATION, "users groups", "impersonate:user-info"),
)
RELABEL = (
    SensitiveRight(
        "relabel the Namespace, to turn Pod Security off or match others' NetworkPolicies",
        "",
        "namespaces namespaces/status namespaces/finalize",
        "patch update",
    ),
    SensitiveRight("delete the Namespace with all its data", "", "namespaces", "delete"),
)
ESCALATE = (SensitiveRight("write any right into a role", RBAC, "roles", "escalate"),)
ESCALATE_CLUSTER_ROLES = (
    SensitiveRight("write any right into a role", RBAC, "clusterroles", "escalate"),
)
BIND = (SensitiveRight("take rights that it does not hold", RBAC, "clusterroles roles", "bind"),)
QUOTA = (
    SensitiveRight(
        "lift the quota", "", "resourcequotas resourcequotas/status", "update patch delete"
    ),
    SensitiveRight("lift the quota", "", "resourcequotas", "deletecollection"),
)
_REDIRECT = "point a Service at another tenant's pods"
ENDPOINTS = (
    SensitiveRight(_REDIRECT, "", "endpoints", _WRITE),
    SensitiveRight(_REDIRECT, "discovery.k8s.io", "endpointslices", _WRITE),
    SensitiveRight(_REDIRECT, "", "pods/status services/status", "update patch"),
)
# No admission policy of ours limits what a network plugin's own policies allow.
PLUGIN_POLICIES = tuple(
    SensitiveRight("undo the default deny", group, resource, _WRITE)
    for group, resource in (
        ("cilium.io", "ciliumnetworkpolicies"),
        ("projectcalico.org", "networkpolicies"),
        ("crd.projectcalico.org", "networkpolicies"),
        ("crd.antrea.io", "networkpolicies"),
    )
)
# The harmful writes in a namespace that `admin` lacks, and that nothing above covers.
BEYOND_ADMIN = (
    SensitiveRight("put a pod on any node", "", "bindings", "create"),
    SensitiveRight("put a pod on any node", "", "pods/binding", "create"),
    SensitiveRight("have pods made that admission trusts", "apps", "controllerrevisions", _WRITE),
    SensitiveRight("steer other tenants' pods", "storage.k8s.io", "csistoragecapacities", _WRITE),
)
_NODE_DATA = (
    SensitiveRight("read about other tenants' pods", "", "nodes/stats nodes/metrics", "get"),
)
_TAKEOVER = (
    *IMPERSONATE,
    SensitiveRight(
        "act as a node, and read its pods' Secrets",
        _AUTHENTICATION,
        "nodes",
        "impersonate:arbitrary-node impersonate:associated-node",
    ),
    *ESCALATE_CLUSTER_ROLES,
    *ESCALATE,
    *BIND,
    *KUBELET,
    SensitiveRight("read the nodes' files and pods", "", "nodes/log nodes/pods", "get"),
    SensitiveRight("copy any container's memory", "", "nodes/checkpoint", "create"),
    SensitiveRight("mount any node's disk or tenant's volume", "", "persistentvolumes", _WRITE),
    SensitiveRight("attract or evict other tenants' pods", "", "nodes nodes/status", _ANY_WRITE),
    SensitiveRight(
        "issue client certificates in others' names",
        _CERTIFICATES,
        "certificatesigningrequests/approval",
        "update patch",
    ),
    SensitiveRight(
        "issue client certificates in others' names", _CERTIFICATES, "signers", "approve sign"
    ),
    SensitiveRight(
        "read or alter every object that is admitted",
        _ADMISSION,
        "mutatingwebhookconfigurations validatingwebhookconfigurations "
        "mutatingadmissionpolicies mutatingadmissionpolicybindings",
        _ANY_WRITE,
    ),
    SensitiveRight(
        "turn the admission policies off",
        _ADMISSION,
        "validatingadmissionpolicies validatingadmissionpolicybindings",
        _ANY_WRITE,
    ),
    SensitiveRight("change who may do what", RBAC, "clusterroles clusterrolebindings", _ANY_WRITE),
    SensitiveRight(
        "destroy or intercept every tenant's custom resources",
        "apiextensions.k8s.io",
        "customresourcedefinitions",
        _ANY_WRITE,
    ),
    SensitiveRight("intercept an API", "apiregistration.k8s.io", "apiservices", _ANY_WRITE),
    *RELABEL,
    *PODS,
    *SECRETS,
    *TOKENS,
    SensitiveRight(
        "connect to any pod, past NetworkPolicies",
        "",
        "pods/portforward pods/proxy services/proxy",
        "get create",
    ),
)


def find_powers(rules: Iterable[Rule], rights: Sequence[SensitiveRight]) -> Iterator[Power]:
    """Yields each rule that gives one of the rights, even for some names only, with its effect."""
    for rule in rules:
        if power := _first_power(rule, rights):
            yield power


def _first_power(rule: Rule, rights: Sequence[SensitiveRight]) -> Power | None:
    """Returns a rule with the effect of the first of the rights that it gives, or None."""
    for right in rights:
        verb = next(filter(rule.has_verb, right.verbs.split()), None)
        for resource in right.resources.split() if verb else ():
            if rule.has_resource(right.group, resource):
                return Power(rule, f"{verb} {resource}{_show_resource_names(rule)}", right.effect)
    return None


def accounts_named(rule: Rule) -> tuple[str, ...]:
    """Returns the only ServiceAccounts that a rule for acting as one gives, or () for them all."""
    return () if any(find_powers([rule], ANY_ACCOUNT)) else rule.names


def describe(rule: Rule) -> str:
    """Words a rule briefly, as in `get, list secrets named db`."""
    verbs = "every verb on" if "*" in rule.verbs else some(rule.verbs)
    things = "every resource" if "*" in rule.resources else some(rule.resources or rule.urls)
    if "*" in rule.resources and "*" not in rule.groups:
        things += " of " + some([group or "the core group" for group in rule.groups])
    return f"{verbs} {things}{_show_resource_names(rule)}"


def _show_resource_names(rule: Rule) -> str:
    return f" named {some(rule.names)}" if rule.names else ""


def resources_of(rule: Rule) -> set[GroupResource]:
    """Returns each pair of group and resource that a rule names, without subresources."""
    return {(group, name.partition("/")[0]) for group in rule.groups for name in rule.resources}


def without_constraints(rules: Iterable[Rule]) -> Iterator[Rule]:
    """Yields rules without their `impersonate-on:` verbs, which allow nothing alone.

    Those say what may be done under an identity that an `impersonate:` verb gives. The proof takes
    that identity as held in full.
    """
    for rule in rules:
        if verbs := tuple(verb for verb in rule.verbs if not verb.startswith("impersonate-on:")):
            yield rule._replace(verbs=verbs)


def only_reads(rule: Rule) -> bool:
    """Says whether a rule has no verbs other than get, list and watch."""
    return set(rule.verbs).issubset(READ.split())


def worst_cluster_wide(
    rules: Sequence[Rule], cluster_scoped: frozenset[GroupResource]
) -> tuple[str, Power] | None:
    """Returns the worst that these rules allow if bound cluster-wide, or None if it is harmless.

    The result is the kind of finding, and the rule with its effect.
    """
    for rule in rules:
        if rule.allows(Request("*", "*", "*", name=ANY_NAME)):
            return "takeover", Power(rule, describe(rule), "do anything")
    for power in find_powers(rules, _TAKEOVER):
        return "takeover", power
    writes = [r for r in rules if not only_reads(r) and (r.urls or resources_of(r) - _SELF_REVIEWS)]
    for rule in writes:
        if resources_of(rule) - cluster_scoped - _EVENTS:
            return "takeover", Power(rule, describe(rule), "change other tenants' objects")
    for rule in writes:
        return "cluster-write", Power(rule, describe(rule), "write")
    for power in find_powers(rules, _NODE_DATA):
        return "cluster-read", power
    for rule in rules:
        if rule.verbs and resources_of(rule) - cluster_scoped:
            return "cluster-read", Power(rule, describe(rule), "read other tenants' objects")
        if rule.verbs and any(map(rule.has_url, ("/logs/", "/debug/pprof/"))):
            return "cluster-read", Power(rule, describe(rule), "read the API server's internals")
    return None
