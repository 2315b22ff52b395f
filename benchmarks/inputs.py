"""Inputs that are large in one way: one long file, a long stream, and many rules."""

import time

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import yaml

from benchmarks.measure import EVENT_PANEL, release, table, timed
from benchmarks.panel import RECIPE, many_rules, write_long, write_panel
from event_panel import Study
from event_panel.arms.features import feature_matrix


def long_file(scratch):
    rows = []
    for assets in (1700, 3400):
        folder = scratch / f"long_{assets}"
        write_long(folder, write_panel(scratch / str(assets), assets).parent)
        pyarrow.parquet.write_table(pyarrow.csv.read_csv(folder / "prices.csv"), folder / "prices.parquet")
        for file in ("prices.csv", "prices.parquet"):
            (folder / "study.yaml").write_text(yaml.safe_dump(RECIPE | {"prices": {"path": file}}))
            run = timed(*EVENT_PANEL, "build", "study.yaml", folder=folder, sampled_every=0.05, home=f"{file}.home")
            size = (folder / file).stat().st_size / 1e9
            rows.append([f"{assets:,}", file, f"{size:.2f}", f"{run.seconds:.1f}", f"{run.total_gb:.2f}"])
    table("`build` from one long file", ["Assets", "File", "Its GB", "Seconds", "GB in all"], rows)


def stream(scratch):
    """Each release builds the same panel with and without the stream, and the difference counts."""
    plain, random, count = write_panel(scratch / "panel", 100), np.random.default_rng(0), 2_000_000
    known_at = np.datetime64("2004-01-01T00:00") + np.sort(random.choice(19 * 365 * 1440, count, replace=False))
    tickers = np.char.mod("S%04d", random.integers(100, size=count))
    rows = pd.DataFrame({"ticker": tickers, "known_at": known_at, "tone": random.normal(size=count).round(3)})
    rows.to_csv(plain.with_name("news.csv"), index=False, date_format="%m/%d/%Y %H:%M")
    news = plain.with_name("news.yaml")
    news.write_text(yaml.safe_dump(RECIPE | {"streams": {"news": {"path": "news.csv"}}}))

    def seconds(code, home):
        without, with_it = (
            timed(*EVENT_PANEL, "build", each, "--workers", 1, folder=scratch, code=code, home=f"{home}_{each.stem}")
            for each in (plain, news)
        )
        return with_it.seconds - without.seconds

    now, before = seconds(None, "now"), seconds(release(scratch), "before")
    print(f"\nA stream of {count:,} rows adds {now:.1f} s, against {before:.1f} s in 0.1.0: {before / now:.1f} times.")


def rules(scratch):
    rows = []
    for count in (50, 500):
        recipe = write_panel(scratch / str(count), 50, events=many_rules(count))
        run = timed(*EVENT_PANEL, "run", recipe, folder=recipe.parent)
        dataset = Study(recipe, home=recipe.parent / ".event_panel").runner.dataset
        data, started = dataset.fold_data(dataset.folds[-1]), time.process_time()
        columns = len(feature_matrix(data, "train")[0])
        features = [f"{len(data.events):,}", f"{columns:,}", f"{time.process_time() - started:.2f}"]
        rows.append([str(count), *features, f"{run.seconds:.0f}", f"{run.total_gb:.1f}"])
    header = ["Rules", "Events", "Features", "CPU seconds for the last fold's", "Seconds for `run`", "GB in all"]
    table("Many rules on 50 assets, seven arms", header, rows)
