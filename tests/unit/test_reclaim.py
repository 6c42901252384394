"""Whom reclaim takes in the harder cases, and that it always comes to rest."""

from collections import Counter
from itertools import product
from random import Random

import pytest

from berth.engine.decisions import Bind, Preempt
from berth.engine.settings import Settings
from berth.state.reservations import Purpose
from berth.testing import make_cluster, pod
from tests.support.parts import started, team
from tests.support.teams import GPU, gang, hosts, job, starving, victims


def test_a_gang_spares_a_lone_pod_if_the_gang_that_it_takes_anyway_is_enough():
    running = *gang("ag", 2, on=["n0", "n1"]), job("a-lone", 4, on="n2")
    cluster = make_cluster(*hosts(3), *team("a"), *team("b", {GPU: 8}), *running, *gang("bg", 2))
    assert victims(cluster.run()) == ["ag0", "ag1"]
    cluster.delete(*running[1:3])
    assert sorted(cluster.binds(after=1).values()) == ["n0", "n1"]


@pytest.mark.parametrize(("gpus", "expected"), [(1, ["a-lone"]), (2, ["ag0", "ag1"])])
@pytest.mark.parametrize("lone_started", [0, 9])
def test_on_one_node_a_lone_pod_or_a_gang_goes_and_not_both(gpus, expected, lone_started):
    running = (
        *gang("ag", 2, 1, on=["n0", "n0"], status=started(5)),
        job("a-lone", on="n0", status=started(lone_started)),
    )
    cluster = make_cluster(*hosts(1, gpus=3), *team("a"), *team("b", {GPU: 2}), *running, job("b1", gpus))
    assert victims(cluster.run()) == expected


