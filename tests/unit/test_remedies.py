import re
from copy import deepcopy
from random import Random

import pytest

from berth.engine.hooks.filtering import assess
from berth.engine.hooks.remedies import find_remedies
from berth.model.gangs.gang import GANG_LABEL
from berth.model.nodes.node import HOSTNAME, ZONE
from berth.model.values.quantity import nanos
from berth.plugins import Plugin
from berth.testing import make_cluster, node, pod, policy
from berth.testing.cluster import record
from tests.support.churn import CLAIMS, NODES, Churn, some_node, some_pod
from tests.support.parts import REQUIRED, apart, claim, mounting, pod_group, spread, term, volume

WEB = {"app": "web"}
DEAD = node("dead", taints=["node.kubernetes.io/unreachable:NoSchedule"])


@pytest.mark.parametrize(
    ("objects", "waiter", "remedy"),
    [
        (
            [node("gpu-6"), node("gpu-7"), pod("x", on="gpu-6", cpu=4), pod("y", on="gpu-7", cpu="2300m")],
            pod("p", cpu=2),
            "gpu-7 needs 300m more cpu.",
        ),
        (
            [node(f"n{i}", taints=["dedicated=secret:NoSchedule"]) for i in range(12)],
            pod("p"),
            "tolerate the taint `dedicated` to open 12 nodes.",
        ),
        (
            [node("a", labels={"zone": "us-east-2"}), node("b", labels={"zone": "eu-west-1"})],
            pod("p", spec={"nodeSelector": {"zone": "eu-west1"}}),
            "no node has the label `zone=eu-west1`; did you mean `eu-west-1`?",
        ),
        (
            [node("a", labels={ZONE: "x"})],
            pod("p", spec={"nodeSelector": {"zone": "x"}}),
            f"no node has the label `zone=x`; did you mean `{ZONE}=x`?",
        ),
        (
            [
                *(
                    node(f"{zone}{i}", labels={ZONE: zone}, cordoned=zone == "a")
                    for zone in "ab"
                    for i in (1, 2)
                ),
                claim("data", bound_to="v"),
                volume("v", labels={ZONE: "a"}),
            ],
            pod("p", spec=mounting("data")),
            "its volume is in zone a, where every node is cordoned: uncordon a1.",
        ),
        (
            [node("a", cpu=4), node("b", cpu=8)],
            pod("p", cpu=9),
            "no node is large enough: b needs 1 more cpu.",
        ),
        (
            [node("a"), node("b", pods=0, cordoned=True), pod("x", on="a", labels=WEB)],
            pod("p", labels=WEB, spec=spread(WEB)),
            "give its spread over `kubernetes.io/hostname` maxSkew: 2 to open a.",
        ),
        (
            [
                node("a"),
                pod("secret", on="a", namespace="other", spec=apart(term(WEB, namespaceSelector={}))),
            ],
            pod("p", labels=WEB),
            "move 1 pod, whose anti-affinity keeps it off a.",
        ),
        (
            [node("a"), policy("gpu", nodeSelector={"matchLabels": {"pool": "gpu"}})],
            pod("p"),
            "widen the nodeSelector of SchedulingPolicy gpu to a.",
        ),
        ([node("a")], pod("p", spec=mounting("data")), "create it."),
        ([DEAD], pod("p"), "repair dead, which is tainted unreachable."),
        ([DEAD, node("a", taints=["x:NoSchedule"])], pod("p"), "tolerate the taint `x` to open a."),
    ],
)
def test_the_event_ends_with_the_nearest_remedy(objects, waiter, remedy):
    assert make_cluster(*objects).schedule(waiter).message.partition(". Nearest: ")[2] == remedy


def test_the_remedy_survives_the_size_limit():
    wanted = {f"example.com/device-number-{i}": 1 for i in range(60)}
    message = make_cluster(node("a")).schedule(pod("p", resources=wanted)).message
    assert len(message.encode()) <= 1024
    assert " ... Nearest: no node is large enough: a needs 1 more example.com/device-number-0" in message


def test_small_changes_do_not_rewrite_the_remedy():
    cluster = make_cluster(
        node("a"), node("b", labels={"x": "y"}), pod("x", on="a", cpu=4), pod("y", on="b", cpu=3)
    )
    first = cluster.schedule(pod("p", cpu=2)).message
    cluster.put(pod("y", on="b", cpu="2900m"))
    assert cluster.run() == []
    cluster.scheduler.queue.wake(record(pod("p")).uid)
    assert cluster.schedule(pod("twin", cpu=2)).message == first.replace("1 more", "900m more")
    cluster.put(pod("y", on="b", cpu="2800m"))
    assert cluster.schedule(pod("triplet", cpu=2)).message == first.replace("1 more", "900m more")


