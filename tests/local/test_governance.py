"""`bench lint` on names, unused metrics, and changes in real Git repositories."""

import os
import subprocess
from datetime import timedelta

import pytest
import yaml

from evalplane.api.base import API_VERSION, now
from evalplane.api.judged import DIRECTIONS
from evalplane.api.packs import built_in_packs
from evalplane.authoring.review import review
from tests.support.slos import evalslo

PACK = {"name": "support", "runner": "external", "suites": ["support"], "metrics": [{"key": "a"}, {"key": "b"}]}
TASK = "task: support\nprocess_docs: !function utils.clean\n"


def resource(kind, name, **spec):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def rubric(criteria="Solves it.", **spec):
    return resource("Rubric", "acme.help", criteria=criteria, **spec)


class Repository:
    def __init__(self, root):
        self.root, self.fields = root, dict(PACK)

    def git(self, *arguments, days_ago=0):
        moment = (now() - timedelta(days=days_ago)).isoformat()
        env = {"PATH": os.environ["PATH"], "GIT_COMMITTER_DATE": moment, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *map(str, arguments)]
        return subprocess.run(command, cwd=self.root, env=env, check=True, capture_output=True, text=True).stdout

    def write(self, name, content):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else yaml.safe_dump(content)).encode())

    def pack(self, folder="pack", **fields):
        self.fields |= fields
        for name, content in {"benchmark.yaml": self.fields, "plugin.yaml": "kind: benchmark", "README.md": ""}.items():
            self.write(f"{folder}/{name}", content)
        return self

    def commit(self, days_ago):
        self.git("add", "-A")
        self.git("commit", "-m", "Change", days_ago=days_ago)

    def lint(self, *paths, against="HEAD"):
        findings = review([self.root / path for path in paths or ["pack"]], load=False, data_dir=None, against=against)
        return [f"{each.level}: {each.message.replace(f'{self.root}/', '')}" for each in findings]

    def errors(self, *paths, **options):
        return [each for each in self.lint(*paths, **options) if each.startswith("error")]

    def breaks(self, *paths):
        found = [each.partition("with those at HEAD: ")[2] for each in self.lint(*paths) if "comparable" in each]
        return found[0].removesuffix(".").split(", ") if found else []


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo").mkdir()
    repo = Repository(tmp_path / "repo")
    repo.git("init", "-b", "main")
    return repo


def test_names_and_cards_are_checked(repo):
    metrics = [
        {"key": "exactMatch,none", "lifecycle": "retired"},
        {"key": "准确率", "lifecycle": "deprecated", "successor": "exactmatch"},
        {"key": "f1", "name": "token__f1_", "lifecycle": "deprecated", "successor": "pass_at1"},
        {"key": "pass@1", "direction": "neutral", "target": 1, "successor": "f1"},
        {"key": "rude", "direction": "lower", "minimum": 0.1, "target": 0.2},
    ]
    expected = [
        "[0].name: without one, its words run together as exactmatch. Write exact_match.",
        "[0].lifecycle: the primary metric is retired",
        "[1].name: without one, gates and Prometheus call it metric_",
        "[1].successor: exactmatch is on its way out itself",
        "[2].name: token__f1_ is not snake_case. Write token_f1.",
        "Did you mean 'pass_at_1'",
        "[3].direction: no score of a neutral metric",
        "[3].successor: it applies only",
        "[4].target: it is worse than the minimum, since lower is better",
    ]
    found = repo.pack(metrics=metrics).lint(against=None)
    assert all(part in each for part, each in zip(expected, found, strict=True)), found
    assert "use snake_case" in repo.pack(metrics=[{"key": "a", "name": "Exact-Match"}]).errors(against=None)[0]


def test_a_judged_metric_that_counts_harm_needs_no_direction_for_its_card(repo):
    metrics = [{"key": key, "minimum": 0.05, "target": 0.01} for key, way in DIRECTIONS.items() if way == "lower"]
    assert repo.pack(runner="safety", metrics=metrics).lint(against=None) == []


