"""The soak's cluster, and the pods, gangs, policies and Queues that it is given."""

from random import Random

from berth.testing import node, pod, policy
from tests.soak.checker.fields import GANG
from tests.soak.checker.fit import PERMANENT_TAINT, SPARE_TAINT
from tests.support import devices, parts

NODES = 60
SICK = {"key": "sick", "effect": "NoExecute"}
DRAIN = {"key": "drain", "effect": "NoSchedule"}
REPLACE = {"key": "replace", "effect": "NoSchedule"}
"""A drain with the default settings. That for `DRAIN` does not wait for room."""
BRISK = {"terminationGracePeriodSeconds": 0, "automountServiceAccountToken": False}
EXEMPTIONS = ["Unmanaged", "LocalStorage", "GangMembers", "DoNotDisrupt"]
CONFINED = {"team": "red"}
"""The labels of the pods that the SchedulingPolicy chooses."""
_TEMPLATES = {"one": 1, "two": 2}
"""How many GPUs each asks for."""
_SHARED = [f"shared{index}" for index in range(8)]
TEAMS = {"vision": (40, 56), "speech": (24, None), "search": (16, 16)}
"""Each Queue's guarantee and limit, in CPUs. A tenth of the pods are in each, and the rest in none."""
SPARE = {"key": SPARE_TAINT, "effect": "NoSchedule"}


def queue(name: str, guaranteed: int = 0, limit: int | None = None) -> dict:
    """It chooses by a pod's label, since the soak has one namespace."""
    selectors = {"namespaceSelector": {}, "podSelector": {"matchLabels": {"queue": name}}}
    return parts.team(name, guaranteed and {"cpu": guaranteed}, limit and {"cpu": limit}, **selectors)[1]


def in_queue(name: str, *pods: dict) -> list[dict]:
    for each in pods:
        each["metadata"]["labels"] = each["metadata"].get("labels", {}) | {"queue": name}
    return list(pods)


def permanent_taints(name: str) -> list[dict]:
    return [{"key": PERMANENT_TAINT, "effect": "NoSchedule"}] * (int(name[1:]) % 6 == 0)


def storage_classes() -> list[dict]:
    """Volumes of `disk` are made on demand, and those of `local` exist beforehand."""
    return [parts.storage_class("disk"), parts.storage_class("local", "kubernetes.io/no-provisioner")]


def local_volume(name: str, host: str) -> dict:
    return parts.volume(name, on=host, storageClassName="local") | {"status": None}


def gpu_class() -> dict:
    return devices.device_class(devices.CLASS, f"device.attributes['{devices.DRIVER}'].healthy")


def gpu_slice(host: str, count: int) -> dict:
    """Besides `count` GPUs, it has one that the class does not select."""
    broken = devices.device("broken", {"healthy": False})
    return devices.resource_slice(host, [*devices.gpus(count, {"healthy": True}), broken])


def device_furniture():
    """Too few GPUs for a crowded cluster's pods."""
    yield gpu_class()
    yield from (gpu_slice(f"n{index}", 2 + index % 3) for index in range(1, NODES, 4))
    yield from (
        devices.claim_template(name, devices.request(count=size)) for name, size in _TEMPLATES.items()
    )
    yield from map(devices.resource_claim, _SHARED)
    trainer = pod("trainer", cpu=1, spec=BRISK | devices.claiming(templates=["one"]))
    yield parts.workload("ReplicaSet", "trainer", 6, trainer)


def some_claimant(random: Random, name: str) -> dict:
    made = some_pod(random, name)
    shared, own = (
        devices.claiming(random.choice(_SHARED)),
        devices.claiming(templates=[random.choice(list(_TEMPLATES))]),
    )
    made["spec"] |= shared if random.random() < 0.3 else own
    return made


def budget(app: str, least: int) -> dict:
    spec = {"minAvailable": least, "selector": {"matchLabels": {"app": app}}}
    return parts.manifest("PodDisruptionBudget", app, spec=spec)


def furniture():
    for index in range(NODES):
        name, labels = f"n{index}", {"pool": "abc"[index % 3], "rack": f"r{index // 10}"}
        yield node(name, cpu=8, labels=labels, taints=permanent_taints(name))
        if index % 4 == 0:
            yield pod(f"foreign{index}", cpu=1, on=name, scheduler="absent", priority=5, spec=BRISK)
    yield from storage_classes()
    yield policy(
        "confined", podSelector={"matchLabels": CONFINED}, nodeSelector={"matchLabels": {"pool": "a"}}
    )
    yield parts.drain(
        "drain", DRAIN["key"], alsoEvict=["Unmanaged"], requireReplacement=False, maxPerMinute=1200
    )
    yield parts.drain("replace", REPLACE["key"], maxPerMinute=1200)
    yield from (queue(name, *amounts) for name, amounts in TEAMS.items())
    yield queue("latecomer", 8)
    yield queue("guest")
    yield from _replica_sets()


