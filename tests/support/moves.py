"""Running workloads for tests of drains and moves, and a simulated cluster that is asked about by name."""

from msgspec.structs import replace

from berth.engine.decisions import Evict, EvictionNews, MoveOut, Preempt, Report
from berth.engine.policies.profile import default_profile
from berth.engine.scheduler import Scheduler
from berth.engine.settings import Settings
from berth.model.pods.pod import Pod, with_spec, written_spec
from berth.model.workloads.successor import keeps_its_name
from berth.simulated import SimulatedCluster, Timing
from berth.simulated.api_server import is_serving
from berth.testing import pod
from berth.testing.cluster import record
from tests.support.parts import manifest, owned, rebalancing, workload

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
    made |= {"metadata": {"name": name, "uid": name}, "status": status}
    return owned(made, deployment, "Deployment") if deployment else made


def moving_lone_pods(*goals, alsoEvict=(), **spec):
    """A RebalancePolicy that moves even a workload's only pod, which keeps a test's cluster small."""
    return rebalancing(*goals, alsoEvict=["LastReplica", *alsoEvict], **spec)


def name_of(manifest):
    return manifest["metadata"]["name"]


def edited(**fields):
    """For `Fleet.mutate`: admission that sets these fields of a pod's spec."""
    return lambda new: with_spec(new, replace(written_spec(new), **fields))


class Fleet(SimulatedCluster):
    """Objects stay as they are put, so that a test can hold a controller in any state that it likes.

    A pod that Berth removes is replaced by one with a "+" after its name, unless it is a StatefulSet's.
    `budgets` gives, by the label `app`, how many pods may be unavailable.
    """

    def __init__(self, *manifests, budgets=None, stop=5, start=2, poll=0, plugins=()):
        timing = Timing(start=start, stop=stop, poll=poll)
        super().__init__(lambda: Scheduler(Settings(seed=0), default_profile(*plugins)), timing)
        self.pods, self.others = {}, {}
        """The records by name, and the other objects' manifests by kind and name."""
        self.refusal = None
        """What the API server answers to every eviction."""
        self.mutate = lambda pod: pod
        """Admission, for replacements. None refuses one."""
        self.drained = []
        """The evictions for taints, as (time, pod)."""
        self.moves, self.preempted, self.news, self.told = [], [], [], {}
        """The moves are (time, pod, source, target)."""
        self._planned = {}
        self.on_decision = self._note
        self.writes.on_removal.append(self._removed)
        self.api.admission.append(lambda new: self.mutate(replace(new, name=_next_name(new))))
        self.api.watch(Pod, self._pod_changed)
        self.put(*manifests)
        for app, most in (budgets or {}).items():
            spec = {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": most}
            self.apply(manifest("PodDisruptionBudget", app, spec=spec))

    def put(self, *manifests):
        # Pods last, as in the order in which the operator's informers finish.
        for each in sorted(manifests, key=lambda each: each["kind"] == "Pod"):
            if each["kind"] != "Pod":
                self.others[each["kind"], name_of(each)] = each
            if each["kind"] == "SchedulingPolicy":
                self.apply(each)
            else:
                self.api.put(record(each, self.now))

    def remove(self, name, kind="Pod"):
        """At once, and with no replacement."""
        if kind != "Pod":
            self.delete(self.others.pop((kind, name)))
        elif name in self.pods:
            self.api.delete(self.pods[name].uid)

    def run(self, seconds=3600, until=lambda: False):
        super().run(seconds, until)
        return self

    def routes(self):
        return [move[1:] for move in self.moves]

    def where(self, name):
        return self.pods[name].node_name or None

    def pending(self):
        return [name for name in self.pods if not self.where(name)]

    def in_use(self):
        return set(filter(None, map(self.where, self.pods)))

    def ready(self, owner):
        """How many of the controller's pods serve."""
        return sum(is_serving(each) for each in self.pods.values() if each.owner and each.owner.name == owner)

    def astray(self):
        """The replacements that are not where they were planned to be."""
        return [
            name for name, node in self._planned.items() if name in self.pods and self.where(name) != node
        ]

    def _note(self, decision):
        if isinstance(decision, EvictionNews):
            self.news.append((decision.pod.name, decision.reason, decision.message))
        elif isinstance(decision, Report):
            self.told[decision.pod.name] = decision.message
        if isinstance(decision, MoveOut) or (isinstance(decision, Evict) and decision.respects_budgets):
            refusal = self.budgets.refusal(decision.pod)
            assert not refusal, f"Berth asked to evict {decision.pod.name}, but {refusal}"
        if self.refusal and isinstance(decision, MoveOut | Evict):
            self.writes.refuse(decision, self.refusal)
        else:
            self.writes.send(decision)

    def _removed(self, removal, old):
        if isinstance(removal, Preempt):
            self.preempted.append(old.name)
        elif isinstance(removal, Evict):
            self.drained.append((self.now, old.name))
        else:
            self.moves.append((self.now, old.name, old.node_name, removal.target))
            self._planned[_next_name(old)] = removal.target

    def _pod_changed(self, old, new):
        if new:
            self.pods[new.name] = new
        else:
            del self.pods[old.name]


def _next_name(old):
    return old.name if keeps_its_name(old) else f"{old.name}+"


class Measured(Fleet):
    """`uses` has the millicores of each pod, and of its replacements. `memory` has their bytes."""

    def __init__(self, uses, *manifests, memory=None, **options):
        super().__init__(*manifests, **options)
        self.uses, self.memory = uses, memory or {}
        self.metrics.use_of = self._use_of

    def watch(self, seconds, every=10):
        for _ in range(seconds // every):
            self.metrics.measure()
            self.run(every)
        return self

    def _use_of(self, pod):
        first_name = pod.name.rstrip("+")
        return self.uses.get(first_name, 0), self.memory.get(first_name, 0)
