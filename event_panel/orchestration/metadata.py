"""What Dagster shows of each stage's output."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg
import pyarrow as pa

from event_panel.core.digest import digest
from event_panel.core.tracking import ui_url
from event_panel.dataset import building
from event_panel.dataset.sequences import sequence_hash
from event_panel.dataset.tables import events_table, labels_table
from event_panel.inference import wording
from event_panel.inference.effects.wording import Findings
from event_panel.lock.ledger import describe
from event_panel.orchestration.outline import Node
from event_panel.pipeline.evaluation import logbook
from event_panel.pipeline.runner import Runner

KEY = "version"  # the entry that holds the stage's key, by which a materialization is known to be current
PREVIEW = 5  # rows from each end of a table
_ESCAPES = str.maketrans({each: f"\\{each}" for each in "\\`*_[]<>|~&!:@"})
Shown = dict[str, Any]  # a list of dicts is shown as a table, and `rows` as the number of rows


def partition_key(runner: Runner, node: Node, group: list[str]) -> str:
    """Return the key of a stage's output for the tickers or the window of one of Dagster's partitions."""
    return digest([runner.key(node.stage.name, each) for each in group] or runner.key(node.stage.name))[:16]


def metadata(runner: Runner, node: Node, group: list[str], output: Any) -> dict[str, Any]:
    """`output` is what the stage's step has just made."""
    if node.member:
        shown = _arm(runner, node.member, group[0], output)
    else:
        shown = _SHOWN[node.stage.name](runner, *group) if node.stage.name in _SHOWN else {}
    entries = {("dagster/row_count" if name == "rows" else name): _value(each) for name, each in shown.items()}
    return entries | {KEY: partition_key(runner, node, group)}


def as_code(text: str) -> dg.MetadataValue:
    """Return Markdown that shows the text as it is."""
    return dg.MetadataValue.md("\n".join(f"    {line}" for line in text.splitlines()))


def _raw_streams(runner: Runner) -> Shown:
    inputs = runner.inputs
    return {
        "tickers": len(inputs.histories),
        "prices": sum(history.days for history in inputs.histories.values()),
        "from": str(inputs.first_day),
        "through": str(inputs.last_day),
        "stream rows": {name: len(stream.known_at) for name, stream in inputs.streams.items()},
        "left out": list(inputs.panel.left_out[:50]),
    }


def _macro_calendar(runner: Runner) -> Shown:
    macro = runner.output("macro_calendar")
    counts = [{"event": name, "count": count} for name, count in Counter(macro.event).items()]
    return {"hash": sequence_hash(macro), "rows": len(macro), "events": counts}


def _cross_sections(runner: Runner) -> Shown:
    found, first = runner.output("cross_sections"), next(iter(runner.inputs.histories))
    return {"rows": len(found.values), "series": [{"expression": text} for text in found.of(first)]}


def _asset_events(runner: Runner, *tickers: str) -> Shown:
    events = [runner.output("asset_events")[ticker] for ticker in tickers]
    counts = _total(building.events_summary(each)["events"] for each in events)
    return counts | _preview(events_table(tickers[0], events[0], runner.inputs.calendar))


def _sequences(runner: Runner, *tickers: str) -> Shown:
    sequences = [runner.output("sequences")[ticker] for ticker in tickers]
    hashes = dict(zip(tickers, map(sequence_hash, sequences), strict=True))
    shown: Shown = {"sequence_hash": hashes[tickers[0]]} if len(hashes) == 1 else {"sequence_hashes": hashes}
    shown["rows"] = sum(map(len, sequences))
    return shown | _preview(events_table(tickers[0], sequences[0], runner.inputs.calendar))


def _labels(runner: Runner, *tickers: str) -> Shown:
    labels = [runner.output("labels")[ticker] for ticker in tickers]
    counts = _total(each["labels"] | each["unlabelled"] for each in map(building.labels_summary, labels))
    return counts | _preview(labels_table(tickers[0], labels[0]))


def _lock(runner: Runner) -> Shown:
    return {
        "lock": runner.diff.in_force.digest,
        "frozen through": runner.diff.in_force.data.last_frozen,
        "file": runner.records.lock_file,
        "latest entries": [{"time": each["at"], "entry": describe(each)} for each in runner.ledger()[-5:]],
    }


def _effects(runner: Runner) -> Shown:
    if (folder := runner.published("effects")) is None:
        return {"note": "`effects.in_run` is false. `event-panel effects` measures them."}
    findings = Findings(folder.tables(), runner.recipe)
    found = [{"finding": each} for each in findings.sentences()[:50]]
    return {"rows": len(findings.rows), "summary": findings.summary(), "found": found, "tables": folder.path}


