"""What must hold of an upgrade's history. Each check asserts one thing that must not be lost or repeated."""

from collections import Counter
from datetime import UTC, datetime
from itertools import groupby

from tests.upgrade import teams
from tests.upgrade.handover import FIRST_ROOM, GANG, REPLICAS, TAINTED, History, countdown_start


def each_version_led_once_and_did_part_of_the_drain(history: History) -> None:
    holders = (change.object["spec"].get("holderIdentity") for change in history.changes["leases"])
    assert len([holder for holder, _ in groupby(filter(None, holders))]) == 2
    old, new = (
        {line["pod"] for line in log if line["event"] == "Evicted a pod" and "/web-" in line["pod"]}
        for log in history.logs
    )
    assert old
    assert new
    assert not old & new


def only_the_pods_that_were_due_were_removed(history: History) -> None:
    due = {name for name, pod in _last(history).items() if pod["spec"].get("nodeName") in ("old", "ailing")}
    assert (len(due), set(_removals(history))) == (REPLICAS + 1, due)


def each_drained_pod_was_replaced_once_and_every_pod_runs(history: History) -> None:
    left = {name: pod for name, pod in _last(history).items() if name not in (*_removals(history), "end")}
    assert sum(name.startswith("web-") for name in left) == REPLICAS
    assert {pod["status"]["phase"] for pod in left.values()} == {"Running"}


def no_pod_left_before_there_was_room_for_it(history: History) -> None:
    more_room = _arrival(history, "second-room")
    assert sum(change.version < more_room for change in _removals(history).values()) == FIRST_ROOM


def the_budget_held_throughout(history: History) -> None:
    ready, counts = set(), []
    for change in history.changes["pods"]:
        pod, name = change.object, change.object["metadata"]["name"]
        serving = _condition(pod, "Ready").get("status") == "True" and not _leaving(change)
        (ready.add if serving and name.startswith("web-") else ready.discard)(name)
        counts.append(len(ready))
    assert min(counts[counts.index(REPLICAS) :]) == REPLICAS - 1


def the_gang_waited_whole_and_was_then_bound_whole(history: History) -> None:
    bound = [
        change
        for change in history.changes["pods"]
        if change.object["metadata"]["name"].startswith("gang") and change.object["spec"].get("nodeName")
    ]
    assert min(change.version for change in bound) > _arrival(history, f"gang-{GANG}")
    assert len({change.object["spec"]["nodeName"] for change in bound}) == GANG


def the_countdown_kept_its_start_and_ended_no_sooner(history: History) -> None:
    states = [c.object for c in history.changes["pods"] if c.object["metadata"]["name"] == "counting"]
    starts = {countdown_start(found) for pod in states if (found := _condition(pod, TAINTED))}
    assert len(starts) == 1
    deadline = min(starts) + states[-1]["spec"]["tolerations"][0]["tolerationSeconds"]
    assert _removals(history)["counting"].at >= deadline
    announced = f"{datetime.fromtimestamp(deadline, UTC):%Y-%m-%dT%H:%M:%SZ}"
    assert any(announced in event["note"] for event in history.events if event["reason"] == "EvictionPlanned")


def each_binding_and_eviction_was_announced_once(history: History) -> None:
    done = {(name, "Scheduled") for name, pod in _last(history).items() if pod["spec"].get("nodeName")}
    done |= {(name, "Evicted") for name in _removals(history)}
    told = Counter()
    for event in history.events:
        if event["reason"] in ("Scheduled", "Evicted"):
            told[event["regarding"]["name"], event["reason"]] += event.get("series", {}).get("count", 1)
    assert told <= Counter(done)
    assert done - told.keys() - _may_go_untold(history) == set()


def the_policy_counted_on_and_kept_its_start(history: History) -> None:
    written = [change for change in _changes_of(history, "policies", "drain") if "status" in change.object]
    statuses = [change.object["status"] for change in written]
    counts = [status["evicted"] for status in statuses]
    assert (counts, len({status["inForceSince"] for status in statuses})) == (sorted(counts), 1)
    # The release writes its count late, and not as it stops. Whatever it wrote must be carried on.
    takeover = _takeover(history)
    [*_, inherited] = (c.object["status"]["evicted"] for c in written if c.version < takeover)
    own = sum(c.version > takeover for name, c in _removals(history).items() if name.startswith("web-"))
    assert counts[-1] == inherited + own


