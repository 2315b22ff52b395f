"""The five risks of 6.9, streams that are dated too early, and the leak probes, as one audit."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from event_panel.audits import Audit
from event_panel.audits.early_stamps import early_stamps
from event_panel.audits.leaks import leak_audit
from event_panel.audits.missing_data import missing_events, survivorship
from event_panel.audits.price_jumps import price_jumps
from event_panel.audits.redundancy import redundancy
from event_panel.audits.regimes import episode_dependence, regimes
from event_panel.dataset.dataset import Dataset
from event_panel.recipe import Recipe


class Risk(NamedTuple):
    title: str
    why: str
    check: Callable[[Dataset], Audit]


_RISKS = [
    Risk("Regime mis-labelling", "A macro event dated with hindsight tells a model what nobody knew then.", regimes),
    Risk("Survivorship", "A panel of survivors leaves out the worst outcomes.", survivorship),
    Risk("Corporate actions and price errors", "A false jump makes a false event and false labels.", price_jumps),
    Risk("Missing events", "A gap in the data reads as a time when nothing happened.", missing_events),
    Risk("Streams dated too early", "A row that is stamped before its news was out leaks the future.", early_stamps),
    Risk("Redundancy", "Rules that fire together, or an asset given twice, count one fact twice.", redundancy),
]
RISKS = {risk.check.__name__: risk for risk in _RISKS}  # users know each audit by the name of its function


def audit(dataset: Dataset, daily_gains: pa.Table | None = None, training: Recipe | None = None) -> dict[str, Audit]:
    """Return every audit, by name.

    With a study's `daily_gains`, it also says whether the macro gain hangs on a few episodes. With a recipe as
    `training`, the leak probes also fit its arms.
    """
    audits = {name: dataset.remember(Audit, partial(risk.check, dataset), name) for name, risk in RISKS.items()}
    if daily_gains is not None:
        audits["regimes"] += episode_dependence(dataset, daily_gains.to_pandas(date_as_object=False))
    return audits | {"leaks": leak_audit(dataset, training)}
