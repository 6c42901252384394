"""What the loss of a pod means to its Job."""

from collections.abc import Collection

from berth.model import wire


class _FailureRule(wire.Wire):
    action: str = ""
    on_pod_conditions: tuple[wire.Condition, ...] = ()


class _FailurePolicy(wire.Wire):
    rules: tuple[_FailureRule, ...] = ()


class FailureTerms(wire.Wire):
    """A part of a Job's spec."""

    backoff_limit: int = 6
    pod_failure_policy: _FailurePolicy | None = None

    def action_for(self, conditions: Collection[wire.Condition]) -> str:
        """For a pod that failed with these. No exit code can be foretold, so no rule about one matches."""
        types = {each.type for each in conditions}
        if self.pod_failure_policy is not None:
            for rule in self.pod_failure_policy.rules:
                if any(each.type in types for each in rule.on_pod_conditions):
                    return rule.action
        return "Count"
