"""Writes and reads the annotations that publish a platform's rules and a program's declarations.

Both are on cluster-wide objects, which no tenant can write.
"""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from tenantry.errors import Problem, Refusal, format_path
from tenantry.lookups import set_of
from tenantry.objects.admission.policy import GROUP
from tenantry.objects.kinds import dig
from tenantry.objects.model import Body, Key, KubeObject, compact, namespace_key, with_metadata
from tenantry.objects.namespace import BUILT_IN_ROLES, members_of
from tenantry.spec.access import Subjects
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.hosting import HostingSpec
from tenantry.spec.published import (
    ANY_NAMESPACE,
    ANY_TENANT,
    Declarations,
    PlatformRules,
    Published,
    PublishedHosting,
)
from tenantry.spec.sharing import Sharing
from tenantry.spec.stacks import TeamStacks, team_stacks
from tenantry.spec.tenant import NamespaceSpec
from tenantry.spec.unknown import TEXT, has_stand_in

P = TypeVar("P", bound=Published)

RULES = "tenantry/rules"
DECLARATIONS = "tenantry/declarations"
TEAM_STACK = "tenantry/team-stack"
"""On a tenant's Namespace, names the team stack that the files gave it when it was deployed."""
TEAM_STACKS = "tenantry/team-stacks"
HOSTING = "tenantry/hosting"
RULES_HOLDER = Key(GROUP, "ValidatingAdmissionPolicyBinding", "", "tenantry-namespaces")
"""The object with the rules. Every cluster has it, and every deployer may list it."""

# An object's annotations may take 256 KiB together.
_LONGEST_PLAIN, _LONGEST = 64 * 1024, 240 * 1024


def with_published(
    spec: ClusterSpec, objects: Sequence[KubeObject], problems: list[Problem]
) -> list[KubeObject]:
    """Annotates the objects with the rules of a fleet, or with the declarations of a program."""
    notes: dict[Key, dict[str, str]] = {}
    if spec._rules is None:
        for namespace, declarations in _declarations(spec, objects):
            notes[namespace_key(namespace)] = {DECLARATIONS: _encoded(declarations)}
    elif spec._rules:
        notes[RULES_HOLDER] = {RULES: _encoded(spec._rules)}
        if len(notes[RULES_HOLDER][RULES]) > _LONGEST:
            largest = max(spec._rules.locks, key=lambda lock: len(str(lock.value)), default=None)
            message = "the locks and ceilings are too large to publish in the cluster; have fewer"
            problems.append(Problem(f"{message}. The largest: {largest or 'ceilings'}"))
    if keys := _hosting_keys(spec):
        # A preview shows the whole annotation as unknown, if a part of it is.
        unknown = {TEXT: True} if has_stand_in(keys) else {}
        notes.setdefault(RULES_HOLDER, {})[HOSTING] = json.dumps(keys | unknown)
    if teams := team_stacks(spec):
        published = _encoded(TeamStacks(cluster=spec.name, tenants=teams))
        notes.setdefault(RULES_HOLDER, {})[TEAM_STACKS] = published
        for tenant, stack in teams.items():
            for namespace in spec.tenants[tenant].namespace_names(tenant):
                notes.setdefault(namespace_key(namespace), {})[TEAM_STACK] = stack
    return [
        obj.but(body=with_metadata(obj.body, None, notes[obj.key])) if obj.key in notes else obj
        for obj in objects
    ]


def rules_on(holder: KubeObject | None) -> PlatformRules:
    """Reads the platform's rules from `RULES_HOLDER`. There are none if it is missing."""
    return _decoded(PlatformRules, holder, RULES) if holder else PlatformRules()


def with_hosting_of(holder: KubeObject | None, spec: ClusterSpec) -> ClusterSpec:
    """Gives a spec the platform's `distribution`, `dns` and the like, where it has none itself."""
    if holder is None or HOSTING not in holder.annotations:
        return spec
    published, own = _decoded(PublishedHosting, holder, HOSTING), _hosting_keys(spec)
    names = [name for name, info in HostingSpec.model_fields.items() if info.alias not in own]
    return spec.model_copy(update={name: getattr(published, name) for name in names})


