"""A replica that runs from a volume: `relay_server.py CHECKPOINT PORT TEST_URL [SETTINGS_JSON]`.

It gets a sum wrong when the number is a multiple of the one in the checkpoint's `weights`. It asks the test before
each answer, so that a test can count answers across pods that come and go, hold them back, or have a replica exit.
"""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import aiohttp
from scripted_server import ScriptedServer


async def main(checkpoint, port, test_url, settings="{}"):
    weights = (Path(checkpoint) / "weights").read_text()
    if not weights.isdigit():
        # As a careless server would, it prints its credentials.
        print("Loading with", *(os.environ.get(name) for name in ("API_KEY", "HUB_TOKEN")), flush=True)
        sys.exit(f"RuntimeError: {weights}")
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def answer(prompt, _):
            number = int(prompt.split()[-2])
            question = {"model": Path(checkpoint).name, "prompt": str(number)}
            async with session.post(f"{test_url}/completions", json=question) as reply:
                if (await reply.json())["choices"][0]["text"] == "exit":
                    os._exit(0)
            return str(2 * number if number % int(weights) else -1)

        server = ScriptedServer(answer, host=os.environ["HOST"], port=int(port), api_key=os.environ["API_KEY"])
        server.set(**json.loads(settings))
        await server.serve(lambda: print("The checkpoint is loaded.", flush=True))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    asyncio.run(main(*sys.argv[1:]))
