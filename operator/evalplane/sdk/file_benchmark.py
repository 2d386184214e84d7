"""From a file of rows, a DataFrame or a list, and the flags that say how to score them, to a Benchmark."""

import base64
import json
import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalplane.api.base import API_VERSION, digest, user_path
from evalplane.api.benchmark import FILE_PATTERN, MAX_FILE_BYTES, MAX_FILES, Benchmark
from evalplane.api.documents import dump_yaml, read_bytes, read_yaml, validate
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.grid import slug
from evalplane.api.manifests import ManifestSet
from evalplane.api.packs import built_in_packs
from evalplane.api.rubric import Rubric
from evalplane.api.service import as_text
from evalplane.api.user_folders import cache_folder
from evalplane.data.cells import as_json
from evalplane.data.delimited import column_names
from evalplane.data.logs.conversations import LOG_COLUMNS, conversations
from evalplane.data.rows import OTHER_WORKBOOKS, SUFFIXES, read_table
from evalplane.data.table import Row, RowTable, bad_data, plain
from evalplane.planning.rubrics import OWN_FILE
from evalplane.runners.judge.row_images import IMAGE_COLUMNS, holds_images, image_files
from evalplane.runners.judge.templates import PromptTemplate
from evalplane.sdk.score_flags import OwnMetrics
from evalplane.sdk.texts import read_text

log = logging.getLogger(__name__)

SUITE = "rows"
"""The same for every file, so that a sample keeps its id when the file is renamed."""
# The usual names of the two columns. Those of a second group count only where the first has none.
INPUT_NAMES = (("prompt", "question", "input", "user_input", "query", "instruction"), ("problem", "text", "questions"))
EXPECT_NAMES = (
    (
        *("expected", "expect", "expected_answer", "expected_output", "expected_response", "reference"),
        *("reference_answer", "target", "ground_truth", "correct_answer", "ideal", "gold"),
    ),
    ("answer", "answers", "label", "output", "solution"),
)
_UNSURE = {"questions", "answers"}
"""Too likely to be a title, or the name of a JSON file's list of rows."""
_CONVERSATIONS = ("messages", "turns", "trace", "simulated_user")
KNOWN_NAMES = tuple(
    name for group in (*INPUT_NAMES, *EXPECT_NAMES, _CONVERSATIONS) for name in group if name not in _UNSURE
)
_USED_BY = {"schema": ("json_schema",), "tools": ("tool_",), "expected_tool_calls": ("tool_", "trajectory_")}
"""Columns that the runner would hold to a form, and how the metrics that use them start. A schema may well be SQL."""


@dataclass(frozen=True)
class FileOptions:
    input: str | None = None
    expect: str | None = None
    score: Any = ()
    rubric: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    templates: Sequence[str] | None = ()
    """None where the run may take one from elsewhere."""
    tools: Any = ()
    travels: bool = False
    """Whether the Benchmark is saved or sent to a cluster."""


def is_data(benchmark: object) -> bool:
    """Whether what stands in a benchmark's place is rows, or the name of a file of them."""
    if not isinstance(benchmark, str):
        return True
    path = user_path(benchmark)
    # With no such file, a name such as acme.json or acme.numbers is more likely a Benchmark's.
    endings = (*SUFFIXES, *OTHER_WORKBOOKS) if path.is_file() else (".csv", ".jsonl", ".parquet", ".xlsx")
    return path.suffix.lower() in endings and not path.is_dir()


def add_file_benchmark(data: Any, options: FileOptions, given: ManifestSet) -> str:
    """Add the Benchmark that scores these rows, and return its name."""
    if isinstance(data, str):
        path, table = user_path(data), _read(data, options)
        source = {"path": str(path.resolve()), "encoding": options.encoding, "sheet": options.sheet or table.sheet}
        name, files = _name_of(path), dict[str, str]()
    else:
        table, path, name = _table_of(data), Path("the rows"), SUITE
        source, files = _kept(table.rows)
    rows = conversations(table)
    spec = _spec(rows, name, options, given, files, is_log=rows is not table)
    spec |= _images_to_carry(rows, path.parent, spec) if options.travels else {}
    return _add(name, spec | {"data": {field: value for field, value in source.items() if value}}, path, given)


def add_log_benchmark(path: Path, options: FileOptions, given: ManifestSet, *, as_it_is: bool) -> tuple[str, RowTable]:
    """Add the Benchmark whose rows are the recorded answers. Returns its name, and those rows."""
    table, name = _read(str(path), options), _name_of(path)
    rows = table if as_it_is else conversations(table, is_log=not options.input)
    spec = _spec(rows, name, options, given, {}, is_log=rows is not table, are_answers=True)
    spec |= _images_to_carry(rows, path.parent, spec) if options.travels else {}
    return _add(name, spec, path, given), rows


