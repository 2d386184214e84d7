"""`evalplane trigger`."""

from typing import Annotated

import typer

from evalplane.api.errors import InputError
from evalplane.cli import options
from evalplane.views.console import OutputFormat, out, plain, print_data


def trigger(
    name: Annotated[str, typer.Argument(metavar="SUITE", help="An EvalSuite on the cluster.")],
    output: options.Output = OutputFormat.TABLE,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Have an EvalSuite run now. Once this returns, `kubectl wait` sees only the new run's verdict."""
    from evalplane.sdk.cluster.suites import LiveSuite

    if not cluster:
        raise InputError("Suites live on a cluster: add --cluster. To run one here, use `evalplane run -f FILE`.")
    suite = LiveSuite(name, namespace).trigger()
    if output != OutputFormat.TABLE:
        print_data(suite.document(), output)
    if (ready := suite.status.ready) and ready.status == "False":
        raise InputError(f"{name}: {ready.message}")
    if ready and output == OutputFormat.TABLE:
        out.print(plain(f"{name}: {ready.message}"))
