"""Limits, as far as the files alone decide them."""

import fnmatch
import itertools
import random

import pytest

from tenantry.errors import BadInput
from tenantry.objects.admission.policy import literal
from tenantry.objects.limits import Claim, hostname_clashes
from tests.support.skeletons import completed
from tests.support.tenants import manifest, rendered, write_fleet


@pytest.fixture
def render(tmp_path):
    def render(files=None, **tenants):
        objects = rendered(write_fleet(tmp_path / "stacks", tenants, files=files)).objects
        return {(obj.key.kind, obj.key.qualified_name): obj for obj in objects}

    return render


@pytest.fixture
def refusal(render):
    def refusal(**fleet):
        with pytest.raises(BadInput) as raised:
            render(**fleet)
        return str(raised.value)

    return refusal


def test_policies_do_not_depend_on_tenants(render):
    def policies(objects):
        return [obj.body for (kind, _), obj in objects.items() if "AdmissionPolicy" in kind]

    one = policies(render(shop={}))
    assert len(one) == 15
    assert policies(render(blog={"limits": {"hostnames": ["blog.example.com"]}})) == one


def test_limits_become_annotations_and_a_namespace_beats_its_tenant(render):
    limits = {
        "registries": ["GHCR.io/shop/", "index.docker.io/library/*"],
        "storageClasses": [],
        "hostnames": ["Shop.Example.com."],
        "nodeSelector": {"pool": "shop", "disk": "ssd"},
    }
    own = {"limits": {"storageClasses": ["fast"], "nodeSelector": {"disk": None}}}
    objects = render(shop={"limits": limits, "namespaces": {"web": {}, "db": own}}, blog={})
    expected = {
        "tenantry/registries": "docker.io/library,ghcr.io/shop",
        "tenantry/storage-classes": "",
        "tenantry/hostnames": "shop.example.com",
        "tenantry/node-selector": "disk=ssd,pool=shop",
    }
    assert objects["Namespace", "web"].annotations == expected
    expected |= {"tenantry/storage-classes": "fast", "tenantry/node-selector": "pool=shop"}
    assert objects["Namespace", "db"].annotations == expected
    assert objects["Namespace", "blog"].annotations == {}


@pytest.mark.parametrize(
    ("tenant", "types", "room"),
    [
        ({}, None, ("10", "0")),
        ({"quota": {"services.nodeports": 0}}, None, ("0", "0")),
        ({"limits": {"budget": {"services.nodeports": 0}}}, None, ("0", "0")),
        ({"limits": {"serviceTypes": ["NodePort"]}}, "NodePort", ("10", "0")),
        ({"limits": {"serviceTypes": ["LoadBalancer"]}}, "LoadBalancer", ("10", "2")),
        ({"quota": {"services.loadbalancers": 1}}, "ClusterIP,LoadBalancer", ("10", "1")),
        ({"quota": {"services.nodeports": 3}}, "ClusterIP,NodePort", ("3", "0")),
    ],
)
def test_service_types_and_the_quota_agree(render, tenant, types, room):
    objects = render(shop=tenant)
    hard = objects["ResourceQuota", "shop/tenantry"].body["spec"]["hard"]
    assert objects["Namespace", "shop"].annotations.get("tenantry/service-types") == types
    assert (hard["services.nodeports"], hard["services.loadbalancers"]) == room


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("registries", "acme", 'write "docker.io/acme"'),
        ("registries", "https://ghcr.io", "is not a registry"),
        ("registries", "a.io,b.io", "is not a registry"),
        ("registries", ".*\\.io') || ('", "is not a registry"),
        ("hostnames", "*", "is not a hostname"),
        ("hostnames", "a.com,b.com", "is not a hostname"),
        ("hostnames", 'a"].com', "is not a hostname"),
        ("externalIPs", "192.0.2.1", 'did you mean "192.0.2.1/32"'),
    ],
)
def test_bad_values(refusal, key, value, expected):
    message = refusal(shop={"limits": {key: [value]}})
    assert f"tenants/shop.yaml:3: tenants.shop.limits.{key}[0]" in message
    assert expected in message


def test_text_in_cel_has_no_surrogate_escapes():
    assert literal('a"\\\n😀') == '"a\\"\\\\\\n😀"'


