"""The proof for tenants' manifests, which RBAC does not limit because the platform applies them."""

from collections.abc import Iterable, Iterator

from tenantry.checks.isolation import network
from tenantry.checks.isolation.ledger import Ledger
from tenantry.checks.isolation.network import Traffic
from tenantry.checks.isolation.own_policies import OtherEnds, overruled, reopened
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.errors import Problem, SpecPath
from tenantry.objects.closed_pods import closed_pods
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import dig, is_crd, is_custom
from tenantry.objects.lenient import is_manifest, maps, path_in, text, texts
from tenantry.objects.model import TENANT, KubeObject
from tenantry.objects.network import NAMESPACE_NAME
from tenantry.objects.selectors import Selector, includes, label_in

# Network plugins' own policies add to NetworkPolicies, or override them.
_PLUGIN_GROUPS = (
    "cilium.io",
    "projectcalico.org",
    "crd.projectcalico.org",
    "crd.antrea.io",
    "policy.networking.k8s.io",
)


def judge_manifests(rendering: Rendering, tenancy: Tenancy, ledger: Ledger) -> None:
    """Refuses tenants' manifests that open the network, fail to close it, or redirect a Service.

    It warns of a kind with no CRD, and of a network plugin's policy in an add-on.
    """
    known = _kinds_with_crds(rendering)
    traffic = Traffic(rendering.objects, rendering.spec)
    closed, other_ends = closed_pods(rendering.objects), OtherEnds(traffic, tenancy)
    for obj in rendering.objects:
        if obj.addon and _is_network_plugin_policy(obj):
            message = f"the proof cannot read {obj.key}, and assumes that it connects no tenants"
            ledger.warn(Problem(message, path_in(obj, "kind")))
        if not (obj.tenant and (is_manifest(obj) or obj.is_tuned)):
            continue
        tenant, namespace = obj.tenant, obj.key.namespace
        whose = (
            f"changed by {tenant}'s settings" if obj.is_tuned else f"one of {tenant}'s manifests"
        )
        written = Problem(f"{obj.key} is {whose}", obj.origin)
        opened = list(_undone_default_deny(obj, tenant, tenancy, traffic))
        if obj.key[:2] == network.POLICY and not opened:
            _judge_effect(obj, written, traffic, tenancy, ledger)
            for problem in (*other_ends.one_sided(obj), *reopened(obj, closed)):
                ledger.warn(problem)
        sent = network.peers_in(obj, "egress") if opened else ()
        catch_alls = {path for path, peer, _ in sent if network.means_internet(peer)}
        for link in opened:
            message = f"{tenant}'s own {obj.key.kind} undoes the default deny in {namespace}"
            remedy = (
                "keep its peers within the tenant, and name others under `network`; "
                f"DNS in {rendering.spec.hosting().dns_namespace} is allowed already"
            )
            if link.path in catch_alls:
                remedy += f"; {network.USE_INTERNET}"
            ledger.refuse("network-policy", tenant, message, (written, link), remedy, at=link)
        for link in _service_redirections(obj, tenant, tenancy, traffic):
            message = f"{tenant} can point a Service in {namespace} at another tenant's pods"
            ledger.refuse_unless_accepted(
                "endpoints", tenant, namespace, message, (written, link), link
            )
        if is_custom(obj.key) and obj.key[:2] not in known:
            known.add(obj.key[:2])
            message = (
                f"the fleet has no CRD for {obj.key.kind}.{obj.key.group}, so the proof assumes "
                "that it is namespaced and acts only there"
            )
            ledger.warn(Problem(message, (*obj.origin, "kind")))


def _judge_effect(
    policy: KubeObject, written: Problem, traffic: Traffic, tenancy: Tenancy, ledger: Ledger
) -> None:
    """Refuses a tenant's policy that is meant to block what ours allow, and warns of idle rules."""
    for message, cause, remedy, is_meant_to_block in overruled(policy, traffic, tenancy):
        if is_meant_to_block:
            tenant = tenancy.owner[policy.key.namespace]
            ledger.refuse("overruled-policy", tenant, message, (written, cause), remedy, at=written)
        else:
            ledger.warn(
                Problem(f"{message}: {cause.message}; to block it, {remedy}", policy.origin)
            )


