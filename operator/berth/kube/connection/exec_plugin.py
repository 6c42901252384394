"""A kubeconfig's `exec` credential plugin.

The kubernetes package can run one too, but it sets no time limit, never renews a certificate, and after a
failure only logs it and goes on with no credentials.
"""

import os
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
from kubernetes.config.kube_config import FileOrData

from berth.model.wire import Wire

_SECONDS = 60.0
_RENEW_BEFORE = timedelta(minutes=5)
_EXTENSION = "client.authentication.k8s.io/exec"


class _Status(Wire):
    """The token or the certificate in an ExecCredential, and when it expires."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Credential(Wire):
    """The ExecCredential that a plugin prints."""

    api_version: str
    status: _Status


class ExecPlugin:
    """Runs a credential plugin with a time limit, and runs it again when its credentials expire."""

    def __init__(self, stanza: dict[str, Any], cluster: dict[str, Any], folder: Path) -> None:
        """`folder` holds the kubeconfig that has the stanza."""
        self._stanza, self._cluster, self._folder = stanza, cluster, folder
        self._name = f"the credential plugin {stanza['command']}"
        self._expiry: datetime | None = None

    def sign_in(self, config: Any) -> None:
        """Puts new credentials in a client `Configuration`, or raises and leaves it as it was."""
        status = self._read(self._run())
        if status.token:
            config.api_key["BearerToken"] = f"Bearer {status.token}"
        if status.client_certificate_data:
            config.cert_file = _as_file(status.client_certificate_data)
            config.key_file = _as_file(status.client_key_data)
        self._expiry = status.expiration_timestamp
        config.refresh_api_key_hook = self._refresh

    def _refresh(self, config: Any) -> None:
        if self._expiry is not None and self._expiry.astimezone(UTC) - _RENEW_BEFORE <= datetime.now(UTC):
            self.sign_in(config)

    def _run(self) -> bytes:
        # Only the first sign-in, which is on the main thread, may ask a person and wait for them.
        interactive = (
            self._stanza.get("interactiveMode") != "Never"
            and threading.current_thread() is threading.main_thread()
            and os.isatty(0)
        )
        variables = {each["name"]: each["value"] for each in self._stanza.get("env") or ()}
        try:
            done = subprocess.run(
                [self._stanza["command"], *(self._stanza.get("args") or ())],
                cwd=self._folder,
                env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": self._request(interactive)},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if interactive else subprocess.PIPE,
                timeout=None if interactive else _SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise ValueError(f"{self._name} did not finish in {_SECONDS:g} s") from None
        except OSError as error:
            hint = self._stanza.get("installHint") or ""
            raise ValueError(f"{self._name} cannot be run: {error.strerror}. {hint}") from error
        if done.returncode:
            said = (done.stderr or b"").decode(errors="replace").strip()[-500:]
            raise ValueError(f"{self._name} exited with {done.returncode}: {said}".removesuffix(": "))
        return done.stdout

    def _request(self, interactive: bool) -> str:
        spec: dict[str, Any] = {"interactive": interactive}
        if self._stanza.get("provideClusterInfo"):
            extensions = {each["name"]: each["extension"] for each in self._cluster.get("extensions") or ()}
            spec["cluster"] = self._cluster | {"config": extensions.get(_EXTENSION)}
        request = {"apiVersion": self._stanza["apiVersion"], "kind": "ExecCredential", "spec": spec}
        return msgspec.json.encode(request).decode()

    def _read(self, output: bytes) -> _Status:
        try:
            credential = msgspec.json.decode(output, type=_Credential)
        except msgspec.DecodeError as error:
            raise ValueError(f"{self._name} did not print an ExecCredential: {error}") from error
        status, version = credential.status, self._stanza["apiVersion"]
        if credential.api_version != version:
            raise ValueError(f"{self._name} answered in {credential.api_version}, not {version}")
        if not status.token and not (status.client_certificate_data and status.client_key_data):
            raise ValueError(f"{self._name} gave neither a token nor a certificate with its key")
        return status


def _as_file(text: str) -> str:
    """A private file that is removed at exit."""
    return str(FileOrData({"pem": text}, None, "pem", base64_file_content=False).as_file())
