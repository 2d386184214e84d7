"""The operator's process: `python -m evalplane.controller SETTINGS.yaml`."""

import argparse
import asyncio
import logging
import sys
from pathlib import Path
from typing import Any

from evalplane.api.errors import Fault, InputError
from evalplane.controller import json_log
from evalplane.controller.settings import OperatorSettings

log = logging.getLogger("evalplane.controller")


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """kopf leaves the generators of its watches open, and closing them as the process ends can fail, to no harm."""
    if "asyncgen" not in context:
        loop.default_exception_handler(context)


async def _operate(settings: OperatorSettings) -> None:
    # kopf imports this large package wherever it is installed, for helpers that the operator does not use.
    sys.modules["kubernetes"] = None  # type: ignore[assignment]
    from prometheus_client import disable_created_metrics

    from evalplane.controller.app import Operator
    from evalplane.controller.kube_client import AsyncKubeClient

    disable_created_metrics()  # type: ignore[no-untyped-call]
    asyncio.get_running_loop().set_exception_handler(_report)
    async with AsyncKubeClient() as cluster:
        await Operator(settings, cluster).run()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m evalplane.controller", description="The evalplane operator.")
    parser.add_argument("settings", type=Path, help="the YAML file of settings")
    path = parser.parse_args().settings
    json_log.configure("info")
    try:
        settings = OperatorSettings.load(path)
        if settings.ca_bundle_file and not settings.ca_bundle_file.is_file():
            raise InputError(f"{path}: caBundleFile: there is no file {settings.ca_bundle_file}.")
        json_log.configure(settings.log_level)
        asyncio.run(_operate(settings))
    except Fault as fault:
        log.error("%s", fault.message)
        return fault.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(main())
