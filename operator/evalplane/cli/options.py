"""The options that several verbs share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evalplane.views.console import OutputFormat


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


_WHERE = "Where"
Store = Annotated[
    str | None,
    typer.Option(
        "--store",
        help="A folder or s3://bucket/prefix. By default $EVALPLANE_STORE, or ~/.local/share/evalplane.",
        rich_help_panel=_WHERE,
    ),
]
Cluster = Annotated[bool, typer.Option("--cluster", help="Act on the current kubectl context.", rich_help_panel=_WHERE)]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="By default the context's own.", rich_help_panel=_WHERE)
]
Output = Annotated[OutputFormat, typer.Option("--output", "-o", help="How to print the result.")]
Summary = Annotated[
    Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write Markdown for a pull request.")
]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write JUnit XML.")]
LogTo = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TYPE[:PLACE][,OPTION=VALUE]",
        help="Send the results to mlflow, wandb, hf-eval-results, every-eval-ever or a plugin. It may be repeated.",
    ),
]
Gate = Annotated[Path | None, typer.Option(help="A file with a gate's rules. The verdict sets the exit status.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Any field of the spec, such as cache=false.")
]
Sample = Annotated[
    int | None, typer.Option(metavar="N", help="Take N problems of each benchmark at random, the same for every model.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check the input, show the plan, and count the calls and their cost.")
]
Benchmark = Annotated[str | None, typer.Option("--benchmark", "-b", help="Only this benchmark.")]
Lang = Annotated[
    str | None, typer.Option("--lang", envvar="EVALPLANE_LANG", help="Show display text in this language, such as zh.")
]
SloFiles = Annotated[
    list[Path] | None, typer.Option("--file", "-f", help="A manifest with EvalSLOs, or a folder of manifests.")
]
Decimal = Annotated[DecimalMark | None, typer.Option(help="The decimal mark, for a number such as 1,234.")]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file's encoding, such as cp1252 or gbk, if it is not Unicode.")
]


def with_more_files(words: list[str] | None, files: list[Path] | None) -> tuple[list[str], list[Path]]:
    """In `-f a.yaml b.yaml`, the second file arrives as an argument."""
    more = [word for word in words or () if files and word.endswith((".yaml", ".yml", ".json"))]
    return [word for word in words or () if word not in more], [*(files or ()), *map(Path, more)]
