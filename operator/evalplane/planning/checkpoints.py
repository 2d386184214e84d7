"""From the checkpoints that were found to their runs. A laptop's sweep and the operator share this."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evalplane.api.base import digest, resource_name
from evalplane.api.checkpoints import MAX_CHECKPOINTS, Checkpoint, CheckpointsSpec, CheckpointState
from evalplane.api.errors import InputError
from evalplane.api.run import EvalRun
from evalplane.api.suite import EvalSuiteSpec
from evalplane.planning.race_entry import was_dropped

MAX_MESSAGE = 500
GONE = "It has been deleted or changed since, so it cannot be the pick."
_WILDCARD = re.compile(r"[*?[]")
_STEP = re.compile(r"(?:checkpoint|ckpt|step|iter(?:ation)?)s?[-_=]?([0-9]{1,15})(?![0-9])", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*?)[-_]?([0-9]{1,15})(?:\.gguf)?")


def has_wildcard(source: str) -> bool:
    return bool(_WILDCARD.search(source))


def fixed_part(source: str) -> str:
    """The folder, with its slash, that holds all that a source can match."""
    before = _WILDCARD.split(source.rstrip("/"), maxsplit=1)[0]
    return before[: before.rfind("/") + 1]


def arrange(spec: CheckpointsSpec, found: Iterable[Checkpoint]) -> list[Checkpoint]:
    """Give each checkpoint its name, series and step, and put them in the order of training.

    A name depends on the sources alone, so it stays as more checkpoints arrive.
    """
    checkpoints = list({each.source: each.model_copy() for each in found}.values())
    if len(checkpoints) > MAX_CHECKPOINTS:
        raise InputError(f"{len(checkpoints):,} checkpoints match, and the limit is {MAX_CHECKPOINTS}. Match fewer.")
    common = os.path.commonprefix([fixed_part(source) for source in spec.sources])  # noqa: RUF071
    common = common[: common.rfind("/") + 1]  # commonpath would drop a slash of s3://.
    for each in checkpoints:
        is_path = not (spec.shared.endpoint or each.source.startswith("hf://"))
        each.name = (each.source.removeprefix(common) if is_path else each.source.removeprefix("hf://"))[-253:]
        if each.step is None:
            each.step = _step_in(each.source, spec)
        folder = each.name.rpartition("/")[0] or common.rstrip("/").rpartition("/")[2]
        of_name = each.name.partition("@")[0] if "@" in each.name else re.sub(r"[-_]?[0-9]+$", "", each.name)
        each.series = spec.shared.series or (folder if is_path else of_name) or "checkpoints"
    checkpoints.sort(key=training_order)
    if spec.shared.source:
        _check_one_base([each for each in checkpoints if each.base and each.state == CheckpointState.WAITING])
    return checkpoints


def training_order(checkpoint: Checkpoint) -> tuple[bool, int, str]:
    return checkpoint.step is None, checkpoint.step or 0, checkpoint.name


def _step_in(source: str, spec: CheckpointsSpec) -> int | None:
    """A bare number at the end is a step only if all the sources are alike but for it: llama-3 is no checkpoint."""
    name = source.rpartition("/")[2]
    if named := _STEP.findall(name):
        return int(named[-1])
    if not (numbered := _NUMBERED.fullmatch(name)):
        return None
    given = (each.rstrip("/").rpartition("/")[2] for each in spec.sources)
    alike = all(has_wildcard(each) or ((its := _NUMBERED.fullmatch(each)) and its[1] == numbered[1]) for each in given)
    return int(numbered[2]) if alike else None


def _check_one_base(adapters: Sequence[Checkpoint]) -> None:
    """An adapter on another base than its own gives wrong answers, and no error."""
    for each in adapters:
        if each.base != adapters[0].base:
            each.state = CheckpointState.DAMAGED
            each.message = (
                f"The adapters have different bases: its own is {each.base}, and that of {adapters[0].name} is "
                f"{adapters[0].base}. One stated source cannot stand for both, so sweep them apart."
            )


def mixed_bases(checkpoints: Iterable[Checkpoint]) -> str | None:
    """A warning, if the adapters that are scored do not share one base."""
    first: dict[str, str] = {}
    for each in checkpoints:
        if each.base and each.state not in (CheckpointState.DAMAGED, CheckpointState.WRITING):
            first.setdefault(each.base, each.name)
    listed = ", ".join(f"{name} is of {base}" for base, name in first.items())
    return f"The adapters have different bases: {listed}. Each is served on its own." if len(first) > 1 else None


def skip_to_newest(checkpoints: Sequence[Checkpoint]) -> None:
    """Mark each that waits as skipped, if a later one of its series is whole. They are in the order of training."""
    passed_over = (CheckpointState.WRITING, CheckpointState.DAMAGED, CheckpointState.FAILED)
    newest = {each.series: each for each in checkpoints if each.state not in passed_over}
    for each in checkpoints:
        if each.state == CheckpointState.WAITING and each is not newest[each.series]:
            each.state, each.message = CheckpointState.SKIPPED, "A newer checkpoint was there when its turn came."


def training_has_ended(checkpoints: Sequence[Checkpoint]) -> bool:
    """Whether the newest checkpoint of every series is its last, and none is being written."""
    newest = {each.series: each for each in checkpoints if each.step is not None}
    writing = any(each.state == CheckpointState.WRITING for each in checkpoints)
    return bool(newest) and not writing and all(each.last for each in newest.values())


def run_name(suite: str, checkpoint: Checkpoint, revision: str) -> str:
    """The same files under the same `revision` of the settings get the same name, so that none is scored twice."""
    which = checkpoint.name[-24:] if checkpoint.step is None else checkpoint.step
    unique = digest([suite, checkpoint.name, checkpoint.source, checkpoint.version, revision], 6)
    return resource_name(re.sub("[./]", "-", f"{suite[:30]}-{which}-{unique}"))


def run_spec(suite: EvalSuiteSpec, checkpoint: Checkpoint) -> dict[str, Any]:
    """The spec of a checkpoint's run, as if it had been written. A `baseline.model` is still in it."""
    written = suite.model_dump(mode="json", exclude_none=True, exclude_unset=True)
    model = _model(written["checkpoints"].get("model", {}), checkpoint)
    model |= {"name": checkpoint.name, "series": checkpoint.series}
    if checkpoint.step is not None:
        model["step"] = checkpoint.step
    if (gate := suite.template.gate) and gate.early_pass and not gate.optimize:  # The pick needs one whole score.
        written["template"]["gate"]["optimize"] = [{"benchmark": suite.template.benchmarks[0].name}]
    return {"model": model, **written["template"]}


