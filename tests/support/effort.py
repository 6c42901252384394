"""Counts the engine's work, for tests that must not time it."""

from itertools import count


def watched(monkeypatch, owner, name):
    """A list that gains the arguments of each call."""
    made, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **named: made.append(args) or real(*args, **named))
    return made


def stepped(cluster, work, between=lambda: None):
    """The decisions, and how much was added to `work` in each step. Each pause is a chance to end a slice."""
    cluster.scheduler.core.stopwatch = count().__next__
    decisions, amounts, before = [], [], len(work)
    while (step := cluster.scheduler.step(0)) is not None:
        decisions += step
        amounts.append(len(work) - before)
        before = len(work)
        assert len(amounts) < 5000
        between()
    return decisions, amounts


def names(kind, decisions):
    return [each.pod.name for each in decisions if isinstance(each, kind)]
