"""Starts and stops the control plane."""

import base64
import json
import os
import re
import ssl
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import yaml

from berth.files.installation import definitions, installation
from berth.sandbox import aggregation, devices
from berth.sandbox.api import Api
from berth.sandbox.binaries import find_binaries
from berth.sandbox.commands import SERVICE_ADDRESS, Commands
from berth.sandbox.errors import SandboxError
from berth.sandbox.pki import Authority
from berth.sandbox.processes import Command, Group, Process, free_port
from berth.sandbox.simulation import awaits_kubelet

_ACCOUNTS = "/api/v1/namespaces/{}/serviceaccounts"
_PORT = re.compile(r"^port (\d+)\n", re.MULTILINE)


class Sandbox:
    """A real control plane on loopback. It exists inside a `with` block.

    - `version`: of Kubernetes; by default `BERTH_SANDBOX_VERSION`, or else the newest.
    - `controllers`: kube-controller-manager's list, such as `["*", "-taint-eviction-controller"]`. With
      none, it is not started.
    - `kubelets`: whether bound pods run.
    - `taint_new_nodes`: whether admission taints each new node not-ready, as on a cluster.
    - `apiserver_args`: more flags for kube-apiserver.
    - `feature_gates`: for kube-apiserver, kube-controller-manager and kube-scheduler alike.
    """

    binaries: Path
    folder: Path
    """Holds the keys, the logs and etcd's data, and is removed at the end."""
    server: str
    kubeconfig: Path
    """An administrator's."""
    api: Api
    """An administrator's."""

    def __init__(
        self,
        *,
        version: str | None = None,
        controllers: Sequence[str] = ("*",),
        kubelets: bool = True,
        taint_new_nodes: bool = True,
        apiserver_args: Sequence[str] = (),
        feature_gates: Mapping[str, bool] | None = None,
    ) -> None:
        self._version = version
        self._controllers = controllers
        self._kubelets = kubelets
        self._taint_new_nodes = taint_new_nodes
        self._apiserver_args = apiserver_args
        self._feature_gates = dict(feature_gates or {})
        self.components: dict[str, Process] = {}

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._group = Group()
            cleanup.callback(self._group.close)
            self._prepare()
            cleanup.callback(self.api.close)
            self._start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def check(self) -> None:
        """Raises if a part of the control plane has exited."""
        for process in self.components.values():
            process.check()

    def spawn(self, name: str, command: Command, env: Mapping[str, str] | None = None) -> Process:
        """Starts any program, which ends with the sandbox at the latest."""
        return self._group.spawn(name, command, env)

    def kubectl(self, *args: str | Path, input: str | None = None, check: bool = True) -> str:  # noqa: A002
        """Standard output. With `check=False`, a failure does not raise, and adds its standard error."""
        # Not as flags: kubectl takes none before a plugin's name, or after `--`.
        env = os.environ | {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.folder / "kubectl")}
        command = [str(self.binaries / "kubectl"), *map(str, args)]
        done = subprocess.run(command, input=input or "", env=env, capture_output=True, text=True)
        if done.returncode and check:
            raise SandboxError(f"kubectl {' '.join(command[1:])}: {done.stderr.strip()}")
        return done.stdout + done.stderr if done.returncode else done.stdout

    def start_scheduler(self, config: Mapping[str, Any] | None = None, verbosity: int = 0) -> Process:
        """Starts the real kube-scheduler with its usual rights, and does not wait for it. It logs JSON.

        `config` holds fields of a KubeSchedulerConfiguration. Leader election is off unless it says not.
        """
        whole = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            **(config or {}),
        }
        identity = {"kubeconfig": str(self._certificate_kubeconfig("scheduler"))}
        whole["clientConnection"] = identity | whole.get("clientConnection", {})
        path = self._group.new_file("kube-scheduler", ".json")
        path.write_text(json.dumps(whole))
        return self.spawn("kube-scheduler", self._commands.scheduler(path, verbosity))

    def install_definitions(self) -> None:
        """Berth's CRDs, the namespace for its Lease, and what its placeholders refer to."""
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "berth-system"}}
        needed = (each for each in installation() if each["kind"] in ("ServiceAccount", "PriorityClass"))
        listed = {"apiVersion": "v1", "kind": "List", "items": [namespace, *needed, *definitions()]}
        self.kubectl("apply", "-f", "-", input=json.dumps(listed))
        self.kubectl("wait", "crd", "--all", "--for=condition=Established")

    def start_berth(self) -> Process:
        """With an administrator's rights, and once it schedules. It needs `install_definitions`."""
        flags = ["--kubeconfig", str(self.kubeconfig), "--http-address", "127.0.0.1:0"]
        process = self.spawn("berth", [sys.executable, "-m", "berth", "run", *flags])
        process.wait_until(
            lambda: "Elected leader" in process.output() and "sync_seconds" in process.output()
        )
        return process

    def wait_for_nodes(self, timeout: float = 120) -> None:
        """Returns once every node that the simulated kubelets will make Ready can take pods."""
        self.components["kubelets"].wait_until(
            lambda: not any(map(awaits_kubelet, self.api.request("GET", "/api/v1/nodes")["items"])), timeout
        )

    def add_gpus(self, node: str, count: int) -> None:
        """Publishes GPUs on an existing node, and their DeviceClass, as a driver would."""
        if not self.api.answers(devices.RESOURCE_API):
            raise SandboxError("simulated GPUs need Kubernetes 1.34 or newer")
        classes = f"{devices.RESOURCE_API}/deviceclasses"
        if not self.api.answers(f"{classes}/{devices.DRIVER}"):
            self.api.request("POST", classes, devices.gpu_class())
        owner = self.api.request("GET", f"/api/v1/nodes/{node}")
        self.api.request("POST", f"{devices.RESOURCE_API}/resourceslices", devices.gpu_slice(owner, count))

    def start_metrics(self) -> Process:
        """Serves `metrics.k8s.io`, and returns once the API server passes requests on."""
        if "metrics" in self.components:
            raise SandboxError("the metrics service is running already")
        program = [sys.executable, "-Pm", "berth.sandbox.metrics", str(self.kubeconfig), str(self.folder)]
        service = self._component("metrics", program)
        service.wait_until(lambda: _PORT.search(service.output()))
        aggregation.register(self.api, int(_PORT.findall(service.output())[0]), self._encoded("ca.crt"))
        service.wait_until(lambda: aggregation.is_served(self.api))
        return service

    def stop_metrics(self) -> None:
        """Leaves the cluster as if it had never had the service. Does nothing if it has none."""
        if service := self.components.pop("metrics", None):
            aggregation.unregister(self.api)
            service.kill()
            self.components["kube-apiserver"].wait_until(lambda: aggregation.is_gone(self.api))

    def stop_apiserver(self) -> None:
        """Kills the API server, as a crash would. etcd keeps the data."""
        self.components.pop("kube-apiserver").kill()

    def start_apiserver(self) -> None:
        command = [*self._commands.apiserver(self._taint_new_nodes), *self._apiserver_args]
        self._component("kube-apiserver", command).wait_until(lambda: self._answers("/readyz"))

    def restart_apiserver(self) -> None:
        self.stop_apiserver()
        self.start_apiserver()

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        """A kubeconfig with only that existing ServiceAccount's rights."""
        request = {"spec": {"expirationSeconds": 30 * 24 * 3600}}
        reply = self.api.request("POST", f"{_ACCOUNTS.format(namespace)}/{name}/token", request)
        return self._write_kubeconfig(name, {"token": reply["status"]["token"]}, namespace)

    def _prepare(self) -> None:
        self.binaries = find_binaries(self._version)
        self.folder = self._group.folder
        authority = Authority(self.folder)
        authority.issue_server("apiserver", "localhost", SERVICE_ADDRESS)
        authority.issue_client("admin", "admin", "system:masters")
        authority.issue_client("scheduler", "system:kube-scheduler")
        authority.issue_server("metrics", aggregation.HOST)
        authority.issue_client("aggregator", "aggregator")
        authority.new_key("tokens")

        ports: set[int] = set()
        while len(ports) < 3:
            ports.add(free_port())
        self._commands = Commands(self.binaries, self.folder, self._feature_gates, *ports)
        self.server = f"https://127.0.0.1:{self._commands.port}"
        self.kubeconfig = self._certificate_kubeconfig("admin")
        tls = ssl.create_default_context(cafile=self.folder / "ca.crt")
        tls.load_cert_chain(self.folder / "admin.crt", self.folder / "admin.key")
        self.api = Api(self._commands.port, tls)

    def _start(self) -> None:
        self._component("etcd", self._commands.etcd())
        self.start_apiserver()
        self.components["kube-apiserver"].wait_until(lambda: self._answers("/api/v1/namespaces/default"))
        if self._kubelets:
            claims = ["--claims"] if self.api.answers(devices.RESOURCE_API) else []
            program = [sys.executable, "-Pm", "berth.sandbox.kubelets"]
            self._component("kubelets", [*program, self.kubeconfig, *claims])
        # Admission refuses pods until their namespace has this account.
        accounts = _ACCOUNTS.format("default")
        if not _runs_account_controller(self._controllers):
            self.api.request("POST", accounts, {"metadata": {"name": "default"}})
        if self._controllers:
            command = self._commands.controller_manager(self.kubeconfig, self._controllers)
            manager = self._component("kube-controller-manager", command)
            manager.wait_until(lambda: self._answers(f"{accounts}/default"))
        if kubelets := self.components.get("kubelets"):
            kubelets.wait_until(lambda: "ready" in kubelets.output().splitlines())

    def _component(self, name: str, command: Command) -> Process:
        # etcd refuses to start if one of these variables repeats a flag.
        env = {key: value for key, value in os.environ.items() if not key.startswith("ETCD_")}
        self.components[name] = self.spawn(name, command, env)
        return self.components[name]

    def _answers(self, path: str) -> bool:
        self.check()
        return self.api.answers(path)

    def _certificate_kubeconfig(self, name: str) -> Path:
        user = {
            "client-certificate-data": self._encoded(f"{name}.crt"),
            "client-key-data": self._encoded(f"{name}.key"),
        }
        return self._write_kubeconfig(name, user, "default")

    def _write_kubeconfig(self, name: str, user: Mapping[str, str], namespace: str) -> Path:
        cluster = {"server": self.server, "certificate-authority-data": self._encoded("ca.crt")}
        context = {"cluster": "sandbox", "user": name, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": dict(user)}],
            "contexts": [{"name": "sandbox", "context": context}],
            "current-context": "sandbox",
        }
        path = self._group.new_file(name, ".kubeconfig")
        path.write_text(yaml.safe_dump(config))
        return path

    def _encoded(self, file: str) -> str:
        return base64.b64encode((self.folder / file).read_bytes()).decode()


def _runs_account_controller(controllers: Sequence[str]) -> bool:
    for entry in controllers:
        if entry.removeprefix("-") in ("serviceaccount", "serviceaccount-controller"):
            return not entry.startswith("-")
    return "*" in controllers
