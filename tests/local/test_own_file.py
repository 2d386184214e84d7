"""A file of questions, a few prompts and a model, in one command."""

import asyncio
import json
import threading
from datetime import date
from pathlib import Path

import pytest

import evalplane as ep
from evalplane.scoring.paired import holm, mcnemar
from evalplane.sdk.backend import open_backend
from evalplane.testing import ScriptedServer
from tests.support.browser import page_data
from tests.support.in_process import invoke, invoke_json
from tests.support.judging import asked, values, verdict
from tests.support.workbooks import Formula, write_workbook

BRIEF, POLICY = "You are the #1 agent: be brief.\n\n  - no refunds  \n", "Policy: see #2\nand #3"
KNOWN = {f"What is {n} + {n}?": str(2 * n) for n in range(10)} | {"When?": "2026-03-01", "=A1, what is it?": "=A1"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALPLANE_STORE", str(tmp_path / "store"))
    Path("sums.csv").write_text("Question,Answer,Team\nWhat is 1 + 1?,2,ops\nWhat is 2 + 2?,4,sales\n")


def support_agent(_prompt, body):
    """The small model knows no sum above 4, and the policy makes both wordy. It is the judge too."""
    if "evaluator" in (messages := body["messages"])[0]["content"]:
        _, material = asked(body)
        return verdict("excellent" if material["reference_answer"] in material["answer"] else "poor")
    answer = KNOWN[messages[-1]["content"]]
    answer = "unknown" if body["model"] == "small" and answer.isdigit() and int(answer) > 4 else answer
    return f"It is {answer}" if messages[0]["content"] == POLICY else answer


def test_a_workbook_two_models_and_two_prompts_give_one_table(evalplane):
    sums = [[f"What is {n} + {n}?", Formula(f"={n}+{n}", 2 * n) if n % 2 else 2 * n, "ops"] for n in range(10)]
    others = [[], ["When?", date(2026, 3, 1)], ["=A1, what is it?", "=A1"]]
    write_workbook(Path("support.xlsx"), [["Support"], [], ["Question", "Expected Answer", "Team"], *sums, *others])
    Path("brief.txt").write_text(BRIEF)
    Path("policy.txt").write_text(POLICY)
    with ScriptedServer(support_agent) as server:
        table = evalplane(
            *("run", "support.xlsx", "--input", "Question", "--expect", "Expected Answer"),
            *("-m", "small", "-m", "large", "--endpoint", server.url),
            *("--system", "@brief.txt", "--system", "@policy.txt", "--score", "exact_match,contains"),
            *("--rubric", "Agrees with the expected answer", "--judge", "large", "--name", "try"),
        ).stdout
    systems = {entry["body"]["messages"][0]["content"] for entry in server.log}
    assert {each for each in systems if "evaluator" not in each} == {BRIEF, POLICY}

    lines = [" ".join(line.split()) for line in table.splitlines()]
    assert lines[0] == "support exact_match contains rubric Samples"
    assert lines[1].startswith("small (brief) 41.7% (19.3–68.0%) 41.7% (19.3–68.0%) 56.2% (")
    # Seven answers became right, which alone has p 0.016. Among nine comparisons it could be chance.
    large = next(number for number, line in enumerate(lines) if line.startswith("large (brief) 100.0%"))
    shown = float(lines[large + 1].split()[2])
    assert lines[large + 1].startswith("+58.3%") and 0.05 < shown <= holm([mcnemar(7, 0), *[1] * 8])[0]
    assert "all 9 comparisons" in table

    client = ep.Client()
    assert [row.name for row in client.matrix().models] == [
        *("large (brief)", "large (policy)", "small (brief)", "small (policy)")
    ]
    samples = {sample.target: sample for sample in client.get("try-large-brief").samples()}
    assert (samples["2"].columns, samples["=A1"].answer) == ({"Team": "ops"}, "=A1")


def test_a_grids_runs_ask_at_the_same_time_and_json_lists_them():
    both = threading.Barrier(2, timeout=120)

    async def when_both_ask(prompt, _body):
        await asyncio.to_thread(both.wait)
        return "2" if "Sum" in prompt else "4"

    with ScriptedServer(when_both_ask) as server:
        prompts = ("--prompt", "Sum: {{Question}}", "--prompt", "# {{Team}}\n{{Question}}")
        runs = invoke_json("run", "sums.csv", "-m", "m", "--endpoint", server.url, *prompts, "--limit", 1)
    assert [(run["kind"], values(run)["exact_match"]) for run in runs] == [("EvalRun", 1), ("EvalRun", 0)]
    grid = f"groups/grid/default/{runs[0]['metadata']['labels']['evalplane.dev/grid']}"
    on_page = page_data(
        open_backend(None, False, None), f"{grid}/questions/{runs[0]['spec']['benchmarks'][0]['name']}/0"
    )
    assert [each["answer"] for each in on_page["answers"]] == ["2", "4"]
    assert {entry["body"]["messages"][0]["content"] for entry in server.log} == {
        *("Sum: What is 1 + 1?", "# ops\nWhat is 1 + 1?")
    }


def test_a_grid_that_is_resumed_pays_again_for_none_of_its_runs():
    with ScriptedServer(lambda *_: "2", model="small") as server:
        command = ("run", "sums.csv", "-m", "small", "-m", "large", "--endpoint", server.url, "--name", "try")

        def models_asked(status=0):
            before = len(server.log)
            runs = json.loads(invoke(*command, "-o", "json", status=status))
            return runs, sorted(each["body"]["model"] for each in server.log[before:] if each["status"] == 200)

        assert models_asked(status=3)[1] == ["small"] * 2
        server.set(model="small,large")
        Path("sums.csv").write_text(Path("sums.csv").read_text().replace(",4,", ",2,"))
        assert "2 calls to the model, 0 missing" in invoke(*command, "--dry-run")
        runs, models = models_asked()
        assert models == ["large"] * 2 and [values(run)["exact_match"] for run in runs] == [1, 1]
        # Once all have finished, the same command is a new measurement.
        assert "0 missing" not in invoke(*command, "--dry-run")


def test_another_scorer_or_rubric_asks_the_model_nothing():
    Path("mine.py").write_text("def of_ops(answer, row):\n    return row['Team'] == 'ops'\n")
    with ScriptedServer(support_agent) as server:
        model = {"model": "small", "endpoint": server.url, "revision": "v1", "system": POLICY}
        ep.run("sums.csv", **model, name="first")
        changed = ep.run("sums.csv", **model, score="number,mine.py:of_ops", rubric="Is right", judge="large")
        again = ep.run("sums.csv", model="run:first", rubric="Is kind", judge="large", judge_endpoint=server.url)
    assert [entry["body"]["model"] for entry in server.log] == ["small"] * 2 + ["large"] * 4
    assert [(row["metric"], row["value"]) for row in changed.scores()] == [("number", 1), ("of_ops", 0.5), ("score", 1)]
    assert again.run.status.results[0].cached == 2


def test_functions_in_memory_are_called_where_they_live():
    lock, heard = threading.Lock(), []

    def chat(question):
        with lock:  # which could not be copied to another process
            heard.append(question)
        return "2"

    def is_right(answer, row):
        return answer == str(row["n"] * 2)

    result = ep.run([{"question": f"Twice {n}?", "n": n} for n in (1, 2)], model=chat, score=is_right)
    assert [(row["model"], row["metric"], row["value"]) for row in result.scores()] == [("chat", "is_right", 0.5)]
    assert heard == ["Twice 1?", "Twice 2?"]


def test_a_function_that_raises_gives_an_error_with_its_line_and_no_score():
    Path("answers.py").write_text("KNOWN = {'What is 1 + 1?': '2', 'What is 2 + 2?': 'four'}\n")
    Path("app.py").write_text(
        "import answers\n\ndef chat(messages):\n    return answers.KNOWN[messages[-1]['content']]\n"
    )
    Path("mine.py").write_text("def even(answer, row):\n    return int(answer) % 2 == 0\n")
    Path("sums.csv").write_text(Path("sums.csv").read_text() + "Why?,So,ops\n")
    result = ep.run("sums.csv", model="python:app.py:chat", score="mine.py:even", set={"maxErrorRate": 0.9})
    samples = {sample.target: sample for sample in result.samples()}
    assert [samples[target].scores for target in ("2", "4", "So")] == [{"even": 1}, {}, {}]
    assert samples["4"].error.message.startswith("The scorer even raised ValueError")
    assert samples["4"].error.message.endswith("at mine.py, line 2")
    assert samples["So"].error.message == "The function chat raised KeyError: 'Why?', at app.py, line 4"


def test_a_judge_with_nothing_to_grade_is_warned_of_and_the_run_goes_on():
    warning = "The judge large is not asked"
    with ScriptedServer(lambda *_: "2") as server:
        command = ("run", "sums.csv", "-m", "m", "--endpoint", server.url, "--judge", "large", "--name", "n")
        assert all(warning in invoke(*command, *more) for more in (["--dry-run"], ["--check"], []))
        assert warning in invoke("rescore", "n", "--judge", "large", "--dry-run")
        assert warning not in invoke("rescore", "n", "--dry-run")
    assert {each["body"]["model"] for each in server.log} == {"m"}


def test_a_pack_of_any_runner_can_have_a_function_if_it_declares_code(evalplane, as_the_command):
    metrics = [{"key": "right"}, {"python": "mine.py:short"}]
    pack = evalplane.pack(metrics=metrics, limit=2)
    (pack / "mine.py").write_text("def short(answer, row):\n    return len(answer) <= len(row['target'])\n")
    with ScriptedServer(lambda *_: "7") as server:
        command = ("run", pack, "-m", "m", "--endpoint", server.url)
        refused = json.loads(invoke(*command, "-o", "json", status=2))
        assert "runsCode" in refused["status"]["failure"]["message"] and not server.log
        evalplane.pack(metrics=metrics, limit=2, runs_code=True)
        assert values(invoke_json(*command))["short"] == 1
