"""Images for cluster tests: the project's own, built by scripts/build-images, and a few that only tests use."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import yaml

from tests.support import needs, real_vllm, released
from tests.support.cluster import registry

BASE = "localhost/evalplane-test-base:bookworm"
SOURCES = ["pyproject.toml", "README.md", "operator", "benchmarks", "runner-images"]
SOURCES += ["scripts/build-images", "scripts/install-libraries"]
# MKL loads these by name, so ldd does not list them. The other kernels would double the image.
MKL_PARTS = ["core", "intel_lp64", "gnu_thread", "def", "avx2"]


def destination():
    """The registry that the cluster under test pulls from."""
    if not os.environ.get("EVALPLANE_TEST_KUBECONFIG"):
        return registry.ADDRESS
    return os.environ.get("EVALPLANE_TEST_REGISTRY") or needs.missing(
        "set EVALPLANE_TEST_REGISTRY to a registry that this machine can push to and the cluster can pull from"
    )


def publish_project(names=None):
    """Build and push the project's images, and return the Helm values that name them.

    By default that leaves out evalscope's and Inspect's, which only slow tests have the time for.
    """
    built = sorted({folder.name for folder in (needs.ROOT / "runner-images").iterdir()} - {"evalscope", "inspect"})
    target = destination()

    def build():
        command = [needs.ROOT / "scripts/build-images", "--registry", target, *(names or built)]
        # For a user's cluster, a machine without the tests' base image can use the Containerfiles' own.
        if target == registry.ADDRESS or _has_base():
            command += ["--engine", "buildah", "--base", _base()]
        if _is_loopback(target):
            command += ["--insecure", "--compression", "0"]
        return _run(*command, env={**os.environ, "BUILDAH_ISOLATION": "chroot"})

    return yaml.safe_load(_publish(target, "-".join(names or ["project"]), _fingerprint(SOURCES), build))


def publish_sums_runner(values):
    """The runner in tests/support/plugin, built on the operator's image as a third party would. Returns its value."""
    target, plugin = destination(), needs.ROOT / "tests/support/plugin"
    base = reference(values, "operator")

    def build():
        with _container(base, "--pull=missing", f"--tls-verify={not _is_loopback(base)}") as container:
            _buildah("copy", container, plugin, "/opt/plugin")
            _buildah("config", "--env=PYTHONPATH=/opt/plugin", container)
            return _push(container, f"{target}/sums:latest")

    pushed = _publish(target, "sums", f"{base[-16:]}-{_fingerprint([plugin])}", build)
    return {"registry": target, "repository": "sums", "digest": pushed.partition("@")[2]}


def publish_released_runner(values):
    """The last release's source and its sums runner, over the operator image's libraries. Returns its reference."""
    target, base = destination(), reference(values, "operator")

    def build():
        pulling = "--pull=missing", f"--tls-verify={not _is_loopback(base)}"
        with tempfile.TemporaryDirectory() as source, _container(base, *pulling) as container:
            released.export(source, "operator", "benchmarks", "tests/support/plugin")
            _buildah("copy", container, f"{source}/operator", "/opt/released")
            _buildah("copy", container, f"{source}/benchmarks", "/opt/benchmarks")
            _buildah("copy", container, f"{source}/tests/support/plugin", "/opt/plugin")
            _buildah("config", "--env=PYTHONPATH=/opt/released:/opt/plugin", container)
            return _push(container, f"{target}/released-runner:latest")

    return _publish(target, "released-runner", f"{base[-16:]}-{released.COMMIT}", build)


def reference(values, name):
    return "{registry}/{repository}@{digest}".format(**values["images"][name])


def publish_pause():
    """Busybox: every pod's sandbox on the tests' own node, and a small image for a test's own pods."""

    def build():
        with _container("scratch") as container:
            _buildah("copy", container, needs.tool("busybox"), "/bin/busybox")
            _buildah("config", "--entrypoint", '["/bin/busybox", "sleep", "inf"]', "--user", "65532", container)
            return _push(container, registry.PAUSE_IMAGE)

    return _publish(registry.ADDRESS, "pause", _fingerprint([__file__]), build)