def the_new_leader_finished_the_move_at_its_target(history: History) -> None:
    takeover, policy = _takeover(history), history.changes["rebalancing"]
    [*_, inherited] = (change.object["status"] for change in policy if change.version < takeover)
    [move] = inherited["moves"]
    changes = _changes_of(history, "team pods", teams.MOVED)
    replacement = [c for c in changes if c.object["metadata"]["uid"] != move["uid"]]
    assert replacement[0].version > takeover
    assert replacement[-1].object["spec"]["nodeName"] == move["to"] == teams.TARGET
    last = policy[-1].object["status"]
    assert (last["moved"], last.get("moves", [])) == (1, [])


def no_other_pod_of_the_moved_workload_left(history: History) -> None:
    left = (c.object["metadata"] for c in history.changes["team pods"] if _leaving(c))
    assert len({metadata["uid"] for metadata in left if metadata["name"].startswith("db-")}) == 1


def the_queue_kept_its_limit_and_its_status(history: History) -> None:
    holding, counts = set(), []
    for change in history.changes["team pods"]:
        name = change.object["metadata"]["name"]
        if _leaving(change):
            holding.discard(name)
        elif name.startswith("trainer-") and change.object["spec"].get("nodeName"):
            holding.add(name)
        counts.append(len(holding))
    assert max(counts) == counts[-1] == teams.GPU_LIMIT
    queues = [change.object for change in history.changes["queues"]]
    assert len({_condition(queue, "Ready")["lastTransitionTime"] for queue in queues}) == 1
    last = queues[-1]["status"]
    assert (last["used"], last["borrowed"]) == ({teams.GPU: "2"}, {teams.GPU: "1"})


def a_stored_policy_kept_the_default_of_its_release(history: History) -> None:
    specs = [change.object["spec"] for change in _changes_of(history, "policies", "plain")]
    assert {spec["requireReplacement"] for spec in specs} == {False}


def the_new_leader_logged_no_error(history: History) -> None:
    assert [line for line in history.logs[1] if line["level"] == "error"] == []


CHECKS = (
    each_version_led_once_and_did_part_of_the_drain,
    only_the_pods_that_were_due_were_removed,
    each_drained_pod_was_replaced_once_and_every_pod_runs,
    no_pod_left_before_there_was_room_for_it,
    the_budget_held_throughout,
    the_gang_waited_whole_and_was_then_bound_whole,
    the_countdown_kept_its_start_and_ended_no_sooner,
    each_binding_and_eviction_was_announced_once,
    the_policy_counted_on_and_kept_its_start,
    the_new_leader_finished_the_move_at_its_target,
    no_other_pod_of_the_moved_workload_left,
    the_queue_kept_its_limit_and_its_status,
    a_stored_policy_kept_the_default_of_its_release,
    the_new_leader_logged_no_error,
)


def _changes_of(history: History, watched: str, name: str) -> list:
    return [change for change in history.changes[watched] if change.object["metadata"]["name"] == name]


def _takeover(history: History) -> int:
    holders = [c for c in history.changes["leases"] if c.object["spec"].get("holderIdentity")]
    first = holders[0].object["spec"]["holderIdentity"]
    return next(c.version for c in holders if c.object["spec"]["holderIdentity"] != first)


def _may_go_untold(history: History) -> set[tuple[str, str]]:
    """What the release is known to lose of its own events. Nothing that the new leader does is among it."""
    takeover = _takeover(history)
    evicted = sorted((c.version, name) for name, c in _removals(history).items() if c.version < takeover)
    if not history.killed:
        # An eviction that ends while it stops.
        return {(evicted[-1][1], "Evicted")}
    bound = (
        c.object for c in history.changes["pods"] if c.version < takeover and "nodeName" in c.object["spec"]
    )
    return {(name, "Evicted") for _, name in evicted} | {
        (pod["metadata"]["name"], "Scheduled") for pod in bound
    }


def _last(history: History) -> dict[str, dict]:
    return {change.object["metadata"]["name"]: change.object for change in history.changes["pods"]}


def _removals(history: History) -> dict:
    """The first change that shows each pod leaving."""
    return {c.object["metadata"]["name"]: c for c in reversed(history.changes["pods"]) if _leaving(c)}


def _leaving(change) -> bool:
    return change.type == "DELETED" or "deletionTimestamp" in change.object["metadata"]


def _arrival(history: History, node: str) -> int:
    """Versions of pods and nodes compare, since one etcd counts them all."""
    return next(c.version for c in history.changes["nodes"] if c.object["metadata"]["name"] == node)


def _condition(pod: dict, kind: str) -> dict:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})
