"""kopf, and its handlers for the policies. Pods and nodes are the informers' business, not kopf's.

kopf stops when a CRD that it watches is deleted, and does not notice one that arrives late. Neither may
stop scheduling, so it is started again each time.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import repeat
from typing import Any

import aiohttp
import kopf
import structlog

from berth.kube.client import Client
from berth.model.policy import API_VERSION
from berth.service.reconciler import Reconciler

log = structlog.get_logger(__name__)


async def run_kopf(
    client: Client, reconcilers: Sequence[Reconciler], reclaim_signals: Callable[[], None]
) -> None:
    arrival = asyncio.Event()
    for reconciler in reconcilers:
        reconciler.on_crd_arrival = arrival.set
    while True:
        arrival.clear()
        async with client.open_session() as session:
            registry = _registry(client.credentials.server, session, reconcilers)
            tasks = await kopf.spawn_tasks(
                clusterwide=True, standalone=True, registry=registry, settings=_settings()
            )
            reclaim_signals()
            # Not `kopf.operator`, which on its way out cancels every task that is younger than itself.
            everything = [*tasks, asyncio.create_task(arrival.wait())]
            try:
                await asyncio.wait(everything, return_when=asyncio.FIRST_COMPLETED)
            finally:
                await _end(everything)
        if not arrival.is_set():
            log.warning("kopf stopped; starting it again")
            for reconciler in reconcilers:
                reconciler.changed()
            await asyncio.sleep(1)


async def _end(tasks: list[asyncio.Task[Any]]) -> None:
    """Some of kopf's tasks take one cancellation as the start of a long goodbye, so it is repeated."""
    interrupted = None
    # When one of its watchers fails, kopf also leaves the others behind.
    while pending := [task for task in asyncio.all_tasks() if task in tasks or _is_kopfs(task)]:
        for task in pending:
            task.cancel()
        try:
            await asyncio.wait(pending, timeout=0.5)
        except asyncio.CancelledError as error:
            interrupted = error
    await asyncio.gather(*tasks, return_exceptions=True)
    if interrupted is not None:
        raise interrupted


def _is_kopfs(task: asyncio.Task[Any]) -> bool:
    frame = getattr(task.get_coro(), "cr_frame", None)
    return frame is not None and frame.f_globals.get("__name__", "").startswith("kopf.")


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    # Scanning would need the right to watch CRDs.
    settings.scanning.disabled = True
    settings.posting.enabled = False
    # Otherwise kopf kills the process ten minutes after it has itself been stopped.
    settings.process.ultimate_exiting_timeout = None
    # Berth sets no finalizer. Under the default name, kopf would strip other operators'.
    settings.persistence.finalizer = "berth.dev/unused"
    settings.networking.error_backoffs = repeat(1.0)
    settings.watching.server_timeout, settings.watching.client_timeout = 45, 50
    return settings


def _registry(
    server: str, session: aiohttp.ClientSession, reconcilers: Sequence[Reconciler]
) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry, id="login", errors=kopf.ErrorsMode.PERMANENT)
    async def login(**_: Any) -> kopf.AiohttpSession:
        if session.closed:
            raise kopf.PermanentError("the credentials were refused")
        return kopf.AiohttpSession(server=server, aiohttp_session=session)

    for reconciler in reconcilers:
        register = kopf.on.event(API_VERSION, reconciler.plural, registry=registry, id=reconciler.plural)
        register(_handler_of(reconciler))
    return registry


def _handler_of(reconciler: Reconciler) -> Callable[..., Awaitable[None]]:
    # It must return nothing: kopf would write a result to the policy's status.
    async def changed(**_: Any) -> None:
        reconciler.changed()

    return changed
