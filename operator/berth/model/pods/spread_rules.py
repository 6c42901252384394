"""What a running pod's required spread asks of the pods around it, in a form that its peers share."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec.structs import replace

from berth.model.nodes.taint import Toleration
from berth.model.pods.constraints import NodeConstraint, Spread
from berth.model.pods.spec import Spec
from berth.model.record import Value
from berth.model.values.frozen import Labels
from berth.model.values.selector import Selector


class SpreadRule(Value, frozen=True):
    """One required spread constraint of a running pod, with all that decides which nodes it counts."""

    namespace: str
    constraint: Spread
    keys: tuple[str, ...]
    """Those of all the pod's required constraints. A node without one of them is in no domain."""
    required_nodes: NodeConstraint
    tolerations: tuple[Toleration, ...]


def with_label_keys(constraint: Spread, labels: Mapping[str, str]) -> Spread:
    own = {key: labels[key] for key in constraint.match_label_keys if key in labels}
    return replace(constraint, selector=constraint.selector & Selector.of(own)) if own else constraint


@lru_cache(maxsize=4096)
def spread_rules(namespace: str, spec: Spec, labels: Labels) -> tuple[SpreadRule, ...]:
    required = [with_label_keys(each, labels) for each in spec.spread if each.required]
    keys = tuple(each.topology_key for each in required)
    return tuple(
        SpreadRule(namespace, each, keys, spec.required_nodes, spec.tolerations) for each in required
    )
