"""Which of a Queue's running jobs its guarantee covers, and which borrow.

The jobs stand in line by priority, and then by age. Going down that line, a job that still fits whole in the
guarantee is covered. What is then left of each resource covers the borrowers in that resource alone, so
borrowing CPUs does not cost a job its guaranteed GPUs.

Jobs of one priority and size are of one `Kind`. It does not matter to the Queue which of those are the
covered ones, so the answer is only how many of each kind borrow. That leaves a reclaim free to take the ones
that are in its way.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from itertools import count, groupby
from typing import NamedTuple

from berth.engine.jobs import RunningJobs
from berth.engine.sharing.shares import over_share
from berth.model.devices.device_claims import DeviceClaim
from berth.model.gangs.gang import Gang, PodGroup
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.model.values.frozen import shared
from berth.model.values.quantity import Resources
from berth.state.accounts import Holding, Status, add_to, sum_of
from berth.state.index import Index
from berth.state.store import Store

_FILED_AT_ONCE = 200
Age = tuple[float, int]


class Kind(NamedTuple):
    queue: str
    priority: int
    size: Resources
    spare_to: "InLine | None" = None
    """A spare member's quorum, or the job that pays for a pod's shared claim. It must be covered first."""


class InLine(NamedTuple):
    """One job in its Queue's line."""

    age: Age
    kind: Kind
    uids: tuple[str, ...]

    def __hash__(self) -> int:
        return hash(self.age)


class Covered(NamedTuple):
    """How many jobs of each kind are covered, from the oldest on."""

    whole: dict[Kind, int]
    in_resource: dict[str, dict[Kind, int]]
    """The same for single resources. It includes those that are covered whole."""


class Borrower(NamedTuple):
    """A Queue that is over its guarantee."""

    share: float
    held: Mapping[str, int]
    """By its borrowing jobs. That can be more than it is over its guarantee by."""
    uses: Mapping[str, Mapping[str, int]]
    """By name, what it and each of its ancestors use."""


