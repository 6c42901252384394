"""The Queues' gauges. They alone name a policy, so the numbers of Queues and of resources are capped."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from berth.engine.scheduler import Scheduler
from berth.model.values.quantity import CPU
from berth.whatif.queue_use import uses

MOST_QUEUES, MOST_RESOURCES = 250, 8
_NONE, _OTHERS = "(none)", "(others)"
_ABOUT = {
    "guaranteed": "What a Queue is guaranteed.",
    "limit": "The most that a Queue may use.",
    "used": "The requests of a Queue's bound and reserved pods.",
    "borrowed": "What a Queue uses beyond its guarantee.",
}


def queue_metrics(scheduler: Scheduler) -> Iterator[Metric]:
    every = uses(scheduler.cluster)
    names = [use.queue.name for use in every if use.queue.name]
    labels = {"": _NONE} | {name: name for name in names[:MOST_QUEUES]}
    resources = sorted({name for use in every for name in use.used})[:MOST_RESOURCES]
    sums = {what: Counter[tuple[str, str]]() for what in _ABOUT}
    for queue, used, borrowed in every:
        label = labels.get(queue.name, _OTHERS)
        # A Queue with no limit has no part in a sum of limits, so such a sum would mislead.
        limit = {} if label == _OTHERS else queue.limit
        lent = {name: borrowed.get(name, 0) for name in used}
        for what, amounts in zip(_ABOUT, (queue.guaranteed, limit, used, lent), strict=True):
            sums[what].update({(label, name): amounts[name] for name in resources if name in amounts})
    for what, about in _ABOUT.items():
        family = GaugeMetricFamily(f"berth_queue_{what}", about, labels=["queue", "resource"])
        for (label, name), amount in sums[what].items():
            family.add_metric([label, name], _in_base_units(name, amount))
        yield family

    capacity = GaugeMetricFamily("berth_queue_capacity", "What the Queues share.", labels=["resource"])
    for name in resources:
        capacity.add_metric([name], _in_base_units(name, scheduler.cluster.quotas.capacity(name)))
    yield capacity

    waiting, counts = Counter[str](), scheduler.waiting_by_queue()
    for name in ("", *names) if names else ():
        waiting[labels.get(name, _OTHERS)] += counts[name]
    pods = GaugeMetricFamily("berth_queue_waiting_pods", "A Queue's pods that wait.", labels=["queue"])
    for label, count in waiting.items():
        pods.add_metric([label], count)
    yield pods


def _in_base_units(resource: str, amount: int) -> float:
    return amount / 1000 if resource == CPU else amount
