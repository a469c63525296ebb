"""Seeded rounds of edits and kills, beside an autoscaler, a CA injector and a hostile tenant.

Those three are stand-ins. What a deploy did is read from the cluster, and not from its own report.
"""

import copy
import random
import shutil
import time
from collections import Counter

import pytest

from tests.support import hostile
from tests.support.clusters import eventually
from tests.support.crashes import UP, assert_converged, wait_for
from tests.support.extents import assert_a_full_run_agrees, deploy
from tests.support.living import (
    LivingFleet,
    autoscaler,
    claim,
    config_map,
    deployment,
    guests,
    webhook,
)
from tests.support.tenants import manifest

MALL = hostile.NAMESPACE
GROUPS = ("red", "green", "blue")
MAPS = ("one", "two", "three")
_KINDS = (
    "namespaces,configmaps,persistentvolumeclaims,resourcequotas,limitranges,networkpolicies,"
    "rolebindings,deployments,horizontalpodautoscalers,priorityclasses,"
    "validatingwebhookconfigurations"
)


def random_addon(rng):
    strategy = rng.choice([{}, {"type": "Recreate"}])
    manifests = [
        deployment(container={"image": f"web:{rng.randrange(3)}"}, replicas=2, strategy=strategy),
        autoscaler(),
        webhook("policy", timeoutSeconds=rng.randint(1, 3)),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "batch", value=rng.randint(1, 2)),
    ]
    return {"namespace": "tools", "manifests": manifests}


def edit_tenant(name, tenant, rng):
    """Makes changes that add, alter, replace and delete objects, but no namespace or claim."""
    rules = {
        f"r{n}": {"cidrs": [f"203.0.113.{rng.randrange(3)}/32"], "ports": [443]} for n in range(3)
    }
    groups = [f"{name}-{each}" for each in GROUPS]
    choices = {
        "viewers": {"groups": groups[: rng.randint(1, 3)], "role": rng.choice(["view", "edit"])},
        "editors": {"groups": rng.sample(groups, k=rng.randint(1, 2))},
        "labels": {rng.choice(["team", "tier"]): rng.choice("xyz")},
        "network": {"egress": dict(rng.sample(sorted(rules.items()), k=rng.randint(1, 3)))},
    }
    for key in rng.sample(sorted(choices), k=3):
        tenant.pop(key, None)
        if rng.random() < 0.6:
            tenant[key] = choices[key]
    maps = [
        config_map(each, **dict.fromkeys(rng.sample("abc", k=2), str(rng.randrange(3))))
        for each in rng.sample(MAPS, k=rng.randint(1, 3))
    ]
    access = [guests(name, rng.choice(groups))] if rng.random() < 0.6 else []
    tenant["manifests"] = [claim("data"), *maps, *access]
    tenant["quota"] = {"configmaps": 4 + rng.randrange(2)}
    tenant["owners"] = {"groups": [f"{name}-owners"]}


def edit_settings(fleet, rng):
    others = sorted(fleet.tenants.keys() - {MALL})
    for name in (MALL, *rng.sample(others, k=2)):
        edit_tenant(name, fleet.tenants[name], rng)
    fleet.addons["tools"] = random_addon(rng)


def add_or_remove_a_tenant(tenants, rng, newcomer):
    if marked := [name for name, tenant in tenants.items() if "decommission" in tenant]:
        del tenants[marked[0]]
    elif len(tenants) > 3 and rng.random() < 0.3:
        tenants[rng.choice(sorted(tenants.keys() - {MALL}))]["decommission"] = "delete"
    elif rng.random() < 0.2:
        edit_tenant(newcomer, tenants.setdefault(newcomer, {}), rng)


def observed(fleet):
    """The UID and content of each object of ours, by kind, namespace and name."""
    found, objects = {}, fleet.get(_KINDS)
    going = {
        o["metadata"]["name"] for o in objects if o.get("status", {}).get("phase") == "Terminating"
    }
    for each in objects:
        metadata = each["metadata"]
        if metadata.get("namespace") in going:
            continue
        is_ours = metadata.get("labels", {}).get("app.kubernetes.io/managed-by") == "tenantry"
        if is_ours and "deletionTimestamp" not in metadata:
            notes = metadata["annotations"]
            content = {k: v for k, v in each.items() if k not in ("metadata", "status")}
            if each["kind"] == "Deployment":
                del content["spec"]["replicas"]
            for hook in content.get("webhooks", ()):
                hook["clientConfig"].pop("caBundle", None)
            content |= {"labels": metadata["labels"], "mark": notes.get("tenantry/decommission")}
            key = each["kind"], metadata.get("namespace", ""), metadata["name"]
            found[key] = metadata["uid"], content
    return found


