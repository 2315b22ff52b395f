"""The commented recipe that `init` writes."""

import json
import os
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from event_panel.core.series import Array
from event_panel.recipe import Prices
from event_panel.sources.bundled import BUNDLED, Bundled, outrun_note
from event_panel.sources.files import ticker_in

HORIZON = 20
EURO_EXCHANGES = "XETR XFRA XPAR XAMS XBRU XMAD XMIL XHEL XLIS XDUB XWBO XLUX ASEX XSTU XDUS XHAM XEUR"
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
arms: [majority, random, trailing, logistic, patterns, gru, lstm, transformer, transformer_macro]
grid: {{d: [32], layers: [1], lambda_g: [1e-3]}}
seeds: [0, 1]
"""


@dataclass(frozen=True)
class Findings:
    """What the price files showed."""

    prices: Prices
    universe: str | None
    sessions: Array  # from the first day with a member to the last; none if the files could not be read
    has_volume: bool
    first_file: Path

    @property
    def calendar(self) -> Bundled:
        """The calendar of the exchange's central bank, or else the Federal Reserve's."""
        if self.prices.exchange in EURO_EXCHANGES.split():
            return BUNDLED["euro_area"]
        return BUNDLED["uk" if self.prices.exchange in ("XLON", "LSE") else "us"]

    @property
    def macro_note(self) -> str:
        """What follows from prices that run past the macro calendar. It is empty if they do not."""
        covered = np.datetime64(self.calendar.covers_through)
        return outrun_note(covered, self.sessions[-1]) if (self.sessions > covered).any() else ""


def recipe_text(found: Findings, output: Path) -> str:
    def quoted(path: str) -> str:
        full, folder = Path(path).expanduser().absolute(), output.absolute().parent.resolve()
        is_near = full.resolve().is_relative_to(folder.parent) and folder.parent != Path(folder.root)
        return _quoted(os.path.relpath(full.resolve(), folder) if is_near else str(full))

    days, calendar = found.sessions, found.calendar
    note = textwrap.wrap(found.macro_note, 118, initial_indent="# ", subsequent_indent="# ")
    name = re.sub(r"[^A-Za-z0-9]+", "_", output.stem).strip("_")[:56]
    spike = '  volume_spike: {when: "volume > 3 * lag(sma(volume, 60))", value: "ret(close)"}\n'
    universe = "# universe: {path: members.csv}  # asset, start, end, delisting_return"
    return TEMPLATE.format(
        name=name if name[:1].isalpha() else f"study_{name}",
        prices="\n".join([f"  path: {quoted(found.prices.path or '')}", *_price_keys(found)]),
        universe=f"universe: {{path: {quoted(found.universe)}}}" if found.universe else universe,
        volume=spike if found.has_volume else "",
        macro="\n".join([*note, f"macro: {{calendar: {calendar.name}}}  # {calendar.holds}"]),
        horizon=HORIZON,
        every=1 if 0 < len(days) <= 750 else 5,
        folds=_folds(days, calendar),
    )


def _price_keys(found: Findings) -> list[str]:
    spec, file = found.prices, found.first_file
    lines = [
        f"exchange: {spec.exchange}  # gives the trading days and closing times",
        f"adjusted: {str(spec.adjusted).lower()}  # false: raw prices, with splits and dividends or with returns",
    ]
    if spec.returns:
        lines.append(f"returns: {spec.returns}  # the files hold daily returns: fraction, percent or log")
    if spec.file_names:
        ticker = ticker_in(file, spec.file_names)
        lines.append(f"file_names: {_quoted(spec.file_names)}  # so {_quoted(file.name)} holds {_quoted(ticker)}")
    if spec.exclude:
        lines.append(f"exclude: {_quoted(spec.exclude)}  # these do not keep the sessions of {spec.exchange}")
    lines.append("# columns: {date: HEADER, close: HEADER}, date_format, decimal: only where a file is ambiguous")
    return [f"  {line}" for line in lines]


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _folds(days: Array, calendar: Bundled) -> str:
    """Test periods over about the last 40% of what the macro calendar covers, in whole years where there are enough."""
    for last in _fold_ends(days, calendar):
        first, end = (int(day.astype("M8[M]").astype(int)) for day in (days[0], last))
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


def _fold_ends(days: Array, calendar: Bundled) -> list[np.datetime64]:
    """The days by which the first folds may end, best first. Later folds follow as the prices allow."""
    if len(days) <= HORIZON + 2:
        return []
    last_labelled = days[-HORIZON - 1]
    return [min(last_labelled, np.datetime64(calendar.covers_through) + 1), last_labelled]
