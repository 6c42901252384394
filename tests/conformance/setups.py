"""How the two schedulers are configured for one cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec

from berth.model.nodes.node import HOSTNAME, ZONE
from berth.plugins import Plugin
from berth.plugins.defaults import DEFAULT_PLUGINS
from berth.testing.builders import Manifest
from tests.conformance.dice import GPU, HUGE_PAGES, Dice
from tests.support.parts import PREFERRED, REQUIRED, expression

STRATEGIES = ("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")


@dataclass(frozen=True)
class Setup:
    configuration: Manifest = field(default_factory=dict)
    """Fields of the oracle's KubeSchedulerConfiguration. The pods go to its first profile."""
    plugins: Callable[[], Sequence[Plugin]] = tuple
    """Makes the plugins that replace their namesakes in Berth."""
    manifests: Sequence[Manifest] = ()
    """Objects that only Berth's engine is given, such as policies."""

    @property
    def scheduler_name(self) -> str:
        return self.configuration.get("profiles", [{}])[0].get("schedulerName", "default-scheduler")


def with_args(args: dict[str, Manifest]) -> Setup:
    """Gives both schedulers these arguments, by plugin name."""
    kinds = {kind.__name__: kind for kind in DEFAULT_PLUGINS}

    def plugins() -> list[Plugin]:
        return [kinds[name](msgspec.convert(own, type(kinds[name].args))) for name, own in args.items()]

    profile = {"pluginConfig": [{"name": name, "args": own} for name, own in args.items()]}
    return Setup({"profiles": [profile]}, plugins)


def varied(seed: int) -> Setup:
    """The defaults for every fourth seed. The rest take the strategies in turn, and vary other arguments."""
    if seed % 4 == 0:
        return Setup()
    dice = Dice(f"setup {seed}")
    names = ["cpu", "memory", *dice.some((GPU, HUGE_PAGES, "ephemeral-storage"))]
    resources = [{"name": name, "weight": dice.randint(1, 5)} for name in names]
    strategy = {"type": STRATEGIES[seed % 4 - 1]} | dice.maybe(0.7, {"resources": resources})
    if strategy["type"] == "RequestedToCapacityRatio":
        points = sorted(dice.sample(range(0, 101, 5), dice.randint(2, 4)))
        shape = [{"utilization": point, "score": dice.randint(0, 10)} for point in points]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    ignored = dice.pick({"ignoredResources": [GPU]}, {"ignoredResourceGroups": ["example.com"]})
    added = {
        REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [expression("generation", "NotIn", "1")]}]},
        PREFERRED: [{"weight": 30, "preference": {"matchExpressions": [expression("disk", "In", "ssd")]}}],
    }
    defaults = [
        {
            "topologyKey": ZONE,
            "maxSkew": 2,
            "whenUnsatisfiable": dice.pick("DoNotSchedule", "ScheduleAnyway"),
        },
        {"topologyKey": HOSTNAME, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"},
    ]
    others = {
        "NodeResourcesBalancedAllocation": {"resources": [{"name": name, "weight": 1} for name in names]},
        "NodeAffinity": {"addedAffinity": added},
        "PodTopologySpread": {"defaultingType": "List", "defaultConstraints": defaults},
        "InterPodAffinity": {
            "hardPodAffinityWeight": dice.pick(0, 1, 50),
            "ignorePreferredTermsOfExistingPods": dice.chance(0.5),
        },
    }
    fit = {"NodeResourcesFit": {"scoringStrategy": strategy} | dice.maybe(0.2, ignored)}
    return with_args(fit | {name: args for name, args in others.items() if dice.chance(0.3)})
