"""Fleets that grow in one way. Each function takes a size, and returns the files by their paths."""

RBAC = "rbac.authorization.k8s.io"
NAME = "kubernetes.io/metadata.name"
SECURE = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
ROOMY = {"requests.cpu": "100", "requests.memory": "100Gi"}
SHAPES = {}
"""By name: the function, the command's words, its exit code, a text it prints, and a size."""


def grows(*words, code=0, says="", size=8):
    def register(files):
        SHAPES[" ".join([files.__name__, *words[:1]])] = (
            files,
            words or ("check",),
            code,
            says,
            size,
        )
        return files

    return register


def mistake(says):
    """At this size, there come to be more names than a remedy is looked for among."""
    return grows(code=2, says=says, size=12)


def manifest(version, kind, name, labels=None, namespace=None, **fields):
    metadata = {"name": name, "labels": labels or {}, "namespace": namespace}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def config_map(name, **more):
    return manifest("v1", "ConfigMap", name, **more)


def deployment(name, labels=None, container=None, **pod):
    labels = {"app": name, **(labels or {})}
    containers = [{"name": name, "image": f"r.example/{name}:1", "securityContext": SECURE}]
    containers[0] |= container or {}
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers, **pod}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return manifest("apps/v1", "Deployment", name, labels, spec=spec)


def policy(name, pods=None, **rules):
    spec = {"podSelector": {"matchLabels": pods} if pods else {}, **rules}
    spec["policyTypes"] = [direction.title() for direction in rules]
    return manifest("networking.k8s.io/v1", "NetworkPolicy", name, spec=spec)


def rule(resource, group="example.com", verbs=("get",), **more):
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs), **more}


def role(name, rules, kind="ClusterRole", labels=None, **more):
    return manifest(f"{RBAC}/v1", kind, name, labels, rules=rules, **more)


def binding(name, bound, account, kind="RoleBinding", of="ClusterRole", home=None):
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": home}]
    reference = {"apiGroup": RBAC, "kind": of, "name": bound}
    return manifest(f"{RBAC}/v1", kind, name, roleRef=reference, subjects=subjects)


def crd(kind, schema=None, versions=None, scope="Namespaced"):
    versions = versions or {"v1": schema or {}}
    listed = [
        {"name": name, "served": True, "storage": name == "v1"}
        | {"schema": {"openAPIV3Schema": {"type": "object", **each}}}
        for name, each in versions.items()
    ]
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    spec = {"group": "example.com", "names": names, "scope": scope, "versions": listed}
    name = f"{kind.lower()}s.example.com"
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


def listing(items):
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}


def addon(objects, base=None, **keys):
    entry = {"namespace": "tools", "manifests": ["apps/tools.yaml"], **keys}
    return {"base": {"addons": {"tools": entry}, **(base or {})}, "apps/tools": listing(objects)}


def shop(**keys):
    return {"tenants/shop": keys}


def tenants(n, settings=lambda _: {}):
    return {f"tenants/t{i}": settings(i) for i in range(n)}


def named(prefix, n, value=lambda _: {}):
    return {f"{prefix}{i}": value(i) for i in range(n)}


def names(pattern, n):
    return [pattern.format(i) for i in range(n)]


def clusters(n, entry=lambda _: {}):
    return {"clusters": named("c", n, lambda i: {"context": f"c{i}", **entry(i)})}


@grows()
@grows("render", "dev")
@grows("report", "-o", "-")
@grows("explain", "dev", "tenants")
def many_tenants(n):
    staff = {"base": {"tenantDefaults": {"viewers": {"groups": ["staff"]}}}}
    return staff | tenants(n, lambda i: {"owners": {"groups": [f"g{i}"]}})


@grows()
@grows("report", "-o", "-")
@grows("explain", "dev", "tenants.shop.namespaces.ns1.podSecurity")
def namespaces_with_manifests(n):
    maps = [config_map(f"m{i}", namespace=f"ns{i}") for i in range(n)]
    return shop(namespaces=named("ns", n), manifests=maps)


