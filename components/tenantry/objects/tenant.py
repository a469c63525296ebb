"""Renders all the objects of one tenant."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

from pydantic.alias_generators import to_snake

from tenantry.errors import BadInput, Problem, SpecPath
from tenantry.lookups import built_once, set_of
from tenantry.objects import model
from tenantry.objects.audit import once_enforced, without_restrictions
from tenantry.objects.catalog import Catalog
from tenantry.objects.cilium import cilium_policies
from tenantry.objects.closed_pods import closed_off
from tenantry.objects.container_limits import beyond_quota, bounds_out_of_order, container_limits
from tenantry.objects.controllers import copy_objects
from tenantry.objects.hosting import with_stated_requests
from tenantry.objects.kinds import Kind
from tenantry.objects.manifests import placed
from tenantry.objects.model import DECOMMISSION, KubeObject, with_metadata
from tenantry.objects.namespace import namespace_contents, namespace_object, quota_of
from tenantry.objects.operator import Crd, Operator, OperatorCopy, Site
from tenantry.objects.operator_patches import Remarks, Unmatched
from tenantry.objects.pod_resources import Pods, pods_by_namespace, refusals
from tenantry.objects.pod_security import refused_pods
from tenantry.objects.quotas import overruled_entries
from tenantry.spec.base import under
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.freeform import typed
from tenantry.spec.limits import TENANT_WIDE
from tenantry.spec.tenant import NamespaceSpec, TenantSpec
from tenantry.text import did_you_mean, some

MAX_OPERATOR_VALUES = 5_000_000
_MOST_SHOWN = 20


@dataclass
class TenantRendering:
    """One tenant's objects and copies of operators, with the faults found in rendering them."""

    objects: list[KubeObject] = field(default_factory=list)
    copies: list[OperatorCopy] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    operator_values: int = 0
    """How many values its operators' objects have."""


def render_tenant(
    cluster: ClusterSpec, name: str, catalog: Catalog, cluster_scoped: Collection[Kind]
) -> TenantRendering:
    """Renders one tenant. Its faults are returned, not raised.

    Of the cluster it reads only `name`, `api_server`, `operators` and `hosting()`, which
    `TenantMemo` relies on.
    """
    return _TenantRenderer(cluster, name, catalog).render(cluster_scoped)


def require_room(operator_values: int, path: SpecPath) -> None:
    """Stops rendering before operators' objects fill the memory: a line may ask for thousands."""
    if operator_values > MAX_OPERATOR_VALUES:
        message = (
            f"with this, the objects of the cluster's operators have more than "
            f"{MAX_OPERATOR_VALUES:,} values; run fewer copies, or use more clusters"
        )
        raise BadInput([Problem(message, path)])


def _values_in(body: object) -> int:
    """Counts the maps, lists and scalars in an object."""
    values = [body]
    for value in values:
        if isinstance(value, dict):
            values += value.values()
        elif isinstance(value, list):
            values += value
    return len(values)


@built_once
def _kinds_of(crds: Sequence[Crd]) -> set[Kind]:
    return {crd[:2] for crd in crds}


def setting_path(tenant: str, spec: TenantSpec, namespace: str, below: SpecPath = ()) -> SpecPath:
    """Returns where a namespace's setting was written: on the namespace, or on its tenant."""
    own = spec.namespaces.get(namespace)
    if own is None:
        return ("tenants", tenant, *below)
    written = {type(own).model_fields[name].alias for name in own.model_fields_set}
    is_own = not below or below[0] in written
    if is_own and below[:1] == ("network",):
        is_own = len(below) < 3 or below[2] in getattr(own.network, str(below[1]))
    if is_own and below[:1] == ("limitRange",) and below[2:]:
        is_own = below[2] in getattr(own.limit_range, to_snake(str(below[1])))
    return ("tenants", tenant, *(("namespaces", namespace) if is_own else ()), *below)


def path_for_setting(tenant: str, spec: TenantSpec, namespace: str, setting: SpecPath) -> SpecPath:
    """Returns where to write a setting so that it holds in one namespace, and in no other."""
    if setting[:2] in TENANT_WIDE:
        return ("tenants", tenant, *setting)
    if len(spec.namespaces) > 1:
        return ("tenants", tenant, "namespaces", namespace, *setting)
    return (*setting_path(tenant, spec, namespace, setting[:1]), *setting[1:])


