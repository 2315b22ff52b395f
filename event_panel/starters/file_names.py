"""Finds the words that a vendor puts around the ticker in the name of each file."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from event_panel.sources.files import stem, ticker_in

_TICKER = r"[A-Z0-9^][A-Z0-9.=^-]*"


def file_name_pattern(files: Sequence[Path]) -> str | None:
    """The value for prices.file_names that leaves each file a ticker of its own, if the names hold more than that."""
    for pattern in _patterns([stem(file) for file in files]):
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