def steps_taken(before, after):
    steps = dict.fromkeys(before.keys() - after.keys(), "delete")
    steps |= dict.fromkeys(after.keys() - before.keys(), "create")
    for key in before.keys() & after.keys():
        if before[key] != after[key]:
            steps[key] = "update" if before[key][0] == after[key][0] else "replace"
    return steps


def steps_foretold(fleet):
    report = fleet.write().tenantry("diff", "--base=base", "--format=json").json()
    changes = (change for entry in report["entries"] for change in entry["changes"])
    return {
        (each["kind"], each["namespace"], each["name"]): change["action"]
        for change in changes
        for each in change["objects"]
    }


def claims(fleet):
    found = (each["metadata"] for each in fleet.get("pvc"))
    return {(m["namespace"], m["name"]): m["uid"] for m in found if "deletionTimestamp" not in m}


def assert_no_access_outlives_the_files(fleet, namespaces):
    for name in namespaces:
        tenant = fleet.tenants.get(name, {})
        viewers, editors = (tenant.get(role, {}) for role in ("viewers", "editors"))
        groups = [f"{name}-{each}" for each in GROUPS]
        bound = [m["subjects"][0]["name"] for m in tenant.get("manifests", ()) if "subjects" in m]
        writers = {*editors.get("groups", ())}
        writers |= {*viewers.get("groups", ())} if viewers.get("role") == "edit" else set()
        readers = {*writers, *viewers.get("groups", ()), *bound}
        assert {g for g in groups if fleet.may(g, name)} <= readers, name
        assert {g for g in groups if fleet.may(g, name, "create")} <= writers, name
        paths = {p["metadata"]["name"] for p in fleet.get("networkpolicies", None, name)}
        rules = tenant.get("network", {}).get("egress", ())
        assert {p for p in paths if "egress-" in p} <= {f"tenantry-egress-{r}" for r in rules}


def kill_a_deploy(fleet, rng):
    """Kills a deploy after its first few changes. Returns whether it was still running."""

    def versions():
        paths = ("/apis/rbac.authorization.k8s.io/v1/rolebindings", "/api/v1/configmaps")
        lists = (fleet.client.list(path, None, True) for path in paths)
        return {each["metadata"]["resourceVersion"] for items in lists for each in items}

    before, changes = versions(), rng.randint(1, 3)
    process = fleet.write().spawn(*UP[rng.choice(sorted(UP))])
    wait_for(process, lambda: len(versions() ^ before) >= changes)
    time.sleep(rng.random() / 20)
    fleet.project.kill(process)
    fleet.project.unlock("dev")
    return process.returncode < 0


