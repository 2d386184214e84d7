"""A benchmark's settings and evalscope's own flags, as one set of options."""

import argparse
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from evalscope.api.model import GenerateConfig
from evalscope.arguments import add_argument
from evalscope.models.utils.openai import openai_completion_params
from pydantic import ValidationError

from evalplane.api.errors import InputError, suggest
from evalplane.api.generation import Generation
from evalplane.runners.contract import Workspace

log = logging.getLogger(__name__)

STOCK_SEED = 42

_HONOURED = {"dataset_args", "dataset_hub", "generation_config", "judge", "judge_strategy", "limit", "repeats", "seed"}
_IGNORED = {
    *("collect_perf", "debug", "enable_progress_tracker", "eval_batch_size", "model_id", "no_timestamp"),
    *("rerun_review", "stream", "timeout", "use_cache", "work_dir"),
}
_INSTEAD = {
    **dict.fromkeys(("api_key", "api_url", "eval_type", "model", "model_args"), "The run names the model."),
    "datasets": "List them under suites.",
    "dataset_dir": "Name your own data with the field data.",
    "ignore_errors": "Set the run's maxErrorRate.",
}
_CLIENT_TUNING = {"batch_size", "do_sample", "retries", "retry_interval", "stream", "timeout"}
_SAMPLING = {
    *("extra_body", "frequency_penalty", "logit_bias", "max_tokens", "presence_penalty", "reasoning_effort"),
    *("repetition_penalty", "response_schema", "seed", "stop_seqs", "temperature", "top_k", "top_p"),
}
_RESERVED = {"model", "prompt", "messages", "stream", "n"}
# Not dataset_id or local_path: evalscope runs the loading script of whichever repository they name.
_SUITE_SETTINGS = {
    *("aggregation", "dataset_revision", "default_subset", "eval_split", "extra_params", "few_shot_num"),
    *("few_shot_prompt_template", "few_shot_random", "filters", "metric_list", "primary_metric", "prompt_template"),
    *("query_template", "shuffle", "shuffle_choices", "subset_list", "system_prompt", "train_split"),
}


@dataclass(frozen=True)
class Options:
    suites: Mapping[str, Mapping[str, Any]]
    """Each suite's dataset arguments."""
    sampling: Mapping[str, Any]
    """The fields that --generation-config puts in a request's body."""
    generation: Generation
    hub: str
    by_rule: bool
    """Score by rule where a suite would ask a judge."""
    limit: float | None
    repeats: int
    seed: int


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def read_options(workspace: Workspace) -> Options:
    spec = workspace.spec
    try:
        flags = _honoured(_given(spec.arguments))
        suites = _suites(spec.suites, flags.get("dataset_args", {}))
        sampling = _sampling(flags.get("generation_config", {}))
    except ValueError as error:
        problem = str(error).rstrip()
        raise InputError(f"{workspace.name}: extraArgs: {problem}{'' if problem[-1] in '.?' else '.'}") from None
    # The fields win over the flags, since a run overrides the fields.
    if spec.num_fewshot is not None:
        suites = {name: settings | {"few_shot_num": spec.num_fewshot} for name, settings in suites.items()}
    limit = None if spec.sample else spec.limit or flags.get("limit")
    return Options(
        suites,
        sampling,
        workspace.generation,
        hub=flags.get("dataset_hub", "modelscope"),
        by_rule=bool(flags.keys() & {"judge", "judge_strategy"}),
        limit=int(limit) if limit and limit >= 1 else limit,
        repeats=workspace.generation.repeats or flags.get("repeats", 1),
        seed=flags.get("seed", STOCK_SEED),
    )


