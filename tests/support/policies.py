"""A valid and an invalid spec for each kind of policy. The CRDs' own schemas accept both."""

from berth.model.policies.policy import API_VERSION

VALID = {
    "SchedulingPolicy": {},
    "EvictionPolicy": {"taints": [{"key": "a", "effect": "NoSchedule"}]},
    "Queue": {"namespaceSelector": {}},
    "RebalancePolicy": {"goals": ["MakeRoom"]},
}
_BAD_SELECTOR = {"namespaceSelector": {"matchLabels": {"not a key": "x"}}}
_MISTAKES = {
    "SchedulingPolicy": {"plugins": [{"name": "NodeResourceFit"}]},
    "Queue": {"guaranteed": {"cpu": 2}, "limit": {"cpu": 1}},
}
INVALID = {kind: spec | _MISTAKES.get(kind, _BAD_SELECTOR) for kind, spec in VALID.items()}


def policy(kind, spec, name="p"):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
