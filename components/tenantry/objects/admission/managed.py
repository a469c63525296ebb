"""The policies that keep tenants off what tenantry manages."""

from tenantry.objects.admission import policy, solver
from tenantry.objects.admission.policy import GROUP, WORKLOADS, literal
from tenantry.objects.allowances import SOLVER_LABEL
from tenantry.objects.model import (
    AUDIT,
    CONTROLLER,
    EDITABLE,
    ENFORCEMENT,
    MANAGED_BY,
    MANAGER,
    TENANT,
    Body,
    KubeObject,
)
from tenantry.objects.network import NAMESPACE_NAME
from tenantry.spec.access import Subjects
from tenantry.spec.distributions import Distribution, Writer

IS_MANAGED = "tenantry manages this object"
OUR_LABELS = "tenantry's labels are reserved"
OUR_NAMES = "tenantry's names are reserved"
BLOCKS_DELETION = "an owner reference may not block the deletion of what tenantry manages"
FOREIGN_PEERS = "a tenant's NetworkPolicy may name only pods of its own namespace"
NOT_A_SOLVER = "making or changing a pod with the label of cert-manager's solver is not allowed"
IS_MANAGED_NAMESPACE = "tenantry manages this namespace"

RESERVED_NAME = "^tenantry([-:]|$)"
ACCESS_KINDS = ["RoleBinding", "NetworkPolicy"]
"""The kinds whose deletion takes access away, so that no tenant may delay it."""

_MANAGED = "tenantry-managed"
_NAMESPACES = "tenantry-namespaces"
_USE_THE_FILES = "change it in the fleet's files"
_USE_NETWORK = (
    f"{FOREIGN_PEERS}; give each rule a podSelector, or list the peer under `network` in "
    "the fleet's files"
)
_KUBERNETES = (
    "request.userInfo.username.startsWith('system:serviceaccount:kube-system:') || "
    "request.userInfo.username.startsWith('system:node:') || "
    "request.userInfo.username in ['system:kube-controller-manager', 'system:kube-scheduler']"
)
_ADMIN = "variables.patchesPolicy || variables.updatesPolicy"
# No tenant holds a cluster-wide write, so whoever does is one of the platform's controllers.
_SHARED = "(variables.actsEverywhere || variables.patchesEverywhere)"


