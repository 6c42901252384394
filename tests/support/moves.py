"""Plays the API server and the controllers to an engine that drains and moves pods, on a virtual clock."""

from copy import deepcopy
from heapq import heappop, heappush
from itertools import count

from berth.engine.decisions import (
    Bind,
    DrainNews,
    Evict,
    EvictionNews,
    Fault,
    MoveOut,
    MovesChanged,
    Preempt,
    Report,
)
from berth.model.load import NodeSample, sample_uid
from berth.model.rebalance import pod_sample
from berth.model.text import timestamp
from berth.testing import make_cluster, pod
from berth.testing.cluster import record
from tests.support.parts import budget, owned, rebalancing, terminating, workload

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def running(pod, owner=None, kind="ReplicaSet"):
    """With no owner named, it is its controller's only pod."""
    return owned(pod | {"status": READY}, owner or pod["metadata"]["name"], kind)


def replicas(name, *nodes, kind="ReplicaSet", **fields):
    """One ready pod on each of these nodes, labelled `app: <name>`."""
    fields = {"cpu": 1} | fields | {"labels": {"app": name} | fields.get("labels", {})}
    return [running(pod(f"{name}-{i}", on=on, **fields), name, kind) for i, on in enumerate(nodes)]


def controller(name, wanted, kind="ReplicaSet", deployment=None, scheduler="berth", spec=None, **status):
    """The controller of the `replicas` with this name."""
    made = workload(kind, name, wanted, pod(name, cpu=1, scheduler=scheduler), **spec or {})
    del made["spec"]["template"]["metadata"]["name"]
    made |= {"metadata": {"name": name, "uid": name}, "status": status}
    return owned(made, deployment, "Deployment") if deployment else made


def moving_lone_pods(*goals, alsoEvict=(), **spec):
    """A RebalancePolicy that moves even a workload's only pod, which keeps a test's cluster small."""
    return rebalancing(*goals, alsoEvict=["LastReplica", *alsoEvict], **spec)


def name_of(manifest):
    return manifest["metadata"]["name"]


def owner_of(pod):
    return next(iter(pod["metadata"].get("ownerReferences", ())), None)


