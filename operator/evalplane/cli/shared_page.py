"""The shared page's process: `python -m evalplane.cli.shared_page SETTINGS.yaml`. The chart runs it."""

import argparse
import asyncio
import logging
import signal
import ssl
import sys
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from evalplane.api.documents import read_yaml, validate
from evalplane.api.errors import Fault, InputError
from evalplane.controller import json_log
from evalplane.kube.client import KubeClient
from evalplane.net.tls import ServerTls, presenting
from evalplane.sdk.cluster.backend import ClusterBackend
from evalplane.web.shared.app import SharedPage
from evalplane.web.shared.permissions import Permissions
from evalplane.web.shared.settings import PageSettings

log = logging.getLogger("evalplane.page")

_RENEW_SECONDS = 30


def _certificate(folder: Path) -> ssl.SSLContext:
    try:
        return presenting((folder / "tls.crt").read_bytes(), (folder / "tls.key").read_bytes())
    except OSError as error:
        raise InputError(f"Cannot use tls.crt and tls.key in {folder}: {error}.") from None


async def _serve(settings: PageSettings) -> None:
    stop, folder = asyncio.Event(), settings.tls_folder
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    tls = ServerTls(_certificate(folder)) if folder else None
    page = SharedPage(settings, Permissions(KubeClient(), settings.watch_namespaces), ClusterBackend)
    runner = web.AppRunner(page.app(), access_log=None, shutdown_timeout=5)
    await runner.setup()
    await web.TCPSite(runner, settings.listen_address, settings.port, ssl_context=tls.context if tls else None).start()
    log.info("The page is ready.")
    while not stop.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _RENEW_SECONDS)
        try:
            if tls and folder:
                tls.current = _certificate(folder)
        except InputError as error:
            log.warning("The last good certificate stays in use. %s", error.message)
    await runner.cleanup()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m evalplane.cli.shared_page", description="The shared page.")
    parser.add_argument("settings", type=Path, help="the YAML file of settings")
    path = parser.parse_args().settings
    json_log.configure("info")
    try:
        asyncio.run(_serve(validate(PageSettings, next(iter(read_yaml(path)), {}), str(path))))
    except Fault as fault:
        log.error("%s", fault.message)
        return fault.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(main())
