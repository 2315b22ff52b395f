"""Every arm's out-of-sample probabilities on the same test rows."""

from dataclasses import dataclass

from event_panel.core.series import Array


@dataclass(frozen=True)
class Forecasts:
    """Test rows of all folds, by fold, asset and date."""

    fold: Array  # names, as objects
    asset: Array  # names, as objects
    date: Array
    target: Array  # 0 down, 1 flat, 2 up
    by_seed: dict[str, Array]  # arm -> (seeds, rows, 3), from the settings that validation selected

    def probabilities(self, arm: str) -> Array:
        """An arm's forecast: the mean over its seeds."""
        return self.by_seed[arm].mean(axis=0, dtype=float)
