"""A Binding that an extender makes in Berth's place. Whatever it says, the pod shows what happened."""

import time
from collections.abc import Callable

from berth.engine.decisions import Bind
from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError
from berth.kube.extenders.calls import ExtenderCalls, ExtenderError
from berth.kube.writes.binding import DOUBT_SECONDS, Binding
from berth.kube.writes.writer import Rank


class ExtenderBinding(Binding):
    """A write that asks an extender to bind the pod."""

    rank = Rank.EXTENDER

    def __init__(
        self, bind: Bind, calls: ExtenderCalls, on_bound: Callable[[], None], on_failed: Callable[[str], None]
    ) -> None:
        super().__init__(
            bind.pod, bind.node, on_bound=on_bound, on_failed=on_failed, on_finished=lambda: None
        )
        assert bind.extender is not None
        self._extender, self._calls = bind.extender, calls
        self._called = False
        self._error: ExtenderError | None = None

    async def attempt(self, client: Client) -> None:
        # Only once: an extender's bind may have side effects, such as allocating a device.
        if not self._called:
            if client.before_write is not None:
                await client.before_write()
            self._called = True
            await self._call()
        if self._error is not None and self._extender.ignorable:
            await super().attempt(client)
        elif await self._is_pending(client, in_doubt=time.monotonic() < self._doubt_ends):
            raise ApiError(
                400, "Extender", str(self._error or f"{self._extender.label} did not bind the pod")
            )

    async def _call(self) -> None:
        pod, extender = self._pod, self._extender
        body = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": self._node}
        try:
            await self._calls.call(extender, extender.bind_verb, body)
        except ExtenderError as error:
            self._error = error
        except Exception as error:  # An extender's settings must not stop the writer.
            self._error = ExtenderError(extender, extender.bind_verb, repr(error), in_doubt=True)
        if self._error is None or self._error.in_doubt:
            self._doubt_ends = time.monotonic() + DOUBT_SECONDS
