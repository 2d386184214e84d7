"""Finds evalscope's adapter for a suite, and refuses those that cannot be run faithfully and safely."""

from collections.abc import Mapping
from typing import Any

from evalscope.api.benchmark import DefaultDataAdapter, MultiChoiceAdapter
from evalscope.api.benchmark.adapters import FunctionCallAdapter, MultiTurnAdapter
from evalscope.api.mixin import CodeExecutionSandboxMixin
from evalscope.api.registry import BENCHMARK_REGISTRY, get_benchmark
from evalscope.benchmarks import _INDEX
from evalscope.config import TaskConfig

from evalplane.api.errors import InputError, Reason, suggest
from evalplane.runners.contract import Workspace
from evalplane.runners.evalscope.options import Options

_INFERENCE = ("run_inference", "_on_inference_start", "_on_inference", "_on_inference_end")
# These run what the model wrote without evalscope's mixin for doing so.
_ALSO_RUN_CODE = ("bird_sql", "swe_bench")
_BY_JUDGE = {"strategy": "auto", "models": [{"model_id": "judge"}]}
"""A place for the run's judge, which `replay` fills."""


def find(name: str, options: Options, workspace: Workspace) -> Any:
    """The suite's entry in evalscope's registry."""
    if name not in _INDEX:
        message = f"{workspace.name}: suites: evalscope has no suite {name!r}.{suggest(name, _INDEX)}"
        raise InputError(message, Reason.UNKNOWN_SUITE)
    meta = BENCHMARK_REGISTRY[name]
    if reason := why_unsupported(meta, by_rule=options.by_rule) or _why_unscored(meta, options, workspace):
        raise InputError(f"{workspace.name}: suites: evalscope's {name} {reason}", Reason.NOT_ALLOWED)
    return meta


def why_unsupported(meta: Any, *, by_rule: bool = False) -> str | None:
    kind = meta.data_adapter
    if issubclass(kind, CodeExecutionSandboxMixin) or meta.name.startswith(_ALSO_RUN_CODE):
        return "runs code outside evalplane's sandbox, so it is refused. The built-in humaneval runs inside it."
    if not (takes_turns(meta) or all(getattr(kind, name) in _one_turn(name) for name in _INFERENCE)):
        return (
            "needs more than a chat with the model, such as a container, a browser, a client of its own or generated "
            "images. For agents, see the built-in bfcl and tau2."
        )
    if by_rule and not kind.scoring_policy.rule_supported:
        return "has no rule to score by. Leave out --judge-strategy, and give the run a judge."
    return None


def _why_unscored(meta: Any, options: Options, workspace: Workspace) -> str | None:
    if asks_judge(meta, options) and workspace.model and not workspace.judge:
        otherwise = " To score by rule, add --judge-strategy rule." * meta.data_adapter.scoring_policy.rule_supported
        return f"is scored by a judge model. Set spec.judge, or give --judge.{otherwise}"
    return None


def asks_judge(meta: Any, options: Options) -> bool:
    return bool(meta.data_adapter.scoring_policy.judge_by_default) and not options.by_rule


def takes_turns(meta: Any) -> bool:
    """Whether its later questions depend on the model's answers."""
    return meta.data_adapter.run_inference is MultiTurnAdapter.run_inference or meta.name == "mt_bench"


def _one_turn(method: str) -> list[Any]:
    return [getattr(kind, method) for kind in (DefaultDataAdapter, MultiChoiceAdapter, FunctionCallAdapter)]


def keeps(kind: Any, method: str) -> bool:
    """Whether an adapter's class has evalscope's default for a method."""
    return getattr(kind, method) in (getattr(DefaultDataAdapter, method), getattr(MultiChoiceAdapter, method))


def make_adapter(name: str, settings: Mapping[str, Any], options: Options, workspace: Workspace) -> Any:
    """It has no limit and no repeats: the benchmark's version covers all the data, and repeats are ours to count."""
    try:
        config = TaskConfig(
            model="model",
            eval_type="openai_api",
            datasets=[name],
            dataset_args={name: dict(settings)},
            dataset_hub=options.hub,
            judge=_BY_JUDGE if asks_judge(BENCHMARK_REGISTRY[name], options) else {"strategy": "rule"},
            seed=options.seed,
            work_dir=str(workspace.scratch),
        )
        return get_benchmark(name, config)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{workspace.name}: evalscope refuses the settings of {name}: {error}") from None
