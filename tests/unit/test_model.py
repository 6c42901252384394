"""Whatever has happened to an engine, it agrees with a fresh one that is given the same objects."""

from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from berth.engine.hooks.filtering import assess
from berth.model.gangs.gang import GANG_LABEL, PodGroup
from berth.model.nodes.node import ZONE, Node
from berth.model.pods.pod import Pod
from berth.state.reservations import PLACED
from berth.testing import node, pod
from berth.testing.cluster import record
from tests.support import devices, parts
from tests.unit.model_world import REQUESTS, World, edited

NODES, CLAIMS = "abc", ["c0", "c1"]
DEVICE_CLAIMS = {"d0": 1, "d1": 1, "d2": 2}
SPECS = {
    "plain": {},
    "apart": parts.apart(parts.term({"app": "x"})),
    "apart by zone": parts.apart(parts.term({"app": "y"}, ZONE)),
    "spread": parts.spread({"app": "x"}, ZONE),
    "port": {"initContainers": [parts.container("s", sidecar=True, port={"hostPort": 80})]},
    **{name: parts.mounting(name) for name in CLAIMS},
    **{name: devices.claiming(name) for name in DEVICE_CLAIMS},
}
PROBES = [
    *(pod("probe", cpu=cpu, priority=priority) for cpu in (1, 2, 3) for priority in (-1, 5)),
    *(pod("probe", labels={"app": "x"}, spec=SPECS[name]) for name in ("apart", "spread", "port")),
]
shapes = st.fixed_dictionaries(
    {
        "cpu": st.sampled_from([1, 2, 3]),
        "priority": st.sampled_from([0, 0, 5]),
        "spec": st.sampled_from(["plain", "plain", "plain", *SPECS]).map(SPECS.get),
        "labels": st.fixed_dictionaries({"app": st.sampled_from("xy")}),
    }
)
numbers = st.integers(0, 11)


def some_node(name, cpu=3, trouble=None):
    taints = [trouble] if trouble and ":" in trouble else []
    return node(
        name, cpu=cpu, labels={ZONE: "z" + str(name == "c")}, taints=taints, cordoned=trouble == "cordon"
    )


def placed(cluster):
    return {(each.name, each.node_name) for each in cluster.scheduler.cluster.pods}


def kept(cluster):
    """Two engines may keep room for a gang on different nodes, and for different ones of its members."""
    return {
        row.pod.gang or row.pod.name
        for row in cluster.scheduler.cluster.reservations
        if row.purpose not in PLACED
    }


def open_to(probe, cluster):
    store = cluster.scheduler.cluster
    feasible = assess(record(probe), cluster.scheduler.profile, store).feasible
    return {each.name for each, fits in zip(store.nodes, feasible, strict=True) if fits}


