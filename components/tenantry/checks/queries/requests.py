"""Reads an API request as people type it to `kubectl auth can-i`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tenantry.checks.isolation.powers import CLUSTER_RESOURCES
from tenantry.errors import BadInput
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import BUILT_IN_GROUPS, RBAC, is_crd
from tenantry.objects.lenient import text, texts
from tenantry.objects.model import KubeObject
from tenantry.objects.rules import Request, Rule, rules_in
from tenantry.spec.built_in import KINDS
from tenantry.text import did_you_mean, some

_VERBS = (
    *("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"),
    *("bind", "escalate", "impersonate", "approve", "sign", "attest", "use", "*"),
)
_URL_VERBS = ("get", "head", "post", "put", "patch", "delete", "options", "*")
_MEANT = {"read": "get", "describe": "get", "write": "update", "edit": "patch", "apply": "patch"}
# Only discovery tells these, so a test compares them with a real server's.
SHORT_NAMES = {
    "certificatesigningrequests": "csr",
    "componentstatuses": "cs",
    "configmaps": "cm",
    "cronjobs": "cj",
    "customresourcedefinitions": "crd crds",
    "daemonsets": "ds",
    "deployments": "deploy",
    "endpoints": "ep",
    "events": "ev",
    "horizontalpodautoscalers": "hpa",
    "ingresses": "ing",
    "ipaddresses": "ip",
    "limitranges": "limits",
    "namespaces": "ns",
    "networkpolicies": "netpol",
    "nodes": "no",
    "persistentvolumeclaims": "pvc",
    "persistentvolumes": "pv",
    "poddisruptionbudgets": "pdb",
    "pods": "po",
    "priorityclasses": "pc",
    "replicasets": "rs",
    "replicationcontrollers": "rc",
    "resourcequotas": "quota",
    "serviceaccounts": "sa",
    "services": "svc",
    "statefulsets": "sts",
    "storageclasses": "sc",
    "volumeattributesclasses": "vac",
}
# Beside `status` and `scale`, which many kinds have.
SUBRESOURCES = {
    "certificatesigningrequests": "approval",
    "namespaces": "finalize",
    "nodes": "checkpoint configz healthz log metrics pods proxy stats",
    "pods": "attach binding ephemeralcontainers eviction exec log portforward proxy resize",
    "serviceaccounts": "token",
    "services": "proxy",
}
_WITHOUT_STATUS = ("configmaps", "secrets", "serviceaccounts")
_WITHOUT_A_NAME = ("list", "watch", "create", "deletecollection")


class ResourceName(NamedTuple):
    """A resource, with the other words by which kubectl knows it."""

    group: str
    plural: str
    namespaced: bool = True
    aliases: tuple[str, ...] = ()


# RBAC has rules for these, though no API serves them.
_UNSERVED = (
    ResourceName("", "users", False, ("user",)),
    ResourceName("", "groups", False, ("group",)),
    ResourceName("certificates.k8s.io", "signers", False, ("signer",)),
)


def resources_in_files(rendering: Rendering) -> Iterator[ResourceName]:
    """Yields Kubernetes' own resources, and those of the cluster's CRDs and operators."""
    for kind in KINDS:
        aliases = (kind.kind.lower(), *SHORT_NAMES.get(kind.plural, "").split())
        yield ResourceName(kind.group, kind.plural, kind.namespaced, aliases)
    for obj in rendering.objects:
        if is_crd(obj.key):
            plural, _, group = obj.key.name.partition(".")
            spec = obj.body.get("spec")
            aliases = (text(spec, "names", "kind").lower(), *texts(spec, "names", "shortNames"))
            yield ResourceName(group, plural, text(spec, "scope") != "Cluster", aliases)
    for copy in rendering.copies:
        for crd in copy.operator.crds:
            yield ResourceName(crd.group, crd.plural, crd.namespaced, (crd.kind.lower(),))


def parse_request(
    verb: str,
    resource: str,
    name: str,
    namespace: str,
    served: Iterable[ResourceName],
    objects: Iterable[KubeObject],
) -> Request:
    """Turns what was typed into the request that the API server would authorize.

    `resource` is `TYPE`, `TYPE/NAME`, `TYPE/SUBRESOURCE`, `TYPE/NAME/SUBRESOURCE` or a URL's path.
    The roles among `objects` add to the verbs and resources that are known.
    """
    rules = [rule for obj in objects if obj.key.group == RBAC for rule in rules_in(obj)]
    if resource.startswith("/"):
        if name or namespace:
            raise BadInput(
                f"{resource} is a URL, which has no name and no namespace; leave them out"
            )
        return Request(_verb(verb, _URL_VERBS), url=resource)
    verb = _verb(verb, {*_VERBS, *(each for rule in rules if not rule.urls for each in rule.verbs)})
    typed, *rest = resource.split("/")
    found = _resource(typed.lower(), [*served, *_UNSERVED], rules)
    if len(rest) > (1 if name else 2) or "" in rest:
        raise BadInput(
            f'"{resource}" is not a resource; write it as secrets, secret/db or pods/exec'
        )
    if rest and not name and (len(rest) == 2 or rest[0] not in _subresources(found, rules)):
        name = rest.pop(0)
    if found[:2] == ("", "namespaces"):
        # A request for one Namespace counts as made inside it.
        name = namespace = name or ("" if verb in _WITHOUT_A_NAME else namespace)
    elif not found.namespaced and verb not in ("bind", "use"):
        namespace = ""
    return Request(verb, found.group, "/".join([found.plural, *rest]), namespace, name)


def _verb(typed: str, known: Collection[str]) -> str:
    if typed in known:
        return typed
    if typed.lower() in known:
        return typed.lower()
    remedy = f'did you mean "{_MEANT[typed]}"?' if typed in _MEANT else did_you_mean(typed, known)
    if typed in ("exec", "logs"):
        remedy = "ask for `create pods/exec`" if typed == "exec" else "ask for `get pods/log`"
    raise BadInput(f'"{typed}" is not a verb of RBAC; {remedy}')


def _resource(typed: str, served: Sequence[ResourceName], rules: Sequence[Rule]) -> ResourceName:
    """Finds `TYPE`, `TYPE.GROUP` or `TYPE.VERSION.GROUP` in what is served, or else in a rule."""
    if typed == "*":
        return ResourceName("*", "*")
    word, _, group = typed.partition(".")
    version, _, rest = group.partition(".")
    groups = (group, rest) if version[:1] == "v" and version[1:2].isdigit() else (group,)
    pairs = {
        (g, name.partition("/")[0])
        for rule in rules
        for g in rule.groups
        for name in rule.resources
    }
    in_rules = [
        ResourceName(*pair, pair not in CLUSTER_RESOURCES)
        for pair in sorted(pairs)
        if "*" not in pair
    ]
    for known in (served, in_rules):
        fitting: dict[str, ResourceName] = {}
        for each in known:
            if word in (each.plural, *each.aliases) and (not group or each.group in groups):
                fitting.setdefault(each.group, each)
        # As with kubectl, Kubernetes' own groups come first, and the core group before them.
        own = sorted(fitting.keys() & BUILT_IN_GROUPS)
        if own or len(fitting) == 1:
            return fitting[own[0] if own else next(iter(fitting))]
        if fitting:
            names = [f"{each.plural}.{each.group}" for each in fitting.values()]
            raise BadInput(f'several resources are called "{typed}"; choose from {some(names, 20)}')
    if "." in groups[-1] and groups[-1] not in {each.group for each in served}:
        return ResourceName(groups[-1], word)  # Rules with wildcards hold for it all the same.
    names = [
        f"{each.plural}.{each.group}".removesuffix(".") if group else each.plural for each in served
    ]
    raise BadInput(
        f'no resource "{typed}" is known; {did_you_mean(typed, set(names))}',
        "Write any other custom resource in full, as certificates.cert-manager.io.",
    )


def _subresources(resource: ResourceName, rules: Iterable[Rule]) -> set[str]:
    """Returns the words that, after a slash, mean a subresource and not an object's name."""
    found = set(SUBRESOURCES.get(resource.plural, "").split())
    if resource.plural not in _WITHOUT_STATUS:
        found |= {"status", "scale"}
    for rule in rules:
        if resource.group in rule.groups and resource.group not in ("", RBAC):
            named = (each.partition("/") for each in rule.resources)
            found |= {part for whole, _, part in named if whole == resource.plural}
    return found
