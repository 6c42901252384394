"""Finds who must go for a job to be within its Queue's limit. They may be on any node."""

from collections.abc import Iterator, Sequence

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.core.victims import Victim, pods_of
from berth.engine.mechanisms import Core
from berth.engine.placement.room import Member
from berth.engine.planner.layouts import Layout
from berth.engine.planner.lineups import Lineups
from berth.engine.planner.search import options_at
from berth.engine.planner.sparing import InTransaction, who_must_go
from berth.engine.planner.ways.way import Site
from berth.engine.sharing.limits import excess_of, is_limited, over_limit
from berth.model.pods.pod import Pod

_LEAST_COMPARED = 32


def within_the_limit(
    layout: Layout, members: Sequence[Member], lineups: Lineups, core: Core
) -> Steps[Layout]:
    """The layout with any further victims that the limit calls for. It is empty if no choice would do."""
    cluster, placed = core.cluster, [placement.pod for placement in layout.placements]
    if not any(is_limited(cluster.quotas.queue_of(pod), cluster) for pod in placed):
        return layout
    by_uid, first = {member.pod.uid: member for member in members}, layout.placements[0]
    with Transaction(cluster) as transaction:
        for pod in pods_of(victim for each in layout.placements for victim in each.victims):
            transaction.remove(pod.uid)
        for pod, name, _ in layout.placements:
            if (node := cluster.nodes.get(name)) is None:
                return Layout()
            transaction.suppose(pod, node, by_uid[pod.uid].profile)
        lineups.follow(layout.placements)
        victims = yield from _victims(placed, by_uid[first.pod.uid], lineups, core)
    if victims is None:
        return Layout()
    for victim in victims:
        victim.is_for_the_limit = True
    return Layout([first._replace(victims=(*first.victims, *victims)), *layout.placements[1:]])


def _victims(
    placed: Sequence[Pod], member: Member, lineups: Lineups, core: Core
) -> Steps[list[Victim] | None]:
    cluster = core.cluster
    if not (excess := excess_of(placed, cluster)):
        return []
    site = Site(member, "", frozenset(excess))

    def is_within(_: Victim | None) -> Steps[bool]:
        yield from ()
        return over_limit(placed, cluster, now=True) is None

    def choose(lineup: list[Victim]) -> Steps[list[Victim] | None]:
        with Transaction(cluster) as transaction:
            return (yield from who_must_go(lineup, InTransaction(transaction, is_within)))

    queues = dict.fromkeys(cluster.quotas.queue_of(pod).name for pod in placed)
    pods = {pod.uid: pod for queue in queues for pod in _worth_comparing(queue, excess, site, lineups, core)}
    lineup = lineups.candidates(pods.values(), site, lambda _: True)
    options = yield from options_at(site, lineup, lineups, choose)
    return min(options, key=lambda option: option.cost).victims if options else None


def _worth_comparing(
    queue: str, excess: dict[str, int], site: Site, lineups: Lineups, core: Core
) -> Iterator[Pod]:
    """The Queue's leaving pods, and of each kind of running job the youngest that would free enough."""
    cluster, found = core.cluster, 0
    for pod in list(cluster.leaving.by_uid.values()):
        holding = cluster.quotas.holding(pod.uid)
        if holding and holding.queue == queue and not excess.keys().isdisjoint(holding.charge.total):
            yield pod
    left = dict(excess)
    for kind, jobs in core.cover.last_in_line(queue):
        enough = max((-(-excess[name] // n) for name, n in kind.size.items() if name in excess), default=0)
        if found >= _LEAST_COMPARED and max(left.values()) <= 0:
            return
        for job in jobs if enough else ():
            present = [each for each in map(cluster.get, job.uids) if isinstance(each, Pod)]
            if present and not kind.spare_to and (gang := core.jobs.job_of(present[0])).group:
                present = [pod for pod in gang.pods if cluster.get(pod.uid)]
            candidates = lineups.candidates(present, site, lambda _: True)
            if (
                not candidates
                and present
                and kind.priority >= site.member.pod.priority
                and lineups.takes_whole_jobs
            ):
                return
            yield from present if candidates else ()
            # Those that are slow or have a budget are a last resort, so the look goes on past them.
            if any(not (victim.is_slow or victim.violations) for victim in candidates):
                left = {name: n - kind.size.get(name, 0) for name, n in left.items()}
                found, enough = found + 1, enough - 1
                if not enough:
                    break
