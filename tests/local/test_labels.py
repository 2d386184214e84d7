"""Labels, from the page's route to `samples` and `judge calibrate`."""

import json

import httpx
import pytest

from evalplane.api.errors import InputError
from evalplane.api.labels import LabelChoice
from evalplane.results.index import ResultsIndex
from evalplane.results.labels import give_label
from tests.support import readable
from tests.support.browser import served
from tests.support.in_process import invoke, invoke_json
from tests.support.judging import JudgeServer, verdict
from tests.support.showcase import Shelf, marks


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALPLANE_STORE", str(tmp_path / "store"))
    shelf = Shelf(tmp_path / "store")
    shelf.publish("secret", confidential=True)
    shelf.add("m", {"a": [*marks(3, 5), None], "secret": marks(1, 2)})
    return shelf


def label(shelf, id, given, by="ada", run="m", **fields):
    run, benchmark = shelf.runs[run], id.partition("/")[0]
    repeats = ResultsIndex(shelf.backend).samples(benchmark, run.metadata.uid).problems[id]
    give_label(shelf.backend, run, benchmark, repeats, LabelChoice(id=id, verdict=given, **fields), by)


def test_labels_choose_samples_for_a_regression_set(shelf, tmp_path):
    label(shelf, "a/0", "wrong", note="=Off by one")
    for id, verdicts in {"a/1": ("right", "wrong"), "a/2": ("right", "wrong", "wrong"), "a/3": ("right",)}.items():
        for by, given in zip(("ada", "bo", "cy"), verdicts, strict=False):
            label(shelf, id, given, by)
    label(shelf, "secret/0", "right", note="It quotes the question.")
    found = {each["id"]: each.get("columns", {}).get("labelled") for each in invoke_json("samples", "m", "-b", "a")}
    assert list(found.values()) == ["wrong", "disputed", "wrong", "right", None, None]
    assert "'=Off by one" in (exported := invoke("samples", "m", "-o", "csv"))
    assert "quotes the question" not in exported

    invoke("samples", "m", "--where", 'labelled == "wrong"', "--append-to", file := tmp_path / "regressions.jsonl")
    rows = list(map(json.loads, file.read_text().splitlines()))
    assert [(row["question"], row["expected"], row["labelled_by"]) for row in rows] == [
        ("0 + 0 =", "0", "ada"),
        ("2 + 2 =", "4", "ada, bo, cy"),
    ]


def test_a_label_says_nothing_of_another_answer(shelf):
    label(shelf, "a/0", "wrong")
    [stored] = shelf.backend.labels(run := shelf.runs["m"], "a")
    shelf.backend.put_label(run, "a", stored.model_copy(update={"answer_digest": "earlier"}))
    assert "labelled" not in invoke("samples", "m", "-o", "csv")


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ({"id": "a/9", "verdict": "right"}, "has no answer to 'a/9'"),
        ({"id": "a/5", "verdict": "right"}, "has no answer to 'a/5'"),
        ({"id": "a/0", "repeat": 1, "verdict": "right"}, "has no answer"),
        ({"id": "a/0", "verdict": "fine"}, "'fine' is not one of right, wrong"),
        ({"id": "a/0", "verdict": "right", "rubric": "tone"}, "not graded by a rubric 'tone'"),
        ({"id": "a/0", "verdict": "right", "note": "x" * 4001}, "note: String should have at most 4000"),
    ],
)
def test_a_bad_label_is_refused(shelf, body, problem):
    with served(shelf.backend) as url, httpx.Client(trust_env=False, verify=False) as client:
        reply = client.post(f"{url}api/results/a/u0/labels", json=body)
    assert (reply.status_code, problem in reply.text, shelf.backend.labels(shelf.runs["m"], "a")) == (400, True, [])


def test_only_the_server_says_who_labelled_and_only_json_from_its_own_origin_is_taken(shelf):
    choice = {"id": "a/0", "verdict": "right", "by": "someone else"}
    with served(shelf.backend) as url, httpx.Client(trust_env=False, verify=False) as client:
        route = f"{url}api/results/a/u0/labels"
        assert client.post(route, content=json.dumps(choice)).status_code == 415
        for origin in "null", "http://127.0.0.1", url + "x":
            assert client.post(route, json=choice, headers={"Origin": origin}).status_code == 403
        assert client.get(route).json()["labels"] == []
        assert client.post(route, json=choice, headers={"Origin": url.rstrip("/")}).json()["by"] != "someone else"


@pytest.mark.slow
def test_a_judge_is_calibrated_against_a_runs_labels(shelf, evalplane):
    readable.fill(shelf)
    for number, given in enumerate(("rude", "polite", "polite", "curt")):
        label(shelf, f"agent/{number}", given, run="tuned", rubric="tone")
    label(shelf, "agent/3", "polite", "bo", run="tuned", rubric="tone")
    label(shelf, "agent/0", "wrong", "cy", run="tuned")
    label(shelf, "secret/0", "right")
    with JudgeServer(lambda *_: verdict("polite")) as judge:
        flags = ["-m", "judge", "--endpoint", judge.url, "--store", shelf.store.location]
        for name, problem in {
            "base": "base has no labels",
            "m": "secret is confidential",
            "tuned": "-b agent --rubric tone; -b agent --rubric right-or-wrong",
            "labels.jsonl": "give a file of labelled rows",
        }.items():
            with pytest.raises(InputError, match=problem):
                invoke("judge", "calibrate", name, *flags)
        run = evalplane.json("judge", "calibrate", "tuned", "--rubric", "tone", *flags)
    [result] = run["status"]["results"]
    agreement = next(each["value"] for each in result["metrics"] if each["key"] == "agreement")
    assert (result["benchmark"], result["samples"], agreement) == ("calibration-tuned", 3, 2 / 3)
