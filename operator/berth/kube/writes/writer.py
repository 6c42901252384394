"""Runs writes concurrently, most urgent first.

Each rank has its own queue and its own slots, so an urgent write never waits for a lesser one. The API server
is the bottleneck, so a rank stands back while the ranks above it are busy: events trail a burst of Bindings.
It stands back only until its oldest write has run out of patience, so nothing starves.

A write that has to be retried gives up its slot, and so fails alone. When many are being retried the fault is
the server's, and the rank starts no more.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import ClassVar

from berth.kube.connection import retry
from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError, Unreachable, is_transient

Failure = ApiError | Unreachable

_BUSY = 8
"""With this many writes in flight, a rank holds back the ranks below it."""
_MOST_RETRYING = 256


class Rank(Enum):
    """How urgent a write is. The most urgent comes first."""

    BINDING = auto()
    """Evictions too."""
    EXTENDER = auto()
    """Bindings made by extenders. They may be slow, so they have slots of their own."""
    CONDITION = auto()
    EVENT = auto()


class Write(ABC):
    """One change to the API server."""

    __slots__ = ()

    rank: ClassVar[Rank]
    attempts: int | None
    """How often to try after transient failures. None is for as long as it takes."""

    @abstractmethod
    async def attempt(self, client: Client) -> None:
        """Tries once. Raising a transient `ApiError` or `Unreachable` asks for another attempt."""

    @abstractmethod
    def finished(self, failure: Failure | None) -> None:
        """Called once, after the last attempt."""


@dataclass
class _Lane:
    """The queue and the slots of one rank."""

    slots: int
    patience: float
    """Seconds for which a write stands back for higher ranks."""
    busy: bool = True
    """Whether its writes in flight keep the API server busy."""
    queue: deque[tuple[float, Write]] = field(default_factory=deque)
    in_flight: int = 0
    retrying: int = 0


class Writer:
    """Queues writes by rank, runs them concurrently and retries them.

    The queues have no limit. Callers must limit what they submit, and `backlog` gives them the count.
    """

    def __init__(self, client: Client, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = client
        self._clock = clock
        self._lanes = {
            Rank.BINDING: _Lane(slots=32, patience=0),
            Rank.EXTENDER: _Lane(slots=256, patience=0, busy=False),
            Rank.CONDITION: _Lane(slots=16, patience=2),
            Rank.EVENT: _Lane(slots=32, patience=15),
        }
        self._tasks: set[asyncio.Task[None]] = set()
        self._bugs: asyncio.Queue[Exception] = asyncio.Queue()
        self._closed = False

    def submit(self, write: Write) -> None:
        self._lanes[write.rank].queue.append((self._clock(), write))
        self._start_what_may()

    def backlog(self, rank: Rank) -> int:
        """How many writes of this rank are submitted and not finished."""
        lane = self._lanes[rank]
        return len(lane.queue) + lane.in_flight + lane.retrying

    async def run(self) -> None:
        """Raises what a write raised that was not the server's doing. Cancelling it abandons every write."""
        try:
            raise await self._bugs.get()
        finally:
            self._closed = True
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def drain(self) -> None:
        """Returns when nothing is left to write."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _start_what_may(self) -> None:
        if self._closed:
            return
        busy_above = False
        for lane in self._lanes.values():
            queue = lane.queue
            while queue and lane.in_flight < lane.slots and lane.retrying < _MOST_RETRYING:
                if busy_above and self._clock() - queue[0][0] < lane.patience:
                    break
                lane.in_flight += 1
                task = asyncio.create_task(self._perform(queue.popleft()[1], lane))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            busy_above = busy_above or (lane.busy and lane.in_flight >= _BUSY)

    async def _perform(self, write: Write, lane: _Lane) -> None:
        try:
            write.finished(await self._attempts(write, lane))
        except Exception as bug:
            self._bugs.put_nowait(bug)
        self._start_what_may()

    async def _attempts(self, write: Write, lane: _Lane) -> Failure | None:
        try:
            await write.attempt(self._client)
            return None
        except (ApiError, Unreachable) as error:
            if write.attempts == 1 or not is_transient(error):
                return error
            first = error
        finally:
            lane.in_flight -= 1
        lane.retrying += 1
        self._start_what_may()
        try:
            await retry.after(first, partial(write.attempt, self._client), write.attempts)
            return None
        except (ApiError, Unreachable) as error:
            return error
        finally:
            lane.retrying -= 1
