"""Creates gates: Pulumi resources that depend on a large group of objects and deploy nothing.

An object that must follow the whole group depends on its gate, and not on each member. So the
dependencies in the state grow with the sum of the two counts, and not with their product.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import pulumi

from tenantry.components.support.record import digest_of
from tenantry.objects.model import Key
from tenantry.objects.order import is_gate


class Gates:
    """Creates each gate as soon as the last object that it waits for has a resource.

    A gate is replaced when its objects change, since Pulumi orders two deletions only through
    resources that it deletes too. It keeps its URN, so that adding an object deletes nothing: a
    deploy that goes on after an error deletes even what skipped resources still wait for.

    :param needs: What the gates wait for, among other entries.
    :param existing: The objects that have a resource already, from another component.
    :param prefix: Tells these gates from others of the same parent.
    """

    def __init__(
        self, needs: Mapping[Key, Sequence[Key]], existing: Collection[Key] = (), prefix: str = ""
    ) -> None:
        self.resources: dict[Key, pulumi.Resource] = {}
        self._prefix, self._needs = prefix, needs
        self._awaited = {
            gate: {key for key in needs[gate] if key not in existing}
            for gate in filter(is_gate, needs)
        }
        self._gates_after: dict[Key, list[Key]] = defaultdict(list)
        for gate, keys in self._awaited.items():
            for key in keys:
                self._gates_after[key].append(gate)

    def follow(
        self, key: Key, parent: pulumi.Resource, objects: Mapping[Key, pulumi.Resource]
    ) -> None:
        """Creates, under `parent`, each gate for which `key` was the last to lack a resource."""
        for gate in self._gates_after.get(key, ()):
            self._awaited[gate].remove(key)
            if not self._awaited[gate]:
                self._create(gate, parent, [objects[each] for each in self._needs[gate]])

    def _create(self, gate: Key, parent: pulumi.Resource, after: list[pulumi.Resource]) -> None:
        name = f"{parent.pulumi_resource_name}/{self._prefix}{gate.name}"
        options = pulumi.ResourceOptions(
            parent=parent, depends_on=after, protect=False, replace_on_changes=["input"]
        )
        # A component would not do, as Pulumi reads a link to one as links to its children.
        self.resources[gate] = pulumi.Stash(name, options, digest_of(sorted(self._needs[gate])))
