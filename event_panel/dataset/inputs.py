"""A study's input files, read and validated once and then kept in the store."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from event_panel import sources
from event_panel.core.digest import digest, file_digest
from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.core.files import stamp
from event_panel.core.provenance import dataset_code
from event_panel.core.series import PRICE_COLUMNS, Bars, Calendar, StreamRows
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.dataset.events import CompiledRule, Vocabulary, compile_rules
from event_panel.recipe import Macro, Prices, Recipe, Stream, Universe
from event_panel.sources import MacroTable, StreamTable
from event_panel.sources.exchanges import trading_calendar
from event_panel.sources.streams import PERIOD

FileSection = Prices | Universe | Stream | Macro


@dataclass(frozen=True)
class History:
    """Where an asset's bars are in the store, and what they span."""

    key: str  # the digest of the bars
    first: str
    last: str
    days: int
    columns: list[str]

    @classmethod
    def keep(cls, bars: Bars, store: Store) -> Self:
        return cls(store.put(None, bars), str(bars.date[0]), str(bars.date[-1]), len(bars.date), [*bars.columns])


@dataclass(frozen=True)
class PanelSummary:
    """What reading the price files gave."""

    histories: dict[str, dict[str, Any]]  # History's fields, by asset
    calendar: str  # its key in the store
    left_out: tuple[dict[str, Any], ...]  # asset, reason, count
    spells: tuple[dict[str, Any], ...]  # asset, start, end, delisting_return, has_prices


@dataclass(frozen=True)
class Inputs:
    """Validated data and rules. `replace` gives altered inputs, which the leak probes rely on."""

    store: Store
    panel: PanelSummary
    histories: Mapping[str, History]  # by asset, sorted
    calendar: Calendar
    streams: Mapping[str, StreamTable]
    announced: MacroTable | None
    rules: tuple[CompiledRule, ...]
    macro_rules: tuple[CompiledRule, ...]
    read_again: Callable[[], object]
    frozen: str | None = None  # the last day that the study's lock has frozen

    @cached_property
    def first_day(self) -> np.datetime64:
        return np.datetime64(min(history.first for history in self.histories.values()))

    @cached_property
    def last_day(self) -> np.datetime64:
        return np.datetime64(max(history.last for history in self.histories.values()))

    @cached_property
    def last_known(self) -> np.datetime64:
        """The last close. Whatever became known later is not yet part of the study."""
        return self.calendar.close_of(self.last_day)

    @cached_property
    def macro_through(self) -> np.datetime64 | None:
        """The last day that all the macro calendars cover. None without a calendar, or if none states an end."""
        covered = self.announced and self.announced.covers_through
        return np.datetime64(covered, "D") if covered else None

    @cached_property
    def span_key(self) -> str:
        """A digest of the calendar and the last day, which all assets share."""
        return digest(self.calendar, self.last_day)

    def bars(self, asset: str) -> Bars:
        key = self.histories[asset].key
        if (bars := self.store.get(Bars, key)) is None:
            self.read_again()
            if (bars := self.store.get(Bars, key)) is None:
                raise Refusal(f"the prices of {asset!r} changed while they were in use. Run again")
        return bars

    def stream_rows(self, asset: str | None, names: Iterable[str]) -> dict[str, StreamRows]:
        return {name: self.streams[name].rows_for(asset) for name in names}

    def with_bars(self, panel: Iterable[Bars], store: Store | None = None) -> Self:
        """These inputs with other bars: in place of all of them if `store` is given, or else of their assets'."""
        histories = {} if store else dict(self.histories)
        histories |= {bars.asset: History.keep(bars, store or self.store) for bars in panel if len(bars.date)}
        return replace(self, store=store or self.store, histories=dict(sorted(histories.items())))


def input_paths(recipe: Recipe) -> list[Path]:
    """Every data file that the recipe names."""
    sections = (recipe.prices, recipe.universe, *recipe.streams.values(), recipe.macro)
    return [path for section in sections if section for path in sources.input_files(section, recipe.folder)]


