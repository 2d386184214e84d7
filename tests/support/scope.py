"""The environments of evalscope and Inspect, and the stock evalscope command."""

import csv
import functools
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from evalplane.local.environments import interpreter_for, prepared
from tests.support import needs

CACHE = needs.TOOLS / "cache"
# Without these, `datasets` reports each load to the hub.
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}


@functools.cache
def python(runner="evalscope"):
    """Made by scripts/setup-tools, or else now."""
    with patch.dict(os.environ, XDG_CACHE_HOME=str(CACHE)):
        try:
            return prepared(runner)
        except OSError as error:
            needs.missing(f"{runner} cannot be installed: {error}")


def lend(evalplane, runner="evalscope"):
    """Let the command find that environment as it would find its own."""
    python(runner)
    evalplane.env |= {"XDG_CACHE_HOME": str(CACHE), "HF_HOME": str(evalplane.folder / "hf"), **OFFLINE}
    return evalplane


def run_pytest(folder, *arguments, runner="evalscope"):
    """pytest in that environment, which borrows it, and nothing else, from this one."""
    with patch.dict(os.environ, {f"EVALPLANE_{runner.upper()}_PYTHON": str(python(runner))}):
        interpreter = interpreter_for(runner, folder)
    for name in "pytest", "_pytest", "pluggy", "iniconfig", "py.py":
        (folder / "lent" / name).symlink_to(Path(pytest.__file__).parents[1] / name)
    flags = ["--noconftest", "--disable-warnings", "-p", "no:cacheprovider", "--basetemp", folder / "tmp"]
    env = os.environ | interpreter.env | OFFLINE | {"HOME": str(folder), "HF_HOME": str(folder / "hf")}
    command = [interpreter.python, "-m", "pytest", *flags, *arguments]
    return subprocess.run(command, cwd=needs.ROOT, env=env, capture_output=True, text=True)


def ceval_rows():
    """By subject and split. It shares no code with evalplane's reader, so that a fault there shows as a difference."""
    subjects = {}
    with tarfile.open(needs.data("ceval/ceval-exam.tar.gz")) as archive:
        for member in archive:
            subject, _, split = Path(member.name).stem.rpartition("_")
            if split in ("dev", "val"):
                text = io.TextIOWrapper(archive.extractfile(member), encoding="utf-8", newline="")
                subjects.setdefault(subject, {})[split] = list(csv.DictReader(text))
    return subjects


def start_stock(folder, suite, subsets, url, *flags):
    """`evalscope eval` on `subsets`, which maps each to its splits' rows. `stock_report` waits for it."""
    data, configs = folder / "data", []
    for subset, splits in subsets.items():
        (data / subset).mkdir(parents=True)
        for split, rows in splits.items():
            (data / subset / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        configs.append(
            {"config_name": subset, "data_files": [{"split": s, "path": f"{subset}/{s}.jsonl"} for s in splits]}
        )
    (data / "README.md").write_text(f"---\n{yaml.safe_dump({'configs': configs})}---\n")
    settings = {suite: {"local_path": str(data), "subset_list": list(subsets)}}
    command = [python().with_name("evalscope"), "eval", "--model", "m", "--eval-type", "openai_api", "--api-url", url]
    command += ["--datasets", suite, "--dataset-args", json.dumps(settings), "--no-timestamp", *map(str, flags)]
    with (folder / "stock.log").open("w") as log:
        env = os.environ | OFFLINE | {"HOME": str(folder), "HF_HOME": str(folder / "hf")}
        return subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)


def stock_report(process, folder):
    assert process.wait() == 0, (folder / "stock.log").read_text()[-4000:]
    (report,) = folder.glob("outputs/reports/m/*.json")
    return json.loads(report.read_text())
