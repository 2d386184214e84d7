import csv
import io
import json

import numpy as np
import pytest

from evalplane.api.answers import Generate, Question
from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.data import RecordedColumns, RecordedSpec
from evalplane.api.errors import InputError
from evalplane.api.samples import Sample
from evalplane.data.csv_writer import csv_text
from evalplane.results.sample_fields import flat
from evalplane.results.samples import SampleRow
from evalplane.runners.contract import Workspace
from evalplane.runners.recorded.model import RecordedModel

PASSAGES = ['It\'s 北京,\nsaid "he"', "a 'b' c\\", "x" * 90]
ASKED = {"role": "user", "content": "q"}
CALL = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}
SAID = {"role": "assistant", "content": "Done"}
TRACE = [ASKED, CALL, {"role": "tool", "content": "ok"}, SAID]


@pytest.fixture
def replies(tmp_path):
    def read(rows, prompts=None, name="said.jsonl", runner="judge", usual=None, **recorded):
        text = io.StringIO()
        if name.endswith(".csv"):
            csv.writer(text).writerows([rows[0], *(row.values() for row in rows)])
        else:
            text.writelines(f"{json.dumps(row)}\n" for row in rows)
        (tmp_path / name).write_text(text.getvalue())
        spec = BenchmarkSpec.model_construct(runner=runner, suites=["s"], recorded=usual)
        model = RecordedModel(RecordedSpec(path=name, **recorded), Workspace("bench", spec, tmp_path, tmp_path))
        prompts = prompts or ["q"] * len(rows)
        questions = [
            Question(Generate([{"role": "system", "content": "Be brief"}, ASKED | {"content": text}], 9), f"s/{n}")
            for n, text in enumerate(prompts)
        ]
        return [reply for _, reply in model.ask(questions)]

    return read


@pytest.mark.parametrize(
    ("cell", "contexts"),
    [
        (json.dumps(PASSAGES), PASSAGES),
        (str(PASSAGES), PASSAGES),
        (str(np.array(PASSAGES, dtype=object)), PASSAGES),
        (str([{"page_content": "a", "score": 1}, {"text": "b"}]), ["a", "b"]),
        ("[1] A cited passage", ["[1] A cited passage"]),
        ("[]", []),
        ("", None),
    ],
)
def test_a_csv_cell_holds_passages_as_json_or_pandas_writes_them(replies, cell, contexts):
    [answer] = replies([{"user_input": "q", "Retrieved Contexts": cell, "response": "r"}], name="said.csv")
    assert (answer.text, answer.contexts) == ("r", contexts)


@pytest.mark.parametrize(
    "row", [{"contexts": "['a', 'cut o"}, {"contexts": "['a', ..., 'z']"}, {"contexts": [3]}, {"trace": "id-17"}]
)
def test_an_unreadable_column_is_named_where_it_is_needed_and_ignored_elsewhere(replies, row):
    with pytest.raises(InputError, match=rf"said.jsonl, line 1: '{min(row)}' cannot be read"):
        replies([row | {"answer": "a"}])
    [answer] = replies([row | {"answer": "a"}], runner="lm-eval")
    assert (answer.text, answer.contexts, answer.trace) == ("a", None, None)


@pytest.mark.parametrize("column", ["trace", "messages"])
@pytest.mark.parametrize("name", ["said.jsonl", "said.csv"])
def test_a_trace_gives_the_answer_unless_a_column_does(replies, column, name):
    traces = [TRACE, [ASKED, SAID], [ASKED, CALL]]
    *answers, silent = replies([{column: trace} for trace in [*traces, [ASKED]]], name=name)
    assert [(answer.text, answer.trace) for answer in answers] == list(zip(["Done", "Done", ""], traces, strict=True))
    assert silent.reason == "AnswerMissing"
    [answer] = replies([{column: TRACE, "output": "Own"}], name=name)
    assert (answer.text, answer.trace) == ("Own", TRACE)


