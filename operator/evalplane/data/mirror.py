"""Fills a data mirror with the pinned files of the built-in benchmarks."""

import hashlib
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from evalplane.api.errors import Fault, Reason
from evalplane.data import upstream
from evalplane.data.download import download_from_archive, download_to, is_intact
from evalplane.data.upstream import HubFile, PinnedFiles, read_archive, read_bundled, read_mirrored

BY_BENCHMARK: Mapping[str, tuple[PinnedFiles | HubFile, ...]] = {
    "aime-2024": (upstream.AIME,),
    "aime-2025": (upstream.AIME,),
    "bfcl": (),
    "bfcl-multi-turn": (),
    "ceval": (upstream.CEVAL,),
    "gpqa-diamond": (upstream.GPQA,),
    "gsm8k": (upstream.GSM8K,),
    "humaneval": (upstream.HUMANEVAL,),
    "ifbench": (upstream.IFBENCH, upstream.NLTK, upstream.NLTK_STOPWORDS, upstream.NLTK_TAGGER),
    "ifeval": (upstream.IFEVAL, upstream.NLTK),
    "livecodebench": tuple(upstream.LIVECODEBENCH),
    "math": (upstream.MATH,),
    "mmlu": (upstream.MMLU,),
    "mmlu-pro": tuple(upstream.MMLU_PRO.values()),
    "mmmu": upstream.MMMU,
    "ruler": (upstream.RULER_SQUAD, upstream.RULER_HOTPOT, upstream.RULER_ESSAYS, upstream.NLTK),
    "simpleqa": (upstream.SIMPLEQA,),
    "tau2": (),  # Its data comes with inspect-evals.
    "truthfulqa": (upstream.TRUTHFULQA,),
    "cvdp": (upstream.CVDP,),
    "rtl-repo": (upstream.RTL_REPO,),
    "rtllm-v2": (upstream.RTLLM,),
    "verilogeval-v2": (upstream.VERILOG_EVAL, upstream.VERILOG_EVAL_EXAMPLES),
    "verilogeval-v2-completion": (upstream.VERILOG_EVAL_COMPLETION, upstream.VERILOG_EVAL_EXAMPLES),
}

_AT_ONCE = 8


def lacking(source: PinnedFiles | HubFile, mirror: Path) -> list[str]:
    """The files that a runner would not find in the mirror, or would find with other contents than those pinned."""
    folder = mirror / source.name
    if isinstance(source, HubFile):
        return [] if source.in_mirror(mirror) else [source.file]
    archived = read_archive(folder / source.archive) if source.archive else {}

    def found(name: str) -> str | None:
        content = archived.get(name) if (own := read_mirrored(folder / name)) is None else own
        return None if content is None else hashlib.sha256(content).hexdigest()

    return [name for name, sha256 in source.pins.items() if found(name) != sha256]


def fetch(source: PinnedFiles | HubFile, names: Iterable[str], mirror: Path, other_mirror: str | None = None) -> None:
    """Download from upstream, or from the address of another mirror. A file appears only once it is verified."""
    if isinstance(source, HubFile):
        if other_mirror:
            raise Fault(Reason.DATA_UNAVAILABLE, f"{source.file} has no checksum to verify a copy by. Copy it by hand.")
        source.download(mirror)
        return
    paths = {name: mirror / source.name / name for name in names}
    for path in paths.values():
        path.parent.mkdir(parents=True, exist_ok=True)
    if source.bundle and not other_mirror:
        with tempfile.TemporaryDirectory() as temporary:
            bundle = download_to(Path(temporary) / "bundle.zip", source.base_url, source.bundle)
            for name, path in paths.items():
                path.write_bytes(read_bundled(bundle, name))
        return
    if paths and source.commit_archive and not other_mirror:
        download_from_archive(source.commit_archive, {path: source.pins[name] for name, path in paths.items()})
        paths = {name: path for name, path in paths.items() if not is_intact(path, source.pins[name])}
    base_url = other_mirror and f"{other_mirror.rstrip('/')}/{source.name}"
    urls = {name: f"{base_url}/{quote(name)}" if base_url else source.url(name) for name in paths}
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        list(threads.map(lambda name: download_to(paths[name], urls[name], source.pins[name]), paths))
