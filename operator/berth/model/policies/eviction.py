"""EvictionPolicies, and what a taint means for a pod under them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from berth.model.errors import BerthError
from berth.model.nodes.node import Node
from berth.model.nodes.taint import NO_EXECUTE, Taint
from berth.model.pods.pod import Pod
from berth.model.policies.policy import LABEL_KEY, Choice, Choosing, StoredPolicy, Written, refuse_repeats
from berth.model.record import Record
from berth.model.values.checking import leniently, strictly
from berth.model.values.duration import positive_seconds

Seconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]
AlsoEvict = tuple[str, ...]
"""The names of the exemptions that a policy lifts."""
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_CAST_AI = "autoscaling.cast.ai/removal-disabled"
PROTECTIONS: dict[str, tuple[str, ...]] = {
    DO_NOT_DISRUPT: ("true",),
    "karpenter.sh/do-not-evict": ("true",),
    "cluster-autoscaler.kubernetes.io/safe-to-evict": ("false", "on-completion"),
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": (),
    _CAST_AI: ("true",),
}
"""The annotations with which a pod asks to stay, and the values that do. With none listed, any value does."""
PROTECTING_LABELS = (_CAST_AI, "spotinst.io/restrict-scale-down")
"""The labels with which a pod or a node does so, if they are "true"."""
NODE_PROTECTIONS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", DO_NOT_DISRUPT, _CAST_AI)
"""The same for a node's annotations."""
_LONGEST_DURATION = 100
"""In characters. A longer one would be slow to read, so it is taken to last for ever."""


class GovernedTaint(Written, frozen=True):
    """A taint that an EvictionPolicy drains nodes for, and how long it waits first."""

    key: Annotated[str, Meta(max_length=317, pattern=LABEL_KEY)]
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: Annotated[str, Meta(max_length=63)] | None = None
    after_seconds: Seconds = 0

    def covers(self, taint: Taint) -> bool:
        return (self.key, self.effect) == (taint.key, taint.effect) and self.value in (None, taint.value)


class EvictionSpec(Choosing, frozen=True, kw_only=True):
    """The spec of an EvictionPolicy."""

    taints: Annotated[tuple[GovernedTaint, ...], Meta(min_length=1, max_length=64)]
    respect_disruption_budgets: bool = True
    require_replacement: bool = True
    replacement_wait_seconds: Seconds | None = None
    force_after_seconds: Seconds | None = None
    also_evict: tuple[Literal["Unmanaged", "LocalStorage", "GangMembers", "DoNotDisrupt"], ...] = ()
    max_per_minute: Annotated[int, Meta(ge=1, lt=2**31)] = 60
    dry_run: bool = False


class DrainRule(Record, frozen=True):
    """An EvictionPolicy, ready for use."""

    choice: Choice
    spec: EvictionSpec
    problem: str | None = None
    """While there is one, the policy still claims its pods, and evicts none."""
    since: float = 0.0
    """When this version came into force. Waits for room and for force begin no earlier."""

    def governing(self, taint: Taint) -> GovernedTaint | None:
        return next((governed for governed in self.spec.taints if governed.covers(taint)), None)


def check_eviction_spec(written: object) -> EvictionSpec:
    spec = strictly(written, EvictionSpec, "spec")
    spec.check_labels()
    try:
        refuse_repeats((f"{t.key}={t.value or ''}:{t.effect}" for t in spec.taints), "spec.taints")
        refuse_repeats(spec.also_evict, "spec.alsoEvict")
    except ValueError as error:
        raise BerthError(str(error)) from None
    if spec.replacement_wait_seconds is not None and not spec.require_replacement:
        raise BerthError("spec.replacementWaitSeconds: has no effect with requireReplacement: false")
    return spec


def drain_rule(stored: StoredPolicy, since: float = 0.0) -> DrainRule:
    problem = None
    try:
        spec = check_eviction_spec(stored.spec)
    except BerthError as error:
        problem = str(error)
        try:
            spec = leniently(stored.spec, EvictionSpec, "spec")
        except BerthError:
            spec = EvictionSpec(taints=())
    choice = Choice.of(stored.name, spec)
    try:
        spec.check_labels()
    except BerthError:
        # A pod that a mistyped selector let go of would fall to the NoExecute contract, budget or no budget.
        choice = Choice(stored.name, spec.priority)
    return DrainRule(stored.uid, "", stored.name, choice, spec, problem, since)


class Trigger(NamedTuple):
    """A reason for a pod to leave its node."""

    taint: Taint
    rule: DrainRule | None
    """None stands for Kubernetes' own contract for NoExecute."""
    grace: int | None
    """Seconds from the taint, or from the pod's binding if that was later. None is at once."""


