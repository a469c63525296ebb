"""Files or a spec in, a rendered and judged cluster out. Whatever renders one starts here."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from tenantry.checks.isolation.findings import Finding, Locate, Verdict, capped
from tenantry.checks.judge import judge
from tenantry.errors import BadInput, Problem, Refusal, SpecPath
from tenantry.fleet.faults import InvalidCluster, Retelling
from tenantry.fleet.nodes import Node
from tenantry.fleet.pins import fetch_objects
from tenantry.fleet.reader import Fleet, PartlyValid, ResolvedCluster, SecretCheck
from tenantry.fleet.stacks import bad_stack_names
from tenantry.objects.cluster import Rendering, render_cluster
from tenantry.objects.memo import TenantMemo
from tenantry.objects.model import AUDIT, ENFORCEMENT, Key
from tenantry.objects.tenant import render_tenant
from tenantry.operators.catalog import known_operators
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.tenant import NamespaceSpec

S = TypeVar("S", bound=NamespaceSpec)
T = TypeVar("T")


@dataclass(frozen=True)
class JudgedCluster:
    """A cluster's objects, with the verdict of the isolation proof on them.

    The proof runs when the verdict is first asked for, so a command that only shows objects does
    not pay for it.
    """

    rendering: Rendering
    locate: Locate = list
    """Adds file and line to problems. A spec that was written in Python has none to add."""
    withdrawn_marks: Callable[[Collection[Key]], Mapping[Key, str]] = lambda _keys: {}
    """Gives the commit that took back an object's mark `delete`. Only files have a history."""
    own_files: Mapping[str, Node] | None = None
    """Each tenant's file as it was typed, with its overrides for this cluster and no layer."""
    secret_uses: Sequence[tuple[str, SpecPath]] = ()
    """Each secret that the files name, with the path that names it."""

    @property
    def spec(self) -> ClusterSpec:
        return self.rendering.spec

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def warnings(self) -> list[Problem]:
        """What rendering warned of. The verdict has the proof's own warnings."""
        return self.locate(self.rendering.warnings)

    @cached_property
    def verdict(self) -> Verdict:
        """What the isolation proof found, with files and lines."""
        return judge(self.rendering, self.own_files).located(self.locate)


def load_cluster(
    fleet: Fleet,
    name: str,
    *,
    download: bool = False,
    check_secret: SecretCheck | None = None,
    memo: TenantMemo | None = None,
    ordered: bool = True,
    despite_faults: bool = False,
) -> JudgedCluster:
    """Reads and renders one cluster of a fleet, or raises BadInput with every fault that it finds.

    Without `download`, a pinned CRD is a stand-in with no schema. A command that reads many
    clusters passes a `memo`, and `ordered=False` if it needs no order to apply the objects in.
    With `despite_faults`, only the faults that keep the files from being read are raised.
    """

    def rendered(cluster: ResolvedCluster) -> JudgedCluster:
        fetch, tenants = fetch_objects if download else None, memo.render if memo else render_tenant
        with cluster.locating():
            if not despite_faults and (clashes := [*bad_stack_names(fleet, cluster.spec)]):
                raise BadInput(clashes)
            rendering = render_cluster(
                cluster.spec,
                fleet.catalog,
                fetch,
                tenants=tenants,
                ordered=ordered,
                despite_faults=despite_faults,
            )
        return JudgedCluster(
            rendering,
            cluster.tree.locate,
            own_files=cluster.own_files,
            secret_uses=cluster.secret_uses,
        )

    try:
        return rendered(fleet.cluster(name, check_secret))
    except PartlyValid as error:
        problems = list(error.own)
        try:
            with error.rest.locating():
                render_cluster(error.rest.spec, fleet.catalog, ordered=False)
        except BadInput as more:
            problems += more.problems
        raise InvalidCluster(problems, error.common) from None


def from_spec(
    spec: ClusterSpec,
    *,
    download: bool = False,
    also_shared: Iterable[str] = (),
    despite_faults: bool = False,
) -> JudgedCluster:
    """Renders a spec that a program wrote in Python.

    `also_shared` names operators whose shared half is wanted though no tenant here uses them.
    """
    fetch = fetch_objects if download else None
    return JudgedCluster(
        render_cluster(spec, known_operators(), fetch, also_shared, despite_faults=despite_faults)
    )


def as_enforced(cluster: JudgedCluster) -> Rendering:
    """Returns a cluster's objects as they would be if no namespace were under audit."""

    def enforced(settings: S) -> S:
        is_audited = settings.enforcement == AUDIT
        return settings.model_copy(update={"enforcement": "enforce"}) if is_audited else settings

    if not any(obj.labels.get(ENFORCEMENT) == AUDIT for obj in cluster.rendering.objects):
        return cluster.rendering
    tenants = {
        name: enforced(tenant).model_copy(
            update={"namespaces": {ns: enforced(own) for ns, own in tenant.namespaces.items()}}
        )
        for name, tenant in cluster.spec.tenants.items()
    }
    spec = cluster.spec.model_copy(update={"tenants": tenants})
    return render_cluster(spec, cluster.rendering.catalog, ordered=False, despite_faults=True)


def for_each_cluster(names: Iterable[str], work: Callable[[str], T]) -> list[T]:
    """Returns `work(name)` for every cluster, or raises one BadInput with the faults of all."""
    results, problems, retelling = [], list[Problem](), Retelling()
    for name in names:
        try:
            results.append(work(name))
        except BadInput as error:
            problems += retelling.problems_of(error)
    if problems:
        raise BadInput(problems)
    return results


def require_isolation(findings: Sequence[Finding]) -> None:
    """Refuses to go on if the isolation proof has found anything."""
    if findings:
        told = "".join(f"\n{finding}\n" for finding in capped(list(dict.fromkeys(findings))))
        raise Refusal("tenants are not isolated, so nothing was changed.", *told.splitlines())
