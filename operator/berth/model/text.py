"""Times and messages as the API server takes them."""

from datetime import UTC, datetime

NOTE_BYTES = 1024
"""The most that an event may say."""


def timestamp(moment: float) -> str:
    """To the second, rounded down."""
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def capped(text: str, size: int = NOTE_BYTES) -> str:
    data = text.encode()
    return text if len(data) <= size else data[: size - 4].decode(errors="ignore") + " ..."