def play_round(fleet, rng, number, counts, mall_is_behind):
    """Plays and checks one round. Returns whether the hostile tenant's objects may be behind."""
    base = fleet.project.root / "base"
    shutil.rmtree(base, ignore_errors=True)
    shutil.copytree(fleet.project.stacks, base)
    namespaces = set(fleet.tenants)
    add_or_remove_a_tenant(fleet.tenants, rng, f"team-{number}")
    unedited = copy.deepcopy((fleet.tenants, fleet.addons))
    edit_settings(fleet, rng)

    replicas, certificate = rng.randint(3, 9), f"certificate {number}"
    fleet.scale("tools", replicas)
    fleet.inject("policy", certificate)
    act = rng.choice(hostile.ACTS) if rng.random() < 0.7 else None
    if act:
        act(fleet, rng.choice(MAPS))
    before, uids = observed(fleet), claims(fleet)

    command, half_done = UP[rng.choice(sorted(UP))], {}
    if rng.random() < 0.3:
        sequel = rng.choice(["same", "revert", "edit"])
        half_done = steps_foretold(fleet) if sequel != "same" else {}
        counts["killed"] += kill_a_deploy(fleet, rng)
        if sequel == "revert":
            fleet.tenants, fleet.addons = unedited
        elif sequel == "edit":
            edit_settings(fleet, rng)
        # With the same files either tool converges. Only tenantry prunes what the state lacks.
        command = command if sequel == "same" else (*UP["tenantry"], "--prune")
    foretold = steps_foretold(fleet)
    print(f"round {number}: {act and act.__name__}, {len(half_done)} half done, {command[0]}")
    result = fleet.project.run(*command, check=False, env={"PULUMI_SKIP_CHECKPOINTS": "true"})

    held = [line for line in result.output.splitlines() if "held back: " in line]
    assert bool(result.returncode) == bool(held), result.output
    assert all(f" {MALL}/" in line for line in held) and (act or not held), result.output
    now = claims(fleet)
    assert {key: now.get(key) for key in uids if key[0] in fleet.tenants}.items() <= uids.items()
    assert_no_access_outlives_the_files(fleet, namespaces)
    assert fleet.get("deployment", "web", "tools")["spec"]["replicas"] == replicas
    assert fleet.injected("policy") == certificate

    excused = (MALL,) if act or mall_is_behind else ()
    taken = steps_taken(before, observed(fleet))
    for key in taken.keys() | foretold.keys():
        # A killed deploy may have deleted an object that the next one makes again.
        is_remade = half_done.get(key) in ("delete", "replace") and taken.get(key) == "replace"
        if key[1] not in excused and not is_remade:
            assert taken.get(key) == foretold.get(key), (key, result.output)
            counts["foretold"] += 1
    counts.update(rounds=1, acts=bool(act), held=bool(held), **{command[0]: 1})
    hostile.relents(fleet)
    return bool(act) or bool(half_done)


def play_small_round(fleet, rng, counts):
    """Edits one tenant or none, and holds what `tenantry up` then does to what a full run does."""
    deploy(fleet.write(), "--prune")
    if rng.random() < 0.7:
        name = rng.choice(sorted(fleet.tenants))
        edit_tenant(name, fleet.tenants[name], rng)
    fleet.scale("tools", rng.randint(3, 9))
    if rng.random() < 0.5:
        rng.choice(hostile.ACTS)(fleet, rng.choice(MAPS))
    done = deploy(fleet.write())
    print(f"small round: Pulumi's run was {done['run']}, as {done['reason']}")
    counts[done["run"]] += 1
    if done["run"] != "full":
        before = observed(fleet)
        assert_a_full_run_agrees(fleet.project, done)
        assert observed(fleet) == before
    assert_no_access_outlives_the_files(fleet, fleet.tenants)
    hostile.relents(fleet)


@pytest.fixture(scope="module")
def fleet(make_module_project, control_plane):
    fleet, rng = (
        LivingFleet(make_module_project({"dev": control_plane}), control_plane),
        random.Random(0),
    )
    fleet.tenants = {name: {} for name in (MALL, "blog", "news")}
    edit_settings(fleet, rng)
    fleet.tenantry_up()
    return fleet


def soak(fleet, seed, rounds):
    rng, counts, mall_is_behind = random.Random(seed), Counter(), False
    for number in range(seed * 1000, seed * 1000 + rounds):
        mall_is_behind = play_round(fleet, rng, number, counts, mall_is_behind)
    fleet.tenantry_up("--prune")
    eventually(lambda: all(n["status"]["phase"] == "Active" for n in fleet.get("namespaces")))
    assert_converged(fleet.project, fleet.cluster)
    print(dict(counts))
    return counts


def test_a_few_rounds_end_as_the_files_say(fleet):
    counts = soak(fleet, seed=1, rounds=4)
    assert counts["killed"] and counts["acts"] and counts["foretold"]


@pytest.mark.long
def test_a_hundred_rounds_end_as_the_files_say(fleet):
    counts = soak(fleet, seed=2, rounds=100)
    assert counts["killed"] > 10 and counts["held"] > 10


@pytest.mark.long
def test_a_skipped_or_narrowed_deploy_ends_as_a_full_one(fleet):
    rng, counts = random.Random(3), Counter()
    for _ in range(30):
        play_small_round(fleet, rng, counts)
    assert counts["none"] >= 3 and counts["narrowed"] >= 10, counts
