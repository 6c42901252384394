"""Carries out what has been decided for a large gang over several steps, so that no step is long.

Unlike a search, this work cannot be cancelled, and no pod has a turn until it is over. Watches do go on, so
after each `yield` it must check that the next member is still there.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from berth.engine.core.search import one_slice
from berth.engine.mechanisms import Core

FEW_MEMBERS = 16
"""Work for so few is never worth a pause, so a small gang hears its outcome in one step."""


def carry_out(work: Iterator[None], core: Core) -> None:
    """Does one slice of the work now. Timers do the rest, since those that are due go before any pod."""
    if len(list(islice(work, FEW_MEMBERS))) == FEW_MEMBERS:
        _go_on(work, core)


def _go_on(work: Iterator[None], core: Core) -> None:
    if not one_slice(work, core.stopwatch):
        core.timers.in_the_next_step(partial(_go_on, work, core))