@pytest.mark.parametrize(
    ("key", "one", "other", "apart"),
    [
        ("hostnames", "a.example.com", "a.example.com", "b.example.com"),
        ("hostnames", "*.example.com", "*.a.b.example.com", "example.com"),
        ("hostnames", "*-shop.apps.io", "*-my-shop.apps.io", "*-workshop.apps.io"),
        ("externalIPs", "192.0.2.0/24", "192.0.2.8/32", "2001:db8::/64"),
    ],
)
def test_no_two_tenants_share_a_claim(render, refusal, key, one, other, apart):
    def blog(value):
        return {"namespaces": {"blog": {"limits": {key: [value]}}}}

    message = refusal(shop={"limits": {key: [one]}}, blog=blog(other))
    assert f"shop.yaml:3: tenants.shop.limits.{key}[0]" in message
    assert f'"{other}" overlaps "{one}" of the tenant shop' in message
    assert render(shop={"limits": {key: [one, other]}}, blog=blog(apart))


def test_clashes_agree_with_comparing_every_pair():
    def covers(entry, host):
        return fnmatch.fnmatchcase(host, entry)

    rng = random.Random(3)
    outcomes = set()
    for _ in range(500):
        claims = []
        for _ in range(4):
            name = rng.choice(["", "*.", "*-"]) + rng.choice(".-").join(
                rng.choices("ab", k=rng.randint(1, 3))
            )
            claims.append(Claim(name, rng.choice("xy"), ()))
        pairs = itertools.permutations(claims, 2)
        expected = any(a.tenant != b.tenant and covers(a.value, b.value) for a, b in pairs)
        assert bool(list(hostname_clashes(claims))) == expected
        outcomes.add(expected)
    assert outcomes == {True, False}


TWO = {"web": {}, "db": {"quota": {"memory": "32Gi"}}}


def test_caps_that_just_fit(render):
    limits = {"maxNamespaces": 2, "budget": {"requests.memory": "40Gi", "cpu": 8}}
    assert render(shop={"limits": limits, "namespaces": TWO})


@pytest.mark.parametrize(
    ("limits", "db", "expected"),
    [
        ({"maxNamespaces": 1}, {}, "namespaces.db: shop has 2 namespaces"),
        ({"maxNamespaces": 1}, {"limits": None}, "shop has 2 namespaces"),
        ({}, {"limits": {"maxNamespaces": 9}}, "holds for the whole tenant"),
        ({}, {"limits": {"budget": {"pods": 9}}}, "holds for the whole tenant"),
        ({"budget": {"requests.memory": "39Gi"}}, {}, "(web 8Gi, db 32Gi) add up to 40Gi"),
        ({"budget": {"cpu": "7500m"}}, {}, "add up to 8, over the budget of 7500m"),
        ({"budget": {"pods": 500}}, {"quota": {"pods": None}}, "db has no quota for pods"),
        ({"budget": {"pod": 500}}, {}, 'did you mean "pods"'),
    ],
)
def test_tenant_wide_caps(refusal, limits, db, expected):
    namespaces = TWO | {"db": TWO["db"] | db}
    assert expected in refusal(shop={"limits": limits, "namespaces": namespaces})


def test_controllers_are_fitted_to_the_limits(render, refusal):
    limits = {"nodeSelector": {"pool": "a"}, "imagePullPolicies": ["Always"]}
    objects = render(shop={"limits": limits, "operators": {"kubeless": {}}})
    pod = objects["Deployment", "shop/kubeless-controller-manager"].body["spec"]["template"]["spec"]
    assert pod["nodeSelector"] == {"pool": "a"}
    assert {container["imagePullPolicy"] for container in pod["containers"]} == {"Always"}
    message = refusal(shop={"limits": {"registries": ["ghcr.io"]}, "operators": {"kubeless": {}}})
    assert "shop.yaml:5: tenants.shop.operators.kubeless: Deployment" in message
    assert '"docker.io/kubeless/function-controller:v1.0.8"' in message


def job(**pod):
    pod = {"containers": [{"image": "ghcr.io/a"}], "nodeSelector": {"pool": "a"}} | pod
    spec = {"jobTemplate": {"spec": {"template": {"spec": pod}}}}
    return completed(manifest("batch/v1", "CronJob", "a", spec=spec))


