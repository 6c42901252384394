"""Spares the victims that a whole layout can do without.

Members choose victims one after another, and a later choice can make an earlier one needless. So does a gang
that goes whole, since it frees room on other nodes too.
"""

from functools import partial

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.core.victims import Fate, Victim
from berth.engine.mechanisms import Core
from berth.engine.placement import room
from berth.engine.planner.layouts import Layout
from berth.engine.planner.lineups import order_to_go, with_gangs_after_their_spares
from berth.engine.planner.request import Request
from berth.engine.planner.sparing import InTransaction, who_must_go
from berth.engine.sharing.limits import over_limit

_MOST_LAID_OUT = 1024
"""Members, summed over the layouts that are made to spare victims."""


def without_needless_victims(layout: Layout, request: Request, core: Core) -> Steps[Layout]:
    cluster, victims = core.cluster, [victim for each in layout.placements for victim in each.victims]
    lineup = [victim for victim in victims if victim.fate is not Fate.LEAVING]
    sites = {
        (each.pod.uid, victim.pods[0].node_name) for each in layout.placements for victim in each.victims
    }
    is_settled = len(sites) < 2 and not any(each.is_whole_gang or each.is_for_the_limit for each in lineup)
    # An extender approves a member's victims on its node, so it must be shown the same ones again.
    is_judged = any(each.preempt_verb for member in request.members for each in member.profile.extenders)
    if is_settled or is_judged or not lineup or len(victims) < 2 or not request.suffices(layout):
        return layout
    sizes, free = room.sizes_of(request.members, cluster), partial(room.free, cluster)
    best, layouts_left = layout, max(1, _MOST_LAID_OUT // len(request.members))

    def fits(put_back: Victim | None) -> Steps[bool]:
        nonlocal best, layouts_left
        if put_back is None:
            return True
        if (
            not layouts_left
            or room.most_that_fit(sizes, free, request.required, cluster).max() < request.need
        ):
            return False
        if over_limit(request.quorum, cluster, now=True):
            return False
        layouts_left -= 1
        again = yield from request.lay_out(keeps_turn=True, after=best.nodes)
        best = Layout(again.placements[: request.need]) if request.suffices(again) else best
        return request.suffices(again)

    leaving = [victim for victim in victims if victim.fate is Fate.LEAVING]
    with Transaction(cluster) as transaction:
        for victim in leaving:
            transaction.remove(victim.pods[0].uid)
        trial = InTransaction(transaction, fits, keeps_turn=True)
        going = yield from who_must_go(_everywhere(lineup), trial)
    return layout if best is layout else with_victims([*(going or ()), *leaving], best)


def with_victims(victims: list[Victim], layout: Layout) -> Layout:
    """Each victim becomes that of a member on one of its nodes, or else of the first."""
    by_placement: list[list[Victim]] = [[] for _ in layout.placements]
    index_on = {placement.node: index for index, placement in enumerate(layout.placements)}
    for victim in victims:
        nodes = (pod.node_name for pod in victim.pods)
        by_placement[next((index_on[node] for node in nodes if node in index_on), 0)].append(victim)
    pairs = zip(layout.placements, by_placement, strict=True)
    return Layout([Placement(each.pod, each.node, tuple(own)) for each, own in pairs])


def _everywhere(victims: list[Victim]) -> list[Victim]:
    """In the order to go. A gang now stands for its members on all nodes, its chosen spare ones aside."""
    singly = {victim.pods[0].uid for victim in victims if not victim.is_whole_gang}
    for victim in (each for each in victims if each.is_whole_gang):
        victim.in_the_way = tuple(pod for pod in victim.pods if pod.uid not in singly)
    return with_gangs_after_their_spares(sorted(victims, key=order_to_go))
