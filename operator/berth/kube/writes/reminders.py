"""Repeats the events that say why a pod waits, since the API server forgets an event after an hour."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping

from berth.kube.writes.events import News, Recorder

PERIOD = 1200.0
"""A third of the server's default `--event-ttl`, so that one repeat may be lost."""


class Reminders:
    """Remembers the latest event for each object and reason, and records it again while it is still true."""

    def __init__(self, recorder: Recorder, still_true: Mapping[str, Callable[[News], bool]]) -> None:
        """`still_true` has the reasons that are worth repeating, each with its test."""
        self._recorder, self._still_true = recorder, still_true
        self._latest: OrderedDict[tuple[str, str], tuple[float, News]] = OrderedDict()
        """By UID and reason, in the order in which they are due."""
        recorder.on_record = self._note

    def _note(self, news: News) -> None:
        if news.topic.reason in self._still_true:
            key = news.subject.uid, news.topic.reason
            self._latest[key] = time.monotonic() + PERIOD, news
            self._latest.move_to_end(key)

    def forget(self, uid: str) -> None:
        """Drops the reminders for an object that has gone."""
        self._recorder.forget(uid)
        for reason in self._still_true:
            self._latest.pop((uid, reason), None)

    async def run(self) -> None:
        while True:
            due, news = next(iter(self._latest.values()), (time.monotonic() + PERIOD, None))
            if news is not None and due <= time.monotonic():
                self._latest.popitem(last=False)
                if self._still_true[news.topic.reason](news):
                    self._recorder.record(*news)
            await asyncio.sleep(max(0, due - time.monotonic()))
