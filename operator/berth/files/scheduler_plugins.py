"""Turns the plugins of one kube-scheduler profile into those of a SchedulingPolicy."""

from collections.abc import Iterator
from typing import Any

from berth.engine.policies.profile import defines
from berth.files.scheduler_profiles import FIT, POINTS, STRATEGIES, Profile, Version
from berth.model.values.checking import leniently, nearest
from berth.plugins.catalog import DEFAULTS
from berth.plugins.defaults import OWN_FILTERS

_PREEMPTION, _GANGS, _LABELS = "DefaultPreemption", "Coscheduling", "NodeLabel"
_ALWAYS_ON = {"PrioritySort": "queueSort", "SchedulingGates": "preEnqueue", "DefaultBinder": "bind"}
_CARRIED = (*DEFAULTS, *_ALWAYS_ON, *STRATEGIES, _PREEMPTION, _LABELS)
_INSTEAD = {
    _GANGS: "is not needed, since gangs are built in: Berth reads the same PodGroups",
    **dict.fromkeys(
        ["SelectorSpread", "DefaultPodTopologySpread"],
        "is replaced by PodTopologySpread's defaults, which are on",
    ),
    **dict.fromkeys(
        ["EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits"],
        "is replaced by NodeVolumeLimits, which is on, and counts the volumes of CSI drivers",
    ),
    "ServiceAffinity": "has no equal; give the pods a pod affinity",
    "NodePreferAvoidPods": "has no equal; give the nodes a PreferNoSchedule taint",
}


class Translation:
    """Works out a SchedulingPolicy's plugins from one profile, and notes what cannot be carried over."""

    def __init__(self, profile: Profile, version: Version, path: str) -> None:
        self.left_out: list[str] = []
        self.spec: dict[str, Any] = {}
        self._profile, self._version, self._path = profile, version, path
        self._note_names()
        self._note_arguments()
        if demands := list(self._label_demands()):
            self.spec["nodeSelector"] = {"matchExpressions": demands}
        if plugins := list(self._changes()):
            self.spec["plugins"] = plugins
        if not profile.weight(_PREEMPTION, "postFilter"):
            self.spec["preemption"] = {"enabled": False}

    def _note(self, text: str, field: str = "plugins") -> None:
        self.left_out.append(f"{self._path}.{field}: {text}")

    def _note_names(self) -> None:
        profile = self._profile
        for point in (point for point in profile.plugins if point not in POINTS):
            self._note(f"there is no such extension point{_hint(point, POINTS)}", f"plugins.{point}")
        enabled = dict.fromkeys(entry.name for point in profile.plugins.values() for entry in point.enabled)
        for name in (name for name in enabled if name not in _CARRIED):
            unknown = f"Berth has no plugin {name}{_hint(name, _CARRIED)}"
            self._note(f"{name} {_INSTEAD[name]}" if name in _INSTEAD else unknown)
        for name in dict.fromkeys(
            entry.name for point in profile.plugins.values() for entry in point.disabled
        ):
            if name not in (*_CARRIED, *_INSTEAD) and (hint := _hint(name, _CARRIED)):
                self._note(f"there is no plugin {name} to disable{hint}")
        for name, point in _ALWAYS_ON.items():
            # Coscheduling sorts by priority too, and can do so only in PrioritySort's place.
            if not profile.weight(name, point) and not (point == "queueSort" and _GANGS in enabled):
                self._note(f"{name} cannot be disabled")

    def _note_arguments(self) -> None:
        for index, entry in enumerate(self._profile.plugin_config):
            name, field = entry.name, f"pluginConfig[{index}]"
            if name in STRATEGIES and not self._weight(name):
                self._note(f"{name} is not enabled, so its arguments have no effect", field)
            elif name not in (*_INSTEAD, _LABELS):
                for key in (key for key in self._profile.args(name) if key not in _settings(name)):
                    self._note("Berth has no such setting", f"{field}.args.{key}")

    def _label_demands(self) -> Iterator[dict[str, str]]:
        if self._weight(_LABELS):
            self._note(f"the score of {_LABELS} has no equal; give NodeAffinity a preferred addedAffinity")
        if self._profile.weight(_LABELS, "filter", default=0):
            path = f"{self._path}.pluginConfig[{_LABELS}].args"
            args = leniently(self._profile.args(_LABELS), dict[str, list[str]], path)
            for field, operator in (("presentLabels", "Exists"), ("absentLabels", "DoesNotExist")):
                yield from ({"key": key, "operator": operator} for key in args.get(field, ()))

    def _changes(self) -> Iterator[dict[str, Any]]:
        for name, kind in DEFAULTS.items():
            if kind in OWN_FILTERS:
                continue
            if defines(kind(), "filter") and not self._profile.weight(name, "filter"):
                self._note(f"the filter of {name} keeps placements safe, and stays on")
            weight, args = self._fit() if name == FIT else (self._weight(name), self._arguments(name))
            if self._version.implies_list and args.get("defaultConstraints"):
                args = {"defaultingType": "List"} | args
            change = {"weight": weight} if defines(kind(), "score") and weight != kind.weight else {}
            if change or args:
                yield {"name": name, **change, **({"args": args} if args else {})}

    def _fit(self) -> tuple[int, dict[str, Any]]:
        """The weight and the arguments for NodeResourcesFit.

        A profile could have several plugins that score resources, but NodeResourcesFit has only one strategy.
        """
        args = self._arguments(FIT)
        running = [name for name in (FIT, *STRATEGIES) if self._weight(name)]
        # Of equal weights, one that was asked for beats one that is on by default.
        running.sort(key=lambda name: (-self._weight(name), not self._profile.weight(name, default=0)))
        if not running:
            return 0, args
        kept, *others = running
        for name in others:
            self._note(f"{name} also scores, but {FIT} has one strategy, and takes that of {kept}")
        if kept != FIT:
            if args.pop("scoringStrategy", None) and FIT not in others:
                self._note(f"{FIT} is not enabled at score, so its scoringStrategy has no effect")
            strategy = {"type": STRATEGIES[kept], **self._arguments(kept)}
            if "shape" in strategy:
                strategy["requestedToCapacityRatio"] = {"shape": strategy.pop("shape")}
            if strategy != {"type": "LeastAllocated"}:
                args["scoringStrategy"] = strategy
        return self._weight(kept), args

    def _weight(self, name: str) -> int:
        today = DEFAULTS[name].weight if name in DEFAULTS else 0
        # Up to 1.34 it has no score, so configurations list it with no weight.
        unweighted = today if name == "DynamicResources" else 1
        return self._profile.weight(
            name, default=self._version.weights.get(name, today), unweighted=unweighted
        )

    def _arguments(self, name: str) -> dict[str, Any]:
        return {key: value for key, value in self._profile.args(name).items() if key in _settings(name)}


def _settings(name: str) -> tuple[str, ...]:
    if name in STRATEGIES:
        return ("resources", "shape") if name == "RequestedToCapacityRatio" else ("resources",)
    return type(DEFAULTS[name].args).__struct_encode_fields__ if name in DEFAULTS else ()


def _hint(name: str, names: tuple[str, ...]) -> str:
    meant = nearest(name, names, cutoff=0.88)
    return f"; did you mean {meant}?" if meant else ""
