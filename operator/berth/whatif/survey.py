"""What a valid policy names that the cluster does not have.

That is often a mistake, but it may be a pool that is scaled to zero. So it is a warning, and never an error.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from berth.engine.policies.policy import Policy
from berth.model.devices.devices import DeviceClass
from berth.model.pods.constraints import parse_node_affinity
from berth.model.policies.queue import OF_A_CLASS, TeamQueue
from berth.model.policies.rebalance import RebalanceRule
from berth.model.values.checking import nearest
from berth.model.values.frozen import EMPTY
from berth.model.values.quantity import spelled
from berth.model.values.selector import Selector
from berth.model.workloads.groupings import Namespace
from berth.plugins import Cluster, Mask, Plugin
from berth.plugins.custom.rules import RulePlugin
from berth.plugins.devices.wants import class_serving
from berth.plugins.neighbours.pod_topology_spread import PodTopologySpread
from berth.plugins.nodes.node_affinity import NodeAffinity
from berth.plugins.resources.balanced_allocation import NodeResourcesBalancedAllocation
from berth.plugins.resources.fragmentation import Fragmentation
from berth.plugins.resources.node_resources_fit import NodeResourcesFit
from berth.whatif.capacity import usable_capacity
from berth.whatif.world import AnyPolicy

_MOST_COMPARED = 300
"""The operator asks every few seconds, and a label such as the hostname has thousands of values."""


class Survey:
    """Good until the cluster changes."""

    def __init__(
        self, cluster: Cluster, knows_namespaces: bool = True, coming: Mapping[str, Mapping[str, str]] = EMPTY
    ) -> None:
        """`coming` has the labels of namespaces that come with the policies.

        New namespaces count for every policy. New labels on one that exists count only for Queues, as in
        their preview.
        """
        self._cluster, self._nodes = cluster, cluster.nodes
        present = {each.name: each.labels for each in cluster.objects.all(Namespace)}
        self._namespaces = list({**coming, **present}.values()) if knows_namespaces else []
        self._relabelled = [{**present[name], **labels} for name, labels in coming.items() if name in present]

    def warnings(self, policy: AnyPolicy) -> list[str]:
        found = list(self._of_nodes(policy)) if isinstance(policy, Policy) else []
        if isinstance(policy, TeamQueue):
            found += [*policy.warnings, *self._of_resources(policy)]
        if (
            isinstance(policy, RebalanceRule)
            and policy.nodes.requirements
            and not self._nodes.matching(policy.nodes).any()
        ):
            ending = _selector_hint(policy.nodes, [node.labels for node in self._nodes])
            found.append(f"The nodeSelector matches no node, so no pod is moved{ending}")
        wanted = policy.choice.namespaces
        relabelled = self._relabelled if isinstance(policy, TeamQueue) else []
        if self._namespaces and not any(map(wanted.matches, (*self._namespaces, *relabelled))):
            ending = _selector_hint(wanted, self._namespaces)
            found.append(f"The namespaceSelector matches no namespace, so it chooses no pod{ending}")
        return found

    def overpromised(self, queues: Iterable[TeamQueue]) -> dict[str, str]:
        """By resource. The text leaves out what the cluster has, or each new node would be news."""
        promised = Counter[str]()
        for queue in queues:
            promised.update(queue.guaranteed)
        short = {}
        for name, total in sorted(promised.items()):
            if total > self._cluster.quotas.capacity(name):
                supply = "the cluster has"
            elif total > usable_capacity(name, self._cluster):
                supply = "the nodes that are ready and not cordoned have"
            else:
                continue
            short[name] = (
                f"The Queues' guarantees add up to {spelled(name, total)} {name}, which is more than "
                f"{supply}, so they cannot all be met at once."
            )
        return short

    def _of_resources(self, queue: TeamQueue) -> Iterator[str]:
        for name in sorted({*queue.guaranteed, *queue.limit}):
            if name.endswith(OF_A_CLASS):
                classes = [each.name for each in self._cluster.objects.all(DeviceClass)]
                if (wanted := name.removesuffix(OF_A_CLASS)) not in classes:
                    yield f"It names the DeviceClass {wanted}, which does not exist{_hint(wanted, classes)}"
            elif not self._cluster.quotas.capacity(name):
                yield f"It names {name}, which no node has{_hint(name, self._resources)}"

    def _of_nodes(self, policy: Policy) -> Iterator[str]:
        if policy.profile is None:
            return
        own = self._nodes.matching(policy.nodes)
        if not own.any():
            if policy.nodes.requirements:
                ending = _selector_hint(policy.nodes, [node.labels for node in self._nodes])
                yield f"The nodeSelector matches no node, so its pods wait{ending}"
            return
        none = "no node within the nodeSelector" if policy.nodes.requirements else "no node"
        for plugin, _ in policy.profile.scorers:
            for name in _scored(plugin):
                if not (self._nodes.allocatable(name)[own].any() or self._counts_devices(plugin, name)):
                    yield f"{plugin.name} scores {name}, which {none} has{_hint(name, self._resources)}"
        for plugin in policy.profile.filters:
            yield from self._of_labels(plugin, own, none)
        for plugin in (*policy.profile.filters, *(plugin for plugin, _ in policy.profile.scorers)):
            for key in (isinstance(plugin, RulePlugin) and plugin.of_node.get("labels")) or ():
                if not self._nodes.matching(Selector.having([key]))[own].any():
                    ending = _hint(key, _keys(node.labels for node in self._nodes))
                    yield f"{plugin.name} reads the label {key[:80]!r}, which {none} has{ending}"

    def _counts_devices(self, plugin: Plugin, name: str) -> bool:
        named = name.endswith(OF_A_CLASS) and self._cluster.objects.get(
            DeviceClass, name.removesuffix(OF_A_CLASS)
        )
        return isinstance(plugin, Fragmentation) and bool(named or class_serving(name, self._cluster))

    def _of_labels(self, plugin: Plugin, own: Mask, none: str) -> Iterator[str]:
        if isinstance(plugin, NodeAffinity):
            required, preferred = parse_node_affinity(plugin.args.added_affinity)
            if not self._nodes.matching(required)[own].any():
                yield f"The required addedAffinity matches {none}, so its pods wait."
            if not all(self._nodes.matching(term)[own].any() for _, term in preferred):
                yield f"A preferred addedAffinity matches {none}."
        elif isinstance(plugin, PodTopologySpread):
            for key in dict.fromkeys(each.topology_key for each in plugin.args.default_constraints):
                if not self._nodes.matching(Selector.having([key]))[own].any():
                    ending = _hint(key, _keys(node.labels for node in self._nodes))
                    yield f"{plugin.name} spreads over the label {key}, which {none} has{ending}"

    @cached_property
    def _resources(self) -> set[str]:
        return _keys(node.allocatable for node in self._nodes)


def _scored(plugin: Plugin) -> list[str]:
    if isinstance(plugin, NodeResourcesFit):
        return [resource.name for resource in plugin.args.scoring_strategy.resources]
    if isinstance(plugin, NodeResourcesBalancedAllocation):
        return [resource.name for resource in plugin.args.resources]
    return [plugin.args.resource] if isinstance(plugin, Fragmentation) else []


def _keys(mappings: Iterable[Mapping[str, object]]) -> set[str]:
    return set[str]().union(*mappings)


def _hint(name: str, names: Collection[str], prefix: str = "") -> str:
    """The end of a sentence."""
    meant = None if name in names or len(names) > _MOST_COMPARED else nearest(name, sorted(names), 0.8)
    return f"; did you mean {prefix}{meant}?" if meant else "."


def _selector_hint(selector: Selector, labelled: Collection[Mapping[str, str]]) -> str:
    for requirement in selector.requirements:
        key = requirement.key
        if not any(requirement.accepts(labels.get(key)) for labels in labelled):
            values = {labels[key] for labels in labelled if key in labels}
            if not values:
                return _hint(key, _keys(labelled), "the label ")
            if requirement.operator == "In":
                return _hint(min(requirement.values), values, f"{key}=")
    return "."
