"""Makes a running operator give every reason that it has, and then reads its metrics and its log."""

from collections import defaultdict
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from berth.testing import node, pod, policy
from tests.compatibility.scenes import queue, start_a_move
from tests.support import devices
from tests.support.command import berth_command
from tests.support.harness import ALL, Cluster
from tests.support.operators import Operators
from tests.support.parts import drain, members, owned, pod_group, rebalancing, tolerating

_PLUGINS = """
from berth.plugins import node_filter

@node_filter
def Raises(pod, node):
    raise ValueError

@node_filter
def Stalls(pod, node):
    while True:
        pass
"""
# The other labels' values depend on the run.
_FIXED_LABELS = {"cause", "goal", "kind", "queue", "rank", "ready", "result", "state"}

# An object's kind and name, and the reason to wait for.
_EVENTS = (
    ("Pod", "fits", "Scheduled"),
    ("Pod", "huge", "FailedScheduling"),
    ("Pod", "victim", "Preempted"),
    ("Pod", "counting", "EvictionPlanned"),
    ("Pod", "stuck", "EvictionBlocked"),
    ("Pod", "unmanaged", "EvictionSkipped"),
    ("Pod", "rehearsed", "EvictionDryRun"),
    ("Pod", "drained", "Evicted"),
    ("Node", "draining", "Draining"),
    ("SchedulingPolicy", "invalid", "InvalidPolicy"),
    ("SchedulingPolicy", "stalls", "PluginUnavailable"),
    ("SchedulingPolicy", "hidden", "Shadowed"),
    ("SchedulingPolicy", "confined", "NodeSelectorLifted"),
    ("EvictionPolicy", "invalid", "InvalidPolicy"),
    ("EvictionPolicy", "hidden", "Shadowed"),
    ("SchedulingPolicy", "confined", "MatchesNothing"),
    ("SchedulingPolicy", "measuring", "MetricsUnavailable"),
    ("Queue", "invalid", "InvalidPolicy"),
    ("Queue", "hidden", "Shadowed"),
    ("Queue", "greedy", "Overpromised"),
    ("RebalancePolicy", "invalid", "InvalidPolicy"),
    ("Pod", "trying-0", "MoveDryRun"),
)
_CONDITIONS = (
    ("Pod", "huge", "Unschedulable"),
    ("Pod", "advised0", "UnsupportedConstraint"),
    ("Pod", "gang0", "WaitingForGang"),
    ("Pod", "invalid", "InvalidPolicy"),
    ("Pod", "raises", "SchedulerError"),
    ("Pod", "orphan", "Unschedulable"),
    ("Pod", "victim", "PreemptionByScheduler"),
    ("Pod", "intolerant", "DeletionByTaintManager"),
    ("Pod", "drained", "DeletionByEvictionPolicy"),
    ("Pod", "counting", "CountingDown"),
    ("SchedulingPolicy", "top", "InForce"),
    ("SchedulingPolicy", "top", "NotShadowed"),
    ("SchedulingPolicy", "invalid", "InvalidPolicy"),
    ("SchedulingPolicy", "stalls", "PluginUnavailable"),
    ("SchedulingPolicy", "hidden", "Shadowed"),
    ("SchedulingPolicy", "partly", "PartlyShadowed"),
    ("SchedulingPolicy", "confined", "NodeSelectorLifted"),
    ("EvictionPolicy", "top", "InForce"),
    ("EvictionPolicy", "top", "NotShadowed"),
    ("EvictionPolicy", "invalid", "InvalidPolicy"),
    ("EvictionPolicy", "hidden", "Shadowed"),
    ("EvictionPolicy", "partly", "PartlyShadowed"),
    ("Pod", "over-quota", "OverQuota"),
    ("Pod", "claiming", "NotAdmitted"),
    ("SchedulingPolicy", "top", "Matched"),
    ("SchedulingPolicy", "confined", "MatchesNothing"),
    ("SchedulingPolicy", "measuring", "MetricsUnavailable"),
    ("Queue", "limited", "InForce"),
    ("Queue", "limited", "NotShadowed"),
    ("Queue", "limited", "WithinCapacity"),
    ("Queue", "invalid", "InvalidPolicy"),
    ("Queue", "hidden", "Shadowed"),
    ("Queue", "greedy", "Overpromised"),
    ("RebalancePolicy", "trying", "InForce"),
    ("RebalancePolicy", "invalid", "InvalidPolicy"),
    ("RebalancePolicy", "relieving", "MetricsUnavailable"),
)


