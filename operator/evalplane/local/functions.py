"""Lets a run's runners call functions that live in this process, such as those of a notebook's cells.

They are never copied, so they may hold a client, a key or a model on a GPU.
"""

import json
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from evalplane.runners.functions import SOCKET, FunctionError, LoadedFunction, not_here

_POLL_SECONDS = 0.02


class _FunctionServer(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 1024


@contextmanager
def serving(functions: Mapping[str, Callable[..., Any]], folder: str) -> Iterator[dict[str, str]]:
    """Gives the runners' variables. The socket is in the run's own `folder`, which no other user can enter."""
    if not functions:
        yield {}
        return

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            name, method, arguments = json.loads(self.rfile.readline())
            try:
                if name not in functions:
                    raise FunctionError(not_here(name).message)
                reply = {"value": getattr(LoadedFunction(functions[name], name), method)(*arguments)}
            except FunctionError as error:
                reply = {"error": str(error)}
            self.wfile.write(f"{json.dumps(reply)}\n".encode())

    with _FunctionServer(address := f"{folder}/functions", Handler) as server:
        threading.Thread(target=server.serve_forever, args=(_POLL_SECONDS,), name="functions", daemon=True).start()
        try:
            yield {SOCKET: address}
        finally:
            server.shutdown()
