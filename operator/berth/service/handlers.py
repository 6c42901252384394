"""What kopf calls, and how it is set up. Pods and nodes are the informers' business, not kopf's."""

from collections.abc import Awaitable, Callable
from itertools import repeat
from typing import Any

import kopf

from berth.kube.client import Client
from berth.model.policy import API_VERSION
from berth.service.reconciler import Reconciler
from berth.service.scheduling import Scheduling


def kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    # Scanning would need the rights to watch namespaces and CRDs.
    settings.scanning.disabled = True
    settings.posting.enabled = False
    # Berth sets no finalizer. Under the default name, kopf would strip other operators'.
    settings.persistence.finalizer = "berth.dev/unused"
    # Berth waits out an absent API server, so kopf must not give up on it either.
    settings.networking.error_backoffs = repeat(1.0)
    settings.watching.server_timeout, settings.watching.client_timeout = 45, 50
    return settings


def kopf_registry(client: Client, scheduling: Scheduling) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry, id="login")
    async def login(**_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=client.credentials.server, aiohttp_session=client.open_session())

    @kopf.on.startup(registry=registry, id="start")
    async def start(**_: Any) -> None:
        scheduling.start()

    @kopf.on.cleanup(registry=registry, id="stop")
    async def stop(**_: Any) -> None:
        await scheduling.stop()

    for reconciler in scheduling.reconcilers:
        handler = kopf.on.event(API_VERSION, reconciler.plural, registry=registry, id=reconciler.plural)
        handler(_handler_of(reconciler))

    return registry


def _handler_of(reconciler: Reconciler) -> Callable[..., Awaitable[None]]:
    # It must return nothing: kopf would write a result to the policy's status.
    async def changed(**_: Any) -> None:
        reconciler.changed()

    return changed
