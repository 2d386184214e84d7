import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalplane.api.data import DataSource
from evalplane.api.errors import InputError, Reason
from evalplane.data.rows import read_table
from evalplane.data.sources import locate
from tests.support import needs
from tests.support.harness import workspace

ROWS = [{"question": "1,5; or 2?", "answer": "007"}, {"question": 'Café "二"\nnext', "answer": "None"}]
CSV = 'question,answer\n"1,5; or 2?",007\n"Café ""二""\nnext",None\n'
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
SEMICOLONS = 'question;answer\n"1,5; or 2?";007\n"Café ""二""\nnext";None\n'


def read(tmp_path, name, content, expected=("question", "answer")):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, expected, name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("name", "text"), [("a.csv", CSV), ("a.jsonl", LINES), ("a.json", json.dumps(ROWS, indent=1))])
def test_files_read_the_same_however_they_were_saved(tmp_path, name, text, newline, encoding):
    assert read(tmp_path, name, text.replace("\n", newline).encode(encoding)).rows == ROWS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", SEMICOLONS),
        ("a.csv", f"sep=;\n{SEMICOLONS}"),
        ("a.csv", f"Our questions, answers, and more\nExported:;today\n;\n\n{SEMICOLONS};\n\n"),
        ("a.CSV", CSV.replace("question,answer", " Question , ANSWER")),
        ("a.csv", CSV.replace(",007\n", ",007\nquestion,answer\n")),
        ("a.csv", ',question,answer,\n0,"1,5; or 2?",007,\n1,"Café ""二""\nnext",None,\n'),
        ("a.tsv", 'question\tanswer\n1,5; or 2?\t007\n"Café ""二""\nnext"\tNone'),
        ("a.jsonl", "\n" + LINES.replace("\n", "\n  \n")),
        ("a.jsonl", json.dumps(ROWS)),
        ("a.json", LINES),
        ("a.json", json.dumps({"data": ROWS})),
        ("a.json", json.dumps({"version": 2, "rows": ROWS}, indent=2)),
    ],
)
def test_the_layouts_that_people_use_give_the_same_rows(tmp_path, name, text):
    assert read(tmp_path, name, text).rows == ROWS


def test_a_title_is_skipped_when_no_column_is_expected(tmp_path):
    assert read(tmp_path, "a.csv", f"Our questions;\n{SEMICOLONS}", expected=()).rows == ROWS


def test_one_row_that_holds_a_list_stays_one_row(tmp_path):
    row = {"id": 1, "messages": [{"role": "user"}]}
    assert read(tmp_path, "a.jsonl", json.dumps(row) + "\n").rows == [row]


def test_parquet_keeps_its_types(tmp_path):
    needs.module("pyarrow")
    import pyarrow.parquet

    rows = [{"question": "a", "choices": ["x", "y"], "answer": 1}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").rows == rows


def test_rows_know_their_lines(tmp_path):
    assert read(tmp_path, "a.csv", f"Title\n\n{CSV}\nx,y\n").numbers == [4, 5, 8]
    assert read(tmp_path, "a.json", json.dumps(ROWS, indent=1)).place(1) == "a.json, line 6"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", LINES + '{"question": "x"\n' + LINES, "a.jsonl, line 3: not valid JSON"),
        ("a.jsonl", LINES + "7\n", "line 3: each row is an object"),
        ("a.jsonl", LINES + '{"a": 1, "a": 2}\n', "line 3: 'a' is given twice"),
        ("a.jsonl", '{"a": "\\ud83d"}\n', "line 1: it holds half of a character"),
        ("a.json", json.dumps(ROWS)[:-1], "ends before its closing"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.csv", CSV + "a,b,c\n", "line 5: the header has 2 columns and this row has 3"),
        ("a.csv", CSV + "Total\n", "line 5: the header has 2 columns and this row has 1"),
        ("a.csv", CSV + '"open,b\nc,d\n', "line 5: not valid CSV"),
        ("a.csv", "question,Answer,answer\na,b,c\n", "line 1: two columns are named 'answer'"),
        ("a.csv", "question,answer\n", "it has no rows"),
        ("a.csv", "", "it has no rows"),
        ("a.csv", "question,answer\nCafé,x\n".encode("cp1252"), "Save it as UTF-8"),
        ("a.parquet", "text", "Parquet"),
        ("a.docx", "text", "does not tell the format"),
    ],
)
def test_a_bad_file_is_refused_by_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as raised:
        read(tmp_path, name, content)
    assert raised.value.reason is Reason.INVALID_DATA


