"""The judge, for a test of one scene."""

from tests.judge.mistakes import SceneError
from tests.judge.player import play
from tests.judge.promises import CHECKS, judge
from tests.judge.scenes import Scene


def assert_no_breach(check: str, scene: Scene) -> None:
    """Only a breach is an AssertionError, so that nothing else can pass for an expected failure."""
    if check not in CHECKS:
        raise SceneError(f"There is no check {check!r}. These exist: {', '.join(CHECKS)}")
    verdict = judge(history := play(scene))
    if verdict.crashes:
        raise SceneError(f"The engine failed: {verdict.crashes[0]}")
    if breach := verdict.breaches.get(check):
        raise AssertionError("\n".join([f"At {breach.at:g} s, {breach.what}.", *map(str, history)]))
    if history[-1].is_cut_short:
        raise SceneError(f"The scene was cut short at {history[-1].at:g} s, after {len(history):,} events")
