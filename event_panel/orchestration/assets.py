"""One study as software-defined assets. Each body calls the pipeline, which enforces the lock and freshness itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from event_panel.audits import PROBES, leak_findings
from event_panel.core.errors import Refusal
from event_panel.dataset.sequences import INVARIANTS, broken_invariants
from event_panel.orchestration import metadata, partitions
from event_panel.orchestration.instance import close_orphans, process_tags
from event_panel.stages.pipeline import Pipeline

ONE_RUN = dg.BackfillPolicy.single_run()
TICKER_STAGES = {
    "asset_events": "One row is an event that a rule found in a ticker's own data (6.2.1).",
    "sequences": "One row is an event in a ticker's history, merged with the macro calendar (6.2.3).",
    "labels": "One row is a day's forward return and its class, or the reason it has none (6.3).",
}


class Failed(dg.Failure):
    """A refusal, as Dagster shows it."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(str(refusal), allow_retries=False)
        self.refusal = refusal


@contextmanager
def working(pipeline: Pipeline, context: Any) -> Iterator[None]:
    context.instance.add_run_tags(context.run.run_id, process_tags())
    try:
        with pipeline.turn():
            close_orphans(context.instance)
            yield
    except Refusal as refusal:
        raise Failed(refusal) from None


class StudyAssets:
    """`dataset` holds the assets up to the panel, and `evaluation` those from the folds on."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.name = pipeline, pipeline.recipe.name
        self.groups = partitions.ticker_groups(pipeline.dataset.assets)
        self.tickers, self.windows = (dg.StaticPartitionsDefinition(list(self.groups)), partitions.windows(self.name))
        self.dataset = [
            self._plain("raw_streams", "The validated prices, universe and streams (6.1).", [], metadata.raw_streams),
            self._plain(
                "macro_calendar",
                "One row is a macro event that all tickers share (6.2.2).",
                ["raw_streams"],
                metadata.macro_calendar,
            ),
            self._ticker_stage("asset_events", ["raw_streams"]),
            self._ticker_stage("sequences", ["asset_events", "macro_calendar"]),
            self._ticker_stage("labels", ["raw_streams"]),
            self._panel(),
        ]
        self.evaluation = [self._folds(), self._arms(), *self._conclusions()]

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.name, name])

    def arm_key(self, arm: str) -> dg.AssetKey:
        return dg.AssetKey([self.name, "arms", arm])

    def _asset(self, name: str, description: str, deps: list[Any], **more: Any) -> Any:
        deps = [self.key(each) if isinstance(each, str) else each for each in deps]
        return dg.asset(key=self.key(name), group_name=self.name, description=description, deps=deps, **more)

    def _plain(
        self, name: str, description: str, deps: list[Any], work: Callable[[Pipeline], metadata.Metadata]
    ) -> Any:
        @self._asset(name, description, deps)
        def body(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
            with working(self.pipeline, context):
                return dg.MaterializeResult(metadata=work(self.pipeline))

        return body

    def _ticker_stage(self, stage: str, deps: list[str]) -> Any:
        @self._asset(stage, TICKER_STAGES[stage], deps, partitions_def=self.tickers, backfill_policy=ONE_RUN)
        def body(context: dg.AssetExecutionContext) -> None:
            with working(self.pipeline, context):
                keys = context.partition_keys
                built = self.pipeline.dataset.build([ticker for key in keys for ticker in self.groups[key]])
                for key in keys:
                    own = {ticker: built[ticker] for ticker in self.groups[key]}
                    context.add_asset_metadata(metadata.ticker_stage(self.pipeline, stage, own), partition_key=key)

        return body

    def _panel(self) -> Any:
        checks = [
            dg.AssetCheckSpec(name, asset=self.key("panel"), description=text, blocking=True)
            for name, text in (INVARIANTS | PROBES).items()
        ]
        description = (
            "One row is a ticker with the hash of its sequence (6.8). Its checks are the invariants and leak probes."
        )

        @self._asset("panel", description, ["sequences", "labels"], check_specs=checks)
        def body(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
            with working(self.pipeline, context):
                dataset = self.pipeline.dataset
                partitions.register_windows(self.pipeline, context.instance)
                faults = {name: [each.detail for each in leak_findings(dataset, name)] for name in PROBES}
                for ticker in dataset.assets:
                    for name, detail in broken_invariants(
                        dataset.sequence(ticker), dataset.macro, dataset.inputs.last_known
                    ).items():
                        faults.setdefault(name, []).append(f"{ticker}: {detail}")
                results = [
                    dg.AssetCheckResult(
                        check_name=check.name,
                        passed=not faults.get(check.name),
                        metadata={"faults": faults.get(check.name, [])},
                    )
                    for check in checks
                ]
                shown = {"hash": dataset.digest, "dagster/row_count": len(dataset.assets)}
                return dg.MaterializeResult(
                    metadata=shown, check_results=results, data_version=dg.DataVersion(dataset.digest)
                )

        return body

    def _folds(self) -> Any:
        # Without the direct edges, "Materialize all" would not wait for the tickers.
        deps = [
            "panel",
            *(
                dg.AssetDep(self.key(each), partition_mapping=dg.AllPartitionMapping())
                for each in ("sequences", "labels")
            ),
        ]
        description = (
            "One row is a sample in the train, validation or test part of a window, purged at both borders (6.5)."
        )

        @self._asset("folds", description, deps, partitions_def=self.windows, backfill_policy=ONE_RUN)
        def body(context: dg.AssetExecutionContext) -> None:
            with working(self.pipeline, context):
                self.pipeline.lock()
                for window in context.partition_keys:
                    context.add_asset_metadata(metadata.fold(self.pipeline, window), partition_key=window)

        return body

    def _arms(self) -> Any:
        """One step makes all the selected arms, so that their fits share the cores."""
        arms = {self.arm_key(name): name for name in self.pipeline.experiment.arms}
        specs = [
            dg.AssetSpec(
                key,
                deps=[self.key("folds")],
                description=self.pipeline.experiment.arms[name].description,
                group_name=self.name,
                partitions_def=self.windows,
                skippable=True,
            )
            for key, name in arms.items()
        ]

        @dg.multi_asset(name=f"{self.name}__arms", specs=specs, can_subset=True, backfill_policy=ONE_RUN)
        def body(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
            chosen = {key: name for key, name in arms.items() if key in context.selected_asset_keys}
            with working(self.pipeline, context):
                windows = [self.pipeline.dataset.fold(window).name for window in context.partition_keys]
                outcomes = self.pipeline.train(list(chosen.values()), windows)
                for key, arm in chosen.items():
                    for window in windows:
                        own = {trial: outcomes[trial] for trial in self.pipeline.experiment.trials(arm, window)}
                        context.add_asset_metadata(metadata.arm_window(self.pipeline, own), key, window)
            yield from (dg.MaterializeResult(asset_key=key) for key in chosen)

        return body

    def _conclusions(self) -> list[Any]:
        def results(pipeline: Pipeline) -> metadata.Metadata:
            pipeline.score()
            return metadata.results(pipeline)

        arms = [self.arm_key(name) for name in self.pipeline.experiment.arms]
        return [
            self._plain(
                "results", "One row is a claim with its verdict (6.6), from all windows' scores.", arms, results
            ),
            self._plain(
                "risk_audit",
                "One row is a finding of the risk appendix (6.9).",
                ["panel", "results"],
                lambda pipeline: metadata.risk_audit(pipeline.audit()),
            ),
            self._plain(
                "report",
                "One HTML file, with its tables and figures beside it.",
                ["results", "risk_audit"],
                metadata.report,
            ),
        ]

    def jobs(self) -> list[Any]:
        """A job holds one kind of partition, so there are two."""
        halves = {"dataset": self.dataset, "evaluation": self.evaluation}
        return [
            dg.define_asset_job(f"{self.name}_{half}", dg.AssetSelection.assets(*assets))
            for half, assets in halves.items()
        ]
