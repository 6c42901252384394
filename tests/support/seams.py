"""All that the sabotages know of Berth's inside: a few methods, and some types with their fields.

Each function returns a patch. It raises, before Berth starts, if its method or one of its fields is gone.
"""

import dataclasses
from contextlib import contextmanager
from unittest.mock import patch

from msgspec.structs import replace

from berth.cli.main import main
from berth.engine.core import spared_losses
from berth.engine.decisions import Bind, Evict, Fault, MoveOut, PreBind, Preempt, Report, RestartGang
from berth.engine.pending.unsent import Unsent
from berth.engine.planner.lineups import Lineups
from berth.engine.planner.sparing import ByArithmetic
from berth.engine.scheduler import Scheduler
from berth.kube.connection.client import Client
from berth.kube.connection.errors import Unreachable
from berth.model.devices.device_claims import DeviceClaim
from berth.model.devices.devices import DeviceClass
from berth.model.gangs.gang import PodGroup
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.pods.spec import Spec
from berth.model.policies.eviction import DrainRule
from berth.model.policies.queue import TeamQueue
from berth.model.policies.rebalance import RebalanceRule
from berth.model.storage.storage import PersistentVolume
from berth.model.workloads.groupings import Budget, ReplicaSet
from berth.service.eviction_policies import EvictionPolicies
from berth.service.rebalance_policies import RebalancePolicies
from berth.service.scheduling_policies import SchedulingPolicies

__all__ = [
    "Bind",
    "Budget",
    "DeviceClaim",
    "DeviceClass",
    "DrainRule",
    "Evict",
    "MoveOut",
    "Node",
    "PersistentVolume",
    "Pod",
    "PodGroup",
    "Preempt",
    "RebalanceRule",
    "ReplicaSet",
    "Report",
    "RestartGang",
    "TeamQueue",
    "main",
]


def _around(owner, method, wrapper):
    """`wrapper` gets the real method, and then its arguments."""
    real = getattr(owner, method)
    return patch.object(owner, method, lambda *args, **kwargs: wrapper(real, *args, **kwargs))


def _require(kind, fields):
    if gone := set(fields) - set(kind.__struct_fields__):
        raise AttributeError(f"A sabotage needs {kind.__name__} to have {', '.join(sorted(gone))}")


def _setting(kind, fields):
    """A function that sets these fields of a `kind`. A callable value is applied to the old one."""
    _require(kind, fields)
    return lambda old: replace(
        old, **{name: new(getattr(old, name)) if callable(new) else new for name, new in fields.items()}
    )


# What the engine is told.


def _reading(kind, change):
    def put(real, scheduler, record, now):
        if (seen := change(record) if isinstance(record, kind) else record) is not None:
            real(scheduler, seen, now)

    return _around(Scheduler, "put", put)


def misreading(kind, **fields):
    return _reading(kind, _setting(kind, fields))


def misreading_one(kind, name, **fields):
    change = _setting(kind, fields)
    return _reading(kind, lambda record: change(record) if record.name == name else record)


def misreading_specs(only_pending=False, **fields):
    change = _setting(Pod, {"spec": _setting(Spec, fields)})
    return _reading(Pod, lambda pod: pod if only_pending and pod.node_name else change(pod))


def misreading_policies(kind, **fields):
    """Sets these fields in the spec of each `DrainRule` or `RebalanceRule`."""
    change = _setting(kind.__annotations__["spec"], fields)
    return misreading(kind, spec=change)


def missing_all(kind, is_missed=lambda record: True):
    return _reading(kind, lambda record: None if is_missed(record) else record)


def missing(kind, name):
    return missing_all(kind, lambda record: record.name == name)


def missing_that_a_claim_is_freed(name):
    _require(DeviceClaim, ["allocation"])
    return _reading(DeviceClaim, lambda claim: None if claim.name == name and not claim.allocation else claim)


def missing_deletions():
    return _around(Scheduler, "delete", lambda *_: None)


