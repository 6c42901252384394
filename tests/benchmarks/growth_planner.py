"""How the cost of deciding who gives way grows: `make bench-growth`.

Each case is set up at two sizes, and only its last step is timed. Ten times the size may cost at most fifteen
times the CPU.
"""

import argparse
import gc
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from berth.engine.decisions import Bind
from berth.testing import make_cluster, node, pod
from tests.support import devices
from tests.support.command import berth_command, listed
from tests.support.parts import owned, started, team
from tests.support.teams import GPU, gang, hosts, job, starving, victims

MOST_GROWTH = 15


def bound(decisions):
    return sum(isinstance(each, Bind) for each in decisions)


def one_pod_reclaims_from_a_gang(size):
    running = gang("ag", size, on=[f"n{i}" for i in range(size)], status=started(0))
    cluster = make_cluster(*hosts(size), *team("a", {GPU: 1}), *team("b", {GPU: 4}), *running)
    cluster.run()
    yield
    cluster.put(job("b0"))
    assert len(victims(cluster.run())) == size


def a_gang_with_claims(size):
    # A gang's weight is limited to that of about 700 such members.
    size = size * 7 // 10
    nodes = [node(f"n{i}") for i in range(size)]
    slices = [devices.resource_slice(f"n{i}", devices.gpus(1), nodeName=f"n{i}") for i in range(size)]
    claims = [devices.resource_claim(f"c{i}", devices.request(), namespace="a") for i in range(size)]
    group, *members = gang("ag", size, 0)
    for number, member in enumerate(members):
        member["spec"] |= devices.claiming(templates=["gpu"])
        member["status"] = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": f"c{number}"}]}
        owner = {"kind": "Pod", "name": f"ag{number}", "uid": f"Pod/a/ag{number}", "controller": True}
        claims[number]["metadata"]["ownerReferences"] = [{"apiVersion": "v1", **owner}]
    cluster = make_cluster(devices.device_class(), *nodes, *slices, *claims, group)
    yield
    cluster.put(*members)
    decisions = cluster.run() + cluster.run(after=60)
    assert bound(decisions) == size


def pods_end_while_a_gang_keeps_room(size):
    running = [job(f"r{i}", 4, on=f"n{i}", status=started(0)) for i in range(size)]
    cluster = starving(*hosts(size), *running, *gang("ag", size))
    yield
    started_in_all = 0
    for each in running:
        cluster.delete(each)
        started_in_all += bound(cluster.run(after=0.1))
    assert started_in_all + bound(cluster.run(after=60)) == size


def policy_diff_with_waiting_gangs(size):
    running = [job(f"a{i}", 2, on=f"n{i // 2}", status=started(0)) for i in range(2 * size)]
    waiting = [each for number in range(5) for each in gang(f"bg{number}-", size // 10)]
    objects = [*hosts(size), *team("a", {GPU: 4 * size}), *team("b", {GPU: 2 * size}), *running, *waiting]
    with TemporaryDirectory() as folder:
        cluster, edit = Path(folder, "cluster.json"), Path(folder, "queue.json")
        cluster.write_bytes(listed(*objects))
        edit.write_bytes(listed(team("a", {GPU: 2 * size})[1]))
        yield
        assert "reclaim" in berth_command("policy", "diff", edit, "--cluster", cluster).out


def members_disagree_and_come_one_by_one(size):
    cluster, count, started_in_all = make_cluster(*hosts(size)), 2 * size, 0
    sizes = ({"berth.dev/gang-size": str(count - number % 2)} for number in range(count))
    members = [owned(job(f"a{number}", annotations=each)) for number, each in enumerate(sizes)]
    yield
    for member in members:
        cluster.put(member)
        started_in_all += bound(cluster.run())
    assert started_in_all + bound(cluster.run(after=60)) == count


def namespaces_are_made_while_a_queue_exists(size):
    running = (job(f"a{i}", 0, on=f"n{i % size}") for i in range(10 * size))
    cluster = make_cluster(*hosts(size), *team("a", {"cpu": 1}), *running)
    cluster.run()
    yield
    for number in range(size):
        cluster.put(team(f"new{number}")[0], pod("first", cpu=1, namespace=f"new{number}"))
        assert bound(cluster.run()) == 1


def a_start_with_many_queues(size):
    teams = [each for number in range(size // 2) for each in team(f"t{number}", {"cpu": 1})]
    running = (
        pod(f"p{i}", cpu="10m", namespace=f"t{i % (size // 2)}", on=f"n{i % size}") for i in range(50 * size)
    )
    cluster = make_cluster(*hosts(size), *teams, *running)
    yield
    cluster.put(pod("first", cpu="10m", namespace="t0"))
    assert bound(cluster.run()) == 1


def pods_end_while_gangs_wait(size):
    running = [job(f"r{i}", 1, on=f"n{i // 4}", status=started(0)) for i in range(4 * size)]
    waiting = [each for number in range(size * 3 // 10) for each in gang(f"ag{number}-", 10)]
    cluster = make_cluster(*hosts(size), *running, *waiting)
    cluster.run()
    yield
    for each in running[: 4 * 20 : 4]:
        cluster.delete(each)
        assert not bound(cluster.run(after=1))


CASES = [
    one_pod_reclaims_from_a_gang,
    a_gang_with_claims,
    pods_end_while_a_gang_keeps_room,
    policy_diff_with_waiting_gangs,
    members_disagree_and_come_one_by_one,
    namespaces_are_made_while_a_queue_exists,
    a_start_with_many_queues,
    pods_end_while_gangs_wait,
]


def seconds_for(case, size):
    steps = case(size)
    next(steps)
    gc.collect()
    began = time.process_time()
    next(steps, None)
    return time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="the cheapest run counts")
    parser.add_argument("--only", action="append", choices=[case.__name__ for case in CASES])
    options, within = parser.parse_args(), True
    gc.set_threshold(50_000)  # As the operator does.
    for case in (each for each in CASES if not options.only or each.__name__ in options.only):
        small, large = (min(seconds_for(case, size) for _ in range(options.runs)) for size in (100, 1000))
        print(f"{case.__name__:45} {small:7.3f} s {large:7.3f} s {large / small:5.1f} times", flush=True)
        within = within and large <= MOST_GROWTH * small
    return int(not within)


if __name__ == "__main__":
    sys.exit(main())
