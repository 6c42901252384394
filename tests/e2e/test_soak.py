"""A short soak. `make soak` is the long one."""

from berth.sandbox import ready_node
from berth.testing import node, pod
from tests.recorder import Change
from tests.soak.checker import Replay, stranded
from tests.soak.run import soak


def test_pods_churned_under_faults_and_a_kill_break_no_rule():
    result = soak(pods=700, seed=2, kills=1)
    assert result.problems == []
    assert min(result.counts[what] for what in ("bound", "faults", "leaders: kill")) > 0


def test_the_checker_sees_each_kind_of_wrong():
    def at(version, kind, made):
        return Change(version, version, kind, {"status": {}, **made})

    def some(name, reason=None, **fields):
        marks = {"conditions": [{"type": "DisruptionTarget", "reason": reason}] * bool(reason)}
        return pod(name, cpu=3, labels={}, **fields) | {"status": marks}

    host = ready_node(node("a"))
    changes = [
        at(2, "ADDED", some("first", on="a")),
        at(3, "ADDED", some("second", on="a")),
        at(4, "DELETED", some("second", "DeletionByTaintManager", on="a")),
    ]
    assert Replay(changes, [at(1, "ADDED", host)], set()).problems == [
        "second: the node is overcommitted",
        "second: its node did not have the taint sick",
    ]
    assert stranded([some("waits")], [host]) == ["waits"]
