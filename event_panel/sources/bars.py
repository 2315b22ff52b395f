"""One ticker's rows -> its validated bars, with a count of all that was left out."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.core.series import Array, Bars
from event_panel.recipe import Prices
from event_panel.sources import returns, universe
from event_panel.sources.cells.headers import BASES
from event_panel.sources.exchanges import Sessions, sessions
from event_panel.sources.identifiers import ALWAYS
from event_panel.sources.observations import Observations
from event_panel.sources.padding import padding
from event_panel.sources.price_file import is_priced
from event_panel.sources.repeats import Conflict, one_a_day
from event_panel.sources.returns import BREAK
from event_panel.sources.splits import adjusted_bars
from event_panel.sources.total_return import FACTORS, IMPLIED, STATED, SUBTRACTED, with_stated_steps

PAST_HOLIDAYS = "List later ones in prices.holidays"
PADDING = "it repeats a price at which nobody traded"
CLOSED = "the exchange was closed"
LAST_SATURDAYS = np.datetime64("2001")  # until then many exchanges traded on Saturdays that their calendars lack
OUTSIDE = 1.02  # a close or an open may miss the day's range by this much, as auctions and rounding make it


@dataclass
class Counts:
    left_out: Counter[str] = field(default_factory=Counter)
    conflicts: list[Conflict] = field(default_factory=list)  # the first few days that have two different rows
    traded_when_closed: int = 0  # rows on closed days that do not just repeat the price before
    priced: int = 0
    missing_sessions: int = 0
    rests_on_weekends: bool = False  # although the exchange never closes
    repeated_days: Array = field(default_factory=lambda: np.empty(0, "M8[D]"))  # sessions with no sign of a trade
    repeat_chances: Array = field(default_factory=lambda: np.empty(0))  # in logs


def clean(rows: Observations, spec: Prices, spells: list[universe.Spell] | None, counts: Counts) -> list[Bars]:
    """One ticker's histories. `counts` is filled in, also before a refusal. `spells` is None without a universe."""
    if spec.start or spec.end:
        rows = rows.take(
            (rows.time >= np.datetime64(spec.start or "1000")) & (rows.time <= np.datetime64(spec.end or "3000"))
        )
    rows, repeated, counts.conflicts = one_a_day(rows, later_file_wins=bool(spec.overlap))
    counts.left_out.update(repeated)
    rows, known = _within_calendar(rows, spec, counts)
    if known is None:
        counts.left_out["the asset: it has no price in these years"] += 1
        return []
    session = known.calendar.index(rows.time)
    is_open = known.calendar.date.take(session, mode="clip") == rows.time
    is_compounded = "return" in rows.columns
    basis = "adj_close" if "close" not in rows.columns or (spec.adjusted and "adj_close" in rows.columns) else "close"
    if basis in rows.columns:
        returns.refuse_if_returns(rows, rows.columns[basis])
    rows, unrelated = with_stated_steps(_in_range(_in_domain(rows, basis, counts), counts), session, is_open)
    counts.left_out.update(f"the column {rows.headers[role]}, which does not follow the closes" for role in unrelated)
    is_padding, delisting = _padding(rows, is_open, spec, counts), None
    if is_compounded or "delisting_return" in rows.columns:
        in_universe = spells[-1].delisting_return if spells else None
        rows, delisting, others = returns.split_off_delisting(rows, is_priced(rows.columns) & ~is_padding, in_universe)
        counts.left_out["its delisting return alone, which is not the one of its last day"] += others
    if is_padding.any():
        rows, session, is_open = _keep(rows, ~is_padding), session[~is_padding], is_open[~is_padding]
    if is_compounded:
        rows, basis = returns.compounded(rows, is_open), "adj_close"
    if not (kept := _traded(rows, rows.columns[basis], is_open, counts)).all():
        rows, session = _keep(rows, kept), session[kept]
    if not len(rows):
        return []
    counts.missing_sessions = max(int(session[-1] - session[0]) + 1 - len(rows) - counts.left_out[PADDING], 0)
    histories = _histories(rows, session, spec, spells, is_compounded)
    if delisting and histories[-1].delisting_return is None:
        histories[-1] = replace(histories[-1], delisted_on=delisting[0], delisting_return=delisting[1])
    counts.left_out["not sampled: never in the universe"] = sum(
        len(each.date) for each in histories if not each.member.any()
    )
    return histories


