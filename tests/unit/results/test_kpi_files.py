"""The file of business figures, as spreadsheets save it."""

from datetime import date

import pytest

from evalplane.api.errors import InputError
from evalplane.results.importers.kpis import read_kpis

DAYS = (date(2026, 1, 5), date(2026, 1, 19))
SALES = {"sales": dict(zip(DAYS, (1200.5, 990), strict=True))}


@pytest.fixture
def read(tmp_path):
    def read(text, name="kpis.csv", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_kpis(tmp_path / name, **options)

    return read


def column(*cells, dates=None):
    dates = dates or [f"2026-01-{day + 1:02}" for day in range(len(cells))]
    return "Date;x\n" + "".join(f"{day};{cell}\n" for day, cell in zip(dates, cells, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "date,sales\r\n2026-01-05,1200.5\r\n2026-01-19,990",
        'Weekly sales\n\nDate,sales,\n,USD,\n1/5/2026,"$1,200.50",\n,,\n1/19/2026,$990.00,\nTotal,"$2,190.50",\n',
        "sep=;\nDatum;sales;note\n05.01.2026;1.200,5 €;new model\n19.01.2026;990 €;v2 is out\n",
        "sales\tWeek\tWeek ending\n1\u00a0200,5\t2\t46027\n990\t4\t46041\n",
        "sales,when\n990,19 Jan 2026\n1200.5,5 Jan 2026\n",
        "日期,sales\n2026年1月5日,１２００.５\n2026/1/19 0:00,9.9E+2\n",
        "date,KPI,Value\n2026-01-05T23:00:00Z,sales,1200.5\n2026-01-19T23:00:00Z,sales,990\n",
        "date,sales,unused\n20260105,1200.5,\n20260112,#DIV/0!,\n20260113,n/a,\n20260119,990,\n",
    ],
)
def test_one_table_in_many_forms(read, text):
    assert read(text) == SALES


def test_excels_unicode_text_and_json_lines(read):
    assert read("date\tsales\n5-Jan-26\t1200.5\n19-Jan-26\t990\n", "k.tsv", "utf-16") == SALES
    assert read('{"date": "2026-01-05", "sales": 1200.5}\n{"date": 46041, "sales": 990}', "k.jsonl") == SALES


@pytest.mark.parametrize(
    ("written", "day"),
    [
        ("2026-02", date(2026, 2, 28)),
        ("02/2026", date(2026, 2, 28)),
        ("February 2026", date(2026, 2, 28)),
        ("Feb-26", date(2026, 2, 28)),
        ("2026-Q1", date(2026, 3, 31)),
        ("Q4 2026", date(2026, 12, 31)),
        ("Monday, January 5, 2026", date(2026, 1, 5)),
        ("30-Sept-26", date(2026, 9, 30)),
        ("2026-W02", date(2026, 1, 11)),
        ("Jan 5, 2026", date(2026, 1, 5)),
        ("1/31/26 2:00 PM", date(2026, 1, 31)),
        ("03/03/2026", date(2026, 3, 3)),
    ],
)
def test_a_month_or_a_week_stands_for_its_last_day_and_a_clear_date_needs_no_option(read, written, day):
    assert read(column(1, dates=[written])) == {"x": {day: 1}}


def test_an_ambiguous_date_says_how_to_settle_it(read):
    text = column(1, 2, dates=["01/01/2026", "01/02/2026"])
    with pytest.raises(InputError) as refused:
        read(text)
    assert refused.value.message.endswith(
        "kpis.csv, line 3: the date 01/02/2026 may be 1 February 2026 (dmy) or 2 January 2026 (mdy). "
        "Say which with --date-order dmy or mdy, or write dates as 2026-01-31."
    )
    assert max(read(text, date_order="dmy")["x"]) == date(2026, 2, 1)
    assert max(read(text, date_order="mdy")["x"]) == date(2026, 1, 2)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (("(1,200.00)", "−3", "4-", "+.5"), [-1200, -3, -4, 0.5]),
        (("3,1 %", "-0,5%"), [0.031, -0.005]),
        (("1,234", "1,234,567"), [1234, 1234567]),
        (("1,234", "0,125"), [1.234, 0.125]),
        (("1'234.5", "12,34,567.5"), [1234.5, 1234567.5]),
        (("3 man-days", "4 man-days"), [3, 4]),
    ],
)
def test_a_column_tells_how_its_numbers_are_written(read, cells, values):
    assert list(read(column(*cells))["x"].values()) == pytest.approx(values)


def test_an_ambiguous_number_is_settled_by_another_column_or_an_option(read):
    with pytest.raises(InputError, match=r"line 3: x: 1,200 may be 1200 or 1.2. Say which with --decimal point"):
        read(column("990", "1,200"))
    assert list(read(column("990", "1,200"), decimal="comma")["x"].values()) == [990, 1.2]
    assert list(read(column("990;0.5", "1,200;0.25").replace(";x", ";x;y"))["x"].values()) == [990, 1200]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column(1, 2, dates=["13/01/2026", "01/14/2026"]), "line 3: '01/14/2026' is not in the order of those above"),
        (column(1, 2, dates=["2026-02-28", "2026-02-30"]), "line 3: '2026-02-30' is not a date"),
        (column(1, 2, dates=["2026-02-28", ""]), "line 3: '' is not a date"),
        (column(1, dates=["26-Jan"]), "line 2: '26-Jan' is not a date"),
        (column(1, 2, dates=["2026-01-05", "5 Jan 2026"]), "line 3: x for 2026-01-05 is also at .*line 2"),
        (column("990", "1.2k"), "line 3: x: '1.2k' is not in the unit of '990'"),
        (column("about 9", 8, 7), "line 2: x: 'about 9' is not in the unit of '8'"),
        (column("1.5", "2,5"), "line 3: x: 2,5 is no number with a decimal point"),
        (column(1, 2, "inf"), "line 4: x: 'inf' is not a number"),
        (column(1, 2, "1e999"), "line 4: x: '1e999' is not a number"),
        (column("good", "bad"), "no column of numbers beside 'date'"),
        ("revenue,users\n45000,3\n46000,4\n", "no column of dates"),
        ("date,x\n", "it has no rows"),
        ("date,x\nsoon,many\n", "no column of numbers"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_another_kind_of_workbook_is_to_be_saved_again(read):
    with pytest.raises(InputError, match="save the sheet as XLSX or as CSV"):
        read("PK", "kpis.ods")
