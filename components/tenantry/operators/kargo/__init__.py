"""Kargo for one namespace: a Project on the shared control plane, or controllers of remote ones."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self, cast

from pydantic import AfterValidator, Field, ModelWrapValidatorHandler, model_validator

from tenantry import kit
from tenantry.kit import KubeObject, Map, Name, ObjectName, Problem, Site, Subjects, rbac
from tenantry.operators.kargo import controller, project
from tenantry.operators.kargo.crds import CRDS, RELEASE
from tenantry.operators.kargo.policies import admin_logins, policies, refused_rules
from tenantry.operators.kargo.settings import KargoController, KargoSettings

_MANAGEMENT = {
    "app.kubernetes.io/name": "kargo",
    "app.kubernetes.io/component": "management-controller",
}
_HOMES = ("kargo", "kargo-cluster-secrets", "kargo-shared-resources", "kargo-system-resources")
_ONLY_ONE = (
    "a cluster can hold only one Kargo control plane, since each one takes every Project, and "
    "their ClusterRoles and webhooks have the same names"
)
_LONGEST_NAME = 63 - len(controller.PREFIX)


def _check_length(name: str) -> str:
    """Refuses a controller's name that leaves no room for its objects' prefix."""
    if len(name) > _LONGEST_NAME:
        raise ValueError(f"this name is too long; use at most {_LONGEST_NAME} characters")
    return name


class KargoSpec(kit.PodOperator):
    """A tenant's Kargo: a Project on the shared control plane, or controllers for remote ones."""

    operator = "kargo"
    reads_cluster_name = False
    release = RELEASE
    crds = CRDS
    lists_all_data_kinds = True
    shared_settings = KargoSettings
    fixed_env = controller.FIXED_ENV
    optional_objects = {
        **dict.fromkeys(("Deployment", "ServiceAccount", "Secret"), (f"{controller.PREFIX}*",)),
        "ProjectConfig": ("*",),
    }
    cluster_wide_kinds = tuple((crd.group, crd.kind) for crd in CRDS if not crd.namespaced)

    promoters: Subjects = Field(
        Subjects(),
        description="Who may promote and approve Freight without being able to edit the pipeline.",
    )
    auto_promote: list[ObjectName] = Field(
        [], description="The Stages to which new Freight is promoted automatically."
    )
    controllers: Map[Annotated[Name, AfterValidator(_check_length)], KargoController] = Field(
        {},
        description=(
            "Runs a controller for each of these remote control planes, by name, in place of a "
            "Project on the shared one."
        ),
    )

    @model_validator(mode="wrap")
    @classmethod
    def _check_project_or_controllers(
        cls, data: Any, handler: ModelWrapValidatorHandler[Self]
    ) -> Self:
        """Refuses the key `controlPlane`, and a Project's settings together with `controllers`."""
        if isinstance(data, dict) and "controlPlane" in data:
            remedy = "remove this to use the shared one, or list remote ones under controllers"
            raise kit.invalid([Problem(f"{_ONLY_ONE}; {remedy}", ("controlPlane",))])
        spec = handler(data)
        for_project = {"promoters": spec.promoters, "autoPromote": spec.auto_promote}
        if spec.controllers and (keys := [key for key, value in for_project.items() if value]):
            message = "with controllers, the Project is in another cluster; set this there"
            raise kit.invalid(Problem(message, (key,)) for key in keys)
        return spec

    @classmethod
    def shared_objects(cls, settings: kit.SharedSettings) -> Iterator[KubeObject]:
        yield rbac.cluster_role(controller.ROLE, controller.RULES)
        yield rbac.cluster_role(kit.member_role(cls.operator, "promoters"), project.PROMOTE)
        yield from policies()

    @classmethod
    def member_rules(cls) -> Mapping[str, Sequence[kit.Body]]:
        # Editors can act as any account of the namespace, so less for them would not hold.
        return {"owners": project.EDIT, "editors": project.EDIT, "viewers": project.VIEW}

    @classmethod
    def refused_rules(
        cls, namespace: str, declared: Container[kit.Key]
    ) -> Iterator[kit.RefusedRule]:
        return refused_rules(namespace, declared)

    @classmethod
    def conflicts(cls, copies: Sequence[kit.OperatorCopy]) -> Iterator[Problem]:
        """Refuses a Project in Argo CD's namespace, a controller that misses it, and shared logins.

        A login is a kubeconfig, which neither two tenants nor two controllers of one shard may use.
        """
        argocds: dict[str, list[str]] = {}
        for operator, site, _ in copies:
            if operator.operator == "argocd":
                argocds.setdefault(site.tenant, []).append(site.namespace)
        for operator, site, path in copies:
            if isinstance(operator, KargoSpec):
                for problem in operator._argocd_problems(site, argocds.get(site.tenant, [])):
                    yield problem._replace(path=(*path, *problem.path))
        yield from _shared_kubeconfigs(copies)

    @classmethod
    def clashes(cls, objects: Sequence[KubeObject]) -> Iterator[Problem]:
        """Refuses a second control plane, one that a tenant runs, and logins as `kargo-admin`.

        It also refuses an add-on's unmarked Project whose removal would delete its namespace, and
        patches that change who logs in or which work a controller takes.
        """
        yield from project.namespace_deletions(objects)
        yield from admin_logins(objects)
        yield from _forbidden_patches(objects)
        planes = [
            obj
            for obj in objects
            if obj.key.kind == "Deployment" and _MANAGEMENT.items() <= obj.labels.items()
        ]
        for plane in planes:
            if plane.tenant or len(planes) > 1:
                remedy = "keep one, as an add-on, and give each tenant a Project with kargo: {}"
                yield Problem(f"{plane.key}: {_ONLY_ONE}; {remedy}", plane.origin)

    @classmethod
    def overrides_of(cls, setting: kit.SpecPath) -> dict[kit.SpecPath, tuple[str, ...]]:
        """Adds a controller's `image`, which would undo its `version`."""
        found = super().overrides_of(setting)
        if setting[0] == "controllers" and setting[2:] == ("version",):
            found[(*setting[:2], "image")] = ()
        return found

    def part_names(self, workload: str, container: str) -> Sequence[str]:
        """Returns a controller's key under `controllers`, which is also its key in `resources`."""
        return [workload.removeprefix(controller.PREFIX)]

    def objects(self, site: Site) -> Iterator[KubeObject]:
        """Yields the controllers if any are listed, or else the Project."""
        return self._controller_objects(site) if self.controllers else self._project_objects(site)

    def warnings(self, site: Site) -> Iterator[Problem]:
        """Warns of controllers that no entry of `network.egress` lets out."""
        if self.controllers and not site.settings.network.egress:
            yield Problem(
                f"nothing lets {site.namespace} reach the control plane, Git hosts or registries; "
                "add them to network.egress",
                ("controllers",),
            )
            return
        for key in self.controllers:
            pods = kit.workloads.pod_labels(self.operator, controller.PREFIX + key)
            if not kit.may_connect(site, pods=pods):
                yield Problem(
                    "may not reach the control plane, Git hosts or registries; add an egress "
                    "entry with `fromPods: {tenantry/controller: kargo}`",
                    ("controllers", key),
                )

    def outputs(self, site: Site) -> Mapping[str, str]:
        if self.controllers:
            return {"controllers": ",".join(controller.PREFIX + key for key in self.controllers)}
        return {"project": site.namespace}

    def namespace_labels(self, site: Site) -> Mapping[str, str]:
        return {} if self.controllers else {project.PROJECT_LABEL: "true"}

    def namespace_annotations(self, site: Site) -> Mapping[str, str]:
        return {} if self.controllers else {project.KEEP_NAMESPACE: "true"}

    def needed_crds(self) -> Sequence[kit.Crd]:
        return () if self.controllers else self.crds

    def shared_controllers(self) -> Sequence[kit.SharedController]:
        if self.controllers:
            return ()
        selector = ",".join(f"{key}={value}" for key, value in _MANAGEMENT.items())
        install = (
            "install the Helm chart oci://ghcr.io/akuity/kargo-charts/kargo, "
            f"version {RELEASE.removeprefix('v')}; see docs/operators/kargo.md"
        )
        return [kit.SharedController("Kargo's control plane", selector, install, _HOMES)]

    def _project_objects(self, site: Site) -> Iterator[KubeObject]:
        """Yields the Project, its ProjectConfig, and the bindings and accounts for its people."""
        namespace = site.namespace
        yield project.project(namespace)
        if self.auto_promote:
            yield project.project_config(namespace, self.auto_promote).but(origin=("autoPromote",))
        if self.promoters:
            role = kit.member_role(self.operator, "promoters")
            people = rbac.subjects(self.promoters)
            binding = rbac.bind(namespace, "tenantry-kargo-promoters", role, people)
            yield binding.but(origin=("promoters",))
        for role, who in {**kit.members_of(site.settings), "promoters": self.promoters}.items():
            yield from project.login(namespace, role, who, cast(KargoSettings, site.shared))

    def _controller_objects(self, site: Site) -> Iterator[KubeObject]:
        """Yields every controller's objects. Each may drive only its own tenant's Argo CD."""
        problems = []
        for key, spec in self.controllers.items():
            if spec.argocd_namespace not in (None, *site.namespaces):
                message = (
                    f'"{spec.argocd_namespace}" is not a namespace of {site.tenant}, and a '
                    f"controller serves one tenant; choose from {', '.join(site.namespaces)}"
                )
                problems.append(Problem(message, ("controllers", key, "argocdNamespace")))
        if problems:
            raise kit.BadInput(problems)
        for key, spec in self.controllers.items():
            for obj in controller.controller_objects(site.namespace, key, spec):
                yield obj.but(origin=("controllers", key))

    def _argocd_problems(self, site: Site, argocds: Sequence[str]) -> Iterator[Problem]:
        """Finds a Project in Argo CD's namespace, and controllers aimed where no Argo CD runs.

        `argocds` are the tenant's namespaces that run Argo CD.
        """
        if not self.controllers and site.namespace in argocds:
            yield Problem(
                f"Argo CD also runs in {site.namespace}, and the shared Kargo and the Project's "
                "admins could read its clusters' credentials; put one of the two under another "
                f"namespace, as in namespaces.{site.tenant}-kargo.operators"
            )
        for key, spec in self.controllers.items():
            wanted = spec.argocd_namespace or site.namespace
            if argocds and wanted in site.namespaces and wanted not in argocds:
                yield Problem(
                    f"no Argo CD runs in {wanted}; set argocdNamespace to {' or '.join(argocds)}",
                    ("controllers", key, *(("argocdNamespace",) if spec.argocd_namespace else ())),
                )


