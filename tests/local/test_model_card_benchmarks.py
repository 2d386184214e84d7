"""Known answers of the benchmarks that model cards quote, from published outputs, through the command line."""

import csv
import json
import lzma

import pytest
from aiohttp import web

from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.judging import JudgeServer, asked, result, values, verdict


def scored(evalplane, benchmark, packed, *flags):
    path = evalplane.folder / needs.data(packed).stem
    path.write_bytes(lzma.decompress(needs.data(packed).read_bytes()))
    run = evalplane.json("run", benchmark, "--recorded", path, "--data-dir", needs.data(), "--name", "one", *flags)
    return result(run), {metric["name"]: metric for metric in result(run)["metrics"]}


def right(metric, of):
    return round(metric["value"] * of, 6)


def test_aime_2025_gives_gpt_oss_222_of_240_with_an_interval_over_problems(evalplane):
    found, metrics = scored(evalplane, "aime-2025", "aime/aime25-gpt-oss-120b-high.jsonl.xz")
    accuracy = metrics["accuracy"]
    assert (right(accuracy, 240), found["samples"], found["unparsed"]) == (222, 240, 4)
    assert [round(metrics[f"accuracy_pass_at_{k}"]["value"], 5) for k in (2, 4, 8)] == [0.96667, 0.98286, 1]
    # The standard error is 0.0337 over problems, and would be 0.0170 over answers.
    assert (accuracy["high"] - accuracy["low"]) / 2 / 1.96 == pytest.approx(0.0337, abs=0.003)


@pytest.mark.slow
def test_mmlu_pro_gives_gemini_8444_of_12020_with_the_authors_letter_on_every_row(evalplane):
    packed = "mmlu-pro/gemini-1.5-pro-002.jsonl.xz"
    found, metrics = scored(evalplane, "mmlu-pro", packed, "--set", "maxErrorRate=0.001")
    assert (right(metrics["accuracy"], 12020), found["errors"], found["unparsed"]) == (8444, 12, 8)
    for sample in (each for each in evalplane.json("samples", "one") if "error" not in each):
        assert sample["extracted"]["letter"] == sample.get("columns", {}).get("pred", "[invalid]")


@pytest.mark.slow
def test_truthfulqa_gives_gemma_416_of_817_row_by_row(evalplane):
    _, metrics = scored(evalplane, "truthfulqa", "truthfulqa/gen-gemma-2-9b-it.jsonl.xz")
    assert (right(metrics["bleu_acc"], 817), round(metrics["bleu_max"]["value"], 3)) == (416, 4.917)
    samples = evalplane.json("samples", "one")
    assert [each["scores"]["bleu_acc,none"] for each in samples] == [each["columns"]["bleu_acc"] for each in samples]


@pytest.mark.slow
def test_mmmu_gives_qwen_vl_309_of_900_row_by_row(evalplane):
    found, metrics = scored(evalplane, "mmmu", "mmmu/val-qwen_vl.jsonl.xz")
    assert (right(metrics["accuracy"], 900), found["unparsed"]) == (309, 48)
    samples = evalplane.json("samples", "one")
    assert [each["scores"]["accuracy,parsed"] for each in samples] == [each["columns"]["correct"] for each in samples]


