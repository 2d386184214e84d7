import json

import jsonschema
import pytest
import yaml

from evalplane.api.errors import InputError
from evalplane.api.packs import built_in_packs, editor_schema, load_pack
from evalplane.cli.bench import publish
from evalplane.testing import ScriptedServer
from tests.support import needs, scope
from tests.support.command import adds, primary
from tests.support.rtl import icarus  # noqa: F401

HALF_ADDER = (
    "```verilog\nmodule half_adder(input a, b, output sum, carry);\nassign sum = a ^ b, carry = a & b;\nendmodule\n```"
)


@pytest.mark.usefixtures("icarus")
@pytest.mark.parametrize(
    ("runner", "answer", "score"),
    [
        ("lm-eval", " 4.\n", 1 / 3),
        pytest.param("evalscope", "ANSWER: B", 0.3333, marks=pytest.mark.slow),
        pytest.param("rtl", HALF_ADDER, 1, marks=pytest.mark.slow),
    ],
)
def test_a_new_pack_runs_as_it_is(evalplane, tmp_path, runner, answer, score):
    if runner == "evalscope":
        scope.lend(evalplane)
    evalplane("bench", "new", "my_pack", "--runner", runner)
    schema = json.loads((tmp_path / "my_pack/.benchmark.schema.json").read_text())
    jsonschema.validate(yaml.safe_load((tmp_path / "my_pack/benchmark.yaml").read_text()), schema)
    with ScriptedServer(lambda *_: answer) as server:
        assert primary(evalplane.json("run", "my_pack", "-m", "m", "--endpoint", server.url))["value"] == score
    assert "it is in use" in evalplane("bench", "new", "my_pack", status=2).stderr


def test_lint_finds_what_only_the_runner_knows_and_every_bad_field(evalplane):
    good, bad_key, bad_fields = (
        evalplane.pack("good"),
        evalplane.pack("key", metrics=[{"key": "rigt"}]),
        evalplane.pack("fields", limit=0, titel="x"),
    )
    assert {finding["level"] for finding in evalplane.json("bench", "lint", good)} == {"warning"}
    findings = evalplane.json("bench", "lint", bad_key, bad_fields, status=2)
    assert [finding["message"].partition(".yaml")[2] for finding in findings if finding["level"] == "error"] == [
        ": metrics[0].key: the runner has no metric 'rigt'. Did you mean 'right'?",
        ", line 6: titel: unknown field. Did you mean 'title'?",
        ", line 1: limit: it should be greater than or equal to 1.",
    ]


@pytest.mark.slow
def test_a_published_pack_is_listed_translated_and_run_by_name(evalplane, tmp_path):
    pack = evalplane.pack(title="Sums", i18n={"zh": {"title": "加法"}})
    assert evalplane("bench", "publish", pack, "--owner", "Acme").stdout == "acme.sums\n"
    titles = {row["name"]: row["title"] for row in evalplane.json("bench", "ls", "--lang", "zh-CN")}
    assert (titles["acme.sums"], titles.keys() > built_in_packs().keys()) == ("加法", True)
    assert "严格匹配" in evalplane("bench", "show", "gsm8k", "--lang", "zh").stdout
    assert "Did you mean 'acme.sums'" in evalplane("bench", "show", "acme.sum", status=2).stderr
    evalplane("bench", "publish", pack, "--owner", "git", "--manifest", "benchmark-for-git.yaml")
    with ScriptedServer(adds) as server:
        model = ("-m", "m", "--endpoint", server.url)
        run = evalplane.json("run", "acme/sums", "git.sums", "-f", "benchmark-for-git.yaml", *model)
    assert [(each["benchmark"], each["samples"]) for each in run["status"]["results"]] == [
        ("acme.sums", 20),
        ("git.sums", 20),
    ]


@pytest.mark.parametrize("name", built_in_packs())
def test_a_built_in_pack_is_complete_in_both_languages_and_fits_the_editor_schema(name):
    folder = built_in_packs()[name]
    jsonschema.validate(yaml.safe_load((folder / "benchmark.yaml").read_text()), editor_schema())
    spec = load_pack(folder).spec
    assert (folder / "README.md").exists() and (folder / "plugin.yaml").exists()
    assert spec.title and spec.summary and spec.i18n["zh"].title and spec.i18n["zh"].summary
    assert spec.metrics and all(metric.label and metric.i18n["zh"].label for metric in spec.metrics)


def test_the_editor_schema_takes_another_tools_pack_and_refuses_a_misspelling():
    document = yaml.safe_load((needs.data().parent / "example-pack/benchmark.yaml").read_text())
    jsonschema.validate(document, editor_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"num_fewshots": 1}, editor_schema())


def test_lint_loads_no_pack_with_code_of_its_own_in_any_encoding(evalplane):
    pack = evalplane.pack(runs_code=True)
    (pack / "utils.py").write_bytes("# coding: latin-1\n# café\n".encode("latin-1"))
    assert "it has code of its own" in evalplane("bench", "lint", pack).stderr


def test_a_user_with_no_login_name_is_asked_for_an_owner(evalplane, monkeypatch):
    for variable in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr("os.getuid", lambda: 1_000_987_654)
    with pytest.raises(InputError, match="--owner: give one"):
        publish(evalplane.pack(runner="external"), manifest="-")
