"""The command's entry points. Verbs import what they need when they run, so that it starts fast."""

import atexit
import gc
import logging
import os
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from typing import Annotated, NoReturn, TextIO, cast

import typer

from evalplane import __version__
from evalplane.api.errors import Fault, InputError
from evalplane.api.redaction import redact
from evalplane.cli import (
    align,
    attest,
    backup,
    bench,
    compare,
    data,
    doctor,
    export,
    external,
    gate,
    judge,
    matrix,
    namespaces,
    options,
    production,
    rescore,
    run,
    runs,
    samples,
    slo,
    sweep,
    trigger,
    usage,
    wait,
)
from evalplane.cli.streams import GuardedStream
from evalplane.views.console import err, plain

OUTPUT_LOST = 3
BROKEN_PIPE = 141
"""What a shell reports for a command whose reader, such as head, has left."""

app = typer.Typer(
    no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
for verb in (
    run.run,
    rescore.rescore,
    sweep.sweep,
    trigger.trigger,
    wait.wait,
    runs.ls,
    runs.get,
    samples.samples,
    runs.logs,
    runs.prune,
    export.export,
    compare.compare,
    gate.gate,
    compare.power,
    align.align,
    production.drift,
    production.feedback,
    matrix.matrix,
    matrix.ui,
    matrix.report,
    attest.digest,
    attest.sign,
    attest.verify,
    slo.slo,
    doctor.doctor,
    backup.backup,
    backup.restore,
    usage.usage,
):
    app.command()(verb)
for name, group in (("bench", bench), ("data", data), ("external", external), ("judge", judge)):
    app.add_typer(group.app, name=name)
app.add_typer(namespaces.app, name="namespaces")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"evalplane {__version__}")
        raise typer.Exit


@app.callback()
def _before_the_verb(
    context: typer.Context,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show it.")] = False,
) -> None:
    """Evaluate language models, on this machine or on Kubernetes.

    Exit status: 0 done, 1 the gate failed, 2 bad input, 3 the run failed, 4 the gate is inconclusive, 130 interrupted.
    """
    where = {"store": store, "cluster": cluster, "namespace": namespace}
    inner = dict.fromkeys(("ls", "show", "publish", "create", "submit", "calibrate"), where)
    context.default_map = {context.invoked_subcommand or "": where | inner}


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        err.print(plain(redact(record.getMessage())))


def main(arguments: list[str] | None = None) -> None:
    # Searching what is imported for garbage, as it loads and again at the exit, is a sixth of a short command's time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    notices = logging.getLogger("evalplane")
    notices.handlers, notices.propagate = [_Notices()], False
    notices.setLevel(logging.INFO)
    output = GuardedStream(sys.stdout)
    with redirect_stdout(cast(TextIO, output)), redirect_stderr(cast(TextIO, GuardedStream(sys.stderr))):
        status = _status_of(arguments)
        output.flush()
        # A gate's verdict or a run's failure matters more than the lost output.
        if isinstance(output.error, BrokenPipeError):
            status = status or BROKEN_PIPE
        elif output.error:
            _complain(f"Cannot write to standard output: {output.error.strerror}.")
            status = status or OUTPUT_LOST
        _leave(status)


def _status_of(arguments: list[str] | None) -> int:
    try:
        app(arguments)
    except Fault as fault:
        _complain(fault.message)
        return fault.exit_status
    except OSError as error:
        if error.filename is None:
            raise
        _complain(f"{error.filename}: {error.strerror}.")
        return InputError.exit_status
    except SystemExit as done:
        if not isinstance(done.code, int):
            raise
        return done.code
    return 0


def _complain(message: str) -> None:
    err.print(plain("error:", "bold red"), plain(redact(message)))


def _leave(status: int) -> NoReturn:
    """A run that was stopped may leave a download of weights behind, and Python would wait for its threads."""
    if status and sum(not thread.daemon for thread in threading.enumerate()) > 1:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def kubectl_main() -> None:
    """`kubectl evalplane`, which always acts on the cluster."""
    main(["--cluster", *(sys.argv[1:] or ["--help"])])
