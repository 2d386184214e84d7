"""A result from a log of Inspect, as .eval or .json, read without Inspect."""

import copy
import json
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from evalplane.api.benchmark import Direction
from evalplane.api.errors import Fault, Reason
from evalplane.api.redaction import redact
from evalplane.api.samples import Sample, SampleError, Slice
from evalplane.api.status import BenchmarkResult
from evalplane.data.table import bad_data
from evalplane.planning.plan import EXTERNAL, PlannedBenchmark
from evalplane.results.importers.metrics import chosen_columns, match_metrics
from evalplane.results.importers.reports import HarnessReport, ReportedMetric, ReportedTask
from evalplane.results.importers.totals import from_report
from evalplane.runners.contract import Description, Score
from evalplane.runners.inspect.keys import MEANS, SPREADS, keys_by_content, metric_key
from evalplane.runners.result_builder import ResultBuilder, too_many_errors

MAX_MEMBER_BYTES = 2**30
_ZSTANDARD = 93
_WORDS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}

Json = Mapping[str, Any]


class _Figure(NamedTuple):
    value: float
    stderr: float | None
    mean_of: tuple[str, str] | None
    """The scorer, and its own name or a key of its values, if the figure is their mean."""


def is_log(document: Json) -> bool:
    return isinstance(document.get("eval"), dict) and "task" in document["eval"]


def from_log(
    path: Path,
    document: Json | None,
    benchmark: PlannedBenchmark,
    harness: str | None,
    max_error_rate: float,
    keys: Sequence[str] = (),
) -> tuple[BenchmarkResult, list[Slice], list[Sample]]:
    """`document` is the log, unless it is an archive."""
    origin = str(path)
    try:
        parts = iter([document, *(document.get("samples") or ())]) if document else _members(path)
        header = next(parts)
        if (status := header.get("status")) != "success":
            raise bad_data(origin, f"its status is {status!r}. Finish the task first, with `inspect eval-retry`.")
        about, figures = header["eval"], _figures(header["results"] or {})
        task = about["task"].rpartition("/")[2]
        samples, hidden_errors = _samples(parts, task, figures, shuffled=bool(about["dataset"].get("shuffled")))
        harness = harness or f"inspect {about.get('packages', {}).get('inspect_ai', '')}".strip()
        settings = [about.get("task_version"), about.get("task_args"), _role_models(about)]
        config, results = about.get("config") or {}, header["results"] or {}
        limit = len(about["dataset"]["sample_ids"]) if config.get("limit") or config.get("sample_id") else None
        total, completed = int(results.get("total_samples", 0)), int(results.get("completed_samples", 0))
    except OSError as error:
        raise bad_data(origin, f"it cannot be read: {error.strerror or error}.") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError, zipfile.BadZipFile, zlib.error) as error:
        raise bad_data(origin, f"it is no whole log of Inspect ({type(error).__name__}: {error}).") from None
    if not samples:
        if total - completed > max_error_rate * total:
            raise too_many_errors(origin, total - completed, total)
        size = completed if (config.get("epochs") or 1) == 1 else 0
        reported = {key: ReportedMetric(each.value, size, each.stderr) for key, each in figures.items()}
        tasks = [ReportedTask(task, reported, completed, settings=settings)]
        report = HarnessReport(harness, tasks, limit, total - completed)
        return *from_report(report, benchmark, origin, None, [task], keys), []
    if len(samples) != total:
        raise bad_data(origin, f"it holds {len(samples):,} of its {total:,} samples.")
    if hidden_errors:  # Inspect's figures count them, and only a mean can be made again.
        figures = {key: figure for key, figure in figures.items() if figure.mean_of}
    repeats = max(each.repeat for each in samples) + 1
    chosen = {key: figures[key] for key in chosen_columns(keys, list(figures), origin) or figures}
    description = Description(harness, {task: settings}, total, limit=limit, repeats=repeats)
    return _result(samples, chosen, description, benchmark, max_error_rate, origin)


