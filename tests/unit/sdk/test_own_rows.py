"""From a file of rows and flags to a Benchmark and a grid of runs. No model is asked."""

import json
import tempfile
from dataclasses import replace
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import yaml

import evalplane
from evalplane.api.documents import validate
from evalplane.api.errors import InputError
from evalplane.api.suite import EvalSuite
from evalplane.runners.judge.items import read_items
from evalplane.runners.registry import load_evaluation
from evalplane.runners.result_builder import ResultBuilder
from evalplane.runners.workspace import make_workspace
from evalplane.sdk.functions import reference_to
from tests.support.agents import PNG
from tests.support.in_process import invoke
from tests.support.workbooks import write_workbook

URL = "http://127.0.0.1:9/v1"
REPLY = {"choices": [{"message": {"role": "assistant", "content": "So"}}]}
CSV = "Question,Expected Answer,Team\nWhen?,2026-03-01,ops\nHow many?,47,sales\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALPLANE_STORE", str(tmp_path / "store"))
    Path("support.csv").write_text(CSV)


def planned(rows="support.csv", **keywords):
    """A dry run sends nothing."""
    if isinstance(rows, str) and "\n" in rows:
        Path("support.csv").write_text(rows)
        rows = "support.csv"
    usual = {} if "file" in keywords else {"model": "small", "endpoint": URL}
    return evalplane.run(rows, **usual | keywords, dry_run=True).plans


def workspace_of(plan):
    [benchmark] = plan.benchmarks
    made = make_workspace(benchmark.name, benchmark.spec, Path(tempfile.mkdtemp(dir=Path.cwd())))
    return replace(made, model=plan.model, rubrics=benchmark.rubrics or {})


def version(plan):
    workspace = workspace_of(plan)
    return ResultBuilder("b", workspace.spec, load_evaluation(workspace).description, 0).version


def ids(rows, **keywords):
    items = read_items(workspace_of(planned(rows, **keywords)[0]))
    return {tuple(item.columns.values()): item.id for item in items}


