"""The evalscope runner, in this process. tests/local/test_evalscope.py runs these in evalscope's environment."""

import json
import logging
import os
import re
import shutil
from collections import Counter
from unittest.mock import patch

import pytest

from evalplane.api.answers import Answer, Generate, Unanswered
from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.judged import EVALSCOPE_JUDGED
from evalplane.runners.evalscope import load
from evalplane.runners.result_builder import ResultBuilder
from evalplane.runners.task_names import task_names
from tests.support import needs
from tests.support.harness import FunctionModel, run, workspace

ACCURACY = "accuracy:mean"
SUMS = [{"question": f"{n} + {n}", "A": str(2 * n), "B": "0", "answer": "A"} for n in range(1, 5)]


@pytest.fixture
def own(tmp_path):
    """Loads a benchmark on rows of its own."""

    def loaded(rows=SUMS, suite="general_mcq", name="rows.jsonl", **spec):
        fields = {"runner": "evalscope", "suites": [suite], "data": {"path": name}} | spec
        return load(workspace(tmp_path, {name: rows}, **fields))

    return loaded


@pytest.fixture
def pinned(tmp_path):
    def loaded(*suites, data_dir=None, **spec):
        mirror = data_dir or needs.data("ceval").parent
        return load(workspace(tmp_path, data_dir=mirror, runner="evalscope", suites=list(suites), **spec))

    return loaded


def asked(request):
    return int(re.search(r"(\d+) \+", str(request.prompt))[1])


def wrong_about_four(request):
    return "答案：B" if asked(request) == 4 else "答案：A"


def requests(evaluation):
    run(evaluation, model := FunctionModel(lambda _: "答案：A"))
    return model.requests


def dataset_args(suite, **settings):
    return ["--dataset-args", json.dumps({suite: settings})]


def test_loading_leaves_the_logs_handlers_alone(own):
    before = logging.getLogger().handlers[:]
    own()
    assert logging.getLogger().handlers == before and not logging.getLogger("evalscope").handlers


def test_own_rows_are_scored_recorded_and_asked_all_at_once(own):
    evaluation, model = own(), FunctionModel(wrong_about_four)
    samples, scores = run(evaluation, model)

    assert scores == {ACCURACY: 0.75} and evaluation.description.metric_keys == [ACCURACY]
    assert evaluation.scores()[ACCURACY].interval == pytest.approx((0.3006, 0.9544), abs=1e-4)
    assert [(len(questions), last) for questions, last in model.calls] == [(4, True)]
    assert model.requests[0] == Generate(samples[0].prompt, max_tokens=2048)
    last = samples[-1]
    assert (last.id, last.category, last.target) == ("general_mcq/default/3", "default", "A")
    assert (last.answer, last.extracted, last.scores) == ("答案：B", {"answer": "B"}, {ACCURACY: 0})


def test_a_spreadsheet_reads_as_the_same_benchmark(own):
    lines = ["Sums", "Question;a;b;Answer", *(";".join(row.values()) for row in SUMS)]
    saved = own("\r\n".join(lines).encode("utf-16"), name="rows.csv")
    assert saved.description.definition == own().description.definition


def test_reasoning_earns_no_credit(own):
    replies = {
        1: Answer(text="<think>答案：A", finish_reason="length"),
        2: Answer(text="<think>答案：A</think>I cannot tell."),
        3: Answer(text="<think>答案：B</think>答案：A"),
        4: Answer(text="", reasoning="答案：A"),
    }
    samples, _ = run(own(), lambda request: replies[asked(request)])
    assert [(sample.scores[ACCURACY], sample.truncated) for sample in samples] == [
        (0, True),
        (0, False),
        (1, False),
        (0, False),
    ]


def test_reasoning_that_the_template_opened_earns_no_credit_when_cut_off(own):
    evaluation = own(generation={"chatTemplateKwargs": {"enable_thinking": True}})
    assert run(evaluation, lambda _: Answer(text="答案：A", finish_reason="length"))[1] == {ACCURACY: 0}


def test_a_failed_request_is_no_wrong_answer(own):
    failed = Unanswered(Reason.REQUEST_FAILED, "500")
    samples, scores = run(own(), lambda request: failed if asked(request) == 4 else "答案：A")
    assert scores == {ACCURACY: 1}
    assert (samples[3].error.reason, samples[3].scores) == ("RequestFailed", {})


def test_a_metric_that_raises_is_no_wrong_answer(own):
    evaluation = own()
    with patch("evalscope.api.benchmark.adapters.default_data_adapter.get_metric", side_effect=RuntimeError("broken")):
        samples, scores = run(evaluation, wrong_about_four)
        with pytest.raises(Fault, match=r"The scorer of general_mcq failed: .*broken"):
            own()
    assert scores == {} and all("broken" in sample.error.message and not sample.scores for sample in samples)


