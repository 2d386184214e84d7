"""Workbooks as a spreadsheet program saves them. Unlike openpyxl, this writer stores a formula's result."""

from datetime import date
from typing import NamedTuple

import xlsxwriter


class Formula(NamedTuple):
    text: str
    result: object


class Shown(NamedTuple):
    value: object
    number_format: str


def write_workbook(path, rows=None, **sheets):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
        for name, its in (sheets or {"Sheet1": rows}).items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(its):
                for column, cell in enumerate(row):
                    cell = Shown(cell, "d mmm yyyy") if isinstance(cell, date) else cell
                    if isinstance(cell, Formula):
                        sheet.write_formula(number, column, cell.text, None, cell.result)
                    elif isinstance(cell, Shown):
                        sheet.write(number, column, cell.value, book.add_format({"num_format": cell.number_format}))
                    else:
                        sheet.write(number, column, cell)
    return path
