"""Proves that the tenants of one program's components are isolated from each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tenantry.checks.isolation.findings import Finding
from tenantry.checks.judge import judge
from tenantry.checks.locks import broken_by_controller, broken_locks
from tenantry.errors import Problem
from tenantry.objects.cluster import Rendering
from tenantry.objects.limits import excesses, overlapping_claims, quotas_in_force
from tenantry.objects.model import TENANT, Key, KubeObject, with_metadata
from tenantry.objects.operator import OperatorCopy
from tenantry.objects.selection import Selection
from tenantry.spec.access import Subjects
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.tenant import NamespaceSpec


def judge_together(selections: Sequence[Selection]) -> Sequence[Finding]:
    """Runs the whole proof on several selections as one cluster. Each has been judged alone.

    It gives no warnings: each selection has given its own, and a later one may settle a doubt.
    """
    if len(selections) < 2:
        return []
    cluster = _JoinedCluster(selections)
    if cluster.clashes:
        return [Finding(problem, kind="claim") for problem in cluster.clashes]
    rendering = cluster.rendering()
    return [
        *(Finding(problem, kind="lock") for problem in dict.fromkeys(cluster.broken_locks())),
        *(Finding(problem, kind="claim") for problem in dict.fromkeys(cluster.excesses())),
        *(Finding(problem, kind="claim") for problem in dict.fromkeys(_conflicts(rendering))),
        *(finding for finding in judge(rendering).findings if cluster.is_certain(finding)),
    ]


class _JoinedCluster:
    """Several selections as one cluster, in which each namespace is taken from one of them."""

    def __init__(self, selections: Sequence[Selection]) -> None:
        # The one with the shared half speaks for the cluster.
        self._selections = sorted(selections, key=lambda each: not each.shared)
        self._owner: dict[str, str] = {}
        self._source: dict[str, Selection] = {}
        self._settings: dict[str, dict[str, NamespaceSpec]] = defaultdict(dict)
        self.clashes: list[Problem] = []
        """The namespaces that are claimed twice."""
        claims = [
            (selection, name, namespace)
            for selection in self._selections
            for name, tenant in selection.rendering.spec.tenants.items()
            for namespace in tenant.namespace_names(name)
        ]
        # First what the program deploys, then what other stacks do, and lone controllers last.
        claims.sort(key=lambda c: (c[0].controllers_only, c[1] not in c[0].tenants))
        for claim in claims:
            self._claim(*claim)

    def _claim(self, selection: Selection, name: str, namespace: str) -> None:
        """Gives a namespace to the first selection that has it, and notes any rival."""
        owner = self._owner.setdefault(namespace, name)
        if self._source.setdefault(namespace, selection) is selection:
            tenant = selection.rendering.spec.tenants[name]
            self._settings[name][namespace] = tenant.settings_of(namespace)
        elif not selection.controllers_only and (owner != name or name in selection.tenants):
            rival = f"the tenant {owner}" if owner != name else "another component"
            message = f'{rival} also claims the namespace "{namespace}"; rename one'
            self.clashes.append(Problem(message, ("tenants", name, "namespaces", namespace)))

    def rendering(self) -> Rendering:
        """Returns the objects of all selections, under one spec."""
        objects: dict[Key, KubeObject] = {}
        copies: list[OperatorCopy] = []
        for selection in self._selections:
            for obj in self._objects_of(selection):
                objects.setdefault(obj.key, obj)
            copies += (
                copy._replace(site=replace(copy.site, tenant=self._owner[copy.site.namespace]))
                for copy in selection.rendering.copies
                if selection.controllers_only or self._source[copy.site.namespace] is selection
            )
        first = self._selections[0].rendering
        return Rendering(self._spec(), first.catalog, [*objects.values()], {}, copies, ())

    def _objects_of(self, selection: Selection) -> Iterator[KubeObject]:
        """Yields a selection's objects, less those of the namespaces that another one has.

        A lone controller's objects there become those of the namespace's tenant.
        """
        for obj in selection.rendering.objects:
            if not obj.home or self._source[obj.home] is selection:
                yield obj
            elif selection.controllers_only and obj.key in selection.keys:
                yield obj.but(body=with_metadata(obj.body, {TENANT: self._owner[obj.home]}))

    def _spec(self) -> ClusterSpec:
        """Returns a spec with every tenant, and with all whom any selection trusts."""
        specs = [selection.rendering.spec for selection in self._selections]
        first = next((spec for spec in specs if spec._rules is not None), specs[0])
        whole, parts = {}, {}
        for name, namespaces in self._settings.items():
            spec = self._source[next(iter(namespaces))].rendering.spec
            is_alone = all(self._source[ns].rendering.spec is spec for ns in namespaces)
            is_whole = is_alone and len(namespaces) == len(spec.tenants[name].namespace_names(name))
            if is_whole and (spec is first or not first._common_sharing):
                whole[name] = spec.tenants[name]
            else:
                parts[name] = namespaces
        update = {
            "tenants": whole,
            "staff": _union(spec.staff for spec in specs),
            "platform_admins": _union(spec.platform_admins for spec in specs),
            "pod_cidrs": [*{cidr: None for spec in specs for cidr in spec.pod_cidrs}],
        }
        return first.model_copy(update=update).with_namespaces(parts)

    def _quotas(self, tenant: str) -> dict[str, dict[str, str]]:
        """Returns the quota of each namespace that some selection makes for a tenant."""
        settings = self._settings[tenant].items()
        return quotas_in_force({n: s for n, s in settings if not self._source[n].controllers_only})

    def excesses(self) -> Iterator[Problem]:
        """Holds all of a tenant's namespaces to the `budget` and `maxNamespaces` of each part."""
        for selection in self._selections:
            for name, tenant in selection.rendering.spec.tenants.items():
                if tenant.limits.budget or tenant.limits.max_namespaces:
                    yield from excesses(name, tenant.limits, self._quotas(name))

    def broken_locks(self) -> Iterator[Problem]:
        """Holds the components' tenants to the locks of the files that the program deploys too."""
        rules = (selection.rendering.spec._rules for selection in self._selections)
        locks = [lock for each in rules if each for lock in each.locks]
        for selection in self._selections if locks else ():
            spec = selection.rendering.spec
            for name in sorted(selection.tenants) if spec._rules is None else ():
                tenant = spec.tenants[name]
                if selection.controllers_only:
                    owner = self._owner[tenant.namespace_names(name)[0]]
                    yield from broken_by_controller(locks, owner, tenant)
                else:
                    yield from broken_locks(locks, name, tenant, self._quotas(name))

    def is_certain(self, finding: Finding) -> bool:
        """Whether a finding stands without the tenants' files, and whatever tenants follow.

        Only the files tell a tenant's own member from staff. A platform admin may be a member of
        every tenant, which the first tenant alone cannot show.
        """
        if finding.kind == "staff-member":
            return False
        if finding.kind != "platform-admin" or finding.summary.path[:1] != ("tenants",):
            return True
        sources = (self._source[namespace] for namespace in self._settings[finding.tenant])
        return len(self._settings) > 1 and all(s.rendering.spec._rules is None for s in sources)


def _conflicts(rendering: Rendering) -> Iterator[Problem]:
    """Finds what rendering refuses between the tenants of one cluster, such as a shared host."""
    yield from overlapping_claims(rendering.spec)
    for operator in dict.fromkeys(type(copy.operator) for copy in rendering.copies):
        yield from operator.conflicts(rendering.copies)
        yield from operator.clashes(rendering.objects)


def _union(lists: Iterable[Subjects]) -> Subjects:
    """Returns everyone who is in any of the lists."""
    named = [each for each in lists if each]
    fields = Subjects.model_fields
    return Subjects(**{f: [*{n: 0 for each in named for n in getattr(each, f)}] for f in fields})
