"""What the commands and the events say about moves."""

from datetime import UTC, datetime

import pytest

from berth.testing import make_cluster, node, pod
from tests.support.command import berth_command, listed
from tests.support.moves import running
from tests.support.parts import manifest, rebalancing

WEB = {"app": "web"}


@pytest.fixture
def ask(tmp_path):
    def run(objects, *args, given=()):
        (path := tmp_path / "cluster.json").write_bytes(listed(*objects))
        return berth_command(*args, "--cluster", path, stdin=listed(*given))

    return run


def half_empty(count=4, **fields):
    pods = (running(pod(f"web-{i}", cpu=2, on=f"n{i}", labels=WEB, **fields), "web") for i in range(count))
    return [*(node(f"n{i}") for i in range(count)), *pods]


def just_started(objects):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    for each in (each for each in objects if each["kind"] == "Pod"):
        each["metadata"]["creationTimestamp"] = now
        each["status"] = each["status"] | {"startTime": now}
    return objects


def test_simulate_needs_only_the_policy_and_says_what_the_moves_gain(ask):
    policy = [rebalancing("Consolidate", dryRun=True)]
    result = ask(half_empty(), "simulate", "--policy", "-", given=policy)
    assert (result.status, result.out.splitlines()[0], result.err) == (0, "2 moves free 2 of 4 nodes.", "")
    data = ask(half_empty(), "simulate", "--policy", "-", "-o", "json", given=policy).json
    assert data["moved"] == [
        {"namespace": "default", "name": "web-0", "from": "n0", "to": "n1", "goal": "Consolidate"},
        {"namespace": "default", "name": "web-2", "from": "n2", "to": "n3", "goal": "Consolidate"},
    ]
    assert (data["utilisation"]["after"]["nodesInUse"], data["placed"], data["pending"]) == (2, [], [])
    assert ask(half_empty(), "policy", "diff", "-", "-o", "json", given=policy).json["moved"] == data["moved"]


def test_a_forecast_waits_out_a_long_minimum_age_and_says_how_long_that_is(ask):
    cluster = just_started(half_empty())
    policy = [rebalancing("Consolidate", minAgeSeconds=(year := 365 * 86400))]
    data = ask(cluster, "simulate", "--policy", "-", "-o", "json", given=policy).json
    assert (len(data["moved"]), data["movingSeconds"]) == (2, pytest.approx(year, rel=0.05))
    assert "Moved, the last after about 3" in ask(cluster, "simulate", "--policy", "-", given=policy).out


@pytest.mark.parametrize(
    ("protection", "moves", "is_noted"), [("10m", 2, False), ("5h", 0, True), ("true", 0, False)]
)
def test_a_protection_that_outlasts_the_forecast_is_named(ask, protection, moves, is_noted):
    cluster = just_started(half_empty(annotations={"karpenter.sh/do-not-disrupt": protection}))
    data = ask(cluster, "simulate", "--policy", "-", "-o", "json", given=[rebalancing("Consolidate")]).json
    note = "any move of a pod that is still too young, or protected for a time"
    assert (len(data["moved"]), note in data["leftOut"]) == (moves, is_noted)


def test_the_default_schedulers_pods_count_only_while_berth_has_none(ask):
    theirs, policy = half_empty(scheduler="default-scheduler"), [rebalancing("Consolidate", "MakeRoom")]
    result = ask(theirs, "simulate", "--policy", "-", given=policy)
    assert result.out.startswith("2 moves free 2 of 4 nodes.")
    assert "No pod is Berth's yet" in result.err
    waiting = pod("big", cpu=4), pod("also", cpu=4, scheduler="default-scheduler")
    result = ask([*theirs, *waiting], "simulate", "--policy", "-", given=policy)
    assert (result.status, result.out.splitlines()[0]) == (1, "0 of 2 pods fit. No pod would move.")


@pytest.mark.parametrize(("spec", "moves"), [({"maxUnavailable": 1}, 2), ({"minAvailable": "100%"}, 0)])
def test_a_budget_with_no_status_is_worked_out(ask, spec, moves):
    budget = manifest("PodDisruptionBudget", "web", spec={"selector": {"matchLabels": WEB}, **spec})
    result = ask(
        [*half_empty(), budget], "simulate", "--policy", "-", "-ojson", given=[rebalancing("Consolidate")]
    )
    assert len(result.json["moved"]) == moves


def test_a_stored_policy_makes_room_for_what_is_simulated_and_does_nothing_else(ask):
    def headline(**spec):
        objects = [*half_empty(), rebalancing("MakeRoom", "Consolidate", **spec)]
        return ask(objects, "simulate", "-f", "-", given=[pod("big", cpu=4)]).out.splitlines()[0]

    assert headline() == "1 of 1 pod fit. 1 move makes room on 1 node."
    assert headline(dryRun=True) == "0 of 1 pod fit."


def test_relieve_is_simulated_from_the_nodes_samples(ask):
    def sample(name, cpu):
        fields = {"timestamp": "2030-01-01T00:00:00Z", "usage": {"cpu": cpu, "memory": "1Gi"}}
        return manifest("NodeMetrics", name, **fields) | {"apiVersion": "metrics.k8s.io/v1beta1"}

    objects = [node("a"), node("b"), *(running(pod(name, cpu=1, on="a"), "web") for name in "pq")]
    args, policy = ("simulate", "--policy", "-"), [rebalancing("Relieve")]
    assert "Left out: the goal Relieve" in ask(objects, *args, given=policy).err
    measured = ask([*objects, sample("a", "3800m"), sample("b", "0")], *args, given=policy)
    assert measured.out.startswith("1 move cools 1 node.")


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        (rebalancing(), "spec.goals"),
        (rebalancing("Consolidat"), "Consolidate"),
        (rebalancing("Repair", "Repair"), "spec.goals"),
        (rebalancing("Repair", maxPerMinute=0), "spec.maxPerMinute"),
        (rebalancing("Repair", minAge=1), "minAgeSeconds"),
    ],
)
def test_check_names_what_is_wrong(policy, complaint):
    result = berth_command("policy", "check", "-", stdin=listed(policy))
    assert (result.status, complaint in result.err) == (2, True), result.err


ADVICE = "move web-0 from n0 to n1, as a RebalancePolicy can with the goal MakeRoom"


def test_remedies_mention_a_move_only_when_one_would_do(ask):
    def told(*objects):
        return make_cluster(*objects).schedule(pod("big", cpu=4)).message

    assert told(*half_empty(2)).endswith(f". Or {ADVICE}.")
    assert "move a pod from n0" in told(*half_empty(2, namespace="theirs"))
    assert "move" not in told(*half_empty(1))
    assert "move" not in told(*half_empty(2, scheduler="default-scheduler"))
    assert ADVICE in ask([*half_empty(2), pod("big", cpu=4)], "explain", "big").out
