"""The two small pages that come before a namespace's own."""

from collections.abc import Sequence
from html import escape

from aiohttp import web

from evalplane.web.page import plain_page
from evalplane.web.shared.sign_in import END, START

# What the reader chose is after the #, which only the browser knows.
_GO_ON = f'location.replace("{START}?next=" + encodeURIComponent(location.pathname + location.hash));'
_STYLE = """
main { display: grid; gap: 1rem; max-width: 32rem; margin: 4rem auto; justify-items: start; }
ul { margin: 0; padding: 0; list-style: none; font-size: 1.15rem; line-height: 2; }
"""


def signing_in() -> web.Response:
    page = plain_page(f'<p><a href="{START}">Sign in</a></p>', _STYLE, _GO_ON)
    return web.Response(status=web.HTTPUnauthorized.status_code, text=page, content_type="text/html")


def namespaces(viewer: str, names: Sequence[str]) -> web.Response:
    items = "".join(f'<li><a href="/namespaces/{name}/">{name}</a></li>' for name in map(escape, names))
    none = "<p>There is no namespace whose EvalRuns you may read. An administrator can give you the role view.</p>"
    body = (
        f'<h1>Namespaces</h1><p class="hint">Signed in as {escape(viewer)}</p>{f"<ul>{items}</ul>" if names else none}'
        f'<form method="post" action="{END}"><button class="control">Sign out</button></form>'
    )
    return web.Response(text=plain_page(body, _STYLE), content_type="text/html")