class Cover:
    """It follows the lasting changes to the cluster, and does its work only when a reclaim asks."""

    def __init__(self, cluster: Store, jobs: RunningJobs, clock: Callable[[], float]) -> None:
        self._cluster, self._quotas, self._jobs, self._clock = cluster, cluster.quotas, jobs, clock
        self._borrowers: dict[str, Borrower] = {}
        self._outdated_queues: set[str] = set()
        self._terms = -1
        self._first_seen: dict[str, Age] = {}
        self._numbers, self._recounts = count(), -1
        self._outdated: dict[Hashable, None] = {}
        """Gangs, shared claims and lone pods' UIDs, like the keys of the next."""
        self._filed: dict[Hashable, list[InLine]] = {}
        self._key_of: dict[str, Hashable] = {}
        self._sharing: Index[Hashable, str] = Index()
        self._job_of: dict[str, InLine] = {}
        self._lines: dict[str, dict[Kind, list[InLine]]] = {}
        self._covered: dict[str, tuple[Resources, Covered]] = {}

    def changed(self, old: Record | None, new: Record | None) -> None:
        record = new or old
        if isinstance(record, Pod) and self._first_seen and self._cluster.get(record.uid) is None:
            self._first_seen.pop(record.uid, None)
        if not self._quotas.active:
            return
        if isinstance(record, Pod):
            if self._cluster.get(record.uid) is not None:
                self._age(record.uid)
            self._outdate(record.uid)
        elif isinstance(record, DeviceClaim):
            for consumer in record.consumers:
                self._outdate(consumer.uid)
        elif isinstance(record, PodGroup) and record.gang in self._filed:
            self._outdated[record.gang] = None

    def catch_up(self) -> Iterator[bool]:
        """The steps of a search, after which the answers are current. No transaction may have moved pods."""
        while self._quotas.active and (self._outdated or self._recounts != self._quotas.recounts):
            if self._recounts != self._quotas.recounts:
                self._begin_again()
            for done in range(1, len(self._outdated) + 1):
                if self._outdated:
                    self._file(self._outdated.popitem()[0])
                if done % _FILED_AT_ONCE == 0:
                    yield False
        self._list_borrowers()

    def catch_up_quickly(self) -> bool:
        """False if that would take a search."""
        is_much = self._recounts != self._quotas.recounts or len(self._outdated) >= _FILED_AT_ONCE
        return not (self._quotas.active and is_much) and not any(True for _ in self.catch_up())

    def borrowers(self) -> Mapping[str, Borrower]:
        """The valid Queues that borrow, the one that is furthest over its share first."""
        return self._borrowers

    def running_since(self, pod: Pod) -> float:
        return self._age(pod.uid)[0] if pod.started is None else pod.started

    def count(self, kind: Kind) -> int:
        return len(self._lines.get(kind.queue, {}).get(kind, ()))

    def last_start(self, kind: Kind) -> float:
        """That of the youngest job of this kind."""
        return self._lines[kind.queue][kind][-1].age[0]

    def job_of(self, pod: Pod) -> InLine | None:
        """None if the pod is charged nothing, and neither is the rest of its job."""
        return self._job_of.get(pod.uid)

    def spare_like(self, pod: Pod) -> Kind | None:
        """The kind of its gang's spare members that are of this pod's size, if there are any."""
        job, holding = self._job_of.get(pod.uid), self._quotas.holding(pod.uid)
        if job is None or holding is None or job.kind.spare_to is not None:
            return job and job.kind
        if holding.gang is None:
            return None
        kind = Kind(job.kind.queue, job.kind.priority, holding.charge.own, job)
        return kind if self.count(kind) else None

    def borrowing(self, kind: Kind, lacking: Collection[str] = ()) -> int:
        """How many jobs of this kind borrow, and are not covered in any of these resources either."""
        covered = self._covered_in(kind.queue)
        partly = (covered.in_resource[name].get(kind, 0) for name in lacking if name in covered.in_resource)
        return self.count(kind) - max([covered.whole.get(kind, 0), *partly])

    def is_among_the_borrowers(self, job: InLine) -> bool:
        """By age, and so without taking the place of another job of its kind."""
        line = self._lines.get(job.kind.queue, {}).get(job.kind, [])
        return bisect_left(line, job) >= self._covered_in(job.kind.queue).whole.get(job.kind, 0)

    def _held_by_borrowers(self, queue: str) -> dict[str, int]:
        total: dict[str, int] = {}
        for kind in self._lines.get(queue, ()):
            add_to(total, kind.size, self.borrowing(kind))
        return total

    def last_in_line(self, queue: str) -> Iterator[tuple[Kind, Iterator[InLine]]]:
        """The Queue's kinds from the lowest priority up, each with its jobs from the youngest on."""
        for kind, line in sorted(self._lines.get(queue, {}).items(), key=lambda pair: pair[0].priority):
            yield kind, reversed(line.copy())

    def _outdate(self, uid: str) -> None:
        if self._recounts != self._quotas.recounts:
            return
        if (old := self._key_of.pop(uid, None)) is not None:
            self._sharing.discard(old, uid)
            self._outdated[old] = None
        if (new := self._key(uid)) is not None:
            self._key_of[uid], self._outdated[new] = new, None
            self._sharing.add(new, uid)
        # What has gone is dropped at once, so that nothing piles up while no reclaim asks.
        if old is not None and not self._sharing.under(old):
            del self._outdated[old]
            self._file(old)

    def _key(self, uid: str) -> Hashable:
        holding = self._quotas.holding(uid)
        if holding is None or holding.status is not Status.RUNNING or not holding.queue:
            return None
        return holding.gang or next((claim for claim, _ in holding.charge.shared), uid)

    def _begin_again(self) -> None:
        self._recounts, self._sharing = self._quotas.recounts, Index()
        for known in (self._outdated, self._filed, self._key_of, self._job_of, self._lines, self._covered):
            known.clear()
        for pod in self._cluster.pods:
            self._outdate(pod.uid)

    def _file(self, key: Hashable) -> None:
        before, after = self._filed.pop(key, []), list(self._jobs_under(key))
        if after:
            self._filed[key] = after
        if before == after:
            return
        self._outdated_queues.update(job.kind.queue for job in (*before, *after))
        for job in before:
            self._take_out(job)
        for job in after:
            insort(self._lines.setdefault(job.kind.queue, {}).setdefault(job.kind, []), job)
            self._covered.pop(job.kind.queue, None)
            self._job_of.update(dict.fromkeys(job.uids, job))

    def _take_out(self, job: InLine) -> None:
        queue, kinds = job.kind.queue, self._lines[job.kind.queue]
        place, known = bisect_left(kinds[job.kind], job), self._covered.get(queue)
        # A job that was covered in nothing took no part of the guarantee, so the others stand as they did.
        if known and any(
            place < each.get(job.kind, 0) for each in (known[1].whole, *known[1].in_resource.values())
        ):
            del self._covered[queue]
        del kinds[job.kind][place]
        if not kinds[job.kind]:
            del kinds[job.kind]
        if not kinds:
            del self._lines[queue]
            self._covered.pop(queue, None)
        for uid in job.uids:
            if self._job_of.get(uid) is job:
                del self._job_of[uid]

    def _jobs_under(self, key: Hashable) -> Iterator[InLine]:
        found = ((self._age(uid), uid, self._quotas.holding(uid)) for uid in self._sharing.under(key))
        pods = sorted(
            ((age, uid, each) for age, uid, each in found if each), key=lambda pod: (pod[2].queue, pod[0])
        )
        together = len(pods)
        if isinstance(key, Gang):
            job = self._jobs.gang_job(key)
            together = 0 if job is None else job.quorum + (job.group.succeeded if job.group else 0)
        for _, of_one_queue in groupby(pods, key=lambda pod: pod[2].queue):
            own = list(of_one_queue)
            if not isinstance(key, Gang):
                # The oldest pod pays for a shared claim. Those that cost nothing else are one job with it.
                own[1:] = sorted(own[1:], key=lambda pod: bool(pod[2].charge.own))
                together = 1 + sum(not pod[2].charge.own for pod in own[1:])
            quorum = _in_line(own[:together]) if together else None
            spares = [_in_line([pod], quorum) for pod in own[together:]]
            yield from (job for job in (quorum, *spares) if job is not None and (job.kind.size or spares))

    def _age(self, uid: str) -> Age:
        """It is settled when the pod is first seen, so that no job's place in line changes as it starts."""
        if uid not in self._first_seen:
            pod = self._cluster.get(uid)
            began = _began(pod) if isinstance(pod, Pod) else None
            self._first_seen[uid] = self._clock() if began is None else began, next(self._numbers)
        return self._first_seen[uid]

    def _list_borrowers(self) -> None:
        quotas, tree = self._quotas, self._quotas.tree
        if self._terms != quotas.terms:
            self._terms, self._outdated_queues = quotas.terms, {*tree.by_name, *self._borrowers}
        if not self._outdated_queues:
            return
        # A new dict, since plans that are under way hold the old one.
        borrowers = dict(self._borrowers)
        for name in {each for queue in self._outdated_queues for each in tree.family(queue)}:
            borrowers.pop(name, None)
            if quotas.borrowed(name) and not (queue := tree.by_name[name]).problem:
                uses = {each.name: dict(quotas.used(each.name)) for each in tree.path(name)}
                share = over_share(queue, uses[name], self._cluster)
                borrowers[name] = Borrower(share, self._held_by_borrowers(name), uses)
        self._outdated_queues = set()
        self._borrowers = dict(sorted(borrowers.items(), key=lambda pair: (-pair[1].share, pair[0])))

    def _covered_in(self, name: str) -> Covered:
        guaranteed = self._quotas.tree.path(name)[0].guaranteed
        if name not in self._covered or self._covered[name][0] != guaranteed:
            line, left = self._lines.get(name, {}), dict(guaranteed)
            whole = _go_down(line, left, {})
            singly = {each: _go_down(line, {each: left[each]}, whole) for each in left if len(left) > 1}
            self._covered[name] = guaranteed, Covered(whole, singly)
        return self._covered[name][1]


