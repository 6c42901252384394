"""Pods that wait for an extender's answer.

The engine cannot call out, so it asks by a decision and sets the pod aside. When the answer comes the pod
is decided afresh, and the answer can only narrow what the filters then allow.

Extenders expect kube-scheduler's one pod at a time, so pods that use the same extenders take turns. No
other pod waits for them.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from berth.engine.core.heap import Heap
from berth.engine.core.transaction import Placement
from berth.engine.decisions import AskAboutNodes, AskAboutVictims, NodeAdvice, VictimAdvice
from berth.engine.hooks.filtering import Verdict
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import PodState, Rank, Waiting, asks_the_same
from berth.engine.policies.profile import Profile
from berth.model.pods.pod import Pod
from berth.model.policies.policy import Extender
from berth.plugins import Change, Cluster, Ints, Mask, Plugin, Rejection

_UNEXPLAINED = "node(s) were rejected by an extender"
_MOST_REASONS = 8


class Extenders(Plugin):
    """Stands for the extenders in a verdict."""

    wakes_on = Change.NODES | Change.POD_REMOVED


EXTENDERS = Extenders()


def rejections_in(advice: NodeAdvice, feasible: Mask, cluster: Cluster) -> list[Rejection]:
    """The last is for the feasible nodes that the extenders were not asked about."""
    nodes = cluster.nodes
    by_reason: dict[str, list[str]] = {}
    for name, reason in advice.rejected.items():
        listed = reason in by_reason or (reason and len(by_reason) < _MOST_REASONS)
        by_reason.setdefault(reason if listed else _UNEXPLAINED, []).append(name)
    curable: Mask = ~nodes.named(*advice.unresolvable)
    rejections = [Rejection(nodes.named(*names), why[:200], curable) for why, names in by_reason.items()]
    return [*rejections, Rejection(feasible & ~nodes.named(*advice.accepted, *advice.rejected), _UNEXPLAINED)]


@dataclass(slots=True)
class GangAnswers:
    """What the extenders have said so far about the members of one gang."""

    nodes: dict[str, tuple[AskAboutNodes, NodeAdvice]] = field(default_factory=dict)
    victims: dict[tuple[str, str, frozenset[str]], bool] = field(default_factory=dict)
    """Whether they were approved as they stood, by `key`."""
    planned: list[Placement] = field(default_factory=list)
    rounds: int = 0

    @staticmethod
    def key(pod: Pod, node: str, victims: tuple[Pod, ...]) -> tuple[str, str, frozenset[str]]:
        return pod.uid, node, frozenset(victim.uid for victim in victims)

    def add(self, question: AskAboutNodes | AskAboutVictims, answer: NodeAdvice | VictimAdvice) -> None:
        if isinstance(question, AskAboutNodes) and isinstance(answer, NodeAdvice):
            self.nodes[question.pod.uid] = question, answer
        elif isinstance(question, AskAboutVictims) and isinstance(answer, VictimAdvice):
            for plan in question.plans:
                key = self.key(question.pod, plan.node, plan.victims)
                self.victims[key] = frozenset(answer.by_node.get(plan.node, ([], 0))[0]) == key[2]


@dataclass(slots=True)
class Advice:
    """What the extenders have said about one pod so far in this attempt."""

    about: tuple[Pod, Profile] | None = None
    extenders: tuple[Extender, ...] = ()
    nodes: NodeAdvice | None = None
    victims: VictimAdvice | None = None
    gang: GangAnswers | None = None
    """In place of those two, while the pod asks for its whole gang."""

    @property
    def advisers(self) -> tuple[Extender, ...]:
        return tuple(each for each in self.extenders if each.filter_verb or each.prioritize_verb)

    def narrow(self, verdict: Verdict, cluster: Cluster) -> Verdict | None:
        """None when the extenders must be asked: not yet, or none of the nodes they accepted is left."""
        if not (self.extenders and self.advisers and np.count_nonzero(verdict.feasible)):
            return verdict
        if self.nodes is None:
            return None
        rejections = rejections_in(self.nodes, verdict.feasible, cluster)
        accepted = cluster.nodes.named(*self.nodes.accepted)
        if np.count_nonzero(rejections[-1].nodes) and not np.count_nonzero(verdict.feasible & accepted):
            return None
        return Verdict(len(cluster.nodes), [*verdict.findings, (EXTENDERS, rejections)])

    def scores(self, cluster: Cluster) -> Ints | None:
        if self.nodes is None or not self.nodes.scores:
            return None
        return np.array([self.nodes.scores.get(node.name, 0) for node in cluster.nodes], np.int64)


@dataclass(slots=True)
class _Line:
    key: Hashable
    turn: str
    behind: Heap[Rank, str] = field(default_factory=Heap)


class Consultations:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._lines: dict[Hashable, _Line] = {}
        self._line_of: dict[str, _Line] = {}
        self._advice: dict[str, Advice] = {}
        self._asked: dict[str, AskAboutNodes | AskAboutVictims] = {}

    def advice(self, waiting: Waiting, profile: Profile) -> Advice:
        """What was said of another version of the pod, or under another policy, does not count."""
        pod, known = waiting.pod, self._advice.get(waiting.pod.uid)
        if not (known and known.about and known.about[1] is profile and asks_the_same(known.about[0], pod)):
            self._advice[pod.uid] = Advice((pod, profile), tuple(profile.extenders_for(pod)))
        return self._advice[pod.uid]

    def for_gang(self, waiting: Waiting, extenders: tuple[Extender, ...]) -> GangAnswers:
        known = self._advice.get(waiting.pod.uid)
        answers = known.gang if known and known.gang else GangAnswers()
        self._advice[waiting.pod.uid] = Advice(extenders=extenders, gang=answers)
        return answers

    def asks_for_gang(self, uid: str) -> bool:
        return uid in self._advice and self._advice[uid].gang is not None

    def is_asking(self, uid: str) -> bool:
        return uid in self._asked

    def ask_about_nodes(self, waiting: Waiting, verdict: Verdict) -> None:
        names = tuple(node.name for node in self._core.cluster.nodes.at(verdict.feasible.nonzero()[0]))
        self.ask(waiting, AskAboutNodes(waiting.pod, self._advice[waiting.pod.uid].advisers, names))

    def ask(self, waiting: Waiting, question: AskAboutNodes | AskAboutVictims) -> None:
        uid = waiting.pod.uid
        key = tuple(extender.url_prefix for extender in self._advice[uid].extenders)
        self._core.queue.move(waiting, PodState.ASKING)
        if uid in self._line_of and self._line_of[uid].key != key:
            self._leave_line(uid)
        line = self._line_of[uid] = self._lines.setdefault(key, _Line(key, uid))
        if line.turn == uid:
            self._asked[uid] = question
            self._core.outbox.append(question)
        else:
            line.behind.push(uid, waiting.rank)

    def answered(
        self, question: AskAboutNodes | AskAboutVictims, answer: NodeAdvice | VictimAdvice | str
    ) -> None:
        uid = next((asker for asker, asked in self._asked.items() if asked is question), "")
        if (waiting := self._core.queue.get(uid)) is None:
            return
        del self._asked[uid]
        if isinstance(answer, str):
            self.finish(uid)
            self._core.fail(waiting, answer)
            return
        if gang := self._advice[uid].gang:
            gang.add(question, answer)
        elif isinstance(answer, NodeAdvice):
            self._advice[uid].nodes = answer
        else:
            self._advice[uid].victims = answer
        self._core.queue.move(waiting, PodState.READY)

    def finish(self, uid: str) -> None:
        """The pod's attempt is over, so the next pod has its turn."""
        if self._advice.pop(uid, None) is not None:
            self._asked.pop(uid, None)
            self._leave_line(uid)

    def _leave_line(self, uid: str) -> None:
        line = self._line_of.pop(uid, None)
        if line is None:
            return
        line.behind.discard(uid)
        if line.turn != uid:
            return
        if not line.behind.entries:
            del self._lines[line.key]
            return
        line.turn = line.behind.pop()
        if waiting := self._core.queue.get(line.turn):
            self._core.queue.move(waiting, PodState.READY)
