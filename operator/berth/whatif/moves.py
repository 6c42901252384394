"""Which RebalancePolicies apply to a copy of a cluster, and what they measure there."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from berth.model.nodes.load import NodeSample
from berth.model.policies.rebalance import RebalanceRule
from berth.model.values.quantity import CPU, MEMORY
from berth.simulated import SimulatedCluster
from berth.whatif.world import Stage

_SAMPLE_SECONDS = 60.0
_LONGEST_PAUSE = 1000.0
"""An emptied node is left alone for 15 minutes. No other pause between plans is longer."""


def making_room(stage: Stage, tried: Sequence[RebalanceRule]) -> list[RebalanceRule]:
    """Every policy, with no goal but the one that bears on where new pods go."""
    stored = (rule for rule in stage.rebalancing if not rule.spec.dry_run)
    return [
        replace(rule, spec=replace(rule.spec, goals=tuple(g for g in rule.spec.goals if g == "MakeRoom")))
        for rule in {rule.name: rule for rule in (*stored, *in_earnest(tried))}.values()
    ]


def in_earnest(tried: Iterable[RebalanceRule]) -> list[RebalanceRule]:
    return [replace(rule, spec=replace(rule.spec, dry_run=False)) for rule in tried]


def seconds_to_rest(tried: Sequence[RebalanceRule]) -> float:
    """If no pod has changed for this long, these policies will move no more."""
    waits = (max(rule.spec.min_age_seconds, rule.spec.hot_for_seconds) for rule in tried)
    # The simulated timers are a little late after a long quiet, and a move takes several of them.
    return 1.2 * max(waits) + _LONGEST_PAUSE


def serve_metrics(cluster: SimulatedCluster, stage: Stage, tried: Sequence[RebalanceRule]) -> None:
    """Each pod, and whichever replaces it, goes on using its share of its node's last sample."""
    samples = list(stage.cluster.objects.all(NodeSample))
    if not samples:
        if any("Relieve" in rule.spec.goals for rule in tried):
            stage.world.note("the goal Relieve, since there is no fresh sample of any node")
        return
    stage.world.note("what each pod uses, and for how long; a node's last sample is divided by requests")
    metrics, uses = cluster.metrics, {}
    for sample in samples:
        pods = list(stage.cluster.pods.on(sample.name))
        cpu, memory = (sum(pod.takes(name) or 1 for pod in pods) for name in (CPU, MEMORY))
        for pod in pods:
            uses[pod.namespace, pod.name] = (
                sample.cpu * (pod.takes(CPU) or 1) // cpu,
                sample.memory * (pod.takes(MEMORY) or 1) // memory,
            )
        if not pods:
            metrics.idle_use[sample.name] = sample.cpu, sample.memory
    metrics.use_of = lambda pod: uses.get((pod.namespace, pod.name)) or (pod.takes(CPU), pod.takes(MEMORY))
    metrics.unmeasured = {name for _, name in stage.world.objects["Node"]} - {each.name for each in samples}
    metrics.serve(every=_SAMPLE_SECONDS)