def _forbidden_patches(objects: Sequence[KubeObject]) -> Iterator[Problem]:
    """Finds patches of the objects that say who logs in, and what a controller works on."""
    for obj in objects:
        if obj.operator != KargoSpec.operator or not obj.is_tuned:
            continue
        if obj.key.kind == "ConfigMap":
            remedy = "use the controller's own keys, or `env`"
        elif obj.key.kind == "ServiceAccount" and obj.key.name.startswith(project.LOGIN_PREFIX):
            remedy = "list people as owners, editors, viewers or promoters"
        else:
            continue
        yield Problem(f"{obj.key} cannot be patched; {remedy}", obj.origin)


def _shared_kubeconfigs(copies: Sequence[kit.OperatorCopy]) -> Iterator[Problem]:
    """Finds a kubeconfig that two tenants use, or that two controllers use for one shard."""
    tenants: dict[object, str] = {}
    shards: dict[tuple[object, str | None], kit.SpecPath] = {}
    for operator, site, base in copies:
        for key, spec in operator.controllers.items() if isinstance(operator, KargoSpec) else ():
            path = (*base, "controllers", key)
            tenant = tenants.setdefault(spec.kubeconfig, site.tenant)
            first = shards.setdefault((spec.kubeconfig, spec.shard), path)
            if tenant != site.tenant:
                yield Problem(
                    f"{tenant} uses this kubeconfig too, and a controller reads the Secrets of "
                    "every Project, whatever its shard; give each tenant its own control plane",
                    (*path, "kubeconfig"),
                )
            elif first != path:
                rival = kit.format_path(first)
                message = f"would compete for the work of {rival}; set another shard"
                yield Problem(message, path)
