"""A newer Kubernetes may have constraints that this Berth has never heard of, and so cannot refuse."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

import structlog

from berth.kube.client import Client
from berth.kube.errors import ApiError, Unreachable

NEWEST_TESTED = (1, 34)
_PERIOD = 600.0
"""A control plane is upgraded under a running Berth."""

log = structlog.get_logger(__name__)


async def follow_version(client: Client, set_untested: Callable[[float], None]) -> None:
    known = None
    while True:
        with suppress(ApiError, Unreachable):
            found = re.search(rb'"gitVersion":\s*"v(\d+)\.(\d+)', await client.request("GET", "/version"))
            if found and (version := (int(found[1]), int(found[2]))) != known:
                known = version
                set_untested(version > NEWEST_TESTED)
                if version > NEWEST_TESTED:
                    log.warning(
                        "Kubernetes is newer than any that Berth was tested with; new fields are ignored",
                        server=".".join(map(str, version)),
                        newest_tested=".".join(map(str, NEWEST_TESTED)),
                    )
        await asyncio.sleep(_PERIOD if known else 5)
