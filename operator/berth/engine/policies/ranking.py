"""All the SchedulingPolicies together: which one a pod gets, and which stand in each other's way."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from berth.engine.policies.policy import Policy
from berth.engine.policies.profile import Profile
from berth.model.pods.pod import Pod
from berth.model.policies.policy import Choice
from berth.model.values.overlap import implies, satisfiable
from berth.model.values.selector import EVERYTHING
from berth.model.workloads.groupings import Namespace
from berth.plugins import Cluster


class Shadow(NamedTuple):
    """A policy that takes pods from another."""

    name: str
    wholly: bool
    lifts_node_selector: bool = False


def overlap(winner: Choice, loser: Choice) -> Shadow | None:
    if not (satisfiable(winner.pods & loser.pods) and satisfiable(winner.namespaces & loser.namespaces)):
        return None
    return Shadow(
        winner.name, implies(loser.pods, winner.pods) and implies(loser.namespaces, winner.namespaces)
    )


class Policies:
    def __init__(self, own_names: frozenset[str], default: Profile, policies: Iterable[Policy] = ()) -> None:
        self._own_names = own_names
        self.default = default
        self.ranked = sorted(
            (each for p in policies for each in (p, p.twin) if each), key=lambda policy: policy.choice.rank
        )
        self.served = own_names.union(*(self._names(policy) for policy in self.ranked))
        self._fallback = _unnamed(default)

    def replaced(self, policies: Iterable[Policy]) -> "Policies":
        others = Policies(self._own_names, self.default, policies)
        others._fallback = self._fallback
        return others

    def choose(self, pod: Pod, cluster: Cluster) -> Policy | None:
        """A pod that no policy matches gets a nameless one with the defaults.

        None means that the answer hangs on the labels of a namespace that the watch has yet to show.
        """
        for policy in self.ranked:
            choice = policy.choice
            if pod.spec.scheduler_name in self._names(policy) and choice.pods.matches(pod.labels):
                namespace = cluster.objects.get(Namespace, pod.namespace)
                if choice.namespaces.requirements and namespace is None:
                    return None
                if namespace is None or choice.namespaces.matches(namespace.labels):
                    return policy
        return self._fallback

    def shadows(self, policy: Policy) -> Iterator[Shadow]:
        """The policies that outrank this one and could match some of the same pods."""
        names = self._names(policy)
        for winner in self.ranked[: self.ranked.index(policy)]:
            if (
                winner.name != policy.name
                and names & self._names(winner)
                and (shadow := overlap(winner.choice, policy.choice))
            ):
                lifts = winner.profile is not None and not implies(winner.nodes, policy.nodes)
                yield Shadow(shadow.name, shadow.wholly and names <= self._names(winner), lifts)

    def _names(self, policy: Policy) -> frozenset[str]:
        return self._own_names if policy.scheduler_names is None else policy.scheduler_names


def _unnamed(profile: Profile) -> Policy:
    return Policy(Choice(""), None, EVERYTHING, profile)
