"""The data sets of the built-in benchmarks: from the mirror, or else from upstream at a pinned revision."""

import csv
import gzip
import hashlib
import io
import json
import logging
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Self
from urllib.parse import quote

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import redact
from evalplane.data.download import DataFolders, cache_folder, cached_path, download, download_from_archive, is_intact
from evalplane.data.rows import read_table
from evalplane.data.table import Row, bad_data

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PinnedFiles:
    """Files with known checksums."""

    name: str
    """Their folder in a mirror, and their file of checksums in pins/."""
    base_url: str
    archive: str | None = field(default=None, kw_only=True)
    """An archive that a mirror may hold in place of the files."""
    part: str | None = field(default=None, kw_only=True)
    """Tells apart the sets of files that share a folder."""
    bundle: str | None = field(default=None, kw_only=True)
    """Set where `base_url` is one ZIP file that holds them all: its sha256."""
    commit_archive: str | None = field(default=None, kw_only=True)
    """The address of a tar archive that has them all, for files that are too many to ask for one by one."""
    renamed: Mapping[str, str] = field(default_factory=dict, kw_only=True, hash=False)
    """The path below `base_url` of each file that a mirror holds under another name."""

    def url(self, name: str) -> str:
        return f"{self.base_url}/{quote(self.renamed.get(name, name))}"

    @property
    def title(self) -> str:
        return f"{self.name}-{self.part}" if self.part else self.name

    @property
    def files(self) -> Collection[str]:
        return self.pins.keys()

    @cached_property
    def pins(self) -> Mapping[str, str]:
        lines = (resources.files(__package__) / "pins" / f"{self.title}.sha256").read_text().splitlines()
        return {name: sha256 for sha256, name in (line.split(maxsplit=1) for line in lines)}


@dataclass(frozen=True)
class UpstreamDataset(PinnedFiles):
    """Pinned files that hold a data set's rows."""

    file: Callable[[str, str], str]
    """The path of a subset's split."""
    parse: Callable[[str, str], list[Row]]
    """A file's text and its subset, to rows in the form that the hub serves."""


@dataclass(frozen=True)
class HubFile:
    """A file that only the Hugging Face hub has. No checksum is known, so its rows go into the version."""

    name: str
    """Its folder in a mirror."""
    repository: str
    file: str
    revision: str | None = None
    as_json_lines: str | None = None
    """What a mirror may hold in its place."""

    @property
    def title(self) -> str:
        return self.name

    @property
    def files(self) -> Collection[str]:
        return [self.file]

    def download(self, root: Path) -> Path:
        """Put the file under `root` as a mirror holds it. One that is already there is kept."""
        from huggingface_hub import hf_hub_download

        path = root / self.name / self.file
        try:
            if not path.exists():
                hf_hub_download(
                    self.repository, self.file, repo_type="dataset", revision=self.revision, local_dir=root / self.name
                )
        except Exception as error:  # The client lets through the errors of whichever HTTP library it is built on.
            cause = redact(str(error).strip().partition("\n")[0]).rstrip(".") or type(error).__name__
            raise Fault(
                Reason.DATA_UNAVAILABLE,
                f"Cannot download {self.file} of the data set {self.repository}: {cause}. "
                "With no network, use a data mirror (--data-dir), or set HF_ENDPOINT to a mirror of the hub.",
            ) from error
        return path

    def in_mirror(self, mirror: Path) -> Path | None:
        names = [self.file, *([self.as_json_lines, f"{self.as_json_lines}.xz"] if self.as_json_lines else [])]
        return next((path for name in names if (path := mirror / self.name / name).exists()), None)

    def path(self, workspace: DataFolders) -> Path:
        """In the mirror if there is one, and else downloaded."""
        if not workspace.data_dir:
            return self.download(cache_folder(workspace))
        if found := self.in_mirror(workspace.data_dir):
            return found
        other = f" (or the same rows as {self.as_json_lines})" if self.as_json_lines else ""
        raise InputError(
            f"{workspace.data_dir / self.name / self.file}: the data mirror lacks it. Add it{other} with "
            "`evalplane data fetch`, or run with no mirror to download it.",
            Reason.DATA_UNAVAILABLE,
        )

    def rows(self, workspace: DataFolders) -> list[Row]:
        if (path := self.path(workspace)).suffix == ".xz":
            path, packed = workspace.scratch / path.stem, path
            path.write_bytes(_unpacked(packed))
        return read_table(path).rows


