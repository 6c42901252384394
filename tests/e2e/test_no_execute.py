"""With Kubernetes' own taint eviction controller off, and with it as the oracle."""

import time
from datetime import datetime

import pytest

from berth.engine.drains.clock import CONDITION
from berth.sandbox import HOLD_TERMINATION, Sandbox
from berth.testing import node, pod
from tests.support.harness import Cluster
from tests.support.janitor import Janitor
from tests.support.operators import Operators
from tests.support.parts import tolerating


@pytest.fixture(scope="module")
def alone():
    with Sandbox(controllers=["*", "-taint-eviction-controller"], taint_new_nodes=False) as sandbox:
        Janitor(sandbox).install()
        yield Cluster(sandbox, "test")


@pytest.fixture
def operator(alone):
    operators = Operators(alone.sandbox, may_fork=True)
    yield operators()
    operators.close()


def resident(name, on, *tolerations, **fields):
    return pod(
        name, on=on, spec={"tolerations": list(tolerations)}, annotations={HOLD_TERMINATION: "true"}, **fields
    )


def deleted_at(cluster, name):
    metadata = cluster.get("Pod", name)["metadata"]
    if "deletionTimestamp" in metadata:
        return (
            datetime.fromisoformat(metadata["deletionTimestamp"]).timestamp()
            - metadata["deletionGracePeriodSeconds"]
        )
    return None


TAINTS = [
    ["x=1:NoExecute"],
    ["x=1:NoExecute", "y:NoExecute"],
    ["x=1:NoSchedule"],
    ["x=2:NoExecute", "y:NoSchedule"],
]
TOLERATIONS = [
    [],
    [tolerating("x")],
    [tolerating("", effect="")],
    [tolerating("x", effect="NoSchedule")],
    [tolerating("x", operator="Equal", value="1")],
    [tolerating("x", 0)],
    [tolerating("x", -1)],
    [tolerating("x", 1), tolerating("y", 900)],
    [tolerating("x", 900), tolerating("y", 1)],
    [tolerating("x"), tolerating("y", 900)],
    [tolerating("x", 1), tolerating("")],
    [tolerating("x", 900), tolerating("", 1)],
]


def test_a_table_of_taints_and_tolerations_ends_as_it_does_under_the_real_controller(
    cluster, alone, operator
):
    names = [f"n{n}-t{t}" for n in range(len(TAINTS)) for t in range(len(TOLERATIONS))]
    for each in (cluster, alone):
        each.add(*(node(f"n{n}", taints=taints) for n, taints in enumerate(TAINTS)))
        each.add_many(resident(name, name[:2], *TOLERATIONS[int(name[4:])]) for name in names)
        # Its deadline is after all the short ones, so its end is the end of the experiment.
        each.add(resident("last", "n0", tolerating("x", 4)))
    outcomes = []
    for each in (cluster, alone):
        each.wait_for(lambda each=each: deleted_at(each, "last"))
        outcomes.append({name for name in names if deleted_at(each, name)})
    assert outcomes[0] == outcomes[1]
    assert 10 < len(outcomes[0]) < len(names) - 10


def test_a_pod_leaves_at_its_deadline_though_berth_was_killed_halfway(alone, operator):
    alone.add(
        node("a"), resident("p", "a", tolerating("maint", 14)), resident("theirs", "a", scheduler="other")
    )
    alone.kubectl("taint", "node", "a", "maint:NoExecute")
    tainted = time.time()
    alone.add(resident("half", "a", tolerating("maint", 6)))
    alone.wait_event("p", "EvictionPlanned", "for the taint maint:NoExecute on a")
    alone.wait_for(lambda: deleted_at(alone, "half"))
    assert CONDITION in alone.kubectl("describe", "pod", "p")
    operator.kill()
    operator.restart()
    back = time.time()
    # The API server keeps whole seconds. A countdown begun afresh would end 14 seconds after the restart.
    assert tainted + 12 <= alone.wait_for(lambda: deleted_at(alone, "p")) <= max(tainted + 14, back) + 2
    assert alone.condition("Pod", "p", "DisruptionTarget")["reason"] == "DeletionByTaintManager"
    assert deleted_at(alone, "theirs") is None


def test_lifting_a_taint_cancels_and_an_edit_moves_the_deadline(alone, operator):
    alone.add(node("b"), resident("q", "b", tolerating("flaky", 900)))
    alone.kubectl("taint", "node", "b", "flaky:NoExecute")
    alone.wait_for(lambda: alone.condition("Pod", "q", CONDITION))
    alone.kubectl("taint", "node", "b", "flaky-")
    alone.wait_event("q", "EvictionCancelled")
    alone.wait_for(lambda: not alone.condition("Pod", "q", CONDITION))
    alone.kubectl("taint", "node", "b", "flaky:NoExecute")
    alone.kubectl(
        "patch",
        "pod",
        "q",
        "--type=json",
        "-p",
        '[{"op":"replace","path":"/spec/tolerations/0/tolerationSeconds","value":1}]',
    )
    alone.wait_event("q", "Evicted")
