"""Makes a scene as small as it can be while the same check still fails, and prints it as a test."""

from collections.abc import Iterator

from msgspec import NODEFAULT
from msgspec.structs import fields, replace

from tests.judge.mistakes import is_playable
from tests.judge.player import play
from tests.judge.promises import judge
from tests.judge.scenes import Node, Scene, Step, as_code


def shrunk(scene: Scene, check: str) -> Scene:
    def still_fails(candidate: Scene) -> bool:
        return is_playable(candidate) and check in judge(play(candidate)).breaches

    size_before = None
    while size_before != repr(scene):
        size_before = repr(scene)
        for index in reversed(range(len(scene))):
            while index < len(scene) and (smaller := next(filter(still_fails, _simpler(scene, index)), None)):
                scene = smaller
    return scene


def as_test(scene: Scene, check: str) -> str:
    breach = judge(play(scene)).breaches[check]
    return (
        f"def test_not_{check}():\n"
        f"    # At {breach.at:g} s, {breach.what}.\n"
        f"    scene = {as_code(scene)}\n"
        f"    assert_no_breach({check!r}, scene)\n"
    )


def _simpler(scene: Scene, index: int) -> Iterator[Scene]:
    """Scenes with this step left out, sooner, or plainer."""
    before, step, after = scene[:index], scene[index], scene[index + 1 :]
    yield before + after
    if name := getattr(step, "name", None):
        yield [each for each in before + after if not _refers_to(each, name)]
    if gap := step.at - (before[-1].at if before else 0):
        for shorter in (each for each in (0, 10, 400) if each < gap):
            yield before + [replace(each, at=each.at - gap + shorter) for each in (step, *after)]
    for plainer in _plainer(step):
        yield [*before, plainer, *after]


def _refers_to(step: Step, name: str) -> bool:
    return any(getattr(step, field, None) == name for field in ("name", "queue", "work", "node"))


def _plainer(step: Step) -> Iterator[Step]:
    if getattr(step, "quorum", 0):
        yield replace(step, quorum=0, same_rack=False, also_in="")
        yield replace(step, quorum=step.quorum - 1, pods=step.pods - 1)
    for field in fields(step):
        value = getattr(step, field.name)
        if field.name == "at":
            continue
        if field.default is not NODEFAULT and value != field.default:
            yield replace(step, **{field.name: field.default})
            if field.name in ("pods", "gpus", "cpus") and value > 1 and not isinstance(step, Node):
                yield replace(step, **{field.name: value - 1})
        if isinstance(value, dict):
            yield from (replace(step, **{field.name: _without(value, key)}) for key in value)
        if isinstance(value, tuple) and len(value) > 1:
            yield from (replace(step, **{field.name: (each,)}) for each in value)


def _without(amounts: dict[str, int], key: str) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if name != key}
