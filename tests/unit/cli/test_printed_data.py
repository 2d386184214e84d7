"""JSON and YAML output holds any text, and none of it steers the terminal."""

import json

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from evalplane.views.console import OutputFormat, print_data

STEERING = "\x1b\x7f\x85\x9b\u2028\u2029\u202e\u2066"
READERS = {OutputFormat.JSON: json.loads, OutputFormat.JSONL: json.loads, OutputFormat.YAML: yaml.safe_load}


def printed(data, form):
    with CliRunner().isolation() as (stdout, *_):
        print_data(data, form)
        print(end="", flush=True)
        return stdout.getvalue().decode()


@pytest.mark.parametrize("form", READERS)
@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(text=st.text(alphabet=STEERING + "\\\"' \n\t#:a答"))
@example(text="word \u202e" * 40)
@example(text="half of a pair: \ud83d")
def test_controls_are_escaped_and_read_back_as_they_were(form, text):
    data = {text: [text, {"answer": f"one\n{text}"}]}

    output = printed(data, form)

    assert not set(STEERING) & set(output)
    assert READERS[form](output) == data


@pytest.mark.parametrize("form", READERS)
def test_other_scripts_stay_readable(form):
    assert "答案 שלום" in printed({"answer": "答案 שלום\u202e"}, form)