def _result(
    samples: list[Sample],
    figures: Mapping[str, _Figure],
    description: Description,
    benchmark: PlannedBenchmark,
    max_error_rate: float,
    origin: str,
) -> tuple[BenchmarkResult, list[Slice], list[Sample]]:
    if all(sample.error for sample in samples):
        raise bad_data(origin, f"no sample has a score. The first: {samples[0].error and samples[0].error.message}")
    directions: dict[str, Direction] = {key: "higher" for key in figures if "accuracy" in key}
    metrics = match_metrics(figures, benchmark.spec, origin, extras=True, directions=directions)
    spec = benchmark.spec.model_copy(update={"runner": EXTERNAL, "metrics": list(metrics.values())})
    tally = ResultBuilder(benchmark.name, spec, description, max_error_rate)
    errors, scores = any(sample.error for sample in samples), {}
    for key, metric in metrics.items():
        figure, values = figures[key], [sample.scores[key] for sample in samples if key in sample.scores]
        value = math.fsum(values) / len(values) if errors and values else figure.value
        interval = None if values else ReportedMetric(value, 0, figure.stderr).interval
        scores[metric.key] = Score(value, interval, higher_is_better=None)
    try:
        for sample in samples:
            sample.scores = {metrics[key].key: value for key, value in sample.scores.items() if key in metrics}
            tally.add(sample)
        return tally.result(scores), tally.slices(), samples
    except Fault as fault:
        raise bad_data(origin, fault.message) from None


def _members(path: Path) -> Iterator[Json]:
    """The header, then each sample. Of two members with one name, the later stands."""
    with zipfile.ZipFile(path) as archive:
        names = dict.fromkeys(archive.namelist())
        if "header.json" not in names:
            yield {"status": "started"}
        for name in ["header.json", *(name for name in names if name.startswith("samples/") and name[-1] != "/")]:
            yield json.loads(_member(archive, archive.getinfo(name)))


def _member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    if info.file_size > MAX_MEMBER_BYTES:
        raise bad_data(str(archive.filename), f"{info.filename} is over the limit of {MAX_MEMBER_BYTES >> 30} GiB.")
    if info.compress_type != _ZSTANDARD:
        return archive.read(info)
    import pyarrow

    # zipfile has Zstandard only from Python 3.14, so it is asked for the member as it lies in the file.
    packed = copy.copy(info)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, info.compress_size
    del packed.CRC
    stream = pyarrow.CompressedInputStream(pyarrow.BufferReader(archive.read(packed)), "zstd")
    content: bytes = stream.read(info.file_size)
    if zlib.crc32(content) != info.CRC:
        raise zipfile.BadZipFile(f"{info.filename} is damaged")
    return content


def _figures(results: Json) -> dict[str, _Figure]:
    """By key, with the headline first."""
    entries = results.get("scores") or []
    only_scorer = entries[0]["scorer"] if len({entry["scorer"] for entry in entries}) == 1 else None
    figures = {}
    for entry in entries:
        stderr = _number(entry["metrics"].get("stderr", {}).get("value"))
        for name, metric in entry["metrics"].items():
            is_mean = name in MEANS and entry.get("reducer") in (None, "mean")
            if name not in SPREADS and (value := _number(metric.get("value"))) is not None:
                key = metric_key(entry["name"], name, entry.get("reducer"), only_scorer)
                mean_of = (entry["scorer"], entry["name"]) if is_mean else None
                figures[key] = _Figure(value, stderr if name in MEANS else None, mean_of)
    top = results.get("headline")
    first = top and metric_key(top.get("score") or top["scorer"], top["metric"], top.get("reducer"), only_scorer)
    return {first: figures[first]} | figures if first in figures else figures


def _samples(
    records: Iterable[Json], task: str, figures: Mapping[str, _Figure], *, shuffled: bool
) -> tuple[list[Sample], bool]:
    """They, and whether Inspect scored one that is an error here."""
    samples, contents, hidden_errors = [], {}, False
    for record in records:
        samples.append(sample := _sample(record, task, figures))
        contents[record["id"]] = sample.prompt
        hidden_errors |= bool(sample.error and any(map(_has_value, (record.get("scores") or {}).values())))
    if shuffled and set(contents) == set(range(1, len(contents) + 1)):  # They were numbered after the shuffle.
        keys = {f"{task}/{own}": key for own, key in zip(contents, keys_by_content(contents.values()), strict=True)}
        for sample in samples:
            sample.id = f"{task}/{keys[sample.id]}"
    return samples, hidden_errors


