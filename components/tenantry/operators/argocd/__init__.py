"""An Argo CD instance in a tenant's namespace, with no cluster-wide right."""

import json
from collections.abc import Iterator, Mapping, Sequence

from tenantry import kit
from tenantry.kit import (
    Body,
    KubeObject,
    Problem,
    Site,
    compact,
    may_connect,
    pinned_crds,
    port_of,
    rbac,
    watched,
)
from tenantry.operators.argocd import access, accounts, connections, parts
from tenantry.operators.argocd.params import (
    OTLP_HEADERS,
    UNSAFE_FLAGS,
    UNSAFE_VARIABLES,
    idle_params,
)
from tenantry.operators.argocd.parts import GROUP, PARTS, ArgoCdImage
from tenantry.operators.argocd.patched import undone_rules
from tenantry.operators.argocd.settings import RELEASE, ArgoCdSettings

_CRDS = pinned_crds(
    GROUP,
    "v1alpha1",
    "https://raw.githubusercontent.com/argoproj/argo-cd/"
    "109ca7ca71139e514114499d294a492e7910a965/manifests/crds/{singular}-crd.yaml",
    Application="5dde0e229249b6b707beb98674c1deae3949d5c319a6c45b9f5a80c99618e40c",
    ApplicationSet="7d282054f41ca2b71a22bab04a8caf0000e07e53a62432e6ea292dae5ab4f07d",
    AppProject="ab225266944322750136f1198d93786e4a79a0e43c8d149abfba44da30a3eac8",
)
_DEPLOYERS = ("argocd-application-controller", "argocd-server")
_OPTIONAL_PARTS = (
    "argocd-applicationset-controller",
    "argocd-dex-server",
    "argocd-notifications-controller",
)
# The keys of argocd-cm that let someone sign in, or do without.
_SIGN_IN_CONFIG = ("accounts.*", "dex.config", "oidc.*", "users.anonymous.enabled")
# Kinds that Argo CD is told not to watch, as they change all the time and are never in Git.
_UNWATCHED = [
    {"apiGroups": ["", "discovery.k8s.io"], "kinds": ["Endpoints", "EndpointSlice"]},
    {"apiGroups": ["coordination.k8s.io"], "kinds": ["Lease"]},
]


