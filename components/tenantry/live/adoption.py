"""Records what a Namespace had before its adoption, and gives its Pod Security back under audit."""

from tenantry.kube.client import Client
from tenantry.live import writes
from tenantry.objects.adoption import before_adoption, record_of
from tenantry.objects.audit import is_audited
from tenantry.objects.live import LiveObject
from tenantry.objects.model import BEFORE_ADOPTION, ENFORCE, MANAGER, KubeObject, kube_object
from tenantry.plan.lifecycle import is_namespace
from tenantry.plan.managers import writers

# A manager of its own, so that a deploy's apply leaves what it wrote.
_MANAGER = f"{MANAGER}-adoption"


def has_a_past(obj: KubeObject, live: LiveObject) -> bool:
    """Whether `keep_the_past` may have work to do before a tenant's Namespace is applied."""
    if not (obj.tenant and is_namespace(obj.key)):
        return False
    return not live.stack or (is_audited(obj) and not is_audited(live))


def keep_the_past(client: Client, obj: KubeObject, live: LiveObject) -> None:
    """Records a Namespace that is being adopted, or restores the level that an audit would drop."""
    labels, record = {}, live.annotations.get(BEFORE_ADOPTION)
    if not (live.stack or live.tenant):
        record = record_of(live, obj)
    elif is_audited(obj) and writers(live.body, ("metadata", "labels", ENFORCE)).deploy:
        labels = {k: v for k, v in before_adoption(live, "labels").items() if k == ENFORCE}
    if record and (labels or record != live.annotations.get(BEFORE_ADOPTION)):
        notes = {BEFORE_ADOPTION: record}
        kept = kube_object("v1", "Namespace", obj.key.name, labels=labels, annotations=notes)
        writes.apply(client, kept, kept.body, _MANAGER)
