"""What `--dry-run` counts, and what `--check` tries."""

import json
from pathlib import Path

import pytest
import yaml

import evalplane as ep
from evalplane.testing import ScriptedServer
from tests.support.in_process import invoke
from tests.support.judging import verdict

PRICES = "model.prices={input: 1000000, output: 2000000}"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALPLANE_STORE", str(tmp_path / "store"))
    Path("sums.csv").write_text("Question,Answer\n" + "".join(f"Add {n} and {n}?,{2 * n}\n" for n in (1, 2, 3, 4, 4)))


def respond(_prompt, body):
    return verdict("yes") if body["model"] == "judge" else "2"


def calls(server):
    return [entry["body"] for entry in server.log if entry.get("body")]


def test_the_calls_that_it_counts_as_missing_are_those_that_the_run_then_makes():
    with ScriptedServer(respond) as server:
        flags = ("run", "sums.csv", "-m", "m", "--endpoint", server.url, "--revision", "v1", "--max-tokens", 10)
        printed = " ".join(invoke(*flags, "--set", PRICES, "--dry-run").split())
        # Four prompts of 12 bytes.
        assert (
            "4 calls to the model, 4 missing from the cache. Tokens: about 12 in, up to 40 out. Cost: up to 92."
            in printed
        )
        assert not server.log and not Path("store").exists()

        invoke(*flags, "--limit", 1)
        server.log.clear()
        keywords = {"model": "m", "endpoint": server.url, "max_tokens": 10, "set": PRICES, "dry_run": True}
        [counted] = ep.run("sums.csv", revision="v1", **keywords).calls()
        assert (counted["calls"], counted["missing"], counted["from_stored"]) == (4, 3, True)
        assert counted["cost"] == 9 + 2 * counted["completion_tokens"] < 9 + 2 * 30
        assert ep.run("sums.csv", revision="v2", **keywords).calls()[0]["missing"] == 4
        assert yaml.safe_load(invoke(*flags, "--dry-run", "-o", "yaml"))["kind"] == "EvalRun"
        assert not server.log

        invoke(*flags)
        assert len(calls(server)) == 3


def test_later_turns_are_said_to_be_left_out():
    Path("chats.jsonl").write_text(json.dumps({"turns": ["One?", "Two?"], "reference": ["1", "2"]}))
    printed = " ".join(
        invoke("run", "chats.jsonl", "-m", "m", "--endpoint", "http://127.0.0.1:1/v1", "--dry-run").split()
    )
    assert "1 call to the model, 1 missing" in printed and "Later turns" in printed and "set model.prices" in printed


def test_check_sends_the_first_request_and_asks_for_one_verdict():
    with ScriptedServer(respond) as server:
        flags = ("--endpoint", server.url, "--rubric", "Right", "--judge", "judge", "--system", "Be brief")
        printed = invoke("run", "sums.csv", "-m", "m", *flags, "--check")
    model, judge = calls(server)
    assert [each["content"] for each in model["messages"]] == ["Be brief", "Add 1 and 1?"]
    assert judge["model"] == "judge" and "with '2'" in printed and "The judge judge gave a verdict." in printed
    assert not Path("store").exists()


@pytest.mark.parametrize(
    ("settings", "keywords", "message"),
    [
        ({"model": "large,judge"}, {}, "The model m: .*large"),
        ({"api_key": "right"}, {}, "The model m: .*key"),
        ({"fail_share": 1}, {}, "The model m: .*500"),
        ({"model": "m"}, {}, "The judge judge: "),
        ({}, {"judge": "rambler"}, "The judge rambler: Its reply could not be read"),
    ],
)
def test_check_says_which_of_the_two_failed(settings, keywords, message):
    with ScriptedServer(respond, **settings) as server, pytest.raises(ep.Fault, match=message):
        ep.run("sums.csv", model="m", endpoint=server.url, rubric="Right", check=True, **{"judge": "judge"} | keywords)
    assert sum(body["model"] == "m" for body in calls(server)) <= 1