def publish_llama_server():
    """conda-forge's llama-server, as the entry point of an image. Returns its reference."""
    target, server = destination(), Path(needs.tool("llama-server")).resolve()
    prefix = server.parent.parent

    def build():
        linked = [Path(os.path.normpath(path)) for path in re.findall(r"=> (/\S+)", _run("ldd", server))]
        libraries = [path for path in linked if path.is_relative_to(prefix)]
        libraries += [path for part in MKL_PARTS for path in prefix.glob(f"lib/libmkl_{part}.so.*")]
        with _container(_base()) as container, tempfile.TemporaryDirectory() as staging:
            for file in server, *libraries:
                copy = staging / file.relative_to(prefix)
                copy.parent.mkdir(exist_ok=True)
                shutil.copy(file, copy)
            _buildah("copy", container, staging, "/usr/local")
            settings = ["PATH=/usr/local/bin:/usr/bin:/bin", "MKL_ENABLE_INSTRUCTIONS=AVX2", "MKL_THREADING_LAYER=GNU"]
            flags = [f"--env={setting}" for setting in settings]
            _buildah("config", *flags, "--entrypoint", '["llama-server"]', "--user", "65532:65532", container)
            return _push(container, f"{target}/llama-server:latest")

    return _publish(target, "llama-server", _fingerprint([__file__, server]), build)


def publish_vllm():
    """The tests' CPU build of vLLM, with the entry point of vLLM's own image. Returns its value."""
    target, installed = destination(), real_vllm.OWN_ENVIRONMENT / "installed"
    if not installed.exists():
        needs.missing("vLLM's CPU build is not installed: run scripts/test")
    (packages,) = real_vllm.OWN_ENVIRONMENT.glob("lib/python3*/site-packages")

    def build():
        with _container(_base()) as container:
            _buildah("copy", container, packages, "/opt/vllm")
            # Its kernels need this one library that the base lacks.
            numa = re.search(r"libnuma\S* => (\S+)", _run("ldd", *packages.glob("vllm/_C*.so")))[1]
            _buildah("copy", container, Path(numa).resolve(), numa)
            entry_point = '["python3", "-m", "vllm.entrypoints.cli.main", "serve"]'
            _buildah("config", "--env=PYTHONPATH=/opt/vllm", "--entrypoint", entry_point, container)
            return _push(container, f"{target}/vllm:latest")

    pushed = _publish(target, "vllm", _fingerprint([__file__, installed]), build)
    return {"registry": target, "repository": "vllm", "digest": pushed.partition("@")[2]}


def _publish(target, name, fingerprint, build):
    """What `build()` returns. For the tests' own registry it is remembered until the fingerprint changes."""
    own = target == registry.ADDRESS
    record = registry.STORAGE / f"{name}-{fingerprint}"
    if own and record.exists():
        return record.read_text()
    with registry.accepting_pushes() if own else nullcontext():
        result = build()
    if own:
        record.write_text(result)
    return result


def _fingerprint(paths):
    digest = hashlib.sha256()
    for path in (needs.ROOT / path for path in paths):
        for file in sorted([path, *path.rglob("*")]):
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(bytes(file) + file.read_bytes())
    return digest.hexdigest()[:16]


def _has_base():
    return shutil.which("buildah") and BASE in _buildah("images", "--format={{.Name}}:{{.Tag}}").split()


def _base():
    if not _has_base():
        needs.missing("the tests' base image is not built: run scripts/test as root")
    return BASE


@contextmanager
def _container(base, *pulling):
    name = _buildah("from", *(pulling or ["--pull-never"]), base).strip()
    try:
        yield name
    finally:
        _buildah("rm", name)


def _push(container, reference):
    image = _buildah("commit", "--quiet", container).strip()
    with tempfile.NamedTemporaryFile("r") as digest:
        flags = ["--tls-verify=false", "--compression-level=0"] if _is_loopback(reference) else []
        _buildah("push", *flags, "--digestfile", digest.name, image, reference)
        return f"{reference.removesuffix(':latest')}@{Path(digest.name).read_text()}"


def _is_loopback(reference):
    return reference.startswith(("127.0.0.1:", "localhost:"))


def _buildah(*arguments):
    return _run(needs.tool("buildah"), *arguments)


def _run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == 0, f"{' '.join(done.args)} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}"
    return done.stdout
