"""Pods that have been told why they wait."""

import msgspec

from berth.engine.stored_reasons import conditions_for


def told(pod, why):
    return pod | {"status": {"conditions": list(msgspec.to_builtins(conditions_for(why)))}}


def created(pod, at="2020-01-01T00:00:00Z"):
    return pod | {"metadata": pod["metadata"] | {"creationTimestamp": at}}
