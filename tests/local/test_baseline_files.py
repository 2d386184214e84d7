"""A baseline that goes from one machine to another in a file, as in CI."""

import csv
import gzip
import json
import re
import shlex
import shutil
import subprocess
from html import escape

import pytest
import yaml
from markdown_it import MarkdownIt

import evalplane
from evalplane.results import run_file
from evalplane.results.run_file import RunFile
from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.in_process import invoke, invoke_json

WORKFLOW = needs.ROOT / "examples/ci/evals.yaml"
MARKUP = "=HYPERLINK(1) | ``x` <img src=x> [a](https://a.example) @team #1 **b** \\| www.example.com\n\n# c ```"
BROKEN = range(1, 13)


def answer(prompt, body):
    number = int(re.search(r"(\d+) \+", prompt)[1])
    return MARKUP if body["model"] == "worse" and number in BROKEN else str(2 * number)


def write_pack(folder, numbers, metric="exact_match"):
    """Its ids are line numbers, as in a spreadsheet, so a row that is put in shifts the others'."""
    folder.mkdir(parents=True, exist_ok=True)
    spec = {"name": "support", "runner": "judge", "suites": ["support"], "metrics": [{"key": metric}]}
    (folder / "benchmark.yaml").write_text(yaml.safe_dump(spec))
    with (folder / "support.csv").open("w") as file:
        rows = [(line, f"={number} + {number}?", 2 * number) for line, number in enumerate(numbers)]
        csv.writer(file).writerows([("id", "prompt", "reference"), *rows])
    return folder


@pytest.fixture(scope="module")
def url():
    with ScriptedServer(answer) as server:
        yield server.url


@pytest.fixture(scope="module")
def exported(tmp_path_factory, url):
    folder = tmp_path_factory.mktemp("main")
    evalplane.run(write_pack(folder / "pack", range(60)), model="live", endpoint=url, name="main", store=folder / "s")
    invoke("export", "main", "--file", folder / "main.json", "--store", folder / "s")
    return folder / "main.json"


