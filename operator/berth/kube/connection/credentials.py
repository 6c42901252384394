"""Where the API server is, and how to prove who we are.

The kubernetes package's loaders do the reading. They can block, so a running loop calls them in a thread.
"""

import os
import ssl
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kubernetes.client import Configuration
from kubernetes.config import load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from berth.kube.connection.exec_plugin import ExecPlugin
from berth.kube.connection.proxies import proxy_for
from berth.kube.connection.tls import client_context
from berth.model.errors import BerthError


class Credentials:
    """What a connection needs. `refresh` and `reload` block; reading an attribute does not."""

    server: str
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None
    authorization: str | None = None
    """The value of the Authorization header."""

    def __init__(
        self, source: str, load: Callable[..., None], namespace: Callable[[], str] = lambda: "default"
    ) -> None:
        self.source = source
        self._namespace = namespace
        self._load = load
        self._tls_files: tuple[object, ...] = ()
        self.reload()

    @property
    def namespace(self) -> str:
        """The namespace that kubectl would use."""
        return self._namespace()

    def reload(self) -> None:
        """Reads everything again, as after the server refused the token."""
        config = Configuration(host="", proxy="")
        try:
            self._load(client_configuration=config)
            self._adopt(config)
        except Exception as error:  # The loaders raise whatever a malformed file happens to cause.
            raise BerthError(f"cannot use {self.source}: {' '.join(str(error).split())}") from error

    def refresh(self) -> None:
        """Renews the token or the certificate if it is about to expire."""
        if hook := self._config.refresh_api_key_hook:
            try:
                hook(self._config)
                self._adopt(self._config)
            except Exception as error:
                raise BerthError(f"cannot renew the credentials of {self.source}: {error}") from error

    def _adopt(self, config: Any) -> None:
        address = urlsplit(config.host or "")
        if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
            raise ValueError(f"the server {config.host!r} is not an http or https URL")
        authorization = config.api_key.get("BearerToken", "").strip() or None
        # An anonymous request gets 403, not the 401 that would make us look again.
        if self.authorization and not authorization and not config.cert_file:
            raise ValueError("it no longer gives a token")
        proxy = proxy_for(config.host, config.proxy)
        # Connections are pooled by TLS context, so an unchanged one is kept.
        paths = (config.ssl_ca_cert, config.cert_file, config.key_file)
        files = (config.verify_ssl, *(path and Path(path).read_bytes() for path in paths))
        if files != self._tls_files:
            self.tls, self._tls_files = _tls_context(config), files
        self._config = config
        self.server = config.host
        self.tls_server_name = config.tls_server_name or None
        self.proxy, self.authorization = proxy, authorization


def load_credentials(kubeconfig: str | Path | None = None, context: str | None = None) -> Credentials:
    """Looks where kubectl does: the given file, `KUBECONFIG`, `~/.kube/config`, then the pod's account."""
    named = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    files = named or "~/.kube/config"
    if any(path and Path(path).expanduser().exists() for path in files.split(os.pathsep)):
        load = partial(_load_kubeconfig, files, context or None)
        return Credentials(f"the kubeconfig {files}", load, partial(_namespace_of, files, context))
    if named:
        raise BerthError(f"the kubeconfig {named} does not exist")
    if "KUBERNETES_SERVICE_HOST" in os.environ and not context:
        return Credentials("the pod's service account", load_incluster_config)
    raise BerthError("found no kubeconfig: pass --kubeconfig, set KUBECONFIG, or run inside a cluster")


def _load_kubeconfig(files: str, context: str | None, client_configuration: Configuration) -> None:
    merged = KubeConfigMerger(files).config
    if merged is None:
        raise ValueError("it is gone")
    name = _context(merged, context).safe_get("user")
    entry = merged["users"].get_with_name(name, safe=True) if name and merged.safe_get("users") else None
    user = (entry and entry.safe_get("user")) or {}
    # The loader ignores these, which would give Berth more rights than kubectl has with the same file.
    if field := next((field for field in ("as", "as-groups", "as-uid") if user.get(field)), None):
        raise ValueError(f"the user {name} has the field {field}, and Berth does not impersonate")
    stanza = user.pop("exec", None)
    KubeConfigLoader(merged, context, config_base_path=None).load_and_set(client_configuration)
    if stanza and entry and not client_configuration.api_key:
        cluster = merged["clusters"].get_with_name(_context(merged, context)["cluster"])["cluster"].value
        ExecPlugin(stanza, cluster, Path(entry.path).absolute().parent).sign_in(client_configuration)


def _context(merged: Any, name: str | None) -> Any:
    return merged["contexts"].get_with_name(name or merged["current-context"])["context"]


def _namespace_of(files: str, name: str | None) -> str:
    return str(_context(KubeConfigMerger(files).config, name).safe_get("namespace") or "default")


def _tls_context(config: Any) -> ssl.SSLContext:
    context = client_context(cafile=config.ssl_ca_cert)
    if not config.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if config.cert_file:
        context.load_cert_chain(config.cert_file, config.key_file)
    return context