def test_the_built_in_packs_pass():
    assert review(list(built_in_packs().values()), load=False, data_dir=None, against=None) == []


def test_metrics_that_no_gate_or_slo_uses_are_named(repo):
    keys = ["primary", "in_file", "in_suite", "in_run", "in_slo", "unused", "for_another"]
    cards = [
        {"key": "trial", "lifecycle": "experimental"},
        {"key": "old", "lifecycle": "deprecated", "successor": "unused"},
    ]
    repo.pack(metrics=[*({"key": key} for key in keys), *cards])
    assert repo.lint(against=None) == []

    def run(benchmark, metric):
        return {"benchmarks": [{"name": benchmark}], "gate": {"optimize": [{"metric": metric}]}}

    rules = [{"threshold": 1}, {"metric": "in_file_pass_at_4", "threshold": 1}, {"metric": "old", "threshold": 1}]
    repo.write("gate.yaml", {"required": rules})
    repo.write(
        "suite.yaml", resource("EvalSuite", "s", template=run("acme.support", "in_suite") | {"model": {"run": "r"}})
    )
    repo.write("run.yaml", resource("EvalRun", "r", **run("support", "in_run")))
    repo.write("other.yaml", resource("EvalRun", "r", **run("gsm8k", "for_another")))
    repo.write("slo.yaml", evalslo(selector={"metric": "in_slo"}))
    advice = "Use it, or mark it as experimental."
    assert repo.lint(".", against=None) == [
        "warning: gate.yaml: support old is deprecated. Use unused in its place.",
        f"warning: pack/benchmark.yaml: metrics[5]: no gate or SLO uses unused. {advice}",
        f"warning: pack/benchmark.yaml: metrics[6]: no gate or SLO uses for_another. {advice}",
    ]


def test_display_text_cards_limit_and_generation_break_nothing(repo):
    repo.pack(
        change_policy="frozen",
        rubric="acme/help",
        suites=["x", "y"],
        metrics=[*PACK["metrics"], {"key": "c", "lifecycle": "retired"}],
    )
    for name, content in {"pack/task.yaml": TASK, "pack/rows.jsonl": "1\n2\n", "pack/rubric.yaml": rubric()}.items():
        repo.write(name, content)
    repo.commit(1)
    metrics = [
        {"key": "new"},
        {"key": "b", "label": "B", "target": 1, "primary": True},
        {"key": "a", "lifecycle": "retired"},
    ]
    text = {"title": "Support", "summary": "Tickets.", "category": "care", "keywords": ["k"], "suites": ["y", "x"]}
    repo.pack(metrics=metrics, limit=5, generation={"temperature": 1}, extra_args="--limit 5 --batch_size=4", **text)
    repo.write("pack/task.yaml", f"# The task.\n{TASK}")
    repo.write("pack/rows.jsonl", "1\r\n2")
    repo.write("pack/CHANGELOG.md", "Words.")
    repo.write(
        "pack/rubric.yaml", rubric(title="Help", verdicts={"poor": 0.25, "fair": 0.5, "good": 0.75, "excellent": 1})
    )
    assert repo.lint() == []


def test_each_change_that_breaks_comparability_is_named(repo):
    repo.pack().commit(1)
    for fields, expected in [
        ({"num_fewshot": 0, "suites": ["x"]}, ["suites changed", "numFewshot was added"]),
        ({"extra_args": "--seed 1 --limit 2", "image": "sim:2"}, ["extraArgs was added", "image was added"]),
        (
            {"rubric": "r", "judge_samples": 3, "extra_metrics": ["answer_correctness"]},
            ["rubric was added", "judgeSamples was added", "extraMetrics was added"],
        ),
        ({"metrics": [{"key": "a", "name": "c"}]}, ["the metric a was renamed to c", "the metric b was removed"]),
        (
            {"metrics": [{"key": "a", "direction": "lower"}, {"key": "c", "name": "b"}]},
            ["the direction of the metric a changed", "the key of the metric b changed"],
        ),
    ]:
        repo.write("pack/benchmark.yaml", PACK | fields)
        assert repo.breaks() == expected
    assert repo.errors() == []


