"""Listings and index membership: who may be sampled when, and where one history ends and another begins."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from event_panel.core.series import Array, stretches
from event_panel.recipe import Universe
from event_panel.sources.cells.headers import folded
from event_panel.sources.cells.numbers import Numbers
from event_panel.sources.cells.table import Table
from event_panel.sources.files import read_each
from event_panel.sources.identifiers import ALWAYS, Link, Links, Names, read_spans


@dataclass(frozen=True)
class Spell:
    """A member from `start` through `end`."""

    start: np.datetime64
    end: np.datetime64
    delisting_return: float | None


def read_universe(spec: Universe, folder: Path, links: Links, tickers: Collection[str]) -> dict[str, list[Spell]]:
    """Each ticker's spells, by start. A linked identifier's spell goes to its assets, for the days of their links."""
    names, spells = Names(tickers), dict[str, set[Spell]]()
    for name, spell in chain(*read_each(spec, folder, ("universe",), _spells)):
        held = [each for each in links.get(folded(name), ()) if each.start <= spell.end and spell.start <= each.end]
        for link in held or [Link(name, *ALWAYS)]:
            delisting_return = spell.delisting_return if spell.end <= link.end else None
            own = Spell(max(spell.start, link.start), min(spell.end, link.end), delisting_return)
            spells.setdefault(names.spelt(link.asset), set()).add(own)
    return {ticker: sorted(own, key=lambda each: (each.start, each.end)) for ticker, own in spells.items()}


def _spells(table: Table) -> list[tuple[str, Spell]]:
    asset, *borders = table.required("asset", "start", "end")
    tickers, recorded = table.text(asset).to_pylist(), table.role("delisting_return")
    start, end = read_spans(table, tickers, *borders)
    returns = np.full(len(table), np.nan) if recorded is None else Numbers(table).read(recorded)
    table.flag(np.array([not each for each in tickers]), lambda row: "the ticker is empty. Give it")
    table.flag(returns < -1, lambda row: f"the delisting return is {returns[row]:g}. Write a fraction: -0.3 for -30%")
    is_open = ~np.isnan(returns) & (end == ALWAYS[1])
    table.flag(is_open, lambda row: f"{tickers[row]} has a delisting return and no end. Give the day")
    table.faults.refuse()
    return [
        (ticker, Spell(start[at], end[at], None if np.isnan(returns[at]) else float(returns[at])))
        for at, ticker in enumerate(tickers)
    ]


def histories(date: Array, session: Array, spells: list[Spell]) -> list[slice]:
    """A history ends at a recorded delisting, and at a long gap after a spell has ended that no spell spans."""
    borders = {0, len(date)}
    borders |= {int(np.searchsorted(date, each.end, "right")) for each in spells if each.delisting_return is not None}
    for stretch in stretches(session)[1:]:
        before, after = date[stretch.start - 1], date[stretch.start]
        if any(each.end < after for each in spells) and not any(
            each.start <= before and after <= each.end for each in spells
        ):
            borders.add(stretch.start)
    return [slice(*pair) for pair in pairwise(sorted(borders))]


def membership(date: Array, spells: list[Spell]) -> Array:
    member = np.zeros(len(date), bool)
    for spell in spells:
        member |= (date >= spell.start) & (date <= spell.end)
    return member


def delisting(last_day: np.datetime64, next_history: np.datetime64, spells: list[Spell]) -> Spell | None:
    """The spell that holds a history's last day, or records its delisting, and ends before the next history."""
    ended = [each for each in spells if each.start <= last_day <= each.end < next_history]
    return max(ended, key=lambda each: each.delisting_return is not None, default=None)
