import pytest

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.samples import Sample
from evalplane.api.tasks import task_spec
from evalplane.results.confidential import withheld


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("lm-eval:gpqa_diamond_zeroshot", True),
        ("lm-eval:leaderboard", True),
        ("inspect:inspect_evals/gpqa_diamond", True),
        ("evalscope:super_gpqa", False),
        ("lm-eval:gsm8k", False),
    ],
)
def test_gpqa_is_confidential_in_any_harness(task, expected):
    assert task_spec(task).is_confidential is expected


def test_a_pack_has_the_last_word():
    assert BenchmarkSpec(runner="judge", suites=["ours"], confidential=True).is_confidential


@pytest.mark.parametrize(("answer", "taken"), [("secret", "secret"), ("secret", "[invalid]"), ("<think>secret", "")])
def test_a_withheld_sample_has_no_text_and_counts_as_before(answer, taken):
    texts = dict.fromkeys(("prompt", "target", "reasoning", "log"), "secret")
    lists = {"choices": ["secret"], "contexts": ["secret"], "trace": [{"content": "secret"}], "columns": {"secret": 1}}
    sample = Sample(id="s/1", answer=answer, extracted={"f": taken}, scores={"m,f": 0}, **texts, **lists)
    shown = withheld(sample)
    assert b"secret" not in shown.encode()
    assert (shown.unanswered, shown.unparsed("m,f")) == (sample.unanswered, sample.unparsed("m,f"))
    assert withheld(shown) == shown != withheld(sample.model_copy(update={"target": "other"}))
