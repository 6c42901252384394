"""The exit statuses and JSON fields of the commands that need no cluster, found by running them."""

import json
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from berth.testing import node, pod, policy
from tests.support.command import berth_command, listed
from tests.support.operators import BERTH
from tests.support.parts import drain, members, mounting, owned, pod_group, rebalancing, team, workload

_POOL = {"matchLabels": {"pool": "a"}}
_NO_POOL = {"matchLabels": {"pool": "none"}}


def _ready_replica(name: str, on: str) -> dict:
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    return owned(pod(name, cpu=1, on=on, spec={"nodeSelector": _POOL["matchLabels"]}, status=ready))


_FILES = {
    "cluster": [
        node("a", labels={"pool": "a"}),
        node("b"),
        node("tainted", taints=["maintenance:NoSchedule"]),
        owned(pod("web", cpu=2, on="a", labels={"app": "web"})),
        owned(pod("api", cpu=1, on="b", labels={"app": "api"}), "api"),
        owned(pod("old", cpu=1, on="tainted"), "old"),
        pod("small", cpu=1, labels={"app": "web"}),
        pod("huge", cpu=9),
        pod("urgent", cpu=4, priority=9),
        pod("stray", labels={"app": "stray"}),
        policy("stray", podSelector={"matchLabels": {"app": "stray"}}, nodeSelector=_NO_POOL),
        pod_group("gang", 2),
        *members("gang", 3, 3),
        policy("web", podSelector={"matchLabels": {"app": "web"}}),
    ],
    "one-node": [node("a"), owned(pod("web", cpu=1, on="a"))],
    "teams": [
        node("a"),
        *team("vision", {"cpu": 1}, {"cpu": 3}),
        owned(pod("borrower", cpu=2, on="a", namespace="vision")),
        pod("over", cpu=2, namespace="vision"),
    ],
    "smaller-queue": [team("vision", {"cpu": 1}, {"cpu": 1})[1]],
    "misplaced": [
        node("a", labels={"pool": "a"}),
        node("b"),
        *(_ready_replica(f"web-{number}", on) for number, on in enumerate("aab")),
    ],
    "repair": [rebalancing("Repair")],
    "fits": [workload("Deployment", "new", 2, pod("new", cpu=1))],
    "unclaimed": [pod("new", spec=mounting("absent"))],
    "too-many": [workload("Deployment", "new", 9, pod("new", cpu=2))],
    "harmless": [policy("web", podSelector={"matchLabels": {"app": "none"}}), drain()],
    "confining": [policy("all", priority=1, nodeSelector=_POOL)],
    "nowhere": [policy("all", priority=1, nodeSelector=_NO_POOL)],
    "invalid": [policy("bad", plugins=[{"name": "Nothing"}])],
    "profiles": [
        {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": [
                {
                    "schedulerName": "pack",
                    "plugins": {"score": {"enabled": [{"name": "NodeAffinity", "weight": 5}]}},
                }
            ],
        }
    ],
}
_PARTIAL = {"apiVersion": "berth.dev/v1alpha1", "kind": "Snapshot", "version": 1, "unread": ["CSINode"]}
_RUNS = (
    "explain small --cluster cluster",
    "explain small --cluster cluster --cluster partial",
    "explain small --cluster cluster --node tainted",
    "explain huge --cluster cluster",
    "explain urgent --cluster cluster",
    "explain stray --cluster cluster",
    "explain -f unclaimed --cluster cluster",
    "explain gang0 --cluster cluster",
    "explain -f fits --cluster cluster",
    "explain absent --cluster cluster",
    "explain small --cluster absent",
    "explain --no-such-flag",
    "simulate -f fits --cluster cluster --cluster partial",
    "simulate -f too-many --cluster cluster",
    "simulate -f too-many --add-nodes auto:b --cluster cluster",
    "simulate --include-pending --cluster cluster",
    "simulate --drain b --cluster cluster",
    "simulate --drain a --cluster one-node",
    "simulate --cluster cluster",
    "simulate --policy repair --cluster misplaced",
    "simulate --include-pending --cluster teams",
    "explain over -n vision --cluster teams",
    "status --cluster one-node",
    "status --cluster cluster",
    "status --cluster teams",
    "status --cluster absent",
    "policy diff repair --cluster misplaced",
    "policy diff smaller-queue --cluster teams",
    "snapshot --cluster one-node --cluster partial",
    "snapshot --cluster absent",
    "policy check harmless",
    "policy check invalid",
    "policy diff harmless --cluster cluster --cluster partial",
    "policy diff confining --cluster cluster",
    "policy diff nowhere --cluster cluster",
    "policy diff invalid --cluster cluster",
    "policy import profiles",
    "policy import fits",
)
# These set signal handlers and the logging of their process.
_RUNS_APART = (
    "run --http-address nonsense --kubeconfig absent",
    "run --http-address 127.0.0.1:0 --kubeconfig absent",
)
_JSON_TYPES = {dict: "object", list: "array", str: "string", int: "integer", float: "number", bool: "boolean"}


def run_commands(folder: Path) -> tuple[dict[str, int], list[tuple[str, object]]]:
    """The status of each run, and what each command printed."""
    for name, manifests in _FILES.items():
        (folder / name).write_bytes(listed(*manifests))
    (folder / "partial").write_text(json.dumps(_PARTIAL))
    statuses, printed = {"berth --version": berth_command("--version").status}, []
    with chdir(folder):
        for line in _RUNS:
            words = line.split()
            result = berth_command(*words, "-o", "json")
            statuses[f"berth {line}"] = result.status
            if result.out:
                printed.append((" ".join(words[: 2 if words[0] == "policy" else 1]), result.json))
        for line in _RUNS_APART:
            done = subprocess.run([BERTH, *line.split()], capture_output=True, timeout=120)
            statuses[f"berth {line}"] = done.returncode
    return statuses, printed


def json_fields(printed: list[tuple[str, object]]) -> dict[str, dict]:
    types = defaultdict(set)
    for command, value in printed:
        for path, kind in _walk(f"{command} ", value):
            types[path.strip()].add(kind)
    return {path: {"types": sorted(types[path])} for path in sorted(types)}


def _walk(path: str, value: object) -> Iterator[tuple[str, str]]:
    yield path, _JSON_TYPES.get(type(value), "null")
    # What a snapshot keeps of each object is checked with the snapshot that the release wrote.
    if isinstance(value, dict) and not path.startswith("snapshot .objects."):
        for key, inner in value.items():
            yield from _walk(f"{path}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _walk(f"{path}[]", inner)
