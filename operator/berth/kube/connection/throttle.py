"""A limit on the rate of requests."""

import asyncio
import time


class Throttle:
    """Lets a second's worth through at once, and the rest in order of arrival."""

    def __init__(self, per_second: float) -> None:
        self._gap = 1 / per_second
        self._next = float("-inf")

    async def wait(self) -> None:
        now = time.monotonic()
        self._next = max(self._next + self._gap, now - max(0, 1 - self._gap))
        if self._next > now:
            await asyncio.sleep(self._next - now)