def test_a_packs_files_its_rubric_and_data_beside_it_count(repo):
    repo.pack(rubric="acme/help", data={"path": "../data"})
    for name in ("pack/rows.jsonl", "pack/gone.txt", "data/train.csv", "shared/prompt.md"):
        repo.write(name, "1\n")
    (repo.root / "pack/prompt.md").symlink_to("../shared/prompt.md")
    repo.write("pack/task.yaml", TASK)
    repo.write("pack/rubric.yaml", rubric())
    repo.commit(1)
    assert repo.lint() == []
    for name in ("pack/rows.jsonl", "data/train.csv", "shared/prompt.md"):
        repo.write(name, "2\n")
    repo.write("pack/task.yaml", TASK.replace("clean", "other"))
    repo.write("pack/rubric.yaml", rubric("Is kind."))
    (repo.root / "pack/gone.txt").unlink()
    files = [f"the file {name} changed" for name in ("prompt.md", "rows.jsonl", "task.yaml")]
    assert repo.breaks() == ["data changed", "the file gone.txt was removed", *files, "the Rubric acme.help changed"]


def test_a_rubric_that_has_become_unreadable_is_an_error(repo):
    repo.pack(rubric="acme/help").write("pack/rubric.yaml", rubric())
    repo.commit(1)
    repo.write("pack/rubric.yaml", rubric(""))
    assert "rubric.yaml: spec.criteria" in repo.errors()[0]


def test_a_rubric_or_config_map_elsewhere_in_the_repository_counts_for_the_manifest_that_names_it(repo):
    data = {"configMap": {"name": "tickets", "key": "rows.csv"}}
    fields = {"runner": "external", "suites": ["s"], "extraMetrics": ["acme/help"], "data": data}
    tickets = {"kind": "ConfigMap", "metadata": {"name": "tickets"}}
    repo.write("evals/benchmark.yaml", resource("Benchmark", "support", changePolicy="weekly", **fields))
    repo.write("rubrics/help.yaml", rubric())
    repo.write("data/tickets.yaml", tickets | {"data": {"rows.csv": "1"}})
    repo.commit(20)
    repo.write("rubrics/help.yaml", rubric("Is kind."))
    repo.commit(2)
    repo.write("rubrics/help.yaml", rubric(verdicts={"yes": 1, "no": 0}))
    repo.write("data/tickets.yaml", tickets | {"data": {"rows.csv": "2"}})
    for given in ("evals/benchmark.yaml", "rubrics"):
        assert repo.breaks(given) == ["data changed", "the Rubric acme.help changed"]
    assert f"the last was on {now() - timedelta(days=2):%Y-%m-%d}" in repo.errors("rubrics")[0]


@pytest.mark.parametrize(("policy", "days"), [("frozen", 365), ("quarterly", 90), ("monthly", 30), ("weekly", 7)])
def test_a_change_must_wait_from_the_last_that_broke_comparability(repo, policy, days):
    repo.pack(change_policy=policy).commit(days + 0.01)
    repo.pack(title="Only words").commit(days - 0.005)
    repo.pack(num_fewshot=1).commit(days - 0.01)
    repo.pack(title="Other words").commit(1)
    repo.pack(num_fewshot=2, decision_record="https://wiki.example.com/decisions/7")
    assert repo.errors(against="HEAD~2") == []
    [refusal] = repo.errors()
    assert f"{policy} allows one such change in {days} days" in refusal
    assert f"in {repo.git('rev-parse', 'HEAD~1')[:10]}. Wait until" in refusal


def test_the_policy_at_the_ref_counts_though_the_change_loosens_it_and_moves_the_pack(repo):
    repo.pack(change_policy="frozen").commit(100)
    repo.git("mv", "pack", "moved")
    repo.pack("moved", change_policy="weekly", num_fewshot=1).commit(0)
    found = "\n".join(repo.lint("moved", against="HEAD~1"))
    assert "changePolicy: it is looser than at HEAD~1, where it is frozen" in found
    assert "error: moved/benchmark.yaml: changePolicy: frozen allows one such change in 365 days" in found
    assert "error: moved/benchmark.yaml: decisionRecord: changePolicy frozen needs a decision record" in found


