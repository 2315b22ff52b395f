"""Evaluates expressions at a rising series of instants."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from event_panel.core.series import Array, StreamRows
from event_panel.dataset.events.expressions import Node
from event_panel.sources.periods import PERIOD

Sources = Mapping[str | None, StreamRows]  # by stream; the asset's bars are under None
Context = Callable[[Node, Array], Array]  # gives the values of a node with a context, at some instants


class Timeline:
    """The rows of one source, or the instants of several. Other columns take their latest known value."""

    def __init__(
        self, known_at: Array, sources: Sources, own: StreamRows | None = None, context: Context | None = None
    ) -> None:
        self.known_at = known_at
        self._sources, self._own, self._context = sources, own, context
        self._computed: dict[str, Array] = {}

    def series(self, node: Node) -> Array:
        """One value an instant. A sub-expression that several rules share is computed once."""
        if node.text not in self._computed:
            with np.errstate(all="ignore"):
                self._computed[node.text] = self._compute(node)
        return self._computed[node.text]

    def _compute(self, node: Node) -> Any:
        if node.context and self._context:
            return self._context(node, self.known_at)
        if node.operation is not None:
            return node.operation(*map(self.series, node.inputs), *node.window)
        if node.column is None:
            return np.full(len(self.known_at), node.constant, object if node.type == "text" else float)
        stream, name = node.column
        rows = self._sources[stream]
        if name not in rows.columns:
            return np.full(len(self.known_at), np.nan)
        values = rows.columns[name]
        if rows is self._own:
            return values
        known = ~is_unknown(values)
        if PERIOD in rows.columns:  # a revision of an older period is not the latest value
            period = np.where(known, rows.columns[PERIOD], -np.inf)
            known &= period == np.maximum.accumulate(period)
        latest = np.searchsorted(rows.known_at[known], self.known_at, side="right")
        nothing = np.array([None if values.dtype == object else np.nan], values.dtype)
        return np.concatenate([nothing, values[known]])[latest]


def is_unknown(values: Array) -> Array:
    return np.asarray(np.equal(values, None) if values.dtype == object else np.isnan(values))  # type: ignore[call-overload]
