"""`evalplane namespaces`: an administrator's view of what a cluster's store has of each namespace."""

from typing import TYPE_CHECKING, Annotated

import typer

from evalplane.api.errors import InputError
from evalplane.cli import options
from evalplane.views.console import OutputFormat, err, out, print_result, table

if TYPE_CHECKING:
    from evalplane.planning.store_api import StoredNamespace

app = typer.Typer(no_args_is_help=True, help="List, hand on or remove what a cluster's store has of each namespace.")

Folder = Annotated[str | None, typer.Option(metavar="NAME", help="One of the folders that `namespaces ls` lists.")]


@app.command()
def ls(output: options.Output = OutputFormat.TABLE) -> None:
    """List the store's folders. A name has one for each namespace that has had it."""
    from evalplane.sdk.cluster.folders import StoreFolders

    print_result(StoreFolders().all(), _show, output)


@app.command()
def adopt(
    names: Annotated[list[str], typer.Argument(metavar="NAMESPACE...")],
    folder: Folder = None,
    output: options.Output = OutputFormat.TABLE,
) -> None:
    """Give a namespace the runs, samples and answers of the one that had its name before, as after a restore."""
    from evalplane.sdk.cluster.folders import StoreFolders

    if folder and len(names) > 1:
        raise InputError("--folder: a folder belongs to one name. Give one namespace with it.")
    folders, adopted = StoreFolders(), []
    own = {each.namespace: each for each in folders.all() if each.in_use and each.runs}
    for name in names:
        adopted += (gained := folders.adopt(name, folder))
        err.print(f"{name} has adopted {gained[0].runs} runs." if gained else f"{name} has nothing to adopt.")
        if gained and (left := own.get(name)):
            err.print(f"It no longer sees its own {left.runs} runs. `--folder {left.folder}` brings those back.")
    print_result(adopted, _show, output)


@app.command()
def remove(
    name: Annotated[str, typer.Argument(metavar="NAMESPACE")],
    folder: Folder = None,
    yes: Annotated[bool, typer.Option("--yes", help="Remove it. Without this, it is only listed.")] = False,
    output: options.Output = OutputFormat.TABLE,
) -> None:
    """Remove all that the store has of a namespace, and of earlier ones of its name. This cannot be undone."""
    from evalplane.sdk.cluster.folders import StoreFolders

    removed = StoreFolders().remove(name, folder, dry_run=not yes)
    if not removed:
        raise InputError(f"The store has nothing of {folder or name}. `evalplane namespaces ls` lists what it has.")
    print_result(removed, _show, output)
    if not yes:
        raise InputError("Nothing is removed yet. Add --yes to remove these for good.")
    err.print(f"Runs removed: {sum(each.runs for each in removed)}.")


def _show(folders: "list[StoredNamespace]") -> None:
    from rich.filesize import decimal

    rows = table("NAMESPACE", "FOLDER", "IN USE", "RUNS", "SIZE", right=("RUNS", "SIZE"))
    for each in folders:
        rows.add_row(each.namespace, each.folder, "yes" if each.in_use else "no", each.runs, decimal(each.size))
    if folders:
        out.print(rows)
