"""The kinds of object that scheduling reads. The operator watches each one listed here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from berth.model import wire
from berth.model.errors import BerthError
from berth.model.node import parse_node
from berth.model.pod import parse_pod
from berth.model.record import Record


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    plural: str
    wire: type[wire.Object]
    parse: Callable[[Any], Record]
    field_selector: str | None = None


KINDS = (
    Kind("Node", "v1", "nodes", wire.Node, parse_node),
    Kind("Pod", "v1", "pods", wire.Pod, parse_pod, "status.phase!=Succeeded,status.phase!=Failed"),
)
_BY_NAME = {kind.name: kind for kind in KINDS}


def parse_object(manifest: Mapping[str, Any]) -> Record:
    """The record for an object given as plain dicts and lists."""
    kind = _BY_NAME.get(manifest.get("kind", ""))
    if kind is None:
        raise BerthError(f"scheduling does not read objects of kind {manifest.get('kind')!r}")
    return kind.parse(msgspec.convert(manifest, kind.wire))