@given(rows=st.lists(st.fixed_dictionaries({"question": st.text(), "answer": st.integers()}), min_size=1))
def test_any_json_lines_read_back(tmp_path_factory, rows):
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    assert read(tmp_path_factory.mktemp("rows"), "a.jsonl", text).rows == rows


@pytest.mark.parametrize(
    ("source", "path"),
    [
        ({"configMap": {"name": "team", "key": "a.csv"}}, "configmap/team/a.csv"),
        ({"pvc": {"name": "disk", "path": "/sets/a.csv"}}, "pvc/disk/sets/a.csv"),
        ({"path": "pvc/disk"}, "pvc/disk"),
    ],
)
def test_a_source_is_found_where_it_is_mounted_or_mirrored(tmp_path, source, path):
    root = workspace(tmp_path, {"configmap/team/a.csv": CSV, "pvc/disk/sets/a.csv": CSV}).files
    assert locate(DataSource.model_validate(source), workspace(tmp_path, data_dir=root, inputs=root)) == root / path


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"path": "rows.cvs"}, "rows.cvs: not found .* Did you mean 'rows.csv'"),
        ({"path": "rows.csv", "sha256": "0" * 64}, "its sha256 is"),
        ({"pvc": {"name": "disk", "path": "../other/a.csv"}}, "inside the volume"),
        ({"configMap": {"name": "team", "key": "a.csv"}}, "ConfigMap team, key a.csv: not found"),
    ],
)
def test_a_source_that_is_missing_or_changed_is_named(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        locate(DataSource.model_validate(source), workspace(tmp_path, {"rows.csv": CSV}, inputs=tmp_path))


def test_an_old_kind_of_workbook_is_to_be_saved_again(tmp_path):
    with pytest.raises(InputError, match=r"a\.xls: .*save the sheet as XLSX or as CSV"):
        read(tmp_path, "a.xls", b"PK")


def test_a_very_wide_file_is_read_and_its_repeated_column_found(tmp_path):
    header = ",".join(f"c{n}" for n in range(30_000))
    assert len(read(tmp_path, "a.csv", f"{header}\n{header.upper()}\n").columns()) == 30_000
    with pytest.raises(InputError, match="two columns are named 'c29999'"):
        read(tmp_path, "a.csv", f"{header},C29999\n")


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("a.csv", "id\n1.0\n20.0\n", ["1", "20"]),
        ("a.jsonl", '{"id": 1.0}\n{"id": null}', [1, None]),
        ("a.csv", "id\n1.0\n1.1\n", ["1.0", "1.1"]),
        ("a.csv", "id\n007\n8\n", ["007", "8"]),
    ],
)
def test_whole_ids_lose_the_fraction_that_pandas_gave_them(tmp_path, name, text, ids):
    assert [repr(row["id"]) for row in read(tmp_path, name, text, ["id"]).rows] == list(map(repr, ids))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Größe,Köln", "cp1252"),
        ("首都是哪里,北京", "gbk"),
        ("日本の首都,東京", "shift_jis"),
        ("Столица,Москва", "cp1251"),
    ],
)
@pytest.mark.parametrize("end", ["", "\n"])
def test_an_older_encoding_is_read_when_named_and_never_guessed(tmp_path, text, encoding, end):
    with pytest.raises(InputError, match=r"not UTF-8 or UTF-16 text.*--encoding or data\.encoding"):
        read(tmp_path, "a.csv", f"question,answer\n{text}{end}".encode(encoding))
    assert [",".join(row.values()) for row in read_table(tmp_path / "a.csv", encoding=encoding).rows] == [text]


@pytest.mark.parametrize(("encoding", "message"), [("ascii", "not ascii text"), ("hex", "'hex' is no text encoding")])
def test_a_wrong_encoding_is_refused(tmp_path, encoding, message):
    read(tmp_path, "a.csv", CSV)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "a.csv", encoding=encoding)


@pytest.mark.parametrize("text", [",passed\n0,True\n1,ERROR\n", "test,passed\n0,True\n1,ERROR\n"])
def test_a_row_of_data_is_not_taken_for_the_header(tmp_path, text):
    assert [row["passed"] for row in read(tmp_path, "a.csv", text, ["id", "error"]).rows] == ["True", "ERROR"]
