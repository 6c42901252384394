"""Judges a soak from the API server's record alone. It uses nothing of Berth's.

Nodes' labels and the taint `dedicated` never change, and only Berth binds, so those constraints and the
ones between pods must hold at the moment of each Binding, however stale Berth's view was.
"""

from collections import Counter, defaultdict

from tests.recorder import Change

SLACK = 3.0
"""Seconds. Timestamps are whole seconds, and a request takes a moment after its last check."""
RECENT = 90.0
"""How long a decision may take to land, through faults and retries."""


def cpu(pod):
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def ports(pod):
    return {port["hostPort"] for port in pod["spec"]["containers"][0].get("ports", ())}


def toleration(pod, key):
    return next((each for each in pod["spec"].get("tolerations", ()) if each.get("key") == key), None)


def shuns(pod, other):
    terms = (
        pod["spec"]
        .get("affinity", {})
        .get("podAntiAffinity", {})
        .get("requiredDuringSchedulingIgnoredDuringExecution", ())
    )
    return any(
        term["labelSelector"]["matchLabels"].items() <= other["metadata"]["labels"].items() for term in terms
    )


def obstacles(pod, node, neighbours, taints):
    if cpu(pod) + sum(map(cpu, neighbours)) > int(node["status"]["allocatable"]["cpu"]):
        yield "the node is overcommitted"
    if not pod["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items():
        yield "its node selector fails"
    if any(
        taint["key"] in taints and not toleration(pod, taint["key"])
        for taint in node["spec"].get("taints", ())
    ):
        yield "it does not tolerate a taint"
    if any(ports(pod) & ports(other) for other in neighbours):
        yield "its port is taken"
    if any(shuns(pod, other) or shuns(other, pod) for other in neighbours):
        yield "anti-affinity fails"


def wrong_preemptions(events, pod_changes):
    """Each Preempted event names the pod that it made room for."""
    priority = {c.object["metadata"]["uid"]: c.object["spec"].get("priority", 0) for c in pod_changes}
    return [
        f"{event['involvedObject']['name']}: its preemptor did not outrank it"
        for event in events
        if priority[event["message"].split()[3]] <= priority[event["involvedObject"]["uid"]]
    ]


def stranded(pods, nodes):
    """Pending pods of Berth's that fit somewhere now."""
    placed = defaultdict(list)
    for pod in pods:
        placed[pod["spec"].get("nodeName")].append(pod)
    return [
        pod["metadata"]["name"]
        for pod in placed[None]
        if pod["spec"]["schedulerName"] == "berth"
        and any(
            not any(obstacles(pod, n, placed[n["metadata"]["name"]], {"dedicated", "sick", "drain"}))
            for n in nodes
        )
    ]


class Replay:
    def __init__(self, pod_changes: list[Change], node_changes: list[Change], retired: set[str]) -> None:
        """`retired` are the pods that the soak deleted itself."""
        self.problems, self.counts = [], Counter()
        self._nodes, self._on, self._retired = {}, defaultdict(dict), retired
        self._tainted, self._lifted, self._bound_at = {}, {}, {}
        self._waiting, self._last_waited = {}, {}
        for change in sorted(pod_changes + node_changes, key=lambda change: change.version):
            (self._pod if "containers" in change.object["spec"] else self._node)(change)

    def _node(self, change):
        name, keys = (
            change.object["metadata"]["name"],
            {t["key"] for t in change.object["spec"].get("taints", ())},
        )
        had = {t["key"] for t in self._nodes.get(name, {"spec": {}})["spec"].get("taints", ())}
        self._tainted |= {(name, key): change.at for key in keys - had}
        self._lifted |= {(name, key): change.at for key in had - keys}
        self._nodes[name] = change.object

    def _pod(self, change):
        pod, name = change.object, change.object["metadata"]["name"]
        node, priority = pod["spec"].get("nodeName"), pod["spec"].get("priority", 0)
        if name in self._waiting or not node:
            self._last_waited[priority] = change.at
            self._waiting[name] = priority
        if node or change.type == "DELETED":
            self._waiting.pop(name, None)
        if change.type == "DELETED":
            self._on[node].pop(name, None)
            if name not in self._retired:
                self._judge(name, self._wrong_removal(pod, change.at))
        elif node and name not in self._on[node]:
            self.counts["bound"] += 1
            found = list(obstacles(pod, self._nodes[node], self._on[node].values(), {"dedicated"}))
            self._judge(
                name,
                ", ".join(found)
                or ("it is not Berth's" if pod["spec"]["schedulerName"] != "berth" else None),
            )
            self._on[node][name], self._bound_at[name] = pod, change.at

    def _judge(self, name, problem):
        if problem:
            self.problems.append(f"{name}: {problem}")

    def _wrong_removal(self, pod, at):
        marks = [c["reason"] for c in pod["status"].get("conditions", ()) if c["type"] == "DisruptionTarget"]
        if not marks:
            return "it was deleted with no DisruptionTarget"
        self.counts[marks[0]] += 1
        if marks[0] == "PreemptionByScheduler":
            recent = (priority for priority, last in self._last_waited.items() if at - last < RECENT)
            outranked = max([*recent, *self._waiting.values()]) > pod["spec"].get("priority", 0)
            return None if outranked else "no pod of higher priority was waiting"
        key = "sick" if marks[0] == "DeletionByTaintManager" else "drain"
        place, tolerated = (pod["spec"]["nodeName"], key), toleration(pod, key)
        if place not in self._tainted or self._tainted[place] < self._lifted.get(place, 0) < at - SLACK:
            return f"its node did not have the taint {key}"
        since = max(self._tainted[place], self._bound_at[pod["metadata"]["name"]])
        if tolerated and at + SLACK < since + tolerated.get("tolerationSeconds", float("inf")):
            return f"it still tolerated the taint {key}"
        return None