@grows()
def namespaces_with_operators(n):
    return shop(namespaces=named("ns", n, lambda _: {"operators": {"kanister": {}}}))


def _with_policies(n, **keys):
    everyone = {"namespaceSelector": {"matchLabels": {"tenantry/tenant": "shop"}}}
    first = {"namespaceSelector": {"matchLabels": {NAME: "ns0"}}}
    own = [policy("in", ingress=[{"from": [everyone, first, {"podSelector": {}}]}])]
    return shop(namespaces=named("ns", n), eachNamespace={"own": own}, **keys)


@grows()
def namespaces_with_policies(n):
    return _with_policies(n)


@grows(says="allows no connection")
def closed_namespaces_with_policies(n):
    return _with_policies(n, network={"internal": False})


@grows()
def own_policies(n):
    def both_ways(i):
        peers, ports = [{"podSelector": {"matchLabels": {"app": f"a{i}"}}}], [{"port": 80 + i}]
        rules = {"ingress": [{"from": peers, "ports": ports}], "egress": [{"to": peers}]}
        return policy(f"p{i}", {"app": f"a{i}"}, **rules)

    return shop(network={"internal": False}, manifests=[both_ways(i) for i in range(n)])


@grows()
def own_policies_within_ranges(n):
    wide = {"cidrs": names("2001:db8:{}::/48", n), "ports": list(range(1, 9))}
    narrow = [{"ipBlock": {"cidr": cidr}} for cidr in names("2001:db8:{}:1::/64", n)]
    own = policy("out", egress=[{"to": narrow, "ports": [{"port": 1}]}])
    return shop(network={"egress": {"out": wide}}, manifests=[own])


@grows()
@grows("report", "-o", "-")
def members(n):
    staff = {"base": {"tenantDefaults": {"owners": {"groups": names("staff{}", n)}}}}
    return staff | shop(owners={"groups": names("g{}", n), "users": names("u{}", n)})


@grows(code=1, says="is a member of both")
def a_group_in_every_tenant(n):
    return tenants(n, lambda _: {"owners": {"groups": ["all"]}})


@grows()
def guests(n):
    entries = named("s", n, lambda i: {"tenant": f"t{i}", "role": "view", "reason": "audit"})
    own = tenants(n, lambda i: {"owners": {"groups": [f"g{i}"]}})
    return own | shop(viewers={"groups": names("g{}", n)}, sharing=entries)


@grows()
@grows("report", "-o", "-")
def a_hub(n):
    entries = named("e", n, lambda i: {"tenant": f"t{i}", "ports": [80], "reason": "api"})
    out = {"network": {"egress": {"hub": {"tenant": "shop", "ports": [80]}}}}
    return tenants(n, lambda _: out) | shop(network={"ingress": entries})


@grows()
def entries_and_ports_between_two(n):
    def entries(other, **more):
        each = named("e", n, lambda i: {"tenant": other, "ports": [100 + i], **more})
        return each | {"all": {"tenant": other, "ports": list(range(1000, 1000 + n)), **more}}

    sender = {"tenants/web": {"network": {"egress": entries("shop")}}}
    return sender | shop(network={"ingress": entries("web", reason="api")})


@grows()
def cidrs_and_excepts(n):
    entry = {"cidrs": names("8.{}.0.0/16", n), "except": names("8.{}.1.0/24", n), "ports": [1]}
    own = {"podCidrs": names("10.{}.0.0/16", n), "apiServer": {"cidrs": names("9.9.9.{}/32", n)}}
    public = {"internet": True, "except": entry["except"], "ports": [1]}
    return {"base": own} | shop(network={"egress": {"out": entry, "web": public}})


