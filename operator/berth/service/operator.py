"""The process, from its first check to its exit."""

import asyncio
import gc
import signal
from collections.abc import Callable
from importlib.metadata import version

import structlog
import uvloop

from berth.kube.client import Client
from berth.kube.credentials import Credentials, load_credentials
from berth.kube.lease import check_namespace
from berth.kube.throttle import Throttle
from berth.model.errors import BerthError
from berth.service.handlers import run_kopf
from berth.service.options import Options
from berth.service.probes import serve_probes
from berth.service.rights import check_rights
from berth.service.scheduling import Scheduling

log = structlog.get_logger(__name__)


def run_operator(options: Options) -> None:
    """Returns after SIGTERM or Ctrl-C. Raises `BerthError` if it cannot start or go on."""
    credentials = load_credentials(options.kubeconfig, options.context)
    # Taking in a cluster allocates millions of objects and makes almost no cycles.
    gc.set_threshold(50_000)
    uvloop.run(_operate(options, credentials))


async def _operate(options: Options, credentials: Credentials) -> None:
    stop = asyncio.Event()
    _on_signals(stop.set)
    release = version("berth-scheduler")
    async with Client(credentials, f"berth/{release}") as client:
        scheduling = Scheduling(client, options, on_failure=stop.set)
        async with serve_probes(
            options.http_address, lambda: scheduling.ready, scheduling.metrics.registry
        ) as address:
            # Nothing is logged before this passes, so a failure to start is one line.
            await _check_unless_stopped(client, options, stop)
            if stop.is_set():
                return
            log.info(
                "Starting",
                version=release,
                server=credentials.server,
                scheduler_names=sorted(options.engine.scheduler_names),
                http_address=str(address),
                dry_run=options.dry_run,
            )
            if options.max_qps:
                client.throttle = Throttle(options.max_qps)
            scheduling.start()
            # kopf takes the signals as it starts, and its handler raises on a second one.
            scheduling.also_run(
                "kopf", run_kopf(client, scheduling.reconcilers, lambda: _on_signals(stop.set))
            )
            await stop.wait()
            await scheduling.stop()
    if scheduling.failed:
        raise BerthError(f"stopped because {scheduling.failed}")
    log.info("Stopped")


async def _check(client: Client, options: Options) -> None:
    await check_rights(client, options)
    if options.elects:
        await check_namespace(client, options.system_namespace)


async def _check_unless_stopped(client: Client, options: Options, stop: asyncio.Event) -> None:
    checking, stopping = asyncio.create_task(_check(client, options)), asyncio.create_task(stop.wait())
    await asyncio.wait((checking, stopping), return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    if not checking.cancel():
        checking.result()


def _on_signals(handle: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, handle)
