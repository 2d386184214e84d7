"""`drift` and `feedback`, as verbs and as fields of a run, on a laptop."""

import pytest

from evalplane import Client, InputError
from tests.support.command import Command
from tests.support.in_process import invoke, invoke_json
from tests.support.judging import write_rows
from tests.support.production import conversations


def score(evalplane, name, rows, *settings, status=0):
    file = write_rows(evalplane.folder / f"{name}.jsonl", rows)
    sets = [word for each in settings for word in ("--set", each)]
    return evalplane("run", file, "--recorded", file, "--score", "exact_match", "--name", name, *sets, status=status)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    evalplane = Command(tmp_path_factory.mktemp("shop"))
    score(evalplane, "tests", conversations(0, orders=60, account=60), "feedback.column=stars")
    live = conversations(1, orders=60, account=60, refunds=40)
    evalplane.printed = score(evalplane, "live", live, "drift.run=tests", "feedback.column=thumbs").stdout
    return evalplane


def test_the_verb_names_the_new_topic_with_examples(shop):
    report = invoke_json("drift", "tests", "live", "--store", shop.store)
    [drift] = report["benchmarks"]
    assert (report["drifted"], drift["evaluationConversations"], drift["productionConversations"]) == (True, 120, 160)
    [topic] = [gap for gap in drift["gaps"] if gap["aspect"] == "topics"]
    assert (topic["production"], topic["evaluation"]) == (0.25, 0)
    assert ["refunds" in example["id"] for example in topic["examples"]] == [True] * 3
    assert topic["examples"][0]["text"] in invoke("drift", "tests", "live", "--store", shop.store)
    assert Client(shop.store).drift("tests", "live").document() == report
    assert not Client(shop.store).drift("tests", "tests").drifted


def test_status_has_the_verbs_findings_without_the_users_messages(shop):
    [result] = invoke_json("get", "live", "--store", shop.store)["status"]["results"]
    [drift] = invoke_json("drift", "tests", "live", "--store", shop.store)["benchmarks"]
    for gap in drift["gaps"]:
        gap["examples"] = [{"id": example["id"]} for example in gap["examples"]]
    assert result["drift"] | {"benchmark": "live"} == drift
    [feedback] = invoke_json("feedback", "live", "--store", shop.store)["benchmarks"]
    assert result["feedback"] | {"benchmark": "live", "hardCases": result["hardCases"]} == feedback
    assert (feedback["rated"], feedback["disliked"], feedback["metrics"][0]["value"]) == (80, 32, 1)
    assert result["hardCases"] == {"failed": 32, "disliked": 0, "both": 32}
    assert "tests no longer looks like production" in shop.printed
    assert "better than chance" in repr(Client(shop.store).feedback("live"))


def test_a_missing_column_is_a_warning_beside_the_scores_and_an_error_of_the_verb(shop):
    [result] = invoke_json("get", "tests", "--store", shop.store)["status"]["results"]
    assert (result["metrics"][0]["value"], result.get("feedback")) == (0.8, None)
    assert "spec.feedback.column: No sample has feedback in the column 'stars'" in result["warnings"][-1]
    with pytest.raises(InputError, match=r"--column: tests.*'stars'.*thumbs"):
        invoke("feedback", "tests", "--store", shop.store)
    assert invoke_json("feedback", "tests", "--column", "thumbs", "--store", shop.store)["benchmarks"][0]["rated"] == 60


def test_a_run_that_names_no_run_is_refused_before_it_starts(shop):
    refused = score(shop, "typo", conversations(2, orders=3), "drift.run=test", status=2)
    assert "spec.drift.run: there is no run 'test'. Did you mean 'tests'?" in refused.stderr
