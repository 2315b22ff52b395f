"""An exchange's sessions and closing times."""

import numpy as np

from event_panel.series import Calendar


def trading_calendar(exchange: str, first: np.datetime64, last: np.datetime64) -> Calendar:
    import exchange_calendars

    built = exchange_calendars.get_calendar(exchange, start=str(first - 14), end=str(last + 740))
    closes = built.closes.dt.tz_localize(None).to_numpy().astype("M8[us]")
    return Calendar(exchange, str(built.tz), built.sessions.to_numpy().astype("M8[D]"), closes)
