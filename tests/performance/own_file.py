"""A file of questions: the time to its table against Inspect's, a grid's use of a server, and a large workbook."""

import json
import os
import re
import subprocess
import sys
from statistics import median

from evalplane.testing.scripted_server import utilisation
from tests.performance.figures import Figure, at_least, at_most
from tests.performance.processes import server, timed
from tests.support import needs
from tests.support.command import primary
from tests.support.workbooks import Formula, write_workbook

ROWS = 200
TURNS = 5
SLOTS, LATENCY = 32, 0.5
HEADER = ["Question", "Expected Answer", "Team"]
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, csv_dataset
from inspect_ai.scorer import exact, includes
from inspect_ai.solver import generate, system_message

@task
def support():
    return Task(
        dataset=csv_dataset("support.csv", FieldSpec(input="Question", target="Expected Answer")),
        solver=[system_message("Be brief."), generate()],
        scorer=[includes(), exact()],
    )
"""


def against_inspect(bench):
    subprocess.run([needs.ROOT / "scripts/setup-tools", "inspect"], check=True)
    folder = write_csv(bench.folder())
    (folder / "support.py").write_text(INSPECT_TASK)
    program = plain_install(bench.folder())
    with server() as model:
        ours = [program, "run", "support.csv", *model.flags, "--system", "Be brief.", "--score", "contains,exact_match"]
        theirs = [
            needs.TOOLS / "inspect/venv/bin/inspect",
            "eval",
            "support.py",
            "--model",
            "openai-api/local/scripted",
        ]
        theirs += ["--display", "plain"]
        # Neither has reason to leave this machine. If one tried, it would get no further than the scripted server.
        proxies = dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), model.url.removesuffix("/v1")) | {
            "NO_PROXY": "127.0.0.1"
        }
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LOCAL_BASE_URL": model.url, "LOCAL_API_KEY": "none"}

        def seconds(command, score):
            run = timed(command, folder, env | proxies)
            assert len(model.take_log()) == ROWS and re.search(score, run.output), run.output
            return run.seconds

        def turn():
            by_inspect = (seconds([*theirs, *flags], r"accuracy\s+0\.500") for flags in ([], ["--max-connections", 64]))
            return seconds(ours, r"contains\s+50\.0%"), *by_inspect

        turn()  # This one compiles each side's bytecode.
        own, *others = map(median, zip(*(turn() for _ in range(TURNS)), strict=True))
    detail = f"{own:.2f} s against {min(others):.2f} s, medians of {TURNS}"
    yield Figure(f"Time to the table of {ROWS} rows, against Inspect", own / min(others), at_most(0.5), detail)


def grid(bench):
    evalplane = bench.evalplane()
    write_csv(evalplane.folder)
    prompts = [word for style in ("brief", "kind", "exact") for word in ("--system", f"Be {style}.")]
    with server(slots=SLOTS, latency=LATENCY) as model:
        evalplane("run", "support.csv", *model.flags, "-m", "other", *prompts)
        log = model.take_log()
    assert len(log) == 6 * ROWS
    detail = f"{len(log):,} requests of {LATENCY} s"
    yield Figure(
        f"Slots kept busy by a grid of six, of {SLOTS}", 100 * utilisation(log, SLOTS), at_least(90), detail, "%"
    )


def large_workbook(bench):
    runs = []
    for count in (10_000, 100_000):
        evalplane = bench.evalplane()
        rows = ([question, Formula(f'="{expected}"', expected), team] for question, expected, team in questions(count))
        write_workbook(evalplane.folder / "support.xlsx", [["Support"], [], HEADER, *rows])
        with server() as model:
            command = *evalplane.program, "run", "support.xlsx", *model.flags, "--score", "contains", "-o", "json"
            runs.append(timed(command, evalplane.folder, os.environ | evalplane.env))
        ended = json.loads(runs[-1].output)
        assert (ended["status"]["results"][0]["samples"], primary(ended)["value"]) == (count, 0.5)
    small, large = runs
    measure = "for a workbook of 100,000 rows against 10,000"
    yield Figure(
        f"Time {measure}",
        large.seconds / small.seconds,
        at_most(10),
        f"{large.seconds:.0f} s against {small.seconds:.1f} s",
    )
    yield Figure(
        f"Peak memory {measure}", large.mib / small.mib, at_most(10), f"{large.mib:.0f} MiB against {small.mib:.0f} MiB"
    )


def questions(count):
    """The scripted server starts each answer with "Step by step", so half of these are right."""
    return ([f"How long does order {n} take?", "step by step" if n % 2 else "never", "ops"] for n in range(count))


def write_csv(folder):
    (folder / "support.csv").write_text("".join(f"{','.join(row)}\n" for row in (HEADER, *questions(ROWS))))
    return folder


def plain_install(folder):
    """The command, from a wheel with no extras in an environment of its own."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "--out-dir", folder, needs.ROOT], check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", folder / "venv/bin/python", *folder.glob("*.whl")], check=True)
    return folder / "venv/bin/evalplane"