def test_remedies_wait_for_pods_that_are_ready_and_then_all_come():
    cluster = make_cluster(node("a"), *(pod(f"big{i}", cpu=5 + i) for i in range(3)), pod("small"))
    order = [(d.pod.name, "Nearest" in getattr(d, "message", "")) for d in cluster.run()]
    assert order[:4] == [("big0", True), ("big1", False), ("big2", False), ("small", False)]
    assert order[4:] == [("big1", True), ("big2", True)]


def apply(fix, waiter, host, objects):
    """Does to the manifests what a person would on reading the fix."""
    spec = waiter["spec"]
    match fix.kind:
        case "add resources":
            room = host["status"]["allocatable"]
            for name, more in fix.subject.items():
                room[name] = f"{nanos(room.get(name, 0)) + more * (10**6 if name == 'cpu' else 10**9)}n"
        case "uncordon":
            host["spec"]["unschedulable"] = False
        case "tolerate":
            spec["tolerations"] = spec.get("tolerations", []) + [
                {"key": k, "operator": "Exists"} for k in fix.subject
            ]
        case "drop label":
            del spec["nodeSelector"][fix.subject.key]
        case "correct label":
            del spec["nodeSelector"][fix.subject[0].key]
            spec["nodeSelector"][fix.subject[1]] = fix.subject[2]
        case "move port":
            spec["initContainers"][0]["ports"][0]["hostPort"] = 9999
        case "ease spread":
            index, eased = fix.subject
            change = (
                {"maxSkew": eased.max_skew} if eased.required else {"whenUnsatisfiable": "ScheduleAnyway"}
            )
            spec["topologySpreadConstraints"][index] |= change
        case "soften affinity":
            del spec["affinity"]["podAffinity" if fix.subject else "podAntiAffinity"][REQUIRED]
        case "remove pods":
            objects[:] = [each for each in objects if record(each).uid not in fix.subject]


def test_a_pod_fits_once_any_of_its_remedies_is_applied():
    applied = set()
    for seed in range(25):
        random, cluster = Random(seed), make_cluster()
        churn = Churn(cluster, random)
        for name in NODES[: 2 + seed % 3]:
            churn.put(some_node(random, name))
        for _ in range(8):
            churn.put(churn.new_pod(on=random.choice(NODES[:3])))
            churn.change()
        state, profile = cluster.scheduler.cluster, cluster.scheduler.profile
        for _ in range(12):
            waiter = churn.new_pod()
            if random.random() < 0.1:
                waiter["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "n01"}
            verdict = assess(record(waiter), profile, state)
            remedies = (
                [] if verdict.feasible.any() else find_remedies(record(waiter), profile, state, verdict, 5)
            )
            for remedy in (remedy for remedy in remedies if remedy.node):
                edited, objects = deepcopy((waiter, list(churn.objects.values())))
                host = next(
                    each
                    for each in objects
                    if (each["kind"], each["metadata"]["name"]) == ("Node", remedy.node)
                )
                for fix in remedy.fixes:
                    apply(fix, edited, host, objects)
                    applied.add(fix.kind)
                assert remedy.node not in make_cluster(*objects).assess(edited).reasons, (
                    seed,
                    remedy.message,
                )
    assert len(applied) == 9


class Frozen(Plugin):
    def precheck(self, pod, cluster):
        return "the team's budget is spent" if pod.labels.get("app") == "x" else None


def test_a_gang_fits_once_it_has_the_nodes_that_it_was_told_would_do():
    told = 0
    for seed in range(150):
        random = Random(seed)
        nodes = {name: some_node(random, name) for name in NODES[: random.randint(1, 3)]}
        running = [some_pod(random, f"p{i}", on=random.choice([*nodes])) for i in range(3)]
        member, size = some_pod(random, "m"), random.randint(2, 6)
        labels = member["metadata"]["labels"] | {GANG_LABEL: "g"}
        gang = [member | {"metadata": {"name": f"m{i}", "labels": labels}} for i in range(size)]
        storage = [each for name in CLAIMS for each in (claim(name, bound_to=name), volume(name, on="n0"))]
        objects = [*running, *storage, pod_group("g", size, random.choice([None, ZONE])), *gang]
        plugins = [Frozen()] * (seed % 3 == 0)
        messages = (
            getattr(d, "message", "") for d in make_cluster(*nodes.values(), *objects, plugins=plugins).run()
        )
        if advice := re.search(r"(\d+) more nodes? like (\w+) would do", " ".join(messages)):
            told += 1
            copies = [deepcopy(nodes[advice[2]]) for _ in range(int(advice[1]))]
            for number, copy in enumerate(copies):
                copy["metadata"]["name"] = copy["metadata"]["labels"][HOSTNAME] = f"new{number}"
            assert len(make_cluster(*nodes.values(), *copies, *objects, plugins=plugins).binds()) == size, (
                seed
            )
    assert told >= 20
