"""A fold as the networks and the patterns read it, in the units that training set."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from event_panel.arms.histories import ValueScale
from event_panel.arms.impulse.responses import Targets, usual_volatility
from event_panel.arms.impulse.tracks import Tracks
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData


@dataclass(frozen=True)
class Units:
    """A saved model keeps these, so that it can read any other fold."""

    own: ValueScale
    macro: ValueScale
    own_waits: list[float]
    macro_waits: list[float]
    volatility: float

    @classmethod
    def fit(cls, data: FoldData) -> Self:
        is_known = ~np.isnan(data.daily.abnormal[:, : data.daily.validation_start])
        waits = []
        for tokens, sessions in ((data.events, is_known.sum()), (data.macro, is_known.any(axis=0).sum())):
            counts = np.bincount(tokens.code[tokens.in_training], minlength=len(tokens.names))
            waits.append((sessions / counts.clip(min=1)).clip(1, 500).tolist())
        return cls(ValueScale.fit(data.events), ValueScale.fit(data.macro), waits[0], waits[1], usual_volatility(data))


@dataclass(frozen=True)
class Reading:
    data: FoldData
    units: Units
    own: Tracks
    macro: Tracks

    @classmethod
    def of(cls, data: FoldData, units: Units) -> Self:
        own, macro = Tracks.of(data, units.own, units.own_waits), Tracks.of(data, units.macro, units.macro_waits, True)
        return cls(data, units, own, macro)

    def without(self, event: str) -> Self:
        """Return the fold as if one `scope:event` had never happened."""
        return replace(self, own=self.own.without(event), macro=self.macro.without(event))

    def targets(self, part: Part) -> Targets:
        return Targets.of(self.data, part, self.units.volatility)
