import pytest

from event_panel.recipe import Macro
from event_panel.sources import read_macro
from event_panel_tests.support import closes, days, refusal, study

LATE = closes("2026-12-01", A=[1] * 22)


def announced(tmp_path, rows=None, **settings):
    if rows is not None:
        (tmp_path / "m.csv").write_text(f"announced_at,event,value,source\n{rows}")
        settings["path"] = "m.csv"
    return read_macro(Macro(**settings), tmp_path)


@pytest.mark.parametrize(
    ("settings", "through"),
    [
        ({"calendar": "us"}, "2026-09-30"),
        ({"calendar": "us", "covers_through": "2027-01-01"}, "2026-09-30"),
        ({"calendar": ["us_releases"]}, "2026-10-31"),
        ({"calendar": ["uk", "us"]}, "2026-03-31"),
        ({"calendar": ["us", "euro_area"]}, "2025-12-31"),
    ],
)
def test_prices_may_outrun_the_calendars_and_the_earliest_end_counts(settings, through):
    assert str(study(LATE, macro=settings).runner.dataset.inputs.macro_through) == through


def test_each_calendar_is_read_in_its_own_zone(tmp_path):
    last = {name: str(announced(tmp_path, calendar=name).known_at[-1])[:16] for name in ("us", "uk", "euro_area")}
    assert last == {"us": "2026-09-16T18:00", "uk": "2026-03-19T12:00", "euro_area": "2025-12-18T13:15"}


def test_rate_moves_of_several_calendars_stay_apart(tmp_path):
    def cuts(*names):
        return {event for event in announced(tmp_path, calendar=names).event if event.endswith("rate_cut")}

    assert cuts("us", "us_releases") == {"rate_cut"}
    assert cuts("us", "uk", "euro_area") == {"us_rate_cut", "uk_rate_cut", "euro_area_rate_cut"}


def test_a_file_that_lists_2026_itself_keeps_its_rows(tmp_path):
    rows = "2026-01-28,fomc_meeting,,s\n2026-09-16 14:00,rate_hike,50,s\n"
    table = announced(tmp_path, rows, calendar="us", covers_through="2026-12-31")
    assert days(table.known_at[398:]) == ["2026-01-29", "2026-09-16"]
    assert (table.value[-1], table.replaced, table.covers_through) == (50, 7, "2026-12-31")


def test_a_file_that_starts_where_the_calendar_ends_adds_to_it(tmp_path):
    rows = "2026-04-02,tariff,,s\n2026-10-28 14:00,fomc_meeting,,s\n"
    table = announced(tmp_path, rows, calendar="us", covers_through="2026-12-31")
    assert (len(table.event), table.replaced) == (405 + 2, 0)
    assert str(table.known_at[-1])[:16] == "2026-10-28T18:00"


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("rate_cuts", "rate_cut"),
        ("FOMC", "fomc_meeting"),
        ("Rate Hike", "rate_hike"),
        ("RateCut", "rate_cut"),
        ("fomc_meting", "fomc_meeting"),
        ("fomc_decision", "fomc_meeting"),
    ],
)
def test_a_slip_in_an_extension_is_refused(tmp_path, name, meant):
    rows, settings = f"2026-10-28,{name},,s\n", {"calendar": "us", "covers_through": "2026-12-31"}
    message = refusal(lambda: announced(tmp_path, rows, **settings))
    assert f"m.csv:2: {name!r} would be a new type of event, and looks like a slip for {meant}" in message
    assert announced(tmp_path, rows, **settings, new_events=[name]).event[-1] == name


def test_new_events_that_resemble_no_bundled_name_are_accepted(tmp_path):
    names = ["qt_taper", "ppi_release", "fomc_minutes", "ecb_rate_cut", "election"]
    rows = "".join(f"2026-11-0{at + 2},{name},,s\n" for at, name in enumerate(names))
    assert announced(tmp_path, rows, calendar=["us", "us_releases"]).event[-5:].tolist() == names
