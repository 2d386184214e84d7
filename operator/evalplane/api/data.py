"""Where a team's own files come from."""

from typing import Literal

from pydantic import Field

from evalplane.api.base import LongStr, Name, ShortStr, Spec, ValidationRule, exactly_one

DOWNLOAD_PATTERN = r"^https?://[^/@?#\s]+/\S*$"


class ConfigMapFile(Spec):
    name: Name
    """A ConfigMap in the run's namespace."""
    key: str = Field(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")
    """The key that holds the file. Its ending tells the format."""


class VolumeFile(Spec):
    name: Name
    """A PersistentVolumeClaim in the run's namespace."""
    path: LongStr
    """The file or folder inside it."""


class FileSource(Spec):
    path: LongStr | None = None
    """A path among the benchmark's files or in the data mirror. On a laptop, any path."""
    url: str | None = Field(None, max_length=2048, pattern=DOWNLOAD_PATTERN)
    """An http(s) address to download from. Needs sha256."""
    sha256: str | None = Field(None, max_length=64, pattern=r"^[0-9a-f]{64}$")
    """The file's checksum."""
    config_map: ConfigMapFile | None = None
    """A key of a ConfigMap."""
    pvc: VolumeFile | None = None
    """A path on a volume."""

    rules = (
        exactly_one("path", "url", "config_map", "pvc"),
        ValidationRule("url needs sha256", "!has(self.url) || has(self.sha256)", lambda s: s.url is None or s.sha256),
    )


class DataSource(FileSource):
    """A file of rows, in JSONL, JSON, CSV, XLSX or Parquet."""

    encoding: ShortStr | None = None
    """The text's encoding, such as cp1252, gbk or shift_jis. By default UTF-8 or UTF-16."""
    sheet: ShortStr | None = None
    """The sheet of a workbook. By default the one that has the columns."""


class FunctionSpec(FileSource):
    """A function in a Python file, which takes a prompt or `messages`, and returns the answer's text."""

    function: ShortStr
    """Its name."""


class RecordedColumns(Spec):
    """What the columns are called in the files of answers that a benchmark's authors publish."""

    answer_field: ShortStr | None = None
    """The column with the model's answer, with dots for nesting. A file without it is read as any other."""
    id_field: ShortStr | None = None
    """The column with the sample's key, for a file with no `id`. Or one that the task's rows have too, to join on."""


class RecordedSpec(DataSource):
    """Answers made elsewhere, to be scored here."""

    answer_field: ShortStr | None = None
    """The column with the answer, with dots for nesting. By default the only one that can hold it."""
    match: Literal["id", "prompt", "order"] | None = None
    """How rows meet samples. By default by id if the rows have one, else by prompt, else by order."""