@grows()
def limits_under_ceilings(n):
    limits = {
        "hostnames": names("h{}.example.com", n),
        "registries": names("r.example/a{}", n),
        "externalIPs": names("8.8.{}.0/24", n),
    }
    quota = named("requests.example.com/d", n, lambda _: 1)
    service = {"ports": [{"port": 80}], "externalIPs": names("8.8.{}.1", n)}
    objects = [deployment(f"a{i}") for i in range(n)] + [
        manifest("v1", "Service", "s", spec=service)
    ]
    for host in limits["hostnames"]:
        rules = {"rules": [{"host": host}]}
        objects.append(manifest("networking.k8s.io/v1", "Ingress", host, spec=rules))
    ceilings = {"base": {"ceilings": {"limits": limits, "quota": quota}}}
    return ceilings | shop(limits=limits, quota=quota | ROOMY, manifests=objects)


@grows()
def tenants_under_a_long_ceiling(n):
    ceilings = {"limits": {"hostnames": names("h{}.example", n)}, "tiers": names("z{}", n)}
    own = tenants(n, lambda i: {"limits": {"hostnames": [f"h{i}.example"]}, "extends": [f"z{i}"]})
    return {"base": {"ceilings": ceilings}} | own | named("tiers/z", n)


@grows()
@grows("render", "dev")
def workloads_with_accounts(n):
    def parts(i):
        yield deployment(f"a{i}", serviceAccountName=f"a{i}")
        yield manifest("v1", "ServiceAccount", f"a{i}")
        yield role(f"a{i}", [rule("pods", "")], "Role")
        yield binding(f"a{i}", f"a{i}", f"a{i}", of="Role")

    return shop(quota=ROOMY, manifests=[each for i in range(n) for each in parts(i)])


@grows()
def an_addon_with_crds_and_objects(n):
    def parts(i):
        return crd(f"K{i}"), manifest("example.com/v1", f"K{i}", "k"), deployment(f"a{i}")

    quota = {f"count/k{i}s.example.com": 1 for i in range(n)}
    return addon(each for i in range(n) for each in parts(i)) | shop(quota=quota)


@grows()
def selectors_by_manager(n):
    def parts(i):
        labels = {"app": f"a{i}", "app.kubernetes.io/managed-by": "Helm"}
        monitor = {"selector": {"matchLabels": labels}}
        yield manifest("v1", "Service", f"a{i}", labels, spec={"ports": [{"port": 80}]})
        yield manifest("monitoring.coreos.com/v1", "ServiceMonitor", f"a{i}", spec=monitor)

    return addon(each for i in range(n) for each in parts(i))


@grows()
def aggregated_roles(n):
    def parts(i):
        selectors = {"clusterRoleSelectors": [{"matchLabels": {"into": f"r{i}"}}]}
        labels = {"into": f"r{i}", f"{RBAC}/aggregate-to-admin": "true"}
        return role(f"r{i}", [], aggregationRule=selectors), role(
            f"p{i}", [rule(f"k{i}s")], labels=labels
        )

    own = [binding(f"b{i}", f"r{i}", "default") for i in range(n)]
    return addon(each for i in range(n) for each in parts(i)) | shop(manifests=own)


@grows()
def a_secret_store_for_each_tenant(n):
    def store(i):
        selector = {"namespaceSelector": {"matchLabels": {NAME: f"t{i}"}}}
        spec = {"conditions": [selector, {"namespaceRegexes": [f"^t{i}$"]}]}
        return manifest("external-secrets.io/v1", "ClusterSecretStore", f"s{i}", spec=spec)

    return addon(map(store, range(n))) | tenants(n)


def _patched(n, target, merge):
    patches = named(
        "p", n, lambda i: {"target": {"kind": "ConfigMap", **target(i)}, "merge": merge}
    )
    return addon((config_map(f"map-{i}", labels={"n": f"n{i}"}) for i in range(n)), patches=patches)


@grows()
def patches_by_name(n):
    return _patched(n, lambda i: {"name": f"map-{i}"}, {"data": {"a": "b"}})


