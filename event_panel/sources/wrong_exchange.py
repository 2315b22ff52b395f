"""Prices that do not follow the exchange's sessions."""

from collections.abc import Mapping

from event_panel.core.errors import Fault, Refusal
from event_panel.sources.bars import Counts


class WrongExchange(Refusal):
    strays: list[str]  # the assets that do not fit, if they are a minority


def strays(counts: Mapping[str, Counts]) -> list[str]:
    """The assets that trade elsewhere, if most do not."""
    found = [asset for asset, own in counts.items() if own.rests_on_weekends or _is_elsewhere([own])]
    return found if 2 * len(found) < len(counts) else []


def refuse_if_wrong_exchange(exchange: str, counts: Mapping[str, Counts], faults: list[Fault]) -> None:
    """The refusal also holds the faults found so far."""
    resting = sum(own.rests_on_weekends for own in counts.values())
    if 2 * resting > len(counts):
        found = f"{resting:,} of {len(counts):,} assets have no price on any weekend, and {exchange} counts those days"
    elif _is_elsewhere([*counts.values()]):
        closed = sum(own.traded_when_closed for own in counts.values())
        priced = sum(own.priced for own in counts.values())
        found = f"{closed:,} of {priced:,} prices fall on days when {exchange} was closed"
    else:
        return
    if few := strays(counts):
        remedy = f"They belong to assets that trade elsewhere. Leave those out with prices.exclude: [{', '.join(few)}]"
        message = f"{found}. {remedy}"
    else:
        remedy = "Give the right one's code, such as XLON, XETR, XTKS, 24/5 or 24/7: `event-panel init` finds it"
        message = f"{found}, so this is the wrong exchange. {remedy}"
    refusal = WrongExchange(*faults, Fault(message, key=("prices", "exchange")))
    refusal.strays = few
    raise refusal


def _is_elsewhere(assets: list[Counts]) -> bool:
    """Another exchange trades on 1% or more of this one's closed days, and has holidays of its own."""
    closed, priced, missing = (
        sum(getattr(own, name) for own in assets) for name in ("traded_when_closed", "priced", "missing_sessions")
    )
    return bool(closed > max(7, 0.02 * priced) or (closed > max(3, 0.01 * priced) and missing >= closed / 2))
