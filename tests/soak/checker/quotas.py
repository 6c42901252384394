"""What a Queue allows and promises. The load's ration CPUs, choose pods by label and are never edited."""

from collections import Counter, defaultdict
from math import inf

from tests.soak.checker import fields as f


def queue_of(view, pod):
    """Its name, or None for the pods that no Queue chooses."""
    chosen = (each for each in view.every("Queue") if f.selects(each["spec"]["podSelector"], pod))
    return next(map(f.name, chosen), None) if f.is_berths(pod) else None


def are_rivals(view, pod, other):
    """Whether they are in two different Queues, between which shares count and priority does not."""
    queues = {queue_of(view, pod), queue_of(view, other)}
    return len(queues) == 2 and None not in queues


def surely_outranks(view, quorum):
    """A test for the running pods that the quorum may preempt by its priority alone."""
    own = queue_of(view, quorum.pods[0])
    lowest_queued = min((f.priority(p) for p in view.every("Pod") if queue_of(view, p)), default=inf)
    borrows = own is not None and not is_within(guarantee, view, own, quorum)
    # A pod in no Queue takes no guarantee. A gang that borrows goes whole, so it is left out here.
    spare = borrowed(view, with_gangs=False) if own is None else ()

    def outranks(other):
        theirs = queue_of(view, other)
        if f.priority(other) >= quorum.priority:
            return False
        if theirs is None:
            return not (borrows and lowest_queued < f.priority(other))
        return theirs == own or f.uid(other) in spare

    return outranks


def guarantee(view, queue):
    return _cpus(view, queue, "guaranteed", 0)


def limit(view, queue):
    return _cpus(view, queue, "limit", inf)


def holders(view, queue):
    bound = (pod for node, pods in view.on.items() if node for pod in pods.values())
    return [
        pod for pod in bound if f.is_berths(pod) and not f.is_leaving(pod) and queue_of(view, pod) == queue
    ]


def is_within(bound, view, queue, quorum=None):
    """Whether the queue keeps to its `guarantee` or `limit`, with any members that make up the quorum."""
    if (most := bound(view, queue)) == inf:
        return True
    more = sorted(map(f.cpu, quorum.pods), reverse=True)[: quorum.need] if quorum else ()
    return sum(map(f.cpu, holders(view, queue))) + sum(more) <= most


def borrowed(view, with_gangs):
    """The UIDs of some pods that borrow, however jobs of one priority stand in line. A gang counts whole."""
    found = set()
    for queue in view.all["Queue"]:
        jobs = defaultdict(list)
        for pod in holders(view, queue):
            jobs[f.gang_of(pod) or f.uid(pod)].append(pod)
        for job in _surely_borrowing(list(jobs.values()), guarantee(view, queue)):
            if with_gangs or not f.gang_of(job[0]):
                found.update(map(f.uid, job))
    return found


def _surely_borrowing(jobs, left):
    def cpus(job):
        return sum(map(f.cpu, job))

    for priority in sorted({f.priority(job[0]) for job in jobs}, reverse=True):
        equals = [job for job in jobs if f.priority(job[0]) == priority]
        if sum(map(cpus, equals)) > left:
            break
        left -= sum(map(cpus, equals))
        jobs = [job for job in jobs if job not in equals]
    # No more jobs of one size and priority can be covered than fit in what is left.
    seen = Counter()
    for job in filter(cpus, jobs):
        seen[kind := (cpus(job), f.priority(job[0]))] += 1
        if seen[kind] * cpus(job) > left:
            yield job


def _cpus(view, queue, field, otherwise):
    amounts = view.all["Queue"][queue]["spec"].get(field, {}) if queue else {}
    return int(amounts["cpu"]) if "cpu" in amounts else otherwise
