"""Finds the asset that another file means by a name: as the prices write it, in another letter case, or by a link."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.recipe import Identifiers
from event_panel.sources.cells.dates import read_stamps
from event_panel.sources.cells.headers import SPELLINGS, folded, is_identifier, squeezed
from event_panel.sources.cells.table import Table, distinct_texts
from event_panel.sources.files import read_each
from event_panel.sources.observations import Observations, groups

ALWAYS = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")
_OF_A_FIRM = re.compile(  # an ISIN, a CUSIP, an LEI, or a name that ends in a legal form or a Bloomberg sector
    r"[A-Z]{2}[A-Z\d]{9}\d|\d{3}(?=\d*[A-Z])[A-Z\d]{5}\d?|(?=\d*[A-Z])[A-Z\d]{18}\d\d"
    r"|(\S+ ){1,4}(?i:inc|corp|corporation|co|ltd|limited|plc|ag|nv|equity)\.?"
)


@dataclass(frozen=True)
class Link:
    """An identifier means `asset` from `start` through `end`."""

    asset: str
    start: np.datetime64
    end: np.datetime64


Links = Mapping[str, list[Link]]  # by folded identifier, and then by start


def read_links(spec: Identifiers | None, folder: Path) -> Links:
    def read(table: Table) -> list[tuple[str, Link]]:
        ids, assets = (table.text(at).to_pylist() for at in table.required("id", "asset"))
        spans = read_spans(table, ids, table.role("start"), table.role("end"))
        table.flag(np.array([not each for each in assets]), lambda row: f"{ids[row]} has no asset. Give it")
        table.faults.refuse()
        return [row for row in zip(ids, map(Link, assets, *spans), strict=True) if row[0]]

    links: dict[str, list[Link]] = {}
    rows = chain(*read_each(spec, folder, ("identifiers",), read)) if spec else ()
    for name, link in sorted(rows, key=lambda row: (row[1].start, row[1].end, row[1].asset)):
        links.setdefault(folded(name), []).append(link)
    return links


@dataclass(frozen=True)
class Names:
    """The assets, and their other names. `assets` is empty where the prices could not be read."""

    assets: Collection[str]
    links: Links = field(default_factory=dict)

    def spelt(self, name: str) -> str:
        """A name as the prices write it, if they have it."""
        return name if name in self.assets else self._by_case.get(folded(name)) or name

    def knows(self, name: str) -> bool:
        return self.spelt(name) in self.assets or folded(name) in self.links

    def alike(self, name: str) -> str | None:
        """A known name that differs only in its punctuation, leading zeros or exchange."""
        return next(filter(None, map(self._by_core.get, _cores(name))), None)

    def likely(self, name: str) -> str | None:
        near = [] if name.isdigit() else get_close_matches(name, self.assets, 1, 0.75)
        return self.alike(name) or next(iter(near), None)

    def resolved(self, rows: Observations, days: Array) -> Observations:
        """The rows under their assets' names. A link that holds on a row's day comes first. Any holds on ALWAYS[0]."""
        links = [self.links.get(folded(name), []) for name in rows.tickers]
        names = sorted({*self.assets, *map(self.spelt, chain(rows.tickers, (each.asset for each in chain(*links))))})
        number = {name: at for at, name in enumerate(names)}
        ticker = np.array([number[self.spelt(name)] for name in rows.tickers], np.int32)[rows.ticker]
        for at, own in groups(rows.ticker) if self.links else ():
            day, until = days[own], np.full(len(own), ALWAYS[0])  # when the link that has taken each row ends
            for link in sorted(links[at], key=lambda each: self.spelt(each.asset) in self.assets):
                holds, asset = ((link.start <= day) & (day <= link.end)) | (day == ALWAYS[0]), self.spelt(link.asset)
                for row in own[holds & (day < until) & (ticker[own] != number[asset])][:1]:
                    found = f"identifiers links {rows.tickers[at]} to both {names[ticker[row]]} and {asset}"
                    remedy = "Give each link its start and end, or keep the share class that you study"
                    raise Refusal(rows.fault(row, f"{found} at this row's time. {remedy}"))
                ticker[own[holds]], until[holds] = number[asset], link.end if asset in self.assets else ALWAYS[0]
        return replace(rows, tickers=names, ticker=ticker)

    @cached_property
    def _by_case(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for asset in self.assets:
            found[folded(asset)] = None if folded(asset) in found else asset
        return found

    @cached_property
    def _by_core(self) -> dict[str, str]:
        return {core: name for name in (*self.links, *self.assets) for core in _cores(name) if core}


def _cores(name: str) -> list[str]:
    """The whole name without its punctuation and leading zeros, its longest word, and a CUSIP's first eight signs."""
    words = re.findall(r"[^\W_]+", re.sub(r"\.0$", "", folded(name))) or [""]
    longest = words[0] if " " in name else max(words, key=len)
    return [each.lstrip("0") for each in ("".join(words), longest, longest[:8] * (len(longest) == 9))]


def asset_column(table: Table, names: Names) -> int | None:
    """The column that the recipe names, or else the one whose header is an identifier's and whose values are known."""
    usual = table.role("asset")
    if "asset" in table.settings.columns:
        return usual
    found = []
    for at in (at for at, name in enumerate(table.names) if is_identifier(name, or_name=True)):
        known = [names.knows(text) or not names.assets for text in distinct_texts(table.text(at))[0]]
        found += [at] * (any(known) if is_identifier(table.names[at]) else 2 * sum(known) > len(known))
    plain = [at for at in found if squeezed(table.names[at]) in SPELLINGS["asset"]]
    return usual if usual in found else next(iter(plain or found * (len(found) == 1)), usual)


def refuse_if_names_things(table: Table, names: Names) -> None:
    """Refuses a file that would apply to every asset, although a column's header or values name assets."""
    for at, header in () if "asset" in table.settings.columns else enumerate(table.names):
        texts = [text for text in table.text(at)[:10_000].unique().to_pylist() if text]
        codes = [text for text in texts if names.knows(text) or _OF_A_FIRM.fullmatch(text)]
        alike = [text for text in texts if re.match(r"[A-Z]\w\w", text) and text.count(" ") < 3 and names.alike(text)]
        if len(alike) > 1 or 2 * len(codes or alike) > len(texts) or is_identifier(header, or_name=bool(texts)):
            key = table.setting("columns")
            raise table.refusal(
                f"{header!r} names things, such as {[*alike, *texts, ''][0]!r}, so its rows may be about single "
                f"assets. Set {key}: {{asset: {header}}}, and link any names that the prices do not use in "
                f"identifiers. If each row is about all assets, set {key}: {{asset: null}}"
            )


def read_spans(table: Table, names: list[str], start: int | None, end: int | None) -> tuple[Array, Array]:
    """Each row's first and last day. An empty one is open."""
    first, last = (
        np.full(len(table), "NaT", "M8[D]") if at is None else read_stamps(table, at, needed=False).day
        for at in (start, end)
    )
    table.flag(
        last < first, lambda row: f"{names[row]} ends on {last[row]}, before it starts on {first[row]}. Correct it"
    )
    return np.where(np.isnat(first), ALWAYS[0], first), np.where(np.isnat(last), ALWAYS[1], last)
