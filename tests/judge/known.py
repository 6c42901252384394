"""Small scenes that a simpler rule gets wrong, each with the check that it would fail."""

from typing import NamedTuple

from tests.judge.scenes import (
    SYSTEM_PRIORITY,
    Delete,
    DeletePod,
    Devices,
    Drain,
    FailNode,
    Metrics,
    Node,
    Queue,
    Rebalance,
    Scene,
    Work,
)


class Case(NamedTuple):
    check: str
    scene: Scene


def _nodes(count: int, gpus: int = 8, **traits) -> list[Node]:
    return [Node(f"n{number}", gpus, **traits) for number in range(count)]


def _teams(**gpus: int) -> list[Queue]:
    return [Queue(name, {"gpu": amount}) for name, amount in gpus.items()]


_A_LIMIT_OF_ONE = [Queue("a", limit={"gpu": 1})]

KNOWN: dict[str, Case] = {
    "a job that is partly covered is never reclaimed": Case(
        "guarantee_waits",
        [*_nodes(1), *_teams(a=1, b=7), Work("big", "a", gpus=8), Work("owed", "b", gpus=1, at=10)],
    ),
    "a job needs both a preemption and a reclaim": Case(
        "lesser_jobs_and_borrowers_stay",
        [
            *_nodes(1, gpus=4),
            *_teams(a=4, b=0),
            Work("lesser", "a", gpus=2),
            Work("borrower", "b", gpus=2),
            Work("urgent", "a", gpus=4, priority=100, at=10),
        ],
    ),
    "a whole gang goes where a spare member would do": Case(
        "quorum_taken_for_spares",
        [
            *_nodes(1, gpus=6),
            *_teams(a=0, b=1),
            Work("gang", "a", pods=6, gpus=1, quorum=2),
            Work("owed", "b", gpus=1, at=10),
        ],
    ),
    "borrowing CPUs voids a guarantee of GPUs": Case(
        "guarantee_waits",
        [
            *_nodes(1, gpus=2, cpus=4),
            Node("plain"),
            *(Queue(name, {"gpu": 1, "cpu": 32}) for name in "ab"),
            Work("borrower", "a", pods=2, gpus=1, cpus=1),
            Work("crunch", "b", cpus=33),
            Work("owed", "b", gpus=1, cpus=1, at=10),
        ],
    ),
    "important work is reclaimed while lesser work borrows elsewhere": Case(
        "covered_work_taken",
        [
            *_nodes(1, gpus=2),
            Node("cheap", gpus=2, model="l4"),
            *_teams(a=2, b=2),
            Work("serve", "a", pods=2, gpus=1, priority=1000, model="h100"),
            Work("sweep", "a", pods=2, gpus=1, priority=10, model="l4"),
            Work("train", "b", gpus=2, model="h100", at=10),
        ],
    ),
    "a borrower with an endless grace period is chosen": Case(
        "slow_victim_chosen",
        [
            *_nodes(1, gpus=2),
            *_teams(a=0, b=1),
            Work("quick", "a", gpus=1),
            Work("slow", "a", gpus=1, grace=10**7, stops=10**7, at=10),
            Work("owed", "b", gpus=1, at=20),
        ],
    ),
    "a pod that is stopping no longer counts toward the limit": Case(
        "limit_exceeded_while_pods_stop",
        [
            *_nodes(1),
            *_A_LIMIT_OF_ONE,
            Work("old", "a", gpus=1, grace=3600, stops=3600),
            Delete("old", at=10),
            Work("new", "a", gpus=1, at=10),
        ],
    ),
    "a borrower's broken gang keeps room from a guarantee": Case(
        "borrower_keeps_room",
        [
            *_nodes(2),
            Node("spare", gpus=8),
            *_teams(a=0, b=8),
            Work("batch", gpus=1),
            Work("gang", "a", "Job", pods=2, gpus=8, quorum=2, at=10),
            FailNode("n0", at=20),
            Work("owed", "b", gpus=1, preempts=False, at=500),
        ],
    ),
    "an invalid edit exposes a Queue's pods": Case(
        "invalid_edit_exposes",
        [
            *_nodes(1, gpus=2),
            *_teams(a=2),
            Work("covered", "a", pods=2, gpus=1),
            Queue("a", {"gpu": 6}, {"gpu": 4}, at=10),
            Work("urgent", gpus=1, priority=100, at=20),
        ],
    ),
    "priority preempts nobody at the limit": Case(
        "lesser_jobs_stay",
        [
            *_nodes(1),
            *_A_LIMIT_OF_ONE,
            Work("sweep", "a", gpus=1),
            Work("urgent", "a", gpus=1, priority=100, at=10),
        ],
    ),
    "small pods overtake a large one for ever": Case(
        "first_in_line_overtaken",
        [
            *_nodes(1, gpus=2),
            *_teams(a=2),
            Work("running", "a", gpus=1, runs=1100),
            Work("large", "a", gpus=2, at=10),
            Work("small", "a", gpus=1, at=500),
        ],
    ),
    "one borrower keeps everything from a larger job": Case(
        "one_borrower_has_everything",
        [*_nodes(1), *_teams(a=1, b=1), Work("all", "a", pods=8, gpus=1), Work("half", "b", gpus=4, at=10)],
    ),
    "a pod is bound, and removed for one that already waited": Case(
        "bound_only_to_be_removed",
        [*_nodes(1), *_teams(a=0), Work("urgent", gpus=8, priority=10), Work("borrower", "a", gpus=1)],
    ),
    "the youngest borrower goes, though its Queue borrows least": Case(
        "victims_from_the_wrong_queue",
        [
            *_nodes(1, gpus=5),
            *_teams(a=0, b=0, c=1),
            Work("many", "a", pods=4, gpus=1),
            Work("one", "b", gpus=1, at=10),
            Work("owed", "c", gpus=1, at=20),
        ],
    ),
    "a Queue's own job goes while another Queue borrows": Case(
        "own_jobs_go_before_borrowers",
        [
            *_nodes(1, gpus=2),
            *_teams(a=2, b=0),
            Work("borrower", "b", gpus=1),
            Work("own", "a", gpus=1, at=10),
            Work("urgent", "a", gpus=1, priority=100, at=20),
        ],
    ),
    "preemption takes one member of a quorum": Case(
        "gang_left_in_part",
        [*_nodes(2), Work("gang", pods=2, gpus=8, quorum=2), Work("urgent", gpus=1, priority=10, at=10)],
    ),
    "a broken gang stays beside an empty rack": Case(
        "broken_gang_stays",
        [
            *_nodes(2),
            Work("gang", kind="Job", pods=2, gpus=8, quorum=2, same_rack=True),
            *(Node(name, gpus=8, rack="r2", at=10) for name in ("m0", "m1")),
            FailNode("n0", at=20),
        ],
    ),
    "a gang keeps room behind a service": Case(
        "room_kept_for_nobody",
        [
            *_nodes(2, cpus=16),
            Work("service", kind="Deployment", cpus=1),
            Work("gang", pods=2, cpus=16, quorum=2, at=10),
            Work("small", cpus=1, at=500),
        ],
    ),
    "a reclaim spends a Job's backoffLimit": Case(
        "backoff_limit_spent",
        [*_nodes(1), *_teams(a=0, b=8), Work("train", "a", "Job", gpus=8), Work("owed", "b", gpus=8, at=10)],
    ),
    "work beyond the limit asks for nodes": Case(
        "too_much_unschedulable", [*_A_LIMIT_OF_ONE, Work("sweep", "a", pods=2, gpus=1)]
    ),
    "a claim for all devices counts as one": Case(
        "limit_exceeded", [Devices(), *_nodes(1), *_A_LIMIT_OF_ONE, Work("all", "a", gpus=1, claim="all")]
    ),
    "a claim for all devices reclaims as if it were guaranteed": Case(
        "reclaim_evens_nothing",
        [
            Devices(),
            *_nodes(1),
            *_teams(a=0, b=1),
            Work("small", "a", gpus=1),
            Work("all", "b", gpus=1, claim="all", at=10),
        ],
    ),
    "a shared claim is charged to each of its pods": Case(
        "held_back_within_the_limit",
        [
            Devices(),
            *_nodes(1),
            *_A_LIMIT_OF_ONE,
            Work("gang", "a", pods=2, gpus=1, quorum=2, claim="shared"),
        ],
    ),
    "a system priority escapes the limit": Case(
        "limit_exceeded",
        [*_nodes(1), *_A_LIMIT_OF_ONE, Work("critical", "a", gpus=2, priority=SYSTEM_PRIORITY)],
    ),
    "a second class escapes the limit": Case(
        "limit_exceeded",
        [Devices(), *_nodes(1), *_A_LIMIT_OF_ONE, Work("twin", "a", gpus=2, claim="other class")],
    ),
    "two drivers take the quota that their executors need": Case(
        "drivers_admitted_beyond_the_limit",
        [
            *_nodes(1),
            Queue("a", limit={"cpu": 2}),
            *(Work(name, "a", "Driver", pods=2, cpus=1) for name in ("first", "second")),
        ],
    ),
    "a gang in two Queues is charged to one": Case(
        "gang_charged_to_one_queue",
        [
            *_nodes(1),
            *(Queue(name, limit={"gpu": 1}) for name in "ab"),
            Work("gang", "a", pods=2, gpus=1, quorum=2, also_in="b"),
        ],
    ),
    "a pod is reclaimed while a finished pod's device is being freed": Case(
        "needless_victim",
        [
            Devices(),
            *_nodes(1, gpus=2),
            *_teams(a=0, b=1),
            Work("borrower", "a", gpus=1),
            Work("owed", "b", pods=2, gpus=1, runs=170, at=10),
        ],
    ),
    "the second of two pods with claims removes two victims": Case(
        "needless_victim",
        [
            Devices(),
            *_nodes(1, gpus=4),
            Work("lesser", pods=4, gpus=1),
            Work("urgent", pods=2, gpus=1, priority=100, at=10),
        ],
    ),
    "a gang goes where another gang's spare member would do": Case(
        "far_more_victims_than_needed",
        [
            *_nodes(1, gpus=6),
            *_teams(a=0, b=1),
            Work("elastic", "a", pods=4, gpus=1, quorum=2),
            Work("pair", "a", pods=2, gpus=1, quorum=2, at=10),
            Work("owed", "b", gpus=1, at=20),
        ],
    ),
    "two nominees each leave the one free place to the other": Case(
        "room_kept_for_nobody",
        [
            *_nodes(1, gpus=2),
            Work("quick", gpus=1),
            Work("slow", gpus=1, grace=10**7, stops=10**7, at=10),
            Work("urgent", pods=2, gpus=1, priority=100, at=20),
        ],
    ),
    "a preemptor waits for ever for a victim that hangs": Case(
        "guarantee_waits",
        [
            *_nodes(1, gpus=2),
            *_teams(a=0, b=1),
            Work("quick", "a", gpus=1),
            Work("stuck", "a", gpus=1, hangs=True, at=10),
            Work("owed", "b", gpus=1, at=20),
        ],
    ),
    "a victim's replacement takes the room back, again and again": Case(
        "never_comes_to_rest",
        [
            Devices(),
            *_nodes(1, gpus=4),
            *_teams(a=1),
            Work("lesser", "a", "StatefulSet", gpus=1, quorum=1),
            Work("urgent", "a", gpus=4, priority=10, claim="other class", at=10),
        ],
    ),
    "victims go, and a greater pod that does not preempt takes their room": Case(
        "victims_went_in_vain",
        [
            *_nodes(1, gpus=2),
            Work("lesser", pods=2, gpus=1),
            Work("patient", gpus=1, priority=100, preempts=False, at=10),
            Work("urgent", gpus=2, priority=10, at=20),
        ],
    ),
    "a gang takes the rack with fewer victims, though they are more important": Case(
        "greater_job_goes_first",
        [
            *_nodes(1, gpus=2),
            Work("greater", gpus=1, priority=10),
            *(Node(name, gpus=2, rack="r2", at=5) for name in ("m0", "m1")),
            Work("lesser", pods=2, gpus=2, at=5),
            Node("n1", gpus=2, at=10),
            Work("urgent", pods=2, gpus=2, priority=100, quorum=2, same_rack=True, at=10),
        ],
    ),
    "a gang's last member loses its turn as the others finish": Case(
        "idle_room_to_the_wrong_queue",
        [
            *_nodes(3, gpus=2),
            *_teams(a=0, b=0),
            Work("gang", "a", "Job", pods=3, gpus=2, quorum=2, runs=170),
            Work("sweep", "b", pods=4, gpus=1, preempts=False, at=10),
            DeletePod("gang", at=20),
        ],
    ),
    "a waiting pod takes the quota of a drained pod that shares a claim": Case(
        "replacement_left_waiting",
        [
            Devices(),
            *_nodes(1),
            *_A_LIMIT_OF_ONE,
            Work("service", "a", "Deployment", gpus=1, claim="shared"),
            Node("new", gpus=8, at=10),
            Work("batch", "a", gpus=1, at=10),
            Drain("n0", at=20),
        ],
    ),
    "a move forgets the memory of a pod that was slow to stop": Case(
        "moved_beyond_measured_memory",
        [
            *_nodes(3, gpus=0, memory=32),
            Metrics(),
            Work("store", kind="StatefulSet", pods=2, grace=300, stops=300, uses_memory=12),
            Work("fixed", memory=12, at=10),
            Rebalance(("Consolidate",), at=20),
        ],
    ),
    "a guaranteed gang and a critical pod take each other's room without end": Case(
        "guarantee_waits",
        [
            *_nodes(1),
            *_teams(a=2),
            Work("gang", "a", "StatefulSet", pods=8, gpus=1, quorum=2),
            Work("other", gpus=1),
            Work("critical", gpus=7, priority=SYSTEM_PRIORITY, at=10),
        ],
    ),
    "one large borrower would do for four young ones": Case(
        "far_more_victims_than_needed",
        [
            *_nodes(1),
            *_teams(a=0, b=4),
            Work("large", "a", gpus=4),
            Work("small", "a", pods=4, gpus=1, at=5),
            Work("owed", "b", gpus=4, at=10),
        ],
    ),
    "the greater borrower's pods are the older ones": Case(
        "victims_from_the_wrong_queue",
        [
            *_nodes(1),
            *_teams(a=0, b=0, c=1),
            Work("many", "a", pods=6, gpus=1),
            Work("few", "b", pods=2, gpus=1, at=5),
            Work("owed", "c", gpus=1, at=10),
        ],
    ),
    "two equal borrowers have half each": Case(
        "reclaim_evens_nothing",
        [
            *_nodes(1),
            *_teams(a=0, b=0),
            Work("theirs", "b", pods=4, gpus=1),
            Work("ours", "a", pods=8, gpus=1, at=5),
        ],
    ),
    "room comes free between a large borrower and one with nothing": Case(
        "idle_room_to_the_wrong_queue",
        [
            *_nodes(1),
            *_teams(a=0, b=0),
            Work("outside", gpus=2),
            Work("many", "a", pods=12, gpus=1, preempts=False, at=5),
            Work("few", "b", pods=2, gpus=1, preempts=False, at=10),
            Delete("outside", at=100),
        ],
    ),
    "a gang's last member waits for its Job to count the others": Case(
        "bound_only_to_be_removed",
        [
            *_nodes(2, gpus=4),
            *_teams(a=4, b=2),
            Work("borrower", "b", kind="StatefulSet", pods=4, gpus=2),
            Work("gang", "a", kind="Job", pods=3, gpus=2, quorum=2, runs=170, at=10),
        ],
    ),
    "a preemptor for all devices has a victim whose claim is shared": Case(
        "never_comes_to_rest",
        [
            Devices(),
            Node("n0", gpus=4, cpus=16),
            Node("n1", cpus=16),
            Queue("a"),
            Work("filler", kind="Job", pods=2, cpus=15),
            Work("victim", kind="Deployment", gpus=1, cpus=2, priority=100, claim="shared"),
            Work("greater", gpus=1, priority=SYSTEM_PRIORITY, claim="all", at=10),
        ],
    ),
    "a gang and a pod of two Queues both keep the same room": Case(
        "room_kept_for_nobody",
        [
            *_nodes(2, gpus=4),
            *_teams(a=1),
            Work("gang", kind="Job", pods=2, gpus=3, quorum=2),
            Work("borrower", "a", pods=3, gpus=3, runs=450),
        ],
    ),
    "a gang shares a claim, and one node has room for only one member": Case(
        "room_kept_for_nobody",
        [
            Devices(),
            *_nodes(2, gpus=2, cpus=16),
            *_teams(a=2),
            Work("filler", cpus=15),
            Work("gang", pods=2, gpus=1, cpus=1, quorum=2, claim="shared"),
        ],
    ),
    "a drained pod that is slow to stop holds the quota of its replacement": Case(
        "replacement_left_waiting",
        [
            Node("n0", gpus=4),
            *_A_LIMIT_OF_ONE,
            Work("slow", "a", kind="Deployment", gpus=1, grace=3600, stops=3600),
            Node("n1", gpus=4, at=5),
            Drain("n0", at=10),
        ],
    ),
    "a pod behind a gang that keeps room reclaims": Case(
        "needless_victim",
        [
            Node("n0", gpus=2, cpus=16),
            Node("n1", gpus=2),
            Queue("a", {"gpu": 1}),
            Queue("b"),
            Work("borrower", "a", pods=4, gpus=1),
            Work("gang", "b", pods=2, gpus=1, cpus=9, quorum=2),
            Work("late", "b", gpus=1, at=400),
        ],
    ),
}
