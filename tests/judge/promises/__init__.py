"""The judge. It knows the promises and a scene's history, and imports nothing of Berth's.

docs/promises.md says how it reads each promise. Where two readings are both fair, it accepts both.
"""

from tests.judge.promises import (  # noqa: F401 - Importing a promise registers its checks.
    covered_work,
    drains,
    gangs,
    guarantees,
    idle_room,
    kept_room,
    limits,
    lost_work,
    moves,
    priority,
)
from tests.judge.promises.checks import CHECKS, PROMISES
from tests.judge.promises.replay import Breach, Verdict, judge

__all__ = ["CHECKS", "PROMISES", "Breach", "Verdict", "judge"]
