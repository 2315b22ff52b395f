"""A study's data files: the digests of their bytes, and their validated content, which is read once and then cached."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from event_panel import sources
from event_panel.core.digest import digest, file_digest
from event_panel.core.errors import Fault, Faults, Refusal, suggest
from event_panel.core.files import stamp
from event_panel.core.provenance import dataset_code
from event_panel.core.series import ACTION_COLUMNS, PRICE_COLUMNS, Bars, Calendar
from event_panel.core.store import Lazy, Store
from event_panel.core.text import matching
from event_panel.core.workers import Workers
from event_panel.dataset.events import CompiledRule, Vocabulary, compile_rules
from event_panel.dataset.events.expressions import ATTRIBUTES
from event_panel.dataset.events.rules import rule_of
from event_panel.dataset.inputs import History, Inputs, PanelSummary
from event_panel.dataset.unmatched import large_losses
from event_panel.recipe import Recipe
from event_panel.sources import FactorTable, MacroTable, StreamTable
from event_panel.sources.attributes import is_undated
from event_panel.sources.cells.headers import column_key
from event_panel.sources.exchanges import trading_calendar
from event_panel.sources.files import FileSection
from event_panel.sources.identifiers import Links, Names, read_links
from event_panel.sources.known_at import AFTER_CLOSE
from event_panel.sources.periods import PERIOD
from event_panel.sources.universe import read_universe

log = logging.getLogger("event_panel")


def read_inputs(recipe: Recipe, store: Store, workers: Workers) -> Inputs:
    """Return the validated data and rules, or refuse with every fault of every file and rule."""
    faults = Faults()
    folder = recipe.folder
    panel, histories, calendar, columns = None, {}, None, {*PRICE_COLUMNS, *ACTION_COLUMNS}
    links: Links = {}
    with faults.gather():
        links = read_links(recipe.identifiers, folder)  # without them, no other file can be matched to the prices
        panel, calendar = _panel(recipe, store, workers, links)
        histories = {asset: History(**fields) for asset, fields in sorted(panel.histories.items())}
        columns = {name for history in histories.values() for name in history.columns}
    if calendar is None:  # any calendar lets the other files be checked
        with suppress(Refusal):  # an unknown exchange is among the prices' faults
            calendar = trading_calendar(recipe.prices.exchange, np.datetime64("1990-01-01"), np.datetime64("today"))
    spans = {asset: (np.datetime64(each.first), np.datetime64(each.last)) for asset, each in histories.items()}

    streams: dict[str, StreamTable] = {}
    announced = None
    if calendar is not None:
        for name, spec in recipe.streams.items():
            with faults.gather():
                key = _files_key([spec, recipe.identifiers], folder, name, calendar, spans, recipe.prices.holidays)
                read = partial(sources.read_stream, name, spec, folder, calendar, spans, recipe.prices.holidays, links)
                streams[name] = store.remember(StreamTable, key, read)
        if macro := recipe.macro:
            with faults.gather():
                announce = partial(sources.read_macro, macro, folder)
                announced = store.remember(MacroTable, _files_key([macro], folder), announce)

    attributes = None
    if recipe.attributes:
        with faults.gather():
            describe = partial(sources.read_attributes, recipe.attributes, folder, Names(histories, links))
            key = _files_key([recipe.attributes, recipe.identifiers], folder, list(histories))
            attributes = store.remember(StreamTable, key, describe)

    factors = None
    if recipe.factors:
        with faults.gather():
            read_factors = partial(sources.read_factors, recipe.factors, folder)
            factors = store.remember(FactorTable, _files_key([recipe.factors], folder), read_factors)

    types = {name: _types(streams[name]) if name in streams else None for name in recipe.streams}
    market = {name: each for name, each in types.items() if name not in streams or streams[name].market_wide}
    vocabulary = Vocabulary(sorted(columns), types, sorted(market))
    if recipe.attributes:
        would_back_fill = bool(attributes and is_undated(attributes)) and not recipe.attributes.unchanging
        described = _types(attributes) if attributes else None
        vocabulary = replace(vocabulary, attributes=described, would_back_fill=would_back_fill)
    rules: tuple[CompiledRule, ...] = ()
    macro_rules = rules
    with faults.gather():
        rules = compile_rules(recipe.events, vocabulary, ("events",))
    if recipe.macro:
        with faults.gather():
            macro_rules = compile_rules(recipe.macro.events, Vocabulary((), market, market), ("macro", "events"))
    faults += column_faults((*rules, *macro_rules), streams)
    faults += _attribute_faults(recipe, rules, attributes)
    if not faults:
        faults += _sampling_faults(recipe, announced)
    with recipe.located():
        faults.refuse()
    assert panel is not None and calendar is not None
    bars = Lazy([each.key for each in histories.values()], partial(_stored_bars, recipe, store, workers, links))
    inputs = Inputs(panel, histories, bars, calendar, streams, announced, rules, macro_rules, attributes, vocabulary)
    for loss in large_losses(recipe.prices, inputs):
        log.warning("unmatched %s", loss)
    return replace(inputs, factors=factors)


def _stored_bars(recipe: Recipe, store: Store, workers: Workers, links: Links, key: str) -> Bars:
    """Return an asset's bars from the store. If it has lost them, the files are read again."""
    if (bars := store.get(Bars, key)) is None:
        _read_panel(recipe, store, workers, links)
        if (bars := store.get(Bars, key)) is None:
            raise Refusal("the prices changed while they were in use. Run again")
    return bars