SOLVER = {"acme.cert-manager.io/http01-solver": "true"}


def ingress(**spec):
    return manifest("networking.k8s.io/v1", "Ingress", "a", spec=spec)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (job(), None),
        (job(initContainers=[{"image": "busybox"}]), "initContainers[0].image: CronJob shop/a has"),
        (job(volumes=[{"image": {"reference": "x"}}]), '"docker.io/library/x"'),
        (job(containers=[{"image": "ghcr.io/a:1"}]), 'pull policy "IfNotPresent"'),
        (job(priorityClassName="high"), "limits.priorityClasses allows none"),
        (job(nodeSelector={}), 'add nodeSelector: {pool: "a"}'),
        (job(nodeSelector={}, runtimeClassName="pooled"), None),
        (job(nodeSelector={"pool": "b"}, runtimeClassName="pooled"), "add nodeSelector"),
        (
            manifest("v1", "Pod", "a", None, {"labels": SOLVER}, spec={}),
            "reserved for cert-manager",
        ),
        (job(nodeName="n"), "remove nodeName"),
        (manifest("v1", "PersistentVolumeClaim", "a", spec={}), None),
        (manifest("v1", "PersistentVolumeClaim", "a", spec={"storageClassName": "x"}), "storage"),
        (manifest("v1", "Service", "a", spec={"type": "NodePort"}), "allows ClusterIP"),
        (manifest("v1", "Service", "a", spec={"externalIPs": ["x"]}), "limits.externalIPs"),
        (ingress(rules=[{"host": "a.shop.io"}], tls=[{"hosts": ["*.shop.io"]}]), None),
        (ingress(ingressClassName="x"), "limits.ingressClasses"),
        (ingress(tls=[{"hosts": ["blog.io"]}]), 'hostname "blog.io"'),
        (ingress(rules=[{"http": {}}]), "every tenant's hosts"),
    ],
)
def test_a_manifest_that_plainly_breaks_a_limit(render, refusal, body, expected):
    limits = {
        "registries": ["ghcr.io"],
        "imagePullPolicies": ["Always"],
        "storageClasses": ["fast"],
        "ingressClasses": ["public"],
        "hostnames": ["*.shop.io"],
        "nodeSelector": {"pool": "a"},
    }
    fleet = {
        "shop": {"limits": limits, "manifests": ["x/a.yaml"]},
        "files": {"x/a.yaml": completed(body)},
    }
    if expected is None:
        assert (body["kind"], "shop/a") in render(**fleet)
    else:
        assert "a.yaml:" in refusal(**fleet)
        assert expected in refusal(**fleet)


def test_a_manifest_may_name_the_priority_class_that_the_fleet_makes_the_default(tmp_path):
    def render_with(**fields):
        usual = manifest("scheduling.k8s.io/v1", "PriorityClass", "usual", value=1, **fields)
        shop = {"manifests": [job(priorityClassName="usual")]}
        rendered(write_fleet(tmp_path, {"shop": shop}, {"addons": {"a": {"manifests": [usual]}}}))

    render_with(globalDefault=True)
    with pytest.raises(BadInput, match="priorityClasses allows none"):
        render_with(globalDefault=False)


def test_the_namespace_may_supply_a_manifests_node_selector(render, refusal):
    def shop(added):
        annotations = {"scheduler.alpha.kubernetes.io/node-selector": added}
        limits = {"nodeSelector": {"pool": "a"}}
        return {"annotations": annotations, "limits": limits, "manifests": [job(nodeSelector={})]}

    assert ("CronJob", "shop/a") in render(shop=shop("zone=b, pool=a"))
    assert "add nodeSelector" in refusal(shop=shop("pool=ab"))


@pytest.mark.parametrize("alias", ["a.shop.example, bank.example", "~.*|a.shop.example"])
def test_a_server_alias_counts_as_a_hostname(tmp_path, alias):
    metadata = {"name": "web", "annotations": {"nginx.ingress.kubernetes.io/server-alias": alias}}
    ingress = {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata}
    shop = {"limits": {"hostnames": ["*.shop.example"]}, "manifests": [ingress]}
    with pytest.raises(BadInput, match="server-alias"):
        rendered(write_fleet(tmp_path, {"shop": shop}))
