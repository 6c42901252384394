"""A profile of a KubeSchedulerConfiguration, and what each version of the format means by it."""

from typing import Any, NamedTuple

from msgspec import field

from berth.model.errors import BerthError
from berth.model.policies.policy import Written

FIT = "NodeResourcesFit"
STRATEGIES = {
    "NodeResourcesMostAllocated": "MostAllocated",
    "RequestedToCapacityRatio": "RequestedToCapacityRatio",
    "NodeResourcesLeastAllocated": "LeastAllocated",
}
"""The plugins that v1beta2 folded into NodeResourcesFit, and the strategy that each became."""
POINTS = (
    *("multiPoint", "preEnqueue", "queueSort", "preFilter", "filter", "postFilter", "preScore", "score"),
    *("reserve", "permit", "preBind", "bind", "postBind"),
)


class Version(NamedTuple):
    """The defaults of one version of the KubeSchedulerConfiguration format."""

    weights: dict[str, int]
    """The default weights that differ from today's. 0 is a plugin that does not score unless enabled."""
    implies_list: bool = False
    """Whether giving defaultConstraints is enough to use them."""


_V1BETA2 = Version({"TaintToleration": 1, "NodeAffinity": 1, "InterPodAffinity": 1})
_V1BETA1 = Version(_V1BETA2.weights | {FIT: 0, "NodeResourcesLeastAllocated": 1}, implies_list=True)
_VERSIONS = {"v1alpha2": _V1BETA1, "v1beta1": _V1BETA1, "v1beta2": _V1BETA2}


def version_of(api_version: str) -> Version:
    name = api_version.rpartition("/")[2]
    if name == "v1alpha1":
        raise BerthError(
            f"apiVersion: cannot read {api_version}, which has no profiles; use v1beta1 or later"
        )
    return _VERSIONS.get(name, Version({}))


class Entry(Written, frozen=True):
    """A plugin that a profile names, with its weight or its arguments."""

    name: str
    weight: int = 0
    args: dict[str, Any] = field(default_factory=dict)


class Point(Written, frozen=True):
    """The plugins that a profile enables and disables at one extension point."""

    enabled: tuple[Entry, ...] = ()
    disabled: tuple[Entry, ...] = ()

    def entry(self, name: str) -> Entry | None:
        return next((entry for entry in self.enabled if entry.name == name), None)

    def drops(self, name: str) -> bool:
        return self.entry(name) is None and any(entry.name in (name, "*") for entry in self.disabled)


class Profile(Written, frozen=True):
    """One entry of a KubeSchedulerConfiguration's `profiles`."""

    scheduler_name: str = "default-scheduler"
    plugins: dict[str, Point] = field(default_factory=dict)
    plugin_config: tuple[Entry, ...] = ()

    def point(self, name: str) -> Point:
        return self.plugins.get(name, Point())

    def weight(self, name: str, point: str = "score", default: int = 1, unweighted: int = 1) -> int:
        """A plugin's weight at an extension point. 0 if it does not run there."""
        entry = self.point(point).entry(name)
        if entry is None and (self.point(point).drops(name) or self.point("multiPoint").drops(name)):
            return 0
        entry = entry or self.point("multiPoint").entry(name)
        # To kube-scheduler, a plugin listed with no weight has a weight of 1, whatever its default.
        return default if entry is None else entry.weight or unweighted

    def args(self, name: str) -> dict[str, Any]:
        given = next((entry.args for entry in self.plugin_config if entry.name == name), {})
        return {key: value for key, value in given.items() if key not in ("apiVersion", "kind")}