def _model(shared: Mapping[str, Any], checkpoint: Checkpoint) -> dict[str, Any]:
    if "endpoint" in shared:
        return {**shared, "endpoint": shared["endpoint"] | {"model": checkpoint.source}}
    # A folder is known by its contents. Elsewhere, answers are reused only for weights with a stated revision.
    version = checkpoint.version if "://" in checkpoint.source else None
    if checkpoint.base is not None:
        model = {"source": checkpoint.base, **shared, "adapter": checkpoint.source, "adapterRevision": version}
    else:
        revision = version or (None if "source" in shared else shared.get("revision"))
        model = {**shared, "source": checkpoint.source, "revision": revision}
    return {field: value for field, value in model.items() if value is not None}


def with_run(checkpoint: Checkpoint, run: EvalRun) -> Checkpoint:
    """A checkpoint, as far as its run has come."""
    status = run.status
    if was_dropped(status):
        return checkpoint.model_copy(update={"run": run.metadata.name, "state": CheckpointState.DROPPED})
    ended = CheckpointState.FAILED if status.failure else CheckpointState.SCORED
    return checkpoint.model_copy(
        update={
            "run": run.metadata.name,
            "state": ended if status.finished else CheckpointState.RUNNING,
            "message": status.failure.message[:MAX_MESSAGE] if status.failure else None,
            "score": status.score,
            "verdict": status.verdict,
        }
    )