class Fleet:
    """An evicted pod ends after `grace` seconds, and a new one is ready `warm_up` after its Binding.

    `budgets` gives, by the label `app`, how many pods may be unavailable.
    """

    def __init__(self, *manifests, budgets=None, grace=5, warm_up=2, plugins=()):
        self.pods = {name_of(each): each for each in manifests if each["kind"] == "Pod"}
        self.others = {(each["kind"], name_of(each)): each for each in manifests if each["kind"] != "Pod"}
        self.grace, self.warm_up, self.budgets = grace, warm_up, budgets or {}
        self._plugins = plugins
        self.wanted = {app: len(self._of_app(app)) for app in self.budgets}
        self.refusal = None
        """What the API server answers to every eviction."""
        self.lag = 0.1
        """How long a controller takes to make a replacement."""
        self.mutate = lambda pod: pod
        """Admission, for replacements. None refuses one."""
        self.drained = []
        """The evictions for taints, as (time, pod)."""
        self.moves, self.preempted, self.news, self.told = [], [], [], {}
        """The moves are (time, pod, source, target)."""
        self.planned = {}
        """The target, by the name of the replacement."""
        self.status = {}
        self.awaited = {}
        """What the EvictionPolicies' status has."""
        self._later, self._serial, self.cluster = [], count(), None
        self.restart()

    def restart(self):
        """As after `kill -9`: all that is left is what the API server has."""
        now = self.cluster.now if self.cluster else 0.0
        self.cluster = make_cluster(plugins=self._plugins)
        self.cluster.now = now
        self.cluster.put(*self.others.values(), *self.pods.values())
        self._count_budgets()
        self.cluster.scheduler.moves_recorded(self.status, now)
        self.cluster.scheduler.drains_recorded(self.awaited, self.now)

    @property
    def now(self):
        return self.cluster.now

    def put(self, *manifests):
        for each in manifests:
            if each["kind"] == "Pod":
                self.pods[name_of(each)] = each
            else:
                self.others[each["kind"], name_of(each)] = each
            self.cluster.put(each)
        self._count_budgets()

    def delete(self, name, kind="Pod"):
        gone = self.pods.pop(name, None) if kind == "Pod" else self.others.pop((kind, name))
        if gone:
            self.cluster.delete(gone)
            self._count_budgets()

    def run(self, seconds=3600, until=lambda: False):
        end = self.now + seconds
        while not until():
            if (decisions := self.cluster.scheduler.step(self.now)) is not None:
                for decision in decisions:
                    self._carry_out(decision)
            elif self._later and self._later[0][0] <= self.now:
                heappop(self._later)[2]()
            elif self.now < end:
                dues = (end, self.cluster.scheduler.next_due(), self._later and self._later[0][0])
                self.cluster.now = max(self.now, min(due for due in dues if isinstance(due, int | float)))
            else:
                break
        return self

    def routes(self):
        return [move[1:] for move in self.moves]

    def where(self, name):
        return self.pods[name]["spec"].get("nodeName")

    def pending(self):
        return [name for name in self.pods if not self.where(name)]

    def in_use(self):
        return set(filter(None, map(self.where, self.pods)))

    def ready(self, owner):
        """How many of the controller's pods serve."""
        own = (pod for pod in self.pods.values() if (owner_of(pod) or {}).get("name") == owner)
        return sum(pod.get("status") == READY and "deletionTimestamp" not in pod["metadata"] for pod in own)

    def astray(self):
        """The replacements that are not where they were planned to be."""
        return [name for name, node in self.planned.items() if name in self.pods and self.where(name) != node]

    def _carry_out(self, decision):
        scheduler = self.cluster.scheduler
        match decision:
            case Bind(pod=pod, node=node):
                bound = self.pods[pod.name] | {"spec": self.pods[pod.name]["spec"] | {"nodeName": node}}
                self.put(bound)
                self._after(
                    self.warm_up,
                    lambda: self.pods.get(pod.name) is bound and self.put(bound | {"status": READY}),
                )
            case MoveOut(pod=pod, target=target):
                self._check_budget(pod)
                scheduler.removal_ended(decision, pod.uid, self.refusal, False, self.now)
                if not self.refusal:
                    self.moves.append((self.now, pod.name, pod.node_name, target))
                    self._remove(pod.name, target)
            case Evict(pod=pod):
                if decision.respects_budgets:
                    self._check_budget(pod)
                scheduler.removal_ended(decision, pod.uid, self.refusal, False, self.now)
                if not self.refusal:
                    self.drained.append((self.now, pod.name))
                    self._remove(pod.name, None)
            case Preempt():
                for victim in decision.victims:
                    scheduler.removal_ended(decision, victim.uid, None, False, self.now)
                    self.preempted.append(victim.name)
                    self._remove(victim.name, None)
            case MovesChanged():
                names = [name for kind, name in self.others if kind == "RebalancePolicy"]
                self.status = {name: scheduler.rebalancer.mover.under_way(name) for name in names}
                scheduler.moves_recorded(self.status, self.now)
            case DrainNews():
                names = [name for kind, name in self.others if kind == "EvictionPolicy"]
                self.awaited = {name: scheduler.evictor.awaited(name) for name in names}
            case EvictionNews():
                self.news.append((decision.pod.name, decision.reason, decision.message))
            case Report(pod=pod, nominated_node=node):
                self.told[pod.name] = decision.message
                if node is not None:
                    self.pods[pod.name] = self.pods[pod.name] | {"status": {"nominatedNodeName": node}}
            case Fault():
                raise decision.error

    def _remove(self, name, target):
        old, owner = self.pods[name], owner_of(self.pods[name])
        self.put(terminating(old))
        self._after(self.grace, lambda: self.delete(name))
        if owner:
            in_place, new = owner["kind"] == "StatefulSet", deepcopy(old) | {"status": {}}
            del new["spec"]["nodeName"]
            new["metadata"] |= {"name": name if in_place else f"{name}+", "uid": f"new-{next(self._serial)}"}
            new["metadata"]["creationTimestamp"] = timestamp(self.now)
            self.planned |= {name_of(new): target} if target else {}
            self._after(self.grace * in_place + self.lag, lambda: self._admit(new))

    def _admit(self, pod):
        if admitted := self.mutate(pod):
            self.put(admitted)

    def _after(self, seconds, action):
        heappush(self._later, (self.now + seconds, next(self._serial), action))

    def _of_app(self, app):
        return [pod for pod in self.pods.values() if pod["metadata"].get("labels", {}).get("app") == app]

    def _allowed(self, app):
        ready = (pod for pod in self._of_app(app) if pod.get("status") == READY)
        healthy = sum("deletionTimestamp" not in pod["metadata"] for pod in ready)
        return max(0, self.budgets[app] - self.wanted[app] + healthy)

    def _check_budget(self, pod):
        app = pod.labels.get("app")
        assert app not in self.budgets or self._allowed(app), f"evicting {pod.name} would break its budget"

    def _count_budgets(self):
        for app in self.budgets:
            self.cluster.put(budget(app, {"app": app}, self._allowed(app)))


class Measured(Fleet):
    """`uses` has the millicores of each pod, and of its replacements. `memory` has their bytes.

    As in the operator, a single pod is measured only where the engine asks for that.
    """

    def __init__(self, uses, *manifests, memory=None, **options):
        super().__init__(*manifests, **options)
        self.uses, self.memory = uses, memory or {}

    def watch(self, seconds, every=10):
        for _ in range(seconds // every):
            for name in (name for kind, name in self.others if kind == "Node"):
                self._measure(name)
            self.run(every)
        return self

    def used_on(self, node):
        """The millicores and bytes of each pod there."""
        there = (name for name in self.pods if self.where(name) == node)
        return {n: (self.uses.get(n.rstrip("+"), 0), self.memory.get(n.rstrip("+"), 0)) for n in there}

    def _measure(self, node):
        scheduler, used = self.cluster.scheduler, self.used_on(node)
        cpu, memory = (sum(each[index] for each in used.values()) for index in (0, 1))
        scheduler.put(NodeSample(sample_uid(node), "", node, cpu, memory, self.now), self.now)
        heat = scheduler.rebalancer.heat
        for name in used if node in heat.hot or node in heat.asked else ():
            scheduler.put(pod_sample(record(self.pods[name]), *used[name]), self.now)
