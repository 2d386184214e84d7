"""`evalplane compare`, and `power`, which says how many samples a comparison takes."""

import math
from typing import Annotated

import typer

from evalplane.api.errors import InputError
from evalplane.cli import options
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, print_data, print_result


def compare(
    base: Annotated[str, typer.Argument(help="The run to compare with.")],
    candidate: Annotated[str, typer.Argument(help="The run to judge.")],
    benchmark: options.Benchmark = None,
    metric: Annotated[str | None, typer.Option(help="The metric to slice by category. By default the primary.")] = None,
    across_versions: Annotated[
        bool, typer.Option("--across-versions", "--force", help="Compare even if the benchmark itself has changed.")
    ] = False,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    expect: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC=up", help="How a metric was meant to move: up, down or same. Repeat it for more."),
    ] = None,
) -> None:
    """Show how two runs differ, sample by sample."""
    from evalplane.results.compare import compare_runs
    from evalplane.results.reader import ResultsReader
    from evalplane.views import verdicts

    reader = ResultsReader(open_backend(store, cluster, namespace))
    found = compare_runs(
        reader,
        base,
        candidate,
        benchmark=benchmark,
        metric=metric,
        across_versions=across_versions,
        expect=expect or (),
    )
    print_result(found, verdicts.show_run_comparison, output)


def power(
    difference: Annotated[float | None, typer.Option(help="The difference to detect, such as 0.03.")] = None,
    samples: Annotated[int | None, typer.Option(min=1, help="Or the samples that each run has.")] = None,
    baseline: Annotated[float, typer.Option(min=0, max=1, help="The score to start from.")] = 0.5,
    flip_rate: Annotated[
        float | None, typer.Option(help="For two runs on the same problems: the share on which they differ.")
    ] = None,
    chance: Annotated[float, typer.Option("--power", help="The chance of detecting it.")] = 0.8,
    alpha: Annotated[float, typer.Option(help="The two-sided significance level.")] = 0.05,
    output: options.Output = OutputFormat.TABLE,
) -> None:
    """The samples needed to detect a difference in a 0/1 score, or the difference that so many can detect."""
    from evalplane.scoring.power import ComparisonDesign

    if (difference is None) == (samples is None):
        raise InputError("Give one of --difference and --samples.")
    if not (0 < alpha < 1 and 0.5 <= chance < 1 and (flip_rate is None or 0 < flip_rate <= 1)):
        raise InputError("--alpha and --flip-rate are shares above 0, and --power is from 0.5 to below 1.")
    design = ComparisonDesign(baseline, flip_rate, chance, alpha)
    if difference is not None and not 1e-9 < difference <= design.largest_difference:
        raise InputError(f"--difference: write a share above 0 and up to {design.largest_difference:g}, such as 0.03.")
    samples = samples or math.ceil(design.samples_for(difference or 0))
    if (difference := difference or design.difference_for(samples)) is None:
        raise InputError(f"--samples: {samples} are too few to detect any difference with that power.")
    if output == OutputFormat.TABLE:
        how = "on the same problems" if flip_rate else f"in two independent groups, from a score of {baseline:g}"
        print(
            f"{samples:,} samples each detect a difference of {difference:.4g} {how} "
            f"(power {chance:g}, alpha {alpha:g})."
        )
    else:
        print_data(
            {"samples": samples, "difference": difference, "paired": bool(flip_rate), "power": chance, "alpha": alpha},
            output,
        )