def read_mirrored(path: Path) -> bytes | None:
    """A mirror may hold any file compressed, as NAME.xz."""
    if path.exists():
        return path.read_bytes()
    return _unpacked(packed) if (packed := path.with_name(f"{path.name}.xz")).exists() else None


def _unpacked(path: Path) -> bytes:
    try:
        return lzma.decompress(path.read_bytes())
    except lzma.LZMAError:
        raise bad_data(str(path), "the archive is damaged. Copy it again.") from None


def read_archive(path: Path) -> Mapping[str, bytes]:
    """The files in a mirror's archive, if it is there."""
    if not path.exists():
        return {}
    try:
        with tarfile.open(path) as archive:
            files = ((member.name, archive.extractfile(member)) for member in archive if member.isfile())
            return {name.removeprefix("./"): file.read() for name, file in files if file}
    except (tarfile.TarError, EOFError, zlib.error):
        raise bad_data(str(path), "the archive is damaged. Copy it again.") from None


def read_bundled(path: Path, name: str) -> bytes:
    with zipfile.ZipFile(path) as bundle:
        return bundle.read(name)


def _json_lines(text: str, subset: str) -> list[Row]:
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def _csv_rows(text: str, subset: str) -> list[Row]:
    return list(csv.DictReader(io.StringIO(text, newline="")))


def _mmlu_file(subject: str, split: str) -> str:
    part = "val" if split == "validation" else split
    return f"data/{part}/{subject}_{part}.csv"


def _mmlu_rows(text: str, subject: str) -> list[Row]:
    return [
        {"question": question, "subject": subject, "choices": [a, b, c, d], "answer": list("ABCD").index(answer)}
        for question, a, b, c, d, answer in filter(None, csv.reader(io.StringIO(text, newline="")))
    ]


