"""How much the claims of one pod may ask of Berth, all together.

The API server limits each selector, request and claim, but not their sum, and not the number of devices that
they meet. The selectors of a DeviceClass do not count, since only an administrator can write those.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from berth.model.cel.tokens import MOST_TOKENS, tokens_in
from berth.model.devices.device_claims import DeviceClaim, Needs
from berth.plugins import Cluster
from berth.plugins.devices.selectors import cost_of, runs_of
from berth.plugins.preparation import Allowance

MOST_ALTERNATIVES, MOST_DIFFERENT_ALTERNATIVES = 64, 32
MOST_CONSTRAINTS = 32
MOST_SELECTORS, MOST_CHARACTERS = 64, 16 * 1024
MOST_COST_ON_A_DEVICE, MOST_COST_ON_ALL_DEVICES = 1_000_000, 2_000_000_000


def over_limit(claims: Sequence[DeviceClaim], cluster: Cluster, allowance: Allowance) -> str | None:
    """Which limit these unallocated claims of one pod exceed, in words for the pod's event."""
    needs = tuple(claim.needs for claim in claims)
    if excess := _too_large(needs):
        names = list(dict.fromkeys(claim.name for claim in claims))
        others = f" and {len(names) - 3} more" if len(names) > 3 else ""
        return f"Its ResourceClaims ({', '.join(names[:3])}{others}) have {excess}."
    on_one = {expression: cost_of(expression, allowance) for expression in _selectors(needs)}
    if not on_one:
        return None
    on_all = {expression: cost * runs_of(expression, cluster.devices) for expression, cost in on_one.items()}
    for costs, limit, where in (
        (on_one, MOST_COST_ON_A_DEVICE, "on one device"),
        (on_all, MOST_COST_ON_ALL_DEVICES, f"on the cluster's {cluster.devices.published:,} devices"),
    ):
        if (total := sum(costs.values())) > limit:
            place = next(_places(max(costs, key=costs.__getitem__), claims))
            return (
                f"Its device selectors could take too long: together they cost {total:,} or more {where}, "
                f"and the limit is {limit:,}. The costliest is {place}."
            )
    return None


@lru_cache(maxsize=1024)
def _too_large(claims: tuple[Needs, ...]) -> str | None:
    """Each measure is taken only if those before it are within their limits, which keeps it quick."""
    exceeded = ((size, limit, what) for size, limit, what in _sizes(claims) if size > limit)
    return next((f"{size:,} {what}, and the limit is {limit:,}" for size, limit, what in exceeded), None)


def _sizes(claims: tuple[Needs, ...]) -> Iterator[tuple[int, int, str]]:
    wanted = [each for needs in claims for request in needs.requests for each in request]
    yield len(wanted), MOST_ALTERNATIVES, "requests and subrequests"
    different = {(each.class_name, each.selectors, each.capacity, each.tolerations) for each in wanted}
    yield len(different), MOST_DIFFERENT_ALTERNATIVES, "different requests and subrequests"
    yield sum(len(needs.constraints) for needs in claims), MOST_CONSTRAINTS, "constraints"
    yield sum(len(selectors) for _, selectors, _, _ in different), MOST_SELECTORS, "selectors"
    yield sum(map(len, _selectors(claims))), MOST_CHARACTERS, "characters in selectors"
    yield sum(map(tokens_in, _selectors(claims))), MOST_TOKENS, "names, literals and operators in selectors"


@lru_cache(maxsize=1024)
def _selectors(claims: tuple[Needs, ...]) -> tuple[str, ...]:
    wanted = (each for needs in claims for request in needs.requests for each in request)
    return tuple(dict.fromkeys(expression for each in wanted for expression in each.selectors))


def _places(expression: str, claims: Sequence[DeviceClaim]) -> Iterator[str]:
    for claim in claims:
        for wanted in (each for request in claim.needs.requests for each in request):
            if expression in wanted.selectors:
                index = wanted.selectors.index(expression)
                yield f"selectors[{index}] of the request {wanted.name} in the ResourceClaim {claim.name}"
