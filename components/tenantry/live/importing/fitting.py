"""Changes the imported tenants until their files pass `check`, by asking `check` itself.

Each round reads the fleet with the drafts in place. What a ceiling forbids moves to the cluster's
file, access that the proof finds is declared, and a value that is refused is left out. A tenant
that none of this helps is left out whole. Each round mends all tenants at once.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from tenantry.checks.isolation.authorizer import Subject
from tenantry.checks.isolation.findings import Finding
from tenantry.checks.isolation.reach import guest_entry
from tenantry.checks.isolation.tenancy import subjects_with_paths
from tenantry.errors import BadInput, Problem, Refusal, SpecPath, format_path
from tenantry.fleet.ceilings import ClusterCeilings
from tenantry.fleet.reader import Fleet, PartlyValid, ResolvedCluster
from tenantry.fleet.yaml_in import shown
from tenantry.live.importing.layout import Draft, Layout
from tenantry.live.importing.members import member_path
from tenantry.live.importing.model import (
    ImportedTenant,
    ImportNotes,
    Note,
    SettingsIndex,
    is_member,
)
from tenantry.live.importing.sharing import ImportedSharing
from tenantry.lookups import built_once
from tenantry.objects.ceilings import room_for
from tenantry.objects.model import AUDIT
from tenantry.objects.namespace import BUILT_IN_ROLES, members_of
from tenantry.pipeline import load_cluster
from tenantry.spec.access import Subjects
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.layer import TenantFile
from tenantry.spec.tenant import TenantSpec

_ENFORCEMENT = ("enforcement",)
_ESSENTIAL = (("runsOn",), ("adopt",), _ENFORCEMENT)
# Each of these gives the others a default, and so can take one past its ceiling.
_SERVICES = (
    ("limits", "serviceTypes"),
    ("quota", "services.nodeports"),
    ("quota", "services.loadbalancers"),
)


class Fitting:
    """Fits the imported tenants into a fleet, of which `before` is the cluster without them.

    `in_use` has the namespaces of all teams in the cluster, whether they are imported now or not.
    """

    def __init__(
        self,
        fleet: Fleet,
        before: ClusterSpec,
        tenants: Sequence[ImportedTenant],
        in_use: Collection[str],
        notes: ImportNotes,
    ) -> None:
        self._fleet, self._cluster, self._notes = fleet, before.name, notes
        self.tenants = {tenant.name: tenant for tenant in tenants}
        self._owners = {ns: tenant.name for tenant in tenants for ns in tenant.namespaces}
        self._others_members = _members_of_tenants(before)
        self._declarations = {tenant.name: ImportedSharing(tenant) for tenant in tenants}
        self._raised: set[tuple[str, SpecPath]] = set()
        self._settings = cache(lambda name: SettingsIndex(self.tenants[name]))
        owned = self._owners | owners_in(before)
        accounts = {
            (key, name)
            for declarations in self._declarations.values()
            for key, name, _ in declarations.members()
            if key == "serviceAccounts" and _home_of(name) in owned
        }
        layers = fleet.merged(self._cluster)
        guests = accounts | self._others_members
        self.layout = Layout(fleet, layers, bool(before.tenants), guests, in_use)
        self._ceilings_forbid_audit = ClusterCeilings(layers, fleet.validator, []).forbid_exemptions

    def fit(self) -> Draft:
        """Returns files that pass `check`, and raises Refusal if there are none."""
        # They are first judged as they will be once they are enforced, which is their next step.
        while self.tenants and self._mend_files():
            pass
        self._declare_guests()
        while self.tenants and self._mend_isolation(is_final=False):
            pass
        self._settings.cache_clear()
        for tenant in self.tenants.values():
            tenant.whole[_ENFORCEMENT] = AUDIT
            if self._ceilings_forbid_audit:
                self._grant(tenant, "", _ENFORCEMENT)  # A round would find the same, at more cost.
        while self.tenants and self._mend_isolation(is_final=True):
            pass
        draft = self._draft(with_common=True)
        self._require_others_unchanged(draft)
        return draft

    def _draft(self, with_common: bool) -> Draft:
        """Lays out the files. A round starts with this, and the one before may have added keys."""
        self._settings.cache_clear()
        return self.layout.draft(list(self.tenants.values()), with_common)

    def _with(self, draft: Draft) -> Fleet:
        return Fleet(self._fleet.folder.root, drafts=draft.files)

    def _mend_files(self) -> bool:
        """Mends what keeps the files from being read, and says whether there was anything."""
        fleet = self._with(self._draft(with_common=False))
        problems: Sequence[Problem] = ()
        try:
            cluster = fleet.cluster(self._cluster)
        except PartlyValid as error:
            cluster, problems = error.rest, error.problems
        except BadInput as error:
            self._mend_errors(error.problems)
            return True
        if self._make_room(fleet, cluster, bool(problems)):
            return True
        if problems:
            self._mend_errors(problems)
        return bool(problems)

    def _make_room(self, fleet: Fleet, cluster: ResolvedCluster, is_faulty: bool) -> bool:
        """Moves what is past a ceiling, or else raises budgets. Says whether it changed any."""
        ceilings = ClusterCeilings(fleet.merged(self._cluster), fleet.validator, [])
        changed = False
        for name, tenant in self.tenants.items():
            spec, node = cluster.spec.tenants.get(name), cluster.tree.at(("tenants", name))
            if isinstance(spec, TenantFile) and node:
                excesses = ceilings.excesses(name, node, spec) if is_faulty else ()
                moved = [self._grant(tenant, *_in_tenant(each.path)[1:]) for each in excesses]
                changed |= any(moved) or self._raise_budgets(tenant, spec)
        return changed

    def _raise_budgets(self, tenant: ImportedTenant, spec: TenantSpec) -> bool:
        """Gives a tenant the budget and the number of namespaces that it has in use, once each."""
        budgets = (("limits", "budget", key) for key in spec.limits.budget)
        changed = False
        for path in (("limits", "maxNamespaces"), *budgets):
            room = room_for(tenant.name, spec, path)
            if room and (tenant.name, path) not in self._raised:
                self._raised.add((tenant.name, path))
                tenant.whole[path] = int(room) if path[1] == "maxNamespaces" else room
                message = f"gets a higher {format_path(path)}, to hold its namespaces"
                self._notes.review.append(Note(f"tenant {tenant.name}", message))
                changed = True
        return changed

    def _mend_errors(self, problems: Sequence[Problem]) -> None:
        """Leaves out each value that is refused, or the tenant if it has no such value."""
        by_tenant: dict[str, list[Problem]] = defaultdict(list)
        for problem in problems:
            if (name := _in_tenant(problem.path)[0]) in self.tenants:
                by_tenant[name].append(problem)
        if not by_tenant:
            raise _unmendable(problems)
        for name, own in by_tenant.items():
            is_about_audit = any(_in_tenant(each.path)[2] == _ENFORCEMENT for each in own)
            if is_about_audit and self._grant(self.tenants[name], "", _ENFORCEMENT):
                continue  # Under a lock too, only the platform may ask for an audit.
            dropped = [self._drop(each.path, each.message) for each in own]
            if not any(dropped):
                self._leave_out(name, [f"{format_path(p.path[2:])}: {p.message}" for p in own])

    def _drop(self, path: SpecPath, why: str) -> bool:
        """Leaves out an imported tenant's settings at a path, and says whether it had any."""
        name, namespace, below = _in_tenant(path)
        tenant = self.tenants.get(name)
        if not (tenant and below) or below in _ESSENTIAL:
            return False
        if below[0] in BUILT_IN_ROLES and below[1:] == ("role",):
            below = below[:1]  # Its members would otherwise hold another role.
        found = self._settings(name).at(below, namespace)
        dropped = {each: holder.pop(each) for holder, each in found}
        where = f"Namespace {namespace}" if namespace else f"tenant {name}"
        for each in (each for each in dropped if each[0] != "sharing"):
            what = f"{format_path(each[:2])} {each[2]}" if is_member(each) else format_path(each)
            # The rest of a message is a remedy for a line that was never written.
            self._notes.unexpressed.append(Note(f"{where}, {what}", why.partition("; ")[0]))
        return bool(dropped)

    def _grant(self, tenant: ImportedTenant, namespace: str, path: SpecPath) -> bool:
        """Moves the settings that are past a ceiling to the cluster's file. Says if any is new."""
        settings = self._settings(tenant.name)
        found = settings.at(path, namespace)
        if not found and path in _SERVICES:
            found = [each for cause in _SERVICES for each in settings.at(cause, namespace)]
        before = len(tenant.granted)
        tenant.granted |= {(each, repr(holder[each])) for holder, each in found}
        return len(tenant.granted) > before

    def _leave_out(self, name: str, reasons: Iterable[str]) -> None:
        tenant = self.tenants.pop(name)
        self._notes.refused += (Note(tenant.source, reason) for reason in reasons)

    def _declare_guests(self) -> None:
        """Declares the members whose home is elsewhere: other tenants' and the platform's accounts.

        The proof would take them for this tenant's own, and ask their home to declare them.
        """
        common = self._draft(with_common=True).common
        for name, tenant in self.tenants.items():
            staff = {path[1:] for path in (*common, *tenant.inherited) if is_member(path)}
            for key, member, role in self._declarations[name].members():
                is_foreign = key == "serviceAccounts" and _home_of(member) not in tenant.namespaces
                is_others = key != "serviceAccounts" and (key, member) in self._others_members
                if (is_foreign or is_others) and (key, member) not in staff:
                    self._declarations[name].add("", {key: [member], "role": role})

    def _mend_isolation(self, is_final: bool) -> bool:
        """Mends what the proof finds, and says whether the files must be judged again."""
        try:
            fleet = self._with(self._draft(with_common=True))
            cluster = load_cluster(fleet, self._cluster, ordered=False)
        except BadInput as error:
            self._mend_errors(error.problems)
            return True
        if absent := self.tenants.keys() - cluster.spec.tenants.keys():
            for name in sorted(absent):
                self._leave_out(name, ["a layer of this cluster takes every tenant off it"])
            return True
        findings = cluster.verdict.findings
        covers = [
            (self._declarations[owner], cover)
            for cover in (finding.cover for finding in findings)
            if cover
            and (owner := self._owners.get(cover.namespace, "")) in self.tenants
            and not self._declarations[owner].was_added(*cover)
        ]
        for declarations, cover in covers:
            declarations.add(*cover)
        dropped = [self._drop_cause(each, cluster.spec) for each in findings] if not covers else []
        if covers or any(dropped):
            return True
        if findings and is_final:
            self._leave_out_causes(findings)
        for finding in findings if not is_final else ():
            message = f"fails `check` once it is enforced: {finding.summary.message}"
            self._notes.review.append(Note(f"tenant {self._tenant_behind(finding)}", message))
        return bool(findings) and is_final

    def _drop_cause(self, finding: Finding, spec: ClusterSpec) -> bool:
        """Leaves out the first imported setting in a finding's chain. Says if there was one."""
        for link in (finding.summary, *finding.chain):
            name, namespace, below = _in_tenant(link.path)
            path = link.path
            if name in self.tenants and is_member(below):
                holder = spec.tenants[name].namespaces.get(namespace) or spec.tenants[name]
                subject = _subjects_by_path(getattr(holder, str(below[0])))[below[1:]]
                path = (*path[:-3], *member_path(str(below[0]), subject))
            if self._drop(path, f"would fail `check`, as {finding.summary.message}"):
                return True
        return False

    def _tenant_behind(self, finding: Finding) -> str:
        """Returns the imported tenant that a finding is about, or "" if there is none."""
        names = (_in_tenant(link.path)[0] for link in (finding.summary, *finding.chain))
        return next((name for name in (finding.tenant, *names) if name in self.tenants), "")

    def _leave_out_causes(self, findings: Sequence[Finding]) -> None:
        reasons: dict[str, list[str]] = defaultdict(list)
        for finding in findings:
            if name := self._tenant_behind(finding):
                reasons[name].append(f"{finding.headline}; {finding.remedy}")
        if not reasons:
            raise _unmendable(f.summary._replace(details=(f"  fix: {f.remedy}",)) for f in findings)
        for name, own in reasons.items():
            self._leave_out(name, own)

    def _require_others_unchanged(self, draft: Draft) -> None:
        """Refuses files that make another cluster invalid, as they do where `runsOn` is locked."""
        others = [name for name in self._fleet.clusters if name != self._cluster]
        if not (others and draft.files):
            return
        fleet, drafted = self._with(draft), set(map(shown, draft.files))
        for name in others:
            try:
                fleet.cluster(name)
            except BadInput as error:
                if ours := [p for p in error.problems if p.place and p.place.file in drafted]:
                    raise _unmendable(ours) from None


