"""The plugins, weights and extenders that decide for a pod."""

from collections.abc import Generator, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from msgspec.structs import replace as replace_fields

from berth.engine.sharing.limits import KnownQueue, over_limit
from berth.model.api.kind import Kind
from berth.model.nodes.load import NODE_SAMPLES
from berth.model.pods.pod import Pod
from berth.model.pods.stopping import is_slow_to_stop
from berth.model.policies.policy import Extender
from berth.plugins import Change, Cluster, Plugin
from berth.plugins.catalog import BUILT_IN, DEFAULTS
from berth.plugins.custom.guard import Guarded
from berth.plugins.defaults import BY_LOAD, BY_NEIGHBOURS, BY_NODE, FOR_CLAIMS
from berth.plugins.fixable import Fixable
from berth.plugins.neighbours.crowded_terms import CrowdedTerms
from berth.plugins.preparation import Preparing
from berth.plugins.resources.fragmentation import Fragmentation
from berth.plugins.resources.node_load import NodeLoad
from berth.plugins.resources.node_resources_fit import NodeResourcesFit, ScoringStrategy


@dataclass(frozen=True, eq=False)
class Profile:
    admitters: list[Plugin]
    prechecks: list[Plugin]
    filters: list[Plugin]
    fit: NodeResourcesFit
    pod_filters: list[Plugin]
    """The filters, other than `fit`, whose answer depends on other pods."""
    scorers: list[tuple[Plugin, int]]
    binders: list[Plugin]
    """Those that reserve something, or have a say between the choice of a node and the Binding."""
    preempts: bool
    extenders: tuple[Extender, ...]

    def trimmed_for(self, pod: Pod) -> "Profile":
        return self._lean if pod.claims_nothing else self

    @cached_property
    def _lean(self) -> "Profile":
        hooks = ("admitters", "prechecks", "filters", "pod_filters", "binders")
        kept: dict[str, Any] = {h: [p for p in getattr(self, h) if type(p) not in FOR_CLAIMS] for h in hooks}
        return replace(
            self, scorers=[pair for pair in self.scorers if type(pair[0]) not in FOR_CLAIMS], **kept
        )

    @cached_property
    def is_transparent(self) -> bool:
        """Whether it is known, of every plugin that judges nodes, what its answers depend on."""
        judges = (*self.prechecks, *self.filters, *(plugin for plugin, _ in self.scorers))
        return all(type(plugin) in (*BY_NODE, *BY_LOAD, *BY_NEIGHBOURS) for plugin in judges)

    @cached_property
    def has_default_scores(self) -> bool:
        """Whether it leaves to Berth how nodes are filled."""
        is_default = self.fit.args.scoring_strategy == ScoringStrategy()
        return is_default and not any(isinstance(plugin, Fragmentation) for plugin, _ in self.scorers)

    @cached_property
    def has_own_plugins(self) -> bool:
        """Whether it has a user's plugin that may look at other pods, or reserve something."""
        return any(
            isinstance(plugin, Guarded) for plugin in (*self.admitters, *self.pod_filters, *self.binders)
        )

    @property
    def node_filters(self) -> list[Plugin]:
        """Those that are asked again about a pod that has had its node for a while.

        Spread and affinity were settled when it got the node, and later pods have counted on that.
        """
        return [plugin for plugin in self.filters if plugin not in self.pod_filters or is_node_local(plugin)]

    @property
    def reads(self) -> set[Kind]:
        """The kinds that are read only while a profile needs them."""
        # A plugin that reads a kind of its own is always among the admitters.
        own = {kind for plugin in self.admitters if isinstance(plugin, Guarded) for kind in plugin.kinds}
        return own | {NODE_SAMPLES for plugin, _ in self.scorers if isinstance(plugin, NodeLoad)}

    @cached_property
    def _preparers(self) -> list[Preparing]:
        judges = dict.fromkeys((*self.filters, *(plugin for plugin, _ in self.scorers)))
        return [plugin for plugin in judges if isinstance(plugin, Preparing)]

    def preparation(self, pod: Pod, cluster: Cluster) -> Generator[bool, None, None]:
        """The steps of a search, after which the pod can be judged quickly. Most pods need none."""
        if pod.spec.unsupported:
            return
        for plugin in self.trimmed_for(pod)._preparers:
            for _ in plugin.prepare(pod, cluster):
                yield False

    def refusal(self, pod: Pod, cluster: Cluster) -> tuple[Plugin, str] | None:
        """Who does not admit the pod, and why."""
        for plugin in self.trimmed_for(pod).admitters:
            if why := plugin.admit(pod, cluster):
                return plugin, why
        return None

    def why_not_admitted(self, pod: Pod, cluster: Cluster) -> str | None:
        """A plugin's refusal, or how the pod would be over a limit even once the leaving pods have gone."""
        if refusal := self.refusal(pod, cluster):
            return refusal[1]
        over = over_limit([pod], cluster)
        return None if over is None else str(over)

    def why_no_replacement(self, coming: Pod, cluster: Cluster) -> str | None:
        """The same for a pod whose predecessor is taken off. If that is slow to stop, it counts meanwhile."""
        if (why := self.why_not_admitted(coming, cluster)) or not is_slow_to_stop(coming):
            return why
        over = over_limit([coming, replace_fields(coming, uid="")], cluster, now=True)
        return None if over is None else str(replace_fields(over, is_gang=False))

    def takers(self, pod: Pod) -> list[Fixable]:
        """The built-in plugins that may reserve something for the pod."""
        return [plugin for plugin in self.trimmed_for(pod).binders if isinstance(plugin, Fixable)]

    def signature(self, pod: Pod, cluster: Cluster, plugins: Iterable[Plugin] | None = None) -> Hashable:
        """Equal for pods that these plugins treat alike, or with none given, that all filters do."""
        asked = (
            dict.fromkeys((*(lean := self.trimmed_for(pod)).prechecks, *lean.filters))
            if plugins is None
            else plugins
        )
        own = tuple((plugin, plugin.signature(pod, cluster)) for plugin in asked)
        team = (
            (cluster.quotas.queue_of(pod).name, cluster.quotas.charge(pod)) if cluster.quotas.active else None
        )
        return self, pod.namespace, pod.priority, pod.spec.may_preempt, pod.spec.deadline, team, own

    def extenders_for(self, pod: Pod) -> list[Extender]:
        """Those that manage a resource of the pod's, or name none. Ignorable ones come last."""
        interested = (
            extender
            for extender in self.extenders
            if not extender.managed_resources
            or any(resource.name in pod.spec.resource_names for resource in extender.managed_resources)
        )
        return sorted(interested, key=lambda extender: extender.ignorable)