LAST_WAIT = "berth.dev/LastWait"
"""It repeats the reason of PodScheduled."""


class Tour:
    """A reason that never comes fails the tour, with the name of the object that should have had it."""

    def __init__(self, cluster: Cluster, berth: Operators, folder: Path) -> None:
        self._cluster = cluster
        self.events, self.conditions = {}, {}
        (folder / "faulty.py").write_text(_PLUGINS)
        cluster.add(*_placements(), *_policies(), *_evictions(), *_queues(), *_rebalancing())
        start_a_move(cluster, "trying", dryRun=True)
        operator = berth("--plugin-dir", folder, leader_elect=True)
        for each in _EVENTS:
            self._event(*each)
        for each in _CONDITIONS:
            self._condition(*each)
        self._change_things()
        recorded = berth_command("explain", "huge", *self._viewer(), "-o", "json")
        self.metrics_page = operator.http("/metrics")[1]
        self.endpoints = {path: operator.http(path)[0] for path in ("/healthz", "/readyz", "/metrics")}
        self.statuses = {"berth explain, without the right to list": recorded.status}
        self.statuses["berth run, on SIGTERM"] = operator.stop()
        [first, *rest] = operator.records()
        common = {key: value for key, value in first.items() if all(key in line for line in rest)}
        self.printed = [("explain (recorded)", recorded.json), ("run (log)", common)]

        berth("--no-eviction")
        self._event("EvictionPolicy", "top", "EvictionDisabled")
        self._condition("EvictionPolicy", "top", "EvictionDisabled")

    def _change_things(self) -> None:
        self._cluster.patch("Node", "ailing", {"spec": {"taints": None}})
        self._cluster.delete("SchedulingPolicy", "orphan")
        self._cluster.add(pod("intruder", cpu=4, on="shared", scheduler="other"))
        self._event("Pod", "counting", "EvictionCancelled")
        self._condition("Pod", "orphan", "SchedulerNameNotServed")
        self._event("Node", "shared", "Overcommitted")
        # Not sooner: this move never ends here, and the dry run would wait for it.
        start_a_move(self._cluster, "moving")
        self._event("Pod", "moving-0", "Moved")

    def _viewer(self) -> tuple[str | Path, ...]:
        cluster = self._cluster
        cluster.kubectl("create", "role", "viewer", "--verb=get,list", "--resource=pods,events")
        account = f"--serviceaccount={cluster.namespace}:default"
        cluster.kubectl("create", "rolebinding", "viewer", "--role=viewer", account)
        return "--kubeconfig", cluster.sandbox.service_account_kubeconfig(cluster.namespace, "default")

    def _event(self, kind: str, name: str, reason: str) -> None:
        def given() -> list[dict]:
            return [e for e in self._cluster.events(name, reason, ALL) if e["regarding"]["kind"] == kind]

        event = self._cluster.wait_for(given, f"the event {reason} on {kind} {name}", timeout=60)[0]
        self.events[f"{kind} {reason}"] = {"type": event["type"], "action": event["action"]}

    def _condition(self, kind: str, name: str, reason: str) -> None:
        def given() -> list[dict]:
            conditions = self._cluster.get(kind, name).get("status", {}).get("conditions", ())
            own = (each for each in conditions if each["type"] != LAST_WAIT)
            return [each for each in own if each.get("reason") == reason]

        [condition] = self._cluster.wait_for(given, f"a condition with the reason {reason} on {kind} {name}")
        self.conditions[f"{kind} {reason}"] = f"{condition['type']}={condition['status']}"


