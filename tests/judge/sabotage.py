from contextlib import nullcontext

SABOTAGES = {}


def sabotaged(n):
    return nullcontext()
