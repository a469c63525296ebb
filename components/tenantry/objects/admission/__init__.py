"""Admission policies that keep tenants to their limits, and off what tenantry manages.

There are six, whatever the number of tenants. They read a namespace's limits from its annotations.
"""

from tenantry.objects.admission.data import data_policy
from tenantry.objects.admission.limits import limits_policy
from tenantry.objects.admission.managed import managed_policy, namespaces_policy
from tenantry.objects.admission.pods import pods_policy
from tenantry.objects.admission.priorities import priorities_policy
from tenantry.objects.model import KubeObject
from tenantry.spec.cluster import SharedSpec


def shared_policies(shared: SharedSpec) -> list[KubeObject]:
    """Builds tenantry's six admission policies, each with its binding."""
    distribution = shared.hosting().distribution
    return [
        *managed_policy(shared.platform_admins, distribution),
        *namespaces_policy(shared.platform_admins, distribution),
        *pods_policy(),
        *priorities_policy(),
        *limits_policy(),
        *data_policy(distribution),
    ]
