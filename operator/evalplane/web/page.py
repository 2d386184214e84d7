"""The page as one HTML document. Served, it asks for its data; as a report, it carries it."""

import base64
import hashlib
import json
from collections.abc import Collection, Iterable
from importlib.resources import files
from string import Template

from evalplane.api.base import Record, now
from evalplane.results.confidential import WITHHELD
from evalplane.results.report_contents import ReportContents
from evalplane.web import routes
from evalplane.web.blocks import data_block
from evalplane.web.route import Report, Visit

_LIBRARIES = ("marked", "temml", "diff")
_SHELL = ("text", "dom", "source", "router", "scores", "charts")


def render(
    settings: dict[str, object], documents: Iterable[tuple[str, Record]] | None = None, withheld: Collection[str] = ()
) -> str:
    """`documents` are a report's, each under the route at which the server would give it.

    The `withheld` texts are taken out of them, wherever they stand.
    """
    shell = [_static(f"shell/{name}.js") for name in _SHELL]
    script = "\n".join([*map(_library, _LIBRARIES), *shell, *_views(".js"), _static("shell/main.js")])
    style = "\n".join([_static("vendor/temml.css"), _static("shell/base.css"), *_views(".css")])
    # Should a model's text ever be taken for markup, it could still run nothing and send nothing.
    policy = f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; base-uri 'none'"
    blocks = [data_block("settings", json.dumps(settings | {"served": documents is None}).encode())]
    blocks += [data_block(route, _without(withheld, record.encode())) for route, record in documents or ()]
    return Template(_static("page.html")).substitute(
        policy=policy + "; connect-src 'self'" * (documents is None), style=style, script=script, data="\n".join(blocks)
    )


def _without(texts: Collection[str], content: bytes) -> bytes:
    for text in sorted(texts, key=len, reverse=True):
        content = content.replace(json.dumps(text, ensure_ascii=False)[1:-1].encode(), WITHHELD.encode())
    return content


def plain_page(body: str, style: str, script: str = "") -> str:
    """A page with no views, in the same style. `body` is markup."""
    style = _static("shell/base.css") + style
    policy = f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; base-uri 'none'"
    return Template(_static("plain.html")).substitute(policy=policy, style=style, script=script, body=body)


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _library(name: str) -> str:
    """With its licence, since a report is a copy of it. Inside a script, HTML takes `<!--` for more than text."""
    code = _static(f"vendor/{name}.js").replace("<!--", r"\x3c!--")
    return f"/*! {name}\n{_static(f'vendor/{name}.LICENSE')}*/\n{code}\n;"


def _views(suffix: str) -> list[str]:
    names = sorted(each.name for each in (files(__package__) / "static" / "views").iterdir())
    return [_static(f"views/{name}") for name in names if name.endswith(suffix)]


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def report_page(contents: ReportContents, language: str | None) -> str:
    """The page as a file."""
    report = Report(Visit(contents.results), contents.uids, contents.baseline)
    documents = (document for module in routes.modules() for document in module.in_report(report))
    settings: dict[str, object] = {"baseline": contents.baseline, "language": language, "written": now().isoformat()}
    return render(settings, documents, contents.withheld)
