"""Applies the recipe's `where` and joint identifiers to a file's table."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from event_panel.core.errors import Key
from event_panel.recipe.inputs import FileSettings
from event_panel.sources.cells.formats import Piece, read_piece
from event_panel.sources.cells.headers import folded
from event_panel.sources.cells.table import Table, distinct_texts


def read_table(piece: Piece, settings: FileSettings, key: Key) -> Table:
    """The rows that `where` keeps, with one more column for each identifier that is made of several."""
    table, unwanted = read_piece(piece, settings, key), Counter[str]()
    for header, values in settings.where.items():
        texts, place = distinct_texts(table.text(table.named(header, "where")))
        wanted = set(map(_comparable, values))
        is_kept, counts = np.array([_comparable(text) in wanted for text in texts], bool), np.bincount(place)
        unwanted.update({f"{header} {texts[at]!r}": int(counts[at]) for at in np.flatnonzero(~is_kept)})
        table = table.take(np.flatnonzero(is_kept[place]))
    for role, headers in settings.columns.items():
        if headers and len(headers) > 1:
            joint = pc.binary_join_element_wise(*(table.text(table.named(h, f"columns.{role}")) for h in headers), "_")
            joint = pc.utf8_trim(joint, "_")
            table = replace(table, names=[*table.names, settings.headers[role]], columns=[*table.columns, joint])
    return replace(table, unwanted=unwanted)


def _comparable(text: str) -> str:
    """Letter case does not count, and nor does the way in which a number is written."""
    with suppress(ValueError):
        return repr(float(text))
    return folded(text)