@mistake("unknown field")
def bad_patches_by_label(n):
    return _patched(n, lambda i: {"labels": {"n": f"n{i}"}}, {"date": {"a": "b"}})


@mistake('did you mean "map-7"')
def patches_that_miss(n):
    return _patched(n, lambda i: {"name": f"mop-{i}"}, {"data": {"a": "b"}})


@grows()
def patches_of_one_object(n):
    def patch(i):
        return {"target": {"kind": "Deployment"}, "merge": {"metadata": {"labels": {f"l{i}": "a"}}}}

    patches = named("p", n, patch)
    own = shop(operators={"kanister": {"patches": patches}})
    return own | addon([deployment("a")], patches=patches)


def _a_variable_each(n):
    def patch(i):
        pod = {"containers": [{"name": "a", "env": [{"name": f"V{i}", "value": "a"}]}]}
        return {"target": {"kind": "Deployment"}, "merge": {"spec": {"template": {"spec": pod}}}}

    return named("p", 2 * n, patch)


@grows()
def patches_of_one_list(n):
    objects, patches = [deployment("a")], _a_variable_each(n)
    own = shop(operators={"tool": {"patches": patches}})
    return own | {"operators/tool": {"objects": objects}} | addon(objects, patches=patches)


@mistake("the pod has no volume")
def a_fault_in_an_object_with_many_patches(n):
    faulty = deployment("a", container={"volumeMounts": [{"name": "data", "mountPath": "/"}]})
    return addon([faulty], patches=_a_variable_each(n))


@grows()
def an_operators_settings(n):
    tolerations = [{"key": f"k{i}", "operator": "Exists"} for i in range(n)]
    return shop(operators={"kanister": {"env": named("V", n, str), "tolerations": tolerations}})


@grows()
def addons_in_a_chain(n):
    def entry(i):
        after = [f"a{i - 1}"] if i else []
        return {"namespace": "tools", "manifests": [config_map(f"m{i}")], "after": after}

    return {"base": {"addons": named("a", n, entry)}}


@mistake("no add-on")
def unknown_addons(n):
    return {"base": {"addons": named("addon-", n, lambda i: {"after": [f"adon-{i}"]})}}


@grows()
@grows("explain", "dev", "tenants.shop.labels")
def variables(n):
    values = named("v", n, lambda i: f"${{vars.w{i}}}") | named("w", n, str)
    return {"base": {"vars": values}} | shop(labels=named("l", n, lambda i: f"${{vars.v{i}}}"))


@mistake('did you mean "vars.value7"')
def misspelled_variables(n):
    used = tenants(n, lambda i: {"labels": {"a": f"${{vars.valeu{i}}}"}})
    return {"base": {"vars": named("value", n, str)}} | used


@mistake('did you mean "team-7"')
def unknown_tenants(n):
    return named("tenants/team-", n) | {"base": {"tenants": named("teem-", n)}}


@mistake("there is no tier")
def unknown_tiers(n):
    return named("tiers/large", n) | tenants(n, lambda i: {"extends": [f"lagre{i}"]})


@mistake("there is no profile")
def unknown_profiles(n):
    return named("profiles/prod", n) | clusters(n, lambda i: {"profiles": [f"prdo{i}"]})


@mistake("there is no cluster or profile")
def unknown_clusters(n):
    return clusters(n) | tenants(n, lambda i: {"runsOn": [f"cx{i}"]})


@mistake("clusters.yaml has no cluster")
def files_and_overrides_of_unknown_clusters(n):
    return clusters(n) | named("clusters/cx", n) | shop(overrides=named("cy", n))


@mistake("unknown operator")
def unknown_operators(n):
    return named("operators/tool", n) | tenants(n, lambda i: {"operators": {f"tol{i}": {}}})


@mistake("unknown key")
def unknown_keys_in_tiers(n):
    own = tenants(n, lambda i: {"extends": [f"z{i}"], f"key{i}": 1})
    return own | named("tiers/z", n, lambda _: {"podSecurity": "none"})


