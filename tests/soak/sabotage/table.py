"""Which fault trips which check, and in what scene."""

from collections.abc import Callable
from typing import NamedTuple

from tests.soak import services
from tests.soak.checker.checks import Check
from tests.soak.sabotage import faults, scenes


class Sabotage(NamedTuple):
    fault: Callable
    scene: Callable


_PAIRS = {
    Check.FOREIGN_BOUND: (faults.serves_every_scheduler, scenes.a_foreign_pod),
    Check.OVERCOMMIT: (faults.overlooks_the_resident, scenes.a_full_node),
    Check.NODE_SELECTOR: (faults.binds_to_b, scenes.a_pod_for_pool_a),
    Check.TAINT: (faults.overlooks_taints, scenes.a_dedicated_node),
    Check.PORT: (faults.overlooks_ports, scenes.a_taken_port),
    Check.ANTI_AFFINITY: (faults.overlooks_anti_affinity, scenes.a_shunned_pod),
    Check.POLICY_NODES: (faults.misses_scheduling_edits, scenes.a_policy_moved_to_pool_b),
    Check.CLAIM_UNBOUND: (faults.does_not_wait_for_claims, scenes.a_volume_on_a),
    Check.VOLUME_NODE: (faults.binds_to_b, scenes.a_volume_on_a),
    Check.VOLUME_TWICE: (faults.takes_bound_volumes_for_free, scenes.a_second_claim_for_one_volume),
    Check.GANG_IN_PART: (faults.needs_one_member, scenes.room_for_half_a_gang),
    Check.GANG_ROOM: (faults.forgets_the_last_member, scenes.a_pod_behind_a_gang),
    Check.GANG_DOMAIN: (faults.overlooks_the_topology_key, scenes.a_gang_too_big_for_a_rack),
    Check.DEVICE_UNRESERVED: (faults.does_not_wait_for_claims, scenes.a_free_gpu),
    Check.DEVICE_TWICE: (faults.overlooks_the_held_claim, scenes.a_held_gpu),
    Check.DEVICE_UNFIT: (faults.overlooks_the_selectors_of_classes, scenes.a_held_gpu),
    Check.DEVICE_TAKEN_BACK: (faults.frees_the_claim_of_a_bound_pod, scenes.a_free_gpu),
    Check.OVER_LIMIT: (faults.overlooks_limits, scenes.a_pod_over_its_limit),
    Check.UNMARKED: (faults.writes_no_pod_status, scenes.a_pod_on_a_sick_node),
    Check.PREEMPTED_FOR_NOBODY: (faults.overrates_pending_pods, scenes.an_important_resident),
    Check.PREEMPTOR_RANK: (faults.overrates_pending_pods, scenes.a_full_node),
    Check.PREEMPTOR_FORBIDDEN: (faults.misses_scheduling_edits, scenes.a_policy_that_stops_preempting),
    Check.PREEMPTOR_MISFIT: (faults.takes_every_node_for_pool_a, scenes.an_urgent_pod_for_another_pool),
    Check.GUARANTEE_TAKEN: (faults.overlooks_the_residents_guarantee, scenes.a_resident_within_its_guarantee),
    Check.GANG_LEFT_IN_PART: (faults.overlooks_gang_labels, scenes.a_borrowing_gang),
    Check.FOREIGN_EVICTED: (faults.serves_every_scheduler, scenes.a_foreign_pod_on_a_sick_node),
    Check.UNTAINTED: (faults.takes_every_pod_to_be_on_a, scenes.a_pod_beside_a_sick_node),
    Check.STILL_TOLERATED: (faults.overlooks_tolerations, scenes.a_pod_that_tolerates_sickness),
    Check.DRAINED_EARLY: (faults.drains_at_once, scenes.a_drain_for_later),
    Check.DRY_RUN: (faults.misses_eviction_edits, scenes.a_drain_made_a_dry_run),
    Check.EXEMPT: (faults.drains_the_annotated, scenes.a_drain_of_an_exempt_pod),
    Check.BUDGET_UNASKED: (faults.deletes_instead_of_evicting, scenes.a_drain_within_a_budget),
    Check.BUDGET_BROKEN: (faults.misses_eviction_edits, scenes.a_drain_against_a_budget),
    Check.NO_REPLACEMENT: (faults.needs_no_replacement, scenes.a_drain_with_nowhere_to_go),
    Check.TOO_MANY_DOWN: (faults.takes_no_pod_for_ready, scenes.a_drain_of_a_slow_service),
    Check.ROOM_TO_THE_LESSER: (faults.overlooks_priorities, scenes.a_drain_with_room_for_half),
    Check.MOVED_LAST_READY: (faults.also_moves("LastReplica"), scenes.misplaced(services.single)),
    Check.MOVED_IN_ROLLOUT: (faults.overlooks_deployments, scenes.a_misplaced_rollout),
    Check.MOVED_JOB: (faults.also_moves("Jobs"), scenes.misplaced(services.batch)),
    Check.MOVED_CRITICAL: (faults.also_moves("Critical"), scenes.misplaced(services.critical)),
    Check.MOVED_FROM_A_GROUP: (faults.also_moves("GangMembers"), scenes.misplaced(services.group)),
    Check.MOVED_PROTECTED: (faults.also_moves("DoNotDisrupt"), scenes.misplaced(services.protected)),
    Check.UNANSWERED: (faults.drops_reports, scenes.a_full_node),
    Check.STRANDED: (faults.drops_bindings, scenes.a_pod_that_fits),
    Check.GANG_STRANDED: (faults.misses_the_pod_group, scenes.a_gang_that_fits),
    Check.DEVICE_STRANDED: (faults.misses_that_a_claim_is_freed, scenes.a_pod_for_a_freed_gpu),
    Check.DEVICE_IDLE: (faults.drops_bindings, scenes.a_free_gpu),
    Check.NOT_PREEMPTING: (faults.drops_preemptions, scenes.an_urgent_pod),
    Check.GANG_NOT_PREEMPTING: (faults.drops_preemptions, scenes.an_urgent_gang),
    Check.NOT_RECLAIMING: (faults.drops_preemptions, scenes.a_borrower),
    Check.NOT_RECLAIMING_GANG: (faults.drops_preemptions, scenes.a_borrowing_gang),
    Check.NOT_EVICTED: (faults.drops_evictions, scenes.a_pod_on_a_sick_node),
    Check.NOT_DRAINED: (faults.takes_every_budget_for_spent, scenes.a_drain_within_a_budget),
    Check.POLICY_IGNORED: (faults.writes_no_policy_status, scenes.a_policy),
    Check.ROOM_HELD: (faults.misses_deletions, scenes.one_cpu_freed),
    Check.VOLUME_HELD: (faults.takes_free_volumes_for_promised, scenes.a_free_volume),
    Check.DEVICE_HELD: (faults.misses_that_a_claim_is_freed, scenes.a_gpu_freed),
    Check.NO_LEADER: (faults.never_takes_the_lease, scenes.a_pod_that_fits),
    Check.CRASH: (faults.raises_in_a_step, scenes.a_pod_for_a_running_berth),
    Check.ENGINE_ERROR: (faults.fails_for_every_pod, scenes.a_pod_that_fits),
    Check.MEMORY: (faults.leaks_memory, scenes.pods_one_by_one),
}
SABOTAGES = {check: Sabotage(*pair) for check, pair in _PAIRS.items()}
