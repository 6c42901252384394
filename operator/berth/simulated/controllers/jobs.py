"""The Job controller."""

from collections.abc import Callable
from itertools import count

from msgspec import field
from msgspec.structs import replace

from berth.model import wire
from berth.model.gangs import template_gangs
from berth.model.pods.pod import Pod
from berth.model.workloads.job_failures import FailureTerms
from berth.simulated.controllers.workloads import PodMaker, Workload, Workloads

_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 10.0, 600.0


class JobSpec(FailureTerms):
    template: wire.Pod = field(default_factory=wire.Pod)
    parallelism: int = 1
    completions: int | None = None
    pod_replacement_policy: str = ""

    @property
    def waits_for_pods_to_stop(self) -> bool:
        """Otherwise a pod is replaced, and counts as failed, as soon as it terminates."""
        return self.pod_failure_policy is not None or self.pod_replacement_policy == "Failed"


class Job(Workload):
    def __init__(
        self, workloads: Workloads, record: template_gangs.Job, spec: JobSpec, make_pod: PodMaker
    ) -> None:
        super().__init__(workloads, record.uid, spec.parallelism)
        self.succeeded = 0
        self.failed = 0
        """The failures that count toward its `backoffLimit`."""
        self.outcome = ""
        """"Complete" or "Failed", once it is over."""
        self.on_failure_counted: Callable[[Pod], None] = lambda pod: None
        self._record, self._spec, self._make_pod, self._numbers = record, spec, make_pod, count()
        self._is_doomed = False
        self._failures_in_a_row, self._backs_off_until = 0, 0.0
        self._api.put(record)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        super().pod_changed(old, new)
        if old is None or not self._is_active(old) or (new and self._is_active(new)) or self.outcome:
            return
        if new and new.phase == "Succeeded":
            self.succeeded += 1
            self._failures_in_a_row, self._backs_off_until = 0, 0.0
        elif not self.is_deleted and old.uid not in self._api.untracked:
            self._note_failure(new or old)

    def sync(self) -> None:
        active, completions = sum(map(self._is_active, self.pods.values())), self._spec.completions
        # With no number of completions, the first success means that the work is done.
        to_do = self.replicas * (not self.succeeded) if completions is None else completions - self.succeeded
        if not self.outcome and (self._is_doomed or self.failed > self._spec.backoff_limit):
            self.outcome = "Failed"
            self._delete_pods()
        elif not self.outcome and to_do <= 0 and not active:
            self.outcome = "Complete"
        if not self.outcome and (missing := min(self.replicas, to_do) - active) > 0:
            self._create_pods(missing)
        finished = self.succeeded if self._record.gang else 0
        if (record := replace(self._record, finished=finished, is_over=bool(self.outcome))) != self._record:
            self._record = record
            self._api.put(record)

    def _create_pods(self, number: int) -> None:
        if (wait := self._backs_off_until - self._api.clock.now) > 0:
            self.sync_soon(wait)
            return
        for _ in range(number):
            self._api.create_pod(self._make_pod(next(self._numbers)))

    def _is_active(self, pod: Pod) -> bool:
        return not pod.finished and (not pod.terminating or self._spec.waits_for_pods_to_stop)

    def _note_failure(self, pod: Pod) -> None:
        """Even a failure that the policy ignores makes the controller back off. An untracked pod does not."""
        backoff = _FIRST_BACKOFF_SECONDS * 2 ** min(self._failures_in_a_row, 10)
        self._failures_in_a_row += 1
        self._backs_off_until = self._api.clock.now + min(backoff, _LONGEST_BACKOFF_SECONDS)
        if (action := self._spec.action_for(pod.conditions)) != "Ignore":
            self.failed += 1
            self._is_doomed = self._is_doomed or action == "FailJob"
            self.on_failure_counted(pod)