def _within_calendar(rows: Observations, spec: Prices, counts: Counts) -> tuple[Observations, Sessions | None]:
    """The rows up to the last day whose holidays are known, and the sessions, if any row has a price."""
    if not (priced := is_priced(rows.columns)).any():
        return rows, None
    first, last = rows.time[priced][[0, -1]]
    known = sessions(spec.exchange, first, last, spec.holidays)
    if first < known.first:
        message = (
            f"{rows.tickers[0]} has prices from {first}, and the holidays of {spec.exchange} are known from "
            f"{known.first}. Cut the panel with prices.start"
        )
        raise Refusal(Fault(message, rows.file_of(0)))
    if last > known.last:
        reason = f"the holidays of {spec.exchange} are known to {known.last}. {PAST_HOLIDAYS}"
        counts.left_out[reason] += int((priced & (rows.time > known.last)).sum())
        rows = rows.take(rows.time <= known.last)
    return rows, known


def _padding(rows: Observations, is_open: Array, spec: Prices, counts: Counts) -> Array:
    """Whether each row is padding, as any repeat on a closed day is. Counts those rows, and notes the other repeats."""
    is_padding, chance = padding(rows, priced := is_priced(rows.columns))
    is_repeat = ~np.isnan(chance)
    moved = rows.time[priced & ~is_repeat] if spec.exchange == "24/7" else ()
    counts.rests_on_weekends = len(moved) > 20 and bool(np.is_busday(moved).all())
    is_padding |= is_repeat & ~is_open
    counts.left_out.update({PADDING: int((is_padding & is_open).sum()), CLOSED: int((is_padding & ~is_open).sum())})
    is_repeat &= is_open
    is_repeat[len(rows) - (priced & ~is_padding)[::-1].argmax() :] = False  # after the last trade
    counts.repeated_days, counts.repeat_chances = rows.time[is_repeat], chance[is_repeat].astype(np.float32)
    return is_padding


def _traded(rows: Observations, price: Array, is_open: Array, counts: Counts) -> Array:
    """Whether each row has a price on a session. The others are counted."""
    priced = ~np.isnan(price)
    counts.priced = int(priced.sum())
    if not counts.priced:
        counts.left_out["the asset: it has no price in these years"] += 1
    elif not (priced & is_open).all():
        first, last = rows.time[priced][[0, -1]]
        counts.left_out["no price"] += int((~priced & is_open & (rows.time > first) & (rows.time < last)).sum())
        counts.left_out[CLOSED] += int((priced & ~is_open).sum())
        closed = rows.time[priced][~is_open[priced] & (np.diff(price[priced], prepend=np.nan) != 0)]
        is_saturday = np.is_busday(closed, "Sat") & (closed < LAST_SATURDAYS)
        # Dates that are a day late have Saturdays too, but no Mondays.
        has_mondays = 2 * np.is_busday(rows.time[priced], "Mon").sum() > is_saturday.sum()
        counts.traded_when_closed = int((~(is_saturday & has_mondays)).sum())
    return np.asarray(priced & is_open)


