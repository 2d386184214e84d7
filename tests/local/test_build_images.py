"""What scripts/build-images refuses. Real builds and pushes are in tests/cluster/test_images.py."""

import subprocess

import pytest

from tests.support.needs import ROOT


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--registry is required"),
        ("--registry", "--registry needs a value"),
        ("--regsitry localhost:1", "unknown option --regsitry"),
        ("--registry=localhost:1 lmeval", "no image is named lmeval: choose from"),
        ("--registry localhost:1 --ca-bundle absent.pem", "the CA bundle absent.pem does not exist"),
        ("--registry localhost:1 --compression fast", "--compression is a number from 0 to 9"),
        ("--registry localhost:1 --engine absent-engine", "absent-engine is not installed"),
    ],
)
def test_bad_arguments_get_one_message(arguments, message):
    done = subprocess.run([ROOT / "scripts/build-images", *arguments.split()], capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


def test_a_failed_build_prints_no_values():
    command = [ROOT / "scripts/build-images", "--registry", "localhost:1", "--engine", "false", "operator"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "operator was not built and pushed" in done.stderr
