"""Says which of a deploy's refusals the files newly lift: `adopt`, `waivers`, `acceptedBreaks`.

These keys change no object, so only a diff, which has both versions of the files, can show them.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tenantry.plan.model import Danger, Owner, OwnerType, Risk
from tenantry.plan.summary.sentences import Sentence, Topic, listed
from tenantry.spec.addon import AddonSpec
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.operator import SharedSettings

_ADOPTS = "`adopt`, so a deploy takes over objects that someone else created"


class _Waiver(NamedTuple):
    """One refusal that is lifted. `what` follows the word "has" in a sentence."""

    owner: Owner
    namespace: str
    danger: Danger
    what: str


def sentences(old: ClusterSpec | None, new: ClusterSpec) -> Iterator[tuple[Owner, str, Sentence]]:
    """Yields a sentence for each waiver that comes, and for each that an owner who stays loses."""
    if old is None:
        return
    before, after = _waivers(old), _waivers(new)
    staying = _places(new)
    for each, reason in after.items():
        if each not in before:
            text = f"has {each.what}" + (f", because: {reason}" if reason else "")
            yield each.owner, each.namespace, Sentence(Topic.LIFECYCLE, text)
    for each in before:
        if each not in after and each[:2] in staying:
            text = f"no longer has {each.what.partition(', so ')[0]}"
            yield each.owner, each.namespace, Sentence(Topic.LIFECYCLE, text)


def waiver_risks(old: ClusterSpec, new: ClusterSpec) -> Iterator[Risk]:
    """Yields a risk for each waiver that comes, with all who get it."""
    before, known = _waivers(old), _places(old)
    names: dict[tuple[OwnerType, Danger, str], dict[str, None]] = defaultdict(dict)
    for each in _waivers(new):
        # `adopt` on a new namespace is a risk of the Namespace itself.
        is_told = each.what == _ADOPTS and each.namespace and each[:2] not in known
        if each not in before and not is_told:
            names[each.owner.type, each.danger, each.what][each.owner.name] = None
    for (kind, danger, what), owners in names.items():
        noun = "add-on" if kind is OwnerType.ADDON else kind
        who = (
            f"{noun}s {listed(owners)} have" if len(owners) > 1 else f"{noun} {listed(owners)} has"
        )
        yield Risk(danger, f"the {who} {what}")


def _waivers(spec: ClusterSpec) -> dict[_Waiver, str]:
    """Returns a cluster's waivers, each with the reason that the files give for it."""
    found: dict[_Waiver, str] = {}
    for (owner, namespace), holder in _platforms(spec).items():
        if holder.adopt:
            found[_Waiver(owner, namespace, Danger.RIGHTS, _ADOPTS)] = ""
        for name, reason in holder.waivers.items():
            what = f"the waiver {name}, so a deploy accepts that unsafe change to a CRD"
            found[_Waiver(owner, namespace, Danger.CRD, what)] = reason
    for name, tenant in spec.tenants.items():
        owner = Owner(OwnerType.TENANT, name)
        for namespace in tenant.namespace_names(name):
            settings = tenant.settings_of(namespace)
            if settings.adopt:
                found[_Waiver(owner, namespace, Danger.RIGHTS, _ADOPTS)] = ""
            for pattern, reason in settings.accepted_breaks.items():
                what = f"the accepted break {pattern}, so a deploy may break what it matches"
                found[_Waiver(owner, namespace, Danger.POLICY, what)] = reason
    return found


def _platforms(spec: ClusterSpec) -> dict[tuple[Owner, str], AddonSpec | SharedSettings]:
    """Returns the add-ons and the shared halves that are deployed, by owner and no namespace."""
    used = spec.operators_in_use()
    halves = {name: each for name, each in spec.operators.items() if each.always or name in used}
    return {
        **{(Owner(OwnerType.ADDON, name), ""): each for name, each in spec.addons.items()},
        **{(Owner(OwnerType.OPERATOR, name), ""): each for name, each in halves.items()},
    }


def _places(spec: ClusterSpec) -> set[tuple[Owner, str]]:
    """Returns each owner and namespace that a cluster has, and that could have a waiver."""
    return {
        *_platforms(spec),
        *((Owner(OwnerType.OPERATOR, name), "") for name in spec.operators_in_use()),
        *(
            (Owner(OwnerType.TENANT, name), namespace)
            for name, tenant in spec.tenants.items()
            for namespace in tenant.namespace_names(name)
        ),
    }