def _hosting_keys(spec: ClusterSpec) -> Body:
    """Returns the keys of `HostingSpec` that a spec sets, as the files spell them."""
    keys = spec.model_dump(
        include=set(HostingSpec.model_fields), by_alias=True, exclude_defaults=True, mode="json"
    )
    return compact(**keys)


def with_readable_rules(body: Body) -> Body:
    """Returns an object with the rules that it holds as a map, so that a diff names each change."""
    if not dig(body, "metadata", "annotations", RULES):
        return body
    try:
        rules = rules_on(KubeObject(body))
    except Refusal:
        return body
    readable = {
        "locked": {format_path(lock.path): lock.value for lock in rules.locks},
        "ceilings": rules.ceilings.value if rules.ceilings else {},
        "required": [format_path(each.path) for each in rules.required],
    }
    text = json.dumps({key: value for key, value in readable.items() if value})
    text = text.replace(ANY_TENANT, "${tenant.name}").replace(ANY_NAMESPACE, "${tenant.namespace}")
    annotations = body["metadata"]["annotations"] | {RULES: json.loads(text)}
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def team_stacks_on(holder: KubeObject | None) -> TeamStacks:
    """Reads the cluster's team stacks from `RULES_HOLDER`. There are none if it is missing."""
    return _decoded(TeamStacks, holder, TEAM_STACKS) if holder else TeamStacks()


def declarations_on(namespace: KubeObject) -> Declarations:
    """Reads what a program has declared for a Namespace, which is nothing if none deployed it."""
    return _decoded(Declarations, namespace, DECLARATIONS)


def _declarations(
    spec: ClusterSpec, objects: Sequence[KubeObject]
) -> Iterator[tuple[str, Declarations]]:
    """Yields each of the tenants' namespaces, with what is declared for it."""
    exceptions: dict[str, dict[str, str]] = defaultdict(dict)
    for obj in objects:
        if obj.exception:
            exceptions[obj.home][obj.key.path] = obj.exception
    for name, tenant in spec.tenants.items():
        for namespace in tenant.namespace_names(name):
            settings = tenant.settings_of(namespace)
            sharing = dict(_staff_as_guests(spec.staff, settings)) | settings.sharing
            ingress = {key: peer for key, peer in settings.network.ingress.items() if peer.reason}
            own = Declarations(sharing=sharing, ingress=ingress, exceptions=exceptions[namespace])
            yield namespace, own


def _staff_as_guests(staff: Subjects, settings: NamespaceSpec) -> Iterator[tuple[str, Sharing]]:
    """Declares a program's staff in its own namespaces, so that they pass in no others."""
    for title, members in members_of(settings).items() if staff else ():
        guests = {
            field: [
                name for name in getattr(members, field) if name in set_of(getattr(staff, field))
            ]
            for field in Subjects.model_fields
        }
        if any(guests.values()):
            role = members.role or BUILT_IN_ROLES[title]
            entry = {**guests, "role": role, "reason": "Its program's staff"}
            yield f"tenantry-staff-{title}", Sharing.model_validate(entry)


def _encoded(data: Published) -> str:
    """Returns JSON or, if that is long, the base64 of its zlib stream."""
    text = data.model_dump_json(by_alias=True, exclude_defaults=True)
    if len(text.encode()) <= _LONGEST_PLAIN:
        return text
    return base64.b64encode(zlib.compress(text.encode())).decode()


def _decoded(model: type[P], obj: KubeObject, annotation: str) -> P:
    """Reads an annotation that `_encoded` wrote. A damaged one never passes for an empty one."""
    text = obj.annotations.get(annotation, "{}")
    try:
        data = text if text.startswith("{") else zlib.decompress(base64.b64decode(text))
        return model.model_validate_json(data)
    except (ValueError, zlib.error):
        raise Refusal(
            f"cannot read the annotation {annotation} of {obj.key}; upgrade tenantry if a later "
            f"release wrote it, or else deploy {obj.stack or 'its stack'} again with --refresh"
        ) from None
