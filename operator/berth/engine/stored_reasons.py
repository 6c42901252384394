"""Keeps a `WaitReason` on its pod, so that commands and the next leader need not read the message.

The condition `berth.dev/LastWait` has the reason as JSON. It is written together with `PodScheduled=False`.
Others write `PodScheduled` too, such as an earlier release after a rollback, and they leave this condition
alone. So the JSON has a checksum of the words that it went with, and counts only while the pod shows those.
"""

from contextlib import suppress
from math import inf
from zlib import crc32

import msgspec
from msgspec.structs import replace

from berth.engine.reasons import OVER_QUOTA, Stated, WaitReason, stated
from berth.model import wire
from berth.model.pods.pod import Pod
from berth.model.values.text import NOTE_BYTES, capped
from berth.state.reservations import Purpose, Reservation, Terms

LAST_WAIT = "berth.dev/LastWait"
MOST_BYTES = 4096


class _Checksum(msgspec.Struct):
    checksum: int


def encoded(why: WaitReason) -> str:
    """The message of the condition. It is empty if `PodScheduled` says all that there is to say."""
    if why == stated(why.code, why.obstacles):
        return ""
    checksum = _checksum(why.code, why.message)
    for version in (why, _with_short_texts(why), _without_facts(why)):
        data = msgspec.json.encode(msgspec.to_builtins(version) | {"checksum": checksum})
        if len(data) <= MOST_BYTES:
            return data.decode()
    return ""


def conditions_for(why: WaitReason) -> tuple[wire.Condition, ...]:
    """The conditions of a pod that has been told this."""
    scheduled = wire.Condition("PodScheduled", "False", why.code, why.message)
    if message := encoded(why):
        return scheduled, wire.Condition(LAST_WAIT, "True", why.code, message)
    return (scheduled,)


def last_wait(pod: Pod) -> WaitReason | None:
    """What the pod was last told. None if it was told nothing, or has been bound since."""
    scheduled, stored = pod.scheduled, pod.condition(LAST_WAIT)
    if scheduled is None or scheduled.status != "False":
        return None
    if stored is not None and len(stored.message) <= MOST_BYTES:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            checksum = msgspec.json.decode(stored.message, type=_Checksum).checksum
            if checksum == _checksum(scheduled.reason, scheduled.message):
                return msgspec.json.decode(stored.message, type=WaitReason)
    return stated(scheduled.reason, scheduled.message)


def _checksum(code: str, message: str) -> int:
    return crc32(f"{code} {message}".encode())


def _with_short_texts(why: WaitReason) -> WaitReason:
    """Cuts free text where the message would cut it anyway."""
    facts = tuple(Stated(capped(fact.text)) if isinstance(fact, Stated) else fact for fact in why.facts)
    remedy = why.remedy and replace(why.remedy, message=capped(why.remedy.message, NOTE_BYTES // 2))
    return replace(why, facts=facts, remedy=remedy)


def _without_facts(why: WaitReason) -> WaitReason:
    """The facts become words, and the remedy, the place and the kept room stay values."""
    return _with_short_texts(replace(why, facts=(Stated(why.obstacles),)))


def reservation_shown_by(pod: Pod) -> Reservation | None:
    """The room that a pending pod's status says is kept for it."""
    if pod.nominated_node:
        return Reservation(pod.on(pod.nominated_node), Purpose.NOMINATION)
    why = last_wait(pod) if pod.condition(LAST_WAIT) else None
    if why is None or not why.room_kept_on:
        return None
    terms = Terms(
        pod.gang, (inf if pod.created is None else pod.created, 0), lacks_quota=why.code == OVER_QUOTA
    )
    return Reservation(pod.on(why.room_kept_on), Purpose.WAITING, terms)
