"""Choosing and ordering samples, and writing them as CSV or into a data set."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalplane.api.errors import InputError
from evalplane.api.samples import Sample, SampleError
from evalplane.data.csv_writer import csv_text
from evalplane.data.delimited import read_delimited
from evalplane.data.rows import read_table
from evalplane.results.confidential import withheld
from evalplane.results.sample_fields import flat, narrow
from evalplane.results.samples import SampleRow
from evalplane.sdk.regression_set import append_samples


def row(name, question, score, category=None, **columns):
    scores = {} if score is None else {"contains": score, "a,b": 1 - score}
    error = SampleError(reason="AnswerMissing", message="timeout") if score is None else None
    prompt = [{"role": "user", "content": question}]
    sample = Sample(id=name, prompt=prompt, scores=scores, category=category, columns=columns, error=error)
    return SampleRow("bench", sample, score)


ROWS = [
    row("a", "A refund?", 0.25, "billing", thumbs="up", stars="10", paid="FALSE", metadata={"plan": "pro"}),
    row("b", "Where?", 1.0, "orders", thumbs="down", stars=9, **{"Ticket No": "007"}),
    row("c", "When?", None, "billing", stars="n/a", latency_ms=900),
    row("d", "How?", 0.25, paid=True, answer="own"),
]


def ids(**how):
    return "".join(ROWS[index].sample.id for index in narrow(ROWS, **how))


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ('score<0.5 or thumbs=="down"', "abd"),
        ("thumbs != 'down'", "acd"),
        ("thumbs == null and not error", "d"),
        ("stars > 9", "a"),
        ("-1 < stars <= 9", "b"),
        ("paid", "d"),
        ("paid == false", "a"),
        ('category in ["orders", "other"]', "b"),
        ('"refund" not in question', "bcd"),
        ('metadata.plan == "pro"', "a"),
        ('`Ticket No` == "007"', "b"),
        ('`Ticket No` == "7"', ""),
        ("contains == 1 and scores.`a,b` == 0", "b"),
        ("latency_ms > 500", "c"),
        ('columns.answer == "own" and answer != "`own`"', "d"),
    ],
)
def test_where(where, expected):
    assert ids(where=where) == expected


@pytest.mark.parametrize(
    ("where", "problem"),
    [
        ("thumb == 1", "no sample has a field 'thumb'. Did you mean 'thumbs'"),
        ("thumbs == down", "Put text in quotes"),
        ("thumbs=down", "cannot be read"),
        ("len(answer) > 1", "cannot be read"),
        ("-" * 1500 + "1", "cannot be read"),
        ("score<1 or " * 200, "longer than the limit"),
    ],
)
def test_a_bad_condition_is_refused(where, problem):
    with pytest.raises(InputError, match=problem):
        ids(where=where)


def test_sort_puts_missing_values_last_and_numbers_in_their_order():
    assert [ids(sort=sort) for sort in ("score", "-score", "stars", "score,-id")] == ["adbc", "badc", "bacd", "dabc"]
    assert ids(where="score < 1", sort="-id", limit=1) == "d"
    with pytest.raises(InputError, match="--sort: no sample has a field 'scor'"):
        ids(sort="scor")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("=+-@';\" \t\n,a1", max_size=8))
def test_no_text_is_a_formula_in_csv_and_each_is_read_back(text):
    written = csv_text([flat(row("a", text, 0.5, **{"=name": text}))])
    for cell in (cell for cells in csv.reader(io.StringIO(written)) for cell in cells):
        assert not cell.lstrip().startswith(("=", "+", "@")) and ";=" not in cell
    [read] = read_delimited(written, "file", ["question"]).rows
    assert (read["question"], read["=name"], read["score"]) == (text, text, "0.5")


def append(path, *samples, **how):
    return append_samples(path, [("prod", sample) for sample in samples], **how)


CHAT = [{"role": "system", "content": "At 9:00"}, {"role": "user", "content": "Where?"}]
HARD = Sample(id="rows/1", prompt=CHAT, answer="=No", category="orders", columns={"label": "bad", "team": "ops"})


@pytest.mark.parametrize("name", ["new/set.jsonl", "set.csv", "set.tsv"])
def test_a_question_is_added_once(tmp_path, name):
    path, sum_ = tmp_path / name, Sample(id="rows/2", prompt="=1+1, what is it?", target="2")
    assert append(path, HARD, sum_, HARD) == (2, 1)
    before = path.read_bytes()
    assert append(path, sum_, Sample(id="other", prompt=" WHERE?\n")) == (0, 2)
    assert path.read_bytes() == before
    first, second = ({key: cell for key, cell in each.items() if cell} for each in read_table(path).rows)
    assert first.pop("messages") in (CHAT, json.dumps(CHAT))
    others = {"source_label": "bad", "team": "ops", "previous_answer": "=No", "source": "prod rows/1"}
    assert first == {"category": "orders"} | others
    assert second == {"question": "=1+1, what is it?", "expected": "2", "source": "prod rows/2"}


def test_a_confidential_sample_is_refused(tmp_path):
    with pytest.raises(InputError, match="confidential"):
        append(tmp_path / "set.jsonl", withheld(HARD))


def test_a_spreadsheets_file_keeps_its_form(tmp_path):
    text = 'Support;;\r\n\r\nQuestion;Expected Answer;Team;\r\n"\'=Two\r\nlines";1,5;ops;\r\n;;\r\nWhy?;;'
    (path := tmp_path / "set.csv").write_bytes(text.encode("utf-8-sig"))
    assert append(path, Sample(id="1", prompt="why?"), HARD.model_copy(update={"target": "Here"})) == (1, 1)
    assert path.read_bytes().startswith("Support;;\r\n\r\nQuestion;Expected Answer;Team;;".encode("utf-8-sig"))
    rows = read_table(path, ["Question"]).rows
    assert [(each["Question"], each["Expected Answer"], each["Team"], each["previous_answer"]) for each in rows] == [
        *(("'=Two\nlines", "1,5", "ops", ""), ("Why?", "", "", ""), ("", "Here", "ops", "=No"))
    ]


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("set.xlsx", "", "ends in .csv"),
        ("set.jsonl", '[{"question": "a"}]', "cannot be added at its end"),
        ("set.jsonl", '{"question": "a"', "line 1: not valid JSON"),
        ("set.csv", "Frage,Antwort\na,b\n", "Name one with --input"),
    ],
)
def test_a_file_that_cannot_take_rows_is_left_as_it_was(tmp_path, name, text, problem):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=problem):
        append(path, HARD)
    assert (path.read_text(), list(tmp_path.iterdir())) == (text, [path])