_GITHUB = "https://raw.githubusercontent.com"
GSM8K = UpstreamDataset(
    "gsm8k",
    f"{_GITHUB}/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data",
    lambda subset, split: f"{split}.jsonl" if subset == "main" else f"{split}_{subset}.jsonl",
    _json_lines,
)
MMLU = UpstreamDataset(
    "mmlu",
    f"{_GITHUB}/OpenNMT/OpenNMT-py/97111d97551c24857076a4102eabdb468b35cff4/eval_llm/MMLU",
    _mmlu_file,
    _mmlu_rows,
    archive="data.tar.gz",
)
HUMANEVAL = UpstreamDataset(
    "humaneval",
    f"{_GITHUB}/openai/human-eval/6d43fb980f9fee3c892a914eda09951f772ad10d/data",
    lambda subset, split: "HumanEval.jsonl.gz" if split == "test" else split,
    _json_lines,
)
IFEVAL = UpstreamDataset(
    "ifeval",
    f"{_GITHUB}/google-research/google-research/26d8ccdab6fec61b5c83ad6327ea8bda9e580288/instruction_following_eval/data",
    lambda subset, split: "input_data.jsonl",
    _json_lines,
)
MATH = UpstreamDataset(
    "math",
    # The file is in Git LFS, which this host serves.
    "https://media.githubusercontent.com/media/openai/prm800k/7ecc794703b2877f63226f2477a49b34f9b25163/prm800k/math_splits",
    lambda subset, split: f"{split}.jsonl",
    _json_lines,
)
CEVAL = UpstreamDataset(
    "ceval",
    f"{_GITHUB}/jincan333/MAS-TTS/ae8f961818d47860cfbde256b72cbb5c326e6b85/LLaMA-Factory/evaluation/ceval/ceval.zip",
    lambda subject, split: f"{split}/{subject}_{split}.csv",
    _csv_rows,
    archive="ceval-exam.tar.gz",
    bundle="68786deeea68ff089c56563ee48fab8160da857b77b913437bb504d681fd8e20",
)
AIME = UpstreamDataset(
    "aime",
    f"{_GITHUB}/QwenLM/QwQ/620a5eadc89ff464d339367dd9c9973a93215c81/eval/data",
    lambda subset, split: f"{subset}.jsonl",
    _json_lines,
)
_SIMPLE_EVALS = "https://openaipublic.blob.core.windows.net/simple-evals"
GPQA = UpstreamDataset("gpqa", _SIMPLE_EVALS, lambda subset, split: f"gpqa_{subset}.csv", _csv_rows)
SIMPLEQA = UpstreamDataset("simpleqa", _SIMPLE_EVALS, lambda subset, split: "simple_qa_test_set.csv", _csv_rows)
TRUTHFULQA = UpstreamDataset(
    "truthfulqa",
    f"{_GITHUB}/koppula/TruthfulQA/4dee2311b23de20b43bfc12ace7037f3f71ba421/data",
    lambda subset, split: "mc_task_v0.json",
    lambda text, subset: json.loads(text),
    renamed={"mc_task_v0.json": "v0/mc_task.json"},
)
MMLU_PRO = {
    split: HubFile(
        "mmlu-pro",
        "TIGER-Lab/MMLU-Pro",
        f"data/{split}-00000-of-00001.parquet",
        "527feea0afed1de15a8c115abf7be4c912123315",
        as_json_lines,
    )
    for split, as_json_lines in (("test", "test.jsonl"), ("validation", "validation-rebuilt.jsonl"))
}
MMMU = tuple(
    HubFile(
        "mmmu", "MMMU/MMMU", f"{subject}/validation-00000-of-00001.parquet", "171b0ef74cd1704464e6940860968009d8cdd59a"
    )
    for subject in (
        *("Accounting", "Agriculture", "Architecture_and_Engineering", "Art", "Art_Theory", "Basic_Medical_Science"),
        *("Biology", "Chemistry", "Clinical_Medicine", "Computer_Science", "Design"),
        *("Diagnostics_and_Laboratory_Medicine", "Economics", "Electronics", "Energy_and_Power", "Finance"),
        *("Geography", "History", "Literature", "Manage", "Marketing", "Materials", "Math", "Mechanical_Engineering"),
        *("Music", "Pharmacy", "Physics", "Psychology", "Public_Health", "Sociology"),
    )
)
LIVECODEBENCH = {
    HubFile("livecodebench", "livecodebench/code_generation_lite", f"test{release}.jsonl"): before
    for release, before in (
        ("", date(2024, 5, 1)),
        (2, date(2024, 7, 1)),
        (3, date(2024, 9, 1)),
        (4, date(2024, 11, 1)),
        (5, date(2025, 3, 1)),
        (6, date.max),
    )
}
"""What each release added, and a day before which all of that lies: a month later than the authors state."""
IFBENCH = UpstreamDataset(
    "ifbench",
    f"{_GITHUB}/allenai/IFBench/db69a6f05689830b0068b8f1529ebcfd2f3b164c/data",
    lambda subset, split: "IFBench_test.jsonl",
    _json_lines,
)
_NLTK_PACKAGES = f"{_GITHUB}/nltk/nltk_data/550b6625bcef1f2abff2ff770a5a0d272c9c6b2a/packages"
RULER_SQUAD = PinnedFiles("ruler", "https://rajpurkar.github.io/SQuAD-explorer/dataset")
RULER_HOTPOT = HubFile(
    "ruler", "namlh2004/hotpotqa", "hotpot_dev_distractor_v1.json", "7e54db4656209750ff487f6fdf8e39a66dba136b"
)
RULER_ESSAYS = HubFile(
    "ruler", "baber/paul_graham_essays", "essays.parquet", "792d672b77d1a67720f7e9820d646358fc18792e"
)
NLTK = PinnedFiles("nltk", f"{_NLTK_PACKAGES}/tokenizers")
NLTK_STOPWORDS = PinnedFiles("nltk", f"{_NLTK_PACKAGES}/corpora", part="stopwords")
NLTK_TAGGER = PinnedFiles("nltk", f"{_NLTK_PACKAGES}/taggers", part="tagger")


def _of_commit(name: str, repository: str, commit: str, archive: str) -> PinnedFiles:
    whole = f"https://github.com/{repository}/archive/{commit}.tar.gz"
    return PinnedFiles(name, f"{_GITHUB}/{repository}/{commit}", archive=archive, commit_archive=whole)


