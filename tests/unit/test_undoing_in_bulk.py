"""A long journal is undone and redone by kinds of pods. That must leave what single changes would."""

from copy import deepcopy
from random import Random

import pytest
from msgspec.structs import replace

from berth.engine.core.transaction import Transaction
from berth.model.gangs.gang import GANG_LABEL
from berth.model.nodes.load import NodeSample
from berth.model.values.selector import PodMatcher, Requirement, Selector
from berth.state import store as store_module
from berth.state.reservations import Purpose, Reservation
from berth.testing import make_cluster, node, pod
from berth.testing.cluster import record
from tests.support import parts
from tests.support.large_pods import with_ports

NODES = [f"n{number}" for number in range(12)]
SPECS = [
    {},
    with_ports([80]) | parts.apart(parts.term({"app": "a"})),
    parts.spread({"app": "a"}, matchLabelKeys=["app"]),
    parts.spread({"app": "b"}, whenUnsatisfiable="ScheduleAnyway") | parts.mounting("c"),
]
MATCHERS = [
    PodMatcher(Selector((requirement,)), frozenset({"one"}))
    for requirement in (Requirement("app", "In", frozenset("a")), Requirement("tier", "DoesNotExist"))
]


def some_pod(random, name):
    labels = {"app": random.choice("ab"), "id": name} | random.choice([{}, {GANG_LABEL: "g", "tier": "x"}])
    made = pod(
        name,
        cpu=1,
        on=random.choice([*NODES, "gone"]),
        namespace="one",
        labels=labels,
        spec=random.choice(SPECS),
    )
    parsed = record(parts.owned(made, "o", random.choice(["Job"] * 9 + ["DaemonSet"])))
    return replace(parsed, ready=random.random() < 0.5, terminating=random.random() < 0.05)


def sums_of(state):
    pods, quotas = state.pods, state.quotas._fresh()
    tallies = pods._amounts, pods._holdings, state.usage._amounts, quotas._on_nodes
    return [
        set(state.records()),
        {name: dict(on) for name, on in pods._by_node.items()},
        [
            {key: (dict(sums), each.column(key).tolist()) for key, sums in each.sums.items()}
            for each in tallies
        ],
        [pods.matching(each, terminating=too).tolist() for each in MATCHERS for too in (True, False)],
        *map(dict, (pods._priorities, pods._spreading, pods.shapes, pods.terms._holders)),
        {owner: set(uids) for owner, uids in pods._terminating.items()},
        *map(dict, (state.soft_spreads._holders, state.workloads._placed, state.workloads._ready)),
        dict(quotas._holdings),
        deepcopy(
            {name: vars(account) for name, account in quotas._accounts.items() if any(account.by_status)}
        ),
        deepcopy(quotas._gang_use),
    ]


def history(seed):
    """The sums at each stage of a transaction that is paused, while real pods come, change and go."""
    random = Random(seed)
    by_label = {"podSelector": {"matchLabels": {"app": "a"}}} if seed % 2 else {}
    state = make_cluster(*map(node, NODES), *parts.team("one", {"cpu": "9"}, **by_label)).scheduler.cluster
    for name in NODES[::2]:
        state.put(NodeSample(uid=f"sample {name}", namespace="", name=name, cpu=1, memory=1, taken=0))
    running = [some_pod(random, f"r{number}") for number in range(60)]
    new = [some_pod(random, f"p{number}") for number in range(200)]
    for each in running:
        state.put(each)
    state.set_being_removed(running[0].uid, True)
    state.reserve(new[0].uid, Reservation(new[0], Purpose.NOMINATION))
    stages = [sums_of(state)]
    with Transaction(state) as transaction:
        for each in running[:40]:
            transaction.remove(each.uid)
        checkpoint = transaction.checkpoint()
        for each in (*new, *running[:5]):
            transaction.put(each)
        for _ in range(3):
            stages.append(sums_of(state))
            journal = state.pause()
            stages.append(sums_of(state))
            state.delete(random.choice(running).uid)
            state.put(random.choice(new).on("n0"))
            state.put(replace(random.choice(running), ready=True))
            state.resume(journal)
        transaction.rollback(checkpoint)
        stages.append(sums_of(state))
    return [*stages, sums_of(state)]


@pytest.mark.parametrize("seed", range(6))
def test_undoing_and_redoing_in_bulk_leaves_the_same_sums_as_one_by_one(seed, monkeypatch):
    in_bulk = history(seed)
    monkeypatch.setattr(store_module, "sorted_out", lambda entries: ({}, {}, dict(enumerate(entries))))
    assert in_bulk == history(seed)
    assert in_bulk[0] == in_bulk[2] != in_bulk[1]