def read_inputs(recipe: Recipe, store: Store, workers: Workers) -> Inputs:
    """Refuses with every fault of every file and rule."""
    faults = Faults()
    folder = recipe.folder
    panel, histories, calendar, columns = None, {}, None, set(PRICE_COLUMNS)
    with faults.gather():
        panel, calendar = _panel(recipe, store, workers)
        histories = {asset: History(**fields) for asset, fields in sorted(panel.histories.items())}
        columns = {name for history in histories.values() for name in history.columns}
    if calendar is None:
        with suppress(Refusal):  # an unknown exchange is among the prices' faults
            calendar = _any_calendar(recipe.prices.exchange)
    spans = {asset: (np.datetime64(each.first), np.datetime64(each.last)) for asset, each in histories.items()}

    streams: dict[str, StreamTable] = {}
    announced = None
    if calendar is not None:
        for name, spec in recipe.streams.items():
            with faults.gather():
                key = _key([spec], folder, name, calendar, spans, recipe.prices.holidays)
                read = partial(sources.read_stream, name, spec, folder, calendar, spans, recipe.prices.holidays)
                streams[name] = store.remember(StreamTable, key, read)
        if macro := recipe.macro:
            with faults.gather():
                key = _key([macro], folder)
                announce = partial(sources.read_macro, macro, folder)
                announced = store.remember(MacroTable, key, announce)

    types = {name: _types(streams[name]) if name in streams else None for name in recipe.streams}
    market = {name: each for name, each in types.items() if name not in streams or streams[name].market_wide}
    rules: tuple[CompiledRule, ...] = ()
    macro_rules = rules
    with faults.gather():
        rules = compile_rules(recipe.events, Vocabulary(sorted(columns), types), ("events",))
    if recipe.macro:
        with faults.gather():
            macro_rules = compile_rules(recipe.macro.events, Vocabulary((), market), ("macro", "events"))
    used = {node.column for rule in (*rules, *macro_rules) for node in rule.nodes}
    latest = {column for rule in (*rules, *macro_rules) for column in rule.latest}
    for name, stream in streams.items():
        for flaws, needed in ((stream.flaws, used), (stream.conflicts, latest)):
            faults.extend(Fault(flaw) for column, own in flaws.items() if (name, column) in needed for flaw in own)
    with recipe.located():
        faults.refuse()
    assert panel is not None and calendar is not None
    again = partial(_read_panel, recipe, store, workers)
    return Inputs(store, panel, histories, calendar, streams, announced, rules, macro_rules, again)


def _types(stream: StreamTable) -> dict[str, Any]:
    named = {name: values for name, values in stream.columns.items() if name != PERIOD}
    return {name: "text" if values.dtype == object else "any" for name, values in named.items()}


def _any_calendar(exchange: str) -> Calendar:
    """Lets the other files be checked when the prices cannot be read."""
    return trading_calendar(exchange, np.datetime64("1990-01-01"), np.datetime64("today"))


def _panel(recipe: Recipe, store: Store, workers: Workers) -> tuple[PanelSummary, Calendar]:
    def current_key() -> str:
        names = [file.name for file in sources.price_files(recipe)]
        return _key([recipe.prices, recipe.universe], recipe.folder, names)

    key = current_key()
    panel = store.get(PanelSummary, key)
    if panel is None or (calendar := store.get(Calendar, panel.calendar)) is None:
        panel, calendar = _read_panel(recipe, store, workers)
        if current_key() != key:
            raise Refusal(Fault("the files changed while they were read. Run again", key=("prices", "path")))
        store.put(key, panel)
    return panel, calendar


def _read_panel(recipe: Recipe, store: Store, workers: Workers) -> tuple[PanelSummary, Calendar]:
    def keep(bars: Bars) -> dict[str, Any]:
        return vars(History.keep(bars, store))

    files = sources.price_files(recipe)
    summary = sources.read_prices(recipe.prices, files, recipe.universe, recipe.folder, keep, workers)
    calendar = store.put(None, summary.calendar)
    return PanelSummary(summary.kept, calendar, tuple(summary.left_out), tuple(summary.spells)), summary.calendar


def own_files(recipe: Recipe) -> list[Path]:
    """The data files that are the user's, and did not come with this package or its libraries."""
    bundled = Path(__file__).parent.parent / "data"
    example = sources.input_files(recipe.prices, recipe.folder) if recipe.prices.example else []
    return [path for path in input_paths(recipe) if not path.is_relative_to(bundled) and path not in example]


def files_digest(recipe: Recipe) -> str:
    """A digest of the bytes of the user's files, whatever their names."""
    return digest(sorted(_contents(own_files(recipe))))


def _key(sections: list[FileSection | None], folder: Path, *more: Any) -> str:
    files = [path for section in sections if section for path in sources.input_files(section, folder)]
    return digest(dataset_code(), sections, [path.name for path in files], _contents(files), more)


def _contents(files: list[Path]) -> list[str]:
    try:
        with ThreadPoolExecutor(4) as readers:
            return list(readers.map(lambda path: _content(path, stamp(path)), files))
    except OSError as error:
        raise Refusal(Fault(f"cannot be read: {error.strerror}. Allow reading it", error.filename)) from None


@cache
def _content(path: Path, changed: object) -> str:
    return file_digest(path)
