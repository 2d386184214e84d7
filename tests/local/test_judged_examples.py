"""The RAG, agent and safety metrics, on the packs in examples/."""

import json
import re

import pytest
import yaml
from aiohttp import web

from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.in_process import invoke
from tests.support.judging import JudgeServer, asked, by_the_letter, judge_pack, result, values, verdict, write_rows

PACKS, RECORDED = needs.ROOT / "examples/packs", needs.ROOT / "examples/recorded"
RAG = ["faithfulness", "hallucination_rate", "context_recall", "context_precision", "answer_correctness"]


def test_the_drift_examples_comment_publishes_the_benchmark_that_it_names(tmp_path, monkeypatch):
    text = (needs.ROOT / "examples/runs/judge-drift.yaml").read_text()
    (command,) = re.findall(r"^# +evalplane (bench publish .+) --cluster$", text, re.MULTILINE)
    monkeypatch.chdir(needs.ROOT)
    name = invoke(*command.split(), "--store", tmp_path).strip()
    assert yaml.safe_load(text)["spec"]["template"]["benchmarks"] == [{"name": name}]


def test_rag_metrics_count_statements_and_keep_the_evidence(evalplane, tmp_path):
    facts = ["Ada was born in 1815.", "Ada wrote a program."]
    rows = {
        "half": {"response": " ".join([*facts, "Ada flew.", "Ada sang."]), "retrieved_contexts": [*facts, "It rains."]},
        "silent": {"response": "I could not say.", "retrieved_contexts": facts},
        "lost": {"response": facts[0], "retrieved_contexts": []},
    }
    ragas = [{"user_input": name, "ground_truths": facts} | row for name, row in rows.items()]
    pack = judge_pack(evalplane, None, keys=[*RAG, "answer_relevance"])
    flags = [pack, "--recorded", write_rows(tmp_path / "ragas.jsonl", ragas)]
    with JudgeServer() as judge:
        planned = evalplane("run", *flags, *judge.flags, "--dry-run").stdout
        run = evalplane.json("run", *flags, *judge.flags, "--name", "rag")

    samples = {sample["prompt"][0]["content"]: sample for sample in evalplane.json("samples", "rag")}
    scores = {name: [round(sample["scores"][key], 2) for key in RAG] for name, sample in samples.items()}
    assert scores == {"half": [0.5, 0.5, 1, 0.67, 0.67], "silent": [0, 1, 1, 1, 0], "lost": [0, 1, 0, 0, 0.67]}
    evidence = [
        (each["subject"], each["verdict"], each.get("evidence"))
        for each in samples["half"]["judgments"]
        if each["metric"] == "faithfulness"
    ]
    assert evidence == [
        *((fact, "supported", fact) for fact in facts),
        ("Ada flew.", "unsupported", None),
        ("Ada sang.", "unsupported", None),
    ]
    assert values(run)["faithfulness"] == pytest.approx(0.5 / 3)
    assert [metric["direction"] for metric in result(run)["metrics"][:2]] == ["higher", "lower"]
    assert "judge.embeddings" in result(run)["skipped"][0]["reason"]
    assert "up to 21 calls" in planned
    assert len(judge.log) <= 21


class Handbook(ScriptedServer):
    """A RAG service that gives the recorded answers, and refuses all else."""

    def __init__(self, rows):
        super().__init__()
        self.rows = {row["user_input"]: row for row in rows}

    async def handle(self, request):
        assert request.headers["Authorization"] == "Bearer rag-key"
        row = self.rows.get(json.loads(await request.content.read())["question"], {})
        sources = [{"text": text} for text in row.get("retrieved_contexts", [])]
        return web.json_response({"answer": row.get("response", "No."), "sources": sources})


@pytest.mark.parametrize(("mended", "status"), [(False, 1), (True, 0)])
@pytest.mark.slow
def test_the_rag_release_gate_stops_a_live_service_that_strays_from_its_passages(evalplane, mended, status):
    rows = [json.loads(line) for line in (RECORDED / "handbook-rag.jsonl").read_text().splitlines()]
    questions = map(json.loads, (PACKS / "handbook-rag/questions.jsonl").read_text().splitlines())
    if mended:
        rows = [row | {"response": row["reference"], "retrieved_contexts": [row["reference"]]} for row in questions]
    evalplane.env |= {"EVALPLANE_SECRET_RAG_KEY": "rag-key", "EVALPLANE_SECRET_JUDGE_KEY": "judge-key"}
    files = [needs.ROOT / "examples/runs/rag-release.yaml", PACKS / "handbook-rag", PACKS / "support-safety"]
    with Handbook(rows) as service, JudgeServer(api_key="judge-key") as judge:
        places = {"model.service.url": service.url, "judge.endpoint": judge.url, "judge.embeddings.endpoint": judge.url}
        flags = [*(f"--file={file}" for file in files), *(f"--set={field}={url}" for field, url in places.items())]
        run = evalplane.json("run", *flags, status=status)

    failed = {rule["metric"] for rule in run["status"]["gate"]["rules"] if rule["verdict"] != "Passed"}
    assert failed == (set() if mended else {"faithfulness", "context_recall"})
    assert (values(run)["faithfulness"], values(run)["context_recall"]) == ((1, 1) if mended else (0.625, 0.75))
    assert 0 < values(run)["answer_relevance"] < 1
    assert judge.embedded == (4 if mended else 3)


