"""From the parameters of `run` or `sweep` to what carries them out: a batch of runs, or a sweep."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from evalplane.api.errors import InputError
from evalplane.api.manifests import ManifestSet
from evalplane.results.run_file import named_file
from evalplane.sdk.backend import Backend, open_backend
from evalplane.sdk.batch import RunBatch
from evalplane.sdk.compose import RunArguments
from evalplane.sdk.compose_rescore import compose_rescore
from evalplane.sdk.compose_sweep import SweepArguments, compose_sweep
from evalplane.sdk.grid import GridArguments, compose_grid, for_one_variant

if TYPE_CHECKING:
    from evalplane.sdk.cluster.sweep import ClusterSweep
    from evalplane.sdk.sweep import LocalSweep

Sweep: TypeAlias = "LocalSweep | ClusterSweep"
Work: TypeAlias = "RunBatch | Sweep"
"""Each has a `backend`, and the methods `plans` and `execute`."""


def prepare(keywords: Mapping[str, Any]) -> Work:
    """Each keyword that is a field of RunArguments or GridArguments is passed on.

    A sweep's own are under `sweep`, and the run whose answers are to be scored again is under `rescore`.
    """
    cluster, namespace, suite = keywords["cluster"], keywords["namespace"], keywords["suite"]
    if suite:
        from evalplane.sdk.cluster.suites import LiveSuite

        if not cluster:
            raise InputError(
                "--suite: it names an EvalSuite on a cluster. Add --cluster, or give the suite's file with -f."
            )
        suite = LiveSuite(suite, namespace).read()
    same = {field.name: keywords[field.name] for field in fields(RunArguments) if field.name in keywords}
    backend = open_backend(keywords["store"], cluster, namespace, keywords["data_dir"])
    same |= {"suite": suite, "baseline": _baseline_name(backend, keywords["baseline"]), "model": None, "benchmarks": ()}
    arguments = RunArguments(**same)
    given = ManifestSet()
    for path in arguments.files:
        given.read(path)
    arguments, own = replace(arguments, files=()), GridArguments.of(keywords)
    if "rescore" in keywords:
        return RunBatch(backend, *compose_rescore(backend, keywords["rescore"], arguments, own, given))
    return prepare_manifests(backend, arguments, given, own, keywords.get("sweep"))


def prepare_manifests(
    backend: Backend,
    arguments: RunArguments,
    given: ManifestSet,
    own: GridArguments | None = None,
    sweep: SweepArguments | None = None,
) -> Work:
    """An EvalSuite with checkpoints is a sweep, unless a model is named in their place."""
    from evalplane.sdk.laptop import LocalBackend

    own = own or GridArguments()
    suites = filter(None, [arguments.suite, *(suite for suite, _ in given.suites)])
    if not sweep and (own.models or arguments.recorded or not any(each.spec.checkpoints for each in suites)):
        batch = RunBatch(backend, *compose_grid(arguments, own, given))
        if isinstance(backend, LocalBackend):
            backend.resume_grid([run for run, _ in batch.runs if batch.grid])
        return batch
    suite, origin = compose_sweep(for_one_variant(arguments, own, given), sweep or SweepArguments(), given)
    if isinstance(backend, LocalBackend):
        from evalplane.sdk.race import RacingSweep
        from evalplane.sdk.sweep import LocalSweep

        return (RacingSweep if suite.spec.race else LocalSweep)(backend, suite, given, origin)
    from evalplane.sdk.cluster.backend import ClusterBackend
    from evalplane.sdk.cluster.sweep import ClusterSweep

    assert isinstance(backend, ClusterBackend)
    return ClusterSweep(backend, suite, given, origin)


def _baseline_name(backend: Backend, baseline: str | None) -> str | None:
    """What `spec.baseline.run` must say for --baseline, which may name a file."""
    if baseline and (file := named_file(backend, baseline)):
        backend.offer_baseline(file)
        return file.plan.uid
    return baseline
