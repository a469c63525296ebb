"""The cluster-wide half of the operators."""

from collections.abc import Iterator, Mapping, Sequence

from tenantry.errors import Problem
from tenantry.objects import rbac
from tenantry.objects.controllers import member_role
from tenantry.objects.crds import Fetch, crd_objects, served_versions
from tenantry.objects.kinds import is_crd
from tenantry.objects.model import MANAGED_BY, MANAGER, OPERATOR, KubeObject, with_metadata
from tenantry.objects.operator import Operator, Use
from tenantry.spec.operator import CrdSource, SharedSettings


def crd_source(settings: SharedSettings, uses: Sequence[Use]) -> CrdSource:
    if settings.crds is not None:
        return settings.crds
    needing = [use.operator for use in uses if use.operator.needed_crds()]
    ours = [operator for operator in needing if not operator.shared_controllers()]
    return "upstream" if ours or not uses else "external"


def shared_half(
    operator: type[Operator],
    settings: SharedSettings,
    uses: Sequence[Use],
    fetch: Fetch | None,
    problems: list[Problem],
) -> Iterator[KubeObject]:
    """`uses` is empty where the half is asked for by name, for tenants of other programs."""
    name = operator.operator
    objects = list(operator.shared_objects(settings))
    if not uses or settings.always or any(use.operator.needed_crds() for use in uses):
        objects += [
            rbac.cluster_role(member_role(name, role), rules)
            for role, rules in operator.member_rules().items()
            if rules
        ]
    else:
        settings = settings.model_copy(update={"crds": "external"})
    asked_at = uses[0].path if uses else ("operators", name)
    objects = [obj.but(origin=asked_at) for obj in objects]
    source = crd_source(settings, uses)
    objects += crd_objects(operator, source, fetch, problems)
    if source != "external":
        problems += _unserved({o.key.name: o for o in objects if is_crd(o.key)}, uses)
    for obj in objects:
        yield obj.but(body=with_metadata(obj.body, {MANAGED_BY: MANAGER, OPERATOR: name}))


def _unserved(crds: Mapping[str, KubeObject], uses: Sequence[Use]) -> Iterator[Problem]:
    for use in uses:
        setting = f"operators.{use.operator.operator}.crds"
        for crd in use.operator.needed_crds():
            if crd.name not in crds:
                yield Problem(f"needs the CRD {crd.name}; add it to {setting}", use.path)
            elif crd.version not in (served := served_versions(crds[crd.name].body)):
                yield Problem(
                    f"needs {crd.name} at {crd.version}, but that CRD serves "
                    f"{', '.join(served) or 'nothing'}; change this version, or {setting}",
                    use.path,
                )