def test_overlap_is_zero_for_an_empty_answer_and_an_error_when_it_cannot_be_computed(own):
    rows = [{"question": f"{n} + {n}", "answer": "an even number"} for n in (1, 2)]
    rouge = {"suite": "general_qa", "extraArgs": dataset_args("general_qa", metric_list=["Rouge"])}
    evaluation = own(rows, **rouge)
    samples, scores = run(evaluation, lambda request: "an even number" if asked(request) == 1 else "")
    assert not any(sample.error for sample in samples) and set(scores.values()) == {0.5}

    scorer = "evalscope.benchmarks.general_qa.general_qa_adapter.calculate_metric_score"
    with patch(scorer, side_effect=LookupError("no tokenizer")):
        samples, _ = run(own(rows, **rouge), lambda _: "odd")
    assert all("no tokenizer" in sample.error.message for sample in samples)


def test_bleu_takes_its_tokenizer_from_the_mirror(tmp_path):
    (tmp_path / "nltk").mkdir()
    shutil.copy(os.environ["EVALPLANE_TEST_PUNKT"], tmp_path / "nltk")
    files = {"rows.jsonl": [{"question": "Who?", "answer": "the cat sat down"}]}
    spec = {"runner": "evalscope", "suites": ["general_qa"], "data": {"path": "rows.jsonl"}}
    _, scores = run(load(workspace(tmp_path, files, tmp_path, **spec)), lambda _: "the dog sat down")
    assert scores["bleu:mean[ngram=1]"] == 0.75


def test_repeats_have_distinct_seeds_and_give_pass_at_k(own):
    evaluation = own(SUMS[:3], generation={"repeats": 3, "temperature": 0.7, "seed": 5})
    model = FunctionModel(lambda request: "答案：A" if (asked(request), request.seed) == (1, 6) else "答案：B")
    tally = ResultBuilder("sums", BenchmarkSpec(runner="evalscope", suites=["general_mcq"]), evaluation.description, 0)
    for sample in evaluation.samples(model):
        tally.add(sample)

    assert Counter(request.seed for request in model.requests) == {5: 3, 6: 3, 7: 3}
    metrics = tally.result(evaluation.scores()).metrics
    assert {m.aggregate: m.value for m in metrics} == pytest.approx({"avg@3": 1 / 9, "pass@3": 1 / 3, "pass^3": 0})


def test_generation_wins_over_the_harness_flags(own):
    config = {"temperature": 0.6, "max_tokens": 9, "top_k": 20, "stop_seqs": ["."], "stream": True}
    config["extra_body"] = {"chat_template_kwargs": {"enable_thinking": True}}
    flags = ["--generation-config", json.dumps(config), "--eval-batch-size", "1"]
    flags += dataset_args("general_mcq", system_prompt="Own.")
    request = requests(own(extraArgs=flags))[0]
    thinking = {"enable_thinking": True}
    assert request == Generate(request.prompt, 9, 0.6, None, (".",), 42, thinking, {"top_k": 20})
    assert request.prompt[0] == {"role": "system", "content": "Own."}

    generation = {"temperature": 0, "maxTokens": 5, "stop": [], "systemPrompt": "Be brief.", "chat": False}
    plain = requests(own(extraArgs=flags, generation=generation))[0]
    assert plain == Generate(f"Be brief.\n\n{request.prompt[1]['content']}", 5, extra={"top_k": 20})


def test_a_limit_takes_from_each_subset_and_examples_follow_num_fewshot(pinned):
    evaluation = pinned("ceval/logic", "ceval/law", limit=2, numFewshot=1)
    samples, _ = run(evaluation, lambda _: "答案：A")
    assert [sample.id for sample in samples] == ["ceval/law/0", "ceval/law/1", "ceval/logic/0", "ceval/logic/1"]
    assert all(sample.prompt[0]["content"].count("解析：") == 1 for sample in samples)
    assert evaluation.description.limit == 2
    assert pinned("ceval/logic", limit=1000).description.limit is None
    assert pinned("ceval/logic", extraArgs=["--limit 0.5"]).description.total == 11


def test_the_version_covers_data_prompts_and_seed_but_not_limit_or_generation(pinned, tmp_path):
    def version(suite="ceval/logic", **spec):
        return json.dumps(pinned(suite, **spec).description.definition)

    changed = []
    for split in "dev", "val":
        shutil.unpack_archive(needs.data("ceval/ceval-exam.tar.gz"), tmp_path / split / "ceval")
        file = tmp_path / split / f"ceval/{split}/logic_{split}.csv"
        assert version(data_dir=tmp_path / split) == version()
        file.write_text(file.read_text().replace("____", "__"))
        changed.append(version(data_dir=tmp_path / split))
    changed += [version("ceval/law"), version(numFewshot=0), version(extraArgs=["--seed", "1"])]
    changed += [version(extraArgs=dataset_args("ceval", filters={"remove_until": "so"}))]

    assert len({version(), *changed}) == len(changed) + 1
    assert version(limit=1, generation={"temperature": 1, "systemPrompt": "Hello."}) == version()


