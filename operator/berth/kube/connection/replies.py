"""What the API server's refusals mean.

Some differ only in their text. All of those are here, and a test provokes each from the real server.
"""

import re

from berth.kube.connection.errors import ApiError, Unreachable

_ANOTHER_UID = {409: re.compile("UID in (the )?precondition"), 422: re.compile("metadata.uid: Invalid value")}
"""By status. The first answers a precondition, and the second a patch."""


def is_gone(failure: ApiError | Unreachable) -> bool:
    """Whether the pod was deleted, or replaced by another of its name."""
    if not isinstance(failure, ApiError):
        return False
    wording = _ANOTHER_UID.get(failure.status)
    return failure.status == 404 or bool(wording and wording.search(failure.message))


def leaves_doubt(status: int) -> bool:
    """Whether a server, or a gateway before it, can answer this although the request has its effect."""
    return status >= 500 or status == 408


def may_have_applied(failure: ApiError | Unreachable) -> bool:
    if isinstance(failure, Unreachable):
        return failure.sent
    refused = from_admission(failure) or "more than one PodDisruptionBudget" in failure.message
    return leaves_doubt(failure.status) and not refused


def from_admission(error: ApiError) -> bool:
    """Whether an admission webhook caused the error, so that nothing was stored.

    A webhook that is down shows as a 500.
    """
    return "failed calling webhook" in error.message or "admission webhook" in error.message


def namespace_is_going(failure: ApiError | Unreachable) -> bool:
    """Whether a create was refused because its namespace is being deleted, or has gone."""
    return isinstance(failure, ApiError) and (failure.status == 404 or "being terminated" in failure.message)


def is_ahead_of_the_server(error: ApiError) -> bool:
    """Whether the server has not reached the resource version that was asked for."""
    return "Too large resource" in error.message
