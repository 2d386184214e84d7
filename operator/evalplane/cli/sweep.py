"""`evalplane sweep`."""

from typing import Annotated, Any

import typer

from evalplane.cli.run import execute, run
from evalplane.sdk.signatures import with_parameters_of

_SWEEP = "Sweep"


@with_parameters_of(run, "recorded", "save", "check")
def sweep(
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            "-m",
            help="Folders such as 'out/checkpoint-*', a prefix in S3, a hub name, or with --endpoint a served name.",
            rich_help_panel=_SWEEP,
        ),
    ] = None,
    watch: Annotated[
        bool,
        typer.Option("--watch", help="Follow a training job until it ends, or until Ctrl-C.", rich_help_panel=_SWEEP),
    ] = False,
    skip_to_newest: Annotated[
        bool,
        typer.Option(
            "--skip-to-newest", help="Of the checkpoints that wait, score only the newest.", rich_help_panel=_SWEEP
        ),
    ] = False,
    race: Annotated[
        bool,
        typer.Option(
            "--race",
            help="Drop the checkpoints that are surely behind, and score only the winner in full.",
            rich_help_panel=_SWEEP,
        ),
    ] = False,
    within: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="How far a race's winner may be from the best. By default 1%, which is one point.",
            rich_help_panel=_SWEEP,
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The sweep's name. The same name goes on from the runs that it has made.")
    ] = None,
    **flags: Any,
) -> None:
    """Evaluate each checkpoint of a training run, and pick the best.

    Exit status: 0 if there is a pick, else the worst of the runs': 2, 3, 1, then 4. With some left to do, 130.
    """
    from evalplane.sdk.compose_sweep import SweepArguments

    own = SweepArguments(models=model or (), watch=watch, skip_to_newest=skip_to_newest, race=race, within=within)
    execute(flags | {"model": None, "name": name, "sweep": own})