@mistake("the pod has no volume")
def bad_mounts(n):
    mounts = [{"name": f"dta-{i}", "mountPath": f"/{i}"} for i in range(n)]
    volumes = [{"name": f"data-{i}", "emptyDir": {}} for i in range(n)]
    return shop(manifests=[deployment("a", container={"volumeMounts": mounts}, volumes=volumes)])


@mistake("is not allowed; did you mean")
def values_outside_an_enum(n):
    field = {"type": "array", "items": {"type": "string", "enum": names("value-{}", n)}}
    thing = manifest("example.com/v1", "Thing", "a", spec=names("valeu-{}", n))
    return addon([crd("Thing", {"properties": {"spec": field}}), thing])


@mistake("is also made by")
def duplicate_objects(n):
    return shop(manifests=[config_map("same")] * n)


@mistake("also claims the namespace")
def duplicate_namespaces(n):
    return tenants(n, lambda _: {"namespaces": {"same": {}}})


@mistake("is not allowed here")
def manifests_for_unknown_namespaces(n):
    maps = [config_map(f"m{i}", namespace=f"other{i}") for i in range(n)]
    return shop(namespaces=named("ns", n), manifests=maps)


@mistake("not valid YAML")
def a_broken_file_in_every_tenant(n):
    broken = "a:\n" + "- b\n" * n + "c: ["
    return {"apps/a": broken} | tenants(n, lambda _: {"manifests": ["apps/a.yaml"]})


def _layer(i):
    return {"labels": {f"l{i}": "a"}, "owners": {"groups": [f"g{i}"]}}


@grows()
@grows("explain", "dev", "tenants.shop.labels")
def tiers_of_one_tenant(n):
    return named("tiers/z", n, _layer) | shop(extends=names("z{}", n))


@grows()
def profiles_of_one_cluster(n):
    def profile(i):
        return {"tenants": {"shop": _layer(i), f"t{i}": {"namespaces": {f"t{i}": {}}}}}

    entry = {"dev": {"context": "dev", "profiles": names("p{}", n)}}
    return named("profiles/p", n, profile) | {"clusters": entry} | shop() | tenants(n)


@grows()
def a_lock_on_each_tenant(n):
    profile = {"locked": names("tenants.t{}.labels", n)}
    own = tenants(n, lambda _: {"labels": {"a": "b"}, "extends": ["z"]})
    entry = {"dev": {"context": "dev", "profiles": ["p"]}}
    return own | {"profiles/p": profile, "clusters": entry, "tiers/z": {"adopt": False}}


@grows()
def locks_and_requirements(n):
    base = {
        "vars": named("v", n, str) | {"other": "a"},
        "tenantDefaults": {"labels": named("l", n, lambda i: f"${{vars.v{i}}}")},
        "locked": names("tenantDefaults.labels.l{}", n),
        "required": names("labels.l{}", n),
    }
    return {"base": base, "clusters/dev": {"vars": {"other": "b"}}} | shop()


@grows("report", "-o", "-", size=5)
@grows("clusters", "--each-stack")
@grows("vendor")
def a_cluster_for_each_tenant(n):
    own = tenants(n, lambda i: {"runsOn": [f"c{i}"], "stack": f"t{i}", "extends": [f"z{i}"]})
    base = {"base": {"tenants": named("t", n, _layer)}}
    return own | base | named("tiers/z", n) | clusters(n)


@grows(size=5)
def a_cluster_named_as_each_tenant(n):
    base = {"tenantDefaults": {"runsOn": ["at-${tenant.name}"]}}
    return tenants(n) | {"base": base, "clusters": named("at-t", n, lambda i: {"context": f"c{i}"})}


@grows(size=5)
def overrides_for_each_cluster(n):
    return clusters(n) | shop(overrides=named("c", n, _layer))


def _definition(n):
    return {
        "objects": [deployment(f"a{i}") for i in range(n)],
        "editable": names("Deployment/a{}", n),
    }


