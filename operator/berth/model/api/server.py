"""The API server's version. Where Kubernetes changed a rule, Berth follows the one that the server has."""

import re

from berth.model.errors import BerthError
from berth.model.record import Record
from berth.model.workloads.successor import Lookup

ORACLE = (1, 34)
"""The version whose kube-scheduler Berth is compared with, and that is assumed when none is known."""


class Server(Record, frozen=True):
    """The API server's major and minor version, kept among the cluster's objects."""

    version: tuple[int, int]


def server(version: tuple[int, int]) -> Server:
    return Server("Server//", "", "", version)


def parse_version(text: object) -> tuple[int, int]:
    """Reads `1.36`, and what a server calls itself, such as `v1.36.2-eks-4f2a`."""
    found = re.match(r"v?([0-9]{1,3})\.([0-9]{1,4})(?![0-9])", text) if isinstance(text, str) else None
    if found is None:
        raise BerthError(f'{text!r:.40} is not a Kubernetes version such as "1.36"')
    return int(found[1]), int(found[2])


def spelled_version(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))


def version_of(get: Lookup) -> tuple[int, int]:
    """The server's version, or `ORACLE` if it is not known. `get` is `cluster.objects.get`."""
    known = get(Server, "")
    return ORACLE if known is None else known.version