def _folds(runner: Runner, window: str) -> Shown:
    fold, summary = runner.dataset.fold(window), runner.dataset.fold_summary(window)
    borders = {name.replace("_", " "): str(day) for name, day in vars(fold).items()}
    return {"hash": summary.digest, **borders, **{f"{part} rows": count for part, count in summary.rows.items()}}


def _arm(runner: Runner, arm: str, window: str, fits: Any) -> Shown:
    """`fits` is None once the results are published, as nothing is fitted then."""
    from event_panel.pipeline.scoring import score_tables

    if fits is None:
        tables = {name: runner.output("results").table(name) for name in ("scores", "trials")}
    else:
        own = {trial: outcome for trial, outcome in fits[window].outcomes.items() if trial.arm == arm}
        tables = score_tables(runner.experiment, own, fits[window].run_ids)
    scores, trials = (
        [row for row in tables[name].to_pylist() if (row["arm"], row["fold"]) == (arm, window)]
        for name in ("scores", "trials")
    )
    if not (chosen := next((row for row in trials if row["selected"]), None)):
        return {"note": "The release that published the results did not fit this arm."}
    return {row["metric"]: row["value"] if wording.is_known(row["value"]) else "undefined" for row in scores} | {
        "mlflow": dg.MetadataValue.url(ui_url() + logbook(runner.diff).tracker.page(chosen["mlflow_run_id"])),
        "selected": wording.params(chosen["params"]),
        "mlflow_run_ids": [row["mlflow_run_id"] for row in trials if row["mlflow_run_id"]],
        "trials": [
            {
                "settings": wording.params(row["params"]),
                "seed": row["seed"],
                "validation loss": row["validation_loss"],
                "run": row["mlflow_run_id"],
            }
            for row in trials
        ],
    }


def _results(runner: Runner) -> Shown:
    if (folder := runner.published("results")) is None:
        return {"note": "Nothing is trained without a label and folds."}
    verdicts, scores = folder.table("verdicts").to_pylist(), folder.table("scores").to_pylist()
    return {
        **{row["claim"]: wording.verdict(row) for row in verdicts},
        "verdicts": [
            {
                "claim": row["claim"],
                "question": wording.question(row),
                "verdict": wording.verdict(row),
                "why": f"{wording.reason(row)} {wording.figures(row)}",
            }
            for row in verdicts
        ],
        "scores": [row for row in scores if (row["fold"], row["metric"]) == ("all", "log_loss")],
        "lock": folder.about["lock"],
        "tables": folder.path,
    }


def _risk_audit(runner: Runner) -> Shown:
    found = runner.output("risk_audit")
    return {name: len(each.findings) for name, each in found.items()} | {
        "appendix": [{"audit": name, "summary": each.summary} for name, each in found.items()],
        "findings": [{"audit": name, **row._asdict()} for name, each in found.items() for row in each.findings[:20]],
    }


def _report(runner: Runner) -> Shown:
    link = dg.MetadataValue.url(f"{ui_url()}{runner.log_to_mlflow()}/artifacts")
    return {"path": runner.output("report").page, "open": link}


_SHOWN: dict[str, Callable[..., Shown]] = {
    "raw_streams": _raw_streams,
    "macro_calendar": _macro_calendar,
    "benchmark": lambda runner: {"relative to": runner.recipe.label.relative_to},
    "cross_sections": _cross_sections,
    "asset_events": _asset_events,
    "sequences": _sequences,
    "labels": _labels,
    "panel": lambda runner: {"hash": runner.key("panel").removeprefix("panel/"), "rows": len(runner.dataset.assets)},
    "lock": _lock,
    "effects": _effects,
    "folds": _folds,
    "results": _results,
    "risk_audit": _risk_audit,
    "report": _report,
}


def _total(counts: Iterable[Mapping[str, int]]) -> Shown:
    total = sum(map(Counter[str], counts), Counter[str]())
    return {"rows": total.total(), "counts": dict(total)}


def _preview(table: pa.RecordBatch) -> Shown:
    return {"preview": table[:PREVIEW].to_pylist() + table[max(PREVIEW, len(table) - PREVIEW) :].to_pylist()}


def _value(value: Any) -> Any:
    if isinstance(value, Path):
        return dg.MetadataValue.path(value)
    if isinstance(value, list) and all(isinstance(row, Mapping) for row in value):
        return dg.MetadataValue.md(_table(value))
    return value


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return Markdown in which users' text stays text."""

    def line(cells: Any) -> str:
        escaped = (" ".join(wording.cell(each).split()).translate(_ESCAPES) for each in cells)
        return f"| {' | '.join(escaped)} |"

    if not rows:
        return "None."
    return "\n".join([line(rows[0]), "|" + " --- |" * len(rows[0]), *(line(row.values()) for row in rows)])
