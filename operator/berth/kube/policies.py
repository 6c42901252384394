"""Reads policies, and writes their status."""

from typing import Any

import msgspec
import structlog

from berth.kube.client import Client, collection_path
from berth.kube.errors import ApiError, Unreachable
from berth.kube.writer import Failure, Rank, Write
from berth.model.policy import API_VERSION, StoredPolicy, WirePolicy, parse_policy

log = structlog.get_logger(__name__)


class _List(msgspec.Struct):
    items: list[WirePolicy]


async def list_policies(client: Client, plural: str) -> list[StoredPolicy] | None:
    """None when the CRD is not installed."""
    try:
        body = await client.request("GET", collection_path(API_VERSION, plural))
        return [parse_policy(item) for item in msgspec.json.decode(body, type=_List).items]
    except msgspec.DecodeError as error:
        raise Unreachable(f"cannot read the {plural}: {error}") from error
    except ApiError as error:
        if error.status != 404:
            raise
    # A server that is starting can answer 404 for a kind that it has. Its readiness tells the two apart.
    await client.request("GET", "/readyz", attempts=1)
    return None


class StatusWrite(Write):
    """Replaces an object's status. It is not retried: its owner reconciles again."""

    rank = Rank.CONDITION
    attempts = 1

    def __init__(self, path: str, uid: str, status: dict[str, Any]) -> None:
        self._path = path
        # A merge patch would leave behind the fields that a status has lost.
        self._patch = [
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        self.done = False

    async def attempt(self, client: Client) -> None:
        path = f"{self._path}/status"
        await client.request(
            "PATCH", path, self._patch, content_type="application/json-patch+json", attempts=1
        )

    def finished(self, failure: Failure | None) -> None:
        self.done = True
        if failure is not None and not (isinstance(failure, ApiError) and failure.status == 404):
            log.warning("Cannot write a status", path=self._path, error=str(failure))