def metrics(page: str) -> dict[str, dict]:
    entries = {}
    for family in text_string_to_metric_families(page):
        values = defaultdict(set)
        for label, value in (pair for sample in family.samples for pair in sample.labels.items()):
            values[label].add(value)
        name = f"{family.name}_total" if family.type == "counter" else family.name
        entries[name] = {"type": family.type} | ({"labels": sorted(values)} if values else {})
        for label in sorted(values.keys() & _FIXED_LABELS):
            entries[f"{name} {label}"] = {"values": sorted(values[label])}
    return entries


def _placements() -> list[dict]:
    return [
        *(node(name) for name in ("shared", "full")),
        pod("resident", cpu=1, on="shared"),
        pod("victim", cpu=4, on="full"),
        pod("urgent", cpu=4, priority=9, spec={"nodeSelector": {"kubernetes.io/hostname": "full"}}),
        pod("fits"),
        pod("huge", cpu=99),
        *members("gang", 1),
        devices.claimant("claiming", "absent"),
    ]


def _policies() -> list[dict]:
    def named(name: str, **spec) -> dict:
        return policy(name, schedulerNames=[name], **spec)

    return [
        named("invalid", plugins=[{"name": "Nothing"}]),
        named("raises", plugins=[{"name": "Raises"}]),
        named("stalls", plugins=[{"name": "Stalls"}]),
        named("orphan"),
        named("measuring", plugins=[{"name": "NodeLoad"}]),
        # This gang is refused for its malformed annotation.
        pod_group("advised", 1)
        | {"metadata": {"name": "advised", "annotations": {"berth.dev/preferred-topology": ","}}},
        *members("advised", 1),
        *(pod(name, scheduler=name) for name in ("invalid", "raises", "stalls")),
        pod("orphan", scheduler="orphan", cpu=99),
        named("top", priority=9),
        policy("hidden", schedulerNames=["top"]),
        policy("confined", schedulerNames=["top"], nodeSelector={"matchLabels": {"pool": "a"}}),
        policy("partly", schedulerNames=["top", "partly"]),
    ]


def _queues() -> list[dict]:
    return [
        node("licensed", resources={"example.com/seat": 4}, taints=["scene:NoSchedule"]),
        queue("limited", {"example.com/seat": 1}, {"example.com/seat": 1}, priority=9),
        queue("hidden", podSelector={"matchLabels": {"queue": "limited"}}),
        queue("greedy", {"example.com/absent": 1}),
        queue("invalid", {"example.com/seat": 2}, {"example.com/seat": 1}),
        pod("over-quota", resources={"example.com/seat": 2}, labels={"queue": "limited"}),
    ]


def _rebalancing() -> list[dict]:
    nothing = {"matchLabels": {"app": "none"}}
    return [
        rebalancing("Relieve", name="relieving", podSelector=nothing),
        rebalancing(
            "Repair", name="invalid", podSelector=nothing, nodeSelector={"matchLabels": {"not a key": "a"}}
        ),
    ]


def _evictions() -> list[dict]:
    partly = drain("partly")
    partly["spec"]["taints"].append({"key": "other", "effect": "NoSchedule"})
    return [
        node("ailing", taints=["ill:NoExecute"]),
        pod("counting", on="ailing", spec={"tolerations": [tolerating("ill", 3600)]}),
        pod("intolerant", on="ailing"),
        node("draining", cpu=200, taints=["maintenance:NoSchedule"]),
        drain("top", priority=9, requireReplacement=True, respectDisruptionBudgets=False),
        drain("hidden"),
        partly,
        drain("invalid", key="unused", podSelector={"matchLabels": {"not a key": "a"}}),
        owned(pod("drained", on="draining")),
        owned(pod("stuck", cpu=99, on="draining"), "stuck"),
        pod("unmanaged", on="draining"),
        node("rehearsing", taints=["rehearsal:NoSchedule"]),
        drain("rehearsal", key="rehearsal", dryRun=True),
        owned(pod("rehearsed", on="rehearsing"), "rehearsed"),
    ]
