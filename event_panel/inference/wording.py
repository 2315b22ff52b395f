"""The words for results, shared by the terminal, Dagster and the report."""

import json
import math
from collections.abc import Mapping
from typing import Any

QUESTIONS = {
    "events": "Do events carry information about later returns?",
    "sequence": "Does their order add to it?",
    "macro": "Does macro context add to that?",
}
SCOPE = "These are relations between patterns, for research. They make no causal claim and are no forecast of profit."


def verdict(row: Mapping[str, Any]) -> str:
    return str(row["verdict"]).replace("_", " ")


def figures(row: Mapping[str, Any]) -> str:
    """Of a row of the verdicts. Empty where nothing was measured."""
    if not is_known(row["gain"]):
        return ""
    text = f"Gain {row['gain']:+.4f} nats"
    if is_known(row["p_value"]):
        chance = "p < 0.001" if row["p_value"] < 0.001 else f"p = {row['p_value']:.3f}"
        text += (
            f" ({row['level']:.0%} interval {row['low']:+.4f} to {row['high']:+.4f}, {chance}; detectable"
            f" {row['detectable']:.4f})"
        )
    seeds = f"; by seed {row['seed_low']:+.4f} to {row['seed_high']:+.4f}" * (row["seeds"] > 1)
    return f"{text}. By fold: {' '.join(row['fold_signs'])}{seeds}."


def reason(row: Mapping[str, Any]) -> str:
    """A supported gain is easily taken for a call of direction, so say what it is made of."""
    if row["verdict"] != "supported":
        return str(row["reason"])
    share = min(max(row["move_gain"] / row["gain"], 0), 1)
    return f"{row['reason']} {share:.0%} of it is about whether the price moves, and {1 - share:.0%} about which way."


def asked(looks: int) -> str:
    if looks <= 1:
        return "The question has been asked once."
    return (
        f"The question has been asked {looks} times, as folds were added or settings amended. The p-values do not allow"
        " for that."
    )


def params(text: str) -> str:
    return ", ".join(f"{name}={value}" for name, value in json.loads(text).items())


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}" if is_known(value) else "n/a"
    return "n/a" if value is None else str(value)


def is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)
