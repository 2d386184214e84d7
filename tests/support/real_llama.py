"""SmolLM2 behind real llama.cpp and real Ollama, each on a port of the test's own."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.support import gguf_model, needs
from tests.support.cluster.waiting import wait_until
from tests.support.polling import HTTP

OLLAMA_CONTEXT = 256
_TEMPLATE = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"


@contextmanager
def llama_cpp():
    """Its address, without /v1."""
    settings = ["--host", "127.0.0.1", "--port", "0", "--threads", "1", "--parallel", "1", "--ctx-size", "4096"]
    with _serving([needs.tool("llama-server"), "-m", gguf_model.smollm2(), *settings], "/health") as root:
        yield root


@contextmanager
def ollama(folder):
    """Its address. It serves the model as smol."""
    program = needs.tool("ollama")
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "OLLAMA_NO_CLOUD": "1"}
    with _serving([program, "serve"], "/api/version", env | {"OLLAMA_HOST": "127.0.0.1:0"}) as root:
        lines = [f"FROM {gguf_model.smollm2()}", f'TEMPLATE """{_TEMPLATE}"""', "PARAMETER num_thread 1"]
        (folder / "Modelfile").write_text("\n".join([*lines, f"PARAMETER num_ctx {OLLAMA_CONTEXT}"]))
        create = [program, "create", "smol", "-f", folder / "Modelfile"]
        subprocess.run(create, env=env | {"OLLAMA_HOST": root}, check=True, capture_output=True)
        yield root


@contextmanager
def _serving(command, health, env=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, process_group=0, **quiet) as server:

        def address():
            assert server.poll() is None, f"{command[0]} has exited"
            for socket in psutil.Process(server.pid).net_connections("tcp"):
                root = f"http://127.0.0.1:{socket.laddr.port}"
                with suppress(httpx.TransportError):
                    if socket.status == psutil.CONN_LISTEN and HTTP.get(root + health).is_success:
                        return root
            return None

        try:
            yield wait_until(address, f"{command[0]} to start")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
