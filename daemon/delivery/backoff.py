"""How long to wait after a failure. Nothing is ever given up on."""

# A peer that is down is probed often, so reports flow soon after it returns. One that refuses is not pestered.
LONGEST_OUTAGE_DELAY = 30.0
LONGEST_DELAY = 900.0


def delay_after(failures: int, longest: float) -> float:
    return min(longest, 2.0 ** min(failures - 1, 16))
