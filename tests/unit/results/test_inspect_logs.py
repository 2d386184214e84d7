"""Logs of Inspect, cut down to the fields that are read. tests/local/test_inspect.py submits real ones."""

import json
import struct
import zipfile
import zlib

import pyarrow
import pytest

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import InputError
from evalplane.planning.plan import PlannedBenchmark
from evalplane.results.importers.scores import read_scores

RIG = PlannedBenchmark(name="rig", origin="test", spec=BenchmarkSpec(runner="external", suites=["rig"]))
FAILED_CALL = {"event": "model", "model": "m", "error": "Connection refused"}


def record(number, value, epoch=1, **fields):
    scores = {"match": {"value": value}}
    return {"id": number, "epoch": epoch, "input": f"Question {number}", "target": "a", "scores": scores} | fields


def log(samples, total=None, shuffled=False, status="success", **metrics):
    entry = {"name": "match", "scorer": "match", "metrics": {name: {"value": each} for name, each in metrics.items()}}
    total = total or len(samples)
    return {
        "status": status,
        "eval": {"task": "inspect_evals/quiz", "dataset": {"shuffled": shuffled}, "packages": {"inspect_ai": "0.3"}},
        "results": {"total_samples": total, "completed_samples": total, "scores": [entry]},
        "samples": samples,
    }


def write_archive(path, document):
    """With Zstandard members, as Inspect writes them: stored ones, whose entries are then corrected."""
    members = {"header.json": document | {"samples": None}}
    members |= {f"samples/{each['id']}_epoch_{each['epoch']}.json": each for each in document["samples"]}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in ((name, json.dumps(each).encode()) for name, each in members.items()):
            archive.writestr(name, pyarrow.compress(content, "zstd", asbytes=True))
            info = archive.getinfo(name)
            info.compress_type, info.file_size, info.CRC = 93, len(content), zlib.crc32(content)
    return path


@pytest.fixture(params=["eval", "json"])
def read(request, tmp_path):
    def read(document, **options):
        path = tmp_path / f"log.{request.param}"
        write_archive(path, document) if request.param == "eval" else path.write_text(json.dumps(document))
        outcome, samples = read_scores(path, RIG, **options)
        return {metric.key: metric.value for metric in outcome.result.metrics}, outcome.result, samples

    return read


def test_epochs_become_repeats_and_a_metric_that_is_no_mean_keeps_its_value(read):
    samples = [record(1, "C"), record(1, "I", 2), record(2, "C"), record(2, "C", 2)]
    values, result, samples = read(log(samples, accuracy=0.75, stderr=0.25, f1=0.6))
    assert values == {"accuracy": 0.75, "accuracy,pass@2": 1, "accuracy,pass^2": 0.5, "f1": 0.6}
    assert (result.harness, samples[1].id, samples[1].repeat) == ("inspect 0.3", "quiz/1", 1)


def test_a_sample_that_was_scored_after_a_failed_call_is_an_error_and_one_that_was_retried_is_not(read):
    retried = [FAILED_CALL, FAILED_CALL | {"error": None}]
    document = log([record(1, "C", events=[FAILED_CALL]), record(2, "I", events=retried)], accuracy=0.5, f1=0.6)
    with pytest.raises(InputError, match=r"quiz/1 ended in an error.*Connection refused"):
        read(document)
    assert read(document, max_error_rate=0.5)[0] == {"accuracy": 0}


def test_samples_that_were_numbered_after_a_shuffle_pair_by_their_input(read):
    def verdicts(order):
        samples = [record(n, each[0], input=each) for n, each in enumerate(order, 1)]
        return {each.id: each.scores for each in read(log(samples, shuffled=True, accuracy=0.5))[2]}

    assert verdicts(["Cat", "Ink"]) == verdicts(["Ink", "Cat"])


def test_a_log_without_samples_gives_its_totals(read):
    _, result, samples = read(log([], total=100, accuracy=0.5, stderr=0.1))
    assert (result.headline.low, result.samples, samples) == (pytest.approx(0.304, abs=1e-3), 100, [])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (log([record(1, "C")], status="error", accuracy=1), "its status is 'error'"),
        (log([record(1, "C")], total=3, accuracy=1), "it holds 1 of its 3 samples"),
        (log([record(1, float("nan"))], accuracy=0), "no sample has a score"),
        (log([record(1, "C", input=None)], accuracy=1), "no whole log of Inspect"),
    ],
)
def test_a_log_that_is_not_whole_is_refused(read, document, message):
    with pytest.raises(InputError, match=message):
        read(document)


def test_a_damaged_archive_is_refused(tmp_path):
    whole = write_archive(path := tmp_path / "log.eval", log([record(1, "C")], accuracy=1)).read_bytes()
    for damaged in whole[:-30], whole[:60] + struct.pack("Q", 0) + whole[68:]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"log\.eval: it"):
            read_scores(path, RIG)
