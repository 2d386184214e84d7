"""IFBench through the command, on the authors' sample responses and their checker's verdicts."""

import json
import shutil
import zipfile

import pytest

from evalplane.data.punkt import STOPWORDS, TAGGER
from evalplane.testing import ScriptedServer
from tests.support import needs, punkt, scope
from tests.support.command import primary
from tests.support.recorded import rows_of, write_rows

pytestmark = pytest.mark.slow


@pytest.fixture
def mirror(evalplane, tmp_path):
    """With no tagger, of which no package holds the pinned file."""
    scope.lend(evalplane).env |= {"HOME": str(tmp_path), "NLTK_DATA": str(tmp_path / "none")}
    (tmp_path / "mirror/nltk").mkdir(parents=True)
    (tmp_path / "mirror/ifbench").symlink_to(needs.data("ifbench"))
    for archive in punkt.archive(), punkt.archive(STOPWORDS):
        shutil.copy(archive, tmp_path / "mirror/nltk")
    return tmp_path / "mirror"


def test_the_sample_responses_get_the_authors_verdicts(evalplane, mirror, tmp_path):
    rows = rows_of("ifbench/sample-verdicts.jsonl.xz")
    flags = ["--recorded", write_rows(tmp_path / "said.jsonl", rows), "--set", "maxErrorRate=0.03", "--name", "run"]
    (result,) = evalplane.json("run", "ifbench", *flags, "--data-dir", mirror)["status"]["results"]

    assert (result["samples"], result["errors"]) == (287, 7)
    assert [each["id"] for each in result["unscorable"]] == [f"ifbench/default/{key}" for key in range(257, 263)]
    assert "evalplane data fetch ifbench" in result["unscorable"][0]["reason"]
    values = [metric["value"] for metric in result["metrics"]]
    assert values == pytest.approx([83 / 287, 103 / 327, 73 / 287, 88 / 327], abs=1e-4)
    scores = {sample["id"]: sample["scores"] for sample in evalplane.json("samples", "run")}
    for row in (row for row in rows if row["loose"] is not None):
        for kind in "strict", "loose":
            followed = scores[f"ifbench/default/{row['key']}"][f"inst_level_{kind}:weighted_mean"]
            assert followed == pytest.approx(sum(row[kind]) / len(row[kind])), row["key"]


def test_with_a_tagger_every_prompt_is_scored_live_even_on_an_answer_with_no_words(evalplane, mirror):
    with zipfile.ZipFile(TAGGER.path_in(mirror), "w") as archive:  # It takes every word for a verb.
        for name, content in zip(TAGGER.files, (["VB"], {}, {}), strict=True):
            archive.writestr(f"{TAGGER.name}/{name}", json.dumps(content))
    with ScriptedServer(lambda *_: "... ! ?\n\n- .") as server:
        flags = ["ifbench", "-m", "m", "--endpoint", server.url, "--data-dir", mirror]
        live = evalplane.json("run", *flags, "--name", "live")
        server.set(fail_share=1, fail_status=400)
        failed = evalplane.json("run", *flags, status=None)

    (result,) = live["status"]["results"]
    assert (result["samples"], result["errors"], result.get("unscorable")) == (300, 0, None)
    verbs = [each for each in evalplane.json("samples", "live") if each["id"] == "ifbench/default/257"]
    assert verbs[0]["scores"]["inst_level_strict:weighted_mean"] > 0
    assert primary(live)["value"] < 0.5
    assert (failed["status"]["phase"], failed["status"]["results"]) == ("Failed", [])