def trusting_invalid_queues():
    trusted = _setting(
        TeamQueue, {"problem": None, "guaranteed": lambda own: type(own)(dict.fromkeys(own, 0))}
    )
    return _reading(TeamQueue, lambda queue: trusted(queue) if queue.problem else queue)


def with_settings(**changes):
    def start(real, scheduler, settings, *args, **kwargs):
        real(scheduler, dataclasses.replace(settings, **changes), *args, **kwargs)

    return _around(Scheduler, "__init__", start)


# How the engine plans.


def sparing_nobody():
    def can_stay(*_):
        yield from ()
        return False

    return patch.object(ByArithmetic, "can_stay", can_stay)


def trying_one_order_of_victims():
    return patch.object(Lineups, "other_orders", lambda *_: iter(()))


def holding_no_binding_back():
    return patch.object(Unsent, "holds_binding", lambda *_: False)


def blaming_kubernetes_for_every_loss():
    return patch.object(spared_losses, "_kubernetes_would_cause", lambda *_: True)


# What the engine decides.


def _deciding(kind, change):
    """Each decision of that kind gives way to `change(decision, scheduler, now)`, unless that is None."""

    def step(real, scheduler, now):
        decisions = real(scheduler, now)
        changed = (change(d, scheduler, now) if isinstance(d, kind) else d for d in decisions or ())
        return decisions and [each for each in changed if each is not None]

    return _around(Scheduler, "step", step)


def misdeciding(kind, **fields):
    change = _setting(kind, fields)
    return _deciding(kind, lambda decision, *_: change(decision))


def dropping(kind, is_dropped=lambda decision: True):
    return _deciding(kind, lambda decision, *_: None if is_dropped(decision) else decision)


def before_each_binding(action):
    def change(bind, *_):
        action()
        return bind

    return _deciding(Bind, change)


def forgetting_at_its_binding(name):
    """That pod is not bound, and the engine frees its room."""

    def change(bind, scheduler, now):
        return scheduler.delete(bind.pod.uid, now) if bind.pod.name == name else bind

    return _deciding(Bind, change)


def binding_in_place_of_volumes():
    rest = {"note": "", "scores": {}, "waiting_since": 0.0}
    _require(Bind, ["pod", "node", *rest])
    return _deciding(PreBind, lambda wish, *_: Bind(pod=wish.pod, node=wish.node, **rest))


def failing_in_place_of_binding():
    _require(Fault, ["pod", "error"])
    return _deciding(Bind, lambda bind, *_: Fault(pod=bind.pod, error=RuntimeError("sabotage")))


# Requests to the API server.


def mislisting(plural, change):
    """Each policy of that kind is read with the spec `change(name, spec)`."""

    def apply(real, reconciler, policies):
        return real(reconciler, [replace(each, spec=change(each.name, each.spec)) for each in policies])

    [kind] = (
        each for each in (SchedulingPolicies, EvictionPolicies, RebalancePolicies) if each.plural == plural
    )
    return _around(kind, "apply", apply)


@contextmanager
def withholding_patches(of):
    """Patches with that in their path are not sent, and seem to succeed."""

    async def request(real, client, method, path, *args, **kwargs):
        return (
            b"{}" if method == "PATCH" and of in path else await real(client, method, path, *args, **kwargs)
        )

    with _around(Client, "request_once", request), _around(Client, "request", request) as patched:
        yield patched


def freeing_after_each_binding(claim):
    async def create(real, client, path, body):
        await real(client, path, body)
        if path.endswith("/binding"):
            status = f"/apis/resource.k8s.io/v1/namespaces/{path.split('/')[4]}/resourceclaims/{claim}/status"
            await client.request("PATCH", status, {"status": {"allocation": None, "reservedFor": None}})

    return _around(Client, "create", create)


def losing_writes(of):
    """Writes with that in their path are not sent, and fail as if the server were away."""

    async def request(real, client, method, path, *args, **kwargs):
        if method != "GET" and of in path and "dryRun" not in path:
            raise Unreachable("sabotage")
        return await real(client, method, path, *args, **kwargs)

    return _around(Client, "request", request)
