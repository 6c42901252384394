"""Which proxy leads to the API server. The rules are Go's, so that Berth goes the way that kubectl does."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit


def proxy_for(server: str, configured: str | None) -> str | None:
    """The URL of the proxy for this server, or None.

    `configured` is the kubeconfig's `proxy-url`, which wins over the environment.
    """
    proxy = configured or _from_environment(server)
    if not proxy:
        return None
    scheme, separator, _ = proxy.partition("://")
    if not separator:
        return f"http://{proxy}"
    if scheme.lower() not in ("http", "https"):
        # The rest of the URL may hold a password.
        raise ValueError(f"the proxy's scheme is {scheme}, and Berth speaks only http and https to a proxy")
    return proxy


def _from_environment(server: str) -> str:
    url = urlsplit(server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    exempt = ("127.0.0.0/8", "::1", *_variable("no_proxy").lower().split(","))
    if host == "localhost" or any(_covers(entry.strip(), host, port) for entry in exempt):
        return ""
    return _variable(f"{url.scheme}_proxy")


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    name, colon, its_port = entry.rpartition(":")
    if not colon or (":" in name and not name.endswith("]")):  # No port, or a bare IPv6 address.
        name, its_port = entry, ""
    name = name.strip("[]")
    if not name or its_port not in ("", str(port)):
        return False
    try:
        address = ip_address(host)
    except ValueError:
        if name.startswith((".", "*.")):
            return host.endswith(name.removeprefix("*"))
        return host == name or host.endswith(f".{name}")
    with suppress(ValueError):
        return address in ip_network(name, strict=False)
    return False
