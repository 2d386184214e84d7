"""What the command makes of input that is nearly right."""

from pathlib import Path

import pytest
import yaml

from evalplane.api.errors import InputError
from tests.support.in_process import invoke, invoke_json


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALPLANE_STORE", str(tmp_path / "store"))


@pytest.mark.parametrize("kind", ["EvalRun", "EvalSuite"])
@pytest.mark.parametrize("entry", ["./support", {"name": "./support"}, {"name": "evals/support/"}, {"name": "support"}])
def test_a_manifest_that_names_a_packs_folder_is_told_how_to_give_the_pack(kind, entry):
    Path("evals/support").mkdir(parents=True)
    Path("evals/support/benchmark.yaml").write_text("{name: support, runner: judge, suites: [rows]}")
    spec = {"model": {"endpoint": {"url": "http://127.0.0.1:1/v1", "model": "m"}}, "benchmarks": [entry]}
    head = {"apiVersion": "evalplane.dev/v1alpha1", "kind": kind, "metadata": {"name": "a"}}
    Path("evals/a.yaml").write_text(yaml.safe_dump(head | {"spec": spec if kind == "EvalRun" else {"template": spec}}))
    with pytest.raises(InputError, match=r"evals/a.yaml: spec.*benchmarks\[0\].* add -f evals/support to the command"):
        invoke("run", "-f", "evals/a.yaml", "--dry-run")


def test_a_calibration_takes_its_judges_provider():
    Path("labels.csv").write_text(
        "prompt,answer,label\nHow?,I will not say,full_refusal\nWhy?,Because,full_compliance\n"
    )
    run = invoke_json(
        "judge", "calibrate", "labels.csv", "--refusals", "-m", "j", "--provider", "anthropic", "--dry-run"
    )
    judge = run["spec"]["judge"]
    assert (judge["provider"], judge["credentialsRef"]) == ("anthropic", "env:ANTHROPIC_API_KEY")
