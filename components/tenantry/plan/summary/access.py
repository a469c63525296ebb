"""Says who gains or loses which role."""

from collections.abc import Iterable, Iterator

from tenantry.checks.isolation.authorizer import Subject
from tenantry.objects.namespace import BUILT_IN_ROLES, TITLES
from tenantry.plan.changes import Change, Changes, Holder
from tenantry.plan.summary.objects import name_of
from tenantry.plan.summary.sentences import Sentence, Told, Topic, listed


def of_binding(change: Change, changes: Changes) -> Told:
    """Says whom a binding gives its role to, and from whom it takes it."""
    lost, gained = changes.lost_and_gained(change)
    title = TITLES.get(change.key.name) if change.address.tenant else None
    if title and gained and changes.is_new(change.key.namespace):
        role = gained[0][1].name
        end = "" if role == BUILT_IN_ROLES[title] else f", with the role {role}"
        return Told([Sentence(Topic.MEMBERS, f"{title}: {_who(change, gained)}{end}")])
    return Told(
        [*role_sentences(change, "lose", lost), *role_sentences(change, "gain", gained)],
        ("subjects", "roleRef"),
    )


def role_sentences(change: Change, verb: str, grants: list[Holder]) -> Iterator[Sentence]:
    """Says that some subjects of one binding `gain` or `lose` its role, if there are any."""
    if not grants:
        return
    title = TITLES.get(change.key.name) if change.address.tenant else None
    if title:
        end = f", as {title if grants[1:] else 'one of the ' + title}"
    elif not change.key.namespace:
        end = f" in the whole cluster, by ClusterRoleBinding {change.key.name}"
    elif change.operator and change.address.tenant:
        end = f", of the operator {change.operator}"
    else:
        end = f", by RoleBinding {name_of(change)}"
    start = f"{_who(change, grants)} {verb}{'' if grants[1:] else 's'} the role(s) "
    yield Sentence(Topic.MEMBERS if title else Topic.ACCESS, start, (grants[0][1].name,), end)


def subject_words(subject: Subject, namespace: str = "") -> str:
    """Words a subject, as in `group ops`. An account of `namespace` goes by its name alone."""
    if subject.kind == "User" and subject.namespace:
        return str(subject).replace(f" {namespace}/", " ", 1)
    return f"{subject.kind.lower()} {subject.name}"


def _who(change: Change, grants: Iterable[Holder]) -> str:
    return listed(subject_words(subject, change.key.namespace) for subject, _ in grants)
