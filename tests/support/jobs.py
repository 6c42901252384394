"""Jobs that allow no failure, and what the real Job controller makes of them."""

from berth.sandbox import RUN_SECONDS
from tests.support.parts import sized_job


def strict_job(name, parallelism=1, **spec):
    """Its pods take 4 cpu each, and run until they are told to `succeed`."""
    defaults = {"backoffLimit": 0, "completions": parallelism}
    return sized_job(name, parallelism, {RUN_SECONDS: "inf"}, **defaults | spec)


def on_disruption(action, status="True"):
    """A `podFailurePolicy`."""
    pattern = {"type": "DisruptionTarget", "status": status}
    return {"rules": [{"action": action, "onPodConditions": [pattern]}]}


def running_pods(cluster, job, count=1):
    """Waits until so many of the Job's pods run and are not being deleted, and returns their names."""

    def names():
        pods = cluster.list("Pod", labels=f"job-name={job}", fields="status.phase=Running")
        staying = [each["metadata"]["name"] for each in pods if "deletionTimestamp" not in each["metadata"]]
        return len(staying) == count and staying

    return cluster.wait_for(names, f"{count} pods of {job} to run")


def succeed(cluster, *pods):
    for name in pods:
        cluster.patch_status("Pod", name, {"phase": "Succeeded"})


def outcome(cluster, job):
    """Waits until the Job is over, and returns "Complete" or "Failed"."""

    def ending():
        conditions = cluster.get("Job", job)["status"].get("conditions", ())
        return next((each["type"] for each in conditions if each["type"] in ("Complete", "Failed")), None)

    return cluster.wait_for(ending, f"Job {job} to end")


def failures(cluster, job):
    return cluster.get("Job", job)["status"].get("failed", 0)
