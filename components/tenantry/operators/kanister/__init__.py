"""Kanister beside a team's app: a controller for each watched namespace, personas and Profiles."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pydantic import Field, field_validator

from tenantry import kit
from tenantry.kit import (
    Body,
    KubeObject,
    Map,
    Name,
    Problem,
    Site,
    Spec,
    Subjects,
    Text,
    WatchScope,
    bound_account,
    may_connect,
    pinned_crds,
    port_of,
    rbac,
    watched,
)
from tenantry.operators.kanister import access
from tenantry.operators.kanister.access import CONTROLLER_ACCOUNT, GROUP, JOB_ACCOUNT
from tenantry.operators.kanister.jobs import JobPods
from tenantry.operators.kanister.profiles import (
    ROLE_SUFFIX,
    KanisterProfile,
    login_problems,
    profile_objects,
)

_RELEASE = "0.119.0"
_OLDEST = (0, 80, 0)
_BLUEPRINT = (GROUP, "Blueprint")
_STS_PORT = 443
_CRDS = pinned_crds(
    GROUP,
    "v1alpha1",
    "https://raw.githubusercontent.com/kanisterio/kanister/"
    "4bfb772d1725355517afad2e8c87a26a3af9dc30/pkg/customresource/{singular}.yaml",
    ActionSet="a8403241990f120e56c25aa5a116ea8bf50a8a32e88d3cc546d418415d1fbfd7",
    Blueprint="deee21b418560684bfcaacd052fc3b05318bba11a25ec295df247db569b7dd14",
    Profile="d78e2f83538321dab5acf004b16210bfc0801356a6ea2cdd1971f8d8b11e36de",
)


class Personas(Spec):
    """Who writes each of Kanister's kinds, in place of the tenant's members. `{}` means nobody."""

    infrastructure: Subjects | None = Field(
        None,
        description=(
            "Who writes Profiles, and Secrets whose type starts with `secrets.kanister.io/`. "
            "Default: the owners."
        ),
    )
    app_owners: Subjects | None = Field(
        None, description="Who writes Blueprints. Default: the owners and editors."
    )
    operators: Subjects | None = Field(
        None,
        description=(
            "Who writes ActionSets, and so starts backups and restores. Default: the owners and "
            "editors."
        ),
    )


class KanisterSpec(kit.PodOperator):
    """A tenant's Kanister, which backs up and restores the apps in each watched namespace."""

    operator = "kanister"
    reads_cluster_name = False
    release = _RELEASE
    crds = _CRDS
    lists_all_data_kinds = True
    # The last would run job pods as `default`, which admission refuses.
    fixed_env = ("CREATEORUPDATE_CRDS", "POD_SERVICE_ACCOUNT", "SECURE_DEFAULTS_FOR_JOB_PODS")

    watch: WatchScope = Field(
        "own",
        description=(
            "The tenant's namespaces that each get a controller: `own` for the one that these "
            'settings are for, a list, or `"*"` for all.'
        ),
    )
    version: str = Field(
        _RELEASE,
        description="The controller's release, from 0.80.0 on. Tenants may run different releases.",
    )
    personas: Personas = Field(Personas(), description="Who may write each of Kanister's kinds.")
    profiles: Map[Name, KanisterProfile] = Field(
        {}, description="The buckets that backups go to, by name."
    )
    images: Map[Literal["controller", "tools"], Text] = Field(
        {}, description="Images to use in place of the stock ones, under `controller` and `tools`."
    )

    @field_validator("version")
    @classmethod
    def _check_version(cls, version: str) -> str:
        """Accepts a release of Kanister from 0.80.0 on, and drops a leading `v`."""
        match = re.fullmatch(r"v?((\d{1,4})\.(\d{1,4})\.(\d{1,4}))", version, re.ASCII)
        if not match or tuple(map(int, match.groups()[1:])) < _OLDEST:
            raise ValueError(f'"{version}" is not a release from 0.80.0 on; write it as {_RELEASE}')
        return match[1]

    @classmethod
    def shared_objects(cls, settings: kit.SharedSettings) -> Iterator[KubeObject]:
        for holder, rules in access.ROLES.items():
            yield rbac.cluster_role(access.role_name(holder), rules)
        yield from access.policies()

    @classmethod
    def member_rules(cls) -> Mapping[str, Sequence[Body]]:
        """Lets members only read. They write through `personas`, unless that names someone else."""
        return {role: [access.READ_ALL] for role in ("owners", "editors", "viewers")}

    @classmethod
    def clashes(cls, objects: Sequence[KubeObject]) -> Iterator[Problem]:
        """Refuses tenants' objects that Kanister's admission policies would refuse them."""
        yield from access.stray_credentials(objects)
        for obj in objects:
            if obj.key.group == GROUP and obj.tenant:
                yield from access.foreign_references(obj)

    def placements(self, own: str, namespaces: Sequence[str]) -> Sequence[str]:
        return watched(self.watch, own, namespaces)

    def annotated_accounts(self, site: Site) -> Sequence[str]:
        """Names both accounts, as the controller logs in for some functions and jobs for others."""
        return [CONTROLLER_ACCOUNT, JOB_ACCOUNT]

    def objects(self, site: Site) -> Iterator[KubeObject]:
        """Yields the controller, the job account, the personas' bindings and the Profiles."""
        self._check_logins()
        namespace = site.namespace
        yield from bound_account(namespace, CONTROLLER_ACCOUNT, access.role_name("controller"))
        yield rbac.service_account(namespace, JOB_ACCOUNT, mount_token=False)
        yield kit.workloads.deployment(
            namespace,
            CONTROLLER_ACCOUNT,
            CONTROLLER_ACCOUNT,
            [self._controller_container()],
            user=1000,
            fs_group=2000,
        )
        yield from self._persona_bindings(site)
        for name, profile in self.profiles.items():
            yield from profile_objects(namespace, name, profile)

    def warnings(self, site: Site) -> Iterator[Problem]:
        """Warns of buckets, and of the source of their credentials, that cannot be reached."""
        controller = kit.workloads.pod_labels(self.operator, CONTROLLER_ACCOUNT)
        for name, profile in self.profiles.items():
            # A Blueprint may move the data in any pod, so no `fromPods` rules an entry out.
            url = profile.endpoint or ""
            if not may_connect(site, port := port_of(url), url=url):
                yield Problem(
                    f"pods in {site.namespace} cannot reach this bucket; add its addresses and "
                    f"port {port} to network.egress",
                    ("profiles", name),
                )
            elif not (profile.credentials or may_connect(site, _STS_PORT, pods=controller)):
                yield Problem(
                    f"the controller in {site.namespace} cannot reach AWS STS, which gives it its "
                    f"credentials; add that and port {_STS_PORT} to network.egress",
                    ("profiles", name),
                )

    def fit_manifest(self, site: Site, manifest: KubeObject) -> Iterator[KubeObject]:
        """Gives the pods of a Blueprint the nodes and the pull policy that `limits` demand."""
        if manifest.key[:2] == _BLUEPRINT:
            yield manifest.but(body=self._job_pods(site).fitted(manifest.body))

    def manifest_warnings(self, site: Site, manifest: KubeObject) -> Iterator[Problem]:
        """Warns of a Blueprint's pods that would be refused. An ActionSet may yet mend them."""
        if manifest.key[:2] == _BLUEPRINT:
            yield from self._job_pods(site).refusals(manifest.body)

    def _job_pods(self, site: Site) -> JobPods:
        tools = self.images.get("tools", f"ghcr.io/kanisterio/kanister-tools:{self.version}")
        tolerations = [kit.compact(**each.model_dump(by_alias=True)) for each in self.tolerations]
        return JobPods(site, tuple(map(int, self.version.split("."))), tools, tolerations)

    def _check_logins(self) -> None:
        """Refuses the Profiles that Kanister would have no login for."""
        notes = self.service_account_annotations
        has_role = any(key.endswith(ROLE_SUFFIX) and role.strip() for key, role in notes.items())
        problems = [
            problem._replace(path=("profiles", name, *problem.path))
            for name, profile in self.profiles.items()
            for problem in login_problems(profile, has_role)
        ]
        if problems:
            raise kit.BadInput(problems)

    def _persona_bindings(self, site: Site) -> Iterator[KubeObject]:
        """Binds the role of each entry of `personas` to those it names, or else to its default.

        The default is the owners for `infrastructure`, and the owners and editors for the others.
        """
        owners, editors = site.settings.owners, site.settings.editors
        for persona, key, named, members in (
            ("infrastructure", "infrastructure", self.personas.infrastructure, [owners]),
            ("app-owners", "appOwners", self.personas.app_owners, [owners, editors]),
            ("operators", "operators", self.personas.operators, [owners, editors]),
        ):
            subjects: list[Body] = []
            for who in members if named is None else [named]:
                subjects += [subject for subject in rbac.subjects(who) if subject not in subjects]
            if subjects:
                role = access.role_name(persona)
                binding = rbac.bind(site.namespace, f"kanister-{persona}", role, subjects)
                yield binding.but(origin=() if named is None else ("personas", key))

    def _controller_container(self) -> Body:
        stock = f"ghcr.io/kanisterio/controller:{self.version}"
        # The port and path that every supported release serves when told nothing.
        health = {"httpGet": {"path": "/v0/healthz", "port": "health"}, "timeoutSeconds": 2}
        return kit.workloads.container(
            "controller",
            self.images.get("controller", stock),
            env=kit.workloads.env(
                CREATEORUPDATE_CRDS="false",
                POD_NAMESPACE=kit.workloads.own_namespace(),
                # Without it, job pods run as the controller.
                POD_SERVICE_ACCOUNT=JOB_ACCOUNT,
                KANISTER_METRICS_ENABLED="false",
                KANISTER_TOOLS=self.images.get("tools"),
                LOG_LEVEL="info",
                DATA_STORE_PARALLEL_UPLOAD="8",
                DATA_STORE_PARALLEL_DOWNLOAD="8",
            ),
            ports=[{"name": "health", "containerPort": 8000, "protocol": "TCP"}],
            livenessProbe={
                **health,
                "initialDelaySeconds": 10,
                "periodSeconds": 20,
                "failureThreshold": 5,
            },
            readinessProbe={**health, "initialDelaySeconds": 5},
        )