class ArgoCdSpec(ArgoCdSettings):
    """A tenant's own Argo CD, which runs in one namespace and holds no cluster-wide right."""

    operator = "argocd"
    release = RELEASE
    crds = _CRDS
    lists_all_data_kinds = True
    # Argo CD's resources finalizer deletes what an Application deployed. It can be added at any
    # time, and an ApplicationSet gives it to its Applications by default.
    data_kinds = ((GROUP, "Application"), (GROUP, "ApplicationSet"))
    controller_fields = {(GROUP, "Application"): ("operation",)}
    parts = tuple(PARTS)
    fixed_env = UNSAFE_VARIABLES
    fixed_args = UNSAFE_FLAGS
    optional_objects = {
        **dict.fromkeys(("Deployment", "ServiceAccount"), _OPTIONAL_PARTS),
        "Service": (*_OPTIONAL_PARTS[:2], "argocd-notifications-controller-metrics"),
        "Ingress": ("argocd-server",),
        "ConfigMap": ("argocd-notifications-cm",),
        "Secret": ("argocd-notifications-secret",),
    }

    @classmethod
    def shared_objects(cls, settings: kit.SharedSettings) -> Iterator[KubeObject]:
        for name, part in PARTS.items():
            if part.rules:
                yield rbac.cluster_role(parts.role_name(name), part.rules)

    @classmethod
    def member_rules(cls) -> Mapping[str, Sequence[Body]]:
        """Gives the usual rights, except that editors may only read AppProjects."""
        editors = [
            rbac.rule(GROUP, "applications applicationsets", rbac.WRITE),
            rbac.rule(GROUP, "appprojects", rbac.READ),
        ]
        return {**super().member_rules(), "editors": editors}

    @classmethod
    def conflicts(cls, copies: Sequence[kit.OperatorCopy]) -> Iterator[Problem]:
        """Refuses two instances with the same installation id."""
        first: dict[str, kit.OperatorCopy] = {}
        for copy in copies:
            if isinstance(copy.operator, ArgoCdSpec):
                other = first.setdefault(copy.operator._installation_id(copy.site), copy)
                if other is not copy:
                    yield Problem(
                        f"has the id of the instance in {other.site.namespace}, so each could "
                        "prune the other's objects; give each its own installationId",
                        (*copy.path, "installationId"),
                    )

    @classmethod
    def clashes(cls, objects: Sequence[KubeObject]) -> Iterator[Problem]:
        """Refuses patches that set what `params` and `config` may not, and anonymous writes."""
        return undone_rules([obj for obj in objects if obj.operator == cls.operator])

    @classmethod
    def overrides_of(cls, setting: kit.SpecPath) -> dict[kit.SpecPath, tuple[str, ...]]:
        """Adds the keys of `config` that open another way to sign in."""
        found = super().overrides_of(setting)
        if setting[0] in ("accounts", "admin", "oidc"):
            found[("config",)] = _SIGN_IN_CONFIG
        if setting == ("version",):
            found[("images",)] = ("argocd",)
        return found

    def part_names(self, workload: str, container: str) -> Sequence[str]:
        """Names a process as `server` or `redis`. Its init container is another program."""
        return [] if container == parts.INIT_CONTAINER else [workload.removeprefix("argocd-")]

    def annotated_accounts(self, site: Site) -> Sequence[str]:
        """Names the accounts of the processes that sign in to remote clusters."""
        return [*_DEPLOYERS, "argocd-applicationset-controller"]

    def objects(self, site: Site) -> Iterator[KubeObject]:
        """Yields the projects and settings, and then each process that is turned on."""
        if self.ingress:
            if problems := list(self.ingress.problems(site, self.url)):
                raise kit.BadInput(problems)
            yield self.ingress.object(site, self._params())
        namespace, local = site.namespace, self._local_namespaces(site)
        sources = self.source_repos
        if sources is None:
            sources = sorted({repo.url for repo in self.repositories.values()}) or ["*"]
        # These come first and go last: an Application cannot finish deleting without them.
        settings = [
            access.locked_project(namespace),
            access.tenant_project(namespace, sources, self.clusters, local),
            *self._config_objects(site, local),
            *self._connection_objects(namespace, local),
        ]
        yield from settings
        images: dict[ArgoCdImage, str] = {
            "argocd": f"quay.io/argoproj/argocd:{self.version}",
            "redis": "public.ecr.aws/docker/library/redis:8.2.3-alpine",
            "dex": "ghcr.io/dexidp/dex:v2.45.0",
            **self.images,
        }
        params = {*self._params(), *([OTLP_HEADERS] if self.otlp_headers else [])}
        for name in self._enabled_parts():
            yield from parts.supporting_objects(name, namespace)
            workload = parts.workload(name, namespace, images, params)
            yield workload.but(needs=tuple(obj.key for obj in settings))

    def warnings(self, site: Site) -> Iterator[Problem]:
        """Warns of nowhere to deploy, missing egress or host keys, and outdated CRDs."""
        if not self.clusters and not self.in_cluster:
            yield Problem("has nowhere to deploy; add clusters, or namespaces under inCluster")
        if not site.settings.network.egress:
            yield Problem("may reach no Git host or remote cluster; add them to network.egress")
        else:
            yield from self._unreachable(site)
        if any(repo.ssh_key for repo in self.repositories.values()) and not self.known_hosts:
            yield Problem("trusts no SSH host yet; set knownHosts", ("repositories",))
        yield from idle_params(self.params)
        is_newer = _minor_release(self.version) > _minor_release(RELEASE)
        if is_newer and site.shared.crds in (None, "upstream"):
            message = f"is newer than the CRDs ({RELEASE}); pin its own in operators.argocd.crds"
            yield Problem(message, ("version",))

    def _unreachable(self, site: Site) -> Iterator[Problem]:
        """Warns of the Git hosts and clusters that no entry of `network.egress` opens."""
        for_argocd = "add an egress entry with `fromPods: {tenantry/controller: argocd}`"
        repo_server = kit.workloads.pod_labels(self.operator, "argocd-repo-server", closed=True)
        controller = kit.workloads.pod_labels(self.operator, "argocd-application-controller")
        if not may_connect(site, pods=repo_server):
            yield Problem(f"its repo server may reach no Git host; {for_argocd}")
        for name, cluster in self.clusters.items():
            url, port = cluster.server, port_of(cluster.server)
            if may_connect(site, port, url=url, pods=controller):
                continue
            remedy = f"open the port {port} in network.egress"
            if may_connect(site, port, url=url):
                remedy = for_argocd
            elif may_connect(site, port):
                remedy = f"add its address and port {port} to network.egress"
            yield Problem(f"cannot be reached; {remedy}", ("clusters", name, "server"))

    def outputs(self, site: Site) -> Mapping[str, str]:
        return {
            "ARGOCD_URL": self._url() or f"https://argocd-server.{site.namespace}.svc",
            "ARGOCD_INSTALLATION_ID": self._installation_id(site),
        }

    def _local_namespaces(self, site: Site) -> list[str]:
        """Returns the namespaces that `inCluster` stands for, and refuses another tenant's."""
        chosen = watched(self.in_cluster or [], site.namespace, site.namespaces)
        own = set(site.namespaces) if isinstance(self.in_cluster, list) else None
        for name in chosen:
            if own is not None and name not in own:
                remedy = kit.did_you_mean(name, site.namespaces)
                message = f'"{name}" is not a namespace of this tenant; {remedy}'
                raise kit.BadInput([Problem(message, ("inCluster",))])
        return sorted(chosen)

    def _config_objects(self, site: Site, local: Sequence[str]) -> Iterator[KubeObject]:
        """Yields the ConfigMaps and Secrets from which Argo CD reads its settings."""

        def config_map(name: str, data: Mapping[str, str]) -> KubeObject:
            return kit.workloads.config_map(site.namespace, f"argocd-{name}", data, parts.PART_OF)

        def secret(name: str, data: Body) -> KubeObject:
            return kit.workloads.secret(site.namespace, name, data, labels=parts.PART_OF)

        prefix = self.oidc.groups_prefix if self.oidc else ""
        yield config_map("cm", self._config_data(site, local))
        policy = access.policy_csv(site, prefix, self.accounts, self.policy)
        yield config_map("rbac-cm", {"policy.csv": policy})
        yield config_map("cmd-params-cm", self._params()).but(read_by_key=True)
        hosts = config_map("ssh-known-hosts-cm", compact(ssh_known_hosts=self.known_hosts))
        yield hosts.but(editable=not self.known_hosts)
        if self.oidc and self.oidc.client_secret:
            yield secret(connections.OIDC_SECRET, {"clientSecret": self.oidc.client_secret})
        if self.otlp_headers:
            headers = kit.SecretText(str.strip, (self.otlp_headers,))
            yield secret(parts.OTLP_SECRET, {"headers": headers}).but(origin=("otlpHeaders",))

        # These must exist. But for passwords, their data is Argo CD's or the tenant's to write.
        empty = [config_map("tls-certs-cm", {}), config_map("gpg-keys-cm", {})]
        hashes = accounts.secret_entries(self.accounts, self._installation_id(site))
        empty.append(secret("argocd-secret", hashes))
        if self.notifications:
            empty += [config_map("notifications-cm", {}), secret("argocd-notifications-secret", {})]
        yield from (obj.but(editable=True) for obj in empty)

    def _config_data(self, site: Site, local: Sequence[str]) -> dict[str, str]:
        """Returns the data of argocd-cm: tenantry's keys, with the tenant's `config` on top."""
        admin = not self.oidc if self.admin is None else self.admin
        config = {
            "installationID": self._installation_id(site),
            "application.resourceTrackingMethod": "annotation",
            "cluster.inClusterEnabled": json.dumps(bool(local)),
            "admin.enabled": None if admin else "false",
            "url": self._url(),
            "oidc.config": self.oidc and json.dumps(self.oidc.config()),
            # Otherwise one kind that a credential may not list stops every sync to that cluster.
            "resource.respectRBAC": "normal",
            "resource.exclusions": json.dumps(_UNWATCHED),
            "resource.customizations.ignoreResourceUpdates.all": "jsonPointers: [/status]",
        }
        return compact(**config) | accounts.config_entries(self.accounts) | self.config

    def _connection_objects(self, namespace: str, local: list[str]) -> Iterator[KubeObject]:
        """Yields a Secret for each cluster and repository, and a RoleBinding in each of `local`.

        `local` lists the namespaces of its own cluster that Argo CD may deploy to.
        """
        for name, cluster in self.clusters.items():
            yield cluster.secret(namespace, name).but(origin=("clusters", name))
        for name, repository in self.repositories.items():
            yield repository.secret(namespace, name).but(origin=("repositories", name))
        if local:
            secret = connections.cluster_secret(
                namespace, connections.LOCAL_NAME, connections.LOCAL_SERVER, local, "{}"
            )
            yield secret.but(origin=("inCluster",))
        role = self.in_cluster_role
        key = "inCluster" if role == "edit" else "inClusterRole"
        for target in local:
            subjects = [rbac.account(namespace, name) for name in _DEPLOYERS]
            binding = rbac.bind(target, f"argocd-deployer-{namespace}", role, subjects)
            yield binding.but(origin=(key,), within_owners=True)


def _minor_release(version: str) -> int:
    """Returns a release's minor number, as 5 for `v3.5.1`."""
    return int(version.split(".")[1])