@pytest.mark.parametrize("seed", range(60))
def test_a_gang_takes_no_victim_that_it_could_do_without(seed):
    random, used, running, holdings = Random(seed), Counter(), [], {}
    for name in (f"a{number}-" for number in range(20)):
        gpus, nodes = random.choice([1, 2, 4]), random.choices(["n0", "n1", "n2"], k=random.randint(1, 3))
        if max((used + (held := Counter(nodes * gpus))).values()) <= 4:
            used, holdings[name] = used + held, held
            running += gang(name, len(nodes), gpus, on=nodes, status=started(random.randrange(50)))
    size, gpus = random.choice([*product([2, 3], [2, 3, 4])])
    cluster = make_cluster(*hosts(3), *team("a"), *team("b", {GPU: 12}), *running, *gang("bg", size, gpus))

    def fits_without(names):
        left = sum((held for name, held in holdings.items() if name not in names), Counter())
        return sum((4 - left[node]) // gpus for node in ("n0", "n1", "n2")) >= size

    taken = {victim[:-1] for victim in victims(cluster.run())}
    assert fits_without(taken)
    assert not any(fits_without(taken - {name}) for name in taken)


def test_a_gang_takes_a_large_victim_if_a_small_one_would_use_up_what_its_queue_can_spare():
    running = job("a-lone", 2, on="n1"), *gang("ag", 3, 2, on=["n0", "n0", "n1"])
    cluster = make_cluster(*hosts(2), *team("a", {GPU: 2}), *team("b", {GPU: 6}), *running, *gang("bg", 3, 2))
    assert victims(cluster.run()) == ["ag0", "ag1", "ag2"]


def test_a_larger_pod_goes_if_the_youngest_is_too_small_and_its_queue_cannot_spare_both():
    running = job("a-large", 3, on="n0", status=started(0)), job("a-young", on="n0", status=started(9))
    cluster = make_cluster(*hosts(1), *team("a", {GPU: 1}), *team("b", {GPU: 3}), *running, job("b1", 3))
    assert victims(cluster.run()) == ["a-large"]


def test_a_guarantee_holds_although_only_other_queues_name_a_resource_that_the_team_uses():
    teams = *team("a", {GPU: 2}), *team("b", {GPU: 2, "cpu": 8})
    running = (job(f"b{i}", 2, cpu=1, on="n0", status=started(i)) for i in range(2))
    assert victims(make_cluster(*hosts(1), *teams, *running, job("a1", 2, cpu=48)).run()) == ["b1"]


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_covered_job_keeps_the_cpus_that_only_another_queue_is_guaranteed(gpus):
    teams = *team("a", {GPU: 4}), *team("b", {"cpu": 32})
    cluster = make_cluster(*hosts(1), *teams, job("a0", 2, cpu=64, on="n0"), job("b1", gpus, cpu=1))
    assert victims(cluster.run()) == []


def test_a_pod_reclaims_once_a_pod_with_nothing_rationed_has_left_it_the_rest_of_what_it_needs():
    hog = pod("c-hog", namespace="c", cpu=60, on="n0", scheduler="other")
    running = hog, job("a0", 4, cpu=1, on="n0")
    cluster = make_cluster(*hosts(1), *team("a"), *team("b", {GPU: 4}), *running, job("b1", cpu=8))
    assert victims(cluster.run()) == []
    cluster.delete(hog)
    assert victims(cluster.run()) == ["a0"]


def test_a_gang_that_keeps_room_does_not_turn_a_nominee_away_to_take_new_victims():
    teams = *team("a"), *team("b", {GPU: 3}), *team("c", {GPU: 6}), *team("d")
    running = job("a0", 2, on="n0"), *(job(f"c{i}", 3, cpu=48, on=f"n{i}") for i in (1, 2))
    cluster = starving(*hosts(3), *teams, *running, job("b1", 3), *gang("dg", 2, 1, cpu=40))
    assert {row.purpose for row in cluster.scheduler.cluster.reservations} == {
        Purpose.NOMINATION,
        Purpose.WAITING,
    }
    cluster.delete(running[0])
    decisions = cluster.run(after=10)
    assert (
        {each.pod.name: each.node for each in decisions if isinstance(each, Bind)},
        victims(decisions),
    ) == ({"b1": "n0"}, [])


def test_a_gang_stays_with_its_nodes_although_another_comes_nearer_to_having_room():
    small = job("a-small", 2, on="n2")
    running = job("a0", 3, on="n0"), job("a1", 3, on="n1"), job("a2", 2, on="n2"), small
    cluster = starving(*hosts(3), *running, *gang("bg", 2))
    cluster.delete(small)
    cluster.put(*hosts(4, gpus=1)[3:])
    cluster.run(after=100)
    assert set(cluster.scheduler.cluster.reservations.nodes()) == {"n0", "n1"}


def test_alike_members_do_not_trade_the_nodes_on_which_they_keep_room():
    """Each move wakes the other gangs there, which would do the same."""
    running = job("a0", 3, on="n0"), job("a1", 1, on="n1"), job("a2", 0, on="n1")
    cluster = starving(*hosts(2), *running, *gang("bg", 2, 3))
    rows = cluster.scheduler.cluster.reservations
    before = {row.uid: row.node for row in rows}
    for count in (3, 4, 5):
        cluster.put(hosts(count, gpus=1)[-1])
        cluster.run(after=100)
        assert {row.uid: row.node for row in rows} == before != {}


def test_a_gang_starts_in_the_room_that_it_takes_over_from_a_gang_behind_it():
    teams = *team("a", {GPU: 8}), *team("b", {GPU: 2})
    running = job("a0", 4, on="n0"), job("a1", 4, on="n1")
    cluster = starving(*hosts(3), *teams, *running, *gang("ag", 2))
    cluster.put(*gang("bg", 2, 2))
    assert cluster.binds() == {}
    assert cluster.binds(after=10) | cluster.binds(after=10) == {"bg0": "n2", "bg1": "n2"}


def test_a_borrower_does_not_take_room_that_was_made_for_a_pod_with_nothing_rationed():
    """It would be reclaimed for that pod's victim, which would then be preempted again."""
    low, urgent = job("b-low", cpu=48, on="n0"), job("b-urgent", 0, cpu=48, priority=5)
    cluster = make_cluster(*hosts(1), *team("a"), *team("b", {GPU: 4}), low, urgent)
    assert victims(cluster.run()) == ["b-low"]
    cluster.put(job("a1", cpu=48, priority=9))
    cluster.run()
    cluster.delete(low)
    cluster.put(job("a2", cpu=48, priority=9), job("b-next", cpu=48))
    assert cluster.binds(after=10) == {"b-urgent": "n0"}


def test_an_unused_guarantee_of_gpus_is_no_title_to_every_cpu():
    teams = *team("a"), *team("b", {"cpu": 1}), *team("c", {GPU: 4})
    running = (job(f"c{i}", 0, cpu=16, on="n0", status=started(i)) for i in range(4))
    assert victims(make_cluster(*hosts(1), *teams, *running, job("a1", 0, cpu=8)).run()) == ["c3"]


def test_a_gang_that_comes_within_its_limit_keeps_room_although_it_does_not_fit_yet():
    own, others = job("b0", 1, on="n0"), (job(f"a{i}", 3, on=f"n{i}") for i in range(2))
    teams = *team("a", {GPU: 6}), *team("b", limit={GPU: 8})
    cluster = starving(*hosts(2), *teams, own, *others, *gang("bg", 2))
    cluster.delete(own)
    assert {report.reason for report in cluster.run(after=10)} == {"Unschedulable"}
    assert set(cluster.scheduler.cluster.reservations.nodes()) == {"n0", "n1"}


class Contest:
    """Four teams with random terms, whose victims return at once. The last has no Queue."""

    def __init__(self, seed, resources):
        self.random = random = Random(seed)
        offered = {GPU: [0, 2, 4, 4], "cpu": [None, None, 32, 64]}
        self.guarantees = {
            name: {r: n for r in resources if (n := random.choice(offered[r])) is not None} for name in "abc"
        }
        self.rationed = set().union(*self.guarantees.values())
        self.limits = {name: own[GPU] + random.choice([2, 99]) for name, own in self.guarantees.items()}
        teams = [
            each
            for name, own in self.guarantees.items()
            for each in team(name, own, {GPU: self.limits[name]}, weight=random.randint(1, 3))
        ]
        self.cluster = make_cluster(
            *hosts(3), *teams, team("d")[0], settings=Settings(seed=seed, gang_wait=30)
        )
        self.pods, self.sizes, self.bound = {}, {}, {}
        self.reclaims = 0

    def submit(self, number, gpu_sizes, cpu_sizes):
        choice = self.random.choice
        name, gpus, cpu = f"{choice('abcd')}{number}-", choice(gpu_sizes), choice(cpu_sizes)
        fields = {"cpu": cpu, "priority": choice([0, 0, 5, 9])}
        made = gang(name, 2, gpus, **fields) if self.random.random() < 0.25 else [job(name, gpus, **fields)]
        for each in (each for each in made if each["kind"] == "Pod"):
            self.pods[each["metadata"]["name"]] = each
            self.sizes[each["metadata"]["name"]] = Counter({GPU: gpus, "cpu": cpu})
        self.cluster.put(*made)

    def use(self, name):
        return sum((self.sizes[each] for each in self.bound if each[0] == name), Counter())

    def settle(self):
        quiet = 0
        for _ in range(60):
            decisions = self.cluster.run(after=20)
            for each in decisions:
                if isinstance(each, Bind):
                    self.bound[each.pod.name] = each.node
                if isinstance(each, Preempt):
                    self.reclaims += each.reclaims
                    for victim in each.victims:
                        self._remove(victim, by=each.pod)
            for name in victims(decisions):
                self.cluster.delete(self.pods[name])
                self.cluster.put(self.pods[name])
            assert all(self.use(name)[GPU] <= limit for name, limit in self.limits.items())
            quiet = 0 if any(isinstance(each, Bind | Preempt) for each in decisions) else quiet + 1
            if quiet == 5:
                return
        pytest.fail("it goes on reclaiming")

    def owed(self):
        """Lone pods that wait within their guarantee, each with a lone borrower whose room would do."""
        lone = [name for name in self.pods if name.endswith("-") and name[0] in self.guarantees]
        lines = Counter(name[0] for name in self.pods if name not in self.bound)
        alone_in_line = (name for name in lone if name not in self.bound and lines[name[0]] == 1)
        waiting = list(filter(self._is_guaranteed, alone_in_line))
        borrowers = [name for name in lone if name in self.bound and self._is_borrowed(name)]
        return [pair for pair in product(waiting, borrowers) if self._fits_instead(*pair)]

    def _is_guaranteed(self, name):
        own = Counter(self.guarantees[name[0]])
        return self.sizes[name][GPU] and all(
            self.use(name[0])[each] + self.sizes[name][each] <= own[each] for each in self.rationed
        )

    def _is_borrowed(self, name):
        priority = {each: self.pods[each]["spec"].get("priority", 0) for each in self.bound}
        ahead = (each for each in self.bound if each[0] == name[0] and priority[each] > priority[name])
        left = sum(map(self.sizes.get, ahead), Counter())
        return self.sizes[name][GPU] and left >= Counter(self.guarantees[name[0]])

    def _fits_instead(self, name, other):
        beside = [each for each, node in self.bound.items() if node == self.bound[other] and each != other]
        return sum(map(self.sizes.get, beside), self.sizes[name]) <= Counter({GPU: 4, "cpu": 64})

    def _remove(self, victim, by):
        assert victim.namespace != "d" or by.priority > victim.priority
        del self.bound[victim.name]


@pytest.mark.parametrize("first_seed", [0, 10, 20])
@pytest.mark.parametrize(
    ("guaranteed", "gpu_sizes", "cpu_sizes"),
    [
        ([GPU], [1, 1, 2, 4], [1]),
        ([GPU], [0, 1, 2, 4], [8, 24, 48]),
        ([GPU, "cpu"], [0, 1, 2, 4], [8, 24, 48]),
    ],
    ids=["only GPUs are short", "CPUs are short too", "some Queues guarantee CPUs"],
)
def test_a_cluster_with_no_arrivals_comes_to_rest_within_limits_and_guarantees(
    first_seed, guaranteed, gpu_sizes, cpu_sizes
):
    reclaims = 0
    for seed in range(first_seed, first_seed + 10):
        contest = Contest(seed, guaranteed)
        for number in range(14):
            contest.submit(number, gpu_sizes, cpu_sizes)
            contest.settle()
            assert contest.owed() == [], f"seed {seed}"
        reclaims += contest.reclaims
    # Without reclaims, coming to rest would prove nothing.
    assert reclaims > 0