@grows()
def a_definition_with_new_images(n):
    images = named("a", n, lambda i: f"r.example/b{i}:2")
    return {"operators/tool": _definition(n)} | shop(
        quota=ROOMY, operators={"tool": {"images": images}}
    )


@grows(size=5)
def a_definition_for_each_tenant(n):
    own = tenants(n, lambda i: {"operators": {f"tool{i}": {}}, "manifests": [config_map("m")]})
    return own | named("operators/tool", n, lambda _: _definition(1))


@grows()
def aliases(n):
    return {
        "tenants/shop": "labels:\n" + "".join(f"  a{i}: &a{i} x\n  b{i}: *a{i}\n" for i in range(n))
    }


@grows("confine", "stacks/apps/tool.yaml", "--watch-env", "WATCH", code=1, size=4)
def an_install_manifest(n):
    def parts(i):
        selectors = {"clusterRoleSelectors": [{"matchLabels": {"into": f"r{i}"}}]}
        rules = [rule(f"k{i}s", verbs=["watch", "update"]), rule(f"c{i}s", verbs=["watch"])]
        yield from (crd(f"K{i}"), crd(f"C{i}", scope="Cluster"))
        yield role(f"r{i}", [], aggregationRule=selectors)
        yield role(f"p{i}", rules, labels={"into": f"r{i}"})
        yield binding(f"b{i}", f"r{i}", "tool", "ClusterRoleBinding", home="tools")
        yield deployment(f"a{i}", serviceAccountName="tool")
        yield config_map(f"m{i}", data={"password": "x"})

    objects = [manifest("v1", "ServiceAccount", "tool"), *(o for i in range(n) for o in parts(i))]
    return {"apps/tool": listing(objects)}


_CRD_CHECK = ("crd-check", "stacks/apps/old.yaml", "stacks/apps/new.yaml")


def _fields(n, **keywords):
    return named("f", n, lambda _: {"type": "string", **keywords})


@grows(*_CRD_CHECK, code=1, says="maxLength")
def crd_properties_and_rules(n):
    def schema(limit, **keywords):
        rules = [{"rule": f"size(self.f{i}) < {limit}"} for i in range(n)]
        return {"properties": _fields(n, **keywords), "x-kubernetes-validations": rules}

    return {"apps/old": crd("K", schema(9)), "apps/new": crd("K", schema(5, maxLength=5))}


@grows(*_CRD_CHECK)
def crd_versions(n):
    def versions(fields):
        return crd("K", versions={f"v{i + 1}": {"properties": _fields(fields)} for i in range(n)})

    return {"apps/old": versions(1), "apps/new": versions(2)}


def _operator_patches(n, pattern):
    def patch(i):
        target = {"kind": "ConfigMap", "name": pattern.format(i)}
        return {"target": target, "merge": {"data": {"a": "b"}}}

    definition = {"objects": [deployment("a"), *map(config_map, names("map-{}", n))]}
    own = shop(operators={"tool": {"patches": named("p", n, patch)}})
    return own | {"operators/tool": definition}


@grows()
def patches_of_an_operators_objects(n):
    return _operator_patches(n, "map-{}")


@mistake('did you mean "map-7"')
def patches_that_miss_an_operators_objects(n):
    return _operator_patches(n, "mop-{}")


def _removals(n, kinds, **pod):
    def parts(i):
        service = {"selector": {"app": f"gone{i}"}, "ports": [{"port": 80}]}
        yield from (deployment(f"a{i}"), config_map(f"x{i}"))
        yield manifest("v1", "Service", f"x{i}", spec=service)
        yield manifest("v1", "ServiceAccount", f"x{i}")

    patches = {
        f"{kind.lower()}{i}": {"target": {"kind": kind, "name": f"x{i}"}, "remove": True}
        for i in range(n)
        for kind in kinds
    }
    objects = [*(each for i in range(n) for each in parts(i)), deployment("last", **pod)]
    own = shop(quota=ROOMY, operators={"tool": {"patches": patches}})
    return own | {"operators/tool": {"objects": objects}}


