"""Finds how many more nodes a scenario needs. Each try is a simulation, so it aims rather than halves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from berth.model.pods.pod import Pod
from berth.model.policies.eviction import belongs_to_node
from berth.model.values.quantity import PODS
from berth.state.gangs import present_group
from berth.whatif import simulation
from berth.whatif.run import Progress
from berth.whatif.simulation import MOST_ADDED, Outcome, Scenario, node_named
from berth.whatif.workloads import MOST_PODS
from berth.whatif.world import Stage

_MOST_AIMED = 8
"""After this many tries that fell short, aiming is no better than halving."""


def fewest_nodes(scenario: Scenario, like: str, stage: Stage, now: float, progress: Progress) -> Outcome:
    """With the fewest more nodes like this one that place as many pods as any number would."""

    def attempt(number: int) -> Outcome:
        return simulation.simulate(
            replace(scenario, added=[*scenario.added, (number, like)]), stage, now, progress
        )

    best = attempt(0)
    troubled = _troubled(best, scenario)
    if not troubled:
        return best
    # A node for each pod is always as good as more. Pods that fit already count, since they would spread.
    pods = len({pod.uid for pod in (*best.placed, *scenario.waiting, *(pod for pod, _ in best.pending))})
    most = min(pods + _for_min_resources(troubled, like, stage), MOST_ADDED)
    if scenario.daemons:
        most = max(1, min(most, MOST_PODS // len(scenario.daemons) - len(best.after.nodes)))
    troubles, enough = {0: len(troubled)}, 0
    number: int | None = min(max(_by_size(troubled, like, scenario, stage), 1), most)
    while number is not None:
        outcome = attempt(number)
        troubles[number] = len(_troubled(outcome, scenario))
        if (troubles[number], number) < (troubles[enough], enough):
            best, enough = outcome, number
        number = most if troubles[enough] and most not in troubles else _next_try(troubles, enough)
    return best


def _troubled(outcome: Outcome, scenario: Scenario) -> list[Pod]:
    """No other node helps a DaemonSet's pod, or a pod that such a one preempts on a new node."""
    added, daemon_sets = set(outcome.added), {pattern.owner for pattern in scenario.daemons}
    pending = [pod for pod, _ in outcome.pending if pod.owner not in daemon_sets]
    # Nor is a node bought for a pod that was waiting, and only held the room until the others came.
    waited = {pod.uid for pod in scenario.waiting}
    victims = (pod for pod in outcome.preempted if pod.uid not in waited)
    return pending + [pod for pod in victims if not (belongs_to_node(pod) and pod.node_name in added)]


def _for_min_resources(pods: Sequence[Pod], like: str, stage: Stage) -> int:
    """A gang may ask for more room than its members take."""
    has, wanted = node_named(like, stage.cluster).allocatable, Counter[str]()
    for gang in {pod.gang for pod in pods if pod.gang}:
        if group := present_group(gang, stage.cluster):
            wanted.update(group.min_resources)
    return max((ceil(amount / has[name]) for name, amount in wanted.items() if has.get(name)), default=0)


def _by_size(pods: Sequence[Pod], like: str, scenario: Scenario, stage: Stage) -> int:
    """A first guess, from requests alone."""
    node = node_named(like, stage.cluster)
    room = Counter(node.allocatable)
    daemons = [pod for pod in scenario.daemons if pod.spec.required_nodes.matches(node.name, node.labels)]
    for pod in (*filter(belongs_to_node, stage.cluster.pods.on(like)), *daemons):
        room.subtract({**pod.requests, PODS: 1})
    wanted = Counter[str]()
    for pod in pods:
        if all(amount <= room[name] for name, amount in pod.requests.items()):
            wanted.update({**pod.requests, PODS: 1})
    return max((ceil(amount / room[name]) for name, amount in wanted.items() if room[name] > 0), default=0)


def _next_try(troubles: dict[int, int], enough: int) -> int | None:
    """A number between the most that were too few and the fewest that were enough, while there is one."""
    short = sorted(number for number in troubles if number < enough)
    if not short or enough - short[-1] == 1:
        return None
    low, middle = short[-1], (short[-1] + enough) // 2
    if not low:
        # The first guess was enough, and is seldom far out. Step back from it, twice as far each time.
        return max(middle, enough - 2 ** sum(enough < number <= 2 * enough for number in troubles))
    gained, lacking = troubles[short[-2]] - troubles[low], troubles[low] - troubles[enough]
    if gained <= 0:
        return min(middle, 2 * low)
    # Where the line through the last two shortfalls ends.
    aim = low + ceil(lacking * (low - short[-2]) / gained)
    return min(aim, enough - 1) if aim <= enough and len(short) < _MOST_AIMED else middle
