"""`evalplane backup` and `evalplane restore`, for an install on a cluster."""

from typing import TYPE_CHECKING, Annotated

import typer

from evalplane.api.errors import InputError
from evalplane.cli import options
from evalplane.views.console import OutputFormat, out, print_result

if TYPE_CHECKING:
    from evalplane.sdk.cluster.backup import BackupSummary

Place = Annotated[str, typer.Argument(metavar="FOLDER", help="A folder, or s3://bucket/prefix.")]
NoStore = Annotated[bool, typer.Option("--no-store", help="Only the resources, for a store that is copied otherwise.")]


def backup(place: Place, no_store: NoStore = False, output: options.Output = OutputFormat.TABLE) -> None:
    """Copy a cluster's store, and its runs, suites, objectives and packs, into an empty folder."""
    from evalplane.sdk.cluster.backup import Backups

    print_result(Backups().make(place, with_store=not no_store), _show, output)


def restore(place: Place, no_store: NoStore = False, output: options.Output = OutputFormat.TABLE) -> None:
    """Put a backup into a new install. Runs that had finished stay finished."""
    from evalplane.sdk.cluster.backup import Backups

    summary = Backups().restore(place, with_store=not no_store)
    print_result(summary, _show, output)
    if summary.skipped:
        reasons = [f"The namespace {name} is not restored. {why}" for name, why in summary.skipped.items()]
        raise InputError("\n".join([*reasons, "The rest is restored. To go on, repeat this with --no-store."]))


def _show(summary: "BackupSummary") -> None:
    from rich.filesize import decimal

    out.print(
        f"Copied {summary.resources} resources, and {summary.objects} files of the store ({decimal(summary.size)})."
    )
