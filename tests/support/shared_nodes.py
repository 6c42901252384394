"""A simulated cluster whose engine makes placeholders, and kube-scheduler's pods for it."""

from berth.engine.decisions import AddPlaceholder, Bind, MovesChanged, RemovePlaceholder
from berth.engine.scheduler import Scheduler
from berth.engine.settings import Settings
from berth.model.pods.placeholder import PLACEHOLDER, is_placeholder
from berth.model.pods.pod import Pod
from berth.simulated import SimulatedCluster
from berth.testing import pod
from berth.testing.cluster import record

REJECTED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
OWN_NAMESPACE = "berth-system"


def theirs(name, **fields):
    return pod(name, scheduler="default-scheduler", **{"cpu": 3} | fields)


def rejected(name, **fields):
    return theirs(name, status=REJECTED, **fields)


def placeholder(name, node, requests, priority=0, priority_class=""):
    return pod(
        name,
        namespace=OWN_NAMESPACE,
        scheduler="default-scheduler",
        labels={PLACEHOLDER: "true"},
        resources=requests,
        priority=priority,
        spec={"schedulingGates": [{"name": PLACEHOLDER}], "priorityClassName": priority_class},
        status={"nominatedNodeName": node},
    )


class SharedNodes(SimulatedCluster):
    """The watch shows each placeholder a tick after it was asked for.

    Nothing happens to other pods unless the test does it, since it plays kube-scheduler's part in a race.
    """

    TICK = 0.05

    def __init__(self, *manifests, grants=True):
        super().__init__(lambda: Scheduler(Settings(seed=0, placeholder_namespace=OWN_NAMESPACE)))
        self.decisions, self.bound, self._asked, self._grants = [], {}, [], grants
        self.on_decision = self._take
        self.put(*manifests)

    @property
    def standing(self):
        return {each.name: each for each in self.api.all(Pod) if is_placeholder(each, OWN_NAMESPACE)}

    def put(self, *manifests):
        for each in manifests:
            self.api.put(record(each, self.now))

    def delete(self, *manifests):
        """At once."""
        for each in manifests:
            self.api.delete(record(each).uid)

    def run(self, seconds=TICK, meanwhile=lambda tick: None):
        """`bound` then has each pod's node and the time at which it got it."""
        for tick in range(round(seconds / self.TICK)):
            self.show_what_was_asked_for()
            super().run(0)
            meanwhile(tick)
            self.clock.now += self.TICK
        return self

    def asked_for(self):
        return [each for each in self.decisions if isinstance(each, AddPlaceholder)]

    def show_what_was_asked_for(self):
        asked, self._asked = self._asked, []
        for each in asked:
            if self._grants:
                self.writes.carry_out(each)
            else:
                self.writes.refuse(each, "it is forbidden")

    def _take(self, decision):
        self.decisions.append(decision)
        if isinstance(decision, AddPlaceholder):
            self._asked.append(decision)
        elif isinstance(decision, RemovePlaceholder | MovesChanged):
            self.writes.carry_out(decision)
        elif isinstance(decision, Bind):
            self.bound[decision.pod.name] = decision.node, round(self.now, 2)
