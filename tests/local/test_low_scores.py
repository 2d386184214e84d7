"""What a run says and spends when its answers are missing, or its judge is out of order."""

import json

import pytest

from evalplane.api.judge import JudgeSpec
from evalplane.models.judge.openai import OpenAICompatible
from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.judging import JudgeServer, judge_pack, result, values, write_rows

ROWS = [{"input": f"Say {number}"} for number in range(6)]


def thinks(*_):
    return {"content": None, "reasoning_content": "Let me see", "finish_reason": "length"}


def test_a_run_stops_when_its_first_answers_end_inside_their_reasoning(evalplane):
    with ScriptedServer(lambda *_: {"content": "<think>Let me see", "finish_reason": "length"}) as model:
        flags = ["run", evalplane.pack(limit=300), "-m", "m", "--endpoint", model.url, "--name", "r"]
        flags += ["--set=model.maxConcurrency=4"]
        failure = evalplane.json(*flags, status=3)["status"]["failure"]
        assert failure["reason"] == "NoAnswers" and "generation.maxTokens" in failure["message"]
        assert 20 <= len(model.log) <= 24

        shown = evalplane(*flags, "--set=allowUnanswered=true", "--summary=s.md", "--junit=j.xml").stdout
        assert 300 <= len(model.log) <= 305
    for text in (" ".join(shown.split()), *((evalplane.folder / name).read_text() for name in ("s.md", "j.xml"))):
        assert "300 of 300 answers were truncated at 64 tokens while still reasoning" in text


def test_a_judge_is_not_paid_to_read_answers_that_were_cut_off_before_they_began(evalplane):
    with ScriptedServer(thinks) as model, JudgeServer() as judge:
        run = evalplane.json("run", judge_pack(evalplane, ROWS), "-m", "m", "--endpoint", model.url, *judge.flags)
    assert (values(run), judge.log, result(run)["doubtful"]) == ({"score": 0.25}, [], True)  # The worst grade.


@pytest.mark.slow
def test_the_judge_is_tried_before_the_model_is_asked(evalplane):
    with ScriptedServer(lambda *_: "Yes.") as model, JudgeServer(api_key="its-key") as judge:
        flags = ["run", judge_pack(evalplane, ROWS), "-m", "m", "--revision=1", "--endpoint", model.url, *judge.flags]
        failure = evalplane.json(*flags, status=None)["status"]["failure"]
        assert (failure["reason"], model.log) == ("JudgeFailed", [])
        assert "API key" in failure["message"]

        judge.set(api_key="")
        judge.reset()
        scored = evalplane.json(*flags)
        assert len(judge.log) == len(ROWS)

        judge.set(api_key="its-key")  # With every answer and verdict stored, the judge is not needed.
        assert values(evalplane.json(*flags)) == values(scored)


@pytest.mark.slow
def test_gsm8k_answers_in_bold_keep_the_stock_scores_and_get_a_warning(evalplane, tmp_path):
    needs.module("lm_eval")
    rows = map(json.loads, needs.data("gsm8k/test.jsonl").read_text().splitlines()[:6])
    answers = [{"answer": f"The answer is **{row['answer'].rpartition('#### ')[2]}**."} for row in rows]
    recorded = write_rows(tmp_path / "bold.jsonl", answers)
    run = evalplane.json("run", "gsm8k", "--recorded", recorded, "--limit", 6, "--data-dir", needs.data())
    assert list(values(run).values()) == [0, 1]
    (warning,) = result(run)["warnings"]
    assert "6 of 6 answers are unparsed" in warning and "exact_match_flexible is 100.0%" in warning


@pytest.mark.parametrize(
    ("server", "path", "unusable"),
    [
        ({"model": "judge,other"}, "/v1", False),
        ({"model": "models/judge,other"}, "/v1", False),
        ({"model": "weights.gguf"}, "/v1", False),
        ({"model": "judge", "api_key": "another"}, "/v1", True),
        ({"model": "judges"}, "/v1", True),
        ({"model": "one,other"}, "/v1", True),
        ({"model": "judge"}, "", True),
    ],
)
async def test_the_list_of_models_shows_a_wrong_key_name_or_address_for_free(server, path, unusable):
    with JudgeServer(**server) as judge:
        spec = JudgeSpec(model="judge", endpoint=judge.url.removesuffix("/v1") + path)
        assert await OpenAICompatible(spec, "the-key").looks_unusable() == unusable
        assert judge.log == []
