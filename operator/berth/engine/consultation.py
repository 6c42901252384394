"""Pods that wait for an extender's answer.

The engine cannot call out, so it asks by a decision and sets the pod aside. When the answer comes the pod
is decided afresh, and the answer can only narrow what the filters then allow.

Extenders expect kube-scheduler's one pod at a time, so pods that use the same extenders take turns. No
other pod waits for them.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from berth.engine.decisions import AskAboutNodes, AskAboutVictims, NodeAdvice, VictimAdvice
from berth.engine.filtering import Verdict
from berth.engine.heap import Heap
from berth.engine.ledger import Ledger, likeness
from berth.engine.queue import Waiting
from berth.plugins import Change, Cluster, Ints, Mask, Plugin, Rejection

_UNEXPLAINED = "node(s) were rejected by an extender"
_MOST_REASONS = 8


class Extenders(Plugin):
    """Stands for the extenders in a verdict."""

    wakes_on = Change.NODES | Change.POD_REMOVED


EXTENDERS = Extenders()


@dataclass(slots=True)
class Advice:
    """What the extenders have said about one pod so far in this attempt."""

    about: Hashable
    nodes: NodeAdvice | None = None
    victims: VictimAdvice | None = None

    def narrow(self, verdict: Verdict, cluster: Cluster) -> Verdict | None:
        """None when the extenders must be asked: not yet, or none of the nodes they accepted is left."""
        if self.nodes is None:
            return None
        advice, nodes = self.nodes, cluster.nodes
        accepted = nodes.named(*advice.accepted)
        unasked = verdict.feasible & ~accepted & ~nodes.named(*advice.rejected)
        if np.count_nonzero(unasked) and not np.count_nonzero(verdict.feasible & accepted):
            return None
        by_reason: dict[str, list[str]] = {}
        for name, reason in advice.rejected.items():
            listed = reason in by_reason or (reason and len(by_reason) < _MOST_REASONS)
            by_reason.setdefault(reason if listed else _UNEXPLAINED, []).append(name)
        curable: Mask = ~nodes.named(*advice.unresolvable)
        rejections = [Rejection(nodes.named(*names), why[:200], curable) for why, names in by_reason.items()]
        rejections.append(Rejection(unasked, _UNEXPLAINED))
        return Verdict(len(nodes), [*verdict.findings, (EXTENDERS, rejections)])

    def scores(self, cluster: Cluster) -> Ints | None:
        if self.nodes is None or not self.nodes.scores:
            return None
        return np.array([self.nodes.scores.get(node.name, 0) for node in cluster.nodes], np.int64)


@dataclass(slots=True)
class _Line:
    key: Hashable
    turn: str
    behind: Heap[tuple[int, int]] = field(default_factory=Heap)


class Consultations:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lines: dict[Hashable, _Line] = {}
        self._line_of: dict[str, _Line] = {}
        self._advice: dict[str, Advice] = {}
        self._asked: dict[str, AskAboutNodes | AskAboutVictims] = {}

    def advice(self, waiting: Waiting) -> Advice:
        """What was said of another version of the pod, or under another policy, does not count."""
        uid, about = waiting.pod.uid, (likeness(waiting.pod), waiting.policy)
        if uid not in self._advice or self._advice[uid].about != about:
            self._advice[uid] = Advice(about)
        return self._advice[uid]

    def is_asking(self, uid: str) -> bool:
        return uid in self._asked

    def ask(self, waiting: Waiting, key: Hashable, question: AskAboutNodes | AskAboutVictims) -> None:
        """`key` names the extenders that the pod uses."""
        uid = waiting.pod.uid
        self._ledger.queue.hold(waiting)
        if uid in self._line_of and self._line_of[uid].key != key:
            self._leave_line(uid)
        line = self._line_of[uid] = self._lines.setdefault(key, _Line(key, uid))
        if line.turn == uid:
            self._asked[uid] = question
            self._ledger.outbox.append(question)
        else:
            line.behind.push(uid, waiting.rank)

    def answered(
        self, question: AskAboutNodes | AskAboutVictims, answer: NodeAdvice | VictimAdvice | str, now: float
    ) -> None:
        uid = question.pod.uid
        waiting = self._ledger.queue.get(uid)
        if waiting is None or self._asked.get(uid) is not question:
            return
        del self._asked[uid]
        if isinstance(answer, str):
            self.finish(uid)
            self._ledger.fail(waiting, answer, now)
            return
        if isinstance(answer, NodeAdvice):
            self._advice[uid].nodes = answer
        else:
            self._advice[uid].victims = answer
        self._ledger.queue.activate(waiting)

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
        if not line.behind:
            del self._lines[line.key]
            return
        line.turn = line.behind.pop()
        if waiting := self._ledger.queue.get(line.turn):
            self._ledger.queue.activate(waiting)
