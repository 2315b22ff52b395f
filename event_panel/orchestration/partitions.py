"""A study's partitions: tickers for the dataset, and test windows for folds and arms."""

import re
import zlib
from collections.abc import Sequence

import dagster as dg

from event_panel.stages.pipeline import Pipeline

# Dagster spends tens of milliseconds on each partition of each asset.
MOST_TICKERS, BUCKETS = 1000, 100


def definition(study: str, by: str) -> dg.DynamicPartitionsDefinition | None:
    return None if by == "study" else dg.DynamicPartitionsDefinition(name=f"{study}_{by}s")


def groups(pipeline: Pipeline, by: str) -> dict[str | None, list[str]]:
    """The tickers or the window of each partition, by key. Without partitions the one key is None."""
    if by == "study":
        return {None: []}
    if by == "ticker":
        return dict(ticker_groups(pipeline.dataset.assets).items())
    return {window: [window] for window in pipeline.experiment.folds}


def ticker_groups(tickers: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for ticker in tickers:
        if len(tickers) > MOST_TICKERS:
            key = f"bucket {zlib.crc32(ticker.encode()) % BUCKETS:02d}"
        else:  # Dagster refuses these in a key
            key = re.sub(r"\.\.\.|[\x00-\x1f]", lambda match: "".join(f"%{ord(each):02X}" for each in match[0]), ticker)
        found.setdefault(key, []).append(ticker)
    return dict(sorted(found.items()))


def registered(study: str, by: str, instance: dg.DagsterInstance) -> list[str]:
    return list(instance.get_dynamic_partitions(f"{study}_{by}s"))


def register(pipeline: Pipeline, by: str, instance: dg.DagsterInstance) -> None:
    """Make the present tickers or windows the partitions. Windows wait for a change to the study to be amended."""
    name, present = f"{pipeline.recipe.name}_{by}s", list(groups(pipeline, by))
    before = registered(pipeline.recipe.name, by, instance)
    if set(before) == set(present) or (by == "window" and pipeline.commitment.changes.own):
        return
    is_in_order = by == "ticker" or before == present[: len(before)]
    for key in set(before) - set(present) if is_in_order else before:
        instance.delete_dynamic_partition(name, key)
    instance.add_dynamic_partitions(name, present)
