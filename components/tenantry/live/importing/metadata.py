"""Turns a Namespace's labels and annotations into settings."""

import re

from tenantry.live.importing.model import Note, Notes, Settings
from tenantry.objects.live import LiveObject
from tenantry.objects.model import ENFORCE, MANAGED_BY
from tenantry.passwords import is_password, without_passwords
from tenantry.spec.names import is_own_key
from tenantry.spec.tenant import POD_SECURITY_LEVELS

_POD_SECURITY = "pod-security.kubernetes.io/"
# The keys in which controllers and deploy tools keep their own records. A deploy leaves them be.
_CONTROLLERS = re.compile(
    r"""(?:.*\.)?(?:
        (?:capsule\.clastix\.io|projectcapsule\.dev|hnc\.x-k8s\.io|cattle\.io|operatorgroup\.uid)/
      | (?:kubectl\.kubernetes\.io|helm\.sh|argocd\.argoproj\.io|toolkit\.fluxcd\.io|k14s\.io)/
      | (?:config\.k8s\.io|config\.kubernetes\.io|configmanagement\.gke\.io|configsync\.gke\.io)/
      | operators\.coreos\.com/ | operatorgroup/ | kyverno\.io/
      | openshift\.io/(?:sa\.scc\.|requester|MinimallySufficient|validated-scc)
    ) | .*last-applied""",
    re.VERBOSE,
)
_DEPLOY_TOOLS = (
    MANAGED_BY,
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "configmanagement.gke.io/managed",
)
_CREDENTIAL = re.compile(r"(?:password|token|secret|api-?key|webhook(?:-?url)?)\Z", re.IGNORECASE)


def metadata_settings(namespace: LiveObject, notes: Notes) -> Settings:
    """Returns the labels and annotations that people set, and the Pod Security level."""
    subject = str(namespace.key)
    settings = _pod_security(namespace, notes)
    for field, entries in (("labels", namespace.labels), ("annotations", namespace.annotations)):
        for key, value in sorted(entries.items()):
            if is_own_key(key) or _CONTROLLERS.match(key):
                continue
            if field == "annotations" and _may_be_secret(key, value):
                message = "may hold a credential, which does not belong in a file"
                notes.unexpressed.append(Note(f"{subject}, annotation {key}", message))
            else:
                settings[field, key] = value
    keys = namespace.labels | namespace.annotations
    if parent := keys.get("hnc.x-k8s.io/subnamespace-of"):
        message = "is deleted by HNC along with its SubnamespaceAnchor, so keep that anchor"
        notes.review.append(Note(f"{subject} (below {parent})", message))
    elif any(key in keys for key in _DEPLOY_TOOLS):
        message = "is deployed by another tool too; have that let go of it without deleting it"
        notes.review.append(Note(subject, message))
    return settings


def _may_be_secret(key: str, value: str) -> bool:
    has_login = without_passwords(value) != value
    return has_login or is_password(key, value) or _CREDENTIAL.search(key) is not None


def _pod_security(namespace: LiveObject, notes: Notes) -> Settings:
    """Returns the level that is enforced, or else the one that the namespace is warned of."""
    subject, labels = str(namespace.key), namespace.labels
    given = [labels.get(_POD_SECURITY + mode) for mode in ("warn", "audit")]
    warned = [level for level in POD_SECURITY_LEVELS[:-1] if level in given]
    level = labels.get(ENFORCE) or (warned[-1] if warned else None)
    if level not in POD_SECURITY_LEVELS:
        message = "has no Pod Security level, and gets the default one once it is enforced"
        notes.review.append(Note(subject, message))
        return {}
    if warned and POD_SECURITY_LEVELS.index(warned[0]) < POD_SECURITY_LEVELS.index(level):
        message = "is stricter than podSecurity, which a deploy sets for warn and audit too"
        notes.unexpressed.append(Note(f"{subject}, its level for warnings", message))
    return {("podSecurity",): level}
