"""The event study's tables in the report, as a paper would set them."""

import pandas as pd

from event_panel.inference.effects import wording
from event_panel.inference.effects.wording import Findings, Row

TESTS = {"t": "t", "patell": "Patell", "bmp": "BMP", "kolari_pynnonen": "KP", "rank": "rank", "sign": "sign"}
SIZES = {"mean": "mean_bp", "CAR": "car_bp", "BHAR": "bhar_bp", "median": "median_bp", "other days": "other_days_bp"}


def effects_tables(findings: Findings, stored: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The stored tables, and those that the page shows."""
    grids = {f"{kind}s": findings.grid(kind, _with_t) for kind in wording.KINDS} | {
        "models": findings.by_model(_with_t)
    }
    compared = [row for row in findings.rows if row["difference_p"] is not None and row["cut"] != "after"]
    shown = {wording.span(row) for row in sorted(compared, key=lambda row: row["difference_p"])[:1]}
    cuts = [row for row in compared if wording.span(row) in shown or wording.is_confirmed(row, findings.alpha)]
    pairs = [row for row in findings.rows if row["cut"] == "after"]
    return stored | {
        **{name: pd.DataFrame(cells, columns=header) for name, (header, cells) in grids.items()},
        "effects_overview": pd.DataFrame(_sizes(row) for row in findings.whole if row["p_value"] is not None),
        "alphas": pd.DataFrame(
            _alpha(row) for row in findings.windows if row["cut"] == "all" and row["alpha_bp"] is not None
        ),
        "classic_tests": _classic_tests(findings, stored.get("effect_tests", pd.DataFrame())),
        "effects_by_cut": pd.DataFrame(_compared(row, findings, level=f"{row['cut']}: {row['level']}") for row in cuts),
        "ordered_pairs": pd.DataFrame(
            _compared(row, findings, after=row["level"], when_chosen=wording.basis_points(row["chosen_bp"]))
            for row in pairs
        ),
    }


def _with_t(row: Row) -> str:
    if row.get("t_value") is None:
        return wording.with_interval(row)
    return f"{wording.basis_points(row['mean_bp'])} ({row['t_value']:z.1f})"


def _named(row: Row) -> dict[str, object]:
    return {"event": wording.event_name(row), "window": wording.span(row)}


def _sizes(row: Row) -> dict[str, object]:
    sizes = {name: wording.basis_points(row[column]) for name, column in SIZES.items() if column in row}
    counts = {"events": row["events"], "left_out": row["left_out"]}
    return _named(row) | counts | sizes | {"mean": wording.with_interval(row), "q_value": row["q_value"]}


def _alpha(row: Row) -> dict[str, object]:
    return _named(row) | {"alpha (bp)": wording.basis_points(row["alpha_bp"]), "p_value": row["alpha_p"]}


def _compared(row: Row, findings: Findings, **about: object) -> dict[str, object]:
    star = f" *{wording.mark(row)}" if wording.is_confirmed(row, findings.alpha) else ""
    return _named(row) | {
        **about,
        "events": row["events"],
        "effect": wording.with_interval(row),
        "difference": wording.basis_points(row["difference_bp"]) + star,
        "difference_q": row["difference_q"],
    }


def _classic_tests(findings: Findings, tests: pd.DataFrame) -> pd.DataFrame:
    statistics = {(wording.title(row), row["test"]): row["statistic"] for row in tests.dropna().to_dict("records")}
    rows = []
    for row in findings.whole:
        if (wording.title(row), "t") in statistics:
            own = {name: statistics.get((wording.title(row), test)) for test, name in TESTS.items()}
            own = {"calendar time": row["t_value"], **own}
            rows.append(_named(row) | {name: "n/a" if each is None else f"{each:z.2f}" for name, each in own.items()})
    return pd.DataFrame(rows)