def test_every_format_gives_the_same_benchmark():
    rows = pd.read_csv("support.csv").to_dict("records")
    header, first, second = list(rows[0]), ["When?", date(2026, 3, 1), "ops"], ["How many?", 47, "sales"]
    write_workbook(Path("support.xlsx"), [["Our questions"], [], header, first, [], second])
    Path("support.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), "support.parquet")
    sources = ["support.csv", Path("support.xlsx"), "support.jsonl", "support.parquet", rows, pd.DataFrame(rows)]
    assert len({version(planned(each)[0]) for each in sources}) == 1


def test_a_dataframes_gaps_dates_and_whole_numbers_are_read_as_they_were_meant():
    frame = pd.DataFrame({"input": ["a", "b"], "expected": [47, None], "day": pd.to_datetime(["2026-03-01", None])})
    assert list(ids(frame, score="json")) == [("a", 47, "2026-03-01"), ("b", None, None)]


def test_a_named_index_is_a_column_and_so_is_a_series():
    frame = pd.DataFrame({"id": ["t1"], "question": ["Why?"], "expected": ["So"]})
    assert ids(frame.set_index("id")) == ids(frame.set_index("id", drop=False)) == {("t1", "Why?", "So"): "rows/t1"}
    assert list(ids(frame["question"], score="json")) == [("Why?",)]
    with pytest.raises(InputError, match="two columns are named 'expected'"):
        planned(pd.concat([frame, frame["expected"]], axis=1))


@pytest.mark.parametrize("keywords", [{}, {"prompt": "{{Question}} in {{Team}}"}])
@pytest.mark.parametrize("first", ["Question", "Topic"])
def test_a_row_keeps_its_id_when_others_are_added_or_moved(first, keywords):
    keywords = {"prompt": "{{Topic}} in {{Team}}"} if first == "Topic" else keywords
    header, rows = f"{first},Expected,Team\n", ["Who?,Ann,ops\n", "Who?,Bo,sales\n", "Why?,So,ops\n"]
    before = ids(header + "".join(rows), **keywords)
    after = ids(header + "Who?,Cy,hr\nHow?,So,hr\n" + "".join(reversed(rows)), **keywords)
    assert len(set(after.values())) == 5 and before.items() <= after.items()


def test_prompts_share_a_version_and_a_changed_cell_or_scorer_does_not():
    Path("mine.py").write_text("def fn(answer, row):\n    return 1\n")
    same = {version(plan) for plan in (*planned(), *planned(prompt=["{{Team}}: {{prompt}}", "Q: {Question}"]))}
    others = [version(planned(score=each)[0]) for each in ("regex:a", "regex:b", "mine.py:fn")]
    Path("mine.py").write_text("def fn(answer, row):\n    return 0\n")
    others += [version(planned(score="mine.py:fn")[0]), version(planned(CSV.replace("ops", "hr"))[0])]
    assert len(same) == 1 and len({*same, *others}) == 6


@pytest.mark.parametrize(
    ("rows", "keywords", "message"),
    [
        ("Frage,Antwort\nWas?,Das\n", {}, "Name one with --input.*It has Frage, Antwort"),
        ("Question,Gist\nWhy?,So\n", {}, "Name it with --expect, or give --rubric or --score"),
        ("Question,Gist\nWhy?,So\n", {"score": "contains"}, "--expect, since contains needs it"),
        ("question,input,expected\na,b,c\n", {}, "'question' and 'input'. Say which is meant with --input"),
        (CSV, {"expect": "Expected"}, "--expect: it has no column 'Expected'"),
        (CSV + "Why?,,ops\n", {}, "line 4: 'Expected Answer' has no value, and exact_match needs one"),
        (CSV, {"score": "number"}, "line 2: number cannot score it: '2026-03-01' is not one number"),
        (CSV, {"score": "choice:yes|no"}, "line 2: choice cannot score it"),
        (CSV, {"score": "contians"}, "no metric 'contians'. Did you mean 'contains'"),
        (CSV, {"score": "regex:("}, "no regular expression"),
        (CSV, {"score": "number:lots"}, "--score number:lots: write"),
        (CSV, {"score": "absent.py:fn"}, "absent.py: cannot read it"),
        (CSV, {"rubric": "Is kind"}, "with --judge"),
        (CSV, {"prompt": "{{Teem}}"}, "no column 'Teem'"),
        (CSV, {"system": "@absent.txt"}, "--system: absent.txt: cannot read it"),
        (CSV, {"system": "support.csv"}, "--system support.csv: .*write @support.csv"),
        (CSV, {"rubric": "./support.csv", "judge": "large"}, "--rubric ./support.csv: .*write @./support.csv"),
        (CSV, {"input": "Question", "expect": "question"}, "--input and --expect name the same column"),
        (CSV, {"model": "app.py:chat", "endpoint": None}, "-m app.py:chat: write python:FILE.py:FUNCTION"),
        (CSV, {"model": ["a", "a"]}, "named twice"),
        (CSV, {"score": len, "save": "out"}, "len lives in this process"),
        ("absent.xlsx", {}, "absent.xlsx: cannot read it"),
        ("gsm8k", {"score": "contains"}, "--score: it is for a file of rows"),
        ("gsm8k", {"prompt": "{{prompt}}"}, "promptTemplate: the lm-eval runner"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_a_model_is_asked(rows, keywords, message):
    with pytest.raises(InputError, match=message):
        version(planned(rows, **keywords)[0])


def test_a_column_named_like_one_of_the_runners_may_hold_anything():
    assert ids("question,schema,tools,answer\nHow many?,CREATE TABLE t (a),hammer,SELECT 1\n")


@pytest.mark.parametrize(
    ("rows", "keywords"),
    [
        ("Question,Expected,Turns\nWhy?,So,3\n", {}),
        ("Frage,Expected,Turns\nWhy?,So,single\n", {"input": "Frage"}),
        ([{"messages": [{"role": "user", "content": "Why?"}], "turns": 1}], {}),
        ([{"request": {"messages": [{"role": "user", "content": "Why?"}]}, "response": REPLY, "turns": 1}], {}),
    ],
)
def test_a_count_of_turns_is_not_asked_in_place_of_the_question(rows, keywords):
    [item] = read_items(workspace_of(planned(rows, score="json", **keywords)[0]))
    assert item.prompt == "Why?" and "turns" in item.rows.content(0)


def test_the_runner_reads_the_sheet_that_the_command_found():
    sheets = {"Topics": [["ID", "Category"], [1, "returns"]], "Tests ": [["Question", "Expected"], ["Why?", "So"]]}
    assert list(ids(write_workbook(Path("support.xlsx"), **sheets))) == [("Why?", "So")]
    sheets["Tests "] = [["Question", "Answer"], ["Why?", "So"]]
    [plan] = evalplane.run(recorded=write_workbook(Path("log.xlsx"), **sheets), dry_run=True).plans
    assert [item.prompt for item in read_items(workspace_of(plan))] == ["Why?"]


def test_a_dry_run_shows_only_the_start_of_a_long_prompt():
    shown = invoke("run", "support.csv", "-m", "m", "--endpoint", URL, "--system", "Be\nbrief. " * 500, "--dry-run")
    assert "systemPrompt=Be brief." in shown and shown.count("brief") < 20


def test_a_pattern_may_hold_commas_and_each_scorer_gets_a_key():
    [plan] = planned(score=["contains, number:1%,regex:a{1,3}", "regex:b"])
    assert [(metric.key, metric.scorer) for metric in plan.benchmarks[0].spec.metrics] == [
        ("contains", {}),
        ("number", {"relative_tolerance": 0.01}),
        ("regex", {"pattern": "a{1,3}"}),
        ("regex_4", {"pattern": "b"}),
    ]


def test_the_judge_borrows_the_models_key_only_with_its_address(monkeypatch):
    keywords = {"rubric": "Is kind", "judge": "large", "credentials": "env:KEY"}
    [same], [other] = planned(**keywords), planned(**keywords, set={"judge.endpoint": "http://127.0.0.2:9/v1"})
    assert (same.spec.judge.endpoint, same.spec.judge.credentials_ref) == (URL, "env:KEY")
    assert other.spec.judge.credentials_ref is None


def test_variants_have_names_of_their_own_also_across_commands():
    Path("brief.txt").write_text("Be brief.\n")
    plans = planned(model=["small", "org/large"], system=["@brief.txt", "Be kind."], name="try")
    assert [(plan.name, plan.model.name) for plan in plans] == [
        ("try-small-brief", "small (brief)"),
        ("try-small-be-kind", "small (Be kind.)"),
        ("try-org-large-brief", "org/large (brief)"),
        ("try-org-large-be-kind", "org/large (Be kind.)"),
    ]
    alike = (planned(system=f"You are a support agent who is {how}.")[0].model.name for how in ("kind", "rude"))
    assert len(set(alike)) == 2
    assert [plan.model.name for plan in planned(system=["", "Hi"])] == ["small (none)", "small (Hi)"]
    assert planned(system="Be brief. " * 3000 + "See policy.txt")


def test_a_saved_grid_is_a_suite_that_plans_the_same_runs():
    Path("rules.py").write_text("LONGEST = 9\n")
    Path("json").mkdir()
    Path("mine.py").write_text("import json, rules\ndef short(answer, row):\n    return len(answer) < rules.LONGEST\n")
    keywords = {"model": ["small", "large"], "system": ["A: #1", "B\nC"], "score": "contains,mine.py:short"}
    first = planned(**keywords, rubric="Is kind", judge="large", save="out")
    again = planned((), file="out")
    assert [(each.model, each.generations, each.spec.judge) for each in first] == [
        (each.model, each.generations, each.spec.judge) for each in again
    ]
    on_a_cluster = validate(EvalSuite, yaml.safe_load(Path("out/suite.yaml").read_text()), "it").spec.run_specs()
    assert [spec["model"]["name"] for spec in on_a_cluster.values()] == [each.model.name for each in first]
    assert version(first[0]) == version(again[3])
    assert [plan.model.name for plan in planned((), file="out", model="next", endpoint=URL)] == [
        plan.model.name.replace("small", "next") for plan in first[:2]
    ]
    Path("out/support/rules.py").write_text("LONGEST = 10\n")
    with pytest.raises(InputError, match=r"rules\.py is there already, and differs"):
        planned(**keywords, rubric="Is kind", judge="large", save="out")


def test_the_images_that_rows_name_are_saved_with_them():
    Path("set/shots").mkdir(parents=True)
    for name in ("a", "b", "unused"):
        Path(f"set/shots/{name}.png").write_bytes(PNG + name.encode())
    content = [{"type": "image_url", "image_url": {"url": "shots/b.png"}}]
    rows = [{"question": "?", "image": ".\\shots\\a.png"}, {"messages": [{"role": "user", "content": content}]}]
    Path("set/shots.jsonl").write_text("\n".join(json.dumps(row | {"expected": "1"}) for row in rows))
    here = version(planned("set/shots.jsonl")[0])

    planned("set/shots.jsonl", save="out")
    Path("set").rename("gone")

    assert sorted(path.name for path in Path("out").rglob("*.png")) == ["a.png", "b.png"]
    assert version(planned((), file="out")[0]) == here


@pytest.mark.parametrize(
    ("place", "size", "message"),
    [("a.png", 700_000, "1 image files of 700,000 bytes.*Parquet"), ("../a.png", 100, "'../a.png' cannot travel")],
)
def test_images_that_cannot_travel_are_refused(place, size, message):
    Path("set").mkdir()
    Path("set", place).write_bytes(PNG.ljust(size))
    Path("set/shots.csv").write_text(f"question,image,expected\nWhat?,{place},1\n")
    assert planned("set/shots.csv")
    with pytest.raises(InputError, match=message):
        planned("set/shots.csv", save="out")


def test_a_python_file_in_a_benchmarks_place_is_told_how_to_run():
    Path("my_task.py").touch()
    with pytest.raises(InputError, match=r"write inspect:my_task\.py"):
        planned("my_task.py")


def test_a_suites_grid_wins_over_its_template_and_gives_each_run_a_label():
    suite = yaml.safe_load(f"""
        metadata: {{name: nightly}}
        spec:
          grid:
            system: [{{name: 简短, text: a}}, {{name: 详细, text: b}}]
            prompt: [{{name: q, text: "{{{{prompt}}}}"}}]
          template:
            model: {{endpoint: {{url: "{URL}", model: small}}}}
            benchmarks: [{{name: support, generation: {{systemPrompt: old, seed: 1}}}}]
    """)
    specs = validate(EvalSuite, suite, "suite.yaml").spec.run_specs()
    assert [spec["model"]["name"] for spec in specs.values()] == ["small (简短, q)", "small (详细, q)"]
    assert [spec["benchmarks"][0]["generation"]["systemPrompt"] for spec in specs.values()] == ["a", "b"]
    assert all(label.isascii() and len(label) <= 63 for label in specs)


def test_a_function_in_memory_is_known_by_its_code_and_what_it_encloses():
    def cell(source, file):
        names = {"__name__": "__main__"}
        exec(compile(source, file, "exec"), names)
        return reference_to(names["fn"], {})

    source = "WORDS = {'a', 'b'}\ndef make(most):\n    return lambda a, row: a in WORDS and len(a) < most\nfn = make(5)"
    assert cell(source, "cell-1") == cell(f"# again\n\n{source}", "cell-2")
    edits = (source, source.replace("5", "6"), source.replace("'b'", "'c'"), source.replace("<", ">"))
    assert len({cell(each, "cell") for each in edits}) == 4
