"""Streams after whose stamps prices jump, although they did not at the stamps: the mark of a date that is too early."""

import bottleneck as bn
import numpy as np

from event_panel.audits import Audit, Finding
from event_panel.core.series import Array
from event_panel.core.text import counted
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.returns import Returns, daily_returns
from event_panel.dataset.sequences import first_session
from event_panel.inference.effects.calendar_time import asset_estimate, tested

JUMP = 4.5  # times the median size of the last 60 moves: three deviations, if they were normal
# The first and last of some sessions, counted from the first close that sees a stamp. A date without a time is known
# only at the end of its day, so its news may be in the close before.
AT_STAMP = ((-1, -1), (0, 0))
LATER = ((1, 1), (2, 2), (3, 5), (6, 10), (11, 20), (21, 30), (31, 45), (46, 60))
LEAST_RATIO, ALPHA = 1.5, 1e-4
LEAST_WAIT = 5  # sessions between rows. In a stream with shorter waits every day follows a stamp


def early_stamps(dataset: Dataset) -> Audit:
    if not dataset.recipe.streams:
        return Audit("The study has no streams.")
    inputs = dataset.inputs
    returns = daily_returns(map(inputs.bars, dataset.assets), dataset.calendar, inputs.last_day, 3, LATER[-1][1])
    jumps, findings, checked = _jumps(returns), [], 0
    for name, stream in inputs.streams.items():
        owners: dict[int, str | None] = {returns.panel: None} if stream.market_wide else dict(enumerate(dataset.assets))
        sessions = {at: first_session(stream.rows_for(each).known_at, dataset.calendar) for at, each in owners.items()}
        rows = np.unique(np.concatenate([returns.rows(at, own) for at, own in sessions.items()]))
        rows = rows[returns.is_member[rows] & returns.is_priced[rows]]
        if len(rows) > 1 and np.median(np.diff(rows)) >= LEAST_WAIT:
            checked += 1
            series = slice(returns.starts[-2], None) if stream.market_wide else slice(returns.starts[-2])
            usual = np.nansum(jumps[series]) / max(np.count_nonzero(~np.isnan(jumps[series])), 1)
            if usual and (found := _late_jumps(returns, jumps / usual, rows)):
                findings.append(Finding(f"the stream {name} may be dated too early: {found}. Check its known_at"))
    return Audit(f"The sizes of moves were compared around the stamps of {counted(checked, 'stream')}.", findings)


def _jumps(returns: Returns) -> Array:
    """1 for a jump, 0 for another move, and NaN where there is no move or none to compare it with."""
    market, assets = returns.other_members(), np.arange(len(returns.day)) < returns.starts[-2]
    size = np.abs(returns.own - market.plain * assets)
    size[~(returns.is_member & returns.is_priced & returns.is_known & (market.is_known | ~assets))] = np.nan
    usual = np.append(np.nan, bn.move_median(size, 60, min_count=40)[:-1])
    return np.where((usual > 0) & (size >= 0), size > JUMP * usual, np.nan)


def _late_jumps(returns: Returns, relative: Array, rows: Array) -> str | None:
    """Describe the later sessions in which jumps are most common, if that stands out and the stamps do not.

    `relative` is 0 or 1 for a jump on each row, divided by the usual share of days with one.
    """
    excess = np.nan_to_num(relative - 1)

    def ratio(first: int, last: int) -> tuple[float, float]:
        """How many times as common jumps are in these sessions, and the p-value of that."""
        length = last - first + 1
        starts = rows[returns.is_known[rows + last]] + first
        inside = (starts[:, None] + np.arange(length)).ravel()
        sums = np.bincount(returns.day[inside], excess[inside], returns.days)
        test = tested(asset_estimate(sums, np.bincount(returns.day[starts], minlength=returns.days), length), ALPHA)
        return 1 + test.mean / length, test.p_value

    at_stamp = max(ratio(*span)[0] for span in AT_STAMP)
    later = [(times, span) for span in LATER for times, p_value in [ratio(*span)] if p_value < ALPHA]
    times, (first, last) = max(later, default=(0.0, (0, 0)))
    if times < LEAST_RATIO or not at_stamp - 1 < (times - 1) / 2:
        return None
    when = counted(first, "session") if first == last else f"{first} to {last} sessions"
    return (
        f"price jumps are {times:.1f} times as common as usual {when} after the first close that sees a row, and"
        f" {at_stamp:.1f} times at the stamp"
    )
