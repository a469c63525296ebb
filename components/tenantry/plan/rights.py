"""Describes the rights that a change to a role or a binding adds."""

import itertools
from collections.abc import Iterator

from tenantry.checks.isolation import authorizer
from tenantry.checks.isolation.authorizer import ANY_NAME, Grant
from tenantry.objects.kinds import RBAC
from tenantry.objects.lenient import maps, text, text_map
from tenantry.objects.model import Body, Key, KubeObject
from tenantry.objects.rules import Request, Rule, RuleSet, rules_in
from tenantry.objects.selectors import includes

_AGGREGATE = f"{RBAC}/aggregate-to-"


def new_rights(key: Key, old: Body | None, new: Body) -> Iterator[str]:
    """Describes what a role or binding allows that it did not. `old` is None for a new object."""
    before, after = KubeObject(old) if old else None, KubeObject(new)
    if authorizer.is_binding(key):
        yield from _new_subjects(before, after)
    else:
        yield from _new_rules(before, after)
    if key.kind == "ClusterRole":
        yield from _new_aggregation(before, after)


def _new_subjects(old: KubeObject | None, new: KubeObject) -> Iterator[str]:
    """Names the subjects who get a binding's role, and did not have it through that binding."""
    role = authorizer.bound_role(new)
    previous = authorizer.bound_role(old) if old else role
    kept = authorizer.grants_in(old) if old and previous == role else ()
    had = {grant.subject for grant in kept}
    entries, gained = maps(new.body, "subjects"), []
    for grant in authorizer.grants_in(new):
        who = grant.subject
        if had.isdisjoint(authorizer.identity(who.name) if who.kind == "User" else [who]):
            gained.append(_show_subject(entries[grant.position], grant))
    if gained:
        where = "" if new.key.namespace else " in the whole cluster"
        instead = f", in place of {previous.kind} {previous.name}" if previous != role else ""
        yield f"grants {role.kind} {role.name}{where} to {', '.join(gained)}{instead}"


def _show_subject(entry: Body, grant: Grant) -> str:
    """Words a subject as its binding writes it, with an account's namespace if that is another."""
    is_foreign = entry["kind"] == "ServiceAccount" and grant.subject.namespace != grant.namespace
    prefix = f"{grant.subject.namespace}/" if is_foreign else ""
    return f"{entry['kind']} {prefix}{text(entry, 'name')}"


def _new_rules(old: KubeObject | None, new: KubeObject) -> Iterator[str]:
    """Lists what a role's rules allow that its old ones did not, grouped by verbs."""
    earlier = list(rules_in(old)) if old else []
    before, had = {rule[:5] for rule in earlier}, RuleSet(earlier)
    gained: dict[str, dict[str, None]] = {}
    for rule in rules_in(new):
        for target, request in _requests_allowed_by(rule) if rule[:5] not in before else ():
            if not had.allows(request):
                gained.setdefault(target, {})[request.verb] = None
    by_verbs: dict[str, list[str]] = {}
    for target, verbs in gained.items():
        by_verbs.setdefault("/".join(verbs), []).append(target)
    if by_verbs:
        yield "allows " + "; ".join(f"{v} on {', '.join(what)}" for v, what in by_verbs.items())


def _requests_allowed_by(rule: Rule) -> Iterator[tuple[str, Request]]:
    """Yields each request that a rule spells out, as (its resource or URL in words, request).

    Wildcards stay as they are written.
    """
    for url, verb in itertools.product(rule.urls, rule.verbs):
        yield url, Request(verb, url=url)
    named = f" named {' or '.join(rule.names)}" if rule.names else ""
    for group, resource in itertools.product(rule.groups, rule.resources):
        target = f"{resource}.{group}{named}" if group else resource + named
        for verb, name in itertools.product(rule.verbs, rule.names or [ANY_NAME]):
            yield target, Request(verb, group, resource, name=name)


def _new_aggregation(old: KubeObject | None, new: KubeObject) -> Iterator[str]:
    """Says where a ClusterRole newly gives its rules to another, or takes in those of others."""
    labels = text_map(old.labels) if old else {}
    for label, value in text_map(new.labels).items():
        if label.startswith(_AGGREGATE) and value == "true" != labels.get(label):
            yield f"adds its rules to the built-in role {label.removeprefix(_AGGREGATE)}"
    before = authorizer.aggregation_selectors(old) if old else []
    after = authorizer.aggregation_selectors(new)
    added = set(after).difference(before)
    if not all(any(includes(had, now) for had in before) for now in added):
        yield "takes in the rules of more ClusterRoles"
