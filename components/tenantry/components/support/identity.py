"""Makes a stack remember the cluster of its first deploy, and refuse any other."""

import pulumi

from tenantry.components.support import urns
from tenantry.components.support.declared import this_run
from tenantry.components.support.engine import setting, stack_stamp
from tenantry.components.support.platform import CLUSTER_ID, HAS_SHARED
from tenantry.errors import Refusal
from tenantry.kube.identity import STASH, ClusterIdentity

_TWO_CLUSTERS = "this program deploys to two clusters; give each its own `urn_prefix`"


def require_remembered(cluster: ClusterIdentity, urn_prefix: str) -> None:
    """Refuses a cluster that is not the one in the state, or that of an earlier component."""
    run = this_run()
    if run.declared[urn_prefix].cluster_id not in (None, cluster.uid):
        raise Refusal(_TWO_CLUSTERS)
    remembered = (run.state.find(urns.STASH, urn_prefix + STASH) or {}).get("output")
    # Under release 0.1.0 a refused `destroy` dropped the stash, but not the stack's outputs.
    exported = run.state.find("pulumi:pulumi:Stack", stack_stamp().replace("/", "-")) or {}
    if not (remembered or urn_prefix) and HAS_SHARED in exported:
        remembered = exported.get(CLUSTER_ID)
    if remembered and not _was_rebuilt(cluster):
        cluster.require(remembered)


def remember(cluster: ClusterIdentity, urn_prefix: str) -> None:
    """Stores the cluster's UID in the state. A first deploy that is refused never gets here."""
    declared = this_run().declared[urn_prefix]
    if declared.cluster_id is None:
        declared.cluster_id = cluster.uid
        declared.stash = _stash(urn_prefix + STASH, cluster)


def require_remembered_namespace(cluster: ClusterIdentity, urn_prefix: str) -> None:
    """Refuses a namespace that is not the one in the state, or that of an earlier `Manifests`."""
    run = this_run()
    earlier = run.declared[urn_prefix].namespace_ids.get(cluster.namespace)
    if earlier and earlier[0] != cluster.uid:
        raise Refusal(_TWO_CLUSTERS)
    stash = run.state.find(urns.STASH, _namespace_stash(cluster, urn_prefix)) or {}
    if stash.get("output") and not _was_rebuilt(cluster):
        cluster.require(stash["output"])


def remember_namespace(cluster: ClusterIdentity, urn_prefix: str) -> pulumi.Resource:
    """Stores the UID of an app's namespace in the state, and returns the resource that has it."""
    known = this_run().declared[urn_prefix].namespace_ids
    if cluster.namespace not in known:
        stash = _stash(_namespace_stash(cluster, urn_prefix), cluster)
        known[cluster.namespace] = cluster.uid, stash
    return known[cluster.namespace][1]


def _namespace_stash(cluster: ClusterIdentity, urn_prefix: str) -> str:
    return f"{urn_prefix}{cluster.namespace}/tenantry-namespace-id"


def _stash(name: str, cluster: ClusterIdentity) -> pulumi.Resource:
    """Creates a resource that keeps its first UID, until the user names another."""
    if _was_rebuilt(cluster):
        options = pulumi.ResourceOptions(replace_on_changes=["input"])
    else:
        options = pulumi.ResourceOptions(ignore_changes=["input"])
    return pulumi.Stash(name, input=cluster.uid, opts=options)


def _was_rebuilt(cluster: ClusterIdentity) -> bool:
    """Whether the user has named this UID in the stack's settings, in place of the old one."""
    if cluster.namespace:
        return bool(cluster.uid) and cluster.uid in (setting("namespaceId") or "").split(",")
    return setting("clusterId") == cluster.uid