def managed_policy(admins: Subjects, distribution: Distribution) -> list[KubeObject]:
    """Builds `tenantry-managed`, which protects tenantry's objects, labels and names."""
    variables = {
        **_authorizer_variables(_MANAGED),
        **solver.VARIABLES,
        "isOurs": _is_ours("variables.old.?metadata.?labels.orValue({})"),
        "isCustom": (
            "request.resource.group.contains('.') && !request.resource.group.endsWith('.k8s.io')"
        ),
        "isWorkload": (
            f"request.resource.group in {literal([*WORKLOADS])} && variables.resource in "
            + literal(" ".join(WORKLOADS.values()).split())
        ),
        # What a controller derives from one of our objects often inherits its labels.
        "isOwned": "has(dyn(oldObject == null ? object : oldObject).metadata.ownerReferences)",
        "sameContent": _same_entries("variables.{}", "!(key in ['metadata', 'status'])"),
        "sameMarks": " && ".join(
            _same_entries(
                f"variables.{{}}.metadata.?{field}.orValue({{}})",
                f"(key.startsWith('tenantry/') || key == '{MANAGED_BY}')",
            )
            for field in ("labels", "annotations")
        ),
        "newLabels": _label_sets("new"),
        "oldLabels": _label_sets("old"),
    }
    by_shared = f"variables.isOwned && {_SHARED}"
    validations = [
        _forbid_unless(
            "!variables.isOurs"
            # A controller's pod comes back, so deleting it is how a tenant restarts it.
            " || request.operation == 'DELETE' && variables.resource == 'pods' && variables.isOwned"
            # A tenant's own copy of an operator writes finalizers and status.
            " || request.operation == 'UPDATE' && variables.isCustom && variables.sameContent && "
            + _same_metadata("labels", "annotations", "ownerReferences"),
            f"{IS_MANAGED}; {_USE_THE_FILES}",
            f"{by_shared} || request.operation == 'UPDATE' && variables.sameMarks && "
            f"(variables.isCustom || variables.sameContent) && {_SHARED}"
            # cert-manager may be told to add a challenge's path to the Ingress that it is for.
            " || request.operation == 'UPDATE' && variables.resource == 'ingresses' && "
            "variables.sameMarks && variables.isCertManager"
            + "".join(
                f" || {_is_by(w)}" for w in distribution.writers if w.resource != "namespaces"
            ),
        ),
        # A Scale has no labels, but shows its workload's selector.
        _forbid_unless(
            "variables.subresource != 'scale' || "
            f"!variables.old.?status.?selector.orValue('').contains('{CONTROLLER}=')",
            f"{IS_MANAGED}; {_USE_THE_FILES}",
        ),
        _forbid_unless(
            "variables.isOurs || variables.newLabels.all(labels, "
            f"{_claims_nothing('labels')} || labels in variables.oldLabels)",
            f"{OUR_LABELS}; remove {MANAGED_BY}: {MANAGER} and those that start with tenantry/",
            by_shared,
        ),
        _forbid_unless(
            f"request.operation != 'CREATE' || !{_is_our_name('variables.new.metadata.name')}",
            f'{OUR_NAMES}; choose one that does not start with "tenantry"',
            by_shared,
        ),
        # The solver's node port and NetworkPolicy lead to whichever pod has its label.
        _forbid_unless(
            f"!variables.isWorkload || request.operation == 'DELETE' || {policy.IS_AUDITED} || "
            f"!variables.newLabels.exists(labels, '{SOLVER_LABEL}' in labels) && "
            f"!(variables.resource == 'pods' && {solver.has_label('old')})",
            f"{NOT_A_SOLVER}; leave out {SOLVER_LABEL}",
            "variables.resource == 'pods' && "
            f"(variables.isForAChallenge || {solver.has_label('old')}) && {_SHARED}",
        ),
        # With a finalizer on the dependent, this would keep a revoked RoleBinding alive.
        _forbid_unless(
            f"{_blocks_no_deletion('variables.new')} && "
            # A StatefulSet's claims get the owners of their templates, which never change.
            "(request.operation != 'CREATE' || !variables.isWorkload || "
            "variables.new.?spec.?volumeClaimTemplates.orValue([])"
            f".all(claim, {_blocks_no_deletion('claim')}))",
            f"{BLOCKS_DELETION}; remove blockOwnerDeletion",
            _SHARED,
        ),
        # Under audit there is no default deny to undo, and `tenantry-limits` warns of it.
        _forbid_unless(f"{policy.IS_AUDITED} || {_adds_no_foreign_peer()}", _USE_NETWORK),
    ]
    conditions = {
        "not-trusted": _not_trusted(admins),
        # Tokens, evictions and bindings are not stored, and events are named after their subject.
        "stores-an-object": (
            "request.resource.resource != 'events' && "
            "(request.operation != 'CREATE' || request.?subResource.orValue('') == '')"
        ),
    }
    rules = [policy.resource_rule("*", "*/*", "CREATE UPDATE DELETE", scope="Namespaced")]
    match = {"resourceRules": rules, "namespaceSelector": policy.OF_A_TENANT}
    return policy.build(_MANAGED, match, validations, policy.OBJECTS | variables, conditions)


def namespaces_policy(admins: Subjects, distribution: Distribution) -> list[KubeObject]:
    """Builds `tenantry-namespaces`, which protects tenants' Namespace objects."""
    only_finalizers = (
        "request.operation == 'UPDATE' && variables.subresource == '' && "
        f"{_same_metadata('labels', 'annotations')} && "
        "variables.new.metadata.?ownerReferences.orValue([]).all(owner, "
        "owner in variables.old.metadata.?ownerReferences.orValue([]))"
    )
    message = f"{IS_MANAGED_NAMESPACE}; {_USE_THE_FILES}"
    names = "namespaces namespaces/status namespaces/finalize"
    rules = [policy.resource_rule("", names, "CREATE UPDATE DELETE", scope="Cluster")]
    rules += policy.mirror_rules(distribution)
    by_writers = " || ".join(_is_by(w) for w in distribution.writers if w.resource == "namespaces")
    validations = [_forbid_unless(f"{only_finalizers} && {_SHARED}", message, by_writers)]
    if account := distribution.mirror_account:
        # It is an admin, and older releases of it run no admission on the request that it serves.
        expression = f"request.operation != 'DELETE' || !({_is_account(account)})"
        message = f"{IS_MANAGED_NAMESPACE}, so it cannot be deleted as a project"
        validations.append({"expression": expression, "message": message, "reason": "Forbidden"})
    return policy.build(
        _NAMESPACES,
        # An objectSelector sees old and new labels. A namespaceSelector misses the label's removal.
        {"resourceRules": rules, "objectSelector": policy.OF_A_TENANT},
        validations,
        policy.OBJECTS | _authorizer_variables(_NAMESPACES),
        {"not-trusted": _not_trusted(admins)},
    )


