"""`evalplane slo`, and the EvalSLOs that other verbs are given."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalplane.api.errors import InputError, suggest
from evalplane.cli import options
from evalplane.sdk.backend import Backend, open_backend
from evalplane.views.console import OutputFormat, err, out, plain, print_data, table

if TYPE_CHECKING:
    from evalplane.api.gate import Gate
    from evalplane.api.slo import EvalSLO, EvalSLOStatus

_COLOURS = {"Healthy": "green", "Burning": "yellow", "Exhausted": "red"}


def slo(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Only these EvalSLOs.")] = None,
    files: options.SloFiles = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Show the error budgets of the EvalSLOs in files or, with --cluster and no file, of those on the cluster."""
    names, files = options.with_more_files(names, files)
    if not (files or cluster):
        raise InputError("Give a file with an EvalSLO with -f, or add --cluster to see those of a cluster.")
    backend = open_backend(store, cluster, namespace)
    slos = read_slos(files, namespace) if files else backend.slos()
    known = {each.metadata.name: each for each in slos}
    for name in names:
        if name not in known:
            raise InputError(f"There is no EvalSLO {name!r}.{suggest(name, known)}")
    slos = [known[name] for name in dict.fromkeys(names or known)]
    slos = backend.budgets(slos) if files else slos
    if output != OutputFormat.TABLE:
        documents = [each.document() for each in slos]
        print_data(documents[0] if len(slos) == 1 and (files or names) else documents, output)
    elif slos:
        _show(slos)
    else:
        err.print("The namespace has no EvalSLO.")


def read_slos(files: Sequence[Path] | None, namespace: str | None) -> "list[EvalSLO]":
    from evalplane.api.manifests import ManifestSet

    given = ManifestSet()
    for path in files or ():
        given.read(path)
    if files and not given.slos:
        raise InputError(f"{', '.join(map(str, files))}: there is no EvalSLO here.")
    return [each.within(namespace) if namespace else each for each, _ in given.slos.values()]


def budgets_for(gate: "Gate", backend: Backend, given: "Sequence[EvalSLO]", home: str) -> "dict[str, EvalSLOStatus]":
    """Those that a gate requires, measured now. One from a file comes before the cluster's of its name."""
    missing = {rule.name for rule in gate.slos or ()}
    slos = [each for each in given if each.metadata.name in missing]
    if missing := missing - {each.metadata.name for each in slos}:
        slos += [each for each in backend.slos() if each.metadata.name in missing]
    measured = backend.budgets([each.within(each.metadata.namespace or home) for each in slos])
    return {each.metadata.name: each.status for each in measured}


def _show(slos: "Sequence[EvalSLO]") -> None:
    from evalplane.results.formatting import budget_notes
    from evalplane.scoring.budget import BURN_WINDOWS

    windows = [name for name in BURN_WINDOWS if name != "latest"]
    figures = ("Budget left", "Good", "Objective", "Window", *(f"Burn {name}" for name in windows), "Days left")
    rows = table("Name", "State", *figures, right=figures)
    notes = []
    for each in slos:
        name, spec, status = each.metadata.name, each.spec, each.status
        rates = [f"{status.burn_rates[window]:.3g}" if status.burn_rates else "" for window in windows]
        good = f"{status.good:,}/{status.total:,} {spec.events}"
        days = None if status.days_left is None else f"{status.days_left:,.1f}"
        cells = (status.budget_summary, good, f"{spec.objective * 100:.10g}%", spec.window, *rates, days)
        rows.add_row(name, plain(status.state, _COLOURS.get(status.state or "", "")), *cells)
        notes += [f"{name}: {note}" for note in budget_notes(each)]
    out.print(rows)
    for note in notes:
        out.print(plain(note, "yellow"))
