"""Compares the settings `distribution`, `dns` and `networkPlugin` with what a cluster shows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import yaml

from tenantry.checks.dns import DnsAddress, DnsServer, unreachable
from tenantry.checks.isolation.network import POLICY
from tenantry.errors import Problem, Refusal
from tenantry.kube.client import Client
from tenantry.live.api_server import read_endpoints
from tenantry.live.hosting import LiveHosting, read_hosting
from tenantry.objects.controllers import is_api_server_policy
from tenantry.objects.model import KubeObject
from tenantry.objects.network import DEFAULT_DENY
from tenantry.spec.cluster import ClusterSpec
from tenantry.spec.distributions import DISTRIBUTIONS, NETWORK_PLUGINS, Distribution
from tenantry.spec.ranges import overlaps, span_of
from tenantry.spec.unknown import has_stand_in
from tenantry.text import some


class HostingFit:
    """How well a spec's settings fit the cluster that some of its objects go to.

    :param selected: The objects that matter. Tenants that have none among them are not judged.
    :param objects: Those, and all others that will be in their namespaces.
    """

    def __init__(
        self,
        client: Client,
        spec: ClusterSpec,
        selected: Sequence[KubeObject],
        objects: Sequence[KubeObject],
    ) -> None:
        self._client, self._spec, self._live = client, spec, read_hosting(client)
        self._has_controllers = any(map(is_api_server_policy, selected))
        self._policies: dict[str, list[KubeObject]] = {
            obj.key.namespace: []
            for obj in selected
            if obj.key[:2] == POLICY and obj.key.name == DEFAULT_DENY
        }
        for obj in objects:
            if obj.key[:2] == POLICY and obj.key.namespace in self._policies:
                self._policies[obj.key.namespace].append(obj)

    def lost_dns(self) -> Iterator[Problem]:
        """Yields a problem if the policies cut any namespace off from the cluster's DNS."""
        live, spec = self._live, self._spec
        plugin = NETWORK_PLUGINS[spec.network_plugin or live.plugin or "other"]
        on_nodes: list[DnsServer] = [each for each in live.dns if isinstance(each, DnsAddress)]
        lacks_entities = bool(on_nodes and plugin.needs_entities and not spec.network_plugin)
        cut: dict[str, Sequence[DnsServer]] = {}
        for namespace, policies in self._policies.items() if live.dns else ():
            if not any(has_stand_in(policy.body) for policy in policies):
                lost = unreachable(policies, live.dns, plugin)
                if lost := lost or (on_nodes if lacks_entities else []):
                    cut[namespace] = lost
        if not cut:
            return
        servers = list(dict.fromkeys(str(each) for lost in cut.values() for each in lost))
        keys = live.settings(spec)
        if not lacks_entities:
            keys.pop("networkPlugin", None)
        message = (
            f"pods in {some(list(cut))} would have no DNS, as their NetworkPolicies would not let "
            f"them reach {some(servers)}. {self._remedy(keys)}"
        )
        yield Problem(message, (next(iter(keys), "dns"),))

    def doubts(self, is_sandbox: bool) -> Iterator[Problem]:
        """Yields each setting that the cluster contradicts, or that would change something."""
        live, spec = self._live, self._spec
        if live.distribution and live.distribution != spec.distribution:
            row = DISTRIBUTIONS[live.distribution]
            state = f"is {spec.distribution}" if spec.distribution else "is not set"
            remedy = self._remedy({"distribution": live.distribution})
            if spec.distribution or row != Distribution(row.title, row.signs):
                message = f"{state}, but this cluster is {row.title}. {remedy}"
                yield Problem(message, ("distribution",))
        elif spec.distribution and not (live.distribution or is_sandbox or live.is_partial):
            title = DISTRIBUTIONS[spec.distribution].title
            message = f"is {spec.distribution}, but this cluster shows no sign of {title}"
            yield Problem(f"{message}; check the context, or remove the key", ("distribution",))
        yield from self._plugin_doubts(live)

    def _plugin_doubts(self, live: LiveHosting) -> Iterator[Problem]:
        """Yields why the network plugin may keep controllers from the API server, or is another."""
        spec = self._spec
        found = NETWORK_PLUGINS[live.plugin or "other"]
        # A cluster may keep the CRDs of a plugin that it no longer runs, so `other` is believed.
        if live.plugin and spec.network_plugin not in (None, "other", live.plugin):
            remedy = self._remedy({"networkPlugin": live.plugin})
            message = f"is {spec.network_plugin}, but this cluster has {found.title}. {remedy}"
            yield Problem(message, ("networkPlugin",))
        if not self._has_controllers:
            return
        if found.needs_entities and not spec.network_plugin:
            message = (
                f"is not set, but this cluster has {found.title}, which may keep controllers from "
                f"the API server. {self._remedy({'networkPlugin': live.plugin})}"
            )
            yield Problem(message, ("networkPlugin",))
        plugin = spec.hosting().plugin if spec.network_plugin else found
        ranges = spec.api_server.cidrs
        if plugin.sees_only_endpoints and not (plugin.needs_entities or has_stand_in(ranges)):
            with suppress(Refusal):
                ends = [c for each in read_endpoints(self._client, None) for c in each.cidrs]
                if ends and ranges and not overlaps(ends, map(span_of, ranges)):
                    message = (
                        f"has none of the API server's endpoints, and {plugin.title} matches only "
                        f"those, so controllers cannot reach it; add {some(ends)}"
                    )
                    yield Problem(message, ("apiServer", "cidrs"))

    def _remedy(self, keys: Mapping[str, Any]) -> str:
        """Says which lines to add, and where."""
        if not keys:
            return "The settings allow it, so deploy them"
        lines = " and ".join(f"`{key}: {_inline(value)}`" for key, value in keys.items())
        if self._spec._rules is not None:
            return f"Set {lines} in clusters/{self._spec.name}.yaml"
        return (
            f"Set {lines} in the platform's settings for this cluster, which are its files or the "
            "spec of its Cluster or SharedCrds, and deploy those first"
        )


def _inline(value: Any) -> str:
    """Writes a value as YAML on one line."""
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=2**16)
    return text.strip()[1:-1]
