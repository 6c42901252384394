"""Engines that are wrong on purpose, to show that the judge's checks can fail.

Each is the real engine with a false view of the cluster, or with some of its decisions lost.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from tests.support import seams
from tests.support.seams import (
    Bind,
    DrainRule,
    MoveOut,
    Node,
    PodGroup,
    RebalanceRule,
    ReplicaSet,
    RestartGang,
    TeamQueue,
)


class Sabotage(NamedTuple):
    patch: Callable[[], AbstractContextManager]
    features: set[str]
    """What a scene needs, for it to matter."""
    trips: list[str]


def _all_zero(amounts):
    return type(amounts)(dict.fromkeys(amounts, 0))


SABOTAGES = {
    "no-guarantees": Sabotage(
        lambda: seams.misreading(TeamQueue, guaranteed=_all_zero),
        {"queues"},
        ["guarantee_waits", "covered_work_taken", "own_jobs_go_before_borrowers", "borrower_keeps_room"],
    ),
    "no-minimum-runtime": Sabotage(
        lambda: seams.misreading(TeamQueue, min_runtime=0),
        {"queues", "minimum runtimes"},
        ["removal_forbidden"],
    ),
    "newcomers-outrank": Sabotage(
        lambda: seams.misreading_specs(only_pending=True, priority=lambda priority: priority + 1),
        set(),
        ["outsider_reclaimed", "never_comes_to_rest"],
    ),
    "one-queue-is-favoured": Sabotage(
        lambda: seams.misreading_one(TeamQueue, "a", weight=1000),
        {"queues"},
        [
            "one_borrower_has_everything",
            "reclaim_evens_nothing",
            "idle_room_to_the_wrong_queue",
            "victims_from_the_wrong_queue",
        ],
    ),
    "no-priorities": Sabotage(
        lambda: seams.misreading_specs(priority=0),
        {"priorities"},
        ["lesser_jobs_stay", "lesser_jobs_and_borrowers_stay"],
    ),
    "two-priorities-are-swapped": Sabotage(
        lambda: seams.misreading_specs(priority=lambda priority: {0: 10, 10: 0}.get(priority, priority)),
        {"queues", "priorities"},
        ["greater_job_goes_first"],
    ),
    "no-limits": Sabotage(
        lambda: seams.misreading(TeamQueue, limit=lambda limit: type(limit)()),
        {"queues", "limits"},
        [
            "limit_exceeded",
            "limit_exceeded_while_pods_stop",
            "too_much_unschedulable",
            "drivers_admitted_beyond_the_limit",
        ],
    ),
    "nominees-are-not-bound": Sabotage(
        lambda: seams.dropping(Bind, lambda bind: bind.pod.nominated_node),
        {"queues", "priorities"},
        ["victims_went_in_vain"],
    ),
    "no-quorums": Sabotage(
        lambda: seams.misreading(PodGroup, min_member=1),
        {"gangs"},
        ["gang_bound_in_part", "gang_left_in_part"],
    ),
    "no-spare-members": Sabotage(
        lambda: seams.misreading(PodGroup, disrupted_whole=True), {"gangs"}, ["quorum_taken_for_spares"]
    ),
    "no-restarts": Sabotage(lambda: seams.dropping(RestartGang), {"gangs"}, ["broken_gang_stays"]),
    "hasty-restarts": Sabotage(
        lambda: seams.with_settings(gang_repair_wait=30), {"gangs"}, ["gang_restarted_too_soon"]
    ),
    "no-room-is-kept": Sabotage(
        lambda: seams.with_settings(gang_wait=1e9), set(), ["first_in_line_overtaken"]
    ),
    "invalid-edits-hold": Sabotage(seams.trusting_invalid_queues, {"queues"}, ["invalid_edit_exposes"]),
    "every-pod-is-quick": Sabotage(
        lambda: seams.misreading_specs(grace=30), {"queues"}, ["slow_victim_chosen"]
    ),
    "limits-are-zero": Sabotage(
        lambda: seams.misreading(TeamQueue, limit=_all_zero),
        {"queues", "limits"},
        ["held_back_within_the_limit", "gang_charged_to_one_queue"],
    ),
    "nobody-is-spared": Sabotage(seams.sparing_nobody, {"priorities"}, ["needless_victim"]),
    "the-youngest-always-go": Sabotage(
        seams.trying_one_order_of_victims, {"queues"}, ["far_more_victims_than_needed"]
    ),
    "bindings-never-wait": Sabotage(
        seams.holding_no_binding_back, {"queues", "priorities"}, ["bound_only_to_be_removed"]
    ),
    "every-loss-counts": Sabotage(
        seams.blaming_kubernetes_for_every_loss, {"queues"}, ["backoff_limit_spent"]
    ),
    "nothing-ever-goes": Sabotage(seams.missing_deletions, set(), ["room_kept_for_nobody"]),
    "jobs-are-moved": Sabotage(
        lambda: seams.misreading_policies(RebalanceRule, also_evict=("Jobs",)),
        {"moves"},
        ["move_costs_work"],
    ),
    "last-replicas-are-moved": Sabotage(
        lambda: seams.misreading_policies(RebalanceRule, also_evict=("LastReplica",)),
        {"moves"},
        ["move_costs_availability"],
    ),
    "all-in-one-rack": Sabotage(
        lambda: seams.misreading(Node, labels=lambda labels: type(labels)(labels | {"rack": "r1"})),
        {"moves", "racks"},
        ["preference_met_worse"],
    ),
    "some-moves-are-lost": Sabotage(
        lambda: seams.dropping(MoveOut, lambda move: move.pod.name[-1] in "13579"),
        {"moves"},
        ["plan_misses_its_goal"],
    ),
    "memory-is-endless": Sabotage(
        lambda: seams.misreading(Node, allocatable=lambda room: type(room)(room | {"memory": 2**50})),
        {"moves", "metrics"},
        ["moved_beyond_measured_memory"],
    ),
    "drains-seek-no-room": Sabotage(
        lambda: seams.misreading_policies(DrainRule, require_replacement=False),
        {"drains"},
        ["drained_with_no_room", "replacement_left_waiting"],
    ),
    "workloads-seem-smaller": Sabotage(
        lambda: seams.misreading(ReplicaSet, replicas=0), {"drains"}, ["too_many_down"]
    ),
    "lesser-pods-seem-greater": Sabotage(
        lambda: seams.misreading_specs(priority=lambda priority: -priority),
        {"drains", "priorities"},
        ["lesser_pod_takes_the_room"],
    ),
}


def sabotaged(name: str | None) -> AbstractContextManager:
    return SABOTAGES[name].patch() if name else nullcontext()
