"""Looks at a researcher's price files and writes a commented recipe that runs as it is."""

import glob
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from event_panel.core.errors import Fault, Refusal, writing
from event_panel.core.series import Array, Bars
from event_panel.core.workers import Workers
from event_panel.recipe import Prices, Universe
from event_panel.sources.bars import PAST_HOLIDAYS
from event_panel.sources.files import matches, required, stem, ticker_in
from event_panel.sources.price_file import PriceFile
from event_panel.sources.prices import INIT_FINDS_IT, NO_ROWS, PriceSummary, WrongExchange, read_prices
from event_panel.sources.returns import NotPrices
from event_panel.sources.total_return import Contradiction
from event_panel.sources.universe import read_universe
from event_panel.starters.exchange import EXCHANGES, Sample, best_exchange, likely_exchanges
from event_panel.starters.recipe_text import Findings, recipe_text

_UNIVERSE = re.compile(r"member|universe|constituent|listing", re.IGNORECASE)
_TICKER = r"[A-Z0-9^][A-Z0-9.=^-]*"


@dataclass(frozen=True)
class Starter:
    recipe: Path
    summary: str


def write_starter(prices: str, output: Path, universe: str | None, exchange: str | None, workers: Workers) -> Starter:
    """Writes the recipe even if the files have faults, since its keys are how most faults are resolved."""
    if output.exists():
        raise Refusal(Fault("already exists. Name another file with -o", output))
    here = Path.cwd()
    prices, universe = _located(prices, universe, here)
    files = [file for file in required(prices, here, ("prices",)) if not universe or file != here / universe]
    members = partial(read_universe, Universe(path=universe), here, {}) if universe else None
    with TemporaryDirectory() as scratch:
        spec = Prices(path=prices, file_names=_file_names(files, members))
        sample = Sample(files, spec, Path(scratch))
        spec = _first_guess(spec, sample, exchange)
        tried = []
        while spec not in tried:
            tried.append(spec)
            try:
                outcome: PriceSummary | Refusal = read_prices(spec, files, members, here, _span, workers)
            except Refusal as refusal:
                outcome = refusal
            spec = spec.model_copy(update=_corrections(spec, outcome, None if exchange else sample))
    found = _findings(tried[-1], universe, outcome, files[0])
    with writing(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(recipe_text(found, output), encoding="utf-8")
    if isinstance(outcome, Refusal):
        faults = [replace(each, message=each.message.removesuffix(INIT_FINDS_IT)) for each in outcome.faults]
        raise Refusal(*faults, f"{output} is written. Settle this there or in the files, then check its folds")
    return Starter(output, _summary(found, outcome, sample.files))


def _first_guess(spec: Prices, sample: Sample, exchange: str | None) -> Prices:
    files = sample.files
    if not any(file.named_by_file for file in files):
        spec = spec.model_copy(update={"file_names": None})
    given = [block.columns for file in files for block in file.blocks]
    guess: dict[str, Any] = {
        "exchange": exchange or best_exchange(likely_exchanges(files) or [spec.exchange], sample),
        "adjusted": not (given and all(map(_seems_raw, given))),
    }
    if given and all("return" in columns and "close" not in columns for columns in given):
        guess["returns"] = "fraction"
    return spec.model_copy(update=guess)


def _corrections(spec: Prices, outcome: PriceSummary | Refusal, sample: Sample | None) -> dict[str, Any]:
    """The keys to change after all the files were read. `sample` is None if the user chose the exchange."""
    if isinstance(outcome, WrongExchange) and sample:
        best = best_exchange(list(dict.fromkeys([spec.exchange, *EXCHANGES])), sample)
        if best != spec.exchange:
            return {"exchange": best, "exclude": ()}
    if isinstance(outcome, PriceSummary | WrongExchange) and outcome.strays and not spec.exclude:
        return {"exclude": tuple(outcome.strays)}
    if isinstance(outcome, Contradiction):
        return {"adjusted": not spec.adjusted}
    if isinstance(outcome, NotPrices) and outcome.unit:
        return {"returns": outcome.unit}
    return {}


def _findings(spec: Prices, universe: str | None, outcome: PriceSummary | Refusal, file: Path) -> Findings:
    if isinstance(outcome, Refusal):
        return Findings(spec, universe, np.empty(0, "M8[D]"), False, file)
    days, sessions = np.concatenate([span for span, _ in outcome.kept.values()]), outcome.calendar.date
    has_volume = any(has_volume for _, has_volume in outcome.kept.values())
    sessions = sessions[(sessions >= days.min()) & (sessions <= days.max())]
    return Findings(spec, universe, sessions, has_volume, file)


def _summary(found: Findings, summary: PriceSummary, sample: list[PriceFile]) -> str:
    spec, days = found.prices, found.sessions
    kind = "prices are adjusted" if spec.adjusted else "prices are raw, with splits and dividends"
    if spec.returns or any("return" in block.columns for file in sample for block in file.blocks):
        unit = "in percent" if spec.returns == "percent" else "as fractions"
        kind = f"prices are compounded from returns, read {unit}"
    lines = [f"{len(summary.kept):,} assets on {spec.exchange}, {days[0]} to {days[-1]}; {kind}."]
    if spec.exclude:
        lines.append(f"Left out, since they do not keep the sessions of {spec.exchange}: {', '.join(spec.exclude)}.")
    if empty := [row["asset"] for row in summary.left_out if row["reason"] == NO_ROWS]:
        lines.append(f"Left out, since they have no rows: {', '.join(empty)}.")
    if past := [row["reason"] for row in summary.left_out if row["reason"].endswith(PAST_HOLIDAYS)]:
        lines.append(f"Later prices are left out, since {past[0]}.")
    if note := found.macro_note:
        lines.append(note)
    return "\n".join(lines)


def _span(bars: Bars) -> tuple[Array, bool]:
    """The first and last day as a member, if any, and whether there are volumes."""
    days = bars.date[bars.member]
    return days[[0, -1]] if len(days) else days, "volume" in bars.columns


def _located(prices: str, universe: str | None, here: Path) -> tuple[str, str | None]:
    """The paths of the prices and the universe, whose file may lie beside the prices or beside their folder."""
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


def _seems_raw(given: dict[str, Array]) -> bool:
    """Whether the closes look unadjusted. Those with 0 for no split are from yfinance, which adjusts them."""
    if "adj_close" in given or "close" not in given:
        return False
    has_actions = bool({"dividend", "split", "return", "price_factor"} & set(given))
    return has_actions and not (given.get("split", np.ones(1)) == 0).any()


def _file_names(files: Sequence[Path], universe: Callable[[Collection[str]], Collection[str]] | None) -> str | None:
    """The value for prices.file_names that takes a vendor's words off the names, and leaves distinct tickers."""
    names = [stem(file) for file in files]
    with suppress(Refusal):  # reported when all are read
        if universe and not set(universe(())).isdisjoint(names):
            return None  # names that the universe lists are tickers as they are
    for pattern in _patterns(names):
        tickers = [ticker_in(file, pattern) for file in files]
        has_words = re.search(r"[a-z*]", pattern.replace("{asset}", ""))
        if has_words and len(set(tickers)) == len(files) and all(re.search(r"[^\d]|\d{4}", each) for each in tickers):
            return pattern
    return None


def _patterns(names: list[str]) -> list[str]:
    patterns = []
    # One word in capitals among words that are not, as in "ALDA Historical Data" and "daily_adjusted_ALDA".
    if match := re.fullmatch(rf"([^A-Z]*[a-z][ _-])?{_TICKER}([ _].*[a-z].*)?", names[0]):
        before, after = match[1] or "", match[2] or ""
        if all(re.fullmatch(f"{re.escape(before)}{_TICKER}{re.escape(after)}", name) for name in names):
            patterns.append(f"{before}{{asset}}{after}")
    if all(re.fullmatch(rf"{_TICKER}( .*[a-z].*)?", name) for name in names) and any(" " in name for name in names):
        patterns.append("{asset} *")
    if len(names) > 1:  # the words that all the names share
        words = [re.split(r"([ _]+)", name) for name in names]
        first, last = _shared(words), _shared([each[::-1] for each in words])[::-1]
        patterns.append(f"{''.join(first)}{{asset}}{''.join(last)}")
    return patterns


def _shared(names: list[list[str]]) -> list[str]:
    """The words and separators that all the names begin with."""
    columns = zip(*names, strict=False)
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)]