def _replica_sets():
    """Each has six pods, and a budget says how many must stay."""
    for app, least, spec in (
        ("web", 5, {}),
        ("api", 4, {"terminationGracePeriodSeconds": 30}),
        ("spread", 5, parts.apart(parts.term({"app": "spread"}))),
        ("pooled", 3, {"nodeSelector": {"rack": "r1"}}),
        ("frozen", 6, {}),
        ("loose", None, {"nodeSelector": {"rack": "r2", "pool": "b"}}),
        ("pinned", None, {"nodeSelector": {"kubernetes.io/hostname": "n1"}}),
    ):
        yield parts.workload("ReplicaSet", app, 6, pod(app, cpu=1, spec=BRISK | spec))
        if least:
            yield budget(app, least)


def some_edit(random: Random) -> tuple[str, str, dict]:
    """A policy's kind and name, and a patch for its spec."""
    pool = {"matchLabels": {"pool": random.choice("abc")}}
    also = ["Unmanaged"] * (random.random() < 0.8) + random.sample(EXEMPTIONS[1:], random.randint(0, 2))
    goals = ["Repair", *random.sample(["MakeRoom", "Consolidate"], random.randint(0, 2))]
    return random.choice(
        [
            ("RebalancePolicy", "tidy", {"goals": goals}),
            ("SchedulingPolicy", "confined", {"nodeSelector": pool}),
            ("SchedulingPolicy", "confined", {"preemption": {"enabled": random.random() < 0.5}}),
            ("EvictionPolicy", "drain", {"alsoEvict": also}),
            ("EvictionPolicy", "drain", {"taints": [DRAIN | {"afterSeconds": random.choice([0, 0, 6])}]}),
            ("EvictionPolicy", "drain", {"respectDisruptionBudgets": random.random() < 0.7}),
            ("EvictionPolicy", random.choice(["drain", "replace"]), {"dryRun": random.random() < 0.3}),
        ]
    )


def some_pod(random: Random, name: str, claim: str | None = None) -> dict:
    made = _some_template(random, name, f"app{random.randrange(40)}")
    if claim:
        made["spec"] |= parts.mounting(claim)
    elif random.random() < 0.05:
        made["spec"]["volumes"] = [{"name": "scratch", "emptyDir": {}}]
    if random.random() < 0.05:
        made["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    if random.random() < 0.004:
        made["spec"]["schedulerName"] = "absent"
    return made


def some_gang(random: Random, name: str, with_devices: bool) -> list[dict]:
    """Its PodGroup, members and claims. One in ten lacks a member, and three in ten have one to spare."""
    least, template = random.randint(2, 5), _some_template(random, name, name)
    size = least + random.choice([-1] + [0] * 6 + [1] * 3)
    mixed = random.random() < 0.4
    if with_devices:
        template["spec"] |= devices.claiming(templates=["one"])
    mounts = random.random() < 0.15
    made = [parts.pod_group(name, least, "rack" if random.random() < 0.3 else None)]
    for member in (f"{name}-{index}" for index in range(size)):
        spec = dict(template["spec"])
        if mixed:
            spec["containers"] = [parts.container(cpu=random.choice("124"))]
        if mounts:
            spec |= parts.mounting(member)
            made.append(parts.claim(member))
        made.append(pod(member, labels=template["metadata"]["labels"] | {GANG: name}, spec=spec))
    return made


def _some_template(random: Random, name: str, app: str) -> dict:
    port = {"hostPort": 80} if random.random() < 0.03 else None
    tolerations = [
        parts.tolerating(PERMANENT_TAINT, effect="NoSchedule"),
        parts.tolerating(DRAIN["key"], effect="NoSchedule"),
        parts.tolerating(SICK["key"], random.choice([None, 1, 6, 6000])),
    ]
    spec = BRISK | {
        "containers": [parts.container(cpu=random.choice("1112"), port=port)],
        "tolerations": random.sample(tolerations, random.randint(0, 2)),
    }
    if random.random() < 0.1:
        spec["terminationGracePeriodSeconds"] = 30
    if random.random() < 0.2:
        spec["nodeSelector"] = {"pool": random.choice("abc")}
    if random.random() < 0.15:
        spec |= parts.apart(parts.term({"app": app}))
    labels = {"app": app} | (CONFINED if random.random() < 0.1 else {})
    if random.random() < 0.1 * len(TEAMS):
        labels["queue"] = random.choice(list(TEAMS))
    return pod(name, labels=labels, spec=spec, priority=random.choice([0] * 8 + [5, 9]))
