"""Seeded random objects from a world so small that they keep getting in each other's way."""

from berth.model.nodes.node import HOSTNAME, ZONE
from berth.testing import node, pod
from tests.support import parts

NODES = [f"n{i}" for i in range(5)]
CLAIMS = ["c0", "c1", "c2"]


def maybe(random, chance, value):
    return value if random.random() < chance else type(value)()


def some_labels(random):
    return {"app": random.choice("xy")}


def some_node(random, name=None):
    return node(
        name or random.choice(NODES),
        cpu=random.choice([2, 4]),
        pods=random.choice([3, 9]),
        labels=maybe(random, 0.8, {ZONE: random.choice("ab")}),
        taints=maybe(random, 0.3, [random.choice(["t:NoSchedule", "t:PreferNoSchedule"])]),
        cordoned=random.random() < 0.1,
        images=maybe(random, 0.3, {"pause:latest": 500 * 2**20}),
    )


def some_spec(random):
    key = random.choice([HOSTNAME, ZONE])
    term = parts.term(
        some_labels(random), key, **maybe(random, 0.3, {"namespaceSelector": {"matchLabels": {"t": "1"}}})
    )
    preferred = {parts.PREFERRED: [{"weight": 7, "podAffinityTerm": term}]}
    options = [
        parts.near(term),
        parts.apart(term),
        {"affinity": {random.choice(["podAffinity", "podAntiAffinity"]): preferred}},
        parts.spread(
            some_labels(random),
            key,
            whenUnsatisfiable=random.choice(["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"]),
            nodeTaintsPolicy=random.choice(["Honor", "Ignore"]),
            minDomains=random.choice([1, 2]),
        ),
        {"nodeSelector": {ZONE: random.choice("ab")}},
        {"tolerations": [{"key": "t", "operator": "Exists"}]},
        {"initContainers": [parts.container("s", sidecar=True, port={"hostPort": 80})]},
        parts.mounting(random.choice(CLAIMS)),
    ]
    return {
        key: value for option in random.sample(options, random.randint(0, 2)) for key, value in option.items()
    }


def some_pod(random, name, on=None, priorities=(0,)):
    return pod(
        name,
        on=on,
        cpu=random.choice([0, 1, 2]),
        namespace=random.choice(["default", "default", "other"]),
        labels=some_labels(random),
        priority=random.choice(priorities),
        spec=some_spec(random),
    )


def some_object(random):
    name = random.choice(CLAIMS)
    attachment = {
        "attacher": "csi.example.com",
        "nodeName": random.choice(NODES),
        "source": {"persistentVolumeName": name},
    }
    return random.choice(
        [
            parts.manifest(
                "Namespace", random.choice(["default", "other"]), labels={"t": random.choice("12")}
            ),
            parts.manifest("Service", "s", spec={"selector": some_labels(random)}),
            parts.claim(name, bound_to=name, mode=random.choice(["ReadWriteOnce", "ReadWriteOncePod"])),
            parts.claim(name, bound_to=name),
            parts.volume(name, on=maybe(random, 0.3, random.choice(NODES))),
            parts.volume(name, labels=maybe(random, 0.5, {ZONE: random.choice("ab")})),
            parts.attach_limit(random.choice(NODES), random.randint(0, 1)),
            parts.manifest("VolumeAttachment", name, spec=attachment),
        ]
    )


class Churn:
    """Makes one random change after another to a `MemoryCluster`, and remembers what it holds."""

    def __init__(self, cluster, random, priorities=(0,)):
        self.cluster, self.random, self.priorities = cluster, random, priorities
        self.objects = {}
        self.made = 0

    def put(self, manifest):
        self.objects[manifest["kind"], manifest["metadata"]["name"]] = manifest
        self.cluster.put(manifest)

    def new_pod(self, on=None):
        self.made += 1
        return some_pod(self.random, f"p{self.made}", on, self.priorities)

    def change(self):
        random = self.random
        action = random.choice(["node", "node", "object", "object", "placed", "edit", "delete", "delete"])
        placed = [m for m in self.objects.values() if m["kind"] == "Pod" and "nodeName" in m["spec"]]
        if action == "node":
            self.put(some_node(random))
        elif action == "object":
            self.put(some_object(random))
        elif action == "placed":
            self.put(self.new_pod(on=random.choice(NODES)))
        elif action == "edit" and placed:
            old = random.choice(placed)
            relabelled = {**old, "metadata": {**old["metadata"], "labels": some_labels(random)}}
            resized = {
                **old,
                "spec": {**old["spec"], "containers": [parts.container(cpu=random.choice("012"))]},
            }
            self.put(random.choice([relabelled, resized, parts.terminating(old)]))
        elif action == "delete" and self.objects:
            self.cluster.delete(self.objects.pop(random.choice(list(self.objects))))
