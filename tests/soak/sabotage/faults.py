"""The deliberate faults. Each returns a patch."""

from tests.soak.checker.fields import GANG
from tests.soak.load import DRAIN
from tests.support import seams

# Placing pods.


def serves_every_scheduler():
    return seams.misreading_specs(scheduler_name="berth")


def overlooks_the_resident():
    return seams.missing(seams.Pod, "resident")


def binds_to_b():
    return seams.misdeciding(seams.Bind, node="b")


def overlooks_taints():
    return seams.misreading(seams.Node, taints=(), tainted_at=())


def overlooks_ports():
    return seams.misreading_specs(host_ports=())


def overlooks_anti_affinity():
    return seams.misreading_specs(pod_terms=())


def misses_scheduling_edits():
    return seams.mislisting("schedulingpolicies", {}.setdefault)


def does_not_wait_for_claims():
    return seams.binding_in_place_of_volumes()


def takes_bound_volumes_for_free():
    return seams.misreading(seams.PersistentVolume, claim_ref=None, available=True)


def needs_one_member():
    return seams.misreading(seams.PodGroup, min_member=1)


def forgets_the_last_member():
    return seams.forgetting_at_its_binding("g1")


def overlooks_the_topology_key():
    return seams.misreading(seams.PodGroup, required_levels=())


def overlooks_limits():
    return seams.misreading(seams.TeamQueue, limit=lambda old: type(old)({}))


# Devices.


def overlooks_the_held_claim():
    return seams.missing(seams.DeviceClaim, "held")


def overlooks_the_selectors_of_classes():
    return seams.misreading(seams.DeviceClass, selectors=())


def frees_the_claim_of_a_bound_pod():
    return seams.freeing_after_each_binding("wanted")


def misses_that_a_claim_is_freed():
    return seams.missing_that_a_claim_is_freed("held")


# Removing pods.


def overlooks_the_residents_guarantee():
    return seams.misreading_one(seams.TeamQueue, "vision", guaranteed=lambda old: type(old)({}))


def overlooks_gang_labels():
    return seams.misreading(seams.Pod, labels=lambda old: type(old)({k: old[k] for k in old if k != GANG}))


def writes_no_pod_status():
    return seams.withholding_patches("/pods/")


def overrates_pending_pods():
    return seams.misreading_specs(only_pending=True, priority=100)


def takes_every_node_for_pool_a():
    return seams.misreading(seams.Node, labels=lambda old: type(old)({**old, "pool": "a"}))


def takes_every_pod_to_be_on_a():
    return seams.misreading(seams.Pod, node_name="a")


def overlooks_tolerations():
    return seams.misreading_specs(tolerations=())


def misses_eviction_edits():
    return seams.mislisting("evictionpolicies", {}.setdefault)


def drains_at_once():
    return _drains_with(taints=[DRAIN])


def drains_the_annotated():
    return _drains_with(alsoEvict=["Unmanaged", "DoNotDisrupt"])


def needs_no_replacement():
    return _drains_with(requireReplacement=False)


def _drains_with(**fields):
    return seams.mislisting("evictionpolicies", lambda _, spec: spec | fields)


def deletes_instead_of_evicting():
    return seams.misdeciding(seams.Evict, respects_budgets=False)


def takes_no_pod_for_ready():
    return seams.misreading(seams.Pod, ready=False)


def overlooks_priorities():
    return seams.misreading_specs(priority=0)


def overlooks_deployments():
    return seams.misreading(seams.ReplicaSet, deployment="")


def also_moves(exemption):
    return lambda: seams.mislisting("rebalancepolicies", lambda _, spec: spec | {"alsoEvict": [exemption]})


# Getting on.


def drops_bindings():
    return seams.dropping(seams.Bind)


def drops_reports():
    return seams.dropping(seams.Report)


def drops_preemptions():
    return seams.dropping(seams.Preempt)


def drops_evictions():
    return seams.dropping(seams.Evict)


def misses_deletions():
    return seams.missing_deletions()


def misses_the_pod_group():
    return seams.missing(seams.PodGroup, "g")


def takes_every_budget_for_spent():
    return seams.misreading(seams.Budget, disruptions_allowed=0)


def writes_no_policy_status():
    return seams.withholding_patches("policies/")


def takes_free_volumes_for_promised():
    return seams.misreading(seams.PersistentVolume, available=False)


# The process.


def never_takes_the_lease():
    return seams.losing_writes("/leases")


def raises_in_a_step():
    return seams.before_each_binding(lambda: 1 / 0)


def fails_for_every_pod():
    return seams.failing_in_place_of_binding()


def leaks_memory():
    kept = []
    return seams.before_each_binding(lambda: kept.append(b"x" * 2**23))
