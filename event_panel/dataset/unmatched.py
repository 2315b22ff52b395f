"""Names the identifiers that match no asset, with their likely matches."""

from collections.abc import Iterator, Mapping

import numpy as np

from event_panel.core.text import first_few
from event_panel.dataset.inputs import Inputs
from event_panel.recipe import Prices
from event_panel.sources.identifiers import Names
from event_panel.sources.streams import in_years

SHOWN = 8
SMALL_SHARE = 0.05  # of a stream's rows within the prices' years


def listed(unmatched: Mapping[str, int], inputs: Inputs, most: int = SHOWN) -> str:
    """The first few identifiers: those that look like an asset's, and then those with the most rows."""
    names = Names(inputs.histories)
    ordered = sorted(unmatched, key=lambda name: (not names.alike(name), -unmatched[name], name))
    shown = [f"{name} (perhaps {likely})" if (likely := names.likely(name)) else name for name in ordered[:most]]
    return ", ".join(first_few([*shown, *ordered[most:]], most))


def large_losses(prices: Prices, inputs: Inputs, most: int = SHOWN) -> Iterator[str]:
    """A sentence for each stream that loses more than a small share of its rows, but for those that the recipe cuts."""
    names, span = Names(inputs.histories), {"": (inputs.first_day, inputs.last_day)}
    for stream, table in inputs.streams.items():
        lost = {name: rows for name, rows in table.unmatched.items() if prices.includes(name) or names.alike(name)}
        count = sum(lost.values())
        if count and count > SMALL_SHARE * (total := count + np.count_nonzero(in_years(table.known_at, span))):
            yield (
                f"{count:,} of the {total:,} rows of {stream} within the prices' years name no asset that has prices: "
                f"{listed(lost, inputs, most)}. If these are other names of the assets, link them in identifiers"
            )
