"""Finding checkpoints, and the run that each gets."""

import io
import time
import zipfile

import pytest

from evalplane.api.checkpoints import CheckpointsSpec
from evalplane.api.documents import validate
from evalplane.api.errors import InputError
from evalplane.api.run import EvalRunSpec
from evalplane.api.suite import EvalSuiteSpec
from evalplane.planning.checkpoints import mixed_bases, run_name, run_spec, skip_to_newest
from evalplane.serving.checkpoints import CheckpointFinder
from tests.support.checkpoints import weights, write_checkpoint

SERVED = {"endpoint": {"url": "http://llm/v1"}}


def finder(*sources, env=None, volumes=None, **fields):
    spec = validate(CheckpointsSpec, {"sources": list(map(str, sources)), **fields}, "spec")
    return CheckpointFinder(spec, env or {}, volumes)


def find(*sources, watching=False, **fields):
    return finder(*sources, **fields).find(watching=watching)


def model_of(checkpoint, **shared):
    checkpoints = {"sources": ["x"], "model": shared}
    suite = validate(EvalSuiteSpec, {"template": {"benchmarks": [{"name": "a"}]}, "checkpoints": checkpoints}, "spec")
    return validate(EvalRunSpec, run_spec(suite, checkpoint), "run").model


def test_steps_come_from_the_trainers_state_or_the_name_and_set_the_order(tmp_path):
    out = tmp_path / "sft"
    for name, step in (("checkpoint-1000", None), ("checkpoint-500", None), ("epoch-1", 700), ("final", None)):
        write_checkpoint(out / name, step=step, steps=700)
    (out / "latest").symlink_to("checkpoint-1000")
    (out / "train.log").touch()
    assert [(each.name, each.series, each.step, each.last, each.state) for each in find(out / "*")] == [
        ("checkpoint-500", "sft", 500, None, "Waiting"),
        ("epoch-1", "sft", 700, True, "Waiting"),
        ("checkpoint-1000", "sft", 1000, None, "Waiting"),
        ("final", "sft", None, None, "Waiting"),
    ]


def test_checkpoints_of_two_trainings_keep_apart(tmp_path):
    for training in ("lr-1", "lr-2"):
        write_checkpoint(tmp_path / training / "checkpoint-5")
    for sources in ([tmp_path / "*/checkpoint-*"], [tmp_path / "lr-1/checkpoint-5/", tmp_path / "lr-2/check*"]):
        found = find(*sources)
        assert [(each.name, each.series) for each in found] == [(f"lr-{n}/checkpoint-5", f"lr-{n}") for n in (1, 2)]
        assert len({run_name("s", each, "r") for each in found}) == 2


@pytest.mark.parametrize(
    ("names", "steps"),
    [(["sft-2000", "sft-500"], [500, 2000]), (["base", "step_10"], [10, None]), (["llama-3", "qwen-2"], [None, None])],
)
def test_a_served_name_has_a_step_only_if_it_reads_as_one(names, steps):
    found = find(*names, model=SERVED)
    assert [each.step for each in found] == steps
    assert {model_of(each, **SERVED).endpoint.model for each in found} == set(names)


def test_weights_that_are_cut_anywhere_are_never_whole(tmp_path):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("data.pkl", bytes(300))
    folder = write_checkpoint(tmp_path / "checkpoint-1", step=1)
    (folder / "model.safetensors").unlink()
    for name, whole in (("model.safetensors", weights()), ("pytorch_model.bin", archive.getvalue())):
        for length in (*range(0, len(whole) - 20, 23), len(whole) - 1):
            (folder / name).write_bytes(whole[:length])
            [found] = find(folder)
            assert (found.state, name in found.message) == ("Damaged", True), length
        (folder / name).write_bytes(whole)
        assert find(folder)[0].state == "Waiting"
        (folder / name).unlink()


def test_every_shard_and_their_index_must_be_there(tmp_path):
    folder = write_checkpoint(tmp_path / "checkpoint-1")
    (folder / "model.safetensors").rename(folder / "model-00001-of-00002.safetensors")
    for name, content in (("model-00002-of-00002.safetensors", weights()), ("model.safetensors.index.json", b"{}")):
        assert find(folder)[0].message == f"It lacks {name}."
        (folder / name).write_bytes(content)
    assert find(folder)[0].state == "Waiting"


