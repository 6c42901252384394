"""Follows the API server's version, which chooses among the rules that Kubernetes has changed."""

import asyncio
from collections.abc import Callable

import structlog

from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.reads.version import read_version
from berth.model.api.server import ORACLE, spelled_version

NEWEST_TESTED = ORACLE
NEWEST_KNOWN = (1, 37)
"""A newer Kubernetes may have constraints that this Berth has never heard of, and so cannot refuse."""
_PERIOD = 60.0
"""A control plane is upgraded under a running Berth."""

log = structlog.get_logger(__name__)


class ServerVersion:
    def __init__(self, client: Client, on_change: Callable[[tuple[int, int]], None]) -> None:
        self._client, self._on_change = client, on_change
        self._known: tuple[int, int] | None = None
        self._complained = False

    @property
    def is_untested(self) -> bool:
        return self._known is not None and self._known > NEWEST_TESTED

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD if self._known else 5)
            await self.refresh()

    async def refresh(self) -> None:
        """A server that will not say keeps the rules that it had. That is no reason to place no pods."""
        try:
            version = await read_version(self._client)
        except (ApiError, Unreachable) as error:
            if self._known is None and not self._complained:
                self._complained = True
                log.warning(
                    "Cannot read the server's version", assumed=spelled_version(ORACLE), error=str(error)
                )
            return
        if version == self._known:
            return
        self._known = version
        self._on_change(version)
        if self.is_untested:
            unknown = "; new fields are ignored" * (version > NEWEST_KNOWN)
            log.warning(
                f"Kubernetes is newer than any that Berth was tested with{unknown}",
                server=spelled_version(version),
                newest_tested=spelled_version(NEWEST_TESTED),
            )
