"""The evalplane command without a process of its own, for tests that call it often."""

import json

from typer.testing import CliRunner

from evalplane.cli.main import app


def invoke(*arguments, status=0):
    """What it printed. Bad input is raised, as an InputError."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def invoke_json(*arguments, status=0):
    return json.loads(invoke(*arguments, "-o", "json", status=status))
