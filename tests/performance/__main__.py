"""Measures speed, memory and cost against their targets, and exits 1 if one is missed or cannot be measured."""

import argparse
import os
import signal
import sys
import time
import traceback
from collections import deque

import pytest

from tests.performance import (
    against_stock,
    comparing,
    fleet,
    gpu,
    inspect_episodes,
    judging,
    large_report,
    lookup,
    on_vllm,
    own_file,
    page,
    queues,
    reaction,
    replicas,
    resume,
    scale,
    scrape,
    simulation,
    slots,
    sweep,
)
from tests.performance.bench import LATER, Bench
from tests.performance.figures import row

# They run in this order. An idle cluster takes CPU from the others, and the fleet leaves it full.
BENCHMARKS = {
    "slots": slots.measure,
    "queues": queues.measure,
    "gsm8k": against_stock.gsm8k,
    "rate": against_stock.rate,
    "replicas": replicas.measure,
    "resume": resume.measure,
    "simulation": simulation.measure,
    "judging": judging.measure,
    "inspect": own_file.against_inspect,
    "inspect-episodes": inspect_episodes.measure,
    "grid": own_file.grid,
    "workbook": own_file.large_workbook,
    "compare": comparing.measure,
    "lookup": lookup.measure,
    "page": page.measure,
    "report": large_report.measure,
    "scrape": scrape.measure,
    "vllm": on_vllm.measure,
    "sweep": sweep.measure,
    "gpu": gpu.measure,
    "scale": scale.measure,
    "reaction": reaction.measure,
    "fleet": fleet.measure,
}


def results(name, figures, waiting, bench):
    """Each row of a benchmark, and whether it is bad. A failure is one more row."""
    try:
        for figure in figures:
            if figure is LATER:
                waiting.append((name, figures))
                bench.callback(figures.close)  # so that Ctrl-C closes it before its cluster
                return
            yield figure.row(), figure.missed
    except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
        traceback.print_exc()
        yield row(f"`{name}`", "**not measured**", "", repr(error)[:200].replace("|", "/")), True


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.performance", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; by default all")
    names = parser.parse_args().names or BENCHMARKS
    if unknown := set(names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {min(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started, rows = time.monotonic(), []
    with Bench() as bench:
        waiting = deque((name, measure(bench)) for name, measure in BENCHMARKS.items() if name in names)
        while waiting:
            name, figures = waiting.popleft()
            print(f"{name}, at {time.monotonic() - started:.0f} s and load {os.getloadavg()[0]:.1f}", flush=True)
            for text, bad in results(name, figures, waiting, bench):
                print(f"  {text}", flush=True)
                rows.append((text, bad))
    print(f"\nThat took {time.monotonic() - started:.0f} s on {len(os.sched_getaffinity(0))} cores.\n")
    print(row("Measure", "Result", "Target", "Detail"), "|---|---|---|---|", *(text for text, _ in rows), sep="\n")
    return any(bad for _, bad in rows)


if __name__ == "__main__":
    sys.exit(main())
