"""Reads what the checks of `verify` work from."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tenantry.checks.isolation.authorizer import Authorizer, Subject
from tenantry.checks.isolation.network import Traffic
from tenantry.checks.isolation.tenancy import Tenancy
from tenantry.checks.judge import judge_access, judge_network, live_objects
from tenantry.errors import Refusal
from tenantry.kube.client import Client
from tenantry.kube.snapshot import Snapshot
from tenantry.live.verify.common_rights import CommonRights
from tenantry.live.verify.other_tenants import OtherTenants
from tenantry.live.verify.server import Server
from tenantry.objects.cluster import Rendering
from tenantry.objects.kinds import CRD, RBAC
from tenantry.objects.model import AUDIT, Body, KubeObject, namespace_key
from tenantry.objects.published import DECLARATIONS
from tenantry.spec.tenant import NamespaceSpec

REDEPLOY = "run `tenantry drift --repair`, or `pulumi up` if it was never deployed"

_READ = {
    "v1": "Namespace ResourceQuota",
    f"{RBAC}/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "networking.k8s.io/v1": "NetworkPolicy",
    "admissionregistration.k8s.io/v1": "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
}


class Home(NamedTuple):
    """A tenant's namespace, and who acts there."""

    tenant: str
    name: str
    settings: NamespaceSpec
    members: list[Subject]
    """The strongest first. Staff and other tenants' guests are left out."""
    owners: list[Subject]
    accounts: list[Subject]
    """The default ServiceAccount, and the controllers'."""

    @property
    def everyone(self) -> list[Subject]:
        """Every member and ServiceAccount that acts in the namespace."""
        return list(dict.fromkeys([*self.members, *self.accounts]))

    @property
    def is_audited(self) -> bool:
        return self.settings.enforcement == AUDIT

    @property
    def author(self) -> Subject | None:
        """The member with the strongest role, as whom probes are sent, if there is a member."""
        return next(iter(self.members), None)


class Evidence:
    """What the files declare, beside what the cluster holds. It is read once, for every check.

    What was deployed for tenants that are in no file counts as declared.
    """

    def __init__(self, rendering: Rendering, client: Client) -> None:
        self.operators = rendering.catalog.operators.values()
        self.server = Server(client)
        self.server.require_rights()
        self.resources = client.all_resources()
        snapshot = self._read(client)
        self.others = OtherTenants(rendering, snapshot)
        rendering = self.others.rendering
        self.spec = rendering.spec
        self.distribution = self.spec.hosting().distribution
        self.common_rights = CommonRights(self.distribution)
        self.declared = {obj.key: obj for obj in rendering.objects}
        bodies = (*(live.body for live in snapshot), *self._crd_scopes())
        self.objects = live_objects(bodies, rendering.objects)
        self.live = {obj.key: obj for obj in self.objects}
        self.declared_in: dict[str, list[KubeObject]] = defaultdict(list)
        self.live_in: dict[str, list[KubeObject]] = defaultdict(list)
        for index, objects in ((self.declared_in, rendering.objects), (self.live_in, self.objects)):
            for obj in objects:
                index[obj.key.namespace].append(obj)

        self.tenancy = Tenancy(self.spec, rendering.objects)
        self.live_traffic = Traffic(self.objects, self.spec)
        self.declared_traffic = Traffic(rendering.objects, self.spec)
        self.live_rbac = Authorizer(self.objects, live=True)
        self.declared_rbac = Authorizer(rendering.objects)
        findings = judge_access(rendering.objects, self.spec).findings
        between = judge_network(rendering.objects, self.spec) if self.others.namespaces else None
        self.unsettled = {
            finding.summary.message
            for finding in (*findings, *(between.findings if between else ()))
            if (namespace := self.others.namespace_at(finding.summary.path))
            and namespace.was_applied
            and DECLARATIONS not in namespace.annotations
        }
        """The findings that a deploy made, whose declarations of them are not published."""
        self.files_are_isolated = all(each.summary.message in self.unsettled for each in findings)
        self.homes = list(self._homes())
        self.bound_in = cache(self._bound_in)

    def _read(self, client: Client) -> Snapshot:
        """Reads the live objects that the proof and the checks need."""
        resources = []
        for version, kinds in _READ.items():
            for kind in kinds.split():
                resource = client.resources(version).get(kind)
                if resource is None:
                    raise Refusal(f"{client.label} has no {kind}; use Kubernetes 1.31 or later")
                resources.append(resource)
        snapshot = Snapshot(client)
        snapshot.read(resources, whole=True)
        return snapshot

    def _bound_in(self, who: Subject) -> dict[str, list[str]]:
        """Returns, by tenant, the namespaces in which a live binding names a subject."""
        found = defaultdict(list)
        for grant in self.live_rbac.grants_to(who):
            if tenant := self.tenancy.owner.get(grant.namespace):
                found[tenant].append(grant.namespace)
        return found

    def _crd_scopes(self) -> Iterator[Body]:
        """Yields the cluster-wide kinds' CRDs, without the schemas, which can be megabytes."""
        for resource in self.resources:
            if not resource.namespaced and resource.group:
                body: Body = {"apiVersion": f"{CRD[0]}/v1", "kind": CRD[1]}
                name = f"{resource.plural}.{resource.group}"
                yield body | {"metadata": {"name": name}, "spec": {"scope": "Cluster"}}

    def _homes(self) -> Iterator[Home]:
        """Yields the tenants' namespaces that exist, each with its members and accounts."""
        tenancy, people = self.tenancy, self.tenancy.people
        homes = {}
        for name, tenant in tenancy.owner.items():
            if namespace_key(name) in self.live:
                ours = [o.key for o in self.declared_in[name] if o.operator]
                names = ["default", *(key.name for key in ours if key.kind == "ServiceAccount")]
                accounts = [Subject.account(name, account) for account in names]
                homes[name] = Home(tenant, name, tenancy.settings[name], [], [], accounts)
        for (name, subject), roles in tenancy.members.items():
            member = people.get(subject)
            tenant = member.tenant if member else tenancy.owner.get(subject.namespace, "")
            if name in homes and tenant == homes[name].tenant:
                homes[name].members.append(subject)
                if roles[0].title == "owners":
                    homes[name].owners.append(subject)
        yield from homes.values()