def test_several_suites_are_reported_together_and_apart(pinned):
    def reply(request):
        return "The answer is \\boxed{18}" if "Janet" in request.prompt[-1]["content"] else "No idea."

    evaluation = pinned("gsm8k", "ceval/logic", "ceval/law", limit=2)
    samples, scores = run(evaluation, reply)
    assert scores == pytest.approx({ACCURACY: 1 / 6, f"gsm8k/{ACCURACY}": 0.5, f"ceval/{ACCURACY}": 0})
    assert set(evaluation.description.metric_keys) == set(scores)
    assert {sample.category for sample in samples} == {"gsm8k/main", "ceval/law", "ceval/logic"}


def test_a_metric_of_the_whole_corpus_gets_a_resampled_interval(own):
    rows = [{"question": f"{n} + {n} even?", "answer": "yes" if n % 2 else "no"} for n in range(40)]
    evaluation = own(rows, "coin_flip")
    run(evaluation, lambda request: "ANSWER: YES" if asked(request) % 4 else "ANSWER: NO")
    scores = {key.partition(":")[0]: score for key, score in evaluation.scores().items()}

    assert (scores["accuracy"].value, scores["precision"].value, scores["recall"].value) == (0.75, 0.6667, 1)
    low, high = scores["precision"].interval
    assert 0.4 < low < 0.6 and 0.75 < high < 0.9


def test_a_picture_is_sent_and_left_out_of_the_record(own):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    rows = [
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "What?"}, picture]}], "answer": "a dot"}
    ]
    model = FunctionModel(lambda _: "")
    (sample,), _ = run(own(rows, "general_vqa", extraArgs=dataset_args("general_vqa", metric_list=["Rouge"])), model)
    assert model.requests[0].prompt[0]["content"][1]["image_url"]["url"] == picture["image_url"]["url"]
    assert sample.prompt == [{"role": "user", "content": "What?\n[image_url]"}]