def make_profile(
    weighted: Iterable[tuple[Plugin, int]], preempts: bool = True, extenders: tuple[Extender, ...] = ()
) -> Profile:
    weights = dict(weighted)

    def having(*hooks: str) -> list[Plugin]:
        return [plugin for plugin in weights if any(defines(plugin, hook) for hook in hooks)]

    fit = next(plugin for plugin in weights if isinstance(plugin, NodeResourcesFit))
    return Profile(
        admitters=[*having("admit"), CrowdedTerms(), KnownQueue()],
        prechecks=having("precheck"),
        filters=having("filter"),
        fit=fit,
        pod_filters=[p for p in having("filter") if p.wakes_on & Change.PODS and p is not fit],
        scorers=[(plugin, weights[plugin]) for plugin in having("score") if weights[plugin]],
        binders=having("reserve", "pre_bind", "may_bind"),
        preempts=preempts,
        extenders=extenders,
    )


def default_profile(*changed: Plugin) -> Profile:
    """The built-in plugins. Each of `changed` replaces the one of its name, or else is added at the end."""
    plugins = {name: kind() for name, kind in DEFAULTS.items()}
    plugins |= {plugin.name: plugin if plugin.name in BUILT_IN else Guarded(plugin) for plugin in changed}
    return make_profile((plugin, plugin.weight) for plugin in plugins.values())


def defines(plugin: Plugin, hook: str) -> bool:
    own = plugin.inner if isinstance(plugin, Guarded) else plugin
    return getattr(type(own), hook) is not getattr(Plugin, hook)


def is_node_local(plugin: Plugin) -> bool:
    return isinstance(plugin, Fixable) and plugin.node_local
