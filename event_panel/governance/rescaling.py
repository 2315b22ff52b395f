"""After each dividend a vendor scales an adjusted series and rounds it again. The locked prices then stand."""

from dataclasses import replace

import numpy as np

from event_panel.core.series import Array, Bars
from event_panel.core.store import Store
from event_panel.dataset.inputs import Inputs
from event_panel.governance.record import References

# Some vendors compute in single precision.
_NOISE = 1e-6


def with_locked_past(inputs: Inputs, references: References, store: Store) -> tuple[Inputs, list[str]]:
    """The locked prices, continued by the new returns, wherever the files agree with them within rounding.

    Also gives the assets that were rescaled since the lock was last held. `store` has the locked prices.
    """
    spliced, rescaled = [], []
    for asset, history in inputs.histories.items():
        source, in_force = references.source.get(asset), references.bars.get(asset)
        if source is None or in_force is None or history.key == source == in_force:
            continue
        before, locked, now = store.get(Bars, source), store.get(Bars, in_force), inputs.bars(asset)
        if before is None or locked is None or set(before.columns) != set(now.columns):
            continue
        past = now.take(slice(len(before.date)))
        if not np.array_equal(past.date, before.date):
            continue
        is_same = all(np.array_equal(past.columns[name], each, equal_nan=True) for name, each in before.columns.items())
        if (source != in_force) if is_same else agree_within_rounding(before, past):
            spliced.append(_continued(locked, now))
            rescaled += [asset] * (not is_same)
    return (inputs.with_bars(spliced) if spliced else inputs), rescaled


def agree_within_rounding(before: Bars, after: Bars) -> bool:
    """Whether one factor for the prices, and one for the volumes, carries each value into the other."""
    of_close = _rounding(before.close, 2) / before.close + _rounding(after.close, 2) / after.close
    bounds: dict[bool, list[tuple[float, float]]] = {}
    for name, old in before.columns.items():
        new, is_volume = after.columns[name], "volume" in name
        if not np.array_equal(np.isnan(old), np.isnan(new)):
            return False
        known, fewest = ~np.isnan(old), -2 if is_volume else 2
        # Open, high and low may have been put on the close's basis, and then carry its rounding.
        carried = 0 if is_volume or name == "close" else 2 * (of_close * new)[known]
        old, new = old[known], new[known]
        old_slack, new_slack = _rounding(old, fewest), _rounding(new, fewest) + carried
        with np.errstate(divide="ignore"):
            low, high = ((new - new_slack) / (old + old_slack), (new + new_slack) / np.maximum(old - old_slack, 0))
        bounds.setdefault(is_volume, []).append((low.max(initial=0), high.min(initial=np.inf)))
    return all(max(low for low, _ in each) <= min(high for _, high in each) for each in bounds.values())


def _rounding(values: Array, fewest_decimals: int) -> Array:
    """How far each value may be from the vendor's own, by the decimals or digits that the series is written in."""
    size = np.abs(values)
    leading = 10.0 ** np.floor(np.log10(np.maximum(size, 1e-300)))
    slack = size * _NOISE
    for steps in ([10.0**-decimals for decimals in range(fewest_decimals, 9)], [leading / 10**n for n in (4, 5, 6)]):
        for step in steps:
            if np.abs(values / step - np.rint(values / step)).max(initial=0) < 1e-4:
                slack = np.maximum(slack, size * _NOISE + step / 2)
                break
    return np.asarray(slack)


def _continued(locked: Bars, now: Bars) -> Bars:
    known, columns = len(locked.date), {}
    for name, old in locked.columns.items():
        new = now.columns[name]
        factor = locked.close[-1] / now.close[known - 1]
        if "volume" in name:
            factor = np.nansum(old) / total if (total := np.nansum(new[:known])) else 1.0
        columns[name] = np.concatenate([old, new[known:] * factor])
    return replace(now, columns=columns)
