"""Asks the API server which Kubernetes it is."""

from berth.kube.connection.client import Client
from berth.kube.connection.errors import Unreachable
from berth.kube.reads.listing import decode
from berth.model import wire
from berth.model.api.server import parse_version
from berth.model.errors import BerthError


class _Version(wire.Wire):
    """The API server's reply to `/version`."""

    git_version: str = ""
    emulation_major: str = ""
    emulation_minor: str = ""


async def read_version(client: Client) -> tuple[int, int]:
    """The server's major and minor version, or the older version that it emulates during an upgrade."""
    said = decode(await client.request("GET", "/version", seconds=10, attempts=3), _Version)
    emulated = said.emulation_minor and f"{said.emulation_major}.{said.emulation_minor}"
    try:
        return parse_version(emulated or said.git_version)
    except BerthError as error:
        raise Unreachable(str(error)) from error
