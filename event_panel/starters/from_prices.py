"""Looks at a researcher's price files and writes a commented recipe that runs as it is."""

import glob
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from event_panel.core.errors import Fault, Refusal, writing
from event_panel.core.series import Array, Bars, Calendar
from event_panel.core.workers import Workers
from event_panel.recipe import Prices, Universe
from event_panel.sources.actions import Contradiction
from event_panel.sources.bundled import BUNDLED
from event_panel.sources.exchanges import sessions
from event_panel.sources.files import matches, required, stem
from event_panel.sources.prices import WrongExchange, read_prices
from event_panel.sources.quotes import Quotes, price, read_price_file

# Tried in this order, and only if the dates do not fit the first.
EXCHANGES = "XNYS 24/5 24/7 XLON XETR XPAR XTKS XHKG XSHG XBOM XTSE XASX XSWX XSTO XMAD XMIL XCSE XOSL XHEL XKRX BVMF"
_UNIVERSE = re.compile(r"member|universe|constituent|listing", re.IGNORECASE)
HORIZON = 20

TEMPLATE = """\
# Paths start at this file's folder. `event-panel check` lists every fault, and `event-panel run` locks and trains.
name: {name}
prices:
{prices}
{universe}
# Other features need the time at which each row became known:
# streams:
#   earnings: {{path: earnings.csv, known_at: reported}}
events:
  shock_down: {{when: "ret(close) < -3 * lag(std(ret(close), 60))", value: "ret(close)"}}
  shock_up: {{when: "ret(close) > 3 * lag(std(ret(close), 60))", value: "ret(close)"}}
  year_high: {{when: "close > lag(max(close, 252))", value: "ret(close, 252)"}}
  year_low: {{when: "close < lag(min(close, 252))", value: "ret(close, 252)"}}
  trend: {{cross: ["sma(close, 50)", "sma(close, 200)"]}}
  volatility: {{state: "rank(std(ret(close), 20), 252)", edges: [0.33, 0.67], names: [low, mid, high]}}
{volume}{macro}
# REVIEW the label before the first run, which locks it (6.3). It says: a gain of 5% or more over the next
# {horizon} trading days is up, a loss of 5% or more is down, and anything between is flat.
label: {{horizon: {horizon}, up: 0.05, down: -0.05}}
samples: {{every: {every}}}  # trading days
{folds}
arms: [majority, random, trailing, logistic, gru, lstm, transformer{macro_arm}]
grid: {{d: [32], layers: [2], lambda_g: [1e-3]}}
seeds: [0, 1]
"""


@dataclass(frozen=True)
class Starter:
    recipe: Path
    summary: str


