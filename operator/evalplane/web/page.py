"""The page as one HTML document. Served, it asks for its data; as a report, it carries it."""

import base64
import gzip
import hashlib
import html
import json
from collections.abc import Iterable
from importlib.resources import files
from string import Template

from evalplane.api.base import Record

_SCRIPTS = ("text", "dom", "source", "scores", "charts", "table", "curves", "samples", "figures", "sheet", "main")
_STYLES = ("base", "table", "sheet")
_LONGEST_PLAIN = 2**16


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
