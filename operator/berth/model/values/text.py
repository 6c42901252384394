"""Times and messages as the API server takes them."""

from datetime import UTC, datetime

NOTE_BYTES = 1024
"""The most that an event may say."""


def timestamp(moment: float) -> str:
    """The moment in Kubernetes' format, rounded down to the second."""
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def capped(text: str, size: int = NOTE_BYTES) -> str:
    data = text.encode()
    return text if len(data) <= size else data[: size - 4].decode(errors="ignore") + " ..."


def duration(seconds: float) -> str:
    """A rough length of time, as kubectl gives an age."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{int(seconds)}s"
