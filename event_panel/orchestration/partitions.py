"""A study's partitions: tickers for the dataset, and evaluation windows for folds and arms."""

import re
import zlib
from collections.abc import Sequence

import dagster as dg

from event_panel.stages.pipeline import Pipeline

# Dagster spends tens of milliseconds on each partition of each asset.
MOST_TICKERS, BUCKETS = 1000, 100


def ticker_groups(tickers: Sequence[str]) -> dict[str, list[str]]:
    """The tickers of each partition, by key."""
    groups: dict[str, list[str]] = {}
    for ticker in tickers:
        if len(tickers) > MOST_TICKERS:
            key = f"bucket {zlib.crc32(ticker.encode()) % BUCKETS:02d}"
        else:  # Dagster refuses these in a key
            key = re.sub(r"\.\.\.|[\x00-\x1f]", lambda match: "".join(f"%{ord(each):02X}" for each in match[0]), ticker)
        groups.setdefault(key, []).append(ticker)
    return dict(sorted(groups.items()))


def windows(study: str) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=f"{study}_windows")


def register_windows(pipeline: Pipeline, instance: dg.DagsterInstance) -> None:
    """Make the matured folds the partitions, in order."""
    name, matured = windows(pipeline.recipe.name).name, list(pipeline.experiment.folds)
    registered = list(instance.get_dynamic_partitions(name))
    if registered != matured[: len(registered)]:
        for key in registered:
            instance.delete_dynamic_partition(name, key)
    if registered != matured:
        instance.add_dynamic_partitions(name, matured)