@grows()
def removals_from_an_operator(n):
    return _removals(n, ["ConfigMap", "Service", "ServiceAccount"])


@mistake("cannot be removed, as Deployment shop/last needs it")
def removals_of_what_an_operator_needs(n):
    volumes = [{"name": name, "configMap": {"name": name}} for name in names("x{}", n)]
    return _removals(n, ["ConfigMap"], volumes=volumes)


@grows(code=1, says="more can use ClusterSecretStore")
def open_secret_stores(n):
    stores = (
        manifest("external-secrets.io/v1", "ClusterSecretStore", name, spec={})
        for name in names("s{}", n)
    )
    own = tenants(n, lambda i: {"sharing": {"s": {"secretStore": f"s{i}", "reason": "shared"}}})
    return addon(stores) | own


@grows(code=1, says="can connect to")
def ranges_and_ports_of_one_entry(n):
    entry = {"cidrs": names("10.{}.0.0/16", n), "ports": list(range(1, n + 1))}
    peers = [{"ipBlock": {"cidr": cidr}} for cidr in names("10.{}.1.0/24", n)]
    own = policy("out", egress=[{"to": peers, "ports": [{"port": p} for p in entry["ports"]]}])
    sender = {"tenants/web": {"network": {"egress": {"out": entry}}, "manifests": [own]}}
    return sender | shop(network={"ingress": {"in": entry}})


_CAN_REACH = ("can-reach", "dev", "web", "shop", "--port", "80")


def _rules_at_both_ends(n, pods, network):
    """`pods` gives the labels that rule `i` of a direction asks of its own pods and of its peer."""

    def tenant(direction, side, other):
        def own(i):
            mine, theirs = pods(direction, i)
            peer = {"namespaceSelector": {"matchLabels": {NAME: other}}}
            peer["podSelector"] = {"matchLabels": theirs}
            return policy(f"p{i}", mine, **{direction: [{side: [peer], "ports": [{"port": 80}]}]})

        return {"network": network, "manifests": [own(i) for i in range(n)]}

    ends = {"web": tenant("egress", "to", "shop"), "shop": tenant("ingress", "from", "web")}
    return shop(namespaces=ends)


@grows(*_CAN_REACH, says="only for some pods")
def rules_between_pairs_of_pods(n):
    return _rules_at_both_ends(n, lambda _, i: [{"app": f"a{i}"}] * 2, {"internal": False})


@grows(*_CAN_REACH, says="on 80/TCP.")
def rules_that_add_nothing_to_an_open_way(n):
    return _rules_at_both_ends(n, lambda _, i: ({"app": f"a{i}"}, {}), {})


@grows(*_CAN_REACH, says="only from pods with app=a")
def rules_that_repeat(n):
    def pods(direction, _):
        return ({"app": "a"}, {}) if direction == "egress" else ({}, {})

    return _rules_at_both_ends(n, pods, {"internal": False})


@grows("who-can", "dev", "get", "pods", "-n", "shop", says="helper7")
def impersonators_of_one_user_each(n):
    def parts(i):
        yield role(f"r{i}", [rule("users", "", ["impersonate"], resourceNames=[f"u{i}"])])
        yield binding(f"b{i}", f"r{i}", f"helper{i}", "ClusterRoleBinding", home="tools")

    objects = (each for i in range(n) for each in parts(i))
    return addon(objects) | shop(viewers={"users": names("u{}", n)})


@grows("secrets", code=1, says="1 missing")
def a_stack_and_a_secret_for_each_tenant(n):
    def settings(i):
        secret = manifest("v1", "Secret", "s", stringData={"a": {"secret": f"s{i}"}})
        return {"stack": f"t{i}", "manifests": [secret]}

    return tenants(n, settings)