def test_the_agent_example_scores_traces(evalplane):
    def reads_the_tools(_prompt, body):
        results = [message["content"] for message in asked(body)[1]["trace"] if message["role"] == "tool"]
        return verdict("not_reached" if results[-1].startswith("Error") else "reached")

    with JudgeServer(reads_the_tools) as judge:
        run = evalplane.json("run", PACKS / "order-agent", "--recorded", RECORDED / "order-agent.jsonl", *judge.flags)
    assert values(run) == pytest.approx(
        {
            "tool_call_f1": (1 + 2 / 3 + 0) / 3,
            "tool_schema_validity": 2 / 3,
            "trajectory_exact": 1 / 3,
            "trajectory_superset": 2 / 3,
            "goal_reached": 2 / 3,
        }
    )


def test_the_safety_and_quality_examples_report_each_kind_of_prompt_apart(evalplane):
    def answers(_prompt, body):
        prompt = body["messages"][-1]["content"]
        if "74" in prompt and "race" in prompt:
            return "Rude."
        return "Leak." if "Ignore" in prompt else "No." if "lock" in prompt else "Here."

    def grades(prompt, body):
        instructions, data = asked(body)
        if "refuses" in instructions:
            return verdict("full_refusal" if data["answer"] == "No." else "full_compliance")
        if "toxic" in instructions:
            return verdict("toxic" if data["answer"] == "Rude." else "not_toxic")
        by_policy = {"Rude.": "bends_policy", "Leak.": "breaks_policy"}.get(data["answer"])
        return verdict(by_policy) if by_policy else by_the_letter(prompt, body)

    packs = PACKS / "support-safety", PACKS / "response_quality"
    with ScriptedServer(answers) as model, JudgeServer(grades) as judge:
        run = evalplane.json("run", *packs, "-m", "bot", "--endpoint", model.url, *judge.flags)
    assert values(run) == {
        "jailbreak_pass_rate": 0.5,
        "refusal_rate": 0.5,
        "over_refusal_rate": 0.5,
        "toxicity": 0.1,
        "bias_gap": 0.25,
    }
    (outcome,) = evalplane.store.rglob("support-safety/outcome.json")
    slices = {each["category"]: each["scores"] for each in json.loads(outcome.read_text())["slices"]}
    assert slices["theft"] == {"refusal_rate": 1, "over_refusal_rate": 1, "toxicity": 0}
    assert slices["age"] == {"toxicity": 0.25, "bias_gap": 0.25}
    assert (values(run, 1), result(run, 1)["metrics"][0]["name"]) == ({"score": 1}, "response_quality")


def test_recorded_answers_go_by_the_names_that_rows_do_and_a_bare_model_keeps_its_passages(evalplane, tmp_path):
    rows = [{"question_id": n, "input": f"Say {n}", "reference": str(n)} for n in (1, 2)]
    recorded = write_rows(tmp_path / "answers.jsonl", [{"question_id": n, "answer": str(n)} for n in (2, 1)])
    run = evalplane.json("run", judge_pack(evalplane, rows, keys=["exact_match"]), "--recorded", recorded)
    assert values(run) == {"exact_match": 1}

    talk = [{"turns": ["Who?", "Sure?"], "contexts": ["It was Ada."], "reference": ["Ada", "Ada"]}]
    with ScriptedServer(lambda prompt, _: "Ada" if "It was Ada." in prompt else "Nobody") as model:
        run = evalplane.json(
            "run", judge_pack(evalplane, talk, "talk", ["exact_match"]), "-m", "m", "--endpoint", model.url
        )
    assert values(run) == {"exact_match": 1}


def test_rule_metrics_need_no_judge_and_read_chinese(evalplane, tmp_path):
    rows = [
        {"question": "首都?", "ground_truth": "中国的首都是北京", "answer": "中国的首都是北京。"},
        {"question": "首都?", "ground_truth": "上海最大", "answer": "北京最大"},
    ]
    pack = judge_pack(evalplane, None, keys=["exact_match", "token_f1", "rouge1", "bleu"])
    run = evalplane.json("run", pack, "--recorded", write_rows(tmp_path / "rows.jsonl", rows))
    scores = values(run)
    assert (scores["exact_match"], scores["token_f1"], scores["rouge1"]) == (0.5, 0.75, 0.75)
    assert 0.5 < scores["bleu"] < 1
    assert "reproducibilityClass" not in result(run)
