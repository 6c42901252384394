"""Finds what is wrong with a scene, so that a slip is not taken for a promise that was kept."""

from collections.abc import Iterator

import msgspec

from tests.judge.scenes import (
    RESOURCES,
    SYSTEM_PRIORITY,
    Delete,
    DeletePod,
    Devices,
    Drain,
    FailNode,
    Node,
    Queue,
    RemoveNode,
    Rollout,
    Scene,
    Step,
    Work,
)


class SceneError(Exception):
    pass


def check_scene(scene: Scene) -> None:
    for step in scene:
        if not isinstance(step, Step):
            raise SceneError(f"{step!r} is not a step")
        try:
            msgspec.convert(msgspec.to_builtins(step), type(step))
        except msgspec.ValidationError as error:
            raise SceneError(f"{step!r}: {error}") from None
    if mistake := _first_mistake(scene):
        raise SceneError(mistake)


def is_playable(scene: Scene) -> bool:
    return not _first_mistake(scene)


def _first_mistake(scene: Scene) -> str:
    so_far = _SoFar()
    for step in scene:
        if mistake := so_far.mistake_in(step):
            return f"{step!r}: {mistake}"
        so_far.take(step)
    return ""


class _SoFar:
    def __init__(self) -> None:
        self._steps: Scene = []
        self._nodes, self._queues, self._works = set(), {""}, {}

    def mistake_in(self, step: Step) -> str:
        if step.at < (self._steps[-1].at if self._steps else 0):
            return "steps must be in the order of their times"
        if any(amount < 0 for amount in _amounts_in(step)):
            return "only a priority may be negative"
        match step:
            case Devices() if self._steps:
                return "it must be the first step"
            case Node() | Work() if any(
                type(each) is type(step) and each.name == step.name for each in self._steps
            ):
                return "that name is taken"
            case Queue() if unknown := {*step.guaranteed, *step.limit} - {*RESOURCES}:
                return f"{min(unknown)!r} is not one of {RESOURCES}"
            case Queue() if step.weight < 1:
                return "a weight is at least 1"
            case Queue() if not step.is_valid and step.name not in self._queues:
                return "only an edit may have a guarantee above its limit"
            case Work() if unknown := {step.queue, step.also_in} - self._queues:
                return f"there is no Queue {min(unknown)!r} yet"
            case Work():
                return _contradiction_in(step, has_devices=Devices() in self._steps[:1])
            case Delete() | DeletePod() | Rollout() if step.work not in self._works:
                return "there is no such work at that time"
            case Rollout() if not self._works[step.work].is_service or self._works[step.work].quorum:
                return "only a Deployment or StatefulSet that is no gang is rolled out"
            case FailNode() | RemoveNode() | Drain() if step.node not in self._nodes:
                return "there is no such node, or it has already failed, gone or been drained"
        return ""

    def take(self, step: Step) -> None:
        self._steps.append(step)
        match step:
            case Node():
                self._nodes.add(step.name)
            case Queue():
                self._queues.add(step.name)
            case Work():
                self._works[step.name] = step
            case Delete():
                del self._works[step.work]
            case FailNode() | RemoveNode() | Drain():
                self._nodes.remove(step.node)


def _amounts_in(step: Step) -> Iterator[int]:
    for name, value in msgspec.structs.asdict(step).items():
        if isinstance(value, dict):
            yield from value.values()
        elif isinstance(value, int) and name != "priority":
            yield value


def _contradiction_in(work: Work, has_devices: bool) -> str:
    is_bare_gang = work.kind == "Pods" and work.quorum > 0
    rules = {
        "it needs a pod, and as many as its quorum": 1 <= work.pods >= work.quorum,
        "above a billion there is only SYSTEM_PRIORITY": work.priority <= 10**9
        or work.priority == SYSTEM_PRIORITY,
        "a claim needs GPUs and the step Devices": work.claim == "own" or (has_devices and work.gpus > 0),
        "a Deployment, a Driver or a claim for all devices makes no gang": not (
            work.quorum and (work.kind in ("Deployment", "Driver") or work.claim == "all")
        ),
        "only a gang keeps to a rack": work.quorum or not work.same_rack,
        "only a gang of bare pods spans two Queues": is_bare_gang or not work.also_in,
        "only Jobs and lone pods end": not (
            work.runs and (work.is_service or is_bare_gang or work.kind == "Driver")
        ),
        "only a Deployment or StatefulSet has a budget": work.is_service or work.budget is None,
        "only a Job that is no gang has waves": work.waves <= 1 or (work.kind == "Job" and not work.quorum),
    }
    return next((rule for rule, holds in rules.items() if not holds), "")
