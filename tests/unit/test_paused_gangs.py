"""Gangs with devices are planned while pods, claims and writes come and go in the pauses."""

from functools import partial
from itertools import count
from random import Random

import pytest

from berth.engine.decisions import Fault, PreBind, Preempt, WriteRefused
from berth.engine.settings import Settings
from berth.model.gangs.gang import GANG_LABEL
from berth.testing import make_cluster, node
from tests.support import parts
from tests.support.devices import (
    allocated,
    claimant,
    device_class,
    gpus,
    request,
    resource_claim,
    resource_slice,
)


class World:
    def __init__(self, seed, with_queues):
        self.random, self.serial = Random(seed), count()
        self.running, self.left_behind, self.writes = [], [], []
        self.namespaces = ["one", "two"] if with_queues else ["default"]
        self.cluster = make_cluster(device_class(), settings=Settings(seed=seed, gang_wait=1))
        # With a second for each step, a search pauses at every chance.
        self.cluster.scheduler.core.stopwatch = partial(next, count(0, self.random.choice([1, 0.008])))
        for name in self.namespaces if with_queues else ():
            self.cluster.put(*parts.team(name, {"cpu": "4"}))
        for name in "abc"[: self.random.randint(2, 3)]:
            self.add_host(name, self.random.randint(1, 3))
        self.add_gang()

    def add_host(self, host, devices):
        self.cluster.put(node(host, cpu=self.random.choice([2, 4, 8])), resource_slice(host, gpus(devices)))
        for index in range(self.random.randint(0, devices)):
            claim, made = self.wanting(self.random.choice(self.namespaces), [0, 1, 9], on=host)
            made["metadata"]["uid"] = made["metadata"]["name"]
            self.running.append((made, allocated(claim, host, f"gpu-{index}", pods=[made])))
            self.cluster.put(*self.running[-1])

    def wanting(self, namespace, priorities, **fields):
        name, random = f"p{next(self.serial)}", self.random
        fields |= {"priority": random.choice(priorities), "cpu": random.choice([1, 1, 2])}
        claim = resource_claim(name, request())
        claim["metadata"]["namespace"] = namespace
        return claim, claimant(name, name, namespace=namespace, **fields)

    def add_gang(self):
        name, size = f"g{next(self.serial)}", self.random.randint(2, 4)
        namespace, priority = self.random.choice(self.namespaces), self.random.choice([0, 5])
        group = parts.pod_group(name, size)
        group["metadata"]["namespace"] = namespace
        self.cluster.put(group)
        for _ in range(size):
            self.cluster.put(*self.wanting(namespace, [priority], labels={GANG_LABEL: name}))

    def add_pod(self):
        self.cluster.put(*self.wanting(self.random.choice(self.namespaces), [0, 3, 9]))

    def end_pod(self):
        if self.running:
            made, claim = self.running.pop(self.random.randrange(len(self.running)))
            self.cluster.delete(made)
            self.left_behind.append(claim)

    def free_claim(self):
        if self.left_behind:
            self.cluster.delete(self.left_behind.pop())

    def refuse_write(self):
        if self.writes:
            self.cluster.scheduler.pre_bind_ended(
                self.writes.pop(0), WriteRefused("conflict"), self.cluster.now
            )

    def decisions(self, steps):
        changes = [self.add_gang, self.add_pod, *[self.end_pod, self.free_claim, self.refuse_write] * 2]
        for _ in range(steps):
            step = self.cluster.scheduler.step(self.cluster.now)
            self.cluster.now += step is None
            self.writes += [each for each in step or () if isinstance(each, PreBind)]
            yield from step or ()
            if self.random.random() < 0.2:
                self.random.choice(changes)()


@pytest.mark.parametrize("with_queues", [False, True])
def test_no_change_during_a_pause_makes_a_search_fail(with_queues):
    seen = set()
    for seed in range(60):
        for decision in World(seed, with_queues).decisions(steps=200):
            assert not isinstance(decision, Fault), (seed, decision.error)
            seen.add(type(decision))
    assert {PreBind, Preempt} <= seen
