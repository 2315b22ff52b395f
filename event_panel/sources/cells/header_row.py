"""Finds the header among a file's first rows, below any title."""

from dataclasses import dataclass

from event_panel.recipe.inputs import Factors, Prices
from event_panel.sources.cells.dates import looks_like_date
from event_panel.sources.cells.headers import KNOWN, SPELLINGS, squeezed
from event_panel.sources.cells.table import Table

Row = list[str]


@dataclass(frozen=True)
class Head:
    """Where the header is among a file's first rows."""

    row: int
    body: int  # the first row below it
    names: Row
    tickers: Row | None
    evidence: tuple[bool, int, int]  # for choosing the separator or the sheet


def known_names(row: Row, words: frozenset[str]) -> int:
    return sum(squeezed(cell) in words for cell in row if not _is_figure(cell))


def _is_figure(cell: str) -> bool:
    return cell[:1].isdigit() and (cell[-1].isdigit() or looks_like_date(cell))


def is_note(row: Row, width: int) -> bool:
    """Whether a row below the table is a sentence, such as a copyright line, and no row of data."""
    cells = [cell.strip() for cell in row if cell.strip()]
    if any(_is_figure(cell) or looks_like_date(cell) or '"' in cell for cell in cells):
        return False
    return not cells or (" " in cells[0] and (len(cells) == 1 or len(row) != width))


def find_head(rows: list[Row], table: Table) -> Head:
    """The header is the row with the most known names, or else the last one above the dates."""
    settings = table.settings
    given = [*settings.headers.values(), *(getattr(settings, key, None) or "" for key in ("known_at", "period"))]
    given += ["RF", "Mom"] * isinstance(settings, Factors)
    words = KNOWN | {squeezed(name) for name in given if name}
    rows = [[*map(str.strip, row)] for row in rows]
    dated: list[int] = []
    undated: list[int] = []
    for at, cells in enumerate(rows):
        if len(dated) > 2 and dated[-3] == at - 3:  # well into the data
            break
        if any(cells):
            (dated if any(map(looks_like_date, cells)) else undated).append(at)
    width = max(2, sum(map(bool, rows[dated[-1]])) if dated else 0)  # a narrower row is a title
    counts = {at: known_names(rows[at], words) for at in undated if len(rows[at]) >= width}
    if any(counts.values()):
        row = max(counts, key=lambda at: (counts[at], sum(map(bool, rows[at]))))
    else:
        first = next((at for at in dated if at + 1 in dated), dated[-1] if dated else 1)
        row = max((at for at in undated if at < first), default=-1)
    names = list(rows[row if row >= 0 else (dated + undated)[0]]) if dated or undated else []
    body, tickers = row + 1, None
    if isinstance(settings, Prices) and row >= 0:
        body, tickers = _stacked(rows, row, names)
    return Head(row, body, names, tickers, (len(names) > 1, counts.get(row, 0), len(dated)))


def _stacked(rows: list[Row], header: int, names: Row) -> tuple[int, Row | None]:
    """Where prices start below a header of several rows, and the tickers that those rows give."""

    def has_tickers(row: Row) -> bool:
        return len(row) == len(names) and squeezed(row[0]).removesuffix("s") in SPELLINGS["asset"] and any(row[1:])

    body = header + 1
    while body < len(rows) and not any(map(looks_like_date, rows[body])):
        if not has_tickers(rows[body]) and any(cell.lstrip("$-")[:1].isdigit() for cell in rows[body]):
            break
        if rows[body] and squeezed(rows[body][0]) in SPELLINGS["date"] and not any(rows[body][1:]):
            names[0] = rows[body][0]
        body += 1
    beside = [row for row in (*rows[header + 1 : body], *rows[max(header - 1, 0) : header]) if any(row)]
    if labelled := [row for row in beside if has_tickers(row) and all(row[1 : len(row) - names[::-1].count("")])]:
        return body, ["", *labelled[0][1:]]
    fields = [squeezed(name) for name in names if name]
    if len(set(fields)) < len(fields) and any(field in KNOWN for field in fields):
        return body, next(((row + [""] * len(names))[: len(names)] for row in beside if sum(map(bool, row)) > 1), None)
    return body, None
