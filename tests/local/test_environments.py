"""Which Python runs which runner."""

import logging
import subprocess
import sys
import zipfile

import pytest

from evalplane.api.errors import InputError
from evalplane.local import environments
from evalplane.local.environments import interpreter_for

REPORT = """
import importlib.metadata, importlib.util, harness, evalplane
print(harness.VERSION, importlib.util.find_spec("pytest"), evalplane.__name__)
print(*importlib.metadata.entry_points(group="evalplane.runners").names)
"""


@pytest.fixture
def lock(tmp_path, monkeypatch):
    """The lock file of a runner named harness, whose versions 1 and 2 are in a folder that stands for the index."""
    for version in "12":
        with zipfile.ZipFile(tmp_path / f"harness-{version}-py3-none-any.whl", "w") as wheel:
            record = f"harness-{version}.dist-info"
            wheel.writestr("harness.py", f"VERSION = {version}")
            wheel.writestr(f"{record}/METADATA", f"Metadata-Version: 2.1\nName: harness\nVersion: {version}\n")
            wheel.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{record}/RECORD", "")
    path = tmp_path / "requirements.lock"
    monkeypatch.setattr(environments, "_HARNESSES", {"harness": "harness", "pytest": "pytest"})
    monkeypatch.setattr(environments, "_lock_file", lambda _: path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda pin: path.write_text(f"--no-index\n--find-links {tmp_path}\n{pin}\n")


def report(interpreter):
    return subprocess.check_output([interpreter.python, "-P", "-c", REPORT], env=interpreter.env, text=True)


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_an_environment_is_made_once_and_is_lent_evalplane_alone(lock, tmp_path, caplog, monkeypatch, installer):
    if installer == "pip":
        monkeypatch.setattr(environments.shutil, "which", lambda *_, **__: None)
    caplog.set_level(logging.INFO)
    lock("harness==1")

    first, second = (interpreter_for("harness", tmp_path) for _ in range(2))

    assert first == second and caplog.text.count("Making it") == 1
    assert report(first).startswith("1 None evalplane\n") and "evalscope" in report(first)


def test_a_failed_install_is_explained_and_a_new_lock_gets_a_new_environment(lock, tmp_path):
    lock("harness==3")
    for _ in range(2):
        with pytest.raises(InputError, match=r"(?s)Cannot make an environment.*harness==3.*EVALPLANE_HARNESS_PYTHON"):
            interpreter_for("harness", tmp_path)
    for version in "12":
        lock(f"harness=={version}")
        assert report(interpreter_for("harness", tmp_path)).startswith(version)


def test_this_python_runs_what_it_can(lock, tmp_path):
    lock(f"pytest=={pytest.__version__}")
    assert {interpreter_for(runner, tmp_path).python for runner in ("pytest", "lm-eval")} == {sys.executable}


def test_a_named_python_is_used_if_it_has_the_pinned_harness(lock, tmp_path, monkeypatch):
    (named := tmp_path / "python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"')
    named.chmod(0o755)
    monkeypatch.setenv("EVALPLANE_LM_EVAL_PYTHON", str(named))
    assert interpreter_for("lm-eval", tmp_path).python == str(named)

    lock("pytest==1")
    for python, words in (named, f"it has pytest {pytest.__version__}, not 1"), (tmp_path / "absent", "No such file"):
        monkeypatch.setenv("EVALPLANE_PYTEST_PYTHON", str(python))
        with pytest.raises(InputError, match=f"EVALPLANE_PYTEST_PYTHON: .*{words}"):
            interpreter_for("pytest", tmp_path)
