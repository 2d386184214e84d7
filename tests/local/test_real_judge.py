"""A real model as the judge, through llama.cpp, and real embeddings."""

import json

import pytest

from tests.support import needs, real_llama
from tests.support.judging import JudgeServer, judge_pack, result, values, write_rows

PAIRS = 20 if needs.FULL else 2
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def llama():
    with real_llama.llama_cpp() as root:
        yield f"{root}/v1"


@pytest.mark.slow
def test_a_calibration_on_llmbar_shows_how_weak_a_small_judge_is(evalplane, llama, tmp_path):
    rows = json.loads(needs.data("llmbar/Dataset/LLMBar/Natural/dataset.json").read_text())
    rows.sort(key=lambda row: len(json.dumps(row)))
    shortest = [[row for row in rows if row["label"] == label] for label in (1, 2)]
    labels = write_rows(tmp_path / "llmbar.jsonl", [shortest[n % 2][n // 2] for n in range(PAIRS)])
    settings = ["--set", "judge.jsonSchema=always", "--set", "judge.maxTokens=128", "--set", "maxErrorRate=0.5"]
    run = evalplane.json("judge", "calibrate", labels, "-m", "smollm2", "--endpoint", llama, *settings, "--name", "c")
    print(values(run), result(run)["errors"], result(run)["judge"])

    scored = [sample for sample in evalplane.json("samples", "c") if "error" not in sample]
    assert len(scored) == result(run)["samples"] > 0
    assert all(each["verdict"] in ("A", "B", "tie") for sample in scored for each in sample["judgments"])
    assert result(run)["judge"]["completionTokens"] > 0
    assert values(run)["position_bias"] >= 0.5
    assert values(run)["discrimination"] < 0.8


def test_without_a_schema_a_small_judge_gives_a_verdict_or_an_error_and_never_a_default(evalplane, llama, tmp_path):
    recorded = write_rows(tmp_path / "rows.jsonl", [{"prompt": "What is 2 + 2?", "answer": "4"}])
    flags = ["--judge", "smollm2", "--judge-endpoint", llama, "--set", "judge.jsonSchema=never"]
    flags += ["--set", "judge.maxTokens=48", "--name", "bare"]
    with evalplane.start("run", judge_pack(evalplane, None), "--recorded", recorded, *flags, "-o", "json") as process:
        status = json.loads(process.communicate()[0])["status"]
    (sample,) = evalplane.json("samples", "bare")
    if status["phase"] == "Succeeded":
        scores = {"excellent": 1, "good": 0.75, "fair": 0.5, "poor": 0.25}
        assert sample["scores"] == {"score": scores[sample["judgments"][0]["verdict"]]}
    else:
        assert (status["failure"]["reason"], sample["scores"], status["results"]) == ("VerdictUnreadable", {}, [])


@pytest.mark.slow
def test_real_embeddings_tell_a_relevant_answer_from_one_beside_the_point(evalplane, tmp_path):
    needs.module("torch")
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, network = AutoTokenizer.from_pretrained(EMBEDDER), AutoModel.from_pretrained(EMBEDDER)

    @torch.inference_mode()
    def embed(texts):
        return [network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0).tolist() for text in texts]

    asked_back = {
        "Paris.": [
            "Which city is France's capital?",
            "Where does the French government sit?",
            "Name France's capital.",
        ],
        "Boil it.": ["How do I cook an egg?", "What should be done with pasta?", "How is water made safe to drink?"],
    }

    def writes_questions(prompt, _body):
        questions = next((its for answer, its in asked_back.items() if answer in prompt), [])
        return json.dumps({"questions": questions, "verdict": "committal" if questions else "noncommittal"})

    answers = [*asked_back, "Who can say?"]
    rows = [{"id": n, "prompt": "What is the capital of France?", "answer": each} for n, each in enumerate(answers)]
    flags = [
        judge_pack(evalplane, None, keys=["answer_relevance"]),
        "--recorded",
        write_rows(tmp_path / "r.jsonl", rows),
    ]
    with JudgeServer(writes_questions, embed) as judge:
        evalplane("run", *flags, *judge.flags, *judge.embedding_flags, "--name", "relevance")
    relevant, beside, evasive = (each["scores"]["answer_relevance"] for each in evalplane.json("samples", "relevance"))
    assert (relevant > 0.7, beside < 0.2, evasive) == (True, True, 0)