def _began(pod: Pod) -> float | None:
    """A pod that never starts counts from its Binding, or it would be safe for ever."""
    bound = pod.scheduled.last_transition_time if pod.scheduled and pod.scheduled.status == "True" else None
    return bound.timestamp() if pod.started is None and bound else pod.started


def _in_line(pods: list[tuple[Age, str, Holding]], spare_to: InLine | None = None) -> InLine:
    charges = [holding.charge for _, _, holding in pods]
    claims = {} if spare_to else dict(claim for charge in charges for claim in charge.shared)
    size = shared(sum_of(*(charge.own for charge in charges), *claims.values()))
    priority = spare_to.kind.priority if spare_to else max(holding.priority for _, _, holding in pods)
    return InLine(
        max(pod[0] for pod in pods),
        Kind(pods[0][2].queue, priority, size, spare_to),
        tuple(pod[1] for pod in pods),
    )


def _go_down(
    line: Mapping[Kind, list[InLine]], left: dict[str, int], earlier: dict[Kind, int]
) -> dict[Kind, int]:
    """Covers the jobs that fit in what is `left`, and takes them from it. It goes on from `earlier`."""
    covered = dict(earlier)
    wanting = (kind for kind in line if not left.keys().isdisjoint(kind.size))
    kinds = [kind for kind in wanting if covered.get(kind, 0) < len(line[kind])]
    heap = [(-kind.priority, line[kind][covered.get(kind, 0)].age, index) for index, kind in enumerate(kinds)]
    heapq.heapify(heap)
    while heap:
        rank, _, index = heapq.heappop(heap)
        kind = kinds[index]
        jobs, done, quorum = line[kind], covered.get(kind, 0), kind.spare_to
        if quorum and bisect_left(line[quorum.kind], quorum) >= covered.get(quorum.kind, 0):
            continue
        # All the jobs of this kind that stand before the next kind's are taken in one go.
        before_others = bisect_left(jobs, (heap[0][1],)) if heap and heap[0][0] == rank else len(jobs)
        fitting = min(left[name] // amount for name, amount in kind.size.items() if name in left)
        covered[kind] = end = min(before_others, done + fitting)
        for name in left:
            left[name] -= (end - done) * kind.size.get(name, 0)
        # What is left only shrinks, so once one job of a kind does not fit, no later one does.
        if end == before_others < len(jobs):
            heapq.heappush(heap, (rank, jobs[end].age, index))
    return covered
