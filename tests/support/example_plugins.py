"""The package in examples/plugins, and a server for its provider to ask."""

import inspect
import json
import tomllib

from aiohttp import web

from evalplane.testing import ScriptedServer
from tests.support import needs

PLUGINS = needs.ROOT / "examples/plugins"


def install(folder):
    """The two folders to put on Python's path: the package, and the entry points that installing it would write."""
    groups = tomllib.loads((PLUGINS / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := folder / "site" / "example_plugins-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: example-plugins\nVersion: 1\n")
    lines = [line for group, points in groups.items() for line in (f"[{group}]", *map(" = ".join, points.items()))]
    (info / "entry_points.txt").write_text("\n".join(lines))
    return [str(PLUGINS), str(info.parent)]


def message(text=None, calls=None, finish="COMPLETE"):
    said = {"role": "assistant", "content": text and [{"type": "text", "text": text}], "tool_calls": calls}
    usage = {"tokens": {"input_tokens": 5, "output_tokens": 3}}
    return {"id": "1", "message": said, "finish_reason": finish, "usage": usage}


class CohereServer(ScriptedServer):
    """It has only the route /v2/chat. `answer(body)` gives the reply's JSON, or a whole response."""

    @property
    def url(self):
        return f"{self.root}/v2"

    async def handle(self, request):
        if request.path != "/v2/chat":
            return web.Response(status=404)
        body = json.loads(await request.content.read())
        self.log.append({"body": body, "headers": request.headers})
        reply = self.answer(body)
        reply = await reply if inspect.iscoroutine(reply) else reply
        return reply if isinstance(reply, web.Response) else web.json_response(reply)
