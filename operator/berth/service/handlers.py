"""The operator's life cycle, which both `berth run` and `kopf run -m berth.operator` use.

kopf owns it, and these are its handlers:

    start-up    check the rights; serve the probes; start the election, the informers and the engine
    login       lend kopf the credentials that the rest of Berth uses
    (running)   each kind of policy has a handler, in its own file under `berth.service`
    (admission) if asked for, the webhook's handlers, in `berth.service.admission`
    clean-up    finish the writes that are decided, and release the Lease
"""

import asyncio
import gc
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from importlib.metadata import version
from typing import Any

import kopf
import structlog
import uvloop

from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.connection.kopf_session import open_session
from berth.kube.connection.throttle import Throttle
from berth.kube.election.lease import check_namespace
from berth.model.errors import BerthError
from berth.service.kopf_settings import configure_kopf
from berth.service.logs import configure_logs
from berth.service.options import Options
from berth.service.probes import serve_probes
from berth.service.rights import check_rights, missing_for_placeholders
from berth.service.scheduling import Scheduling

log = structlog.get_logger(__name__)


def register_handlers(read_options: Callable[[], Options]) -> None:
    """Gives kopf the handlers. Call it once in a process. `read_options` is called during start-up."""

    @kopf.on.startup(id="start", errors=kopf.ErrorsMode.PERMANENT)
    async def start_with_options(settings: kopf.OperatorSettings, memo: Any, **_: Any) -> None:
        await start(read_options(), settings, memo)

    kopf.on.login()(login)
    kopf.on.probe()(ready)
    kopf.on.cleanup(errors=kopf.ErrorsMode.PERMANENT)(stop)


async def start(options: Options, settings: kopf.OperatorSettings, memo: Any) -> None:
    configure_logs(options.log_level, options.log_format)
    if not settings.peering.clusterwide:
        raise BerthError(
            "kopf's --namespace does not confine Berth: use --all-namespaces and BERTH_NAMESPACE"
        )
    configure_kopf(settings)
    asyncio.get_running_loop().set_exception_handler(_ignore_a_second_signal)
    # Taking in a cluster allocates millions of objects and makes almost no cycles.
    gc.set_threshold(50_000)
    credentials = memo.get("credentials") or load_credentials(options.kubeconfig, options.context)
    release = version("berth-scheduler")

    # kopf runs no clean-up handler after a start that failed or was interrupted.
    async with AsyncExitStack() as opened:
        client = await opened.enter_async_context(Client(credentials, f"berth/{release}"))
        # kopf does not supervise the loops, and a signal is the only way to stop it from within.
        scheduling = Scheduling(client, options, on_failure=partial(signal.raise_signal, signal.SIGTERM))
        webhook = None
        if options.webhook_address:
            # Only then, since they are slow to load.
            from berth.service.admission import register_admission
            from berth.service.webhook_server import WebhookServer

            register_admission(scheduling, client, options)
            webhook = WebhookServer(client, options.webhook_address, options.system_namespace)
            await webhook.check_address()
            settings.admission.server = webhook

        def is_ready() -> bool:
            return scheduling.ready and (webhook is None or webhook.serving)

        address = await opened.enter_async_context(
            serve_probes(options.http_address, is_ready, scheduling.metrics.registry)
        )
        # Nothing is logged before these pass, so a failure to start is one line.
        lacking = await check_rights(client, options)
        unseen = await missing_for_placeholders(client, options)
        if options.elects:
            await check_namespace(client, options.system_namespace)
        memo.update(client=client, scheduling=scheduling, is_ready=is_ready, opened=opened.pop_all())

    log.info(
        "Starting",
        version=release,
        server=credentials.server,
        scheduler_names=sorted(options.engine.scheduler_names),
        http_address=str(address),
        dry_run=options.dry_run,
    )
    if lacking:
        log.warning("Going on without some rights; the pods that need them will wait", missing=lacking)
    if unseen:
        log.warning(
            "Going on without placeholders, so kube-scheduler may take room that Berth keeps",
            missing=unseen,
            granted_by="manifests/placeholders.yaml",
        )
    if options.max_qps:
        client.throttle = Throttle(options.max_qps)
    scheduling.start()


async def login(memo: Any, **_: Any) -> kopf.AiohttpSession:
    client: Client = memo.client
    return kopf.AiohttpSession(server=client.credentials.server, aiohttp_session=open_session(client))


async def ready(memo: Any, **_: Any) -> bool:
    return bool(memo.is_ready())


async def stop(memo: Any, **_: Any) -> None:
    scheduling: Scheduling = memo.scheduling
    async with memo.opened:
        await scheduling.stop()
    if scheduling.failed:
        raise BerthError(f"stopped because {scheduling.failed}")
    log.info("Stopped")


def run_operator(options: Options) -> None:
    """What `kopf run` does, with these options. Raises `BerthError` if it cannot start or go on."""
    register_handlers(lambda: options)
    # Before kopf takes the signals, so that they can interrupt a slow credential plugin.
    memo = kopf.Memo(credentials=load_credentials(options.kubeconfig, options.context))
    try:
        uvloop.run(kopf.operator(clusterwide=True, memo=memo))
    except Exception as error:
        # kopf wraps a handler's error in one of its own.
        if isinstance(error.__cause__, BerthError):
            raise error.__cause__ from None
        raise


def _ignore_a_second_signal(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """kopf's signal handler sets a future's result, which can be done only once."""
    repeated = isinstance(context.get("exception"), asyncio.InvalidStateError)
    if not (repeated and "set_result" in context["message"]):
        loop.default_exception_handler(context)
