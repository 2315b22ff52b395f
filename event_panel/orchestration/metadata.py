"""What the Dagster UI shows of each asset."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dagster as dg

from event_panel.arms.experiment import Outcomes, selected
from event_panel.arms.trials import Trial
from event_panel.audits import Audit
from event_panel.core.digest import digest
from event_panel.dataset.sequences import sequence_hash
from event_panel.dataset.tables import dataset_table
from event_panel.inference import wording
from event_panel.stages.pipeline import Pipeline

Metadata = dict[str, Any]
PREVIEW = 5


def markdown(rows: Iterable[Mapping[str, Any]]) -> dg.MetadataValue:
    """A table in which users' text stays text."""

    def line(cells: Iterable[Any]) -> str:
        escaped = (re.sub(r"([\\`*_\[\]<>|~&!:@])", r"\\\1", " ".join(wording.cell(each).split())) for each in cells)
        return f"| {' | '.join(escaped)} |"

    if not (rows := list(rows)):
        return dg.MetadataValue.md("None.")
    return dg.MetadataValue.md(
        "\n".join([line(rows[0]), "|" + " --- |" * len(rows[0]), *(line(row.values()) for row in rows)])
    )


def raw_streams(pipeline: Pipeline) -> Metadata:
    inputs = pipeline.dataset.inputs
    return {
        "tickers": len(inputs.histories),
        "prices": sum(history.days for history in inputs.histories.values()),
        "from": str(inputs.first_day),
        "through": str(inputs.last_day),
        "stream rows": {name: len(stream.known_at) for name, stream in inputs.streams.items()},
        "left out": markdown(inputs.panel.left_out[:50]),
    }


def macro_calendar(pipeline: Pipeline) -> Metadata:
    macro = pipeline.dataset.macro
    counts = ({"event": name, "count": count} for name, count in Counter(macro.event).items())
    return {"hash": sequence_hash(macro), "dagster/row_count": len(macro), "events": markdown(counts)}


def ticker_version(pipeline: Pipeline, tickers: Iterable[str]) -> str:
    return digest([pipeline.dataset.keys(ticker) for ticker in tickers])[:16]


def ticker_stage(pipeline: Pipeline, stage: str, built: dict[str, dict[str, Any]]) -> Metadata:
    """For one partition of `asset_events`, `sequences` or `labels`."""
    dataset, first = pipeline.dataset, next(iter(built))
    counts: Counter[str] = Counter()
    for summary in built.values():
        counts.update(summary["labels"] | summary["unlabelled"] if stage == "labels" else summary["events"])
    rows = dataset_table(dataset, "labels" if stage == "labels" else "sequences", [first])
    if stage == "asset_events":
        rows = rows.filter(~dataset.sequence(first).is_macro)
    found: Metadata = {
        "dagster/row_count": counts.total() + len(dataset.macro) * len(built) * (stage == "sequences"),
        "counts": dict(counts),
        "preview": markdown(rows[:PREVIEW].to_pylist() + rows[max(PREVIEW, len(rows) - PREVIEW) :].to_pylist()),
        "version": ticker_version(pipeline, built),
    }
    hashes = {ticker: summary["sequence_hash"] for ticker, summary in built.items()}
    return found | ({"sequence_hash": hashes[first]} if len(built) == 1 else {"sequence_hashes": hashes})


def fold(pipeline: Pipeline, window: str) -> Metadata:
    summary = pipeline.dataset.fold_summary(window)
    borders = {name.replace("_", " "): str(day) for name, day in vars(pipeline.dataset.fold(window)).items()}
    return {"hash": summary.digest, **borders, **{f"{part} rows": count for part, count in summary.rows.items()}}


def fits_digest(trials: Iterable[Trial]) -> str:
    return digest(sorted(trial.key for trial in trials))


def arm_window(pipeline: Pipeline, outcomes: Outcomes) -> Metadata:
    from event_panel.inference.metrics import scores
    from event_panel.stages.scoring import forecasts

    table, chosen = scores(forecasts(pipeline.experiment, outcomes)), selected(outcomes)
    run_ids, receipt = pipeline.logbook.run_ids(outcomes), pipeline.logbook.receipt(chosen[0])
    trials = (
        {
            "settings": wording.params(each.params),
            "seed": each.seed,
            "validation loss": outcome.validation_loss,
            "run": run_ids[each],
        }
        for each, outcome in outcomes.items()
    )
    found: Metadata = {
        metric: value if value == value else "undefined"
        for metric, value in zip(table["metric"], table["value"], strict=True)
    }
    if receipt:
        found["mlflow"] = dg.MetadataValue.url(
            f"{_mlflow_url()}/#/experiments/{receipt.experiment_id}/runs/{receipt.run_id}"
        )
    found |= {
        "selected": wording.params(chosen[0].params),
        "mlflow_run_ids": list(run_ids.values()),
        "trials": markdown(trials),
    }
    return found | {"hash": fits_digest(outcomes)}


def results(pipeline: Pipeline) -> Metadata:
    rows = pipeline.results.table("verdicts").to_pylist()
    table = (
        {"claim": row["claim"], "verdict": wording.verdict(row), "why": f"{wording.reason(row)} {wording.figures(row)}"}
        for row in rows
    )
    return {
        **{row["claim"]: wording.verdict(row) for row in rows},
        "verdicts": markdown(table),
        "scores": markdown(
            row
            for row in pipeline.results.table("scores").to_pylist()
            if (row["fold"], row["metric"]) == ("all", "log_loss")
        ),
        "lock": pipeline.question.digest,
        "tables": dg.MetadataValue.path(pipeline.results.folder),
        "report": dg.MetadataValue.path(pipeline.report_shelf.folder / "report.html"),
    }


def risk_audit(audits: dict[str, Audit]) -> Metadata:
    rows = ({"audit": name, **each._asdict()} for name, audit in audits.items() for each in audit.findings[:20])
    appendix: Sequence[Metadata] = [{"audit": name, "summary": audit.summary} for name, audit in audits.items()]
    return {name: len(audit.rows) for name, audit in audits.items()} | {
        "appendix": markdown(appendix),
        "findings": markdown(rows),
    }


def report(pipeline: Pipeline) -> Metadata:
    found: Metadata = {"path": dg.MetadataValue.path(pipeline.report()), "ledger": pipeline.ledger()[-1]["hash"]}
    if receipt := pipeline.logbook.tracker.receipt((pipeline.report_shelf.manifest() or {}).get("key", "")):
        found["open"] = dg.MetadataValue.url(
            f"{_mlflow_url()}/#/experiments/{receipt.experiment_id}/runs/{receipt.run_id}/artifacts"
        )
    return found


def _mlflow_url() -> str:
    return os.environ.get("EVENT_PANEL_MLFLOW_URL", "http://127.0.0.1:5000")
