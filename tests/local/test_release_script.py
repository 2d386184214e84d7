"""scripts/release, on a clone of the last commit and with a registry of the test's own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from evalplane import __version__
from tests.support import needs
from tests.support.cluster import images
from tests.support.oci_registry import registry  # noqa: F401


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "clone", "--quiet", needs.ROOT, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


def run(*command, **options):
    path = os.pathsep.join([str(Path(sys.executable).parent), needs.search_path()])
    env = os.environ | {"PATH": path, "BUILDAH_ISOLATION": "chroot"}
    return subprocess.run(command, env=env, capture_output=True, text=True, **options)


def test_changes_that_are_not_committed_are_refused(clone):
    (clone / "README.md").write_text("changed")
    done = run(clone / "scripts/release", "--registry", "unused.invalid")
    assert (done.returncode, done.stderr) == (2, "release: the working tree has changes: commit them first\n")


@pytest.mark.slow
def test_one_command_makes_the_wheel_an_image_with_its_sbom_and_a_chart_that_pins_it(clone, registry):  # noqa: F811
    needs.tool("syft")
    flags = "--registry", f"{registry}/team", "--insecure", "--compression", "0", "--base", images._base()
    done = run(clone / "scripts/release", *flags, "--engine", "buildah", "operator")
    assert done.returncode == 0, done.stderr[-3000:]

    dist = clone / "dist"
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=dist, check=True).stdout
    assert f"evalplane-{__version__}-py3-none-any.whl: OK" in checked

    digest = yaml.safe_load((dist / "images.yaml").read_text())["images"]["operator"]["digest"]
    chart = f"oci://{registry}/team/charts/evalplane"
    rendered = run("helm", "template", chart, "--version", __version__, "--plain-http", check=True).stdout
    assert f"{registry}/team/evalplane/operator@{digest}" in rendered

    url, accept = f"http://{registry}/v2/team/evalplane/operator", "application/vnd.oci.image.manifest.v1+json"
    manifest = httpx.get(f"{url}/manifests/{digest}", headers={"Accept": accept}).json()
    labels = httpx.get(f"{url}/blobs/{manifest['config']['digest']}").json()["config"]["Labels"]
    assert labels["org.opencontainers.image.revision"] == run("git", "rev-parse", "HEAD", cwd=clone).stdout.strip()
    assert labels["org.opencontainers.image.version"] == __version__

    components = json.loads((dist / "operator.cdx.json").read_text())["components"]
    assert {"evalplane", "kopf", "libc6"} <= {each["name"] for each in components}
