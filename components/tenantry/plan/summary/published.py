"""Says how the locks, ceilings and settings change that a platform publishes in its cluster."""

import json
from contextlib import suppress

from tenantry.objects.lenient import text
from tenantry.objects.published import HOSTING, RULES, TEAM_STACKS
from tenantry.plan.changes import Change
from tenantry.plan.fields import as_field_change, changed_fields, field_path
from tenantry.plan.summary.objects import field_words
from tenantry.plan.summary.sentences import Sentence, Told, Topic

_RULES, _HOSTING, _STACKS = (
    field_path(("metadata", "annotations", name)) for name in (RULES, HOSTING, TEAM_STACKS)
)


def of_rules_holder(change: Change) -> Told:
    """Words the annotations of the object that holds them, by the keys of the files."""
    rules = [each for each in change.step.fields if each.path.startswith(f"{_RULES}.")]
    fields = [each._replace(path=each.path.removeprefix(f"{_RULES}.")) for each in rules]
    covered = [f"{_RULES}.", _STACKS]
    notes = (text(body, "metadata", "annotations", HOSTING) for body in (change.old, change.new))
    with suppress(ValueError):
        old, new = (dict(json.loads(note or "{}")) for note in notes)
        if found := changed_fields(old, new):
            fields += map(as_field_change, found)
            covered.append(_HOSTING)
    sentences = [Sentence(Topic.SETTINGS, field_words(each)) for each in fields]
    if any(each.path == _STACKS for each in change.step.fields):
        sentences.append(Sentence(Topic.SETTINGS, "the list of team stacks changes"))
    return Told(sentences, tuple(covered))
