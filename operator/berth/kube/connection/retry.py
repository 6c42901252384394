"""The one policy for trying again: jittered, bounded, and never sooner than the server asked."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from berth.kube.connection.errors import ApiError, is_transient

T = TypeVar("T")

LONGEST_WAIT = 5.0
_LONGEST_RETRY_AFTER = 60.0
_backoff = tenacity.wait_random_exponential(multiplier=0.2, min=0.05, max=LONGEST_WAIT)


def asked_wait(error: BaseException | None) -> float:
    """The seconds in the server's `Retry-After`, within reason."""
    asked = error.retry_after if isinstance(error, ApiError) else None
    return min(asked or 0.0, _LONGEST_RETRY_AFTER)


def _wait(state: tenacity.RetryCallState) -> float:
    return asked_wait(state.outcome.exception() if state.outcome else None) + _backoff(state)


def retrying(
    attempts: int | None, on: Callable[[BaseException], bool] = is_transient
) -> tenacity.AsyncRetrying:
    """Retries the errors that `on` picks, then raises the last. With no `attempts` it never gives up."""
    return tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(on),
        stop=tenacity.stop_never if attempts is None else tenacity.stop_after_attempt(attempts),
        wait=_wait,
        reraise=True,
    )


async def after(failure: Exception, call: Callable[[], Awaitable[T]], attempts: int | None) -> T:
    """Carries on from a first attempt that failed, so that requests which succeed never pay for tenacity."""
    async for attempt in retrying(attempts):
        with attempt:
            if attempt.retry_state.attempt_number == 1:
                raise failure
            return await call()
    raise AssertionError("tenacity raises the last error")