def column_faults(rules: Sequence[CompiledRule], streams: Mapping[str, StreamTable]) -> Iterator[Fault]:
    """The faults in the cells of the columns that the rules read."""
    used = {node.column for rule in rules for node in rule.nodes}
    latest = {column for rule in rules for column in rule.latest}
    for name, stream in streams.items():
        for flaws, needed in ((stream.flaws, used), (stream.conflicts, latest)):
            yield from (Fault(flaw) for column, own in flaws.items() if (name, column) in needed for flaw in own)


def used_attributes(recipe: Recipe, rules: Sequence[CompiledRule]) -> list[str]:
    """The columns that a rule reads or that cut the effects."""
    read = {column[1] for rule in rules for column in rule.latest if column[0] == ATTRIBUTES}
    return sorted(read | set(map(column_key, recipe.effects.attributes)))


def _attribute_faults(recipe: Recipe, rules: Sequence[CompiledRule], table: StreamTable | None) -> Iterator[Fault]:
    if recipe.attributes and table is None:  # the file's own faults are reported
        return
    columns, flaws = (table.columns, table.flaws) if table else ({}, {})
    for name in recipe.effects.attributes:
        if column_key(name) not in columns:
            message = f"{name!r} is neither era, macro nor an attribute. {suggest(name, ['era', 'macro', *columns])}"
            yield Fault(message, key=("effects", "by"))
    yield from (Fault(flaw) for name in used_attributes(recipe, rules) for flaw in flaws.get(name, ()))


def _sampling_faults(recipe: Recipe, announced: MacroTable | None) -> Faults:
    faults, rules = Faults(), recipe.events | (recipe.macro.events if recipe.macro else {})
    for event in recipe.samples.at or ():
        try:
            if not matching([event], set(announced.event) if announced else ()):
                rule_of(event, rules)
        except Refusal as refusal:
            faults.append(Fault(str(refusal), key=("samples", "at")))
    return faults


def _types(stream: StreamTable) -> dict[str, Any]:
    named = {name: values for name, values in stream.columns.items() if name not in (PERIOD, AFTER_CLOSE)}
    return {name: "text" if values.dtype == object else "any" for name, values in named.items()}


def _panel(recipe: Recipe, store: Store, workers: Workers, links: Links) -> tuple[PanelSummary, Calendar]:
    def current_key() -> str:
        names = [file.name for file in sources.price_files(recipe)]
        return _files_key(
            [recipe.prices, recipe.universe, recipe.universe and recipe.identifiers], recipe.folder, names
        )

    key = current_key()
    panel = store.get(PanelSummary, key)
    if panel is None or (calendar := store.get(Calendar, panel.calendar)) is None:
        panel, calendar = _read_panel(recipe, store, workers, links)
        if current_key() != key:
            raise Refusal(Fault("the files changed while they were read. Run again", key=("prices", "path")))
        store.put(key, panel)
    return panel, calendar


def _read_panel(recipe: Recipe, store: Store, workers: Workers, links: Links) -> tuple[PanelSummary, Calendar]:
    def keep(bars: Bars) -> dict[str, Any]:
        return vars(History.of(bars, store.put(None, bars)))

    files = sources.price_files(recipe)
    universe = partial(read_universe, recipe.universe, recipe.folder, links) if recipe.universe else None
    summary = sources.read_prices(recipe.prices, files, universe, recipe.folder, keep, workers)
    calendar = store.put(None, summary.calendar)
    return PanelSummary(summary.kept, calendar, tuple(summary.left_out), tuple(summary.spells)), summary.calendar


def input_paths(recipe: Recipe) -> list[Path]:
    """Every data file that the recipe names."""
    return [*sources.input_files(recipe.prices, recipe.folder), *sources.other_files(recipe)]


def own_files(recipe: Recipe) -> list[Path]:
    """The data files that are the user's, and did not come with this package or its libraries."""
    bundled = Path(__file__).parent.parent / "data"
    example = sources.input_files(recipe.prices, recipe.folder) if recipe.prices.example else []
    return [path for path in input_paths(recipe) if not path.is_relative_to(bundled) and path not in example]


def files_digest(recipe: Recipe) -> str:
    """A digest of the bytes of the user's files, whatever their names."""
    return digest(sorted(_contents(own_files(recipe))))


def _files_key(sections: list[FileSection | None], folder: Path, *more: Any) -> str:
    """The key in the store of what this code reads from some sections' files."""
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
