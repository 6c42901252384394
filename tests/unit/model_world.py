"""A simulated cluster that answers the engine's requests only when it is told to, and in any order."""

from collections import Counter
from math import inf

from berth.engine.decisions import Bind, Evict, GiveBack, PreBind, Preempt, Report
from berth.engine.scheduler import Scheduler
from berth.engine.settings import Settings
from berth.model.devices.device_claims import DeviceClaim
from berth.model.pods.pod import Pod
from berth.simulated import SimulatedCluster, Timing
from berth.state.reservations import Purpose
from berth.testing import make_cluster
from berth.testing.cluster import record

SETTINGS = Settings(seed=0, gang_wait=20)
REQUESTS = (Bind, PreBind, GiveBack, Preempt, Evict)


def edited(manifest, part, **fields):
    return manifest | {part: manifest.get(part, {}) | fields}


_LONGEST_WAIT = 3 * 3600


class World(SimulatedCluster):
    """No pod becomes ready, and none is replaced, so that pods come only when the test says so."""

    def __init__(self):
        super().__init__(lambda: Scheduler(SETTINGS), Timing(controller=10, start=inf, stop=100))
        self.requests = []
        """Those that are not answered yet."""
        self.promised = {}
        """The node of each pod that the engine has placed and that is not bound yet."""
        self.on_decision = self._hold_requests
        self.api.admission.append(lambda replacement: None)

    def put(self, *manifests):
        for manifest in manifests:
            self.api.put(record(manifest, self.now))

    def pods(self, bound):
        return [each for each in self.api.all(Pod) if bool(each.node_name) == bound]

    def answer(self, request, outcome):
        """`outcome` is done, refused, or lost, which is a timeout after which nothing had happened."""
        if isinstance(request, PreBind | GiveBack):
            # One pod's writes stay in order.
            request = next(
                r for r in self.requests if isinstance(r, PreBind | GiveBack) and r.pod.uid == request.pod.uid
            )
        self.requests.remove(request)
        if outcome == "done":
            self.writes.carry_out(request)
        else:
            self.writes.refuse(request, outcome, in_doubt=outcome == "lost" and isinstance(request, Evict))

    def grant_everything(self):
        """Also lets deadlines pass, until nothing is asked any more. A broken gang always has one."""
        last_request = self.clock.now
        for _ in range(5000):
            if self.step():
                continue
            if self.requests:
                self.answer(self.requests[0], "done")
                last_request = self.clock.now
            elif (due := self.next_due()) < inf and self.clock.now < last_request + _LONGEST_WAIT:
                self.clock.now = due
            else:
                return
        raise AssertionError("the engine does not come to rest")

    def fresh(self, in_flight_as_bound=False):
        """Another engine, which is given the objects as they are now."""
        cluster, rows = make_cluster(settings=SETTINGS), self.scheduler.cluster.reservations
        cluster.now = self.now
        for each in self.api.objects.values():
            if not (in_flight_as_bound and isinstance(each, Pod) and not each.node_name):
                cluster.scheduler.put(each, self.now)
            # No decision tells of a pod that has nothing to write, or whose gang is still getting ready.
            elif node := self.promised.get(each.name) or rows.node_of(each.uid, Purpose.PRE_BIND):
                cluster.scheduler.put(each.on(node), self.now)
        # As the policy's status would have them.
        cluster.scheduler.drains_recorded({"drain": self.scheduler.evictor.awaited("drain")}, self.now)
        return cluster

    def __str__(self):
        scheduler, lines = self.scheduler, []
        for node in scheduler.cluster.nodes:
            lines.append(f"{node.name}: {node.allocatable['cpu']}m {node.taints} cordoned={node.cordoned}")
            lines += (f"  {_described(each)}" for each in scheduler.cluster.pods.on(node.name))
        lines += (
            f"{row.purpose.name} on {row.node}: {row.pod.name}" for row in scheduler.cluster.reservations
        )
        lines += (f"{w.state.name} {_described(w.pod)}: {w.pod.scheduled}" for w in scheduler.queue)
        lines += (f"{each.name}: {each.consumers}" for each in self.api.all(DeviceClaim) if each.allocation)
        return "\n".join(lines)

    def devices_held_for_nobody(self):
        return {each.name for each in self.api.all(DeviceClaim) if each.allocation} - self._claims_in_use()

    def running_claims_by_device(self):
        """A bound pod whose claim has no allocation raises."""
        claims = (self.api.get(DeviceClaim, name, "default") for name in self._claims_in_use())
        return Counter((result.pool, result.device) for each in claims for result in each.allocation.results)

    def _claims_in_use(self):
        return {use.name for each in self.pods(bound=True) for use in each.device_claims}

    def _hold_requests(self, decision):
        if isinstance(decision, Bind | PreBind):
            self.promised[decision.pod.name] = decision.node
        elif isinstance(decision, Report):
            self.promised.pop(decision.pod.name, None)
        if isinstance(decision, REQUESTS):
            self.requests.append(decision)
        else:
            self.writes.carry_out(decision)


def _described(pod):
    spec = pod.spec
    rules = [
        *(t.topology_key for t in spec.pod_terms),
        *["spread"] * len(spec.spread),
        *["port"] * len(spec.host_ports),
    ]
    claims = [use.name for use in (*pod.volumes.claims, *pod.device_claims)]
    traits = [*pod.labels.values(), *rules, *claims]
    return f"{pod.name} {spec.requests.get('cpu')}m priority={spec.priority} {traits}"
