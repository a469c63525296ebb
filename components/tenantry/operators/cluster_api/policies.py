"""What the API server refuses, whoever asks, to keep clusters and credentials safe."""

from collections.abc import Iterator

from tenantry.objects.model import DECOMMISSION, KubeObject
from tenantry.operators.cluster_api.clouds import ACCOUNT, CONTROLLER_IDENTITY, IDENTITY_PREFIX
from tenantry.operators.cluster_api.crds import CONTROL_PLANE, CORE, INFRASTRUCTURE
from tenantry.operators.tenant_policy import requests, tenant_policy

_OURS = "clusterApi"


def policies() -> Iterator[KubeObject]:
    yield from _identities()
    yield from _deletion()
    yield from _cloud()
    yield from _account()


def _identities() -> Iterator[KubeObject]:
    """The provider makes an identity `default` that lends its own credential to any namespace."""
    reference = ".?spec.?identityRef"
    return tenant_policy(
        "tenantry-cluster-api-identities",
        [
            requests(INFRASTRUCTURE, "awsclusters rosanetworks rosaroleconfigs"),
            requests(CONTROL_PLANE, "awsmanagedcontrolplanes rosacontrolplanes"),
        ],
        {
            "tenants may not use the AWS provider's own credential; set spec.identityRef to the "
            "namespace's identity": (
                f"variables.unchanged || !(variables.kind in ['', '{CONTROLLER_IDENTITY}'])"
            ),
            "this AWS identity belongs to another namespace": (
                f"variables.unchanged || !variables.name.startsWith('{IDENTITY_PREFIX}') || "
                f"variables.name == '{IDENTITY_PREFIX}' + request.namespace"
            ),
        },
        variables={
            # A cluster older than the policy must still be able to drop its finalizers.
            "unchanged": f"oldObject != null && object{reference} == oldObject{reference}",
            "kind": f"object{reference}.?kind.orValue('')",
            "name": f"object{reference}.?name.orValue('')",
        },
    )


def _deletion() -> Iterator[KubeObject]:
    return tenant_policy(
        "tenantry-cluster-api-deletion",
        [requests(CORE, "clusters", "DELETE")],
        {
            "deleting a Cluster destroys its machines; first deploy it with decommission: delete": (
                f"oldObject.metadata.?annotations[?'{DECOMMISSION}'].orValue('') == 'delete'"
            )
        },
        made_by=_OURS,
    )


def _cloud() -> Iterator[KubeObject]:
    """With a new provider the Cluster would stay, while its old network was deleted."""
    holders = ("spec", "spec.?machineTemplate.?spec", "spec.?template.?spec")
    paths = [f"?{holder}.?infrastructureRef.?kind" for holder in holders]
    return tenant_policy(
        "tenantry-cluster-api-cloud",
        [
            requests(CORE, "clusters machinedeployments", "UPDATE", "v1beta2"),
            requests(CONTROL_PLANE, "kubeadmcontrolplanes", "UPDATE", "v1beta2"),
        ],
        {
            "a cluster cannot move to another cloud; add a new one, and decommission this one": (
                " && ".join(f"object.{path} == oldObject.{path}" for path in paths)
            )
        },
        made_by=_OURS,
    )


def _account() -> Iterator[KubeObject]:
    """In another account the provider would find no machines, and build the cluster anew."""
    account = f"metadata.?annotations[?'{ACCOUNT}'].orValue('')"
    infrastructure = (
        "awsclusters openstackclusters awsclusterroleidentities awsclusterstaticidentities"
    )
    return tenant_policy(
        "tenantry-cluster-api-account",
        [requests(INFRASTRUCTURE, infrastructure, "UPDATE"), requests("", "secrets", "UPDATE")],
        {
            "a credential cannot move to another account or project, as its clusters would be "
            "stranded; use another namespace, or remove the clusters and the credential first": (
                "variables.before == '' || variables.after in ['', variables.before]"
            )
        },
        made_by=_OURS,
        variables={"before": f"oldObject.{account}", "after": f"object.{account}"},
    )
