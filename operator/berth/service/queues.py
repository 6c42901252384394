"""Puts Queues in force, and shows what each one uses."""

from collections.abc import Mapping
from typing import Any

import kopf

from berth.engine.policies.ranking import Shadow, overlap
from berth.kube.connection.client import Client
from berth.kube.writes.events import Recorder
from berth.kube.writes.writer import Writer
from berth.model.policies.policy import API_VERSION, Choice, StoredPolicy
from berth.model.policies.queue import TeamQueue, team_queue
from berth.model.values.quantity import spelled
from berth.service.feed import Feed
from berth.service.reconciler import Condition, Reconciler, Standing, shadowed, unmatched
from berth.whatif.queue_use import QueueUse, use_of
from berth.whatif.survey import Survey


@kopf.on.event(API_VERSION, "queues", id="queues")
async def reconcile(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    memo.scheduling.queues.handle(event)


class Queues(Reconciler):
    kind, plural, optional = "Queue", "queues", True

    def __init__(self, client: Client, writer: Writer, events: Recorder, feed: Feed) -> None:
        super().__init__(client, writer, events)
        self._feed = feed
        self._read: dict[str, tuple[dict[str, Any], TeamQueue]] = {}
        """By UID, with the spec that it was read from."""
        self._shadows: dict[Choice, dict[Choice, Shadow]] = {}
        """For each Queue, those that take its pods."""

    def apply(self, policies: list[StoredPolicy]) -> list[Standing]:
        self._read = {stored.uid: (stored.spec, self._queue(stored)) for stored in policies}
        cluster, queues = self._feed.scheduler.cluster, [queue for _, queue in self._read.values()]
        self._feed.keep_only(TeamQueue, queues)
        self._compare({queue.choice for queue in queues})
        survey = Survey(cluster)
        short, waiting = survey.overpromised(queues), self._feed.scheduler.waiting_by_queue()
        return [
            Standing(
                [*self._conditions(queue, survey), _overpromised(queue, short)],
                _fields(use_of(queue, cluster), waiting[queue.name]),
            )
            for queue in queues
        ]

    def _queue(self, stored: StoredPolicy) -> TeamQueue:
        known = self._read.get(stored.uid)
        return known[1] if known and known[0] == stored.spec else team_queue(stored)

    def _compare(self, choices: set[Choice]) -> None:
        """Only pairs with a new member: hundreds of Queues make too many pairs for every pass."""
        new, known = choices - self._shadows.keys(), self._shadows
        self._shadows = {}
        for loser in choices:
            kept = {winner: shadow for winner, shadow in known.get(loser, {}).items() if winner in choices}
            for winner in choices if loser in new else new:
                if winner.rank < loser.rank and (shadow := overlap(winner, loser)):
                    kept[winner] = shadow
            self._shadows[loser] = kept

    def _conditions(self, queue: TeamQueue, survey: Survey) -> list[Condition]:
        ready = Condition("Ready", True, "InForce", "The Queue is in force.")
        if queue.problem is not None:
            message = f"{queue.problem}. Its pods wait, and those that run are not reclaimed."
            ready = Condition("Ready", False, "InvalidPolicy", message, warns=True)
        shadows = sorted(self._shadows[queue.choice].values())
        return [ready, shadowed(shadows), unmatched(survey.warnings(queue))]


def _overpromised(queue: TeamQueue, short: dict[str, str]) -> Condition:
    if own := [text for name, text in short.items() if queue.guaranteed.get(name)]:
        return Condition("Overpromised", True, "Overpromised", " ".join(own), warns=True)
    return Condition(
        "Overpromised", False, "WithinCapacity", "The cluster is large enough for its guarantee."
    )


def _fields(use: QueueUse, waiting: int) -> dict[str, Any]:
    amounts = {"used": use.used, "borrowed": use.borrowed}
    fields = {
        key: {name: spelled(name, n) for name, n in each.items()} for key, each in amounts.items() if each
    }
    columns = {"guaranteed": use.queue.guaranteed, "limit": use.queue.limit, **amounts}
    summary = {key: _as_a_cell(each) for key, each in columns.items()}
    return {"waiting": waiting, "summary": summary, **fields}


def _as_a_cell(amounts: Mapping[str, int]) -> str:
    """In the form that kubectl gives labels. It has no spaces, so scripts can split a row."""
    return ",".join(f"{name}={spelled(name, n)}" for name, n in sorted(amounts.items())) or "<none>"
