"""A copied cluster's Jobs. Too little is known to run them, but enough to tell when they fail."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from berth.model.gangs.template_gangs import WireJob
from berth.model.pods.pod import Pod
from berth.simulated.api_server import ApiServer
from berth.state.index import Index


class CopiedJobs:
    def __init__(self, api: ApiServer) -> None:
        self._api = api
        self._jobs: dict[str, WireJob] = {}
        self._pods: Index[str, str] = Index()
        self._losses: Counter[str] = Counter()
        self._failed: set[str] = set()

    def follow(self, jobs: Iterable[WireJob]) -> None:
        self._jobs = {job.metadata.uid: job for job in jobs}
        if self._jobs:
            self._api.watch(Pod, self._pod_changed)
            for pod in self._api.all(Pod):
                self._pod_changed(None, pod)

    def has_failed(self, pod: Pod) -> bool:
        """Whether its Job has."""
        return pod.owner is not None and pod.owner.uid in self._failed

    def count_loss(self, pod: Pod) -> None:
        if pod.owner is None or self.has_failed(pod) or (job := self._jobs.get(uid := pod.owner.uid)) is None:
            return
        if pod.uid in self._api.untracked:
            return
        action = job.spec.action_for(pod.conditions)
        self._losses[uid] += action != "Ignore"
        if action == "FailJob" or job.status.failed + self._losses[uid] > job.spec.backoff_limit:
            self._failed.add(uid)
            self._api.clock.after(self._api.timing.controller, partial(self._delete_pods, uid))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None and new and new.owner and new.owner.uid in self._jobs:
            self._pods.add(new.owner.uid, new.uid)

    def _delete_pods(self, job: str) -> None:
        for uid in list(self._pods.under(job)):
            self._api.delete_pod(uid)
