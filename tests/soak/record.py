"""Everything that the API server stores during a run, and which pods the soak deleted itself."""

from berth.sandbox import Refused
from tests.soak.checker import fields as f
from tests.soak.checker.replay import Replay
from tests.soak.checker.view import DEVICE_API, DEVICE_PATHS, PATHS, View
from tests.support.harness import Cluster
from tests.support.recorder import Change, Recorder


class Record:
    """Make it while the cluster is still empty."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.has_devices = cluster.sandbox.api.answers(DEVICE_API)
        self._paths = PATHS | (DEVICE_PATHS if self.has_devices else {})
        self.of = {kind: Recorder(cluster.sandbox, path) for kind, path in self._paths.items()}
        self._pods_path = f"/api/v1/namespaces/{cluster.namespace}/pods"
        self._retired: set[str] = set()
        self.calm_since = 0.0
        """When the last fault was over."""

    def close(self) -> None:
        for recorder in self.of.values():
            recorder.stop()

    def present(self, kind: str) -> list[dict]:
        """Cheap, and a moment behind."""
        return list(self.of[kind].present.values())

    def view(self) -> View:
        """The cluster now."""
        view = View()
        for kind, path in self._paths.items():
            for thing in self._cluster.sandbox.api.request("GET", path)["items"]:
                view.put(kind, thing)
        return view

    def delete(self, kind: str, name: str) -> None:
        """It may have gone already."""
        try:
            self._cluster.delete(kind, name, grace=0)
        except Refused as refusal:
            if refusal.status != 404:
                raise

    def retire(self, pods: list[dict]) -> None:
        for pod in (pod for pod in pods if not f.is_leaving(pod)):
            # A StatefulSet's next pod has the same name.
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": f.uid(pod)}}
            try:
                self._cluster.sandbox.api.request("DELETE", f"{self._pods_path}/{f.name(pod)}", options)
            except Refused as refusal:
                if refusal.status not in (404, 409):
                    raise
            else:
                self._retired.add(f.uid(pod))

    def retire_labelled(self, label: str) -> None:
        """In one request. A pod that something else removed first is not in the reply, and so is judged."""
        path = f"{self._pods_path}?labelSelector={label}"
        self._retired.update(map(f.uid, self._cluster.sandbox.api.request("DELETE", path)["items"]))

    def retire_gang(self, gang: str) -> None:
        self.retire(self._cluster.list("Pod", labels=f"{f.GANG}={gang}"))
        self.delete("PodGroup", gang)

    def changes(self) -> dict[str, list[Change]]:
        """Every change so far, by kind, with the Preempted events.

        All kinds end at one resource version. Otherwise a claim could be seen to lose its devices, but not
        the deletion of its pod just before.
        """
        events = self._cluster.list("Event", fields="reason=Preempted")
        end = int(self._cluster.sandbox.api.request("GET", self._pods_path)["metadata"]["resourceVersion"])
        changes = {"Event": [Change(int(e["metadata"]["resourceVersion"]), 0, "ADDED", e) for e in events]}
        for kind, recorder in self.of.items():
            changes[kind] = [change for change in recorder.up_to_now() if change.version <= end]
        return changes

    def replay(self) -> Replay:
        return Replay(self.changes(), self._retired, self.calm_since)