def _images_to_carry(table: RowTable, folder: Path, spec: Mapping[str, Any]) -> dict[str, Any]:
    """The field for the image files that the rows name on this machine."""
    images = image_files(table, (folder, Path()))
    if outside := next((name for name in images if not re.match(FILE_PATTERN, name)), None):
        problem = f"its image {outside!r} cannot travel with it. Write a path below its folder, with no hidden part."
        raise bad_data(table.origin, problem)
    room = (MAX_FILE_BYTES - sum(map(len, spec.get("files", {}).values()))) * 3 // 4 - 2 * len(images)
    if (size := sum(path.stat().st_size for path in images.values())) > room or len(images) > MAX_FILES:
        raise bad_data(
            table.origin,
            f"it names {len(images):,} image files of {size:,} bytes, and --save and --cluster carry at most "
            f"{MAX_FILES} of {room:,} in all. Put the images in the rows, as data: URLs or in Parquet, or put their "
            "folder on a volume, and name the rows there with a pack's data.pvc.",
        )
    encoded = {name: base64.b64encode(read_bytes(path, room)).decode() for name, path in images.items()}
    return {"binaryFiles": encoded} if encoded else {}


def _read(file: str, options: FileOptions) -> RowTable:
    known = [
        *(name for text in options.templates or () for name in PromptTemplate(text).names),
        *KNOWN_NAMES,
    ]
    named = [name.strip() for name in (options.input, options.expect) if name]
    settings = {"encoding": options.encoding, "sheet": options.sheet}
    return read_table(
        user_path(file), named or [*known, "request"], file, keep_whole=(*known, *LOG_COLUMNS), **settings
    )


def _spec(
    table: RowTable,
    name: str,
    options: FileOptions,
    given: ManifestSet,
    files: dict[str, str],
    *,
    is_log: bool,
    are_answers: bool = False,
) -> dict[str, Any]:
    # Beside a model's answers, a column such as `output` or `label` does not hold the right ones.
    columns = _columns(table, options, EXPECT_NAMES[:1] if is_log or are_answers else EXPECT_NAMES)
    columns |= {"prompt": ""} if is_log and not options.input else {}
    usual = ["exact_match", "contains"] if columns["reference"] else ["answered"] * are_answers
    own = OwnMetrics(given.functions)
    tools, present = own.tools(options.tools), set(map(plain, table.columns()))
    is_agent = not are_answers and bool(tools or _lists_tools(table))
    if is_agent and "expected_tool_calls" in present:
        usual = ["tool_call_f1", "trajectory_exact", *usual]
    own.add(options.score or (() if options.rubric else usual))
    spec: dict[str, Any] = {"runner": "judge", "suites": [SUITE]} | scoring(own, options.rubric, name)
    _check_metrics(own, columns, table)
    unused = (c for c in _USED_BY if c in map(plain, table.columns()) and c not in columns_used(own))
    unused = (column for column in unused if not (is_agent and column in ("tools", "expected_tool_calls")))
    spec |= {"agent": {"tools": tools}, "runsCode": True} if tools else {}
    arguments = [f"--column={ours}={theirs}" for ours, theirs in (columns | dict.fromkeys(unused, "")).items()]
    spec |= {"extraArgs": [*arguments, "--conversations" if is_log else "--whole-rows"]}
    return spec | ({"files": files | spec.get("files", {})} if files else {})


def _lists_tools(table: RowTable) -> bool:
    """A column named tools may as well hold a hammer and a saw."""
    cells = (cell for row in table.rows for name, cell in row.items() if plain(name) == "tools")
    return any(re.match(r"""\s*\[?\s*\{.*["']name["']""", as_text(as_json(cell)), re.DOTALL) for cell in cells)


def _add(name: str, spec: dict[str, Any], path: Path, given: ManifestSet) -> str:
    document = {"apiVersion": API_VERSION, "kind": "Benchmark", "metadata": {"name": name}, "spec": spec}
    return given.add_benchmark(validate(Benchmark, document, "the command line"), path)


def scoring(own: OwnMetrics, rubric: str | None, name: str) -> dict[str, Any]:
    """The fields of the Benchmark `name` that say how it is scored. The rubric's metric is added to `own`."""
    spec: dict[str, Any] = {}
    files = dict(own.files)
    if rubric:
        # As an extra metric it has the Rubric's name, which leaves `score` to a function of that name.
        files[OWN_FILE] = dump_yaml(read_rubric(rubric, "rubric" if "score" in own.keys else name).as_written())
        spec |= {"extraMetrics": ["rubric"]} if "score" in own.keys else {"rubric": name}
        own.metrics += [] if "score" in own.keys else [{"key": "score", "label": "rubric"}]
    spec |= {"files": files} if files else {}
    spec |= {"runsCode": True} if any("python" in metric for metric in own.metrics) else {}
    return spec | {"metrics": own.metrics}


def columns_used(own: OwnMetrics) -> list[str]:
    """Of those that the runner would hold to a form."""
    return [column for column, uses in _USED_BY.items() if own.any_starts_with(uses)]


def _name_of(path: Path) -> str:
    """A file's scores must not pass for those of a built-in benchmark, or of another file in another script."""
    name = slug(path.stem)[:48].rstrip("-") + ("" if path.stem.isascii() else f"-{digest(path.stem, 4)}")
    return f"{name}-{slug(path.suffix)}" if name in built_in_packs() else name