def _kinds_with_crds(rendering: Rendering) -> set[tuple[str, str]]:
    """Returns the group and kind of each CRD that the fleet or its operators define."""
    operators = [copy.operator for copy in rendering.copies]
    known = {crd[:2] for each in operators for crd in (*each.crds, *each.needed_crds())}
    for obj in rendering.objects:
        if is_crd(obj.key):
            known.add((text(obj.body, "spec", "group"), text(obj.body, "spec", "names", "kind")))
    return known


def _is_network_plugin_policy(obj: KubeObject) -> bool:
    return obj.key.group in _PLUGIN_GROUPS and obj.key.kind.endswith("Policy")


def _undone_default_deny(
    obj: KubeObject, tenant: str, tenancy: Tenancy, traffic: Traffic
) -> Iterator[Problem]:
    """Yields a problem for each part of a policy that may allow traffic beyond its tenant."""
    if _is_network_plugin_policy(obj):
        message = "a network plugin's policy can allow any traffic, and the proof cannot read it"
        yield Problem(message, path_in(obj, "kind"))
    if obj.key[:2] != network.POLICY:
        return
    for direction in network.DIRECTIONS:
        for path, peer, ports in network.peers_in(obj, direction):
            peers = network.namespaces_of(peer, obj.key.namespace)
            is_within = _stays_within_tenant(peers, tenant, tenancy)
            if not is_within and not traffic.repeats(obj, direction, peer, ports):
                way = "ingress from" if direction == "ingress" else "egress to"
                others = f"namespaces that need not be {tenant}'s" if peer else "anywhere"
                whom = text(peer, "ipBlock", "cidr") or others
                yield Problem(f"it allows {way} {whom}", path)


def _stays_within_tenant(peers: Selector, tenant: str, tenancy: Tenancy) -> bool:
    """Says whether a selector matches only the tenant's namespaces, by a label none can forge."""
    own = (name for name in network.names_in(peers) if tenancy.owner.get(name) == tenant)
    by_name = label_in(NAMESPACE_NAME, *own)
    return includes(label_in(TENANT, tenant), peers) or includes(by_name, peers)


def _service_redirections(
    obj: KubeObject, tenant: str, tenancy: Tenancy, traffic: Traffic
) -> Iterator[Problem]:
    """Yields a problem for each part of a manifest that may point a Service at others' pods.

    An ingress controller would send traffic there for the tenant, past its NetworkPolicies.
    """
    if obj.key[:2] == ("", "Service") and dig(obj.body, "spec", "type") == "ExternalName":
        host = text(obj.body, "spec", "externalName")
        _, namespace, zone, *_ = *host.lower().removesuffix(".").split("."), "", ""
        is_internal = zone in ("svc", "pod") or (not zone and namespace in tenancy.owner)
        if is_internal and tenancy.owner.get(namespace) != tenant:
            message = f"it is another name for {host}, in the namespace {namespace}"
            yield Problem(message, path_in(obj, "spec", "externalName"))
    for address, below in _endpoint_addresses(obj):
        if traffic.pod_addresses.are_in(address):
            yield Problem(f"{address} may be the address of any pod", path_in(obj, *below))


def _endpoint_addresses(obj: KubeObject) -> Iterable[tuple[str, SpecPath]]:
    """Yields each address in an Endpoints or EndpointSlice, with its path in the manifest."""
    if obj.key[:2] == ("", "Endpoints"):
        for index, subset in enumerate(maps(obj.body, "subsets")):
            for field in ("addresses", "notReadyAddresses"):
                for position, entry in enumerate(maps(subset, field)):
                    yield text(entry, "ip"), ("subsets", index, field, position)
    elif obj.key[:2] == ("discovery.k8s.io", "EndpointSlice"):
        for index, endpoint in enumerate(maps(obj.body, "endpoints")):
            for position, address in enumerate(texts(endpoint, "addresses")):
                yield address, ("endpoints", index, "addresses", position)
