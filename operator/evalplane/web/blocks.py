"""A document as an HTML file holds it."""

import base64
import gzip
import html

_LONGEST_PLAIN = 2**16


def data_block(route: str, content: bytes) -> str:
    if len(content) > _LONGEST_PLAIN:
        kind, text = "application/gzip", base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()
    else:
        kind, text = "application/json", content.decode().replace("<", "\\u003c")
    return f'<script type="{kind}" data-route="{html.escape(route)}">{text}</script>'
