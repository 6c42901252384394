"""The plugins, weights and extenders that decide for a pod."""

from collections.abc import Iterable
from dataclasses import dataclass

from berth.model.pod import Pod
from berth.model.policy import Extender
from berth.plugins import Change, Plugin
from berth.plugins.catalog import BUILT_IN, DEFAULTS
from berth.plugins.guard import Guarded


@dataclass(frozen=True, eq=False)
class Profile:
    prechecks: list[Plugin]
    filters: list[Plugin]
    pod_filters: list[Plugin]
    """The filters whose answer depends on other pods."""
    scorers: list[tuple[Plugin, int]]
    preempts: bool
    extenders: tuple[Extender, ...]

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
    filters = [plugin for plugin in weights if defines(plugin, "filter")]
    return Profile(
        prechecks=[plugin for plugin in weights if defines(plugin, "precheck")],
        filters=filters,
        pod_filters=[plugin for plugin in filters if plugin.wakes_on & Change.PODS],
        scorers=[
            (plugin, weight) for plugin, weight in weights.items() if weight and defines(plugin, "score")
        ],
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
