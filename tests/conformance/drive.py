"""Takes kube-scheduler through a scenario, such that what it knows at each decision is certain.

A pod that it places is in its cache at once. Every other change to a placed pod is followed by a change to
the *fence*, a pod on no real node: the cache takes changes in order, so once it logs that one, it has all
the others. Changes to pending pods need no fence, because the next pod arrives behind them.
"""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta

from berth.sandbox import Sandbox
from berth.testing.builders import Manifest
from berth.testing.builders import pod as plain_pod
from tests.conformance.answer import Answer
from tests.conformance.containers import resize
from tests.conformance.oracle import FENCE, Oracle
from tests.conformance.scenario import Arrival, Scenario
from tests.conformance.setups import Setup
from tests.conformance.storage import SELECTED_NODE
from tests.conformance.store import Store, path

_CHURN_EVERY = 6
_EPOCH = datetime(2020, 1, 1, tzinfo=UTC)
Case = tuple[dict[str, Manifest], Manifest, Answer]
"""The cluster's objects by path, a pod, and the oracle's answer for that pod among those objects."""


class Drive:
    def __init__(self, sandbox: Sandbox, store: Store, scenario: Scenario, setup: Setup) -> None:
        self._sandbox, self._store, self._scenario, self._setup = sandbox, store, scenario, setup
        self._dice = scenario.dice
        # Equal start times would leave the choice of victims to chance.
        self._seconds = self._dice.sample(range(10**6), len(scenario.residents) + len(scenario.arrivals))
        self._unstarted: list[Manifest] = []
        self._fences, self._changed = 0, False

    def cases(self) -> Iterator[Case]:
        store = self._store
        try:
            self._build()
            with closing(Oracle(self._sandbox, self._setup.configuration)) as self._oracle:
                storage = len(store.find("PersistentVolume") + store.find("PersistentVolumeClaim"))
                self._oracle.wait(lambda: self._oracle.storage_seen >= storage, "the claims and volumes")
                for number, arrival in enumerate(self._scenario.arrivals, 1):
                    yield self._decide(arrival)
                    if number % _CHURN_EVERY == 0:
                        self._churn()
        finally:
            store.clear()

    def _build(self) -> None:
        store, uids = self._store, {}
        for arrival in self._scenario.arrivals:
            arrival.pod["spec"]["schedulerName"] = self._setup.scheduler_name
            if arrival.early:
                arrival.pod["spec"]["schedulingGates"] = [{"name": "example.com/turn"}]
                uids[_name(arrival.pod)] = store.create(arrival.pod)["metadata"]["uid"]
        for made in self._scenario.objects:
            for owner in made["metadata"].get("ownerReferences", ()):
                owner["uid"] = uids[owner["name"]]
            store.create(made)
        for resident in self._scenario.residents:
            self._start(store.create(resident))
        self._fence = store.create(plain_pod(FENCE, on="nowhere", namespace="blue"))
        self._changed = False

    def _decide(self, arrival: Arrival) -> Case:
        store, spec = self._store, arrival.pod["spec"]
        if spec.get("preemptionPolicy") != "Never":
            self._start_below(spec["priority"])
        self._catch_up()
        before = {key: stored for key, stored in store.objects.items() if key != path(arrival.pod)}
        if arrival.early:
            pod = store.patch(arrival.pod, {"spec": {"schedulingGates": None}})
        else:
            pod = store.create(arrival.pod)
        answer = self._oracle.answer(_name(pod))
        if answer.node:
            self._placed(pod, answer)
        else:
            self._rejected(pod, answer)
        return before, pod, answer

    def _placed(self, pod: Manifest, answer: Answer) -> None:
        store = self._store
        store.objects[path(pod)] = pod = pod | {"spec": pod["spec"] | {"nodeName": answer.node}}
        names = {
            volume.get("persistentVolumeClaim", {}).get("claimName", f"{_name(pod)}-{volume['name']}")
            for volume in pod["spec"].get("volumes", ())
        }
        waiting = store.find(
            "PersistentVolumeClaim", lambda c: _name(c) in names and "volumeName" not in c["spec"]
        )

        def steered(claim: Manifest) -> bool:
            return _name(claim) in answer.volumes or (
                SELECTED_NODE in store.read(claim)["metadata"].get("annotations", ())
            )

        # No controller will bind these claims, so the pod holds its room, unbound, until the end.
        self._oracle.wait(lambda: all(map(steered, waiting)), f"the claims of {_name(pod)}")
        for volume in store.find("PersistentVolume", lambda v: _name(v) in answer.volumes.values()):
            store.read(volume)
        if not waiting:
            self._unstarted.append(pod)

    def _rejected(self, pod: Manifest, answer: Answer) -> None:
        store, dice = self._store, self._dice
        if "nominatedNodeName" in pod["status"]:
            answer.nominated = self._reported(pod)["status"].get("nominatedNodeName")
        victims = store.find("Pod", lambda other: _name(other) in answer.victims)
        answer.victims = sorted(_name(v) for v in victims if "deletionTimestamp" not in v["metadata"])
        if answer.nominated:
            self._changed = True
            for victim in victims:
                (store.read if dice.chance(0.3) else store.remove)(victim)
            # Those of lower priority have lost their nomination.
            for nominee in self._nominees():
                if _name(nominee) != _name(pod) and "nominatedNodeName" not in store.read(nominee)["status"]:
                    store.remove(nominee)
        # A nominee with another's ephemeral claim would make kube-scheduler fail other pods with an error.
        if answer.nominated and "is not owner" not in answer.message and dice.chance(0.6):
            self._reported(pod)
        else:
            store.remove(pod)

    def _reported(self, pod: Manifest) -> Manifest:
        """The pod, once its rejection and its nomination have been written."""

        def written() -> bool:
            conditions = self._store.read(pod)["status"].get("conditions", ())
            return any(condition["reason"] != "SchedulingGated" for condition in conditions)

        self._oracle.wait(written, f"the status of {_name(pod)}")
        return self._store.objects[path(pod)]

    def _churn(self) -> None:
        store, dice = self._store, self._dice
        running = store.find("Pod", lambda pod: "startTime" in pod["status"]) + self._unstarted
        leaving = dice.sample(running, max(0, len(running) - self._scenario.population))
        for pod in leaving + [nominee for nominee in self._nominees() if dice.chance(0.3)]:
            if pod in self._unstarted:
                self._await_binding(pod)
            store.remove(pod)
            self._changed = True

    def _nominees(self) -> list[Manifest]:
        return self._store.find(
            "Pod",
            lambda pod: (
                "nominatedNodeName" in pod["status"]
                and not pod["spec"].keys() & {"nodeName", "schedulingGates"}
            ),
        )

    def _start_below(self, priority: int) -> None:
        """Whoever could be a victim must be bound and have a start time."""
        for pod in [pod for pod in self._unstarted if pod["spec"]["priority"] < priority]:
            self._await_binding(pod)
            self._start(pod)

    def _await_binding(self, pod: Manifest) -> None:
        self._oracle.wait(lambda: _name(pod) in self._oracle.bound, f"the binding of {_name(pod)}")
        self._unstarted.remove(pod)

    def _start(self, pod: Manifest) -> None:
        dice = self._dice
        started = _EPOCH + timedelta(seconds=self._seconds.pop())
        status = {"phase": "Succeeded" if dice.chance(0.02) else "Running", "startTime": started.isoformat()}
        status |= dice.maybe(0.12, resize(dice, pod["spec"]))
        self._store.patch(pod, {"status": status}, "/status")
        if status["phase"] == "Running" and dice.chance(0.07):
            self._store.terminate(pod)
        self._changed = True

    def _catch_up(self) -> None:
        if self._changed:
            self._fences, self._changed = self._fences + 1, False
            # Not through the store: Berth need not hear of this.
            patch = {"metadata": {"annotations": {"count": str(self._fences)}}}
            self._store.api.request("PATCH", path(self._fence), patch)
            self._oracle.wait(lambda: self._oracle.fences >= self._fences, "the fence")


def _name(made: Manifest) -> str:
    return made["metadata"]["name"]