def rules_for(pod: Pod, namespace_labels: Mapping[str, str], rules: Iterable[DrainRule]) -> list[DrainRule]:
    """The rules that choose the pod, with the winning rule first."""
    return sorted((r for r in rules if r.choice.matches(pod, namespace_labels)), key=lambda r: r.choice.rank)


def triggers(pod: Pod, taint: Taint, rules: Iterable[DrainRule]) -> Iterator[Trigger]:
    """The reasons that this taint gives the pod to leave.

    At most one is real. Before it come those of any dry-run policies that would have taken its place.
    """
    relevant = [toleration for toleration in pod.spec.tolerations if toleration.concerns(taint)]
    # As for Kubernetes' own controller, the first toleration that matches counts, not the most generous.
    used = next((toleration for toleration in relevant if toleration.tolerates(taint)), None)
    if any(not toleration.readable for toleration in relevant):
        return
    if used is not None and (used.seconds is None or taint.effect != NO_EXECUTE):
        return
    tolerated = max(used.seconds or 0, 0) if used else 0
    for rule in rules:
        if governed := rule.governing(taint):
            yield Trigger(taint, rule, max(tolerated, governed.after_seconds) or None)
            if not rule.spec.dry_run:
                return
    if taint.effect == NO_EXECUTE:
        yield Trigger(taint, None, tolerated or None)


def belongs_to_node(pod: Pod) -> bool:
    daemon = pod.owner is not None and pod.owner.kind == "DaemonSet"
    return daemon or "kubernetes.io/config.mirror" in pod.annotations


def exemption(pod: Pod, trigger: Trigger) -> str | None:
    """Why a drain leaves the pod where it is, if it does."""
    if trigger.rule is None or trigger.taint.effect == NO_EXECUTE:
        return None
    return why_it_stays(pod, trigger.rule.spec.also_evict)


def why_it_stays(pod: Pod, also_evict: AlsoEvict) -> str | None:
    """The exemptions that drains and moves share."""
    if belongs_to_node(pod):
        return "it belongs to its node"
    for name, why in reasons_to_stay(pod):
        if name not in also_evict:
            return f"{why} (alsoEvict: [{name}] would evict it)"
    return None


def reasons_to_stay(pod: Pod) -> tuple[tuple[str, str], ...]:
    """The reasons not to evict the pod, each after the name under which `alsoEvict` overrules it."""
    yet_to_start = bool(pod.node_name) and pod.started is None and _protected_seconds(pod) is not None
    reasons = (
        ("Unmanaged", pod.owner is None, "no controller would replace it"),
        ("LocalStorage", pod.volumes.local, "it has local storage"),
        ("GangMembers", pod.gang is not None, "it is a member of a gang"),
        ("DoNotDisrupt", _is_annotated_to_stay(pod), "it is annotated against disruption"),
        ("DoNotDisrupt", _is_labelled_to_stay(pod), "it is labelled against disruption"),
        ("DoNotDisrupt", pod.spec.has_eviction_responders, "Berth would give its evictionResponders no turn"),
        ("DoNotDisrupt", yet_to_start, f"its {DO_NOT_DISRUPT} counts from its start, which is yet to come"),
    )
    return tuple((name, why) for name, applies, why in reasons if applies)


def is_kept_by_autoscalers(node: Node) -> bool:
    return _is_labelled_to_stay(node) or any(node.annotations.get(key) == "true" for key in NODE_PROTECTIONS)


def _is_labelled_to_stay(subject: Pod | Node) -> bool:
    return any(subject.labels.get(key) == "true" for key in PROTECTING_LABELS)


def _is_annotated_to_stay(pod: Pod) -> bool:
    return len(pod.annotations.get(DO_NOT_DISRUPT, "")) > _LONGEST_DURATION or any(
        key in pod.annotations and (not values or pod.annotations[key] in values)
        for key, values in PROTECTIONS.items()
    )


def protected_until(pod: Pod, trigger: Trigger) -> float:
    """When a `do-not-disrupt` that is a duration runs out. A drain leaves the pod until then."""
    rule = trigger.rule if trigger.taint.effect != NO_EXECUTE else None
    return undisturbed_until(pod, rule.spec.also_evict) if rule else float("-inf")


def undisturbed_until(pod: Pod, also_evict: AlsoEvict) -> float:
    seconds, heeded = _protected_seconds(pod), "DoNotDisrupt" not in also_evict
    return pod.started + seconds if heeded and seconds and pod.started is not None else float("-inf")


def _protected_seconds(pod: Pod) -> float | None:
    """The duration in the pod's `do-not-disrupt` annotation.

    As in Karpenter, a value that is not a positive duration gives None.
    """
    written = pod.annotations.get(DO_NOT_DISRUPT, "")
    return positive_seconds(written) if 0 < len(written) <= _LONGEST_DURATION else None
