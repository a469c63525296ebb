"""Says what a plan changes in people's terms: tenants, members, connections, sizes and versions.

Every step is accounted for. It has sentences of its own, or it is part of something that has one,
as the contents of a deleted namespace are, or else its object and fields are named as they are.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

from tenantry.checks.isolation.authorizer import is_binding
from tenantry.checks.isolation.network import POLICY
from tenantry.objects.audit import is_restriction
from tenantry.objects.kinds import is_crd, is_workload
from tenantry.objects.model import DECOMMISSION, TENANT, Key
from tenantry.objects.namespace import TITLES
from tenantry.objects.published import RULES_HOLDER
from tenantry.plan.changes import Change, Changes
from tenantry.plan.fields import field_path
from tenantry.plan.lifecycle import is_namespace
from tenantry.plan.model import Action, Event, FieldChange, Owner, OwnerType, Statement
from tenantry.plan.summary import (
    access,
    connections,
    namespaces,
    objects,
    operators,
    published,
    settings,
    waivers,
)
from tenantry.plan.summary.sentences import Sentence, Told, joined
from tenantry.spec.cluster import ClusterSpec

_MARK = field_path(("metadata", "annotations", DECOMMISSION))
# What a Namespace hands down to the objects in it.
_INHERITED = (_MARK, field_path(("metadata", "labels", TENANT)))


def summarize(changes: Changes, before: ClusterSpec | None) -> list[Statement]:
    """Returns the statements about one cluster, with those that hold in several namespaces once."""
    found: dict[tuple[Owner, str], list[Sentence]] = defaultdict(list)
    versions = operators.versions(changes.rendering)
    for change in sorted(changes.all, key=_reading_order):
        owner = change.owner
        is_inside = owner.type is OwnerType.TENANT
        for sentence in _sentences(change, changes, versions):
            namespace = change.address.namespace if is_inside and sentence.is_local else ""
            found[owner, namespace].append(sentence)
    for owner, sentence in connections.reach(changes):
        found[owner, ""].append(sentence)
    spec = changes.rendering.spec
    for owner, namespace, sentence in (
        *operators.settings_of_new_copies(changes),
        *settings.sentences(before, spec),
        *waivers.sentences(before, spec),
    ):
        found[owner, namespace].append(sentence)

    places: dict[tuple[Owner, int, str], list[str]] = defaultdict(list)
    for (owner, namespace), sentences in found.items():
        for topic, text in joined(sentences):
            places[owner, topic, text].append(namespace)
    own: dict[str, set[str]] = defaultdict(set)
    for namespace, tenant in changes.tenant_of.items() if places else ():
        own[tenant].add(namespace)
    for namespace, change in changes.namespaces.items():
        own[change.address.tenant].add(namespace)
    return [
        Statement(owner, changes.event_of(owner), topic, text, _unless_all(names, own[owner.name]))
        for (owner, topic, text), names in places.items()
    ]


def _reading_order(change: Change) -> tuple[int, Key]:
    """Puts owners, editors and viewers first. A preview has its steps in no fixed order."""
    name = change.key.name
    return [*TITLES].index(name) if name in TITLES else len(TITLES), change.key


def _unless_all(names: Collection[str], every: set[str]) -> tuple[str, ...]:
    """The namespaces to name in a statement: none if it holds in `every` one of its tenant's."""
    named = set(names) - {""}
    return () if named == every else tuple(sorted(named))


def _sentences(
    change: Change, changes: Changes, versions: operators.Versions
) -> Iterator[Sentence]:
    """Yields what is to be said of one step."""
    told = _told(change, changes, versions)
    yield from told.sentences
    if change.step.action in (Action.UPDATE, Action.REPLACE):
        around = changes.namespaces.get(change.key.namespace)
        inherited = [f for f in around.step.fields if f.path in _INHERITED] if around else []
        covered = told.fields if told.sentences else ()
        rest = [f for f in change.step.fields if not f.path.startswith(covered)]
        rest = [f for f in rest if not any(_follows(f, each) for each in inherited)]
        yield from objects.updated(change, rest)
    elif not (told.sentences or told.is_implied):
        yield objects.came_or_went(change)


def _follows(field: FieldChange, of_namespace: FieldChange) -> bool:
    """Whether an object's label or mark changes only as its Namespace hands it down.

    Not every object takes the mark `delete`, and they take `release` as `keep`.
    """
    handed = ('"keep"' if side == '"release"' else side for side in of_namespace[1:])
    sides = zip(field[1:], handed, strict=True)
    return field.path == of_namespace.path and all(own in (None, given) for own, given in sides)


def _told(change: Change, changes: Changes, versions: operators.Versions) -> Told:
    """Picks the sentences for an object by its kind, and by what happens around it."""
    key, action = change.key, change.step.action
    if action is Action.ADOPT or not (change.old or change.new):
        return Told()
    if is_namespace(key):
        return namespaces.of_namespace(change, changes) if change.address.tenant else Told()
    if change.is_removal and _goes_with_its_namespace(change, changes):
        return Told(is_implied=True)
    if not (change.address.tenant or key.namespace or changes.rendering.catalog.holds_data(key)):
        # The cluster's mark is on each of a shared half's many objects.
        is_shared = change.owner.type is not OwnerType.ADDON and action is Action.UPDATE
        if is_shared and [field.path for field in change.step.fields] == [_MARK]:
            return settings.of_mark(change.step.fields[0])
    if key == RULES_HOLDER and action is Action.UPDATE:
        return published.of_rules_holder(change)
    event = changes.event_of_copy(change)
    if event is not Event.CHANGES and changes.tenant_of.get(key.namespace) == change.address.tenant:
        return operators.of_copy(change, changes, versions)
    if action is Action.KEEP:
        return Told()
    if is_binding(key):
        return access.of_binding(change, changes)
    if key[:2] == POLICY:
        return connections.of_policy(change, changes)
    if namespaces.is_size(change):
        return namespaces.of_size(change)
    if is_workload(key) or is_crd(key):
        return operators.of_version(change)
    return Told()


def _goes_with_its_namespace(change: Change, changes: Changes) -> bool:
    """Whether what is said of an object's Namespace already tells why the object leaves."""
    around = changes.namespaces.get(change.key.namespace)
    if around is None or around.owner != change.owner:
        return False
    if changes.is_lifted_by_audit(change) or around.step.action is change.step.action:
        return True
    is_taken = is_restriction(change.key) or is_binding(change.key)
    return namespaces.is_released(around) and is_taken