def _given(arguments: list[str]) -> dict[str, Any]:
    parser = _Parser(add_help=False)
    add_argument(parser)
    parser.set_defaults(**dict.fromkeys(vars(parser.parse_args([]))))
    try:
        found, unknown = parser.parse_known_args(arguments)
    except ValueError as error:
        # Only a flag's name is quoted: a value may be a credential.
        flag = str(error).partition(":")[0] if str(error).startswith("argument") else "a flag"
        raise ValueError(f"{flag}: evalscope cannot read its value. Check the JSON, or the number") from None
    if unknown:
        flag = unknown[0].partition("=")[0]
        if not flag.startswith("-"):
            raise ValueError(f"entry {arguments.index(unknown[0]) + 1} belongs to no flag")
        raise ValueError(f"evalscope has no flag {flag}.{suggest(flag, map(_flag, _HONOURED))}")
    return {name: value for name, value in vars(found).items() if value is not None}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _honoured(given: dict[str, Any]) -> dict[str, Any]:
    for name in sorted(given.keys() - _HONOURED):
        if name not in _IGNORED:
            raise ValueError(f"{_flag(name)} cannot be used here. {_INSTEAD.get(name, 'Remove it.')}")
        log.info("Ignoring %s: it only tunes the stock client or its output.", _flag(name))
    if (
        given.get("judge", {"strategy": "rule"}) != {"strategy": "rule"}
        or given.get("judge_strategy", "rule") != "rule"
    ):
        raise ValueError("the run names the judge, so only --judge-strategy rule can be used here")
    if given.get("dataset_hub", "modelscope") not in ("modelscope", "huggingface"):
        raise ValueError("--dataset-hub is modelscope or huggingface")
    if not (0 < given.get("limit", 1) < 2**31 and 0 < given.get("repeats", 1) <= 1024):
        raise ValueError("--limit is above 0, and --repeats is from 1 to 1024")
    if not 0 <= given.get("seed", 0) < 2**31:
        raise ValueError("--seed is a whole number from 0")
    return given


def _suites(names: list[str], arguments: object) -> dict[str, dict[str, Any]]:
    """A name is a suite, or SUITE/SUBSET."""
    suites: dict[str, dict[str, Any]] = {name.partition("/")[0]: {} for name in names}
    if not (isinstance(arguments, dict) and all(isinstance(settings, dict) for settings in arguments.values())):
        raise ValueError('--dataset-args is JSON of the form {"SUITE": {"few_shot_num": 0}}')
    for name, settings in arguments.items():
        if name not in suites:
            raise ValueError(f"--dataset-args: {name!r} is not among the suites.{suggest(name, suites)}")
        for key in sorted(settings.keys() - _SUITE_SETTINGS):
            own_data = key in ("dataset_id", "local_path")
            fix = " Name your own data with the field data." if own_data else suggest(key, _SUITE_SETTINGS)
            raise ValueError(f"--dataset-args: {key} cannot be set here.{fix}")
        if not isinstance(settings.get("subset_list", []), list):
            raise ValueError("--dataset-args: subset_list is a list of names")
        suites[name] = settings
    for suite, settings in suites.items():
        if suite not in names:
            subsets = (name.partition("/")[2] for name in names if name.startswith(f"{suite}/"))
            settings["subset_list"] = list(dict.fromkeys(subsets))
    return suites


def _sampling(given: object) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError('--generation-config is JSON of the form {"temperature": 0.6}')
    for key in sorted(given.keys() - _SAMPLING - _CLIENT_TUNING):
        fix = " Set generation.repeats." if key == "n" else suggest(key, _SAMPLING)
        raise ValueError(f"--generation-config: {key} cannot be set here.{fix}")
    try:
        config = GenerateConfig(**{key: value for key, value in given.items() if key in _SAMPLING})
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"--generation-config: {first['loc'][0]}: {first['msg']}") from None
    body: dict[str, Any] = openai_completion_params("", config, tools=False)
    del body["model"]
    body |= body.pop("extra_body", {})
    if reserved := _RESERVED & body.keys():
        raise ValueError(f"--generation-config: extra_body: {min(reserved)} cannot be set here")
    return body
