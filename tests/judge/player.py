"""Plays a scene on the simulated cluster, and writes down what happens."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from berth.engine.decisions import Fault, MoveOut, Preempt, RestartGang
from berth.engine.scheduler import Scheduler
from berth.engine.settings import Settings
from berth.model.pods.pod import Pod
from berth.simulated import SimulatedCluster, Timing
from berth.simulated.controllers.jobs import Job
from berth.simulated.controllers.stateful_sets import REVISION
from tests.judge.history import Cause, Change, Crash, End, History, PodEvent, Removal
from tests.judge.manifests import QUEUE, WORK
from tests.judge.mistakes import check_scene
from tests.judge.scenes import Scene
from tests.judge.stage import Stage

_QUIET_SECONDS = 1200
"""A scene ends after so long without a change, which is longer than any promise allows for anything."""
_MOST_EVENTS, _MOST_STEPS_AT_ONCE = 1500, 3000
"""A scene that would go on for ever is cut short at either."""
_SAMPLE_SECONDS = 150
_EPOCH = 3600.0
"""When a scene begins. No real object has the timestamp 0, and the engine takes that for none."""


def play(scene: Scene) -> History:
    check_scene(scene)
    stage = SimulatedStage(Settings(seed=0), Timing(stop=0))
    cluster, history = stage.cluster, stage.history
    for step in scene:
        # Steps with the same time all come before Berth decides anything.
        if step.at > stage.now:
            cluster.run(_EPOCH + step.at - cluster.now, until=stage.is_endless)
        if stage.is_endless():
            break
        history.append(step)
        stage.take(step)
    waits = (getattr(step, field, 0) for step in scene for field in ("runs", "min_runtime"))
    longer_wait = max((each for each in waits if each >= _QUIET_SECONDS), default=0)
    cluster.settle(_QUIET_SECONDS + longer_wait, until=stage.is_endless)
    if stage.is_spinning:
        history.append(Crash(stage.now, "it goes on working, and no time passes"))
    return [*history, End(stage.now, stage.is_endless())]


class SimulatedStage(Stage):
    def __init__(self, settings: Settings, timing: Timing) -> None:
        super().__init__()
        self.cluster = SimulatedCluster(lambda: Scheduler(settings), timing, _EPOCH)
        self.history: History = []
        self.cluster.api.watch(Pod, self._pod_changed)
        self.cluster.writes.on_removal.append(self._removed)
        self.cluster.on_fault = self._crashed
        self._steps_at: Counter[float] = Counter()

    @property
    def now(self) -> float:
        return round(self.cluster.now - _EPOCH, 6)

    def is_endless(self) -> bool:
        """For the cluster to ask before each of its steps."""
        self._steps_at[self.cluster.now] += 1
        return len(self.history) > _MOST_EVENTS or self.is_spinning

    @property
    def is_spinning(self) -> bool:
        return self._steps_at[self.cluster.now] > _MOST_STEPS_AT_ONCE

    def apply(self, *objects) -> None:
        self.cluster.apply(*objects)
        for manifest in (each for each in objects if each["kind"] == "Job"):
            self.job(manifest["metadata"]["name"]).on_failure_counted = partial(
                self._note, Change.COUNTED_AS_FAILURE
            )

    def delete(self, *objects) -> None:
        self.cluster.delete(*objects)

    def delete_oldest_running_pod(self, work: str) -> None:
        own = (pod for pod in self.cluster.api.all(Pod) if pod.labels.get(WORK) == work)
        if oldest := next((pod for pod in own if pod.node_name and not pod.terminating), None):
            self.cluster.api.delete_pod(oldest.uid)

    def fail_node(self, name: str) -> None:
        self.cluster.kubelets.fail(name)

    def remove_node(self, name: str) -> None:
        self.cluster.kubelets.remove(name)

    def restart_berth(self) -> None:
        self.cluster.restart()

    def serve_metrics(self) -> None:
        self.cluster.metrics.serve(every=_SAMPLE_SECONDS)

    def job(self, name: str) -> Job:
        return self.cluster.workloads.by_uid[f"Job.batch/default/{name}"]

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for change in _changes(old, new):
            self._note(change, new or old)
            work = self.works.get((new or old).labels[WORK])
            if change is Change.READY and work and work.kind == "Driver" and new.name == f"{work.name}-0":
                self.cluster.clock.after(1, partial(self._start_executors, work.name))

    def _start_executors(self, work: str) -> None:
        if work in self.works:
            self.apply(*self.manifests_of(work)[1:])

    def _note(self, change: Change, pod: Pod) -> None:
        labels, node = pod.labels, pod.node_name or pod.nominated_node
        revision = labels.get("pod-template-hash") or labels.get(REVISION, "")
        identity = pod.uid, pod.name, labels[WORK], labels[QUEUE], revision
        self.history.append(PodEvent(self.now, change, *identity, node, _reason(pod)))

    def _removed(self, removal, pod: Pod) -> None:
        if isinstance(removal, Preempt):
            details = Cause.PREEMPTION, removal.pod.uid, removal.node
        elif isinstance(removal, RestartGang):
            details = (Cause.RESTART,)
        elif isinstance(removal, MoveOut):
            details = Cause.MOVE, "", removal.target, removal.goal
        else:
            details = (Cause.DRAIN if removal.policy else Cause.NO_EXECUTE,)
        self.history.append(Removal(self.now, pod.uid, *details))

    def _crashed(self, fault: Fault) -> None:
        self.history.append(Crash(self.now, repr(fault.error)))


def _changes(old: Pod | None, new: Pod | None) -> Iterator[Change]:
    if old is None:
        yield Change.CREATED
    elif new is None:
        yield Change.GONE
    elif new.phase == "Succeeded":
        yield Change.SUCCEEDED
    elif new.terminating != old.terminating:
        yield Change.LEAVING
    elif new.node_name != old.node_name:
        yield Change.BOUND
    elif new.ready != old.ready:
        yield Change.READY if new.ready else Change.UNREADY
    elif (_reason(new), new.nominated_node) != (_reason(old), old.nominated_node):
        yield Change.TOLD


def _reason(pod: Pod) -> str:
    return pod.scheduled.reason if pod.scheduled else ""
