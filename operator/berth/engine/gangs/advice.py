"""What extenders say about a gang.

One member asks for all, a question at each of its turns, and keeps its place in the extenders' line until the
gang is decided. Each member's nodes are asked about before the gang is planned, and its victims after.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from berth.engine.core.transaction import Placement
from berth.engine.core.victims import pods_of
from berth.engine.decisions import AskAboutNodes, AskAboutVictims, Displacement, NodeAdvice
from berth.engine.pending.waiting import asks_the_same
from berth.engine.placement import room
from berth.engine.placement.extenders import Advice, GangAnswers, rejections_in
from berth.engine.placement.room import Member
from berth.model.policies.policy import Extender
from berth.plugins import Cluster, Ints, Plugin, Pod, Rejection

_MOST_ROUNDS = 16
_VETOED = "node(s) had victims that an extender refused"


def extenders_of(members: Sequence[Member]) -> dict[str, tuple[Extender, ...]]:
    """By UID, for the members that have any with a say before the Binding."""
    found = {
        pod.uid: tuple(
            e for e in profile.extenders_for(pod) if e.filter_verb or e.prioritize_verb or e.preempt_verb
        )
        for pod, profile, _ in members
        if profile.extenders
    }
    return {uid: extenders for uid, extenders in found.items() if extenders}


class GangAdvice(Plugin):
    """As a filter, it keeps each member to the nodes that were accepted for it. No preemption lifts that."""

    def __init__(
        self, members: Sequence[Member], extenders: dict[str, tuple[Extender, ...]], answers: GangAnswers
    ) -> None:
        self._members, self._extenders, self._answers = members, extenders, answers
        self._vetoed: dict[str, frozenset[str]] = {}
        self._signatures: dict[str, Hashable] = {}
        for (uid, node, _), approved in answers.victims.items():
            if not approved:
                self._vetoed[uid] = self._vetoed.get(uid, frozenset()) | {node}

    @property
    def planned(self) -> list[Placement]:
        """The last layout with victims, which the next one should repeat as far as it can."""
        return self._answers.planned

    @property
    def may_propose_victims(self) -> bool:
        return self._answers.rounds <= _MOST_ROUNDS

    def propose(self, placements: list[Placement]) -> None:
        self._answers.planned, self._answers.rounds = placements, self._answers.rounds + 1

    def question(self, cluster: Cluster) -> AskAboutNodes | AskAboutVictims | None:
        """The next that has no answer yet."""
        for pod, profile, _ in self._members:
            advisers = Advice(extenders=self._extenders.get(pod.uid, ())).advisers
            asked = self._answers.nodes.get(pod.uid)
            if not advisers or (
                asked and asked[0].extenders == advisers and asks_the_same(asked[0].pod, pod)
            ):
                continue
            # Its peers, once placed, may open nodes that are closed to it now.
            social = pod.spec.pod_terms or pod.spec.spread
            open_nodes = (
                np.ones(len(cluster.nodes), np.bool_) if social else room.suitable(pod, profile, cluster)
            )
            names = tuple(node.name for node in cluster.nodes.at(open_nodes.nonzero()[0]))
            question = AskAboutNodes(pod, advisers, names)
            if names:
                return question
            self._answers.nodes[pod.uid] = question, NodeAdvice()
        for pod, node, chosen in self.planned:
            victims = pods_of(chosen)
            judges = tuple(each for each in self._extenders.get(pod.uid, ()) if each.preempt_verb)
            if judges and victims and GangAnswers.key(pod, node, victims) not in self._answers.victims:
                return AskAboutVictims(pod, judges, (Displacement(node, victims, 0),))
        return None

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        if pod.uid not in self._signatures:
            nodes = self._nodes(pod)
            self._signatures[pod.uid] = nodes and frozenset(nodes.accepted), self._vetoed.get(pod.uid)
        return self._signatures[pod.uid]

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if (nodes := self._nodes(pod)) is not None:
            everywhere = np.ones(len(cluster.nodes), np.bool_)
            yield from (Rejection(r.nodes, r.reason) for r in rejections_in(nodes, everywhere, cluster))
        yield Rejection(cluster.nodes.named(*self._vetoed.get(pod.uid, ())), _VETOED)

    def scores(self, pod: Pod, cluster: Cluster) -> Ints | None:
        return Advice(nodes=self._nodes(pod)).scores(cluster)

    def _nodes(self, pod: Pod) -> NodeAdvice | None:
        asked = self._answers.nodes.get(pod.uid)
        return asked[1] if asked and pod.uid in self._extenders else None