def test_messages_that_are_a_prompt_are_no_trace(replies):
    assert replies([{"messages": [ASKED, SAID], "answer": "a"}])[0].trace is None
    with pytest.raises(InputError, match="no answer column"):
        replies([{"messages": [ASKED]}])


@pytest.mark.parametrize("column", ["prompt", "user_input", "question"])
@pytest.mark.parametrize("match", [None, "prompt"])
def test_rows_meet_samples_by_their_question_in_any_order(replies, column, match):
    rows = [{column: "two", "answer": "2"}, {column: "one", "answer": "1"}]
    first, second, third = replies(rows, ["one", "two", "three"], match=match)
    assert (first.text, second.text) == ("1", "2")
    assert "no row for s/2, by prompt" in third.message


def test_repeated_questions_and_parts_of_prompts_are_matched_in_order(replies):
    rows = [{"user_input": "q", "response": text} for text in "ab"]
    assert [answer.text for answer in replies(rows)] == ["a", "b"]
    assert [answer.text for answer in replies(rows, ["Say q", "Sing q"])] == ["a", "b"]
    with pytest.raises(InputError, match="its question is not that of s/1"):
        replies(rows, ["q", "other"])


@pytest.mark.parametrize("name", ["said.jsonl", "said.csv"])
def test_a_benchmark_names_the_columns_of_its_authors_files(replies, name):
    def texts(rows, **recorded):
        usual = RecordedColumns(answer_field="output", id_field="problem")
        return [answer.text for answer in replies(rows, name=name, runner="lm-eval", usual=usual, **recorded)]

    rows = [{"problem": n, "prompt": "reworded", "answer": f"key {n}", "output": f"said {n}"} for n in (1, 0)]
    assert texts(rows) == ["said 0", "said 1"]
    assert texts(rows, answer_field="answer") == ["key 0", "key 1"]
    assert texts(rows, match="order") == ["said 1", "said 0"]
    assert texts([{"id": n, "problem": "text", "answer": f"own {n}"} for n in (1, 0)]) == ["own 0", "own 1"]


@pytest.mark.parametrize(
    ("row", "kept"),
    [
        ({"thumbs": "down", "stars": 0, "note": ""}, {"thumbs": "down", "stars": 0, "team": "own"}),
        ({"team": "recorded"}, {"team": "own"}),
        ({"benchmark": "bench", "scores": {}, "columns": {"thumbs": "up"}}, {"thumbs": "up", "team": "own"}),
    ],
)
def test_a_rows_other_columns_stay_with_the_sample(tmp_path, row, kept):
    (tmp_path / "said.jsonl").write_text(json.dumps({"id": "0", "answer": "a"} | row))
    spec = BenchmarkSpec.model_construct(runner="lm-eval", suites=["s"])
    model = RecordedModel(RecordedSpec(path="said.jsonl"), Workspace("bench", spec, tmp_path, tmp_path))
    list(model.ask([Question(Generate("q", 9), "s/0")]))
    assert model.with_columns(Sample(id="s/0", columns={"team": "own"})).columns == kept
    assert model.with_columns(Sample(id="s/1")).columns is None


def test_samples_that_were_written_as_csv_load_as_they_were(tmp_path):
    said = {"s/0": "=2", "s/1": "-1; +1"}
    rows = [SampleRow("bench", Sample(id=key, answer=text, columns={"team": key}), 1.0) for key, text in said.items()]
    (tmp_path / "said.csv").write_text(csv_text(list(map(flat, rows))))
    spec = BenchmarkSpec.model_construct(runner="lm-eval", suites=["s"])
    model = RecordedModel(RecordedSpec(path="said.csv"), Workspace("bench", spec, tmp_path, tmp_path))
    replies = model.ask([Question(Generate("q", 9), key) for key in said])
    assert [reply.text for _, reply in replies] == list(said.values())