@pytest.mark.parametrize(
    ("suite", "words"),
    [
        ("c-eval", "Did you mean 'ceval'"),
        ("ceval/logics", "no subset 'logics'. Did you mean 'logic'"),
        ("humaneval", "runs code outside"),
        ("bird_sql", "runs code outside"),
        ("swe_bench_lite", "runs code outside"),
        ("gaia", "more than a chat"),
        ("bfcl_v3", "more than a chat"),
        ("general_fc", "no data of its own"),
        ("conll2003", "pip install seqeval"),
        ("general_qa", "no data of its own"),
    ],
)
def test_a_suite_that_cannot_run_here_is_refused(pinned, suite, words):
    with pytest.raises(InputError, match=re.escape(words)):
        pinned(suite, runsCode=True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--limt", "1"], "Did you mean '--limit'"),
        (["--api-key", "hunter2"], "The run names the model"),
        (["--dataset-args", "{hunter2"], "--dataset-args: evalscope cannot read"),
        (["--generation-config", "hunter2"], "cannot read"),
        (["--generation-config", "n=4"], "Set generation.repeats"),
        (["--generation-config", "top_p=hunter2"], "top_p: Input should be a valid number"),
        (["--judge", '{"models": [{"api_key": "hunter2"}]}'], "the run names the judge"),
        (["--use-sandbox"], "cannot be used here"),
        (["--limit", "-1"], "--limit is above 0"),
        (dataset_args("mmlu"), "not among the suites"),
        (dataset_args("general_mcq", dataset_id="someone/script"), "Name your own data"),
        (dataset_args("general_mcq", subsets=["a"]), "Did you mean 'subset_list'"),
        (dataset_args("general_mcq", extra_params={"cot": True}), "cot not found"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused_without_its_value(own, flags, words):
    with pytest.raises(InputError, match=re.escape(words)) as refusal:
        own(extraArgs=flags)
    assert "hunter2" not in refusal.value.message


@pytest.mark.parametrize(
    ("row", "spec", "words"),
    [
        ({"question": "?", "A": "1"}, {}, "rows.jsonl, line 2: general_mcq needs the column 'answer'"),
        (SUMS[0] | {"answer": "C"}, {}, "line 2: the answer 'C' is none of the choices A, B"),
        (SUMS[0] | {"A": 2}, {}, "line 2: general_mcq cannot make a problem of it: choices"),
        (SUMS[0], {"numFewshot": 1}, "one file holds no solved examples"),
        (SUMS[0], {"suite": "ceval", "numFewshot": 0}, "one file holds one subset"),
    ],
)
def test_bad_rows_are_named(own, row, spec, words):
    with pytest.raises(InputError, match=re.escape(words)):
        own([SUMS[1], row], **spec)


@pytest.mark.parametrize("declared", [False, True])
def test_a_hub_data_set_may_run_its_script_only_if_code_is_declared(pinned, tmp_path, declared):
    route = "evalscope.api.dataset.DatasetHub._load_modelscope"
    with patch(route, autospec=True, side_effect=ConnectionError) as download, pytest.raises(Fault):
        pinned("coin_flip", data_dir=tmp_path, runsCode=declared)
    assert download.call_args.args[0].trust_remote is declared


def test_a_mirror_serves_a_suite_under_its_hub_name_and_a_lack_is_named(pinned, tmp_path):
    with pytest.raises(InputError, match="the data mirror lacks it"):
        pinned("ceval/logic", data_dir=tmp_path)
    with (
        patch("evalscope.api.dataset.DatasetHub.load", side_effect=ConnectionError("no route")),
        pytest.raises(Fault, match=r"no route.*put one in the data mirror as extraordinarylab/coin-flip"),
    ):
        pinned("coin_flip", data_dir=tmp_path)

    (folder := tmp_path / "extraordinarylab/coin-flip").mkdir(parents=True)
    (folder / "test.jsonl").write_text(json.dumps({"question": "Heads?", "answer": "yes"}))
    assert pinned("coin_flip", data_dir=tmp_path).description.total == 1


def test_a_sample_replaces_a_limit_and_asks_what_the_full_run_does(own):
    rows = [{"question": f"{n} + {n}", "A": str(2 * n), "B": "0", "answer": "A"} for n in range(1, 31)]
    full, sampled = own(rows), own(rows, sample=8, extraArgs=["--limit", "2"])
    about, every, some = sampled.description, requests(full), requests(sampled)

    assert (about.total, about.sample, about.available, about.limit) == (8, 8, 30, None)
    assert about.definition == full.description.definition
    assert some != every[:8]
    assert all(request in every for request in some)
    assert sampled.scores()[ACCURACY].value == 1


def test_a_metric_has_the_harnesss_direction_before_and_after_it_is_scored(own):
    rows = [{"question": "Who?", "answer": "the cat"}]
    evaluation = own(rows, "general_qa", extraArgs=dataset_args("general_qa", metric_list=["Rouge"]))
    assert evaluation._tally.is_lower_better("wer:mean")
    run(evaluation, lambda _: "the cat")
    assert {score.better for score in evaluation.scores().values()} == {"higher"}
    assert not evaluation.description.lower_keys


def test_the_list_of_suites_is_evalscopes():
    from evalscope.benchmarks import _INDEX

    assert [name.partition(":")[2] for name in task_names() if name.startswith("evalscope:")] == sorted(_INDEX)


@pytest.mark.skipif(not needs.FULL, reason="It imports every suite, which only `scripts/test full` has time for.")
def test_planning_knows_each_suite_that_asks_a_judge():
    from evalscope.api.registry import BENCHMARK_REGISTRY
    from evalscope.benchmarks import _INDEX

    from evalplane.runners.evalscope.suites import why_unsupported

    runnable = (meta for name in _INDEX if not why_unsupported(meta := BENCHMARK_REGISTRY[name]))
    assert {meta.name for meta in runnable if meta.data_adapter.scoring_policy.judge_by_default} == EVALSCOPE_JUDGED


def test_a_rows_tools_are_sent_and_the_calls_are_scored(own):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    tools = [{"type": "function", "function": {"name": "double", "description": "Doubles.", "parameters": schema}}]
    rows = [
        {"messages": [{"role": "user", "content": f"{n} + {n}"}], "tools": tools, "should_call_tool": True}
        for n in (1, 2, 3)
    ]

    def calls(request):
        function = {"name": request.tools[0]["name"], "arguments": {1: '{"n": 1}', 2: '{"n": "x"}'}.get(asked(request))}
        return Answer(tool_calls=[{"id": "c", "type": "function", "function": function}]) if asked(request) < 3 else "6"

    samples, scores = run(own(rows, "general_fc"), calls)
    assert [sample.scores["passed:mean"] for sample in samples] == [1, 0, 0]
    assert samples[0].trace[0]["tool_calls"][0]["function"]["name"] == "double"
    # Half of the calls fit the schema, and F1 is that of deciding to call.
    assert sorted(scores.values())[:2] == [0.5, 0.8]
