"""The record of the labels and annotations that a Namespace had before tenantry adopted it.

An apply overwrites a value for good, so only this record can bring it back.
"""

import json

from tenantry.objects.lenient import text_map
from tenantry.objects.model import BEFORE_ADOPTION, KubeObject
from tenantry.objects.network import NAMESPACE_NAME

FIELDS = ("labels", "annotations")
_NOT_SETTINGS = (NAMESPACE_NAME, "kubectl.kubernetes.io/last-applied-configuration", "tenantry/")
_LONGEST = 2048


def record_of(live: KubeObject, rendered: KubeObject) -> str:
    """Writes the record of a live Namespace. A long value is in it only if it is overwritten."""
    record = {}
    for field in FIELDS:
        ours = text_map(rendered.body, "metadata", field)
        record[field] = {
            key: value
            for key, value in text_map(live.body, "metadata", field).items()
            if not key.startswith(_NOT_SETTINGS) and (key in ours or len(value) <= _LONGEST)
        }
    return json.dumps(record, sort_keys=True, separators=(",", ":"))


def before_adoption(namespace: KubeObject, field: str) -> dict[str, str]:
    """Reads a live Namespace's former `labels` or `annotations`. With no record, there are none."""
    try:
        return text_map(json.loads(namespace.annotations.get(BEFORE_ADOPTION, "{}")), field)
    except ValueError:
        return {}