class Engine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world, self.made = World(), 0

    def _new(self, shape, **fields):
        self.made += 1
        made = pod(f"p{self.made}", **shape | fields)
        made = edited(
            made, "metadata", creationTimestamp=f"1970-01-01T00:{self.made // 60:02}:{self.made % 60:02}Z"
        )
        return parts.owned(made, shape["labels"]["app"])

    @initialize(
        running=st.lists(st.tuples(shapes, st.sampled_from(NODES)), min_size=2, max_size=4),
        pauses=st.booleans(),
    )
    def begin(self, running, pauses):
        if pauses:
            self.world.scheduler.core.stopwatch = count().__next__
        self.world.clock.now = 3600
        self.world.put(*map(some_node, NODES), parts.drain(requireReplacement=True, maxPerMinute=600))
        self.world.put(parts.storage_class(provisioner="kubernetes.io/no-provisioner"))
        self.world.put(*map(parts.claim, CLAIMS), *(parts.volume(f"v{name}", on=name) for name in NODES))
        self.world.put(
            devices.device_class(),
            *(devices.resource_slice(name, devices.gpus(n)) for name, n in (("a", 1), ("b", 2))),
        )
        self.world.put(
            *(devices.resource_claim(name, devices.request(count=n)) for name, n in DEVICE_CLAIMS.items())
        )
        self.world.put(*(self._new(shape, on=name, spec={}, cpu=1) for shape, name in running))

    @rule(shape=shapes, many=st.integers(1, 3))
    def pods_come(self, shape, many):
        self.world.put(*(self._new(shape) for _ in range(many)))

    @rule(shape=shapes, gang=st.sampled_from("gh"), many=st.integers(1, 3), least=st.integers(2, 3))
    def members_come(self, shape, gang, many, least):
        labels = shape["labels"] | {GANG_LABEL: gang}
        self.world.put(parts.pod_group(gang, least), *(self._new(shape, labels=labels) for _ in range(many)))

    @rule(shape=shapes, on=st.sampled_from(NODES))
    def another_scheduler_binds_a_pod(self, shape, on):
        self.world.put(self._new(shape, on=on, scheduler="other", spec={}))

    @rule(
        name=st.sampled_from(NODES),
        cpu=st.sampled_from([3, 3, 1, 6]),
        trouble=st.sampled_from(
            [None, None, "cordon", "maintenance:NoSchedule", "maintenance:NoSchedule", "x:NoExecute"]
        ),
    )
    def a_node_changes(self, name, cpu, trouble):
        self.world.put(some_node(name, cpu, trouble))

    @rule(allowed=st.integers(0, 1))
    def a_budget_changes(self, allowed):
        self.world.put(parts.budget("x", {"app": "x"}, allowed))

    @rule(kind=st.sampled_from([Pod, Pod, Pod, Pod, Node, PodGroup]), number=numbers)
    def an_object_goes(self, kind, number):
        if found := list(self.world.api.all(kind)):
            self.world.api.delete(found[number % len(found)].uid)

    @rule(seconds=st.sampled_from([0, 0, 1, 30, 700]), steps=st.integers(1, 12))
    def time_passes(self, seconds, steps):
        self.world.clock.now += seconds
        for _ in range(steps):
            self.world.step()

    @precondition(lambda self: self.world.requests)
    @rule(number=numbers, outcome=st.sampled_from(["done", "done", "refused", "lost"]))
    def a_request_ends(self, number, outcome):
        self.world.answer(self.world.requests[number % len(self.world.requests)], outcome)

    @invariant()
    def no_two_bound_pods_have_one_device_from_different_claims(self):
        assert max(self.world.running_claims_by_device().values(), default=0) <= 1, str(self.world)

    @rule()
    def all_settles(self):
        self.world.grant_everything()
        old, fresh = self.world, self.world.fresh()
        undone = [each for _ in range(3) for each in fresh.run(after=60) if isinstance(each, REQUESTS)]
        assert not undone, f"{[(type(d).__name__, d.pod.name) for d in undone]} in\n{self.world}"
        assert (placed(old), kept(old)) == (placed(fresh), kept(fresh)), str(self.world)

    @invariant()
    def the_same_room_is_taken_and_no_more_is_open(self):
        self.world.step()
        old, fresh = self.world, self.world.fresh(in_flight_as_bound=True)
        assert placed(old) == placed(fresh), str(self.world)
        for probe in PROBES[self.made % 3 :: 3]:
            ours, theirs = open_to(probe, old), open_to(probe, fresh)
            assert ours <= theirs if kept(old) else ours == theirs, str(self.world)

    def teardown(self):
        self.all_settles()
        for waiting in self.world.pods(bound=False):
            self.world.api.delete(waiting.uid)
        self.world.grant_everything()
        assert not kept(self.world)
        assert not self.world.devices_held_for_nobody()


@pytest.fixture(autouse=True)
def _the_same_histories_in_every_run(monkeypatch):
    """hypothesis otherwise also draws on the constants of whichever modules have been imported."""
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)


TestEngine = Engine.TestCase
TestEngine.settings = settings(
    max_examples=150,
    stateful_step_count=30,
    derandomize=True,
    database=None,
    report_multiple_bugs=False,
    deadline=None,
    # Shrinking takes minutes, and a failure prints the cluster as it stands.
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