def _sample(record: Json, task: str, figures: Mapping[str, _Figure]) -> Sample:
    attachments, marks, given = record.get("attachments") or {}, record.get("scores") or {}, record["input"]
    output, target = next(iter((record.get("output") or {}).get("choices") or ()), None), record.get("target") or ""
    messages = [_message(each, attachments) for each in record.get("messages") or ()]
    first = next((index for index, each in enumerate(messages) if each["role"] == "assistant"), len(messages))
    extracted = next((mark["answer"] for mark in marks.values() if isinstance(mark.get("answer"), str)), None)
    sample = Sample(
        id=f"{task}/{record['id']}",
        repeat=record["epoch"] - 1,
        prompt=_text(given, attachments) if isinstance(given, str) else [_message(m, attachments) for m in given],
        choices=record.get("choices"),
        answer=output and _text(output["message"]["content"], attachments),
        trace=messages[first:] if len(messages) > first + 1 else None,
        target=(target if isinstance(target, str) else "\n".join(target)) or None,
        extracted=None if extracted is None else {"answer": extracted},
        truncated=(output or {}).get("stop_reason") in ("max_tokens", "model_length"),
        limit_reached=(record.get("limit") or {}).get("type"),
    )
    if problem := _problem(record):
        sample.error = SampleError(reason=Reason.ANSWER_MISSING.value, message=redact(problem)[:1000])
        return sample
    for key, (scorer, name) in ((key, each.mean_of) for key, each in figures.items() if each.mean_of):
        value = marks.get(scorer, {}).get("value")
        if (number := _number(value.get(name) if isinstance(value, dict) else value)) is not None:
            sample.scores[key] = number
    return sample


def _problem(record: Json) -> str | None:
    """A task may catch a failed call and score what is left. A call that was tried again has a later event."""
    if error := record.get("error"):
        return str(error.get("message"))
    calls = (event for event in record.get("events") or () if event.get("event") == "model")
    last = {(call.get("model"), call.get("role")): call.get("error") for call in calls}
    for (model, _), error in last.items():
        if error and not (record.get("limit") and "cancelled" in error):
            return f"Its last call to {model} failed: {error}"
    return None if any(map(_has_value, (record.get("scores") or {}).values())) else "No scorer gave it a value."


def _has_value(mark: Json) -> bool:
    return (value := mark.get("value")) is not None and not (isinstance(value, float) and math.isnan(value))


def _number(value: Any) -> float | None:
    """As Inspect's own metrics read a score."""
    if isinstance(value, str):
        value = _WORDS.get(value, _WORDS.get(value.lower(), value))
    with suppress(TypeError, ValueError):
        return number if math.isfinite(number := float(value)) else None
    return None


def _role_models(about: Json) -> dict[str, list[str]]:
    roles = (about.get("model_roles") or {}).items()
    return {role: [each["model"] for each in (one if isinstance(one, list) else [one])] for role, one in roles}


def _message(message: Json, attachments: Json) -> dict[str, Any]:
    """In OpenAI's format, with only its text."""
    error = message.get("error")
    content = f"Error: {error['message']}" if error else _text(message["content"], attachments)
    calls = [
        {
            "id": c["id"],
            "type": "function",
            "function": {"name": c["function"], "arguments": json.dumps(c["arguments"])},
        }
        for c in message.get("tool_calls") or ()
    ]
    more = {"tool_calls": calls, "tool_call_id": message["role"] == "tool" and message.get("tool_call_id")}
    return {"role": message["role"], "content": content} | {name: value for name, value in more.items() if value}


def _text(content: str | Sequence[Json], attachments: Json) -> str:
    texts = [content] if isinstance(content, str) else [part["text"] for part in content if part["type"] == "text"]
    return "\n".join(attachments.get(text.removeprefix("attachment://"), text) for text in texts)
