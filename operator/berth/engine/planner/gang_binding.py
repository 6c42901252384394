"""Binds a gang's members together. Each first holds its room, and no Binding is sent until all do."""

from collections.abc import Iterator
from random import Random

import numpy as np

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement
from berth.engine.gangs.roster import Entry
from berth.engine.gangs.slices import FEW_MEMBERS, carry_out
from berth.engine.hooks.filtering import assess
from berth.engine.hooks.scoring import choose
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import PodState, Waiting, asks_the_same
from berth.engine.placement.binder import Binder, Wait
from berth.engine.planner.blaming import MemberFailed, blaming
from berth.engine.planner.carrying_out import Outdated
from berth.engine.sharing.limits import over_limit
from berth.model.nodes.node import Node
from berth.state.reservations import Purpose, Reservation


def bind_together(
    entry: Entry, placements: list[Placement], stale: bool, core: Core, binder: Binder
) -> Steps[None]:
    """`stale` says that the cluster has changed since the layout was begun. An error binds nothing."""
    ledger, table = core.ledger, core.cluster.reservations
    earlier = [row for uid in entry.told if (row := table.get(uid))]
    prepared = []
    try:
        for done, row in enumerate(earlier, 1):
            ledger.release(row.uid)
            if done % FEW_MEMBERS == 0:
                version = ledger.version
                yield True
                stale = stale or ledger.version != version
        for pod, name, _ in placements:
            if (waiting := entry.members.get(pod.uid)) is None:
                raise Outdated
            with blaming(pod):
                node = _checked(waiting, name, core) if stale else core.cluster.nodes.get(name)
                each = None if node is None else binder.prepare(waiting, node, {})
            if each is None:
                raise Outdated
            prepared.append(each)
            if each.refusal:
                raise MemberFailed(pod, each.refusal)
            ledger.hold(waiting.pod, each.bind.node, Purpose.PRE_BIND)
            version = ledger.version
            yield True
            stale = stale or ledger.version != version
        for each, (pod, *_) in zip(prepared, placements, strict=True):
            holds = table.node_of(pod.uid, Purpose.PRE_BIND) and core.cluster.nodes.get(each.bind.node)
            if not (
                holds and entry.members.get(pod.uid) is each.waiting and asks_the_same(each.waiting.pod, pod)
            ):
                raise Outdated
    except BaseException:  # Also when the search is cancelled.
        carry_out(_giving_back(entry, placements, earlier, core), core)
        raise
    for each in prepared:
        core.queue.move(each.waiting, PodState.RESERVED)
    carry_out(_beginning(prepared, core, binder), core)


def _giving_back(
    entry: Entry, placements: list[Placement], earlier: list[Reservation], core: Core
) -> Iterator[None]:
    for pod, *_ in placements:
        core.ledger.release(pod.uid)
        yield
    for row in earlier:
        if row.uid in entry.members and row.uid not in entry.faulty:
            core.ledger.hold(row.pod, row.node, row.purpose, row.terms)
        yield


def _beginning(prepared: list[Wait], core: Core, binder: Binder) -> Iterator[None]:
    """The gang is decided. A member that goes now is like one that goes while its Binding is on its way."""
    for each in prepared:
        if core.queue.get(each.waiting.pod.uid) is each.waiting:
            binder.begin(each)
        yield


def _checked(waiting: Waiting, name: str, core: Core) -> Node | None:
    """The planned node if every plugin still accepts it, or else the best that they do."""
    pod, profile, cluster = waiting.pod, waiting.profile, core.cluster
    if profile is None or profile.refusal(pod, cluster) or over_limit([pod], cluster, now=True):
        return None
    feasible, row = assess(pod, profile, cluster).feasible, cluster.nodes.row(name)
    if row is not None and feasible[row]:
        return cluster.nodes[row]
    if any(extender.filter_verb for extender in profile.extenders_for(pod)):
        return None
    return (
        cluster.nodes[choose(pod, profile, cluster, feasible, Random(0))[0]]
        if np.count_nonzero(feasible)
        else None
    )
