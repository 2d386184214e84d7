"""RTL-Repo. The public data has predictions and labels but no prompts, so the prompts here are made up."""

import http.server
import json
import threading

import pyarrow.parquet
import pytest

from evalplane.api.errors import InputError
from evalplane.data.upstream import RTL_REPO
from evalplane.runners import rtl
from tests.support import harness, needs
from tests.support.rtl import write_rows

ROW = {
    "repo_name": "acme/cpu",
    "file_path": "rtl/top.v",
    "context": [{"path": "rtl/a.v", "snippet": "module a;\n\n\n\n\nendmodule"}, {"path": "b.v", "snippet": "wire b;"}],
    "cropped_code": "module top;\n  wire x;",
    "next_line": "  assign x = 1;",
}


@pytest.mark.parametrize(
    ("model", "rows", "exact", "similarity"),
    [
        ("gpt-3.5-turbo", 1174, 397, 61.37819),
        ("gpt-4-turbo", 200, 97, 71.87),
        ("starcoder2-15b", 1174, 199, 48.01533),
        ("RTLCoder-Deepseek", 1174, 190, 48.06559),
    ],
)
@pytest.mark.slow
def test_the_published_figures_are_reproduced(evalplane, tmp_path, model, rows, exact, similarity):
    predictions = needs.data(f"rtl-repo/predictions/{model}.jsonl")
    labels = [json.loads(line)["label"] for line in predictions.read_text().split("\n") if line]
    (tmp_path / "rtl-repo").mkdir()
    write_rows(tmp_path / "rtl-repo/test.jsonl", [ROW | {"next_line": label} for label in labels])
    flags = ["--recorded", predictions, "--set", "model.recorded.answerField=generated", "--data-dir", tmp_path]

    (result,) = evalplane.json("run", "rtl-repo", "-m", "recorded", *flags)["status"]["results"]

    assert result["samples"] == rows
    assert [metric["value"] for metric in result["metrics"]] == pytest.approx([exact / rows, similarity], abs=1e-5)


def sample_for(tmp_path, reply="", **spec):
    files = {"rows.jsonl": [ROW]}
    workspace = harness.workspace(
        tmp_path, files, runner="rtl", suites=["rtl-repo"], data={"path": "rows.jsonl"}, **spec
    )
    return harness.run(rtl.load(workspace), lambda _: reply)[0][0]


@pytest.mark.parametrize(
    ("characters", "context", "code"),
    [
        (999, "// Path: rtl/a.v\nmodule a;\n\nendmodule\n\n// Path: b.v\nwire b;\n\n", "module top;\n  wire x;\n"),
        (92, "// Path: rtl/a.v\nmodule a;\n\n", "module top;\n  wire x;\n"),
        (55, "", "  wire x;\n"),
    ],
)
def test_a_long_prompt_loses_context_first(tmp_path, characters, context, code):
    sample = sample_for(tmp_path, extraArgs=["--prompt-characters", str(characters)])
    assert sample.prompt == f"// Repo Name: acme/cpu\n{context}// Path: rtl/top.v\n{code}"


@pytest.mark.parametrize("reply", ["assign x  = 1;", "Sure:\n```verilog\n// x\nassign x = 1;\nendmod"])
def test_a_chat_models_line_may_be_in_a_fence(tmp_path, reply):
    assert sample_for(tmp_path, reply, generation={"chat": True}).scores["exact_match"] == 1


def test_a_mirror_without_the_prompts_says_so(tmp_path):
    with pytest.raises(InputError, match="the data mirror lacks it"):
        rtl.load(harness.workspace(tmp_path, data_dir=tmp_path, runner="rtl", suites=["rtl-repo"]))


def test_the_hubs_file_is_fetched_into_a_mirror_and_read(evalplane, tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([ROW]), tmp_path / "rows.parquet")
    content = (tmp_path / "rows.parquet").read_bytes()

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(
                200 if self.path == f"/datasets/{RTL_REPO.repository}/resolve/main/{RTL_REPO.file}" else 404
            )
            for header in {"X-Repo-Commit": "0" * 40, "ETag": '"1"', "Content-Length": str(len(content))}.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        evalplane.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hf")}
        evalplane("data", "fetch", "rtl-repo", "--data-dir", tmp_path / "mirror")
        hub.shutdown()

    workspace = harness.workspace(tmp_path, data_dir=tmp_path / "mirror", runner="rtl", suites=["rtl-repo"])
    _, scores = harness.run(rtl.load(workspace), lambda _: ROW["next_line"])
    assert scores == {"exact_match": 1, "edit_similarity": 100}
