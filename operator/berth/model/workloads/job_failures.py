"""What the loss of a pod means to its Job."""

from collections.abc import Collection

from berth.model import wire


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

    def action_for(self, conditions: Collection[wire.Condition]) -> str:
        """The action that the Job takes for a pod that failed with these conditions.

        Exit codes cannot be foretold, so a rule about them never matches.
        """
        types = {each.type for each in conditions}
        if self.pod_failure_policy is not None:
            for rule in self.pod_failure_policy.rules:
                if any(each.type in types for each in rule.on_pod_conditions):
                    return rule.action
        return "Count"
