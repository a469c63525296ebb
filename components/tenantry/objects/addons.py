"""The platform's add-ons."""

from collections.abc import Iterator, Mapping

from tenantry.errors import Problem
from tenantry.objects.kinds import is_custom
from tenantry.objects.manifests import Kinds, placed
from tenantry.objects.model import ADDON, MANAGED_BY, MANAGER, KubeObject, with_metadata
from tenantry.spec.addon import AddonSpec


def addon_objects(
    addons: Mapping[str, AddonSpec], cluster_scoped: Kinds, problems: list[Problem]
) -> Iterator[KubeObject]:
    for name, addon in addons.items():
        path = ("addons", name, "manifests")
        for obj in placed(addon.manifests, path, addon.namespace, cluster_scoped, problems):
            if not (obj.key.namespace or obj.key[:2] in cluster_scoped or is_custom(obj.key)):
                message = (
                    f"{obj.key} names no namespace; set one here, or `namespace` on the add-on"
                )
                problems.append(Problem(message, obj.origin))
            yield obj.but(body=with_metadata(obj.body, {MANAGED_BY: MANAGER, ADDON: name}))