def test_while_watching_a_fresh_checkpoint_waits_for_the_trainers_last_file(tmp_path, monkeypatch):
    looking, folder = finder(tmp_path / "checkpoint-*", settleTime="1h"), tmp_path / "checkpoint-1"

    def state():
        return [each.state for each in looking.find(watching=True)]

    assert (state(), looking.unmatched) == ([], [str(tmp_path / "checkpoint-*")])
    folder.mkdir()
    assert state() == ["Writing"]
    write_checkpoint(folder)
    assert state() == ["Writing"]
    (folder / "trainer_state.json").write_text('{"global_st')
    assert state() == ["Writing"]
    (folder / "trainer_state.json").write_text('{"global_step": 1}')
    assert state() == ["Waiting"]
    write_checkpoint(tmp_path / "checkpoint-2")
    (write_checkpoint(tmp_path / "checkpoint-3") / "model.safetensors").write_bytes(b"")
    assert state() == ["Waiting", "Writing", "Writing"]
    monkeypatch.setattr("time.time", lambda: 2**33)
    assert state() == ["Waiting", "Waiting", "Damaged"]


def test_a_whole_checkpoint_stays_whole_when_its_results_are_written_into_it(tmp_path):
    looking, folder = finder(tmp_path / "*", settleTime="1h"), write_checkpoint(tmp_path / "checkpoint-1", step=1)
    [whole] = looking.find(watching=True)
    time.sleep(0.02)  # A file's times are only as fine as the kernel's tick.
    (folder / ".eval_results").mkdir()
    (folder / ".eval_results/evalplane-gsm8k.yaml").write_text("[]")
    assert looking.find(watching=True) == [whole] and whole.state == "Waiting"
    (folder / "model.safetensors").write_bytes(weights(1))
    assert looking.find(watching=True)[0].state == "Writing"


def test_a_run_keeps_its_name_until_the_weights_change(tmp_path):
    folder = write_checkpoint(tmp_path / "checkpoint-1", step=1)
    name = run_name("s", find(folder)[0], "r")
    (folder / "optimizer.pt").write_bytes(b"left by the trainer")
    assert run_name("s", find(folder)[0], "r") == name != run_name("s", find(folder)[0], "other settings")
    (folder / "model.safetensors").write_bytes(weights(1) + b" ")
    assert run_name("s", find(folder)[0], "r") != name


def test_an_adapter_is_served_on_the_base_that_it_names(tmp_path):
    base = write_checkpoint(tmp_path / "models/base")
    for step, named in enumerate(("org/name", "models/base", "/mnt/elsewhere/base")):
        write_checkpoint(tmp_path / f"out/checkpoint-{step}", base=named)
    hub, near, lost = found = find(tmp_path / "out/*")
    assert [(model_of(each).source, model_of(each).adapter) for each in (hub, near)] == [
        ("hf://org/name", hub.source),
        (str(base), near.source),
    ]
    assert (lost.state, "/mnt/elsewhere/base, which is not here" in lost.message) == ("Damaged", True)
    assert f"checkpoint-0 is of hf://org/name, checkpoint-1 is of {base}" in mixed_bases(found)
    # A stated base stands for one of them at most.
    first, *others = find(tmp_path / "out/*", model={"source": "hf://my/copy"})
    assert model_of(first, source="hf://my/copy").source == "hf://my/copy"
    assert all(each.state == "Damaged" and "different bases" in each.message for each in others)


def test_a_volume_is_read_where_it_is_mounted(tmp_path):
    write_checkpoint(tmp_path / "sft/checkpoint-5")
    [found] = find("pvc://runs/sft/checkpoint-*", volumes={"runs": tmp_path})
    model = model_of(found, gpus=2)
    assert (model.source, model.revision, model.gpus) == ("pvc://runs/sft/checkpoint-5", found.version, 2)
    assert (model.name, model.series, model.step) == ("checkpoint-5", "sft", 5)
    with pytest.raises(InputError, match="a laptop has no volumes"):
        find("pvc://runs/sft/checkpoint-*")


def test_a_bucket_is_listed_as_a_folder_is(tmp_path, bucket):
    write_checkpoint(tmp_path / "sft/checkpoint-1", step=7, base="org/name")
    (write_checkpoint(tmp_path / "sft/checkpoint-20") / "model.safetensors").write_bytes(weights()[:-1])
    write_checkpoint(tmp_path / "sft/merged")
    for file in tmp_path.glob("sft/*/*"):
        bucket.store().put(file.relative_to(tmp_path).as_posix(), file.read_bytes())
    whole, cut = find(f"{bucket.url}/sft/checkpoint-*", env=bucket.env)
    model = model_of(whole)
    assert (model.source, model.adapter, model.step) == ("hf://org/name", f"{bucket.url}/sft/checkpoint-1", 7)
    assert (model.adapter_revision, cut.state) == (whole.version, "Damaged")


def test_skipping_leaves_the_newest_that_is_whole(tmp_path):
    for step in (1, 2, 3):
        write_checkpoint(tmp_path / f"checkpoint-{step}")
    (tmp_path / "checkpoint-3/model.safetensors").unlink()
    skip_to_newest(found := find(tmp_path / "*"))
    assert [each.state for each in found] == ["Skipped", "Waiting", "Damaged"]
