"""`evalplane doctor`: whether an install on a cluster works, and what to fix."""

from typing import TYPE_CHECKING

import typer

from evalplane.cli import options
from evalplane.views.console import OutputFormat, out, plain, print_result, table

if TYPE_CHECKING:
    from evalplane.sdk.cluster.doctor import Finding

FAILED = 3
_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}


def doctor(namespace: options.Namespace = None, output: options.Output = OutputFormat.TABLE) -> None:
    """Check the install on the current kubectl context, and say what to fix. Exits 3 if a check fails."""
    from evalplane.sdk.cluster.doctor import Doctor

    findings = Doctor(namespace).findings()
    print_result(findings, _show, output)
    if any(each.state == "failed" for each in findings):
        raise typer.Exit(FAILED)


def _show(findings: "list[Finding]") -> None:
    rows = table("CHECK", "STATE", "FOUND")
    for each in findings:
        rows.add_row(each.check, plain(each.state, _STYLES[each.state]), each.message)
        if each.fix:
            rows.add_row("", "", f"Fix: {each.fix}")
    out.print(rows)
