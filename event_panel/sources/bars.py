"""One ticker's rows -> its validated bars, with a count of all that was left out."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from event_panel.core.errors import Fault, Faults
from event_panel.core.series import Array, Bars
from event_panel.recipe import Prices
from event_panel.sources import universe
from event_panel.sources.actions import on_one_basis, spin_offs
from event_panel.sources.cells.table import capped
from event_panel.sources.exchanges import sessions
from event_panel.sources.quotes import Quotes


@dataclass
class Counts:
    left_out: Counter[str] = field(default_factory=Counter)
    traded_when_closed: int = 0  # rows on closed days that do not just repeat the price before
    priced: int = 0
    missing_sessions: int = 0


def clean(rows: Quotes, spec: Prices, spells: list[universe.Spell] | None) -> tuple[list[Bars], Counts]:
    """`spells` is None without a universe."""
    counts, faults = Counts(), Faults()
    if spec.start or spec.end:
        rows = rows.take(
            (rows.date >= np.datetime64(spec.start or "1000")) & (rows.date <= np.datetime64(spec.end or "3000"))
        )
    basis = "adj_close" if "close" not in rows.columns or (spec.adjusted and "adj_close" in rows.columns) else "close"
    rows = _in_domain(_one_a_day(rows, basis, counts, faults), basis, counts, faults)
    price = rows.columns[basis]
    priced = ~np.isnan(price)
    if not priced.any():
        faults.refuse()
        counts.left_out["the asset: it has no price in these years"] += 1
        return [], counts
    first, last = rows.date[priced][[0, -1]]
    known = sessions(spec.exchange, first, last)
    if first < known.first or last > known.last:
        message = (
            f"{rows.tickers[0]} has prices from {first} to {last}, and the holidays of {spec.exchange} are known from "
            f"{known.first} to {known.last}. Cut the panel with prices.start and prices.end"
        )
        faults.append(Fault(message, rows.files[rows.file[0]]))
    faults.refuse()
    session = known.calendar.index(rows.date)
    is_open = known.calendar.date.take(session, mode="clip") == rows.date
    counts.priced = int(priced.sum())
    if not (kept := priced & is_open).all():
        counts.left_out["no price"] += int((~priced & is_open & (rows.date > first) & (rows.date < last)).sum())
        counts.left_out["the exchange was closed"] += int((priced & ~is_open).sum())
        counts.traded_when_closed = int((~is_open[priced] & (np.diff(price[priced], prepend=np.nan) != 0)).sum())
        rows, session = _keep(rows, kept), session[kept]
    if not len(rows):
        return [], counts
    counts.missing_sessions = int(session[-1] - session[0]) + 1 - len(rows)
    histories = _histories(rows, session, spec, spells)
    counts.left_out["not sampled: never in the universe"] = sum(
        len(each.date) for each in histories if not each.member.any()
    )
    return histories, counts


def _one_a_day(rows: Quotes, basis: str, counts: Counts, faults: Faults) -> Quotes:
    if (np.diff(rows.date.view(np.int64)) > 0).all():
        return rows
    rows = rows.take(np.argsort(rows.date.view(np.int64), kind="stable"))
    again = np.flatnonzero(rows.date[1:] == rows.date[:-1]) + 1
    same = np.ones(len(again), bool)
    for values in rows.columns.values():
        same &= (values[again] == values[again - 1]) | (np.isnan(values[again]) & np.isnan(values[again - 1]))

    def fault(at: int) -> Fault:
        first, price = rows.fault(at - 1, ""), rows.columns[basis]
        place = f"line {first.line}" + (f" of {first.file}" if rows.file[at] != rows.file[at - 1] else "")
        return rows.fault(
            at,
            f"{rows.tickers[0]} has two different rows for {rows.date[at]}: this one (close {price[at]:g}) and "
            f"{place} (close {price[at - 1]:g}). Keep one",
        )

    faults.extend(capped(again[~same], fault))
    counts.left_out["an exact repeat of another row"] += int(same.sum())
    return rows.take(np.delete(np.arange(len(rows)), again)) if len(again) else rows


def _in_domain(rows: Quotes, basis: str, counts: Counts, faults: Faults) -> Quotes:
    columns = dict(rows.columns)
    for name, values in rows.columns.items():
        wrong = values < 0 if name in ("volume", "adj_volume", "split", "dividend") else values <= 0
        if wrong.any() and name in (basis, "split", "dividend"):

            def fault(at: int, name: str = name, values: Array = values) -> Fault:
                what = f"the {name.replace('adj_', 'adjusted ')} of {rows.tickers[0]} on {rows.date[at]}"
                return rows.fault(at, f"{what} is {values[at]:g}, from which no return follows. Correct or empty it")

            faults.extend(capped(np.flatnonzero(wrong), fault))
        elif wrong.any():
            counts.left_out[f"its {name} alone, which is not positive"] += int(wrong.sum())
            columns[name] = np.where(wrong, np.nan, values)
    if "split" in columns:  # some vendors write 0 for none
        columns["split"] = np.where(columns["split"] > 0, columns["split"], 1)
    if "dividend" in columns:
        columns["dividend"] = np.nan_to_num(columns["dividend"])
    return replace(rows, columns=columns)


def _keep(rows: Quotes, kept: Array) -> Quotes:
    """A split or dividend on a row that is left out takes effect at the next bar."""
    result, stops = rows.take(kept), np.flatnonzero(kept) + 1
    for name, join in (("split", np.multiply), ("dividend", np.add)):
        if name in rows.columns and len(stops):
            result.columns[name] = join.reduceat(rows.columns[name][: stops[-1]], np.append(0, stops[:-1]))
    return result


def _histories(rows: Quotes, session: Array, spec: Prices, spells: list[universe.Spell] | None) -> list[Bars]:
    def make(name: str, own: Quotes) -> Bars:
        member = np.ones(len(own), bool) if spells is None else universe.membership(own.date, spells)
        return Bars(name, own.date, on_one_basis(own, spec.adjusted), member, spin_offs=spin_offs(own))

    ticker = rows.tickers[0]
    if spells is None:
        return [make(ticker, rows)]
    found = []
    for number, part in enumerate(universe.histories(rows.date, session, spells), start=1):
        bars = make(ticker if number == 1 else f"{ticker}#{number}", rows.take(part))
        following = rows.date[part.stop] if part.stop < len(rows) else universe.ALWAYS[1]
        spell = universe.delisting(bars.date[-1], following, spells)
        if spell and not (spec.end and spell.end > np.datetime64(spec.end)):
            bars = replace(bars, delisted_on=str(spell.end), delisting_return=spell.delisting_return)
        found.append(bars)
    return found