def foreign_peers_warning() -> Body:
    """Builds the validation that, under audit, warns of a NetworkPolicy that would be refused."""
    is_ours = _is_ours("variables.new.?metadata.?labels.orValue({})")
    harmless = f"!({policy.IS_AUDITED}) || {_adds_no_foreign_peer()} || {is_ours}"
    return policy.limit(harmless, _USE_NETWORK)


def _forbid_unless(harmless: str, message: str, by_controller: str = "") -> Body:
    """Builds a validation that forbids a request unless it meets `harmless` or `by_controller`.

    Both are CEL. Whoever may edit the policy itself also passes. `harmless` comes first, so the
    authorizer is asked only about a request that would be refused.
    """
    expression = " || ".join(part for part in (harmless, _ADMIN, by_controller) if part)
    return {"expression": expression, "message": message, "reason": "Forbidden"}


def _is_account(account: str) -> str:
    """Returns CEL for whether the requester is the ServiceAccount `namespace/name`."""
    return f"request.userInfo.username == 'system:serviceaccount:{account.replace('/', ':')}'"


def _is_by(writer: Writer) -> str:
    """Returns CEL for whether a distribution's controller changes only what it is known to."""
    old_labels = "variables.old.metadata.?labels.orValue({})"
    is_free = f"key in {literal(list(writer.labels))}"
    if writer.audit_labels:
        is_audited = f"{old_labels}[?'{ENFORCEMENT}'].orValue('') == '{AUDIT}'"
        is_free += f" || key in {literal(writer.audit_labels)} && {is_audited}"
    parts = [
        _is_account(writer.account),
        f"request.operation == 'UPDATE' && variables.resource == '{writer.resource}'",
        _same_entries("variables.{}", f"!(key in {literal(['metadata', *writer.fields])})"),
        _same_metadata("ownerReferences", "finalizers"),
        _same_entries("variables.{}.metadata.?labels.orValue({})", f"!({is_free})"),
        _same_entries(
            "variables.{}.metadata.?annotations.orValue({})",
            f"!(key in {literal(writer.annotations)})",
        ),
    ]
    for key, value in writer.labels.items():
        given = f"variables.new.metadata.?labels[?'{key}'].orValue('{value}')"
        parts.append(f"{given} in ['{value}', string({old_labels}[?'{key}'].orValue(''))]")
    return " && ".join(parts)


def _not_trusted(admins: Subjects) -> str:
    """Returns CEL for whether the requester is neither Kubernetes itself nor a platform admin."""
    accounts = [f"system:serviceaccount:{a.replace('/', ':')}" for a in admins.service_accounts]
    trusted = [_KUBERNETES]
    if users := sorted({*admins.users, *accounts}):
        trusted.append(f"request.userInfo.username in {literal(users)}")
    if groups := sorted(set(admins.groups)):
        trusted.append(f"request.userInfo.?groups.orValue([]).exists(g, g in {literal(groups)})")
    return f"!({' || '.join(trusted)})"


def _authorizer_variables(name: str) -> dict[str, str]:
    """Returns variables for whether the requester may edit the policy `name`, or act cluster-wide.

    Each asks the authorizer one question, since an expression's cost limit covers only two.
    """
    this = f"authorizer.group('{GROUP}').resource('validatingadmissionpolicies').name('{name}')"
    everywhere = (
        "authorizer.group(request.resource.group).resource(request.resource.resource)"
        ".subresource(variables.subresource)"
    )
    return {
        "patchesPolicy": f"{this}.check('patch').allowed()",
        "updatesPolicy": f"{this}.check('update').allowed()",
        "actsEverywhere": f"{everywhere}.check(request.operation.lowerAscii()).allowed()",
        "patchesEverywhere": f"{everywhere}.check('patch').allowed()",
    }


