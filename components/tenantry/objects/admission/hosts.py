"""CEL that lists the hosts that an object answers for, and tests one against `limits.hostnames`.

`objects/hosts.py` lists the same hosts in Python. Here OBJECT stands for the object.
"""

from tenantry.objects import allowances
from tenantry.objects.admission import policy
from tenantry.objects.hosts import (
    EXPERIMENTAL_GATEWAY_API,
    GATEWAY_API,
    OPENSHIFT_ROUTES,
    PROTOCOLS_WITHOUT_HOSTS,
)

_ANY = f"'{allowances.ANY_HOST}'"
# ingress-nginx also answers for these. A pattern among them could match any host.
_ALIASES = (
    f"OBJECT.metadata.?annotations[?'{allowances.SERVER_ALIAS}'].orValue('')"
    ".split(',').map(alias, alias.trim()).filter(alias, alias != '')"
    f".map(alias, alias.matches('{allowances.HOST_PATTERN}') ? alias : {_ANY})"
)
# Whatever names no host counts as any host, since it catches every tenant's traffic. Join and
# split flatten the lists.
_OF_INGRESS = (
    f"OBJECT.spec.?rules.orValue([]).map(rule, rule.?host.orValue({_ANY})) + "
    f"{_ALIASES} + "
    f"(has(OBJECT.spec.defaultBackend) ? [{_ANY}] : []) + "
    "OBJECT.spec.?tls.orValue([]).map(tls, has(tls.hosts) ? "
    f"tls.hosts.map(host, string(host)).join(',') : {_ANY})"
    ".join(',').split(',').filter(host, host != '')"
)
_PARENTS = "OBJECT.?spec.?parentRefs.orValue([])"
_IS_FOR_A_MESH = (
    f"size({_PARENTS}) > 0 && {_PARENTS}.all(parent, parent.?kind.orValue('') == 'Service') && "
    "OBJECT.spec.?useDefaultGateways.orValue('None') == 'None'"
)
_OF_GATEWAY_ROUTE = (
    "size(OBJECT.?spec.?hostnames.orValue([])) > 0 ? OBJECT.spec.hostnames : "
    f"({_IS_FOR_A_MESH}) ? [] : [{_ANY}]"
)
_LISTENERS = "OBJECT.?spec.?listeners.orValue([])"
_OF_GATEWAY = f"{_LISTENERS}.map(listener, has(listener.hostname), listener.hostname)"
_OF_LISTENER_SET = (
    f"{_LISTENERS}.map(listener, has(listener.hostname) || "
    f"!(listener.?protocol.orValue('') in {list(PROTOCOLS_WITHOUT_HOSTS)}), "
    f"listener.?hostname.orValue({_ANY}))"
)
# OpenShift fills in a missing host before validating admission, so that one is judged too.
_OF_OPENSHIFT_ROUTE = (
    "OBJECT.?spec.?host.orValue('') == '' ? "
    f"(OBJECT.?spec.?subdomain.orValue('') == '' ? [] : [{_ANY}]) : "
    "OBJECT.spec.?wildcardPolicy.orValue('') == 'Subdomain' ? "
    "['*.' + string(OBJECT.spec.host).split('.', 2)[?1].orValue('')] : [string(OBJECT.spec.host)]"
)

USED = {
    "ingresses": _OF_INGRESS,
    "httproutes grpcroutes tlsroutes": _OF_GATEWAY_ROUTE,
    "gateways": _OF_GATEWAY,
    "listenersets xlistenersets": _OF_LISTENER_SET,
    "routes": _OF_OPENSHIFT_ROUTE,
}
"""The hosts of an object, by the resources that `RULES` and the rule for Ingresses match."""
RULES = [
    policy.resource_rule(group, resources, scope="Namespaced")
    for group, resources in (
        (GATEWAY_API, "gateways grpcroutes httproutes listenersets tlsroutes"),
        (EXPERIMENTAL_GATEWAY_API, "xlistenersets"),
        (OPENSHIFT_ROUTES, "routes"),
    )
]

KEEPS_ITS_PARENTS = " && ".join(
    f"variables.new.?spec.?{field} == variables.old.?spec.?{field}"
    for field in ("parentRefs", "parentRef", "useDefaultGateways")
)
"""Whether an update leaves an object on its Gateways. On another, its hosts are new claims."""

_ENTRIES = policy.listed(allowances.HOSTNAMES)
# `domains` has the wildcards without their `*.`, and `depths` each number of labels that one has.
# CEL has no way to count, or to drop repeats. A name has at most 127 labels.
VARIABLES = {
    "domains": f"{_ENTRIES}.map(entry, entry.startsWith('*.'), entry.substring(2))",
    "domainDepths": "variables.domains.map(domain, size(domain.split('.')))",
    "depths": f"{list(range(1, 128))}.filter(depth, {policy.is_among('depth', 'domainDepths')})",
    "endings": f"{_ENTRIES}.map(entry, entry.startsWith('*-'), entry.substring(1))",
}
# The wildcards of `allowances.allows_host`, in CEL. It looks up the host's last labels, since a
# comparison with each wildcard would exceed the API server's cost limit at a few hundred hosts.
MATCHES_A_WILDCARD = (
    "variables.depths.exists(depth, [size(value.split('.')) - depth].exists(cut, cut > 0 && "
    + policy.is_among("value.split('.', cut + 1)[cut]", "domains")
    + ")) || variables.endings.exists(ending, value.endsWith(ending))"
)
