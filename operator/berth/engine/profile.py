"""The plugins, and their weights, that decide for a pod."""

from collections.abc import Iterable

from berth.plugins import Change, Plugin
from berth.plugins.defaults import DEFAULT_PLUGINS


class Profile:
    def __init__(self, plugins: Iterable[tuple[Plugin, int]]) -> None:
        weighted = list(plugins)
        self.plugins = [plugin for plugin, _ in weighted]
        self.prechecks = [plugin for plugin in self.plugins if _defines(plugin, "precheck")]
        self.filters = [plugin for plugin in self.plugins if _defines(plugin, "filter")]
        self.pod_filters = [plugin for plugin in self.filters if plugin.wakes_on & Change.PODS]
        """The filters whose answer depends on other pods."""
        self.scorers = [
            (plugin, weight) for plugin, weight in weighted if weight and _defines(plugin, "score")
        ]


def default_profile(*changed: Plugin) -> Profile:
    """The built-in plugins. Each of `changed` replaces the one of its name, or else is added at the end."""
    plugins = {plugin.name: plugin for plugin in (*(kind() for kind in DEFAULT_PLUGINS), *changed)}
    return Profile((plugin, plugin.weight) for plugin in plugins.values())


def _defines(plugin: Plugin, hook: str) -> bool:
    return getattr(type(plugin), hook) is not getattr(Plugin, hook)
