"""An API server's worth of objects around one engine, which answers its requests when told to."""

from collections import Counter

from berth.engine.decisions import Bind, Evict, Fault, GiveBack, PreBind, Preempt, Report, WriteRefused
from berth.engine.settings import Settings
from berth.plugins.writes import Merge
from berth.state.reservations import Purpose
from berth.testing import make_cluster
from berth.testing.cluster import record
from tests.support import parts

SETTINGS = Settings(seed=0, gang_wait=20)
REQUESTS = (Bind, PreBind, GiveBack, Preempt, Evict)


def edited(manifest, part, **fields):
    return manifest | {part: manifest.get(part, {}) | fields}


class World:
    def __init__(self):
        self.cluster = make_cluster(settings=SETTINGS)
        self.objects = {}
        self.requests = []
        """Those that are not answered yet."""
        self.told = {}
        self.promised = {}
        """The node of each pod that the engine has placed and that is not bound yet."""

    def put(self, *manifests):
        for manifest in manifests:
            self.objects[manifest["kind"], manifest["metadata"]["name"]] = manifest
            self.cluster.put(manifest)

    def delete(self, manifest):
        self.cluster.delete(self.objects.pop((manifest["kind"], manifest["metadata"]["name"])))

    def pods(self, bound):
        found = (each for (kind, _), each in self.objects.items() if kind == "Pod")
        return [each for each in found if ("nodeName" in each["spec"]) == bound]

    def step(self):
        """Returns whether the engine had anything to do."""
        decisions = self.cluster.scheduler.step(self.cluster.now)
        for decision in decisions or ():
            if isinstance(decision, Fault):
                raise decision.error
            if isinstance(decision, REQUESTS):
                self.requests.append(decision)
            if isinstance(decision, Bind | PreBind):
                self.promised[decision.pod.name] = decision.node
            elif isinstance(decision, Report):
                self.told[decision.pod.name] = decision.message
                self.promised.pop(decision.pod.name, None)
                self._write(decision)
        return decisions is not None

    def answer(self, request, outcome):
        """`outcome` is done, refused, or lost, which is a timeout after which nothing had happened."""
        if isinstance(request, PreBind | GiveBack):
            # One pod's writes stay in order.
            request = next(
                r for r in self.requests if isinstance(r, PreBind | GiveBack) and r.pod.uid == request.pod.uid
            )
        self.requests.remove(request)
        scheduler, now, done = self.cluster.scheduler, self.cluster.now, outcome == "done"
        known = self.objects.get(("Pod", request.pod.name))
        match request:
            case Bind() if done and known:
                self.put(edited(known, "spec", nodeName=request.node))
            case Bind():
                scheduler.bind_failed(request.pod.uid, outcome, now)
            case PreBind() if (
                done and self._bind_claims(request) and all(map(self._allocate, request.patches))
            ):
                scheduler.pre_bind_ended(request, None, now)
            case PreBind():
                scheduler.pre_bind_ended(request, WriteRefused(outcome), now)
            case GiveBack():
                for patch in request.patches if done else ():
                    self._allocate(patch)
            case Preempt():
                for victim in request.victims:
                    if done:
                        self._terminate(victim.name, "PreemptionByScheduler")
                    else:
                        scheduler.removal_ended(request, victim.uid, outcome, False, now)
            case Evict():
                scheduler.removal_ended(
                    request, request.pod.uid, None if done else outcome, outcome == "lost", now
                )
                if done:
                    self._terminate(request.pod.name, "EvictionByEvictionAPI")

    def settle(self):
        """Grants everything, ends what is terminating, and lets every deadline pass."""
        for _ in range(2000):
            ending = [each for each in self.pods(bound=True) if "deletionTimestamp" in each["metadata"]]
            if self.step():
                continue
            if self.requests:
                self.answer(self.requests[0], "done")
            elif stale := self._used_by_ended_pods():
                self._free(stale[0])
            elif ending:
                self.delete(ending[0])
            elif (due := self.cluster.scheduler.next_due()) is not None:
                self.cluster.now = max(due, self.cluster.now)
            else:
                return
        raise AssertionError("the engine does not come to rest")

    def fresh(self, in_flight_as_bound=False):
        """Another engine, which is given the objects as they are now."""
        cluster = make_cluster(settings=SETTINGS)
        cluster.now, rows = self.cluster.now, self.cluster.scheduler.cluster.reservations
        for (kind, name), each in self.objects.items():
            if in_flight_as_bound and kind == "Pod" and "nodeName" not in each["spec"]:
                # No decision tells of a pod that has nothing to write, or whose gang is still getting ready.
                if node := self.promised.get(name) or rows.node_of(record(each).uid, Purpose.PRE_BIND):
                    cluster.put(edited(each, "spec", nodeName=node))
            else:
                cluster.put(each)
        # As the policy's status would have them.
        cluster.scheduler.drains_recorded(
            {"drain": self.cluster.scheduler.evictor.awaited("drain")}, cluster.now
        )
        return cluster

    def __str__(self):
        scheduler, lines = self.cluster.scheduler, []
        for node in scheduler.cluster.nodes:
            lines.append(f"{node.name}: {node.allocatable['cpu']}m {node.taints} cordoned={node.cordoned}")
            lines += (f"  {_described(each)}" for each in scheduler.cluster.pods.on(node.name))
        lines += (
            f"{row.purpose.name} on {row.node}: {row.pod.name}" for row in scheduler.cluster.reservations
        )
        lines += (f"{w.state.name} {_described(w.pod)}: {self.told.get(w.pod.name)}" for w in scheduler.queue)
        lines += (f"{name}: {status}" for name, status in self._claims().items() if status)
        return "\n".join(lines)

    def devices_held_for_nobody(self):
        used = {
            use["resourceClaimName"]
            for each in self.pods(bound=True)
            for use in each["spec"].get("resourceClaims", ())
        }
        return {name for name, status in self._claims().items() if status.get("allocation")} - used

    def running_claims_by_device(self):
        """A bound pod whose claim has no allocation raises."""
        used = {
            use["resourceClaimName"]
            for each in self.pods(bound=True)
            for use in each["spec"].get("resourceClaims", ())
        }
        results = (
            result for name in used for result in self._claims()[name]["allocation"]["devices"]["results"]
        )
        return Counter((result["pool"], result["device"]) for result in results)

    def _claims(self):
        return {
            name: each.get("status", {})
            for (kind, name), each in self.objects.items()
            if kind == "ResourceClaim"
        }

    def _used_by_ended_pods(self):
        claims = self._claims().items()
        return [
            name
            for name, status in claims
            if any(("Pod", c["name"]) not in self.objects for c in status.get("reservedFor", ()))
        ]

    def _free(self, name):
        """As the resource claim controller does."""
        status = self._claims()[name]
        left = [each for each in status["reservedFor"] if ("Pod", each["name"]) in self.objects]
        self._set_status(name, status | {"reservedFor": left} if left else {})

    def _allocate(self, patch):
        """As the API server does for a ResourceClaim. Returns whether the write was accepted."""
        name, new = patch.target.name, patch.body.get("status")
        if new is None:
            return True
        old = self._claims()[name]
        if not isinstance(patch, Merge):
            if patch.target.resource_version == self.objects["ResourceClaim", name]["metadata"].get(
                "resourceVersion"
            ):
                self._set_status(name, {key: value for key, value in (old | new).items() if value})
            return True
        allocation = old.get("allocation") or new.get("allocation")
        if allocation is None or new.get("allocation", allocation) != allocation:
            return False
        consumers = {each["uid"]: each for each in (*old.get("reservedFor", ()), *new["reservedFor"])}
        self._set_status(name, {"allocation": allocation, "reservedFor": list(consumers.values())})
        return True

    def _set_status(self, name, status):
        known = self.objects["ResourceClaim", name]
        version = str(int(known["metadata"].get("resourceVersion", 0)) + 1)
        self.put(edited(known, "metadata", resourceVersion=version) | {"status": status})

    def _write(self, report):
        if (known := self.objects.get(("Pod", report.pod.name))) and "nodeName" not in known["spec"]:
            condition = {
                "type": "PodScheduled",
                "status": "False",
                "reason": report.reason,
                "message": report.message,
            }
            nomination = {} if report.nominated_node is None else {"nominatedNodeName": report.nominated_node}
            self.put(edited(known, "status", conditions=[condition], **nomination))

    def _terminate(self, name, reason):
        if (known := self.objects.get(("Pod", name))) and "nodeName" in known["spec"]:
            marks = [{"type": "DisruptionTarget", "status": "True", "reason": reason}]
            self.put(parts.terminating(edited(known, "status", conditions=marks)))
        elif known:
            self.delete(known)

    def _bind_claims(self, request):
        for claim, volume in parts.promised(request).items():
            known, wanting = (
                self.objects["PersistentVolume", volume],
                self.objects["PersistentVolumeClaim", claim],
            )
            if "claimRef" in known["spec"] or "volumeName" in wanting["spec"]:
                return False
            self.put(edited(known, "spec", claimRef={"namespace": "default", "name": claim}))
            self.put(parts.claim(claim, bound_to=volume))
        return True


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
