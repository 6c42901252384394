"""Durations as Go writes them: `4h`, `1h30m`, `.5s`."""

import re

_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_WHOLE = re.compile(rf"\+?(?:{_PART.pattern})+")
_LONGEST = 2**63 / 1e9


def positive_seconds(text: str) -> float | None:
    """The seconds in a Go duration, or None if it is not a positive one, such as `1d` or `0s`."""
    if not _WHOLE.fullmatch(text):
        return None
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    return seconds if 0 < seconds < _LONGEST else None