def owners_in(spec: ClusterSpec) -> dict[str, str]:
    """Returns the tenant of each namespace that has one."""
    return {ns: name for name, each in spec.tenants.items() for ns in each.namespace_names(name)}


def _unmendable(problems: Iterable[Problem]) -> Refusal:
    message = "the imported files would not pass `check`, so none was written:"
    return Refusal([Problem(message), *problems])


def _in_tenant(path: SpecPath) -> tuple[str, str, SpecPath]:
    """Splits a path into its tenant, its namespace and the rest. What it lacks is empty."""
    if path[:1] != ("tenants",) or not path[1:]:
        return "", "", ()
    if path[2:3] == ("namespaces",) and path[3:]:
        return str(path[1]), str(path[3]), path[4:]
    return str(path[1]), "", path[2:]


@built_once
def _subjects_by_path(members: Subjects) -> dict[SpecPath, Subject]:
    return {path: subject for subject, path in subjects_with_paths(members)}


def _home_of(account: str) -> str:
    return account.partition("/")[0]


def _members_of_tenants(spec: ClusterSpec) -> set[tuple[str, str]]:
    """Returns the key and the name of each member of a cluster's tenants that is not staff."""
    subjects: set[Subject] = set()
    for name, tenant in spec.tenants.items():
        for namespace in tenant.namespace_names(name):
            for members in members_of(tenant.settings_of(namespace)).values():
                subjects.update(subject for subject, _ in subjects_with_paths(members))
    subjects -= {subject for subject, _ in subjects_with_paths(spec.staff)}
    return {(key, name) for each in subjects for key, (name,) in guest_entry(each).items()}
