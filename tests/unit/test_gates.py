"""Many objects wait for many others through a gate, and wait for all that they would without it."""

import asyncio
import contextvars
import graphlib

import pulumi
import pytest
from pulumi.runtime.stack import wait_for_rpcs

from tenantry import Cluster, ClusterSpec
from tenantry.objects import order
from tenantry.pipeline import from_spec
from tenantry.plan.holds import held_with
from tests.support.growing import crd, deployment, names
from tests.support.steps import superlinear
from tests.support.tenants import manifest


def apps(size):
    accounts = (manifest("v1", "ServiceAccount", name) for name in names("a{}", size))
    return [*accounts, *map(deployment, names("a{}", size))]


def tenant(size):
    return {"tenants": {"shop": {"manifests": apps(size)}}}


def addon(size):
    kinds = names("Kind{}", size)
    own = [*apps(size), *map(crd, kinds), *(manifest("example.com/v1", k, "a") for k in kinds)]
    later = {"namespace": "later", "createNamespace": False, "after": ["tools"]}
    later["manifests"] = [*map(deployment, names("b{}", size))]
    return {"addons": {"tools": {"namespace": "tools", "manifests": own}, "later": later}}


def spec_of(shape, size):
    return ClusterSpec.model_validate({"name": "dev", **shape(size)})


@pytest.fixture
def with_and_without(monkeypatch):
    def both(shape):
        plain = from_spec(spec_of(shape, 6)).rendering
        monkeypatch.setattr(order, "_MANY", 3)
        gated = from_spec(spec_of(shape, 6)).rendering
        assert any(map(order.is_gate, gated.needs)) and not any(map(order.is_gate, plain.needs))
        return gated, plain

    return both


def all_before(needs):
    found = {}
    for key in graphlib.TopologicalSorter(needs).static_order():
        found[key] = {far for near in needs[key] for far in (near, *found[near])}
    gates = set(filter(order.is_gate, needs))
    return {key: before - gates for key, before in found.items() if key not in gates}


@pytest.mark.parametrize("shape", [tenant, addon])
def test_each_object_waits_for_the_same_ones(shape, with_and_without):
    gated, plain = with_and_without(shape)
    assert all_before(gated.needs) == all_before(plain.needs)


@pytest.mark.parametrize("shape", [tenant, addon])
def test_the_same_objects_are_held_back_with_any_one(shape, with_and_without):
    gated, plain = with_and_without(shape)
    for obj in plain.objects:
        first, second = (held_with([obj.key], e.objects, e.needs, (), ()) for e in (gated, plain))
        assert first == second, obj.key


class Engine(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return args.name, args.inputs

    def call(self, args):
        raise AssertionError(args.token)


@pytest.mark.parametrize("shape", [tenant, addon])
def test_a_programs_work_grows_in_step_with_its_objects(shape, monkeypatch):
    monkeypatch.setattr(order, "_MANY", 3)

    def prepare(size):
        async def program():
            pulumi.runtime.set_mocks(Engine(), preview=False)
            Cluster("dev", spec_of(shape, size))
            await asyncio.sleep(0)
            await wait_for_rpcs()

        return lambda: contextvars.Context().run(asyncio.run, program())

    # The SDK looks for a cycle behind each link, and asks each resource there for an attribute.
    lines = [line for line in superlinear(prepare) if "object_resource.py" not in line]
    assert not lines, "\n".join(lines[:8])
