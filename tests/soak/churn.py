"""What is done to the soak's cluster: by its users, its administrator and its storage."""

import time
from collections import Counter
from itertools import count
from random import Random

from berth.testing import pod
from tests.soak import load, services
from tests.soak.checker import fields as f
from tests.soak.record import Record
from tests.soak.waves import is_in_a_wave
from tests.support import parts
from tests.support.harness import Cluster
from tests.support.provisioner import provision


class Churn:
    def __init__(self, cluster: Cluster, record: Record, random: Random) -> None:
        self._cluster, self._record, self._random = cluster, record, random
        self.counts = Counter()
        self._serial = count()
        self._tainted: dict[str, float] = {}
        self._outdated: dict[str, float] = {}
        """Like the tainted nodes, each with the time until which it stays so."""
        self._changes_read = 0
        self._gone: set[str] = set()
        self._gangs: set[str] = set()

    def pods(self) -> list[dict]:
        return [each for each in self._record.present("Pod") if not is_in_a_wave(each)]

    def create(self, pods: int) -> None:
        """Some of them are a gang, some want volumes or GPUs, and some succeed pods that have gone."""
        random, made = self._random, list(self._successors())
        if random.random() < 0.7:
            self._gangs.add(gang := self._name("g"))
            made += load.some_gang(random, gang, self._record.has_devices and random.random() < 0.3)
        if random.random() < 0.7:
            claim, kind = self._name("c"), random.choice(["disk", "local"])
            made += [parts.claim(claim, storageClassName=kind), load.some_pod(random, self._name("p"), claim)]
            if kind == "local":
                made.append(load.local_volume(self._name("v"), f"n{random.randrange(load.NODES)}"))
        if self._record.has_devices:
            made += [load.some_claimant(random, self._name("p")) for _ in range(3)]
        plain = pods - sum(each["kind"] == "Pod" for each in made)
        made += [load.some_pod(random, self._name("p")) for _ in range(plain)]
        random.shuffle(made)
        self.counts["created"] += sum(each["kind"] == "Pod" for each in self._cluster.add_many(made))

    def retire(self, pods: list[dict]) -> None:
        """A gang goes as a whole, and the other scheduler's running pods stay."""
        for gang in set(map(f.gang_of, pods)) - {None}:
            self._gangs.discard(gang)
            self._record.retire_gang(gang)
        self._record.retire([p for p in pods if not f.gang_of(p) and (f.is_berths(p) or not f.node_of(p))])

    def tend_volumes(self) -> None:
        claims = self._record.present("Claim")
        if any(f.SELECTED_NODE in f.annotations(c) and "volumeName" not in c["spec"] for c in claims):
            provision(self._cluster)
        for volume in self._record.present("Volume"):
            if volume["status"]["phase"] == "Released" and not f.is_leaving(volume):
                self._record.delete("PersistentVolume", f.name(volume))

    def collect_claims(self) -> None:
        """Deletes those of pods that have gone, as the garbage collector would."""
        if self._record.has_devices:
            for claim in self._record.present("ResourceClaim"):
                if f.owner(claim) in self._gone and not f.is_leaving(claim):
                    self._record.delete("ResourceClaim", f.name(claim))

    def edit_a_policy(self) -> None:
        self.edit(*load.some_edit(self._random))

    def edit(self, kind: str, name: str, spec: dict) -> None:
        self._cluster.patch(kind, name, {"spec": spec})
        self.counts["policy edits"] += 1

    def shuffle_taints(self) -> None:
        self.lift_taints(time.monotonic())
        taint = self._random.choice([load.SICK, load.DRAIN, load.REPLACE])
        # Only a controller's pods have replacements, so that drain goes where they are.
        pods = [p for p in self.pods() if f.node_of(p) and (f.owner(p) or taint != load.REPLACE)]
        if (
            pods
            and len(self._tainted) < 3
            and (node := f.node_of(self._random.choice(pods))) not in self._tainted
        ):
            self.taint(node, taint, self._random.uniform(2, 12))

    def taint(self, node: str, taint: dict, seconds: float = 0) -> None:
        self._tainted[node] = time.monotonic() + seconds
        self._cluster.patch("Node", node, {"spec": {"taints": [*load.permanent_taints(node), taint]}})

    def lift_taints(self, due: float = float("inf")) -> None:
        for node in [node for node, until in self._tainted.items() if until < due]:
            del self._tainted[node]
            self._cluster.patch("Node", node, {"spec": {"taints": load.permanent_taints(node)}})

    def shuffle_labels(self) -> None:
        """Gives the pods of a few nodes a reason to be moved."""
        self.lift_labels(time.monotonic())
        hosts = {f.node_of(pod) for pod in self.pods() if f.has_node_affinity(pod)} - {None, *self._outdated}
        if hosts and len(self._outdated) < 3:
            node = self._random.choice(sorted(hosts))
            self._outdated[node] = time.monotonic() + self._random.uniform(2, 12)
            services.mark_outdated(self._cluster, node)

    def lift_labels(self, due: float = float("inf")) -> None:
        for node in [node for node, until in self._outdated.items() if until < due]:
            del self._outdated[node]
            services.mark_outdated(self._cluster, node, False)

    def start_a_rollout(self) -> None:
        services.roll(self._cluster, *self._random.choice(services.ROLLED))

    def _successors(self):
        """A pod that has gone from a gang or a claim has an even chance of a successor."""
        changes = self._record.of["Pod"].changes[self._changes_read :]
        self._changes_read += len(changes)
        for gone in (change.object for change in changes if change.type == "DELETED"):
            self._gone.add(f.uid(gone))
            gang, claim, succeeded = f.gang_of(gone), f.claim_of(gone), self._random.random() < 0.5
            if succeeded and gang in self._gangs:
                spec = gone["spec"] | {"nodeName": None}
                yield pod(self._name(f"{gang}-m"), labels=f.labels(gone), spec=spec)
            elif succeeded and claim and not gang:
                yield load.some_pod(self._random, self._name("p"), claim)
            elif claim:
                self._record.delete("PersistentVolumeClaim", claim)

    def _name(self, prefix: str) -> str:
        return f"{prefix}{next(self._serial)}"
