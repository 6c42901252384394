"""kopf's webhook server, on every replica, with the certificate that they share."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import kopf
import structlog

from berth.kube.connection.client import ApiError, Client, Unreachable
from berth.kube.webhook.certificates import KeyPair
from berth.kube.webhook.trust import Shared, share_certificate
from berth.service.options import Address
from berth.service.probes import cannot_listen

_PERIOD = 5.0
_SPREAD_SECONDS = 2.0
"""For every API server to see a new caBundle."""

log = structlog.get_logger(__name__)


class WebhookServer:
    """For `settings.admission.server`. kopf runs it, and stops the operator if it fails."""

    def __init__(self, client: Client, address: Address, namespace: str) -> None:
        self.serving = False
        # A client of its own, since the given one holds back a standby's writes.
        self._client = Client(client.credentials, client.user_agent)
        self._address, self._namespace = address, namespace

    async def check_address(self) -> None:
        """At start-up, since kopf listens later, and would share the port with another Berth."""
        try:
            trial = await asyncio.get_running_loop().create_server(asyncio.Protocol, *self._address)
        except OSError as error:
            raise cannot_listen(self._address, "--webhook-address", error) from error
        trial.close()

    async def __call__(self, fn: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        host, port = self._address
        async with self._client, kopf.WebhookServer(addr=host, port=port, context=tls) as server:
            served = (await self._shared()).pair
            # kopf listens from its first yield. Taken further, it would restart for each new certificate.
            with _as_files(served) as (server.certfile, server.pkeyfile):
                configuration = await anext(server(fn))
            self.serving = True
            log.info("Serving the webhook", address=str(self._address))
            yield configuration
            while True:
                await asyncio.sleep(_PERIOD)
                if (shared := await self._shared()).pair != served:
                    await asyncio.sleep(_SPREAD_SECONDS if shared.previous == served.certificate else 0)
                    with _as_files(served := shared.pair) as files:
                        tls.load_cert_chain(*files)
                    log.info("Serving the webhook's new certificate")

    async def _shared(self) -> Shared:
        while True:
            try:
                return await share_certificate(self._client, self._namespace)
            except (ApiError, Unreachable) as error:
                raced = isinstance(error, ApiError) and error.status == 409
                if not raced:
                    log.warning("Cannot share the webhook's certificate; will try again", error=str(error))
                await asyncio.sleep(0.1 if raced else _PERIOD)


@contextmanager
def _as_files(pair: KeyPair) -> Iterator[tuple[Path, Path]]:
    """`ssl` reads a key from nowhere else."""
    with TemporaryDirectory() as folder:
        certificate, key = Path(folder, "tls.crt"), Path(folder, "tls.key")
        certificate.write_bytes(pair.certificate)
        key.write_bytes(pair.key)
        yield certificate, key
