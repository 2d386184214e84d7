"""`evalplane wait`."""

from typing import Annotated

import typer

from evalplane.api.errors import InputError
from evalplane.cli import options
from evalplane.sdk.exit_status import suite_status
from evalplane.views.console import OutputFormat, out, plain, print_data


def wait(
    name: Annotated[str, typer.Argument(metavar="SUITE", help="An EvalSuite on the cluster.")],
    output: options.Output = OutputFormat.TABLE,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Wait for an EvalSuite's verdict on its present spec, and exit with it. No run is started.

    Exit status: 0 it is ready, 1 the gate failed, 2 bad input, 3 the run failed, 4 the gate is inconclusive.
    """
    from evalplane.sdk.cluster.suites import LiveSuite

    if not cluster:
        raise InputError("Suites live on a cluster: add --cluster. To run one here, use `evalplane run -f FILE`.")
    suite = LiveSuite(name, namespace).wait()
    if output != OutputFormat.TABLE:
        print_data(suite.document(), output)
    elif ready := suite.status.ready:
        out.print(plain(f"{name}: {ready.reason}: {ready.message}"))
    raise typer.Exit(suite_status(suite))
