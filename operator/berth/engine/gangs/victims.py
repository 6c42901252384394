"""Whom a gang would displace.

Its members choose victims one after another, and a later choice can make an earlier one needless. So each
victim, or gang of victims, then gets a chance to stay, the most important first.
"""

from collections.abc import Hashable
from functools import partial
from random import Random

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.gangs import room
from berth.engine.gangs.attempt import Attempt
from berth.engine.gangs.planner import Layout
from berth.engine.gangs.rescues import Preempting
from berth.engine.mechanisms import Core
from berth.model.pods.pod import Pod

_MORE_TRIES = 3
_MOST_REPLANNED = 1024
"""Members, summed over the plans that are made to spare victims."""


def layout_with_victims(attempt: Attempt, core: Core, random: Random, version: int) -> Steps[Layout]:
    """`version` is the ledger's, from when the gang's turn began."""
    rescue = Preempting(attempt.members, attempt.need, core, random)
    layout = yield from attempt.plan(rescue)
    for _ in range(_MORE_TRIES):
        victims = (victim for placement in layout.placements for victim in placement.victims)
        if attempt.suffices(layout) or not rescue.claimant.pass_over_the_smallest(victims):
            break
        layout = yield from attempt.plan(rescue)
    if attempt.suffices(layout) and version != core.ledger.version:
        # Other pods went on meanwhile. Choosing victims again on the same nodes is much quicker.
        layout = yield from attempt.plan(rescue, keeps_turn=True, after=layout)
    version = core.ledger.version
    layout = yield from _without_needless_victims(layout, attempt, core)
    if attempt.suffices(layout) and version != core.ledger.version:
        # That kept its turn, but the watches went on.
        layout = yield from attempt.plan(rescue, keeps_turn=True, after=layout)
        layout = yield from _without_needless_victims(layout, attempt, core)
    return layout


def _without_needless_victims(layout: Layout, attempt: Attempt, core: Core) -> Steps[Layout]:
    # An extender approves a member's victims on its node, so it must be shown the same ones again.
    judged = any(each.preempt_verb for member in attempt.members for each in member.profile.extenders)
    if judged or not attempt.suffices(layout) or sum(bool(p.victims) for p in layout.placements) < 2:
        return layout
    cluster, units = core.cluster, _units(layout, core)
    sizes, free = room.sizes_of(attempt.members, cluster), partial(room.free, cluster)
    plans_left, best, going = max(1, _MOST_REPLANNED // len(attempt.members)), layout, []
    with Transaction(cluster) as transaction:
        for victim in (victim for unit in units for victim in unit):
            transaction.remove(victim.uid)
        for unit in units:
            checkpoint, again = transaction.checkpoint(), Layout()
            for victim in unit:
                transaction.put_back(victim)
            if (
                plans_left
                and room.most_that_fit(sizes, free, attempt.required, cluster).max() >= attempt.need
            ):
                plans_left -= 1
                again = yield from attempt.plan(keeps_turn=True, after=best)
            if attempt.suffices(again):
                best = again
            else:
                transaction.rollback(checkpoint)
                going.append(unit)
            yield True
    return layout if best is layout else _shared_out(going, best)


def _units(layout: Layout, core: Core) -> list[list[Pod]]:
    """Lone victims and the victims of each gang, with the best claim to stay first."""
    victims = [victim for placement in layout.placements for victim in placement.victims]
    protected, units = core.removals.budgets.protected(victims), dict[Hashable, list[Pod]]()
    for victim in victims:
        units.setdefault(victim.gang or victim.uid, []).append(victim)

    def claim(unit: list[Pod]) -> tuple[bool, bool, int, int, float]:
        return (
            all(map(core.removals.is_leaving, unit)),
            not any(pod.uid in protected for pod in unit),
            -max(pod.priority for pod in unit),
            -len(unit),
            core.timers.now if unit[0].started is None else unit[0].started,
        )

    return sorted(units.values(), key=claim)


def _shared_out(units: list[list[Pod]], layout: Layout) -> Layout:
    """Each unit becomes the victims of a member on one of its nodes."""
    placements = list(layout.placements)
    index_on = {placement.node: index for index, placement in enumerate(placements)}
    for unit in units:
        index = next((index_on[pod.node_name] for pod in unit if pod.node_name in index_on), 0)
        placements[index] = placements[index]._replace(victims=(*placements[index].victims, *unit))
    return Layout(placements)
