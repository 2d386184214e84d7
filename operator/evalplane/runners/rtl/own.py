"""A team's own problems: rows of prompt, testbench, reference and pass pattern."""

import re
from collections.abc import Collection

from pydantic import Field

from evalplane.api.data import DataSource
from evalplane.api.documents import decode
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.data.rows import SUFFIXES
from evalplane.data.sources import read_source
from evalplane.data.table import bad_data
from evalplane.runners.contract import Workspace
from evalplane.runners.rtl.options import Options
from evalplane.runners.rtl.problem import FailureType, RtlSuite
from evalplane.runners.rtl.rows import FileName, ProblemRow, checked
from evalplane.runners.rtl.testbench import DESIGN, TestbenchProblem

_FILE_NAME = re.compile(r"[\w./-]{1,200}\.(s?vh?|txt|md|mem|hex|dat)")


class _Row(ProblemRow):
    prompt: str = Field(min_length=1)
    testbench: str = Field(min_length=1)
    reference: str | None = None
    pass_pattern: str | None = None
    fail_pattern: str | None = None
    category: str | None = None
    files: dict[FileName, str] = {}


def read(workspace: Workspace, options: Options, built_in: Collection[str]) -> RtlSuite:
    source = workspace.spec.data or _named_file(workspace, built_in)
    table = read_source(source, workspace, _Row.model_fields)
    problems = [_problem(key, row, place, workspace, options) for key, row, place in checked(table, _Row)]
    return RtlSuite(problems=problems, seconds=30, max_tokens=2048, has_upstream=False)


def _named_file(workspace: Workspace, built_in: Collection[str]) -> DataSource:
    suite = workspace.spec.suites[0]
    for suffix in SUFFIXES:
        if (workspace.files / f"{suite}{suffix}").is_file():
            return DataSource(path=f"{suite}{suffix}")
    raise InputError(
        f"suites: the rtl runner has no suite {suite!r}.{suggest(suite, built_in)} For problems of your own, "
        f"name their file with data, or put {suite}.jsonl in the pack.",
        Reason.UNKNOWN_SUITE,
    )


def _problem(key: str, row: _Row, place: str, workspace: Workspace, options: Options) -> TestbenchProblem:
    def text(value: str) -> str:
        """The value itself, or the pack's file that it names."""
        if not _FILE_NAME.fullmatch(name := value.strip()):
            return value
        own = {path.relative_to(workspace.files).as_posix(): path for path in workspace.files.rglob("*")}
        if (path := own.get(name.removeprefix("./"))) is None:
            raise bad_data(place, f"the pack has no file {name!r}.{suggest(name, own)}")
        return decode(path.read_bytes(), name)

    pass_pattern = row.pass_pattern or options.pass_pattern
    if not pass_pattern:
        raise bad_data(place, "pass_pattern: say what the testbench prints on a pass, here or with --pass-pattern.")
    if options.compile and not row.reference:
        raise bad_data(place, "reference: this field is required, to show that your simulator works.")
    for column, pattern in (("pass_pattern", pass_pattern), ("fail_pattern", row.fail_pattern)):
        try:
            if pattern and re.search(pattern, ""):
                raise bad_data(place, f"{column}: it matches even when nothing is printed.")
        except re.error as error:
            raise bad_data(place, f"{column}: not a regular expression: {error}.") from None
    return TestbenchProblem(
        key=key,
        category=row.category,
        prompt=text(row.prompt),
        reference={DESIGN: text(row.reference)} if row.reference else None,
        testbench={"testbench.sv": text(row.testbench)},
        files={name: text(value) for name, value in row.files.items()},
        pass_pattern=pass_pattern,
        flaw_patterns={row.fail_pattern: FailureType.MISMATCH} if row.fail_pattern else {},
        needs_clean_exit=True,
    )
