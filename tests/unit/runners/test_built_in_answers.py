"""How the built-in lm-eval tasks ask, and how they find an answer."""

import base64
import csv
import io
import json
import random
import shutil
from collections import Counter

import pyarrow.parquet
import pytest

from evalplane.api.errors import InputError
from evalplane.api.images import Image, image_urls
from evalplane.api.packs import built_in_packs, load_pack
from evalplane.data import upstream
from evalplane.runners.registry import load_evaluation
from tests.support import needs, punkt
from tests.support.harness import FunctionModel, run, workspace

needs.module("lm_eval")
from evalplane.runners.lmeval import harness  # noqa: E402, F401
from evalplane.runners.lmeval.built_in import aime, gpqa, mmlu_pro, mmmu  # noqa: E402


def built_in(name, folder, mirror, **settings):
    return load_evaluation(
        workspace(folder, data_dir=mirror, **load_pack(built_in_packs()[name]).spec.document() | settings)
    )


@pytest.mark.parametrize(
    ("extract", "reply", "answer"),
    [
        (aime.boxed_integer, r"\boxed{1} or rather \boxed{ 070 }. 5", "70"),
        (aime.boxed_integer, r"\boxed{3, 4} \boxed{}", "4"),
        (aime.boxed_integer, "It is 12, not 13.", "13"),
        (aime.boxed_integer, r"\boxed{n=104}", None),
        (aime.boxed_integer, r"\boxed{2*35}", None),
        (aime.boxed_integer, "9" * 5000, None),
        (gpqa.as_asked, "ANSWER: $C$", "C"),
        (gpqa.as_asked, "Answer: because of it", None),
        (gpqa.as_asked, "Answer: Both", None),
        (gpqa.as_asked, "**Answer:** B", None),
        (gpqa.lenient, "Answer: A. No. **Answer:** (B)", "B"),
        (gpqa.lenient, r"\boxed{\text{D}}", "D"),
        (gpqa.lenient, "A hard one.", None),
        (mmlu_pro.letter, "The answer is (B). Or the answer is C.", "B"),
        (mmlu_pro.letter, "Answer: A, answer: J\nAnswer: C", "J"),
        (mmlu_pro.letter, "Not A but\nD then", "D"),
        (mmlu_pro.letter, "No idea.", None),
        (mmmu.chosen, "(A) is wrong, so (B)", "B"),
        (mmmu.chosen, "It has to be the one that is red", "A"),
        (mmmu.chosen, "No idea.", None),
    ],
    ids=lambda value: str(value)[:24] if isinstance(value, str) else "",
)
def test_an_answer_is_found_by_the_authors_rule_and_never_guessed(extract, reply, answer):
    assert extract(reply, {"options": ["red", "blue"]}) == answer


def test_gpqa_shuffles_each_question_once_and_follows_the_right_choice(tmp_path):
    (tmp_path / "gpqa").mkdir()
    with (tmp_path / "gpqa/gpqa_diamond.csv").open("w") as file:
        head = ["Record ID", "Question", "Correct Answer", *(f"Incorrect Answer {n}" for n in (1, 2, 3))]
        csv.writer(file).writerows([head, *([f"r{n}", f"Made up {n}?", "yes\n", "no", "0", "no"] for n in range(80))])

    def knows(request):
        return f"Answer: {request.prompt[-1]['content'].partition(') yes')[0][-1]}"

    samples, scores = run(built_in("gpqa-diamond", tmp_path, tmp_path), knows)
    assert scores == {"accuracy,strict": 1, "accuracy,lenient": 1}
    assert len(samples) == 4 * len({(each.id, str(each.prompt)) for each in samples}) == 320
    assert min(Counter(each.target for each in samples)[letter] for letter in "ABCD") >= 40


@pytest.mark.data
def test_mmlu_pro_asks_in_one_message_after_five_examples_of_the_subject(tmp_path):
    model = FunctionModel(lambda _: "The answer is (I).")
    samples, _ = run(built_in("mmlu-pro", tmp_path, needs.data(), limit=1), model)
    sample = next(each for each in samples if each.id == "mmlu-pro-business/70")
    system, user = (message["content"] for message in sample.prompt)
    assert "(with answers) about business." in system
    assert user.count("\nAnswer: Let's think step by step.") == 6
    assert user.endswith("I. Unsafe practices, Distress, Fear, Serious\nAnswer: Let's think step by step.")
    assert (len(samples), sample.category, sample.scores) == (14, "business", {"accuracy,letter": 1})


def test_mmmu_scales_down_an_image_over_the_limit(tmp_path):
    import PIL.Image

    noise = PIL.Image.frombytes("RGB", (2000, 1800), random.Random(0).randbytes(2000 * 1800 * 3))
    noise.save(large := io.BytesIO(), "PNG", compress_level=0)
    for index, file in enumerate(upstream.MMMU):
        row = {"id": f"validation_Art_{index}", "question": "What?", "options": "['a', 'b']", "answer": "A"}
        row |= {} if index else {"image_1": {"bytes": large.getvalue()}}
        (path := tmp_path / "mmmu" / file.file).parent.mkdir(parents=True)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), path)

    samples, _ = run(built_in("mmmu", tmp_path, tmp_path), model := FunctionModel(lambda _: "(A)"))

    (url,) = (url for request in model.requests for url in image_urls(request.prompt))
    assert (len(samples), PIL.Image.open(io.BytesIO(Image.from_url(url).content)).size) == (30, (1000, 900))


