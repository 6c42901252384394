"""What RebalancePolicies need on a copy of a cluster, where no controller runs and nothing is measured."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from berth.model.eviction import belongs_to_node
from berth.model.groupings import Budget
from berth.model.load import NodeSample
from berth.model.quantity import CPU, MEMORY
from berth.model.rebalance import RebalanceRule, pod_sample
from berth.model.record import Record
from berth.whatif.budgets import Budgets
from berth.whatif.world import Stage


def making_room(stage: Stage, tried: Sequence[RebalanceRule]) -> list[RebalanceRule]:
    """Every policy, with no goal but the one that bears on where new pods go."""
    stored = (rule for rule in stage.rebalancing if not rule.spec.dry_run)
    return [
        replace(rule, spec=replace(rule.spec, goals=tuple(g for g in rule.spec.goals if g == "MakeRoom")))
        for rule in {rule.name: rule for rule in (*stored, *in_earnest(tried))}.values()
    ]


def in_earnest(tried: Iterable[RebalanceRule]) -> list[RebalanceRule]:
    return [replace(rule, spec=replace(rule.spec, dry_run=False)) for rule in tried]


def groundwork(stage: Stage, rules: Sequence[RebalanceRule]) -> Iterator[Record]:
    cluster = stage.cluster
    budgets = Budgets(stage.world.objects["PodDisruptionBudget"], cluster, stage.pending)
    for budget in cluster.objects.all(Budget):
        yield replace(budget, disruptions_allowed=budgets.allowance(budget).disruptions)
    if cluster.usage.sampled.any() or any("Relieve" in rule.spec.goals for rule in rules):
        yield from _shares_of_the_load(stage)


def _shares_of_the_load(stage: Stage) -> Iterator[Record]:
    samples = list(stage.cluster.objects.all(NodeSample))
    stage.world.note(
        "what each pod uses, and for how long; a node's last sample is divided by requests"
        if samples
        else "the goal Relieve, since there is no fresh sample of any node"
    )
    for sample in samples:
        pods = list(stage.cluster.pods.on(sample.name))
        cpu, memory = (sum(pod.takes(name) or 1 for pod in pods) for name in (CPU, MEMORY))
        for pod in (pod for pod in pods if not belongs_to_node(pod)):
            yield pod_sample(
                pod,
                sample.cpu * (pod.takes(CPU) or 1) // cpu,
                sample.memory * (pod.takes(MEMORY) or 1) // memory,
            )