def test_a_move_does_not_restart_the_clock_and_a_merge_does(repo):
    repo.pack("old", change_policy="weekly").commit(40)
    repo.git("mv", "old", "pack")
    repo.commit(1)
    assert repo.pack(num_fewshot=1).errors() == []
    repo.git("checkout", "-b", "work")
    repo.commit(30)
    repo.git("checkout", "main")
    repo.git("merge", "--no-ff", "work", "-m", "Merge", days_ago=1)
    assert "weekly allows one such change" in repo.pack(num_fewshot=2).errors()[0]


def test_the_first_two_levels_need_a_new_record_that_exists(repo):
    repo.pack(change_policy="quarterly", decision_record="docs/1.md").commit(100)
    assert "The one that is linked is an earlier change's" in repo.pack(num_fewshot=1).errors()[0]
    assert "docs/2.md is no URL, and no file" in repo.pack(decision_record="docs/2.md").errors()[0]
    repo.write("docs/2.md", "Why.")
    assert repo.errors() == []
    repo.write("pack/why.md", "Why.")
    assert repo.pack(decision_record="why.md#shots").errors() == []
    assert repo.breaks() == ["numFewshot was added"]


def test_a_shallow_clone_is_refused_only_if_it_hides_the_answer(repo, tmp_path):
    repo.pack(change_policy="monthly").commit(100)
    for days_ago in (40, 10):
        repo.pack(title=f"Words {days_ago}").commit(days_ago)
    repo.git("clone", "--depth", 1, repo.root.as_uri(), tmp_path / "clone")
    clone = Repository(tmp_path / "clone")
    assert clone.pack(change_policy="monthly").lint() == []
    assert "this shallow clone does not show the last one. Fetch" in clone.pack(num_fewshot=1).errors()[0]
    assert "has no commit 'HEAD~1'. The clone is shallow. Fetch" in clone.errors(against="HEAD~1")[0]
    clone.git("fetch", "--deepen", 1)
    assert clone.errors() == []


def test_a_new_benchmark_a_namesake_and_a_mended_file_are_let_through(repo):
    repo.pack(change_policy="frozen").write("broken/benchmark.yaml", "name: [")
    repo.commit(1)
    assert repo.pack("namesake", num_fewshot=1).lint("pack", "namesake") == []
    assert repo.pack(name="support-v2").lint() == []
    [finding] = repo.pack("broken").lint("broken")
    assert (
        "warning: broken/benchmark.yaml: support-v2 is not compared, since it cannot be read at HEAD: broken/"
        in finding
    )


def test_a_pack_may_be_the_whole_repository_and_lint_leaves_it_untouched(repo, evalplane):
    repo.pack(".", change_policy="weekly").commit(1)
    repo.write("rows.csv", "1")
    before = repo.git("status", "--porcelain"), (repo.root / ".git/index").read_bytes()
    evalplane.folder = repo.root
    found = evalplane.json("bench", "lint", "--against", "main", status=2)
    assert [each["level"] for each in found] == ["warning", "error"]
    assert found[0]["message"].endswith("with those at main: the file rows.csv was added.")
    assert ((repo.root / ".git/index").read_bytes(), repo.git("status", "--porcelain")) == before[::-1]


def test_a_ref_or_a_repository_that_does_not_exist_is_said_plainly(repo, tmp_path, monkeypatch):
    repo.pack().commit(1)
    for ref in ("mian", "--all", ""):
        assert f"has no commit {ref!r}. Name a branch" in repo.errors(against=ref)[0]
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    assert "--against: in" in Repository(tmp_path / "plain").pack().errors()[0]
    monkeypatch.setenv("PATH", "")
    assert repo.errors() == ["error: --against: it needs git, which is not installed."]
