"""Runs the steps of an import, from a cluster's contents to the files that it would write."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenantry.errors import Refusal, format_path
from tenantry.fleet.layers import Layers
from tenantry.fleet.reader import Fleet
from tenantry.live.importing.contents import ObjectsToImport
from tenantry.live.importing.convert import INHERITED_OBJECTS, convert
from tenantry.live.importing.fitting import Fitting, owners_in
from tenantry.live.importing.layout import Draft
from tenantry.live.importing.model import ImportedTenant, ImportNotes, Note, flattened, is_member
from tenantry.live.importing.selection import claimed_by_files, select, teams_namespaces
from tenantry.objects.kinds import dig
from tenantry.objects.namespace import DEFAULT_QUOTA
from tenantry.pipeline import JudgedCluster
from tenantry.spec.base import field_names
from tenantry.spec.layer import TenantFile
from tenantry.spec.quota import spellings

# The inherited keys that change a namespace, or who can get into it.
_GIVEN = ("labels", "annotations", "operators", "sharing", "network", *INHERITED_OBJECTS)


@dataclass(frozen=True)
class ImportResult:
    """The tenants that an import has found, their files, and what it has to tell."""

    cluster: str
    tenants: dict[Path, ImportedTenant]
    """Each new tenant, by its file."""
    draft: Draft
    cluster_file: Path
    notes: ImportNotes
    hosting: Mapping[str, Any]
    """The keys, such as `distribution`, that the files lacked to fit the cluster."""
    is_hosting_drafted: bool
    """Whether those are in the cluster's file now, or else are left to the user."""


def plan_import(
    fleet: Fleet,
    cluster: JudgedCluster,
    contents: ObjectsToImport,
    group_by: str | None = None,
    skip: Sequence[str] = (),
    hosting: Mapping[str, Any] | None = None,
) -> ImportResult:
    """Works out the files for the namespaces that have no tenant yet. It writes nothing."""
    if cluster.verdict.findings:
        raise Refusal(
            f"the files do not pass `tenantry check {cluster.name}`, so nothing was written; "
            "mend its findings first"
        )
    notes, layers = ImportNotes(), fleet.merged(cluster.name)
    claimed, hosting = claimed_by_files(cluster.rendering), hosting or {}
    if dns := dig(hosting, "dns", "namespace"):
        claimed[dns] = "has the cluster's DNS"
    tenants = select(contents, claimed, fleet.folder.tenants, notes, group_by, skip)
    for tenant in tenants:
        tenant.inherited = flattened(_inherited(layers, tenant.name))
    owners = owners_in(cluster.spec)
    convert(tenants, contents, owners, cluster.name, notes)
    in_use = teams_namespaces(contents, claimed, owners)
    fitting = Fitting(fleet, cluster.spec, tenants, in_use, notes)
    is_taken = bool(hosting) and fitting.layout.take_hosting(hosting)
    draft = fitting.fit()
    is_drafted = is_taken and bool(draft.files)
    for tenant in fitting.tenants.values():
        notes.review += (Note(f"tenant {tenant.name}", each) for each in _additions(tenant))
    notes.review += _new_staff(draft, fitting.layout.cluster_file)
    files = {fitting.layout.tenant_file(name): each for name, each in fitting.tenants.items()}
    return ImportResult(
        cluster.name, files, draft, fitting.layout.cluster_file, notes, hosting, is_drafted
    )


def _inherited(layers: Layers, name: str) -> dict[str, object]:
    """Returns what the fleet's defaults give a tenant of this name."""
    return dict(layers.granted(name, field_names(TenantFile, python_names=False)).settings())


def _new_staff(draft: Draft, cluster_file: Path) -> Iterator[Note]:
    """Points out the members that all the tenants share, since the proof does not follow those."""
    message = "is in every imported tenant, and so becomes staff"
    if draft.common_file == cluster_file:
        message += ", also of this cluster's later tenants"
    for title, _, name in filter(is_member, draft.common):
        yield Note(f"{name} ({title})", message)


def _additions(tenant: ImportedTenant) -> Iterator[str]:
    """Says what the files give a tenant that its namespaces did not have, or only tacitly."""
    each = tenant.namespaces.values()
    for path, value in tenant.inherited.items():
        if path[0] in INHERITED_OBJECTS and path[:1] in tenant.whole:
            yield (
                f"does without the default {path[0]}, which would overwrite objects of the same "
                "names; if it has none, delete that line"
            )
        elif value and not all(path in settings for settings in each):
            if is_member(path):
                yield f"gains {path[2]} among its {path[0]}, from the fleet's defaults"
            elif path[0] in _GIVEN:
                yield f"gains {format_path(path)}, from the fleet's defaults"
    entries = {path: entry for own in each for path, entry in own.items() if path[0] == "sharing"}
    for entry in entries.values():
        who = next(iter(entry.values()))
        if "accept" in entry:
            yield f"accepts the risk {who} under sharing, since the cluster allows it now"
        else:
            guest = f"the tenant {who}" if "tenant" in entry else who[0]
            yield f"declares under sharing that {guest} holds {entry['role']} there"
    if not all(
        any(("quota", name) in settings for name in spellings(key))
        for settings in each
        for key in DEFAULT_QUOTA
    ):
        yield "gets the default quota and container requests where it has none, once it is enforced"