def holders(name: str, spec: TenantSpec) -> Iterator[tuple[SpecPath, NamespaceSpec, list[str]]]:
    """Yields the settings of a tenant, then those of each namespace that it lists.

    Each comes after its path in the ClusterSpec, and before the namespaces that it applies to.
    """
    yield ("tenants", name), spec, spec.namespace_names(name)
    for namespace, own in spec.namespaces.items():
        yield ("tenants", name, "namespaces", namespace), own, [namespace]


class _TenantRenderer:
    """Collects one tenant's objects in `result`."""

    def __init__(self, cluster: ClusterSpec, name: str, catalog: Catalog) -> None:
        self.cluster = cluster
        self.hosting = cluster.hosting()
        self.catalog = catalog
        self.name = name
        self.spec = cluster.tenants[name]
        self.namespaces = self.spec.namespace_names(name)
        self.home = self.spec.home_of(name)
        self.home_first = sorted(self.namespaces, key=lambda namespace: namespace != self.home)
        self.settings = {ns: self.spec.settings_of(ns) for ns in self.namespaces}
        self.result = TenantRendering()
        self._asked_for_home = False
        self._copies_in: dict[str, list[OperatorCopy]] = {}

    def render(self, cluster_scoped: Collection[Kind]) -> TenantRendering:
        """Returns the namespaces, then the operators' copies, then the manifests."""
        if self.home and self.home not in self.namespaces:
            remedy = did_you_mean(self.home, self.namespaces)
            message = f'"{self.home}" is not a namespace of {self.name}; {remedy}'
            self.result.problems.append(Problem(message, ("tenants", self.name, "home")))
        self.result.copies = list(self._operator_copies())
        unmatched: dict[SpecPath, dict[str, Unmatched]] = {}
        for copy in self.result.copies:
            self._copies_in.setdefault(copy.site.namespace, []).append(copy)
            here = self._add_copy(copy)
            require_room(self.result.operator_values, copy.path)
            so_far = unmatched.get(copy.path, here)
            unmatched[copy.path] = {label: so_far[label] for label in so_far if label in here}
        for path, patches in unmatched.items():
            for problem, is_idle in patches.values():
                found = self.result.warnings if is_idle else self.result.problems
                found += under(path, [problem])
        for at, holder, allowed in holders(self.name, self.spec):
            path, problems = (*at, "manifests"), self.result.problems
            default = self.home_first[0] if holder is self.spec else allowed[0]
            objects = placed(holder.manifests, path, default, cluster_scoped, problems)
            for body, obj in zip(holder.manifests, objects, strict=True):
                if (
                    holder is self.spec
                    and obj.key.namespace
                    and not body["metadata"].get("namespace")
                ):
                    self._require_home(
                        f"{obj.key.kind} {obj.key.name} names no namespace", obj.origin
                    )
                self._add_manifest(obj, allowed)
        # The namespaces are rendered last, since their container defaults must fit the pods.
        contents, self.result.objects = self.result.objects, []
        pods = pods_by_namespace(contents)
        for namespace in self.namespaces:
            self._add_namespace(namespace, pods.get(namespace, []))
        if self.hosting.distribution.adjusts_requests:
            contents = list(with_stated_requests(contents, self.result.objects))
        deployed = without_restrictions([*self.result.objects, *contents], self.result.warnings)
        self.result.objects = list(closed_off(list(deployed)))
        self.result.objects += list(cilium_policies(self.result.objects, self.hosting))
        return self.result

    def _require_home(self, need: str, path: SpecPath) -> None:
        """Reports the first thing that needs a home, if the tenant has none."""
        if self.home is None and not self._asked_for_home:
            self._asked_for_home = True
            message = (
                f"{need}, and {self.name} has several namespaces but no home; add the line "
                f'"home: {self.namespaces[0]}" to the tenant, or name another of them there'
            )
            self.result.problems.append(Problem(message, path))

    def _operator_copies(self) -> Iterator[OperatorCopy]:
        """Yields a copy of each operator for each namespace that it is placed in and not off in.

        If several settings place an operator in one namespace, that namespace's own settings win.
        """
        running: dict[str, dict[str, Operator]] = {}
        asked_at: dict[tuple[str, str], SpecPath] = {}
        own_entries: set[tuple[str, str]] = set()
        for at, holder, allowed in holders(self.name, self.spec):
            own = self.home_first[0] if holder is self.spec else allowed[0]
            for key, spec in holder.operators.items():
                operator, path = cast(Operator, spec), (*at, "operators", key)
                places = dict.fromkeys(operator.placements(own, self.home_first))
                if self.home is None:
                    order = self._reordered
                    other = operator.placements(order[0] if holder is self.spec else own, order)
                    if places.keys() != set(other):
                        self._require_home("runs in the tenant's home", path)
                for namespace in places:
                    listed = self.spec.namespaces.get(namespace)
                    is_off = listed is not None and listed.turns_off(key)
                    if namespace not in self.settings:
                        self._report_foreign_namespace(namespace, path)
                    elif not is_off and (namespace, key) not in own_entries:
                        running.setdefault(namespace, {})[key] = operator
                        asked_at[namespace, key] = path
                if holder is not self.spec and asked_at.get((own, key)) == path:
                    own_entries.add((own, key))
        for (namespace, key), path in asked_at.items():
            operator = running[namespace][key]
            shared = self.cluster.operators.get(key) or operator.shared_settings()
            settings = self.settings[namespace].model_copy(update={"operators": running[namespace]})
            if settings.decommission == "release":  # What an operator holds stays all the same.
                settings = settings.model_copy(update={"decommission": "keep"})
            site = Site(self.cluster.name, self.name, namespace, self.home_first, settings, shared)
            yield OperatorCopy(operator, site, path)

    @cached_property
    def _reordered(self) -> list[str]:
        """Returns the namespaces with another one first, to see what that would move."""
        return [*self.namespaces[1:], self.namespaces[0]]

    def _moves_with_order(self, operator: Operator, site: Site) -> bool:
        """Whether a copy has objects only because its namespace is first, as Flux's sync may."""
        reordered = replace(site, namespaces=self._reordered)
        now, then = ({obj.key for obj in operator.objects(each)} for each in (site, reordered))
        return now != then

    def _report_foreign_namespace(self, namespace: str, path: SpecPath) -> None:
        """Reports that the operator at `path` is to watch a namespace that is not this tenant's."""
        message = (
            f'"{namespace}" is not a namespace of {self.name}, and a controller serves one tenant; '
            f"choose from {some(self.namespaces, _MOST_SHOWN)}"
        )
        self.result.problems.append(Problem(message, (*path, "watch")))

    def _add_namespace(self, namespace: str, pods: Sequence[Pods]) -> None:
        """Adds a Namespace, labelled as its operators ask, and what every namespace holds."""
        settings = self.settings[namespace]
        labels: dict[str, str] = {}
        annotations: dict[str, str] = {}
        for operator, site, _ in self._copies_in.get(namespace, ()):
            labels |= operator.namespace_labels(site)
            annotations |= operator.namespace_annotations(site)
        quota, wanted = quota_of(settings), settings.limit_range
        limits = container_limits(wanted, quota, pods)
        for obj in (
            namespace_object(namespace, settings, labels, annotations),
            *namespace_contents(self.name, namespace, settings, limits, self.hosting),
        ):
            self._add(obj, namespace, setting_path(self.name, self.spec, namespace, obj.origin))
        self.result.warnings += self._where_written(namespace, overruled_entries(quota))
        invalid = list(bounds_out_of_order(wanted))
        self.result.problems += self._where_written(namespace, invalid)
        if not invalid:
            self.result.warnings += self._where_written(namespace, beyond_quota(wanted, quota))
            self._warn_of_refusals(namespace, refusals(limits, quota, pods))

    def _warn_of_refusals(self, namespace: str, refused: Iterable[Problem]) -> None:
        """Adds warnings of pods that a namespace refuses, or will once it is enforced."""
        is_later = self.settings[namespace].enforcement == model.AUDIT
        self.result.warnings += map(once_enforced, refused) if is_later else refused

    def _where_written(self, namespace: str, problems: Iterable[Problem]) -> Iterator[Problem]:
        """Puts the path of the namespace or its tenant before problems with their settings."""
        for problem in problems:
            yield problem._replace(path=setting_path(self.name, self.spec, namespace, problem.path))

    def _add_copy(self, copy: OperatorCopy) -> dict[str, Unmatched]:
        """Adds one copy's objects, warnings and faults, and returns the patches that it lacks."""
        operator, site, path = copy
        remarks = Remarks()
        try:
            self.result.warnings += under(path, operator.warnings(site))
            operator.outputs(site)  # If it fails, then now and not once the objects are deployed.
            for obj in copy_objects(operator, site, self.cluster.api_server, self.hosting, remarks):
                self._add(obj, site.namespace, (*path, *obj.origin), operator.operator)
                self.result.operator_values += _values_in(obj.body)
                refused = refused_pods(obj, site.settings.pod_security)
                self._warn_of_refusals(site.namespace, under(path, refused))
            is_first = self.home is None and site.namespace == self.namespaces[0]
            if is_first and self._moves_with_order(operator, site):
                self._require_home("keeps some of its objects in the tenant's home", path)
        except BadInput as error:
            self.result.problems += under(path, error.problems)
        self.result.problems += under(path, dict.fromkeys(remarks.problems))
        self.result.warnings += under(path, remarks.warnings)
        return remarks.unmatched

    def _add_manifest(self, obj: KubeObject, allowed: Sequence[str]) -> None:
        """Adds one of the tenant's own objects, which must be in an `allowed` namespace."""
        namespace = obj.key.namespace
        if not namespace or obj.key[:2] in self.catalog.cluster_wide_kinds:
            message = f"a {obj.key.kind} is cluster-wide, so no tenant may own one; use an add-on"
            self.result.problems.append(Problem(message, (*obj.origin, "kind")))
        elif namespace not in set_of(allowed):
            choices = " or ".join(allowed[:_MOST_SHOWN])
            more = f" or {rest} more" if (rest := len(allowed) - _MOST_SHOWN) > 0 else ""
            message = f'"{namespace}" is not allowed here; use {choices}{more}'
            self.result.problems.append(Problem(message, (*obj.origin, "metadata", "namespace")))
        else:
            self._add(self._fitted(obj).but(editable=True), namespace, obj.origin)
            refused = refused_pods(obj, self.settings[namespace].pod_security)
            self._warn_of_refusals(namespace, refused)

    def _fitted(self, manifest: KubeObject) -> KubeObject:
        """Returns a manifest as its kind's operator needs it, and adds that operator's warnings."""
        origin = manifest.origin
        for operator, site, _ in self._copies_in.get(manifest.key.namespace, ()):
            if manifest.key[:2] in _kinds_of(operator.crds):
                try:
                    manifest = next(iter(operator.fit_manifest(site, manifest)), manifest)
                    # A custom object's unquoted scalars are still text here.
                    as_sent = manifest.but(body=typed(manifest.body))
                    self.result.warnings += under(origin, operator.manifest_warnings(site, as_sent))
                except BadInput as error:
                    self.result.problems += under(origin, error.problems)
        return manifest

    def _add(self, obj: KubeObject, home: str, origin: SpecPath, operator: str = "") -> None:
        """Adds an object with tenantry's labels. `home` is the namespace that it belongs to.

        Unless it has a mark of its own, it takes that namespace's: `keep` always, and `delete` only
        if it holds data. Helm's `keep` policy counts as `keep`, and so does `release` for all but
        the Namespace.
        """
        labels = {model.MANAGED_BY: model.MANAGER, model.TENANT: self.name}
        if operator:
            labels[model.OPERATOR] = operator
        if obj.editable:
            labels[model.EDITABLE] = "true"
        mark, own_mark = self.settings[home].decommission, obj.mark
        if (mark, own_mark) == ("delete", "keep"):
            message = f"cannot be kept, as the namespace {home} is marked for deletion; keep both"
            self.result.problems.append(Problem(f"{obj.key} {message}", origin))
        is_namespace, notes = obj.key == model.namespace_key(home), {}
        around = self.settings.get(obj.key.namespace, self.settings[home]).decommission
        if "release" in (mark, around) and not is_namespace and obj.key.namespace != home:
            notes[model.HOME] = home
        if (obj.has_helms_keep or mark == "release") and not (is_namespace and mark == "release"):
            mark = "keep"
        # Deleting a namespace takes everything in it, so only what holds data needs that mark.
        if mark and not own_mark and (mark == "keep" or self.catalog.holds_data(obj.key)):
            notes[DECOMMISSION] = mark
        body = with_metadata(obj.body, labels, notes)
        self.result.objects.append(obj.but(body=body, origin=origin, home=home))
