"""The only code that imports Dagster. Here an "asset" is Dagster's, and one of the panel's is a "ticker"."""

import warnings

from dagster import BetaWarning

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", BetaWarning)
