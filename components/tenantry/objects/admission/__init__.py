"""Admission policies that keep tenants to their limits, and off what tenantry manages.

There are six, whatever the number of tenants. They read a namespace's limits from its annotations.
"""

from tenantry.objects.admission.data import data_policy
from tenantry.objects.admission.limits import limits_policy
from tenantry.objects.admission.managed import managed_policy, namespaces_policy
from tenantry.objects.admission.pods import pods_policy
from tenantry.objects.admission.policy import warning_under_audit
from tenantry.objects.admission.priorities import priorities_policy
from tenantry.objects.model import KubeObject
from tenantry.spec.cluster import SharedSpec


def shared_policies(shared: SharedSpec) -> list[KubeObject]:
    """Builds tenantry's six admission policies, with their bindings.

    Those for `limits` only warn under audit. Those that guard tenantry's own objects always deny.
    """
    distribution = shared.hosting().distribution
    return [
        *managed_policy(shared.platform_admins, distribution),
        *namespaces_policy(shared.platform_admins, distribution),
        *warning_under_audit(pods_policy()),
        *warning_under_audit(priorities_policy()),
        *warning_under_audit(limits_policy()),
        *data_policy(distribution),
    ]