@pytest.mark.data
def test_mmmu_sends_each_image_byte_for_byte_after_its_mark(tmp_path):
    rows = [json.loads(line) for line in needs.data("mmmu/pro-sample.jsonl").read_text().splitlines()]
    row = max(rows, key=lambda each: len(each["images"]))
    images = [needs.data(f"mmmu/{name}").read_bytes() for name in row["images"]]
    cells = {f"image_{n}": {"bytes": content, "path": "x.png"} for n, content in enumerate(images, 1)}
    for index, file in enumerate(upstream.MMMU):
        own = row | cells | {"id": f"validation_Art_Theory_{index}", "options": repr(row["options"])}
        own |= {"options": "[]", "answer": "['Tampa', 'Florida']"} if index else {}
        (path := tmp_path / "mmmu" / file.file).parent.mkdir(parents=True)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([own]), path)

    model = FunctionModel(lambda _: f"({row['answer']}), so it is Florida")
    samples, scores = run(built_in("mmmu", tmp_path, tmp_path), model)

    parts = next(each for each in model.requests if "(A)" in str(each.prompt)).prompt[-1]["content"]
    sent = {
        text["text"][-9:]: base64.b64decode(image["image_url"]["url"].partition(",")[2])
        for text, image in zip(parts[:-1:2], parts[1::2], strict=True)
    }
    assert sent == {f"<image {n}>": content for n, content in enumerate(images, 1)}
    assert (scores, {each.category for each in samples}) == ({"accuracy,parsed": 1}, {"Art_Theory"})


@pytest.mark.parametrize("name", ["aime-2024", "gpqa-diamond", "mmlu-pro", "mmmu", "truthfulqa"])
def test_a_mirror_without_the_data_says_how_to_fill_it(tmp_path, name):
    with pytest.raises(InputError, match=r"the data mirror lacks it.*evalplane data fetch"):
        built_in(name, tmp_path, tmp_path)


@pytest.fixture
def ruler(tmp_path):
    """Loads RULER with a tokenizer of one token a word, and made-up essays and questions."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.enable_truncation(512)
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    def loaded(suites=("ruler-all",), **settings):
        flags = ["--metadata", json.dumps({"tokenizer": "tokenizer.json", "num_samples": 2} | settings)]
        return built_in("ruler", tmp_path, tmp_path, suites=list(suites), extraArgs=flags)

    return loaded


def test_ruler_fills_each_length_and_scores_the_share_that_is_found(ruler):
    evaluation = ruler(["ruler-fwe"], max_seq_lengths=[8192, 4096])
    samples, _ = run(evaluation, lambda _: "")
    for sample in samples:
        assert 0.9 < len(sample.prompt[-1]["content"].split()) / int(sample.category) <= 1
    first = {sample.prompt[-1]["content"]: sample.target.split(", ")[0] for sample in samples}
    again = ruler(["ruler-fwe"], max_seq_lengths=[4096, 8192])
    assert run(again, lambda request: first[request.prompt[-1]["content"]].upper())[1] == {"recall,none": 1 / 3}
    assert (len(first), again.description.definition["tasks"]) == (4, evaluation.description.definition["tasks"])


@pytest.mark.slow
def test_each_task_of_rulers_holds_its_answers(ruler, tmp_path):
    for name in "ruler", "nltk":
        (tmp_path / name).mkdir()
    shutil.copy(punkt.archive(), tmp_path / "nltk")
    essays = pyarrow.Table.from_pylist([{"text": "Some words make one sentence. " * 2000}])
    pyarrow.parquet.write_table(essays, tmp_path / "ruler/essays.parquet")
    texts = [f"Town {n} has tower{n}. {'And more. ' * 40}" for n in range(200)]
    answers = [[{"text": f"tower{n}"}, {"text": "not in the text"}] for n in range(200)]
    paragraphs = [
        {"context": text, "qas": [{"question": "Which?", "is_impossible": False, "answers": each}]}
        for text, each in zip(texts, answers, strict=True)
    ]
    (tmp_path / "ruler/dev-v2.0.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    hotpot = [{"question": "Which?", "answer": f"tower{n}", "context": [["T", [text]]]} for n, text in enumerate(texts)]
    (tmp_path / "ruler/hotpot_dev_distractor_v1.json").write_text(json.dumps(hotpot))

    samples, scores = run(ruler(max_seq_lengths=[4096]), lambda request: request.prompt[-1]["content"])

    assert (len(samples), scores) == (13 * 2, {"recall,none": 1})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"max_seq_lengths": [512]}, "whole numbers from 4096"),
        ({"max_seq_lengths": 4096}, "is a list"),
        ({"num_samples": 0}, "from 1 to 500"),
        ({"max_seq_length": [4096]}, "Did you mean 'max_seq_lengths'"),
        ({"tokenizer": None}, "--metadata tokenizer=NAME"),
    ],
)
def test_a_setting_that_ruler_cannot_use_is_named(ruler, settings, words):
    with pytest.raises(InputError, match=words):
        ruler(**settings)