def write_starter(prices: str, output: Path, universe: str | None, exchange: str | None, workers: Workers) -> Starter:
    """The recipe is written even if the files have faults, since it is where they are settled."""
    if output.exists():
        raise Refusal(Fault("already exists. Name another file with -o", output))
    here = Path.cwd()
    prices, universe = _located(prices, universe, here)
    files = [file for file in required(prices, here, ("prices",)) if not universe or file != here / universe]
    samples = _sample(files)
    spec = Prices(path=prices, exchange=exchange or EXCHANGES.split()[0], adjusted=_seems_adjusted(samples))
    spans: list[tuple[Array, bool]] = []
    calendar, refusal, tried = None, None, [spec]
    while calendar is None:
        try:
            summary = read_prices(spec, files, Universe(path=universe) if universe else None, here, _span, workers)
            calendar, spans = summary.calendar, list(summary.kept.values())
        except Refusal as found:
            refusal = found
            if isinstance(found, WrongExchange) and not exchange and samples:
                spec = spec.model_copy(update={"exchange": _best_exchange(samples)})
            elif isinstance(found, Contradiction):
                spec = spec.model_copy(update={"adjusted": not spec.adjusted})
            if spec in tried:
                break
            tried.append(spec)
    with writing(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(_recipe(spec, universe, output, spans, calendar), encoding="utf-8")
    if calendar is None and refusal:
        raise Refusal(*refusal.faults, f"{output} is written. Settle this there or in the files, then check its folds")
    days = np.concatenate([each for each, _ in spans])
    kind = "adjusted" if spec.adjusted else "raw, with splits and dividends"
    return Starter(
        output, f"{len(spans):,} assets on {spec.exchange}, {days.min()} to {days.max()}; prices are {kind}."
    )


def _span(bars: Bars) -> tuple[Array, bool]:
    """The first and last day as a member, if any, and whether there are volumes."""
    days = bars.date[bars.member]
    return days[[0, -1]] if len(days) else days, "volume" in bars.columns


def _located(prices: str, universe: str | None, here: Path) -> tuple[str, str | None]:
    """A folder may hold a membership file, beside the prices or beside their own folder."""
    folder = here / Path(prices).expanduser()
    if not folder.is_dir():
        return prices, universe
    files = matches(prices, here)
    lists = [file for file in files if _UNIVERSE.search(stem(file))]
    inner = [
        each for each in sorted(folder.iterdir()) if each.is_dir() and each.name[0] != "." and matches(str(each), here)
    ]
    if files == lists and inner:
        prices = str(Path(prices, inner[0].name) if len(inner) == 1 else Path(glob.escape(prices), "*", "*"))
    return prices, universe or (str(Path(lists[0])) if len(lists) == 1 else None)


def _sample(files: Sequence[Path]) -> list[Quotes]:
    samples = []
    for file in files[:: max(len(files) // 8, 1)]:
        with suppress(Refusal):  # reported when all are read
            samples += read_price_file(file, Prices(path=str(file))).quotes
    return samples


def _seems_adjusted(samples: list[Quotes]) -> bool:
    """A first guess, which a split in the data overrules. yfinance adjusts, and writes 0 for no split."""
    raw = [
        "adj_close" not in given
        and ("dividend" in given or "split" in given)
        and not (given.get("split", np.ones(1)) == 0).any()
        for given in (each.columns for each in samples)
    ]
    return not (raw and all(raw))


def _best_exchange(samples: list[Quotes]) -> str:
    priced = [each.date[~np.isnan(price(each.columns))] for each in samples]
    days, misfits = np.unique(np.concatenate(priced)), {}
    for exchange in EXCHANGES.split():
        known = sessions(exchange, days[0], days[-1]).calendar.date
        misfits[exchange] = len(np.setxor1d(days, known[(known >= days[0]) & (known <= days[-1])]))
        if misfits[exchange] <= len(days) / 400:
            break
    return min(misfits, key=lambda each: misfits[each])


def _recipe(
    spec: Prices, universe: str | None, output: Path, spans: list[tuple[Array, bool]], calendar: Calendar | None
) -> str:
    def quoted(path: str) -> str:
        full, folder = Path(path).expanduser().absolute(), output.absolute().parent.resolve()
        is_near = full.resolve().is_relative_to(folder.parent) and folder.parent != Path(folder.root)
        return json.dumps(os.path.relpath(full.resolve(), folder) if is_near else str(full), ensure_ascii=False)

    days = np.concatenate([np.empty(0, "M8[D]"), *(each for each, _ in spans)])
    covered = np.datetime64(BUNDLED["us"].covers_through)
    has_macro = not len(days) or bool(days.max() <= covered)
    macro = "macro: {calendar: us}  # FOMC decisions, balance-sheet programmes, recession calls and circuit breakers"
    if not has_macro:
        macro = (
            f"# The US calendar ends on {covered}, before these prices do. To test the macro claim, list the later\n"
            "# announcements in a file (or set prices.end), and add transformer_macro to the arms:\n"
            f"# macro: {{calendar: us, path: macro.csv, timezone: America/New_York, covers_through: {days.max()}}}"
        )
    prices = [
        f"  path: {quoted(spec.path or '')}",
        f"  exchange: {spec.exchange}  # gives the trading days and closing times",
        f"  adjusted: {str(spec.adjusted).lower()}  # false: raw prices with split and dividend columns",
        "  # columns: {date: HEADER, close: HEADER}, date_format, decimal: only where a file is ambiguous",
    ]
    name = re.sub(r"[^A-Za-z0-9]+", "_", output.stem).strip("_")[:56]
    sampled = calendar.date[(calendar.date >= days.min()) & (calendar.date <= days.max())] if calendar else days[:0]
    return TEMPLATE.format(
        name=name if name[:1].isalpha() else f"study_{name}",
        prices="\n".join(prices),
        universe=(
            f"universe: {{path: {quoted(universe)}}}"
            if universe
            else "# universe: {path: members.csv}  # asset, start, end, delisting_return"
        ),
        volume='  volume_spike: {when: "volume > 3 * lag(sma(volume, 60))", value: "ret(close)"}\n'
        * any(has for _, has in spans),
        macro=macro,
        macro_arm=", transformer_macro" * has_macro,
        horizon=HORIZON,
        every=5 if len(sampled) > 750 or not calendar else 1,
        folds=_folds(sampled),
    )


def _folds(days: Array) -> str:
    """Test windows over about the last 40% of the data, in whole years where there are enough."""
    if len(days) > HORIZON + 2:
        first, end = (int(day.astype("M8[M]").astype(int)) for day in (days[0], days[-HORIZON - 1]))
        if span := next((each for each in (24, 12, 6, 3, 2) if end - first >= (7 if each > 2 else 3) * each + 1), 0):
            end -= end % min(span, 12) * (span > 2)
            start = end - span * min(max(int(0.4 * (end - first) / span), 1), 6)
            length = f"{span // 12}y" if span >= 12 else f"{span}m"
            return (
                f"folds: {{first_test: {np.datetime64(start, 'M')}-01, test: {length}, validation: {length}, train:"
                " expanding}"
            )
    why = "The data is too short for a fold: `build` and `audit` work without one" if len(days) else "Needed to train"
    return f"# {why}.\n# folds: {{first_test: 2015-01-01, test: 2y, validation: 2y, train: expanding}}"
