"""The five risks of 6.9, streams that are dated too early, and the leak probes, as one audit."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from event_panel.audits.early_stamps import early_stamps
from event_panel.audits.finding import Audit, Finding, remembered
from event_panel.audits.leaks import leak_audit
from event_panel.audits.missing_events import missing_events
from event_panel.audits.price_jumps import price_jumps
from event_panel.audits.redundancy import redundancy
from event_panel.audits.regimes import episode_dependence, regimes
from event_panel.audits.survivorship import survivorship
from event_panel.dataset.dataset import Dataset
from event_panel.recipe import Recipe


class Risk(NamedTuple):
    title: str
    why: str
    check: Callable[[Dataset], tuple[str, list[Finding]]]


RISKS = {
    "regimes": Risk(
        "Regime mis-labelling", "A macro event dated with hindsight tells a model what nobody knew then.", regimes
    ),
    "survivorship": Risk("Survivorship", "A panel of survivors leaves out the worst outcomes.", survivorship),
    "price_jumps": Risk(
        "Corporate actions and price errors", "A false jump makes a false event and false labels.", price_jumps
    ),
    "missing_events": Risk(
        "Missing events", "A gap in the data reads as a time when nothing happened.", missing_events
    ),
    "early_stamps": Risk(
        "Streams dated too early", "A row that is stamped before its news was out leaks the future.", early_stamps
    ),
    "redundancy": Risk(
        "Redundancy", "Rules that fire together, or an asset given twice, count one fact twice.", redundancy
    ),
}


def audit(dataset: Dataset, daily_gains: pa.Table | None = None, training: Recipe | None = None) -> dict[str, Audit]:
    """With a study's `daily_gains`, it also says whether the macro gain hangs on a few episodes.

    With a recipe as `training`, the leak probes also fit its arms.
    """
    audits = {name: remembered(dataset, name, partial(risk.check, dataset)) for name, risk in RISKS.items()}
    if daily_gains is not None:
        summary, findings = episode_dependence(dataset, daily_gains.to_pandas(date_as_object=False))
        audits["regimes"] = Audit(
            f"{audits['regimes'].summary} {summary}".strip(), (*audits["regimes"].rows, *findings)
        )
    return audits | {"leaks": leak_audit(dataset, training)}
