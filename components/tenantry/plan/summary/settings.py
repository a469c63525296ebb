"""Says how the settings change that no object shows as such. Only a diff has both versions."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tenantry.checks.isolation.tenancy import subjects_with_paths
from tenantry.objects.tenant import holders
from tenantry.plan.fields import as_field_change, changed_fields
from tenantry.plan.model import Danger, FieldChange, Owner, OwnerType, Risk
from tenantry.plan.summary.access import subject_words
from tenantry.plan.summary.objects import field_words
from tenantry.plan.summary.sentences import Sentence, Told, Topic, listed
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.sharing import Sharing

_PLATFORM = Owner(OwnerType.PLATFORM, "")
# Each of these is told by its objects, by a risk, or by a sentence below.
_TOLD_OTHERWISE = {
    *("name", "context", "kubeconfig", "tenants", "addons", "operators"),
    *("staff", "platform_admins", "decommission"),
}
_Entry = tuple[str, str, str]
"""A `sharing` entry's tenant, its namespace if it is written there, and its name."""


def sentences(old: ClusterSpec | None, new: ClusterSpec) -> Iterator[tuple[Owner, str, Sentence]]:
    """Yields the sentences, each with its owner and, if it has one, its namespace."""
    if old is None:
        return
    for field in changed_fields(_own_settings(old), _own_settings(new)):
        yield _PLATFORM, "", Sentence(Topic.SETTINGS, field_words(as_field_change(field)))
    was, now = (dict(subjects_with_paths(spec.platform_admins)) for spec in (old, new))
    for verb, one, other in (("gains", was, now), ("loses", now, was)):
        if names := tuple(subject_words(each) for each in other if each not in one):
            yield _PLATFORM, "", Sentence(Topic.MEMBERS, f"platformAdmins {verb} ", names)
    for (tenant, namespace, name), before, after in _changed_sharing(old, new):
        text = f"withdraws the exception sharing.{name}"
        if after:
            verb = "changes" if before else "declares"
            text = f"{verb} the exception sharing.{name}: {_terms(after)}, because: {after.reason}"
        yield Owner(OwnerType.TENANT, tenant), namespace, Sentence(Topic.ACCESS, text)


def of_mark(field: FieldChange) -> Told:
    """Says that the cluster's `decommission` changes on an object of its shared half."""
    text = field_words(field._replace(path="decommission"))
    text += ", so `pulumi destroy` may run" if field.new else ""
    return Told([Sentence(Topic.LIFECYCLE, text)], (field.path,))


def exception_risks(old: ClusterSpec, new: ClusterSpec) -> Iterator[Risk]:
    """Yields a risk for each `sharing` entry that is new, or covers something else than it did."""
    declared: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for (tenant, _, name), before, after in _changed_sharing(old, new):
        if after is None or (before and _terms(before) == _terms(after)):
            continue
        is_standard = tenant not in old.tenants and old._common_sharing.get(name) == after
        if not is_standard:
            declared[name, _terms(after)][tenant] = None
    for (name, terms), tenants in declared.items():
        message = f"sharing.{name} of {listed(tenants)} is a new exception to isolation: {terms}"
        yield Risk(Danger.POLICY, message)


def _own_settings(spec: ClusterSpec) -> dict[str, Any]:
    return spec.model_dump(
        mode="json", by_alias=True, exclude=_TOLD_OTHERWISE, exclude_defaults=True
    )


def _changed_sharing(
    old: ClusterSpec, new: ClusterSpec
) -> Iterator[tuple[_Entry, Sharing | None, Sharing | None]]:
    """Yields each `sharing` entry that differs, of the tenants that stay or are new."""
    before, after = _sharing(old), _sharing(new)
    for entry in before | after:
        if entry[0] in new.tenants and before.get(entry) != after.get(entry):
            yield entry, before.get(entry), after.get(entry)


def _sharing(spec: ClusterSpec) -> dict[_Entry, Sharing]:
    return {
        (tenant, "" if holder is own else namespaces[0], name): entry
        for tenant, own in spec.tenants.items()
        for _, holder, namespaces in holders(tenant, own)
        for name, entry in holder.sharing.items()
    }


def _terms(entry: Sharing) -> str:
    """What an entry covers, in the keys of the files."""
    keys = entry.model_dump(by_alias=True, exclude_defaults=True, exclude={"reason"})
    words = {
        k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in keys.items()
    }
    return ", ".join(f"{key} {value}" for key, value in words.items())
