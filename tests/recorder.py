"""Keeps every change of some objects that the API server's watch stream shows, with when it came."""

import json
import ssl
import threading
import time
from http.client import HTTPException, HTTPSConnection
from typing import NamedTuple

from berth.sandbox import Sandbox


class Change(NamedTuple):
    version: int
    at: float
    type: str
    object: dict


class Recorder(threading.Thread):
    """It shares no code with Berth's informer, which is among the things that it checks."""

    def __init__(self, sandbox: Sandbox, path: str) -> None:
        super().__init__(daemon=True)
        self._port, self._path = int(sandbox.server.rpartition(":")[2]), path
        self._tls = ssl.create_default_context(cafile=sandbox.folder / "ca.crt")
        self._tls.load_cert_chain(sandbox.folder / "admin.crt", sandbox.folder / "admin.key")
        listed = sandbox.api.request("GET", path)
        self._version = listed["metadata"]["resourceVersion"]
        self.changes = [Change(0, time.time(), "ADDED", item) for item in listed["items"]]
        self.present = {item["metadata"]["name"]: item for item in listed["items"]}
        self.error = None
        self._over = False
        self.start()

    def run(self) -> None:
        while not self._over and self.error is None:
            connection = HTTPSConnection("127.0.0.1", self._port, context=self._tls, timeout=30)
            try:
                connection.request(
                    "GET", f"{self._path}?watch=true&timeoutSeconds=2&resourceVersion={self._version}"
                )
                for line in connection.getresponse():
                    self._take(json.loads(line))
            except (OSError, HTTPException, ValueError):
                time.sleep(0.05)
            finally:
                connection.close()

    def finish(self) -> list[Change]:
        self._over = True
        self.join()
        assert self.error is None, f"the record has a gap: {self.error}"
        return self.changes

    def _take(self, event: dict) -> None:
        if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
            self.error = event
            return
        item = event["object"]
        item["metadata"].pop("managedFields", None)
        self._version = item["metadata"]["resourceVersion"]
        self.changes.append(Change(int(self._version), time.time(), event["type"], item))
        if event["type"] == "DELETED":
            del self.present[item["metadata"]["name"]]
        else:
            self.present[item["metadata"]["name"]] = item
