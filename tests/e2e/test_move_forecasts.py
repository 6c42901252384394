"""`berth simulate --policy` foretells moves, and then the operator and the real controllers make them."""

import re
from functools import partial
from operator import itemgetter
from random import Random

import pytest

from berth.testing import node, pod
from tests.support.command import berth_command, listed
from tests.support.forecasts import guard
from tests.support.parts import rebalancing, workload

LARGE_PODS = "large", "as-large"


def fill(cluster, random):
    """Services spread over five nodes. No two nodes are of one size, so that no choice is left to chance."""
    sizes = random.sample(range(8, 17), 5)
    cluster.add(*(node(f"n{size}", cpu=size, memory=f"{4 * size}Gi") for size in sizes))
    wanted = 0
    for number in range(4):
        name, replicas = f"service{number}", random.randint(1, 4)
        kind, member = random.choice(["Deployment", "StatefulSet"]), pod(name, cpu=f"{1100 + 370 * number}m")
        cluster.add(workload(kind, name, replicas, member))
        if random.random() < 0.4:
            cluster.add(guard(name, name, maxUnavailable=random.choice([0, 1, 1])))
        wanted += replicas
        # One at a time, or the controllers' race would decide where the pods start.
        cluster.wait_for(partial(is_at_rest, cluster, wanted))
    return wanted, max(sizes)


def is_at_rest(cluster, wanted):
    pods = [each for each in cluster.list("Pod") if each["metadata"]["name"] not in LARGE_PODS]
    ready = [each for each in pods if each["status"]["phase"] == "Running"]
    budgets = (each["status"] for each in cluster.list("PodDisruptionBudget"))
    services = (each for kind in ("ReplicaSet", "StatefulSet") for each in cluster.list(kind))
    return (
        len(pods) == len(ready) == wanted
        and not any("deletionTimestamp" in each["metadata"] for each in pods)
        and all(each["currentHealthy"] == each["expectedPods"] > 0 for each in budgets)
        and all(each["status"].get("readyReplicas") == each["spec"]["replicas"] for each in services)
    )


def in_words(name, source, target):
    """A pod that is moved twice has a new name by then, which no forecast can know."""
    return f"{name.partition('-')[0]} from {source} to {target}"


def moves_foretold(cluster, policy):
    live = "--kubeconfig", cluster.kubeconfig
    forecast = berth_command("simulate", "--policy", "-", "-o", "json", *live, stdin=listed(policy)).json
    return [in_words(move["name"], move["from"], move["to"]) for move in forecast["moved"]]


def moves_made(cluster):
    events = sorted(cluster.list("events.events.k8s.io", fields="reason=Moved"), key=itemgetter("eventTime"))
    route = re.compile(r"from (\w+) to (\w+) ")
    return [in_words(each["regarding"]["name"], *route.search(each["note"]).groups()) for each in events]


@pytest.mark.parametrize("seed", range(4))
def test_the_moves_that_are_foretold_are_those_that_are_made(cluster, berth, seed):
    berth()
    wanted, largest = fill(cluster, Random(seed))
    for name in LARGE_PODS if seed % 2 else ():
        cluster.add(pod(name, cpu=largest))
        cluster.wait_for(partial(cluster.condition, "Pod", name, "PodScheduled"))
    policy = rebalancing("MakeRoom", "Consolidate", maxPerMinute=600)
    foretold = moves_foretold(cluster, policy)

    assert foretold
    cluster.apply(policy)
    cluster.wait_for(lambda: len(moves_made(cluster)) >= len(foretold) and is_at_rest(cluster, wanted))
    assert sorted(moves_made(cluster)) == sorted(foretold)
    assert not moves_foretold(cluster, policy)
