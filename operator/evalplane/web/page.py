"""The page as one HTML document. Served, it asks for its data; as a report, it carries it."""

import base64
import gzip
import hashlib
import html
import json
from collections.abc import Collection, Iterable, Iterator
from importlib.resources import files
from string import Template

from evalplane.api.base import Record, now
from evalplane.results.index import ResultsIndex
from evalplane.results.matrix.changes import comparable, scores_of

_SCRIPTS = ("text", "dom", "source", "scores", "charts", "table", "curves", "samples", "figures", "sheet", "main")
_STYLES = ("base", "table", "sheet")
_LONGEST_PLAIN = 2**16
_MOST_COMPARED_WITH_ALL = 8
"""Pairs grow with the square of the runs."""


def render(settings: dict[str, object], documents: Iterable[tuple[str, Record]] | None = None) -> str:
    """`documents` are a report's, each under the route at which the server would give it."""
    script = '"use strict";\n' + "\n".join(_static(f"{name}.js") for name in _SCRIPTS)
    style = "\n".join(_static(f"{name}.css") for name in _STYLES)
    # Should a model's text ever be taken for markup, it could still run nothing and send nothing.
    policy = f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; base-uri 'none'"
    blocks = [_block("settings", json.dumps(settings | {"served": documents is None}).encode())]
    blocks += [_block(route, record.encode()) for route, record in documents or ()]
    return Template(_static("page.html")).substitute(
        policy=policy + "; connect-src 'self'" * (documents is None), style=style, script=script, data="\n".join(blocks)
    )


def _block(route: str, content: bytes) -> str:
    if len(content) > _LONGEST_PLAIN:
        kind, text = "application/gzip", base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()
    else:
        kind, text = "application/json", content.decode().replace("<", "\\u003c")
    return f'<script type="{kind}" data-route="{html.escape(route)}">{text}</script>'


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def report_page(library: ResultsIndex, uids: Collection[str], settings: dict[str, object]) -> str:
    """The page as a file: the matrix, and all that the cells of these runs lead to."""
    return render(settings | {"written": now().isoformat()}, _documents(library, uids, settings.get("baseline")))


def _documents(library: ResultsIndex, uids: Collection[str], baseline: object) -> Iterator[tuple[str, Record]]:
    matrix = library.matrix
    yield "matrix", matrix
    for name in (column.name for column in matrix.benchmarks):
        named = [(row, s) for row in matrix.models for s in scores_of(row.cells.get(name)) if s.uid in uids]
        favoured = {score.uid for row, score in named if row.name == baseline or len(named) <= _MOST_COMPARED_WITH_ALL}
        for _, score in named:
            bases = [base for _, base in named if base.uid in {*favoured, score.delta_from} - {score.uid}]
            route = f"results/{name}/{score.uid}"
            yield route, library.detail(name, score.uid)
            for number in library.samples(name, score.uid).pages:
                yield f"{route}/samples/{number}", library.page(name, score.uid, number)
            for base in (base for base in bases if comparable(base, score)):
                yield f"{route}/against/{base.uid}", library.comparison(name, score.uid, base.uid)
