"""The audit `regimes`: macro events dated with hindsight, gaps in the calendar, and gains from a few episodes."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from event_panel.audits import Audit, Finding
from event_panel.core.text import counted
from event_panel.dataset.dataset import Dataset
from event_panel.inference.claims import MACRO
from event_panel.sources import MacroTable
from event_panel.sources.bundled import outrun_note
from event_panel.sources.cells.dates import local_days

if TYPE_CHECKING:
    import pandas as pd

_HINDSIGHT = re.compile(
    r"\b(peak|trough|bottom|top|bubble|crisis|bear|bull|turning point|hindsight|retrospect\w*|in review|ex post"
    r"|recession (start|begin|end)\w*)\b"
)
_ANNOUNCED = re.compile(r"declar|announc")
EPISODE_DAYS, FEW = 182, 2


def regimes(dataset: Dataset) -> Audit:
    inputs, macro = dataset.inputs, dataset.macro
    findings = [
        Finding(f"the stream {name} is dated by a lag of {spec.lag}, on the recipe's word that it is never revised")
        for name, spec in dataset.recipe.streams.items()
        if spec.lag
    ]
    findings += [
        Finding(f"the stream {name} is taken as known on its dates even if they are periods, on the recipe's word")
        for name, spec in dataset.recipe.streams.items()
        if spec.trust_known_at
    ]
    if dataset.recipe.attributes and dataset.recipe.attributes.unchanging:
        findings.append(Finding("attributes without a start are taken to have always held, on the recipe's word"))
    if dataset.recipe.macro is None:
        return Audit("The study has no macro calendar.", findings)
    if inputs.announced is not None:
        findings += _hindsight(inputs.announced, dataset.calendar.timezone)
    days = np.unique(local_days(macro.known_at, dataset.calendar.timezone))
    end = inputs.last_day if inputs.macro_through is None else min(inputs.last_day, inputs.macro_through)
    borders = np.concatenate([[inputs.first_day], days[(days > inputs.first_day) & (days <= end)], [end]])
    gaps = np.diff(borders).astype(int)
    usual = np.median(np.diff(days).astype(int)) if len(days) > 2 else 0
    findings += [
        Finding(f"the macro calendar is silent for {gaps[at]} days, until {borders[at + 1]}", None, str(borders[at]))
        for at in np.flatnonzero(gaps > max(365, 8 * usual))
    ]
    types = counted(len(set(macro.code)), "type")
    summary = f"The calendar holds {counted(len(macro), 'event')} of {types}, on {counted(len(days), 'day')}."
    return Audit(" ".join(filter(None, [summary, outrun(dataset)])), findings)


def outrun(dataset: Dataset) -> str | None:
    """Return a note on what follows if the prices run past the macro calendar, or None if they do not."""
    inputs = dataset.inputs
    if inputs.macro_through is None or inputs.last_day <= inputs.macro_through:
        return None
    return outrun_note(inputs.macro_through, inputs.last_day)


def _hindsight(table: MacroTable, timezone: str) -> Iterator[Finding]:
    for day, event, source in zip(local_days(table.known_at, timezone), table.event, table.source, strict=True):
        words = re.sub(r"[\W_]+", " ", event.lower())
        years = [int(year) for year in re.findall(r"(?<![\d/.=-])(?:19|20)\d\d(?![\d/])", source)]
        if _HINDSIGHT.search(words) and not _ANNOUNCED.search(words):
            why = "is named for what can be known only later. Date it by its announcement"
        elif re.search(r"hindsight|retrospect|peak and trough|chronology", source.lower()):
            why = f"has a source that looks back ({source})"
        elif years and min(years) > day.item().year:
            why = f"has a source from a later year ({source})"
        else:
            continue
        yield Finding(f"the macro event {event} {why}", None, str(day))


def episode_dependence(dataset: Dataset, daily_gains: "pd.DataFrame") -> Audit:
    """Say whether the macro gain hangs on a few episodes. An episode is the half year after an announcement."""
    gains = daily_gains[daily_gains["claim"] == MACRO]
    dates, gain, macro = gains["date"].to_numpy().astype("M8[D]"), gains["gain"].to_numpy(), dataset.macro
    if not len(macro) or len(gain) < 2 or gain.sum() <= 0:
        return Audit("")
    starts = local_days(macro.known_at, dataset.calendar.timezone)
    inside = (dates >= starts[:, None]) & (dates < starts[:, None] + EPISODE_DAYS)
    left, chosen = np.ones(len(dates), bool), []
    for _ in range(FEW):
        chosen.append(int((inside @ (gain * left)).argmax()))
        left &= ~inside[chosen[-1]]
    if left.mean() < 0.5:
        return Audit("The test windows are too short to say whether the macro gain hangs on a few episodes.")
    named = " and ".join(f"{macro.event[at]} on {starts[at]}" for at in chosen)
    summary = (
        f"The macro gain is {gain.mean():.2g} nats, and {gain[left].mean():.2g} without the half years after {named}."
    )
    finding = Finding(f"the macro gain hangs on {FEW} episodes. {summary}", None, str(starts[chosen[0]]))
    return Audit(summary, [finding] if gain[left].mean() < gain.mean() / 4 else [])
