"""IFEval through the command, on GPT-4's recorded answers."""

import json
import shutil
import zipfile

import pytest

from evalplane.runners.lmeval import load
from tests.support import needs, punkt
from tests.support.harness import run, workspace

ANSWERS = "ifeval/input_response_data_gpt4_20231107_145030.jsonl"
# They ask for counts of "#" and "!". The checker, Google's and lm-eval's alike, counts a random letter instead.
RANDOM = {1122, 1129}


def rows(name):
    with needs.data(name).open() as lines:
        return [json.loads(line) for line in lines]


@pytest.fixture
def mirror(evalplane, tmp_path):
    """With the prompts, and with no punkt_tab in it or among NLTK's own folders."""
    needs.module("langdetect")
    (tmp_path / "mirror/ifeval").mkdir(parents=True)
    shutil.copy(needs.data("ifeval/input_data.jsonl"), tmp_path / "mirror/ifeval")
    evalplane.env |= {"HOME": str(tmp_path), "NLTK_DATA": str(tmp_path / "nltk")}
    return tmp_path / "mirror"


def score(evalplane, name, mirror, status=0):
    recorded = ["--recorded", needs.data(ANSWERS), "--set", "model.recorded.match=order"]
    return evalplane.json("run", "ifeval", "--name", name, *recorded, "--data-dir", mirror, status=status)


@pytest.mark.slow
def test_gpt4_gets_googles_verdicts_in_any_order_and_wherever_punkt_comes_from(evalplane, mirror, tmp_path):
    with zipfile.ZipFile(punkt.archive()) as archive:
        archive.extractall(tmp_path / "nltk/tokenizers")
    (result,) = score(evalplane, "run", mirror)["status"]["results"]
    (mirror / "nltk").mkdir()
    shutil.copy(punkt.archive(), mirror / "nltk")
    answers = {
        asked["prompt"]: said["response"]
        for asked, said in zip(rows("ifeval/input_data.jsonl"), rows(ANSWERS), strict=True)
    }

    evaluation = load(workspace(tmp_path, data_dir=mirror, suites=["ifeval"]))
    samples, scores = run(evaluation, lambda request: answers[request.prompt])

    for kind in "strict", "loose":
        ours = evaluation.tally.values[f"inst_level_{kind}_acc,none"]["ifeval"]
        googles = rows("ifeval/gpt4-verdicts.jsonl")
        assert {row["key"] for index, row in enumerate(googles) if ours[index][0] != row[kind]} <= RANDOM
    assert {metric["key"]: metric["value"] for metric in result["metrics"]} == scores
    assert {row["id"]: row["scores"] for row in evalplane.json("samples", "run")} == {s.id: s.scores for s in samples}
    assert [metric["value"] for metric in result["metrics"]] == [417 / 541, 698 / 834, 431 / 541, 714 / 834]


def test_a_mirror_without_punkt_says_how_to_get_it(evalplane, mirror):
    failure = score(evalplane, "run", mirror, status=2)["status"]["failure"]

    assert failure["reason"] == "DataUnavailable"
    assert "evalplane data fetch ifeval" in failure["message"]
    assert "NLTK_DATA" in failure["message"]