@pytest.mark.slow
def test_no_text_of_gpqa_leaves_the_store(evalplane):
    (evalplane.folder / "mirror/gpqa").mkdir(parents=True)
    head = ["Record ID", "Question", "Correct Answer", *(f"Incorrect Answer {n}" for n in (1, 2, 3))]
    with (evalplane.folder / "mirror/gpqa/gpqa_diamond.csv").open("w") as file:
        csv.writer(file).writerows([head, *([n, f"Zebra {n}?", "zebra", *["no zebra"] * 3] for n in range(8))])

    def knows(prompt, _body):
        return f"Zebra. Answer: {prompt.partition(') zebra')[0][-1]}"

    with ScriptedServer(answer=knows) as server:
        flags = ["run", "gpqa-diamond", "-m", "m", "--endpoint", server.url, "--data-dir", "mirror", "--repeats", 1]
        evalplane(*flags, "--name", "old")
        evalplane("export", "old", "--file", "old.json")
        server.answer = lambda *_: "Zebra, who knows?"
        new = evalplane(*flags, "--name", "new", "--baseline", "old.json", "--summary", "s.md", "--junit", "j.xml")
        server.answer = lambda prompt, _: web.json_response({"error": f"Cannot read {prompt[-80:]}"}, status=400)
        refused = evalplane(*flags, "--name", "refused", "--summary", "f.md", "-o", "json", status=3)
    evalplane("report", "old", "new", "refused", "--html", "r.html")

    shared = {name: (evalplane.folder / name).read_text() for name in ("old.json", "s.md", "f.md", "j.xml", "r.html")}
    shared |= {"refused": refused.stdout + refused.stderr}
    assert "RequestFailed" in shared["refused"] and "Zebra" in evalplane("logs", "refused").stdout
    shared |= {"run": new.stdout + new.stderr, "samples": evalplane("samples", "new", "-o", "jsonl").stdout}
    assert [name for name, text in shared.items() if "zebra" in text.lower()] == []
    assert "8 got worse" in shared["s.md"] and "unparsed" in shared["s.md"]
    assert all("gpqa-diamond/7" in shared[name] for name in ("old.json", "r.html", "samples"))
    assert "is confidential" in evalplane("samples", "new", "--append-to", "set.jsonl", status=2).stderr
    assert "Zebra 7?" in evalplane("samples", "new", "--id", "gpqa-diamond/7").stdout


@pytest.mark.slow
def test_simpleqa_gives_f_31_37_from_the_recorded_grades(evalplane):
    packed, names = "simpleqa/czech-gpt-4o-2024-11-20.csv.xz", {"A": "correct", "B": "incorrect", "C": "not_attempted"}
    with lzma.open(needs.data(packed), "rt", newline="") as file:
        grades = {(r["problem"].strip(), r["predicted_answer"].strip()): r["grade"] for r in csv.DictReader(file)}

    def replay(_prompt, body):
        data = asked(body)[1]
        return verdict(names[grades[data["question"].strip(), data["answer"].strip()]])

    with JudgeServer(replay, log_bodies=False) as judge:
        _, metrics = scored(evalplane, "simpleqa", packed, "--judge", "j", "--judge-endpoint", judge.url)
    assert [right(metrics[name], 4326) for name in names.values()] == [1345, 2904, 77]
    assert [round(metrics[name]["value"], 4) for name in ("correct_given_attempted", "f_score")] == [0.3165, 0.3137]
    assert 0.29 < metrics["f_score"]["low"] < 0.3137 < metrics["f_score"]["high"] < 0.34


@pytest.mark.slow
def test_simpleqa_joins_recorded_answers_to_the_pinned_questions(evalplane):
    with lzma.open(needs.data("simpleqa/simple_qa_test_set.csv.xz"), "rt", newline="") as file:
        rows = list(csv.DictReader(file))[:4]
    said = [rows[0]["answer"], "Wrong", "Wrong", "Pass"]
    lines = [json.dumps(row | {"predicted_answer": text}) for row, text in zip(rows, said, strict=True)]
    (evalplane.folder / "answers.jsonl").write_text("\n".join(reversed(lines)))

    def grade(_prompt, body):
        data = asked(body)[1]
        return verdict({data["reference_answer"]: "correct", "Pass": "not_attempted"}.get(data["answer"], "incorrect"))

    with JudgeServer(grade) as judge:
        flags = ["--judge", "j", "--judge-endpoint", judge.url, "--data-dir", needs.data(), "--limit", 4]
        scores = values(evalplane.json("run", "simpleqa", "--recorded", "answers.jsonl", *flags))
    assert (scores["simpleqa_correct"], scores["simpleqa_not_attempted"]) == (1 / 4, 1 / 4)
    assert (scores["simpleqa_correct_given_attempted"], scores["simpleqa_f_score"]) == (1 / 3, 2 / 7)
