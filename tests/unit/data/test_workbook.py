"""Workbooks, as people keep their questions in them."""

import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from evalplane.api.errors import InputError
from evalplane.data import workbook
from evalplane.data.rows import read_table
from tests.support.workbooks import Formula, Shown, write_workbook

COLUMNS = ("question", "expected")
HEADER = ["Question", "Expected"]


@pytest.fixture
def read(tmp_path):
    def table(rows=None, sheet=None, **sheets):
        return read_table(write_workbook(tmp_path / "a.xlsx", rows, **sheets), COLUMNS, "a.xlsx", sheet=sheet)

    return table


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (47, "47"),
        (47.0, "47"),
        (0.1 + 0.2, "0.3"),
        (1234567890123, "1234567890123"),
        (Shown(1234.5, "$#,##0.00"), "1234.5"),
        (Shown(0.07, "0%"), "7%"),
        (Shown(0.075, "0.0%_);[Red](0.0%)"), "7.5%"),
        (Shown(7, '0"%"'), "7%"),
        (0.00001, "0.00001"),
        (6.022e23, "6.022e+23"),
        (Shown(501, "00000"), "00501"),
        (True, "TRUE"),
        (date(2026, 3, 1), "2026-03-01"),
        (datetime(2026, 3, 1, 9, 30), "2026-03-01 09:30:00"),
        (Formula("=40+7", 47), "47"),
        (Formula('="a"&"b"', "ab"), "ab"),
        ("=SUM(A1:A2)", "=SUM(A1:A2)"),
        (" #1: two\r\nlines ", " #1: two\nlines "),
        ("007", "007"),
    ],
)
def test_a_cell_becomes_the_text_that_it_stands_for(read, cell, text):
    assert read([HEADER, ["First?", "x"], ["Second?", cell], ["Third?", 3]]).rows[1:] == [
        {"question": "Second?", "expected": text},
        {"question": "Third?", "expected": "3"},
    ]


def test_titles_blank_rows_and_notes_beside_the_table_are_passed_over(read):
    table = read([["Support questions", "v2", "March"], [], [None, *HEADER], [], [None, "Why?"], [None] * 4 + ["Todo"]])
    assert (table.rows, table.place(0)) == ([{"question": "Why?", "expected": ""}], "a.xlsx, row 5")


def test_the_sheet_with_the_columns_is_read_and_two_such_need_a_choice(read):
    first, second = ([HEADER, [question, "x"]] for question in ("One?", "Two?"))
    assert read(Notes=[["Read me", "first"]], Data=first).place(0) == "a.xlsx, sheet Data, row 2"
    with pytest.raises(InputError, match=r"'Old' and 'New' could both hold the rows.*--sheet"):
        read(Old=first, New=second)
    assert read(Old=first, New=second, sheet="New").rows[0]["question"] == "Two?"
    with pytest.raises(InputError, match="no sheet 'Nwe'"):
        read(Old=first, New=second, sheet="Nwe")


def test_an_error_in_a_cell_is_refused_only_in_a_column_that_is_used(read):
    broken = Formula("=1/0", "#DIV/0!")
    assert read([[*HEADER, "Share"], ["Why?", "x", broken]]).rows[0]["Share"] == "#DIV/0!"
    with pytest.raises(InputError, match="row 2: 'expected' holds #DIV/0!, which is an error"):
        read([HEADER, ["Why?", broken]])


def test_a_formula_that_was_never_calculated_is_no_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    for row in (HEADER, ["Why?", "=40+7"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"row 2: 'expected' holds =40\+7, a formula with no stored result"):
        read_table(tmp_path / "a.xlsx", COLUMNS)


def test_a_workbook_that_unpacks_past_the_limit_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(workbook.MAX_UNPACKED_BYTES // 2**24 + 1):
            archive.writestr(f"xl/worksheets/sheet{number}.xml", bytes(2**24))
    with pytest.raises(InputError, match="unpacks to more than the limit of 256 MiB"):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize("content", [b"", b"question,expected\n", b"PK\x05\x06" + bytes(18)])
def test_what_is_no_workbook_is_named(tmp_path, content):
    (tmp_path / "a.xlsx").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.xlsx: it is not a workbook that can be read"):
        read_table(tmp_path / "a.xlsx")
