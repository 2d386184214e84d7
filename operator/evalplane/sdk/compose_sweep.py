"""From the arguments of `evalplane sweep` to an EvalSuite. The flags that `run` has mean what they mean there."""

import glob
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evalplane.api.base import API_VERSION, digest, resource_name, user_path
from evalplane.api.documents import validate
from evalplane.api.errors import InputError
from evalplane.api.manifests import ManifestSet
from evalplane.api.suite import EvalSuite
from evalplane.planning.checkpoint_files import ADAPTER_CONFIG
from evalplane.planning.checkpoints import fixed_part, has_wildcard
from evalplane.sdk.compose import Document, RunArguments, compose

STAND_IN = "hf://checkpoint"
"""The model of the one run that is composed, and planned, in place of them all."""


@dataclass(frozen=True)
class SweepArguments:
    """What `sweep` takes beyond the arguments of `run`."""

    models: Sequence[str] = ()
    watch: bool = False
    skip_to_newest: bool = False
    race: bool = False
    within: str | float | None = None


def compose_sweep(arguments: RunArguments, own: SweepArguments, given: ManifestSet) -> tuple[EvalSuite, str]:
    """The suite, and where it was written. `given` holds what the files did, and gets the benchmarks' packs."""
    if arguments.recorded or any(text.startswith("run:") for text in own.models):
        raise InputError("A sweep asks its models. `evalplane gate` picks the best of runs that have been scored.")
    if any(text.startswith("python:") for text in own.models):
        raise InputError("A function is no checkpoint. `evalplane run` compares several, each given with -m.")
    # A shell expands an unquoted -m out/checkpoint-*, and all but the first folder arrive as arguments.
    strays = [text for text in arguments.benchmarks if own.models and _is_checkpoint(user_path(text))]
    models = [*own.models, *strays]
    suite, path = _take_suite(arguments, given)
    spec = suite.as_written()["spec"] if suite else {}
    checkpoints = spec.pop("checkpoints", {})
    if not (models or checkpoints):
        raise InputError("Name the checkpoints with -m, such as -m 'out/checkpoint-*'.")
    if suite:
        template = spec.pop("template") | {"model": _stand_in(checkpoints.get("model", {}))}
        metadata = {"name": suite.metadata.name, "namespace": suite.metadata.namespace}
        given.runs.append(
            ({"apiVersion": API_VERSION, "kind": "EvalRun", "metadata": metadata, "spec": template}, path)
        )
    arguments = replace(
        arguments,
        benchmarks=[text for text in arguments.benchmarks if text not in strays],
        suite=None,
        model=(models[0] if arguments.endpoint or arguments.provider else STAND_IN) if models else None,
    )
    [(run, origin)], _ = compose(arguments, given)
    template = run.as_written()["spec"]
    shared = {field: value for field, value in template.pop("model").items() if value != STAND_IN}
    shared.get("endpoint", {}).pop("model", None)
    sources = models or checkpoints["sources"]
    if "endpoint" not in shared:
        sources = [_source(text, Path() if models else path.parent, flag=bool(models)) for text in sources]
    checkpoints |= {"sources": list(dict.fromkeys(sources)), "model": shared or None}
    if own.watch or not suite:
        checkpoints["watch"] = own.watch
    if own.skip_to_newest:
        checkpoints["skipToNewest"] = True
    if own.race:
        spec.setdefault("race", {})
    if own.within is not None:
        if "race" not in spec:
            raise InputError("--within: it is the tolerance of a race. Add --race.")
        spec["race"]["within"] = own.within
    spec = {field: value for field, value in spec.items() if field != "models"}
    document = {
        "metadata": {"name": run.metadata.name if arguments.name else "unnamed", "namespace": run.metadata.namespace},
        "spec": spec | {"template": template, "checkpoints": checkpoints},
    }
    made = validate(EvalSuite, document, origin or "the command line")
    if not arguments.name:
        made.metadata.name = _name(made, suite.metadata.name if suite else None, cluster=arguments.cluster)
    return made, origin


def _take_suite(arguments: RunArguments, given: ManifestSet) -> tuple[EvalSuite | None, Path]:
    suites = [*given.suites, *([(arguments.suite, Path(arguments.suite.metadata.name))] if arguments.suite else ())]
    if len(suites) + len(given.runs) > 1:
        places = ", ".join(dict.fromkeys(str(path) for _, path in (*suites, *given.runs)))
        raise InputError(f"{places}: a sweep takes one EvalSuite or EvalRun. Give the others to another command.")
    given.suites.clear()
    return suites[0] if suites else (None, Path())


def _stand_in(shared: Document) -> Document:
    if "endpoint" in shared:
        return shared | {"endpoint": shared["endpoint"] | {"model": "checkpoint"}}
    return {"source": STAND_IN} | shared


def _is_checkpoint(path: Path) -> bool:
    is_model = any(os.path.isfile(path / name) for name in ("config.json", ADAPTER_CONFIG))  # noqa: PTH113
    return (is_model or path.name.startswith("checkpoint-")) and not os.path.exists(path / "benchmark.yaml")  # noqa: PTH110


def _source(text: str, folder: Path, *, flag: bool) -> str:
    """As for `run`, a flag's word that is no path is a hub name."""
    if text.startswith(("http://", "https://")):
        raise InputError("-m: give an address with --endpoint, and with -m the names that it serves the models under.")
    if "://" in text:
        return text
    path = user_path(text)
    is_path = text.startswith((".", "/", "~")) or path.name.startswith("checkpoint-") or has_wildcard(text)
    if flag and not (is_path or os.path.exists(path)):  # noqa: PTH110
        return f"hf://{text}"
    start = str(folder.absolute())
    return os.path.normpath(Path(glob.escape(start) if has_wildcard(text) else start, path))  # A link keeps its name.


def _name(suite: EvalSuite, written: str | None, *, cluster: bool) -> str:
    """The same command gets the same name, and so goes on from the runs that it has made.

    Not so if other weights may be behind the same address by then, if stored answers are not wanted, or if the
    verdicts rest on an error budget, which changes.
    """
    checkpoints = suite.spec.checkpoints
    assert checkpoints
    shared = checkpoints.shared
    moving = (shared.endpoint or (each.startswith("hf://") and "@" not in each) for each in checkpoints.sources)
    template = suite.spec.template
    lasting = template.cache and not (template.gate and template.gate.slos) and (shared.revision or not any(moving))
    if written and (lasting or cluster):
        return written
    stem = written or shared.series or fixed_part(checkpoints.sources[0]).rstrip("/").rpartition("/")[2]
    unique = digest(checkpoints.sources, 6) if lasting else secrets.token_hex(3)
    return f"{resource_name(stem[:20]).replace('.', '-') or 'sweep'}-{unique}"
