"""`evalplane data`: the data mirror."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated

import typer

from evalplane.api.errors import Fault, InputError, Reason, suggest
from evalplane.cli import options
from evalplane.views.console import OutputFormat, err, out, plain, print_data, table

app = typer.Typer(no_args_is_help=True, help="Keep the built-in benchmarks' data for use with no network.")


@app.command()
def fetch(
    data_dir: Annotated[Path, typer.Option(envvar="EVALPLANE_DATA_DIR", help="The mirror's folder.")],
    benchmarks: Annotated[
        list[str] | None, typer.Argument(metavar="[BENCHMARK]...", help="Built-in benchmarks. By default, all.")
    ] = None,
    other_mirror: Annotated[
        str | None, typer.Option("--from", metavar="URL", help="Another mirror to copy, in place of upstream.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Download nothing, and fail if a file is lacking.")] = False,
    output: options.Output = OutputFormat.TABLE,
) -> None:
    """Download pinned data into a mirror. A file that is there with the right checksum is kept."""
    from evalplane.data import mirror
    from evalplane.net.guard import check_url

    for name in benchmarks or []:
        if name not in mirror.BY_BENCHMARK:
            message = f"{name!r} is not a built-in benchmark with pinned data.{suggest(name, mirror.BY_BENCHMARK, 16)}"
            raise InputError(message, Reason.BENCHMARK_NOT_FOUND)
    if other_mirror:
        check_url(other_mirror)
    sources = dict.fromkeys(each for name in benchmarks or mirror.BY_BENCHMARK for each in mirror.BY_BENCHMARK[name])
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for source in sorted(sources, key=lambda each: each.title):
        try:
            lacking = before = mirror.lacking(source, data_dir)
            if before and not check:
                try:
                    mirror.fetch(source, before, data_dir, other_mirror)
                except Fault as fault:  # The other data sets may well be within reach.
                    err.print(plain(f"{source.title}: {fault.message}"))
                lacking = mirror.lacking(source, data_dir)
        except OSError as error:
            raise InputError(f"--data-dir: {error.filename or data_dir}: {error.strerror}.") from None
        counts[source.title].update(files=len(source.files), fetched=len(before) - len(lacking), lacking=len(lacking))
    rows = [{"data": title, **count} for title, count in counts.items()]
    if output == OutputFormat.TABLE:
        shown = table("DATA", "FILES", "FETCHED", "LACKING", right=("FILES", "FETCHED", "LACKING"))
        for row in rows:
            shown.add_row(*row.values())
        out.print(shown)
    else:
        print_data(rows, output)
    if incomplete := ", ".join(str(row["data"]) for row in rows if row["lacking"]):
        fix = "Run this without --check to fetch them." if check else "Run this again to fetch only those."
        raise Fault(Reason.DATA_UNAVAILABLE, f"{data_dir} lacks files of {incomplete}. {fix}")
