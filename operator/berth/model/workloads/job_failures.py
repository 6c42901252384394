"""What the loss of a pod means to its Job."""

from collections.abc import Collection

from berth.model import wire

JOB_TRACKING = "batch.kubernetes.io/job-tracking"
"""A Job counts the end of a pod, as a success or a failure, only if the pod has this finalizer."""
_DISRUPTED = wire.Condition("DisruptionTarget", "True")


class _FailureRule(wire.Wire):
    """One rule of a Job's `podFailurePolicy`."""

    action: str = ""
    on_pod_conditions: tuple[wire.Condition, ...] = ()


class _FailurePolicy(wire.Wire):
    """A Job's `podFailurePolicy`."""

    rules: tuple[_FailureRule, ...] = ()


class FailureTerms(wire.Wire):
    """The part of a Job's spec that says what a failed pod means to the Job."""

    backoff_limit: int = 6
    pod_failure_policy: _FailurePolicy | None = None

    @property
    def has_disruption_rule(self) -> bool:
        """Whether its policy says what to do about a pod that was preempted or evicted."""
        return self._rule_for([_DISRUPTED]) is not None

    def action_for(self, conditions: Collection[wire.Condition]) -> str:
        """The action that the Job takes for a pod that failed with these conditions.

        Exit codes cannot be foretold, so a rule about them never matches.
        """
        rule = self._rule_for(conditions)
        return rule.action if rule else "Count"

    def _rule_for(self, conditions: Collection[wire.Condition]) -> _FailureRule | None:
        present = {(each.type, each.status) for each in conditions}
        for rule in self.pod_failure_policy.rules if self.pod_failure_policy else ():
            if any((each.type, each.status or "True") in present for each in rule.on_pod_conditions):
                return rule
        return None
