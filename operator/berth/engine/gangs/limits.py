"""How much a gang's members may ask of Berth, all together.

Each pause in planning a gang takes its members off their nodes and puts them back. That cannot be done in
slices. So a gang has a weight, which says how long that takes: a unit is about half a microsecond each way.
"""

from collections.abc import Collection, Sequence

from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod
from berth.model.pods.spec import Spec
from berth.model.values.selector import Selector
from berth.state.alike import alike_among

MOST_WEIGHT, MOST_DIFFERENT_TERMS, MOST_WAITING = 50_000, 256, 10_000
_MEMBER, _VOLUME, _DEVICE_CLAIM = 10, 30, 60
_KIND, _PART_OF_A_KIND = 80, 10
"""Alike members are handled together, and each further kind of member costs this much more."""
_MATCH = 10
"""For matching one set of labels against one selector."""
_USUAL_RESOURCES, _USUAL_LABELS = 8, 32
_PLANNED_TOGETHER = 2000


def most_planned(need: int) -> int:
    """How many members are planned together. Any others get their turn once the gang has its quorum."""
    return max(need, _PLANNED_TOGETHER)


def over_size_limit(gang: Gang, pods: Sequence[Pod], waiting: int) -> str | None:
    """Which limit these members exceed, of so many that wait, in words for their events."""
    if waiting > MOST_WAITING:
        return f"{gang.title} is over the limit of {MOST_WAITING:,} members that wait for their quorum."
    # The words give no total, or every member would get a new event whenever another came.
    too_heavy = (
        f"The waiting members of {gang.title} are over the limit of {MOST_WEIGHT:,} on a gang's weight. "
        f"A plain member weighs {_MEMBER}. Affinity terms, spread constraints, host ports, volumes, claims "
        "and differences between members add to that."
    )
    if _MEMBER * len(pods) > MOST_WEIGHT:
        return too_heavy
    kinds = [alike.pods for alike in alike_among(pods)]
    weight = sum(map(_weight_of_kind, kinds))
    weight += sum(_KIND + _PART_OF_A_KIND * _parts(first.spec) for first, *_ in kinds[1:])
    if weight > MOST_WEIGHT:
        return too_heavy
    specs = {first.spec for first, *_ in kinds}
    terms = {term for spec in specs for term in spec.pod_terms}
    spreads = {constraint for spec in specs for constraint in spec.spread}
    if len(terms) + len(spreads) > MOST_DIFFERENT_TERMS:
        return (
            f"The waiting members of {gang.title} are over the limit of {MOST_DIFFERENT_TERMS:,} different "
            "affinity terms and spread constraints between them."
        )
    selectors = [*(term.pods.selector for term in terms), *(constraint.selector for constraint in spreads)]
    return too_heavy if weight + _weight_of_matching(pods, selectors) > MOST_WEIGHT else None


def _parts(spec: Spec) -> int:
    further_resources = max(len(spec.requests) - _USUAL_RESOURCES, 0)
    return len(spec.pod_terms) + len(spec.spread) + len(spec.host_ports) + further_resources


def _weight_of_kind(pods: Sequence[Pod]) -> int:
    weight = (_MEMBER + _parts(pods[0].spec)) * len(pods)
    for pod in pods:
        weight += _VOLUME * (len(pod.volumes.claims) + len(pod.volumes.disks))
        weight += _DEVICE_CLAIM * len(pod.device_claims)
        if len(pod.labels) > _USUAL_LABELS:
            weight += len(pod.labels) - _USUAL_LABELS
    return weight


def _weight_of_matching(pods: Sequence[Pod], selectors: Collection[Selector]) -> int:
    """Members are matched one by one if they differ in a label that the gang's own selectors read."""
    if not selectors:
        return 0
    keys = {requirement.key for selector in selectors for requirement in selector.requirements}
    label_sets = {frozenset([(key, pod.labels[key]) for key in pod.labels.keys() & keys]) for pod in pods}
    return _MATCH * len(selectors) * (len(label_sets) - 1)