@pytest.fixture
def fresh(tmp_path, monkeypatch, exported, url):
    """Runs on a machine that has only the file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALPLANE_STORE", str(tmp_path / "store"))
    shutil.copy(exported, "main.json")
    (tmp_path / "gate.yaml").write_text("required: [{maxRegression: 0.08}]")

    def run(numbers, model="same", metric="exact_match", **more):
        keywords = {"baseline": "main.json", "gate": "gate.yaml", "summary": "summary.md", "name": "pr"} | more
        return evalplane.run(write_pack(tmp_path / "pack", numbers, metric), model=model, endpoint=url, **keywords)

    return run


def test_a_worse_model_fails_on_the_shared_rows_and_the_summary_shows_them_as_text(fresh, tmp_path):
    result = fresh([100, 101, *reversed(range(60))], model="worse")
    delta = result.run.status.results[0].primary.delta
    assert (result.exit_status, delta.pairs, delta.regressed, delta.improved) == (1, 60, 12, 0)
    summary = (tmp_path / "summary.md").read_text()
    assert all(each in summary for each in ("compared with `main`", "2 added", "12 got worse", "2 more are not shown"))
    listing = MarkdownIt("commonmark").enable("table").render(summary).partition("<h4>")[2]
    assert set(re.findall(r"<(\w+)", listing)) == {"ul", "li", "code", "p"}
    assert listing.count(f"Now: <code>{escape(' '.join(MARKUP.split()), quote=False)}</code>") == 10
    shown = re.findall(r"Prompt: `=(\d+) .*\n.*Expected: `(\d+)`\n.*Before: `(\d+)`", summary)
    assert len(shown) == 10
    assert all(int(number) in BROKEN and 2 * int(number) == int(target) == int(old) for number, target, old in shown)

    [compared] = invoke_json("compare", "main.json", "pr")["benchmarks"]
    assert (len(compared["regressed"]), compared["metrics"][0]["candidate"]) == (12, 0.8)
    assert "Failed" in invoke("gate", "pr", "--gate", "gate.yaml", "--baseline", "main.json", status=1)


def test_dropping_the_rows_that_got_worse_blocks(fresh, tmp_path):
    result = fresh([number for number in range(60) if number not in BROKEN], model="worse")
    assert (result.run.status.score, result.exit_status) == ("1", 4)
    assert re.search(r"12 removed.*The baseline also had support/", (tmp_path / "summary.md").read_text())


def test_another_scorer_pairs_nothing(fresh):
    result = fresh(range(61), metric="token_f1")
    assert (result.exit_status, result.run.status.results[0].primary.delta) == (4, None)


def test_a_run_keeps_its_name_beside_a_file(fresh, exported, url):
    client = evalplane.Client()
    assert fresh(range(60), dry_run=True).plans[0].baseline.name == "main"
    assert client.list() == []
    own = fresh(range(60), model="worse", name="main", baseline=None, gate=None).run
    second = fresh(range(61), name="main.json")
    assert (second.exit_status, second.run.status.provenance.baseline.uid) == (0, RunFile.read(exported).plan.uid)
    assert client.get("main").run.metadata.uid == own.metadata.uid
    assert fresh(range(60), dry_run=True).plans[0].baseline.uid == second.run.metadata.uid


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.json", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.json", lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True).encode("utf-16")),
        ("a.json.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_a_file_that_git_or_an_editor_rewrote_is_the_same(exported, tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved(exported.read_text()))
    assert RunFile.read(tmp_path / name) == RunFile.read(exported)


@pytest.mark.parametrize(
    ("name", "spoil", "said"),
    [
        ("a.json", lambda text: text[:-300], "it is damaged at its JSON"),
        ("a.json", lambda text: re.sub(r'\{"id":"support/7".*\n', "", text), "has 59 of its 60 samples"),
        ("a.json", lambda text: re.sub(r'"uid": "[^"]*"', '"uid": "../../x"', text), "one UID"),
        ("a.json", lambda text: text.replace('"evalplaneRunFile": 1', '"evalplaneRunFile": 2'), "newer evalplane"),
        ("a.json", lambda text: json.dumps(json.loads(text)["run"]), "not a run with its samples"),
        ("a.json", lambda text: text + " " * 2**20, "limit of"),
        ("a.json.gz", lambda text: text, "not compressed with gzip"),
        ("b.json", None, "no run and no file named"),
    ],
)
def test_a_bad_file_is_refused_and_stores_nothing(fresh, exported, tmp_path, monkeypatch, name, spoil, said):
    monkeypatch.setattr(run_file, "MAX_BYTES", 2**20)
    if spoil:
        (tmp_path / name).write_text(spoil(exported.read_text()))
    with pytest.raises(evalplane.InputError, match=said):
        fresh(range(60), baseline=name)
    assert not (tmp_path / "store").exists()


def test_the_commands_of_the_workflow_work(fresh, tmp_path, url, monkeypatch):
    [job] = yaml.safe_load(WORKFLOW.read_text())["jobs"].values()
    scripts = (step.get("run", "").replace("\\\n", "") for step in job["steps"])
    commands = [line for script in scripts for line in script.splitlines() if line.startswith("evalplane ")]
    write_pack(tmp_path / "evals/support", range(62))
    (tmp_path / "target/evals").mkdir(parents=True)
    shutil.copy("gate.yaml", "target/evals/gate.yaml")
    shutil.copy("main.json", "target/evals/baseline.json")
    monkeypatch.setenv("LLM_KEY", "a-key-for-tests")
    for command in commands:
        invoke(*shlex.split(command.replace("$MODEL", "same").replace("$LLM_URL", url))[1:])
    assert "gate passed" in (tmp_path / "summary.md").read_text()
    assert len(RunFile.read(tmp_path / "baseline.json").samples["support"]) == 62


@pytest.mark.slow
def test_actionlint_accepts_the_workflow():
    done = subprocess.run([needs.tool("actionlint"), WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.slow
def test_rows_of_an_lm_eval_pack_pair_when_one_is_added_and_one_is_changed(tmp_path):
    pack = shutil.copytree(needs.ROOT / "examples/packs/everyday-facts", tmp_path / "pack")
    with ScriptedServer(lambda prompt, body: "Paris") as server:
        common = {"model": "m", "endpoint": server.url, "store": tmp_path / "store", "num_fewshot": 0}
        evalplane.run(pack, name="old", **common)
        first, *rest = (pack / "questions.jsonl").read_text().splitlines()
        added = json.dumps({"id": "new", "category": "words", "question": "Why?", "answer": "So"})
        (pack / "questions.jsonl").write_text("\n".join([added, *rest, first.replace("Paris", "Lyon")]))
        [result] = evalplane.run(pack, baseline="old", **common).run.status.results
    assert (result.primary.delta.pairs, result.primary.delta.value) == (23, 0)
    assert any("(1 added, 1 changed)" in warning for warning in result.warnings)
