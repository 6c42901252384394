"""Pins an error on the one member of a job that caused it."""

from dataclasses import dataclass

from berth.model.pods.pod import Pod


class MemberFailed(Exception):
    """A plugin failed for one member, or refused it. The gang goes on without that one."""

    def __init__(self, pod: Pod, cause: str | Exception) -> None:
        self.pod, self.cause = pod, cause


@dataclass(slots=True)
class blaming:
    """A context in which any error is this member's."""

    pod: Pod

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            raise MemberFailed(self.pod, error) from error
