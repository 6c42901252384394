"""The two ways in which a request fails."""

import msgspec

from berth.model.errors import BerthError

UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
"""What decoding a reply raises: for bad syntax or shape, bytes that are not UTF-8, or deep nesting."""


class ApiError(BerthError):
    """The API server answered with an error."""

    def __init__(self, status: int, reason: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(f"the API server answered {status} {reason}: {message}")
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after
        self.throttled = status == 429
        """Whether the server asks for fewer requests. A disruption budget's 429 does not."""

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later. A 401 may, since it reloads the credentials."""
        return self.status in (401, 408, 429) or self.status >= 500


class Unreachable(BerthError):
    """No answer came."""

    def __init__(self, message: str, *, sent: bool = True) -> None:
        super().__init__(message)
        self.sent = sent
        """Whether the request may have had an effect. It surely had none if no connection was made."""


class _Cause(msgspec.Struct):
    """One cause in the details of a Status."""

    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    """The `details` of a Status."""

    causes: list[_Cause] | None = None


class _Status(msgspec.Struct):
    """The Status object with which the API server explains an error."""

    details: _Details | None = None
    code: int = 0
    reason: str = ""
    message: str = ""


def api_error(body: bytes | msgspec.Raw, status: int = 0, retry_after: str | None = None) -> ApiError:
    """The error for a Status object, or for whatever a proxy sent in its place."""
    try:
        parsed = msgspec.json.decode(body, type=_Status)
    except UNREADABLE:
        parsed = _Status(message=bytes(body)[:200].decode(errors="replace"))
    delay = float(retry_after) if retry_after and retry_after.isdecimal() else None
    # Only its cause says which budget refused an eviction.
    causes = (parsed.details and parsed.details.causes) or ()
    budgets = [cause.message for cause in causes if cause.reason == "DisruptionBudget"]
    message = " ".join(" ".join([parsed.message, *budgets]).split())
    error = ApiError(status or parsed.code, parsed.reason or "Error", message, delay)
    error.throttled &= not budgets
    return error


class _AnyObject(msgspec.Struct):
    """Any JSON object. Decoding into it checks the shape, and builds none of the fields."""


def is_json_object(body: bytes) -> bool:
    try:
        # As text, since msgspec does not check the encoding of the fields that it skips.
        msgspec.json.decode(body.decode(), type=_AnyObject)
    except UNREADABLE:
        return False
    return True


def is_transient(error: BaseException) -> bool:
    return isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.transient)
