"""The package works away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from evalplane.testing import ScriptedServer
from tests.support import needs, scope
from tests.support.command import adds, primary

FROM_PYTHON = """
import sys, evalplane
result = evalplane.run([sys.argv[1]], model="m", endpoint=sys.argv[2])
print(result)
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    git = [needs.tool("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "--quiet", folder], check=True)
    subprocess.run([*git, f"--work-tree={needs.ROOT}", "add", "--all"], cwd=folder, check=True)
    subprocess.run([*git, "commit", "--quiet", "--message", "The working tree"], cwd=folder, check=True)
    return folder


@pytest.fixture
def installed(request, repository, evalplane, tmp_path):
    """The command of a copy that was installed from a wheel, or else as the test's parameter says."""
    origin = getattr(request, "param", "wheel")
    pip, target = [sys.executable, "-m", "pip", "--quiet"], f"git+file://{repository}"
    if origin == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, needs.ROOT], check=True)
        (target,) = tmp_path.glob("*.whl")
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    subprocess.run([*pip, "--python", python, "install", "--no-deps", "--no-compile", target], check=True)
    # The libraries are borrowed. Their folder's own .pth files, which point at the checkout, are not read.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "libraries.pth").write_text(str(Path(pytest.__file__).parents[1]))
    where = subprocess.check_output(
        [python, "-c", "import evalplane; print(evalplane.__file__)"], cwd=tmp_path, text=True
    )
    assert where.startswith(str(packages))

    evalplane.program = [tmp_path / "venv/bin/evalplane"]
    return evalplane


@pytest.mark.parametrize("installed", ["wheel", pytest.param("git", marks=pytest.mark.slow)], indirect=True)
def test_an_installed_copy_runs_a_benchmark_from_the_command_and_from_python(installed, tmp_path):
    needs.module("lm_eval")
    mirror = needs.data("gsm8k").parent
    with ScriptedServer(lambda *_: "#### 18") as server:
        run = installed.json("run", "gsm8k", "-m", "m", "--endpoint", server.url, "--limit", 4, "--data-dir", mirror)
    assert primary(run)["value"] == 0.25
    assert (tmp_path / "venv/bin/kubectl-evalplane").exists()

    installed.program = [tmp_path / "venv/bin/python", "-c", FROM_PYTHON]
    with ScriptedServer(adds) as server:
        assert "75.0%" in installed(installed.pack(), server.url).stdout


@pytest.mark.slow
def test_an_installed_copy_lends_itself_to_the_environment_of_evalscope(installed):
    rows = "question,A,B,answer\nOne?,1,2,A\nTwo?,1,2,B\n"
    pack = scope.lend(installed).pack(runner="evalscope", suites=["general_mcq"], data={"path": "rows.csv"})
    (pack / "rows.csv").write_text(rows)
    with ScriptedServer(lambda *_: "答案：A") as server:
        assert primary(installed.json("run", pack, "-m", "m", "--endpoint", server.url))["value"] == 0.5


@pytest.mark.slow
def test_the_wheel_keeps_the_promises_of_every_release(installed, tmp_path):
    command = [tmp_path / "venv/bin/python", "-m", "pytest", "-q", "tests/compat", "--basetemp", tmp_path / "compat"]
    done = subprocess.run(command, cwd=needs.ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
