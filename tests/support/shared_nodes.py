"""An in-memory cluster whose engine makes placeholders, and kube-scheduler's pods for it."""

from berth.engine.decisions import AddPlaceholder, Bind, MovesChanged, RemovePlaceholder
from berth.engine.settings import Settings
from berth.model.placeholder import PLACEHOLDER, TOP_CLASS
from berth.model.quantity import spelled
from berth.testing import make_cluster, pod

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


class SharedNodes:
    """Plays the API server for placeholders: the watch shows each one a tick after it was asked for."""

    TICK = 0.05

    def __init__(self, *manifests, grants=True):
        self.cluster = make_cluster(
            *manifests, settings=Settings(seed=0, placeholder_namespace=OWN_NAMESPACE)
        )
        self.put, self.delete, self._grants = self.cluster.put, self.cluster.delete, grants
        self.decisions, self.standing, self.bound, self._asked = [], {}, {}, []

    def run(self, seconds=TICK, meanwhile=lambda tick: None):
        """`bound` then has each pod's node and the time at which it got it."""
        for tick in range(round(seconds / self.TICK)):
            self.show_what_was_asked_for()
            for decision in self.cluster.run():
                self._take(decision)
            meanwhile(tick)
            self.cluster.now += self.TICK
        return self

    def asked_for(self):
        return [each for each in self.decisions if isinstance(each, AddPlaceholder)]

    def _take(self, decision):
        self.decisions.append(decision)
        if isinstance(decision, AddPlaceholder):
            self._asked.append(decision)
        elif isinstance(decision, RemovePlaceholder) and decision.name in self.standing:
            self.delete(self.standing.pop(decision.name))
        elif isinstance(decision, MovesChanged):
            scheduler = self.cluster.scheduler
            scheduler.moves_recorded({"tidy": scheduler.rebalancer.mover.under_way("tidy")}, self.cluster.now)
        elif isinstance(decision, Bind):
            self.bound[decision.pod.name] = decision.node, round(self.cluster.now, 2)

    def show_what_was_asked_for(self):
        asked, self._asked = self._asked, []
        for each in asked:
            if not self._grants:
                self.cluster.scheduler.placeholder_refused(each.name, self.cluster.now)
                continue
            requests = {name: spelled(name, amount) for name, amount in each.requests.items()}
            priority = 10**9 if each.priority_class == TOP_CLASS else each.pod.priority
            self.standing[each.name] = placeholder(
                each.name, each.node, requests, priority, each.priority_class
            )
            self.put(self.standing[each.name])
