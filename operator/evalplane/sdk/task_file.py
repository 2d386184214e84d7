"""From RUNNER:FILE.py, a file that defines a harness's task, to a Benchmark that carries the file."""

from evalplane.api.base import API_VERSION, user_path
from evalplane.api.benchmark import MAX_FILE_BYTES, Benchmark
from evalplane.api.documents import decode, read_bytes, validate
from evalplane.api.manifests import ManifestSet
from evalplane.api.tasks import benchmark_name


def is_task_file(text: str) -> bool:
    """Whether it is RUNNER:FILE.py, or RUNNER:FILE.py@TASK for one of the file's tasks."""
    runner, _, rest = text.partition(":")
    return runner.replace("-", "").isalnum() and (rest.endswith(".py") or ".py@" in rest)


def add_task_file(text: str, given: ManifestSet) -> str:
    """Add the Benchmark, and return its name. Its suite is the file's name, with the task's if one is given."""
    runner, _, rest = text.partition(":")
    file, at, task = (rest, "", "") if rest.endswith(".py") else rest.rpartition("@")
    path = user_path(file)
    spec = {
        "runner": runner,
        "suites": [f"{path.name}{at}{task}"],
        "files": {path.name: decode(read_bytes(path, MAX_FILE_BYTES), file)},
        "runsCode": True,
    }
    name = benchmark_name(f"{runner}:{'_'.join(f'{path.stem}{at}{task}'.replace(':', ' ').split())}")
    document = {"apiVersion": API_VERSION, "kind": "Benchmark", "metadata": {"name": name}, "spec": spec}
    return given.add_benchmark(validate(Benchmark, document, text), path)