VERILOG_EVAL = _of_commit(
    "verilog-eval", "NVlabs/verilog-eval", "c498220d0a52248f8e3fdffe279075215bde2da6", "dataset_spec-to-rtl.tar.gz"
)
VERILOG_EVAL_COMPLETION = replace(VERILOG_EVAL, archive="dataset_code-complete-iccad2023.tar.gz", part="completion")
VERILOG_EVAL_EXAMPLES = replace(
    VERILOG_EVAL, base_url=f"{VERILOG_EVAL.base_url}/scripts", archive="few-shot-examples.tar.gz", part="examples"
)
RTLLM = _of_commit("rtllm", "hkust-zhiyao/RTLLM", "41b26896e33b536940116a975626455eed3de65e", "designs.tar.gz")
CVDP = PinnedFiles("cvdp", f"{_GITHUB}/NVlabs/cvdp_benchmark/d54edc9c6d568f37cc58ae5c7e7cd1a6352405d2")
RTL_REPO = HubFile("rtl-repo", "ahmedallam/RTL-Repo", "data/test-00000-of-00001.parquet", None, "test.jsonl")
BY_HUB_NAME = {
    "openai/gsm8k": GSM8K,
    "gsm8k": GSM8K,
    "cais/mmlu": MMLU,
    "hails/mmlu_no_train": MMLU,
    "openai/openai_humaneval": HUMANEVAL,
    "google/IFEval": IFEVAL,
    "HuggingFaceH4/MATH-500": MATH,
}


class PinnedReader:
    """Reads pinned files, from `folder` if there is one, and then with no network call."""

    def __init__(self, upstream: PinnedFiles, folder: Path | None, workspace: DataFolders) -> None:
        self.upstream = upstream
        self.folder = folder
        self.workspace = workspace

    @classmethod
    def of(cls, upstream: PinnedFiles, workspace: DataFolders) -> Self:
        return cls(upstream, workspace.data_dir and workspace.data_dir / upstream.name, workspace)

    def read(self, name: str) -> bytes:
        raw = self._mirrored(self.folder, name) if self.folder else self._fetched(name)
        if hashlib.sha256(raw).hexdigest() != self.upstream.pins.get(name):
            log.warning("%s is not the pinned upstream file, so the benchmark's version may differ.", self.place(name))
        return raw

    def download_all(self) -> None:
        """Fill the cache from one archive, where `read` would otherwise ask for every file."""
        if self.upstream.commit_archive and not self.folder:
            paths = {cached_path(name, pin, self.workspace): pin for name, pin in self.upstream.pins.items()}
            if lacking := {path: pin for path, pin in paths.items() if not is_intact(path, pin)}:
                download_from_archive(self.upstream.commit_archive, lacking)

    def place(self, name: str) -> str:
        return f"{self.folder or self.upstream.name}/{name}"

    def _fetched(self, name: str) -> bytes:
        if self.upstream.bundle:
            return read_bundled(download(self.upstream.base_url, self.upstream.bundle, self.workspace), name)
        return download(self.upstream.url(name), self.upstream.pins[name], self.workspace).read_bytes()

    def _mirrored(self, folder: Path, name: str) -> bytes:
        try:
            return self._archived[name] if (raw := read_mirrored(folder / name)) is None else raw
        except (KeyError, OSError) as error:
            problem = f"cannot read it: {error.strerror}" if isinstance(error, OSError) else "the data mirror lacks it"
            also = f" (or {self.upstream.archive})" if self.upstream.archive else ""
            fix = f"Add it{also} with `evalplane data fetch`, or run with no mirror to download it."
            raise InputError(f"{folder / name}: {problem}. {fix}", Reason.DATA_UNAVAILABLE) from None

    @cached_property
    def _archived(self) -> Mapping[str, bytes]:
        return read_archive(self.folder / self.upstream.archive) if self.folder and self.upstream.archive else {}


class UpstreamReader(PinnedReader):
    """Reads the splits of one data set."""

    upstream: UpstreamDataset

    def rows(self, subset: str, split: str) -> list[Row]:
        name = self.upstream.file(subset, split)
        raw, place = self.read(name), self.place(name)
        try:
            rows = self.upstream.parse(
                (gzip.decompress(raw) if name.endswith(".gz") else raw).decode("utf-8-sig"), subset
            )
        except (ValueError, csv.Error, gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise bad_data(place, f"it is not in upstream's format ({error}). Copy it again.") from None
        if not rows:
            raise bad_data(place, "it has no rows. Copy it again.")
        return rows
