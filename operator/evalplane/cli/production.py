"""`evalplane drift` and `feedback`, which read a run that scored production's conversations."""

from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, print_result


def drift(
    eval_run: Annotated[str, typer.Argument(help="A run of the evaluation set.")],
    production_run: Annotated[str, typer.Argument(help="A run that scored production's conversations.")],
    benchmark: Annotated[str | None, typer.Option("--benchmark", "-b", help="Only this one of production's.")] = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Say whether an evaluation set still looks like production, and what it lacks."""
    from evalplane.results.production import drift_report
    from evalplane.results.reader import ResultsReader
    from evalplane.views.production import show_drift

    reader = ResultsReader(open_backend(store, cluster, namespace))
    print_result(drift_report(reader, eval_run, production_run, benchmark), show_drift, output)


def feedback(
    run: Annotated[str, typer.Argument(help="A run whose samples have users' feedback.")],
    column: Annotated[
        str | None, typer.Option(help="The column that holds it. By default the run's own, feedback, thumbs or rating.")
    ] = None,
    bad_below: Annotated[
        float | None, typer.Option(help="Lower feedback is a dislike. Thumbs, and ratings from 1 to 5, need none.")
    ] = None,
    benchmark: options.Benchmark = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Show how well each metric agrees with users' feedback."""
    from evalplane.results.production import feedback_report
    from evalplane.results.reader import ResultsReader
    from evalplane.views.production import show_feedback

    reader = ResultsReader(open_backend(store, cluster, namespace))
    print_result(feedback_report(reader, run, column, benchmark, bad_below), show_feedback, output)
