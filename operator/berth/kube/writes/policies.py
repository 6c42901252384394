"""Reads policies, and writes their status."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
import structlog

from berth.kube.connection.client import Client, collection_path
from berth.kube.connection.errors import UNREADABLE, ApiError, Unreachable
from berth.kube.reads.listing import confirm_absent
from berth.kube.writes.writer import Failure, Rank, Write
from berth.model.policies.policy import API_VERSION, StoredPolicy, WirePolicy, parse_policy
from berth.model.wire import Metadata

log = structlog.get_logger(__name__)


class _List(msgspec.Struct):
    """A list of policies as the API server sends it."""

    metadata: Metadata
    items: list[WirePolicy]


class _Seen(NamedTuple):
    """The newest version of one policy that a list or the watch has shown."""

    version: int
    policy: StoredPolicy | None
    """None once it is deleted."""


class KnownPolicies:
    """One kind's policies, from lists and from a watch. Either may lag, so the newer version wins."""

    def __init__(self, client: Client, plural: str) -> None:
        self._client, self._plural = client, plural
        self._by_name: dict[str, _Seen] = {}
        self._listed_at = 0

    @property
    def present(self) -> list[StoredPolicy]:
        return [seen.policy for _, seen in sorted(self._by_name.items()) if seen.policy is not None]

    def take(self, body: Mapping[str, Any], deleted: bool) -> bool:
        """Takes in a watch's event. Returns whether it brought more than a status or metadata."""
        item = msgspec.convert(body, WirePolicy)
        name, version = item.metadata.name, int(item.metadata.resource_version)
        known, old = self._by_name.get(name, _Seen(0, None))
        if version <= max(known, self._listed_at):
            return False
        new = None if deleted else parse_policy(item)
        self._by_name[name] = _Seen(version, new)
        return old is None or new is None or (old.uid, old.generation) != (new.uid, new.generation)

    async def list_again(self) -> bool:
        """Returns whether the CRD is installed."""
        path, before = collection_path(API_VERSION, self._plural), dict(self._by_name)
        try:
            reply = msgspec.json.decode(await self._client.request("GET", path), type=_List)
            self._listed_at = int(reply.metadata.resource_version)
        except UNREADABLE as error:
            raise Unreachable(f"cannot read the {self._plural}: {error}") from error
        except ApiError as error:
            if error.status != 404:
                raise
            await confirm_absent(self._client, path, at_stake=True)
            self._by_name = {}
            return False
        # Only what came meanwhile can be newer. An earlier, higher version means that etcd was restored.
        newer = {
            name: seen
            for name, seen in self._by_name.items()
            if seen is not before.get(name) and seen.version > self._listed_at
        }
        listed = {item.metadata.name: _Seen(self._listed_at, parse_policy(item)) for item in reply.items}
        self._by_name = listed | newer
        return True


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
        self.on_done: Callable[[], None] = lambda: None

    async def attempt(self, client: Client) -> None:
        path = f"{self._path}/status"
        await client.request(
            "PATCH", path, self._patch, content_type="application/json-patch+json", attempts=1
        )

    def finished(self, failure: Failure | None) -> None:
        self.done = True
        self.on_done()
        if failure is not None and not (isinstance(failure, ApiError) and failure.status == 404):
            log.warning("Cannot write a status", path=self._path, error=str(failure))