def _is_ours(labels: str) -> str:
    """Returns CEL for whether labels are those of an object that only tenantry may change.

    The controller label is enough, as ReplicaSets and pods have only their template's labels.
    """
    return (
        f"'{CONTROLLER}' in {labels} || "
        f"{labels}[?'{MANAGED_BY}'].orValue('') == '{MANAGER}' && !('{EDITABLE}' in {labels})"
    )


def _claims_nothing(labels: str) -> str:
    """Returns CEL for whether a tenant may put these labels on an object.

    It may if none is tenantry's, or if they are those that tenantry gives this tenant's editable
    objects, since operators copy those.
    """
    return (
        f"{labels}[?'{MANAGED_BY}'].orValue('') != '{MANAGER}' && "
        f"!{labels}.exists(key, key.startsWith('tenantry/')) || "
        f"'{EDITABLE}' in {labels} && !('{CONTROLLER}' in {labels}) && "
        f"{labels}[?'{TENANT}'].orValue('') == namespaceObject.metadata.labels['{TENANT}']"
    )


def _is_our_name(name: str) -> str:
    """Returns CEL for whether a name is reserved for tenantry."""
    return f"{name}.matches('{RESERVED_NAME}')"


def _blocks_no_deletion(new: str) -> str:
    """Returns CEL for whether an object adds no owner reference that blocks a protected owner."""
    return (
        f"{new}.?metadata.?ownerReferences.orValue([]).all(owner, "
        "!owner.?blockOwnerDeletion.orValue(false) || "
        f"!({_is_our_name('owner.name')} || owner.kind in {ACCESS_KINDS}) || "
        "owner in variables.old.?metadata.?ownerReferences.orValue([]))"
    )


def _label_sets(side: str) -> str:
    """Returns CEL that lists the labels of the `new` or `old` object, and of its templates.

    The templates are a workload's, for pods, Jobs and claims.
    """
    this, spec = f"variables.{side}", f"variables.{side}.?spec"
    templates = (
        f"[{spec}.?template.orValue({{}}), {spec}.?jobTemplate.orValue({{}}), "
        f"{spec}.?jobTemplate.?spec.?template.orValue({{}})] + "
        f"{spec}.?volumeClaimTemplates.orValue([]) + {policy.pod_spec(this)}.?volumes.orValue([])"
        ".map(volume, volume.?ephemeral.?volumeClaimTemplate.orValue({}))"
    )
    return (
        f"([{this}] + (variables.isWorkload ? {templates} : []))"
        ".map(part, part.?metadata.?labels.orValue({}))"
    )


def _same_metadata(*fields: str) -> str:
    """Returns CEL for whether a request leaves these fields of `metadata` unchanged."""
    return " && ".join(
        f"variables.new.metadata.?{field} == variables.old.metadata.?{field}" for field in fields
    )


def _same_entries(side: str, wanted: str) -> str:
    """Returns CEL for whether a request leaves a map's entries unchanged.

    `side` is the map, with `{}` once in place of `new` or `old`. `wanted` picks entries by `key`.
    """
    new, old = (side.replace("{}", name, 1) for name in ("new", "old"))
    return (
        f"{new}.all(key, !{wanted} || key in {old} && {new}[key] == {old}[key]) && "
        f"{old}.all(key, !{wanted} || key in {new})"
    )


def _adds_no_foreign_peer() -> str:
    """Returns CEL for whether a request writes no NetworkPolicy with peers in other namespaces."""
    return (
        "variables.resource != 'networkpolicies' || "
        "request.resource.group != 'networking.k8s.io' || "
        "variables.new.?spec == variables.old.?spec || "
        f"{_peers_are_local('ingress', 'from')} && {_peers_are_local('egress', 'to')}"
    )


def _peers_are_local(direction: str, end: str) -> str:
    """Returns CEL for whether each NetworkPolicy rule has peers, and all in its own namespace.

    `direction` and `end` are `ingress` and `from`, or `egress` and `to`.
    """
    return (
        f"variables.new.?spec.?{direction}.orValue([]).all(rule, "
        f"size(rule[?'{end}'].orValue([])) > 0 && rule['{end}'].all(peer, !has(peer.ipBlock) && "
        "(!has(peer.namespaceSelector) || "
        f"peer.namespaceSelector.?matchLabels[?'{NAMESPACE_NAME}'].orValue('') == "
        "namespaceObject.metadata.name)))"
    )