def _in_domain(rows: Observations, basis: str, counts: Counts) -> Observations:
    """Refuses a negative split or dividend and a `basis` of zero or less. Other impossible values become unknown."""
    columns, faults = dict(rows.columns), Faults()
    is_suspended = ~(columns["volume"] > 0) if "volume" in columns else False
    for name, values in rows.columns.items():
        if name in ("return", "delisting_return", *FACTORS, *STATED):
            continue
        wrong = values < 0 if name in ("volume", "adj_volume", "split", "dividend") else values <= 0
        if wrong.any() and name in ("open", "high", "low", "close", "adj_close"):
            columns[name] = values = np.where((values == 0) & is_suspended, np.nan, values)
            wrong = values <= 0
        if wrong.any() and name in (basis, "split", "dividend"):
            faults += _impossible(rows, name, wrong)
        elif wrong.any():
            counts.left_out[f"its {name} alone, which is not positive"] += int(wrong.sum())
            columns[name] = np.where(wrong, np.nan, values)
    faults.refuse()
    if "split" in columns:  # some vendors write 0 for none
        columns["split"] = np.where(columns["split"] > 0, columns["split"], 1)
    if "dividend" in columns:
        columns["dividend"] = np.nan_to_num(columns["dividend"])
    return replace(rows, columns=columns)


def _impossible(rows: Observations, name: str, wrong: Array) -> list[Fault]:
    values, remedy = rows.columns[name], "Correct it, or empty it if nothing was traded"
    if name in BASES and (values < 0).any() and values[~np.isnan(values)][-1] > 0 and (wrong[0] or wrong.sum() > 1):
        remedy = SUBTRACTED

    def describe(at: int) -> str:
        what = f"the {name.replace('adj_', 'adjusted ')} of {rows.tickers[0]} on {rows.time[at]}"
        return f"{what} is {values[at]:g}, from which no return follows. {remedy}"

    return rows.faults(wrong, describe)


def _in_range(rows: Observations, counts: Counts) -> Observations:
    """The rows without the opens, highs and lows that cannot belong to their close."""
    given = rows.columns
    close = given.get("close", given.get("adj_close"))
    if close is None or not (names := [name for name in ("open", "high", "low") if name in given]):
        return rows
    low, high = given.get("low", 0) / OUTSIDE, given.get("high", np.inf) * OUTSIDE
    wrong = dict.fromkeys(names, (close < low) | (close > high))
    if "open" in given:
        wrong["open"] = wrong["open"] | (given["open"] < low) | (given["open"] > high)
    if {"close", "adj_close"} <= set(given) and len(names) < 3:  # no whole range shows that they are adjusted already
        for name in names:
            to_close, to_adjusted = (np.abs(np.log(given[name] / given[each])) for each in ("close", "adj_close"))
            wrong[name] = wrong[name] | ((to_close > 0.3) & (to_adjusted < 0.1))
    if not (count := int(np.count_nonzero(reduce(np.logical_or, wrong.values())))):
        return rows
    counts.left_out["its open, high or low alone, which cannot belong to its close"] += count
    return replace(rows, columns=given | {name: np.where(wrong[name], np.nan, given[name]) for name in names})


def _keep(rows: Observations, kept: Array) -> Observations:
    """A split, dividend, step or break on a row that is left out takes effect at the next bar."""
    result, stops = rows.take(kept), np.flatnonzero(kept) + 1
    for name in ("split", "dividend", BREAK, IMPLIED, *STATED):
        if name in rows.columns and len(stops):
            join = np.multiply if name == "split" else np.add
            result.columns[name] = join.reduceat(rows.columns[name][: stops[-1]], np.append(0, stops[:-1]))
    return result


def _histories(
    rows: Observations, session: Array, spec: Prices, spells: list[universe.Spell] | None, is_compounded: bool
) -> list[Bars]:
    ticker = rows.tickers[0]
    if spells is None:
        return [adjusted_bars(ticker, rows, np.ones(len(rows), bool), spec, is_compounded)]
    found = []
    for number, part in enumerate(universe.histories(rows.time, session, spells), start=1):
        name, own = ticker if number == 1 else f"{ticker}#{number}", rows.take(np.arange(part.start, part.stop))
        bars = adjusted_bars(name, own, universe.membership(own.time, spells), spec, is_compounded)
        following = rows.time[part.stop] if part.stop < len(rows) else ALWAYS[1]
        spell = universe.delisting(bars.date[-1], following, spells)
        if spell and not (spec.end and spell.end > np.datetime64(spec.end)):
            bars = replace(bars, delisted_on=str(spell.end), delisting_return=spell.delisting_return)
        found.append(bars)
    return found
