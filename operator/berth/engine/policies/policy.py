"""A SchedulingPolicy, made ready for use: which pods it chooses, and the profile that they get."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec

from berth.engine.policies.profile import Profile, defines, make_profile
from berth.model.errors import BerthError
from berth.model.policies.policy import (
    Choice,
    ChoosingByName,
    LastGood,
    SchedulingSpec,
    StoredPolicy,
    selector_of,
)
from berth.model.values.checking import leniently, strictly
from berth.model.values.selector import EVERYTHING, Selector
from berth.plugins import Plugin
from berth.plugins.catalog import DEFAULTS, Catalog
from berth.plugins.custom.rules import compile_rule
from berth.plugins.nodes.policy_node_selector import PolicyNodeSelector
from berth.plugins.resources.node_resources_fit import NodeResourcesFit


@dataclass(frozen=True, eq=False)
class Policy:
    choice: Choice
    scheduler_names: frozenset[str] | None
    """None stands for the names given to `berth run`."""
    nodes: Selector
    profile: Profile | None
    """None when no version of the policy can be used. Its pods then wait."""
    problem: BerthError | None = None
    """What is wrong with the present version."""
    generation: int = 0
    """The version in force."""
    twin: "Policy | None" = None
    """When no version can be used, the pods of the last good one wait as well."""

    @property
    def name(self) -> str:
        return self.choice.name


def compile_policy(name: str, written: dict[str, Any], catalog: Catalog) -> Policy:
    """Raises `BerthError`, naming the field that is wrong."""
    spec = strictly(written, SchedulingSpec, "spec")
    spec.check_labels()
    plugins: dict[str, tuple[Plugin, int]] = {key: (kind(), kind.weight) for key, kind in DEFAULTS.items()}
    for index, change in enumerate(spec.plugins):
        path = f"spec.plugins[{index}]"
        if not catalog.knows(change.name):
            raise catalog.unknown(change.name, path)
        if change.enabled:
            plugin = catalog.make(change.name, change.args, path)
            if change.weight and not defines(plugin, "score"):
                raise BerthError(f"{path}.weight: {change.name} has no score to weigh")
            plugins[change.name] = plugin, plugin.weight if change.weight is None else change.weight
        elif change.name in DEFAULTS and defines(plugins[change.name][0], "filter"):
            hint = "; weight: 0 drops its score" if defines(plugins[change.name][0], "score") else ""
            raise BerthError(
                f"{path}.enabled: {change.name} keeps placements safe and cannot be disabled{hint}"
            )
        else:
            plugins.pop(change.name, None)
    _leave_to_extenders(spec, plugins)
    nodes = selector_of(spec.node_selector)
    # First, so that the reasons in an event are about the nodes that the pod could really have.
    confinement = [(PolicyNodeSelector(name, nodes), 0)] if nodes.requirements else []
    rules = [compile_rule(name, index, rule) for index, rule in enumerate(spec.rules)]
    weighted = [*confinement, *plugins.values(), *((rule, rule.weight) for rule in rules)]
    profile = make_profile(weighted, spec.preemption.enabled, spec.extenders)
    return Policy(Choice.of(name, spec), _names(spec), nodes, profile)


def in_force(stored: StoredPolicy, last_good: LastGood | None, catalog: Catalog) -> Policy:
    """The present version if it is valid, or else the last good one, or else one that makes its pods wait."""
    versions = [LastGood(generation=stored.generation, spec=stored.spec), *filter(None, [last_good])]
    problem = None
    for version in versions:
        try:
            policy = compile_policy(stored.name, version.spec, catalog)
            return replace(policy, problem=problem, generation=version.generation)
        except BerthError as error:
            problem = problem or error
    twin = _unusable(stored.name, last_good.spec, problem) if last_good else None
    return replace(_unusable(stored.name, stored.spec, problem), twin=twin)


def _unusable(name: str, written: dict[str, Any], problem: BerthError | None) -> Policy:
    try:
        choosing = leniently(written, ChoosingByName, "spec")
    except BerthError:
        choosing = ChoosingByName()
    return Policy(Choice.of(name, choosing), _names(choosing), EVERYTHING, None, problem)


def _names(spec: ChoosingByName) -> frozenset[str] | None:
    return None if spec.scheduler_names is None else frozenset(spec.scheduler_names)


def _leave_to_extenders(spec: SchedulingSpec, plugins: dict[str, tuple[Plugin, int]]) -> None:
    ignored = {r.name for e in spec.extenders for r in e.managed_resources if r.ignored_by_scheduler}
    fit, weight = plugins[NodeResourcesFit.__name__]
    args = msgspec.structs.replace(fit.args, ignored_resources=fit.args.ignored_resources | ignored)
    plugins[fit.name] = NodeResourcesFit(args), weight
