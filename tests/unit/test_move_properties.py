"""On random clusters with every goal on, moves end, and no pod that ran is left pending."""

from collections import Counter
from random import Random

import pytest

from berth.state.reservations import Purpose
from berth.testing import node, pod
from tests.support.moves import Measured, moving_lone_pods, running
from tests.support.parts import apart, members, near, pod_group, spread, term

ZONE = "topology.kubernetes.io/zone"
GOALS = "MakeRoom", "Repair", "Relieve", "Consolidate"


def random_fleet(random):
    """Pods are put wherever there is room, with no regard for their rules."""
    room = {f"n{i}": random.choice([4, 8, 8]) for i in range(random.randint(3, 7))}
    objects = [node(name, cpu=cpu, labels={ZONE: random.choice("xyz")}) for name, cpu in room.items()]
    uses, budgets, apps = Counter(), {}, [f"app{i}" for i in range(random.randint(2, 6))]
    for app in apps:
        own, other = {"app": app}, {"app": random.choice(apps)}
        rules = spread(own, ZONE), spread(other), apart(term(other)), near(term(other, ZONE))
        spec = random.choice([{}, {}, {"nodeSelector": {ZONE: random.choice("xyz")}}, *rules])
        cpu, priority = random.choice([1, 1, 2, 3]), random.choice([0, 0, 5])
        kind = random.choice(["ReplicaSet", "ReplicaSet", "StatefulSet"])
        if random.random() < 0.3:
            objects.append(pod(f"{app}-surplus", cpu=cpu, labels=own, spec=spec))
        for name in (f"{app}-{i}" for i in range(random.randint(1, 4))):
            if roomy := [each for each, free in room.items() if free >= cpu]:
                room[on := random.choice(roomy)] -= cpu
                made = pod(name, cpu=cpu, on=on, labels=own, priority=priority, spec=spec)
                objects.append(running(made, app, kind))
                uses[name] = cpu * random.choice([100, 900, 1500])
                budgets |= {app: 1} if random.random() < 0.2 else {}
    # Preemption is meant to leave pods pending.
    for each in objects:
        if each["kind"] == "Pod":
            each["spec"]["preemptionPolicy"] = "Never"
    polite = {"priority": 5, "spec": {"preemptionPolicy": "Never"}}
    objects += [
        pod(f"waiting{i}", cpu=random.choice([4, 6, 8]), **polite) for i in range(random.randint(0, 2))
    ]
    objects += [pod_group("g", 2), *members("g", 4, 4, **polite)] * (random.random() < 0.3)
    goals = random.choice([GOALS, GOALS, random.sample(GOALS, 2)])
    policy = moving_lone_pods(*goals, hotForSeconds=0, maxPerMinute=60)
    return Measured(uses, *objects, policy, budgets=budgets, stop=random.choice([0.05, 3, 20]))


def check(seed):
    random = Random(seed)
    fleet = random_fleet(random)
    waiting, ran = set(fleet.pending()), len(fleet.pods)
    if random.random() < 0.3:
        fleet.run(random.uniform(0, 6)).restart()
    # Longer than anything that a plan waits for, or that a node is left alone.
    for _ in range(10):
        before = len(fleet.moves)
        if len(fleet.watch(700, every=100).moves) == before:
            break
    assert len(fleet.moves) == before, "the moves go on"
    assert set(fleet.pending()) <= waiting
    assert (len(fleet.pods), fleet.astray(), fleet.preempted) == (ran, [], [])
    assert all(row.purpose is Purpose.WAITING for row in fleet.scheduler.cluster.reservations)
    return {message.rpartition(", to ")[2].split()[0] for _, _, message in fleet.news}


@pytest.mark.parametrize("first", [0, 25])
def test_every_run_of_moves_ends_with_every_running_pod_placed_as_planned(first):
    purposes = set().union(*map(check, range(first, first + 25)))
    assert purposes == {"make", "restore", "bring", "empty"}
