import asyncio

import pytest

from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.writes.writer import Rank, Write, Writer


class Held(Write):
    """A write that raises the given errors, one an attempt, and then stays in flight until released."""

    attempts = 3

    def __init__(self, rank, *errors):
        self.rank = rank
        self.errors = list(errors)
        self.started = False
        self.release = asyncio.Event()
        self.outcomes = []

    async def attempt(self, client):
        self.started = True
        if self.errors:
            raise self.errors.pop(0)
        await self.release.wait()

    def finished(self, failure):
        self.outcomes.append(failure)


async def submitted(writer, *writes):
    for write in writes:
        writer.submit(write)
    await asyncio.sleep(0)
    return writes


def burst():
    return [Held(Rank.BINDING) for _ in range(100)]


def test_events_trail_a_burst_of_bindings_and_an_extenders_binding_does_not():
    async def scenario():
        writer = Writer(None)
        *bindings, event, extended = await submitted(writer, *burst(), Held(Rank.EVENT), Held(Rank.EXTENDER))
        assert (extended.started, event.started, bindings[-1].started) == (True, False, False)
        for write in (*bindings, event, extended):
            write.release.set()
        await writer.drain()
        assert event.outcomes == [None]

    asyncio.run(scenario())


def test_an_event_that_has_waited_long_enough_goes_despite_the_bindings():
    async def scenario():
        now = 0
        writer = Writer(None, clock=lambda: now)
        *_, old = await submitted(writer, *burst(), Held(Rank.EVENT))
        now = 16
        [young] = await submitted(writer, Held(Rank.EVENT))
        assert (old.started, young.started) == (True, False)

    asyncio.run(scenario())


def test_writes_that_are_being_retried_hold_up_no_other():
    async def scenario():
        writer = Writer(None)
        failing = [Held(Rank.BINDING, Unreachable("reset")) for _ in range(32)]
        *_, healthy = await submitted(writer, *failing, Held(Rank.BINDING))
        await asyncio.sleep(0)
        assert healthy.started
        assert writer.backlog(Rank.BINDING) == 33

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("statuses", "outcome"), [([503], None), ([429, 403], 403), ([403], 403), ([500, 500, 504], 504)]
)
def test_only_transient_errors_are_retried_and_not_for_ever(statuses, outcome):
    async def scenario():
        writer = Writer(None)
        [write] = await submitted(
            writer, Held(Rank.EVENT, *(ApiError(status, "", "") for status in statuses))
        )
        write.release.set()
        await writer.drain()
        assert [failure and failure.status for failure in write.outcomes] == [outcome]

    asyncio.run(scenario())


def test_a_retry_waits_as_long_as_the_server_asked():
    async def scenario():
        writer, clock = Writer(None), asyncio.get_running_loop().time
        started = clock()
        [write] = await submitted(writer, Held(Rank.EVENT, ApiError(429, "", "", retry_after=0.4)))
        write.release.set()
        await writer.drain()
        assert clock() - started >= 0.4

    asyncio.run(scenario())


def test_a_bug_in_a_write_ends_the_writer():
    async def scenario():
        writer = Writer(None)
        await submitted(writer, Held(Rank.EVENT, KeyError("bug")))
        await writer.run()

    with pytest.raises(KeyError):
        asyncio.run(scenario())
