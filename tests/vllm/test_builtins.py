"""The built-in benchmarks get scores from real vLLM."""

import shutil
from statistics import mean

import pytest

from tests.support import needs, punkt, scope
from tests.support.command import primary
from tests.support.rtl import icarus  # noqa: F401

# The others need data that the tests lack, a judge, a long context, or tool calls that this server cannot parse.
WITH_DATA = [
    *("ceval", "cvdp", "gsm8k", "humaneval", "ifeval", "math", "mmlu"),
    *("rtllm-v2", "verilogeval-v2", "verilogeval-v2-completion"),
]
IN_CI = {"humaneval"}


@pytest.fixture
def mirror(tmp_path):
    """The test data, and the sentence splitter that IFEval needs."""
    folder = tmp_path / "mirror"
    (folder / "nltk").mkdir(parents=True)
    shutil.copy(punkt.archive(), folder / "nltk")
    for each in needs.data().iterdir():
        (folder / each.name).symlink_to(each)
    return folder


@pytest.mark.usefixtures("icarus")
@pytest.mark.parametrize("name", [pytest.param(n, marks=[] if n in IN_CI else [pytest.mark.slow]) for n in WITH_DATA])
def test_a_built_in_gets_a_score(vllm, evalplane, mirror, name):
    if name in ("ceval", "ifbench"):
        scope.lend(evalplane)
    evalplane.env |= vllm.env
    size = 4 if name == "cvdp" else 1  # Three of its five problems cannot be scored.
    small = ["--sample", size, "--set", "generation.maxTokens=16", "--data-dir", mirror]
    run = evalplane.json("run", name, *vllm.flags, *small, "--name", "one")
    (result,) = run["status"]["results"]
    samples = evalplane.json("samples", "one")
    assert (result["samples"], result["errors"]) == (len(samples), 0)
    assert primary(run)["value"] == mean(sample["scores"][primary(run)["key"]] for sample in samples)
    assert all(sample["promptTokens"] > 0 for sample in samples)


@pytest.mark.slow
def test_a_prompt_that_is_longer_than_the_context_says_so(vllm, evalplane):
    if vllm.context > 8192:
        pytest.skip("these examples fit this server's context")
    evalplane.env |= vllm.env
    flags = ["--limit", 1, "--num-fewshot", 80, "--data-dir", needs.data()]
    failure = evalplane.json("run", "gsm8k", *vllm.flags, *flags, status=None)["status"]["failure"]
    assert failure["reason"] == "ContextTooSmall"
    assert str(vllm.context) in failure["message"]
