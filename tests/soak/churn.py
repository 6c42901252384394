"""The soak's cluster, its pods, and what is done to them."""

import time
from random import Random

from berth.sandbox import Refused
from berth.testing import node, pod
from tests import parts
from tests.e2e.harness import Cluster

NODES = 60
_PERMANENT = {"key": "dedicated", "effect": "NoSchedule"}
_PASSING = ({"key": "sick", "effect": "NoExecute"}, {"key": "drain", "effect": "NoSchedule"})


def permanent_taints(index):
    return [_PERMANENT] if index % 6 == 0 else []


def furnish(cluster: Cluster) -> None:
    cluster.add_many(
        node(f"n{i}", cpu=8, labels={"pool": "abc"[i % 3]}, taints=permanent_taints(i)) for i in range(NODES)
    )
    cluster.add(parts.drain(key="drain", alsoEvict=["Unmanaged"], requireReplacement=True, maxPerMinute=600))


def some_pod(random: Random, name: str):
    labels = {"app": f"app{random.randrange(40)}"}
    container = parts.container(
        cpu=random.choice("1112"), port={"hostPort": 80} if random.random() < 0.03 else None
    )
    spec = {
        "containers": [container],
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
    }
    spec["tolerations"] = random.sample(
        [
            parts.tolerating("dedicated", effect="NoSchedule"),
            parts.tolerating("drain", effect="NoSchedule"),
            parts.tolerating("sick", random.choice([None, 1, 6, 600])),
        ],
        random.randint(0, 2),
    )
    if random.random() < 0.2:
        spec["nodeSelector"] = {"pool": random.choice("abc")}
    if random.random() < 0.15:
        spec |= parts.apart(parts.term(labels))
    scheduler = "absent" if random.random() < 0.002 else "berth"
    return pod(name, labels=labels, spec=spec, scheduler=scheduler, priority=random.choice([0] * 8 + [5, 9]))


class Churn:
    def __init__(self, cluster: Cluster, random: Random) -> None:
        self._cluster, self._random = cluster, random
        self.created, self.retired = 0, set()
        self._tainted: dict[int, float] = {}

    def create(self, count: int) -> None:
        names = [f"p{self.created + i}" for i in range(count)]
        self._cluster.add_many([some_pod(self._random, name) for name in names])
        self.created += count

    def retire(self, names: list[str]) -> None:
        for name in names:
            try:
                self._cluster.delete("Pod", name, grace=0)
                self.retired.add(name)
            except Refused as refusal:
                if refusal.status != 404:
                    raise

    def shuffle_taints(self) -> None:
        for index in [index for index, until in self._tainted.items() if until < time.monotonic()]:
            del self._tainted[index]
            self._taint(index, [])
        index = self._random.randrange(NODES)
        if len(self._tainted) < 2 and index not in self._tainted:
            self._tainted[index] = time.monotonic() + self._random.uniform(2, 12)
            self._taint(index, [self._random.choice(_PASSING)])

    def _taint(self, index: int, passing: list) -> None:
        self._cluster.patch("Node", f"n{index}", {"spec": {"taints": permanent_taints(index) + passing}})
