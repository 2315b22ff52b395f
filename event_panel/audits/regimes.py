"""Macro rows that smell of hindsight, gaps in the calendar, and gains that hang on a few episodes."""

import re
from typing import TYPE_CHECKING

import numpy as np

from event_panel.audits.finding import Finding, day, local
from event_panel.core.series import Array
from event_panel.core.text import counted
from event_panel.dataset.dataset import Dataset
from event_panel.inference.claims import MACRO
from event_panel.sources import MacroTable
from event_panel.sources.bundled import outrun_note

if TYPE_CHECKING:
    import pandas as pd

_HINDSIGHT = re.compile(
    r"\b(peak|trough|bottom|top|bubble|crisis|bear|bull|turning point|hindsight|retrospect\w*|in review|ex post"
    r"|recession (start|begin|end)\w*)\b"
)
_ANNOUNCED = re.compile(r"declar|announc")
EPISODE_DAYS, FEW = 182, 2


def regimes(dataset: Dataset) -> tuple[str, list[Finding]]:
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
        return "The study has no macro calendar.", findings
    if inputs.announced is not None:
        findings += _hindsight(inputs.announced, local(dataset, inputs.announced.known_at))
    days = np.unique(local(dataset, macro.known_at))
    end = inputs.last_day if inputs.macro_through is None else min(inputs.last_day, inputs.macro_through)
    borders = np.concatenate([[inputs.first_day], days[(days > inputs.first_day) & (days <= end)], [end]])
    gaps = np.diff(borders).astype(int)
    usual = np.median(np.diff(days).astype(int)) if len(days) > 2 else 0
    findings += [
        Finding(f"the macro calendar is silent for {gaps[at]} days, until {borders[at + 1]}", None, day(borders[at]))
        for at in np.flatnonzero(gaps > max(365, 8 * usual))
    ]
    types = counted(len(set(macro.code)), "type")
    summary = f"The calendar holds {counted(len(macro), 'event')} of {types}, on {counted(len(days), 'day')}."
    return " ".join(filter(None, [summary, outrun(dataset)])), findings


def outrun(dataset: Dataset) -> str | None:
    """What it means that the prices run past the macro calendar, if they do."""
    inputs = dataset.inputs
    if inputs.macro_through is None or inputs.last_day <= inputs.macro_through:
        return None
    return outrun_note(inputs.macro_through, inputs.last_day)


def _hindsight(table: MacroTable, days: Array) -> list[Finding]:
    findings = []
    for known_at, event, source in zip(days, table.event, table.source, strict=True):
        words = re.sub(r"[\W_]+", " ", event.lower())
        years = [int(year) for year in re.findall(r"(?<![\d/.=-])(?:19|20)\d\d(?![\d/])", source)]
        if _HINDSIGHT.search(words) and not _ANNOUNCED.search(words):
            why = "is named for what can be known only later. Date it by its announcement"
        elif re.search(r"hindsight|retrospect|peak and trough|chronology", source.lower()):
            why = f"has a source that looks back ({source})"
        elif years and min(years) > int(day(known_at)[:4]):
            why = f"has a source from a later year ({source})"
        else:
            continue
        findings.append(Finding(f"the macro event {event} {why}", None, day(known_at)))
    return findings


def episode_dependence(dataset: Dataset, daily_gains: "pd.DataFrame") -> tuple[str, list[Finding]]:
    """An episode is the half year after an announcement."""
    gains = daily_gains[daily_gains["claim"] == MACRO]
    dates, gain, macro = gains["date"].to_numpy().astype("M8[D]"), gains["gain"].to_numpy(), dataset.macro
    if not len(macro) or len(gain) < 2 or gain.sum() <= 0:
        return "", []
    starts = local(dataset, macro.known_at)
    inside = (dates >= starts[:, None]) & (dates < starts[:, None] + EPISODE_DAYS)
    left, chosen = np.ones(len(dates), bool), []
    for _ in range(FEW):
        chosen.append(int((inside @ (gain * left)).argmax()))
        left &= ~inside[chosen[-1]]
    if left.mean() < 0.5:
        return "The test windows are too short to say whether the macro gain hangs on a few episodes.", []
    named = " and ".join(f"{macro.event[at]} on {starts[at]}" for at in chosen)
    summary = (
        f"The macro gain is {gain.mean():.2g} nats, and {gain[left].mean():.2g} without the half years after {named}."
    )
    hangs = gain[left].mean() < gain.mean() / 4
    return summary, [
        Finding(f"the macro gain hangs on {FEW} episodes. {summary}", None, day(starts[chosen[0]]))
    ] * bool(hangs)