def _columns(table: RowTable, options: FileOptions, expect_names: Sequence[Sequence[str]]) -> dict[str, str]:
    """The file's name for the runner's `prompt` and `reference`."""
    present = [table.respelt.get(name, name) for name in table.columns()]
    templates = [PromptTemplate(text) for text in options.templates or ()]
    for template in templates:
        template.check(present, table.origin)
    if options.input and options.expect and plain(options.input) == plain(options.expect):
        raise InputError("--input and --expect name the same column. Give the questions' and the expected answers'.")
    expect = find_column("--expect", options.expect, expect_names, [c for c in present if c != options.input], table)
    rest = [name for name in present if name != expect]
    # Templates may put several columns together, and then none of them is the question.
    question = find_column("--input", options.input, INPUT_NAMES, rest, table, may_be_several=bool(templates))
    has_images = any(holds_images(table, name) for name in table.columns() if plain(name) in IMAGE_COLUMNS)
    if (
        question is None
        and options.templates == ()
        and not (has_images or set(_CONVERSATIONS) & set(map(plain, present)))
    ):
        problem = "no column has a usual name for the questions. Name one with --input, or join several with --prompt."
        raise bad_data(table.origin, f"{problem} It has {', '.join(present[:20])}.")
    if expect and any(plain(expect) in map(plain, template.names) for template in templates):
        log.warning("warning: a prompt shows the model %r, which holds the expected answers.", expect)
    return {"prompt": question or "", "reference": expect or ""}


def find_column(
    flag: str,
    named: str | None,
    usual: Sequence[Sequence[str]],
    present: Sequence[str],
    table: RowTable,
    *,
    may_be_several: bool = False,
) -> str | None:
    if named:
        if found := [name for name in present if name == named] or [n for n in present if plain(n) == plain(named)]:
            return found[0]
        raise bad_data(table.origin, f"{flag}: it has no column {named!r}.{suggest(named, present, 20)}")
    found = next(filter(None, ([name for name in present if plain(name) in group] for group in usual)), [])
    if len(found) > 1 and not may_be_several:
        raise bad_data(table.origin, f"it has {found[0]!r} and {found[1]!r}. Say which is meant with {flag}.")
    return found[0] if len(found) == 1 else None


def _check_metrics(own: OwnMetrics, columns: Mapping[str, str], table: RowTable) -> None:
    if not columns["reference"] and (key := own.needing_a_reference or not own.metrics):
        need = "Name it with --expect" + (
            f", since {key} needs it." if own.metrics else ", or give --rubric or --score."
        )
        listed = ", ".join(table.respelt.get(name, name) for name in table.columns()[:20])
        raise bad_data(table.origin, f"no column has a usual name for the expected answers. {need} It has {listed}.")


def read_rubric(text: str, name: str) -> Rubric:
    """The criteria in words, or the manifest of a Rubric, which can have verdicts of its own."""
    if text.startswith("@") and text.endswith((".yaml", ".yml")):
        path = user_path(text[1:])
        spec = validate(Rubric, next(iter(read_yaml(path)), {}), path).as_written()["spec"]
    else:
        spec = {"criteria": read_text(text, "--rubric").text}
    return validate(Rubric, {"metadata": {"name": name}, "spec": spec}, "--rubric")


def _table_of(data: Any) -> RowTable:
    """pandas has to_dict, polars to_dicts, and a list or a data set of the hub gives its rows one by one."""
    data = data.to_frame() if hasattr(type(data), "to_frame") else data
    if hasattr(data, "isna"):
        column_names(list(map(str, data.columns)), "the rows")
        data = data.reset_index([name for name in data.index.names if name and name not in data.columns])
        rows = data.astype(object).where(data.notna(), None).to_dict("records")
    else:
        rows = data.to_dicts() if hasattr(data, "to_dicts") else list(data)
    if not (rows and all(isinstance(row, Mapping) for row in rows)):
        raise InputError(
            'benchmarks: give at least one row, each a dict such as {"question": "..."}.', Reason.INVALID_DATA
        )
    rows = [{str(name): _cell(value) for name, value in row.items()} for row in rows]
    return RowTable("the rows", "row", rows=rows, numbers=list(range(1, len(rows) + 1)))


def _cell(value: Any) -> Any:
    """A DataFrame writes a gap as NaN, and turns the whole numbers of a column with a gap into 1.0."""
    cell = as_json(value)
    if isinstance(cell, float):
        return None if math.isnan(cell) else int(cell) if cell.is_integer() else cell
    return cell


def _kept(rows: Sequence[Row]) -> tuple[dict[str, str | None], dict[str, str]]:
    """A source and the files for it. Rows travel inside the Benchmark, unless they are too many."""
    text = "".join(f"{json.dumps(row)}\n" for row in rows)
    if len(text) <= MAX_FILE_BYTES // 2:
        return {"path": f"{SUITE}.jsonl"}, {f"{SUITE}.jsonl": text}
    path = cache_folder() / "rows" / f"{digest(text)}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    if not (path.exists() and path.stat().st_size == len(text)):
        path.write_text(text)
    return {"path": str(path)}, {}
