"""The scorers that check one thing of an answer, and prompts over a row's columns."""

import sys

import pytest

from evalplane.api.benchmark import Metric
from evalplane.api.errors import InputError
from evalplane.runners.functions import FunctionError, LoadedFunction, load_function
from evalplane.runners.judge.checks import chooses, is_close, matches
from evalplane.runners.judge.templates import PromptTemplate
from evalplane.runners.judge.text_metrics import contains


@pytest.mark.parametrize(
    ("answer", "reference", "found"),
    [
        ("Happy to help! It is 47 days.", "47 days", True),
        ("It is 147 days.", "47 days", False),
        ("It is -47.", "47", False),
        ("**PARIS**, of course", "Paris", True),
        ("Paris's streets", "Paris", True),
        ("Plan A is best", "Plan A", True),
        ("It costs 1,000 euros", "1000", True),
        ("首都是北京。", "北京", True),
        ("", "47", False),
    ],
)
def test_contains_looks_for_whole_tokens(answer, reference, found):
    assert contains(answer, reference) is found


@pytest.mark.parametrize(
    ("answer", "reference", "settings", "close"),
    [
        ("3 boxes of 400 make $1,200.00.", "1200", {}, True),
        ("It is 1200, for 3 boxes", "1200", {}, False),
        ("0.4", "0.3", {"tolerance": 0.1}, True),
        ("0.41", "0.3", {"tolerance": 0.1}, False),
        ("about −101", "-100", {"relativeTolerance": 0.01}, True),
        ("101", "-100", {"relativeTolerance": 0.01}, False),
        ("1/2", "0.5", {}, True),
        ("1.5e3", "1,500 kg", {}, True),
        ("5-7", "7", {}, True),
        ("答案是42。", "42", {}, True),
        ("No idea", "0", {}, False),
    ],
)
def test_the_last_number_is_compared_exactly_or_within_a_tolerance(answer, reference, settings, close):
    assert is_close(Metric(key="number", **settings), answer, reference) is close


@pytest.mark.parametrize(
    ("labels", "answer", "reference", "right"),
    [
        ("ABCD", "b", "B", True),
        ("ABCD", "(B) Paris", "B", True),
        ("ABCD", "A city is meant, so the answer is B.", "B", True),
        ("ABCD", "A city is meant, so the answer is B.", "A", False),
        ("ABCD", "**Answer:** C", "C", True),
        ("ABCD", "The answer is a city", "A", False),
        ("ABCD", "A or B", "A", False),
        (["spam", "not spam"], "This is not spam.", "not spam", True),
        (["spam", "not spam"], "This is not spam.", "spam", False),
        (["yes", "no"], "Yes and no.", "yes", False),
        (["yes", "no"], "YES!", "Yes", True),
        (["yes", "no"], "I know nothing", "no", False),
    ],
)
def test_a_choice_is_one_letter_or_the_only_label_that_is_named(labels, answer, reference, right):
    assert chooses(list(labels), answer, reference) is right


def test_a_pattern_is_searched_for_and_a_broken_one_is_no_miss():
    assert (matches("Ticket T-42\n", r"T-\d+$"), matches("Ticket t-42", r"T-\d+")) == (True, False)
    with pytest.raises(ValueError, match="no regular expression"):
        matches("x", "(")


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("# Task: {{ Question }}\n{{country code}}", "# Task: Why {{n}}?\nNO"),
        ('{Question} Reply as {"n": 1} in \\boxed{n}. {n}', 'Why {{n}}? Reply as {"n": 1} in \\boxed{n}. 3'),
        ("{{prompt}} {n}{{gap}}", "Asked {n}"),
    ],
)
def test_a_template_changes_nothing_but_its_places(template, filled):
    row = {"Question": "Why {{n}}?", "Country Code": "NO", "n": 3, "gap": None}
    assert PromptTemplate(template).fill("Asked", row) == filled


def test_a_template_must_name_columns_that_exist():
    with pytest.raises(InputError, match="names no column"):
        PromptTemplate("Be brief.")
    with pytest.raises(InputError, match=r"a\.csv: it has no column 'Qestion'.*Did you mean 'Question'"):
        PromptTemplate("{{Qestion}}").check(["Question"], "a.csv")


@pytest.mark.parametrize("value", [None, "1", float("nan"), [1]])
def test_a_function_that_returns_no_number_gives_no_score(value):
    with pytest.raises(FunctionError, match=r"fn returned .* a score is a number"):
        LoadedFunction(lambda answer, row: value, "fn").score("x", {})


async def _leaves_later(question):
    sys.exit(3)


@pytest.mark.parametrize("function", [lambda question: sys.exit(3), _leaves_later])
def test_a_function_that_exits_is_an_error_and_ends_no_thread(function):
    for _ in range(2):
        with pytest.raises(FunctionError, match=r"sys\.exit\(3\), at test_checks\.py, line"):
            LoadedFunction(function, "chat").answer([{"role": "user", "content": "Why?"}])


def test_a_model_gets_messages_or_their_text_as_its_parameter_says():
    async def chat(messages):
        return messages[0]["role"]

    asked = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    assert LoadedFunction(chat, "chat").answer(asked) == "system"
    assert LoadedFunction(lambda text: text, "echo").answer(asked) == "Be brief.\n\nWhy?"


def test_an_error_has_the_users_own_line_and_not_a_librarys(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # and so puts the path back afterwards
    (tmp_path / "own_scorer.py").write_text("import json\n\ndef fn(answer, row):\n    return json.loads(answer)\n")
    with pytest.raises(FunctionError, match=r"fn raised JSONDecodeError: .*, at own_scorer\.py, line 4$"):
        load_function(tmp_path / "own_scorer.py", "fn").score("{", {})
    with pytest.raises(InputError, match=r"no function 'fun'\. Did you mean 'fn'"):
        load_function(tmp_path / "own_scorer.py", "fun")
    (tmp_path / "own_broken.py").write_text("\nimport not_installed\n")
    with pytest.raises(InputError, match=r"importing it raised ModuleNotFoundError.*own_broken\.py, line 2"):
        load_function(tmp_path / "own_broken.py", "fn")
