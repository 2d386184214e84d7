"""`evalplane rescore`."""

from typing import Annotated, Any

import typer

from evalplane.cli import run as run_verb
from evalplane.sdk.signatures import RESCORE_PARAMETERS, all_but, with_parameters_of


@with_parameters_of(run_verb.run, *all_but(run_verb.run, RESCORE_PARAMETERS))
def rescore(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run whose answers are scored.")],
    benchmarks: Annotated[
        list[str] | None,
        typer.Argument(metavar="[BENCHMARK]...", help="Packs, files of rows or names. By default the run's own."),
    ] = None,
    score: Annotated[
        list[str] | None, typer.Option(metavar="SCORERS", help="The scorers to use, written as for `run`.")
    ] = None,
    rubric: Annotated[str | None, typer.Option(metavar="TEXT|@FILE", help="What the judge grades by.")] = None,
    name: Annotated[str | None, typer.Option(help="The new run's name.")] = None,
    **flags: Any,
) -> None:
    """Score a run's stored answers with other scorers, a rubric or a changed pack. The model is never asked."""
    run_verb.execute(flags | {"rescore": run, "benchmarks": benchmarks, "score": score, "rubric": rubric, "name": name})
