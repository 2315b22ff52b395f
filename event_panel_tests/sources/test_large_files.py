import gzip
import io
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from event_panel.recipe import Prices
from event_panel.sources.cells import limits, pieces
from event_panel_tests.support import refusal, study, walks

LONG = walks(9, 400).sort_values("date", kind="stable").assign(note='a "b"\nc')
TEXT = LONG.drop(columns="note").to_csv(index=False)


def read(name, content):
    return study({"path": name}, {name: content})


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 8000)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", "A title\r\n\r\n" + TEXT.replace("\n", "\r\n")),
        ("p.csv", LONG.to_csv(index=False, date_format="%d/%m/%Y", sep=";", decimal=",")),
        ("p.csv", LONG[["note", *LONG][:-1]].assign(note=["a\nb"] + ["c"] * (len(LONG) - 1)).to_csv(index=False)),
        ("p.csv.gz", gzip.compress(TEXT.encode())),
        ("p.parquet", LONG.to_parquet(index=False, row_group_size=100)),
    ],
    ids=["title", "european, with line ends in a cell", "a line end in the first row", "gzip", "parquet"],
)
def test_a_file_in_pieces_reads_as_it_does_whole(name, content, small_pieces, tmp_path):
    made = read(name, content)
    assert len(pieces.pieces(tmp_path / name, Prices(path=name), (), tmp_path)) > 5
    expected = LONG.sort_values(["asset", "date"])
    assert made.prices[["asset", "close"]].to_numpy().tolist() == expected[["asset", "close"]].to_numpy().tolist()
    assert pd.to_datetime(made.prices["date"]).tolist() == expected["date"].tolist()


def test_a_fault_in_a_later_piece_has_its_line(small_pieces):
    lines = TEXT.splitlines()
    assert "p.csv:3602: close is 'x'" in refusal(read("p.csv", TEXT + "A0,2012-01-03,x\n").build)
    message = refusal(read("p.csv", TEXT + lines[1].rpartition(",")[0] + ",1\n").build)
    assert "p.csv:3602: A0 has two different rows for 2010-01-04: this one (close 1) and line 2 " in message


def test_a_packed_file_is_refused_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(limits, "ANY_PACKING", limits.MB)
    packed = gzip.compress(b"2021-03-01,1\n" * 400_000, 6) * 1000
    assert "unpacks to over 100 times its size" in refusal(read("p.csv.gz", packed).build)
    pq.write_table(pa.table({"close": pa.repeat(1, 2_000_000)}), content := io.BytesIO())
    assert "unpacks to over 100 times its size" in refusal(read("p.parquet", content.getvalue()).build)


def workbook(**cells):
    book = openpyxl.Workbook()
    for place, value in cells.items():
        book.active[place] = value
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_a_workbook_past_the_limits_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 1000)
    for stray in ("Z900", "CQ1000000"):
        assert "has over 1,000 cells" in refusal(read("p.xlsx", workbook(A1="date", **{stray: 1})).build)
    for cell, count, message in ((b"<c><v>1</v></c>", 1001, "1,000 cells"), (b'<c t="s"><v>0</v></c>', 900, "2 GB")):
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as book:
            book.writestr("xl/sharedStrings.xml", b"<si>" + b"x" * 3_000_000 + b"</si>")
            book.writestr("xl/worksheets/sheet1.xml", cell * count)
        assert f"over {message}" in refusal(read("p.xlsx", content.getvalue()).build)


def test_a_date_that_no_study_reaches_is_refused_by_line():
    message = refusal(lambda: study(TEXT, folds={"first_test": "9999-01-01"}).check())
    assert "folds.first_test: 9999-01-01 is not between 1800 and 2199" in message
