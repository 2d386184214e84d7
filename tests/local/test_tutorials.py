"""The commands of the README and the tutorials work, and print what the pages show."""

import json

import pytest

from evalplane.testing import ScriptedServer
from tests.support import needs, small_model
from tests.support.tutorials import follow

WITH_A_MODEL = pytest.mark.parametrize(("page", "commands"), [("README.md", 2), ("docs/start/first-evaluation.md", 2)])
MISTAKES = {"yellow": "red", "Mercury": "Venus", "nitrogen": "oxygen", "June": "October", "swam": "swim"}


@pytest.fixture(autouse=True)
def _harness():
    needs.module("lm_eval")


def like_the_small_model(prompt, _body):
    rows = map(json.loads, (needs.ROOT / "examples/packs/everyday-facts/questions.jsonl").read_text().splitlines())
    [answer] = (row["answer"] for row in rows if row["question"] in prompt)
    return MISTAKES.get(answer, answer)


@WITH_A_MODEL
def test_a_first_evaluation_with_a_scripted_model(page, commands, tmp_path):
    with ScriptedServer(like_the_small_model) as server:
        option = f"-m {small_model.NAME}"
        assert (
            follow(page, tmp_path, lambda line: line.replace(option, f"{option} --endpoint {server.url}")) == commands
        )


@pytest.mark.slow
@WITH_A_MODEL
def test_a_first_evaluation_with_the_real_model(page, commands, tmp_path):
    small_model.folder()
    assert follow(page, tmp_path) == commands


def test_your_own_questions(tmp_path):
    assert follow("docs/start/own-questions.md", tmp_path) == 3


def test_a_first_gate(tmp_path):
    assert follow("docs/start/first-gate.md", tmp_path) == 3
    assert "the launch bar" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize("session", ["$ echo one\ntwo\n", "$ false\n", "$ true\n$ echo $?\n1\n"])
def test_a_page_that_shows_another_output_or_exit_status_fails(session, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```console\n{session}```\n")
    with pytest.raises(AssertionError):
        follow(page, tmp_path)
