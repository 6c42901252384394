"""The message of a pod's condition `berth.dev/Tainted`: a JSON list, with an item for each countdown."""

import re

import msgspec

_MOMENT = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
_EARLIER_FORM = re.compile(rf"([^\s:]+):(\w+) since ({_MOMENT})(?: \(timeAdded ({_MOMENT})\))?")
"""Earlier releases wrote a sentence. It is read so that their countdowns survive an upgrade."""


class Countdown(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Since when one taint has counted for a pod. It leaves out the taint's value."""

    key: str
    effect: str
    since: str
    time_added: str = ""
    """The taint's own `timeAdded`, if that differs from `since`."""


def note_of(countdowns: list[Countdown]) -> str:
    return msgspec.json.encode(countdowns).decode() if countdowns else ""


def countdowns_in(note: str) -> list[Countdown]:
    """A note that cannot be read has none."""
    try:
        return msgspec.json.decode(note, type=list[Countdown])
    except (msgspec.DecodeError, RecursionError):
        return [Countdown(*fields) for fields in _EARLIER_FORM.findall(note)]
