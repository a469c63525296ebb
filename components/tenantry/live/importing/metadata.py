"""Turns a Namespace's labels and annotations into settings."""

import re

from tenantry.live.importing.model import ImportNotes, Note, Settings
from tenantry.objects.live import LiveObject
from tenantry.objects.model import ENFORCE, MANAGED_BY
from tenantry.passwords import is_password, without_passwords
from tenantry.spec.names import POD_SECURITY, is_own_key
from tenantry.spec.tenant import POD_SECURITY_LEVELS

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
# An annotation that is left out stays in the cluster, so these err on the side of leaving it out.
_SECRET_WORDS = r"pass(?:word|wd|phrase)|token|secret|credential|webhook|[-_]key"
_SECRET_NAME = re.compile(rf"{_SECRET_WORDS}|dsn|key\Z", re.IGNORECASE)
_SECRET_VALUE = re.compile(
    rf"""(?:{_SECRET_WORDS}|apikey)s?["']?\s?[:=]  # An entry of JSON, YAML or a query
    | PRIVATE[ ]KEY
    | ://[^/\s@]{{1,200}}@  # A login, which may be a key alone
    | ://\S{{0,100}}(?:hook|/integrations?/)  # A chat's or a pager's URL is all that a sender needs
    """,
    re.IGNORECASE | re.VERBOSE,
)


def metadata_settings(namespace: LiveObject, notes: ImportNotes) -> Settings:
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
    """Whether an annotation's name, less its prefix, or its value suggests a credential."""
    is_known = without_passwords(value) != value or is_password(key, value)
    name = key.rpartition("/")[2]
    return bool(is_known or _SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def _pod_security(namespace: LiveObject, notes: ImportNotes) -> Settings:
    """Returns the level that is enforced, or else the one that the namespace is warned of."""
    subject, labels = str(namespace.key), namespace.labels
    given = [labels.get(POD_SECURITY + mode) for mode in ("warn", "audit")]
    warned = [level for level in POD_SECURITY_LEVELS[:-1] if level in given]
    level = labels.get(ENFORCE) or (warned[-1] if warned else None)
    if level not in POD_SECURITY_LEVELS:
        message = "has no Pod Security level, and gets the default one once it is enforced"
        notes.review.append(Note(subject, message))
        return {}
    if warned and POD_SECURITY_LEVELS.index(warned[0]) < POD_SECURITY_LEVELS.index(level):
        message = "is stricter than podSecurity, which a deploy sets for warn and audit too"
        notes.unexpressed.append(Note(f"{subject}, its level for warnings", message))
    if labels.get(f"{ENFORCE}-version", "latest") != "latest":
        message = "has no key in tenantry, and keeps the checks of later releases from applying"
        notes.unexpressed.append(Note(f"{subject}, label {ENFORCE}-version", message))
    return {("podSecurity",): level}
