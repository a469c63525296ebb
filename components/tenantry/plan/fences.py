"""How a namespace's network policies come or go as one, so that no allowed connection is cut.

Each policy closes the pods that it selects to all that it does not allow. So the first to come, and
the last to go, must allow what they all do. The default-deny policy stands in for them meanwhile.
"""

from collections.abc import Iterable

from tenantry.objects.cilium import is_twin
from tenantry.objects.closed_pods import NOT_CLOSED, is_own_pods_policy
from tenantry.objects.lenient import maps
from tenantry.objects.model import Body, Key, KubeObject
from tenantry.objects.network import DEFAULT_DENY, network_policy


def default_deny_key(namespace: str) -> Key:
    return Key("networking.k8s.io", "NetworkPolicy", namespace, DEFAULT_DENY)


def is_policy(key: Key) -> bool:
    """Whether it is a NetworkPolicy."""
    return key[:2] == default_deny_key("")[:2]


def lifting_order(obj: KubeObject) -> int:
    """Ranks the parts of a fence for deletion, from 0 to 2.

    A quota would refuse pods without the LimitRange's defaults, and Cilium's twins only allow.
    """
    if is_twin(obj):
        return 2
    return int(obj.key.kind == "LimitRange" or obj.key == default_deny_key(obj.key.namespace))


def allowing_all_of(policies: Iterable[KubeObject]) -> Body:
    """Builds the spec of one policy that allows all that some policies of a namespace do."""
    specs = [each.body["spec"] for each in policies if not is_own_pods_policy(each)]
    ingress, egress = (
        [*{repr(rule): rule for spec in specs for rule in maps(spec, direction)}.values()]
        for direction in ("ingress", "egress")
    )
    built = network_policy("", DEFAULT_DENY, NOT_CLOSED, ingress=ingress, egress=egress)
    return dict(built.body["spec"])
